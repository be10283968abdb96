/* Tensors that overlap share one copy, and a copy keeps its original's alignment, so the variant's facts
 * hold. */
#include "runtime/staging.h"

#include "base/bits.h"
#include "runtime/launch.h"
#include "runtime/report.h"

#include <stdlib.h>

enum { KEPT_ALIGNMENT = 256 };

typedef struct Stage {
    uint64_t begin, end; /* on the GPU */
    uintptr_t copy;
    bool is_written;
} Stage;

typedef struct StagedRun {
    const Variant *variant;
    const Binding *binding;
    tilec_report **report;
    tilec_status status; /* of the run itself, which has reported */
} StagedRun;

/* One for each overlap group, by its number. */
static Stage *find_stages(Context *context, const Variant *variant, const Binding *binding)
{
    Stage *stages = NEW_ARRAY(context, Stage, binding->leaf_count + 1);
    for (int i = 0; i < binding->leaf_count; i++) {
        const Leaf *leaf = &binding->leaves[i];
        uint64_t begin, end;
        if (leaf->tensor == NULL)
            continue;
        if (!tensor_span(leaf->tensor, &begin, &end) || !variant->stays_in_arguments)
            fail_at(context, TILEC_ERROR_UNSUPPORTED, NO_SPAN,
                    "%s runs on the CPU with copies of a GPU's tensors, which cannot serve %s: it uses "
                    "addresses as "
                    "data, or a tensor's size is unknown. Pass tensors that are on the CPU",
                    variant->target.name, binding->kernel->definition.name);
        Stage *stage = &stages[leaf_facts(binding, i).parameter.overlap_group];
        stage->begin = stage->end == 0 ? begin : MIN(stage->begin, begin);
        stage->end = MAX(stage->end, end);
        stage->is_written |= variant->public.writes[leaf->parameter];
    }
    return stages;
}

static void fetch(Context *context, Stage *stage, void *stream)
{
    size_t size = stage->end - stage->begin;
    void *memory = malloc(size + KEPT_ALIGNMENT); /* it may be larger than a context allows */
    if (memory == NULL)
        fail_at(context, TILEC_ERROR_MEMORY, NO_SPAN, "there is no memory for a copy of the GPU's tensors");
    context_defer(context, free, memory);
    stage->copy = (uintptr_t)memory + ((stage->begin - (uintptr_t)memory) % KEPT_ALIGNMENT);
    cuda_check(context, cuda.copy(stage->copy, stage->begin, size, stream), "copy a tensor from the GPU");
}

static const Binding *bind_to_copies(Context *context, const Binding *original, const Stage *stages)
{
    Binding *binding = COPY_ARRAY(context, Binding, original, 1);
    binding->device = (tilec_device){.kind = TILEC_DEVICE_CPU};
    for (int i = 0; i < binding->leaf_count; i++) {
        if (binding->leaves[i].tensor == NULL)
            continue;
        const Stage *stage = &stages[leaf_facts(binding, i).parameter.overlap_group];
        tilec_value *tensor = COPY_ARRAY(context, tilec_value, binding->leaves[i].tensor, 1);
        binding->bits[i] += stage->copy - stage->begin;
        tensor->as.tensor.data = (void *)(uintptr_t)binding->bits[i];
        binding->leaves[i].tensor = tensor;
    }
    return binding;
}

static void stage_and_run(Context *context, void *argument)
{
    StagedRun *run = argument;
    void *stream = run->binding->call.stream;
    Stage *stages = find_stages(context, run->variant, run->binding),
          *end = stages + run->binding->leaf_count + 1;
    for (Stage *stage = stages; stage < end; stage++)
        if (stage->begin < stage->end)
            fetch(context, stage, stream);
    cuda_check(context, cuda.stream_wait(stream), "finish the GPU's work");
    run->status = run_variant(run->variant, bind_to_copies(context, run->binding, stages), run->report);
    for (const Stage *stage = stages; run->status == TILEC_OK && stage < end; stage++)
        if (stage->is_written && stage->begin < stage->end)
            cuda_check(context, cuda.copy(stage->begin, stage->copy, stage->end - stage->begin, stream),
                       "copy a tensor to the GPU");
    cuda_check(context, cuda.stream_wait(stream), "finish the GPU's work");
}

tilec_status run_staged(const Variant *variant, const Binding *binding, tilec_report **report)
{
    StagedRun run = {variant, binding, report};
    tilec_status status = run_reporting(stage_and_run, &run, report);
    return status != TILEC_OK ? status : run.status;
}
