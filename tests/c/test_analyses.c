/* Whatever the folder, the facts and the geometry claim about random index arithmetic is checked against
 * brute force. `test_analyses COUNT` runs more cases. */
#include "base/bits.h"
#include "check.h"
#include "ir/evaluate.h"
#include "ir/rewriter.h"
#include "opt/geometry.h"

#include <stdlib.h>

enum { ROWS = 4, COLUMNS = 16, PARAMETERS = 4 };

static int case_count = 4000;

typedef struct Case {
    Builder builder;
    uint64_t random;
    uint64_t arguments[PARAMETERS];
    ValueList tiles;
} Case;

/* ---- Brute force ---- */

static uint64_t element_of(const Case *c, const Value *value, int64_t position)
{
    const Op *op = value->op;
    if (op == NULL)
        return c->arguments[value->index];
    if (op->opcode == OP_CONSTANT || op->opcode == OP_ARANGE)
        return op->opcode == OP_CONSTANT ? op->attributes.bits : (uint64_t)position;
    const Type *from = op->operands[0]->type, *to = value->type;
    if (op->opcode == OP_BROADCAST && from->rank == 2)
        position = position / to->shape[1] % from->shape[0] * from->shape[1] + position % from->shape[1];
    else if (op->opcode == OP_BROADCAST)
        position %= element_count(from);
    else if (op->opcode == OP_PERMUTE)
        position = position % to->shape[1] * to->shape[0] + position / to->shape[1];
    uint64_t operands[3] = {0};
    for (int i = 0; i < op->operand_count; i++)
        operands[i] = element_of(c, op->operands[i], position);
    return op_has_trait(op, TRAIT_ELEMENTWISE) ? evaluate(operation_of(op), operands) : operands[0];
}

static int64_t stride_of(const Type *type, int axis)
{
    return axis == 0 && type->rank == 2 ? type->shape[1] : 1;
}

/* ---- Random tiles, built with no folding ---- */

static int below(Case *c, int bound)
{
    return random_below(&c->random, bound);
}

/* Small, or near where some dtype wraps; and often a multiple of a power of two. */
static int64_t random_number(Case *c)
{
    static const int64_t centres[] = {0, 0, 0, 0, 48, 128, 256, INT32_MAX, UINT32_MAX, INT64_MAX};
    uint64_t number = (uint64_t)centres[below(c, COUNT_OF(centres))] + (uint64_t)below(c, 40) - 12;
    return (int64_t)(number & ~low_bits(below(c, 2) * below(c, 6)));
}

static Value *raw(Case *c, Opcode opcode, const Type *type, int count, Value *const *operands)
{
    OpParts parts = {opcode, count, 1, 0, operands, &type, NULL, NO_ATTRIBUTES};
    parts.attributes.order[0] = opcode == OP_PERMUTE;
    Value *tile = build_op(&c->builder, parts)->results[0];
    LIST_PUSH(c->builder.context, &c->tiles, tile);
    return tile;
}

static const Type *shaped(Case *c, DType dtype, int rows, int columns)
{
    return tile_type(c->builder.context, &(Type){.dtype = dtype}, 2, (int[]){rows, columns});
}

static Value *random_splat(Case *c, const Type *type)
{
    Builder *builder = &c->builder;
    Value *scalar = below(c, 2) ? build_i64(builder, random_number(c))
                                : builder->function->body->arguments.items[below(c, PARAMETERS - 1)];
    return raw(c, OP_BROADCAST, type, VALUES(build_cast(builder, scalar, type->dtype)));
}

static Value *random_ramp(Case *c, const Type *type)
{
    int axis = below(c, 3) > 0, extent = type->shape[axis];
    if (below(c, 6) == 0)
        extent = (int)element_count(type);
    Value *ramp = build_arange(&c->builder, extent);
    bool fills = extent == element_count(type);
    ramp = raw(c, OP_RESHAPE,
               fills ? type_with_dtype(c->builder.context, type, DTYPE_I32)
                     : shaped(c, DTYPE_I32, axis ? 1 : extent, axis ? extent : 1),
               VALUES(ramp));
    ramp = raw(c, OP_CAST, type_with_dtype(c->builder.context, ramp->type, type->dtype), VALUES(ramp));
    return fills ? ramp : raw(c, OP_BROADCAST, type, VALUES(ramp));
}

