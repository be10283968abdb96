/* The layout of the result of each operation that changes a shape. None of them moves data, so the bases
 * follow from the operand's. The work here is in finding the class, since programs can see it: a result keeps
 * its operand's class where that class can say the same thing, and is otherwise linear. */
#include "front/gluon/scheme.h"

#include "base/bits.h"

const Scheme *scheme_sliced(Site site, const Scheme *scheme, int axis)
{
    if (scheme_is_open(scheme))
        return scheme;
    return scheme_make(site, (Scheme){.kind = SCHEME_SLICE, .axis = axis, .parent = scheme});
}

bool schemes_are_alike(Site site, const Scheme *a, const Scheme *b, const Numbers *shape)
{
    if (scheme_is_open(a) || scheme_is_open(b))
        return a == b;
    Layout first = scheme_fit(site, a, shape), second = scheme_fit(site, b, shape);
    return bases_equal(&first.lanes, &second.lanes) && bases_equal(&first.warps, &second.warps) &&
           bases_equal(&first.blocks, &second.blocks);
}

static bool same_arrangement(Site site, const Scheme *scheme, const Numbers *shape, const Arrangement *wanted)
{
    Arrangement arrangement = scheme_arrange(site, scheme, shape);
    return bases_equal(&arrangement.offsets, &wanted->offsets) &&
           bases_equal(&arrangement.blocks, &wanted->blocks);
}

/* A shared scheme with these bases: padded if `like` is, and otherwise linear. */
static const Scheme *listed_like(Site site, const Scheme *like, const Arrangement *arrangement,
                                 const Numbers *shape)
{
    Scheme listed = *scheme_of_arrangement(site, arrangement, shape);
    if (like->kind == SCHEME_PADDED)
        listed = (Scheme){.kind = SCHEME_PADDED,
                          .paddings = like->paddings,
                          .offsets = listed.offsets,
                          .blocks = listed.blocks,
                          .shape = *shape};
    else if (like->kind == SCHEME_SHARED_LINEAR)
        listed.alignment = like->alignment;
    else if (like->kind == SCHEME_TENSOR_CORE)
        listed.alignment = MAX(BANK_ROW_BYTES, 8 * like->swizzle_bytes);
    return scheme_make(site, listed);
}

/* ---- Permuting ---- */

/* For the classes that have a list for each axis, or a flag. */
static const Scheme *with_fields_permuted(Site site, const Scheme *scheme, const Numbers *order)
{
    Scheme fields = *scheme;
    Numbers places = order_inverse(order);
    if (scheme->kind == SCHEME_BLOCKED) {
        fields.per_thread = numbers_permuted(&scheme->per_thread, order);
        fields.lane_counts = numbers_permuted(&scheme->lane_counts, order);
        fields.warp_counts = numbers_permuted(&scheme->warp_counts, order);
    }
    fields.order = numbers_permuted(&places, &scheme->order);
    fields.transposed = scheme->kind == SCHEME_TENSOR_CORE && !scheme->transposed;
    Vectors blocks = *scheme->blocks;
    for (int i = 0; i < blocks.count; i++)
        blocks.of[i] = numbers_permuted(&blocks.of[i], order);
    fields.blocks = vectors_intern(site.context, &blocks);
    return scheme_make(site, fields);
}

const Scheme *scheme_permuted(Site site, const Scheme *scheme, const Numbers *shape, const Numbers *order)
{
    bool moves = false;
    for (int axis = 0; axis < order->count; axis++)
        moves |= order->of[axis] != axis;
    if (!moves || scheme_is_open(scheme))
        return scheme;
    if (scheme->kind == SCHEME_BLOCKED || scheme->kind == SCHEME_SWIZZLED)
        return with_fields_permuted(site, scheme, order);

    LayoutShape bits = shape_bits(site, shape);
    Bases map = shape_permutation(&bits, order->of);
    Numbers new_shape = numbers_permuted(shape, order);
    if (scheme_is_distributed(scheme)) {
        Layout layout = scheme_fit(site, scheme, shape), moved = layout_transform(&layout, &map);
        return scheme_of_layout(site, &moved, &new_shape);
    }
    Arrangement before = scheme_arrange(site, scheme, shape);
    Arrangement moved = {bases_compose(&map, &before.offsets), bases_compose(&map, &before.blocks)};
    if (scheme->kind == SCHEME_TENSOR_CORE && scheme->rank == 2) {
        const Scheme *flipped = with_fields_permuted(site, scheme, order);
        if (same_arrangement(site, flipped, &new_shape, &moved))
            return flipped;
    }
    return listed_like(site, scheme, &moved, &new_shape);
}

/* ---- Reshaping ---- */

static int product(const Numbers *numbers, int begin, int end)
{
    int total = 1;
    for (int i = begin; i < end; i++)
        total *= numbers->of[i];
    return total;
}

