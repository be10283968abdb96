/* What the files of the `tilec` program share. It uses the library through the public header alone. */
#ifndef TILEC_CLI_CLI_H
#define TILEC_CLI_CLI_H

#include "npy.h"

#include <stdnoreturn.h>

/* The numbers are documented, and never change. */
typedef enum ExitCode {
    EXIT_DONE = 0,
    EXIT_COMPILE = 1,
    EXIT_USAGE = 2,
    EXIT_ENVIRONMENT = 3,
    EXIT_KERNEL = 4,
    EXIT_INTERNAL = 5,
} ExitCode;

/* ---- support.c. A function that cannot do its job ends the program. ---- */

noreturn void quit(ExitCode code, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Shows and frees the reports of a call to the library, and returns only if it succeeded. */
void settle(tilec_status status, tilec_report **report);

/* Zeroed and aligned for any tensor. It lasts until the program ends. */
void *reserve(size_t count, size_t item_size);
char *copy_text(const char *text, size_t length);

const char *read_file(const char *path, size_t *size);

/* Writes `head`, then `body`; to the standard output if the path is NULL or "-". */
void write_file(const char *path, const void *head, size_t head_size, const void *body, size_t body_size);

/* To the standard output, between quotes and escaped. */
void print_json_string(const char *text);

/* ---- values.c ---- */

/* `NAME=VALUE` or `VALUE`. A tensor's memory is the host's, in row-major order. */
tilec_value parse_argument(const char *word);

/* Whether it is a tuple or a descriptor. */
bool has_items(const tilec_value *value);

Array array_of(const tilec_value *tensor);

/* ---- show.c ---- */

/* Prints a tensor for people: its type, and its elements, or those at its edges. */
void show_array(const char *name, const Array *array);

#endif
