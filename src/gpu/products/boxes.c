/* Turns loads and stores into TMA's boxes. The host encodes the map if it knows the strides; everything
 * else about an access can be told to TMA by coordinates:
 *
 * - A bound that only the kernel knows. The map's extent is the tile's, and a tile with `live` rows starts at
 *   row `extent - live`, from an address moved back by as much. The rows past the bound fall off the edge.
 * - An address that only the kernel knows. The map gets two more axes, with strides of 16 bytes and of 2^34,
 *   which together reach every aligned address from any base: TMA's sums wrap at 64 bits.
 *
 * So `a + rows[:, None] * k + columns[None, :]` under `rows < m` is one box, wherever `a` and `m` came from.
 *
 * A descriptor whose strides only the kernel knows has its map written by the kernel, before the loop.
 *
 * Offsets of 32 bits are taken not to wrap between the live elements of one tile. If they did, two neighbours
 * would lie 2^32 elements apart, on either side of the pointer. */
#include "base/bits.h"
#include "gpu/placement/coalesce.h"
#include "gpu/products/streams.h"
#include "ir/thread.h"
#include "layout/shared.h"
#include "opt/geometry.h"

enum { NEAR_BITS = 30, FLOATING_AXES = 2, STRIDE_LIMIT_BITS = 40, DEEPEST_TRACE = 24 };

typedef struct Recovery {
    Rewriter rewriter;
    Builder *builder;
    const Map *candidates;
    FactTable *facts;
    Plan *plan;
    const Launch *launch;
    const Op *access; /* the one in hand, */
    const Type *type; /* and its tile */
    bool stores;
    ValueList staging; /* the buffers that stores go through */
} Recovery;

/* Along one axis of an access, all as i64: element i is at `stride * (start + i)`, and exists if `0 <= start
 * + i < extent`. With no extent, it always does. */
typedef struct BoxAxis {
    Value *stride, *start, *extent;
} BoxAxis;

typedef struct Box {
    Value *address;
    BoxAxis axes[MAX_RANK];
    int contiguous_axis;
} Box;

/* Whether the host knows the integer, and the plan's guard now keeps it in the range. */
static bool assume_between(Recovery *recovery, Value *integer, int64_t low, int64_t high)
{
    Builder *host = &recovery->plan->host;
    Value *known =
        is_known_at_launch(integer) ? plan_import(recovery->plan, recovery->launch, integer) : NULL;
    if (known == NULL)
        return false;
    Value *above = build_cast(host, build_with_integer(host, OP_SUB, build_cast(host, known, DTYPE_I64), low),
                              DTYPE_U64);
    Value *holds = build_with_integer(host, OP_LE, above, high - low);
    return is_constant(holds, 1) || plan_assume(recovery->plan, holds);
}

/* ---- Pointers and masks ---- */

/* A tile of integers or pointers as `first + sum(i * steps[axis])`, over the access's axes. */
typedef struct Plane {
    Value *first;           /* NULL if the tile is not known to be one */
    Value *steps[MAX_RANK]; /* i64, or NULL for zero */
} Plane;

/* For each of the access's axes, which of a tile's it is, or NO_AXIS. */
typedef struct Axes {
    int of[MAX_RANK];
} Axes;

static int rank_of(const Recovery *recovery)
{
    return recovery->type->rank;
}

static Axes axes_in_operand(const Recovery *recovery, const Op *op, Axes axes)
{
    for (int i = 0; i < rank_of(recovery); i++)
        axes.of[i] = axis_in_operand(op, axes.of[i]);
    return axes;
}

static bool is_flat(Plane plane)
{
    for (int axis = 0; axis < MAX_RANK; axis++)
        if (plane.steps[axis] != NULL)
            return false;
    return plane.first != NULL;
}

/* The one axis along which the plane changes, if it counts up by one there; else NO_AXIS. */
static int counting_axis(Plane plane)
{
    int found = NO_AXIS, changing = 0;
    for (int axis = 0; axis < MAX_RANK; axis++) {
        changing += plane.steps[axis] != NULL;
        found = plane.steps[axis] != NULL && is_constant(plane.steps[axis], 1) ? axis : found;
    }
    return changing == 1 ? found : NO_AXIS;
}

