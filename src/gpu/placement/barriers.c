/* Places barriers by hazards. It walks the function with the accesses that are *pending*: those made since
 * the last barrier, on any path. An op that could conflict with one of them gets a barrier in front.
 *
 * Global memory counts as well as shared, which is what keeps a program's accesses in the order written. */
#include "gpu/passes.h"
#include "gpu/placement/coalesce.h"

#include "base/bits.h"
#include "opt/alias.h"

/* To a region of shared memory, or else to global memory. */
typedef struct Access {
    const Op *op;
    const Region *region;
    bool writes;
} Access;

typedef LIST(Access) Pending;

/* One barrier in so many accesses costs nothing, and keeps the walk linear. */
enum { MAX_PENDING = 512 };

typedef struct Walk {
    Context *context;
    Function *function;
    const SharedMemory *shared;
    AliasTable *aliases;
    FactTable *facts;
    const int *uses;
    bool only_looks; /* places nothing, and sets `found_hazard` instead */
    bool found_hazard;
    bool is_repeat; /* the loops met have been settled already, so one round tells what they leave pending */
} Walk;

/* A wait hands over what asynchronous work did to any buffer. */
static const Region any_buffer = {0, INT64_MAX};

/* ---- Global memory ---- */

/* A scalar pointer from which element i of the row lies i elements away, give or take multiples of `period`;
 * or NULL. */
static const Value *scalar_base(FactTable *facts, const Value *pointers, int64_t period)
{
    while (defined_by(pointers, OP_OFFSET) || defined_by(pointers, OP_BROADCAST)) {
        if (pointers->op->opcode == OP_OFFSET) {
            const Value *index = pointers->op->operands[1];
            const Facts *known = facts_of(facts, index);
            bool counts_up = index->type->rank == 1 && known->axes[0].contiguity >= period &&
                             known->axes[0].divisibility >= period;
            if (!counts_up && known->divisibility < period)
                return pointers->type->rank == 0 ? pointers : NULL;
        }
        pointers = pointers->op->operands[0];
    }
    return pointers->type->rank == 0 ? pointers : NULL;
}

/* Whether a value is made only once in a program. */
static bool is_fixed(const Value *value)
{
    for (const Block *block = value_block(value); block->parent != NULL; block = block->parent->parent)
        if (block->kind == BLOCK_LOOP)
            return false;
    return true;
}

/* Whether any address that both touch is touched by one thread alone. That holds for stores of scalars, which
 * the first thread does. It also holds for rows of n neighbours in one layout that lie a multiple of n
 * apart. */
static bool stays_in_thread(const Walk *walk, const Op *a, const Op *b)
{
    if (!is_global_access(a) || !is_global_access(b) || a->opcode == OP_COPY_TO_BUFFER)
        return false;
    const Type *type = a->operands[0]->type;
    bool is_read_by_all = a->opcode == OP_LOAD || b->opcode == OP_LOAD;
    if (type != b->operands[0]->type || type->rank > 1)
        return false;
    if (type->rank == 0)
        return !is_read_by_all;
    if (is_read_by_all && layout_copy_bits(type->layout) != 0)
        return false;
    const Value *bases[2];
    for (int i = 0; i < 2; i++) {
        const Value *pointers = (i == 0 ? a : b)->operands[0];
        bool is_row = facts_of(walk->facts, pointers)->axes[0].contiguity == type->shape[0];
        bases[i] = is_row ? scalar_base(walk->facts, pointers, type->shape[0]) : NULL;
    }
    return bases[0] != NULL && bases[0] == bases[1] && is_fixed(bases[0]);
}

static bool has_ordering(const Op *op, Ordering ordering)
{
    Ordering own = op->opcode == OP_ATOMIC || op->opcode == OP_COMPARE_AND_SWAP
                       ? op->attributes.memory.ordering
                       : ORDER_RELAXED;
    return own == ordering || own == ORDER_ACQUIRE_RELEASE;
}

