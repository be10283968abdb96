/* A context owns the memory of one piece of work, such as a compilation, and is its one way out.
 *
 * Nothing allocated in it is freed until it is destroyed. A failure anywhere records a diagnostic and jumps
 * back to the innermost `context_run`, so the code in between checks no status. The jump must never cross
 * a frame of Python, of the driver or of the caller, nor a held lock. One thread uses a context at a time. */
#ifndef TILEC_BASE_CONTEXT_H
#define TILEC_BASE_CONTEXT_H

#include "base/source.h"
#include "tilec.h"

#include <setjmp.h>
#include <stdbool.h>
#include <stdnoreturn.h>

#define PRINTF_LIKE(format_index, first_index) __attribute__((format(printf, format_index, first_index)))
#define COUNT_OF(array) ((int)(sizeof(array) / sizeof *(array)))

typedef struct Diagnostic {
    tilec_status status;
    Span span;
    char cause[1024];   /* what is wrong, in the user's terms */
    char message[4096]; /* the cause with its place, its line and the chain of calls */
} Diagnostic;

typedef struct Warning {
    const char *message;
    struct Warning *next;
} Warning;

typedef struct Context {
    struct Chunk *chunks;
    char *next_free;
    size_t bytes_left;
    size_t bytes_held; /* the size of all chunks */
    struct Cleanup *cleanups;
    struct Map *interned;
    struct Remarks *remarks;
    jmp_buf *on_failure;
    uintptr_t stack_floor; /* while a frame is above this, the stack needs no thought */
    Warning *warnings;     /* oldest first */
    Diagnostic diagnostic;
} Context;

/* Returns NULL when there is no memory. */
Context *context_create(void);

/* Runs the cleanups, newest first, and frees everything. Accepts NULL. */
void context_destroy(Context *context);

/* Calls `body`, and returns TILEC_OK or the status that it failed with. Calls may nest. */
tilec_status context_run(Context *context, void (*body)(Context *, void *), void *argument);

/* Has `release(resource)` called when the context is destroyed, or at once if that cannot be recorded. */
void context_defer(Context *context, void (*release)(void *), void *resource);

/* Returns zeroed room for `count` items, valid until the context is destroyed. Never NULL. */
void *allocate(Context *context, size_t count, size_t item_size);
void *allocate_copy(Context *context, const void *items, size_t count, size_t item_size);

#define NEW(context, Type) ((Type *)allocate(context, 1, sizeof(Type)))
#define NEW_ARRAY(context, Type, count) ((Type *)allocate(context, (size_t)(count), sizeof(Type)))
#define COPY_ARRAY(context, Type, items, count) \
    ((Type *)allocate_copy(context, items, (size_t)(count), sizeof(Type)))

noreturn void fail_at(Context *context, tilec_status status, Span span, const char *format, ...)
    PRINTF_LIKE(4, 5);

/* Fails if the thread's stack is nearly used up. `allocate` calls it, so only a recursion that can go deep
 * without allocating has to. */
void check_stack(Context *context, Span span);

/* Passes on the failure that a nested `context_run` returned. */
noreturn void fail_again(Context *context);

/* Records a warning for the caller of the library, which alone decides whether to show it. */
void warn_at(Context *context, Span span, const char *format, ...) PRINTF_LIKE(3, 4);

/* States an invariant of tilec itself. A breach is reported as our fault, never as the user's. */
#define ENSURE(context, condition)                                                                    \
    ((condition) ? (void)0                                                                            \
                 : fail_at(context, TILEC_ERROR_INTERNAL, NO_SPAN, "internal error: %s:%d: not (%s)", \
                           __func__, __LINE__, #condition))

#endif
