/* Proves, by a test at each launch, that index arithmetic neither wraps nor goes below zero.
 *
 * `pid * n + arange(64)` is contiguous only if the sum does not wrap, and `i % m` only if i is not negative.
 * The types alone show neither. But the launch knows n and the grid, so it can bound every part of such an
 * expression: here the guard becomes `0 <= n && (programs - 1) * n + 63 < 2^31`. */
#include "opt/guard_ranges.h"

#include "base/bits.h"
#include "ir/thread.h"
#include "opt/facts.h"

/* Every launch evaluates the host's code, so this much of it is enough. */
enum { MAX_HOST_VALUES = 256 };

/* Host values. Where `holds`, every element is from `low` to `high`, which are i64 from 0 to 2^31 - 1. */
typedef struct Interval {
    Value *low, *high, *holds;
} Interval;

typedef struct Prover {
    Plan *plan;
    const Launch *launch;
    Builder *host;
    FactTable *facts;
    Interval **intervals; /* by id. One with no `holds` is unknown */
} Prover;

static Interval interval_of(Prover *prover, const Value *value);

static Interval between(Prover *prover, Value *low, Value *high)
{
    return (Interval){low, high, build_bool(prover->host, true)};
}

static void require_at_most(Prover *prover, Interval *interval, Value *small, Value *large)
{
    Builder *host = prover->host;
    interval->holds = build_binary(host, OP_AND, interval->holds, build_binary(host, OP_LE, small, large));
}

/* From 0 to below `count`, which is at least 1 wherever that matters. */
static Interval below(Prover *prover, Interval count)
{
    Builder *host = prover->host;
    Value *last = count.holds
                      ? build_with_integer(host, OP_SUB, build_with_integer(host, OP_MAX, count.high, 1), 1)
                      : NULL;
    return (Interval){build_i64(host, 0), last, count.holds};
}

static Interval exactly(Prover *prover, Value *host_value)
{
    Value *wide = build_cast(prover->host, host_value, DTYPE_I64);
    return between(prover, wide, wide);
}

static Interval of_arithmetic(Prover *prover, const Op *op)
{
    Builder *host = prover->host;
    Interval a = interval_of(prover, op->operands[op->operand_count - 2]);
    Interval b = a.holds ? interval_of(prover, op->operands[op->operand_count - 1]) : a;
    if (b.holds == NULL)
        return b;
    Interval result = {.holds = build_binary(host, OP_AND, a.holds, b.holds)};
    bool falls = op->opcode == OP_SUB || op->opcode == OP_DIV || op->opcode == OP_SHR;
    if (op->opcode == OP_DIV || op->opcode == OP_REM)
        require_at_most(prover, &result, build_i64(host, 1), b.low);
    if (op->opcode == OP_REM || op->opcode == OP_AND) {
        result.low = build_i64(host, 0);
        result.high = build_binary(host, OP_MIN, a.high,
                                   build_with_integer(host, OP_SUB, b.high, op->opcode == OP_REM));
    } else {
        result.low =
            build_binary(host, op->opcode == OP_SELECT ? OP_MIN : op->opcode, a.low, falls ? b.high : b.low);
        result.high =
            build_binary(host, op->opcode == OP_SELECT ? OP_MAX : op->opcode, a.high, falls ? b.low : b.high);
    }
    return result;
}

static bool is_arithmetic(Opcode opcode)
{
    return opcode == OP_ADD || opcode == OP_SUB || opcode == OP_MUL || opcode == OP_DIV || opcode == OP_REM ||
           opcode == OP_MIN || opcode == OP_MAX || opcode == OP_AND || opcode == OP_SHR ||
           opcode == OP_SELECT;
}