/* Updates of one kind whose results nobody reads give the same total in any order. */
static bool commute(const Walk *walk, const Op *a, const Op *b)
{
    const int *uses = walk->uses;
    return a->opcode == OP_ATOMIC && b->opcode == OP_ATOMIC &&
           a->attributes.memory.atomic == b->attributes.memory.atomic &&
           a->attributes.memory.atomic != ATOMIC_EXCHANGE &&
           a->results[0]->type->dtype == b->results[0]->type->dtype && uses[a->results[0]->id] == 0 &&
           uses[b->results[0]->id] == 0;
}

/* One thread's release must cover what all did before, and its acquire what all do afterwards. */
static bool conflict_in_global_memory(const Walk *walk, const Op *earlier, const Op *later)
{
    if (has_ordering(later, ORDER_RELEASE) || has_ordering(earlier, ORDER_ACQUIRE))
        return true;
    return may_conflict(walk->aliases, accesses_of(walk->aliases, earlier),
                        accesses_of(walk->aliases, later)) &&
           !commute(walk, earlier, later) && !stays_in_thread(walk, earlier, later);
}

/* ---- Accesses ---- */

static bool conflict(const Walk *walk, Access earlier, Access later)
{
    const Region *a = earlier.region, *b = later.region;
    if (a == NULL || b == NULL)
        return a == b && conflict_in_global_memory(walk, earlier.op, later.op);
    if (b->synchronised_by_hand && (a == b || a == &any_buffer))
        return false;
    return (earlier.writes || later.writes) && a->begin < b->end && b->begin < a->end;
}

static bool writes_buffers(const Op *op)
{
    switch (op->opcode) {
    case OP_WRITE_BUFFER:
    case OP_SCATTER_BUFFER:
    case OP_COPY_TO_BUFFER:
    case OP_MBARRIER_INIT:
    case OP_MBARRIER_INVALIDATE:
        return true;
    default:
        return false;
    }
}

static Pending accesses_in(const Walk *walk, const Op *op)
{
    Pending accesses = {0};
    Footprint global = accesses_of(walk->aliases, op);
    if ((global.reads | global.writes) != 0)
        LIST_PUSH(walk->context, &accesses, (Access){op, NULL, global.writes != 0});
    for (int i = 0; op_has_trait(op, READS_AND_WRITES) && i < op->operand_count; i++)
        if (op->operands[i]->type->kind == TYPE_BUFFER)
            LIST_PUSH(walk->context, &accesses,
                      (Access){op, buffer_region(walk->shared, op->operands[i]),
                               writes_buffers(op) || (op->opcode == OP_TENSOR_LOAD && i == 0)});
    return accesses;
}

static void add_pending(const Walk *walk, Pending *pending, Access access)
{
    for (int i = 0; i < pending->count; i++)
        if (pending->items[i].op == access.op && pending->items[i].region == access.region)
            return;
    LIST_PUSH(walk->context, pending, access);
}

static void merge(const Walk *walk, Pending *pending, const Pending *more)
{
    for (int i = 0; i < more->count; i++)
        add_pending(walk, pending, more->items[i]);
}

static Pending copy_of(const Walk *walk, const Pending *pending)
{
    return (Pending){COPY_ARRAY(walk->context, Access, pending->items, pending->count), pending->count,
                     pending->count};
}

/* ---- The walk ---- */

static void place_before(Walk *walk, Op *op, Pending *pending)
{
    pending->count = 0;
    walk->found_hazard = true;
    if (walk->only_looks)
        return;
    Builder builder = builder_before(walk->function, op);
    build_effect(&builder, OP_BARRIER, 0, NULL, NO_ATTRIBUTES);
}

/* One thread arrives for all of them, which tells others that all are done with shared memory. */
static bool speaks_for_all(const Op *op)
{
    return op->opcode == OP_MBARRIER_ARRIVE && !op->attributes.sync.for_each_warp &&
           op->attributes.sync.bytes == 0;
}

