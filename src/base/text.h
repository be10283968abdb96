/* Text that grows, in a context. Start one as `(Text){.context = context}`. Numbers are written and read as in
 * the "C" locale, whatever the program's is. */
#ifndef TILEC_BASE_TEXT_H
#define TILEC_BASE_TEXT_H

#include "base/context.h"

#include <stdarg.h>

typedef struct Text {
    Context *context;
    char *bytes;
    size_t length, capacity;
} Text;

void text_append_bytes(Text *text, const void *bytes, size_t length);
void text_append(Text *text, const char *string);
void text_printf(Text *text, const char *format, ...) PRINTF_LIKE(2, 3);
void text_vprintf(Text *text, const char *format, va_list arguments) PRINTF_LIKE(2, 0);

/* Appends `string` between double quotes, escaped so that it stays one string in C. */
void text_append_quoted(Text *text, const char *string);

/* The text so far, with a NUL after it. Valid until the next append. */
const char *text_string(const Text *text);

/* Strings that live as long as the context. */
const char *string_copy(Context *context, const char *bytes, size_t length);
const char *string_printf(Context *context, const char *format, ...) PRINTF_LIKE(2, 3);

bool starts_with(const char *string, const char *start);

/* As `strtod`. */
double string_to_real(const char *string, char **end);

#endif
