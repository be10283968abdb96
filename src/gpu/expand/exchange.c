/* Moves a tile from one layout to another through shared memory, unless shuffles.c can do better. */
#include "gpu/expand/expand.h"
#include "ir/hardware.h"

#include "base/bits.h"
#include "layout/shared.h"

/* A larger tile goes through shared memory in several rounds, to leave room for other blocks. */
enum { ROUND_BYTES = 32 << 10, LARGEST_ROUND_BYTES = 64 << 10 };

int exchange_bytes(int count, Value *const *values, int64_t elements)
{
    int64_t bytes = 0;
    for (int i = 0; i < count; i++)
        bytes += round_up(elements * dtype_bytes(values[i]->type->dtype), VECTOR_BYTES);
    return (int)bytes;
}

/* stmatrix gathers the words of four lanes into 16 bytes. Where those are the very bytes that a reader wants,
 * the writers are as good as a layout with them in one thread. */
static Layout as_written(const Expansion *expansion, const Layout *from, const Layout *to, int element_bytes)
{
    int word_bits = log2_of((uint64_t)MAX(BANK_BYTES / element_bytes, 1));
    Bases row = bases_prefix(&from->registers, MIN(word_bits, from->registers.count));
    Bases sharing = bases_prefix(&from->lanes, 2);
    row = bases_concat(&row, &sharing);
    Bases wanted = bases_prefix(&to->registers, MIN(row.count, to->registers.count));
    if (expansion->target.architecture < HOPPER || element_bytes > BANK_BYTES ||
        from->registers.count <= word_bits || layout_copy_bits(from) != 0 || !bases_equal(&row, &wanted))
        return *from;
    Layout rows = {.registers = row, .lanes = bases_select(&from->lanes, ~(uint32_t)3)};
    bases_push_zeros(&rows.lanes, 4);
    return rows;
}

void exchange_in_block(Expansion *expansion, const Op *op, int count, Fragment *fragments, const Layout *to)
{
    const Layout *from = fragments[0].layout;
    int bit_count = layout_bit_count(from), offset = 0;
    SharedView *views = NEW_ARRAY(expansion->context, SharedView, count);
    for (int i = 0; i < count; i++) {
        const Type *element = fragments[i].values[0]->type;
        Layout written = as_written(expansion, from, to, dtype_bytes(element->dtype));
        Layout buffer = layout_for_exchange(&written, to, bit_count, dtype_bytes(element->dtype));
        views[i] = (SharedView){layout_intern(expansion->context, buffer), element,
                                scratch_address(expansion, op, offset)};
        write_shared(expansion, views[i], fragments[i]);
        offset += exchange_bytes(1, fragments[i].values, (int64_t)1 << bit_count);
    }
    build_team_barrier(expansion);
    for (int i = 0; i < count; i++)
        fragments[i] = read_shared(expansion, views[i], to);
}

/* The position bits that count a conversion's rounds. Registers hold them on both sides. */
static uint32_t round_bits(const Type *type, const Layout *to)
{
    const Layout *from = type->layout;
    if (!layout_is_plain(from) || !layout_is_plain(to))
        return 0;
    uint32_t common = bases_support(&from->registers) & bases_support(&to->registers), chosen = 0;
    int64_t bytes = element_count(type) * dtype_bytes(type->dtype);
    for (; bytes > ROUND_BYTES && common != chosen; bytes /= 2)
        chosen |= 1U << log2_of(common & ~chosen);
    return chosen;
}

static int64_t round_bytes(const Type *type, const Layout *to)
{
    return (element_count(type) * dtype_bytes(type->dtype)) >> __builtin_popcount(round_bits(type, to));
}

/* Where the two layouts have too few registers in common to count the rounds, one in between has some of
 * each. */
Value *build_conversion(Builder *builder, Value *tile, const Layout *to)
{
    const Layout *from = tile->type->layout;
    if (from == to || to == NULL || round_bytes(tile->type, to) <= LARGEST_ROUND_BYTES ||
        !layout_is_plain(from) || !layout_is_plain(to))
        return build_convert(builder, tile, to);
    Bases leaving = bases_of_bits(bases_support(&from->registers) & ~bases_support(&to->registers));
    Bases arriving = bases_of_bits(bases_support(&to->registers) & ~bases_support(&from->registers));
    Bases swap = bases_of_bits(UINT32_MAX);
    for (int i = 0; i < MIN(leaving.count, arriving.count) / 2; i++) {
        swap.of[log2_of(leaving.of[i])] = arriving.of[i];
        swap.of[log2_of(arriving.of[i])] = leaving.of[i];
    }
    const Layout *halfway = layout_intern(builder->context, layout_transform(to, &swap));
    return build_convert(builder, build_convert(builder, tile, halfway), to);
}

int convert_scratch(const Function *function, const Op *op)
{
    (void)function;
    const Type *type = op->results[0]->type;
    if (stays_in_warp(op->operands[0]->type->layout, type->layout))
        return 0;
    return (int)round_up(round_bytes(op->operands[0]->type, type->layout), VECTOR_BYTES);
}

/* The register of `layout` that is register `index` of a round. */
static uint32_t register_in_round(const Layout *layout, uint32_t rounds, int round, int index)
{
    uint32_t counting = bases_touching(&layout->registers, rounds);
    return bits_deposit((uint32_t)round, counting) | bits_deposit((uint32_t)index, ~counting);
}

void expand_convert(Expansion *expansion, const Op *op)
{
    Fragment from = fragment_of(expansion, op->operands[0]);
    if (scratch_region(expansion->shared, op) == NULL) {
        define_fragment(expansion, op->results[0], from);
        return;
    }
    const Layout *to = op->results[0]->type->layout;
    uint32_t rounds = round_bits(op->operands[0]->type, to);
    const Layout *written = layout_intern(expansion->context, layout_drop_bits(from.layout, rounds));
    const Layout *read = layout_intern(expansion->context, layout_drop_bits(to, rounds));
    Value **results = define_registers(expansion, op->results[0]);
    for (int round = 0; round < 1 << __builtin_popcount(rounds); round++) {
        if (round > 0)
            build_team_barrier(expansion);
        Fragment part = new_fragment(expansion, written);
        for (int r = 0; r < layout_register_count(written); r++)
            part.values[r] = from.values[register_in_round(from.layout, rounds, round, r)];
        exchange_in_block(expansion, op, 1, &part, read);
        for (int r = 0; r < layout_register_count(read); r++)
            results[register_in_round(to, rounds, round, r)] = part.values[r];
    }
}
