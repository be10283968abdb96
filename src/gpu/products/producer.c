/* Splits a kernel in two. A *producer*, on warps of its own, runs the slice that makes the streams'
 * addresses, and starts their copies. The kernel's own warps, the *consumers*, keep all the rest.
 *
 * Tiles pass through rings of buffers, each with two mbarriers:
 *
 *     producer                             consumers
 *     wait empty[slot]                     wait full[slot]
 *     copy into ring[slot]                 use ring[slot]
 *     full[slot] completes with the copy   each warp arrives at empty[slot]
 *
 * Both sides go through the same branches and loops, so they count the same slots. The consumers spend
 * nothing on addresses and never wait for one another, so one warpgroup's softmax can overlap another's
 * product. */
#include "base/bits.h"
#include "gpu/products/operands.h"
#include "gpu/products/streams.h"
#include "ir/hardware.h"
#include "opt/opt.h"

enum { CHUNK_BYTES = 1024, MOST_CONSUMERS = 8 };

/* Registers for each thread. Consumers that hold more than a fair share allows take all that the producer
 * leaves. */
enum { FAIRLY_HELD = 120, FOR_BOXES = 40, FOR_POINTERS = 72 };

typedef struct Ring {
    int depth, slot_chunks;
    Value *memory, *full, *empty;
} Ring;

/* Streams of one block that are finished with at the same point. They share a slot. */
typedef struct Batch {
    const Op *first, *last, *release_after;
    int ring, chunks, box_bytes;
    Value *slot;
} Batch;

typedef struct Share {
    Batch *batch;
    int first_chunk;
} Share;

typedef enum Side { SIDE_OUTSIDE, SIDE_CONSUMER, SIDE_PRODUCER } Side;

typedef struct Split {
    Context *context;
    const Function *function;
    GpuTarget target;
    int stage_limit;
    ProductUnit least_unit; /* of the products that are served */
    Map candidates;

    Territory territory;
    const Op *last; /* of the territory, which lies in this op's block */
    StreamList streams;
    Share *shares; /* one for each stream */
    Slice *slice;
    LIST(Batch *) batches;
    LIST(Ring) rings;
    bool has_boxes, has_copies, has_chain;
    int held_registers; /* the most that any loop's products hold in a thread */

    Side side;
    ValueList turns; /* for each ring, from 0 to twice its depth: the slot and the phase */
} Split;

/* ---- Choosing the streams ---- */

/* The loads of a staged loop with a product, and those from outside that the product reads. */
static void note_candidates(Op *op, void *state)
{
    Split *split = state;
    if (unit_of(split->function, split->target, op) < split->least_unit ||
        stages_of(split->function, op->parent->parent, split->stage_limit) < 2)
        return;
    FOR_EACH_OP (other, op->parent)
        if (is_load(other))
            map_put_pointer(split->context, &split->candidates, other, other);
    split->has_chain |= is_chained(split->context, op);
    split->held_registers = MAX(split->held_registers, registers_held(split->function, op->parent->parent));
    for (int i = 0; i < 2; i++) {
        Op *source = viewed_tile(op->operands[i])->op;
        if (is_load(source))
            map_put_pointer(split->context, &split->candidates, source, source);
    }
}

static void find_candidates(Split *split, const Function *function)
{
    split->function = function;
    split->candidates = (Map){0};
    walk_ops(function->body, note_candidates, split);
}

typedef struct Collection {
    Split *split;
    FactTable *facts;
} Collection;

static void collect_stream(Op *op, void *state)
{
    Collection *collection = state;
    if (map_get_pointer(&collection->split->candidates, op) != NULL)
        add_if_stream(collection->split->context, collection->facts, op, &collection->split->streams);
}

static bool block_holds(const Block *outer, const Block *inner)
{
    while (inner != outer && inner->parent != NULL)
        inner = inner->parent->parent;
    return inner == outer;
}

