#include "opt/facts.h"

#include "base/bits.h"
#include "ir/evaluate.h"
#include "opt/geometry.h"

#include <string.h>

/* Stands for the divisibility of zero. The product of two still fits. */
#define MAX_DIVISIBILITY ((int64_t)1 << 30)

struct FactTable {
    Context *context;
    const Function *function;
    LIST(const Facts *) by_id;
    bool ignores_hints, has_hints; /* on tiles */
    FactTable *unhinted;           /* the same analysis with those ignored; or this one, if there are none */
};

/* ---- Small questions ---- */

static int64_t divisibility_of(uint64_t bits)
{
    return bits == 0 ? MAX_DIVISIBILITY : (int64_t)MIN(bits & -bits, (uint64_t)MAX_DIVISIBILITY);
}

/* What one step of a contiguous run adds. */
static int64_t unit_of(const Type *type)
{
    return type->dtype == DTYPE_POINTER ? dtype_bytes(type->pointee->dtype) : 1;
}

/* The divisibility of the elements at multiples of `run` along the axis. */
static int64_t divisibility_at(const Facts *facts, int axis, int run, int64_t unit)
{
    AxisFacts along = facts->axes[axis];
    return run >= along.contiguity ? along.divisibility : MIN(along.divisibility, run * unit);
}

/* The length of the runs of integers that rise by one from a multiple of that length. */
static int aligned_run(AxisFacts along)
{
    return (int)MIN(along.contiguity, along.divisibility);
}

static size_t facts_size(const Type *type)
{
    return sizeof(Facts) + (size_t)type->rank * sizeof(AxisFacts);
}

static Facts *unknown_facts(FactTable *table, const Type *type)
{
    Facts *facts = allocate(table->context, 1, facts_size(type));
    facts->divisibility = 1;
    facts->range = whole_range(type->dtype);
    for (int axis = 0; axis < type->rank; axis++)
        facts->axes[axis] = (AxisFacts){1, 1, 1, 1};
    return facts;
}

/* What holds for both. */
static Facts *meet(FactTable *table, const Type *type, const Facts *a, const Facts *b)
{
    Facts *facts = unknown_facts(table, type);
    facts->divisibility = MIN(a->divisibility, b->divisibility);
    facts->range = join_ranges(a->range, b->range);
    for (int axis = 0; axis < type->rank; axis++) {
        int run = MIN(a->axes[axis].contiguity, b->axes[axis].contiguity);
        facts->axes[axis] = (AxisFacts){
            .contiguity = run,
            .adjacency = MIN(a->axes[axis].adjacency, b->axes[axis].adjacency),
            .constancy = MIN(a->axes[axis].constancy, b->axes[axis].constancy),
            .divisibility = MIN(divisibility_at(a, axis, run, unit_of(type)),
                                divisibility_at(b, axis, run, unit_of(type))),
        };
    }
    return facts;
}

/* Cuts the contiguous runs down to `run`, if they are longer. */
static void shorten_runs(Facts *facts, int axis, int64_t run, int64_t unit)
{
    run = MAX(MIN(run, facts->axes[axis].contiguity), 1);
    facts->axes[axis].divisibility = divisibility_at(facts, axis, (int)run, unit);
    facts->axes[axis].contiguity = (int)run;
}

/* ---- Element-wise ops. Each starts from unknown facts, with the range and the operands' common constancy.
 * ---- */

typedef struct Step {
    const Op *op;
    const Type *type;
    const Facts *a, *b; /* of the first operand and the last */
    Facts *result;
    bool wraps;
} Step;

/* A run can only pass the end of its dtype if it is longer than its alignment. */
static void cut_where_it_may_wrap(const Step *step, int axis)
{
    int64_t half_of_dtype = (int64_t)1 << MIN(dtype_bits(step->type->dtype) - 1, 30);
    if (step->wraps)
        shorten_runs(step->result, axis, MIN(step->result->axes[axis].divisibility, half_of_dtype), 1);
}

