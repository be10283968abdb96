/* Computes a run of a tile's elements where it is asked for, from the ops that define the tile. */
#include "cpu/lowering.h"

static Value *element_for_tracer(void *scope, const Value *tile, const Run *single)
{
    return elements_at(scope, tile, single);
}

static bool is_in_memory(void *scope, const Value *tile)
{
    return view_in_scope(scope, tile) != NULL;
}

Scope *open_scope(Lowering *lowering, const Scope *outer)
{
    Scope *scope = NEW(lowering->context, Scope);
    *scope = (Scope){
        lowering,
        outer,
        {lowering->builder, lowering->facts, scope, element_for_tracer, is_in_memory, is_settled_by_segment},
        .segment = outer != NULL ? outer->segment : NULL};
    return scope;
}

const View *view_in_scope(const Scope *scope, const Value *tile)
{
    for (const Scope *at = scope; at != NULL; at = at->outer)
        if (map_get_pointer(&at->views, tile) != NULL)
            return map_get_pointer(&at->views, tile);
    return scope->lowering->views[tile->id];
}

/* The op on these scalars and vectors. */
static Value *apply_op(Lowering *lowering, const Op *op, Value **operands)
{
    const Type *type = element_type(lowering->context, op->results[0]->type);
    bool has_vector = false;
    for (int i = 0; i < op->operand_count; i++)
        has_vector |= operands[i]->type->rank > 0;
    for (int i = 0; has_vector && i < op->operand_count; i++)
        operands[i] = as_vector(lowering, operands[i]);
    if (op->opcode == OP_HINT)
        return operands[0];
    return build_value(lowering->builder, op->opcode, has_vector ? vector_type(lowering, type) : type,
                       op->operand_count, operands, op->attributes);
}

/* ---- Memory ---- */

/* A run of a load or a store: where it is, and what it moves. */
typedef struct Access {
    Scope *scope;
    const Op *op;
    const Run *run;
    Value *mask, *values;
    bool streams;
} Access;

/* Whether `access_line` can follow it. */
bool is_simple_line(const Op *access, Line line)
{
    int64_t step;
    return line.first != NULL && constant_integer(line.step, &step) &&
           (is_short_stride(step) || (step == 0 && access->opcode == OP_LOAD));
}

/* Every lane reads one address, if any does. */
static Value *load_shared_element(const Access *access, Value *pointer)
{
    Builder *builder = access->scope->lowering->builder;
    Value *is_read = splat_source(access->mask);
    if (is_read == NULL)
        is_read = build_value(builder, OP_ANY_LANE, scalar_type(builder->context, DTYPE_BOOL),
                              VALUES(access->mask), NO_ATTRIBUTES);
    Value *element = build_load(builder, pointer, is_read, NULL, access->op->attributes.memory);
    return build_select(builder, access->mask, element, access->values);
}

static Value *access_line(const Access *access, Line line)
{
    Lowering *lowering = access->scope->lowering;
    int64_t step = 0;
    constant_integer(line.step, &step);
    if (step == 0)
        return load_shared_element(access, line.first);
    if (access->op->opcode == OP_LOAD)
        return load_strided(lowering, line.first, (int)step, access->mask, access->values);
    if (step == 1)
        store_vector(lowering, line.first, access->mask, access->values, access->streams);
    else
        store_strided(lowering, line.first, (int)step, access->mask, access->values);
    return NULL;
}

static Value *access_anywhere(const Access *access)
{
    Lowering *lowering = access->scope->lowering;
    Value *pointers = elements_at(access->scope, access->op->operands[0], access->run);
    if (access->mask->type->rank > 0 || access->values->type->rank > 0)
        pointers = as_vector(lowering, pointers);
    if (access->op->opcode == OP_LOAD)
        return build_load(lowering->builder, pointers, access->mask, access->values,
                          access->op->attributes.memory);
    build_store(lowering->builder, pointers, access->mask, access->values, access->op->attributes.memory);
    return NULL;
}

