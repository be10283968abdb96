/* Goes forward to find what each tile costs, then backward to find who needs it. A tile is stored if its op
 * cannot be lazy, if it is costly and would be computed more than once, or if it is a load that a write could
 * overtake. */
#include "cpu/storage.h"

#include "base/bits.h"
#include "cpu/dot_form.h"

enum {
    MAX_RECOMPUTED_COST = 4,
    GATHER_COST = 8,
    SLOW_OP_COST = 4,
    MAX_LAZY_DEPTH = 160, /* bounds the recursion that computes a lazy tile */
};

/* Who needs a tile. */
typedef struct Demand {
    const Op *root;    /* an op in whose loops it is computed */
    bool is_repeated;  /* there are several, or one computes an element more than once */
    bool is_stretched; /* one of them broadcasts it */
    bool is_required;  /* one of them must have it in memory */
    int depth;         /* the longest chain of lazy ops from it to a root */
} Demand;

typedef struct Planner {
    Context *context;
    CpuTarget target;
    FactTable *facts;
    const AliasTable *aliases;
    StoragePlan plan;
    Demand *demands;  /* by id */
    LIST(Op *) ops;   /* by position; an op with blocks stands at its end too */
    LIST(int) writes; /* the positions of the ops that write */
} Planner;

Positions positions_of(const StoragePlan *plan, const Op *op)
{
    return *(const Positions *)map_get_pointer(&plan->positions, op);
}

bool can_be_lazy(const Op *op)
{
    if (op->result_count == 0 || op->results[0]->type->rank == 0)
        return false;
    if (op->opcode == OP_LOAD)
        return !op->attributes.memory.is_volatile;
    return follows_runs(op) || op->opcode == OP_ARANGE || op->opcode == OP_RESHAPE || op->opcode == OP_JOIN ||
           op->opcode == OP_SPLIT || op->opcode == OP_GATHER;
}

/* ---- Forward ---- */

/* What the tracer can follow costs next to nothing, and must stay lazy for it to do so. */
static bool is_index_arithmetic(const Op *op)
{
    if (dtype_is_float(op->results[0]->type->dtype) || dtype_is_float(op->operands[0]->type->dtype))
        return false;
    return op->opcode != OP_MUL_HIGH && (op->opcode != OP_XOR || op->results[0]->type->dtype == DTYPE_BOOL);
}

static int own_cost(const Planner *planner, const Op *op)
{
    if (op->opcode == OP_LOAD)
        return adjacent_axis(planner->facts, op->operands[0]) == NO_AXIS ? GATHER_COST : 1;
    if (op->opcode == OP_GATHER)
        return GATHER_COST;
    if (!op_has_trait(op, TRAIT_ELEMENTWISE) || is_index_arithmetic(op))
        return 0;
    return op->opcode == OP_DIV || op->opcode == OP_REM || op->opcode == OP_SQRT ? SLOW_OP_COST : 1;
}

static int wide_axis_count(const Type *type)
{
    int count = 0;
    for (int axis = 0; axis < type->rank; axis++)
        count += type->shape[axis] > 1;
    return count;
}

static int natural_axis(const Planner *planner, const Op *op)
{
    const TilePlan *tiles = planner->plan.tiles;
    const Type *type = op->results[0]->type;
    if (op->opcode == OP_LOAD)
        return adjacent_axis(planner->facts, op->operands[0]);
    if (op->opcode == OP_DOT)
        return dot_form(op, tiles, planner->target).lane_axis;
    for (int i = 0; i < op->operand_count; i++) {
        int from = tiles[op->operands[i]->id].natural_axis;
        if (from == NO_AXIS || (op->opcode == OP_BROADCAST && wide_axis_count(op->operands[i]->type) < 2))
            continue;
        if (op->opcode == OP_SCAN || op->opcode == OP_JOIN || (op->opcode == OP_SPLIT && from < type->rank))
            return from;
        if (op->opcode == OP_REDUCE && from != op->attributes.axis)
            return from - (from > op->attributes.axis);
        for (int axis = 0; follows_runs(op) && axis < type->rank; axis++)
            if (axis_in_operand(op, axis) == from)
                return axis;
    }
    return NO_AXIS;
}

static TilePlan plan_result(const Planner *planner, const Op *op)
{
    TilePlan tile = {.is_stored = true, .cost = 1, .natural_axis = natural_axis(planner, op)};
    if (!can_be_lazy(op))
        return tile;
    tile.is_stored = false;
    tile.is_free = op->opcode == OP_ARANGE || (follows_runs(op) && op->opcode != OP_LOAD);
    tile.is_fetched = true;
    tile.sources = op->opcode == OP_LOAD ? origins_of(planner->aliases, op->operands[0]) : 0;
    tile.cost = 0;
    for (int i = 0; i < op->operand_count; i++) {
        const TilePlan *operand = &planner->plan.tiles[op->operands[i]->id];
        tile.is_free &= operand->is_free;
        tile.is_fetched &= operand->is_fetched;
        tile.sources |= operand->sources;
        tile.cost = MAX(tile.cost, operand->cost);
    }
    tile.cost += own_cost(planner, op);
    return tile;
}

