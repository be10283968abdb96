/* Fits a scheme to a shape. The cluster's blocks take their shares first. Within a share, a scheme that is
 * too small repeats in further registers, and one that is too large holds copies. */
#include "front/gluon/scheme.h"

#include "base/bits.h"

LayoutShape shape_bits(Site site, const Numbers *shape)
{
    int bit_count = 0;
    for (int axis = 0; axis < shape->count; axis++) {
        if (shape->of[axis] <= 0 || !is_power_of_two((uint64_t)shape->of[axis]))
            REFUSE(site, "a layout needs a shape of powers of two, but this is %s",
                   numbers_text(site.context, shape));
        bit_count += log2_of((uint64_t)shape->of[axis]);
    }
    if (bit_count > log2_of(MAX_TILE_ELEMENTS))
        REFUSE(site, "the shape %s has more than %d elements", numbers_text(site.context, shape),
               MAX_TILE_ELEMENTS);
    return layout_shape(shape->count, shape->of);
}

static Bases positions_of(const Vectors *vectors, const LayoutShape *shape)
{
    Bases bases = {0};
    for (int i = 0; i < vectors->count; i++)
        bases_push(&bases, shape_position(shape, vectors->of[i].of));
    return bases;
}

const Vectors *vectors_of_bases(Context *context, const Bases *bases, const LayoutShape *shape)
{
    Vectors vectors = {.count = bases->count};
    for (int i = 0; i < bases->count; i++) {
        vectors.of[i].count = shape->rank;
        for (int axis = 0; axis < shape->rank; axis++)
            vectors.of[i].of[axis] = shape_coordinate(shape, bases->of[i], axis);
    }
    return vectors_intern(context, &vectors);
}

/* ---- Clusters ---- */

const Vectors *scheme_cluster(Context *context, const Scheme *scheme)
{
    if (scheme->parent == NULL)
        return scheme->blocks;
    Vectors blocks = *scheme_cluster(context, scheme->parent);
    for (int i = 0; i < blocks.count; i++) {
        if (scheme->kind == SCHEME_SLICE)
            blocks.of[i] = numbers_without(blocks.of[i], scheme->axis);
        else
            blocks.of[i].of[scheme->rank - 1 - scheme->operand] = 0;
    }
    return vectors_intern(context, &blocks);
}

Numbers block_share(const Vectors *blocks, const Numbers *shape)
{
    Numbers share = *shape;
    for (int i = 0; i < blocks->count; i++)
        for (int axis = 0; axis < shape->count; axis++)
            if (blocks->of[i].of[axis] != 0 && blocks->of[i].of[axis] < shape->of[axis])
                share.of[axis] = MAX(share.of[axis] / 2, 1);
    return share;
}

typedef struct Cluster {
    LayoutShape share;
    Bases embedding; /* from positions in the first block's share to those in the whole */
    Bases blocks;
} Cluster;

static Cluster divide_among_blocks(Site site, const Scheme *scheme, const Numbers *shape)
{
    const Vectors *blocks = scheme_cluster(site.context, scheme);
    LayoutShape whole = shape_bits(site, shape);
    Numbers share = block_share(blocks, shape);
    Cluster cluster = {.share = shape_bits(site, &share)};
    cluster.embedding = shape_embedding(&cluster.share, &whole);
    for (int i = 0; i < blocks->count; i++) {
        Numbers corner = blocks->of[i];
        for (int axis = 0; axis < shape->count; axis++)
            corner.of[axis] =
                corner.of[axis] < shape->of[axis] / share.of[axis] ? corner.of[axis] * share.of[axis] : 0;
        bases_push(&cluster.blocks, shape_position(&whole, corner.of));
    }
    return cluster;
}

/* ---- Distributed schemes ---- */

static MmaTiling tiling_of(const Scheme *mma)
{
    int version = mma->version.of[0];
    const int *warps = mma->warp_counts.of;
    return (MmaTiling){version, version == 3 ? mma->instruction.of[1] : 8, {warps[0], warps[1], warps[2]}};
}

static Layout fit_share(const Scheme *scheme, const LayoutShape *share)
{
    const Scheme *base = scheme->kind == SCHEME_DOT_OPERAND ? scheme->parent : scheme;
    if (base->kind == SCHEME_MMA) {
        MmaTiling tiling = tiling_of(base);
        return base == scheme ? layout_mma_accumulator(share, &tiling)
                              : layout_mma_operand(share, &tiling, scheme->operand, scheme->k_width);
    }
    Numbers per_thread = base->per_thread;
    if (base != scheme) {
        int inner = scheme->rank - 1 - scheme->operand;
        per_thread.of[inner] = 1 << share->bits[inner];
    }
    return layout_blocked(share, per_thread.of, base->lane_counts.of, base->warp_counts.of, base->order.of);
}

