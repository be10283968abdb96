/* Errors, memory and files. */
#include "cli.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

noreturn void quit(ExitCode code, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    fputs("tilec: error: ", stderr);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
    exit((int)code);
}

static ExitCode exit_code_for(tilec_status status)
{
    switch (status) {
    case TILEC_ERROR_ARGUMENT:
        return EXIT_USAGE;
    case TILEC_ERROR_ENVIRONMENT:
    case TILEC_ERROR_MEMORY:
        return EXIT_ENVIRONMENT;
    case TILEC_ERROR_KERNEL:
        return EXIT_KERNEL;
    case TILEC_ERROR_INTERNAL:
        return EXIT_INTERNAL;
    default:
        return EXIT_COMPILE;
    }
}

void settle(tilec_status status, tilec_report **report)
{
    fflush(stdout);
    for (const tilec_report *entry = *report; entry != NULL; entry = entry->next) {
        if (strcmp(entry->text, entry->cause) == 0 &&
            !entry->is_output) /* it has no place, and so no label */
            fputs(entry->status == TILEC_OK ? "tilec: warning: " : "tilec: error: ", stderr);
        fprintf(stderr, "%s\n", entry->text);
    }
    tilec_report_free(*report);
    *report = NULL;
    if (status != TILEC_OK)
        exit((int)exit_code_for(status));
}

void *reserve(size_t count, size_t item_size)
{
    enum { ALIGNMENT = 64 };
    static void *latest; /* each block begins by pointing at the one before, so none is ever lost */
    size_t size;
    void **block = NULL;
    if (!__builtin_mul_overflow(count, item_size, &size) && size < SIZE_MAX / 2)
        block = (void **)calloc(1, size + sizeof latest + ALIGNMENT);
    if (block == NULL)
        quit(EXIT_ENVIRONMENT, "out of memory");
    *block = latest;
    latest = (void *)block;
    char *memory = (char *)(block + 1);
    return memory + -(uintptr_t)memory % ALIGNMENT;
}

char *copy_text(const char *text, size_t length)
{
    return memcpy(reserve(length + 1, 1), text, length);
}

const char *read_file(const char *path, size_t *size)
{
    FILE *file = fopen(path, "rb");
    if (file == NULL)
        quit(EXIT_USAGE, "cannot read %s: %s", path, strerror(errno));
    struct stat status = {0};
    fstat(fileno(file), &status);
    size_t capacity = (size_t)status.st_size + BUFSIZ;
    char *bytes = reserve(capacity, 1);
    *size = fread(bytes, 1, capacity, file);
    while (*size == capacity) { /* a pipe does not tell its size */
        bytes = memcpy(reserve(capacity, 2), bytes, capacity);
        *size += fread(bytes + capacity, 1, capacity, file);
        capacity *= 2;
    }
    if (ferror(file))
        quit(EXIT_USAGE, "cannot read %s: %s", path, strerror(errno));
    fclose(file);
    return bytes;
}

void write_file(const char *path, const void *head, size_t head_size, const void *body, size_t body_size)
{
    bool is_standard = path == NULL || strcmp(path, "-") == 0;
    FILE *file = is_standard ? stdout : fopen(path, "wb");
    if (file == NULL || fwrite(head, 1, head_size, file) < head_size ||
        fwrite(body, 1, body_size, file) < body_size || (is_standard ? fflush(file) : fclose(file)) != 0)
        quit(EXIT_ENVIRONMENT, "cannot write %s: %s", is_standard ? "the output" : path, strerror(errno));
}

void print_json_string(const char *text)
{
    putchar('"');
    for (const unsigned char *at = (const unsigned char *)text; *at != '\0'; at++)
        printf(*at < ' ' || *at == '"' || *at == '\\' ? "\\u%04x" : "%c", *at);
    putchar('"');
}
