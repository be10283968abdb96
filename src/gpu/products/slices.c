/* Finds slices by walking back from their values, through branches and loops result by result. */
#include "gpu/products/slices.h"

Slice *slice_create(const Territory *territory)
{
    Context *context = territory->function->context;
    Slice slice = {territory, NEW_ARRAY(context, bool, territory->function->value_count),
                   .is_repeatable = true};
    return COPY_ARRAY(context, Slice, &slice, 1);
}

bool slice_has_op(const Slice *slice, const Op *op)
{
    return map_get_pointer(&slice->ops, op) != NULL;
}

bool territory_has(const Territory *territory, const Block *block, const Op *op)
{
    for (op = op != NULL ? op : block->parent; op != NULL; op = op->parent->parent)
        if (map_get_pointer(&territory->ops, op) != NULL)
            return true;
    return false;
}

bool reads_unchanging_memory(const Territory *territory, const Op *op)
{
    return op_effects(op) == TRAIT_READS &&
           !may_conflict(territory->aliases, footprint_of(territory->aliases, op), territory->effects);
}

static void add_value(Slice *slice, const Value *value);

static void add_operands(Op *op, void *slice)
{
    for (int i = 0; i < op->operand_count; i++)
        add_value(slice, op->operands[i]);
}

static void add_op(Slice *slice, const Op *op);

static void add_enclosing(Slice *slice, const Op *op)
{
    if (op->parent->parent != NULL && territory_has(slice->territory, op->parent, NULL))
        add_op(slice, op->parent->parent);
}

/* Adds what the op needs in order to run at all. */
static void add_op(Slice *slice, const Op *op)
{
    if (slice_has_op(slice, op))
        return;
    map_put_pointer(slice->territory->function->context, &slice->ops, op, (void *)op);
    add_enclosing(slice, op);
    if (is_control(op)) {
        slice->is_repeatable &= territory_has(slice->territory, NULL, op);
        add_value(slice, (op->opcode == OP_REPEAT ? block_yield(op->blocks[0]) : op)->operands[0]);
        return;
    }
    slice->is_repeatable &=
        op->opcode != OP_DOT && (op_effects(op) == 0 || reads_unchanging_memory(slice->territory, op));
    add_operands((Op *)op, slice);
    for (int i = 0; i < op->block_count; i++)
        walk_ops(op->blocks[i], add_operands, slice);
}

static void add_value(Slice *slice, const Value *value)
{
    const Op *op = value->op != NULL ? value->op : value->block->parent;
    bool is_remade =
        slice->territory->remakes_tiles && value->type->kind == TYPE_TILE && value->type->rank > 0;
    if (slice->values[value->id] || !(is_remade || territory_has(slice->territory, value->block, value->op)))
        return;
    slice->values[value->id] = true;
    add_op(slice, op);
    int index = value->index - (value->op == NULL && op->opcode == OP_FOR);
    if (op->opcode == OP_IF) {
        add_value(slice, block_yield(op->blocks[0])->operands[index]);
        add_value(slice, block_yield(op->blocks[1])->operands[index]);
    } else if (is_loop(op) && index >= 0) {
        add_value(slice, op->results[index]);
        add_value(slice, loop_initial(op, index));
        add_value(slice, loop_next(op, index));
    }
}

void slice_add_inputs(Slice *slice, const Op *op)
{
    add_enclosing(slice, op);
    add_operands((Op *)op, slice);
}

/* ---- Copying ---- */

static bool keeps(const Slice *slice, const Op *old, int index)
{
    return slice == NULL || slice->values[old->results[index]->id];
}

/* The last of `values` stand for the op's results. Gives those before them, those that are kept, and the
 * state. */
static ValueList gather(Rewriter *rewriter, const Op *old, const Slice *slice, const Op *user,
                        const ValueList *state)
{
    ValueList gathered = {0};
    for (int i = 0, result = old->result_count - user->operand_count; i < user->operand_count; i++, result++)
        if (result < 0 || keeps(slice, old, result))
            LIST_PUSH(rewriter->builder.context, &gathered, rewritten(rewriter, user->operands[i]));
    for (int i = 0; i < state->count; i++)
        LIST_PUSH(rewriter->builder.context, &gathered, state->items[i]);
    return gathered;
}

/* The reverse, for values like the op's results. */
static void scatter(Rewriter *rewriter, const Op *old, const Slice *slice, Value *const *olds,
                    Value *const *news, ValueList *state)
{
    for (int i = 0; i < old->result_count; i++)
        if (keeps(slice, old, i))
            rewrite_as(rewriter, olds[i], *news++);
    for (int i = 0; i < state->count; i++)
        state->items[i] = *news++;
}

static void copy_ops(Rewriter *rewriter, const Op *old, const Block *block, const Slice *slice,
                     const ValueList *state)
{
    for (const Op *op = block->first; op->opcode != OP_YIELD; op = op->next)
        rewrite_op(rewriter, op);
    ValueList yielded = gather(rewriter, old, slice, block_yield(block), state);
    build_yield(&rewriter->builder, yielded.count, yielded.items);
    rewriter->builder.span = old->span;
}

void copy_structure(Rewriter *rewriter, const Op *old, const Slice *slice, ValueList *state)
{
    Builder *builder = &rewriter->builder;
    const Op *copy;
    if (old->opcode == OP_IF) {
        Block *arms[2];
        Value **before = state->items;
        for (int i = 0; i < 2; i++) {
            state->items = COPY_ARRAY(builder->context, Value *, before, state->count);
            arms[i] = build_block(builder, BLOCK_BRANCH);
            copy_ops(rewriter, old, old->blocks[i], slice, state);
        }
        state->items = before;
        copy = build_if(builder, rewritten(rewriter, old->operands[0]), arms[0], arms[1]);
    } else {
        int counts = old->opcode == OP_FOR;
        ValueList operands = gather(rewriter, old, slice, old, state);
        Value *count = counts ? operands.items[0] : NULL, **initial = LIST_FROM(operands, counts);
        Block *body = build_loop_body(builder, count, operands.count - counts, initial);
        Value **arguments = old->blocks[0]->arguments.items;
        if (counts)
            rewrite_as(rewriter, arguments[0], body->arguments.items[0]);
        scatter(rewriter, old, slice, arguments + counts, LIST_FROM(body->arguments, counts), state);
        copy_ops(rewriter, old, old->blocks[0], slice, state);
        copy = counts ? build_for(builder, count, initial, body, old->attributes)
                      : build_repeat(builder, initial, body);
    }
    scatter(rewriter, old, slice, old->results, copy->results, state);
}
