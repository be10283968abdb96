/* A matrix product without the tensor cores, for any dtype, shape and layout.
 *
 * Both operands go to shared memory. Then, a few steps of K at a time, each thread reads the rows and columns
 * that its own sums need. */
#include "gpu/expand/expand.h"

#include "base/bits.h"
#include "layout/shared.h"

/* The most multiply-adds that one thread does between two branches, and the fewest steps of K. */
enum { UNROLLED_PRODUCTS = 512, LEAST_STEP_BITS = 2 };

/* One operand, as the threads read it. */
typedef struct Factor {
    SharedView view;
    const Layout *layout;
    Bases of_sums;  /* from a sum's register to the one that it needs at the first step */
    Bases of_steps; /* from a step to what it XORs into that */
} Factor;

static Bases registers_for(const Expansion *expansion, const Layout *layout, const Bases *positions)
{
    Bases indices = {0};
    for (int i = 0; i < positions->count; i++)
        bases_push(&indices, (uint32_t)register_at(expansion, layout, positions->of[i]));
    return indices;
}

static Factor stage_factor(Expansion *expansion, const Op *op, int operand, int step_bits)
{
    const Type *type = op->operands[operand]->type, *sums = op->results[0]->type;
    int inner = type->rank - 1 - operand;
    uint32_t k_bits = type_axis_mask(type, inner),
             steps = bits_deposit((uint32_t)low_bits(step_bits), k_bits);
    Bases spread = bases_of_bits(~k_bits), step_positions = bases_of_bits(steps);
    Layout needed = layout_drop_bits(sums->layout, type_axis_mask(sums, inner));
    needed = layout_transform(&needed, &spread);
    Bases sum_positions = needed.registers;
    needed.registers = bases_concat(&needed.registers, &step_positions);

    Factor factor = {.layout = layout_intern(expansion->context, needed)};
    Layout buffer =
        layout_for_exchange(type->layout, factor.layout, type_bit_count(type), dtype_bytes(type->dtype));
    int offset = exchange_bytes(operand, op->operands, element_count(op->operands[0]->type));
    factor.view =
        (SharedView){layout_intern(expansion->context, buffer), element_type(expansion->context, type),
                     scratch_address(expansion, op, offset)};
    write_shared(expansion, factor.view, fragment_of(expansion, op->operands[operand]));
    factor.view.origin_bits = k_bits & ~steps;
    factor.of_sums = registers_for(expansion, factor.layout, &sum_positions);
    factor.of_steps = registers_for(expansion, factor.layout, &step_positions);
    return factor;
}

/* Narrow floats are multiplied and summed as f32. */
static DType working_dtype(const Op *op)
{
    DType dtype = op->results[0]->type->dtype;
    if (!dtype_is_float(dtype))
        return dtype;
    return dtype == DTYPE_F64 || op->operands[0]->type->dtype == DTYPE_F64 ? DTYPE_F64 : DTYPE_F32;
}

static void cast_all(Builder *builder, int count, Value *const *values, DType dtype, Value **results)
{
    for (int i = 0; i < count; i++)
        results[i] = build_cast(builder, values[i], dtype);
}

static Value *multiply_add(Builder *builder, Value *a, Value *b, Value *sum)
{
    if (dtype_is_float(sum->type->dtype))
        return build_fma(builder, a, b, sum);
    return build_binary(builder, OP_ADD, build_binary(builder, OP_MUL, a, b), sum);
}

static void add_products(Expansion *expansion, const Factor *factors, Value *round, int count, Value **sums)
{
    Value **values[2];
    for (int i = 0; i < 2; i++) {
        SharedView view = factors[i].view;
        view.origin = round;
        values[i] = read_shared(expansion, view, factors[i].layout).values;
        cast_all(expansion->builder, layout_register_count(factors[i].layout), values[i],
                 sums[0]->type->dtype, values[i]);
    }
    for (uint32_t step = 0; step < 1U << factors[0].of_steps.count; step++) {
        for (uint32_t r = 0; r < (uint32_t)count; r++) {
            Value *pair[2];
            for (int i = 0; i < 2; i++)
                pair[i] =
                    values[i][bases_apply(&factors[i].of_sums, r) ^ bases_apply(&factors[i].of_steps, step)];
            sums[r] = multiply_add(expansion->builder, pair[0], pair[1], sums[r]);
        }
    }
}

int dot_scratch(const Function *function, const Op *op)
{
    (void)function;
    return exchange_bytes(1, op->operands, element_count(op->operands[0]->type)) +
           exchange_bytes(1, op->operands + 1, element_count(op->operands[1]->type));
}

void expand_dot(Expansion *expansion, const Op *op)
{
    Builder *builder = expansion->builder;
    const Type *type = op->results[0]->type;
    int count = register_count(type),
        k_bits = log2_of((uint64_t)op->operands[0]->type->shape[type->rank - 1]);
    int step_bits =
        MIN(k_bits, MAX(LEAST_STEP_BITS, log2_of(UNROLLED_PRODUCTS) - type->layout->registers.count));
    Factor factors[2];
    for (int i = 0; i < 2; i++)
        factors[i] = stage_factor(expansion, op, i, step_bits);
    build_team_barrier(expansion);

    Value **sums = define_registers(expansion, op->results[0]);
    cast_all(builder, count, registers_of(expansion, op->operands[2]), working_dtype(op), sums);
    if (step_bits == k_bits) {
        add_products(expansion, factors, NULL, count, sums);
        cast_all(builder, count, sums, type->dtype, sums);
        return;
    }
    Value *rounds = build_i32(builder, 1 << (k_bits - step_bits));
    Block *body = build_loop_body(builder, rounds, count, sums);
    Value **next = COPY_ARRAY(expansion->context, Value *, body->arguments.items + 1, count);
    add_products(expansion, factors, body->arguments.items[0], count, next);
    build_yield(builder, count, next);
    cast_all(builder, count, build_for(builder, rounds, sums, body, NO_ATTRIBUTES)->results, type->dtype,
             sums);
}
