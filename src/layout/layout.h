/* Linear layouts: where each element of a tile lives, in threads' registers or in shared memory.
 *
 * An element's *position* is its index in row-major order. Extents are powers of two, so each axis is a field
 * of the position's bits, and a layout is a linear map over GF(2) (arXiv 2505.23819). Here is a tile of 16 x
 * 32, whose position is rrrr ccccc, with four neighbours in each thread, on two warps:
 *
 *     registers {1, 2, 256}    lanes {4, 8, 16, 32, 64}    warps {128}
 *
 * Register 5 of lane 9 of warp 1 holds position (1 ^ 256) ^ (4 ^ 32) ^ 128 = 421: row 13, column 5. A basis
 * of zero means that both halves hold copies. A layout knows no shape, so reshaping a tile leaves its layout
 * alone; reducing or broadcasting an axis drops or inserts a field, and transposing moves fields.
 *
 * A shared layout runs the other way, from positions to offsets, so that a window of a buffer is a layout
 * too. */
#ifndef TILEC_LAYOUT_LAYOUT_H
#define TILEC_LAYOUT_LAYOUT_H

#include "base/text.h"
#include "layout/bases.h"

enum { LANE_BITS = 5, WARP_SIZE = 1 << LANE_BITS, LAYOUT_MAX_RANK = 32, LAYOUT_MAX_PADDINGS = 4 };

/* After every `interval` elements, `amount` are skipped. Unused entries are zero. */
typedef struct Padding {
    int interval, amount;
} Padding;

/* No byte is left to chance: layouts are compared and hashed as memory. */
typedef struct Layout {
    Bases registers, lanes, warps; /* distributed: from each index to positions */
    Bases blocks;                  /* from the rank of a block in its cluster to positions */
    Bases offsets;                 /* shared: from positions to offsets, in elements, before padding */
    Padding paddings[LAYOUT_MAX_PADDINGS];
} Layout;

static inline bool layout_is_shared(const Layout *layout)
{
    return layout->lanes.count == 0;
}

static inline int layout_register_count(const Layout *layout)
{
    return 1 << layout->registers.count;
}

/* ---- Shapes ---- */

/* The logarithm of each extent. They add up to less than 32. */
typedef struct LayoutShape {
    int rank;
    uint8_t bits[LAYOUT_MAX_RANK];
} LayoutShape;

LayoutShape layout_shape(int rank, const int *extents);
int shape_bit_count(const LayoutShape *shape);

/* Where an axis's field starts in a position, and the field itself. */
int shape_axis_shift(const LayoutShape *shape, int axis);
uint32_t shape_axis_mask(const LayoutShape *shape, int axis);

int shape_coordinate(const LayoutShape *shape, uint32_t position, int axis);

/* A coordinate that lies outside the shape loses its high bits. */
uint32_t shape_position(const LayoutShape *shape, const int *coordinates);

/* Maps each position of `from` to the one with the same coordinates in `to`, which has the same rank. */
Bases shape_embedding(const LayoutShape *from, const LayoutShape *to);

/* Maps each position to its place after a transposition, whose axis i is the old axis `order[i]`. */
Bases shape_permutation(const LayoutShape *shape, const int *order);

/* ---- Building a layout for a shape ---- */

/* Hands out the bits of each axis, lowest first. Start one as `(Tiler){.shape = shape}`. */
typedef struct Tiler {
    LayoutShape shape;
    uint8_t used[LAYOUT_MAX_RANK];
} Tiler;

/* Makes `index` walk `count` steps along an axis. Past the end of the axis, it makes copies. */
void tiler_add(Tiler *tiler, Bases *index, int axis, int count);

/* Makes `index` walk whatever is left of an axis. */
void tiler_finish(Tiler *tiler, Bases *index, int axis);

/* Makes `count` copies. */
void bases_push_zeros(Bases *index, int count);

/* Each list has an entry for each axis; `order` names the axes, fastest first. */
Layout layout_blocked(const LayoutShape *shape, const int *per_thread, const int *lanes, const int *warps,
                      const int *order);

/* How the tensor cores' instructions cover a product, whose rows and columns are the last two axes. */
typedef struct MmaTiling {
    int version;             /* 2 for mma.sync, 3 for wgmma */
    int instruction_columns; /* the N of one instruction: 8 in version 2 */
    int warps[3];            /* along each axis */
} MmaTiling;

Layout layout_mma_accumulator(const LayoutShape *shape, const MmaTiling *tiling);

/* Operand 0 or 1 of that product, of its own `shape`, with `k_width` neighbours along K in each thread. */
Layout layout_mma_operand(const LayoutShape *shape, const MmaTiling *tiling, int operand, int k_width);

/* Every thread holds the whole tile. */
Layout layout_whole_in_thread(int bit_count, int warp_count);

/* ---- Deriving layouts ---- */

/* Sends every position through `map`, which must be one-to-one for a shared layout. */
Layout layout_transform(const Layout *layout, const Bases *map);

/* Removes the position bits in `mask` and closes the gaps: the layout of a reduction's result, of a
 * broadcast's operand, or of a window of a shared buffer. */
Layout layout_drop_bits(const Layout *layout, uint32_t mask);

/* The same for a distributed layout, but the threads that would be left with copies take over registers
 * instead, while there are any. */
Layout layout_drop_and_refill(const Layout *layout, uint32_t mask);

/* The reverse of dropping, for a distributed layout: `mask` names new position bits, which further registers
 * walk. */
Layout layout_insert_bits(const Layout *layout, uint32_t mask);

/* Drops registers that hold copies, and sorts the rest. Which register holds an element concerns nobody
 * outside its thread, so the IR keeps every layout in this form. */
Layout layout_canonical(const Layout *layout);

/* ---- Questions ---- */

bool layout_equal(const Layout *a, const Layout *b);

/* Whether each basis is one bit that no other has, or zero. All layouts but a few of Gluon's are. */
bool layout_is_plain(const Layout *layout);

/* How many bits the positions of a distributed layout have. */
int layout_bit_count(const Layout *layout);

/* From a thread's index in its block to the position in its first register. */
Bases layout_threads(const Layout *layout);

/* The bits of a thread's index that only make copies. The threads in which all are zero hold each element
 * once. */
uint32_t layout_copy_bits(const Layout *layout);

/* Whether a distributed layout holds every position of that many bits, and no other. */
bool layout_covers(const Layout *layout, int bit_count);

/* How far elements must travel to get from one distributed layout to another. */
typedef enum Reach { REACH_THREAD, REACH_WARP, REACH_BLOCK, REACH_CLUSTER } Reach;

Reach layout_reach(const Layout *from, const Layout *to);

/* Prints each basis as a position. */
void layout_print(Text *text, const Layout *layout);

#endif
