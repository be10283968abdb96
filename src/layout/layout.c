#include "layout/layout.h"

#include "base/bits.h"

#include <string.h>

LayoutShape layout_shape(int rank, const int *extents)
{
    LayoutShape shape = {.rank = rank};
    for (int axis = 0; axis < rank; axis++)
        shape.bits[axis] = (uint8_t)log2_of((uint64_t)extents[axis]);
    return shape;
}

int shape_bit_count(const LayoutShape *shape)
{
    return shape_axis_shift(shape, -1);
}

int shape_axis_shift(const LayoutShape *shape, int axis)
{
    int shift = 0;
    for (int inner = axis + 1; inner < shape->rank; inner++)
        shift += shape->bits[inner];
    return shift;
}

uint32_t shape_axis_mask(const LayoutShape *shape, int axis)
{
    return (uint32_t)low_bits(shape->bits[axis]) << shape_axis_shift(shape, axis);
}

int shape_coordinate(const LayoutShape *shape, uint32_t position, int axis)
{
    return (int)((position & shape_axis_mask(shape, axis)) >> shape_axis_shift(shape, axis));
}

static uint32_t position_on_axis(const LayoutShape *shape, int axis, int coordinate)
{
    return ((uint32_t)coordinate << shape_axis_shift(shape, axis)) & shape_axis_mask(shape, axis);
}

uint32_t shape_position(const LayoutShape *shape, const int *coordinates)
{
    uint32_t position = 0;
    for (int axis = 0; axis < shape->rank; axis++)
        position |= position_on_axis(shape, axis, coordinates[axis]);
    return position;
}

Bases shape_embedding(const LayoutShape *from, const LayoutShape *to)
{
    Bases map = {0};
    Tiler tiler = {.shape = *to};
    for (int axis = from->rank - 1; axis >= 0; axis--)
        tiler_add(&tiler, &map, axis, 1 << from->bits[axis]);
    return map;
}

Bases shape_permutation(const LayoutShape *shape, const int *order)
{
    Bases backwards = {0};
    Tiler tiler = {.shape = *shape};
    for (int axis = shape->rank - 1; axis >= 0; axis--)
        tiler_finish(&tiler, &backwards, order[axis]);
    return bases_invert(&backwards, backwards.count);
}

void tiler_add(Tiler *tiler, Bases *index, int axis, int count)
{
    for (; count > 1; count /= 2) {
        bool inside = tiler->used[axis] < tiler->shape.bits[axis];
        bases_push(index, inside ? position_on_axis(&tiler->shape, axis, 1 << tiler->used[axis]++) : 0);
    }
}

void tiler_finish(Tiler *tiler, Bases *index, int axis)
{
    tiler_add(tiler, index, axis, 1 << (tiler->shape.bits[axis] - tiler->used[axis]));
}

void bases_push_zeros(Bases *index, int count)
{
    for (; count > 1; count /= 2)
        bases_push(index, 0);
}

Layout layout_blocked(const LayoutShape *shape, const int *per_thread, const int *lanes, const int *warps,
                      const int *order)
{
    Layout layout = {0};
    Tiler tiler = {.shape = *shape};
    for (int i = 0; i < shape->rank; i++)
        tiler_add(&tiler, &layout.registers, order[i], per_thread[order[i]]);
    for (int i = 0; i < shape->rank; i++)
        tiler_add(&tiler, &layout.lanes, order[i], lanes[order[i]]);
    for (int i = 0; i < shape->rank; i++)
        tiler_add(&tiler, &layout.warps, order[i], warps[order[i]]);
    for (int i = 0; i < shape->rank; i++)
        tiler_finish(&tiler, &layout.registers, order[i]);
    return layout;
}

/* The warps along `copied_axis`, if that is an axis, hold copies. */
static void add_mma_warps(Tiler *tiler, Layout *layout, const MmaTiling *tiling, int copied_axis)
{
    int rank = tiler->shape.rank;
    for (int i = 0; i < rank; i++) {
        int axis = tiling->version == 3 ? i : rank - 1 - i;
        if (axis == copied_axis)
            bases_push_zeros(&layout->warps, tiling->warps[axis]);
        else
            tiler_add(tiler, &layout->warps, axis, tiling->warps[axis]);
    }
}

