/* Expands `specialize`. The block gets extra warps, the *workers*, which take one side of a branch at the
 * kernel's start and wait there until the main warps reach such an op:
 *
 *     main warps                                  workers
 *     ...                                         barrier START
 *     post the op's number and its values         read them
 *     barrier START                               run a partition
 *     run the first block                         barrier END
 *     barrier END                                 (and again, if the kernel can reach another)
 *     ...
 *     post 0, barrier START
 *
 * Only what a worker cannot compute for itself is posted, through a mailbox after the rest of shared
 * memory. */
#include "base/bits.h"
#include "gpu/expand/expand.h"
#include "ir/hardware.h"

enum { BARRIER_MAIN, BARRIER_START, BARRIER_END, BARRIER_FIRST_WORKER };
enum { MOST_WARPS = 32, LEAST_REGISTERS = 24, MOST_REGISTERS = 248, MAIL_BYTES = 8 };

/* One `specialize` op. */
typedef struct Fork {
    const Op *op;
    int first_warps[MAX_PARTITIONS]; /* of each block, counted among the workers */
    ValueList posted, recomputed; /* what the workers use from outside; the second in an order that works */
    Map seen;
} Fork;

struct Workers {
    LIST(Fork *) forks;
    int main_warps, count;
    bool run_once, run_always;
    int entry_registers; /* for each thread, or 0 if they are never changed */
    int mailbox, mailbox_bytes;
};

/* ---- Planning ---- */

/* Values are shared, so each is looked at once. */
static bool can_recompute(Context *context, Map *known, const Value *value)
{
    const Op *op = value->op;
    if (op == NULL)
        return value->block->parent == NULL;
    if (map_get_pointer(known, value) != NULL)
        return map_get_pointer(known, value) == value;
    bool can = op->block_count == 0 && (op_effects(op) == 0 || op->opcode == OP_ALLOCATE) &&
               (value->type->kind != TYPE_TILE || value->type->rank == 0);
    for (int i = 0; can && i < op->operand_count; i++)
        can = can_recompute(context, known, op->operands[i]);
    map_put_pointer(context, known, value, can ? (void *)value : (void *)known);
    return can;
}

typedef struct Capture {
    Context *context;
    Fork *fork;
    Map recomputable;
} Capture;

static void capture(Capture *state, Value *value)
{
    Fork *fork = state->fork;
    if (op_contains(fork->op, value_block(value)) || map_get_pointer(&fork->seen, value) != NULL)
        return;
    map_put_pointer(state->context, &fork->seen, value, value);
    ENSURE(state->context, value->type->kind != TYPE_TILE || value->type->rank == 0);
    if (!can_recompute(state->context, &state->recomputable, value)) {
        LIST_PUSH(state->context, &fork->posted, value);
    } else if (value->op != NULL) {
        for (int i = 0; i < value->op->operand_count; i++)
            capture(state, value->op->operands[i]);
        LIST_PUSH(state->context, &fork->recomputed, value);
    }
}

static void capture_operands(Op *op, void *state)
{
    for (int i = 0; i < op->operand_count; i++)
        capture(state, op->operands[i]);
}

/* The largest partitions go first, so that each starts on a multiple of its size, as a warpgroup must. */
static int deal_warps(Fork *fork)
{
    int next = 0;
    for (int size = MOST_WARPS; size > 0; size /= 2) {
        for (int i = 1; i < fork->op->block_count; i++) {
            if (fork->op->attributes.partitions.warps[i] == size) {
                fork->first_warps[i] = next;
                next += size;
            }
        }
    }
    return next;
}

static void note_fork(Op *op, void *state)
{
    Expansion *expansion = state;
    if (op->opcode != OP_SPECIALIZE)
        return;
    struct Workers *workers = expansion->workers;
    Capture captures = {expansion->context, NEW(expansion->context, Fork)};
    captures.fork->op = op;
    for (int i = 1; i < op->block_count; i++)
        walk_ops(op->blocks[i], capture_operands, &captures);
    LIST_PUSH(expansion->context, &workers->forks, captures.fork);
    workers->count = MAX(workers->count, deal_warps(captures.fork));
    workers->mailbox_bytes = MAX(workers->mailbox_bytes, MAIL_BYTES * (1 + captures.fork->posted.count));
    workers->run_once = workers->forks.count == 1;
    for (const Block *block = op->parent; block->parent != NULL; block = block->parent->parent)
        workers->run_once &= block->kind != BLOCK_LOOP;
    workers->run_always = workers->run_once && op->parent->parent == NULL;
}

