/* Writes a group of stages as a kernel of tiles.
 *
 * A tile has a row axis and a column axis. For `Total[r] = sum over c of X[r, c]` on a GPU, the shared axis r
 * takes the rows and the stage's own axis c the columns:
 *
 *     r = program * 2 + row_lane
 *     for chunk in range(ceildiv(columns, 512)):
 *         c = chunk * 512 + column_lane
 *         running += if_then_else(r < rows and c < columns, X[r, c], 0)
 *     Total[r] = tile_reduce(running)
 *
 * The algebra drops whichever masks the sizes make needless. What a stage writes stays in a register for the
 * stages after it. */
#include "tensorir/lower/stage.h"

#include <math.h>

enum { ROW, COLUMN, NO_SIDE };
enum { MAX_UNROLLED_STEPS = 32 };

typedef struct Shape {
    int sides[2], depth;
    int warp_count, stage_count;
} Shape;

/* Which axes the tiles lie along. */
typedef struct Tiling {
    TirExpr *shared[2]; /* either may be NULL */
    int own_side;       /* the one that each stage gives to an axis of its own */
    bool is_product, is_transposing;
    Contraction contraction;
} Tiling;

/* What stands for the axes at one place in the kernel, and which lanes count there. */
typedef struct Frame {
    TirExprs axes, values;
    TirExprs lanes, masks;
} Frame;

typedef struct Writer {
    Lowering *lowering;
    Context *context;
    const Group *group;
    Tiling tiling;
    Shape shape;
    Map registers; /* of the buffers written so far */
    const Frame *frame;
} Writer;

/* ---- Looking at accesses ---- */

TirExpr *nearest_axis(TirExpr *element, TirExprs axes)
{
    if (element == NULL)
        return NULL;
    FOR_EACH (part, tir_linear(tir_address(element), axes).parts)
        FOR_EACH (variable, tir_find(part.digit, TIR_VARIABLE))
            if (tir_position(axes, variable) >= 0)
                return variable;
    return NULL;
}

/* The load that reaches the most elements, or NULL. */
static TirExpr *largest_load(const Stage *stage)
{
    TirExpr *largest = NULL;
    double most = 0;
    FOR_EACH (load, stage_loads(stage)) {
        TirExprs used = {0};
        FOR_EACH (axis, tir_join(stage->spatial, stage->reducing))
            if (tir_uses(load, axis))
                LIST_PUSH(load->context, &used, axis);
        if (estimate_points(used) > most) {
            largest = load;
            most = estimate_points(used);
        }
    }
    return largest;
}

bool reads_across_outputs(const Stage *stage)
{
    TirExpr *nearest = nearest_axis(largest_load(stage), tir_join(stage->spatial, stage->reducing));
    return tir_position(stage->spatial, nearest) >= 0 ||
           (stage->spatial.count > 0 && nearest != NULL && estimate_points(TIR_LIST(nearest)) < 8);
}

/* The longest of the axes that `user` has and `other` has not; the last of equals. */
static TirExpr *longest_axis(TirExprs axes, const TirExpr *user, const TirExpr *other)
{
    TirExpr *longest = NULL;
    FOR_EACH (axis, axes)
        if ((user == NULL || tir_uses(user, axis)) && !tir_uses(other, axis) &&
            (longest == NULL || estimate_points(TIR_LIST(axis)) >= estimate_points(TIR_LIST(longest))))
            longest = axis;
    return longest;
}

static TirExpr *without_widening(TirExpr *value)
{
    TirExpr *inner = value->op == TIR_CAST ? value->operands.items[0] : value;
    bool is_exact = value->dtype == TILEC_FLOAT32
                        ? inner->dtype == TILEC_FLOAT16 || inner->dtype == TILEC_BFLOAT16
                        : value->dtype == TILEC_INT32 && inner->dtype == TILEC_INT8;
    return is_exact ? inner : value;
}

