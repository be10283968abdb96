/* Matrix products. A micro-kernel keeps a few rows of one panel's width of the result in registers while it
 * goes along the inner axis, multiplying each vector of a panel of one operand by a broadcast element of the
 * other. Where the target multiplies pairs of 16-bit numbers, a pair along the inner axis counts as one
 * element. */
#include "cpu/dot.h"

#include "base/bits.h"

enum { MAX_BLOCK_ROWS = 8, MAX_DEPTH_UNROLL = 4, MAX_LINES_PER_STEP = 4 };

static Value *multiply_add(Builder *builder, Value *a, Value *b, Value *sum)
{
    if (a->type != sum->type)
        return build_value(builder, OP_PACKED_DOT, sum->type, VALUES(a, b, sum), NO_ATTRIBUTES);
    if (dtype_is_float(sum->type->dtype))
        return build_fma(builder, a, b, sum);
    return build_binary(builder, OP_ADD, sum, build_binary(builder, OP_MUL, a, b));
}

static Value *operand_address(const Product *product, const Operand *operand, Value *inner, int outer)
{
    Run at = product->corner;
    int outer_axis = product->form.lane_axis + product->form.row_axis - operand->inner_axis;
    at.index[operand->inner_axis] = inner;
    at.index[outer_axis] =
        build_with_integer(product->lowering->builder, OP_ADD, at.index[outer_axis], outer);
    return view_address(product->lowering, operand->view, operand->type, &at);
}

static void emit_outer_product(const Product *product, Value *inner, int rows, Value **sums)
{
    Lowering *lowering = product->lowering;
    Builder *builder = lowering->builder;
    Value *panel = operand_address(product, &product->panels, inner, 0), *vectors[MAX_ACCUMULATORS];
    for (int v = 0; v < product->vectors; v++)
        vectors[v] = load_vector(
            lowering, build_offset(builder, panel, build_i64(builder, (int64_t)v * lowering->lanes)), NULL,
            NULL);
    for (int row = 0; row < rows; row++) {
        Value *factor = build_load(builder, operand_address(product, &product->factors, inner, row), NULL,
                                   NULL, (MemoryAttributes){0});
        for (int v = 0; v < product->vectors; v++, sums++)
            *sums = multiply_add(builder, vectors[v], as_vector(lowering, factor), *sums);
    }
}

static void emit_inner_loop(const Product *product, int rows, Value **sums)
{
    Lowering *lowering = product->lowering;
    Builder *builder = lowering->builder;
    int steps = product->depth / product->depth_unroll;
    Loop loop = begin_loop(lowering, build_i64(builder, steps), rows * product->vectors, sums);
    Value *turn =
        build_binary(builder, OP_ADD, build_with_integer(builder, OP_MUL, product->call, steps), loop.index);
    prefetch_listed(lowering, product->upcoming, turn);
    Value *inner = build_with_integer(builder, OP_MUL, loop.index, product->depth_unroll);
    for (int i = 0; i < product->depth_unroll; i++)
        emit_outer_product(product, build_with_integer(builder, OP_ADD, inner, i), rows, sums);
    end_loop(lowering, &loop);
}

/* The addend comes in last, so that waiting for it overlaps the next block's products. */
static void emit_micro_kernel(const Product *product, int rows)
{
    Lowering *lowering = product->lowering;
    Builder *builder = lowering->builder;
    const Value *addend = product->op->operands[2];
    Value *sums[MAX_ACCUMULATORS] = {0};
    for (int i = 0; i < rows * product->vectors; i++)
        sums[i] = build_bits(builder, vector_type(lowering, addend->type), 0);
    emit_inner_loop(product, rows, sums);

    Scope *scope = open_scope(lowering, NULL);
    if (product->corner.length < lowering->lanes)
        scope->active = lanes_below(lowering, build_i64(builder, product->corner.length));
    for (int i = 0; i < rows * product->vectors; i++) {
        Run run = product->corner;
        Value **row = &run.index[product->form.row_axis], **column = &run.index[product->form.lane_axis];
        *row = build_with_integer(builder, OP_ADD, *row, i / product->vectors);
        *column =
            build_with_integer(builder, OP_ADD, *column, (int64_t)(i % product->vectors) * lowering->lanes);
        Value *total = is_constant(addend, 0)
                           ? sums[i]
                           : build_binary(builder, OP_ADD, sums[i], elements_at(scope, addend, &run));
        write_view(scope, product->result, addend->type, &run, total);
    }
}

