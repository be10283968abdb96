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

/* A race needs a writer, so only the tensors that the kernel may write are watched. */
static void watch_outputs(Context *context, const Run *run, InterpLaunch *launch)
{
    InterpWatch *watches = NEW_ARRAY(context, InterpWatch, run->binding->leaf_count);
    for (int i = 0; i < run->binding->leaf_count - 1; i++) { /* the last is the checker's own */
        const Leaf *leaf = &run->binding->leaves[i];
        InterpWatch watch = {.parameter = i};
        if (leaf->tensor && run->variant->public.writes[leaf->parameter] &&
            tensor_span(leaf->tensor, &watch.begin, &watch.end))
            watches[launch->watch_count++] = watch;
    }
    launch->watches = watches;
}

static void interpret(Context *context, void *argument)
{
    const Run *run = argument;
    const int64_t *grid = run->binding->grid;
    InterpLaunch launch = {.grid = {(int)grid[0], (int)grid[1], (int)grid[2]},
                           .arguments = run->binding->bits,
                           .print = print_line};
    if (run->variant->checks != NULL)
        watch_outputs(context, run, &launch);
    interp_run(context, run->variant->code, &launch);
}

static tilec_status run(const Variant *variant, const Binding *binding, tilec_report **report)
{
    return run_reporting(interpret, &(Run){variant, binding}, report);
}

const Backend interp_backend = {.load = load, .run = run, .runs_ir = true};
