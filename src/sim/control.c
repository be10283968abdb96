/* Branches and loops for a warp whose lanes may part ways. They meet again where the branch or loop ends. */
#include "sim/machine.h"

#include <string.h>

enum { LAPS_PER_TURN = 1024 };

static bool move_slot(const Warp *warp, uint64_t *to, const uint64_t *from)
{
    uint64_t differences = 0;
    if (warp->active == UINT32_MAX) {
        for (int lane = 0; lane < LANES; lane++) {
            differences |= to[lane] ^ from[lane];
            to[lane] = from[lane];
        }
    } else {
        FOR_EACH_LANE (lane, warp->active) {
            differences |= to[lane] ^ from[lane];
            to[lane] = from[lane];
        }
    }
    return differences != 0;
}

void run_move(Warp *warp, const Instruction *instruction)
{
    Slot *spare = warp->machine->spare;
    for (int i = 0; instruction->overlaps && i < instruction->operand_count; i++)
        spare[i] = warp->slots[instruction->operands[i]];
    warp->carried_changed = false;
    for (int i = 0; i < instruction->operand_count; i++) {
        const uint64_t *from = instruction->overlaps ? spare[i].lanes : operand(warp, instruction, i);
        warp->carried_changed |= move_slot(warp, result(warp, instruction, i), from);
    }
    if (warp->in_flight == NULL)
        return;
    for (int i = 0; instruction->overlaps && i < instruction->operand_count; i++)
        spare[i].lanes[0] = warp->in_flight[instruction->operands[i]];
    for (int i = 0; i < instruction->operand_count; i++)
        warp->in_flight[instruction->results[i]] =
            instruction->overlaps ? (uint32_t)spare[i].lanes[0] : warp->in_flight[instruction->operands[i]];
}

static void continue_with(Warp *warp, const Instruction *instruction, uint32_t lanes)
{
    warp->active = lanes;
    if (lanes == 0)
        warp->next = instruction->target;
}

void run_if(Warp *warp, const Instruction *instruction)
{
    uint32_t taken = lanes_where(warp, operand(warp, instruction, 0));
    warp->frames[warp->depth++] = (Frame){warp->active, warp->active & ~taken};
    continue_with(warp, instruction, taken);
}

void run_else(Warp *warp, const Instruction *instruction)
{
    continue_with(warp, instruction, warp->frames[warp->depth - 1].waiting);
}

void run_leave(Warp *warp, const Instruction *instruction)
{
    warp->active = warp->frames[--warp->depth].entered;
    if (warp->spinning_in == instruction->op)
        warp->spinning_in = NULL;
}

void run_enter_loop(Warp *warp, const Instruction *instruction)
{
    warp->frames[warp->depth++] = (Frame){warp->active, .changes_at_lap = UINT64_MAX};
    memset(operand(warp, instruction, 0), 0, sizeof(Slot));
    if (warp->in_flight != NULL)
        warp->in_flight[instruction->operands[0]] = 0;
}

void run_for_test(Warp *warp, const Instruction *instruction)
{
    const uint64_t *index = operand(warp, instruction, 0), *count = operand(warp, instruction, 1);
    uint32_t unfinished = 0;
    for (int lane = 0; lane < LANES; lane++)
        unfinished |= (uint32_t)(index[lane] < count[lane]) << lane;
    continue_with(warp, instruction, warp->active & unfinished);
}

void run_for_next(Warp *warp, const Instruction *instruction)
{
    uint64_t *index = operand(warp, instruction, 0);
    for (int lane = 0; lane < LANES; lane++)
        index[lane]++;
    warp->next = instruction->target;
}

/* A lap that changed no carried value, while nothing in memory changed, will repeat until something does. */
void run_repeat_test(Warp *warp, const Instruction *instruction)
{
    uint32_t staying = lanes_where(warp, operand(warp, instruction, 1));
    if (staying == 0)
        return;
    Frame *frame = &warp->frames[warp->depth - 1];
    bool is_idle = !warp->carried_changed && frame->changes_at_lap == warp->machine->changes;
    frame->changes_at_lap = warp->machine->changes;
    if (is_idle) {
        warp->spinning_in = instruction->op;
        warp->spinning_since = warp->machine->changes;
    }
    if (is_idle || ++warp->laps % LAPS_PER_TURN == 0)
        warp->state = WARP_PAUSED;
    warp->active = staying;
    warp->next = instruction->target;
}

void run_exit(Warp *warp, const Instruction *instruction)
{
    (void)instruction;
    warp->state = WARP_FINISHED;
    warp->block->unfinished--;
}