/* A panel stays in the first-level cache while every row goes past it. */
static void emit_panel(Product *product, Value *panel)
{
    Lowering *lowering = product->lowering;
    Builder *builder = lowering->builder;
    Value **row = &product->corner.index[product->form.row_axis];
    const Value *result = product->op->results[0];
    int rows = result->type->shape[product->form.row_axis], rest = rows % product->block_rows;
    Value *needed = needed_extent(lowering, result, result->type, product->form.row_axis);
    Value *blocks =
        count_steps(lowering, build_with_integer(builder, OP_MIN, needed, rows - rest), product->block_rows);
    Loop loop = begin_loop(lowering, blocks, 0, NULL);
    *row = build_with_integer(builder, OP_MUL, loop.index, product->block_rows);
    product->call = build_binary(builder, OP_ADD, build_binary(builder, OP_MUL, panel, blocks), loop.index);
    emit_micro_kernel(product, product->block_rows);
    end_loop(lowering, &loop);
    if (rest == 0)
        return;
    Product last = *product;
    last.corner.index[product->form.row_axis] = build_i64(builder, rows - rest);
    last.upcoming.lines_per_turn = 0;
    Value *reaches = build_binary(builder, OP_LT, last.corner.index[product->form.row_axis], needed);
    loop = begin_loop(lowering, build_cast(builder, reaches, DTYPE_I64), 0, NULL);
    emit_micro_kernel(&last, rest);
    end_loop(lowering, &loop);
}

/* Spreads the fetching of the next operands evenly over this product's steps. */
static void plan_steps(Product *product)
{
    const Type *type = product->op->results[0]->type;
    int64_t calls = (int64_t)(type->shape[product->form.lane_axis] / product->form.panel_width) *
                    (type->shape[product->form.row_axis] / product->block_rows);
    product->depth_unroll =
        MIN(product->depth, product->vectors * product->block_rows > 8 ? 2 : MAX_DEPTH_UNROLL);
    product->upcoming =
        list_upcoming_lines(product->lowering, 2, product->op->operands,
                            calls * (product->depth / product->depth_unroll), MAX_LINES_PER_STEP);
}

static void emit_vector_product(Product *product)
{
    Lowering *lowering = product->lowering;
    const Value *result = product->op->results[0];
    DotForm form = product->form;
    int rows = result->type->shape[form.row_axis], steps[MAX_RANK] = {0};
    product->vectors = (int)divide_up(form.panel_width, lowering->lanes);
    product->block_rows =
        MIN(register_budget(lowering->target, result->type) / product->vectors, MIN(rows, MAX_BLOCK_ROWS));
    plan_steps(product);

    steps[form.lane_axis] = form.panel_width;
    steps[form.row_axis] = rows;
    Loops loops = begin_loops(lowering, result->type, steps, result, &product->corner);
    emit_panel(product, loops.loops[form.lane_axis].index);
    end_loops(lowering, &loops);
}

void lower_dot(Lowering *lowering, const Op *op)
{
    DotForm form = dot_form(op, lowering->plan.tiles, lowering->target);
    Product product = {lowering, op, form, prepare_operand(lowering, op, form, form.panel_operand)};
    product.factors = prepare_operand(lowering, op, form, 1 - form.panel_operand);
    product.result = result_view(lowering, op->results[0], form.lane_axis);
    product.depth = product.panels.type->shape[form.row_axis];
    product.corner =
        (Run){.axis = form.lane_axis, .length = MIN(form.panel_width, lowering->lanes), .is_aligned = true};
    remark(lowering->context, op->span, "multiplies %s %s, with lanes along the result's %s",
           dtype_info[op->operands[0]->type->dtype].text, form.uses_amx ? "on AMX" : "in vector registers",
           form.panel_operand == 1 ? "rows" : "columns");
    if (form.uses_amx)
        emit_amx_product(&product);
    else
        emit_vector_product(&product);
    lowering->views[op->results[0]->id] = product.result;
}