bool find_contraction(const Stage *stage, Contraction *contraction)
{
    if (stage->reduction == NULL || stage->values.count != 1 ||
        stage->reduction->combined.items[0]->op != TIR_ADD)
        return false;
    TirExpr *product = stage->values.items[0];
    product = tir_is_float(product->dtype) ? without_widening(product) : product;
    if (product->op != TIR_MULTIPLY)
        return false;
    TirExpr *left = product->operands.items[0], *right = product->operands.items[1];
    if (without_widening(left)->dtype == without_widening(right)->dtype) {
        left = without_widening(left);
        right = without_widening(right);
    }
    TirExpr *last = nearest_axis(stage->targets.items[0], stage->spatial);
    bool swaps = last != NULL && tir_uses(left, last) && !tir_uses(right, last);
    Contraction found = {swaps ? right : left, swaps ? left : right};
    found.row = longest_axis(stage->spatial, found.left, found.right);
    found.column = longest_axis(stage->spatial, found.right, found.left);
    found.depth = longest_axis(stage->reducing, NULL, NULL);
    tilec_dtype dtype = left->dtype;
    if (!(dtype == TILEC_FLOAT32 || dtype == TILEC_FLOAT16 || dtype == TILEC_BFLOAT16 ||
          (dtype == TILEC_INT8 && product->dtype == TILEC_INT32)) ||
        found.row == NULL || found.column == NULL || found.depth == NULL)
        return false;
    TirExprs rows = {0};
    FOR_EACH (axis, stage->spatial)
        if (!tir_uses(found.right, axis))
            LIST_PUSH(axis->context, &rows, axis);
    if (estimate_points(rows) < 8 || estimate_points(TIR_LIST(found.column)) < 7 ||
        estimate_points(TIR_LIST(found.depth)) < 8)
        return false;
    *contraction = found;
    return true;
}

/* ---- Choosing tiles ---- */

static TirExprs own_axes(const Group *group, const Stage *stage)
{
    TirExprs own = {0};
    FOR_EACH (axis, tir_join(stage->spatial, stage->reducing))
        if (tir_position(group->shared, axis) < 0)
            LIST_PUSH(axis->context, &own, axis);
    return own;
}

static bool can_fold_lanes(const Stage *stage)
{
    return stage->reducing.count > 0 && (stage->reduction->commutes || stage->reducing.count == 1);
}

/* The one of a stage's own axes that gets lanes, or NULL. Where order matters, only a sole axis can. */
static TirExpr *own_tiled_axis(const Group *group, const Tiling *tiling, const Stage *stage)
{
    TirExprs own = own_axes(group, stage);
    if (tiling->own_side == NO_SIDE || (stage->reduction != NULL && !can_fold_lanes(stage)))
        return NULL;
    TirExpr *nearest =
        nearest_axis(stage->reduction != NULL ? largest_load(stage) : stage->targets.items[0], own);
    return nearest != NULL && tiling->own_side == COLUMN ? nearest : longest_axis(own, NULL, NULL);
}

static Tiling choose_tiling(const Lowering *lowering, const Group *group)
{
    const Stage *leader = group->stages.items[0];
    Tiling tiling = {.own_side = NO_SIDE};
    if (find_contraction(leader, &tiling.contraction)) {
        tiling.is_product = true;
        tiling.shared[ROW] = tiling.contraction.row;
        tiling.shared[COLUMN] = tiling.contraction.column;
        return tiling;
    }
    TirExpr *written = nearest_axis(leader->targets.items[0], group->shared),
            *read = nearest_axis(largest_load(leader), group->shared);
    if (can_fold_lanes(leader) && !reads_across_outputs(leader)) {
        tiling.own_side = COLUMN;
        tiling.shared[ROW] = written;
        return tiling;
    }
    tiling.shared[COLUMN] = leader->reduction != NULL && read != NULL ? read : written;
    if (lowering->target.is_gpu && leader->reducing.count == 1 && estimate_points(leader->reducing) >= 64) {
        tiling.own_side = ROW;
        return tiling;
    }
    tiling.is_transposing = read != NULL && read != tiling.shared[COLUMN];
    tiling.shared[ROW] =
        tiling.is_transposing ? read : longest_axis(group->shared, NULL, tiling.shared[COLUMN]);
    return tiling;
}

