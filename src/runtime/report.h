/* The border between the library's way of failing, a jump, and the API's, a status and a list of reports. */
#ifndef TILEC_RUNTIME_REPORT_H
#define TILEC_RUNTIME_REPORT_H

#include "base/context.h"

/* Runs `body` in a context of its own, and sets `*report` to what it had to say. */
tilec_status run_reporting(void (*body)(Context *, void *), void *argument, tilec_report **report);

/* The rest append to the list at `*report`, unless `report` is NULL, and return the status. */

/* Moves the context's warnings to the list, and then its failure, if `status` is one. */
tilec_status report_context(tilec_report **report, Context *context, tilec_status status);

/* For paths that are too hot to have a context. TILEC_OK makes a warning. */
tilec_status report_printf(tilec_report **report, tilec_status status, const char *format, ...)
    PRINTF_LIKE(3, 4);

tilec_status report_no_memory(tilec_report **report);

/* Appends another list, which is left empty. */
void report_move(tilec_report **report, tilec_report **from);

/* A line of `tl.static_print`. */
void report_output(tilec_report **report, const char *line);

/* Starts an API call's list. */
static inline void report_begin(tilec_report **report)
{
    if (report != NULL)
        *report = NULL;
}

/* Hands text to the caller of the library, who frees it with `tilec_free`. */
char *text_for_caller(Context *context, const char *text);

/* Copies a struct that starts with its size into one of today's size, whose other fields become zero. */
void copy_sized_in(void *to, size_t size, const void *from);

/* Fills as much of the caller's struct as it has room for. */
void copy_sized_out(void *to, const void *from, size_t size);

#endif
