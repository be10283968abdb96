#include "opt/geometry.h"

#include "base/bits.h"

/* ---- Runs ---- */

/* The axis of `to` that has as many wider axes before it as `axis` has in `from`; NO_AXIS for a unit axis. */
static int matching_axis(const Type *from, int axis, const Type *to)
{
    int before = 0;
    for (int i = 0; i < axis; i++)
        before += from->shape[i] > 1;
    for (int i = 0; i < to->rank && from->shape[axis] > 1; i++)
        if (to->shape[i] > 1 && before-- == 0)
            return i;
    return NO_AXIS;
}

bool follows_runs(const Op *op)
{
    if (op->opcode != OP_RESHAPE)
        return op_has_trait(op, TRAIT_ELEMENTWISE) || op->opcode == OP_LOAD || op->opcode == OP_BROADCAST ||
               op->opcode == OP_PERMUTE;
    const Type *from = op->operands[0]->type, *to = op->results[0]->type;
    for (int axis = 0; axis < to->rank; axis++) {
        int match = matching_axis(to, axis, from);
        if (to->shape[axis] != (match == NO_AXIS ? 1 : from->shape[match]))
            return false;
    }
    return true;
}

int axis_in_operand(const Op *op, int axis)
{
    const Type *from = op->operands[0]->type;
    if (axis == NO_AXIS)
        return NO_AXIS;
    switch (op->opcode) {
    case OP_BROADCAST:
        return from->rank > 0 && from->shape[axis] > 1 ? axis : NO_AXIS;
    case OP_PERMUTE:
        return op->attributes.order[axis];
    case OP_RESHAPE:
        return matching_axis(op->results[0]->type, axis, from);
    default:
        return axis;
    }
}

Run run_in_operand(Builder *builder, const Op *op, const Run *run)
{
    if (!op_has_trait(op, TRAIT_MOVES_DATA))
        return *run;
    Run moved = {.axis = axis_in_operand(op, run->axis), .length = 1};
    if (moved.axis != NO_AXIS) {
        moved.length = run->length;
        moved.is_aligned = run->is_aligned;
    }
    for (int axis = 0; axis < op->operands[0]->type->rank; axis++)
        moved.index[axis] = build_i64(builder, 0);
    for (int axis = 0; axis < op->results[0]->type->rank; axis++)
        if (axis_in_operand(op, axis) != NO_AXIS)
            moved.index[axis_in_operand(op, axis)] = run->index[axis];
    return moved;
}

Run first_of_run(const Run *run)
{
    Run first = *run;
    first.axis = NO_AXIS;
    first.length = 1;
    first.is_aligned = false;
    return first;
}

bool is_constant_run(FactTable *facts, const Value *tile, const Run *run)
{
    return run->axis != NO_AXIS && run->is_aligned &&
           facts_of(facts, tile)->axes[run->axis].constancy >= run->length;
}

void **run_slot(Context *context, Map *map, const Value *tile, const Run *run, bool ignores_start)
{
    struct {
        const Value *tile;
        int axis, length;
        Value *index[MAX_RANK];
    } key = {tile, run->axis, ignores_start || run->axis == NO_AXIS ? 0 : run->length};
    for (int axis = 0; axis < tile->type->rank; axis++)
        key.index[axis] = ignores_start && axis == run->axis ? NULL : run->index[axis];
    return map_slot(context, map, &key, sizeof key - (size_t)(MAX_RANK - tile->type->rank) * sizeof(Value *));
}

/* ---- Lines ---- */

static bool is_flat(Line line)
{
    return line.first != NULL && is_constant(line.step, 0);
}

static Line flat_line(Builder *builder, Value *scalar, Value *holds)
{
    Value *step =
        scalar->type->dtype == DTYPE_POINTER ? build_i64(builder, 0) : build_bits(builder, scalar->type, 0);
    return (Line){scalar, step, holds};
}

static Value *both(Builder *builder, Value *a, Value *b)
{
    return build_binary(builder, OP_AND, a, b);
}

/* A step may be negative even in an unsigned dtype. */
static Value *widen_step(Builder *builder, Value *step, DType dtype)
{
    return build_cast(builder, build_cast(builder, step, integer_dtype(dtype_bits(step->type->dtype), true)),
                      dtype);
}

static Value *last_of(Builder *builder, Line line, int length)
{
    return build_binary(builder, OP_ADD, line.first,
                        build_with_integer(builder, OP_MUL, line.step, length - 1));
}