static Value *as_i64(Builder *builder, Value *integer)
{
    return build_cast(builder, integer, DTYPE_I64);
}

static Plane add_planes(Builder *builder, Value *first, Plane a, Plane b)
{
    a.first = first;
    for (int axis = 0; axis < MAX_RANK; axis++)
        if (b.steps[axis] != NULL)
            a.steps[axis] = a.steps[axis] != NULL
                                ? build_binary(builder, OP_ADD, a.steps[axis], b.steps[axis])
                                : b.steps[axis];
    return a;
}

static Plane scale_plane(Builder *builder, Value *first, Opcode opcode, Plane plane, Value *factor)
{
    plane.first = first;
    for (int axis = 0; axis < MAX_RANK; axis++)
        if (plane.steps[axis] != NULL)
            plane.steps[axis] = build_binary(builder, opcode, plane.steps[axis], as_i64(builder, factor));
    return plane;
}

static void bound_axis(Builder *builder, Box *box, int axis, Value *live)
{
    Value **extent = &box->axes[axis].extent;
    *extent = *extent != NULL ? build_binary(builder, OP_MIN, *extent, live) : live;
}

/* `index % limit` and `where(index < limit, index, ...)` keep a load inside its tensor without a mask. If
 * what the lanes past the limit load comes to nothing, they might as well be masked. */
static Plane trace_clamped(Recovery *recovery, const Value *index, Plane plane, const Value *limit, Box *box)
{
    Builder *builder = recovery->builder;
    int axis = counting_axis(plane);
    if (axis == NO_AXIS || limit == NULL || recovery->stores ||
        !is_discarded_beyond(recovery->rewriter.old, recovery->access->results[0], axis, index, limit))
        return (Plane){0};
    Value *live = build_binary(builder, OP_SUB, as_i64(builder, rewritten(&recovery->rewriter, limit)),
                               as_i64(builder, plane.first));
    bound_axis(builder, box, axis, live);
    return plane;
}

/* Failing that, the tile may lie within one period. */
static Plane trace_remainder(Recovery *recovery, const Op *op, Value *first, Plane dividend, Box *box)
{
    const Value *period = splat_source(op->operands[1]);
    Plane clamped = trace_clamped(recovery, op->operands[0], dividend, period, box);
    int axis = counting_axis(dividend);
    if (clamped.first != NULL || axis == NO_AXIS || period == NULL)
        return clamped;
    int length = recovery->type->shape[axis];
    const Facts *facts = facts_of(recovery->facts, op->operands[0]);
    bool starts_aligned = false;
    for (int i = 0; i < op->operands[0]->type->rank; i++)
        starts_aligned |= facts->axes[i].contiguity == length && facts->axes[i].divisibility >= length;
    Value *divisor = rewritten(&recovery->rewriter, period);
    bool stays =
        starts_aligned && assume_between(recovery, divisor, 1, INT64_MAX) &&
        assume_between(recovery, build_with_integer(recovery->builder, OP_AND, divisor, length - 1), 0, 0);
    return stays ? add_planes(recovery->builder, first, dividend, (Plane){0}) : (Plane){0};
}

static Plane trace(Recovery *recovery, const Value *tile, Axes axes, Box *box, int depth);

