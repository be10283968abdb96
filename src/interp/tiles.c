/* The ops that compute tiles from tiles. */
#include "base/bits.h"
#include "interp/machine.h"

#include <string.h>

static size_t result_count(const Machine *machine, const Step *step)
{
    return count_of(machine, step->op->results[0]);
}

void interpret_elementwise(Machine *machine, const Step *step)
{
    const uint64_t *operands[3] = {0};
    for (int i = 0; i < step->op->operand_count; i++)
        operands[i] = operand_of(machine, step, i);
    evaluate_many(step->operation, result_count(machine, step), operands, result_of(machine, step, 0));
}

void interpret_constant(Machine *machine, const Step *step)
{
    *result_of(machine, step, 0) = step->op->attributes.bits;
}

void interpret_program_id(Machine *machine, const Step *step)
{
    *result_of(machine, step, 0) = (uint64_t)machine->program_id[step->op->attributes.axis];
}

void interpret_program_count(Machine *machine, const Step *step)
{
    *result_of(machine, step, 0) = (uint64_t)machine->launch->grid[step->op->attributes.axis];
}

void interpret_arange(Machine *machine, const Step *step)
{
    uint64_t *result = result_of(machine, step, 0);
    for (size_t i = 0, count = result_count(machine, step); i < count; i++)
        result[i] = i;
}

/* ---- Moving elements ---- */

/* Fills a tile of a shape from a source that moves by a stride along each axis. Returns the tile's end. */
static uint64_t *copy_strided(uint64_t *to, const uint64_t *from, int rank, const int *shape,
                              const size_t *strides)
{
    if (rank == 0)
        *to++ = *from;
    else if (rank == 1)
        for (int i = 0; i < shape[0]; i++)
            *to++ = from[(size_t)i * strides[0]];
    else
        for (int i = 0; i < shape[0]; i++)
            to = copy_strided(to, from + (size_t)i * strides[0], rank - 1, shape + 1, strides + 1);
    return to;
}

/* How many elements lie between neighbours along an axis. */
static size_t stride_of(const Type *type, int axis)
{
    size_t stride = 1;
    for (int inner = axis + 1; inner < type->rank; inner++)
        stride *= (size_t)type->shape[inner];
    return stride;
}

void interpret_broadcast(Machine *machine, const Step *step)
{
    const Type *from = step->op->operands[0]->type, *to = step->op->results[0]->type;
    size_t strides[MAX_RANK] = {0};
    for (int axis = 0; axis < from->rank; axis++)
        strides[axis] = from->shape[axis] == 1 ? 0 : stride_of(from, axis);
    copy_strided(result_of(machine, step, 0), operand_of(machine, step, 0), to->rank, to->shape, strides);
}

void interpret_permute(Machine *machine, const Step *step)
{
    const Type *from = step->op->operands[0]->type, *to = step->op->results[0]->type;
    size_t strides[MAX_RANK] = {0};
    for (int axis = 0; axis < to->rank; axis++)
        strides[axis] = stride_of(from, step->op->attributes.order[axis]);
    copy_strided(result_of(machine, step, 0), operand_of(machine, step, 0), to->rank, to->shape, strides);
}

void interpret_reshape(Machine *machine, const Step *step)
{
    memcpy(result_of(machine, step, 0), operand_of(machine, step, 0),
           result_count(machine, step) * sizeof(uint64_t));
}

void interpret_join(Machine *machine, const Step *step)
{
    for (size_t i = 0; i < result_count(machine, step); i++)
        result_of(machine, step, 0)[i] = operand_of(machine, step, i % 2 == 1)[i / 2];
}

void interpret_split(Machine *machine, const Step *step)
{
    for (size_t i = 0; i < 2 * result_count(machine, step); i++)
        result_of(machine, step, i % 2 == 1)[i / 2] = operand_of(machine, step, 0)[i];
}

/* A tile seen as three axes: all before some axis, that axis, and all after it. */
typedef struct AxisView {
    size_t outer, extent, inner;
} AxisView;

static AxisView view_along(const Type *type, int axis)
{
    AxisView view = {.extent = (size_t)type->shape[axis], .inner = stride_of(type, axis)};
    view.outer = (size_t)element_count(type) / view.extent / view.inner;
    return view;
}