static bool cannot_wrap(Tracer *tracer, const Value *tile, const Run *run, Line line)
{
    const Facts *facts = facts_of(tracer->facts, tile);
    int64_t step;
    if (is_flat(line) || (run->is_aligned && facts->axes[run->axis].contiguity >= run->length))
        return true;
    /* To wrap is to jump from one end of the dtype to the other, and the range may be too narrow for that. */
    uint64_t span = (uint64_t)facts->range.high - (uint64_t)facts->range.low;
    return constant_integer(widen_step(tracer->builder, line.step, DTYPE_I64), &step) &&
           run->length <= tile->type->shape[run->axis] && run->is_aligned &&
           (step < 0 ? -(uint64_t)step : (uint64_t)step) <= low_bits(dtype_bits(tile->type->dtype)) - span;
}

/* When a line of integers holds as true numbers, with no wrap on the way. */
static Value *holds_exactly(Tracer *tracer, const Value *tile, const Run *run, Line line)
{
    Builder *builder = tracer->builder;
    DType dtype = tile->type->dtype;
    if (cannot_wrap(tracer, tile, run, line))
        return line.holds;
    Value *step = widen_step(builder, line.step, DTYPE_I64);
    Value *last = last_of(builder, (Line){build_cast(builder, line.first, DTYPE_I64), step}, run->length);
    if (dtype_bits(dtype) < 64) {
        Value *wrapped = build_cast(builder, build_cast(builder, last, dtype), DTYPE_I64);
        return both(builder, line.holds, build_binary(builder, OP_EQ, last, wrapped));
    }
    /* A step of 32 bits cannot take a run all the way round, so a wrap shows in the order of its ends. */
    Value *is_short = build_binary(builder, OP_EQ, step,
                                   widen_step(builder, build_cast(builder, step, DTYPE_I32), DTYPE_I64));
    Value *falls = build_binary(builder, OP_LT, build_cast(builder, last, dtype), line.first);
    Value *in_order = build_binary(builder, OP_EQ, falls, build_with_integer(builder, OP_LT, step, 0));
    return both(builder, line.holds, both(builder, is_short, in_order));
}

static Line convert_line(Tracer *tracer, const Value *tile, const Run *run, Line line, DType dtype)
{
    bool widens = dtype_bits(dtype) > dtype_bits(tile->type->dtype);
    return (Line){build_cast(tracer->builder, line.first, dtype),
                  widen_step(tracer->builder, line.step, dtype),
                  widens ? holds_exactly(tracer, tile, run, line) : line.holds};
}

static Value *stays_in_period(Tracer *tracer, const Op *op, const Run *run, Line dividend, Line divisor)
{
    Builder *builder = tracer->builder;
    Value *last = last_of(builder, dividend, run->length);
    Value *holds = both(builder, holds_exactly(tracer, op->operands[0], run, dividend), divisor.holds);
    Opcode period = op->opcode == OP_REM ? OP_DIV : op->opcode;
    Value *operand = divisor.first;
    if (op->opcode == OP_AND)
        operand = build_not(builder, operand);
    Value *same = build_binary(builder, OP_EQ, build_binary(builder, period, dividend.first, operand),
                               build_binary(builder, period, last, operand));
    if (op->opcode == OP_REM)
        same = both(builder, same, build_with_integer(builder, OP_NE, operand, 0));
    return both(builder, holds, same);
}

/* A quotient is flat, and a remainder keeps the line, for as long as the run stays within one period. */
static Line trace_period(Tracer *tracer, const Op *op, const Run *run, Line dividend, Line divisor)
{
    Builder *builder = tracer->builder;
    Value *first = build_binary(builder, op->opcode, dividend.first, divisor.first);
    bool keeps_line = op->opcode == OP_REM || op->opcode == OP_AND;
    AxisFacts known = facts_of(tracer->facts, op->results[0])->axes[run->axis];
    Value *holds = both(builder, dividend.holds, divisor.holds);
    if (!run->is_aligned || (keeps_line ? known.contiguity : known.constancy) < run->length)
        holds = stays_in_period(tracer, op, run, dividend, divisor);
    return keeps_line ? (Line){first, dividend.step, holds} : flat_line(builder, first, holds);
}

/* Whether a line of this step could stay within one period of the op's constant, if it has one. */
static bool may_stay_in_period(const Op *op, const Run *run, Line dividend, Line divisor)
{
    int64_t step, period;
    if (!is_flat(divisor) || !constant_integer(dividend.step, &step) || step != 1)
        return false;
    if (!constant_integer(divisor.first, &period))
        return op->opcode == OP_DIV || op->opcode == OP_REM;
    if (op->opcode == OP_AND)
        return period >= run->length - 1 && is_power_of_two((uint64_t)period + 1);
    return op->opcode == OP_SHR ? period >= log2_of((uint64_t)run->length) : period >= run->length;
}