static Plane trace_arithmetic(Recovery *recovery, const Op *op, Axes axes, Box *box, int depth)
{
    Builder *builder = recovery->builder;
    const Op *test = op->opcode == OP_SELECT ? defined_by(op->operands[0], OP_LT) : NULL;
    if (test != NULL && test->operands[0] == op->operands[1])
        return trace_clamped(recovery, op->operands[1], trace(recovery, op->operands[1], axes, box, depth),
                             splat_source(test->operands[1]), box);
    Plane planes[3] = {0};
    Value *firsts[3];
    bool all_flat = true;
    for (int i = 0; i < op->operand_count; i++) {
        planes[i] = trace(recovery, op->operands[i], axes, box, depth);
        if ((firsts[i] = planes[i].first) == NULL)
            return planes[i];
        all_flat &= is_flat(planes[i]);
    }
    const Type *type = element_type(builder->context, op->results[0]->type);
    Value *first = op->opcode == OP_HINT
                       ? firsts[0]
                       : build_value(builder, op->opcode, type, op->operand_count, firsts, op->attributes);
    bool is_wide =
        (dtype_is_integer(type->dtype) || type->dtype == DTYPE_POINTER) && dtype_bits(type->dtype) >= 32;
    if (all_flat || !is_wide)
        return (Plane){all_flat ? first : NULL};
    switch (op->opcode) {
    case OP_HINT:
    case OP_CAST:
        return add_planes(builder, first, planes[0], (Plane){0});
    case OP_ADD:
    case OP_OFFSET:
        return add_planes(builder, first, planes[0], planes[1]);
    case OP_SUB:
        return add_planes(builder, first, planes[0],
                          scale_plane(builder, NULL, OP_MUL, planes[1], build_i64(builder, -1)));
    case OP_MUL:
    case OP_SHL:
        if (is_flat(planes[1]))
            return scale_plane(builder, first, op->opcode, planes[0], firsts[1]);
        return op->opcode == OP_MUL && is_flat(planes[0])
                   ? scale_plane(builder, first, OP_MUL, planes[1], firsts[0])
                   : (Plane){0};
    case OP_REM:
        return facts_of(recovery->facts, op->operands[0])->range.low >= 0
                   ? trace_remainder(recovery, op, first, planes[0], box)
                   : (Plane){0};
    default:
        return (Plane){0};
    }
}

static Plane trace(Recovery *recovery, const Value *tile, Axes axes, Box *box, int depth)
{
    const Op *op = tile->op;
    if (tile->type->rank == 0)
        return (Plane){rewritten(&recovery->rewriter, tile)};
    if (op == NULL || depth > DEEPEST_TRACE)
        return (Plane){0};
    if (op->opcode == OP_ARANGE) {
        Plane plane = {build_i32(recovery->builder, 0)};
        for (int i = 0; i < rank_of(recovery); i++)
            plane.steps[i] = axes.of[i] != NO_AXIS ? build_i64(recovery->builder, 1) : NULL;
        return plane;
    }
    if (op_has_trait(op, TRAIT_ELEMENTWISE))
        return trace_arithmetic(recovery, op, axes, box, depth + 1);
    if (op_has_trait(op, TRAIT_MOVES_DATA) && follows_runs(op))
        return trace(recovery, op->operands[0], axes_in_operand(recovery, op, axes), box, depth + 1);
    return (Plane){0};
}

/* Succeeds for a conjunction of upper bounds and scalars. */
static bool trace_mask(Recovery *recovery, const Value *mask, Axes axes, Box *box)
{
    Builder *builder = recovery->builder;
    const Op *op = mask->op;
    if (splat_source(mask) != NULL) {
        Value *holds = rewritten(&recovery->rewriter, splat_source(mask));
        if (!is_constant(holds, 1))
            bound_axis(
                builder, box, box->contiguous_axis,
                build_select(builder, holds, build_i64(builder, MAX_TILE_ELEMENTS), build_i64(builder, 0)));
        return true;
    }
    if (op != NULL && op_has_trait(op, TRAIT_MOVES_DATA) && follows_runs(op))
        return trace_mask(recovery, op->operands[0], axes_in_operand(recovery, op, axes), box);
    if (op != NULL && op->opcode == OP_AND)
        return trace_mask(recovery, op->operands[0], axes, box) &&
               trace_mask(recovery, op->operands[1], axes, box);
    if (op == NULL || (op->opcode != OP_LT && op->opcode != OP_LE))
        return false;
    Plane index = trace(recovery, op->operands[0], axes, box, 0),
          limit = trace(recovery, op->operands[1], axes, box, 0);
    if (!is_flat(limit) || index.first == NULL || counting_axis(index) == NO_AXIS ||
        !dtype_is_signed(index.first->type->dtype))
        return false;
    /* The whole mask may be even along a row while this factor is not, if another is always false. */
    if (counting_axis(index) == box->contiguous_axis &&
        facts_of(recovery->facts, mask)->axes[axes.of[box->contiguous_axis]].constancy *
                dtype_bytes(recovery->type->dtype) <
            VECTOR_BYTES)
        return false;
    Value *live = build_binary(builder, OP_SUB, as_i64(builder, limit.first), as_i64(builder, index.first));
    bound_axis(builder, box, counting_axis(index),
               build_with_integer(builder, OP_ADD, live, op->opcode == OP_LE));
    return true;
}