static void repeat_along(Tiler *tiler, Bases *registers, const Numbers *basis)
{
    for (int axis = 0; axis < basis->count; axis++)
        if (basis->of[axis] != 0)
            tiler_finish(tiler, registers, axis);
}

/* It repeats along the axes in the order that its registers walk them, then the rest, last first. */
static Layout fit_linear(Site site, const Scheme *scheme, const LayoutShape *shape)
{
    LayoutShape own = shape_bits(site, &scheme->shape);
    Bases own_registers = positions_of(scheme->registers, &own);
    Layout layout = {.lanes = positions_of(scheme->lanes, shape),
                     .warps = positions_of(scheme->warps, shape),
                     .blocks = positions_of(scheme->blocks, shape)};
    for (int i = 0; i < own_registers.count; i++) {
        uint32_t position = shape_position(shape, scheme->registers->of[i].of);
        if (position != 0 || own_registers.of[i] == 0)
            bases_push(&layout.registers, position);
    }
    Tiler tiler = {.shape = *shape};
    for (int axis = 0; axis < shape->rank; axis++)
        tiler.used[axis] = MIN(own.bits[axis], shape->bits[axis]);
    for (int i = 0; i < scheme->registers->count; i++)
        repeat_along(&tiler, &layout.registers, &scheme->registers->of[i]);
    for (int axis = shape->rank - 1; axis >= 0; axis--)
        tiler_finish(&tiler, &layout.registers, axis);
    return layout;
}

static Layout fit_distributed(Site site, const Scheme *scheme, const Numbers *shape)
{
    if (scheme->kind == SCHEME_SLICE) {
        Numbers unsliced = numbers_with(*shape, scheme->axis, 1);
        Layout layout = fit_distributed(site, scheme->parent, &unsliced);
        layout.registers = bases_select(&layout.registers, bases_touching(&layout.registers, UINT32_MAX));
        return layout;
    }
    if (scheme->kind == SCHEME_LINEAR) {
        LayoutShape bits = shape_bits(site, shape);
        return fit_linear(site, scheme, &bits);
    }
    Cluster cluster = divide_among_blocks(site, scheme, shape);
    Layout in_share = fit_share(scheme, &cluster.share);
    Layout layout = layout_transform(&in_share, &cluster.embedding);
    layout.blocks = cluster.blocks;
    return layout;
}

static void require_rank(Site site, const Scheme *scheme, const Numbers *shape)
{
    if (scheme->rank != shape->count)
        REFUSE(site, "the shape %s has rank %d, but its layout has rank %d: %s",
               numbers_text(site.context, shape), shape->count, scheme->rank,
               scheme_text(site.context, scheme));
}

Layout scheme_fit(Site site, const Scheme *scheme, const Numbers *shape)
{
    require_rank(site, scheme, shape);
    LayoutShape bits = shape_bits(site, shape);
    Layout layout = fit_distributed(site, scheme, shape);
    if (layout.lanes.count != LANE_BITS)
        REFUSE(site, "a warp has %d threads, but this layout has %lld: %s", WARP_SIZE,
               1LL << layout.lanes.count, scheme_text(site.context, scheme));
    if (layout.registers.count + LANE_BITS + layout.warps.count + layout.blocks.count >= BASES_MAX - 1)
        REFUSE(site, "this layout has more registers and threads than any GPU: %s",
               scheme_text(site.context, scheme));
    if (!layout_covers(&layout, shape_bit_count(&bits)))
        REFUSE(site, "this layout does not hold every element of the shape %s: %s",
               numbers_text(site.context, shape), scheme_text(site.context, scheme));
    return layout;
}

const Scheme *scheme_of_layout(Site site, const Layout *layout, const Numbers *shape)
{
    LayoutShape bits = shape_bits(site, shape);
    return scheme_make(site, (Scheme){.kind = SCHEME_LINEAR,
                                      .registers = vectors_of_bases(site.context, &layout->registers, &bits),
                                      .lanes = vectors_of_bases(site.context, &layout->lanes, &bits),
                                      .warps = vectors_of_bases(site.context, &layout->warps, &bits),
                                      .blocks = vectors_of_bases(site.context, &layout->blocks, &bits),
                                      .shape = *shape});
}

/* ---- Shared schemes ---- */

