/* Loads, stores and atomics. Block pointers and descriptors, in prelude/blocks.py, use `ir.block_access`. */
#include "front/builtin.h"

static const Object *pointer_argument(Front *front, const Call *call, int index, bool writes)
{
    const Object *pointer = call->arguments[index];
    if (pointer->kind != OBJECT_TENSOR || pointer->element->form != FORM_POINTER)
        reject_argument(front, call, index, "a pointer or a tensor of pointers");
    if (writes && pointer->element->is_const)
        front_reject(front, "Cannot store to a constant pointer");
    return pointer;
}

MemoryAttributes cache_arguments(Front *front, const Call *call, int index, bool writes)
{
    static const CachePolicy loads[] = {CACHE_DEFAULT, CACHE_ALL, CACHE_GLOBAL, CACHE_VOLATILE,
                                        CACHE_STREAMING};
    static const CachePolicy stores[] = {CACHE_DEFAULT, CACHE_WRITE_BACK, CACHE_GLOBAL, CACHE_STREAMING,
                                         CACHE_WRITE_THROUGH};
    static const Eviction evictions[] = {EVICT_NORMALLY, EVICT_FIRST, EVICT_LAST, EVICT_NORMALLY};
    int cache = choice_argument(front, call, index, writes ? ".wb .cg .cs .wt" : ".ca .cg .cv .cs");
    int eviction = choice_argument(front, call, index + 1, "evict_first evict_last evict_normal");
    return (MemoryAttributes){.cache = (writes ? stores : loads)[cache + 1],
                              .eviction = evictions[eviction + 1]};
}

static const Object *through_block_pointer(Front *front, const Call *call)
{
    const char *method = string_printf(front->context, "_%s", call->builtin->name);
    return front_call_method(front, call->arguments[0], method,
                             (Items){.at = call->arguments + 1, .count = call->parameters.count - 1});
}

static void reject_block_options(Front *front, const Call *call, int first, int last)
{
    for (int i = first; i <= last; i++)
        if (front_truth(front, call->arguments[i]))
            front_reject(front, "'%s' applies only to a block pointer; a tensor of pointers takes a mask",
                         call->parameters.items[i]->parameter.name);
}

static const Object *tl_load(Front *front, const Call *call)
{
    if (call->arguments[0]->kind == OBJECT_RECORD)
        return through_block_pointer(front, call);
    const Object *pointer = pointer_argument(front, call, 0, false);
    const LanguageType *element = pointer->element->element;
    Value *values[] = {pointer->value, mask_argument(front, call, 1), NULL};
    if (is_given(call, 2) && values[1] == NULL)
        front_reject(front, "'other' cannot be given without 'mask'");
    if (is_given(call, 2))
        values[2] = tensor_convert(front, operand_argument(front, call, 2), element)->value;
    reject_block_options(front, call, 3, 4);
    MemoryAttributes memory = cache_arguments(front, call, 5, false);
    memory.is_volatile = flag_argument(front, call, 7);
    stretch_together(front, 3, values);
    memory.lacks_other = values[1] != NULL && values[2] == NULL;
    return tensor_typed(front, build_load(&front->builder, values[0], values[1], values[2], memory), element);
}

/* What is written, and its mask, stretch to the pointers; the pointers never stretch. */
static Value *beside_pointers(Front *front, const Call *call, int index, Value *value)
{
    const Type *pointers = call->arguments[0]->value->type;
    if (value == NULL)
        return NULL;
    if (!same_shape(common_shape(front, VALUES(call->arguments[0]->value, value)), pointers))
        reject_argument(front, call, index,
                        pointers->rank == 0
                            ? "a scalar, as the pointer is"
                            : string_printf(front->context, "of a shape that broadcasts to the pointers' %s",
                                            shape_text(front, pointers)));
    return stretch_to(front, value, pointers);
}

static Value *written_argument(Front *front, const Call *call, int index)
{
    const LanguageType *element = call->arguments[0]->element->element;
    return beside_pointers(front, call, index,
                           tensor_convert(front, operand_argument(front, call, index), element)->value);
}

