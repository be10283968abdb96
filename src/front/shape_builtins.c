/* The built-ins that make tensors, and that rearrange them. */
#include "front/gluon/gluon.h"

static const Object *tl_grid_position(Front *front, const Call *call)
{
    int64_t axis = integer_argument(front, call, 0);
    if (axis < 0 || axis > 2)
        front_reject(front, "%s axis must be 0, 1, or 2 but got %lld", call->builtin->name, (long long)axis);
    Builder *builder = &front->builder;
    return tensor_new(front, call->builtin->variant == OP_PROGRAM_ID
                                 ? build_program_id(builder, (int)axis)
                                 : build_program_count(builder, (int)axis));
}

static const Object *tl_arange(Front *front, const Call *call)
{
    int64_t start = integer_argument(front, call, 0), end = integer_argument(front, call, 1);
    if (start < INT32_MIN || end > (int64_t)INT32_MAX + 1)
        front_reject(front, "arange must fit in int32");
    if (end <= start || !is_power_of_two((uint64_t)(end - start)))
        front_reject(front, "arange's range must be a power of 2, but is from %lld to %lld", (long long)start,
                     (long long)end);
    const Type *type =
        checked_tile(front, scalar_type(front->context, DTYPE_I32), 1, &(int64_t){end - start});
    Value *positions = build_arange(&front->builder, type->shape[0]);
    return tensor_new(front, build_with_integer(&front->builder, OP_ADD, positions, start));
}

static const Object *tl_full(Front *front, const Call *call)
{
    const LanguageType *element = dtype_argument(front, call, 2);
    const Type *type = shape_argument(front, call, 0, language_type_ir(front, element));
    const Object *fill = operand_argument(front, call, 1);
    bool rounds_once = object_is_number(fill) && element->category == CATEGORY_FLOAT;
    fill = rounds_once ? tensor_constant(front, fill, element) : tensor_convert(front, fill, element);
    Value *scalar = only_element(front, fill->value);
    if (scalar == NULL)
        reject_argument(front, call, 1, "a scalar");
    return tensor_typed(front, stretch_to(front, scalar, type), element);
}

static const Object *tl_broadcast(Front *front, const Call *call)
{
    const Object *a = tensor_argument(front, call, 0), *b = tensor_argument(front, call, 1);
    Value *values[] = {a->value, b->value};
    stretch_together(front, 2, values);
    return object_tuple(
        front, ITEMS(tensor_typed(front, values[0], a->element), tensor_typed(front, values[1], b->element)));
}

static const Object *tl_broadcast_to(Front *front, const Call *call)
{
    const Object *input = tensor_argument(front, call, 0);
    const Type *type = shape_argument(front, call, 1, input->value->type);
    return tensor_typed(front, stretch_to(front, input->value, type), input->element);
}

/* A tensor of `input`'s elements, rearranged as the declaration says. */
static const Object *following(Front *front, Value *result, Declaration declaration, const Object *input)
{
    return tensor_typed(front, gluon_follow(front, result, declaration, 1, &input->value), input->element);
}

static const Object *tl_reshape(Front *front, const Call *call)
{
    const Object *input = tensor_argument(front, call, 0);
    const Type *type = shape_argument(front, call, 1, input->value->type);
    if (element_count(type) != element_count(input->value->type))
        front_reject(front, "reshape() cannot change the number of elements, as from %s to %s",
                     shape_text(front, input->value->type), shape_text(front, type));
    if (input->value->type->scheme != NULL && (call->parameters.count < 3 || flag_argument(front, call, 2)))
        front_reject(
            front, "in Gluon a reshape keeps the order of the elements, so can_reorder and view are refused");
    Value *reshaped = build_reshape(&front->builder, input->value, type->rank, type->shape);
    return following(front, reshaped, (Declaration){.relation = RELATION_RESHAPES}, input);
}