static void derive_sum(const Step *step)
{
    const Facts *a = step->a, *b = step->b;
    int64_t unit = unit_of(step->type);
    bool either_rises = step->op->opcode != OP_SUB;
    step->result->divisibility = MIN(a->divisibility, b->divisibility * unit);
    for (int axis = 0; axis < step->type->rank; axis++) {
        AxisFacts x = a->axes[axis], y = b->axes[axis], *sum = &step->result->axes[axis];
        sum->contiguity =
            MAX(MIN(x.contiguity, y.constancy), either_rises ? MIN(y.contiguity, x.constancy) : 1);
        sum->adjacency = MAX(MIN(x.adjacency, y.constancy), either_rises ? MIN(y.adjacency, x.constancy) : 1);
        sum->divisibility = MIN(divisibility_at(a, axis, sum->contiguity, unit),
                                divisibility_at(b, axis, sum->contiguity, 1) * unit);
        if (step->op->opcode != OP_OFFSET)
            cut_where_it_may_wrap(step, axis);
    }
}

/* `a` over a multiple of `power`, rounding down, is constant through a's aligned runs of up to that
 * length. */
static void derive_quotient(const Step *step, int64_t power)
{
    for (int axis = 0; axis < step->type->rank; axis++) {
        int run = (int)MIN(MIN(aligned_run(step->a->axes[axis]), step->b->axes[axis].constancy), power);
        step->result->axes[axis].constancy = MAX(step->result->axes[axis].constancy, run);
    }
}

/* `a` modulo a multiple of `power` keeps a's aligned runs of up to that length. */
static void derive_remainder(const Step *step, int64_t power, bool rounds_down)
{
    for (int axis = 0; axis < step->type->rank; axis++) {
        AxisFacts x = step->a->axes[axis], *rest = &step->result->axes[axis];
        int constancy = step->b->axes[axis].constancy;
        rest->adjacency = MIN(x.adjacency, constancy);
        if (rounds_down) {
            rest->contiguity = (int)MIN(MIN(aligned_run(x), constancy), power);
            rest->divisibility = MIN(divisibility_at(step->a, axis, rest->contiguity, 1), power);
        }
    }
}

static void derive_division(const Step *step)
{
    bool rounds_down = !dtype_is_signed(step->type->dtype) || step->a->range.low >= 0;
    int64_t power = step->b->divisibility, divisor;
    if (step->op->opcode == OP_REM) {
        step->result->divisibility = MIN(step->a->divisibility, power);
        derive_remainder(step, power, rounds_down);
        return;
    }
    if (rounds_down)
        derive_quotient(step, power);
    if (constant_integer(step->op->operands[1], &divisor) && divisor > 0 &&
        is_power_of_two((uint64_t)divisor))
        step->result->divisibility = MAX(step->a->divisibility / divisor, 1);
}

static void derive_shift(const Step *step)
{
    int64_t amount;
    bool is_known = constant_integer(step->op->operands[1], &amount) && amount >= 0 && amount < 30;
    if (step->op->opcode == OP_SHL) {
        step->result->divisibility = step->a->divisibility << (is_known ? amount : 0);
    } else if (is_known) {
        step->result->divisibility = MAX(step->a->divisibility >> amount, 1);
        derive_quotient(step, (int64_t)1 << amount);
    }
}

static void derive_and(const Step *step)
{
    uint64_t mask;
    step->result->divisibility = MAX(step->a->divisibility, step->b->divisibility);
    if (!constant_bits(step->op->operands[1], &mask) || step->type->dtype == DTYPE_BOOL)
        return;
    if (mask & 1)
        derive_remainder(step, divisibility_of(mask + 1), true);
    else
        derive_quotient(step, divisibility_of(mask));
}

/* `run < bound` and `bound <= run` cannot change within an aligned run, if the bound is a multiple of its
 * length. */
static void derive_comparison(const Step *step)
{
    Step turned = *step;
    if (step->op->opcode == OP_LE) {
        turned.a = step->b;
        turned.b = step->a;
    }
    derive_quotient(&turned, turned.b->divisibility);
}

