/* Expands products on the tensor cores, reading all that it needs off the layouts.
 *
 * Both instructions hold a sum of 16 rows in a warp the same way: a thread has two neighbouring columns, of
 * two rows 8 apart, in every group of 8 columns. Whatever else a layout's registers walk is a repeat of the
 * instruction. */
#include "base/bits.h"
#include "gpu/expand/expand.h"
#include "ir/hardware.h"
#include "layout/shared.h"

enum { MATRIX_ROWS = 8 };

/* One of a product's three matrices. */
typedef struct Matrix {
    const Value *value;
    LayoutShape shape;
    int row_axis, column_axis;
} Matrix;

static Matrix matrix_of(const Value *value)
{
    return (Matrix){value, type_shape(value->type), value->type->rank - 2, value->type->rank - 1};
}

static uint32_t position_in(const Matrix *matrix, int batch, int row, int column)
{
    int coordinates[] = {batch, row, column};
    return shape_position(&matrix->shape, coordinates + 3 - matrix->shape.rank);
}

/* Where the element of the sum at `position` starts its row of A, or its column of B. */
static uint32_t start_in_operand(const Matrix *sum, const Matrix *operand, bool is_a, uint32_t position)
{
    int batch = sum->shape.rank == 3 ? shape_coordinate(&sum->shape, position, 0) : 0;
    return position_in(operand, batch, is_a ? shape_coordinate(&sum->shape, position, sum->row_axis) : 0,
                       is_a ? 0 : shape_coordinate(&sum->shape, position, sum->column_axis));
}

static int register_for(Expansion *expansion, const Matrix *matrix, uint32_t position)
{
    return register_at(expansion, matrix->value->type->layout, position);
}

/* Which registers one instruction's sums are, in its order. */
static void find_sums(Expansion *expansion, const Matrix *sum, uint32_t corner, int columns, int *registers)
{
    for (int j = 0; j < columns / 2; j++)
        registers[j] =
            register_for(expansion, sum, corner ^ position_in(sum, 0, 8 * (j / 2 % 2), 8 * (j / 4) + j % 2));
}

/* The corners of the instructions that cover the sum. */
static Bases find_repeats(const Matrix *sum, int columns)
{
    const Bases *registers = &sum->value->type->layout->registers;
    uint32_t within = position_in(sum, 0, 15, columns - 1);
    return bases_select(registers, bases_touching(registers, ~within));
}

/* The steps along K that an operand's registers take. A and B agree on them, which is all that matters to a
 * sum. */
static Bases find_k_steps(const Matrix *operand, bool is_a)
{
    const Bases *registers = &operand->value->type->layout->registers;
    uint32_t k_mask = shape_axis_mask(&operand->shape, is_a ? operand->column_axis : operand->row_axis);
    return bases_select(registers, bases_touching(registers, k_mask));
}

/* Packs the 4 words of A, or the 2 of B, for the instruction at `step` along K. */
static void pack_operand(Expansion *expansion, const Matrix *operand, bool is_a, uint32_t start, int step,
                         Value **words)
{
    Bases k_steps = find_k_steps(operand, is_a);
    Value **registers = registers_of(expansion, operand->value);
    int per_word = 4 / dtype_bytes(operand->value->type->dtype);
    for (int i = 0; i < (is_a ? 4 : 2); i++) {
        uint32_t line = start ^ (is_a ? position_in(operand, 0, 8 * (i % 2), 0) : 0);
        int first = (2 * step + (is_a ? i / 2 : i)) * per_word;
        Value *parts[4];
        for (int j = 0; j < per_word; j++)
            parts[j] = registers[register_for(expansion, operand,
                                              line ^ bases_apply(&k_steps, (uint32_t)(first + j)))];
        words[i] = build_pack(expansion->builder, per_word, parts);
    }
}

