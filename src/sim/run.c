/* Starts blocks and takes turns among their warps.
 *
 * Blocks run one at a time, in ascending order, and a warp runs until it has to wait. Only when a block spins
 * on memory do more start beside it, as they would on a GPU. If no warp of any can go on, that is a
 * deadlock. */
#include "base/bits.h"
#include "sim/machine.h"

#include <string.h>

enum { MAX_RESIDENT_BLOCKS = 264, ROUNDS_BEFORE_COMPANY = 4096, UNWRITTEN_BYTE = 0xFF };

noreturn void fail_in_lane(const Warp *warp, const Instruction *instruction, uint32_t lane,
                           const char *format, ...)
{
    Text cause = {.context = warp->machine->context};
    va_list arguments;
    va_start(arguments, format);
    text_vprintf(&cause, format, arguments);
    va_end(arguments);
    const int *id = warp->block->id;
    fail_at(cause.context, TILEC_ERROR_KERNEL, instruction->op->span,
            "%s, in thread %d of program (%d, %d, %d)", text_string(&cause), warp->index * LANES + (int)lane,
            id[0], id[1], id[2]);
}

/* ---- Starting blocks ---- */

static int thread_count(const Machine *machine)
{
    const int *threads = machine->program->function->block.threads;
    return threads[0] * MAX(threads[1], 1) * MAX(threads[2], 1);
}

static uint64_t fixed_bits(const Machine *machine, const Value *value)
{
    if (value->op == NULL)
        return machine->launch->arguments[value->index] & low_bits(dtype_bits(value->type->dtype));
    if (value->op->opcode == OP_CONSTANT)
        return value->op->attributes.bits;
    TensorMap map = tensor_map_at_launch(value->op, machine->launch->arguments);
    return (uintptr_t)COPY_ARRAY(machine->context, TensorMap, &map, 1);
}

static RunningBlock *create_block(Machine *machine)
{
    Context *context = machine->context;
    const SimProgram *program = machine->program;
    ThreadBlock needs = program->function->block;
    RunningBlock *block = NEW(context, RunningBlock);
    block->shared = NEW_ARRAY(context, char, needs.shared_bytes);
    block->races = race_detector_create(context, needs.shared_bytes, program->smallest_shared_access);
    block->warps = NEW_ARRAY(context, Warp, machine->warp_count);
    for (int index = 0; index < machine->warp_count; index++)
        block->warps[index] = (Warp){
            machine,
            block,
            index,
            .existing = (uint32_t)low_bits(MIN(LANES, thread_count(machine) - index * LANES)),
            .slots = NEW_ARRAY(context, Slot, program->slot_count),
            .frames = NEW_ARRAY(context, Frame, program->depth),
            .local = NEW_ARRAY(context, char, (int64_t)needs.local_bytes *LANES),
            .knowledge = NEW_ARRAY(context, uint32_t, machine->agent_count),
            .in_flight = program->has_wgmma ? NEW_ARRAY(context, uint32_t, program->slot_count) : NULL,
        };
    for (int i = 0; i < program->fixed.count; i++) {
        const Value *value = program->fixed.items[i];
        uint64_t bits = fixed_bits(machine, value);
        for (int index = 0; index < machine->warp_count; index++)
            for (int lane = 0; lane < LANES; lane++)
                block->warps[index].slots[program->slots[value->id]].lanes[lane] = bits;
    }
    return block;
}

