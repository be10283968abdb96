/* The builders of async.h. */
#include "ir/async.h"
#include "ir/hardware.h"

#include "base/bits.h"
#include "ir/thread.h"
#include "layout/shared.h"

static Value *or_always(Builder *builder, Value *predicate)
{
    return predicate != NULL ? predicate : build_bool(builder, true);
}

void build_commit(Builder *builder, Queue queue)
{
    build_effect(builder, OP_COMMIT, 0, NULL, (Attributes){.sync = {queue}});
}

void build_wait(Builder *builder, Queue queue, int unfinished, int count, Value **values)
{
    build_pass_through(builder, OP_WAIT, count, values, (Attributes){.sync = {queue, unfinished}});
}

void build_async_fence(Builder *builder)
{
    build_effect(builder, OP_ASYNC_FENCE, 0, NULL, NO_ATTRIBUTES);
}

/* ---- mbarriers ---- */

const Type *mbarrier_type(Context *context, int count)
{
    const Type *one = tile_type(context, scalar_type(context, DTYPE_I64), 1, (int[]){1});
    return buffer_type(context, one, layout_intern(context, (Layout){0}), count);
}

void build_mbarrier_init(Builder *builder, Value *mbarrier, int arrivals)
{
    build_effect(builder, OP_MBARRIER_INIT, VALUES(mbarrier, build_bool(builder, true)),
                 (Attributes){.sync = {.count = arrivals}});
}

void build_mbarrier_invalidate(Builder *builder, Value *mbarrier)
{
    build_effect(builder, OP_MBARRIER_INVALIDATE, VALUES(mbarrier, build_bool(builder, true)), NO_ATTRIBUTES);
}

void build_mbarrier_arrive(Builder *builder, Value *mbarrier, Value *predicate, SyncAttributes sync)
{
    build_effect(builder, OP_MBARRIER_ARRIVE, VALUES(mbarrier, or_always(builder, predicate)),
                 (Attributes){.sync = sync});
}

void build_mbarrier_arrive_after_copies(Builder *builder, Value *mbarrier, bool only_arrives)
{
    build_effect(builder, OP_MBARRIER_ARRIVE_AFTER_COPIES, VALUES(mbarrier),
                 (Attributes){.sync = {.only_arrives = only_arrives}});
}

void build_mbarrier_wait(Builder *builder, Value *mbarrier, Value *parity, Value *predicate)
{
    bool is_conditional = predicate != NULL && !is_constant(predicate, 1);
    Block *waiting = is_conditional ? build_block(builder, BLOCK_BRANCH) : NULL;
    build_effect(builder, OP_MBARRIER_WAIT, VALUES(mbarrier, build_cast(builder, parity, DTYPE_I32)),
                 NO_ATTRIBUTES);
    if (is_conditional)
        build_only_if(builder, predicate, waiting);
}

/* ---- TMA ---- */

const Type *descriptor_type(Context *context, const Type *block, const Layout *shared)
{
    Type type = *buffer_type(context, block, shared, 0);
    type.kind = TYPE_DESCRIPTOR;
    return type_intern(context, type);
}

static bool has_swizzle(const Type *descriptor, int swizzle_bytes)
{
    LayoutShape shape = type_shape(descriptor);
    int bytes = dtype_bytes(descriptor->dtype);
    if (descriptor->shape[descriptor->rank - 1] * bytes < MAX(swizzle_bytes, VECTOR_BYTES))
        return false;
    Bases arrangement = arrange_for_tensor_cores(&shape, (TensorCoreSwizzle){swizzle_bytes, 8 * bytes});
    Layout layout = layout_shared(&arrangement, shape_bit_count(&shape));
    return layout_equal(&layout, descriptor->layout);
}

bool find_tensor_map_format(const Type *descriptor, TensorMapFormat *format)
{
    static const int swizzles[] = {0, 128, 64, 32};
    int rank = descriptor->rank;
    for (int i = 0; i < COUNT_OF(swizzles) && rank <= TENSOR_MAP_MAX_RANK; i++) {
        if (!has_swizzle(descriptor, swizzles[i]))
            continue;
        *format = (TensorMapFormat){
            .rank = (uint8_t)rank, .dtype = descriptor->dtype, .swizzle_bytes = (uint8_t)swizzles[i]};
        for (int axis = 0; axis < rank; axis++)
            format->box[axis] = (uint16_t)MIN(descriptor->shape[axis], LONGEST_BOX);
        if (swizzles[i] != 0)
            format->box[rank - 1] = (uint16_t)(swizzles[i] / dtype_bytes(descriptor->dtype));
        return true;
    }
    return false;
}