/* The op of `block` that is, or holds, an op inside it. */
static const Op *ancestor_in(const Block *block, const Op *op)
{
    while (op->parent != block)
        op = op->parent->parent;
    return op;
}

/* The innermost block that holds all the streams and runs at most once. */
static const Block *common_block(const StreamList *streams)
{
    const Block *common = streams->items[0].load->parent;
    for (int i = 1; i < streams->count; i++)
        while (!block_holds(common, streams->items[i].load->parent))
            common = common->parent->parent;
    for (const Block *block = common; block->parent != NULL; block = block->parent->parent)
        if (block->kind != BLOCK_BRANCH)
            common = block->parent->parent;
    return common;
}

typedef struct Dependence {
    const Territory *territory;
    bool found;
} Dependence;

static void note_dependence(Op *op, void *state)
{
    Dependence *dependence = state;
    for (int i = 0; i < op->operand_count; i++)
        dependence->found |=
            territory_has(dependence->territory, op->operands[i]->block, op->operands[i]->op);
}

static void visit_with_blocks(const Op *op, void (*visit)(Op *, void *), void *state)
{
    visit((Op *)op, state);
    for (int i = 0; i < op->block_count; i++)
        walk_ops(op->blocks[i], visit, state);
}

static void add_effects(Territory *territory, const Op *op)
{
    territory->effects.writes |= footprint_of(territory->aliases, op).writes;
}

/* The territory has the ops with streams, and those between that cannot go before them all. The rest stay
 * outside, where the epilogue can see how they were made. */
static void find_territory(Split *split)
{
    Territory *territory = &split->territory;
    *territory = (Territory){split->function, find_origins(split->function), .remakes_tiles = true};
    const Block *block = common_block(&split->streams);
    for (int i = 0; i < split->streams.count; i++) {
        split->last = ancestor_in(block, split->streams.items[i].load);
        map_put_pointer(split->context, &territory->ops, split->last, (void *)split->last);
    }
    bool has_begun = false;
    for (Op *op = block->first; op != split->last->next; op = op->next) {
        Dependence dependence = {territory,
                                 territory_has(territory, NULL, op) || (has_begun && op_effects(op) != 0)};
        if (has_begun && !dependence.found)
            visit_with_blocks(op, note_dependence, &dependence);
        if (dependence.found)
            map_put_pointer(split->context, &territory->ops, op, op);
        has_begun |= dependence.found;
    }
    add_effects(territory, split->last);
    for (const Op *op = split->last; op != NULL; op = op->parent->parent)
        for (const Op *earlier = op->previous; earlier != NULL; earlier = earlier->previous)
            add_effects(territory, earlier);
}

/* ---- Batches and rings ---- */

typedef struct Reader {
    const Op *load, *last;
} Reader;

static void note_reader(Op *op, void *state)
{
    Reader *reader = state;
    for (int i = 0; op->opcode == OP_DOT && i < 2; i++)
        if (viewed_tile(op->operands[i]) == reader->load->results[0])
            reader->last = ancestor_in(reader->load->parent, op);
}

static void join_batch(Split *split, const Stream *stream, Share *share)
{
    Reader reader = {stream->load, stream->load};
    walk_ops(stream->load->parent, note_reader, &reader);
    for (int i = 0; i < split->batches.count; i++)
        if (split->batches.items[i]->release_after == reader.last)
            share->batch = split->batches.items[i];
    if (share->batch == NULL) {
        share->batch = NEW(split->context, Batch);
        *share->batch = (Batch){stream->load, .release_after = reader.last};
        LIST_PUSH(split->context, &split->batches, share->batch);
    }
    share->first_chunk = share->batch->chunks;
    share->batch->last = stream->load;
    share->batch->chunks += (int)divide_up(buffer_bytes(stream->buffer), CHUNK_BYTES);
    share->batch->box_bytes += box_bytes(stream);
    *(box_bytes(stream) > 0 ? &split->has_boxes : &split->has_copies) = true;
}

