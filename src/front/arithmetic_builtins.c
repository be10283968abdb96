/* Element-wise built-ins that are not operators, and the IR's own element-wise ops for the prelude. */
#include "front/builtin.h"

static const Object *tl_cast(Front *front, const Call *call)
{
    const Object *input = operand_argument(front, call, 0);
    const LanguageType *element = dtype_argument(front, call, 1);
    int rounding = choice_argument(front, call, 2, "rtne rtz");
    if (flag_argument(front, call, 3))
        return tensor_bitcast(front, tensor_from(front, input), element);
    if (rounding < 0)
        return tensor_convert(front, input, element);
    input = tensor_from(front, input);
    bool narrows = input->element->category == CATEGORY_FLOAT && element->category == CATEGORY_FLOAT &&
                   language_type_bits(element) < language_type_bits(input->element);
    if (!narrows && input->element != element)
        front_reject(front, "fp_downcast_rounding applies only where a float is narrowed, not from %s to %s",
                     input->element->name, element->name);
    return tensor_round(front, input, element, rounding == 0 ? ROUND_NEAREST_EVEN : ROUND_TOWARD_ZERO);
}

static const Object *tl_where(Front *front, const Call *call)
{
    const Object *condition =
        tensor_convert(front, operand_argument(front, call, 0), language_scalar(front, DTYPE_BOOL));
    const Object *x = operand_argument(front, call, 1), *y = operand_argument(front, call, 2);
    tensor_unify(front, &x, &y, false);
    Value *values[] = {condition->value, x->value, y->value};
    stretch_together(front, 3, values);
    return tensor_typed(front, build_select(&front->builder, values[0], values[1], values[2]), x->element);
}

/* Unlike an operator, it makes a tensor of a constant first, and takes bfloat16 as float32. */
static const Object *extreme_operand(Front *front, const Object *operand, const Object *other)
{
    if (other->kind == OBJECT_TENSOR && language_type_is(other->element, DTYPE_F64))
        return tensor_convert(front, operand, other->element);
    operand = tensor_from(front, operand);
    if (language_type_is(operand->element, DTYPE_BF16) || operand->element->is_emulated)
        return tensor_convert(front, operand, language_scalar(front, DTYPE_F32));
    return operand;
}

static const Object *tl_extreme(Front *front, const Call *call)
{
    const Object *first = operand_argument(front, call, 0), *second = operand_argument(front, call, 1);
    const Object *x = extreme_operand(front, first, second), *y = extreme_operand(front, second, first);
    tensor_unify(front, &x, &y, false);
    if (x->element->form == FORM_POINTER)
        reject_argument(front, call, 0, "a tensor of numbers");
    Opcode opcode = (Opcode)call->builtin->variant;
    if (integer_argument(front, call, 2) != 0 && x->element->category == CATEGORY_FLOAT)
        opcode = opcode == OP_MIN ? OP_MIN_OR_NAN : OP_MAX_OR_NAN;
    return tensor_new(front, build_binary(&front->builder, opcode, x->value, y->value));
}

const Builtin arithmetic_builtins[] = {
    {"cast", "input, dtype, fp_downcast_rounding=None, bitcast=False", tl_cast},
    {"where", "condition, x, y", tl_where},
    {"minimum", "x, y, propagate_nan=0", tl_extreme, OP_MIN},
    {"maximum", "x, y, propagate_nan=0", tl_extreme, OP_MAX},
    {0},
};

/* Nothing is promoted: the tensors have one type, which the constants take. */
static const Object *ir_elementwise(Front *front, const Call *call)
{
    enum { MAX_OPERANDS = 3 };
    Opcode opcode = (Opcode)call->builtin->variant;
    int count = op_info[opcode].operand_count, model = 0;
    while (model < count - 1 && call->arguments[model]->kind != OBJECT_TENSOR)
        model++;
    const LanguageType *element = tensor_argument(front, call, model)->element;
    if (element->is_emulated || element->form == FORM_POINTER)
        front_reject(front, "it does not apply to a tensor of %s", element->name);
    Value *values[MAX_OPERANDS];
    for (int i = 0; i < count; i++) {
        const Object *operand = operand_argument(front, call, i);
        if (operand->kind == OBJECT_TENSOR && operand->element != element)
            front_reject(front, "the operands must have one type, but have %s and %s", element->name,
                         operand->element->name);
        values[i] =
            (operand->kind == OBJECT_TENSOR ? operand : tensor_constant(front, operand, element))->value;
    }
    stretch_together(front, count, values);
    Builder *builder = &front->builder;
    return tensor_new(front, count == 1   ? build_unary(builder, opcode, values[0])
                             : count == 2 ? build_binary(builder, opcode, values[0], values[1])
                                          : build_fma(builder, values[0], values[1], values[2]));
}

const Builtin *elementwise_primitive(Front *front, const char *name)
{
    static const char *const signatures[] = {"", "a", "a, b", "a, b, c"};
    if (word_index("select cast bitcast offset hint", name) >= 0)
        return NULL;
    for (int opcode = 0; opcode < OP_COUNT; opcode++) {
        const OpInfo *info = &op_info[opcode];
        if ((info->traits & TRAIT_ELEMENTWISE) && same_text(info->text, name)) {
            Builtin row = {info->text, signatures[info->operand_count], ir_elementwise, opcode};
            return COPY_ARRAY(front->context, Builtin, &row, 1);
        }
    }
    return NULL;
}

typedef enum TargetFact { IS_GPU, CAPABILITY, WARP_COUNT, KEEPS_PTX } TargetFact;

static const Object *ir_target_fact(Front *front, const Call *call)
{
    const FrontOptions *options = front->options;
    switch ((TargetFact)call->builtin->variant) {
    case IS_GPU:
        return object_bool(options->gpu_capability > 0);
    case CAPABILITY:
        return object_int(front, options->gpu_capability);
    case WARP_COUNT:
        return object_int(front, options->warp_count);
    default:
        return object_bool(options->keeps_inline_ptx);
    }
}

const Builtin primitive_builtins[] = {
    {"is_gpu", "", ir_target_fact, IS_GPU},
    {"gpu_capability", "", ir_target_fact, CAPABILITY},
    {"warp_count", "", ir_target_fact, WARP_COUNT},
    {"keeps_ptx", "", ir_target_fact, KEEPS_PTX},
    {0},
};
