/* Matrix products. A micro-kernel keeps a few rows of one panel's width of the result in registers while it
 * goes along the inner axis, multiplying each vector of a panel of one operand by a broadcast element of the
 * other. Where the target multiplies pairs of 16-bit numbers, a pair along the inner axis counts as one
 * element. */
#include "cpu/dot.h"

#include "base/bits.h"

enum { MAX_DEPTH_UNROLL = 4, MAX_LINES_PER_TURN = 4 };

static Value *multiply_add(Builder *builder, Value *a, Value *b, Value *sum)
{
    if (a->type != sum->type)
        return build_value(builder, OP_PACKED_DOT, sum->type, VALUES(a, b, sum), NO_ATTRIBUTES);
    if (dtype_is_float(sum->type->dtype))
        return build_value(builder, OP_ACCUMULATE, sum->type, VALUES(a, b, sum), NO_ATTRIBUTES);
    return build_binary(builder, OP_ADD, sum, build_binary(builder, OP_MUL, a, b));
}

/* An operand's place along the inner axis, in a panel or a row of the block that is in hand. */
typedef struct Stream {
    Value *start;
    int64_t stride;
    Value *within; /* if set, the stream is of pointers to borrowed rows, and this is the place in each */
} Stream;

static Stream stream_of(const Product *product, const Operand *operand, int outer)
{
    Builder *builder = product->lowering->builder;
    Run at = product->corner;
    int outer_axis = product->form.lane_axis + product->form.row_axis - operand->inner_axis;
    at.index[operand->inner_axis] = build_i64(builder, 0);
    at.index[outer_axis] = build_with_integer(builder, OP_ADD, at.index[outer_axis], outer);
    if (operand->view->rows != NULL && operand->view->row_axis == operand->inner_axis)
        return (Stream){operand->view->rows, 1, at.index[outer_axis]};
    return (Stream){view_address(product->lowering, operand->view, operand->type, &at),
                    operand->view->strides[operand->inner_axis]};
}

/* So many elements past the place `inner + more`. */
static Value *address_in_stream(Builder *builder, Stream stream, Value *inner, int more, int past)
{
    if (stream.within != NULL)
        return offset_by(builder,
                         load_word(builder, stream.start, build_with_integer(builder, OP_ADD, inner, more)),
                         stream.within);
    Value *distance = build_with_integer(builder, OP_MUL, inner, stream.stride);
    return offset_by(builder, stream.start,
                     build_with_integer(builder, OP_ADD, distance, more * stream.stride + past));
}

static int vectors_across(const Product *product)
{
    return (int)divide_up(product->form.panel_width, product->lowering->lanes);
}

static int depth_unroll(const Product *product)
{
    return MIN(product->depth, vectors_across(product) * product->form.block_rows > 8 ? 2 : MAX_DEPTH_UNROLL);
}

typedef struct Streams {
    Stream panel, factors[MAX_ACCUMULATORS];
    int rows;
} Streams;

static void emit_outer_product(const Product *product, const Streams *streams, Value *inner, int more,
                               Value **sums)
{
    Lowering *lowering = product->lowering;
    Builder *builder = lowering->builder;
    Value *vectors[MAX_ACCUMULATORS];
    for (int v = 0; v < vectors_across(product); v++)
        vectors[v] = load_vector(lowering,
                                 address_in_stream(builder, streams->panel, inner, more, v * lowering->lanes),
                                 NULL, NULL);
    for (int row = 0; row < streams->rows; row++) {
        Value *factor = build_load(builder, address_in_stream(builder, streams->factors[row], inner, more, 0),
                                   NULL, NULL, (MemoryAttributes){0});
        for (int v = 0; v < vectors_across(product); v++, sums++)
            *sums = multiply_add(builder, vectors[v], as_vector(lowering, factor), *sums);
    }
}

/* `block` numbers the whole blocks of the result. The rows that are left over, with NULL, get less code. */
static void emit_inner_loops(const Product *product, Value *block, int rows, Value **sums)
{
    Lowering *lowering = product->lowering;
    Builder *builder = lowering->builder;
    int unroll = block != NULL ? depth_unroll(product) : 1, count = rows * vectors_across(product);
    Loop places =
        begin_loop(lowering, build_with_integer(builder, OP_ADD, product->batch.place, 1), count, sums);
    Step step = recall_step(product, places.index);
    Streams streams = {stream_of(product, &step.panels, 0), .rows = rows};
    for (int row = 0; row < rows; row++)
        streams.factors[row] = stream_of(product, &step.factors, row);
    Value *lines = block != NULL ? lines_for_step(product, block, places.index) : NULL;

    Loop turns = begin_loop(lowering, count_steps(lowering, step.depth, unroll), count, sums);
    if (lines != NULL)
        prefetch_listed(lowering, product->upcoming, lines, turns.index);
    for (int i = 0; i < unroll; i++)
        emit_outer_product(product, &streams, build_with_integer(builder, OP_MUL, turns.index, unroll), i,
                           sums);
    end_loop(lowering, &turns);
    end_loop(lowering, &places);
}

static Run run_of_sum(const Product *product, int number)
{
    Builder *builder = product->lowering->builder;
    Run run = product->corner;
    Value **row = &run.index[product->form.row_axis], **column = &run.index[product->form.lane_axis];
    *row = build_with_integer(builder, OP_ADD, *row, number / vectors_across(product));
    *column = build_with_integer(builder, OP_ADD, *column,
                                 (int64_t)(number % vectors_across(product)) * product->lowering->lanes);
    return run;
}

/* A batch starts from the addend, which keeps the order of its sums. For a single step the addend comes in
 * last, so that waiting for it overlaps the next block's products. */