void interpret_gather(Machine *machine, const Step *step)
{
    const Op *op = step->op;
    AxisView from = view_along(op->operands[0]->type, op->attributes.axis);
    AxisView to = view_along(op->results[0]->type, op->attributes.axis);
    for (size_t i = 0; i < result_count(machine, step); i++) {
        size_t outer = i / to.inner / to.extent, inner = i % to.inner;
        size_t index = (size_t)bits_to_integer(op->operands[1]->type->dtype, operand_of(machine, step, 1)[i]);
        result_of(machine, step, 0)[i] =
            operand_of(machine, step, 0)[(outer * from.extent + index % from.extent) * from.inner + inner];
    }
}

void interpret_histogram(Machine *machine, const Step *step)
{
    const Value *values = step->op->operands[0];
    uint64_t *bins = result_of(machine, step, 0);
    memset(bins, 0, result_count(machine, step) * sizeof *bins);
    for (size_t i = 0; i < count_of(machine, values); i++) {
        uint64_t bin = (uint64_t)bits_to_integer(values->type->dtype, tile_of(machine, values)[i]);
        if (operand_of(machine, step, 1)[i] != 0 && bin < result_count(machine, step))
            bins[bin]++;
    }
}

/* ---- Ops with a block over scalars ---- */

/* Runs the op's block on `count` lanes. Argument a of lane i is inputs[a * count + i], and the results are
 * laid out alike. They may overwrite the inputs. */
static void apply_block(Machine *machine, const Step *step, size_t count, const uint64_t *inputs,
                        uint64_t *results)
{
    if (step->has_operation) {
        evaluate_many(step->operation, count, (const uint64_t *[]){inputs, inputs + count}, results);
        return;
    }
    const Block *block = step->op->blocks[0];
    for (size_t lane = 0; lane < count; lane++) {
        enter_block(machine, block);
        for (int i = 0; i < block->arguments.count; i++)
            *tile_of(machine, block->arguments.items[i]) = inputs[(size_t)i * count + lane];
        run_steps(machine, &step->blocks[0]);
        for (int i = 0; i < step->op->result_count; i++)
            results[(size_t)i * count + lane] = *tile_of(machine, block_yield(block)->operands[i]);
        leave_block(machine, block);
    }
}

/* The size of a borrowed tile that can hold all of the op's operands, or all of its results. */
static size_t stack_size(const Machine *machine, const Op *op)
{
    size_t size = count_of(machine, op->operands[0]);
    for (int tiles = 1; tiles < MAX(op->operand_count, op->result_count); tiles *= 2)
        size *= 2;
    return size;
}

/* Borrows a tile that holds the operands end to end. */
static uint64_t *stack_operands(Machine *machine, const Step *step)
{
    size_t count = count_of(machine, step->op->operands[0]);
    uint64_t *stack = borrow_tile(machine, stack_size(machine, step->op));
    for (int i = 0; i < step->op->operand_count; i++)
        memcpy(stack + (size_t)i * count, operand_of(machine, step, i), count * sizeof *stack);
    return stack;
}

static void unstack_results(Machine *machine, const Step *step, uint64_t *stack)
{
    size_t count = result_count(machine, step);
    for (int i = 0; i < step->op->result_count; i++)
        memcpy(result_of(machine, step, i), stack + (size_t)i * count, count * sizeof *stack);
    return_tile(machine, stack, stack_size(machine, step->op));
}

void interpret_map(Machine *machine, const Step *step)
{
    uint64_t *stack = stack_operands(machine, step);
    apply_block(machine, step, result_count(machine, step), stack, stack);
    unstack_results(machine, step, stack);
}