static void derive_conversion(const Step *step)
{
    const Type *from = step->op->operands[0]->type;
    if (dtype_is_float(from->dtype) || step->type->dtype == DTYPE_BOOL)
        return;
    memcpy(step->result->axes, step->a->axes, (size_t)from->rank * sizeof(AxisFacts));
    step->result->divisibility = step->a->divisibility;
    for (int axis = 0; axis < from->rank; axis++) {
        if (unit_of(from) != unit_of(step->type)) {
            shorten_runs(step->result, axis, 1, unit_of(from));
            step->result->axes[axis].adjacency = 1;
        } else if (step->type->dtype != DTYPE_POINTER) {
            cut_where_it_may_wrap(step, axis);
        }
    }
}

static void derive_selection(FactTable *table, const Step *step)
{
    Facts *either = meet(table, step->type, facts_of(table, step->op->operands[1]), step->b);
    step->result->divisibility = either->divisibility;
    for (int axis = 0; axis < step->type->rank; axis++) {
        shorten_runs(either, axis, step->a->axes[axis].constancy, unit_of(step->type));
        either->axes[axis].constancy = step->result->axes[axis].constancy;
        step->result->axes[axis] = either->axes[axis];
    }
}

/* As in Triton, a multiple is claimed for the first element of each run that rises by one. */
static void derive_hint(FactTable *table, const Step *step)
{
    Hint hint = step->op->attributes.hint;
    Facts *facts = step->result;
    int64_t amount = divisibility_of((uint64_t)MAX(hint.amount, 1)), unit = unit_of(step->type);
    facts->divisibility = step->a->divisibility;
    memcpy(facts->axes, step->a->axes, (size_t)step->type->rank * sizeof(AxisFacts));
    if (step->type->rank == 0) {
        facts->divisibility = MAX(facts->divisibility, hint.kind == HINT_MULTIPLE_OF ? amount : 1);
        return;
    }
    if (table->ignores_hints)
        return;
    table->has_hints = true;
    AxisFacts *along = &facts->axes[hint.axis];
    int run = (int)MIN(amount, step->type->shape[hint.axis]);
    if (hint.kind == HINT_MULTIPLE_OF && amount > along->divisibility) {
        along->contiguity = (int)MAX(along->contiguity, MIN(along->adjacency, amount / unit));
        along->divisibility =
            along->contiguity < along->adjacency ? MIN(amount, along->contiguity * unit) : amount;
        if (step->type->rank == 1 && along->adjacency == 1)
            facts->divisibility = amount;
    } else if (hint.kind == HINT_CONTIGUOUS && run > along->contiguity) {
        along->contiguity = run;
        along->adjacency = MAX(along->adjacency, run);
        facts->divisibility = MIN(facts->divisibility, unit);
    } else if (hint.kind == HINT_CONSTANT) {
        along->constancy = MAX(along->constancy, run);
    }
}

static void derive_integers(FactTable *table, const Step *step)
{
    switch (step->op->opcode) {
    case OP_ADD:
    case OP_SUB:
    case OP_OFFSET:
        derive_sum(step);
        break;
    case OP_MUL:
        step->result->divisibility = step->a->divisibility * step->b->divisibility;
        break;
    case OP_DIV:
    case OP_REM:
        derive_division(step);
        break;
    case OP_SHL:
    case OP_SHR:
        derive_shift(step);
        break;
    case OP_AND:
        derive_and(step);
        break;
    case OP_OR:
    case OP_XOR:
    case OP_MIN:
    case OP_MAX:
    case OP_NEG:
    case OP_ABS:
        step->result->divisibility = MIN(step->a->divisibility, step->b->divisibility);
        break;
    case OP_LT:
    case OP_LE:
        if (dtype_is_integer(step->op->operands[0]->type->dtype))
            derive_comparison(step);
        break;
    case OP_CAST:
    case OP_BITCAST:
        derive_conversion(step);
        break;
    case OP_SELECT:
        derive_selection(table, step);
        break;
    case OP_HINT:
        derive_hint(table, step);
        break;
    default:
        break;
    }
}