static bool comes_before(const Op *op, const Op *other)
{
    do
        op = op->next;
    while (op != NULL && op != other);
    return op != NULL;
}

/* Batches of blocks that never run within one another can take turns with a ring. So can two that are not
 * fetched ahead, if the first is finished with before the second is wanted. */
static bool take_turns(const Batch *first, const Batch *second, int depth)
{
    const Block *one = first->first->parent, *other = second->first->parent;
    return !(block_holds(one, other) || block_holds(other, one)) ||
           (depth == 1 && comes_before(first->release_after, second->first));
}

static void choose_ring(Split *split, int index)
{
    Batch *batch = split->batches.items[index];
    const Block *block = batch->first->parent;
    int depth = stages_of(split->function, block->parent, split->stage_limit);
    for (batch->ring = 0; batch->ring < split->rings.count; batch->ring++) {
        Ring ring = split->rings.items[batch->ring];
        bool is_free = ring.depth == depth && ring.slot_chunks < 4 * batch->chunks;
        for (int i = 0; i < index; i++) {
            const Batch *other = split->batches.items[i];
            is_free &= other->ring != batch->ring || take_turns(other, batch, depth);
        }
        if (is_free)
            break;
    }
    if (batch->ring == split->rings.count)
        LIST_PUSH(split->context, &split->rings, (Ring){depth});
    Ring *ring = &split->rings.items[batch->ring];
    ring->slot_chunks = MAX(ring->slot_chunks, batch->chunks);
}

/* Says whether there is a stream in a loop, and a way to run every box. */
static bool plan_split(Split *split)
{
    Collection collection = {split, find_facts(split->function)};
    walk_ops(split->function->body, collect_stream, &collection);
    if (split->streams.count == 0)
        return false;
    find_territory(split);
    split->slice = settle_streams(&split->territory, &split->streams);
    split->shares = NEW_ARRAY(split->context, Share, split->streams.count);
    int stray_boxes = count_boxes(split->function);
    for (int i = 0; i < split->streams.count; i++) {
        join_batch(split, &split->streams.items[i], &split->shares[i]);
        stray_boxes -= split->streams.items[i].load->opcode == OP_BOX_LOAD;
    }
    bool runs_ahead = false;
    for (int i = 0; i < split->batches.count; i++) {
        choose_ring(split, i);
        runs_ahead |= split->rings.items[split->batches.items[i]->ring].depth > 1;
    }
    return runs_ahead && stray_boxes == 0 && !(split->least_unit == UNIT_WARP && split->has_copies);
}

/* Gives the rings whatever shared memory is left. Says whether that is enough. */
static bool deepen_rings(Split *split)
{
    int64_t left = split->target.shared_bytes - allocated_bytes(split->function) - 2 * (int64_t)CHUNK_BYTES,
            stage_bytes = 0;
    for (int i = 0; i < split->rings.count; i++) {
        int64_t bytes = (int64_t)split->rings.items[i].slot_chunks * CHUNK_BYTES;
        if (split->rings.items[i].depth > 1)
            stage_bytes += bytes;
        else
            left -= bytes;
    }
    int depth = (int)MIN(left / MAX(stage_bytes, 1), DEEPEST_RING);
    for (int i = 0; i < split->rings.count; i++)
        split->rings.items[i].depth = split->rings.items[i].depth > 1 ? depth : 1;
    return depth >= MIN(split->stage_limit, ENOUGH_STAGES);
}

/* ---- The two sides ---- */

static int producer_warps(const Split *split)
{
    return split->has_copies ? WARPGROUP_WARPS : 1;
}