static int count_k_steps(Expansion *expansion, const Op *op, const Matrix *a)
{
    const Type *type = a->value->type;
    int steps = type->shape[a->column_axis] * dtype_bytes(type->dtype) / K_BYTES;
    bool is_whole =
        type->kind != TYPE_TILE || 1 << find_k_steps(a, true).count == type->shape[a->column_axis] / 4;
    if (steps == 0 || !is_whole || dtype_bytes(type->dtype) > 4)
        fail_at(expansion->context, TILEC_ERROR_UNSUPPORTED, op->span,
                "the tensor cores need elements of at most 32 bits, and a K that fills the operands' layout");
    return steps;
}

static Op *build_product(Builder *builder, Opcode opcode, const Value *sum, int sum_count, int operand_count,
                         Value *const *operands, ProductAttributes product)
{
    const Type *types[MOST_COLUMNS / 2];
    for (int i = 0; i < sum_count; i++)
        types[i] = sum->type;
    return build_op(builder, (OpParts){opcode, operand_count, sum_count, .operands = operands,
                                       .result_types = types, .attributes = {.product = product}});
}

static Value **start_sums(Expansion *expansion, const Op *op)
{
    Value **sums = define_registers(expansion, op->results[0]),
          **earlier = registers_of(expansion, op->operands[2]);
    for (int i = 0; i < register_count(op->results[0]->type); i++)
        sums[i] = earlier[i];
    return sums;
}

void expand_warp_dot(Expansion *expansion, const Op *op)
{
    Matrix a = matrix_of(op->operands[0]), b = matrix_of(op->operands[1]), sum = matrix_of(op->operands[2]);
    ProductAttributes product = {a.value->type->dtype, b.value->type->dtype};
    Value **sums = start_sums(expansion, op);
    Bases repeats = find_repeats(&sum, 8);
    for (int step = 0, steps = count_k_steps(expansion, op, &a); step < steps; step++) {
        for (uint32_t repeat = 0; repeat >> repeats.count == 0; repeat++) {
            uint32_t corner = bases_apply(&repeats, repeat);
            Value *operands[10];
            int registers[4];
            pack_operand(expansion, &a, true, start_in_operand(&sum, &a, true, corner), step, operands);
            pack_operand(expansion, &b, false, start_in_operand(&sum, &b, false, corner), step, operands + 4);
            find_sums(expansion, &sum, corner, 8, registers);
            for (int j = 0; j < 4; j++)
                operands[6 + j] = sums[registers[j]];
            const Op *mma = build_product(expansion->builder, OP_MMA, sums[0], 4, 10, operands, product);
            for (int j = 0; j < 4; j++)
                sums[registers[j]] = mma->results[j];
        }
    }
}

/* ---- Operands in shared memory ---- */

/* wgmma reads rows of `width` bytes in groups of 8. The contiguous axis is K, unless `transposed`. */
typedef struct Description {
    bool transposed;
    int swizzle_bytes;
    uint32_t group_stride, width_stride; /* in bytes: to the next 8 rows, and to the rest of a longer row */
} Description;

static uint32_t byte_offset(const Matrix *operand, uint32_t position)
{
    const Type *type = operand->value->type;
    return bases_apply(&type->layout->offsets, position) * (uint32_t)dtype_bytes(type->dtype);
}

/* The position `along` the contiguous axis, in row `row`. */
static uint32_t described_position(const Matrix *operand, bool is_a, bool transposed, int row, int along)
{
    return is_a != transposed ? position_in(operand, 0, row, along) : position_in(operand, 0, along, row);
}

/* Whether the layout is the one that the hardware assumes, over `lines` rows of A or columns of B. */
static bool describe_as(const Matrix *operand, bool is_a, int lines, Description *description)
{
    int bytes = dtype_bytes(operand->value->type->dtype),
        width = MAX(description->swizzle_bytes, VECTOR_BYTES);
    bool transposed = description->transposed, fits = true;
    int rows = transposed ? K_BYTES / bytes : lines, length = transposed ? lines : K_BYTES / bytes;
    description->group_stride =
        byte_offset(operand, described_position(operand, is_a, transposed, MATRIX_ROWS, 0));
    description->width_stride =
        byte_offset(operand, described_position(operand, is_a, transposed, 0, width / bytes));
    for (int row = 1; row < rows; row *= 2) {
        uint32_t plain = row < MATRIX_ROWS ? (uint32_t)(row * width)
                                           : (uint32_t)row / MATRIX_ROWS * description->group_stride;
        uint32_t swizzled =
            plain ^ (plain / BANK_ROW_BYTES % (uint32_t)(width / VECTOR_BYTES) * VECTOR_BYTES);
        fits &= byte_offset(operand, described_position(operand, is_a, transposed, row, 0)) == swizzled;
    }
    for (int along = 1; along < length; along *= 2) {
        uint32_t plain = along * bytes < width
                             ? (uint32_t)(along * bytes)
                             : (uint32_t)(along * bytes / width) * description->width_stride;
        fits &= byte_offset(operand, described_position(operand, is_a, transposed, 0, along)) == plain;
    }
    return fits;
}

