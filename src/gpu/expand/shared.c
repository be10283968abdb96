/* Addresses in shared memory, and the ops that are made of them: buffers, gathers and histograms.
 *
 * An element's offset is the XOR of a part that depends on the thread and a constant for each register. Where
 * the two have no bit in common the XOR is a sum, and the constant ends up in the instruction. */
#include "gpu/expand/expand.h"

#include "base/bits.h"
#include "layout/shared.h"

/* ---- Addresses ---- */

SharedView view_of(const Expansion *expansion, const Value *old_buffer)
{
    return (SharedView){old_buffer->type->layout, element_type(expansion->context, old_buffer->type),
                        registers_of(expansion, old_buffer)[0]};
}

Value *scratch_address(Expansion *expansion, const Op *op, int offset)
{
    const Region *region = scratch_region(expansion->shared, op);
    ENSURE(expansion->context, region != NULL && region->begin + offset < region->end);
    return build_i32(expansion->builder, region->begin + offset);
}

static int element_shift(SharedView view)
{
    return log2_of((uint64_t)dtype_bytes(view.element->dtype));
}

/* Positions to offsets in bytes. */
static Bases byte_offsets(SharedView view)
{
    Bases offsets = view.layout->offsets;
    for (int i = 0; i < offsets.count; i++)
        offsets.of[i] <<= element_shift(view);
    return offsets;
}

/* A window cut across a swizzle starts at an offset whose bits the rows still toggle. Those bits of its
 * address belong to the XOR, not to the sum; the allocation is aligned so that they are the window's
 * alone. */
static void take_over_toggled_bits(Builder *builder, SharedAddresses *addresses, const Bases *offsets)
{
    uint32_t toggled = layout_toggled_bits(offsets);
    if (toggled == 0)
        return;
    Value *start = build_with_integer(builder, OP_AND, addresses->base, toggled);
    addresses->base = build_binary(builder, OP_XOR, addresses->base, start);
    addresses->varying = build_binary(builder, OP_XOR, addresses->varying, start);
    addresses->varying_bits |= toggled;
}

/* For the elements at `positions(input)` XORed with those of `registers`. */
static SharedAddresses start_addresses(Expansion *expansion, SharedView view, const Bases *registers,
                                       const Bases *positions, Value *input)
{
    Builder *builder = expansion->builder;
    Bases offsets = byte_offsets(view), varying = bases_compose(&offsets, positions);
    SharedAddresses addresses = {builder,
                                 view,
                                 view.address,
                                 build_linear(builder, &varying, input),
                                 bases_support(&varying),
                                 bases_compose(&offsets, registers)};
    if (view.origin != NULL) {
        Bases moved = bases_of_bits(view.origin_bits);
        moved = bases_compose(&offsets, &moved);
        addresses.varying =
            build_binary(builder, OP_XOR, addresses.varying, build_linear(builder, &moved, view.origin));
        addresses.varying_bits |= bases_support(&moved);
    }
    take_over_toggled_bits(builder, &addresses, &offsets);
    return addresses;
}

SharedAddresses start_shared_addresses(Expansion *expansion, SharedView view, const Layout *layout)
{
    Bases threads = layout_threads(layout);
    return start_addresses(expansion, view, &layout->registers, &threads, expansion->team.thread);
}

static Value *build_padded(Builder *builder, SharedView view, Value *offset)
{
    Value *padded = offset;
    for (int i = 0; i < LAYOUT_MAX_PADDINGS && view.layout->paddings[i].interval != 0; i++) {
        Padding padding = view.layout->paddings[i];
        Value *runs = build_with_integer(builder, OP_SHR, offset,
                                         log2_of((uint64_t)padding.interval) + element_shift(view));
        Value *skipped = build_with_integer(builder, OP_MUL, runs, padding.amount << element_shift(view));
        padded = build_binary(builder, OP_ADD, padded, skipped);
    }
    return padded;
}

Value *shared_address(const SharedAddresses *addresses, int index)
{
    Builder *builder = addresses->builder;
    SharedView view = addresses->view;
    uint32_t fixed = bases_apply(&addresses->registers, (uint32_t)index);
    Value *varying = build_with_integer(builder, OP_XOR, addresses->varying, fixed & addresses->varying_bits);
    uint32_t rest = layout_pad(view.layout, (fixed & ~addresses->varying_bits) >> element_shift(view));
    Value *address = build_binary(builder, OP_ADD, addresses->base, build_padded(builder, view, varying));
    return build_with_integer(builder, OP_ADD, address, rest << element_shift(view));
}

/* ---- Whole tiles ---- */