static const Object *tl_store(Front *front, const Call *call)
{
    if (call->arguments[0]->kind == OBJECT_RECORD)
        return through_block_pointer(front, call);
    const Object *pointer = pointer_argument(front, call, 0, true);
    Value *value = written_argument(front, call, 1);
    Value *mask = beside_pointers(front, call, 2, mask_argument(front, call, 2));
    reject_block_options(front, call, 3, 3);
    build_store(&front->builder, pointer->value, mask, value, cache_arguments(front, call, 4, true));
    return &none_object;
}

/* Reads `sem` and the `scope` that follows it. */
static MemoryAttributes ordering_arguments(Front *front, const Call *call, int index)
{
    static const Ordering orderings[] = {ORDER_ACQUIRE_RELEASE, ORDER_ACQUIRE_RELEASE, ORDER_ACQUIRE,
                                         ORDER_RELEASE, ORDER_RELAXED};
    static const MemoryScope scopes[] = {SCOPE_DEVICE, SCOPE_DEVICE, SCOPE_PROGRAM, SCOPE_SYSTEM};
    int ordering = choice_argument(front, call, index, "acq_rel acquire release relaxed");
    int scope = choice_argument(front, call, index + 1, "gpu cta sys");
    return (MemoryAttributes){.ordering = orderings[ordering + 1], .scope = scopes[scope + 1]};
}

static bool has_atomic(const LanguageType *element, AtomicKind kind)
{
    bool is_bitwise = kind == ATOMIC_AND || kind == ATOMIC_OR || kind == ATOMIC_XOR;
    if (element->category == CATEGORY_FLOAT)
        return language_type_bits(element) >= (kind == ATOMIC_ADD ? 16 : 32) && !is_bitwise;
    return element->category == CATEGORY_INTEGER && language_type_bits(element) >= 32;
}

static const Object *tl_atomic(Front *front, const Call *call)
{
    const Object *pointer = pointer_argument(front, call, 0, true);
    const LanguageType *element = pointer->element->element;
    if (!has_atomic(element, (AtomicKind)call->builtin->variant))
        front_reject(front, "%s does not support %s", call->builtin->name, element->name);
    Value *value = written_argument(front, call, 1);
    Value *mask = beside_pointers(front, call, 2, mask_argument(front, call, 2));
    MemoryAttributes memory = ordering_arguments(front, call, 3);
    memory.atomic = (uint8_t)call->builtin->variant;
    return tensor_typed(front, build_atomic(&front->builder, pointer->value, mask, value, memory), element);
}

static const Object *tl_atomic_cas(Front *front, const Call *call)
{
    const Object *pointer = pointer_argument(front, call, 0, true);
    const LanguageType *element = pointer->element->element;
    if (language_type_bits(element) < 16)
        front_reject(front, "atomic_cas does not support %s", element->name);
    Value *expected = written_argument(front, call, 1), *value = written_argument(front, call, 2);
    Value *mask = stretch_to(front, build_bool(&front->builder, true), pointer->value->type);
    Attributes attributes = {.memory = ordering_arguments(front, call, 3)};
    return tensor_typed(front,
                        build_value(&front->builder, OP_COMPARE_AND_SWAP, value->type,
                                    VALUES(pointer->value, mask, value, expected), attributes),
                        element);
}

static const Object *tl_debug_barrier(Front *front, const Call *call)
{
    (void)call;
    build_effect(&front->builder, OP_BARRIER, 0, NULL, NO_ATTRIBUTES);
    return &none_object;
}

#define ATOMIC_SIGNATURE "pointer, val, mask=None, sem=None, scope=None"

