/* The built-ins that take a function of the kernel's: reductions, scans and maps. And the histogram. */
#include "front/gluon/gluon.h"

typedef struct Operands {
    int count;
    const Object **tensors;
    Value **values;
} Operands;

static Operands operands_of(Front *front, const Call *call, int index)
{
    Items items = sequence_argument(call, index);
    if (items.count == 0)
        reject_argument(front, call, index, "at least one tensor");
    Operands operands = {items.count, NEW_ARRAY(front->context, const Object *, items.count),
                         NEW_ARRAY(front->context, Value *, items.count)};
    for (int i = 0; i < items.count; i++) {
        operands.tensors[i] = tensor_from(front, items.at[i]);
        operands.values[i] = operands.tensors[i]->value;
    }
    return operands;
}

static Operands operands_of_one_shape(Front *front, const Call *call)
{
    Operands operands = operands_of(front, call, 0);
    for (int i = 1; i < operands.count; i++)
        if (!same_shape(operands.values[0]->type, operands.values[i]->type))
            reject_argument(front, call, 0, "tensors of one shape");
    stretch_together(front, operands.count, operands.values); /* for their layouts */
    return operands;
}

/* Enters a new block that takes `copies` scalars for each operand, and calls the function on them. */
static const Object *call_in_block(Front *front, const Object *function, Operands operands, int copies,
                                   Block **block)
{
    ObjectList scalars = {0};
    *block = build_block(&front->builder, BLOCK_COMBINER);
    for (int i = 0; i < copies * operands.count; i++) {
        const LanguageType *element = operands.tensors[i % operands.count]->element;
        Value *scalar = block_add_argument(front->builder.function, *block, element->ir);
        LIST_PUSH(front->context, &scalars, tensor_typed(front, scalar, element));
    }
    return front_call(front, function, items_of_list(&scalars));
}

static Items results_of(const Object *const *result)
{
    return (*result)->kind == OBJECT_TUPLE ? (*result)->items : (Items){.at = result, .count = 1};
}

static Block *build_combiner(Front *front, const Object *function, Operands operands)
{
    Block *block;
    const Object *result = call_in_block(front, function, operands, 2, &block);
    Items results = results_of(&result);
    if (results.count != operands.count)
        front_reject(front, "the combining function must return %d values, but returns %d", operands.count,
                     results.count);
    Value **values = NEW_ARRAY(front->context, Value *, results.count);
    for (int i = 0; i < results.count; i++) {
        /* tl.maximum, for one, gives float32 for bfloat16. */
        const LanguageType *element = operands.tensors[i]->element;
        const Object *tensor = tensor_from(front, results.at[i]);
        if (tensor->element->category != element->category || tensor->value->type->rank != 0)
            front_reject(front, "the combining function must return a scalar %s, but returns %s",
                         element->name, object_description(front, tensor));
        values[i] = tensor_convert(front, tensor, element)->value;
    }
    build_yield(&front->builder, results.count, values);
    return block;
}

/* Replaces the operands' values by the results of a reduction or scan over them. */
static void build_combining(Front *front, Opcode opcode, const Object *function, Operands operands,
                            Attributes attributes)
{
    const Type **types = NEW_ARRAY(front->context, const Type *, operands.count);
    for (int i = 0; i < operands.count; i++) {
        const Type *type = operands.values[i]->type;
        types[i] = opcode == OP_REDUCE ? type_without_axis(front->context, type, attributes.axis) : type;
    }
    Block *block = build_combiner(front, function, operands);
    Op *op = build_op(&front->builder, (OpParts){opcode, operands.count, operands.count, 1, operands.values,
                                                 types, &block, attributes});
    Declaration reduces = {.relation = RELATION_REDUCES, .axis = (uint8_t)attributes.axis};
    for (int i = 0; i < operands.count; i++)
        operands.values[i] = opcode == OP_REDUCE
                                 ? gluon_follow(front, op->results[i], reduces, operands.count, op->operands)
                                 : op->results[i];
}