/* The width of the access shows that every row, and every bound along a row, falls on 16 bytes. */
static bool find_box_of_pointers(Recovery *recovery, Box *box)
{
    const Op *access = recovery->access;
    box->contiguous_axis = contiguous_axis(recovery->facts, access->operands[0]);
    int width = access_width(recovery->facts, access->operands[0], access->operands[1], box->contiguous_axis);
    if (width * dtype_bytes(recovery->type->dtype) < VECTOR_BYTES ||
        !(recovery->stores || is_constant(access->operands[2], 0)))
        return false;
    Axes axes;
    for (int axis = 0; axis < rank_of(recovery); axis++)
        axes.of[axis] = recovery->type->shape[axis] > 1 ? axis : NO_AXIS;
    Plane plane = trace(recovery, access->operands[0], axes, box, 0);
    box->address = plane.first;
    for (int axis = 0; axis < rank_of(recovery); axis++) {
        box->axes[axis].stride =
            axes.of[axis] != NO_AXIS ? plane.steps[axis] : build_i64(recovery->builder, VECTOR_BYTES);
        box->axes[axis].start = build_i64(recovery->builder, 0);
    }
    return plane.first != NULL && trace_mask(recovery, access->operands[1], axes, box);
}

/* ---- Blocks ---- */

static bool is_aligned(Recovery *recovery, const Value *scalar, int unit_bytes)
{
    return facts_of(recovery->facts, scalar)->divisibility >= MAX(VECTOR_BYTES / unit_bytes, 1);
}

/* A descriptor promises what TMA needs. An extent that the host does not know is a bound that starts from
 * zero. A store, too, cannot start below zero, and ends only on 16 bytes. */
static bool find_box_of_block(Recovery *recovery, Box *box)
{
    MemoryAttributes memory = recovery->access->attributes.memory;
    BlockAccess access = block_access_of(recovery->access);
    int bytes = dtype_bytes(recovery->type->dtype);
    bool fits = (recovery->stores || is_constant(access.value, 0)) &&
                (memory.from_descriptor || is_aligned(recovery, access.base, 1));
    box->address = rewritten(&recovery->rewriter, access.base);
    box->contiguous_axis = NO_AXIS;
    for (int axis = 0; axis < access.rank; axis++)
        box->contiguous_axis = is_constant(access.strides[axis], 1) ? axis : box->contiguous_axis;
    for (int axis = 0; axis < access.rank; axis++) {
        bool is_checked = memory.checked_axes >> axis & 1, is_contiguous = axis == box->contiguous_axis;
        box->axes[axis] = (BoxAxis){rewritten(&recovery->rewriter, access.strides[axis]),
                                    rewritten(&recovery->rewriter, access.offsets[axis]),
                                    is_checked ? rewritten(&recovery->rewriter, access.extents[axis]) : NULL};
        fits &= memory.from_descriptor ||
                is_aligned(recovery, is_contiguous ? access.offsets[axis] : access.strides[axis], bytes);
        bool is_bound = is_checked && !is_known_at_launch(access.extents[axis]);
        const Facts *offset = facts_of(recovery->facts, access.offsets[axis]);
        bool may_straddle_zero = offset->range.low < 0 && offset->divisibility < recovery->type->shape[axis];
        fits &= is_bound ? offset->range.low >= 0 : !(is_checked && recovery->stores && may_straddle_zero);
        if (is_contiguous && (is_bound || (is_checked && recovery->stores)))
            fits &= is_aligned(recovery, access.extents[axis], bytes);
    }
    return fits && box->contiguous_axis != NO_AXIS;
}

/* ---- Maps ---- */