static void build_ring(Builder *builder, const Split *split, Ring *ring)
{
    Context *context = builder->context;
    const Type *chunk = tile_type(context, scalar_type(context, DTYPE_U8), 1, (int[]){CHUNK_BYTES});
    const Layout *dense = layout_intern(context, (Layout){.offsets = bases_of_bits(CHUNK_BYTES - 1)});
    ring->memory =
        build_allocate(builder, buffer_type(context, chunk, dense, ring->depth * ring->slot_chunks),
                       (Allocation){CHUNK_BYTES, true});
    ring->full = build_allocate(builder, mbarrier_type(context, ring->depth),
                                (Allocation){.synchronised_by_hand = true});
    ring->empty = build_allocate(builder, mbarrier_type(context, ring->depth),
                                 (Allocation){.synchronised_by_hand = true});
    for (int slot = 0; slot < ring->depth; slot++) {
        build_mbarrier_init(builder, build_index_buffer(builder, ring->full, build_i32(builder, slot)),
                            split->has_boxes + (split->has_copies ? producer_warps(split) * WARP_SIZE : 0));
        build_mbarrier_init(builder, build_index_buffer(builder, ring->empty, build_i32(builder, slot)),
                            split->function->options.warp_count);
    }
}

/* Waits for the batch's next slot. On its first way round the ring the producer finds every slot empty. */
static void acquire(Builder *builder, Split *split, Batch *batch)
{
    const Ring *ring = &split->rings.items[batch->ring];
    Value **turn = &split->turns.items[batch->ring], *next = build_with_integer(builder, OP_ADD, *turn, 1);
    Value *is_even_lap = build_with_integer(builder, OP_LT, *turn, ring->depth);
    batch->slot = ring->depth == 1 ? build_i32(builder, 0)
                                   : build_select(builder, is_even_lap, *turn,
                                                  build_with_integer(builder, OP_SUB, *turn, ring->depth));
    *turn = build_select(builder, build_with_integer(builder, OP_EQ, next, 2 * (int64_t)ring->depth),
                         build_i32(builder, 0), next);
    bool produces = split->side == SIDE_PRODUCER;
    build_mbarrier_wait(builder,
                        build_index_buffer(builder, produces ? ring->empty : ring->full, batch->slot),
                        produces ? is_even_lap : build_not(builder, is_even_lap), NULL);
}

static void produce(Rewriter *rewriter, const Split *split, const Stream *stream, const Batch *batch,
                    Value *buffer)
{
    Builder *builder = &rewriter->builder;
    const Op *load = stream->load;
    Value *full = build_index_buffer(builder, split->rings.items[batch->ring].full, batch->slot);
    if (load == batch->first && split->has_boxes)
        build_mbarrier_arrive(builder, full, NULL, (SyncAttributes){.count = 1, .bytes = batch->box_bytes});
    start_copy(rewriter, stream, buffer, full);
    if (load == batch->last && split->has_copies)
        build_mbarrier_arrive_after_copies(builder, full, true);
}

static void pass_stream(Rewriter *rewriter, Split *split, const Stream *stream)
{
    Builder *builder = &rewriter->builder;
    Share share = split->shares[stream - split->streams.items];
    const Ring *ring = &split->rings.items[share.batch->ring];
    if (stream->load == share.batch->first)
        acquire(builder, split, share.batch);
    Value *chunk = build_with_integer(builder, OP_MUL, share.batch->slot, ring->slot_chunks);
    chunk = build_index_buffer(builder, ring->memory,
                               build_with_integer(builder, OP_ADD, chunk, share.first_chunk));
    Value *buffer = build_view_buffer(builder, chunk, stream->buffer, 0);
    if (split->side == SIDE_PRODUCER)
        produce(rewriter, split, stream, share.batch, buffer);
    else
        read_stream(rewriter, stream, buffer);
}

static void copy_for_side(Rewriter *rewriter, Split *split, const Op *op)
{
    bool is_in_slice = op->parent->kind == BLOCK_COMBINER || slice_has_op(split->slice, op);
    if (is_control(op) && slice_has_op(split->slice, op)) {
        Op marked = *op;
        if (stages_of(split->function, op, split->stage_limit) > 1)
            marked.attributes.loop = (LoopAttributes){.unroll_factor = 1, .keeps_last_stage = true};
        copy_structure(rewriter, &marked, split->side == SIDE_PRODUCER ? split->slice : NULL, &split->turns);
    } else if (is_in_slice || split->side == SIDE_CONSUMER) {
        rewrite_copy(rewriter, op);
    }
}