static bool describe(const Matrix *operand, bool is_a, int lines, Description *description)
{
    static const int swizzles[] = {128, 64, 32, 0};
    const Type *type = operand->value->type;
    for (int transposed = 0; transposed <= (dtype_bits(type->dtype) == 16); transposed++) {
        for (int i = 0; i < COUNT_OF(swizzles) && type->layout->paddings[0].interval == 0; i++) {
            *description = (Description){transposed, swizzles[i]};
            if (describe_as(operand, is_a, lines, description))
                return true;
        }
    }
    return false;
}

static noreturn void refuse_layout(Expansion *expansion, const Op *op, const char *operand)
{
    fail_at(expansion->context, TILEC_ERROR_UNSUPPORTED, op->span,
            "wgmma cannot read operand %s in this shared layout: it needs an NVMMA layout that is contiguous "
            "along K, "
            "or for 16-bit elements along either axis",
            operand);
}

/* The descriptor of the part of an operand at which this warpgroup's first instruction starts. */
static Value *build_descriptor(Expansion *expansion, const Matrix *sum, const Matrix *operand, bool is_a,
                               Description description)
{
    Builder *builder = expansion->builder;
    Bases starts = sum->value->type->layout->warps;
    for (int i = 0; i < starts.count; i++)
        starts.of[i] = 1 << i < WARPGROUP_WARPS
                           ? 0
                           : byte_offset(operand, start_in_operand(sum, operand, is_a, starts.of[i]));
    Value *address = build_binary(builder, OP_ADD, rewritten(&expansion->rewriter, operand->value),
                                  build_linear(builder, &starts, expansion->team.warp));
    const Type *word = scalar_type(expansion->context, DTYPE_U32);
    Value *base =
        build_value(builder, OP_SPACE_BASE, word, 0, NULL, (Attributes){.access = {.space = SPACE_SHARED}});
    address = build_binary(builder, OP_ADD, build_bitcast(builder, address, word), base);
    Value *start =
        build_with_integer(builder, OP_AND, build_with_integer(builder, OP_SHR, address, 4), 0x3FFF);

    bool swapped = description.transposed && description.swizzle_bytes == 0;
    uint64_t leading = swapped ? description.group_stride : description.width_stride;
    uint64_t stride = swapped ? description.width_stride : description.group_stride;
    uint64_t mode =
        description.swizzle_bytes == 0 ? 0 : (uint64_t)(8 - log2_of((uint64_t)description.swizzle_bytes));
    return build_pack(builder,
                      VALUES(build_with_integer(builder, OP_ADD, start, (int64_t)(leading >> 4 << 16)),
                             build_bits(builder, word, stride >> 4 | mode << 30)));
}

/* The descriptor of the instruction at `corner` of the sum, and at `step` along K. */
static Value *move_descriptor(Expansion *expansion, Value *first, const Matrix *sum, const Matrix *operand,
                              bool is_a, uint32_t corner, int step)
{
    int k = step * K_BYTES / dtype_bytes(operand->value->type->dtype);
    uint32_t position =
        start_in_operand(sum, operand, is_a, corner) ^ position_in(operand, 0, is_a ? 0 : k, is_a ? k : 0);
    return build_with_integer(expansion->builder, OP_ADD, first, byte_offset(operand, position) >> 4);
}

