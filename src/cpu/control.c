/* Branches and loops that give tiles. Those stay in memory, and only the scalars pass through the new op. */
#include "base/bits.h"
#include "cpu/lowering.h"

static bool is_tile(const Value *value)
{
    return value->type->rank > 0;
}

static void lower_ops(Lowering *lowering, const Block *block)
{
    for (const Op *op = block->first; op->opcode != OP_YIELD; op = op->next)
        rewrite_op(&lowering->rewriter, op);
    lowering->position = positions_of(&lowering->plan, block_yield(block)).own;
}

static ValueList scalar_operands(Lowering *lowering, const Op *op)
{
    ValueList scalars = {0};
    for (int i = 0; i < op->operand_count; i++)
        if (!is_tile(op->operands[i]))
            LIST_PUSH(lowering->context, &scalars, rewritten(&lowering->rewriter, op->operands[i]));
    return scalars;
}

static void yield_scalars(Lowering *lowering, const Block *block)
{
    ValueList scalars = scalar_operands(lowering, block_yield(block));
    build_yield(lowering->builder, scalars.count, scalars.items);
}

static void pair_scalars(Lowering *lowering, int count, Value *const *old, Value *const *replacements)
{
    for (int i = 0, next = 0; i < count; i++)
        if (!is_tile(old[i]))
            rewrite_as(&lowering->rewriter, old[i], replacements[next++]);
}

/* ---- Carried tiles ---- */

typedef enum Reading { READS_NOTHING, READS_IN_PLACE, READS_ELSEWHERE } Reading;

/* How computing an element of `tile` reads the memory of a view: at that same element only, or not. */
static Reading reading_of(Lowering *lowering, Map *known, const Value *tile, const View *view)
{
    static const Reading readings[] = {READS_NOTHING, READS_IN_PLACE, READS_ELSEWHERE};
    const View *own = lowering->views[tile->id];
    if (lowering->plan.tiles[tile->id].is_free)
        return READS_NOTHING;
    if (own != NULL)
        return own == view ? READS_IN_PLACE : own->base == view->base ? READS_ELSEWHERE : READS_NOTHING;
    if (map_get_pointer(known, tile) != NULL)
        return *(const Reading *)map_get_pointer(known, tile);
    Reading reading = READS_NOTHING;
    for (int i = 0; i < tile->op->operand_count; i++) {
        Reading of_operand = reading_of(lowering, known, tile->op->operands[i], view);
        reading = MAX(reading, of_operand);
    }
    if (reading != READS_NOTHING && !op_has_trait(tile->op, TRAIT_ELEMENTWISE) && tile->op->opcode != OP_LOAD)
        reading = READS_ELSEWHERE;
    map_put_pointer(lowering->context, known, tile, (void *)&readings[reading]);
    return reading;
}

static Reading reading(Lowering *lowering, const Value *tile, const View *view)
{
    return reading_of(lowering, &(Map){0}, tile, view);
}

/* A product that gives a carried tile's next value accumulates where that tile is, if the old value is done
 * with. */
const View *result_view(Lowering *lowering, const Value *result, int axis)
{
    const Op *op = result->op, *loop = op->parent->parent;
    for (int i = 0; op->opcode == OP_DOT && op->parent->kind == BLOCK_LOOP && i < loop->result_count; i++) {
        const Value *carried = loop_carried(loop, i);
        const View *view = lowering->views[carried->id];
        if (loop_next(loop, i) == result &&
            lowering->plan.tiles[carried->id].last_use <= lowering->position &&
            unit_axis(view, result->type) == axis &&
            reading(lowering, op->operands[2], view) != READS_ELSEWHERE &&
            reading(lowering, op->operands[0], view) == READS_NOTHING &&
            reading(lowering, op->operands[1], view) == READS_NOTHING)
            return view;
    }
    return allocate_view(lowering, result->type, axis, lowering->plan.tiles[result->id].last_use);
}

/* Whether a carried tile can take its next value at once, given which others are still to take theirs. */
static bool can_advance(Lowering *lowering, const Op *loop, int index, const bool *pending)
{
    const View *view = lowering->views[loop_carried(loop, index)->id];
    for (int i = 0; i < loop->result_count; i++)
        if (pending[i] &&
            reading(lowering, loop_next(loop, i), view) > (i == index ? READS_IN_PLACE : READS_NOTHING))
            return false;
    return true;
}