/* These are all the work of one elected thread, whose own order suffices. */
static bool changes_mbarrier_alone(const Op *op)
{
    return op->opcode == OP_MBARRIER_INIT || op->opcode == OP_MBARRIER_INVALIDATE ||
           (op->opcode == OP_MBARRIER_ARRIVE && !op->attributes.sync.for_each_warp);
}

static bool has_hazard(const Walk *walk, const Pending *pending, const Op *op, const Pending *accesses)
{

    if (pending->count >= MAX_PENDING && accesses->count > 0)
        return true;
    const Region *scratch = scratch_region(walk->shared, op);
    for (int i = 0; i < pending->count; i++) {
        Access earlier = pending->items[i];
        if (changes_mbarrier_alone(earlier.op) && changes_mbarrier_alone(op))
            continue;
        if (speaks_for_all(op) || (scratch != NULL && earlier.region != &any_buffer &&
                                   conflict(walk, earlier, (Access){op, scratch, true})))
            return true;
        for (int k = 0; k < accesses->count; k++)
            if (conflict(walk, earlier, accesses->items[k]))
                return true;
    }
    return false;
}

/* What an asynchronous copy writes is not pending until the wait. What follows an op's own barrier is only
 * reads. */
static void walk_op(Walk *walk, Op *op, Pending *pending)
{
    Pending accesses = accesses_in(walk, op);
    if (has_hazard(walk, pending, op, &accesses))
        place_before(walk, op, pending);
    bool is_copy = op->opcode == OP_COPY_TO_BUFFER || op->opcode == OP_TENSOR_LOAD;
    for (int i = 0; i < accesses.count; i++)
        if (!(is_copy && accesses.items[i].writes && accesses.items[i].region != NULL))
            add_pending(walk, pending, accesses.items[i]);

    const Region *scratch = scratch_region(walk->shared, op);
    if (scratch != NULL || op->opcode == OP_BARRIER)
        pending->count = 0;
    if (scratch != NULL)
        add_pending(walk, pending, (Access){op, scratch, false});
    if (op->opcode == OP_WAIT) /* products only read, but another warp's may still be doing so */
        add_pending(walk, pending, (Access){op, &any_buffer, op->attributes.sync.queue != QUEUE_PRODUCTS});
}

static void walk_block(Walk *walk, const Block *block, Pending *pending);

/* The body is settled against itself first. A conflict with what came before then needs only one barrier,
 * outside. */
static void walk_loop(Walk *walk, Op *op, Pending *pending)
{
    Pending inside = {0};
    Walk again = *walk;
    again.is_repeat = true;
    if (!walk->only_looks && !walk->is_repeat)
        walk_block(walk, op->blocks[0], &inside);
    if (!walk->only_looks)
        walk_block(&again, op->blocks[0], &inside);

    Walk probe = *walk;
    probe.only_looks = true;
    probe.found_hazard = false;
    Pending entering = copy_of(walk, pending);
    walk_block(&probe, op->blocks[0], &entering);
    if (probe.found_hazard)
        place_before(walk, op, pending);
    merge(walk, pending, walk->only_looks ? &entering : &inside);
}

static void walk_block(Walk *walk, const Block *block, Pending *pending)
{
    FOR_EACH_OP (op, block) {
        if (is_loop(op)) {
            walk_loop(walk, op, pending);
        } else if (op->opcode == OP_IF) {
            Pending other = copy_of(walk, pending);
            walk_block(walk, op->blocks[0], pending);
            walk_block(walk, op->blocks[1], &other);
            merge(walk, pending, &other);
        } else if (op->opcode == OP_SPECIALIZE) {
            /* All warps meet when it starts and when it ends. */
            for (int i = 0; i < op->block_count; i++)
                walk_block(walk, op->blocks[i], &(Pending){0});
            pending->count = 0;
        } else {
            walk_op(walk, op, pending);
        }
    }
}

void place_barriers(Function *function, const SharedMemory *shared)
{
    Walk walk = {function->context,   function, shared, find_origins(function), find_facts(function),
                 count_uses(function)};
    walk_block(&walk, function->body, &(Pending){0});
}
