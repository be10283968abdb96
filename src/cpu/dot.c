/* Matrix products. The right operand is packed into panels a few vectors wide; a micro-kernel then keeps a
 * few rows of one panel's width of the result in registers while it goes along the inner axis, multiplying
 * each vector of the panel by a broadcast element of the left operand. */
#include "base/bits.h"
#include "cpu/lowering.h"
#include "cpu/passes.h"

enum { MAX_ACCUMULATORS = 24 };

/* ---- Dtypes ---- */

static bool convert_operands(Rewriter *rewriter, const Op *op)
{
    if (op->opcode != OP_DOT)
        return false;
    Builder *builder = &rewriter->builder;
    DType result = op->results[0]->type->dtype;
    DType dtype = dtype_is_float(result) && dtype_bits(result) < 32 ? DTYPE_F32 : result;
    Value **operands = rewritten_operands(rewriter, op);
    for (int i = 0; i < 3; i++)
        operands[i] = build_cast(builder, operands[i], dtype);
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

/* ---- Loops ---- */

typedef struct Product {
    Lowering *lowering;
    const Value *a, *b, *c;
    const View *a_view, *b_view, *result;
    int rows, columns, depth;
    int vectors; /* across a panel */
    Run corner;  /* of the block of the result that is in hand */
} Product;

static Run moved_by(const Product *product, Run run, int rows, int columns)
{
    Builder *builder = product->lowering->builder;
    int last = product->c->type->rank - 1;
    run.index[last - 1] = build_with_integer(builder, OP_ADD, run.index[last - 1], rows);
    run.index[last] = build_with_integer(builder, OP_ADD, run.index[last], columns);
    return run;
}

static Value *multiply_add(Builder *builder, Value *a, Value *b, Value *sum)
{
    if (dtype_is_float(sum->type->dtype))
        return build_fma(builder, a, b, sum);
    return build_binary(builder, OP_ADD, sum, build_binary(builder, OP_MUL, a, b));
}

static void emit_depth_loop(const Product *product, int rows, Value **sums)
{
    Lowering *lowering = product->lowering;
    Builder *builder = lowering->builder;
    int last = product->c->type->rank - 1, vectors = product->vectors;
    Loop loop = begin_loop(lowering, build_i64(builder, product->depth), rows * vectors, sums);
    Run in_a = product->corner, in_b = product->corner;
    in_a.index[last] = in_b.index[last - 1] = build_i64(builder, 0);
    Value *a = build_offset(builder, view_address(lowering, product->a_view, product->a->type, &in_a),
                            build_with_integer(builder, OP_MUL, loop.index, product->a_view->strides[last]));
    Value *b =
        build_offset(builder, view_address(lowering, product->b_view, product->b->type, &in_b),
                     build_with_integer(builder, OP_MUL, loop.index, product->b_view->strides[last - 1]));
    Value *panel[MAX_ACCUMULATORS];
    for (int v = 0; v < vectors; v++)
        panel[v] = load_vector(
            lowering, build_offset(builder, b, build_i64(builder, (int64_t)v * lowering->lanes)), NULL, NULL);
    for (int row = 0; row < rows; row++) {
        Value *address =
            build_offset(builder, a, build_i64(builder, row * product->a_view->strides[last - 1]));
        Value *factor = as_vector(lowering, build_load(builder, address, NULL, NULL, (MemoryAttributes){0}));
        for (int v = 0; v < vectors; v++)
            sums[row * vectors + v] = multiply_add(builder, factor, panel[v], sums[row * vectors + v]);
    }
    end_loop(lowering, &loop);
}

static void emit_micro_kernel(const Product *product, int rows)
{
    Lowering *lowering = product->lowering;
    int vectors = product->vectors;
    Scope *scope = open_scope(lowering, NULL);
    if (product->corner.axis != NO_AXIS && product->columns < lowering->lanes)
        scope->active = lanes_below(lowering, build_i64(lowering->builder, product->columns));
    Value *sums[MAX_ACCUMULATORS] = {0};
    for (int i = 0; i < rows * vectors; i++) {
        Run run = moved_by(product, product->corner, i / vectors, i % vectors * lowering->lanes);
        sums[i] = as_vector(lowering, elements_at(scope, product->c, &run));
    }
    emit_depth_loop(product, rows, sums);
    for (int i = 0; i < rows * vectors; i++) {
        Run run = moved_by(product, product->corner, i / vectors, i % vectors * lowering->lanes);
        write_view(scope, product->result, product->c->type, &run, sums[i]);
    }
}

/* A panel stays in the first-level cache while every row goes past it. */
static void emit_panel(Product *product, int block_rows)
{
    Lowering *lowering = product->lowering;
    Builder *builder = lowering->builder;
    Value **row = &product->corner.index[product->c->type->rank - 2];
    int blocks = product->rows / block_rows, rest = product->rows % block_rows;
    Loop loop = begin_loop(lowering, build_i64(builder, blocks), 0, NULL);
    *row = build_with_integer(builder, OP_MUL, loop.index, block_rows);
    emit_micro_kernel(product, block_rows);
    end_loop(lowering, &loop);
    *row = build_i64(builder, product->rows - rest);
    if (rest > 0)
        emit_micro_kernel(product, rest);
}

static const View *pack_panels(const Product *product)
{
    Lowering *lowering = product->lowering;
    const Type *type = product->b->type;
    int last = type->rank - 1;
    View *view = allocate_view(lowering, type, last, lowering->position);
    view->panel_width = MIN(product->columns, product->vectors * lowering->lanes);
    view->panel_stride = (int64_t)product->depth * view->panel_width;
    view->strides[last - 1] = view->panel_width;
    store_tile(lowering, product->b, view);
    return view;
}

void lower_dot(Lowering *lowering, const Op *op)
{
    Builder *builder = lowering->builder;
    const Value *result = op->results[0];
    const Type *type = result->type;
    int last = type->rank - 1, registers = dtype_bits(type->dtype) / 32; /* for one vector */
    bool has_many_registers = lowering->target.vectors == CPU_AVX512;
    Product product = {lowering,
                       op->operands[0],
                       op->operands[1],
                       op->operands[2],
                       .a_view = lowering->views[op->operands[0]->id],
                       .rows = type->shape[last - 1],
                       .columns = type->shape[last],
                       .depth = op->operands[0]->type->shape[last]};
    product.vectors =
        MAX(MIN(product.columns / lowering->lanes, (has_many_registers ? 4 : 2) / registers), 1);
    int block_rows =
        (has_many_registers ? MAX_ACCUMULATORS : MAX_ACCUMULATORS / 2) / registers / product.vectors;
    product.b_view = pack_panels(&product);
    product.result = result_view(lowering, result, last);

    Type panels = *type;
    panels.shape[last] /= product.b_view->panel_width;
    product.corner = (Run){.axis = last, .length = MIN(product.columns, lowering->lanes), .is_aligned = true};
    Loops loops = begin_loops(lowering, &panels, 1U << (last - 1), &product.corner);
    product.corner.index[last] =
        build_with_integer(builder, OP_MUL, product.corner.index[last], product.b_view->panel_width);
    emit_panel(&product, MIN(block_rows > 8 ? 8 : block_rows, product.rows));
    end_loops(lowering, &loops);
    lowering->views[result->id] = product.result;
}