static DType random_dtype(Case *c)
{
    static const DType dtypes[] = {DTYPE_I32, DTYPE_I32, DTYPE_I32, DTYPE_I64,
                                   DTYPE_U32, DTYPE_U64, DTYPE_I8,  DTYPE_U8};
    return dtypes[below(c, COUNT_OF(dtypes))];
}

static Value *random_mask(Case *c, const Type *type, int depth);

static Value *random_integers(Case *c, const Type *type, int depth)
{
    static const Opcode opcodes[] = {OP_ADD, OP_ADD, OP_ADD, OP_ADD, OP_SUB, OP_MUL, OP_MUL, OP_DIV, OP_REM,
                                     OP_REM, OP_AND, OP_OR,  OP_XOR, OP_SHL, OP_SHR, OP_MIN, OP_MAX};
    Context *context = c->builder.context;
    switch (depth == 0 ? 0 : below(c, 12)) {
    case 0:
        return below(c, 4) ? random_ramp(c, type) : random_splat(c, type);
    case 1:
    case 2:
        return raw(c, OP_CAST, type,
                   VALUES(random_integers(c, type_with_dtype(context, type, random_dtype(c)), depth - 1)));
    case 3:
        return raw(
            c, below(c, 2) ? OP_PERMUTE : OP_RESHAPE, type,
            VALUES(random_integers(c, shaped(c, type->dtype, type->shape[1], type->shape[0]), depth - 1)));
    case 4: {
        Value *mask = random_mask(c, type, depth - 1), *other = random_integers(c, type, depth - 1);
        return below(c, 2) ? raw(c, OP_SELECT, type, VALUES(mask, random_integers(c, type, depth - 1), other))
                           : raw(c, below(c, 2) ? OP_NEG : OP_ABS, type, VALUES(other));
    }
    default: {
        Opcode opcode = opcodes[below(c, COUNT_OF(opcodes))];
        Value *left = random_integers(c, type, depth - 1);
        Value *right = below(c, 3) ? random_splat(c, type) : random_integers(c, type, depth - 1);
        if (opcode == OP_SHL || opcode == OP_SHR)
            right = below(c, 4) ? build_integer(&c->builder, type, below(c, 7)) : right;
        for (int64_t i = 0; (opcode == OP_DIV || opcode == OP_REM) && i < element_count(type); i++)
            opcode = element_of(c, right, i) == 0 ? OP_ADD : opcode;
        return raw(c, opcode, type, VALUES(left, right));
    }
    }
}

static Value *random_mask(Case *c, const Type *type, int depth)
{
    static const Opcode opcodes[] = {OP_LT, OP_LT, OP_LE, OP_LE, OP_EQ, OP_NE};
    const Type *bools = type_with_dtype(c->builder.context, type, DTYPE_BOOL);
    if (depth > 0 && below(c, 4) == 0) {
        Value *left = random_mask(c, type, depth - 1);
        return raw(c, below(c, 3) ? OP_AND : OP_OR, bools, VALUES(left, random_mask(c, type, depth - 1)));
    }
    type = type_with_dtype(c->builder.context, type, random_dtype(c));
    Value *sides[] = {random_integers(c, type, depth), NULL};
    sides[1] = below(c, 4) ? random_splat(c, type) : random_integers(c, type, depth);
    int first = below(c, 3) == 0;
    return raw(c, opcodes[below(c, COUNT_OF(opcodes))], bools, VALUES(sides[first], sides[1 - first]));
}

static Case random_case(Context *context, int seed)
{
    Function *function = function_create(context, "random", NO_SPAN);
    Case c = {builder_at_end(function), (uint64_t)seed};
    const Type *pointer = pointer_type(context, scalar_type(context, DTYPE_F32));
    for (int i = 0; i < PARAMETERS; i++) {
        const Type *type =
            i == PARAMETERS - 1 ? pointer : scalar_type(context, i == 0 ? DTYPE_I64 : DTYPE_I32);
        uint64_t bits = c.arguments[i] = type == pointer ? 4096 + 4 * (uint64_t)below(&c, 16)
                                                         : integer_to_bits(type->dtype, random_number(&c));
        function_add_parameter(function, type,
                               (Parameter){"x", (int64_t)MIN(bits == 0 ? 16 : bits & -bits, 16),
                                           bits_to_integer(type->dtype, bits) >= 0 && below(&c, 2)});
    }
    const Type *shape = shaped(&c, DTYPE_I32, ROWS, COLUMNS);
    random_mask(&c, shape, 3);
    Value *pointers = raw(&c, OP_BROADCAST, type_with_element(context, shape, pointer),
                          VALUES(function->body->arguments.items[PARAMETERS - 1]));
    for (int i = 0; i < 2; i++)
        pointers =
            raw(&c, OP_OFFSET, pointers->type,
                VALUES(pointers, random_integers(&c, type_with_dtype(context, shape, random_dtype(&c)), 2)));
    return c;
}