static bool is_block_access(const Op *op)
{
    return op->opcode == OP_BLOCK_LOAD || op->opcode == OP_BLOCK_STORE;
}

/* Leaves an extent that the host knows, or fails. */
static bool settle_axis(Recovery *recovery, Box *box, BoxAxis *axis, int length)
{
    Builder *builder = recovery->builder;
    if (is_block_access(recovery->access) && axis->extent != NULL && is_known_at_launch(axis->extent)) {
        int64_t furthest = INT32_MAX / length * length - length;
        Value *is_before = build_with_integer(builder, OP_LE, axis->start, -length);
        axis->start = build_select(builder, is_before, build_i64(builder, furthest),
                                   build_with_integer(builder, OP_MIN, axis->start, furthest));
        return assume_between(recovery, axis->extent, 1, furthest);
    }
    Value *start = build_i64(builder, 0);
    if (axis->extent != NULL) {
        Value *live =
            build_with_integer(builder, OP_MAX, build_binary(builder, OP_SUB, axis->extent, axis->start), 0);
        start = build_binary(builder, OP_SUB, build_i64(builder, length),
                             build_with_integer(builder, OP_MIN, live, length));
    }
    box->address = build_offset(
        builder, box->address,
        build_binary(builder, OP_MUL, build_binary(builder, OP_SUB, axis->start, start), axis->stride));
    *axis = (BoxAxis){axis->stride, start, build_i64(builder, length)};
    return true;
}

/* Any tensor's address will do as a base. A store needs its own, so that it is known what it may
 * overwrite. */
static Value *find_base(const Recovery *recovery, Value *address)
{
    while (defined_by(address, OP_OFFSET) || defined_by(address, OP_HINT))
        address = address->op->operands[0];
    const Function *function = recovery->builder->function;
    Value *base = NULL;
    for (int i = 0; i < function->parameters.count; i++) {
        Value *parameter = function->body->arguments.items[i];
        if (parameter->type->dtype == DTYPE_POINTER &&
            function->parameters.items[i].divisibility >= VECTOR_BYTES &&
            (parameter == address || (base == NULL && !recovery->stores)))
            base = parameter;
    }
    return base;
}

/* Puts the two axes that reach the address first. */
static Value *add_floating_axes(const Recovery *recovery, Value *address, BoxAxis *axes)
{
    Builder *builder = recovery->builder;
    Value *base = find_base(recovery, address);
    if (base == NULL)
        return NULL;
    Value *distance =
        build_binary(builder, OP_SUB, build_pack(builder, 1, &address), build_pack(builder, 1, &base));
    for (int i = 0; i < FLOATING_AXES; i++) {
        int shift = log2_of(VECTOR_BYTES) + (i == 0 ? NEAR_BITS : 0);
        Value *start =
            build_with_integer(builder, OP_AND, build_with_integer(builder, OP_SHR, distance, shift),
                               (int64_t)low_bits(NEAR_BITS));
        axes[i] =
            (BoxAxis){build_i64(builder, ((int64_t)1 << shift) / dtype_bytes(address->type->pointee->dtype)),
                      start, build_i64(builder, 1 << NEAR_BITS)};
    }
    return build_bitcast(builder, base, address->type);
}

/* The axis of the access that is TMA's axis `index`. The contiguous one goes last. */
static int axis_at(const Recovery *recovery, const Box *box, int index)
{
    return index == rank_of(recovery) - 1 ? box->contiguous_axis : index + (index >= box->contiguous_axis);
}

static bool assume_stride(Recovery *recovery, Value *stride)
{
    int bytes = dtype_bytes(recovery->type->dtype);
    return assume_between(recovery, stride, VECTOR_BYTES / bytes,
                          ((int64_t)1 << STRIDE_LIMIT_BITS) / bytes - 1);
}

