#include "gpu/placement/homes.h"

#include "base/bits.h"

/* Where a tile ends up, through element-wise ops and changes of shape. */
typedef enum Fate { FATE_STRETCHED = 1, FATE_CONSUMED = 2, FATE_OTHER = 4 } Fate;

/* Homes need not settle: whatever they are, conversions make the function right. */
enum { MAX_SWEEPS = 6 };

static const Layout *interned(const Homes *homes, Layout layout)
{
    return layout_intern(homes->function->context, layout);
}

int warps_of(const Homes *homes, const Value *value)
{
    return warps_in_block(homes->function, value_block(value));
}

Home default_home(const Homes *homes, const Value *value)
{
    return (Home){default_layout(homes->coalescer, value->type, warps_of(homes, value)), BY_DEFAULT};
}

static Home or_default(const Homes *homes, Home home, const Value *value)
{
    return home.layout != NULL ? home : default_home(homes, value);
}

/* Of equals, the one with fewer copies; then the first. */
static Home stronger(Home first, Home second)
{
    if (first.strength != second.strength || first.layout == NULL)
        return second.strength > first.strength ? second : first;
    return second.layout->registers.count < first.layout->registers.count ? second : first;
}

Home strongest_operand(const Homes *homes, const Op *op)
{
    Home home = {0};
    for (int i = 0; i < op->operand_count; i++)
        home = stronger(home, home_of(homes, op->operands[i]));
    return home;
}

bool keeps_positions(const Op *op)
{
    return op_has_trait(op, TRAIT_ELEMENTWISE) || op->opcode == OP_RESHAPE || op->opcode == OP_CONVERT;
}

/* ---- Fates ---- */

static unsigned fate_of_operand(const Homes *homes, const Op *op)
{
    if (op->result_count > 0 && op->results[0]->type->layout != NULL)
        return FATE_OTHER;
    if (keeps_positions(op) || op->opcode == OP_PERMUTE)
        return homes->fates[op->results[0]->id];
    if (op->opcode == OP_BROADCAST)
        return FATE_STRETCHED;
    return op->opcode == OP_STORE || op->opcode == OP_ATOMIC || op->opcode == OP_REDUCE ? FATE_CONSUMED
                                                                                        : FATE_OTHER;
}

static void find_fates(Homes *homes, const Block *block)
{
    FOR_EACH_OP_BACKWARDS (op, block) {
        for (int i = 0; i < op->block_count; i++)
            find_fates(homes, op->blocks[i]);
        for (int i = 0; i < op->operand_count; i++)
            homes->fates[op->operands[i]->id] |= fate_of_operand(homes, op);
    }
}

/* ---- One op ---- */

/* A load that is small, or only ever stretched, is cheaper to repeat than to convert. */
static Home home_of_load(const Homes *homes, const Op *op)
{
    const Value *result = op->results[0];
    Home given = strongest_operand(homes, op);
    bool is_cheap = element_count(result->type) < warps_of(homes, result) * WARP_SIZE ||
                    homes->fates[result->id] == FATE_STRETCHED;
    if (is_cheap && !op->attributes.memory.is_volatile)
        return given;
    if (given.layout != NULL && is_scattered(homes->coalescer, op) && layout_copy_bits(given.layout) == 0)
        return given;
    return (Home){coalesced_layout(homes->coalescer, op), BY_ACCESS};
}

const Layout *layout_of_write(const Homes *homes, const Op *op)
{
    if (op->operands[0]->type->layout != NULL)
        return op->operands[0]->type->layout;
    Home home = home_of(homes, op->operands[2]);
    home = home.layout != NULL ? home : strongest_operand(homes, op);
    if (op->opcode != OP_COPY_TO_BUFFER && home.layout != NULL &&
        suits_access(homes->coalescer, op, home.layout))
        return home.layout;
    return coalesced_layout(homes->coalescer, op);
}

Home home_to_combine(const Homes *homes, const Op *op)
{
    Home home = strongest_operand(homes, op);
    return home.layout != NULL && layout_is_plain(home.layout) ? home : default_home(homes, op->operands[0]);
}

/* Results that are only written out or reduced further need no copies, so the threads that would hold those
 * share the work. */
static Home home_of_reduction(const Homes *homes, const Op *op)
{
    Home home = home_to_combine(homes, op);

    uint32_t axis = type_axis_mask(op->operands[0]->type, op->attributes.axis);

    bool only_consumed = true;
    for (int i = 0; i < op->result_count; i++)
        only_consumed &= (homes->fates[op->results[i]->id] & ~(unsigned)FATE_CONSUMED) == 0;
    Layout layout =
        only_consumed ? layout_drop_and_refill(home.layout, axis) : layout_drop_bits(home.layout, axis);
    return (Home){interned(homes, layout), home.strength};
}

static Home home_of_product(const Homes *homes, const Op *op)
{
    const Value *result = op->results[0];
    Home sums = home_of(homes, op->operands[2]);
    if (sums.strength >= BY_PRODUCT)
        return sums;
    return (Home){product_layout(homes->coalescer, result->type, warps_of(homes, result)), BY_PRODUCT};
}