typedef struct Trial {
    bool (*holds)(Case *c);
    int seed;
} Trial;

static void run_trial(Context *context, void *argument)
{
    const Trial *trial = argument;
    Case c = random_case(context, trial->seed);
    if (!trial->holds(&c))
        fail_at(context, TILEC_ERROR_INTERNAL, NO_SPAN, "seed %d", trial->seed);
}

static void for_random_cases(bool (*holds)(Case *c))
{
    for (int seed = 0; seed < case_count && !check_tally.failing; seed++) {
        Context *context = context_create();
        tilec_status status = context_run(context, run_trial, &(Trial){holds, seed});
        check_that(status == TILEC_OK, __FILE__, __LINE__, context->diagnostic.message);
        context_destroy(context);
    }
}

/* ---- Folding ---- */

static bool folding_keeps_values(Case *c)
{
    Rewriter rewriter = rewriter_start(c->builder.function, NULL, NULL);
    rewrite_inline(&rewriter, c->builder.function->body, NULL);
    verify_function(rewriter.builder.function);
    bool same = true;
    for (int i = 0; i < c->tiles.count; i++) {
        const Value *tile = c->tiles.items[i], *folded = rewritten(&rewriter, tile);
        same &= CHECK(folded->type == tile->type);
        for (int64_t at = 0; same && at < element_count(tile->type); at++)
            same &= CHECK(element_of(c, folded, at) == element_of(c, tile, at));
    }
    return same;
}

static void test_folding_keeps_values(Context *context)
{
    (void)context;
    for_random_cases(folding_keeps_values);
}

/* ---- Facts ---- */

static bool facts_hold_at(Case *c, const Facts *facts, const Value *tile, int64_t at)
{
    DType dtype = tile->type->dtype;
    uint64_t bits = element_of(c, tile, at), unit = dtype == DTYPE_POINTER ? 4 : 1;
    int64_t integer = bits_to_integer(dtype, bits);
    bool holds = CHECK(bits % (uint64_t)facts->divisibility == 0) &&
                 CHECK(facts->range.low <= integer && integer <= facts->range.high);
    for (int axis = 0; holds && axis < tile->type->rank; axis++) {
        AxisFacts along = facts->axes[axis];
        int64_t stride = stride_of(tile->type, axis), index = at / stride % tile->type->shape[axis];
        uint64_t previous = index > 0 ? element_of(c, tile, at - stride) : 0;
        if (index % along.contiguity == 0)
            holds = CHECK(bits % (uint64_t)along.divisibility == 0);
        else
            holds = CHECK((uint64_t)integer == (uint64_t)bits_to_integer(dtype, previous) + unit) &&
                    CHECK(dtype == DTYPE_POINTER || bits != identity_bits(OP_MAX, dtype));
        holds &= CHECK(index % along.constancy == 0 || bits == previous);
    }
    return holds;
}

static bool facts_hold(Case *c)
{
    FactTable *table = find_facts(c->builder.function);
    for (int i = 0; i < c->tiles.count; i++)
        for (int64_t at = 0; at < element_count(c->tiles.items[i]->type); at++)
            if (!facts_hold_at(c, facts_of(table, c->tiles.items[i]), c->tiles.items[i], at))
                return false;
    return true;
}

static void test_facts_hold(Context *context)
{
    (void)context;
    for_random_cases(facts_hold);
}

/* ---- Geometry. The tracer is given constants, so the builder folds its answers to constants. ---- */

typedef struct Probe {
    Case *c;
    Builder builder;
} Probe;

static struct {
    int lines, bounds;
} useful; /* answers that said something, so that the test cannot pass by knowing nothing */

static uint64_t bits_of(const Value *constant)
{
    uint64_t bits = 0;
    CHECK(constant_bits(constant, &bits));
    return bits;
}