static void start_block(Machine *machine, RunningBlock *block, int64_t number)
{
    const SimProgram *program = machine->program;
    for (int axis = 0; axis < 3; axis++) {
        block->id[axis] = (int)(number % machine->launch->grid[axis]);
        number /= machine->launch->grid[axis];
    }
    block->unfinished = machine->warp_count;
    block->mbarrier_count = 0;
    for (int i = 0; i < NAMED_BARRIERS; i++)
        block->barriers[i] = (NamedBarrier){.knowledge = block->barriers[i].knowledge};
    memset(block->shared, UNWRITTEN_BYTE, (size_t)program->function->block.shared_bytes);
    race_detector_reset(&block->races);
    for (Warp *warp = block->warps; warp < block->warps + machine->warp_count; warp++) {
        warp->state = WARP_PAUSED;
        warp->next = program->instructions;
        warp->active = warp->existing;
        warp->clock = 1;
        memset(warp->knowledge, 0, (size_t)machine->agent_count * sizeof(uint32_t));
        if (warp->in_flight != NULL)
            memset(warp->in_flight, 0, (size_t)program->slot_count * sizeof(uint32_t));
        for (int queue = 0; queue < QUEUE_COUNT; queue++) {
            warp->queues[queue].clock = 1;
            warp->queues[queue].group_count = 0;
        }
    }
}

/* ---- Taking turns ---- */

static void check_products_are_done(Warp *warp, const Instruction *instruction)
{
    uint32_t done = warp->knowledge[agent_of(warp->index, BY_PRODUCT)];
    bool is_loop_control = instruction->op != NULL && instruction->op->block_count > 0;
    for (int i = 0; i < instruction->operand_count && !is_loop_control; i++)
        if (warp->in_flight[instruction->operands[i]] > done)
            fail_with_other_side(warp->machine->context, instruction->op->span,
                                 "the result of a warpgroup product is used before it has been waited for",
                                 *warp->last_product, "the latest product started here");
    for (int i = 0; i < instruction->result_count; i++)
        warp->in_flight[instruction->results[i]] = 0;
}

static bool is_spinning(const Warp *warp)
{
    return warp->spinning_in != NULL && warp->spinning_since == warp->machine->changes;
}

/* Returns whether the warp got anywhere. */
static bool take_turn(Warp *warp)
{
    if (warp->state == WARP_FINISHED || warp->state == WARP_AT_BARRIER)
        return false;
    const Instruction *first = warp->next;
    bool was_spinning = is_spinning(warp);
    int64_t steps = 0;
    for (warp->state = WARP_RUNNING; warp->state == WARP_RUNNING; steps++) {
        const Instruction *instruction = warp->next++;
        if (instruction->needs_whole_warp && warp->active != warp->existing)
            fail_in_lane(warp, instruction, (uint32_t)__builtin_ctz(warp->existing & ~warp->active),
                         "the whole warp must reach this %s, but a branch skips it",
                         op_info[instruction->op->opcode].text);
        if (warp->in_flight != NULL && !instruction->forwards_products)
            check_products_are_done(warp, instruction);
        instruction->run(warp, instruction);
    }
    bool stood_still = steps == 1 && warp->next == first && warp->state == WARP_AT_MBARRIER;
    return !stood_still && !(was_spinning && is_spinning(warp));
}

/* ---- Deadlocks ---- */

static Span place_of(const Warp *warp)
{
    if (is_spinning(warp))
        return warp->spinning_in->span;
    if (warp->state == WARP_FINISHED)
        return warp->machine->program->function->span;
    return (warp->state == WARP_AT_BARRIER ? warp->next - 1 : warp->next)->op->span;
}

static const char *describe_state(Warp *warp)
{
    Context *context = warp->machine->context;
    if (is_spinning(warp))
        return string_printf(context, "warp %d goes round a loop in which nothing changes", warp->index);
    if (warp->state == WARP_FINISHED)
        return string_printf(context, "warp %d has reached the end of the kernel", warp->index);
    if (warp->state == WARP_AT_BARRIER)
        return string_printf(context, "warp %d waits at a barrier", warp->index);
    const MBarrier *barrier = find_mbarrier(warp, warp->next, 0, operand(warp, warp->next, 0)[0]);
    return string_printf(context,
                         "warp %d waits on an mbarrier whose phase still needs %d arrivals and %d bytes",
                         warp->index, barrier->pending_arrivals, barrier->pending_bytes);
}