static void set_plan(Planner *planner, const Value *value, TilePlan tile)
{
    bool is_scalar = value->type->rank == 0;
    planner->plan.tiles[value->id] =
        is_scalar ? (TilePlan){.is_free = true, .is_fetched = true, .natural_axis = NO_AXIS} : tile;
}

/* A carried tile is likely to meet the tiles of its shape that the loop loads. A product has its own say. */
static int carried_axis(const Planner *planner, const Block *body, const Type *type)
{
    int axis = NO_AXIS;
    FOR_EACH_OP (op, body) {
        if (op->opcode == OP_DOT)
            return NO_AXIS;
        if (axis == NO_AXIS && op->opcode == OP_LOAD && same_shape(op->results[0]->type, type))
            axis = adjacent_axis(planner->facts, op->operands[0]);
    }
    return axis;
}

static void go_forward(Planner *planner, const Block *block)
{
    for (int i = 0; i < block->arguments.count; i++) {
        const Value *argument = block->arguments.items[i];
        set_plan(planner, argument,
                 (TilePlan){true, .cost = 1, .natural_axis = carried_axis(planner, block, argument->type)});
    }
    FOR_EACH_OP (op, block) {
        Positions *positions = NEW(planner->context, Positions);
        map_put_pointer(planner->context, &planner->plan.positions, op, positions);
        positions->own = planner->ops.count;
        LIST_PUSH(planner->context, &planner->ops, op);
        for (int i = 0; i < op->block_count; i++)
            go_forward(planner, op->blocks[i]);
        if (op->block_count > 0)
            LIST_PUSH(planner->context, &planner->ops, op);
        positions->end = planner->ops.count - 1;

        if (op->block_count == 0 && footprint_of(planner->aliases, op).writes != 0) {
            LIST_PUSH(planner->context, &planner->writes, positions->own);
            planner->plan.has_fences |= footprint_of(planner->aliases, op).writes == ANY_ORIGIN;
        }
        planner->plan.has_dot |= op->opcode == OP_DOT;
        planner->plan.read |= op->block_count == 0 ? accesses_of(planner->aliases, op).reads : 0;
        planner->plan.written |= op->block_count == 0 ? accesses_of(planner->aliases, op).writes : 0;
        for (int i = 0; i < op->result_count; i++)
            set_plan(planner, op->results[i], plan_result(planner, op));
    }
}

/* ---- Backward ---- */

static bool is_overtaken(const Planner *planner, const Op *load, int last_use)
{
    int position = positions_of(&planner->plan, load).own;
    Footprint reads = footprint_of(planner->aliases, load);
    if (!planner->plan.has_fences && !may_overlap(planner->aliases, reads.reads, planner->plan.written))
        return false;
    /* Another program may be writing there too, and each reader must see the same values. */
    if (planner->demands[load->results[0]->id].is_repeated)
        return true;
    for (int i = planner->writes.count - 1; i >= 0 && planner->writes.items[i] > position; i--) {
        const Op *write = planner->ops.items[planner->writes.items[i]];
        if (planner->writes.items[i] <= last_use &&
            may_conflict(planner->aliases, reads, footprint_of(planner->aliases, write)))
            return true;
    }
    return false;
}

static bool divides_integers(const Op *op)
{
    int64_t divisor;
    return (op->opcode == OP_DIV || op->opcode == OP_REM) && dtype_is_integer(op->results[0]->type->dtype) &&
           !constant_integer(op->operands[1], &divisor);
}

static void decide(Planner *planner, const Value *value)
{
    TilePlan *tile = &planner->plan.tiles[value->id];
    const Demand *demand = &planner->demands[value->id];
    const Op *op = value->op;
    /* To store a moved tile would be to copy it; it is the tile that is moved that must not be computed
     * again. */
    bool only_moves = op_has_trait(op, TRAIT_MOVES_DATA);
    if (demand->is_required)
        tile->reason = "a product, gather or reshape takes it";
    else if (demand->depth > MAX_LAZY_DEPTH)
        tile->reason = "the chain of ops after it is too long to fuse";
    else if (demand->is_repeated && tile->cost > MAX_RECOMPUTED_COST && !only_moves)
        tile->reason = "it is costly and is needed more than once";
    else if (op->opcode == OP_LOAD && is_overtaken(planner, op, tile->last_use))
        tile->reason = "its memory may be written before its last use";
    tile->is_stored |= tile->reason != NULL;
    tile->is_tabled = !tile->is_stored && tile->is_free && demand->is_stretched && divides_integers(op) &&
                      wide_axis_count(value->type) == 1;
}

