#include "base/source.h"

#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

/* A longer line is shown from shortly before the span. */
enum { MAX_SHOWN_BYTES = 200, SHOWN_BEFORE_SPAN = 40 };

typedef struct Writer {
    char *next;
    size_t left; /* at least 1, for the NUL */
} Writer;

__attribute__((format(printf, 2, 3))) static void put(Writer *writer, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    int wanted = vsnprintf(writer->next, writer->left, format, arguments);
    va_end(arguments);
    size_t written = wanted < 0 ? 0 : (size_t)wanted < writer->left ? (size_t)wanted : writer->left - 1;
    writer->next += written;
    writer->left -= written;
}

static bool starts_character(char byte)
{
    return ((unsigned char)byte & 0xC0) != 0x80;
}

static bool ends_line(const char *at)
{
    return at[0] == '\n' || (at[0] == '\r' && at[1] != '\n');
}

Position span_position(Span span)
{
    if (span.source == NULL)
        return (Position){0};
    Position position = {.line = span.source->first_line, .column = 1};
    for (const char *at = span.source->text; at < span.source->text + span.begin; at++) {
        if (ends_line(at))
            position = (Position){.line = position.line + 1, .column = 1};
        else
            position.column += starts_character(*at);
    }
    return position;
}

static void put_excerpt(Writer *writer, Span span)
{
    const char *text = span.source->text, *begin = text + span.begin, *first = begin;
    while (first > text && !ends_line(first - 1))
        first--;
    if (begin - first > MAX_SHOWN_BYTES - SHOWN_BEFORE_SPAN)
        first = begin - SHOWN_BEFORE_SPAN;
    while (first < begin && (*first == ' ' || *first == '\t' || !starts_character(*first)))
        first++;
    size_t length = strcspn(first, "\r\n");
    if (length > MAX_SHOWN_BYTES)
        for (length = MAX_SHOWN_BYTES; length > 0 && !starts_character(first[length]);)
            length--;

    put(writer, "\n    %.*s\n    ", (int)length, first);
    for (const char *at = first; at < begin; at++)
        if (starts_character(*at))
            put(writer, *at == '\t' ? "\t" : " ");
    put(writer, "^");
    for (const char *at = begin + 1; at < text + span.end && at < first + length; at++)
        if (starts_character(*at))
            put(writer, "~");
}

static void put_place(Writer *writer, Span span)
{
    Position position = span_position(span);
    put(writer, "%s:%d:%d: ", span.source->path, position.line, position.column);
}

void span_describe(Span span, const char *label, const char *cause, char *buffer, size_t size)
{
    Writer writer = {.next = buffer, .left = size};
    if (span.source == NULL) {
        put(&writer, "%s", cause);
        return;
    }
    put_place(&writer, span);
    put(&writer, "%s: %s", label, cause);
    put_excerpt(&writer, span);
    for (const Span *call = span.caller; call != NULL && call->source != NULL; call = call->caller) {
        put(&writer, "\n");
        put_place(&writer, *call);
        put(&writer, "note: called from here");
        put_excerpt(&writer, *call);
    }
}