static void rewrite_for_side(Rewriter *rewriter, Split *split, const Op *op)
{
    const Stream *stream = find_stream(&split->streams, op);
    if (stream != NULL)
        pass_stream(rewriter, split, stream);
    else
        copy_for_side(rewriter, split, op);
    for (int i = 0; split->side == SIDE_CONSUMER && i < split->batches.count; i++) {
        const Batch *batch = split->batches.items[i];
        if (batch->release_after == op)
            build_mbarrier_arrive(
                &rewriter->builder,
                build_index_buffer(&rewriter->builder, split->rings.items[batch->ring].empty, batch->slot),
                NULL, (SyncAttributes){.count = 1, .for_each_warp = true});
    }
}

static void rewrite_territory(Rewriter *rewriter, Split *split, Side side)
{
    split->side = side;
    split->turns = (ValueList){0};
    for (int i = 0; i < split->rings.count; i++)
        LIST_PUSH(split->context, &split->turns, build_i32(&rewriter->builder, 0));
    for (const Op *op = split->last->parent->first; op != split->last->next; op = op->next)
        if (territory_has(&split->territory, NULL, op))
            rewrite_op(rewriter, op);
    split->side = SIDE_OUTSIDE;
}

static void remake_tile(Op *op, void *state)
{
    Rewriter *rewriter = state;
    const Split *split = rewriter->state;
    rewriter->builder.span = op->span;
    if (slice_has_op(split->slice, op) && !territory_has(&split->territory, NULL, op))
        rewrite_copy(rewriter, op);
}

static Block *build_producer(Rewriter *rewriter, Split *split)
{
    Value **replacements = rewriter->replacements;
    rewriter->replacements = COPY_ARRAY(split->context, Value *, replacements, rewriter->replacement_count);
    Block *block = build_block(&rewriter->builder, BLOCK_WORKER);
    walk_ops(split->function->body, remake_tile, rewriter);
    rewrite_territory(rewriter, split, SIDE_PRODUCER);
    if (split->has_copies) { /* a thread must outlive its copies */
        build_commit(&rewriter->builder, QUEUE_COPIES);
        build_wait(&rewriter->builder, QUEUE_COPIES, 0, 0, NULL);
    }
    build_yield(&rewriter->builder, 0, NULL);
    rewriter->replacements = replacements;
    return block;
}

typedef struct Escapes {
    const Split *split;
    ValueList values;
    Map seen;
} Escapes;

static void note_escapes(Op *op, void *state)
{
    Escapes *escapes = state;
    for (int i = 0; i < op->operand_count; i++) {
        Value *value = op->operands[i];
        if (territory_has(&escapes->split->territory, value->block, value->op) &&
            map_get_pointer(&escapes->seen, value) == NULL) {
            map_put_pointer(escapes->split->context, &escapes->seen, value, value);
            LIST_PUSH(escapes->split->context, &escapes->values, value);
        }
    }
}

static void build_split(Rewriter *rewriter, Split *split)
{
    Builder *builder = &rewriter->builder;
    for (int i = 0; i < split->rings.count; i++)
        build_ring(builder, split, &split->rings.items[i]);

    Escapes escapes = {split};
    for (const Op *later = split->last->next; later != NULL; later = later->next)
        visit_with_blocks(later, note_escapes, &escapes);
    int count = escapes.values.count;
    Value **yielded = NEW_ARRAY(split->context, Value *, count);
    const Type **types = NEW_ARRAY(split->context, const Type *, count);
    Block *blocks[2] = {build_block(builder, BLOCK_ONCE)};
    rewrite_territory(rewriter, split, SIDE_CONSUMER);
    for (int i = 0; i < count; i++) {
        yielded[i] = rewritten(rewriter, escapes.values.items[i]);
        types[i] = yielded[i]->type;
    }
    build_yield(builder, count, yielded);
    blocks[1] = build_producer(rewriter, split);

    Attributes attributes = NO_ATTRIBUTES;
    attributes.partitions.warps[1] = (uint8_t)producer_warps(split);
    if (split->held_registers > FAIRLY_HELD)
        attributes.partitions.registers[1] = split->has_copies ? FOR_POINTERS : FOR_BOXES;
    builder->span = split->last->span;
    const Op *op = build_op(builder, (OpParts){OP_SPECIALIZE, 0, count, 2, NULL, types, blocks, attributes});
    for (int i = 0; i < count; i++)
        rewrite_as(rewriter, escapes.values.items[i], op->results[i]);
}

