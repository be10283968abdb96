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
 * barrier.
 *
 * Boxes are fetched by one thread, and are waited for at an mbarrier for each slot. A loop with no other
 * streams needs only the barrier before its fetch. */
#include "base/bits.h"
#include "gpu/products/streams.h"

enum { BOX_ALIGNMENT = 128, SPARE_BYTES = 4096 };

typedef struct Pipeline {
    const Op *loop;
    int stages;
    StreamList streams;
    Slice *slice;
    Value **rings; /* one for each stream */
    Value *full;   /* an mbarrier for each slot, if there are boxes */
    int box_bytes; /* of one iteration */
    bool has_copies, follows_stores, fetches_late;
    Value *count, *slot;
    bool is_fetching;
} Pipeline;

typedef struct Pipeliner {
    GpuTarget target;
    Feeding feeding;
    FactTable *facts;
    const AliasTable *aliases;
    Pipeline *current;
    int stray_boxes; /* those that no pipeline has taken */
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
    if (pipeline->full != NULL)
        build_mbarrier_arrive(builder, build_index_buffer(builder, pipeline->full, slot), NULL,
                              (SyncAttributes){.count = 1, .bytes = pipeline->box_bytes});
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
    if (pipeline->has_copies)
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

static void build_barrier(Builder *builder)
{
    build_effect(builder, OP_BARRIER, 0, NULL, NO_ATTRIBUTES);
}

/* TMA sees the mbarriers, and what the program has stored, only after a fence. */
static void open_mbarriers(Builder *builder, Pipeline *pipeline)
{
    pipeline->full = build_allocate(builder, mbarrier_type(builder->context, pipeline->stages),
                                    (Allocation){.synchronised_by_hand = true});
    for (int slot = 0; slot < pipeline->stages; slot++)
        build_mbarrier_init(builder, build_index_buffer(builder, pipeline->full, build_i32(builder, slot)),
                            1);
    build_effect(builder, OP_ASYNC_FENCE, 0, NULL, (Attributes){.sync.is_global = pipeline->follows_stores});
    build_barrier(builder);
}

static void close_mbarriers(Builder *builder, const Pipeline *pipeline)
{
    build_barrier(builder);
    for (int slot = 0; slot < pipeline->stages; slot++)
        build_mbarrier_invalidate(builder,
                                  build_index_buffer(builder, pipeline->full, build_i32(builder, slot)));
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
    if (pipeline->box_bytes > 0)
        open_mbarriers(builder, pipeline);
    else if (is_inside_loop(loop)) /* other warps may still be reading the rings from last time */
        build_barrier(builder);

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

/* `lap` is the parity of how often the ring has been gone round. Gives what the old loop yields. */
static Value **build_iteration(Rewriter *rewriter, Pipeline *pipeline, Value *const *arguments, Value *lap,
                               ValueList *ahead)
{
    Builder *builder = &rewriter->builder;
    int stages = pipeline->stages;
    Value *iteration = build_with_integer(builder, OP_ADD, arguments[0], stages - 1);
    Value *free_slot = build_next_slot(builder, pipeline->slot, stages - 1, stages);
    if (pipeline->has_copies)
        build_wait(builder, QUEUE_COPIES, stages - 2, 0, NULL);
    if (pipeline->has_copies || !pipeline->fetches_late)
        build_barrier(builder);
    if (!pipeline->fetches_late)
        fetch(rewriter, pipeline, iteration, free_slot, ahead);
    if (pipeline->full != NULL)
        build_mbarrier_wait(builder, build_index_buffer(builder, pipeline->full, pipeline->slot), lap, NULL);
    Value **yielded = rewrite_inline(rewriter, pipeline->loop->blocks[0], arguments);
    builder->span = pipeline->loop->span;
    if (pipeline->fetches_late) {
        build_barrier(builder);
        fetch(rewriter, pipeline, iteration, free_slot, ahead);
    }
    return yielded;
}

/* The new loop carries the old one's values, then those that are ahead, then the slot and the lap. */
static void build_pipeline(Rewriter *rewriter, Pipeline *pipeline)
{
    Builder *builder = &rewriter->builder;
    const Op *loop = pipeline->loop;
    ValueList ahead = build_prologue(rewriter, pipeline);
    int own = loop->result_count, slot_index = own + ahead.count, count = slot_index + 2;
    Value **values = NEW_ARRAY(builder->context, Value *, count);
    for (int i = 0; i < slot_index; i++)
        values[i] = i < own ? rewritten(rewriter, loop_initial(loop, i)) : ahead.items[i - own];
    values[slot_index] = values[slot_index + 1] = build_i32(builder, 0);

    Block *body = build_loop_body(builder, pipeline->count, count, values);
    Value **carried = body->arguments.items + 1, *lap = carried[slot_index + 1];
    ahead.items = carried + own;
    pipeline->slot = carried[slot_index];
    Value **yielded = build_iteration(rewriter, pipeline, body->arguments.items, lap, &ahead);
    Value **next = NEW_ARRAY(builder->context, Value *, count);
    for (int i = 0; i < slot_index; i++)
        next[i] = i < own ? yielded[i] : ahead.items[i - own];
    next[slot_index] = build_next_slot(builder, pipeline->slot, 1, pipeline->stages);
    Value *wraps = build_with_integer(builder, OP_EQ, next[slot_index], 0);
    next[slot_index + 1] = build_select(builder, wraps, build_with_integer(builder, OP_XOR, lap, 1), lap);
    build_yield(builder, count, next);

    const Op *pipelined =
        build_for(builder, pipeline->count, values, body,
                  (Attributes){.loop = {.unroll_factor = 1, .keeps_last_stage = pipeline->fetches_late}});
    if (pipeline->full != NULL)
        close_mbarriers(builder, pipeline);
    build_effect(builder, OP_KEEP_BUFFER, pipeline->streams.count, pipeline->rings, NO_ATTRIBUTES);
    for (int i = 0; i < own; i++)
        rewrite_as(rewriter, loop->results[i], pipelined->results[i]);
}

/* Whether the program may have written, before this run of the loop, what the loop reads. */
static bool follows_stores(const AliasTable *aliases, const Op *loop)
{
    Origins reads = accesses_of(aliases, loop).reads, writes = 0;
    for (const Op *op = loop; op != NULL; op = op->parent->parent) {
        writes |= op != loop && is_loop(op) ? accesses_of(aliases, op).writes : 0;
        for (const Op *earlier = op->previous; earlier != NULL; earlier = earlier->previous)
            writes |= accesses_of(aliases, earlier).writes;
    }
    return may_overlap(aliases, reads, writes);
}

static int choose_stages(const Pipeliner *pipeliner, const Function *function, const Op *loop)
{
    int asked = stages_of(function, loop, pipeliner->feeding.stage_limit);
    if (asked < 2 || !pipeliner->feeding.takes_all_memory)
        return asked;
    LoopMemory memory = memory_of(loop);
    int64_t room = pipeliner->target.shared_bytes - memory.fixed_bytes - SPARE_BYTES;
    return (int)MAX(asked, MIN(room / MAX(memory.stage_bytes, 1), DEEPEST_RING));
}

static bool try_pipeline(Rewriter *rewriter, const Op *loop)
{
    Pipeliner *pipeliner = rewriter->state;
    Context *context = rewriter->builder.context;
    Pipeline pipeline = {loop, choose_stages(pipeliner, rewriter->old, loop)};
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
    for (int i = 0; i < pipeline.streams.count; i++) {
        int bytes = box_bytes(&pipeline.streams.items[i]);
        pipeline.box_bytes += bytes;
        pipeline.has_copies |= bytes == 0;
        pipeliner->stray_boxes -= bytes > 0;
    }
    pipeline.follows_stores = pipeline.box_bytes > 0 && follows_stores(pipeliner->aliases, loop);
    pipeline.fetches_late =
        pipeline.stages > 2 && yields_warpgroup_product(rewriter->old, pipeliner->target, loop);
    pipeline.count = rewritten(rewriter, loop->operands[0]);
    pipeliner->current = &pipeline;
    build_pipeline(rewriter, &pipeline);
    pipeliner->current = NULL;
    return true;
}

static void pass_stream(Rewriter *rewriter, const Pipeline *pipeline, const Stream *stream)
{
    Builder *builder = &rewriter->builder;
    Value *buffer =
        build_index_buffer(builder, pipeline->rings[stream - pipeline->streams.items], pipeline->slot);
    if (!pipeline->is_fetching)
        read_stream(rewriter, stream, buffer);
    else
        start_copy(rewriter, stream, buffer,
                   pipeline->full ? build_index_buffer(builder, pipeline->full, pipeline->slot) : NULL);
}

static bool pipeline_op(Rewriter *rewriter, const Op *op)
{
    const Pipeline *pipeline = ((Pipeliner *)rewriter->state)->current;
    if (pipeline == NULL)
        return try_pipeline(rewriter, op);
    const Stream *stream = find_stream(&pipeline->streams, op);
    if (stream != NULL) {
        pass_stream(rewriter, pipeline, stream);
        return true;
    }
    if (!pipeline->is_fetching || op->parent->kind == BLOCK_COMBINER)
        return false;
    bool is_needed = slice_has_op(pipeline->slice, op);
    if (is_needed && is_control(op))
        copy_structure(rewriter, op, pipeline->slice, &(ValueList){0});
    return !is_needed || is_control(op);
}

Function *pipeline_loops(const Function *function, GpuTarget target, Feeding feeding)
{
    Pipeliner pipeliner = {target, feeding, find_facts(function), find_origins(function),
                           .stray_boxes = count_boxes(function)};
    Function *pipelined = rewrite_function(function, pipeline_op, &pipeliner);
    pipelined->level = LEVEL_LAYOUTS;
    return pipeliner.stray_boxes == 0 ? pipelined : NULL;
}

typedef struct LoadSearch {
    const Function *function;
    GpuTarget target;
    Map loads;
} LoadSearch;

/* The thread that works out a box's coordinates holds up its warpgroup. That pays only beside a block's
 * copies, each of which needs its own mask. */
static bool is_worth_a_box(const Op *op)
{
    const Type *tile = op->opcode == OP_BLOCK_LOAD ? op->results[0]->type : NULL;
    return tile != NULL && element_count(tile) * dtype_bytes(tile->dtype) >= BOX_ALIGNMENT;
}

static void note_loads(Op *op, void *state)
{
    LoadSearch *search = state;
    if (unit_of(search->function, search->target, op) != UNIT_WARPGROUP ||
        stages_of(search->function, op->parent->parent, 2) < 2)
        return;
    FOR_EACH_OP (other, op->parent)
        if (is_worth_a_box(other))
            map_put_pointer(search->function->context, &search->loads, other, other);
}

Function *box_staged_loads(const Function *function, GpuTarget target, Plan *plan, const Launch *launch)
{
    LoadSearch search = {function, target};
    walk_ops(function->body, note_loads, &search);
    Function *boxed = search.loads.count > 0 ? recover_boxes(function, &search.loads, plan, launch) : NULL;
    return boxed != NULL && count_boxes(boxed) > 0 ? boxed : NULL;
}
