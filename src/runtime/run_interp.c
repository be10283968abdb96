/* Runs a variant in the interpreter. */
#include "interp/interp.h"
#include "runtime/backend.h"
#include "runtime/report.h"

#include <stdio.h>

void print_line(void *unused, const char *line)
{
    (void)unused;
    printf("%s\n", line);
    fflush(stdout);
}

static void load(Compilation *compilation)
{
    compilation->variant->code = (void *)interp_prepare(compilation->source);
}

typedef struct Run {
    const Variant *variant;
    const Binding *binding;
} Run;

static void interpret(Context *context, void *argument)
{
    const Run *run = argument;
    const int64_t *grid = run->binding->grid;
    InterpLaunch launch = {.grid = {(int)grid[0], (int)grid[1], (int)grid[2]},
                           .arguments = run->binding->bits,
                           .print = print_line};
    interp_run(context, run->variant->code, &launch);
}

static tilec_status run(const Variant *variant, const Binding *binding, tilec_report **report)
{
    return run_reporting(interpret, &(Run){variant, binding}, report);
}

const Backend interp_backend = {.load = load, .run = run, .runs_ir = true};
