#include "base/text.h"

#include <locale.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static locale_t plain_locale;

static void make_plain_locale(void)
{
    plain_locale = newlocale(LC_ALL_MASK, "C", (locale_t)0);
}

/* Returns the thread's own locale, to go back to. */
static locale_t use_plain_locale(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, make_plain_locale);
    return uselocale(plain_locale);
}

PRINTF_LIKE(3, 0) static int format_plainly(char *bytes, size_t size, const char *format, va_list arguments)
{
    locale_t own = use_plain_locale();
    int length = vsnprintf(bytes, size, format, arguments);
    uselocale(own);
    return length;
}

double string_to_real(const char *string, char **end)
{
    locale_t own = use_plain_locale();
    double real = strtod(string, end);
    uselocale(own);
    return real;
}

/* Makes room for `more` bytes and a NUL. */
static void make_room(Text *text, size_t more)
{
    if (text->length + more < text->capacity)
        return;
    size_t capacity = 2 * text->length + more + 32;
    char *bytes = allocate(text->context, capacity, 1);
    if (text->length > 0)
        memcpy(bytes, text->bytes, text->length);
    text->bytes = bytes;
    text->capacity = capacity;
}

void text_append_bytes(Text *text, const void *bytes, size_t length)
{
    make_room(text, length);
    if (length > 0)
        memcpy(text->bytes + text->length, bytes, length);
    text->length += length;
    text->bytes[text->length] = '\0';
}

void text_append(Text *text, const char *string)
{
    text_append_bytes(text, string, strlen(string));
}

void text_vprintf(Text *text, const char *format, va_list arguments)
{
    make_room(text, 0);
    va_list first_try;
    va_copy(first_try, arguments);
    int length = format_plainly(text->bytes + text->length, text->capacity - text->length, format, first_try);
    va_end(first_try);
    ENSURE(text->context, length >= 0);
    if (text->length + (size_t)length >= text->capacity) {
        make_room(text, (size_t)length);
        format_plainly(text->bytes + text->length, text->capacity - text->length, format, arguments);
    }
    text->length += (size_t)length;
}

void text_printf(Text *text, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    text_vprintf(text, format, arguments);
    va_end(arguments);
}

void text_append_quoted(Text *text, const char *string)
{
    text_append(text, "\"");
    for (const unsigned char *at = (const unsigned char *)string; *at != '\0'; at++) {
        bool plain = *at >= ' ' && *at <= '~' && strchr("\"\\?", *at) == NULL; /* '?' may start a trigraph */
        text_printf(text, plain ? "%c" : "\\%03o", *at);
    }
    text_append(text, "\"");
}

const char *text_string(const Text *text)
{
    return text->bytes != NULL ? text->bytes : "";
}

const char *string_copy(Context *context, const char *bytes, size_t length)
{
    char *copy = allocate(context, length + 1, 1);
    return length == 0 ? copy : memcpy(copy, bytes, length);
}

const char *string_printf(Context *context, const char *format, ...)
{
    Text text = {.context = context};
    va_list arguments;
    va_start(arguments, format);
    text_vprintf(&text, format, arguments);
    va_end(arguments);
    return text_string(&text);
}

bool starts_with(const char *string, const char *start)
{
    return strncmp(string, start, strlen(start)) == 0;
}
