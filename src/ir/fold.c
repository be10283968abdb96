/* Every rule keeps the type and the exact value (so `x + 0.0` stays: it changes -0), and moves toward a
 * normal form: constants on the right and gathered together, arithmetic done before a broadcast and not
 * after. */
#include "ir/fold.h"

#include "base/bits.h"
#include "ir/evaluate.h"

#include <math.h>

/* ---- Any element-wise op ---- */

static Value *fold_constants(Builder *builder, const Op *op)
{
    uint64_t operands[3];
    for (int i = 0; i < op->operand_count; i++)
        if (!constant_bits(op->operands[i], &operands[i]))
            return NULL;
    return build_bits(builder, op->results[0]->type, evaluate(operation_of(op), operands));
}

/* op(broadcast(a), broadcast(b)) is broadcast(op(a, b)), where a and b are scalars or of one shape. */
static Value *sink_broadcasts(Builder *builder, const Op *op)
{
    const Type *type = op->results[0]->type, *narrow = NULL;
    Value *sources[3];
    for (int i = 0; i < op->operand_count; i++) {
        const Op *broadcast = defined_by(op->operands[i], OP_BROADCAST);
        if (broadcast == NULL)
            return NULL;
        sources[i] = broadcast->operands[0];
        if (narrow == NULL || narrow->rank == 0)
            narrow = sources[i]->type;
        else if (sources[i]->type->rank > 0 && !same_shape(narrow, sources[i]->type))
            return NULL;
    }
    if (narrow == NULL || (narrow->rank > 0 && type->layout != NULL))
        return NULL;
    for (int i = 0; i < op->operand_count; i++)
        sources[i] = build_broadcast(builder, sources[i], narrow);
    narrow = type_with_element(builder->context, narrow, type);
    return build_broadcast(
        builder, build_value(builder, op->opcode, narrow, op->operand_count, sources, op->attributes), type);
}

/* How far right an operand of a commuting op belongs. */
static int plainness(const Value *value)
{
    uint64_t bits;
    return constant_bits(value, &bits) ? 2 : splat_source(value) != NULL;
}

static void order_operands(Op *op)
{
    Value *left = op->operands[0];
    if (plainness(left) > plainness(op->operands[1])) {
        op->operands[0] = op->operands[1];
        op->operands[1] = left;
    }
}

/* ---- Integers ---- */

static Value *fold_equal_operands(Builder *builder, const Op *op)
{
    switch (op->opcode) {
    case OP_AND:
    case OP_OR:
    case OP_MIN:
    case OP_MAX:
        return op->operands[0];
    case OP_SUB:
    case OP_XOR:
    case OP_NE:
    case OP_LT:
        return build_integer(builder, op->results[0]->type, 0);
    case OP_EQ:
    case OP_LE:
        return build_integer(builder, op->results[0]->type, 1);
    default:
        return NULL;
    }
}

static Value *fold_integer_division(Builder *builder, const Op *op, uint64_t divisor)
{
    Value *left = op->operands[0];
    if (divisor == 1)
        return op->opcode == OP_DIV ? left : build_integer(builder, left->type, 0);
    if (dtype_is_signed(left->type->dtype) || !is_power_of_two(divisor))
        return NULL;
    return op->opcode == OP_DIV ? build_with_integer(builder, OP_SHR, left, log2_of(divisor))
                                : build_with_integer(builder, OP_AND, left, (int64_t)(divisor - 1));
}

/* `x - c + y + c`, as where a counter starts one step early and is advanced before it is read. */
static Value *cancel_constants(Builder *builder, const Value *left, uint64_t bits)
{
    const Op *outer = defined_by(left, OP_ADD),
             *inner = outer ? defined_by(outer->operands[0], OP_ADD) : NULL;
    uint64_t inner_bits;
    bool cancels = inner != NULL && constant_bits(inner->operands[1], &inner_bits) &&
                   ((inner_bits + bits) & low_bits(dtype_bits(left->type->dtype))) == 0;
    return cancels ? build_binary(builder, OP_ADD, inner->operands[0], outer->operands[1]) : NULL;
}