static const Object *tl_item(Front *front, const Call *call)
{
    const Object *input = tensor_argument(front, call, 0);
    Value *scalar = only_element(front, input->value);
    if (scalar == NULL)
        reject_argument(front, call, 0, "a tensor of one element");
    return tensor_typed(front, scalar, input->element);
}

static const Object *tl_expand_dims(Front *front, const Call *call)
{
    const Object *input = tensor_argument(front, call, 0);
    int64_t axes[MAX_RANK];
    int count = integers_argument(front, call, 1, axes), rank = input->value->type->rank + count;
    if (rank > MAX_RANK)
        front_refuse(front, "a tensor may have at most %d axes", MAX_RANK);
    bool is_new[MAX_RANK] = {0}, repeats = false;
    Text listed = {.context = front->context};
    for (int i = 0; i < count; i++) {
        int axis = wrap_axis(front, axes[i], rank);
        text_printf(&listed, i > 0 ? ", %d" : "%d", axis);
        repeats |= is_new[axis];
        is_new[axis] = true;
    }
    if (repeats)
        front_reject(front, "duplicate axes, normalized axes = [%s]", text_string(&listed));
    Value *value = input->value;
    for (int axis = 0; axis < rank; axis++)
        value = is_new[axis] ? with_new_axis(front, value, axis) : value;
    return tensor_typed(front, value, input->element);
}

/* Given no order, it swaps the last two axes. */
static const Object *tl_permute(Front *front, const Call *call)
{
    const Object *input = tensor_argument(front, call, 0);
    int64_t axes[MAX_RANK];
    int count = integers_argument(front, call, 1, axes), rank = input->value->type->rank;
    if (count == 0 && rank < 2)
        reject_argument(front, call, 0, "a tensor of two axes or more");
    int order[MAX_RANK];
    unsigned seen = 0;
    for (int i = 0; i < rank; i++) {
        order[i] = i < count ? wrap_axis(front, axes[i], rank) : i < rank - 2 ? i : 2 * rank - 3 - i;
        seen |= 1U << order[i];
    }
    if ((count != 0 && count != rank) || seen != low_bits(rank))
        reject_argument(front, call, 1, string_printf(front->context, "a permutation of the %d axes", rank));
    Declaration permutes = {.relation = RELATION_PERMUTES};
    for (int i = 0; i < rank; i++)
        permutes.order[i] = (uint8_t)order[i];
    return following(front, build_permute(&front->builder, input->value, order), permutes, input);
}

static const Object *tl_join(Front *front, const Call *call)
{
    const Object *a = tensor_argument(front, call, 0), *b = tensor_argument(front, call, 1);
    bool differ_in_sign = language_type_is_integer(a->element) && language_type_is_integer(b->element) &&
                          language_type_bits(a->element) == language_type_bits(b->element);
    b = differ_in_sign ? tensor_convert(front, b, a->element) : b;
    if (a->element != b->element)
        front_reject(front, "both tensors must have one type, but have %s and %s", a->element->name,
                     b->element->name);
    Value *values[] = {a->value, b->value};
    const Type *type = stretch_together(front, 2, values);
    int64_t extents[MAX_RANK + 1];
    for (int axis = 0; axis <= type->rank; axis++)
        extents[axis] = axis < type->rank ? type->shape[axis] : 2;
    const Type *joined = checked_tile(front, a->value->type, type->rank + 1, extents);
    Value *pairs = build_value(&front->builder, OP_JOIN, joined, 2, values, NO_ATTRIBUTES);
    return tensor_typed(
        front, gluon_follow(front, pairs, (Declaration){.relation = RELATION_JOINS}, 2, values), a->element);
}