/* The power of two that holds the axis, within limits. */
static int side_for(const TirExpr *axis, int least, int most)
{
    if (axis == NULL)
        return 1;
    int side = least;
    while (side < most && side < tir_bounds(axis->range.extent).high)
        side *= 2;
    return side;
}

typedef LIST(Shape) Shapes;

/* Only a large product on a GPU gains from trying several shapes. The last of each list suits small ones. */
static Shapes product_shapes(const Lowering *lowering, const Stage *leader, Contraction product)
{
    enum { CHOICES = 3 };
    static const Shape on_cpu[] = {{{256, 256}, 256}, {{128, 128}, 256}};
    static const Shape of_singles[CHOICES] = {
        {{128, 128}, 16, 8, 3}, {{128, 64}, 16, 4, 3}, {{64, 64}, 32, 4, 3}};
    static const Shape of_halves[CHOICES] = {
        {{128, 256}, 64, 8, 3}, {{128, 128}, 64, 4, 4}, {{64, 64}, 64, 4, 4}};
    const Shape *known = product.left->dtype == TILEC_FLOAT32 ? of_singles : of_halves;
    double outputs = estimate_points(leader->spatial);
    bool is_tuned = lowering->target.is_gpu && outputs * estimate_points(leader->reducing) >= 0x1p28;
    if (!is_tuned)
        known = lowering->target.is_gpu ? &known[CHOICES - 1] : &on_cpu[outputs < 0x1p22];
    Shapes shapes = {0};
    for (int i = 0; i < (is_tuned ? CHOICES : 1); i++) {
        Shape shape = known[i];
        shape.sides[ROW] = side_for(product.row, 16, shape.sides[ROW]);
        shape.sides[COLUMN] = side_for(product.column, 16, shape.sides[COLUMN]);
        shape.depth = side_for(product.depth, product.left->dtype == TILEC_INT8 ? 32 : 16,
                               MAX(shape.depth, 32 * (product.left->dtype == TILEC_INT8)));
        LIST_PUSH(lowering->context, &shapes, shape);
    }
    return shapes;
}

/* `depth` is the most lanes that a stage's own axis gets. */
static Shape plain_shape(const Lowering *lowering, const Group *group, const Tiling *tiling)
{
    bool is_gpu = lowering->target.is_gpu;
    const Stage *leader = group->stages.items[0];
    int elements = is_gpu ? 1024 : 4096;
    Shape shape = {{1, 1}, 1};
    if (tiling->own_side == COLUMN) {
        /* A row that several stages go over is held whole if it can be, so that it is loaded once. */
        TirExpr *axis = own_tiled_axis(group, tiling, leader);
        bool is_held = group->stages.count > 1 && tir_bounds(axis->range.extent).high <= 16384;
        shape.depth = side_for(axis, 2,
                               is_held                                 ? 16384
                               : axis->range.extent->op == TIR_INTEGER ? 2 * elements
                                                                       : 1024);
        shape.sides[ROW] =
            side_for(tiling->shared[ROW], 1, MAX(elements / (is_gpu ? 1 : 4) / shape.depth, 1));
    } else if (tiling->own_side == ROW) {
        shape.sides[COLUMN] = side_for(tiling->shared[COLUMN], 2, 64);
        shape.depth = 2 * elements / shape.sides[COLUMN];
    } else {
        elements = leader->reduction == NULL ? elements : is_gpu ? 256 : 1024;
        shape.sides[COLUMN] = side_for(tiling->shared[COLUMN], 1, tiling->is_transposing ? 64 : elements);
        shape.sides[ROW] =
            side_for(tiling->shared[ROW], 1, tiling->is_transposing ? 64 : elements / shape.sides[COLUMN]);
    }
    int total = shape.sides[ROW] * shape.sides[COLUMN] * shape.depth;
    shape.warp_count = total >= 16384 ? 16 : total >= 4096 ? 8 : total >= 256 ? 4 : 1;
    shape.stage_count = 1;
    return shape;
}