/* Spinning or waiting on an mbarrier is more often the cause; a barrier, the effect. */
static int blame_of(const Warp *warp)
{
    return warp->state == WARP_FINISHED ? 0 : warp->state == WARP_AT_BARRIER ? 1 : 2;
}

static Warp *most_to_blame(const Machine *machine, RunningBlock *block, const Warp *unlike)
{
    Warp *chosen = NULL;
    for (Warp *warp = block->warps; warp < block->warps + machine->warp_count; warp++)
        if ((unlike == NULL || warp->next != unlike->next) &&
            (chosen == NULL || blame_of(warp) > blame_of(chosen)))
            chosen = warp;
    return chosen;
}

static noreturn void report_deadlock(const Machine *machine, RunningBlock *block)
{
    Warp *first = most_to_blame(machine, block, NULL), *second = most_to_blame(machine, block, first);
    const char *cause = string_printf(machine->context, "deadlock in program (%d, %d, %d): %s", block->id[0],
                                      block->id[1], block->id[2], describe_state(first));
    if (first->state == WARP_AT_MBARRIER && (second == NULL || blame_of(second) < 2)) {
        const MBarrier *barrier = find_mbarrier(first, first->next, 0, operand(first, first->next, 0)[0]);
        fail_with_other_side(machine->context, place_of(first), cause, *barrier->last_change,
                             "the mbarrier last changed here");
    }
    if (second != NULL)
        fail_with_other_side(machine->context, place_of(first), cause, place_of(second),
                             describe_state(second));
    fail_at(machine->context, TILEC_ERROR_KERNEL, place_of(first), "%s", cause);
}

static bool any_spins(const Machine *machine, const RunningBlock *block)
{
    for (int index = 0; index < machine->warp_count; index++)
        if (is_spinning(&block->warps[index]))
            return true;
    return false;
}

/* ---- The launch ---- */

typedef struct Residents {
    RunningBlock *blocks[MAX_RESIDENT_BLOCKS]; /* those past `count` are kept for their memory */
    int count;
} Residents;

/* Gives every warp a turn, and retires the blocks that finish. Returns whether anything happened. */
static bool run_round(Machine *machine, Residents *residents)
{
    bool progressed = false;
    for (int i = 0; i < residents->count; i++) {
        RunningBlock *block = residents->blocks[i];
        for (int index = 0; index < machine->warp_count; index++)
            progressed |= take_turn(&block->warps[index]);
        if (block->unfinished == 0) {
            residents->blocks[i--] = residents->blocks[--residents->count];
            residents->blocks[residents->count] = block;
        }
    }
    return progressed;
}

void sim_run(Context *context, const SimProgram *program, const SimLaunch *launch)
{
    Machine machine = {context, program, launch, .spare = NEW_ARRAY(context, Slot, program->widest_move)};
    machine.warp_count = (int)divide_up(thread_count(&machine), LANES);
    machine.agent_count = machine.warp_count * AGENTS_PER_WARP + (program->has_mbarriers ? MAX_MBARRIERS : 0);
    ENSURE(context, machine.warp_count > 0 && machine.warp_count <= 32);

    Residents residents = {0};
    int64_t total = (int64_t)launch->grid[0] * launch->grid[1] * launch->grid[2], started = 0;
    for (int64_t rounds = 0; started < total || residents.count > 0; rounds++) {
        bool is_stuck = residents.count > 0 && !run_round(&machine, &residents);
        bool can_start = started < total && residents.count < MAX_RESIDENT_BLOCKS;
        if (is_stuck && !(can_start && any_spins(&machine, residents.blocks[0])))
            report_deadlock(&machine, residents.blocks[0]);
        if (can_start && (residents.count == 0 || is_stuck || rounds >= ROUNDS_BEFORE_COMPANY)) {
            RunningBlock **place = &residents.blocks[residents.count++];
            *place = *place != NULL ? *place : create_block(&machine);
            start_block(&machine, *place, started++);
            rounds = 0;
        }
    }
}
