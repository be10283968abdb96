#include "base/context.h"

#include <pthread.h>
#include <stdalign.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MIN_CHUNK_BYTES = 16 << 10, MAX_CHUNK_BYTES = 1 << 20 };
enum { TRUSTED_STACK_BYTES = 32 << 10, RESERVED_STACK_BYTES = 40 << 10 };
#define MAX_HELD_BYTES ((size_t)1 << 30)

/* Under AddressSanitizer each allocation gets a chunk of its own, so that an overrun is seen. */
#ifdef TILEC_SANITIZE
enum { SHARE_CHUNKS = false };
#else
enum { SHARE_CHUNKS = true };
#endif

typedef struct Chunk {
    struct Chunk *previous;
    alignas(max_align_t) char bytes[];
} Chunk;

typedef struct Cleanup {
    void (*release)(void *);
    void *resource;
    struct Cleanup *previous;
} Cleanup;

Context *context_create(void)
{
    return calloc(1, sizeof(Context));
}

void context_destroy(Context *context)
{
    if (context == NULL)
        return;
    for (Cleanup *cleanup = context->cleanups, *previous; cleanup != NULL; cleanup = previous) {
        previous = cleanup->previous;
        cleanup->release(cleanup->resource);
        free(cleanup);
    }
    for (Chunk *chunk = context->chunks, *previous; chunk != NULL; chunk = previous) {
        previous = chunk->previous;
        free(chunk);
    }
    free(context);
}

tilec_status context_run(Context *context, void (*body)(Context *, void *), void *argument)
{
    jmp_buf here, *outer = context->on_failure;
    context->on_failure = &here;
    if (outer == NULL)
        context->stack_floor = (uintptr_t)__builtin_frame_address(0) - TRUSTED_STACK_BYTES;
    if (setjmp(here) != 0) {
        context->on_failure = outer;
        return context->diagnostic.status;
    }
    body(context, argument);
    context->on_failure = outer;
    return TILEC_OK;
}

/* The lowest address of this thread's stack, or 0. Asking is slow on the main thread, so it is done once. */
static uintptr_t stack_end(void)
{
    static _Thread_local void *end;
    pthread_attr_t attributes;
    if (end == NULL && pthread_getattr_np(pthread_self(), &attributes) == 0) {
        size_t size;
        pthread_attr_getstack(&attributes, &end, &size);
        pthread_attr_destroy(&attributes);
    }
    return (uintptr_t)end;
}

/* A frame that lies outside the thread's stack is on a coroutine's, whose size cannot be known. */
void check_stack(Context *context, Span span)
{
    uintptr_t frame = (uintptr_t)__builtin_frame_address(0);
    if (frame < context->stack_floor && frame - stack_end() < RESERVED_STACK_BYTES)
        fail_at(context, TILEC_ERROR_RESOURCES, span,
                "the kernel nests too deeply for this thread's stack; simplify it, or use a larger stack");
}

static noreturn void fail_for_memory(Context *context)
{
    fail_at(context, TILEC_ERROR_MEMORY, NO_SPAN, "out of memory");
}

static noreturn void fail_for_size(Context *context)
{
    fail_at(context, TILEC_ERROR_RESOURCES, NO_SPAN, "the kernel is too large: it needs more than %zu MiB",
            MAX_HELD_BYTES >> 20);
}

void context_defer(Context *context, void (*release)(void *), void *resource)
{
    Cleanup *cleanup = malloc(sizeof *cleanup);
    if (cleanup == NULL) {
        release(resource);
        fail_for_memory(context);
    }
    *cleanup = (Cleanup){.release = release, .resource = resource, .previous = context->cleanups};
    context->cleanups = cleanup;
}

static char *add_chunk(Context *context, size_t size)
{
    if (size > MAX_HELD_BYTES - context->bytes_held)
        fail_for_size(context);
    Chunk *chunk = calloc(1, sizeof *chunk + size);
    if (chunk == NULL)
        fail_for_memory(context);
    chunk->previous = context->chunks;
    context->chunks = chunk;
    context->bytes_held += size;
    return chunk->bytes;
}

/* Chunks grow with what is held already, so that small work stays small and large work has few. */
static size_t next_chunk_size(const Context *context)
{
    size_t size = MIN_CHUNK_BYTES;
    while (size < MAX_CHUNK_BYTES && size < context->bytes_held / 2)
        size *= 2;
    return size;
}

void *allocate(Context *context, size_t count, size_t item_size)
{
    check_stack(context, NO_SPAN);
    size_t size;
    if (__builtin_mul_overflow(count, item_size, &size) || size > MAX_HELD_BYTES)
        fail_for_size(context);
    if (!SHARE_CHUNKS)
        return add_chunk(context, size);
    size = (size + alignof(max_align_t) - 1) & ~(alignof(max_align_t) - 1);
    if (size >= context->bytes_left) {
        size_t chunk_size = next_chunk_size(context);
        if (size > chunk_size / 4)
            return add_chunk(context, size);
        context->next_free = add_chunk(context, chunk_size);
        context->bytes_left = chunk_size;
    }
    void *memory = context->next_free;
    context->next_free += size;
    context->bytes_left -= size;
    return memory;
}

void *allocate_copy(Context *context, const void *items, size_t count, size_t item_size)
{
    void *copy = allocate(context, count, item_size);
    return count == 0 ? copy : memcpy(copy, items, count * item_size);
}

noreturn void fail_at(Context *context, tilec_status status, Span span, const char *format, ...)
{
    Diagnostic *diagnostic = &context->diagnostic;
    char cause[sizeof diagnostic->cause]; /* apart, since an argument may be the last failure's cause */
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    memcpy(diagnostic->cause, cause, strlen(cause) + 1);
    diagnostic->status = status;
    diagnostic->span = span;
    span_describe(span, "error", cause, diagnostic->message, sizeof diagnostic->message);
    fail_again(context);
}

noreturn void fail_again(Context *context)
{
    longjmp(*context->on_failure, 1);
}

void warn_at(Context *context, Span span, const char *format, ...)
{
    char cause[sizeof context->diagnostic.cause], message[sizeof context->diagnostic.message];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    span_describe(span, "warning", cause, message, sizeof message);

    Warning **link = &context->warnings;
    for (; *link != NULL; link = &(*link)->next)
        if (strcmp((*link)->message, message) == 0)
            return;
    Warning *warning = NEW(context, Warning);
    warning->message = COPY_ARRAY(context, char, message, strlen(message) + 1);
    *link = warning;
}