/* Along the line where it holds, and lane by lane elsewhere. */
static Value *access_line_if_it_holds(const Access *access, Line line)
{
    if (is_constant(line.holds, 1))
        return access_line(access, line);
    Builder *builder = access->scope->lowering->builder;
    int count = access->op->result_count;
    Block *simple = build_block(builder, BLOCK_BRANCH);
    Value *loaded = access_line(access, line);
    loaded = count > 0 ? as_vector(access->scope->lowering, loaded) : NULL;
    build_yield(builder, count, &loaded);
    Block *scattered = build_block(builder, BLOCK_ONCE); /* rarely run, so nothing is hoisted out of it */
    loaded = access_anywhere(access);
    loaded = count > 0 ? as_vector(access->scope->lowering, loaded) : NULL;
    build_yield(builder, count, &loaded);
    Op *branch = build_if(builder, line.holds, simple, scattered);
    return count > 0 ? branch->results[0] : NULL;
}

/* The last loops to read a tile are those most likely to have time to spare. A product does its own
 * fetching. */
static bool prefetches_here(const Lowering *lowering, const Op *op)
{
    if (op->opcode != OP_LOAD || lowering->motions[op->results[0]->id].next == NULL || lowering->plan.has_dot)
        return false;
    const Op *reader = lowering->plan.tiles[op->results[0]->id].last_reader;
    return lowering->op == op ||
           (reader != NULL && lowering->position == positions_of(&lowering->plan, reader).own);
}

static void explain_access(const Op *op, Line line, Context *context)
{
    const char *verb = op->opcode == OP_LOAD ? "loads" : "stores";
    if (line.first == NULL)
        remark(context, op->span, "%s lane by lane, because its addresses follow no known pattern", verb);
    else if (!is_simple_line(op, line))
        remark(context, op->span, "%s lane by lane, because its stride is not known to be short", verb);
    else
        remark(context, op->span, "%s masked vectors where it must%s", verb,
               is_constant(line.holds, 1) ? "" : ", and lane by lane where its indices wrap or start again");
}

static Value *access_elements(Scope *scope, const Op *op, const Run *run, bool streams)
{
    Lowering *lowering = scope->lowering;
    Builder *builder = lowering->builder;
    Access access = {scope, op, run, elements_at(scope, op->operands[1], run), .streams = streams};
    access.values = elements_at(scope, op->operands[2], run);
    builder->span = op->span;
    if (run->axis == NO_AXIS)
        return access_anywhere(&access);
    if (scope->active != NULL)
        access.mask = build_binary(builder, OP_AND, access.mask, scope->active);

    const Line *row = *run_slot(lowering->context, &scope->rows, op->operands[0], run, true);
    if (row != NULL) {
        Line line = line_from(scope, *row, run);
        remark(lowering->context, op->span, "%s whole vectors%s", op->opcode == OP_LOAD ? "loads" : "stores",
               streams ? ", past the caches" : "");
        if (prefetches_here(lowering, op))
            prefetch_successor(lowering, op, line.first);
        return access_line(&access, line);
    }
    Line line = trace_line(&scope->tracer, op->operands[0], run);
    explain_access(op, line, lowering->context);
    return is_simple_line(op, line) ? access_line_if_it_holds(&access, line) : access_anywhere(&access);
}

void store_elements(Scope *scope, const Op *store, const Run *run, bool streams)
{
    access_elements(scope, store, run, streams);
}

/* ---- Shapes ---- */

/* The run's own indices along an axis, as i32. */
static Value *indices_along(Lowering *lowering, const Run *run, int axis)
{
    Value *first = build_cast(lowering->builder, run->index[axis], DTYPE_I32);
    return run->axis == axis
               ? build_binary(lowering->builder, OP_ADD, lane_numbers(lowering, DTYPE_I32), first)
               : first;
}

