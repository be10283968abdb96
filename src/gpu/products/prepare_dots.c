/* Brings each product to dtypes that the tensor cores have. */
#include "base/bits.h"
#include "gpu/products/products.h"
#include "ir/hardware.h"
#include "ir/rewriter.h"
#include "layout/shared.h"
#include "opt/geometry.h"

#include <math.h>

static int depth_of(const Op *dot)
{
    const Type *a = dot->operands[0]->type;
    return a->shape[a->rank - 1];
}

static bool fits_warpgroups(const Function *function, GpuTarget target, const Op *dot)
{
    const Type *sum = dot->results[0]->type;
    return target.architecture == HOPPER && sum->rank == 2 && sum->shape[0] >= WARPGROUP_ROWS &&
           sum->shape[1] >= LEAST_COLUMNS && warps_in_block(function, dot->parent) % WARPGROUP_WARPS == 0;
}

ProductUnit unit_of(const Function *function, GpuTarget target, const Op *op)
{
    if (op->opcode != OP_DOT || !is_on(target.disabled, REWRITE_TENSOR_CORES))
        return UNIT_NONE;
    DType operand = op->operands[0]->type->dtype, sum = op->results[0]->type->dtype;
    bool has_instruction =
        dtype_is_float(operand)
            ? sum == DTYPE_F32 && (dtype_bits(operand) < 32 || op->attributes.precision == DOT_TF32)
            : sum == DTYPE_I32 && dtype_bits(operand) == 8;
    if (!has_instruction || depth_of(op) * dtype_bytes(operand) < K_BYTES)
        return UNIT_NONE;
    if (fits_warpgroups(function, target, op))
        return UNIT_WARPGROUP;
    return dtype_is_float8(operand) ? UNIT_NONE : UNIT_WARP;
}

Value *viewed_tile(Value *value)
{
    while (defined_by(value, OP_PERMUTE) || (defined_by(value, OP_RESHAPE) && follows_runs(value->op)))
        value = value->op->operands[0];
    return value;
}

const Layout *layout_for_operand(Context *context, const Type *tile, int contiguous_axis)
{
    int order[MAX_RANK], extents[MAX_RANK], back[MAX_RANK];
    for (int i = 0; i < tile->rank; i++) {
        order[i] = i == tile->rank - 1 ? contiguous_axis : i + (i >= contiguous_axis);
        extents[i] = tile->shape[order[i]];
        back[order[i]] = i;
    }
    int bytes = dtype_bytes(tile->dtype), row_bytes = tile->shape[contiguous_axis] * bytes;
    bool swizzles =
        row_bytes >= 2 * VECTOR_BYTES && element_count(tile) >= (int64_t)8 * tile->shape[contiguous_axis];
    LayoutShape shape = layout_shape(tile->rank, extents);
    Bases arrangement = arrange_for_tensor_cores(
        &shape, (TensorCoreSwizzle){swizzles ? MIN(row_bytes, BANK_ROW_BYTES) : 0, 8 * bytes});
    Layout layout = layout_shared(&arrangement, shape_bit_count(&shape));
    Bases permutation = shape_permutation(&shape, back);
    return layout_intern(context, layout_transform(&layout, &permutation));
}

/* ---- The pass ---- */

static Value *build_dot(Builder *builder, Value *a, Value *b, Value *c, Attributes attributes)
{
    return build_value(builder, OP_DOT, c->type, VALUES(a, b, c), attributes);
}

/* What tf32 keeps of a float, rounded, and the rest. An infinity has no rest. */
static void split_float(Builder *builder, Value *whole, Value **high, Value **low)
{
    enum { DROPPED = (1 << 13) - 1 };
    Value *bits = build_bitcast(builder, whole, scalar_type(builder->context, DTYPE_U32));
    bits =
        build_with_integer(builder, OP_AND, build_with_integer(builder, OP_ADD, bits, DROPPED / 2), ~DROPPED);
    Value *rounded = build_bitcast(builder, bits, whole->type);
    Value *rest = build_binary(builder, OP_SUB, whole, rounded);
    Value *is_finite = build_binary(builder, OP_LT, build_unary(builder, OP_ABS, rest),
                                    build_float(builder, whole->type, INFINITY));
    *high = build_select(builder, is_finite, rounded, whole);
    *low = build_select(builder, is_finite, rest, build_float(builder, whole->type, 0));
}

/* Three products of tf32 come within a few roundings of one of f32. The small ones can be NaN only where an
 * infinity meets a zero rest, and the large one has the answer there. */
static Value *build_in_three(Builder *builder, Value *a, Value *b, Value *c)
{
    Attributes tf32 = {.precision = DOT_TF32};
    Value *a_high, *a_low, *b_high, *b_low, *zero = build_float(builder, c->type, 0);
    split_float(builder, a, &a_high, &a_low);
    split_float(builder, b, &b_high, &b_low);
    Value *small = build_dot(builder, a_high, b_low, build_dot(builder, a_low, b_high, zero, tf32), tf32);
    small = build_select(builder, build_binary(builder, OP_EQ, small, small), small, zero);
    return build_binary(builder, OP_ADD, build_dot(builder, a_high, b_high, small, tf32), c);
}

/* wgmma sums 8-bit floats with few bits, and mma.sync would widen them anyway. */
static bool widens_float8(const Rewriter *rewriter, const Op *dot)
{
    const GpuTarget *target = rewriter->state;
    return dtype_is_float8(dot->operands[0]->type->dtype) &&
           (!fits_warpgroups(rewriter->old, *target, dot) || depth_of(dot) < K_BYTES ||
            dot->attributes.imprecise_steps < depth_of(dot));
}

static Value *build_prepared(Rewriter *rewriter, const Op *dot)
{
    Builder *builder = &rewriter->builder;
    Value *a = rewritten(rewriter, dot->operands[0]), *b = rewritten(rewriter, dot->operands[1]);
    Value *c = rewritten(rewriter, dot->operands[2]);
    DotPrecision precision = dot->attributes.precision;
    if (a->type->dtype == DTYPE_F32 && (precision == DOT_TF32X3 || precision == DOT_BF16X3))
        return build_in_three(builder, a, b, c);
    if (widens_float8(rewriter, dot)) {
        a = build_cast(builder, a, DTYPE_F16);
        b = build_cast(builder, b, DTYPE_F16);
    }
    DType dtype = c->type->dtype;
    Value *wide = dtype_is_float(dtype) && dtype_bits(dtype) < 32 ? build_cast(builder, c, DTYPE_F32) : c;
    if (dtype_is_float8(a->type->dtype) && dot->attributes.imprecise_steps != INT32_MAX) {
        Value *alone = build_dot(builder, a, b, build_float(builder, wide->type, 0), dot->attributes);
        return build_cast(builder, build_binary(builder, OP_ADD, alone, wide), dtype);
    }
    return build_cast(builder, build_dot(builder, a, b, wide, dot->attributes), dtype);
}

static bool prepare_op(Rewriter *rewriter, const Op *op)
{
    if (op->opcode == OP_DOT)
        rewrite_as(rewriter, op->results[0], build_prepared(rewriter, op));
    return op->opcode == OP_DOT;
}

Function *prepare_dots(const Function *function, GpuTarget target)
{
    return rewrite_function(function, prepare_op, &target);
}