/* The registers of a widest access, as a map from an element's index in it to the register's. */
static Bases widest_access(SharedView view, const Layout *layout)
{
    Layout offsets = layout_offsets(layout, view.layout);
    int limit = MIN(log2_of(VECTOR_BYTES) - element_shift(view), unpadded_bits(view.layout));
    uint32_t moved = layout_toggled_bits(&view.layout->offsets);
    for (uint32_t rest = view.origin_bits; rest != 0; rest &= rest - 1)
        moved |= view.layout->offsets.of[__builtin_ctz(rest)];
    limit = moved != 0 ? MIN(limit, __builtin_ctz(moved)) : limit;
    return bases_invert(&offsets.registers, layout_vector_bits(&offsets, limit));
}

Fragment read_shared(Expansion *expansion, SharedView view, const Layout *layout)
{
    Fragment fragment = new_fragment(expansion, layout);
    if (read_as_matrices(expansion, view, fragment))
        return fragment;
    SharedAddresses addresses = start_shared_addresses(expansion, view, layout);
    Bases vector = widest_access(view, layout);
    for (uint32_t first = 0; first < (uint32_t)layout_register_count(layout); first++) {
        if (first & bases_support(&vector))
            continue;
        Value *values[VECTOR_BYTES];
        ThreadAccess access = {SPACE_SHARED, shared_address(&addresses, (int)first),
                               .count = 1 << vector.count};
        build_read(expansion->builder, access, view.element, NULL, values);
        for (int i = 0; i < access.count; i++)
            fragment.values[first | bases_apply(&vector, (uint32_t)i)] = values[i];
    }
    return fragment;
}

void write_shared(Expansion *expansion, SharedView view, Fragment fragment)
{
    if (write_as_matrices(expansion, view, fragment))
        return;
    SharedAddresses addresses = start_shared_addresses(expansion, view, fragment.layout);
    Bases vector = widest_access(view, fragment.layout);
    Value *is_owner = build_is_owner(expansion, fragment.layout);
    for (uint32_t first = 0; first < (uint32_t)layout_register_count(fragment.layout); first++) {
        if (first & bases_support(&vector))
            continue;
        Value *values[VECTOR_BYTES];
        ThreadAccess access = {SPACE_SHARED, shared_address(&addresses, (int)first), is_owner,
                               1 << vector.count};
        for (int i = 0; i < access.count; i++)
            values[i] = fragment.values[first | bases_apply(&vector, (uint32_t)i)];
        build_write(expansion->builder, access, values);
    }
}

void expand_allocate(Expansion *expansion, const Op *op)
{
    *define_registers(expansion, op->results[0]) =
        build_i32(expansion->builder, allocation_address(expansion->shared, op));
}

void expand_index_buffer(Expansion *expansion, const Op *op)
{
    Builder *builder = expansion->builder;
    Value *index = build_cast(builder, *registers_of(expansion, op->operands[1]), DTYPE_I32);
    Value *offset = build_with_integer(builder, OP_MUL, index, buffer_bytes(op->results[0]->type));
    *define_registers(expansion, op->results[0]) =
        build_binary(builder, OP_ADD, *registers_of(expansion, op->operands[0]), offset);
}

void expand_view_buffer(Expansion *expansion, const Op *op)
{
    SharedView view = view_of(expansion, op->operands[0]);
    int bit_count = view.layout->offsets.count;
    Bases start = {1, {op->attributes.position & (uint32_t)low_bits(bit_count)}};
    SharedAddresses addresses = start_addresses(expansion, view, &start, &(Bases){0}, view.address);
    int64_t skipped =
        (int64_t)(op->attributes.position >> bit_count) * buffer_stride_bytes(op->operands[0]->type);
    *define_registers(expansion, op->results[0]) =
        build_with_integer(expansion->builder, OP_ADD, shared_address(&addresses, 1), skipped);
}

void expand_read_buffer(Expansion *expansion, const Op *op)
{
    const Layout *layout = layout_in_team(expansion, op->results[0]->type);
    define_fragment(expansion, op->results[0],
                    read_shared(expansion, view_of(expansion, op->operands[0]), layout));
}

void expand_write_buffer(Expansion *expansion, const Op *op)
{
    write_shared(expansion, view_of(expansion, op->operands[0]), fragment_of(expansion, op->operands[1]));
}

/* ---- Elements that indices pick ---- */

