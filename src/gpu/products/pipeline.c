/* Pipelines a loop on the warps that run it. With S stages, each stream has a ring of S buffers, and the
 * slice that makes its addresses runs S - 1 iterations ahead, with its own copy of the loop's values:
 *
 *     for j in range(S - 1): fetch(j)
 *     for i in range(n):
 *         wait until S - 2 fetches are unfinished; barrier
 *         fetch(i + S - 1)                 into the buffers of iteration i - 1
 *         the body, with the buffers of iteration i
 *
 * If iteration i - 1 may still have a product in flight, the fetch goes after the body and a second
 * barrier. */
#include "gpu/products/streams.h"

typedef struct Pipeline {
    const Op *loop;
    int stages;
    StreamList streams;
    Slice *slice;
    Value **rings; /* one for each stream */
    Value *count, *slot;
    bool is_fetching;
} Pipeline;

typedef struct Pipeliner {
    GpuTarget target;
    int stage_limit;
    FactTable *facts;
    const AliasTable *aliases;
    Pipeline *current;
} Pipeliner;

static Value *build_next_slot(Builder *builder, Value *slot, int step, int stages)
{
    Value *moved = build_with_integer(builder, OP_ADD, slot, step);
    return build_select(builder, build_with_integer(builder, OP_LT, moved, stages), moved,
                        build_with_integer(builder, OP_SUB, moved, stages));
}

/* Starts the copies of one iteration, if the loop has it. `ahead` holds the slice's share of the loop's
 * values. */
static void fetch(Rewriter *rewriter, Pipeline *pipeline, Value *iteration, Value *slot, ValueList *ahead)
{
    Builder *builder = &rewriter->builder;
    const Op *loop = pipeline->loop;
    Value **replacements = rewriter->replacements, *own_slot = pipeline->slot;
    rewriter->replacements = COPY_ARRAY(builder->context, Value *, replacements, rewriter->replacement_count);
    pipeline->is_fetching = true;
    pipeline->slot = slot;

    Block *fetching = build_block(builder, BLOCK_BRANCH);
    rewrite_as(rewriter, loop->blocks[0]->arguments.items[0], iteration);
    for (int i = 0, k = 0; i < loop->result_count; i++)
        if (pipeline->slice->values[loop->results[i]->id])
            rewrite_as(rewriter, loop_carried(loop, i), ahead->items[k++]);
    for (const Op *op = loop->blocks[0]->first; op->opcode != OP_YIELD; op = op->next)
        rewrite_op(rewriter, op);
    ValueList next = {0};
    for (int i = 0; i < loop->result_count; i++)
        if (pipeline->slice->values[loop->results[i]->id])
            LIST_PUSH(builder->context, &next, rewritten(rewriter, loop_next(loop, i)));
    build_yield(builder, next.count, next.items);

    Block *finished = build_block(builder, BLOCK_BRANCH);
    build_yield(builder, ahead->count, ahead->items);
    builder->span = loop->span;
    DType as_unsigned = integer_dtype(dtype_bits(iteration->type->dtype), false);
    Value *exists = build_binary(builder, OP_LT, build_cast(builder, iteration, as_unsigned),
                                 build_cast(builder, pipeline->count, as_unsigned));
    *ahead = (ValueList){build_if(builder, exists, fetching, finished)->results, ahead->count, ahead->count};
    build_commit(builder, QUEUE_COPIES);

    rewriter->replacements = replacements;
    pipeline->is_fetching = false;
    pipeline->slot = own_slot;
}

static bool is_inside_loop(const Op *op)
{
    for (const Block *block = op->parent; block->parent != NULL; block = block->parent->parent)
        if (block->kind == BLOCK_LOOP)
            return true;
    return false;
}

/* Gives the slice's values as they are after the first S - 1 iterations. */
static ValueList build_prologue(Rewriter *rewriter, Pipeline *pipeline)
{
    Builder *builder = &rewriter->builder;
    const Op *loop = pipeline->loop;
    pipeline->rings = NEW_ARRAY(builder->context, Value *, pipeline->streams.count);
    for (int i = 0; i < pipeline->streams.count; i++) {
        const Type *one = pipeline->streams.items[i].buffer;
        pipeline->rings[i] =
            build_allocate(builder, buffer_type(builder->context, one, one->layout, pipeline->stages),
                           (Allocation){.synchronised_by_hand = true});
    }
    if (is_inside_loop(loop)) /* other warps may still be reading the rings from last time */
        build_effect(builder, OP_BARRIER, 0, NULL, NO_ATTRIBUTES);

    ValueList initial = {0};
    for (int i = 0; i < loop->result_count; i++)
        if (pipeline->slice->values[loop->results[i]->id])
            LIST_PUSH(builder->context, &initial, rewritten(rewriter, loop_initial(loop, i)));
    Value *count = build_integer(builder, pipeline->count->type, pipeline->stages - 1);
    Block *body = build_loop_body(builder, count, initial.count, initial.items);
    ValueList ahead = {body->arguments.items + 1, initial.count};
    fetch(rewriter, pipeline, body->arguments.items[0],
          build_cast(builder, body->arguments.items[0], DTYPE_I32), &ahead);
    build_yield(builder, ahead.count, ahead.items);
    const Op *prologue =
        build_for(builder, count, initial.items, body, (Attributes){.loop = {.unroll_factor = 1}});
    return (ValueList){prologue->results, initial.count, initial.count};
}

