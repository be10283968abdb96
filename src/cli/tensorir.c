/* What the program does with TVMScript alone: scheduling, printing, and restoring indentation. */
#include "options.h"

#include <string.h>

static void write_result(const Options *options, char *text)
{
    write_file(options->output, text, strlen(text), "", 0);
    tilec_free(text);
}

tilec_tensorir *read_tensorir(const Options *options)
{
    tilec_tensorir *function, *scheduled;
    tilec_report *report;
    settle(tilec_tensorir_read(options->operands.items[0], NULL, options->kernel, NULL, &function, &report),
           &report);
    if (options->schedule == NULL)
        return function;
    tilec_status status =
        tilec_tensorir_schedule(function, options->schedule, NULL, &scheduled, NULL, &report);
    tilec_tensorir_destroy(function);
    settle(status, &report);
    return scheduled;
}

void print_tensorir(const Options *options)
{
    tilec_tensorir *function = read_tensorir(options);
    char *text;
    tilec_report *report;
    settle(tilec_tensorir_print(function, &text, &report), &report);
    tilec_tensorir_destroy(function);
    write_result(options, text);
}

void reindent_command(const Options *options)
{
    char *text;
    tilec_report *report;
    settle(tilec_tensorir_reindent(options->operands.items[0], NULL, &text, &report), &report);
    write_result(options, text);
}
