/* Matrix products. A micro-kernel keeps a few rows of one panel's width of the result in registers while it
 * goes along the inner axis, multiplying each vector of a panel of one operand by a broadcast element of the
 * other. Where the target multiplies pairs of 16-bit numbers, a pair along the inner axis counts as one
 * element. */
#include "cpu/dot.h"

#include "base/bits.h"
#include "cpu/lowering.h"
#include "cpu/passes.h"

enum { MAX_ACCUMULATORS = 24, MAX_BLOCK_ROWS = 8, MAX_DEPTH_UNROLL = 4 };

/* ---- Dtypes ---- */

/* Every 8-bit float is a bf16, and every 8-bit integer an i16. */
static DType multiplied_dtype(const Op *dot, DType accumulated, CpuTarget target)
{
    const Type *a = dot->operands[0]->type;
    if (a->shape[a->rank - 1] < 2)
        return accumulated;
    if (accumulated == DTYPE_I32 && dtype_bits(a->dtype) == 8 && target.vectors != CPU_PORTABLE)
        return DTYPE_I16;
    bool fits_bf16 =
        dtype_bits(a->dtype) == 8 || (a->dtype == DTYPE_BF16 && dot->operands[1]->type->dtype == DTYPE_BF16);
    return accumulated == DTYPE_F32 && fits_bf16 && target.has_bf16 && target.vectors == CPU_AVX512
               ? DTYPE_BF16
               : accumulated;
}

static bool convert_operands(Rewriter *rewriter, const Op *op)
{
    if (op->opcode != OP_DOT)
        return false;
    Builder *builder = &rewriter->builder;
    DType result = op->results[0]->type->dtype;
    DType accumulated = dtype_bits(result) >= 32 ? result : dtype_is_float(result) ? DTYPE_F32 : DTYPE_I32;
    DType multiplied = multiplied_dtype(op, accumulated, *(const CpuTarget *)rewriter->state);
    Value **operands = rewritten_operands(rewriter, op);
    for (int i = 0; i < 3; i++)
        operands[i] = build_cast(builder, operands[i], i < 2 ? multiplied : accumulated);
    Value *product = build_value(builder, OP_DOT, operands[2]->type, 3, operands, op->attributes);
    rewrite_as(rewriter, op->results[0], build_cast(builder, product, result));
    return true;
}

Function *convert_dot_operands(const Function *function, CpuTarget target)
{
    Rewriter rewriter = rewriter_start(function, convert_operands, &target);
    rewriter.builder.hoists = true;
    rewrite_inline(&rewriter, function->body, NULL);
    return rewriter.builder.function;
}

/* ---- The form ---- */

static int register_budget(CpuTarget target, const Type *result)
{
    return (target.vectors == CPU_AVX512 ? MAX_ACCUMULATORS : MAX_ACCUMULATORS / 2) * 32 /
           dtype_bits(result->dtype);
}

static DotForm form_along(const Op *dot, int lane_axis, CpuTarget target)
{
    const Type *type = dot->results[0]->type;
    int last = type->rank - 1, widest = MAX(register_budget(target, type) / 6, 1) * lane_count(target);
    return (DotForm){lane_axis, 2 * last - 1 - lane_axis, lane_axis == last,
                     MIN(type->shape[lane_axis], widest)};
}

/* In multiply-adds of vectors. A narrow panel leaves the multipliers waiting for loads. */
static int64_t cost_of_form(const Op *dot, const TilePlan *tiles, DotForm form, CpuTarget target)
{
    enum { TRANSPOSITION_COST = 6 }; /* for one vector */
    const Value *panels = dot->operands[form.panel_operand];
    const Type *type = dot->results[0]->type;
    int lanes = lane_count(target), depth = panels->type->shape[form.row_axis];
    int64_t vectors = divide_up(type->shape[form.lane_axis], lanes);
    int64_t cost = vectors * depth * type->shape[form.row_axis];
    cost += form.panel_width <= lanes ? cost / 8 : 0;
    if (tiles[panels->id].natural_axis == form.row_axis && value_block(panels) == dot->parent)
        cost += TRANSPOSITION_COST * vectors * depth;
    if (tiles[dot->operands[2]->id].natural_axis == form.row_axis)
        cost += TRANSPOSITION_COST * vectors * type->shape[form.row_axis];
    return cost;
}