/* ---- Frames ---- */

static Frame with_value(Frame frame, TirExpr *axis, TirExpr *value)
{
    frame.axes = tir_join(frame.axes, TIR_LIST(axis));
    frame.values = tir_join(frame.values, TIR_LIST(value));
    return frame;
}

static Frame with_mask(Frame frame, TirExpr *condition)
{
    frame.masks = tir_join(
        frame.masks,
        tir_conjuncts(tir_and(NULL, tir_simplify(tir_substitute(condition, frame.axes, frame.values)))));
    return frame;
}

static TirExpr *chunk_count(const TirExpr *axis, int size)
{
    return tir_simplify(tir_divide_up(axis->range.extent, tir_like(axis, size)));
}

/* Lays one chunk of an axis along a side of the tile. */
static Frame with_lanes(Frame frame, TirExpr *axis, TirExpr *chunk, int size, int side)
{
    TirExpr *value = tir_simplify_units(tir_multiply(tir_cast(axis->dtype, chunk), tir_like(axis, size)));
    if (size == 1)
        return with_value(frame, axis, value);
    TirExpr *lane = role_variable(TIR_ROW_LANE + side, tir_integer(axis->context, TILEC_INT32, size));
    frame = with_value(frame, axis, tir_add(value, lane));
    frame.lanes = tir_join(frame.lanes, TIR_LIST(lane));
    return tir_prove_multiple(axis->range.extent, lane->range.extent)
               ? frame
               : with_mask(frame, tir_binary(TIR_LESS, axis, axis->range.extent));
}

static TirExpr *all_of(TirExprs conditions)
{
    TirExpr *all = NULL;
    FOR_EACH (condition, conditions)
        all = tir_and(all, condition);
    return all;
}

/* A load is masked along the lanes that it has. */
static TirExpr *finish_load(TirRewrite *rewrite, TirExpr *expr)
{
    const Writer *writer = rewrite->state;
    if (expr->op != TIR_ELEMENT)
        return expr;
    TirExpr *held = map_get_pointer(&writer->registers, expr->buffer), *mask = NULL;
    if (held != NULL)
        return held;
    FOR_EACH (condition, writer->frame->masks) {
        bool applies = true;
        FOR_EACH (lane, writer->frame->lanes)
            applies &=
                !tir_uses(condition, lane) || tir_uses(expr, lane) || tir_find(expr, TIR_ELEMENT).count > 1;
        mask = applies ? tir_and(mask, condition) : mask;
    }
    return mask != NULL ? tir_select(TIR_IF_THEN_ELSE, mask, expr, tir_like(expr, 0)) : expr;
}

static TirExpr *value_in(Writer *writer, const Frame *frame, TirExpr *expr)
{
    writer->frame = frame;
    return tir_rewrite(&(TirRewrite){.context = writer->context, .finish = finish_load, .state = writer},
                       tir_substitute(expr, frame->axes, frame->values));
}

static TirExpr *add_register(Writer *writer, TirStmts *out, TirExprs lanes, TirExpr *initial)
{
    TirExpr *element = add_scalar(out, "tile", initial);
    element->buffer->scope = REGISTER_SCOPE;
    element->buffer->lanes = lanes;
    LIST_PUSH(writer->context, out, tir_store(element, initial));
    return element;
}

static TirExpr *tile_call(const char *name, tilec_dtype dtype, TirExprs operands)
{
    TirExpr *call = tir_node(operands.items[0]->context, TIR_CALL, dtype, operands);
    call->name = name;
    return call;
}

/* ---- Stages ---- */