static Home home_after_move(const Homes *homes, const Op *op)
{
    Home home = strongest_operand(homes, op);
    if (home.layout == NULL)
        return op->opcode == OP_SPLIT ? default_home(homes, op->results[0]) : home;
    Bases permutation = op->opcode == OP_PERMUTE ? permutation_of(op) : (Bases){0};
    home.layout = interned(homes, op->opcode == OP_PERMUTE ? layout_transform(home.layout, &permutation)
                                  : op->opcode == OP_JOIN  ? layout_insert_bits(home.layout, 1)
                                                           : layout_drop_and_refill(home.layout, 1));
    return home;
}

/* For the results of an op with no control flow, which have one shape. */
static Home home_of_results(const Homes *homes, const Op *op)
{
    const Value *result = op->results[0];
    if (op->opcode == OP_REDUCE)
        return home_of_reduction(homes, op);
    if (op->opcode == OP_SCAN)
        return home_to_combine(homes, op);
    if (result->type->layout != NULL)
        return (Home){result->type->layout, PINNED};
    switch (op->opcode) {
    case OP_ARANGE:
    case OP_BROADCAST:
    case OP_READ_BUFFER:
        return (Home){0};
    case OP_PERMUTE:
    case OP_JOIN:
    case OP_SPLIT:
        return home_after_move(homes, op);
    case OP_LOAD:
        return home_of_load(homes, op);
    case OP_ATOMIC:
    case OP_COMPARE_AND_SWAP:
        return (Home){layout_of_write(homes, op), BY_ACCESS};
    case OP_DOT:
        return home_of_product(homes, op);
    case OP_GATHER:
    case OP_GATHER_BUFFER:
        return or_default(homes, home_of(homes, op->operands[1]), result);
    case OP_MAP:
    case OP_ASSEMBLY:
    case OP_VOLATILE_ASSEMBLY:
        return or_default(homes, strongest_operand(homes, op), result);
    default:
        return keeps_positions(op) ? strongest_operand(homes, op) : default_home(homes, result);
    }
}

/* ---- Control flow ---- */

static Home pinned_or(const Value *value, Home home)
{
    return value->type->layout != NULL ? (Home){value->type->layout, PINNED} : home;
}

static void spread_homes(Homes *homes, const Block *block);

/* What a loop's body makes of a value counts for more than what it starts from. */
static void settle_loop(Homes *homes, const Op *op)
{
    for (int i = 0; i < op->result_count; i++) {
        if (!is_tile(op->results[i]))
            continue;
        Home next = home_of(homes, loop_next(op, i));
        Home home = pinned_or(op->results[i], stronger(next, home_of(homes, loop_initial(op, i))));
        Home *carried = &homes->of[loop_carried(op, i)->id];
        homes->changed |= home.layout != carried->layout;
        *carried = homes->of[op->results[i]->id] = home;
    }
}

static void spread_homes_of_structure(Homes *homes, const Op *op)
{
    if (is_loop(op))
        settle_loop(homes, op);
    for (int i = 0; i < op->block_count; i++)
        spread_homes(homes, op->blocks[i]);
    if (is_loop(op)) {
        settle_loop(homes, op);
        return;
    }
    for (int i = 0; i < op->result_count; i++) {
        Home home = home_of(homes, block_yield(op->blocks[0])->operands[i]);
        if (op->opcode == OP_IF)
            home = stronger(home, home_of(homes, block_yield(op->blocks[1])->operands[i]));
        if (is_tile(op->results[i]))
            homes->of[op->results[i]->id] = pinned_or(op->results[i], home);
    }
}

bool is_structure(const Op *op)
{
    return op->block_count > 0 && op->blocks[0]->kind != BLOCK_COMBINER;
}

/* Ops with types of several kinds among their results, such as waits, have their layouts pinned. */
static void spread_homes(Homes *homes, const Block *block)
{
    FOR_EACH_OP (op, block) {
        if (is_structure(op)) {
            spread_homes_of_structure(homes, op);
            continue;
        }
        bool combines = op->opcode == OP_REDUCE || op->opcode == OP_SCAN;
        for (int i = 0; i < op->result_count; i++) {
            const Value *result = op->results[i];
            if (is_tile(result))
                homes->of[result->id] = result->type->layout != NULL && !combines
                                            ? pinned_or(result, (Home){0})
                                            : home_of_results(homes, op);
        }
    }
}

const Layout *layout_or_default(const Homes *homes, const Value *tile, Home home)
{
    return pinned_or(tile, or_default(homes, home, tile)).layout;
}

Homes find_homes(const Function *function)
{
    Homes homes = {function, survey_accesses(function),
                   NEW_ARRAY(function->context, Home, function->value_count),
                   NEW_ARRAY(function->context, unsigned, function->value_count), .changed = true};
    find_fates(&homes, function->body);
    for (int sweep = 0; sweep < MAX_SWEEPS && homes.changed; sweep++) {
        homes.changed = false;
        spread_homes(&homes, function->body);
    }
    return homes;
}