/* PTX ISA, "Matrix fragments for mma.m16n8k16" and "Register fragment for wgmma.mma_async". */
Layout layout_mma_accumulator(const LayoutShape *shape, const MmaTiling *tiling)
{
    int rows = shape->rank - 2, columns = shape->rank - 1;
    Layout layout = {0};
    Tiler tiler = {.shape = *shape};
    tiler_add(&tiler, &layout.registers, columns, 2);
    tiler_add(&tiler, &layout.lanes, columns, 4);
    tiler_add(&tiler, &layout.lanes, rows, 8);
    tiler_add(&tiler, &layout.registers, rows, 2);
    tiler_add(&tiler, &layout.registers, columns, tiling->instruction_columns / 8);
    add_mma_warps(&tiler, &layout, tiling, -1);
    for (int axis = columns; axis >= 0; axis--)
        tiler_finish(&tiler, &layout.registers, axis);
    return layout;
}

Layout layout_mma_operand(const LayoutShape *shape, const MmaTiling *tiling, int operand, int k_width)
{
    int inner = shape->rank - 1 - operand, outer = shape->rank - 2 + operand;
    Layout layout = {0};
    Tiler tiler = {.shape = *shape};
    tiler_add(&tiler, &layout.registers, inner, k_width);
    tiler_add(&tiler, &layout.lanes, inner, 4);
    tiler_add(&tiler, &layout.lanes, outer, 8);
    if (operand == 0)
        tiler_add(&tiler, &layout.registers, outer, 2);
    tiler_add(&tiler, &layout.registers, inner, 2);
    add_mma_warps(&tiler, &layout, tiling, inner);
    tiler_finish(&tiler, &layout.registers, inner);
    tiler_finish(&tiler, &layout.registers, outer);
    if (shape->rank == 3)
        tiler_finish(&tiler, &layout.registers, 0);
    return layout;
}

Layout layout_whole_in_thread(int bit_count, int warp_count)
{
    return (Layout){
        bases_of_bits((uint32_t)low_bits(bit_count)), {LANE_BITS}, {log2_of((uint64_t)warp_count)}};
}

static Layout transform_indices(const Layout *layout, const Bases *map)
{
    Layout result = *layout;
    result.registers = bases_compose(map, &layout->registers);
    result.lanes = bases_compose(map, &layout->lanes);
    result.warps = bases_compose(map, &layout->warps);
    result.blocks = bases_compose(map, &layout->blocks);
    return result;
}

Layout layout_transform(const Layout *layout, const Bases *map)
{
    Layout result = transform_indices(layout, map);
    if (layout_is_shared(layout)) {
        Bases inverse = bases_invert(map, layout->offsets.count);
        result.offsets = bases_compose(&layout->offsets, &inverse);
    }
    return result;
}

Layout layout_drop_bits(const Layout *layout, uint32_t mask)
{
    Bases projection = {0};
    for (int bit = 0, kept = 0; bit < BASES_MAX; bit++)
        bases_push(&projection, mask >> bit & 1 ? 0 : 1U << kept++);
    Layout result = transform_indices(layout, &projection);
    result.offsets = bases_select(&layout->offsets, ~mask);
    return result;
}

static void refill(Bases *index, const Bases *before, Bases *registers)
{
    for (int i = 0; i < index->count && registers->count > 0; i++)
        if (index->of[i] == 0 && before->of[i] != 0)
            index->of[i] = bases_remove(registers, 0);
}

Layout layout_drop_and_refill(const Layout *layout, uint32_t mask)
{
    Layout dropped = layout_drop_bits(layout, mask), result = layout_canonical(&dropped);
    refill(&result.lanes, &layout->lanes, &result.registers);
    refill(&result.warps, &layout->warps, &result.registers);
    return result;
}