/* What the partitions in the warpgroup that starts at this worker ask for; 0 if one of them does not say. */
static int registers_asked(const Fork *fork, int first_warp)
{
    Partitions partitions = fork->op->attributes.partitions;
    int most = LEAST_REGISTERS;
    for (int i = 1; i < fork->op->block_count; i++) {
        if (fork->first_warps[i] >= first_warp + WARPGROUP_WARPS ||
            fork->first_warps[i] + partitions.warps[i] <= first_warp)
            continue;
        if (partitions.registers[i] == 0)
            return 0;
        most = MAX(most, (int)round_up(partitions.registers[i], 8));
    }
    return MIN(most, MOST_REGISTERS);
}

static int registers_left_for_main(const struct Workers *workers, int entry_registers)
{
    int padded = (int)round_up(workers->count, WARPGROUP_WARPS),
        pool = entry_registers * (workers->main_warps + padded);
    for (int warp = 0; warp < padded; warp += WARPGROUP_WARPS) {
        int asked = registers_asked(workers->forks.items[0], warp);
        pool = asked != 0 ? pool - WARPGROUP_WARPS * asked : 0;
    }
    return MIN(pool / workers->main_warps / 8 * 8, MOST_REGISTERS);
}

/* Registers move between whole warpgroups, once, at the start. The counts are only hints. */
static void plan_registers(Expansion *expansion, struct Workers *workers)
{
    KernelOptions *options = &expansion->builder->function->options;
    int padded = (int)round_up(workers->count, WARPGROUP_WARPS);
    int entry = REGISTER_FILE / ((workers->main_warps + padded) * WARP_SIZE);
    entry = (options->max_registers > 0 ? MIN(entry, options->max_registers) : entry) / 8 * 8;
    if (expansion->target.architecture != HOPPER || workers->forks.count > 1 || entry > MOST_REGISTERS ||
        workers->main_warps % WARPGROUP_WARPS != 0 ||
        registers_left_for_main(workers, entry) < LEAST_REGISTERS)
        return;
    workers->count = padded;
    options->max_registers = workers->entry_registers = entry;
}

/* ---- Both sides ---- */

static void build_meeting(Expansion *expansion, int barrier, bool only_arrives)
{
    int threads = (expansion->workers->main_warps + expansion->workers->count) * WARP_SIZE;
    build_effect(expansion->builder, OP_NAMED_BARRIER, VALUES(build_i32(expansion->builder, barrier)),
                 (Attributes){.sync = {.count = threads, .only_arrives = only_arrives}});
}

static void set_registers(Expansion *expansion, int count)
{
    int entry = expansion->workers->entry_registers;
    if (entry != 0 && count != entry)
        build_effect(expansion->builder, OP_SET_REGISTERS, 0, NULL,
                     (Attributes){.sync = {.count = count, .gives_back = count < entry}});
}

static ThreadAccess mail_access(Expansion *expansion, int place, Value *predicate)
{
    return (ThreadAccess){SPACE_SHARED,
                          build_i32(expansion->builder, expansion->workers->mailbox + MAIL_BYTES * place),
                          predicate, 1};
}

static void post(Expansion *expansion, int place, Value *value)
{
    build_write(expansion->builder,
                mail_access(expansion, place, build_thread_test(expansion, UINT32_MAX, 0)), &value);
}

static Value *collect(Expansion *expansion, int place, const Type *type)
{
    Value *value;
    build_read(expansion->builder, mail_access(expansion, place, NULL), type, NULL, &value);
    return value;
}

/* ---- The main warps ---- */

void expand_specialize(Expansion *expansion, const Op *op)
{
    const struct Workers *workers = expansion->workers;
    int number = 0;
    while (workers->forks.items[number]->op != op)
        number++;
    const ValueList *posted = &workers->forks.items[number]->posted;
    if (!workers->run_always)
        post(expansion, 0, build_i32(expansion->builder, number + 1));
    for (int i = 0; i < posted->count; i++)
        post(expansion, 1 + i, rewritten(&expansion->rewriter, posted->items[i]));
    build_meeting(expansion, BARRIER_START, false);
    ValueList yielded = expand_block(expansion, op->blocks[0]);
    deal_registers(expansion, op->result_count, op->results, yielded.items);
    expansion->builder->span = op->span;
    build_meeting(expansion, BARRIER_END, false);
}

static void expand_main(Expansion *expansion)
{
    const struct Workers *workers = expansion->workers;
    if (workers->entry_registers != 0)
        set_registers(expansion, registers_left_for_main(workers, workers->entry_registers));
    expand_block(expansion, expansion->rewriter.old->body);
    if (workers->run_always)
        return;
    post(expansion, 0, build_i32(expansion->builder, 0));
    build_meeting(expansion, BARRIER_START, true);
}

/* ---- The workers ---- */