const Builtin memory_builtins[] = {
    {"load",
     "pointer, mask=None, other=None, boundary_check=None, padding_option=None, cache_modifier=None, "
     "eviction_policy=None, volatile=None",
     tl_load},
    {"store", "pointer, value, mask=None, boundary_check=None, cache_modifier=None, eviction_policy=None",
     tl_store},
    {"atomic_add", ATOMIC_SIGNATURE, tl_atomic, ATOMIC_ADD},
    {"atomic_min", ATOMIC_SIGNATURE, tl_atomic, ATOMIC_MIN},
    {"atomic_max", ATOMIC_SIGNATURE, tl_atomic, ATOMIC_MAX},
    {"atomic_and", ATOMIC_SIGNATURE, tl_atomic, ATOMIC_AND},
    {"atomic_or", ATOMIC_SIGNATURE, tl_atomic, ATOMIC_OR},
    {"atomic_xor", ATOMIC_SIGNATURE, tl_atomic, ATOMIC_XOR},
    {"atomic_xchg", ATOMIC_SIGNATURE, tl_atomic, ATOMIC_EXCHANGE},
    {"atomic_cas", "pointer, cmp, val, sem=None, scope=None", tl_atomic_cas},
    {"debug_barrier", "", tl_debug_barrier},
    {0},
};

enum {
    BLOCK_ACTION,
    BLOCK_BASE,
    BLOCK_SHAPE,
    BLOCK_STRIDES,
    BLOCK_OFFSETS,
    BLOCK_EXTENTS,
    BLOCK_VALUE,
    BLOCK_CHECKED_AXES,
    BLOCK_FROM_DESCRIPTOR,
    BLOCK_CACHE_MODIFIER,
    BLOCK_EVICTION_POLICY,
    BLOCK_VOLATILE,
};

static void block_scalars(Front *front, const Call *call, int index, int rank, Value **scalars)
{
    Items items = sequence_argument(call, index);
    if (items.count != rank)
        reject_argument(front, call, index,
                        string_printf(front->context, "%d integers, one for each axis", rank));
    for (int axis = 0; axis < rank; axis++)
        scalars[axis] = tensor_convert(front, items.at[axis], language_scalar(front, DTYPE_I64))->value;
}

/* The value is what a load pads with, or else the tile to write. */
static const Object *ir_block_access(Front *front, const Call *call)
{
    enum { LOAD, STORE, FIRST_ATOMIC };
    static const AtomicKind atomics[] = {ATOMIC_ADD, ATOMIC_MIN, ATOMIC_MAX,
                                         ATOMIC_AND, ATOMIC_OR,  ATOMIC_XOR};
    int action = choice_argument(front, call, BLOCK_ACTION, "load store add min max and or xor");
    const Object *base = pointer_argument(front, call, BLOCK_BASE, action != LOAD);
    const LanguageType *element = base->element->element;
    const Type *type = shape_argument(front, call, BLOCK_EXTENTS, element->ir);
    BlockAccess access = {base->value, .rank = type->rank};
    access.value = tensor_convert(front, operand_argument(front, call, BLOCK_VALUE), element)->value;
    block_scalars(front, call, BLOCK_SHAPE, type->rank, access.extents);
    block_scalars(front, call, BLOCK_STRIDES, type->rank, access.strides);
    block_scalars(front, call, BLOCK_OFFSETS, type->rank, access.offsets);

    MemoryAttributes memory = cache_arguments(front, call, BLOCK_CACHE_MODIFIER, action != LOAD);
    memory.is_volatile = flag_argument(front, call, BLOCK_VOLATILE);
    memory.from_descriptor = flag_argument(front, call, BLOCK_FROM_DESCRIPTOR);
    int64_t checked[MAX_RANK];
    for (int i = integers_argument(front, call, BLOCK_CHECKED_AXES, checked) - 1; i >= 0; i--)
        memory.checked_axes |= 1U << wrap_axis(front, checked[i], type->rank);
    if (action == LOAD)
        return tensor_typed(
            front, build_block_access(&front->builder, OP_BLOCK_LOAD, type, &access, memory)->results[0],
            element);
    if (action >= FIRST_ATOMIC)
        memory.atomic = atomics[action - FIRST_ATOMIC];
    access.value = stretch_to(front, access.value, type);
    build_block_access(&front->builder, action == STORE ? OP_BLOCK_STORE : OP_BLOCK_ATOMIC, NULL, &access,
                       memory);
    return &none_object;
}

const Builtin block_builtins[] = {
    {"block_access",
     "action, base, shape, strides, offsets, block_shape, value, boundary_check, from_descriptor, "
     "cache_modifier=None, eviction_policy=None, volatile=None",
     ir_block_access},
    {0},
};