Layout layout_insert_bits(const Layout *layout, uint32_t mask)
{
    Bases spread = bases_of_bits(~mask), added = bases_of_bits(mask);
    Layout result = transform_indices(layout, &spread);
    result.registers = bases_concat(&added, &result.registers);
    return result;
}

Layout layout_canonical(const Layout *layout)
{
    Layout result = *layout;
    Bases kept = bases_select(&layout->registers, ~bases_redundant(&layout->registers));
    result.registers = (Bases){0};
    for (int i = 0; i < kept.count; i++) {
        int place = 0;
        while (place < i && result.registers.of[place] < kept.of[i])
            place++;
        bases_insert(&result.registers, place, kept.of[i]);
    }
    return result;
}

bool layout_equal(const Layout *a, const Layout *b)
{
    return memcmp(a, b, sizeof *a) == 0;
}

Bases layout_threads(const Layout *layout)
{
    return bases_concat(&layout->lanes, &layout->warps);
}

static Bases indices_within_block(const Layout *layout)
{
    Bases threads = layout_threads(layout);
    return bases_concat(&layout->registers, &threads);
}

bool layout_is_plain(const Layout *layout)
{
    Bases all = indices_within_block(layout);
    uint32_t seen = 0;
    for (int i = 0; i < all.count; seen |= all.of[i++])
        if (all.of[i] & (seen | (all.of[i] - 1)))
            return false;
    return true;
}

int layout_bit_count(const Layout *layout)
{
    Bases all = indices_within_block(layout);
    return __builtin_popcount(bases_support(&all) | bases_support(&layout->blocks));
}

uint32_t layout_copy_bits(const Layout *layout)
{
    Bases all = indices_within_block(layout);
    return bases_redundant(&all) >> layout->registers.count;
}

bool layout_covers(const Layout *layout, int bit_count)
{
    Bases within = indices_within_block(layout), all = bases_concat(&within, &layout->blocks);
    return bases_support(&all) == low_bits(bit_count) && bases_rank(&all) == bit_count;
}

/* Whether each step of `to` differs from the same step of `from` by something that `near` reaches. */
static bool steps_stay_within(const Bases *near, const Bases *from, const Bases *to)
{
    Bases differences = {.count = to->count};
    for (int i = 0; i < to->count; i++)
        differences.of[i] = from->of[i] ^ to->of[i];
    return from->count == to->count && bases_span_all(near, &differences);
}

Reach layout_reach(const Layout *from, const Layout *to)
{
    const Bases *sources[] = {&from->registers, &from->lanes, &from->warps, &from->blocks};
    const Bases *targets[] = {&to->registers, &to->lanes, &to->warps, &to->blocks};
    Bases near = {0};
    for (Reach reach = REACH_THREAD; reach < REACH_CLUSTER; reach++) {
        near = bases_concat(&near, sources[reach]);
        bool enough = true;
        for (Reach level = REACH_THREAD; level <= REACH_CLUSTER; level++)
            enough &= level <= reach ? bases_span_all(&near, targets[level])
                                     : steps_stay_within(&near, sources[level], targets[level]);
        if (enough)
            return reach;
    }
    return REACH_CLUSTER;
}

static void print_bases(Text *text, const char *label, const Bases *bases)
{
    text_append(text, label);
    for (int i = 0; i < bases->count; i++)
        text_printf(text, " %u", bases->of[i]);
}

void layout_print(Text *text, const Layout *layout)
{
    if (layout_is_shared(layout)) {
        print_bases(text, "offsets", &layout->offsets);
    } else {
        print_bases(text, "registers", &layout->registers);
        print_bases(text, ", lanes", &layout->lanes);
        print_bases(text, ", warps", &layout->warps);
    }
    if (layout->blocks.count > 0)
        print_bases(text, ", blocks", &layout->blocks);
    for (int i = 0; i < LAYOUT_MAX_PADDINGS && layout->paddings[i].interval != 0; i++)
        text_printf(text, ", pad %d every %d", layout->paddings[i].amount, layout->paddings[i].interval);
}