static bool needs_memory(const Planner *planner, const Op *op, int operand)
{
    if (op->opcode == OP_RESHAPE)
        return !follows_runs(op);
    const Value *tile = op->operands[operand];
    /* A product fetches for itself, since it may find the tile packed already, or keep it for a later step. */
    if (op->opcode == OP_DOT)
        return operand < 2 &&
               !(planner->plan.tiles[tile->id].is_fetched && value_block(tile) == op->parent) &&
               borrowed_load(op, operand, planner->plan.tiles, planner->target) == NULL;
    return op->opcode == OP_GATHER && operand == 0;
}

/* Ops that take their elements one at a time would waste a vector's worth of work on each. */
static bool goes_lane_by_lane(const Op *op)
{
    return op->opcode == OP_ATOMIC || op->opcode == OP_COMPARE_AND_SWAP || op->opcode == OP_HISTOGRAM ||
           op->opcode == OP_MAP;
}

static void note_reader(Planner *planner, const Op *user, int operand, const Op *root)
{
    const Value *value = user->operands[operand];
    TilePlan *tile = &planner->plan.tiles[value->id];
    tile->panel_width = 0;
    if (tile->last_reader == NULL && user->opcode == OP_DOT && dtype_bits(value->type->dtype) >= 32) {
        DotForm form = dot_form(user, planner->plan.tiles, planner->target);
        tile->panel_axis = form.lane_axis;
        tile->panel_width = operand == form.panel_operand ? form.panel_width : 0;
    }
    if (tile->last_reader == NULL ||
        positions_of(&planner->plan, root).own > positions_of(&planner->plan, tile->last_reader).own)
        tile->last_reader = root;
}

static void add_demand(Planner *planner, const Op *user, int operand, Demand demand, int last_use)
{
    const Value *value = user->operands[operand];
    for (const Block *block = user->parent; block != value_block(value); block = block->parent->parent) {
        if (block->kind != BLOCK_BRANCH) {
            demand.is_repeated = true;
            last_use = MAX(last_use, positions_of(&planner->plan, block->parent).end);
        }
    }
    Demand *total = &planner->demands[value->id];
    total->is_repeated |= demand.is_repeated || user->opcode == OP_BROADCAST || user->opcode == OP_JOIN ||
                          goes_lane_by_lane(user) || (total->root != NULL && total->root != demand.root);
    total->is_stretched |= demand.is_stretched || user->opcode == OP_BROADCAST;
    total->is_required |= needs_memory(planner, user, operand);
    total->depth = MAX(total->depth, demand.depth + 1);
    total->root = demand.root;
    note_reader(planner, user, operand, demand.root);
    planner->plan.tiles[value->id].last_use = MAX(planner->plan.tiles[value->id].last_use, last_use);
}

static void plan_op(Planner *planner, const Op *op)
{
    Positions positions = positions_of(&planner->plan, op);
    bool is_control = op->opcode == OP_FOR || op->opcode == OP_REPEAT;
    int last_use = is_control ? positions.own : positions.end;
    for (int k = 0; k < MAX(op->result_count, 1); k++) {
        Demand demand = {.root = op};
        int until = last_use;
        if (can_be_lazy(op)) {
            decide(planner, op->results[k]);
            if (!planner->plan.tiles[op->results[k]->id].is_stored) {
                demand = planner->demands[op->results[k]->id];
                demand.root = planner->plan.tiles[op->results[k]->id].last_reader;
                until = planner->plan.tiles[op->results[k]->id].last_use;
            }
        }
        for (int i = 0; i < op->operand_count && demand.root != NULL; i++)
            if (op->operands[i]->type->rank > 0)
                add_demand(planner, op, i, demand, until);
    }
}

/* A tile that looked free is not, once one of its operands turns out to be stored. */
static void settle_freedom(Planner *planner, const Op *op)
{
    for (int k = 0; k < op->result_count && op->results[k]->type->rank > 0; k++) {
        TilePlan *tile = &planner->plan.tiles[op->results[k]->id];
        tile->is_free &= !tile->is_stored;
        for (int i = 0; i < op->operand_count; i++)
            tile->is_free &= planner->plan.tiles[op->operands[i]->id].is_free;
    }
}

StoragePlan plan_storage(const Function *function, FactTable *facts, const AliasTable *aliases,
                         CpuTarget target)
{
    Context *context = function->context;
    Planner planner = {context, target, facts, aliases,
                       .demands = NEW_ARRAY(context, Demand, function->value_count)};
    planner.plan.tiles = NEW_ARRAY(context, TilePlan, function->value_count);
    go_forward(&planner, function->body);
    for (int position = planner.ops.count - 1; position >= 0; position--)
        if (positions_of(&planner.plan, planner.ops.items[position]).own == position)
            plan_op(&planner, planner.ops.items[position]);
    for (int position = 0; position < planner.ops.count; position++)
        settle_freedom(&planner, planner.ops.items[position]);
    return planner.plan;
}
