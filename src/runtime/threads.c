/* Shares programs among threads: an OpenMP runtime's if one is loaded already, so that two sets of spinning
 * workers do not fight for the cores, and otherwise the pool's. A launch that is over in a few microseconds
 * wakes nobody. */
#include "runtime/threads.h"

#include "base/bits.h"
#include "runtime/pool.h"

#include <dlfcn.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum {
    WORTH_WAKING_NANOSECONDS = 8000,
    RUNS_PER_THREAD = 4, /* of what is left, so runs shrink and the threads finish together */
    SHORTEST_RUN_NANOSECONDS = 2000,
    SCRATCH_ALIGNMENT = 4096,

};

typedef void OpenmpParallel(void (*body)(void *), void *argument, unsigned threads, unsigned flags);
typedef int OpenmpThreadCount(void);

/* These are facts of the process, so they are global. */
static _Atomic(OpenmpParallel *) openmp_parallel;
static _Atomic(OpenmpThreadCount *) openmp_thread_count;
static atomic_bool has_forked; /* libgomp hangs in the child of a process that used it */
static atomic_int known_processors;
static pthread_key_t scratch_key;

static void after_fork(void)
{
    has_forked = true;
    openmp_parallel = NULL;
    known_processors = 0;
}

__attribute__((constructor)) static void set_up(void)
{
    pthread_atfork(NULL, NULL, after_fork);
    pthread_key_create(&scratch_key, free);
}

static bool read_first_line(const char *path, char *line, int size)
{
    FILE *file = fopen(path, "re");
    bool was_read = file != NULL && fgets(line, size, file) != NULL;
    if (file != NULL)
        fclose(file);
    return was_read;
}

/* For a fork that came before tilec was loaded. Linux flags a process that has run no program of its own. */
static bool was_forked(void)
{
    enum { FORKED_WITHOUT_EXEC = 0x40, FIELDS_BEFORE_FLAGS = 7 };
    char line[512];
    const char *at = read_first_line("/proc/self/stat", line, sizeof line) ? strrchr(line, ')') : NULL;
    for (int field = 0; at != NULL && field < FIELDS_BEFORE_FLAGS; field++)
        at = strchr(at + 1, ' ');
    return at != NULL && (strtoul(at, NULL, 10) & FORKED_WITHOUT_EXEC) != 0;
}

void threads_look_for_openmp(void)
{
    static const char *const names[] = {"libgomp.so.1", "libiomp5.so", "libomp.so", "libomp.dylib"};
    if (has_forked || openmp_parallel != NULL)
        return;
    void *library = RTLD_DEFAULT, *parallel = dlsym(library, "GOMP_parallel");
    for (size_t i = 0; parallel == NULL && i < sizeof names / sizeof *names; i++)
        if ((library = dlopen(names[i], RTLD_LAZY | RTLD_NOLOAD)) != NULL)
            parallel = dlsym(library, "GOMP_parallel");
    void *count = parallel ? dlsym(library, "omp_get_max_threads") : NULL;
    if (count != NULL && !was_forked()) {
        openmp_thread_count = (OpenmpThreadCount *)count;
        openmp_parallel = (OpenmpParallel *)parallel;
    }
}

static int count_processors(void)
{
    long count = sysconf(_SC_NPROCESSORS_ONLN);
#ifdef __linux__
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) == 0)
        count = CPU_COUNT(&allowed);
    char line[64], *rest = line;
    long quota = read_first_line("/sys/fs/cgroup/cpu.max", line, sizeof line) ? strtol(line, &rest, 10) : 0;
    long period = quota > 0 ? strtol(rest, NULL, 10) : 0;
    if (period > 0)
        count = MIN(count, divide_up(quota, period));
#endif
    return (int)MAX(count, 1);
}

int processor_count(void)
{
    if (known_processors == 0)
        known_processors = count_processors();
    return known_processors;
}

int threads_available(void)
{
    int count = processor_count();
    if (openmp_parallel == NULL)
        return count;
    int asked = atomic_load(&openmp_thread_count)();
    return MIN(count, asked);
}

int64_t monotonic_nanoseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

static void *new_scratch(size_t size)
{
    return aligned_alloc(SCRATCH_ALIGNMENT, (size_t)round_up((int64_t)size + 1, SCRATCH_ALIGNMENT));
}

/* The calling thread's scratch area, which it keeps until it ends. NULL if there is no memory. */
static void *thread_scratch(size_t size)
{
    static _Thread_local size_t held;
    void *scratch = pthread_getspecific(scratch_key);
    if (scratch != NULL && size <= held)
        return scratch;
    void *larger = new_scratch(size);
    if (larger == NULL || pthread_setspecific(scratch_key, larger) != 0) {
        free(larger);
        return NULL;
    }
    free(scratch);
    held = size;
    return larger;
}

typedef struct Sharing {
    const Programs *programs;
    int64_t run_count; /* a run is this share of what is left */
    int64_t shortest_run;
    _Atomic int64_t next;
    atomic_int seats;
} Sharing;

static void note_pace(const Programs *programs, int64_t nanoseconds, int64_t done)
{
    atomic_store_explicit(programs->picoseconds, nanoseconds * 1000 / done + 1, memory_order_relaxed);
}

