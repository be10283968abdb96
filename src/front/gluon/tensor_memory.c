/* Which registers a load from Blackwell's tensor memory fills. tilec runs no such load; this is a pure
 * function that programs call, also on the host, to choose layouts.
 *
 * Tensor memory has 128 rows of 32-bit columns. A tile's positions are first laid over the 7 bits of the row
 * and the bits of the column. The instruction then claims some of those bits for its lanes and registers, and
 * the warps and further registers walk the rest. */
#include "front/gluon/scheme.h"

#include "base/bits.h"

#include <string.h>

typedef struct Memory {
    Bases rows, columns;
} Memory;

/* A letter and a digit name one bit: "r3" is bit 3 of the row, "c0" bit 0 of the column. */
typedef struct Variant {
    const char *name, *registers, *lanes;
    int column_count; /* how many column bits the two lists name */
} Variant;

static const Variant variants[] = {
    {"32x32b", "", "r0r1r2r3r4", 0},      {"32x32b_splitn", "", "r0r1r2r3r4", 0},
    {"16x64b", "", "r3c0r0r1r2", 1},      {"16x128b", "r3", "c0c1r0r1r2", 2},
    {"16x256b", "c0r3", "c1c2r0r1r2", 3},
};

enum { HALF_ROW_BIT = 4, WARP_ROW_BIT = 5, MAX_CLUSTER_SIZE = 16 };

static noreturn void refuse_access(Site site, const TensorMemoryAccess *access, const char *reason)
{
    REFUSE(site, "TMEM layout '%s' unsupported for shape %s, layout %s and num_warps %d: %s", access->variant,
           numbers_text(site.context, &access->shape), scheme_text(site.context, access->memory),
           access->warp_count, reason);
}

static Memory lay_out(Site site, const TensorMemoryAccess *access, const Numbers *share)
{
    const Scheme *scheme = access->memory;
    Memory memory = {0};
    Tiler tiler = {.shape = shape_bits(site, share)};
    if (scheme->kind == SCHEME_TENSOR_MEMORY_SCALES) {
        if (access->element_bits != 8)
            refuse_access(site, access, "scales have 8 bits");
        tiler_add(&tiler, &memory.rows, 0, 32);
        bases_push_zeros(&memory.rows, 4);
        tiler_add(&tiler, &memory.columns, 1, 4);
    } else {
        int rows = scheme->shape.of[0], columns = scheme->shape.of[1];
        if ((rows != 64 && rows != 128) || (rows == 64 && scheme->two_blocks))
            refuse_access(site, access, "a block must have 128 rows, or 64 without two_ctas");
        if (share->of[0] < rows || share->of[1] < columns ||
            access->element_bits * scheme->column_stride > 32)
            refuse_access(site, access, "the shape must hold a block, and a column at most 32 bits");
        bases_push_zeros(&memory.columns, scheme->column_stride);
        tiler_add(&tiler, &memory.rows, 0, rows);
        tiler_add(&tiler, &memory.columns, 1, columns);
        if (rows == 64) {
            tiler_add(&tiler, &memory.rows, share->of[0] > rows ? 0 : 1, 2);
            bases_insert(&memory.rows, HALF_ROW_BIT, bases_remove(&memory.rows, memory.rows.count - 1));
        }
    }
    if (scheme->kind == SCHEME_TENSOR_MEMORY_SCALES)
        tiler_add(&tiler, &memory.columns, 0, 2);
    tiler_finish(&tiler, &memory.columns, 0);
    tiler_finish(&tiler, &memory.columns, 1);
    return memory;
}

static void claim(Site site, const TensorMemoryAccess *access, const Memory *memory, const char *bits,
                  Bases *index)
{
    for (; *bits != '\0'; bits += 2) {
        int bit = bits[1] - '0';
        uint32_t basis = (bits[0] == 'r' ? &memory->rows : &memory->columns)->of[bit];
        if (basis == 0 && !(bits[0] == 'r' && bit == HALF_ROW_BIT))
            refuse_access(site, access, "the tile is too small for the instruction");
        bases_push(index, basis);
    }
}