static const Object *tl_split(Front *front, const Call *call)
{
    const Object *input = tensor_argument(front, call, 0);
    const Type *type = input->value->type;
    if (type->rank == 0 || type->shape[type->rank - 1] != 2)
        reject_argument(front, call, 0, "a tensor whose last axis has 2 elements");
    const Type *half = type_without_axis(front->context, type, type->rank - 1);
    Op *op = build_op(&front->builder, (OpParts){OP_SPLIT, 1, 2, .operands = &input->value,
                                                 .result_types = (const Type *[]){half, half}});
    Declaration splits = {.relation = RELATION_SPLITS};
    return object_tuple(front, ITEMS(following(front, op->results[0], splits, input),
                                     following(front, op->results[1], splits, input)));
}

static const Object *tl_gather(Front *front, const Call *call)
{
    const Object *source = tensor_argument(front, call, 0), *index = tensor_argument(front, call, 1);
    const Type *from = source->value->type, *to = index->value->type;
    int axis = axis_argument(front, call, 2, from->rank);
    bool lines_up = from->rank == to->rank;
    for (int i = 0; lines_up && i < from->rank; i++)
        lines_up = i == axis || from->shape[i] == to->shape[i];
    if (!language_type_is_integer(index->element) || !lines_up)
        reject_argument(front, call, 1,
                        string_printf(front->context, "integers of shape %s, but for axis %d",
                                      shape_text(front, from), axis));
    Value *indices = index->value;
    if (dtype_bits(to->dtype) < 32)
        indices = build_cast(&front->builder, indices, DTYPE_I32);
    const Type *type = type_with_element(front->context, to, source->element->ir);
    return tensor_typed(front,
                        build_value(&front->builder, OP_GATHER, type, VALUES(source->value, indices),
                                    (Attributes){.axis = axis}),
                        source->element);
}

/* Triton marks the value itself, so a hint works as a statement. Here the variables that hold it change. */
static const Object *tl_hint(Front *front, const Call *call)
{
    const Object *input = call->arguments[0];
    if (input->kind != OBJECT_TENSOR)
        return input;
    int64_t amounts[MAX_RANK];
    int count = integers_argument(front, call, 1, amounts);
    if (count != MAX(input->value->type->rank, 1))
        reject_argument(front, call, 1, "one integer for each axis of the tensor");
    Value *value = input->value;
    for (int axis = 0; axis < count; axis++) {
        Attributes attributes = {.hint = {(HintKind)call->builtin->variant, axis, amounts[axis]}};
        if (amounts[axis] > 1 && input->element->category != CATEGORY_FLOAT)
            value = build_value(&front->builder, OP_HINT, value->type, 1, &value, attributes);
    }
    const Object *hinted = tensor_typed(front, value, input->element);
    State *state = &front->frame->state;
    for (int i = 0; value_block(input->value) == builder_block(&front->builder) && i < state->variables.count;
         i++)
        if (state->variables.items[i].object == input)
            state->variables.items[i].object = hinted;
    return hinted;
}

const Builtin shape_builtins[] = {
    {"program_id", "axis", tl_grid_position, OP_PROGRAM_ID},
    {"num_programs", "axis", tl_grid_position, OP_PROGRAM_COUNT},
    {"arange", "start, end", tl_arange},
    {"full", "shape, value, dtype", tl_full},
    {"broadcast", "input, other", tl_broadcast},
    {"broadcast_to", "input, *shape", tl_broadcast_to},
    {"reshape", "input, *shape, can_reorder=False", tl_reshape},
    {"view", "input, *shape", tl_reshape},
    {"item", "input", tl_item},
    {"expand_dims", "input, axis", tl_expand_dims},
    {"permute", "input, *dims", tl_permute},
    {"trans", "input, *dims", tl_permute},
    {"join", "a, b", tl_join},
    {"split", "a", tl_split},
    {"gather", "src, index, axis", tl_gather},
    {"multiple_of", "input, values", tl_hint, HINT_MULTIPLE_OF},
    {"max_contiguous", "input, values", tl_hint, HINT_CONTIGUOUS},
    {"max_constancy", "input, values", tl_hint, HINT_CONSTANT},
    {0},
};
