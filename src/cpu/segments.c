/* Flat indices. A kernel that takes `i // n` and `i % n` of a run of numbers is walking over rows of n, and
 * until the remainder starts again the quotient stays put and the remainder counts up. So its row is cut into
 * segments at those places. Each divides a few scalars, and within it addresses lie on lines again. */
#include "base/bits.h"
#include "cpu/lowering.h"

/* Below these, dividing vectors and gathering is the quicker. */
enum { MIN_PERIOD = 12, MIN_ROW_LENGTH = 128 };

typedef struct Search {
    Scope *scope;
    Map seen;
    bool pays; /* some period would otherwise cost a test or a division in each vector */
} Search;

Line line_from(const Scope *scope, Line line, const Run *run)
{
    Builder *builder = scope->lowering->builder;
    Value *distance = run->index[run->axis];
    if (scope->segment != NULL && !scope->segment->is_void)
        distance = build_binary(builder, OP_SUB, distance, scope->segment->begin);
    distance =
        build_binary(builder, OP_MUL, build_cast(builder, distance, line.step->type->dtype), line.step);
    line.first = line.first->type->dtype == DTYPE_POINTER
                     ? offset_by(builder, line.first, distance)
                     : build_binary(builder, OP_ADD, line.first, distance);
    return line;
}

bool is_settled_by_segment(void *state, const Value *tile, const Run *run, Line *line)
{
    const Scope *scope = state;
    Segment *segment = scope->segment;
    const Line *known =
        segment != NULL ? *run_slot(scope->lowering->context, &segment->lines, tile, run, true) : NULL;
    if (known != NULL)
        *line = segment->is_void ? (Line){0} : line_from(scope, *known, run);
    return known != NULL;
}

Value *elements_in_segment(Scope *scope, const Value *tile, const Run *run)
{
    Line line;
    if (!is_settled_by_segment(scope, tile, run, &line) || line.first == NULL)
        return NULL;
    if (is_constant(line.step, 0))
        return line.first;
    return build_binary(scope->lowering->builder, OP_ADD, lane_numbers(scope->lowering, tile->type->dtype),
                        line.first);
}

/* As a scalar, after how many numbers the op's result starts again or steps; NULL if it is no such op. */
static Value *period_of(Scope *scope, const Op *op, const Run *run)
{
    Builder *builder = scope->lowering->builder;
    const Type *type = element_type(builder->context, op->results[0]->type);
    int64_t constant;
    if (!dtype_is_integer(type->dtype) || dtype_bits(type->dtype) < 32 || op->operand_count != 2)
        return NULL;
    bool is_known = constant_integer(op->operands[1], &constant);
    if (op->opcode == OP_SHR && is_known && constant >= 0 && constant < 31)
        return build_integer(builder, type, (int64_t)1 << constant);
    if (op->opcode == OP_AND && is_known && constant < INT32_MAX && is_power_of_two((uint64_t)constant + 1))
        return build_integer(builder, type, constant + 1);
    Line divisor = op->opcode == OP_DIV || op->opcode == OP_REM
                       ? trace_line(&scope->tracer, op->operands[1], run)
                       : (Line){0};
    return divisor.first != NULL && is_constant(divisor.step, 0) && is_constant(divisor.holds, 1)
               ? divisor.first
               : NULL;
}

static void require(Builder *builder, Segment *segment, Value *condition)
{
    segment->holds = build_binary(builder, OP_AND, segment->holds, condition);
}

/* A dividend that is not negative, and cannot wrap within the row, rounds down throughout. */
static void limit_segment(Builder *builder, Segment *segment, Line dividend, Value *period, int row_length)
{
    const Type *type = period->type;
    int64_t highest = (int64_t)low_bits(dtype_bits(type->dtype) - 1);
    require(builder, segment, dividend.holds);
    require(builder, segment, build_binary(builder, OP_LE, build_integer(builder, type, 0), dividend.first));
    require(builder, segment, build_with_integer(builder, OP_LE, dividend.first, highest - row_length));
    require(builder, segment, build_binary(builder, OP_LE, build_integer(builder, type, MIN_PERIOD), period));
    Value *left =
        build_binary(builder, OP_SUB, period, build_binary(builder, OP_REM, dividend.first, period));
    left = build_cast(builder, build_with_integer(builder, OP_MIN, left, row_length), DTYPE_I64);
    segment->length = build_binary(builder, OP_MIN, segment->length, left);
}

static void settle_period(Search *search, const Op *op, const Run *run)
{
    Scope *scope = search->scope;
    Lowering *lowering = scope->lowering;
    Builder *builder = lowering->builder;
    Value *period = period_of(scope, op, run);
    int64_t constant = 0;
    if (period == NULL || (constant_integer(period, &constant) && constant < MIN_PERIOD))
        return;
    Line dividend = trace_line(&scope->tracer, op->operands[0], run);
    if (dividend.first == NULL || !is_constant(dividend.step, 1))
        return;
    limit_segment(builder, scope->segment, dividend, period, run->length);
    bool counts_up = op->opcode == OP_REM || op->opcode == OP_AND;
    Value *operand = trace_line(&scope->tracer, op->operands[1], run).first;
    Line line = {build_binary(builder, op->opcode, dividend.first, operand),
                 build_integer(builder, period->type, counts_up), build_bool(builder, true)};
    *run_slot(lowering->context, &scope->segment->lines, op->results[0], run, true) =
        COPY_ARRAY(lowering->context, Line, &line, 1);

    /* The remainders around a product only keep its last tile's indices in bounds. */
    AxisFacts facts = facts_of(lowering->facts, op->results[0])->axes[run->axis];
    bool suits_vectors = constant != 0 && (counts_up ? facts.contiguity : facts.constancy) >= lowering->lanes;
    search->pays |= !suits_vectors && !(counts_up && lowering->plan.has_dot);
}

/* Operands come first, so that a remainder of a remainder finds its line. */
static void search_tile(Search *search, const Value *tile, const Run *run)
{
    Lowering *lowering = search->scope->lowering;
    if (run->axis == NO_AXIS || view_in_scope(search->scope, tile) != NULL || !follows_runs(tile->op))
        return;
    void **seen = run_slot(lowering->context, &search->seen, tile, run, true);
    if (*seen != NULL)
        return;
    *seen = search;
    Run moved = run_in_operand(lowering->builder, tile->op, run);
    for (int i = 0; i < tile->op->operand_count; i++)
        search_tile(search, tile->op->operands[i], &moved);
    settle_period(search, tile->op, run);
}

static bool search_tiles(Scope *scope, int count, Value *const *tiles, const Run *run)
{
    Lowering *lowering = scope->lowering;
    Search search = {scope};
    scope->segment = NEW(lowering->context, Segment);
    *scope->segment = (Segment){run->index[run->axis], build_i64(lowering->builder, run->length),
                                build_bool(lowering->builder, true)};
    for (int i = 0; i < count; i++)
        search_tile(&search, tiles[i], run);
    return search.pays;
}

void find_segment(Scope *scope, int count, Value *const *tiles, const Run *run)
{
    search_tiles(scope, count, tiles, run);
}

/* What the trial builds is never used. */
bool has_segments(Scope *scope, int count, Value *const *tiles, const Run *row)
{
    Lowering *lowering = scope->lowering;
    return row->length >= MIN_ROW_LENGTH && is_on(lowering->target.disabled, REWRITE_SEGMENT_ROWS) &&
           search_tiles(open_scope(lowering, scope), count, tiles, row);
}
