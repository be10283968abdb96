/* Which loads can be streams, and their two ends. */
#include "gpu/products/streams.h"
#include "ir/hardware.h"

#include "base/bits.h"
#include "gpu/placement/coalesce.h"

enum { LARGE_STORE_BYTES = 4096 };

int stages_of(const Function *function, const Op *loop, int limit)
{
    if (loop == NULL || loop->opcode != OP_FOR)
        return 1;
    int asked = loop->attributes.loop.stage_count > 0 ? loop->attributes.loop.stage_count
                                                      : function->options.stage_count;
    FOR_EACH_OP (op, loop->blocks[0])
        if (op->opcode == OP_DOT)
            return MAX(1, MIN(asked, limit));
    return 1;
}

typedef struct StageCount {
    const Function *function;
    int most;
} StageCount;

static void note_stages(Op *op, void *state)
{
    StageCount *count = state;
    if (op->opcode == OP_DOT)
        count->most = MAX(count->most, stages_of(count->function, op->parent->parent, MOST_STAGES));
}

int most_stages(const Function *function)
{
    StageCount count = {function};
    walk_ops(function->body, note_stages, &count);
    return count.most;
}

void add_if_stream(Context *context, FactTable *facts, const Op *op, StreamList *streams)
{
    if ((op->opcode != OP_LOAD && op->opcode != OP_BOX_LOAD) || op->results[0]->type->rank == 0)
        return;
    const Type *tile = op->results[0]->type;
    int axis = op->opcode == OP_LOAD ? contiguous_axis(facts, op->operands[0]) : tile->rank - 1;
    if (op->opcode == OP_LOAD &&
        (tile->dtype == DTYPE_POINTER || tile->dtype == DTYPE_BOOL ||
         ragged_width(facts, op->operands[0], op->operands[1], axis) * dtype_bytes(tile->dtype) <
             LEAST_COPY_BYTES))
        return;
    LIST_PUSH(context, streams,
              (Stream){op, buffer_type(context, tile, layout_for_operand(context, tile, axis), 0)});
}

/* A load from which another's address comes is needed early, so it is part of that one's slice instead. */
Slice *settle_streams(const Territory *territory, StreamList *streams)
{
    Slice *all = slice_create(territory);
    int kept = 0;
    for (int i = streams->count - 1; i >= 0; i--) {
        const Op *load = streams->items[i].load;
        Slice *own = slice_create(territory);
        slice_add_inputs(own, load);
        if (own->is_repeatable && reads_unchanging_memory(territory, load))
            slice_add_inputs(all, load);
        else
            streams->items[i].load = NULL;
    }
    for (int i = 0; i < streams->count; i++)
        if (streams->items[i].load != NULL && !slice_has_op(all, streams->items[i].load))
            streams->items[kept++] = streams->items[i];
    streams->count = kept;
    return all;
}

const Stream *find_stream(const StreamList *streams, const Op *op)
{
    for (int i = 0; i < streams->count; i++)
        if (streams->items[i].load == op)
            return &streams->items[i];
    return NULL;
}

int box_bytes(const Stream *stream)
{
    return stream->load->opcode == OP_BOX_LOAD ? (int)buffer_bytes(stream->buffer) : 0;
}

void start_copy(Rewriter *rewriter, const Stream *stream, Value *buffer, Value *full)
{
    Value **operands = rewritten_operands(rewriter, stream->load);
    if (stream->load->opcode == OP_BOX_LOAD)
        build_tensor_load(&rewriter->builder, buffer, NULL, operands[1], operands + 2, full);
    else
        build_effect(&rewriter->builder, OP_COPY_TO_BUFFER, VALUES(operands[0], operands[1], buffer),
                     stream->load->attributes);
}

/* A copy leaves zeros in masked lanes. */
void read_stream(Rewriter *rewriter, const Stream *stream, Value *buffer)
{
    const Op *load = stream->load;
    Value *tile = build_read_buffer(&rewriter->builder, buffer, NULL);
    if (load->opcode == OP_LOAD && !is_constant(load->operands[2], 0))
        tile = build_select(&rewriter->builder, rewritten(rewriter, load->operands[1]), tile,
                            rewritten(rewriter, load->operands[2]));
    rewrite_as(rewriter, load->results[0], tile);
}

typedef struct StoreSearch {
    const Function *function;
    const AliasTable *aliases;
    Map *candidates;
    const Op *store;
    bool conflicts, follows_product;
} StoreSearch;

static void note_conflict(Op *op, void *state)
{
    StoreSearch *search = state;
    search->conflicts |= op != search->store && op->block_count == 0 &&
                         may_conflict(search->aliases, footprint_of(search->aliases, op),
                                      footprint_of(search->aliases, search->store));
    const Op *loop = op->opcode == OP_DOT ? op->parent->parent : NULL;
    search->follows_product |= loop != NULL && loop->parent == search->store->parent;
}

static void note_lone_store(Op *op, void *state)
{
    StoreSearch *search = state;
    if ((op->opcode != OP_STORE && op->opcode != OP_BLOCK_STORE) || op->parent->kind != BLOCK_LOOP)
        return;
    const Type *tile = op->operands[op->opcode == OP_STORE ? 2 : 1]->type;
    *search = (StoreSearch){search->function, search->aliases, search->candidates, op};
    if (element_count(tile) * dtype_bytes(tile->dtype) >= LARGE_STORE_BYTES)
        walk_ops(search->function->body, note_conflict, search);
    if (search->follows_product && !search->conflicts)
        map_put_pointer(search->function->context, search->candidates, op, op);
}

void add_lone_stores(const Function *function, Map *candidates)
{
    walk_ops(function->body, note_lone_store, &(StoreSearch){function, find_origins(function), candidates});
}

static void note_box(Op *op, void *count)
{
    *(int *)count += op->opcode == OP_BOX_LOAD;
}

int count_boxes(const Function *function)
{
    int count = 0;
    walk_ops(function->body, note_box, &count);
    return count;
}

static void add_allocation(Op *op, void *total)
{
    if (op->opcode == OP_ALLOCATE)
        *(int64_t *)total += buffer_bytes(op->results[0]->type);
}

int64_t allocated_bytes(const Function *function)
{
    int64_t total = 0;
    walk_ops(function->body, add_allocation, &total);
    return total;
}
