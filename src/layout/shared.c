#include "layout/shared.h"

#include "base/bits.h"

enum { TMA_BOX_LIMIT = 256, SWIZZLE_ROW_BITS = 3 };

static uint32_t column_position(const LayoutShape *shape, int axis, int column)
{
    return bits_deposit((uint32_t)column, shape_axis_mask(shape, axis));
}

Bases arrange_swizzled(const LayoutShape *shape, int vector, int per_phase, int phases, const int *order)
{
    Bases arrangement = {0};
    Tiler tiler = {.shape = *shape};
    for (int i = 0; i < shape->rank; i++)
        tiler_finish(&tiler, &arrangement, order[i]);
    for (int bit = 0; shape->rank > 1 && bit < shape->bits[order[1]]; bit++)
        arrangement.of[shape->bits[order[0]] + bit] ^=
            column_position(shape, order[0], vector * ((1 << bit) / per_phase % phases));
    return arrangement;
}

static void add_box(Tiler *tiler, Bases *arrangement, int skipped_axis)
{
    for (int axis = tiler->shape.rank - 1; axis >= 0; axis--)
        if (axis != skipped_axis)
            tiler_add(tiler, arrangement, axis, MIN(1 << tiler->shape.bits[axis], TMA_BOX_LIMIT));
}

static void add_swizzled_box(Tiler *tiler, Bases *arrangement, TensorCoreSwizzle swizzle)
{
    int axis = swizzle.transposed ? 0 : tiler->shape.rank - 1;
    int columns = 8 * swizzle.swizzle_bytes / swizzle.element_bits;
    tiler_add(tiler, arrangement, axis, swizzle.fp4_padded ? columns / 2 : columns);
    if (swizzle.fp4_padded)
        bases_insert(arrangement, 3, 0);
    Bases row = *arrangement;
    add_box(tiler, arrangement, axis);
    for (int bit = 0; bit < SWIZZLE_ROW_BITS && row.count + bit < arrangement->count; bit++) {
        int phase =
            (1 << bit) / (BANK_ROW_BYTES / swizzle.swizzle_bytes) % (swizzle.swizzle_bytes / VECTOR_BYTES);
        int column = phase * 8 * VECTOR_BYTES / swizzle.element_bits;
        arrangement->of[row.count + bit] ^= bases_apply(&row, (uint32_t)column);
    }
}

Bases arrange_for_tensor_cores(const LayoutShape *shape, TensorCoreSwizzle swizzle)
{
    Bases arrangement = {0};
    Tiler tiler = {.shape = *shape};
    if (swizzle.swizzle_bytes == 0)
        add_box(&tiler, &arrangement, -1);
    else
        add_swizzled_box(&tiler, &arrangement, swizzle);
    for (int axis = 0; axis < shape->rank; axis++)
        tiler_finish(&tiler, &arrangement, axis);
    return arrangement;
}

Layout layout_shared(const Bases *arrangement, int bit_count)
{
    return (Layout){.offsets = bases_invert(arrangement, bit_count)};
}

/* Adds to `chosen` those candidates that it does not span yet, until it has `count` bases. */
static void extend(Bases *chosen, const Bases *candidates, int count)
{
    for (int i = 0; i < candidates->count && chosen->count < count; i++)
        if (!bases_span(chosen, candidates->of[i]))
            bases_push(chosen, candidates->of[i]);
}

static uint32_t first_outside(const Bases *space, const Bases *candidates)
{
    for (int i = 0; i < candidates->count; i++)
        if (!bases_span(space, candidates->of[i]))
            return candidates->of[i];
    return 0;
}

/* The positions that are served together: a thread's `word`, across as many lanes as fill the banks. Filled
 * up to `row_bits` bases, so that both sides have the same number. */
static Bases served_together(const Layout *layout, const Bases *word, const Bases *all, int row_bits)
{
    Bases together = *word, lanes = bases_prefix(&layout->lanes, row_bits - word->count);
    extend(&together, &lanes, row_bits);
    extend(&together, all, row_bits);
    return together;
}

