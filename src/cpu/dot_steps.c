/* Multiplies consecutive steps of a product's loop together. A kernel's steps are as short as a GPU's shared
 * memory demands, and each would load and store the whole accumulator. So a step only prepares its operands,
 * and the last of a batch does the arithmetic for all, in the order written. */
#include "base/bits.h"
#include "cpu/dot.h"

enum { PANELS_WORD, FACTORS_WORD, DEPTH_WORD, RECORD_WORDS };

/* Whether nothing sees the accumulator between the steps, and nothing changes what they have loaded. */
static bool can_wait(const Product *product)
{
    const Lowering *lowering = product->lowering;
    const Op *op = product->op, *loop = op->parent->parent;
    const Value *addend = op->operands[2], *result = op->results[0];
    return loop != NULL && loop->opcode == OP_FOR && addend->block == op->parent &&
           loop_next(loop, addend->index - 1) == result && lowering->uses[addend->id] == 1 &&
           lowering->uses[result->id] == 1 && product->result == lowering->views[addend->id] &&
           footprint_of(lowering->aliases, loop).writes == 0;
}

Batch plan_batch(const Product *product)
{
    enum { BATCH_WORDS = 256, MAX_STEPS = 16 };
    Lowering *lowering = product->lowering;
    Builder *builder = lowering->builder;
    const Op *op = product->op, *loop = op->parent->parent;
    int most = MIN(BATCH_WORDS / product->depth, MAX_STEPS);
    /* An operand that is in memory already would have to be copied. */
    if (most < 2 || !is_on(lowering->target.disabled, REWRITE_MERGE_STEPS) || !can_wait(product) ||
        lowering->views[op->operands[0]->id] != NULL || lowering->views[op->operands[1]->id] != NULL)
        return (Batch){1, build_i64(builder, 0), build_bool(builder, true)};
    remark(lowering->context, op->span, "multiplies %d steps of its loop at a time", most);
    Value *index = rewritten(&lowering->rewriter, op->parent->arguments.items[0]);
    Value *place = build_cast(builder, build_with_integer(builder, OP_AND, index, most - 1), DTYPE_I64);
    return (Batch){most, place,
                   build_binary(builder, OP_OR, is_last_step(lowering, loop),
                                build_with_integer(builder, OP_EQ, place, most - 1)),
                   allocate_lasting(lowering, place->type, (int64_t)most * RECORD_WORDS)};
}

static Value *record_of(const Product *product, Value *place)
{
    Builder *builder = product->lowering->builder;
    return build_offset(builder, product->batch.records,
                        build_with_integer(builder, OP_MUL, place, RECORD_WORDS));
}

/* The one part of an operand's view that differs from step to step. */
static Value **address_in(View *view)
{
    return view->rows != NULL ? &view->rows : &view->base;
}

void record_step(const Product *product)
{
    if (product->batch.most == 1)
        return;
    Builder *builder = product->lowering->builder;
    View panels = *product->step.panels.view, factors = *product->step.factors.view;
    Value *words[] = {[PANELS_WORD] = *address_in(&panels),
                      [FACTORS_WORD] = *address_in(&factors),
                      [DEPTH_WORD] = product->step.depth};
    for (int i = 0; i < RECORD_WORDS; i++)
        store_word(builder, record_of(product, product->batch.place), build_i64(builder, i),
                   build_bitcast(builder, words[i], product->batch.place->type));
}

static const View *recall_view(Builder *builder, const View *latest, Value *record, int word)
{
    View *view = COPY_ARRAY(builder->context, View, latest, 1);
    *address_in(view) = build_bitcast(builder, load_word(builder, record, build_i64(builder, word)),
                                      (*address_in(view))->type);
    return view;
}

Step recall_step(const Product *product, Value *place)
{
    Builder *builder = product->lowering->builder;
    Step step = product->step;
    if (product->batch.most == 1)
        return step;
    Value *record = record_of(product, place);
    step.panels.view = recall_view(builder, step.panels.view, record, PANELS_WORD);
    step.factors.view = recall_view(builder, step.factors.view, record, FACTORS_WORD);
    if (!is_constant(step.depth, product->depth))
        step.depth = load_word(builder, record, build_i64(builder, DEPTH_WORD));
    return step;
}

/* After how many elements along an axis a tile is zero; NULL if nothing is known. */
static Value *extent_before_zeros(Lowering *lowering, const Value *tile, int axis)
{
    Builder *builder = lowering->builder;
    if (defined_by(tile, OP_PERMUTE))
        return extent_before_zeros(lowering, tile->op->operands[0], axis_in_operand(tile->op, axis));
    if (defined_by(tile, OP_CAST))
        return extent_before_zeros(lowering, tile->op->operands[0], axis);
    Padding padding = lowering->paddings[tile->id];
    const Value *bound = padding.mask != NULL ? upper_bound_along(padding.mask, axis) : NULL;
    if (bound == NULL)
        return NULL;
    return build_select(builder, build_with_integer(builder, OP_EQ, padding.scalar, 0),
                        live_extent(lowering, bound), build_i64(builder, tile->type->shape[axis]));
}

/* Both operands must be zero, since the other could be infinite. */
Value *live_depth(const Product *product)
{
    Lowering *lowering = product->lowering;
    const Operand *panels = &product->step.panels, *factors = &product->step.factors;
    Value *a = extent_before_zeros(lowering, panels->tile, panels->inner_axis);
    Value *b = extent_before_zeros(lowering, factors->tile, factors->inner_axis);
    if (a == NULL || b == NULL || !is_on(lowering->target.disabled, REWRITE_SKIP_PADDING))
        return build_i64(lowering->builder, product->depth);
    return count_steps(lowering, build_binary(lowering->builder, OP_MAX, a, b),
                       elements_per_word(panels->tile->type));
}

/* The next batch's operands are fetched evenly over this one's turns. */
void plan_prefetching(Product *product, int64_t blocks, int turns, int most_lines_per_turn)
{
    const Operand *panels = &product->step.panels, *factors = &product->step.factors;
    product->upcoming =
        list_upcoming_lines(product->lowering, (const Value *[]){panels->tile, factors->tile},
                            (Value *[]){panels->was_packed, factors->was_packed}, product->batch.most);
    share_lines(product->lowering, &product->upcoming, blocks * product->batch.most, turns,
                most_lines_per_turn);
}

Value *lines_for_step(const Product *product, Value *block, Value *place)
{
    Builder *builder = product->lowering->builder;
    Value *number =
        build_binary(builder, OP_ADD, build_with_integer(builder, OP_MUL, block, product->batch.most), place);
    return share_of_lines(product->lowering, product->upcoming, number);
}