static const Object *like_input(Front *front, const Call *call, Operands operands)
{
    for (int i = 0; i < operands.count; i++)
        operands.tensors[i] = tensor_typed(front, operands.values[i], operands.tensors[i]->element);
    if (call->arguments[0]->kind != OBJECT_TUPLE)
        return operands.tensors[0];
    return object_tuple(front, (Items){.at = operands.tensors, .count = operands.count});
}

/* With no axis it reduces each in turn, since flattening would hide the geometry of the accesses. */
static const Object *tl_reduce(Front *front, const Call *call)
{
    Operands operands = operands_of_one_shape(front, call);
    int rank = operands.values[0]->type->rank;
    int axis = is_given(call, 1) ? axis_argument(front, call, 1, rank) : 0,
        axis_count = is_given(call, 1) ? 1 : rank;
    for (int step = 0; step < axis_count; step++)
        build_combining(front, OP_REDUCE, call->arguments[2], operands, (Attributes){.axis = axis});
    for (int step = 0; step < axis_count && flag_argument(front, call, 3); step++)
        for (int i = 0; i < operands.count; i++)
            operands.values[i] = with_new_axis(front, operands.values[i], axis);
    return like_input(front, call, operands);
}

static const Object *tl_associative_scan(Front *front, const Call *call)
{
    Operands operands = operands_of_one_shape(front, call);
    Attributes attributes = NO_ATTRIBUTES;
    attributes.axis = axis_argument(front, call, 1, operands.values[0]->type->rank);
    attributes.reverse = flag_argument(front, call, 3);
    build_combining(front, OP_SCAN, call->arguments[2], operands, attributes);
    return like_input(front, call, operands);
}

/* One element at a time; prelude/elementwise.py adds `pack`. */
static const Object *map_elements(Front *front, const Call *call)
{
    Operands operands = operands_of(front, call, 1);
    const Type *shape = stretch_together(front, operands.count, operands.values);
    if (shape->rank == 0)
        return tensor_decay(front, front_call(front, call->arguments[0],
                                              (Items){.at = operands.tensors, .count = operands.count}));
    Block *block;
    const Object *result = tensor_decay(front, call_in_block(front, call->arguments[0], operands, 1, &block));
    ValueList scalars = {0};
    object_flatten(front, result, &scalars);
    build_yield(&front->builder, scalars.count, scalars.items);
    const Type **types = NEW_ARRAY(front->context, const Type *, scalars.count);
    for (int i = 0; i < scalars.count; i++) {
        if (scalars.items[i]->type->rank != 0)
            front_reject(front, "the function must return scalars, but returns %s",
                         object_description(front, result));
        types[i] = type_with_element(front->context, shape, scalars.items[i]->type);
    }
    Value *const *results = build_op(&front->builder, (OpParts){OP_MAP, operands.count, scalars.count, 1,
                                                                operands.values, types, &block})
                                ->results;
    return object_rebuild(front, result, &results);
}

static const Object *tl_histogram(Front *front, const Call *call)
{
    const Object *input = tensor_argument(front, call, 0);
    if (input->value->type->rank != 1 || !language_type_is_integer(input->element))
        reject_argument(front, call, 0, "a tensor of integers with one axis");
    const Type *type = shape_argument(front, call, 1, scalar_type(front->context, DTYPE_I32));
    if (type->rank != 1)
        reject_argument(front, call, 1, "one integer");
    Value *mask = is_given(call, 2) ? mask_argument(front, call, 2) : build_bool(&front->builder, true);
    mask = stretch_to(front, mask, input->value->type);
    return tensor_new(
        front, build_value(&front->builder, OP_HISTOGRAM, type, VALUES(input->value, mask), NO_ATTRIBUTES));
}

const Builtin reduction_builtins[] = {
    {"reduce", "input, axis, combine_fn, keep_dims=None", tl_reduce},
    {"associative_scan", "input, axis, combine_fn, reverse=None", tl_associative_scan},
    {"_map_elements", "scalar_fn, args", map_elements},
    {"histogram", "input, num_bins, mask=None", tl_histogram},
    {0},
};
