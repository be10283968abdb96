/* Expands accesses to global memory into the widest that the layout holds and the facts allow. */
#include "gpu/expand/expand.h"
#include "ir/hardware.h"

#include "base/bits.h"
#include "gpu/placement/coalesce.h"
#include "layout/shared.h"

/* How a thread walks its elements of one op, whose first operands are the pointers and the mask. */
typedef struct GlobalWalk {
    Expansion *expansion;
    const Op *op;
    const Layout *layout;
    int count;       /* elements in each access */
    uint32_t vector; /* the bits of a register's index that one access covers */
    uint32_t nearby; /* those that lead to an address at a known distance */
    int shift;       /* of the contiguous axis in a position */
} GlobalWalk;

static GlobalWalk start_walk(Expansion *expansion, const Op *op, int count_limit)
{
    const Value *pointers = op->operands[0];
    const Type *type = pointers->type;
    GlobalWalk walk = {expansion, op, layout_in_team(expansion, type), .count = 1};
    if (type->rank == 0 || !layout_is_plain(walk.layout))
        return walk;

    int axis = contiguous_axis(expansion->facts, pointers);
    LayoutShape shape = type_shape(type);
    walk.shift = shape_axis_shift(&shape, axis);
    int limit = MIN(count_limit, VECTOR_BYTES / dtype_bytes(type->pointee->dtype));
    limit = MIN(limit, proved_width(expansion->facts, op, axis));
    while (walk.count < limit && bases_find(&walk.layout->registers, (uint32_t)walk.count << walk.shift) >= 0)
        walk.count *= 2;
    uint32_t contiguity = (uint32_t)MAX(proved_contiguity(expansion->facts, pointers, axis), walk.count);
    walk.vector = bases_touching(&walk.layout->registers, (uint32_t)(walk.count - 1) << walk.shift);
    walk.nearby = bases_touching(&walk.layout->registers, (contiguity - 1) << walk.shift);
    return walk;
}

/* The first register of each access in turn, and then -1. */
static int next_access(const GlobalWalk *walk, int first)
{
    uint32_t next = (((uint32_t)first | walk->vector) + 1) & ~walk->vector;
    return next < (uint32_t)layout_register_count(walk->layout) ? (int)next : -1;
}

/* Within a contiguous run, one pointer and a constant serve, and the other pointers are never computed. */
static ThreadAccess access_at(const GlobalWalk *walk, int first, Value *takes_part)
{
    Builder *builder = walk->expansion->builder;
    const Op *op = walk->op;
    uint32_t distance = bases_apply(&walk->layout->registers, (uint32_t)first & walk->nearby) >> walk->shift;
    Value *base = registers_of(walk->expansion, op->operands[0])[(uint32_t)first & ~walk->nearby];
    Value *mask = registers_of(walk->expansion, op->operands[1])[first];
    return (ThreadAccess){SPACE_GLOBAL, build_offset(builder, base, build_i32(builder, distance)),
                          build_binary(builder, OP_AND, mask, takes_part), walk->count,
                          op->attributes.memory};
}

static Value **element_of(const GlobalWalk *walk, const Value *tile, int first, int element)
{
    return &registers_of(walk->expansion,
                         tile)[(uint32_t)first | bits_deposit((uint32_t)element, walk->vector)];
}

static void take_elements(const GlobalWalk *walk, const Value *tile, int first, Value **elements)
{
    for (int i = 0; i < walk->count; i++)
        elements[i] = *element_of(walk, tile, first, i);
}

static void give_elements(const GlobalWalk *walk, int first, Value *const *elements)
{
    for (int i = 0; i < walk->count; i++)
        *element_of(walk, walk->op->results[0], first, i) = elements[i];
}

/* Whether the owner of an element must do the access alone, and tell its copies: a second atomic would count
 * twice, and a second volatile load could see another value. */
static bool happens_once(const Op *op)
{
    return op->opcode != OP_LOAD || op->attributes.memory.is_volatile;
}

/* A shuffle reaches the copies within a warp. */
int access_scratch(const Function *function, const Op *op)
{
    const Type *type = op->results[0]->type;
    Layout layout =
        type->rank > 0 ? *type->layout : layout_whole_in_thread(0, warps_in_block(function, op->parent));
    uint32_t far_copies = layout_copy_bits(&layout) >> (layout_is_plain(&layout) ? LANE_BITS : 0);
    return happens_once(op) && far_copies != 0 ? exchange_bytes(1, op->results, element_count(type)) : 0;
}

static void tell_copies(Expansion *expansion, const Op *op)
{
    Builder *builder = expansion->builder;
    Fragment fragment = fragment_of(expansion, op->results[0]);
    uint32_t copies = layout_copy_bits(fragment.layout);
    if (copies == 0 || expansion->uses[op->results[0]->id] == 0)
        return;
    if (scratch_region(expansion->shared, op) != NULL) {
        exchange_in_block(expansion, op, 1, &fragment, fragment.layout);
        define_fragment(expansion, op->results[0], fragment);
        return;
    }
    Value *owner = build_with_integer(builder, OP_AND, expansion->team.thread, (WARP_SIZE - 1) & ~copies);
    for (int r = 0; r < layout_register_count(fragment.layout); r++)
        fragment.values[r] = build_shuffle(builder, SHUFFLE_INDEX, fragment.values[r], owner);
}