static bool split_op(Rewriter *rewriter, const Op *op)
{
    Split *split = rewriter->state;
    if (split->side != SIDE_OUTSIDE)
        rewrite_for_side(rewriter, split, op);
    else if (op == split->last)
        build_split(rewriter, split);
    else
        return map_get_pointer(&split->territory.ops, op) != NULL;
    return true;
}

/* Warps on mma.sync usually fetch for themselves, while other blocks hide the time that this takes. A block
 * that is alone has none to do so, and gains from TMA. */
static bool choose_products(Split *split, const Function *function, Plan *plan, const Launch *launch)
{
    split->least_unit = UNIT_WARPGROUP;
    find_candidates(split, function);
    if (split->candidates.count > 0 || split->target.architecture != HOPPER)
        return split->candidates.count > 0;
    split->least_unit = UNIT_WARP;
    find_candidates(split, function);
    return split->candidates.count > 0 && has_few_programs(plan, launch, 1);
}

/* The producer's warps take registers as any others do. TMA is worth a block to plain products, as long as two
 * remain; chained ones need all the warps that they can get, for the arithmetic in between. */
static bool crowds_out_blocks(const Split *split, Plan *plan, const Launch *launch)
{
    int with = blocks_that_fit(split->function, split->target, split->stage_limit, producer_warps(split));
    return with < blocks_that_fit(split->function, split->target, split->stage_limit, 0) &&
           (split->has_chain || split->has_copies || with == 1) && !has_few_programs(plan, launch, with);
}

/* An epilogue could take more registers than leave room for that block. So each block is held to half of
 * them, and its producer hands the consumers what it does not need. */
static bool counts_on_second_block(const Split *split)
{
    return split->function->options.warp_count == WARPGROUP_WARPS && split->held_registers > FAIRLY_HELD &&
           blocks_that_fit(split->function, split->target, split->stage_limit, producer_warps(split)) > 1;
}

Function *add_producer(const Function *function, GpuTarget target, Feeding feeding, Plan *plan,
                       const Launch *launch)
{
    Split split = {function->context, .target = target, .stage_limit = feeding.stage_limit};
    if (function->options.warp_count > MOST_CONSUMERS || !choose_products(&split, function, plan, launch))
        return NULL;
    if (feeding.takes_all_memory && is_on(target.disabled, REWRITE_ASYNC_STORES))
        add_lone_stores(function, &split.candidates);
    if (is_on(target.disabled, REWRITE_TMA))
        function = recover_boxes(function, &split.candidates, plan, launch);
    Function *expanded = expand_block_accesses(function, NULL);
    remove_dead_code(expanded);
    expanded->level = LEVEL_LAYOUTS;
    find_candidates(&split, expanded);
    if (!plan_split(&split) ||
        (feeding.takes_all_memory ? !deepen_rings(&split) : crowds_out_blocks(&split, plan, launch)))
        return NULL;
    if (!feeding.takes_all_memory && expanded->options.max_registers == 0 && counts_on_second_block(&split))
        expanded->options.max_registers = REGISTER_FILE / (2 * 2 * WARPGROUP_WARPS * WARP_SIZE);
    return rewrite_function(expanded, split_op, &split);
}