/* Returns how many programs it ran: none if all are handed out. */
static int64_t take_run(Sharing *sharing, void *scratch)
{
    const Programs *programs = sharing->programs;
    int64_t begin = sharing->next, end;
    do {
        if (begin >= programs->count)
            return 0;
        int64_t length = MAX((programs->count - begin) / sharing->run_count, sharing->shortest_run);
        end = MIN(begin + round_up(length, programs->granule), programs->count);
    } while (!atomic_compare_exchange_weak(&sharing->next, &begin, end));
    if (!programs->run(programs->state, begin, end, scratch))
        sharing->next = programs->count;
    return end - begin;
}

/* A thread that has no memory leaves the work to the others; the launching thread has some. */
static void take_runs(void *argument)
{
    Sharing *sharing = argument;
    void *scratch = thread_scratch(sharing->programs->scratch_size);
    int64_t start = monotonic_nanoseconds(), done = 0;
    for (int64_t count; scratch != NULL && (count = take_run(sharing, scratch)) > 0;)
        done += count;
    if (done > 0)
        note_pace(sharing->programs, monotonic_nanoseconds() - start, done);
}

static void take_seat(void *sharing)
{
    if (atomic_fetch_sub(&((Sharing *)sharing)->seats, 1) > 0)
        take_runs(sharing);
}

static void run_shared(const Programs *programs, int64_t first, void *scratch)
{
    int thread_count = programs->thread_count;
    int64_t pace = atomic_load_explicit(programs->picoseconds, memory_order_relaxed);
    int64_t run_count = (int64_t)thread_count * RUNS_PER_THREAD, left = programs->count - first;
    int64_t worthwhile = pace ? (int64_t)SHORTEST_RUN_NANOSECONDS * 1000 / pace : 0;
    Sharing sharing = {.programs = programs,
                       .run_count = run_count,
                       .shortest_run = MIN(worthwhile, left / run_count) + 1,
                       .next = first,
                       .seats = thread_count};
    OpenmpParallel *parallel = openmp_parallel;
    if (parallel != NULL) {
        /* A team smaller than the usual one would make libgomp end threads, and start them again for the
         * next. */
        int team = atomic_load(&openmp_thread_count)();
        parallel(take_seat, &sharing, (unsigned)MAX(team, thread_count), 0);
        take_runs(&sharing); /* in case no thread with a seat had memory */
        return;
    }
    /* While another launch has the pool, the cores are busy anyway. */
    int helpers = (int)MIN(thread_count, divide_up(left, programs->granule)) - 1;
    while (!pool_try_run(take_runs, &sharing, helpers) && take_run(&sharing, scratch) > 0)
        continue;
}

/* Runs programs on this thread for as long as the rest promise to be quick, and returns how many. The pace
 * may have changed with the arguments, so the clock is read after an eighth of them. */
static int64_t run_while_quick(const Programs *programs, void *scratch)
{
    int64_t pace = atomic_load_explicit(programs->picoseconds, memory_order_relaxed);
    const int64_t budget = (int64_t)WORTH_WAKING_NANOSECONDS * 1000;
    if (pace == 0 || programs->count > budget / pace)
        return 0;
    int64_t sample = round_up(divide_up(programs->count, 8), programs->granule),
            start = monotonic_nanoseconds();
    if (!programs->run(programs->state, 0, sample, scratch))
        return programs->count;
    int64_t elapsed = monotonic_nanoseconds() - start;
    note_pace(programs, elapsed, sample);
    if (elapsed * (programs->count / sample) > 2 * (int64_t)WORTH_WAKING_NANOSECONDS)
        return sample;
    programs->run(programs->state, sample, programs->count, scratch);
    return programs->count;
}

typedef struct Resident {
    const Programs *programs;
    int64_t number;
    void *scratch;
    const atomic_int *verdict; /* 0 until all have been started, or one could not be */
    pthread_t thread;
} Resident;

static void *reside(void *argument)
{
    const Resident *resident = argument;
    while (*resident->verdict == 0)
        sched_yield();
    if (*resident->verdict > 0)
        resident->programs->run(resident->programs->state, resident->number, resident->number + 1,
                                resident->scratch);
    return NULL;
}

bool run_programs_together(const Programs *programs)
{
    Resident *residents = calloc((size_t)programs->count, sizeof *residents);
    atomic_int verdict = 0;
    int64_t started = 0;
    for (; residents != NULL && started < programs->count; started++) {
        Resident *resident = &residents[started];
        *resident = (Resident){programs, started, new_scratch(programs->scratch_size), &verdict};
        if (resident->scratch == NULL || !thread_start(&resident->thread, reside, resident)) {
            free(resident->scratch);
            break;
        }
    }
    verdict = started == programs->count ? 1 : -1;
    for (int64_t i = 0; i < started; i++) {
        pthread_join(residents[i].thread, NULL);
        free(residents[i].scratch);
    }
    free(residents);
    return verdict > 0;
}

bool run_programs(const Programs *programs)
{
    void *scratch = thread_scratch(programs->scratch_size);
    if (scratch == NULL)
        return false;
    if (programs->thread_count == 1 || programs->count <= programs->granule) {
        programs->run(programs->state, 0, programs->count, scratch);
        return true;
    }
    int64_t done = run_while_quick(programs, scratch);
    if (done < programs->count)
        run_shared(programs, done, scratch);
    return true;
}