/* For each register of `indices`, the address of the element of `source` that it names along an axis. */
static Value **indexed_addresses(Expansion *expansion, SharedView view, const Type *source,
                                 const Value *indices, int axis)
{
    Layout across = layout_drop_bits(indices->type->layout, type_axis_mask(indices->type, axis));
    Bases spread = bases_of_bits(~type_axis_mask(source, axis));
    across = layout_transform(&across, &spread);
    view.origin_bits = type_axis_mask(source, axis);
    Value **addresses = NEW_ARRAY(expansion->context, Value *, layout_register_count(&across));
    for (int r = 0; r < layout_register_count(&across); r++) {
        view.origin = build_cast(expansion->builder, registers_of(expansion, indices)[r], DTYPE_I32);
        SharedAddresses picked = start_shared_addresses(expansion, view, &across);
        addresses[r] = shared_address(&picked, r);
    }
    return addresses;
}

static void gather_from(Expansion *expansion, const Op *op, SharedView view)
{
    Value **addresses =
        indexed_addresses(expansion, view, op->operands[0]->type, op->operands[1], op->attributes.axis);
    Value **results = define_registers(expansion, op->results[0]);
    for (int r = 0; r < register_count(op->results[0]->type); r++)
        build_read(expansion->builder, (ThreadAccess){SPACE_SHARED, addresses[r], .count = 1}, view.element,
                   NULL, &results[r]);
}

void expand_gather_buffer(Expansion *expansion, const Op *op)
{
    gather_from(expansion, op, view_of(expansion, op->operands[0]));
}

void expand_scatter_buffer(Expansion *expansion, const Op *op)
{
    Fragment values = fragment_of(expansion, op->operands[2]);
    Value **addresses = indexed_addresses(expansion, view_of(expansion, op->operands[0]),
                                          op->operands[0]->type, op->operands[1], op->attributes.axis);
    Value *is_owner = build_is_owner(expansion, values.layout);
    for (int r = 0; r < layout_register_count(values.layout); r++)
        build_write(expansion->builder, (ThreadAccess){SPACE_SHARED, addresses[r], is_owner, 1},
                    &values.values[r]);
}

/* A tile in an op's scratch memory, in row-major order. */
static SharedView dense_scratch(Expansion *expansion, const Op *op, const Type *tile)
{
    Layout dense = {.offsets = bases_of_bits((uint32_t)element_count(tile) - 1)};
    return (SharedView){layout_intern(expansion->context, dense), element_type(expansion->context, tile),
                        scratch_address(expansion, op, 0)};
}

int gather_scratch(const Function *function, const Op *op)
{
    (void)function;
    return exchange_bytes(1, op->operands, element_count(op->operands[0]->type));
}

void expand_gather(Expansion *expansion, const Op *op)
{
    SharedView view = dense_scratch(expansion, op, op->operands[0]->type);
    write_shared(expansion, view, fragment_of(expansion, op->operands[0]));
    build_team_barrier(expansion);
    gather_from(expansion, op, view);
}

int histogram_scratch(const Function *function, const Op *op)
{
    (void)function;
    return exchange_bytes(1, op->results, element_count(op->results[0]->type));
}

void expand_histogram(Expansion *expansion, const Op *op)
{
    Builder *builder = expansion->builder;
    const Type *type = op->results[0]->type;
    SharedView bins = dense_scratch(expansion, op, type);
    Fragment zeros = new_fragment(expansion, type->layout), values = fragment_of(expansion, op->operands[0]);
    for (int r = 0; r < register_count(type); r++)
        zeros.values[r] = build_i32(builder, 0);
    write_shared(expansion, bins, zeros);
    build_team_barrier(expansion);

    Value *is_owner = build_is_owner(expansion, values.layout), *one = build_i32(builder, 1);
    DType wide = dtype_bits(op->operands[0]->type->dtype) == 64 ? DTYPE_U64 : DTYPE_U32;
    for (int r = 0; r < layout_register_count(values.layout); r++) {
        Value *bin = build_cast(builder, values.values[r], wide);
        Value *counts = build_binary(builder, OP_AND, registers_of(expansion, op->operands[1])[r], is_owner);
        counts =
            build_binary(builder, OP_AND, counts, build_with_integer(builder, OP_LT, bin, type->shape[0]));
        Value *offset =
            build_with_integer(builder, OP_MUL, build_cast(builder, bin, DTYPE_I32), sizeof(int32_t));
        ThreadAccess access = {SPACE_SHARED,
                               build_binary(builder, OP_ADD, offset, bins.address),
                               counts,
                               1,
                               {.atomic = ATOMIC_ADD, .scope = SCOPE_PROGRAM}};
        build_update(builder, access, &one, NULL);
    }
    build_team_barrier(expansion);
    define_fragment(expansion, op->results[0], read_shared(expansion, bins, type->layout));
}
