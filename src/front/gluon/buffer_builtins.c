/* Shared memory. A *handle* is a tensor object whose value is a buffer; only the prelude sees one. */
#include "front/gluon/gluon.h"
#include "ir/layouts.h"

Value *buffer_argument(Front *front, const Call *call, int index)
{
    const Object *object = call->arguments[index];
    if (object->kind == OBJECT_RECORD && object->items.count > 0)
        object = object->items.at[0];
    if (object->kind != OBJECT_TENSOR || object->value->type->kind != TYPE_BUFFER)
        reject_argument(front, call, index, "a shared-memory descriptor");
    return object->value;
}

const Type *buffer_type_arguments(Front *front, const Call *call, int index)
{
    const Type *element = language_type_ir(front, dtype_argument(front, call, index));
    Numbers shape = numbers_argument(front, call, index + 1);
    const Scheme *scheme = scheme_argument(front, call, index + 2, WANTS_SHARED);
    int count = shape.count == scheme->rank + 1 ? shape.of[0] : 0;
    if (count > 0 && count <= MAX_TILE_ELEMENTS)
        shape = numbers_without(shape, 0);
    const Layout *layout = layout_intern(front->context, scheme_layout(front_site(front), scheme, &shape));
    return buffer_type(front->context, tile_type(front->context, element, shape.count, shape.of), layout,
                       count);
}

/* Whether axis 0 counts buffers, rather than being one of the layout's. */
static bool counts_buffers(const Type *buffer, const Scheme *scheme)
{
    return buffer->rank > scheme->rank;
}

static const Object *allocate_buffer(Front *front, const Call *call)
{
    const Type *type = buffer_type_arguments(front, call, 0);
    const Scheme *scheme = scheme_argument(front, call, 2, WANTS_SHARED);
    Allocation allocation = {scheme->kind == SCHEME_TENSOR_CORE
                                 ? MAX(BANK_ROW_BYTES, 8 * scheme->swizzle_bytes)
                                 : scheme->alignment};
    return tensor_typed(front, build_allocate(&front->builder, type, allocation),
                        dtype_argument(front, call, 0));
}

/* ---- Views ---- */

static const Object *handle_like(Front *front, const Call *call, Value *value)
{
    return tensor_typed(front, value, call->arguments[0]->element);
}

static const Object *index_buffer(Front *front, const Call *call)
{
    Value *buffers = buffer_argument(front, call, 0), *index = tensor_argument(front, call, 1)->value;
    int64_t known;
    if (index->type != scalar_type(front->context, DTYPE_I32))
        reject_argument(front, call, 1, "a scalar of int32");
    if (call->arguments[1]->kind != OBJECT_TENSOR && constant_integer(index, &known) &&
        (known < 0 || known >= buffers->type->shape[0]))
        reject_argument(front, call, 1,
                        string_printf(front->context, "below %d, and not negative", buffers->type->shape[0]));
    return handle_like(front, call, build_index_buffer(&front->builder, buffers, index));
}

static const Object *slice_buffer(Front *front, const Call *call)
{
    Builder *builder = &front->builder;
    Value *buffer = buffer_argument(front, call, 0);
    const Type *type = buffer->type;
    int64_t start = integer_argument(front, call, 2), length = integer_argument(front, call, 3);
    int axis = axis_argument(front, call, 4, type->rank);
    if (start < 0 || length <= 0 || length > type->shape[axis] - start)
        front_reject(front, "%lld elements from %lld do not lie within the %d of dimension %d",
                     (long long)length, (long long)start, type->shape[axis], axis);
    if (counts_buffers(type, scheme_argument(front, call, 1, WANTS_SHARED))) {
        if (axis != 0)
            front_refuse(front, "index one of the buffers before slicing it");
        Value *first = build_index_buffer(builder, buffer, build_i32(builder, start));
        const Type *some = buffer_type(front->context, first->type, type->layout, (int)length);
        return handle_like(front, call, build_view_buffer(builder, first, some, 0));
    }
    if (!is_power_of_two((uint64_t)length) || start % length != 0)
        front_reject(
            front,
            "the length must be a power of two and the start a multiple of it, but they are %lld and %lld",
            (long long)length, (long long)start);
    LayoutShape shape = type_shape(type);
    for (int bit = log2_of((uint64_t)length); bit < shape.bits[axis]; bit++)
        if (!is_power_of_two(type->layout->offsets.of[shape_axis_shift(&shape, axis) + bit]))
            front_reject(front, "a slice of %lld along dimension %d would cut through the swizzle",
                         (long long)length, axis);
    return handle_like(front, call, build_buffer_window(builder, buffer, axis, (int)start, (int)length));
}

