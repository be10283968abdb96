/* Barriers, waits, fences and mbarriers: when each lets a warp go on, and what the warp knows afterwards. See
 * races.h for clocks and knowledge. */
#include "base/bits.h"
#include "sim/machine.h"

#include <string.h>

static Activity activity_of(Queue queue)
{
    return (Activity)(BY_COPY + queue);
}

Access stamp(const Warp *warp, const Instruction *instruction, uint32_t lane, Activity activity)
{
    uint32_t clock = activity == BY_THREADS ? warp->clock : warp->queues[activity - BY_COPY].clock;
    return (Access){&instruction->op->span, clock, (uint16_t)agent_of(warp->index, activity), (uint8_t)lane,
                    activity};
}

static void learn(const Machine *machine, uint32_t *restrict knowledge, const uint32_t *restrict news)
{
    for (int agent = 0, count = machine->agent_count; agent < count; agent++)
        knowledge[agent] = MAX(knowledge[agent], news[agent]);
}

static uint32_t *blank_knowledge(const Machine *machine, uint32_t *reused)
{
    if (reused == NULL)
        return NEW_ARRAY(machine->context, uint32_t, machine->agent_count);
    return memset(reused, 0, (size_t)machine->agent_count * sizeof *reused);
}

/* Each lane learns what the others have done. */
static void synchronise_lanes(Warp *warp)
{
    warp->knowledge[agent_of(warp->index, BY_THREADS)] = warp->clock++;
}

/* ---- Barriers ---- */

void run_warp_barrier(Warp *warp, const Instruction *instruction)
{
    (void)instruction;
    synchronise_lanes(warp);
}

/* A barrier only counts, so a warp that came early for the next meeting would stand in for a late one. */
static void check_last_meeting_is_over(const Warp *warp, const Instruction *instruction,
                                       const NamedBarrier *barrier)
{
    bool is_early = barrier->present >> warp->index & 1;
    FOR_EACH_LANE (other, barrier->last_present >> warp->index & 1 ? barrier->last_present : 0)
        is_early |= warp->knowledge[agent_of((int)other, BY_THREADS)] < barrier->last_clocks[other];
    if (is_early)
        fail_with_other_side(warp->machine->context, instruction->op->span,
                             "a warp can reach this barrier again before all the others have reached it once",
                             *barrier->last_place, "the barrier was last reached here");
}

void run_barrier(Warp *warp, const Instruction *instruction)
{
    const Machine *machine = warp->machine;
    bool is_named = instruction->op->opcode == OP_NAMED_BARRIER;
    SyncAttributes sync = instruction->op->attributes.sync;
    NamedBarrier *barrier =
        &warp->block->barriers[is_named ? operand(warp, instruction, 0)[0] % NAMED_BARRIERS : 0];
    int expected = is_named ? sync.count : machine->warp_count * LANES;
    if (barrier->arrived == 0) {
        barrier->expected = expected;
        barrier->waiting = 0;
        barrier->knowledge = blank_knowledge(machine, barrier->knowledge);
    }
    if (barrier->expected != expected)
        fail_in_lane(warp, instruction, 0, "this barrier is for %d threads, but others wait at it for %d",
                     expected, barrier->expected);

    check_last_meeting_is_over(warp, instruction, barrier);
    barrier->present |= 1U << warp->index;
    barrier->clocks[warp->index] = warp->clock;
    barrier->last_place = &instruction->op->span;
    synchronise_lanes(warp);
    learn(machine, barrier->knowledge, warp->knowledge);
    if (!is_named || !sync.only_arrives) {
        barrier->waiting |= 1U << warp->index;
        warp->state = WARP_AT_BARRIER;
    }
    barrier->arrived += LANES;
    if (barrier->arrived < expected)
        return;
    barrier->arrived = 0;
    barrier->last_present = barrier->present;
    barrier->present = 0;
    memcpy(barrier->last_clocks, barrier->clocks, sizeof barrier->clocks);
    FOR_EACH_LANE (index, barrier->waiting) {
        learn(machine, warp->block->warps[index].knowledge, barrier->knowledge);
        warp->block->warps[index].state = WARP_PAUSED;
    }
}