static Line trace_binary(Tracer *tracer, const Op *op, const Run *run, Line a, Line b)
{
    Builder *builder = tracer->builder;
    Value *holds = both(builder, a.holds, b.holds);
    switch (op->opcode) {
    case OP_OFFSET:
        b = convert_line(tracer, op->operands[1], run, b, DTYPE_I64);
        return (Line){build_offset(builder, a.first, b.first), build_binary(builder, OP_ADD, a.step, b.step),
                      both(builder, a.holds, b.holds)};
    case OP_ADD:
    case OP_SUB:
        return (Line){build_binary(builder, op->opcode, a.first, b.first),
                      build_binary(builder, op->opcode, a.step, b.step), holds};
    case OP_MUL:
    case OP_SHL:
        if (op->opcode == OP_MUL && is_flat(a))
            return (Line){build_binary(builder, OP_MUL, a.first, b.first),
                          build_binary(builder, OP_MUL, b.step, a.first), holds};
        if (!is_flat(b))
            return (Line){0};
        return (Line){build_binary(builder, op->opcode, a.first, b.first),
                      build_binary(builder, op->opcode, a.step, b.first), holds};
    case OP_DIV:
    case OP_REM:
    case OP_SHR:
    case OP_AND:
        return may_stay_in_period(op, run, a, b) ? trace_period(tracer, op, run, a, b) : (Line){0};
    default:
        return (Line){0};
    }
}

static Line trace_flat(Tracer *tracer, const Op *op, const Line *operands)
{
    Builder *builder = tracer->builder;
    Value *firsts[3], *holds = build_bool(builder, true);
    for (int i = 0; i < op->operand_count; i++) {
        firsts[i] = operands[i].first;
        holds = both(builder, holds, operands[i].holds);
    }
    const Type *type = element_type(builder->context, op->results[0]->type);
    return flat_line(
        builder, build_value(builder, op->opcode, type, op->operand_count, firsts, op->attributes), holds);
}

static Line trace_elementwise(Tracer *tracer, const Op *op, const Run *run)
{
    Builder *builder = tracer->builder;
    Line lines[3] = {0};
    bool all_flat = true;
    for (int i = 0; i < op->operand_count; i++) {
        lines[i] = trace_line(tracer, op->operands[i], run);
        if (lines[i].first == NULL)
            return lines[i];
        all_flat &= is_flat(lines[i]);
    }
    DType dtype = op->results[0]->type->dtype;
    if (all_flat)
        return trace_flat(tracer, op, lines);
    if (dtype_is_float(dtype) || dtype == DTYPE_BOOL)
        return (Line){0};
    switch (op->opcode) {
    case OP_HINT:
        return lines[0];
    case OP_NEG:
        return (Line){build_unary(builder, OP_NEG, lines[0].first),
                      build_unary(builder, OP_NEG, lines[0].step), lines[0].holds};
    case OP_CAST:
        return convert_line(tracer, op->operands[0], run, lines[0], dtype);
    case OP_SELECT:
        if (!is_flat(lines[0]))
            return (Line){0};
        return (Line){build_select(builder, lines[0].first, lines[1].first, lines[2].first),
                      build_select(builder, lines[0].first, lines[1].step, lines[2].step),
                      both(builder, lines[0].holds, both(builder, lines[1].holds, lines[2].holds))};
    default:
        return op->operand_count == 2 ? trace_binary(tracer, op, run, lines[0], lines[1]) : (Line){0};
    }
}

static Line find_line(Tracer *tracer, const Value *tile, const Run *run)
{
    Builder *builder = tracer->builder;
    const Op *op = tile->op;
    if (run->axis == NO_AXIS)
        return flat_line(builder, tracer->element(tracer->state, tile, run), build_bool(builder, true));
    Line settled;
    if (tracer->is_settled != NULL && tracer->is_settled(tracer->state, tile, run, &settled))
        return settled;
    if (op == NULL || tracer->is_opaque(tracer->state, tile) || op->opcode == OP_LOAD) {
        Run first = first_of_run(run);
        return is_constant_run(tracer->facts, tile, run) ? trace_line(tracer, tile, &first) : (Line){0};
    }
    if (op->opcode == OP_ARANGE)
        return (Line){build_cast(builder, run->index[0], DTYPE_I32), build_i32(builder, 1),
                      build_bool(builder, true)};
    if (op_has_trait(op, TRAIT_ELEMENTWISE))
        return trace_elementwise(tracer, op, run);
    if (!follows_runs(op))
        return (Line){0};
    Run moved = run_in_operand(builder, op, run);
    return trace_line(tracer, op->operands[0], &moved);
}