/* Deals `amount` to the axes [begin, end), innermost first, as `room` allows. The outermost takes the
 * rest. */
static void deal(Numbers *counts, Numbers *room, int begin, int end, int amount)
{
    for (int axis = end - 1; axis >= begin; axis--) {
        counts->of[axis] = axis == begin ? amount : MIN(amount, room->of[axis]);
        room->of[axis] = MAX(room->of[axis] / counts->of[axis], 1);
        amount /= counts->of[axis];
    }
}

/* What Triton gives a tile that nothing else constrains. */
static const Scheme *default_blocked(Site site, const Numbers *shape, int warp_count)
{
    int rank = shape->count;
    Scheme fields = {.kind = SCHEME_BLOCKED};
    fields.per_thread.count = fields.lane_counts.count = fields.warp_counts.count = fields.order.count = rank;
    Numbers room = *shape;
    deal(&fields.per_thread, &room, 0, rank, 1);
    deal(&fields.lane_counts, &room, 0, rank, WARP_SIZE);
    deal(&fields.warp_counts, &room, 0, rank, warp_count);
    for (int i = 0; i < rank; i++)
        fields.order.of[i] = rank - 1 - i;
    return scheme_make(site, fields);
}

/* Cuts both shapes into runs of axes with equal products, and deals each run's sizes to its new axes. Whether
 * that says the same as the old scheme did is for the caller to check. */
static const Scheme *blocked_by_runs(Site site, const Scheme *scheme, const Numbers *shape,
                                     const Numbers *new_shape)
{
    int rank = new_shape->count, old_run[MAX_RANK], new_run[MAX_RANK], run = 0;
    Scheme fields = {.kind = SCHEME_BLOCKED};
    fields.per_thread.count = fields.lane_counts.count = fields.warp_counts.count = rank;
    Numbers room = *new_shape;
    for (int old_begin = 0, begin = 0; begin < rank; run++) {
        int old_end = old_begin + 1, end = begin + 1;
        while (product(shape, old_begin, old_end) != product(new_shape, begin, end))
            product(shape, old_begin, old_end) < product(new_shape, begin, end) ? old_end++ : end++;
        /* Axes of extent 1 join the run before them. */
        while (old_end < shape->count && shape->of[old_end] == 1)
            old_end++;
        while (end < rank && new_shape->of[end] == 1)
            end++;
        deal(&fields.per_thread, &room, begin, end, product(&scheme->per_thread, old_begin, old_end));
        deal(&fields.lane_counts, &room, begin, end, product(&scheme->lane_counts, old_begin, old_end));
        deal(&fields.warp_counts, &room, begin, end, product(&scheme->warp_counts, old_begin, old_end));
        while (old_begin < old_end)
            old_run[old_begin++] = run;
        while (begin < end)
            new_run[begin++] = run;
    }
    for (int i = 0, dealt = 0; i < shape->count; i++) {
        run = old_run[scheme->order.of[i]];
        for (int axis = rank - 1; axis >= 0 && (dealt >> run & 1) == 0; axis--)
            if (new_run[axis] == run)
                fields.order = numbers_with(fields.order, fields.order.count, axis);
        dealt |= 1 << run;
    }
    return scheme_make(site, fields);
}

static const Scheme *reshape_distributed(Site site, const Scheme *scheme, const Numbers *shape,
                                         const Numbers *new_shape)
{
    Layout layout = scheme_fit(site, scheme, shape);
    if (scheme->kind == SCHEME_BLOCKED && numbers_equal(shape, new_shape))
        return scheme;
    if (scheme->kind == SCHEME_BLOCKED && scheme->blocks->count == 0) {
        int warp_count = 1 << layout.warps.count;
        if (scheme == default_blocked(site, shape, warp_count))
            return default_blocked(site, new_shape, warp_count);
        const Scheme *blocked = blocked_by_runs(site, scheme, shape, new_shape);
        Layout candidate = scheme_fit(site, blocked, new_shape);
        if (layout_equal(&candidate, &layout))
            return blocked;
    }
    return scheme_of_layout(site, &layout, new_shape);
}

const Scheme *scheme_reshaped(Site site, const Scheme *scheme, const Numbers *shape, const Numbers *new_shape)
{
    if (scheme_is_open(scheme))
        return scheme;
    if (scheme_is_distributed(scheme))
        return reshape_distributed(site, scheme, shape, new_shape);
    Arrangement arrangement = scheme_arrange(site, scheme, shape);
    if (scheme->kind == SCHEME_TENSOR_CORE && scheme->blocks->count == 0 &&
        shape->of[scheme->transposed ? 0 : shape->count - 1] ==
            new_shape->of[scheme->transposed ? 0 : new_shape->count - 1]) {
        Scheme fields = *scheme;
        fields.rank = new_shape->count;
        const Scheme *candidate = scheme_make(site, fields);
        if (same_arrangement(site, candidate, new_shape, &arrangement))
            return candidate;
    }
    return listed_like(site, scheme, &arrangement, new_shape);
}