/* Runs the partitions that start among the workers [begin, end). `block` is the team of all warps. */
static void run_partitions(Expansion *expansion, const Fork *fork, Team block, int begin, int end)
{
    Builder *builder = expansion->builder;
    Rewriter *rewriter = &expansion->rewriter;
    for (int i = 0; i < fork->posted.count; i++)
        rewrite_as(rewriter, fork->posted.items[i],
                   collect(expansion, 1 + i, rewritten(rewriter, fork->posted.items[i])->type));
    for (int i = 0; i < fork->recomputed.count; i++)
        rewrite_op(rewriter, fork->recomputed.items[i]->op);
    for (int i = 1; i < fork->op->block_count; i++) {
        int first = expansion->workers->main_warps + fork->first_warps[i],
            size = fork->op->attributes.partitions.warps[i];
        if (fork->first_warps[i] < begin || fork->first_warps[i] >= end)
            continue;
        expansion->team =
            (Team){size, BARRIER_FIRST_WORKER + i,
                   build_with_integer(builder, OP_SUB, block.thread, (int64_t)first * WARP_SIZE),
                   build_with_integer(builder, OP_SUB, block.warp, first)};
        Value *takes_part =
            build_with_integer(builder, OP_LT, build_cast(builder, expansion->team.warp, DTYPE_U32), size);
        Block *partition = build_block(builder, BLOCK_BRANCH);
        expand_block(expansion, fork->op->blocks[i]);
        builder->span = fork->op->span;
        build_only_if(builder, takes_part, partition);
    }
    build_meeting(expansion, BARRIER_END, expansion->workers->run_once);
}

static void serve(Expansion *expansion, Team block, int begin, int end)
{
    Builder *builder = expansion->builder;
    const struct Workers *workers = expansion->workers;
    builder->span = workers->forks.items[0]->op->span;
    Block *lap = workers->run_once ? NULL : build_loop_body(builder, NULL, 0, NULL);
    build_meeting(expansion, BARRIER_START, false);
    if (workers->run_always) {
        run_partitions(expansion, workers->forks.items[0], block, begin, end);
        return;
    }
    Value *number =
        build_shuffle(builder, SHUFFLE_INDEX, collect(expansion, 0, block.warp->type), build_i32(builder, 0));
    for (int i = 0; i < workers->forks.count; i++) {
        Value *is_chosen = build_with_integer(builder, OP_EQ, number, i + 1);
        Block *chosen = build_block(builder, BLOCK_BRANCH);
        run_partitions(expansion, workers->forks.items[i], block, begin, end);
        build_only_if(builder, is_chosen, chosen);
    }
    if (lap != NULL) {
        build_yield(builder, VALUES(build_with_integer(builder, OP_NE, number, 0)));
        build_repeat(builder, NULL, lap);
    }
}

/* Where the workers that share their code, and their count of registers, with the one at `begin` end. */
static int end_of_role(const struct Workers *workers, int begin)
{
    const Fork *fork = workers->forks.items[0];
    for (int i = 1; i < fork->op->block_count; i++)
        if (fork->first_warps[i] == begin && workers->entry_registers != 0)
            return begin + MAX(fork->op->attributes.partitions.warps[i], WARPGROUP_WARPS);
    return workers->count;
}

/* The assembler wants each role to be a branch of its own. The main warps' role has a `begin` below zero. */
static void expand_roles(Expansion *expansion, Team block, int begin)
{
    Builder *builder = expansion->builder;
    const struct Workers *workers = expansion->workers;
    int end = begin < 0 ? 0 : end_of_role(workers, begin);
    Block *own = end < workers->count ? build_block(builder, BLOCK_BRANCH) : NULL;
    if (begin < 0) {
        expand_main(expansion);
    } else {
        set_registers(expansion, registers_asked(workers->forks.items[0], begin));
        serve(expansion, block, begin, end);
    }
    if (own == NULL)
        return;
    build_yield(builder, 0, NULL);
    Block *later = build_block(builder, BLOCK_BRANCH);
    expand_roles(expansion, block, end);
    build_yield(builder, 0, NULL);
    build_if(builder, build_with_integer(builder, OP_LT, block.warp, workers->main_warps + end), own, later);
}

bool expand_with_workers(Expansion *expansion)
{
    struct Workers *workers = expansion->workers = NEW(expansion->context, struct Workers);
    workers->main_warps = expansion->team.warp_count;
    walk_ops(expansion->rewriter.old->body, note_fork, expansion);
    if (workers->forks.count == 0)
        return false;
    plan_registers(expansion, workers);
    int total = workers->main_warps + workers->count;
    if (total > MOST_WARPS)
        fail_at(expansion->context, TILEC_ERROR_RESOURCES, workers->forks.items[0]->op->span,
                "the partitions need %d warps in all, and a program can have %d", total, MOST_WARPS);
    ThreadBlock *block = &expansion->builder->function->block;
    workers->mailbox = (int)round_up(block->shared_bytes, MAIL_BYTES);
    block->shared_bytes = workers->mailbox + workers->mailbox_bytes;
    block->threads[0] = total * WARP_SIZE;
    expansion->team.barrier = BARRIER_MAIN;
    expand_roles(expansion, expansion->team, -workers->main_warps);
    return true;
}