static int64_t position_of(const Value *tile, const Run *run, int step)
{
    int64_t position = run->axis == NO_AXIS ? 0 : step * stride_of(tile->type, run->axis);
    for (int axis = 0; axis < tile->type->rank; axis++)
        position += (int64_t)bits_of(run->index[axis]) * stride_of(tile->type, axis);
    return position;
}

static Value *constant_element(void *state, const Value *tile, const Run *single)
{
    Probe *probe = state;
    return build_bits(&probe->builder, element_type(probe->builder.context, tile->type),
                      element_of(probe->c, tile, position_of(tile, single, 0)));
}

static bool is_never_opaque(void *state, const Value *tile)
{
    (void)state;
    (void)tile;
    return false;
}

static bool geometry_holds_for(Case *c, Tracer *tracer, const Value *tile, const Run *run)
{
    DType dtype = tile->type->dtype;
    Line line = trace_line(tracer, tile, run);
    bool holds = true, has_line = line.first != NULL && bits_of(line.holds);
    useful.lines += has_line && bits_of(line.step) != 0;
    for (int i = 0; has_line && holds && i < run->length; i++) {
        uint64_t expected =
            bits_of(line.first) + bits_of(line.step) * (uint64_t)i * (dtype == DTYPE_POINTER ? 4 : 1);
        holds =
            CHECK(element_of(c, tile, position_of(tile, run, i)) == (expected & low_bits(dtype_bits(dtype))));
    }
    if (dtype != DTYPE_BOOL)
        return holds;
    Bounds bounds = trace_bounds(tracer, tile, run, NULL);
    uint64_t full = bits_of(bounds.full), live = bits_of(bounds.live);
    useful.bounds += full > 0 && live < (uint64_t)run->length;
    holds &= CHECK(full <= live && live <= (uint64_t)run->length);
    for (int i = 0; holds && i < run->length; i++)
        holds =
            CHECK(element_of(c, tile, position_of(tile, run, i)) ? (uint64_t)i < live : (uint64_t)i >= full);
    return holds;
}

static bool geometry_holds(Case *c)
{
    Probe probe = {c, builder_at_end(function_create(c->builder.context, "answers", NO_SPAN))};
    Tracer tracer = {&probe.builder, find_facts(c->builder.function), &probe, constant_element,
                     is_never_opaque};
    for (int i = 0; i < c->tiles.count; i++) {
        const Value *tile = c->tiles.items[i];
        int axis = below(c, 4) > 0, extent = tile->type->shape[axis], length = MAX(extent >> below(c, 2), 1);
        int start = below(c, extent - length + 1);
        Run run = {.axis = axis, .length = length, .is_aligned = start % length == 0};
        run.index[axis] = build_i64(&probe.builder, start);
        run.index[1 - axis] = build_i64(&probe.builder, below(c, tile->type->shape[1 - axis]));
        if (!geometry_holds_for(c, &tracer, tile, &run))
            return false;
    }
    return true;
}

static void test_geometry_holds(Context *context)
{
    (void)context;
    for_random_cases(geometry_holds);
    CHECK(useful.lines > case_count && useful.bounds > case_count / 200);
}

static void test_trip_counts_are_pythons(Context *context)
{
    Builder builder = builder_at_end(function_create(context, "counts", NO_SPAN));
    static const int64_t ends[] = {INT32_MIN, -7, -1, 0, 1, 6, INT32_MAX},
                         steps[] = {INT32_MIN, -3, -1, 0, 1, 2, INT32_MAX};
    for (int i = 0; i < COUNT_OF(ends) * COUNT_OF(ends) * COUNT_OF(steps); i++) {
        int64_t start = ends[i % COUNT_OF(ends)], stop = ends[i / COUNT_OF(ends) % COUNT_OF(ends)];
        int64_t step = steps[i / COUNT_OF(ends) / COUNT_OF(ends)],
                distance = step < 0 ? start - stop : stop - start;
        Value *count = build_trip_count(&builder, build_i32(&builder, start), build_i32(&builder, stop),
                                        build_i32(&builder, step));
        CHECK((int64_t)bits_of(count) == (step == 0 || distance <= 0 ? 0 : divide_up(distance, llabs(step))));
    }
}

int main(int argument_count, char **arguments)
{
    if (argument_count > 1)
        case_count = (int)strtol(arguments[1], NULL, 10);
    RUN(test_folding_keeps_values);
    RUN(test_facts_hold);
    RUN(test_geometry_holds);
    RUN(test_trip_counts_are_pythons);
    return check_summary();
}