static void take_common_constancy(FactTable *table, const Op *op, Facts *facts)
{
    for (int axis = 0; axis < op->results[0]->type->rank; axis++) {
        int constancy = op->results[0]->type->shape[axis];
        for (int i = 0; i < op->operand_count; i++)
            constancy = MIN(constancy, facts_of(table, op->operands[i])->axes[axis].constancy);
        facts->axes[axis].constancy = constancy;
    }
}

static void derive_elementwise(FactTable *table, const Op *op, Facts *facts)
{
    Step step = {op, op->results[0]->type, facts_of(table, op->operands[0]),
                 facts_of(table, op->operands[op->operand_count - 1]), facts};
    Range ranges[3];
    for (int i = 0; i < op->operand_count; i++)
        ranges[i] = facts_of(table, op->operands[i])->range;
    facts->range = range_of_operation(op, ranges, &step.wraps);
    take_common_constancy(table, op, facts);
    if (!dtype_is_float(step.type->dtype))
        derive_integers(table, &step);
}

/* ---- Shapes ---- */

/* A new axis keeps the runs of the old one that it starts with; one that starts within it, only its
 * constancy. */
static AxisFacts reshaped_axis(const Facts *source, const Type *from, int64_t stride, int extent)
{
    AxisFacts along = {1, 1, 1, 1};
    int axis = from->rank - 1;
    for (; axis >= 0 && stride >= from->shape[axis]; axis--)
        stride /= from->shape[axis];
    if (axis < 0 || extent == 1)
        return along;
    along.constancy = (int)MAX(MIN(source->axes[axis].constancy / stride, extent), 1);
    if (stride == 1) {
        along.contiguity = MIN(source->axes[axis].contiguity, extent);
        along.adjacency = MIN(source->axes[axis].adjacency, extent);
        along.divisibility = divisibility_at(source, axis, along.contiguity, unit_of(from));
    }
    return along;
}

static void derive_movement(FactTable *table, const Op *op, const Type *type, Facts *facts)
{
    const Type *from = op->operands[0]->type;
    const Facts *source = facts_of(table, op->operands[0]);
    for (int i = 1; i < op->operand_count; i++)
        source = meet(table, from, source, facts_of(table, op->operands[i]));
    facts->divisibility = source->divisibility;
    facts->range = source->range;
    int64_t stride = 1;
    for (int axis = type->rank - 1; axis >= 0; stride *= type->shape[axis--]) {
        if (op->opcode == OP_RESHAPE)
            facts->axes[axis] = reshaped_axis(source, from, stride, type->shape[axis]);
        else if (op->opcode == OP_PERMUTE)
            facts->axes[axis] = source->axes[op->attributes.order[axis]];
        else if (axis < from->rank && from->shape[axis] == type->shape[axis])
            facts->axes[axis] = source->axes[axis];
        else if (op->opcode == OP_BROADCAST)
            facts->axes[axis].constancy = type->shape[axis];
    }
}

/* ---- Any value ---- */

static void derive_argument(FactTable *table, const Value *value, Facts *facts)
{
    const Op *owner = value->block->parent;
    if (value->block == table->function->body) {
        Parameter parameter = table->function->parameters.items[value->index];
        facts->divisibility = MAX(parameter.divisibility, 1);
        if (parameter.is_nonnegative && dtype_is_signed(value->type->dtype))
            facts->range.low = 0;
    } else if (owner != NULL && owner->opcode == OP_FOR && value->index == 0) {
        Range count = facts_of(table, owner->operands[0])->range;
        if (count.low >= 0)
            facts->range = (Range){0, MAX(count.high - 1, 0)};
    }
}