/* Before the test that it fits. */
static Interval find_interval(Prover *prover, const Value *value)
{
    const Op *op = value->op;
    Range known = facts_of(prover->facts, value)->range;
    if (is_known_at_launch(value))
        return exactly(prover, plan_import(prover->plan, prover->launch, value));
    if (op == NULL) {
        const Op *owner = value->block->parent;
        bool is_index = owner != NULL && owner->opcode == OP_FOR && value->index == 0;
        return is_index ? below(prover, interval_of(prover, owner->operands[0])) : (Interval){0};
    }
    if (known.low >= 0 && known.high <= MAX_TILE_ELEMENTS)
        return between(prover, build_i64(prover->host, known.low), build_i64(prover->host, known.high));
    if (op->opcode == OP_PROGRAM_ID || op->opcode == OP_PROGRAM_COUNT) {
        Interval count = exactly(prover, prover->launch->grid[op->attributes.axis]);
        return op->opcode == OP_PROGRAM_ID ? below(prover, count) : count;
    }
    if (op->operand_count == 1 &&
        (op_has_trait(op, TRAIT_MOVES_DATA) || op->opcode == OP_CAST || op->opcode == OP_HINT))
        return interval_of(prover, op->operands[0]);
    return is_arithmetic(op->opcode) ? of_arithmetic(prover, op) : (Interval){0};
}

static Interval interval_of(Prover *prover, const Value *value)
{
    if (prover->intervals[value->id] != NULL)
        return *prover->intervals[value->id];
    DType dtype = value->type->dtype;
    bool is_index = dtype_is_integer(dtype) && dtype_bits(dtype) >= 32;
    Interval interval = is_index && prover->host->function->value_count < MAX_HOST_VALUES
                            ? find_interval(prover, value)
                            : (Interval){0};
    bool is_known = is_known_at_launch(value);
    Opcode opcode = value->op != NULL ? value->op->opcode : OP_COUNT;
    if (interval.holds != NULL &&
        (opcode == OP_SUB || (is_known && facts_of(prover->facts, value)->range.low < 0)))
        require_at_most(prover, &interval, build_i64(prover->host, 0), interval.low);
    if (interval.holds != NULL && (is_known ? dtype != DTYPE_I32 : opcode == OP_ADD || opcode == OP_MUL))
        require_at_most(prover, &interval, interval.high, build_i64(prover->host, INT32_MAX));
    prover->intervals[value->id] = COPY_ARRAY(prover->host->context, Interval, &interval, 1);
    return interval;
}

static void prove_natural(Prover *prover, const Value *value)
{
    while (value->op != NULL && value->op->operand_count == 1 &&
           (op_has_trait(value->op, TRAIT_MOVES_DATA) || value->op->opcode == OP_HINT))
        value = value->op->operands[0];
    if (!defined_by(value, OP_ADD) && !defined_by(value, OP_SUB))
        return;
    Interval interval = interval_of(prover, value);
    if (interval.holds != NULL && plan_assume(prover->plan, interval.holds))
        value->op->attributes.is_natural = true;
}

static void visit(Op *op, void *state)
{
    Prover *prover = state;
    bool divides = op->opcode == OP_DIV || op->opcode == OP_REM;
    if ((!divides && op->opcode != OP_ADD && op->opcode != OP_SUB) ||
        !dtype_is_integer(op->results[0]->type->dtype))
        return;
    const Value *subject = divides ? op->operands[0] : op->results[0];
    const Facts *facts = facts_of(prover->facts, subject);
    for (int axis = 0; axis < subject->type->rank; axis++) {
        AxisFacts along = facts->axes[axis];
        if (divides ? along.adjacency > 1 && facts->range.low < 0 : along.contiguity < along.adjacency) {
            prove_natural(prover, subject);
            return;
        }
    }
}

void guard_ranges(Function *function, Plan *plan, const Launch *launch)
{
    if (plan->occasion == NULL)
        return;
    Prover prover = {plan, launch, &plan->host, find_facts(function),
                     NEW_ARRAY(function->context, Interval *, function->value_count)};
    walk_ops(function->body, visit, &prover);
}