DotForm dot_form(const Op *dot, const TilePlan *tiles, CpuTarget target)
{
    int last = dot->results[0]->type->rank - 1;
    DotForm plain = form_along(dot, last, target), turned = form_along(dot, last - 1, target);
    return cost_of_form(dot, tiles, turned, target) < cost_of_form(dot, tiles, plain, target) ? turned
                                                                                              : plain;
}

/* ---- Operands ---- */

/* An operand in memory, as elements of 32 or 64 bits. */
typedef struct Operand {
    const Value *tile;
    const Type *type;
    const View *view;
    int inner_axis;
} Operand;

static const Type *type_of_pairs(Context *context, const Type *type, int inner_axis)
{
    Type pairs = {.dtype = DTYPE_U32, .rank = type->rank};
    for (int axis = 0; axis < type->rank; axis++)
        pairs.shape[axis] = type->shape[axis] / (axis == inner_axis ? 2 : 1);
    return type_intern(context, pairs);
}

static void copy_elements(Nest *nest, Scope *scope, const Run *run, int copy)
{
    (void)copy;
    Builder *builder = nest->lowering->builder;
    const Operand *from = nest->task, *to = from + 1;
    if (from->type == to->type) {
        write_view(scope, to->view, to->type, run, read_view(scope, from->view, from->type, run));
        return;
    }
    Value *pair = build_bits(builder, scalar_type(builder->context, DTYPE_U32), 0);
    for (int half = 0; half < 2; half++) {
        Run at = *run;
        at.index[from->inner_axis] = build_with_integer(
            builder, OP_ADD, build_with_integer(builder, OP_MUL, run->index[from->inner_axis], 2), half);
        Value *bits = build_bitcast(builder, read_view(scope, from->view, from->type, &at),
                                    &(Type){.dtype = DTYPE_U16});
        pair = build_binary(
            builder, OP_OR, pair,
            build_with_integer(builder, OP_SHL, build_cast(builder, bits, DTYPE_U32), 16 * (int64_t)half));
    }
    write_view(scope, to->view, to->type, run, pair);
}

/* A copy in panels along the outer axis, with 16-bit elements paired. */
static Operand repack(Lowering *lowering, Operand from, int outer_axis, int panel_width)
{
    Operand to = from;
    if (dtype_bits(from.type->dtype) == 16)
        to.type = type_of_pairs(lowering->context, from.type, from.inner_axis);
    to.view = allocate_panels(lowering, to.type, outer_axis, panel_width, lowering->position);
    if (from.type == to.type &&
        can_transpose(lowering, to.type, unit_axis(from.view, from.type), outer_axis)) {
        transpose_view(lowering, to.type, from.view, to.view, from.tile);
        return to;
    }
    int axis = to.type->shape[outer_axis] > 1 ? outer_axis : NO_AXIS;
    emit_nest(&(Nest){lowering, to.type, axis, .needed = from.tile, .visit = copy_elements,
                      .task = (Operand[]){from, to}});
    return to;
}

/* Pairs that are adjacent already need no copy. */
static Operand as_words(Lowering *lowering, Operand operand)
{
    if (dtype_bits(operand.type->dtype) != 16 || unit_axis(operand.view, operand.type) != operand.inner_axis)
        return operand;
    View *view = NEW(lowering->context, View);
    view->base = build_bitcast(lowering->builder, operand.view->base,
                               pointer_type(lowering->context, scalar_type(lowering->context, DTYPE_U32)));
    for (int axis = 0; axis < operand.type->rank; axis++)
        view->strides[axis] = axis == operand.inner_axis ? 1 : operand.view->strides[axis] / 2;
    return (Operand){operand.tile, type_of_pairs(lowering->context, operand.type, operand.inner_axis), view,
                     operand.inner_axis};
}

static Operand prepare_operand(Lowering *lowering, const Op *op, DotForm form, int index)
{
    const Value *tile = op->operands[index];
    bool is_panels = index == form.panel_operand;
    int outer_axis = is_panels ? form.lane_axis : form.row_axis;
    Operand operand = as_words(lowering, (Operand){tile, tile->type, lowering->views[tile->id],
                                                   is_panels ? form.row_axis : form.lane_axis});
    bool lies_well =
        !is_panels || operand.view->strides[outer_axis] == 1 || tile->type->shape[outer_axis] == 1;
    if (lies_well && dtype_bits(operand.type->dtype) >= 32)
        return operand;
    return repack(lowering, operand, outer_axis,
                  is_panels ? form.panel_width : tile->type->shape[outer_axis]);
}