static bool yields_warpgroup_product(const Function *function, GpuTarget target, const Op *loop)
{
    for (int i = 0; i < loop->result_count; i++)
        if (loop_next(loop, i)->op != NULL &&
            unit_of(function, target, loop_next(loop, i)->op) == UNIT_WARPGROUP)
            return true;
    return false;
}

/* The new loop carries the old one's values, then those that are ahead, then the slot. */
static void build_pipeline(Rewriter *rewriter, Pipeline *pipeline, bool fetches_late)
{
    Builder *builder = &rewriter->builder;
    const Op *loop = pipeline->loop;
    int stages = pipeline->stages, own = loop->result_count;
    ValueList ahead = build_prologue(rewriter, pipeline);
    int count = own + ahead.count + 1;
    Value **values = NEW_ARRAY(builder->context, Value *, count);
    for (int i = 0; i < count - 1; i++)
        values[i] = i < own ? rewritten(rewriter, loop_initial(loop, i)) : ahead.items[i - own];
    values[count - 1] = build_i32(builder, 0);

    Block *body = build_loop_body(builder, pipeline->count, count, values);
    ahead.items = body->arguments.items + 1 + own;
    pipeline->slot = body->arguments.items[count];
    Value *iteration = build_with_integer(builder, OP_ADD, body->arguments.items[0], stages - 1);
    Value *free_slot = build_next_slot(builder, pipeline->slot, stages - 1, stages);
    build_wait(builder, QUEUE_COPIES, stages - 2, 0, NULL);
    build_effect(builder, OP_BARRIER, 0, NULL, NO_ATTRIBUTES);
    if (!fetches_late)
        fetch(rewriter, pipeline, iteration, free_slot, &ahead);
    Value **yielded = rewrite_inline(rewriter, loop->blocks[0], body->arguments.items);
    builder->span = loop->span;
    if (fetches_late) {
        build_effect(builder, OP_BARRIER, 0, NULL, NO_ATTRIBUTES);
        fetch(rewriter, pipeline, iteration, free_slot, &ahead);
    }
    Value **next = NEW_ARRAY(builder->context, Value *, count);
    for (int i = 0; i < count - 1; i++)
        next[i] = i < own ? yielded[i] : ahead.items[i - own];
    next[count - 1] = build_next_slot(builder, pipeline->slot, 1, stages);
    build_yield(builder, count, next);

    const Op *pipelined =
        build_for(builder, pipeline->count, values, body,
                  (Attributes){.loop = {.unroll_factor = 1, .keeps_last_stage = fetches_late}});
    build_effect(builder, OP_KEEP_BUFFER, pipeline->streams.count, pipeline->rings, NO_ATTRIBUTES);
    for (int i = 0; i < own; i++)
        rewrite_as(rewriter, loop->results[i], pipelined->results[i]);
}

static bool try_pipeline(Rewriter *rewriter, const Op *loop)
{
    Pipeliner *pipeliner = rewriter->state;
    Context *context = rewriter->builder.context;
    Pipeline pipeline = {loop, stages_of(rewriter->old, loop, pipeliner->stage_limit)};
    if (pipeline.stages < 2)
        return false;
    Territory territory = {rewriter->old, pipeliner->aliases,
                           .effects = footprint_of(pipeliner->aliases, loop)};
    map_put_pointer(context, &territory.ops, loop, (void *)loop);
    FOR_EACH_OP (op, loop->blocks[0])
        add_if_stream(context, pipeliner->facts, op, &pipeline.streams);
    pipeline.slice = settle_streams(&territory, &pipeline.streams);
    if (pipeline.streams.count == 0)
        return false;
    pipeline.count = rewritten(rewriter, loop->operands[0]);
    pipeliner->current = &pipeline;
    build_pipeline(rewriter, &pipeline,
                   pipeline.stages > 2 && yields_warpgroup_product(rewriter->old, pipeliner->target, loop));
    pipeliner->current = NULL;
    return true;
}

static bool pipeline_op(Rewriter *rewriter, const Op *op)
{
    const Pipeline *pipeline = ((Pipeliner *)rewriter->state)->current;
    if (pipeline == NULL)
        return try_pipeline(rewriter, op);
    const Stream *stream = find_stream(&pipeline->streams, op);
    if (stream != NULL) {
        Value *ring = pipeline->rings[stream - pipeline->streams.items];
        (pipeline->is_fetching ? start_copy : read_stream)(
            rewriter, stream, build_index_buffer(&rewriter->builder, ring, pipeline->slot));
        return true;
    }
    if (!pipeline->is_fetching || op->parent->kind == BLOCK_COMBINER)
        return false;
    bool is_needed = slice_has_op(pipeline->slice, op);
    if (is_needed && is_control(op))
        copy_structure(rewriter, op, pipeline->slice, &(ValueList){0});
    return !is_needed || is_control(op);
}

Function *pipeline_loops(const Function *function, GpuTarget target, int stage_limit)
{
    Pipeliner pipeliner = {target, stage_limit, find_facts(function), find_origins(function)};
    Function *pipelined = rewrite_function(function, pipeline_op, &pipeliner);
    pipelined->level = LEVEL_LAYOUTS;
    return pipelined;
}