static Value *joined_elements(Scope *scope, const Op *op, const Run *run)
{
    Builder *builder = scope->lowering->builder;
    int last = op->operands[0]->type->rank;
    Run in_half = *run;
    in_half.axis = run->axis == last ? NO_AXIS : run->axis;
    Value *is_first = build_with_integer(builder, OP_EQ, indices_along(scope->lowering, run, last), 0);
    Value *first = elements_at(scope, op->operands[0], &in_half);
    return build_select(builder, is_first, first, elements_at(scope, op->operands[1], &in_half));
}

static Value *split_elements(Scope *scope, const Value *half, const Run *run)
{
    Run in_whole = *run;
    in_whole.index[half->type->rank] = build_i64(scope->lowering->builder, half->index);
    return elements_at(scope, half->op->operands[0], &in_whole);
}

/* The start of the one vector of the source that a run of a gather reads from, or NULL. That is so for a
 * small table, and for the exchanges of a sorting network, whose indices are the run's own with some bits
 * flipped. */
static Value *gathered_vector(Scope *scope, const Op *op, const Run *run)
{
    Lowering *lowering = scope->lowering;
    Builder *builder = lowering->builder;
    int extent = op->operands[0]->type->shape[op->attributes.axis];
    const Op *flip = defined_by(op->operands[1], OP_XOR);
    if (extent <= lowering->lanes)
        return build_i64(builder, 0);
    if (flip == NULL || view_in_scope(scope, op->operands[1]) != NULL || !splat_source(flip->operands[1]) ||
        !defined_by(flip->operands[0], OP_ARANGE) || run->axis != 0 || !run->is_aligned)
        return NULL;
    Value *bits = build_cast(builder, elements_at(scope, flip->operands[1], run), DTYPE_I64);
    return build_with_integer(builder, OP_AND, build_binary(builder, OP_XOR, run->index[0], bits),
                              extent - lowering->lanes);
}

static Value *gathered_elements(Scope *scope, const Op *op, const Run *run)
{
    Lowering *lowering = scope->lowering;
    Builder *builder = lowering->builder;
    const Value *source = op->operands[0];
    const View *view = lowering->views[source->id];
    int axis = op->attributes.axis;
    Run start = *run;
    start.index[axis] = build_i64(builder, 0);
    Value *indices = build_cast(builder, elements_at(scope, op->operands[1], run), DTYPE_I32);
    indices = build_with_integer(builder, OP_AND, indices, source->type->shape[axis] - 1);
    bool shares_row = indices->type->rank > 0 && run->axis == axis && view->strides[axis] == 1;
    Value *vector = shares_row ? gathered_vector(scope, op, run) : NULL;
    if (vector != NULL) {
        Value *table = load_vector(
            lowering, build_offset(builder, view_address(lowering, view, source->type, &start), vector), NULL,
            NULL);
        return build_value(builder, OP_INDEX_LANES, table->type, VALUES(table, indices), NO_ATTRIBUTES);
    }
    Value *offsets = build_with_integer(builder, OP_MUL, indices, view->strides[axis]);
    if (run->axis != NO_AXIS && run->axis != axis)
        offsets = build_binary(
            builder, OP_ADD, offsets,
            build_with_integer(builder, OP_MUL, lane_numbers(lowering, DTYPE_I32), view->strides[run->axis]));
    Value *pointers = build_offset(builder, view_address(lowering, view, source->type, &start), offsets);
    return build_load(builder, pointers, pointers->type->rank > 0 ? scope->active : NULL, NULL,
                      (MemoryAttributes){0});
}

/* ---- Any tile ---- */

