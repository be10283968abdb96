/* Chooses the dtype in which a product is multiplied, and the axis of its result along which vectors lie. */
#include "cpu/dot_form.h"

#include "base/bits.h"
#include "cpu/passes.h"
#include "ir/rewriter.h"

/* Whether the product fills the matrix unit's registers, with operands of this dtype. */
static bool suits_amx(const Op *dot, DType dtype, CpuTarget target)
{
    enum { ROW_BYTES = 64 };
    const Type *a = dot->operands[0]->type, *b = dot->operands[1]->type;
    int last = a->rank - 1;
    return target.has_amx && target.vectors == CPU_AVX512 && (dtype == DTYPE_BF16 || dtype == DTYPE_I8) &&
           a->shape[last - 1] >= AMX_SIDE && b->shape[last] >= AMX_SIDE &&
           a->shape[last] * dtype_bytes(dtype) >= ROW_BYTES;
}

/* ---- Dtypes ---- */

/* Every 8-bit float is a bf16, and every 8-bit integer an i16. */
static DType multiplied_dtype(const Op *dot, DType accumulated, CpuTarget target)
{
    const Type *a = dot->operands[0]->type;
    if (a->shape[a->rank - 1] < 2)
        return accumulated;
    if (accumulated == DTYPE_I32 && a->dtype == dot->operands[1]->type->dtype &&
        suits_amx(dot, a->dtype, target))
        return DTYPE_I8;
    if (accumulated == DTYPE_I32 && dtype_bits(a->dtype) == 8 && target.vectors != CPU_PORTABLE)
        return DTYPE_I16;
    bool fits_bf16 =
        dtype_bits(a->dtype) == 8 || (a->dtype == DTYPE_BF16 && dot->operands[1]->type->dtype == DTYPE_BF16);
    return accumulated == DTYPE_F32 && fits_bf16 && target.has_bf16 && target.vectors == CPU_AVX512
               ? DTYPE_BF16
               : accumulated;
}

static bool convert_operands(Rewriter *rewriter, const Op *op)
{
    if (op->opcode != OP_DOT)
        return false;
    Builder *builder = &rewriter->builder;
    DType result = op->results[0]->type->dtype;
    DType accumulated = dtype_bits(result) >= 32 ? result : dtype_is_float(result) ? DTYPE_F32 : DTYPE_I32;
    DType multiplied = multiplied_dtype(op, accumulated, *(const CpuTarget *)rewriter->state);
    Value **operands = rewritten_operands(rewriter, op);
    for (int i = 0; i < 3; i++)
        operands[i] = build_cast(builder, operands[i], i < 2 ? multiplied : accumulated);
    Value *product = build_value(builder, OP_DOT, operands[2]->type, 3, operands, op->attributes);
    rewrite_as(rewriter, op->results[0], build_cast(builder, product, result));
    return true;
}

Function *convert_dot_operands(const Function *function, CpuTarget target)
{
    Rewriter rewriter = rewriter_start(function, convert_operands, &target);
    rewriter.builder.hoists = true;
    rewrite_inline(&rewriter, function->body, NULL);
    return rewriter.builder.function;
}

/* ---- The form ---- */

/* How many vectors of the result the registers can hold beside the operands. */
static int register_budget(CpuTarget target, const Type *result)
{
    return (target.vectors == CPU_AVX512 ? MAX_ACCUMULATORS : MAX_ACCUMULATORS / 2) * 32 /
           dtype_bits(result->dtype);
}

static DotForm form_along(const Op *dot, int lane_axis, CpuTarget target)
{
    enum { WIDEST_BLOCK_ROWS = 6, MAX_BLOCK_ROWS = 8, FEW_ROWS = 32 };
    const Type *type = dot->results[0]->type;
    int last = type->rank - 1, budget = register_budget(target, type), lanes = lane_count(target);
    DotForm form = {lane_axis, 2 * last - 1 - lane_axis, lane_axis == last,
                    .uses_amx = suits_amx(dot, dot->operands[0]->type->dtype, target)};
    form.panel_width = MIN(type->shape[lane_axis],
                           form.uses_amx ? 2 * AMX_SIDE : MAX(budget / WIDEST_BLOCK_ROWS, 1) * lanes);
    int rows =
        form.uses_amx ? 2 * AMX_SIDE : MIN(budget / (int)divide_up(form.panel_width, lanes), MAX_BLOCK_ROWS);
    form.block_rows = MIN(rows, type->shape[form.row_axis]);
    /* Where rows are few and registers many, one block that divides them does as well as two kinds. */
    if (form.block_rows == WIDEST_BLOCK_ROWS && budget == MAX_ACCUMULATORS &&
        type->shape[form.row_axis] <= FEW_ROWS)
        form.block_rows = 4;
    return form;
}

/* In multiply-adds of vectors. A narrow panel leaves the multipliers waiting for loads. */
static int64_t cost_of_form(const Op *dot, const TilePlan *tiles, DotForm form, CpuTarget target)
{
    enum { TRANSPOSITION_COST = 6 }; /* for one vector */
    const Value *panels = dot->operands[form.panel_operand];
    const Type *type = dot->results[0]->type;
    int lanes = lane_count(target), depth = panels->type->shape[form.row_axis];
    int64_t vectors = divide_up(type->shape[form.lane_axis], lanes);
    int64_t cost = vectors * depth * type->shape[form.row_axis];
    cost += form.panel_width <= lanes ? cost / 8 : 0;
    if (tiles[panels->id].natural_axis == form.row_axis && value_block(panels) == dot->parent)
        cost += TRANSPOSITION_COST * vectors * depth;
    if (form.uses_amx && tiles[dot->operands[1 - form.panel_operand]->id].natural_axis == form.row_axis)
        cost += TRANSPOSITION_COST * divide_up(type->shape[form.row_axis], lanes) * depth;
    if (tiles[dot->operands[2]->id].natural_axis == form.row_axis)
        cost += TRANSPOSITION_COST * vectors * type->shape[form.row_axis];
    return cost;
}

DotForm dot_form(const Op *dot, const TilePlan *tiles, CpuTarget target)
{
    int last = dot->results[0]->type->rank - 1;
    DotForm plain = form_along(dot, last, target), turned = form_along(dot, last - 1, target);
    return cost_of_form(dot, tiles, turned, target) < cost_of_form(dot, tiles, plain, target) ? turned
                                                                                              : plain;
}

/* An operand that is read an element at a time gains nothing from being packed. */
const Value *borrowed_load(const Op *dot, int operand, const TilePlan *tiles, CpuTarget target)
{
    DotForm form = dot_form(dot, tiles, target);
    const Value *tile = dot->operands[operand],
                *loaded = defined_by(tile, OP_PERMUTE) ? tile->op->operands[0] : tile;
    int natural = tiles[tile->id].natural_axis;
    if (operand == form.panel_operand || form.uses_amx || tile->type->rank != 2 ||
        !defined_by(loaded, OP_LOAD) || natural == NO_AXIS || tile->type->shape[1 - natural] == 1 ||
        dot->operands[0] == dot->operands[1])
        return NULL;
    return loaded;
}
