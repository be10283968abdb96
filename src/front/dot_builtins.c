/* `tl.dot`. `tl.dot_scaled` is built on it, in prelude/dots.py. */
#include "front/builtin.h"

enum {
    LEFT,
    RIGHT,
    ACCUMULATOR,
    PRECISION,
    ALLOW_TF32,
    IMPRECISE_STEPS,
    OUT_DTYPE,
    TRANSPOSE_LEFT,
    TRANSPOSE_RIGHT
};

static const Object *matrix_argument(Front *front, const Call *call, int index)
{
    const Object *matrix = tensor_argument(front, call, index);
    const LanguageType *element = matrix->element;
    if (matrix->value->type->rank < 2 ||
        (element->category != CATEGORY_FLOAT && !language_type_is(element, DTYPE_I8)))
        reject_argument(front, call, index, "a tensor of floats or int8, with two axes or more");
    return flag_argument(front, call, TRANSPOSE_LEFT + index) ? front_attribute(front, matrix, "T") : matrix;
}

static DotPrecision precision_argument(Front *front, const Call *call)
{
    static const DotPrecision precisions[] = {DOT_IEEE, DOT_TF32, DOT_TF32X3, DOT_BF16X3, DOT_BF16X6};
    static const char names[] = "ieee tf32 tf32x3 bf16x3 bf16x6";
    if (is_given(call, PRECISION) && is_given(call, ALLOW_TF32))
        front_reject(front, "only one of 'input_precision' and 'allow_tf32' may be given");
    const char *name = front->options->dot_precision;
    if (is_given(call, PRECISION))
        name = front_call_method(front, object_string(front, string_argument(front, call, PRECISION)),
                                 "lower", (Items){0})
                   ->text;
    else if (name == NULL || *name == '\0')
        name = !is_given(call, ALLOW_TF32) || flag_argument(front, call, ALLOW_TF32) ? "tf32" : "ieee";
    if (word_index(names, name) < 0)
        front_reject(front, "input_precision must be one of (%s), but is '%s'", names, name);
    return precisions[word_index(names, name)];
}

/* Only operands that float16 holds may be summed in float16, and only on request. */
static DType result_dtype(Front *front, const Call *call, DType operand)
{
    const LanguageType *asked = is_given(call, OUT_DTYPE) ? dtype_argument(front, call, OUT_DTYPE)
                                : is_given(call, ACCUMULATOR)
                                    ? tensor_argument(front, call, ACCUMULATOR)->element
                                    : language_scalar(front, DTYPE_F32);
    if (operand == DTYPE_I8)
        return DTYPE_I32;
    if (language_type_is(asked, DTYPE_BF16))
        front_reject(front,
                     "a dot cannot give bfloat16; sum in float32, and convert with `.to(tl.bfloat16)`");
    if (operand == DTYPE_F64)
        return DTYPE_F64;
    return language_type_is(asked, DTYPE_F16) && operand != DTYPE_F32 && operand != DTYPE_BF16 ? DTYPE_F16
                                                                                               : DTYPE_F32;
}

static const Type *product_type(Front *front, const Type *a, const Type *b, DType dtype)
{
    int rank = a->rank;
    bool fits = rank == b->rank && a->shape[rank - 1] == b->shape[rank - 2];
    int64_t extents[MAX_RANK];
    for (int axis = 0; fits && axis < rank; axis++) {
        fits = axis >= rank - 2 || a->shape[axis] == b->shape[axis];
        extents[axis] = (axis == rank - 1 ? b : a)->shape[axis];
    }
    if (!fits)
        front_reject(front, "the shapes %s and %s do not multiply: they must be [..., M, K] and [..., K, N]",
                     shape_text(front, a), shape_text(front, b));
    return checked_tile(front, scalar_type(front->context, dtype), rank, extents);
}

/* The IR knows one batch axis. */
static Value *with_one_batch_axis(Front *front, Value *value)
{
    const Type *type = value->type;
    if (type->rank <= 3)
        return value;
    int rows = type->shape[type->rank - 2], columns = type->shape[type->rank - 1];
    return build_reshape(&front->builder, value, 3,
                         (int[]){(int)(element_count(type) / rows / columns), rows, columns});
}

static const Object *tl_dot(Front *front, const Call *call)
{
    const Object *a = matrix_argument(front, call, LEFT), *b = matrix_argument(front, call, RIGHT);
    if (a->element->is_emulated || b->element->is_emulated) {
        a = tensor_convert(front, a, language_scalar(front, DTYPE_F16));
        b = tensor_convert(front, b, a->element);
    }
    DType operand = a->value->type->dtype;
    bool is_float8 = dtype_is_float8(operand);
    if (a->element != b->element &&
        !(is_float8 && b->element->category == CATEGORY_FLOAT && language_type_bits(b->element) == 8))
        front_reject(front, "both operands must have the same dtype, but have %s and %s", a->element->name,
                     b->element->name);
    const Type *type =
        product_type(front, a->value->type, b->value->type, result_dtype(front, call, operand));

    Value *sum = is_given(call, ACCUMULATOR) ? tensor_argument(front, call, ACCUMULATOR)->value
                                             : build_bits(&front->builder, type, 0);
    if (!same_shape(sum->type, type) || sum->type->dtype != type->dtype)
        reject_argument(front, call, ACCUMULATOR,
                        string_printf(front->context, "a tensor %s%s, as the product is",
                                      language_scalar(front, type->dtype)->name, shape_text(front, type)));
    Attributes attributes = NO_ATTRIBUTES;
    DotPrecision precision = precision_argument(front, call);
    attributes.precision = operand == DTYPE_F32 ? precision : DOT_IEEE;
    if (is_float8) {
        int64_t steps =
            is_given(call, IMPRECISE_STEPS) ? integer_argument(front, call, IMPRECISE_STEPS) : INT32_MAX;
        attributes.imprecise_steps = (int)MAX(MIN(steps, INT32_MAX), 0);
    }
    Value *operands[] = {a->value, b->value, sum};
    for (int i = 0; i < COUNT_OF(operands); i++)
        operands[i] = with_one_batch_axis(front, operands[i]);
    Value *product = build_value(&front->builder, OP_DOT, operands[2]->type, 3, operands, attributes);
    return tensor_new(front, type->rank > 3 ? build_reshape(&front->builder, product, type->rank, type->shape)
                                            : product);
}

const Builtin dot_builtins[] = {
    {"dot",
     "input, other, acc=None, input_precision=None, allow_tf32=None, max_num_imprecise_acc=None, "
     "out_dtype=None, *, trans_a=None, trans_b=None",
     tl_dot},
    {0},
};
