/* Products on Intel's matrix unit. It has eight registers of 16 rows of 16 words. Four hold a 32 x 32 block
 * of the result, two hold rows of the operand that is read along its inner axis, and two hold columns of the
 * other. */
#include "base/bits.h"
#include "cpu/dot.h"

enum { SIDE = AMX_SIDE, FIRST_SUM = 0, FIRST_FACTOR = 4, FIRST_PANEL = 6 };

typedef struct Block2x2 {
    const Product *product;
    int rows, columns; /* in registers: 1 or 2 */
} Block2x2;

/* Moves a register's worth of a view, so many registers down and across from the corner. */
static void move_register(const Product *product, Opcode opcode, int number, const Operand *operand,
                          Run corner, int down, int across)
{
    Lowering *lowering = product->lowering;
    Builder *builder = lowering->builder;
    Value **row = &corner.index[product->form.row_axis], **column = &corner.index[product->form.lane_axis];
    *row = build_with_integer(builder, OP_ADD, *row, (int64_t)down * SIDE);
    *column = build_with_integer(builder, OP_ADD, *column, (int64_t)across * SIDE);
    Value *address = view_address(lowering, operand->view, operand->type, &corner);
    Value *pitch =
        build_i64(builder, operand->view->strides[product->form.row_axis] * (int64_t)sizeof(uint32_t));
    build_effect(builder, opcode, VALUES(build_i32(builder, number), address, pitch), NO_ATTRIBUTES);
}

static void move_sums(const Block2x2 *block, Opcode opcode, const View *view)
{
    const Product *product = block->product;
    Builder *builder = product->lowering->builder;
    Operand sums = {.type = product->op->results[0]->type, .view = view};
    for (int i = 0; i < block->rows * block->columns; i++) {
        if (view == NULL)
            build_effect(builder, OP_AMX_CLEAR, VALUES(build_i32(builder, FIRST_SUM + i)), NO_ATTRIBUTES);
        else
            move_register(product, opcode, FIRST_SUM + i, &sums, product->corner, i / block->columns,
                          i % block->columns);
    }
}

static void multiply_registers(const Block2x2 *block, const Step *step, Value *turn)
{
    const Product *product = block->product;
    Builder *builder = product->lowering->builder;
    Run in_factors = product->corner, in_panels = product->corner;
    in_factors.index[step->factors.inner_axis] = in_panels.index[step->panels.inner_axis] =
        build_with_integer(builder, OP_MUL, turn, SIDE);
    Opcode opcode = dtype_is_float(product->op->results[0]->type->dtype) ? OP_AMX_DOT_BF16 : OP_AMX_DOT_I8;
    for (int i = 0; i < block->rows * block->columns; i++) {
        int down = i / block->columns, across = i % block->columns;
        if (across == 0)
            move_register(product, OP_AMX_LOAD, FIRST_FACTOR + down, &step->factors, in_factors, down, 0);
        if (down == 0)
            move_register(product, OP_AMX_LOAD, FIRST_PANEL + across, &step->panels, in_panels, 0, across);
        build_effect(builder, opcode,
                     VALUES(build_i32(builder, FIRST_SUM + i), build_i32(builder, FIRST_FACTOR + down),
                            build_i32(builder, FIRST_PANEL + across)),
                     NO_ATTRIBUTES);
    }
}

/* Where the unit can load the addend from; NULL if it is zero. */
static const View *addend_view(const Product *product)
{
    Lowering *lowering = product->lowering;
    const Value *addend = product->op->operands[2];
    if (is_constant(addend, 0))
        return NULL;
    const View *view = lowering->views[addend->id];
    if (view != NULL && view->strides[product->form.lane_axis] == 1)
        return view;
    store_tile(lowering, addend, product->result);
    return product->result;
}

void emit_amx_product(Product *product)
{
    enum { MAX_LINES_PER_TURN = 16 };
    Lowering *lowering = product->lowering;
    Builder *builder = lowering->builder;
    const Value *result = product->op->results[0];
    DotForm form = product->form;
    Block2x2 block = {product, form.block_rows / SIDE, form.panel_width / SIDE};
    int steps[MAX_RANK] = {0};
    steps[form.row_axis] = form.block_rows;
    steps[form.lane_axis] = form.panel_width;
    plan_prefetching(product, element_count(result->type) / form.block_rows / form.panel_width,
                     product->depth / SIDE, MAX_LINES_PER_TURN);
    const View *addend = addend_view(product);

    Loops loops = begin_loops(lowering, result->type, steps, result, &product->corner);
    Value *number = build_i64(builder, 0);
    for (int axis = 0; axis < loops.count; axis++)
        number = build_binary(builder, OP_ADD, build_binary(builder, OP_MUL, number, loops.loops[axis].count),
                              loops.loops[axis].index);
    move_sums(&block, OP_AMX_LOAD, addend);
    Loop places = begin_loop(lowering, build_with_integer(builder, OP_ADD, product->batch.place, 1), 0, NULL);
    Step step = recall_step(product, places.index);
    Value *lines = lines_for_step(product, number, places.index);
    Loop turns = begin_loop(lowering, count_steps(lowering, step.depth, SIDE), 0, NULL);
    multiply_registers(&block, &step, turns.index);
    prefetch_listed(lowering, product->upcoming, lines, turns.index);
    end_loop(lowering, &turns);
    end_loop(lowering, &places);
    move_sums(&block, OP_AMX_STORE, product->result);
    end_loops(lowering, &loops);
}