/* Combines neighbours, then neighbouring pairs and so on, which keeps both their order and a small error. */
void interpret_reduce(Machine *machine, const Step *step)
{
    const Op *op = step->op;
    AxisView view = view_along(op->operands[0]->type, op->attributes.axis);
    uint64_t *stack = stack_operands(machine, step), *pairs = borrow_tile(machine, stack_size(machine, op));
    for (size_t extent = view.extent / 2; extent > 0; extent /= 2) {
        size_t lanes = view.outer * extent * view.inner, half = (size_t)op->operand_count * lanes;
        for (size_t i = 0; i < half; i++) {
            size_t earlier = 2 * i - (i & (view.inner - 1));
            pairs[i] = stack[earlier];
            pairs[half + i] = stack[earlier + view.inner];
        }
        apply_block(machine, step, lanes, pairs, stack);
    }
    return_tile(machine, pairs, stack_size(machine, op));
    unstack_results(machine, step, stack);
}

void interpret_scan(Machine *machine, const Step *step)
{
    const Op *op = step->op;
    AxisView view = view_along(op->operands[0]->type, op->attributes.axis);
    size_t lanes = view.outer * view.inner, half = (size_t)op->operand_count * lanes;
    uint64_t *stack = stack_operands(machine, step),
             *totals = borrow_tile(machine, 2 * stack_size(machine, op));
    for (size_t taken = 0; taken < view.extent; taken++) {
        uint64_t *slice = stack + (op->attributes.reverse ? view.extent - 1 - taken : taken) * view.inner;
        uint64_t *next = taken == 0 ? totals : totals + half;
        for (size_t i = 0; i < half; i++)
            next[i] = slice[i / view.inner * view.inner * view.extent + i % view.inner];
        if (taken > 0)
            apply_block(machine, step, lanes, totals, totals);
        for (size_t i = 0; i < half; i++)
            slice[i / view.inner * view.inner * view.extent + i % view.inner] = totals[i];
    }
    return_tile(machine, totals, 2 * stack_size(machine, op));
    unstack_results(machine, step, stack);
}

/* ---- Products ---- */

static void convert(size_t count, uint64_t *to, DType to_dtype, const uint64_t *from, DType from_dtype)
{
    if (to_dtype == from_dtype)
        memmove(to, from, count * sizeof *to);
    else
        evaluate_many((Operation){.opcode = OP_CAST, .result = to_dtype, .operand = from_dtype}, count, &from,
                      to);
}

static void add_scaled_floats(size_t count, uint64_t *restrict sums, uint64_t scale,
                              const uint64_t *restrict row)
{
    typedef union {
        uint64_t bits;
        double number;
    } Wide;
    for (size_t i = 0; i < count; i++)
        sums[i] =
            (Wide){.number = (Wide){sums[i]}.number + (Wide){scale}.number * (Wide){row[i]}.number}.bits;
}

static void add_scaled_integers(size_t count, uint64_t *restrict sums, uint64_t scale,
                                const uint64_t *restrict row)
{
    for (size_t i = 0; i < count; i++)
        sums[i] += scale * row[i];
}

/* Works in f64 or i64, whatever precision is asked for, and rounds once at the end. */
void interpret_dot(Machine *machine, const Step *step)
{
    const Op *op = step->op;
    const Type *type = op->results[0]->type;
    DType wide = dtype_is_float(type->dtype) ? DTYPE_F64 : DTYPE_I64;
    uint64_t *tiles[3];
    for (int i = 0; i < 3; i++) {
        size_t count = count_of(machine, op->operands[i]);
        tiles[i] = borrow_tile(machine, count);
        convert(count, tiles[i], wide, operand_of(machine, step, i), op->operands[i]->type->dtype);
    }
    size_t rows = (size_t)type->shape[type->rank - 2], columns = (size_t)type->shape[type->rank - 1];
    size_t depth = (size_t)op->operands[0]->type->shape[type->rank - 1];
    for (size_t row = 0; row < result_count(machine, step) / columns; row++) {
        const uint64_t *left = tiles[0] + row * depth, *right = tiles[1] + row / rows * depth * columns;
        for (size_t k = 0; k < depth; k++)
            (wide == DTYPE_F64 ? add_scaled_floats : add_scaled_integers)(columns, tiles[2] + row * columns,
                                                                          left[k], right + k * columns);
    }
    convert(result_count(machine, step), result_of(machine, step, 0), type->dtype, tiles[2], wide);
    for (int i = 0; i < 3; i++)
        return_tile(machine, tiles[i], count_of(machine, op->operands[i]));
}