/* Gives each of `axes` a loop, the one that gets lanes last, and returns the variable of that one's. */
static TirExpr *open_loops(Frame *frame, TirExprs *loops, TirExprs axes, TirExpr *tiled, int size)
{
    FOR_EACH (axis, axes) {
        if (axis != tiled) {
            LIST_PUSH(axis->context, loops, tir_counter(axis->name, axis->range.extent));
            *frame = with_value(*frame, axis, loops->items[loops->count - 1]);
        }
    }
    TirExpr *chunk = tiled != NULL ? tir_counter(tiled->name, chunk_count(tiled, size)) : NULL;
    if (chunk != NULL && !tir_is_constant(chunk->range.extent, 1))
        LIST_PUSH(chunk->context, loops, chunk);
    return chunk;
}

static TirStmts in_loops(TirExprs loops, TirStmts body)
{
    for (int i = loops.count - 1; i >= 0; i--)
        body = tir_only(tir_loop(loops.items[i], body));
    return body;
}

static void write_results(Writer *writer, TirStmts *out, const Stage *stage, const Frame *frame,
                          TirExprs results)
{
    TirExprs held = {0};
    FOR_EACH (result, results)
        LIST_PUSH(writer->context, &held, add_register(writer, out, frame->lanes, result));
    for (int i = 0; i < results.count; i++) {
        TirExpr *target = tir_substitute(stage->targets.items[i], frame->axes, frame->values);
        map_put_pointer(writer->context, &writer->registers, target->buffer, held.items[i]);
        if (!tir_has_buffer(writer->group->kept, target->buffer))
            continue;
        TirStmt *store = tir_store(target, held.items[i]);
        store->span = stage->span;
        tir_append(out, tir_guard(stage->guard, tir_guard(all_of(frame->masks), tir_only(store))));
    }
}

static TirExprs values_in(Writer *writer, const Frame *frame, TirExprs list)
{
    TirExprs values = {0};
    FOR_EACH (item, list)
        LIST_PUSH(writer->context, &values, value_in(writer, frame, item));
    return values;
}

static TirExpr *or_else(TirExpr *condition, TirExpr *value, TirExpr *otherwise)
{
    return condition != NULL ? tir_select(TIR_SELECT, condition, value, otherwise) : value;
}

static TirExpr *reduce_lanes(TirExpr *tile, TirExpr *lane, TirOperator op)
{
    return tile_call("tile_reduce", tile->dtype,
                     TIR_LIST(tile, lane, tir_integer(tile->context, TILEC_INT32, op)));
}

/* The best of a tile's values, with the index of the first lane that has it. A NaN is never the best. */
static TirExprs best_of_lanes(Writer *writer, TirStmts *out, const TirReduction *reduction,
                              const Frame *frame, TirExpr *counts, TirExprs operands)
{
    TirExpr *lane = frame->lanes.items[frame->lanes.count - 1];
    TirExprs outer = {frame->lanes.items, frame->lanes.count - 1}, results = tir_list(operands.items, 2);
    int best = reduction->best;
    TirExpr *worst = reduction->neutrals.items[best], *index = operands.items[!best];
    TirExpr *values = add_register(writer, out, frame->lanes, or_else(counts, operands.items[best], worst));
    bool seeks_highest = worst->op == TIR_REAL
                             ? worst->real < 0
                             : tir_same(worst, tir_limit(writer->context, worst->dtype, false));
    results.items[best] =
        add_register(writer, out, outer, reduce_lanes(values, lane, seeks_highest ? TIR_MAX : TIR_MIN));
    TirExpr *wins = tir_and(counts, tir_binary(TIR_EQUAL, values, results.items[best]));
    if (!reduction->breaks_ties) {
        TirExpr *places = add_register(writer, out, frame->lanes, or_else(wins, lane, lane->range.extent));
        wins = tir_binary(TIR_EQUAL, lane, reduce_lanes(places, lane, TIR_MIN));
    }
    TirExpr *indices = add_register(writer, out, frame->lanes,
                                    or_else(wins, index, tir_limit(writer->context, index->dtype, true)));
    results.items[!best] = add_register(writer, out, outer, reduce_lanes(indices, lane, TIR_MIN));
    results.items[best] =
        tir_select(TIR_SELECT, tir_binary(TIR_EQUAL, results.items[best], results.items[best]),
                   results.items[best], worst);
    return results;
}