static void emit_micro_kernel(const Product *product, Value *block, int rows)
{
    Lowering *lowering = product->lowering;
    Builder *builder = lowering->builder;
    const Value *addend = product->op->operands[2];
    bool adds_first = product->batch.most > 1, adds_last = !adds_first && !is_constant(addend, 0);
    Scope *scope = open_scope(lowering, NULL);
    if (product->corner.length < lowering->lanes)
        scope->active = lanes_below(lowering, build_i64(builder, product->corner.length));

    Value *sums[MAX_ACCUMULATORS] = {0};
    for (int i = 0; i < rows * vectors_across(product); i++) {
        Run run = run_of_sum(product, i);
        sums[i] = adds_first ? as_vector(lowering, elements_at(scope, addend, &run))
                             : build_bits(builder, vector_type(lowering, addend->type), 0);
    }
    emit_inner_loops(product, block, rows, sums);
    for (int i = 0; i < rows * vectors_across(product); i++) {
        Run run = run_of_sum(product, i);
        Value *total =
            adds_last ? build_binary(builder, OP_ADD, sums[i], elements_at(scope, addend, &run)) : sums[i];
        write_view(scope, product->result, addend->type, &run, total);
    }
}

/* A panel stays in the nearest cache while every row goes past it. */
static void emit_panel(Product *product, Value *panel)
{
    Lowering *lowering = product->lowering;
    Builder *builder = lowering->builder;
    DotForm form = product->form;
    Value **row = &product->corner.index[form.row_axis];
    const Value *result = product->op->results[0];
    int rows = result->type->shape[form.row_axis], rest = rows % form.block_rows;
    Value *needed = needed_extent(lowering, result, result->type, form.row_axis);
    Value *blocks =
        count_steps(lowering, build_with_integer(builder, OP_MIN, needed, rows - rest), form.block_rows);
    Loop loop = begin_loop(lowering, blocks, 0, NULL);
    *row = build_with_integer(builder, OP_MUL, loop.index, form.block_rows);
    emit_micro_kernel(product,
                      build_binary(builder, OP_ADD, build_binary(builder, OP_MUL, panel, blocks), loop.index),
                      form.block_rows);
    end_loop(lowering, &loop);
    if (rest == 0)
        return;
    *row = build_i64(builder, rows - rest);
    Guard if_needed = begin_guard(lowering, build_binary(builder, OP_LT, *row, needed));
    emit_micro_kernel(product, NULL, rest);
    end_guard(lowering, if_needed);
}

static void emit_vector_product(Product *product)
{
    Lowering *lowering = product->lowering;
    const Value *result = product->op->results[0];
    DotForm form = product->form;
    int steps[MAX_RANK] = {0};
    steps[form.lane_axis] = form.panel_width;
    steps[form.row_axis] = result->type->shape[form.row_axis];
    int64_t blocks = (int64_t)(result->type->shape[form.lane_axis] / form.panel_width) *
                     (steps[form.row_axis] / form.block_rows);
    plan_prefetching(product, blocks, product->depth / depth_unroll(product), MAX_LINES_PER_TURN);
    Loops loops = begin_loops(lowering, result->type, steps, result, &product->corner);
    emit_panel(product, loops.loops[form.lane_axis].index);
    end_loops(lowering, &loops);
}

static void round_need(Lowering *lowering, const Value *tile, int axis, int multiple)
{
    const Value *where = needed_where(lowering->needs, tile, axis);
    if (where == NULL)
        return;
    const int *known = map_get_pointer(&lowering->granules, where);
    int granule = multiple;
    while (known != NULL && granule % *known != 0)
        granule += multiple;
    map_put_pointer(lowering->context, &lowering->granules, where,
                    COPY_ARRAY(lowering->context, int, &granule, 1));
}

/* A product works in whole blocks. Stale bytes in their unneeded part could be subnormal numbers, which take a
 * hundred times as long to multiply, so that part is computed like the rest. */
void note_granules(Op *op, void *state)
{
    Lowering *lowering = state;
    if (op->opcode != OP_DOT || lowering->needs == NULL)
        return;
    DotForm form = dot_form(op, lowering->plan.tiles, lowering->target);
    round_need(lowering, op->results[0], form.lane_axis, form.panel_width);
    round_need(lowering, op->results[0], form.row_axis, form.block_rows);
}

void lower_dot(Lowering *lowering, const Op *op)
{
    const Type *left = op->operands[0]->type;
    DotForm form = dot_form(op, lowering->plan.tiles, lowering->target);
    Product product = {lowering,
                       op,
                       form,
                       .result = result_view(lowering, op->results[0], form.lane_axis),
                       .depth = left->shape[left->rank - 1] / elements_per_word(left),
                       .corner = {.axis = form.lane_axis,
                                  .length = MIN(form.panel_width, lowering->lanes),
                                  .is_aligned = true}};
    remark(lowering->context, op->span, "multiplies %s %s, with lanes along the result's %s",
           dtype_info[left->dtype].text, form.uses_amx ? "on AMX" : "in vector registers",
           form.panel_operand == 1 ? "rows" : "columns");
    product.batch = plan_batch(&product);
    product.step.panels = prepare_operand(&product, form.panel_operand);
    product.step.factors = prepare_operand(&product, 1 - form.panel_operand);
    product.step.depth = live_depth(&product);
    record_step(&product);

    Guard if_last = begin_guard(lowering, product.batch.is_last);
    if (form.uses_amx)
        emit_amx_product(&product);
    else
        emit_vector_product(&product);
    end_guard(lowering, if_last);
    lowering->views[op->results[0]->id] = product.result;
}