/* The most columns that one instruction can take. */
static int choose_columns(Expansion *expansion, const Op *op, const Matrix *sum, const Matrix *b,
                          Description *description)
{
    const Bases *registers = &sum->value->type->layout->registers;
    int columns = 8;
    while (columns < MIN(MOST_COLUMNS, sum->value->type->shape[1]) &&
           bases_find(registers, position_in(sum, 0, 0, columns)) >= 0)
        columns *= 2;
    for (; columns >= 8; columns /= 2)
        if (describe(b, false, columns, description))
            return columns;
    refuse_layout(expansion, op, "b");
}

/* All that the instructions take from registers must be ready before the fence that precedes them. */
static Value **fence_registers(Expansion *expansion, const Op *op, const Matrix *sum, const Matrix *a,
                               const Bases *repeats, int steps, Value **sums)
{
    int sum_count = is_constant(op->operands[3], 0) ? 0 : register_count(sum->value->type);
    int word_count = a->value->type->kind == TYPE_TILE ? 4 * steps << repeats->count : 0;
    Value **fenced = NEW_ARRAY(expansion->context, Value *, sum_count + word_count),
          **words = fenced + sum_count;
    for (int i = 0; i < sum_count; i++)
        fenced[i] = sums[i];
    for (int i = 0; i < word_count; i += 4) {
        uint32_t corner = bases_apply(repeats, (uint32_t)(i / 4 / steps));
        pack_operand(expansion, a, true, start_in_operand(sum, a, true, corner), i / 4 % steps, words + i);
    }
    build_pass_through(expansion->builder, OP_WGMMA_FENCE, sum_count + word_count, fenced, NO_ATTRIBUTES);
    for (int i = 0; i < sum_count; i++)
        sums[i] = fenced[i];
    return words;
}

void expand_warpgroup_dot(Expansion *expansion, const Op *op)
{
    Builder *builder = expansion->builder;
    Matrix a = matrix_of(op->operands[0]), b = matrix_of(op->operands[1]), sum = matrix_of(op->operands[2]);
    int steps = count_k_steps(expansion, op, &a);
    Description of_a = {0}, of_b;
    int columns = choose_columns(expansion, op, &sum, &b, &of_b), count = columns / 2;
    bool a_is_shared = a.value->type->kind == TYPE_BUFFER;
    if (a_is_shared && !describe(&a, true, WARPGROUP_ROWS, &of_a))
        refuse_layout(expansion, op, "a");
    Value *first_a = a_is_shared ? build_descriptor(expansion, &sum, &a, true, of_a) : NULL;
    Value *first_b = build_descriptor(expansion, &sum, &b, false, of_b);
    ProductAttributes product = {a.value->type->dtype, b.value->type->dtype, of_a.transposed,
                                 of_b.transposed};

    Bases repeats = find_repeats(&sum, columns);
    Value **sums = start_sums(expansion, op),
          **words = fence_registers(expansion, op, &sum, &a, &repeats, steps, sums);
    for (uint32_t repeat = 0; repeat >> repeats.count == 0; repeat++) {
        uint32_t corner = bases_apply(&repeats, repeat);
        int registers[MOST_COLUMNS / 2];
        find_sums(expansion, &sum, corner, columns, registers);
        for (int step = 0; step < steps; step++) {
            Value *operands[MOST_COLUMNS / 2 + 6], **next = operands;
            for (int j = 0; j < count; j++)
                *next++ = sums[registers[j]];
            *next++ =
                step == 0 ? rewritten(&expansion->rewriter, op->operands[3]) : build_bool(builder, true);
            *next++ = move_descriptor(expansion, first_b, &sum, &b, false, corner, step);
            if (a_is_shared)
                *next++ = move_descriptor(expansion, first_a, &sum, &a, true, corner, step);
            for (int i = 0; !a_is_shared && i < 4; i++)
                *next++ = *words++;
            const Op *wgmma =
                build_product(builder, OP_WGMMA, sums[0], count, (int)(next - operands), operands, product);
            for (int j = 0; j < count; j++)
                sums[registers[j]] = wgmma->results[j];
        }
    }
    build_effect(builder, OP_COMMIT, 0, NULL, (Attributes){.sync = {QUEUE_PRODUCTS}});
}