static Value *compute_elements(Scope *scope, const Value *tile, const Run *run)
{
    Lowering *lowering = scope->lowering;
    const View *view = view_in_scope(scope, tile);
    const Op *op = tile->op;
    if (is_constant_run(lowering->facts, tile, run)) {
        Run first = first_of_run(run);
        return elements_at(scope, tile, &first);
    }
    Value *in_segment = view == NULL ? elements_in_segment(scope, tile, run) : NULL;
    if (in_segment != NULL)
        return in_segment;
    if (view == NULL && lowering->position <= lowering->plan.tiles[tile->id].last_use)
        view = lowering->tables[tile->id];
    if (view != NULL)
        return read_view(scope, view, tile->type, run);
    switch (op->opcode) {
    case OP_ARANGE:
        return indices_along(lowering, run, 0);
    case OP_LOAD:
        return access_elements(scope, op, run, false);
    case OP_JOIN:
        return joined_elements(scope, op, run);
    case OP_SPLIT:
        return split_elements(scope, tile, run);
    case OP_GATHER:
        return gathered_elements(scope, op, run);
    default:
        break;
    }
    ENSURE(lowering->context, follows_runs(op));
    Run moved = run_in_operand(lowering->builder, op, run);
    Value *operands[3] = {0};
    for (int i = 0; i < op->operand_count; i++)
        operands[i] = elements_at(scope, op->operands[i], &moved);
    lowering->builder->span = op->span;
    return op_has_trait(op, TRAIT_ELEMENTWISE) ? apply_op(lowering, op, operands) : operands[0];
}

Value *elements_at(Scope *scope, const Value *tile, const Run *run)
{
    Lowering *lowering = scope->lowering;
    Context *context = lowering->context;
    if (tile->type->rank == 0)
        return rewritten(&lowering->rewriter, tile);
    Value *known = scope->assumed.count > 0 ? *run_slot(context, &scope->assumed, tile, run, true) : NULL;
    for (Scope *at = scope; known == NULL && at != NULL; at = (Scope *)at->outer) {
        known = *run_slot(context, &at->elements, tile, run, false);
        known = known != NULL && builder_sees(lowering->builder, known) ? known : NULL;
    }
    if (known == NULL) {
        known = compute_elements(scope, tile, run);
        *run_slot(context, &scope->elements, tile, run, false) = known;
    }
    return known;
}

/* ---- Combiners ---- */

bool is_vectorisable(const Block *block)
{
    FOR_EACH_OP (op, block) {
        if (op->opcode == OP_IF ? !is_vectorisable(op->blocks[0]) || !is_vectorisable(op->blocks[1])
                                : op->opcode != OP_YIELD && !op_has_trait(op, TRAIT_ELEMENTWISE))
            return false;
        for (int i = 0; i < op->operand_count; i++)
            if (op->operands[i]->type->rank > 0)
                return false;
    }
    return true;
}

/* Both arms of a branch are computed, since neither has an effect. */
static Value **apply_to_vectors(Lowering *lowering, const Block *block)
{
    Rewriter *rewriter = &lowering->rewriter;
    for (const Op *op = block->first; op->opcode != OP_YIELD; op = op->next) {
        Value **operands = rewritten_operands(rewriter, op);
        if (op->opcode != OP_IF) {
            rewrite_as(rewriter, op->results[0], apply_op(lowering, op, operands));
            continue;
        }
        Value **if_true = apply_to_vectors(lowering, op->blocks[0]);
        Value **if_false = apply_to_vectors(lowering, op->blocks[1]);
        for (int i = 0; i < op->result_count; i++)
            rewrite_as(rewriter, op->results[i],
                       build_select(lowering->builder, operands[0], if_true[i], if_false[i]));
    }
    return rewritten_operands(rewriter, block_yield(block));
}

Value **apply_block(Lowering *lowering, const Block *block, Value *const *arguments)
{
    if (!is_vectorisable(block))
        return rewrite_inline(&lowering->rewriter, block, arguments);
    bool has_vector = false;
    for (int i = 0; i < block->arguments.count; i++) {
        rewrite_as(&lowering->rewriter, block->arguments.items[i], arguments[i]);
        has_vector |= arguments[i]->type->rank > 0;
    }
    Value **results = apply_to_vectors(lowering, block);
    for (int i = 0; has_vector && i < block_yield(block)->operand_count; i++)
        results[i] = as_vector(lowering, results[i]);
    return results;
}