static TirStmts fold_registers(Writer *writer, const TirReduction *reduction, TirExprs totals,
                               TirExprs operands)
{
    TirStmts out = {0};
    TirRewrite names = {.context = writer->context};
    FOR_EACH (statement, tir_fold_into(reduction, totals, operands)) {
        if (statement->kind == TIR_LET)
            tir_map(&names, statement->target,
                    add_register(writer, &out, totals.items[0]->buffer->lanes, statement->value));
        else
            LIST_PUSH(writer->context, &out,
                      tir_store(statement->target, tir_rewrite(&names, statement->value)));
    }
    return out;
}

/* A GPU folds whole tiles and reduces once at the end. A CPU reduces each, to keep the sums in registers. */
static TirExprs write_reduction(Writer *writer, TirStmts *out, const Stage *stage, const Frame *outer,
                                const Frame *frame, TirExprs loops)
{
    const TirReduction *reduction = stage->reduction;
    TirExpr *lane = frame->lanes.count > outer->lanes.count ? frame->lanes.items[outer->lanes.count] : NULL;
    TirExpr *counts = all_of(
        (TirExprs){LIST_FROM(frame->masks, outer->masks.count), frame->masks.count - outer->masks.count});
    TirExprs totals = {0}, operands = values_in(writer, frame, stage->values);
    FOR_EACH (initial, values_in(writer, outer, stage->initials))
        LIST_PUSH(writer->context, &totals, add_register(writer, out, outer->lanes, initial));
    TirStmts body = {0}, after = {0};
    if (lane == NULL) {
        body = tir_guard(counts, fold_registers(writer, reduction, totals, operands));
    } else if (!reduction->commutes) {
        operands = best_of_lanes(writer, &body, reduction, frame, counts, operands);
        tir_append(&body, fold_registers(writer, reduction, totals, operands));
    }
    for (int i = 0; lane != NULL && reduction->commutes && i < operands.count; i++) {
        TirExpr *neutral = reduction->neutrals.items[i], *total = totals.items[i],
                *operand = or_else(counts, operands.items[i], neutral);
        TirOperator op = reduction->combined.items[i]->op;
        bool reduces_last = writer->lowering->target.is_gpu && loops.count > 0;
        TirExpr *tile =
            add_register(writer, reduces_last ? out : &body, frame->lanes, reduces_last ? neutral : operand);
        if (reduces_last)
            LIST_PUSH(writer->context, &body, tir_store(tile, tir_binary(op, tile, operand)));
        LIST_PUSH(writer->context, reduces_last ? &after : &body,
                  tir_store(total, tir_binary(op, total, reduce_lanes(tile, lane, op))));
    }
    body = in_loops(loops, body);
    if (lane == NULL && estimate_points(loops) <= MAX_UNROLLED_STEPS) /* a window becomes one formula */
        body = unroll_all(body);
    tir_append(out, body);
    tir_append(out, after);
    return totals;
}

static TirExpr *product_operand(Writer *writer, const Stage *stage, Frame frame, TirExpr *chunk,
                                int depth_side, TirExpr **lane)
{
    Contraction product = writer->tiling.contraction;
    int outer_masks = frame.masks.count;
    frame =
        with_mask(with_lanes(frame, product.depth, chunk, writer->shape.depth, depth_side), stage->condition);
    *lane = frame.lanes.items[frame.lanes.count - 1];
    TirExpr *source = depth_side == COLUMN ? product.left : product.right,
            *operand = value_in(writer, &frame, source);
    int own_masks = frame.masks.count - outer_masks;
    TirExpr *counts = own_masks > 0 ? all_of((TirExprs){frame.masks.items + outer_masks, own_masks}) : NULL;
    bool is_zeroed = counts == NULL || (source->op == TIR_ELEMENT && tir_uses(source, product.depth));
    return is_zeroed ? operand : tir_select(TIR_SELECT, counts, operand, tir_like(operand, 0));
}