/* ---- Loops ---- */

typedef struct Product {
    Lowering *lowering;
    const Op *op;
    DotForm form;
    Operand panels, factors;
    const View *result;
    int vectors; /* across a panel */
    int block_rows, depth;
    Run corner;  /* of the block of the result that is in hand */
    Value *call; /* counts the micro-kernel's runs */
    LineList upcoming;
    int depth_unroll, lines_per_step;
} Product;

static Value *multiply_add(Builder *builder, Value *a, Value *b, Value *sum)
{
    if (a->type != sum->type)
        return build_value(builder, OP_PACKED_DOT, sum->type, VALUES(a, b, sum), NO_ATTRIBUTES);
    if (dtype_is_float(sum->type->dtype))
        return build_fma(builder, a, b, sum);
    return build_binary(builder, OP_ADD, sum, build_binary(builder, OP_MUL, a, b));
}

static Value *start_of_step(const Product *product, Operand operand, Value *step)
{
    Builder *builder = product->lowering->builder;
    Run start = product->corner;
    start.index[operand.inner_axis] = build_i64(builder, 0);
    int64_t stride = operand.view->strides[operand.inner_axis] * product->depth_unroll;
    return build_offset(builder, view_address(product->lowering, operand.view, operand.type, &start),
                        build_with_integer(builder, OP_MUL, step, stride));
}

static void emit_outer_product(const Product *product, Value *panel, Value *factors, int inner, int rows,
                               Value **sums)
{
    Lowering *lowering = product->lowering;
    Builder *builder = lowering->builder;
    const int64_t *strides = product->factors.view->strides;
    Value *vectors[MAX_ACCUMULATORS];
    for (int v = 0; v < product->vectors; v++) {
        int64_t offset =
            inner * product->panels.view->strides[product->form.row_axis] + (int64_t)v * lowering->lanes;
        vectors[v] =
            load_vector(lowering, build_offset(builder, panel, build_i64(builder, offset)), NULL, NULL);
    }
    for (int row = 0; row < rows; row++) {
        int64_t offset = inner * strides[product->form.lane_axis] + row * strides[product->form.row_axis];
        Value *factor = build_load(builder, build_offset(builder, factors, build_i64(builder, offset)), NULL,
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
    Value *panel = start_of_step(product, product->panels, loop.index),
          *factors = start_of_step(product, product->factors, loop.index);
    Value *turn =
        build_binary(builder, OP_ADD, build_with_integer(builder, OP_MUL, product->call, steps), loop.index);
    prefetch_listed(lowering, product->upcoming, turn, product->lines_per_step);
    for (int inner = 0; inner < product->depth_unroll; inner++)
        emit_outer_product(product, panel, factors, inner, rows, sums);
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
    last.lines_per_step = 0;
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
                            calls * (product->depth / product->depth_unroll), &product->lines_per_step);
}

void lower_dot(Lowering *lowering, const Op *op)
{
    const Value *result = op->results[0];
    DotForm form = dot_form(op, lowering->plan.tiles, lowering->target);
    Product product = {lowering, op, form, prepare_operand(lowering, op, form, form.panel_operand),
                       .vectors = (int)divide_up(form.panel_width, lowering->lanes)};
    product.factors = prepare_operand(lowering, op, form, 1 - form.panel_operand);
    product.result = result_view(lowering, result, form.lane_axis);
    product.depth = product.panels.type->shape[form.row_axis];
    product.block_rows =
        MIN(MIN(register_budget(lowering->target, result->type) / product.vectors, MAX_BLOCK_ROWS),
            result->type->shape[form.row_axis]);
    plan_steps(&product);

    int steps[MAX_RANK] = {0};
    steps[form.lane_axis] = form.panel_width;
    steps[form.row_axis] = result->type->shape[form.row_axis];
    product.corner =
        (Run){.axis = form.lane_axis, .length = MIN(form.panel_width, lowering->lanes), .is_aligned = true};
    Loops loops = begin_loops(lowering, result->type, steps, result, &product.corner);
    emit_panel(&product, loops.loops[form.lane_axis].index);
    end_loops(lowering, &loops);
    lowering->views[result->id] = product.result;
}
