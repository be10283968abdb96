/* Finds accesses to shared memory that nothing orders.
 *
 * The simulator performs every operation at once, asynchronous ones included, and separately works out
 * whether the program had the right to rely on that. So an error does not depend on how the warps happened
 * to interleave, nor on the data.
 *
 * Whatever can touch shared memory on its own is an *agent*, with a clock: the threads of a warp, the
 * warp's copies, its matrix products, and the bulk loads that complete on one mbarrier. An access is stamped
 * with its agent's clock. A warp's *knowledge* holds, for each agent, the latest clock whose accesses it may
 * take as done. Waits add to that, and barriers pass it on:
 *
 *     warp 0: cp.async to X           stamped (copies of warp 0, clock 1)
 *     warp 0: commit, wait_group 0    warp 0 knows (copies of warp 0, 1)
 *     both:   barrier                 warp 1 knows it too
 *     warp 1: load X                  fine; without either line above, an error
 *
 * Each cell of memory remembers its last write and two of its reads, so with three or more unordered readers
 * a race can go unseen. None is ever invented. */
#ifndef TILEC_SIM_RACES_H
#define TILEC_SIM_RACES_H

#include "base/context.h"

typedef enum Activity {
    BY_THREADS,    /* loads, stores and atomics; the clock ticks at each synchronisation */
    BY_COPY,       /* cp.async; these three tick when a group is committed */
    BY_PRODUCT,    /* wgmma */
    BY_BULK_STORE, /* TMA, from shared memory */
    BY_FENCE,      /* not an agent: how far the warp's stores are known to be fenced, on its threads' clock */
    BY_BULK_LOAD,  /* TMA, to shared memory; belongs to an mbarrier, and ticks with its phases */
} Activity;

enum { AGENTS_PER_WARP = BY_BULK_LOAD, SEVERAL_LANES = 255 };

static inline int agent_of(int warp, Activity activity)
{
    return warp * AGENTS_PER_WARP + (int)activity;
}

typedef struct Access {
    const Span *span;
    uint32_t clock; /* from 1; zero for no access at all */
    uint16_t agent;
    uint8_t lane;
    uint8_t activity : 4;
    bool is_atomic : 1;
} Access;

typedef struct RaceDetector {
    Context *context;
    struct Cell *cells;
    int cell_count, cell_shift; /* a cell has 1 << cell_shift bytes, and no access is smaller */
} RaceDetector;

RaceDetector race_detector_create(Context *context, int shared_bytes, int smallest_access);
void race_detector_reset(RaceDetector *detector);

/* These record an access made with the given knowledge, and fail if it races with an earlier one. Threads
 * that hold copies of one value all store it, so a store that `changes_nothing` may meet another store. */
void note_read(RaceDetector *detector, const uint32_t *knowledge, Access access, uint32_t address, int size);
void note_write(RaceDetector *detector, const uint32_t *knowledge, Access access, uint32_t address, int size,
                bool changes_nothing);

/* Fails at `span`, and shows `other` under it, introduced by `remark`. */
noreturn void fail_with_other_side(Context *context, Span span, const char *cause, Span other,
                                   const char *remark);

#endif
