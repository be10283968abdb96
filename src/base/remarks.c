#include "base/remarks.h"

#include "base/list.h"
#include "base/map.h"
#include "base/text.h"

#include <stdlib.h>
#include <string.h>

typedef struct Remark {
    Span span;
    const char *path, *text;
    int line, number;
} Remark;

typedef struct Remarks {
    LIST(Remark) list;
    Map seen;
} Remarks;

void collect_remarks(Context *context)
{
    context->remarks = NEW(context, Remarks);
}

void remark(Context *context, Span span, const char *format, ...)
{
    Remarks *remarks = context->remarks;
    if (remarks == NULL)
        return;
    Text text = {context};
    va_list arguments;
    va_start(arguments, format);
    text_vprintf(&text, format, arguments);
    va_end(arguments);
    Remark made = {span, span.source != NULL ? span.source->path : "", text_string(&text),
                   span_position(span).line, remarks->list.count};
    const char *key = string_printf(context, "%s:%d:%s", made.path, made.line, made.text);
    if (map_get_string(&remarks->seen, key) == NULL)
        LIST_PUSH(context, &remarks->list, made);
    map_put_string(context, &remarks->seen, key, remarks);
}

static int compare_places(const Remark *a, const Remark *b)
{
    int by_path = strcmp(a->path, b->path);
    return by_path != 0 ? by_path : a->line - b->line;
}

static int compare_remarks(const void *a, const void *b)
{
    int by_place = compare_places(a, b);
    return by_place != 0 ? by_place : ((const Remark *)a)->number - ((const Remark *)b)->number;
}

static void append_source_line(Text *text, const Remark *at)
{
    const char *start = at->span.source->text, *first = start + at->span.begin;
    while (first > start && first[-1] != '\n' && first[-1] != '\r')
        first--;
    first += strspn(first, " \t");
    text_printf(text, "\n%s:%d: %.*s\n", at->path, at->line, (int)strcspn(first, "\r\n"), first);
}

const char *remarks_text(Context *context)
{
    Text text = {context};
    Remark *remarks = context->remarks->list.items;
    int count = context->remarks->list.count;
    if (count > 0)
        qsort(remarks, (size_t)count, sizeof *remarks, compare_remarks);
    for (int i = 0; i < count; i++) {
        bool has_place = remarks[i].span.source != NULL;
        if (has_place && (i == 0 || compare_places(&remarks[i - 1], &remarks[i]) != 0))
            append_source_line(&text, &remarks[i]);
        text_printf(&text, "%s%s\n", has_place ? "    " : "", remarks[i].text);
    }
    return text_string(&text);
}