static void derive_result(FactTable *table, const Value *value, Facts *facts)
{
    const Op *op = value->op;
    const Type *type = value->type;
    if (op_has_trait(op, TRAIT_ELEMENTWISE)) {
        derive_elementwise(table, op, facts);
    } else if (op_has_trait(op, TRAIT_MOVES_DATA)) {
        derive_movement(table, op, type, facts);
    } else if (op->opcode == OP_CONSTANT && !dtype_is_float(type->dtype)) {
        int64_t integer = bits_to_integer(type->dtype, op->attributes.bits);
        facts->divisibility = divisibility_of(op->attributes.bits);
        if (dtype_is_signed(type->dtype) || (dtype_is_integer(type->dtype) && integer >= 0))
            facts->range = (Range){integer, integer};
    } else if (op->opcode == OP_PROGRAM_ID || op->opcode == OP_PROGRAM_COUNT) {
        int is_count = op->opcode == OP_PROGRAM_COUNT;
        int limit = table->function->options.grid_limit;
        facts->range = (Range){is_count, (limit > 0 ? limit : INT32_MAX) - 1 + is_count};
    } else if (op->opcode == OP_ARANGE) {
        facts->range = (Range){0, type->shape[0] - 1};
        facts->axes[0] = (AxisFacts){type->shape[0], type->shape[0], 1, MAX_DIVISIBILITY};
    } else if (op->opcode == OP_SCRATCH) {
        facts->divisibility = 64;
    } else if (op->opcode == OP_LOAD && !op->attributes.memory.is_volatile) {
        take_common_constancy(table, op, facts);
    } else if (op->opcode == OP_IF) {
        const Facts *either =
            meet(table, type, facts_of(table, block_yield(op->blocks[0])->operands[value->index]),
                 facts_of(table, block_yield(op->blocks[1])->operands[value->index]));
        memcpy(facts, either, facts_size(type));
    }
}

static const Facts *derive(FactTable *table, const Value *value)
{
    Facts *facts = unknown_facts(table, value->type);
    if (value->type->kind != TYPE_TILE)
        return facts;
    if (value->op != NULL)
        derive_result(table, value, facts);
    else
        derive_argument(table, value, facts);
    facts->divisibility = MIN(facts->divisibility, MAX_DIVISIBILITY);
    for (int axis = 0; axis < value->type->rank; axis++) {
        AxisFacts *along = &facts->axes[axis];
        along->divisibility = MIN(MAX(along->divisibility, facts->divisibility), MAX_DIVISIBILITY);
        along->adjacency = MAX(along->adjacency, along->contiguity);
        if (facts->range.low == facts->range.high)
            along->constancy = value->type->shape[axis];
    }
    return facts;
}

static const Facts **slot_of(FactTable *table, const Value *value)
{
    while (table->by_id.count <= value->id)
        LIST_PUSH(table->context, &table->by_id, NULL);
    return &table->by_id.items[value->id];
}

static void record(FactTable *table, const Value *value, const Facts *facts)
{
    *slot_of(table, value) = facts;
}

const Facts *facts_of(FactTable *table, const Value *value)
{
    if (*slot_of(table, value) == NULL)
        record(table, value, derive(table, value));
    return *slot_of(table, value);
}

static void analyse_block(FactTable *table, const Block *block);

/* Weakens what is believed of a carried value by what its next value shows. A bound that moves is given
 * up. */
static bool weaken(FactTable *table, const Op *loop, int index)
{
    const Value *carried = loop_carried(loop, index);
    const Facts *believed = facts_of(table, carried);
    Facts *facts = meet(table, carried->type, believed, facts_of(table, loop_next(loop, index)));
    Range whole = whole_range(carried->type->dtype);
    facts->range.low = facts->range.low < believed->range.low ? whole.low : facts->range.low;
    facts->range.high = facts->range.high > believed->range.high ? whole.high : facts->range.high;
    record(table, carried, facts);
    record(table, loop->results[index], facts);
    bool same = facts->divisibility == believed->divisibility && facts->range.low == believed->range.low &&
                facts->range.high == believed->range.high;
    for (int axis = 0; axis < carried->type->rank; axis++) {
        AxisFacts now = facts->axes[axis], before = believed->axes[axis];
        same &= now.contiguity == before.contiguity && now.adjacency == before.adjacency &&
                now.constancy == before.constancy && now.divisibility == before.divisibility;
    }
    return !same;
}