/* Scratch memory is aligned to half of what a map needs. */
static Value *build_room_for_map(Builder *builder)
{
    const Type *bytes = pointer_type(builder->context, scalar_type(builder->context, DTYPE_U8));
    Value *room =
        build_value(builder, OP_SCRATCH, bytes, 0, NULL, (Attributes){.bytes = TENSOR_MAP_BYTES * 3 / 2});
    return build_offset(
        builder, room,
        build_with_integer(builder, OP_AND, build_pack(builder, 1, &room), TENSOR_MAP_BYTES / 2));
}

Value *build_tensor_map(Builder *builder, const Type *descriptor, Value *base, Value *const *extents,
                        Value *const *strides, bool pads_with_nan)
{
    Attributes attributes = NO_ATTRIBUTES;
    if (!find_tensor_map_format(descriptor, &attributes.tensor_map))
        fail_at(builder->context, TILEC_ERROR_UNSUPPORTED, builder->span,
                "TMA needs a block of at most 5 axes, with 16 bytes or more along the last, in an NVMMA "
                "layout that is "
                "not transposed");
    attributes.tensor_map.pads_with_nan = pads_with_nan;

    int rank = descriptor->rank, count = 1 + 2 * rank;
    Value *all[3 + 2 * TENSOR_MAP_MAX_RANK] = {NULL, build_bool(builder, true), base}, **operands = all + 2;
    for (int axis = 0; axis < rank; axis++) {
        operands[1 + axis] = build_cast(builder, extents[axis], DTYPE_I64);
        operands[1 + rank + axis] =
            axis == rank - 1 ? build_i64(builder, 1) : build_cast(builder, strides[axis], DTYPE_I64);
    }
    bool is_known = true;
    for (int i = 0; i < count; i++)
        is_known = is_known && is_known_at_launch(operands[i]);
    if (is_known)
        return build_value(builder, OP_TENSOR_MAP, descriptor, count, operands, attributes);
    all[0] = build_room_for_map(builder);
    return build_value(builder, OP_WRITE_TENSOR_MAP, descriptor, 2 + count, all, attributes);
}

static void build_tensor_copy(Builder *builder, Value *buffer, Value *predicate, Value *map,
                              Value *const *corner, Value *mbarrier, SyncAttributes sync)
{
    Value *operands[4 + TENSOR_MAP_MAX_RANK] = {buffer, or_always(builder, predicate), map};
    int count = 3;
    for (int axis = 0; axis < map->type->rank; axis++)
        operands[count++] = build_cast(builder, corner[axis], DTYPE_I32);
    if (mbarrier != NULL)
        operands[count++] = mbarrier;
    build_effect(builder, mbarrier != NULL ? OP_TENSOR_LOAD : OP_TENSOR_STORE, count, operands,
                 (Attributes){.sync = sync});
}

void build_tensor_load(Builder *builder, Value *buffer, Value *predicate, Value *map, Value *const *corner,
                       Value *mbarrier)
{
    build_tensor_copy(builder, buffer, predicate, map, corner, mbarrier, (SyncAttributes){0});
}

void build_tensor_store(Builder *builder, Value *buffer, Value *predicate, Value *map, Value *const *corner,
                        SyncAttributes sync)
{
    build_tensor_copy(builder, buffer, predicate, map, corner, NULL, sync);
}

/* ---- Products ---- */

Value *build_warp_dot(Builder *builder, Value *a, Value *b, Value *c)
{
    return build_value(builder, OP_WARP_DOT, c->type, VALUES(a, b, c), NO_ATTRIBUTES);
}

Value *build_warpgroup_dot(Builder *builder, Value *a, Value *b, Value *c, Value *adds_c)
{
    return build_value(builder, OP_WARPGROUP_DOT, c->type, VALUES(a, b, c, or_always(builder, adds_c)),
                       NO_ATTRIBUTES);
}