Line trace_line(Tracer *tracer, const Value *tile, const Run *run)
{
    Builder *builder = tracer->builder;
    const Line *known = *run_slot(builder->context, &tracer->lines, tile, run, false);
    if (known != NULL &&
        (known->first == NULL || (builder_sees(builder, known->first) && builder_sees(builder, known->step) &&
                                  builder_sees(builder, known->holds))))
        return *known;
    Line line = find_line(tracer, tile, run);
    *run_slot(builder->context, &tracer->lines, tile, run, false) =
        COPY_ARRAY(builder->context, Line, &line, 1);
    return line;
}

/* ---- Bounds ---- */

/* How many of `first`, `first + 1`... lie below `limit` (or up to it), as an i64 of at most `length`. */
static Value *count_below(Builder *builder, Opcode comparison, Value *first, Value *limit, int length)
{
    Value *distance = build_binary(builder, OP_SUB, build_cast(builder, limit, DTYPE_U64),
                                   build_cast(builder, first, DTYPE_U64));
    int inclusive = comparison == OP_LE;
    Value *count = build_with_integer(builder, OP_MIN, distance, length - inclusive);
    count = build_cast(builder, build_with_integer(builder, OP_ADD, count, inclusive), DTYPE_I64);
    return build_select(builder, build_binary(builder, comparison, first, limit), count,
                        build_i64(builder, 0));
}

/* The difference of two lines is a line, so their order changes at most once along the run. */
static Bounds compare_lines(Tracer *tracer, const Op *op, const Run *run, Bounds unknown)
{
    Builder *builder = tracer->builder;
    Line a = trace_line(tracer, op->operands[0], run), b = trace_line(tracer, op->operands[1], run);
    if (a.first == NULL || b.first == NULL || !dtype_is_integer(a.first->type->dtype))
        return unknown;
    Value *holds = both(builder, holds_exactly(tracer, op->operands[0], run, a),
                        holds_exactly(tracer, op->operands[1], run, b));
    Bounds bounds;
    if (is_constant(a.step, 1) && is_flat(b)) {
        bounds.full = bounds.live = count_below(builder, op->opcode, a.first, b.first, run->length);
    } else {
        Value *at_first = build_binary(builder, op->opcode, a.first, b.first);
        Value *at_last = build_binary(builder, op->opcode, last_of(builder, a, run->length),
                                      last_of(builder, b, run->length));
        bounds.full = build_select(builder, both(builder, at_first, at_last), unknown.live, unknown.full);
        bounds.live = unknown.live;
    }
    return (Bounds){build_select(builder, holds, bounds.full, unknown.full),
                    build_select(builder, holds, bounds.live, unknown.live)};
}

static Bounds bounds_within(Tracer *tracer, const Value *mask, const Run *run, int length, Map *terms)
{
    Builder *builder = tracer->builder;
    Bounds unknown = {build_i64(builder, 0), build_i64(builder, length)};
    const Op *op = run->axis == NO_AXIS || tracer->is_opaque(tracer->state, mask) ? NULL : mask->op;
    if (terms != NULL)
        *run_slot(builder->context, terms, mask, run, true) = build_bool(builder, true);
    if (op != NULL && op_has_trait(op, TRAIT_MOVES_DATA) && follows_runs(op)) {
        Run moved = run_in_operand(builder, op, run);
        return bounds_within(tracer, op->operands[0], &moved, length, terms);
    }
    if (op != NULL && op->opcode == OP_AND) {
        Bounds a = bounds_within(tracer, op->operands[0], run, length, terms);
        Bounds b = bounds_within(tracer, op->operands[1], run, length, terms);
        Value *full = is_constant(a.full, 0) || is_constant(b.full, 0)
                          ? unknown.full
                          : build_binary(builder, OP_MIN, a.full, b.full);
        return (Bounds){full, build_binary(builder, OP_MIN, a.live, b.live)};
    }
    Line line = trace_line(tracer, mask, run);
    if (is_flat(line))
        return (Bounds){
            build_select(builder, both(builder, line.holds, line.first), unknown.live, unknown.full),
            build_select(builder, both(builder, line.holds, build_not(builder, line.first)), unknown.full,
                         unknown.live)};
    if (op != NULL && (op->opcode == OP_LT || op->opcode == OP_LE))
        return compare_lines(tracer, op, run, unknown);
    return unknown;
}

Bounds trace_bounds(Tracer *tracer, const Value *mask, const Run *run, Map *terms)
{
    return bounds_within(tracer, mask, run, run->length, terms);
}

int adjacent_axis(FactTable *facts, const Value *pointers)
{
    const Facts *known = facts_of(facts, pointers);
    int best = NO_AXIS;
    for (int axis = 0; axis < pointers->type->rank; axis++)
        if (known->axes[axis].adjacency >= (best == NO_AXIS ? 2 : known->axes[best].adjacency))
            best = axis;
    return best;
}