static Value *fold_integer_constant(Builder *builder, const Op *op, uint64_t bits)
{
    Value *left = op->operands[0], *right = op->operands[1];
    DType dtype = left->type->dtype;
    if (op_has_trait(op, TRAIT_ASSOCIATES)) {
        const Op *inner = defined_by(left, op->opcode);
        uint64_t inner_bits;
        if (bits == identity_bits(op->opcode, dtype))
            return left;
        if (inner != NULL && constant_bits(inner->operands[1], &inner_bits))
            return build_binary(builder, op->opcode, inner->operands[0],
                                build_binary(builder, op->opcode, inner->operands[1], right));
    }
    switch (op->opcode) {
    case OP_ADD:
        return cancel_constants(builder, left, bits);
    case OP_SUB:
        return build_binary(builder, OP_ADD, left, build_unary(builder, OP_NEG, right));
    case OP_MUL:
    case OP_AND:
        return bits == 0 ? right : NULL;
    case OP_OR:
        return bits == low_bits(dtype_bits(dtype)) ? right : NULL;
    case OP_SHL:
    case OP_SHR:
        return bits == 0 ? left : NULL;
    case OP_DIV:
    case OP_REM:
        return fold_integer_division(builder, op, bits);
    case OP_NE:
        return dtype == DTYPE_BOOL && bits == 0 ? left : NULL;
    default:
        return NULL;
    }
}

static Value *fold_integers(Builder *builder, const Op *op)
{
    Value *left = op->operands[0], *right = op->operands[1];
    uint64_t bits;
    if (left == right)
        return fold_equal_operands(builder, op);
    if (constant_bits(right, &bits))
        return fold_integer_constant(builder, op, bits);
    const Op *sum = op->opcode == OP_SUB ? defined_by(left, OP_ADD) : NULL;
    if (sum != NULL && (sum->operands[0] == right || sum->operands[1] == right))
        return sum->operands[sum->operands[0] == right];
    return NULL;
}

/* ---- Floats ---- */

static Value *fold_floats(Builder *builder, const Op *op)
{
    Value *left = op->operands[0];
    DType dtype = left->type->dtype;
    uint64_t bits;
    if (!constant_bits(op->operands[1], &bits))
        return NULL;
    if ((op->opcode == OP_ADD || op->opcode == OP_MUL) && bits == identity_bits(op->opcode, dtype))
        return left;
    if (op->opcode == OP_SUB && bits == 0)
        return left;
    int exponent;
    double divisor = bits_to_double(dtype, bits);
    if ((op->opcode == OP_DIV || op->opcode == OP_FAST_DIV) && fabs(frexp(divisor, &exponent)) == 0.5 &&
        bits_to_double(dtype, double_to_bits(dtype, 1 / divisor)) * divisor == 1)
        return build_value(builder, OP_MUL, left->type,
                           VALUES(left, build_float(builder, left->type, 1 / divisor)), NO_ATTRIBUTES);
    return NULL;
}

/* ---- Choices and conversions ---- */

static Value *fold_select(const Op *op)
{
    Value *condition = op->operands[0], *if_true = op->operands[1], *if_false = op->operands[2];
    uint64_t truth;
    if (constant_bits(condition, &truth))
        return truth ? if_true : if_false;
    if (if_true->type == condition->type && is_constant(if_true, 1) && is_constant(if_false, 0))
        return condition;
    return if_true == if_false ? if_true : NULL;
}

/* Whether `wide` holds every value of `narrow`, and is of its kind. */
static bool holds_every(DType wide, DType narrow)
{
    if (dtype_is_float(wide) != dtype_is_float(narrow) || dtype_bits(wide) <= dtype_bits(narrow))
        return false;
    return dtype_is_signed(wide) || !dtype_is_signed(narrow);
}