/* The offset's bits are, from the lowest: within a word, the bank, the row of banks. Two elements conflict
 * when they differ in the row alone, so the rows must span a complement of what each side is served together.
 * Two subspaces of equal dimension always have a common complement: if `a` escapes only the first and `b`
 * only the second, their sum escapes both. */
Layout layout_for_exchange(const Layout *from, const Layout *to, int bit_count, int element_bytes)
{
    int element_shift = log2_of((uint64_t)element_bytes);
    int row_bits = MIN(bit_count, log2_of(BANK_ROW_BYTES) - element_shift);
    Bases all = bases_of_bits((uint32_t)low_bits(bit_count)), word = {0};
    for (int i = 0; i < from->registers.count && element_bytes << word.count < VECTOR_BYTES; i++)
        if (bases_find(&to->registers, from->registers.of[i]) >= 0)
            bases_push(&word, from->registers.of[i]);
    extend(&word, &from->registers, log2_of(BANK_BYTES) - element_shift);
    extend(&word, &all, log2_of(BANK_BYTES) - element_shift);

    Bases writers = served_together(from, &word, &all, row_bits);
    Bases readers = served_together(to, &word, &all, row_bits);
    Bases arrangement = writers;
    while (arrangement.count < bit_count) {
        uint32_t a = first_outside(&arrangement, &all), b = first_outside(&readers, &all);
        uint32_t row = !bases_span(&readers, a) ? a : !bases_span(&arrangement, b) ? b : a ^ b;
        bases_push(&arrangement, row);
        bases_push(&readers, row);
    }
    return layout_shared(&arrangement, bit_count);
}

uint32_t layout_pad(const Layout *shared, uint32_t offset)
{
    uint32_t padded = offset;
    for (int i = 0; i < LAYOUT_MAX_PADDINGS && shared->paddings[i].interval != 0; i++)
        padded += offset / (uint32_t)shared->paddings[i].interval * (uint32_t)shared->paddings[i].amount;
    return padded;
}

uint32_t layout_span(const Layout *shared)
{
    uint32_t support = bases_support(&shared->offsets);
    return support == 0 ? 1 : layout_pad(shared, (uint32_t)low_bits(log2_of(support) + 1)) + 1;
}

int unpadded_bits(const Layout *shared)
{
    int bits = BASES_MAX;
    for (int i = 0; i < LAYOUT_MAX_PADDINGS && shared->paddings[i].interval != 0; i++)
        bits =
            MIN(bits, __builtin_ctz((unsigned)(shared->paddings[i].interval | shared->paddings[i].amount)));
    return bits;
}

uint32_t layout_toggled_bits(const Bases *offsets)
{
    Bases single = bases_of_bits(bases_support(offsets)), both = bases_concat(offsets, &single);
    uint32_t unreached = ~bases_redundant(&both) >> offsets->count;
    Bases toggled = bases_select(&single, unreached);
    return bases_support(&toggled);
}

Layout layout_offsets(const Layout *distributed, const Layout *shared)
{
    return layout_transform(distributed, &shared->offsets);
}

int layout_vector_bits(const Layout *layout, int limit_bits)
{
    Bases threads = layout_threads(layout);
    int bits = 0;
    for (; bits < limit_bits; bits++) {
        uint32_t step = 1U << bits;
        if (bases_find(&layout->registers, step) < 0 || bases_touching(&threads, step) != 0 ||
            !is_power_of_two(bases_touching(&layout->registers, step)))
            break;
    }
    return bits;
}

int layout_bank_conflicts(const Layout *distributed, const Layout *shared, int element_bits)
{
    Layout canonical = layout_canonical(distributed), offsets = layout_offsets(&canonical, shared);
    int element_shift = log2_of((uint64_t)MAX(element_bits, 8) / 8);
    int access_shift = element_shift + layout_vector_bits(&offsets, log2_of(VECTOR_BYTES) - element_shift);
    Bases lanes = bases_prefix(&offsets.lanes, LANE_BITS - MAX(0, access_shift - log2_of(BANK_BYTES)));
    Bases in_row = bases_of_bits((uint32_t)low_bits(log2_of(BANK_ROW_BYTES) - element_shift));
    Bases banks = bases_compose(&in_row, &lanes);
    return (1 << (bases_rank(&lanes) - bases_rank(&banks))) - 1;
}
