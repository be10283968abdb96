/* Expands accesses to global memory into the widest that the layout holds and the facts allow. */
#include "gpu/expand/expand.h"
#include "ir/async.h"
#include "ir/hardware.h"

#include "base/bits.h"
#include "gpu/placement/coalesce.h"
#include "layout/shared.h"

#include <string.h>

/* How a thread walks its elements of one op, whose first operands are the pointers and the mask. */
typedef struct GlobalWalk {
    Expansion *expansion;
    const Op *op;
    const Layout *layout;
    int count;       /* elements in each access */
    uint32_t vector; /* the bits of a register's index that one access covers */
    uint32_t nearby; /* those that lead to an address at a known distance */
    int shift;       /* of the contiguous axis in a position */
    bool is_even;    /* the mask is the same throughout each access; if not, it may stop part of the way */
} GlobalWalk;

static GlobalWalk start_walk(Expansion *expansion, const Op *op, int count_limit)
{
    const Value *pointers = op->operands[0];
    const Type *type = pointers->type;
    GlobalWalk walk = {expansion, op, layout_in_team(expansion, type), .count = 1, .is_even = true};
    if (type->rank == 0 || !layout_is_plain(walk.layout))
        return walk;

    int axis = contiguous_axis(expansion->facts, pointers);
    LayoutShape shape = type_shape(type);
    walk.shift = shape_axis_shift(&shape, axis);
    int limit = MIN(count_limit, VECTOR_BYTES / dtype_bytes(type->pointee->dtype));
    limit = MIN(limit, proved_width(expansion->facts, op, axis));
    while (walk.count < limit && bases_find(&walk.layout->registers, (uint32_t)walk.count << walk.shift) >= 0)
        walk.count *= 2;
    walk.is_even = access_width(expansion->facts, pointers, op->operands[1], axis) >= walk.count;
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

/* Adds first the terms that a pointer has in common with another, which is then done once for all. A loop
 * keeps a 32-bit term for each pointer, and spends one instruction on it. */
static Value *with_own_term_last(Builder *builder, Value *pointer, const Value *other)
{
    enum { MOST_TERMS = 4 };
    Value *common[MOST_TERMS];
    const Op *own = defined_by(pointer, OP_OFFSET), *others = defined_by(other, OP_OFFSET);
    int count = 0;
    while (count < MOST_TERMS && own != NULL && others != NULL && own->operands[1] == others->operands[1]) {
        common[count++] = own->operands[1];
        own = defined_by(own->operands[0], OP_OFFSET);
        others = defined_by(others->operands[0], OP_OFFSET);
    }
    if (own == NULL || others == NULL || own->operands[0] != others->operands[0] ||
        dtype_bits(own->operands[1]->type->dtype) > 32)
        return pointer;
    Value *base = own->operands[0];
    while (count > 0)
        base = build_offset(builder, base, common[--count]);
    return build_offset(builder, base, own->operands[1]);
}

/* Within a contiguous run, one pointer and a constant serve, and the other pointers are never computed. */
static ThreadAccess access_at(const GlobalWalk *walk, int first, Value *takes_part)
{
    Builder *builder = walk->expansion->builder;
    const Op *op = walk->op;
    uint32_t distance = bases_apply(&walk->layout->registers, (uint32_t)first & walk->nearby) >> walk->shift;
    Value **pointers = registers_of(walk->expansion, op->operands[0]);
    uint32_t run = (uint32_t)first & ~walk->nearby,
             last_run = (uint32_t)(layout_register_count(walk->layout) - 1) & ~walk->nearby;
    Value *base = last_run == 0
                      ? pointers[0]
                      : with_own_term_last(builder, pointers[run], pointers[run == 0 ? last_run : 0]);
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

/* ---- Loads and stores ----
 *
 * Where a mask may stop part of the way through an access, a thread tests whether any of its own does. If so
 * it moves one element at a time, but few threads lie on the edge. */

/* Works a mask out again, so that it costs nothing outside the branch that needs it. */
static Value *rebuilt(Builder *builder, Value *value, int depth)
{
    const Op *op = value->op;
    if (op == NULL || !op_has_trait(op, TRAIT_ELEMENTWISE) || dtype_is_float(value->type->dtype) ||
        depth == 0)
        return value;
    Value *operands[3];
    for (int i = 0; i < op->operand_count; i++)
        operands[i] = rebuilt(builder, op->operands[i], depth - 1);
    return build_value(builder, op->opcode, value->type, op->operand_count, operands, op->attributes);
}

/* `values` are those to store; or for a load, those of the masked elements, and then what was loaded. */
static void move_together(const GlobalWalk *walk, ThreadAccess access, Value **values)
{
    Value *others[VECTOR_BYTES];
    memcpy(others, values, (size_t)access.count * sizeof *values);
    if (walk->op->opcode == OP_STORE)
        build_write(walk->expansion->builder, access, values);
    else
        build_read(walk->expansion->builder, access, values[0]->type, others, values);
}

static void move_singly(const GlobalWalk *walk, int first, Value *takes_part, Value **values)
{
    enum { DEEPEST_MASK = 5 };
    Builder *builder = walk->expansion->builder;
    for (int i = 0; i < walk->count; i++) {
        ThreadAccess access = access_at(walk, first, takes_part);
        Value *mask = rebuilt(builder, *element_of(walk, walk->op->operands[1], first, i), DEEPEST_MASK);
        access.address = build_offset(builder, access.address, build_i32(builder, i));
        access.predicate = build_binary(builder, OP_AND, mask, takes_part);
        access.count = 1;
        move_together(walk, access, &values[i]);
    }
}

/* What is loaded leaves a branch in whole words. */
static int elements_per_word(const GlobalWalk *walk)
{
    int bits = dtype_bits(walk->op->operands[2]->type->dtype);
    return bits == 8 || bits == 16 ? MIN(walk->count, 32 / bits) : 1;
}

typedef LIST(int) Firsts;

static Block *build_edge_arm(const GlobalWalk *walk, const Firsts *firsts, Value *takes_part, bool is_on_edge)
{
    Builder *builder = walk->expansion->builder;
    Map shared = builder->shared;
    builder->shared = is_on_edge ? (Map){0} : shared;
    Block *arm = build_block(builder, BLOCK_BRANCH);
    ValueList words = {0};
    int per_word = elements_per_word(walk);
    for (int k = 0; k < firsts->count; k++) {
        Value *values[VECTOR_BYTES];
        take_elements(walk, walk->op->operands[2], firsts->items[k], values);
        if (is_on_edge)
            move_singly(walk, firsts->items[k], takes_part, values);
        else
            move_together(walk, access_at(walk, firsts->items[k], takes_part), values);
        for (int i = 0; walk->op->opcode == OP_LOAD && i < walk->count; i += per_word)
            LIST_PUSH(builder->context, &words,
                      per_word > 1 ? build_pack(builder, per_word, values + i) : values[i]);
    }
    build_yield(builder, words.count, words.items);
    builder->shared = is_on_edge ? shared : builder->shared;
    return arm;
}

/* Whether the mask stops within the access. */
static Value *build_is_on_edge(const GlobalWalk *walk, int first)
{
    Builder *builder = walk->expansion->builder;
    const Value *mask = walk->op->operands[1];
    Value *head = *element_of(walk, mask, first, 0), *tail = *element_of(walk, mask, first, walk->count - 1);
    return walk->is_even || head == tail ? build_bool(builder, false)
                                         : build_binary(builder, OP_XOR, head, tail);
}

static void move_near_edge(const GlobalWalk *walk, const Firsts *firsts, Value *takes_part)
{
    Builder *builder = walk->expansion->builder;
    Value *is_on_edge = build_bool(builder, false);
    for (int k = 0; k < firsts->count; k++)
        is_on_edge = build_binary(builder, OP_OR, is_on_edge, build_is_on_edge(walk, firsts->items[k]));
    Block *singly = build_edge_arm(walk, firsts, takes_part, true);
    Value **words =
        build_if(builder, is_on_edge, singly, build_edge_arm(walk, firsts, takes_part, false))->results;
    for (int k = 0; walk->op->opcode == OP_LOAD && k < firsts->count; k++) {
        Value *loaded[VECTOR_BYTES];
        for (int i = 0; i < walk->count; i += elements_per_word(walk))
            if (elements_per_word(walk) > 1)
                build_unpack(builder, *words++, element_type(builder->context, walk->op->results[0]->type),
                             loaded + i);
            else
                loaded[i] = *words++;
        give_elements(walk, firsts->items[k], loaded);
    }
}

/* Makes the accesses of a load or a store, but for those whose registers have a bit of `skipped`. */
static void move_elements(const GlobalWalk *walk, Value *takes_part, uint32_t skipped)
{
    Firsts near_edge = {0};
    for (int first = 0; first >= 0; first = next_access(walk, first)) {
        if ((uint32_t)first & skipped)
            continue;
        if (!is_constant(build_is_on_edge(walk, first), 0)) {
            LIST_PUSH(walk->expansion->context, &near_edge, first);
            continue;
        }
        Value *values[VECTOR_BYTES];
        take_elements(walk, walk->op->operands[2], first, values);
        move_together(walk, access_at(walk, first, takes_part), values);
        if (walk->op->opcode == OP_LOAD)
            give_elements(walk, first, values);
    }
    if (near_edge.count > 0)
        move_near_edge(walk, &near_edge, takes_part);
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
    uint32_t repeating = repeating_registers(expansion, op->results[0]);
    Value **registers = define_registers(expansion, op->results[0]);
    move_elements(&walk,
                  happens_once(op) ? build_is_owner(expansion, walk.layout)
                                   : build_bool(expansion->builder, true),
                  repeating);
    for (uint32_t r = 0; r < (uint32_t)layout_register_count(walk.layout); r++)
        registers[r] = registers[r & ~(repeating & ~walk.vector)];
    if (happens_once(op))
        tell_copies(expansion, op);
}

void expand_store(Expansion *expansion, const Op *op)
{
    GlobalWalk walk = start_walk(expansion, op, VECTOR_BYTES);
    move_elements(&walk, build_is_owner(expansion, walk.layout), 0);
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

/* Takes out of the masks a factor that they all have, and returns it; or NULL. */
static Value *take_common_factor(Value **masks, int count)
{
    for (int side = 0; side < 2 && defined_by(masks[0], OP_AND); side++) {
        Value *factor = masks[0]->op->operands[side];
        bool is_common = true;
        for (int i = 1; i < count; i++)
            is_common &= defined_by(masks[i], OP_AND) &&
                         (masks[i]->op->operands[0] == factor || masks[i]->op->operands[1] == factor);
        for (int i = 0; is_common && i < count; i++)
            masks[i] = masks[i]->op->operands[masks[i]->op->operands[0] == factor];
        if (is_common)
            return factor;
    }
    return NULL;
}

/* A row's own bound stays out of the count, which then serves every row. */
static Value *build_live_bytes(Builder *builder, Value **masks, int count, int element_bytes)
{
    Value *bytes = build_i32(builder, 0), *factor = take_common_factor(masks, count);
    if (factor != NULL)
        return build_select(builder, factor, build_live_bytes(builder, masks, count, element_bytes), bytes);
    for (int i = 0; i < count; i++)
        bytes = build_select(builder, masks[i], build_i32(builder, (int64_t)(i + 1) * element_bytes), bytes);
    return bytes;
}

/* The mask of a copy's access, if that is even; or else the number of bytes that it leaves. */
static Value *live_part(const GlobalWalk *walk, int first)
{
    Value *masks[VECTOR_BYTES];
    take_elements(walk, walk->op->operands[1], first, masks);
    return walk->is_even ? masks[0]
                         : build_live_bytes(walk->expansion->builder, masks, walk->count,
                                            dtype_bytes(walk->op->operands[0]->type->pointee->dtype));
}

/* What is too narrow for the copy engine passes through registers, and so has arrived before any wait. Unlike a
 * copy, it then needs a fence before wgmma may read it. */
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
    if (bytes < LEAST_COPY_BYTES)
        build_async_fence(builder);
}
