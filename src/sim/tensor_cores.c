/* mma.sync and wgmma. In both, a warp multiplies 16 rows of A by B over 32 bytes of K.
 *
 * Call a lane 4g + t. Its word i of A has row g + 8 (i % 2), from byte 16 (i / 2) + 4t of K. Its word i of B
 * has column g, from byte 16i + 4t. Its sum j has row g + 8 (j / 2 % 2) and column 8 (j / 4) + 2t + j % 2.
 *
 * Products are summed in float32 with rounding, where the hardware truncates: the last bits can differ. */
#include "base/bits.h"
#include "ir/hardware.h"
#include "sim/machine.h"

#include <math.h>
#include <string.h>

enum { PIECE_BYTES = 16 };

/* An operand: for each place along K, every row of A or column of B. */
typedef struct Panel {
    float at[K_BYTES][MOST_COLUMNS];
} Panel;

/* Quicker than `bits_to_double`, and reads f32 as the tensor cores do. */
static float number_of(DType dtype, const unsigned char *bytes)
{
    uint32_t bits = 0;
    memcpy(&bits, bytes, (size_t)dtype_bytes(dtype));
    if (dtype == DTYPE_F32)
        return as_float(bits & ~0x1FFFU);
    if (dtype == DTYPE_BF16)
        return as_float(bits << 16);
    if (dtype == DTYPE_F16 && (bits & 0x7C00) != 0x7C00 && (bits & 0x7C00) != 0)
        return as_float((bits & 0x8000) << 16 | (((bits & 0x7FFF) << 13) + (112U << 23)));
    return (float)bits_to_double(dtype, bits);
}

/* Takes the elements in `size` bytes, which run along K unless `across`. */
static void fill_panel(Panel *panel, DType dtype, const void *bytes, int size, int line, int k, bool across)
{
    int element = dtype_bytes(dtype);
    for (int i = 0, at = 0; at < size; i++, at += element)
        panel->at[across ? k : k + i][across ? line + i : line] =
            number_of(dtype, (const unsigned char *)bytes + at);
}

static void fill_from_registers(Panel *panel, const Warp *warp, const Instruction *instruction, int first,
                                bool is_a)
{
    DType dtype = is_a ? instruction->op->attributes.product.a : instruction->op->attributes.product.b;
    for (int i = 0; i < (is_a ? 4 : 2); i++) {
        for (int lane = 0; lane < LANES; lane++) {
            uint32_t word = (uint32_t)operand(warp, instruction, first + i)[lane];
            int line = lane / 4 + (is_a ? 8 * (i % 2) : 0), k_byte = 16 * (is_a ? i / 2 : i) + 4 * (lane % 4);
            fill_panel(panel, dtype, &word, sizeof word, line, k_byte / dtype_bytes(dtype), false);
        }
    }
}

uint32_t swizzle_address(uint32_t address, int swizzle_bytes)
{
    return swizzle_bytes == 0 ? address
                              : address ^ ((address >> 7) & (uint32_t)(swizzle_bytes / 16 - 1)) << 4;
}

/* An operand in shared memory is made of blocks of 8 rows, each as long as the swizzle (16 bytes with none).
 * A descriptor says how far apart they are. Returns the place of a byte of a row. */
static uint32_t described_address(uint64_t descriptor, bool transposed, uint32_t row, uint32_t byte)
{
    static const uint32_t swizzles[] = {0, 128, 64, 32};
    uint32_t swizzle = swizzles[descriptor >> 62], width = swizzle != 0 ? swizzle : PIECE_BYTES;
    uint32_t start = (descriptor & 0x3FFF) << 4;
    uint32_t leading = ((descriptor >> 16) & 0x3FFF) << 4, stride = ((descriptor >> 32) & 0x3FFF) << 4;
    bool swapped = transposed && swizzle == 0;
    uint32_t address = start + row / 8 * (swapped ? leading : stride) + row % 8 * width +
                       byte / width * (swapped ? stride : leading) + byte % width;
    return swizzle_address(address, (int)swizzle);
}

/* Reads `count` rows of A or columns of B, from number `first`. */
static void fill_from_shared(Panel *panel, Warp *warp, const Instruction *instruction, uint64_t descriptor,
                             DType dtype, bool transposed, int first, int count)
{
    int element = dtype_bytes(dtype), per_piece = PIECE_BYTES / element;
    Access access = stamp(warp, instruction, SEVERAL_LANES, BY_PRODUCT);
    for (int line = 0; line < count; line += transposed ? per_piece : 1) {
        for (int k = 0; k < K_BYTES / element; k += transposed ? 1 : per_piece) {
            int row = transposed ? k : first + line, byte = (transposed ? first + line : k) * element;
            uint32_t address = described_address(descriptor, transposed, (uint32_t)row, (uint32_t)byte);
            const char *piece = shared_bytes(warp, instruction, 0, address, PIECE_BYTES, PIECE_BYTES);
            note_read(&warp->block->races, warp->knowledge, access, address, PIECE_BYTES);
            fill_panel(panel, dtype, piece, PIECE_BYTES, line, k, transposed);
        }
    }
}

/* Gives the results; the earlier sums are the operands from `first_sum` on. A float holds a sum of 32
 * products of bytes exactly. */
static void multiply(Warp *warp, const Instruction *instruction, const Panel *a, const Panel *b,
                     int first_sum, bool accumulates)
{
    DType dtype = instruction->op->attributes.product.a;
    int columns = 2 * instruction->result_count, depth = K_BYTES / dtype_bytes(dtype);
    for (int row = 0; row < WARP_ROWS; row++) {
        for (int group = 0; group < columns; group += 8) {
            float sums[8] = {0};
            for (int k = 0; k < depth; k++)
                for (int i = 0; i < 8; i++)
                    sums[i] += a->at[k][row] * b->at[k][group + i];
            for (int i = 0; i < 8; i++) {
                int lane = 4 * (row % 8) + i / 2, j = group / 2 + 2 * (row / 8) + i % 2;
                uint32_t bits = accumulates ? (uint32_t)operand(warp, instruction, first_sum + j)[lane] : 0;
                if (dtype_is_float(dtype))
                    bits = (uint32_t)float_bits(as_float(bits) + sums[i]);
                else
                    bits += (uint32_t)(int32_t)sums[i];
                result(warp, instruction, j)[lane] = bits;
            }
        }
    }
}

void run_mma(Warp *warp, const Instruction *instruction)
{
    Panel a, b;
    fill_from_registers(&a, warp, instruction, 0, true);
    fill_from_registers(&b, warp, instruction, 4, false);
    multiply(warp, instruction, &a, &b, 6, true);
}

void run_wgmma(Warp *warp, const Instruction *instruction)
{
    ProductAttributes product = instruction->op->attributes.product;
    int count = instruction->result_count, first_of_a = count + 2;
    Panel a, b;
    if (instruction->operand_count == first_of_a + 4)
        fill_from_registers(&a, warp, instruction, first_of_a, true);
    else
        fill_from_shared(&a, warp, instruction, operand(warp, instruction, first_of_a)[0], product.a,
                         product.transposed_a, WARP_ROWS * (warp->index % WARPGROUP_WARPS), WARP_ROWS);
    fill_from_shared(&b, warp, instruction, operand(warp, instruction, count + 1)[0], product.b,
                     product.transposed_b, 0, 2 * count);
    multiply(warp, instruction, &a, &b, 0, operand(warp, instruction, count)[0] != 0);
    for (int j = 0; j < count; j++)
        warp->in_flight[instruction->results[j]] = warp->queues[QUEUE_PRODUCTS].clock;
    warp->last_product = &instruction->op->span;
}
