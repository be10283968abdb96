/* One word holds the state of the pool's job: how many seats are still free, and how many helpers are at
 * work. A helper takes a seat by changing that word. The owner ends the job by taking away the seats, so it
 * never waits for a helper that was slow to wake. Everyone spins for a moment before sleeping, since launches
 * come in bursts. */
#include "runtime/pool.h"

#include "runtime/threads.h"

#include <signal.h>
#include <stdatomic.h>

enum { SPIN_NANOSECONDS = 100000, STACK_BYTES = 8 << 20 };

#define ONE_AT_WORK ((uint64_t)1)
#define ONE_SEAT ((uint64_t)1 << 16)
#define ONE_JOB ((uint64_t)1 << 32)
#define AT_WORK_BITS (ONE_SEAT - 1)
#define SEAT_BITS (ONE_JOB - ONE_SEAT)

typedef struct Pool {
    _Atomic uint64_t state;
    atomic_bool is_taken;
    atomic_int sleepers;
    pthread_mutex_t mutex;
    pthread_cond_t changed;
    int thread_count; /* this and the rest are written by the thread that has taken the pool */
    void (*body)(void *);
    void *argument;
} Pool;

#define EMPTY_POOL                                                              \
    {                                                                           \
        .mutex = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER \
    }

static Pool pool = EMPTY_POOL; /* one for the process, as the cores are */

/* The child of a fork has none of the threads. */
static void forget_threads(void)
{
    pool = (Pool)EMPTY_POOL;
}

__attribute__((constructor)) static void set_up(void)
{
    pthread_atfork(NULL, NULL, forget_threads);
}

static void relax(void)
{
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

/* Waits until the bits of the state under `mask` differ from those of `seen`, and returns the state. */
static uint64_t wait_for_change(uint64_t seen, uint64_t mask)
{
    uint64_t state;
    for (int64_t start = monotonic_nanoseconds(); monotonic_nanoseconds() - start < SPIN_NANOSECONDS; relax())
        if (((state = pool.state) ^ seen) & mask)
            return state;
    pthread_mutex_lock(&pool.mutex);
    pool.sleepers++;
    while ((((state = pool.state) ^ seen) & mask) == 0)
        pthread_cond_wait(&pool.changed, &pool.mutex);
    pool.sleepers--;
    pthread_mutex_unlock(&pool.mutex);
    return state;
}

static void wake_sleepers(void)
{
    if (pool.sleepers == 0)
        return;
    pthread_mutex_lock(&pool.mutex);
    pthread_cond_broadcast(&pool.changed);
    pthread_mutex_unlock(&pool.mutex);
}

static void *help(void *unused)
{
    for (uint64_t state = pool.state;; state = wait_for_change(state, ~(ONE_JOB - 1))) {
        while ((state & SEAT_BITS) != 0 &&
               !atomic_compare_exchange_weak(&pool.state, &state, state - ONE_SEAT + ONE_AT_WORK))
            continue;
        if ((state & SEAT_BITS) == 0)
            continue;
        pool.body(pool.argument);
        atomic_fetch_sub(&pool.state, ONE_AT_WORK);
        wake_sleepers();
    }
    return unused;
}

bool thread_start(pthread_t *thread, void *(*body)(void *), void *argument)
{
    pthread_attr_t attributes;
    if (pthread_attr_init(&attributes) != 0)
        return false;
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    sigset_t blocked, before;
    sigfillset(&blocked);
    sigdelset(&blocked, SIGSEGV); /* a kernel's own faults must reach the host's handler */
    sigdelset(&blocked, SIGBUS);
    sigdelset(&blocked, SIGPROF);
    pthread_sigmask(SIG_SETMASK, &blocked, &before);
    bool started = pthread_create(thread, &attributes, body, argument) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_attr_destroy(&attributes);
    return started;
}

bool pool_try_run(void (*body)(void *), void *argument, int helper_count)
{
    if (atomic_exchange(&pool.is_taken, true))
        return false;
    for (pthread_t thread; pool.thread_count < helper_count && thread_start(&thread, help, NULL);) {
        pthread_detach(thread);
        pool.thread_count++;
    }
    pool.body = body;
    pool.argument = argument;
    atomic_fetch_add(&pool.state, ONE_JOB + ((uint64_t)helper_count * ONE_SEAT));
    wake_sleepers();
    body(argument);
    for (uint64_t state = atomic_fetch_and(&pool.state, ~SEAT_BITS); (state & AT_WORK_BITS) != 0;)
        state = wait_for_change(state, AT_WORK_BITS);
    pool.is_taken = false;
    return true;
}