/* ---- Padding, and what is not needed ---- */

/* What a tile holds where the mask is false, if that is one scalar. */
static Value *scalar_outside(Lowering *lowering, const Value *tile, const Value *mask)
{
    if (splat_source(tile) != NULL)
        return rewritten(&lowering->rewriter, splat_source(tile));
    if (tile == mask)
        return build_bool(lowering->builder, false);
    return lowering->paddings[tile->id].mask == mask ? lowering->paddings[tile->id].scalar : NULL;
}

Padding find_padding(Lowering *lowering, const Op *op)
{
    if (op->opcode == OP_LOAD || op->opcode == OP_SELECT) {
        const Value *mask = op->operands[op->opcode == OP_LOAD];
        Value *scalar = scalar_outside(lowering, op->operands[2], mask);
        if (scalar != NULL && lowering->plan.tiles[mask->id].is_free && !is_constant(mask, 1))
            return (Padding){mask, scalar};
    }
    if (!op_has_trait(op, TRAIT_ELEMENTWISE))
        return (Padding){0};
    const Value *mask = NULL;
    Value *scalars[3] = {0};
    for (int i = 0; i < op->operand_count && mask == NULL; i++)
        mask = lowering->paddings[op->operands[i]->id].mask;
    for (int i = 0; i < op->operand_count; i++)
        if (mask == NULL || (scalars[i] = scalar_outside(lowering, op->operands[i], mask)) == NULL)
            return (Padding){0};
    return (Padding){mask, apply_op(lowering, op, scalars)};
}

/* Lowers the scalars that a free tile is made of, some of which may be written further on. */
static bool bring_into_scope(Lowering *lowering, const Value *value, int depth)
{
    const Op *op = value->op;
    const Value *known = lowering->rewriter.replacements[value->id];
    if (value->type->rank == 0 && known != NULL && builder_sees(lowering->builder, known))
        return true;
    if (op == NULL || depth == 0 || op->block_count > 0 || op_effects(op) != 0 ||
        !lowering->plan.tiles[value->id].is_free)
        return false;
    for (int i = 0; i < op->operand_count; i++)
        if ((value->type->rank == 0 && op->operands[i]->type->rank > 0) ||
            !bring_into_scope(lowering, op->operands[i], depth - 1))
            return false;
    if (op->opcode == OP_PROGRAM_ID)
        rewrite_as(&lowering->rewriter, value, lowering->program_ids[op->attributes.axis]);
    else if (value->type->rank == 0)
        rewrite_copy(&lowering->rewriter, op);
    return true;
}

Value *live_extent(Lowering *lowering, const Value *mask)
{
    Run whole = {.length = (int)element_count(mask->type), .is_aligned = true};
    for (int i = 0; i < mask->type->rank; i++) {
        whole.index[i] = build_i64(lowering->builder, 0);
        whole.axis = mask->type->shape[i] > 1 ? i : whole.axis;
    }
    return trace_bounds(&open_scope(lowering, NULL)->tracer, mask, &whole, NULL).live;
}

Value *needed_extent(Lowering *lowering, const Value *tile, const Type *shape, int axis)
{
    enum { MAX_DEPTH = 12 };
    Builder *builder = lowering->builder;
    const Value *where =
        tile != NULL && lowering->needs != NULL ? needed_where(lowering->needs, tile, axis) : NULL;
    const int *granule = where != NULL ? map_get_pointer(&lowering->granules, where) : NULL;
    if (where == NULL || (granule != NULL && *granule >= shape->shape[axis]) ||
        !bring_into_scope(lowering, where, MAX_DEPTH))
        return build_i64(builder, shape->shape[axis]);
    Value *live = live_extent(lowering, where);
    if (granule == NULL)
        return live;
    live = build_with_integer(builder, OP_MUL, count_steps(lowering, live, *granule), *granule);
    return build_with_integer(builder, OP_MIN, live, shape->shape[axis]);
}