/* Gives the map, or NULL, and the coordinates in it. */
static Value *build_map(Recovery *recovery, Box *box, Value **corner)
{
    Builder *builder = recovery->builder;
    const Type *type = recovery->type;
    int rank = type->rank, shape[FLOATING_AXES + MAX_RANK] = {1, 1};
    BoxAxis axes[FLOATING_AXES + MAX_RANK];
    for (int i = 0; i < rank; i++) {
        int axis = axis_at(recovery, box, i);
        Value *stride = box->axes[axis].stride;
        if (stride == NULL || !(i == rank - 1 ? is_constant(stride, 1) : assume_stride(recovery, stride)) ||
            !settle_axis(recovery, box, &box->axes[axis], type->shape[axis]))
            return NULL;
        axes[FLOATING_AXES + i] = box->axes[axis];
        shape[FLOATING_AXES + i] = type->shape[axis];
    }
    int first = is_known_at_launch(box->address) ? FLOATING_AXES : 0, count = FLOATING_AXES + rank - first;
    Value *base = first == 0 ? add_floating_axes(recovery, box->address, axes) : box->address;
    if (base == NULL || count > TENSOR_MAP_MAX_RANK ||
        !assume_between(recovery, build_pack(builder, 1, &base), 1, INT64_MAX))
        return NULL;

    const Type *tile = tile_type(builder->context, type, rank, shape + FLOATING_AXES);
    const Type *descriptor =
        descriptor_type(builder->context, tile_type(builder->context, type, count, shape + first),
                        layout_for_operand(builder->context, tile, rank - 1));
    Value *extents[TENSOR_MAP_MAX_RANK], *strides[TENSOR_MAP_MAX_RANK];
    for (int i = 0; i < count; i++) {
        corner[i] = build_cast(builder, axes[first + i].start, DTYPE_I32);
        extents[i] = axes[first + i].extent;
        strides[i] = axes[first + i].stride;
    }
    if (!find_tensor_map_format(descriptor, &(TensorMapFormat){0}))
        return NULL;
    return build_tensor_map(builder, descriptor, base, extents, strides, false);
}

static bool fits_coordinate(const Recovery *recovery, const Value *integer)
{
    const Facts *facts = facts_of(recovery->facts, integer);
    return facts->range.low >= INT32_MIN && facts->range.high <= INT32_MAX;
}

/* The strides that the host does not know are taken to be as a descriptor promises. */
static bool needs_map_in_kernel(Recovery *recovery, BlockAccess access)
{
    bool is_known = true,
         fits = is_constant(access.value, 0) && is_constant(access.strides[access.rank - 1], 1);
    for (int i = 0; i < access.rank; i++) {
        Value *stride = rewritten(&recovery->rewriter, access.strides[i]);
        is_known &= is_known_at_launch(stride) && is_known_at_launch(access.extents[i]);
        fits &= fits_coordinate(recovery, access.extents[i]) &&
                fits_coordinate(recovery, access.offsets[i]) &&
                (i == access.rank - 1 || !is_known_at_launch(stride) || assume_stride(recovery, stride));
    }
    return fits && !is_known;
}

/* A map is never empty, so a descriptor that is gets coordinates beyond its one element. */
static Value *build_map_in_kernel(Recovery *recovery, Box *box, Value **corner)
{
    Builder *builder = recovery->builder;
    const Type *type = recovery->type;
    BlockAccess access = block_access_of(recovery->access);
    const Type *descriptor =
        descriptor_type(builder->context, type, layout_for_operand(builder->context, type, type->rank - 1));
    if (!find_tensor_map_format(descriptor, &(TensorMapFormat){0}) || !needs_map_in_kernel(recovery, access))
        return NULL;
    *box = (Box){rewritten(&recovery->rewriter, access.base), .contiguous_axis = type->rank - 1};
    int inside = builder->cursors.count, outside = depth_outside_loops(builder, box->address);
    Value *extents[MAX_RANK], *strides[MAX_RANK];
    for (int i = 0; i < type->rank; i++) {
        extents[i] = rewritten(&recovery->rewriter, access.extents[i]);
        strides[i] = rewritten(&recovery->rewriter, access.strides[i]);
        outside = MAX(outside, depth_outside_loops(builder, extents[i]));
        outside = MAX(outside, depth_outside_loops(builder, strides[i]));
        Value *start = build_cast(builder, rewritten(&recovery->rewriter, access.offsets[i]), DTYPE_I32);
        corner[i] = build_select(builder, build_with_integer(builder, OP_LE, extents[i], 0),
                                 build_i32(builder, type->shape[i]), start);
    }
    if (outside == inside)
        return NULL;
    builder->cursors.count = outside;
    Value *map = build_tensor_map(builder, descriptor, box->address, extents, strides, false);
    builder->cursors.count = inside;
    return map;
}