/* Starts from the initial values' facts. Those of an inner loop only ever weaken as the loops around it go
 * round, so it goes on from where it was, which keeps deep nests from taking exponential time. */
static void analyse_loop(FactTable *table, const Op *loop)
{
    for (int i = 0; i < loop->result_count; i++) {
        const Value *carried = loop_carried(loop, i);
        const Facts *initial = facts_of(table, loop_initial(loop, i)), *earlier = *slot_of(table, carried);
        record(table, carried, earlier != NULL ? meet(table, carried->type, initial, earlier) : initial);
    }
    if (loop->opcode == OP_FOR)
        record(table, loop->blocks[0]->arguments.items[0], NULL);
    for (bool changed = true; changed;) {
        analyse_block(table, loop->blocks[0]);
        changed = false;
        for (int i = 0; i < loop->result_count; i++)
            changed |= weaken(table, loop, i);
    }
}

static void analyse_block(FactTable *table, const Block *block)
{
    FOR_EACH_OP (op, block) {
        if (op->opcode == OP_FOR || op->opcode == OP_REPEAT) {
            analyse_loop(table, op);
            continue;
        }
        for (int i = 0; i < op->block_count; i++)
            analyse_block(table, op->blocks[i]);
        for (int i = 0; i < op->result_count; i++)
            record(table, op->results[i], derive(table, op->results[i]));
    }
}

static FactTable *analyse(const Function *function, bool ignores_hints)
{
    FactTable *table = NEW(function->context, FactTable);
    *table = (FactTable){function->context, function, .ignores_hints = ignores_hints};
    analyse_block(table, function->body);
    table->unhinted = table->has_hints ? analyse(function, true) : table;
    return table;
}

FactTable *find_facts(const Function *function)
{
    return analyse(function, false);
}

int proved_contiguity(FactTable *table, const Value *value, int axis)
{
    return facts_of(table->unhinted, value)->axes[axis].contiguity;
}

/* The length of the runs in which no true element follows a false one. */
static int falling_run(FactTable *table, const Value *mask, int axis, int depth)
{
    enum { DEEPEST_MASK = 12 };
    if (axis == NO_AXIS)
        return MAX_TILE_ELEMENTS;
    const Op *op = depth < DEEPEST_MASK ? mask->op : NULL;
    int run = 1;
    if (op != NULL && (op->opcode == OP_AND || op->opcode == OP_OR)) {
        int left = falling_run(table, op->operands[0], axis, depth + 1),
            right = falling_run(table, op->operands[1], axis, depth + 1);
        run = MIN(left, right);
    } else if (op != NULL && (op->opcode == OP_LT || op->opcode == OP_LE) &&
               dtype_is_integer(op->operands[0]->type->dtype))
        run = MIN(facts_of(table, op->operands[0])->axes[axis].contiguity,
                  facts_of(table, op->operands[1])->axes[axis].constancy);
    else if (op != NULL && op_has_trait(op, TRAIT_MOVES_DATA) && follows_runs(op))
        run = falling_run(table, op->operands[0], axis_in_operand(op, axis), depth + 1);
    return MAX(run, facts_of(table, mask)->axes[axis].constancy);
}

int ragged_width(FactTable *table, const Value *pointers, const Value *mask, int axis)
{
    int run = falling_run(table->unhinted, mask, axis, 0),
        width = access_width(table->unhinted, pointers, NULL, axis);
    int even = access_width(table, pointers, mask, axis);
    return MAX(even, MIN(run, width));
}

int access_width(FactTable *table, const Value *pointers, const Value *mask, int axis)
{
    AxisFacts along = facts_of(table, pointers)->axes[axis];
    int64_t width = MIN(along.contiguity, MAX(along.divisibility / unit_of(pointers->type), 1));
    return (int)(mask != NULL ? MIN(width, facts_of(table, mask)->axes[axis].constancy) : width);
}