/* ---- Pairs of elements ---- */

/* The linear scheme of a tile with one more position bit, which its first register walks. */
static const Scheme *with_first_register(Site site, const Layout *layout, uint32_t bit,
                                         const Numbers *new_shape)
{
    Layout wider = layout_insert_bits(layout, bit);
    bases_remove(&wider.registers, bases_find(&wider.registers, bit));
    bases_insert(&wider.registers, 0, bit);
    return scheme_of_layout(site, &wider, new_shape);
}

static bool pairs_lie_in_threads(Site site, const Scheme *scheme, const Numbers *shape)
{
    Layout layout = scheme_fit(site, scheme, shape);
    Bases threads = layout_threads(&layout);
    return ((bases_support(&threads) | bases_support(&layout.blocks)) & 1) == 0;
}

const Scheme *scheme_joined(Site site, const Scheme *scheme, const Numbers *shape)
{
    int rank = shape->count;
    Numbers new_shape = numbers_with(*shape, rank, 2);
    if (scheme_is_open(scheme))
        return scheme;
    if (scheme->kind == SCHEME_SLICE && scheme->axis == rank &&
        pairs_lie_in_threads(site, scheme->parent, &new_shape)) {
        /* A slice has no copies in its registers, so it cannot go back to a parent that has. */
        Layout parent = scheme_fit(site, scheme->parent, &new_shape);
        if (bases_find(&parent.registers, 0) < 0)
            return scheme->parent;
    }
    if (scheme->kind != SCHEME_BLOCKED) {
        Layout layout = scheme_fit(site, scheme, shape);
        return with_first_register(site, &layout, 1, &new_shape);
    }
    Vectors blocks = *scheme->blocks;
    for (int i = 0; i < blocks.count; i++)
        blocks.of[i] = numbers_with(blocks.of[i], rank, 0);
    return scheme_make(site, (Scheme){.kind = SCHEME_BLOCKED,
                                      .per_thread = numbers_with(scheme->per_thread, rank, 2),
                                      .lane_counts = numbers_with(scheme->lane_counts, rank, 1),
                                      .warp_counts = numbers_with(scheme->warp_counts, rank, 1),
                                      .order = numbers_with(scheme->order, 0, rank),
                                      .blocks = vectors_intern(site.context, &blocks)});
}

const Scheme *scheme_split(Site site, const Scheme *scheme, const Numbers *shape)
{
    if (!scheme_is_open(scheme) && !pairs_lie_in_threads(site, scheme, shape))
        REFUSE(site,
               "split needs each thread to hold both elements of the last dimension, but the layout is %s",
               scheme_text(site.context, scheme));
    return scheme_sliced(site, scheme, shape->count - 1);
}

/* The first axis in a blocked scheme's order along which a thread holds neighbours, or else the first. */
static int fastest_axis(const Scheme *blocked)
{
    for (int i = 0; i < blocked->rank; i++)
        if (blocked->per_thread.of[blocked->order.of[i]] > 1)
            return blocked->order.of[i];
    return blocked->order.of[0];
}

const Scheme *scheme_unpacked(Site site, const Scheme *scheme, const Numbers *shape, int axis)
{
    if (scheme_is_open(scheme))
        return scheme;
    Scheme fields = *scheme;
    if (scheme->kind == SCHEME_BLOCKED && fastest_axis(scheme) == axis) {
        fields.per_thread.of[axis] *= 2;
        return scheme_make(site, fields);
    }
    if (scheme->kind == SCHEME_DOT_OPERAND && scheme->k_width > 0 &&
        axis == scheme->rank - 1 - scheme->operand) {
        fields.k_width *= 2;
        return scheme_make(site, fields);
    }
    Layout layout = scheme_fit(site, scheme, shape);
    LayoutShape bits = shape_bits(site, shape);
    Numbers new_shape = *shape;
    new_shape.of[axis] *= 2;
    return with_first_register(site, &layout, 1U << shape_axis_shift(&bits, axis), &new_shape);
}

int default_swizzle_bytes(const Numbers *share, int element_bits, bool transposed, bool fp4_padded)
{
    int axis = transposed ? 0 : share->count - 1;
    int row_bytes = share->of[axis] * (fp4_padded ? 2 : 1) * element_bits / 8;
    if (row_bytes < 32 || product(share, 0, share->count) / share->of[axis] < 8)
        return 0;
    return MIN(row_bytes, BANK_ROW_BYTES);
}