static const Object *permute_buffer(Front *front, const Call *call)
{
    Numbers order = numbers_argument(front, call, 1);
    return handle_like(front, call,
                       build_permuted_buffer(&front->builder, buffer_argument(front, call, 0), order.of));
}

static const Object *reshape_buffer(Front *front, const Call *call)
{
    Value *buffer = buffer_argument(front, call, 0);
    const Type *view =
        buffer_type(front->context, shape_argument(front, call, 1, buffer->type), buffer->type->layout, 0);
    return handle_like(front, call, build_view_buffer(&front->builder, buffer, view, 0));
}

static const Object *view_buffer(Front *front, const Call *call)
{
    Value *buffer = buffer_argument(front, call, 0), *root = buffer;
    const Type *type = buffer_type_arguments(front, call, 1);
    while (defined_by(root, OP_VIEW_BUFFER) != NULL || defined_by(root, OP_INDEX_BUFFER) != NULL)
        root = root->op->operands[0];
    if (defined_by(root, OP_ALLOCATE) != NULL && buffer_bytes(type) > buffer_bytes(root->type))
        front_reject(front, "a view of %lld bytes does not fit in an allocation of %lld",
                     (long long)buffer_bytes(type), (long long)buffer_bytes(root->type));
    return tensor_typed(front, build_view_buffer(&front->builder, buffer, type, 0),
                        dtype_argument(front, call, 1));
}

/* ---- Accesses. The prelude has checked shapes and types. ---- */

static const Object *read_buffer(Front *front, const Call *call)
{
    Value *buffer = buffer_argument(front, call, 0);
    const Type *type = tile_type(front->context, buffer->type, buffer->type->rank, buffer->type->shape);
    type = type_in_scheme(front, type, scheme_argument(front, call, 1, WANTS_DISTRIBUTED));
    return handle_like(front, call,
                       build_value(&front->builder, OP_READ_BUFFER, type, VALUES(buffer), NO_ATTRIBUTES));
}

static const Object *write_buffer(Front *front, const Call *call)
{
    build_write_buffer(&front->builder, buffer_argument(front, call, 0), call->arguments[1]->value);
    return &none_object;
}

/* A gather, or with values a scatter. */
static const Object *access_at_indices(Front *front, const Call *call)
{
    Value *buffer = buffer_argument(front, call, 0), *indices = call->arguments[1]->value;
    Attributes attributes = {.axis = (int)integer_argument(front, call, 2)};
    if (is_given(call, 3)) {
        build_effect(&front->builder, OP_SCATTER_BUFFER, VALUES(buffer, indices, call->arguments[3]->value),
                     attributes);
        return &none_object;
    }
    const Type *type = type_with_element(front->context, indices->type, buffer->type);
    return handle_like(
        front, call,
        build_value(&front->builder, OP_GATHER_BUFFER, type, VALUES(buffer, indices), attributes));
}

static const Object *copy_to_buffer(Front *front, const Call *call)
{
    Value *mask = is_given(call, 2) ? mask_argument(front, call, 2) : build_bool(&front->builder, true);
    Value *values[] = {call->arguments[1]->value, mask, buffer_argument(front, call, 0)};
    if (!same_shape(stretch_together(front, 2, values), values[2]->type))
        front_reject(front, "the pointers have shape %s, but the shared memory has %s",
                     shape_text(front, values[0]->type), shape_text(front, values[2]->type));
    build_effect(&front->builder, OP_COPY_TO_BUFFER, 3, values,
                 (Attributes){.memory = cache_arguments(front, call, 3, false)});
    return &none_object;
}

static const Object *keep_buffer(Front *front, const Call *call)
{
    Value *buffer = buffer_argument(front, call, 0);
    build_effect(&front->builder, OP_KEEP_BUFFER, VALUES(buffer), NO_ATTRIBUTES);
    return &none_object;
}

const Builtin buffer_builtins[] = {
    {"allocate", "element_ty, shape, layout", allocate_buffer},
    {"index", "handle, index", index_buffer},
    {"slice", "handle, layout, start, length, dim", slice_buffer},
    {"permute", "handle, order", permute_buffer},
    {"reshape", "handle, shape", reshape_buffer},
    {"view", "handle, dtype, shape, layout", view_buffer},
    {"read", "handle, layout", read_buffer},
    {"write", "handle, value", write_buffer},
    {"access_at", "handle, indices, axis, values=None", access_at_indices},
    {"copy", "smem, pointer, mask, cache_modifier, eviction_policy", copy_to_buffer},
    {"keep", "memory", keep_buffer},
    {0},
};
