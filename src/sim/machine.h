/* The simulator's insides: a function as a flat list of instructions, and the state of the blocks running
 * it. */
#ifndef TILEC_SIM_MACHINE_H
#define TILEC_SIM_MACHINE_H

#include "ir/evaluate.h"
#include "ir/thread.h"
#include "sim/races.h"
#include "sim/sim.h"

enum { LANES = 32, NAMED_BARRIERS = 16, MAX_MBARRIERS = 128, REMEMBERED_GROUPS = 64 };

/* One value in each lane of a warp. */
typedef struct Slot {
    uint64_t lanes[LANES];
} Slot;

#define FOR_EACH_LANE(lane, mask)                                               \
    for (uint32_t lane##_set = (mask), lane;                                    \
         lane##_set != 0 && (lane = (uint32_t)__builtin_ctz(lane##_set), true); \
         lane##_set &= lane##_set - 1)

typedef struct Warp Warp;
typedef struct Instruction Instruction;

/* Does an instruction's work. A pure one may write every lane of its results, active or not. */
typedef void Handler(Warp *warp, const Instruction *instruction);

struct Instruction {
    Handler *run;
    const Op *op;
    int operand_count, result_count;
    const int *operands, *results; /* slots */
    Operation operation;           /* of an element-wise op */
    const Instruction *target;     /* of a jump */
    bool needs_whole_warp;
    bool forwards_products; /* it may take sums that are still in flight */
    bool overlaps;          /* a move that writes a slot which it reads later */
};

struct SimProgram {
    const Function *function;
    const Instruction *instructions;
    int slot_count, depth, widest_move;
    int *slots;                 /* by value id */
    ValueList fixed;            /* parameters, constants and tensor maps: the same in every block */
    int smallest_shared_access; /* in bytes */
    bool has_wgmma, has_mbarriers;
};

/* The lanes that entered a branch or a loop, and those that wait for a branch's second block. */
typedef struct Frame {
    uint32_t entered, waiting;
    uint64_t changes_at_lap; /* of a `repeat`: `Machine.changes` when this lap began */
} Frame;

/* The stamps of a warp's asynchronous work: the next, and the last of each recent group. */
typedef struct WorkQueue {
    uint32_t clock, group_count;
    uint32_t groups[REMEMBERED_GROUPS];
} WorkQueue;

typedef enum WarpState {
    WARP_RUNNING,
    WARP_PAUSED,
    WARP_AT_BARRIER,
    WARP_AT_MBARRIER,
    WARP_FINISHED
} WarpState;

struct Warp {
    struct Machine *machine;
    struct RunningBlock *block;
    int index;
    WarpState state;
    const Instruction *next;
    uint32_t existing, active; /* lanes */
    Slot *slots;
    Frame *frames;
    int depth;
    char *local;

    bool carried_changed; /* by the last move */
    unsigned laps;
    const Op *spinning_in; /* a loop whose last lap changed nothing */
    uint64_t spinning_since;

    uint32_t clock, *knowledge;
    WorkQueue queues[QUEUE_COUNT];
    uint32_t *in_flight; /* by slot: the stamp of the wgmma that gives it, or 0 */
    const Span *last_product;
};

typedef struct NamedBarrier {
    int arrived, expected; /* threads */
    uint32_t waiting;      /* warps */
    uint32_t *knowledge;
    uint32_t present, last_present; /* the warps of this meeting, and of the one before */
    uint32_t clocks[LANES], last_clocks[LANES];
    const Span *last_place;
} NamedBarrier;

typedef struct MBarrier {
    uint32_t address, clock;
    bool is_valid, parity;
    int count, pending_arrivals, pending_bytes;
    uint32_t *gathered, *released; /* what this phase's arrivals knew, and what the last phase's did */
    const Span *last_change;
} MBarrier;

typedef struct RunningBlock {
    int id[3];
    Warp *warps;
    int unfinished;
    char *shared;
    RaceDetector races;
    NamedBarrier barriers[NAMED_BARRIERS];
    MBarrier mbarriers[MAX_MBARRIERS];
    int mbarrier_count;
} RunningBlock;

typedef struct Machine {
    Context *context;
    const SimProgram *program;
    const SimLaunch *launch;
    int warp_count, agent_count;
    uint64_t changes; /* counts whatever a spinning warp could notice */
    SimRange last_range;
    Slot *spare; /* room for the widest move */
} Machine;

static inline uint64_t *operand(const Warp *warp, const Instruction *instruction, int index)
{
    return warp->slots[instruction->operands[index]].lanes;
}

static inline uint64_t *result(const Warp *warp, const Instruction *instruction, int index)
{
    return warp->slots[instruction->results[index]].lanes;
}

/* The active lanes in which a bool holds. */
static inline uint32_t lanes_where(const Warp *warp, const uint64_t *condition)
{
    uint32_t mask = 0;
    for (int lane = 0; lane < LANES; lane++)
        mask |= (uint32_t)(condition[lane] & 1) << lane;
    return mask & warp->active;
}

/* run.c */
noreturn void fail_in_lane(const Warp *warp, const Instruction *instruction, uint32_t lane,
                           const char *format, ...) PRINTF_LIKE(4, 5);

/* control.c */
Handler run_move, run_if, run_else, run_enter_loop, run_for_test, run_for_next, run_repeat_test, run_leave,
    run_exit;

/* lanes.c */
Handler run_elementwise, run_paired, run_pack, run_unpack, run_thread_index, run_program_id,
    run_program_count, run_space_base, run_shuffle, run_ballot, run_warp_reduce, run_elect, run_assert,
    run_printf, run_nothing;

/* memory.c. These two fail unless the bytes are there, and aligned. */
char *global_bytes(const Warp *warp, const Instruction *instruction, uint32_t lane, uint64_t address,
                   int size, int alignment);
char *shared_bytes(const Warp *warp, const Instruction *instruction, uint32_t lane, uint64_t address,
                   int size, int alignment);

/* Copies bytes into memory. Returns whether that changed any. */
bool store_bytes(Machine *machine, char *to, const void *from, int size);
Handler run_read, run_write, run_update, run_copy, run_read_matrix, run_write_matrix;

/* synchronise.c */
Access stamp(const Warp *warp, const Instruction *instruction, uint32_t lane, Activity activity);
MBarrier *find_mbarrier(Warp *warp, const Instruction *instruction, uint32_t lane, uint64_t address);
Access stamp_bulk_load(const Warp *warp, const Instruction *instruction, const MBarrier *barrier);
void complete_bytes(Warp *warp, const Instruction *instruction, MBarrier *barrier, int bytes);
Handler run_warp_barrier, run_barrier, run_commit, run_wait, run_async_fence, run_mbarrier_init,
    run_mbarrier_invalidate, run_mbarrier_arrive, run_mbarrier_arrive_after_copies, run_mbarrier_wait;

/* tensor_cores.c and tensor_maps.c */
uint32_t swizzle_address(uint32_t address, int swizzle_bytes);
Handler run_mma, run_wgmma, run_write_tensor_map, run_tensor_load, run_tensor_store;

#endif