static TirExprs write_product(Writer *writer, TirStmts *out, const Stage *stage, Frame frame)
{
    TirExpr *initial = value_in(writer, &frame, stage->initials.items[0]), *lane;
    TirExpr *sum =
        add_register(writer, out, frame.lanes,
                     tir_cast(tir_is_float(initial->dtype) ? TILEC_FLOAT32 : TILEC_INT32, initial));
    TirExprs loops = {0};
    TirExpr *chunk =
        open_loops(&frame, &loops, stage->reducing, writer->tiling.contraction.depth, writer->shape.depth);
    TirExpr *left = product_operand(writer, stage, frame, chunk, COLUMN, &lane),
            *right = product_operand(writer, stage, frame, chunk, ROW, &lane);
    tir_append(out, in_loops(loops, tir_only(tir_store(sum, tile_call("tile_dot", sum->dtype,
                                                                      TIR_LIST(left, right, sum, lane))))));
    return TIR_LIST(tir_cast(initial->dtype, sum));
}

static void write_stage(Writer *writer, TirStmts *out, const Stage *stage, const Frame *outer)
{
    if (writer->tiling.is_product && stage == writer->group->stages.items[0]) {
        write_results(writer, out, stage, outer, write_product(writer, out, stage, *outer));
        return;
    }
    Frame frame = *outer;
    TirExprs loops = {0};
    TirExpr *tiled = own_tiled_axis(writer->group, &writer->tiling, stage);
    int size = side_for(tiled, 2, writer->shape.depth);
    TirExpr *chunk = open_loops(&frame, &loops, own_axes(writer->group, stage), tiled, size);
    frame = with_mask(tiled != NULL ? with_lanes(frame, tiled, chunk, size, writer->tiling.own_side) : frame,
                      stage->condition);
    if (stage->reduction != NULL) {
        write_results(writer, out, stage, outer, write_reduction(writer, out, stage, outer, &frame, loops));
        return;
    }
    TirStmts body = {0};
    write_results(writer, &body, stage, &frame, values_in(writer, &frame, stage->values));
    tir_append(out, in_loops(loops, body));
}

static void add_tile_kernel(Lowering *lowering, TirStep *launch, const Group *group, Tiling tiling,
                            Shape shape)
{
    Writer writer = {lowering, lowering->context, group, tiling, shape};
    TirExprs counts = {0};
    FOR_EACH (axis, group->shared)
        LIST_PUSH(writer.context, &counts,
                  chunk_count(axis, axis == tiling.shared[ROW]      ? shape.sides[ROW]
                                    : axis == tiling.shared[COLUMN] ? shape.sides[COLUMN]
                                                                    : 1));
    TirKernel kernel = {.program_count = product_of_all(writer.context, counts),
                        .warp_count = MAX(shape.warp_count, 1),
                        .stage_count = MAX(shape.stage_count, 1)};
    TirExprs chunks = digits_of(role_variable(TIR_PROGRAM_INDEX, kernel.program_count), counts);
    Frame frame = {0};
    for (int i = 0; i < group->shared.count; i++) {
        TirExpr *axis = group->shared.items[i];
        int side = axis == tiling.shared[COLUMN];
        frame = with_lanes(frame, axis, chunks.items[i], axis == tiling.shared[side] ? shape.sides[side] : 1,
                           side);
    }
    TirStmts body = {0};
    FOR_EACH (stage, group->stages)
        write_stage(&writer, &body, stage, &frame);
    add_kernel(lowering, launch, kernel, body);
}

void add_tile_kernels(Lowering *lowering, const Group *group)
{
    TirStep *launch = add_launch(lowering, &lowering->program->steps);
    Tiling tiling = choose_tiling(lowering, group);
    if (!tiling.is_product) {
        add_tile_kernel(lowering, launch, group, tiling, plain_shape(lowering, group, &tiling));
        return;
    }
    FOR_EACH (shape, product_shapes(lowering, group->stages.items[0], tiling.contraction))
        add_tile_kernel(lowering, launch, group, tiling, shape);
}