static Bases arrange_tensor_core(Site site, const Scheme *scheme, const LayoutShape *share)
{
    int columns = share->bits[scheme->transposed ? 0 : share->rank - 1];
    int row_bytes = (scheme->element_bits / 8 << columns) * (scheme->fp4_padded ? 2 : 1);
    if (scheme->swizzle_bytes > 0 &&
        (row_bytes < scheme->swizzle_bytes || shape_bit_count(share) - columns < 3))
        REFUSE(site,
               "a swizzle of %d bytes needs at least 8 rows of that many bytes, but there are %d rows of %d",
               scheme->swizzle_bytes, 1 << (shape_bit_count(share) - columns), row_bytes);
    return arrange_for_tensor_cores(share, (TensorCoreSwizzle){scheme->swizzle_bytes, scheme->element_bits,
                                                               scheme->transposed, scheme->fp4_padded});
}

static Arrangement arrange_as_listed(Site site, const Scheme *scheme, const Numbers *shape)
{
    LayoutShape bits = shape_bits(site, shape);
    Arrangement arrangement = {positions_of(scheme->offsets, &bits), positions_of(scheme->blocks, &bits)};
    if (vectors_of_bases(site.context, &arrangement.offsets, &bits) != scheme->offsets ||
        (scheme->kind == SCHEME_PADDED && !numbers_equal(&scheme->shape, shape)))
        REFUSE(site, "this layout is for another shape than %s: %s", numbers_text(site.context, shape),
               scheme_text(site.context, scheme));
    return arrangement;
}

Arrangement scheme_arrange(Site site, const Scheme *scheme, const Numbers *shape)
{
    require_rank(site, scheme, shape);
    LayoutShape bits = shape_bits(site, shape);
    Arrangement arrangement;
    if (scheme->kind == SCHEME_PADDED || scheme->kind == SCHEME_SHARED_LINEAR) {
        arrangement = arrange_as_listed(site, scheme, shape);
    } else {
        Cluster cluster = divide_among_blocks(site, scheme, shape);
        Bases in_share = scheme->kind == SCHEME_TENSOR_CORE
                             ? arrange_tensor_core(site, scheme, &cluster.share)
                             : arrange_swizzled(&cluster.share, scheme->vector, scheme->per_phase,
                                                scheme->phases, scheme->order.of);
        arrangement = (Arrangement){bases_compose(&cluster.embedding, &in_share), cluster.blocks};
    }
    Bases all = bases_concat(&arrangement.offsets, &arrangement.blocks);
    if (bases_rank(&all) != shape_bit_count(&bits) ||
        (bases_redundant(&all) & bases_touching(&all, UINT32_MAX)) != 0)
        REFUSE(site, "this layout does not give each element of the shape %s one place: %s",
               numbers_text(site.context, shape), scheme_text(site.context, scheme));
    return arrangement;
}

const Scheme *scheme_of_arrangement(Site site, const Arrangement *arrangement, const Numbers *shape)
{
    LayoutShape bits = shape_bits(site, shape);
    Bases offsets = arrangement->offsets;
    if (offsets.count == 0)
        bases_push(&offsets, 0); /* the rank is read from a basis */
    return scheme_make(site, (Scheme){.kind = SCHEME_SHARED_LINEAR,
                                      .offsets = vectors_of_bases(site.context, &offsets, &bits),
                                      .blocks = vectors_of_bases(site.context, &arrangement->blocks, &bits),
                                      .alignment = VECTOR_BYTES});
}

Layout scheme_layout(Site site, const Scheme *scheme, const Numbers *shape)
{
    if (scheme_is_distributed(scheme)) {
        Layout layout = scheme_fit(site, scheme, shape);
        layout.registers = bases_concat(&layout.registers, &layout.blocks);
        layout.blocks = (Bases){0};
        return layout_canonical(&layout);
    }
    Arrangement arrangement = scheme_arrange(site, scheme, shape);
    if (scheme->kind == SCHEME_TENSOR_CORE) { /* as one whole, so that TMA and wgmma know it */
        LayoutShape whole = shape_bits(site, shape);
        arrangement = (Arrangement){arrange_tensor_core(site, scheme, &whole)};
    }
    Bases shares = bases_select(&arrangement.blocks, bases_touching(&arrangement.blocks, UINT32_MAX));
    Bases offsets = bases_concat(&arrangement.offsets, &shares);
    Layout layout = layout_shared(&offsets, bases_rank(&offsets));
    int64_t unpadded = (int64_t)1 << offsets.count, span = unpadded;
    for (int i = 0; i < scheme->paddings->count; i++) {
        layout.paddings[i] = (Padding){scheme->paddings->of[i].of[0], scheme->paddings->of[i].of[1]};
        span += unpadded / layout.paddings[i].interval * layout.paddings[i].amount;
    }
    if (span > 4 * MAX_TILE_ELEMENTS)
        REFUSE(site, "no shared memory holds the %lld elements that this layout spans: %s", (long long)span,
               scheme_text(site.context, scheme));
    return layout;
}