/* ---- Groups and fences ---- */

void run_commit(Warp *warp, const Instruction *instruction)
{
    WorkQueue *queue = &warp->queues[instruction->op->attributes.sync.queue];
    queue->groups[queue->group_count++ % REMEMBERED_GROUPS] = queue->clock++;
}

void run_wait(Warp *warp, const Instruction *instruction)
{
    SyncAttributes sync = instruction->op->attributes.sync;
    const WorkQueue *queue = &warp->queues[sync.queue];
    uint32_t *known = &warp->knowledge[agent_of(warp->index, activity_of(sync.queue))];
    if (queue->group_count > (uint32_t)sync.count && sync.count < REMEMBERED_GROUPS)
        *known =
            MAX(*known, queue->groups[(queue->group_count - (uint32_t)sync.count - 1) % REMEMBERED_GROUPS]);
    run_move(warp, instruction);
}

void run_async_fence(Warp *warp, const Instruction *instruction)
{
    (void)instruction;
    for (int index = 0; index < warp->machine->warp_count; index++)
        warp->knowledge[agent_of(index, BY_FENCE)] = warp->knowledge[agent_of(index, BY_THREADS)];
    warp->knowledge[agent_of(warp->index, BY_FENCE)] = warp->clock++;
}

/* ---- mbarriers ---- */

static MBarrier *mbarrier_at(RunningBlock *block, uint64_t address)
{
    for (int i = 0; i < block->mbarrier_count; i++)
        if (block->mbarriers[i].address == address)
            return &block->mbarriers[i];
    return NULL;
}

static int agent_of_mbarrier(const Warp *warp, const MBarrier *barrier)
{
    return warp->machine->warp_count * AGENTS_PER_WARP + (int)(barrier - warp->block->mbarriers);
}

MBarrier *find_mbarrier(Warp *warp, const Instruction *instruction, uint32_t lane, uint64_t address)
{
    MBarrier *barrier = mbarrier_at(warp->block, address);
    if (barrier == NULL)
        fail_in_lane(warp, instruction, lane, "this mbarrier has not been initialised");
    if (!barrier->is_valid)
        fail_with_other_side(warp->machine->context, instruction->op->span,
                             "this mbarrier is no longer valid", *barrier->last_change,
                             "it was invalidated here");
    note_read(&warp->block->races, warp->knowledge, stamp(warp, instruction, lane, BY_THREADS),
              barrier->address, 8);
    return barrier;
}

static void overwrite_mbarrier(Warp *warp, const Instruction *instruction, uint32_t lane, MBarrier *barrier)
{
    note_write(&warp->block->races, warp->knowledge, stamp(warp, instruction, lane, BY_THREADS),
               barrier->address, 8, false);
    barrier->last_change = &instruction->op->span;
}

void run_mbarrier_init(Warp *warp, const Instruction *instruction)
{
    RunningBlock *block = warp->block;
    FOR_EACH_LANE (lane, lanes_where(warp, operand(warp, instruction, 1))) {
        uint64_t address = operand(warp, instruction, 0)[lane];
        shared_bytes(warp, instruction, lane, address, 8, 8);
        MBarrier *barrier = mbarrier_at(block, address);
        if (barrier == NULL && block->mbarrier_count == MAX_MBARRIERS)
            fail_at(warp->machine->context, TILEC_ERROR_UNSUPPORTED, instruction->op->span,
                    "the simulator follows at most %d mbarriers in a program", MAX_MBARRIERS);
        uint32_t clock = barrier != NULL ? barrier->clock + 1 : 1;
        barrier = barrier != NULL ? barrier : &block->mbarriers[block->mbarrier_count++];
        int count = instruction->op->attributes.sync.count;
        *barrier = (MBarrier){(uint32_t)address,
                              clock,
                              .is_valid = true,
                              .count = count,
                              .pending_arrivals = count,
                              .gathered = blank_knowledge(warp->machine, barrier->gathered),
                              .released = blank_knowledge(warp->machine, barrier->released)};
        overwrite_mbarrier(warp, instruction, lane, barrier);
    }
}

