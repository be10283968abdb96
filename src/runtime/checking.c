#include "runtime/checking.h"

#include "check/check.h"
#include "runtime/backend.h"
#include "runtime/cuda_scratch.h"
#include "runtime/report.h"
#include "runtime/settings.h"

static void warn_of_narrow_offsets(const Compilation *compilation)
{
    for (int i = 0; i < compilation->binding->leaf_count; i++) {
        const Op *access = leaf_facts(compilation->binding, i).is_beyond_int32
                               ? find_narrow_access(compilation->source, i)
                               : NULL;
        if (access != NULL)
            warn_at(compilation->context, access->span,
                    "'%s' has more than 2^31 elements, but this offset into it is computed in 32 bits; "
                    "convert an "
                    "index with .to(tl.int64) before multiplying",
                    compilation->source->parameters.items[i].name);
    }
}

const Checks *prepare_checks(Compilation *compilation)
{
    Function *source = compilation->source;
    if (!setting_is_on("TILEC_CHECK"))
        warn_of_narrow_offsets(compilation);
    else if (source->level != LEVEL_TILES || compilation->binding->leaf_count == MAX_ARGUMENTS)
        warn_at(compilation->context, source->span, "%s runs unchecked, since it %s", source->name,
                source->level != LEVEL_TILES ? "places its own data in threads; TILEC_BACKEND=sim checks that"
                                             : "has too many arguments");
    else
        return add_checks(&compilation->source, compilation->target.backend == BACKEND_INTERP);
    return NULL;
}

typedef struct CheckedRun {
    const Variant *variant;
    const Binding *binding;
    tilec_report **report;
    tilec_status status; /* of the back end, which has reported for itself */
} CheckedRun;

/* Runs the kernel with the state as one more leaf. */
static void run_with_state(Context *context, CheckedRun *run, void *state, size_t size)
{
    tilec_value tensor = {.kind = TILEC_VALUE_TENSOR, .dtype = TILEC_UINT64, .as.tensor = {state, size}};
    Binding *binding = COPY_ARRAY(context, Binding, run->binding, 1);
    binding->bits[binding->leaf_count] = (uintptr_t)state;
    binding->leaves[binding->leaf_count++] = (Leaf){.tensor = &tensor};
    run->status = backend_of(&run->variant->target)->run(run->variant, binding, run->report);
}

static void give_back(void *scratch)
{
    scratch_give_back(scratch);
}

static void run_on_gpu(Context *context, CheckedRun *run, CheckState *state, size_t size)
{
    void *stream = run->binding->call.stream;
    Scratch *scratch;
    cuda_check(context, scratch_take(run->binding->words[KEY_DEVICE], stream, size, &scratch),
               "allocate the checker's memory");
    context_defer(context, give_back, scratch);
    if (scratch->is_for_graph)
        fail_at(context, TILEC_ERROR_UNSUPPORTED, NO_SPAN,
                "the checker waits for each launch, which a CUDA graph cannot record; unset TILEC_CHECK or "
                "do not capture");
    cuda_check(context, cuda.copy(scratch->memory, (uintptr_t)state, size, stream), "start the checker");
    run_with_state(context, run, (void *)(uintptr_t)scratch->memory, size);
    cuda_check(context, cuda.copy((uintptr_t)state, scratch->memory, sizeof *state, stream),
               "finish the GPU's work");
    cuda_check(context, cuda.stream_wait(stream), "finish the GPU's work");
}

static void run_and_judge(Context *context, void *argument)
{
    CheckedRun *run = argument;
    const Binding *binding = run->binding;
    size_t size = sizeof(CheckState) + (size_t)binding->leaf_count * sizeof(TensorBounds);
    CheckState *state = allocate(context, size, 1);
    for (int i = 0; i < binding->leaf_count; i++) {
        TensorBounds *bounds = &state->bounds[i];
        if (binding->leaves[i].tensor != NULL &&
            !tensor_span(binding->leaves[i].tensor, &bounds->begin, &bounds->end))
            *bounds = (TensorBounds){0, INT64_MAX};
    }
    if (run->variant->target.backend == BACKEND_CUDA)
        run_on_gpu(context, run, state, size);
    else
        run_with_state(context, run, state, size);
    if (run->status == TILEC_OK)
        check_outcome(context, run->variant->checks, state, binding->bits);
}

tilec_status run_checked(const Variant *variant, const Binding *binding, tilec_report **report)
{
    CheckedRun run = {variant, binding, report};
    tilec_status status = run_reporting(run_and_judge, &run, report);
    return status != TILEC_OK ? status : run.status;
}