void expand_load(Expansion *expansion, const Op *op)
{
    GlobalWalk walk = start_walk(expansion, op, VECTOR_BYTES);
    const Type *element = element_type(expansion->context, op->results[0]->type);
    Value *takes_part =
        happens_once(op) ? build_is_owner(expansion, walk.layout) : build_bool(expansion->builder, true);
    uint32_t repeating = repeating_registers(expansion, op->results[0]);
    define_registers(expansion, op->results[0]);
    for (int first = 0; first >= 0; first = next_access(&walk, first)) {
        Value *others[VECTOR_BYTES], *loaded[VECTOR_BYTES];
        if ((uint32_t)first & repeating) {
            take_elements(&walk, op->results[0], (int)((uint32_t)first & ~repeating), loaded);
        } else {
            take_elements(&walk, op->operands[2], first, others);
            build_read(expansion->builder, access_at(&walk, first, takes_part), element, others, loaded);
        }
        give_elements(&walk, first, loaded);
    }
    if (happens_once(op))
        tell_copies(expansion, op);
}

void expand_store(Expansion *expansion, const Op *op)
{
    GlobalWalk walk = start_walk(expansion, op, VECTOR_BYTES);
    Value *is_owner = build_is_owner(expansion, walk.layout);
    for (int first = 0; first >= 0; first = next_access(&walk, first)) {
        Value *values[VECTOR_BYTES];
        take_elements(&walk, op->operands[2], first, values);
        build_write(expansion->builder, access_at(&walk, first, is_owner), values);
    }
}

void expand_atomic(Expansion *expansion, const Op *op)
{
    GlobalWalk walk = start_walk(expansion, op, atomic_width(op));
    Value *is_owner = build_is_owner(expansion, walk.layout);
    define_registers(expansion, op->results[0]);
    for (int first = 0; first >= 0; first = next_access(&walk, first)) {
        Value *values[VECTOR_BYTES] = {0}, *olds[VECTOR_BYTES] = {0};
        ThreadAccess access = access_at(&walk, first, is_owner);
        take_elements(&walk, op->operands[2], first, values);
        if (op->opcode == OP_ATOMIC)
            build_update(expansion->builder, access, values, olds);
        else
            olds[0] = build_swap(expansion->builder, access, values[0],
                                 registers_of(expansion, op->operands[3])[first]);
        give_elements(&walk, first, olds);
    }
    tell_copies(expansion, op);
}

/* ---- Into shared memory ---- */

/* How many of the elements that one global access moves are neighbours in the buffer too. */
static int common_width(const GlobalWalk *walk, const Layout *shared)
{
    Layout offsets = layout_offsets(walk->layout, shared);
    int limit = layout_vector_bits(&offsets, unpadded_bits(shared)), bits = 0;
    while (bits < limit && 1 << bits < walk->count && shared->offsets.of[walk->shift + bits] == 1U << bits)
        bits++;
    return 1 << bits;
}

/* What is too narrow for the copy engine passes through registers, and so has arrived before any wait. */
/* The mask of a copy's access, if that is even; or else the number of bytes that it leaves. */
static Value *live_part(const GlobalWalk *walk, int first)
{
    Builder *builder = walk->expansion->builder;
    const Value *pointers = walk->op->operands[0], *mask = walk->op->operands[1];
    FactTable *facts = walk->expansion->facts;
    if (walk->count == 1 ||
        access_width(facts, pointers, mask, contiguous_axis(facts, pointers)) >= walk->count)
        return *element_of(walk, mask, first, 0);
    Value *bytes = build_i32(builder, 0);
    for (int i = 0; i < walk->count; i++) {
        Value *up_to_here =
            build_i32(builder, (int64_t)(i + 1) * dtype_bytes(pointers->type->pointee->dtype));
        bytes = build_select(builder, *element_of(walk, mask, first, i), up_to_here, bytes);
    }
    return bytes;
}

void expand_copy_to_buffer(Expansion *expansion, const Op *op)
{
    Builder *builder = expansion->builder;
    SharedView view = view_of(expansion, op->operands[2]);
    GlobalWalk walk = start_walk(expansion, op, VECTOR_BYTES);
    walk = start_walk(expansion, op, common_width(&walk, view.layout));
    if (walk.count * dtype_bytes(view.element->dtype) < LEAST_COPY_BYTES)
        walk = start_walk(expansion, op, 1);
    int bytes = walk.count * dtype_bytes(view.element->dtype);
    SharedAddresses addresses = start_shared_addresses(expansion, view, walk.layout);
    Attributes attributes = {
        .access = {.memory = op->attributes.memory, .space = SPACE_SHARED, .bytes = bytes}};

    Value *is_owner = build_is_owner(expansion, walk.layout);
    Block *guarded = is_constant(is_owner, 1) ? NULL : build_block(builder, BLOCK_BRANCH);
    for (int first = 0; first >= 0; first = next_access(&walk, first)) {
        ThreadAccess source = access_at(&walk, first, build_bool(builder, true));
        Value *target = shared_address(&addresses, first), *values[LEAST_COPY_BYTES];
        if (bytes >= LEAST_COPY_BYTES) {
            build_effect(builder, OP_COPY, VALUES(target, source.address, live_part(&walk, first)),
                         attributes);
            continue;
        }
        expansion->has_stored_copy = true;
        build_read(builder, source, view.element, NULL, values);
        build_write(builder, (ThreadAccess){SPACE_SHARED, target, .count = walk.count}, values);
    }
    if (guarded != NULL)
        build_only_if(expansion->builder, is_owner, guarded);
}