void run_mbarrier_invalidate(Warp *warp, const Instruction *instruction)
{
    FOR_EACH_LANE (lane, lanes_where(warp, operand(warp, instruction, 1))) {
        MBarrier *barrier = find_mbarrier(warp, instruction, lane, operand(warp, instruction, 0)[lane]);
        barrier->is_valid = false;
        overwrite_mbarrier(warp, instruction, lane, barrier);
    }
}

void complete_bytes(Warp *warp, const Instruction *instruction, MBarrier *barrier, int bytes)
{
    barrier->pending_bytes -= bytes;
    barrier->last_change = &instruction->op->span;
    warp->machine->changes++;
    if (barrier->pending_arrivals != 0 || barrier->pending_bytes != 0)
        return;
    barrier->gathered[agent_of_mbarrier(warp, barrier)] = barrier->clock++;
    learn(warp->machine, barrier->released, barrier->gathered);
    barrier->parity = !barrier->parity;
    barrier->pending_arrivals = barrier->count;
}

static void arrive(Warp *warp, const Instruction *instruction, uint32_t lane, MBarrier *barrier, int count)
{
    if (count > barrier->pending_arrivals)
        fail_in_lane(warp, instruction, lane, "%d arrivals at an mbarrier whose phase needs only %d more",
                     count, barrier->pending_arrivals);
    barrier->pending_arrivals -= count;
    complete_bytes(warp, instruction, barrier, 0);
}

Access stamp_bulk_load(const Warp *warp, const Instruction *instruction, const MBarrier *barrier)
{
    return (Access){&instruction->op->span, barrier->clock, (uint16_t)agent_of_mbarrier(warp, barrier),
                    SEVERAL_LANES, BY_BULK_LOAD};
}

/* One lane's arrival is taken to speak for all that its warp has done. */
void run_mbarrier_arrive(Warp *warp, const Instruction *instruction)
{
    SyncAttributes sync = instruction->op->attributes.sync;
    FOR_EACH_LANE (lane, lanes_where(warp, operand(warp, instruction, 1))) {
        MBarrier *barrier = find_mbarrier(warp, instruction, lane, operand(warp, instruction, 0)[lane]);
        synchronise_lanes(warp);
        learn(warp->machine, barrier->gathered, warp->knowledge);
        barrier->pending_bytes += sync.bytes;
        arrive(warp, instruction, lane, barrier, sync.count);
    }
}

void run_mbarrier_arrive_after_copies(Warp *warp, const Instruction *instruction)
{
    uint32_t copies = warp->queues[QUEUE_COPIES].clock++;
    FOR_EACH_LANE (lane, warp->active) {
        MBarrier *barrier = find_mbarrier(warp, instruction, lane, operand(warp, instruction, 0)[lane]);
        barrier->gathered[agent_of(warp->index, BY_COPY)] = copies;
        if (instruction->op->attributes.sync.only_arrives)
            arrive(warp, instruction, lane, barrier, 1);
    }
}

void run_mbarrier_wait(Warp *warp, const Instruction *instruction)
{
    const MBarrier *last = NULL;
    FOR_EACH_LANE (lane, warp->active) {
        const MBarrier *barrier = find_mbarrier(warp, instruction, lane, operand(warp, instruction, 0)[lane]);
        if (barrier->parity == (operand(warp, instruction, 1)[lane] & 1)) {
            warp->state = WARP_AT_MBARRIER;
            warp->next = instruction;
            return;
        }
        if (barrier != last)
            learn(warp->machine, warp->knowledge, barrier->released);
        last = barrier;
    }
}