static Layout distribute(Site site, const TensorMemoryAccess *access, const Variant *variant, Memory memory)
{
    Layout layout = {0};
    bool is_unpacked = access->element_bits == 16 && access->memory->column_stride == 2;
    int packed_bits = log2_of(32 / (uint64_t)access->element_bits) + is_unpacked;
    for (int i = 0; i < packed_bits && memory.columns.count > 0; i++) {
        uint32_t basis = bases_remove(&memory.columns, 0);
        if (basis != 0)
            bases_push(&layout.registers, basis);
    }
    claim(site, access, &memory, variant->registers, &layout.registers);
    claim(site, access, &memory, variant->lanes, &layout.lanes);
    Bases columns = bases_select(&memory.columns, UINT32_MAX << variant->column_count);

    /* An instruction of 16 rows leaves the other 16 to more warps, or to a second run. */
    bool has_16_rows = variant->column_count > 0;
    uint32_t other_rows = has_16_rows ? memory.rows.of[HALF_ROW_BIT] : 0;
    layout.warps = bases_select(&memory.rows, 3U << WARP_ROW_BIT);
    if (other_rows != 0 && access->warp_count > 4)
        bases_push(&layout.warps, other_rows);
    int warp_bits = log2_of((uint64_t)access->warp_count);
    int first_for_warps = MAX(columns.count - (warp_bits - layout.warps.count), 0);
    while (layout.warps.count < warp_bits)
        bases_push(&layout.warps,
                   columns.count > first_for_warps ? bases_remove(&columns, first_for_warps) : 0);
    if (!has_16_rows && layout.lanes.of[HALF_ROW_BIT] == 0 && columns.count > 0)
        layout.lanes.of[HALF_ROW_BIT] = bases_remove(&columns, columns.count - 1);
    layout.registers = bases_concat(&layout.registers, &columns);
    if (other_rows != 0 && access->warp_count == 4)
        bases_push(&layout.registers, other_rows);
    return layout;
}

/* Makes the last register bit choose between the left and the right half of the tile. */
static void split_columns_last(Site site, const TensorMemoryAccess *access, Layout *layout)
{
    uint32_t half = (uint32_t)access->shape.of[1] / 2;
    Bases *registers = &layout->registers;
    if (registers->count == 0) {
        if (layout->lanes.of[LANE_BITS - 1] != half)
            refuse_access(site, access, "the last lane basis does not halve the columns");
        bases_push(registers, half);
        layout->lanes.of[LANE_BITS - 1] = 0;
    }
    uint32_t *last = &registers->of[registers->count - 1];
    if (*last == half)
        return;
    if (access->element_bits << registers->count <= 32)
        refuse_access(site, access, "each thread must hold more than one register to split it");
    Bases *holder = bases_find(&layout->lanes, half) >= 0 ? &layout->lanes : &layout->warps;
    int index = bases_find(holder, half);
    if (index < 0)
        refuse_access(site, access, "no lane or warp basis halves the columns");
    holder->of[index] = *last;
    *last = half;
}

static const Variant *find_variant(Site site, const TensorMemoryAccess *access)
{
    for (size_t i = 0; i < COUNT_OF(variants); i++)
        if (strcmp(variants[i].name, access->variant) == 0)
            return &variants[i];
    REFUSE(site, "instr_variant must be 32x32b, 32x32b_splitn, 16x64b, 16x128b or 16x256b, but is '%s'",
           access->variant);
}

const Scheme *tensor_memory_registers(Site site, const TensorMemoryAccess *access)
{
    const Variant *variant = find_variant(site, access);
    if (access->warp_count < 4 || !is_power_of_two((uint64_t)access->warp_count))
        REFUSE(site, "num_warps must be a power of two and at least 4, but is %d", access->warp_count);
    if (access->shape.count != 2 || access->element_bits < 8 || access->element_bits > 32)
        refuse_access(site, access, "tensor memory holds matrices of 8, 16 or 32 bits");
    for (int i = 0; i < access->blocks->count; i++)
        if (access->blocks->of[i].count != 2 ||
            (unsigned)(access->blocks->of[i].of[0] | access->blocks->of[i].of[1]) >= MAX_CLUSTER_SIZE)
            REFUSE(site, "each basis of cga_layout must be two numbers from 0 to %d", MAX_CLUSTER_SIZE - 1);

    Numbers share = block_share(access->blocks, &access->shape);
    LayoutShape whole = shape_bits(site, &access->shape), part = shape_bits(site, &share);
    const Numbers *split = &access->memory->block_split;
    for (int axis = 0; axis < 2; axis++)
        if (access->shape.of[axis] / share.of[axis] != (split->count > 0 ? split->of[axis] : 1))
            refuse_access(site, access, "cga_layout disagrees with cta_split_num");

    Layout in_share = distribute(site, access, variant, lay_out(site, access, &share));
    Bases embedding = shape_embedding(&part, &whole);
    Layout layout = layout_transform(&in_share, &embedding);
    for (int i = 0; i < access->blocks->count; i++) {
        const int *block = access->blocks->of[i].of;
        bases_push(&layout.blocks,
                   shape_position(&whole, (int[]){block[0] * share.of[0], block[1] * share.of[1]}));
    }
    if (strcmp(variant->name, "32x32b_splitn") == 0)
        split_columns_last(site, access, &layout);
    return scheme_of_layout(site, &layout, &access->shape);
}
