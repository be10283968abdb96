/* Reports, and the other small things that cross the API. */
#include "runtime/report.h"

#include "base/bits.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Stands in for an error that there was no memory to describe. It always ends its list. */
static const tilec_report no_memory = {
    .status = TILEC_ERROR_MEMORY, .text = "out of memory", .cause = "out of memory"};

static const char *place_string(char **next, const char *string)
{
    char *start = *next;
    *next = stpcpy(start, string) + 1;
    return start;
}

/* Appends a copy of `entry`, in one allocation with its strings. */
static void append(tilec_report **link, tilec_report entry)
{
    if (link == NULL)
        return;
    for (; *link != NULL; link = &(*link)->next)
        if (*link == &no_memory ||
            (entry.status == TILEC_OK && !entry.is_output && strcmp((*link)->text, entry.text) == 0))
            return;
    size_t size = strlen(entry.text) + strlen(entry.cause) + (entry.path ? strlen(entry.path) : 0) + 3;
    tilec_report *copy = malloc(sizeof *copy + size);
    if (copy == NULL) {
        if (entry.status != TILEC_OK)
            *link = (tilec_report *)&no_memory;
        return;
    }
    char *next = (char *)(copy + 1);
    *copy = entry;
    copy->next = NULL;
    copy->text = place_string(&next, entry.text);
    copy->cause = place_string(&next, entry.cause);
    copy->path = entry.path ? place_string(&next, entry.path) : NULL;
    *link = copy;
}

tilec_status report_context(tilec_report **report, Context *context, tilec_status status)
{
    for (; context->warnings != NULL; context->warnings = context->warnings->next) {
        const char *text = context->warnings->message, *label = strstr(text, "warning: ");
        append(report, (tilec_report){.text = text, .cause = label ? label + strlen("warning: ") : text});
    }
    if (status == TILEC_OK)
        return status;
    const Diagnostic *diagnostic = &context->diagnostic;
    tilec_report entry = {.status = status, .text = diagnostic->message, .cause = diagnostic->cause};
    if (diagnostic->span.source != NULL) {
        Position position = span_position(diagnostic->span);
        entry.path = diagnostic->span.source->path;
        entry.line = position.line;
        entry.column = position.column;
    }
    append(report, entry);
    return status;
}

tilec_status report_printf(tilec_report **report, tilec_status status, const char *format, ...)
{
    char text[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    append(report, (tilec_report){.status = status, .text = text, .cause = text});
    return status;
}

tilec_status report_no_memory(tilec_report **report)
{
    append(report, no_memory);
    return TILEC_ERROR_MEMORY;
}

void report_move(tilec_report **report, tilec_report **from)
{
    for (const tilec_report *entry = *from; entry != NULL; entry = entry->next)
        append(report, *entry);
    tilec_report_free(*from);
    *from = NULL;
}

void report_output(tilec_report **report, const char *line)
{
    append(report, (tilec_report){.text = line, .cause = line, .is_output = true});
}

tilec_status run_reporting(void (*body)(Context *, void *), void *argument, tilec_report **report)
{
    Context *context = context_create();
    if (context == NULL)
        return report_no_memory(report);
    tilec_status status = report_context(report, context, context_run(context, body, argument));
    context_destroy(context);
    return status;
}

void tilec_report_free(tilec_report *report)
{
    while (report != NULL && report != &no_memory) {
        tilec_report *next = report->next;
        free(report);
        report = next;
    }
}

char *text_for_caller(Context *context, const char *text)
{
    size_t size = strlen(text) + 1;
    char *copy = malloc(size);
    if (copy == NULL)
        fail_at(context, TILEC_ERROR_MEMORY, NO_SPAN, "out of memory");
    return memcpy(copy, text, size);
}

void tilec_free(void *text)
{
    free(text);
}

const char *tilec_version(void)
{
    return TILEC_VERSION;
}

void copy_sized_in(void *to, size_t size, const void *from)
{
    memset(to, 0, size);
    memcpy(to, from, MIN(size, *(const size_t *)from));
    *(size_t *)to = size;
}

void copy_sized_out(void *to, const void *from, size_t size)
{
    size_t room = *(size_t *)to;
    memcpy(to, from, MIN(size, room));
    *(size_t *)to = room;
}