/* ---- Accesses ---- */

static Value *build_box_load(Recovery *recovery, const Box *box, Value **operands)
{
    Builder *builder = recovery->builder;
    const Type *descriptor = operands[1]->type;
    int rank = rank_of(recovery), back[MAX_RANK];
    for (int i = 0; i < rank; i++)
        back[axis_at(recovery, box, i)] = i;
    const Type *tile =
        tile_type(builder->context, recovery->type, rank, descriptor->shape + descriptor->rank - rank);
    return build_permute(
        builder, build_value(builder, OP_BOX_LOAD, tile, 2 + descriptor->rank, operands, NO_ATTRIBUTES),
        back);
}

/* The warps go on as soon as the tile is in its buffer. By their next store, the last has long finished. */
static void build_box_store(Recovery *recovery, const Box *box, Value *tile, Value *map, Value *const *corner)
{
    Builder *builder = recovery->builder;
    int order[MAX_RANK];
    for (int i = 0; i < rank_of(recovery); i++)
        order[i] = axis_at(recovery, box, i);
    tile = build_permute(builder, tile, order);
    int depth = builder->cursors.count;
    builder->cursors.count = 1;
    Value *buffer = build_allocate(builder, buffer_type(builder->context, tile->type, map->type->layout, 0),
                                   (Allocation){0});
    builder->cursors.count = depth;
    LIST_PUSH(builder->context, &recovery->staging, buffer);

    build_effect(builder, OP_WAIT, 0, NULL, (Attributes){.sync = {QUEUE_BULK_STORES, .until_written = true}});
    build_write_buffer(builder, buffer, tile);
    build_async_fence(builder);
    build_tensor_store(builder, buffer, NULL, map, corner, (SyncAttributes){0});
    build_commit(builder, QUEUE_BULK_STORES);
}

static bool recover_box(Rewriter *rewriter, const Op *op)
{
    Recovery *recovery = rewriter->state;
    if (map_get_pointer(recovery->candidates, op) == NULL || op->attributes.memory.is_volatile)
        return false;
    recovery->access = op;
    recovery->stores = op->result_count == 0;
    const Value *tile = !recovery->stores ? op->results[0] : op->operands[op->opcode == OP_STORE ? 2 : 1];
    const Type *type = recovery->type = tile->type;
    if (type->rank == 0 || type->dtype == DTYPE_POINTER || type->dtype == DTYPE_BOOL)
        return false;
    Box box = {0};
    Value *operands[2 + TENSOR_MAP_MAX_RANK];
    bool is_box = (is_block_access(op) ? find_box_of_block : find_box_of_pointers)(recovery, &box);
    operands[1] = is_box ? build_map(recovery, &box, operands + 2) : NULL;
    if (operands[1] == NULL && op->opcode == OP_BLOCK_LOAD && op->attributes.memory.from_descriptor)
        operands[1] = build_map_in_kernel(recovery, &box, operands + 2);
    if (operands[1] == NULL)
        return false;
    operands[0] = box.address;
    if (recovery->stores)
        build_box_store(recovery, &box, rewritten(rewriter, tile), operands[1], operands + 2);
    else
        rewrite_as(rewriter, tile, build_box_load(recovery, &box, operands));
    return true;
}

Function *recover_boxes(const Function *function, const Map *candidates, Plan *plan, const Launch *launch)
{
    Recovery recovery = {rewriter_start(function, recover_box, &recovery),
                         &recovery.rewriter.builder,
                         candidates,
                         find_facts(function),
                         plan,
                         launch};
    rewrite_inline(&recovery.rewriter, function->body, NULL);
    if (recovery.staging.count > 0)
        build_wait(recovery.builder, QUEUE_BULK_STORES, 0, recovery.staging.count, recovery.staging.items);
    return recovery.builder->function;
}
