/* Source text, and places in it. */
#ifndef TILEC_BASE_SOURCE_H
#define TILEC_BASE_SOURCE_H

#include <stddef.h>
#include <stdint.h>

/* UTF-8 text with a NUL after it. It may be a piece of a file that starts at line `first_line`. */
typedef struct Source {
    const char *path;
    const char *text;
    size_t length;
    int first_line;
} Source;

/* The bytes [begin, end) of a source. In inlined code, `caller` leads to the call that brought it in. */
typedef struct Span {
    const Source *source;
    uint32_t begin, end;
    const struct Span *caller;
} Span;

#define NO_SPAN ((Span){0})

/* Where a span begins, as an editor counts: from 1, and columns in characters. */
typedef struct Position {
    int line, column;
} Position;

Position span_position(Span span);

/* Writes `file:line:column: label: cause`, the line with a caret, and the chain of calls. Allocates
 * nothing, and cuts the text short where it would not fit. */
void span_describe(Span span, const char *label, const char *cause, char *buffer, size_t size);

#endif
