#include "base/lines.h"

#include "base/list.h"

#include <string.h>

typedef LIST(uint32_t) LineStarts;

static LineStarts *find_line_starts(Context *context, const Source *source)
{
    LineStarts *starts = NEW(context, LineStarts);
    for (size_t at = 0; at <= source->length; at++) {
        LIST_PUSH(context, starts, (uint32_t)at);
        at += strcspn(source->text + at, "\r\n");
        at += source->text[at] == '\r' && source->text[at + 1] == '\n';
    }
    return starts;
}

int span_line(Context *context, Map *tables, Span span)
{
    LineStarts *starts = map_get_pointer(tables, span.source);
    if (starts == NULL)
        map_put_pointer(context, tables, span.source, starts = find_line_starts(context, span.source));
    int low = 0, high = starts->count;
    while (high - low > 1) {
        int middle = (low + high) / 2;
        *(starts->items[middle] <= span.begin ? &low : &high) = middle;
    }
    return span.source->first_line + low;
}