static Value *fold_cast(Builder *builder, const Op *op)
{
    Value *operand = op->operands[0];
    const Type *type = op->results[0]->type;
    if (operand->type == type)
        return operand;
    const Op *inner = defined_by(operand, OP_CAST);
    if (inner == NULL || !holds_every(operand->type->dtype, inner->operands[0]->type->dtype))
        return NULL;
    /* Targets convert 8-bit floats to and from few dtypes, and a round trip makes their infinity finite. */
    if (dtype_is_float(operand->type->dtype) && dtype_bits(inner->operands[0]->type->dtype) == 8)
        return NULL;
    /* They widen 16-bit floats only to f32. */
    DType source = inner->operands[0]->type->dtype;
    if (dtype_is_float(source) && dtype_bits(source) == 16 && type->dtype != source &&
        type->dtype != DTYPE_F32)
        return NULL;
    return build_value(builder, OP_CAST, type, 1, inner->operands, op->attributes);
}

static Value *fold_elementwise(Builder *builder, Op *op)
{
    Value *folded = fold_constants(builder, op);
    if (folded == NULL && op->opcode != OP_HINT)
        folded = sink_broadcasts(builder, op);
    if (folded != NULL)
        return folded;
    if (op_has_trait(op, TRAIT_COMMUTES))
        order_operands(op);

    Value *first = op->operands[0];
    const Type *type = op->results[0]->type;
    switch (op->opcode) {
    case OP_SELECT:
        return fold_select(op);
    case OP_CAST:
        return fold_cast(builder, op);
    case OP_BITCAST:
        if (defined_by(first, OP_BITCAST))
            return build_bitcast(builder, first->op->operands[0], type);
        return first->type == type ? first : NULL;
    case OP_OFFSET:
        return is_constant(op->operands[1], 0) ? first : NULL;
    case OP_NEG:
        return defined_by(first, OP_NEG) ? first->op->operands[0] : NULL;
    default:
        if (op->operand_count != 2 || first->type->dtype == DTYPE_POINTER)
            return NULL;
        return dtype_is_float(first->type->dtype) ? fold_floats(builder, op) : fold_integers(builder, op);
    }
}

/* ---- Shapes ---- */

static Value *fold_permute(Builder *builder, const Op *op)
{
    Value *operand = op->operands[0];
    const Type *type = op->results[0]->type;
    const Op *inner = defined_by(operand, OP_PERMUTE);
    Attributes composed = NO_ATTRIBUTES;
    bool moves = false;
    for (int axis = 0; axis < type->rank; axis++) {
        moves |= op->attributes.order[axis] != axis;
        composed.order[axis] = inner != NULL ? inner->attributes.order[op->attributes.order[axis]] : 0;
    }
    if (inner != NULL)
        return build_value(builder, OP_PERMUTE, type, 1, inner->operands, composed);
    return !moves && operand->type == type ? operand : NULL;
}

static Value *fold_shape(Builder *builder, const Op *op)
{
    Value *operand = op->operands[0], *scalar = splat_source(operand);
    const Type *type = op->results[0]->type;
    if (op->opcode != OP_PERMUTE && operand->type == type)
        return operand;
    if (scalar != NULL && (scalar != operand || op->opcode != OP_BROADCAST))
        return build_broadcast(builder, scalar, type);
    if (op->opcode == OP_PERMUTE)
        return fold_permute(builder, op);
    if (defined_by(operand, op->opcode))
        return build_value(builder, op->opcode, type, 1, operand->op->operands, NO_ATTRIBUTES);
    return NULL;
}

Value *fold(Builder *builder, Op *op)
{
    const Type *type = op->results[0]->type;
    if (type->kind != TYPE_TILE)
        return NULL;
    if (op_has_trait(op, TRAIT_ELEMENTWISE))
        return fold_elementwise(builder, op);
    switch (op->opcode) {
    case OP_BROADCAST:
    case OP_RESHAPE:
    case OP_PERMUTE:
        return fold_shape(builder, op);
    case OP_ARANGE:
        return type->shape[0] == 1 ? build_integer(builder, type, 0) : NULL;
    case OP_LOAD:
        return is_constant(op->operands[1], 0) ? op->operands[2] : NULL;
    default:
        return NULL;
    }
}
