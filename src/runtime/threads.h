/* The threads that run a kernel's programs on the CPU. */
#ifndef TILEC_RUNTIME_THREADS_H
#define TILEC_RUNTIME_THREADS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { MAX_THREADS = 1024 };

/* Programs numbered from 0, which are handed out in runs and in ascending order: one that waits for a lower
 * one therefore never waits in vain. */
typedef struct Programs {
    /* Runs [begin, end) with the thread's own scratch memory. Returns false to stop the handing out. */
    bool (*run)(void *state, int64_t begin, int64_t end, void *scratch);
    void *state;
    int64_t count;
    int64_t granule; /* runs begin at its multiples */
    size_t scratch_size;
    int thread_count;
    _Atomic int64_t *picoseconds; /* what one program took last time, or 0. Kept up to date */
} Programs;

/* Returns false, having run nothing, if there is no memory for the scratch area. */
bool run_programs(const Programs *programs);

/* The same for programs that may wait for any other: each gets a thread, or none runs. */
bool run_programs_together(const Programs *programs);

/* Looks again for an OpenMP runtime to borrow threads from. Too slow for every launch. */
void threads_look_for_openmp(void);

/* How many threads a launch should use: no more than a borrowed OpenMP runtime would. */
int threads_available(void);

/* How many processors the process may keep busy, under its affinity and its control group's quota. */
int processor_count(void);

int64_t monotonic_nanoseconds(void);

#endif