/* All carried tiles change at once. Where they depend on each other in a circle, one waits in a copy. */
static void advance_tiles(Lowering *lowering, const Op *loop)
{
    bool *pending = NEW_ARRAY(lowering->context, bool, loop->result_count);
    const View **copies = NEW_ARRAY(lowering->context, const View *, loop->result_count);
    for (int i = 0; i < loop->result_count; i++)
        pending[i] = is_tile(loop->results[i]);
    for (int i = 0; i < loop->result_count; i++) {
        if (pending[i] && can_advance(lowering, loop, i, pending))
            store_tile(lowering, loop_next(loop, i), lowering->views[loop_carried(loop, i)->id]);
        else if (pending[i])
            copies[i] = keep_tile(lowering, loop_next(loop, i), lowering->position);
        pending[i] = false;
    }
    for (int i = 0; i < loop->result_count; i++) {
        if (copies[i] == NULL)
            continue;
        const Value *next = loop_next(loop, i); /* more of it may be needed than of the loop's result */
        const View *own = lowering->views[next->id];
        lowering->views[next->id] = copies[i];
        store_tile(lowering, next, lowering->views[loop->results[i]->id]);
        lowering->views[next->id] = own;
    }
}

/* ---- The ops ---- */

/* Makes room for a result, laid out as suits a tile that will be put there. */
static const View *place_result(Lowering *lowering, const Value *result, const Value *source)
{
    int last_use =
        MAX(lowering->plan.tiles[result->id].last_use, positions_of(&lowering->plan, result->op).end);
    int axis = lane_axis(lowering, result->type, lowering->plan.tiles[source->id].natural_axis);
    return lowering->views[result->id] = allocate_view(lowering, result->type, axis, last_use);
}

void lower_if(Lowering *lowering, const Op *op)
{
    for (int i = 0; i < op->result_count; i++)
        if (is_tile(op->results[i]))
            place_result(lowering, op->results[i], block_yield(op->blocks[0])->operands[i]);
    Block *arms[2];
    for (int arm = 0; arm < 2; arm++) {
        arms[arm] = build_block(lowering->builder, BLOCK_BRANCH);
        lower_ops(lowering, op->blocks[arm]);
        for (int i = 0; i < op->result_count; i++)
            if (is_tile(op->results[i]))
                store_tile(lowering, block_yield(op->blocks[arm])->operands[i],
                           lowering->views[op->results[i]->id]);
        yield_scalars(lowering, op->blocks[arm]);
    }
    Op *branch =
        build_if(lowering->builder, rewritten(&lowering->rewriter, op->operands[0]), arms[0], arms[1]);
    pair_scalars(lowering, op->result_count, op->results, branch->results);
}

Value *is_last_step(Lowering *lowering, const Op *loop)
{
    Value *index = rewritten(&lowering->rewriter, loop->blocks[0]->arguments.items[0]);
    return build_binary(lowering->builder, OP_EQ, build_with_integer(lowering->builder, OP_ADD, index, 1),
                        rewritten(&lowering->rewriter, loop->operands[0]));
}

void lower_loop(Lowering *lowering, const Op *op)
{
    const Block *old = op->blocks[0];
    for (int i = 0; i < op->result_count; i++) {
        if (!is_tile(op->results[i]))
            continue;
        const View *view = place_result(lowering, op->results[i], loop_next(op, i));
        store_tile(lowering, loop_initial(op, i), view);
        lowering->views[loop_carried(op, i)->id] = view;
    }
    ValueList operands = scalar_operands(lowering, op);
    Block *body = build_loop_body(lowering->builder, NULL, operands.count, operands.items);
    pair_scalars(lowering, old->arguments.count, old->arguments.items, body->arguments.items);
    lower_ops(lowering, old);
    advance_tiles(lowering, op);
    yield_scalars(lowering, old);

    lowering->builder->span = op->span;
    Op *loop = op->opcode == OP_FOR
                   ? build_for(lowering->builder, operands.items[0], operands.items + 1, body, op->attributes)
                   : build_repeat(lowering->builder, operands.items, body);
    pair_scalars(lowering, op->result_count, op->results, loop->results);
}
