/* Threads and `fork`. .ci/sanitize-threads also runs this under ThreadSanitizer. */
#include "api_support.h"
#include "runtime/threads.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>

enum { THREADS = 16, N = 5000 };

/* Each program waits for the one before it, which only ascending runs can survive. */
static bool pass_the_baton(void *baton, int64_t begin, int64_t end, void *scratch)
{
    memset(scratch, 1, 1000);
    while (atomic_load((_Atomic int64_t *)baton) != begin)
        sched_yield();
    atomic_store((_Atomic int64_t *)baton, end);
    return true;
}

static bool relay_finishes(int64_t count, int64_t granule, int64_t pace)
{
    _Atomic int64_t baton = 0, picoseconds = pace;
    Programs programs = {pass_the_baton, (void *)&baton, count, granule, 1000, 4, &picoseconds};
    return run_programs(&programs) && baton == count;
}

static void test_each_program_runs_once_in_ascending_order(Context *context)
{
    (void)context;
    for (int64_t count = 1; count < 3000; count = (count * 3 / 2) + 1)
        for (int64_t granule = 1; granule <= 16; granule *= 4)
            CHECK(relay_finishes(count, granule, 0) && relay_finishes(count, granule, 1));
}

static bool adds_rightly(tilec_kernel *kernel, int step, bool tunes)
{
    int32_t *x = calloc(N, sizeof *x);
    tilec_value tensor = flagged(integers(x, N), TILEC_TUNE_RESTORE);
    tilec_call calls[] = {
        CALL(tensor, tensor, INTEGER(N), flagged(INTEGER(step), TILEC_NO_SPECIALIZE), INTEGER(16)),
        CALL(tensor, tensor, INTEGER(N), flagged(INTEGER(step), TILEC_NO_SPECIALIZE), INTEGER(32))};
    calls[0].grid_text = calls[1].grid_text = "cdiv(n, B)";
    tilec_tuning tuning = {.struct_size = sizeof tuning,
                           .candidates = (const tilec_call *[]){&calls[0], &calls[1]},
                           .candidate_count = 2,
                           .identity = "add"};
    size_t best = 0;
    bool is_right = !tunes || tilec_tune(kernel, &tuning, &best, NULL) == TILEC_OK;
    for (int launch = 0; is_right && launch < 20; launch++)
        is_right = tilec_launch(kernel, &calls[best], NULL, NULL) == TILEC_OK;
    for (int i = 0; is_right && i < N; i++)
        is_right = x[i] == 20 * step;
    free(x);
    return is_right;
}

static tilec_kernel *shared_kernel;

static void *compile_tune_and_launch(void *argument)
{
    int number = *(int *)argument;
    return adds_rightly(shared_kernel, number, number % 2 == 1) ? argument : NULL;
}

static void test_threads_share_a_kernel_and_a_cold_cache(Context *context)
{
    shared_kernel = load_kernel(context, ADD_SOURCE);
    pthread_t threads[THREADS];
    int numbers[THREADS];
    pthread_attr_t small_stack;
    pthread_attr_init(&small_stack);
    pthread_attr_setstacksize(&small_stack, 256 << 10);
    for (int i = 0; i < THREADS; i++) {
        numbers[i] = i;
        ENSURE(context, pthread_create(&threads[i], &small_stack, compile_tune_and_launch, &numbers[i]) == 0);
    }
    for (int i = 0; i < THREADS; i++) {
        void *result = NULL;
        CHECK(pthread_join(threads[i], &result) == 0 && result == &numbers[i]);
    }
    pthread_attr_destroy(&small_stack);
}

static void work_as_child(Context *context)
{
    CHECK(adds_rightly(shared_kernel, 3, false) && relay_finishes(1000, 1, 0));
    CHECK(adds_rightly(load_kernel(context, ADD_SOURCE), 4, true));
}

static atomic_bool is_stopping;

static void *keep_the_pool_busy(void *unused)
{
    while (!is_stopping)
        relay_finishes(1000, 1, 0);
    return unused;
}

static void test_a_child_works_though_the_pool_was_busy_at_the_fork(Context *context)
{
    shared_kernel = load_kernel(context, ADD_SOURCE);
    CHECK(adds_rightly(shared_kernel, 2, false));
    pthread_t thread;
    ENSURE(context, pthread_create(&thread, NULL, keep_the_pool_busy, NULL) == 0);
    for (int i = 0; i < 3; i++)
        CHECK(passes_in_child(work_as_child));
    is_stopping = true;
    pthread_join(thread, NULL);
}

int main(void)
{
    begin_api_tests();
    setenv("TILEC_THREADS", "4", true);
    RUN(test_each_program_runs_once_in_ascending_order);
    RUN(test_threads_share_a_kernel_and_a_cold_cache);
#ifndef __SANITIZE_THREAD__ /* which cannot start threads in the child of a process that has some */
    RUN(test_a_child_works_though_the_pool_was_busy_at_the_fork);
#else
    (void)test_a_child_works_though_the_pool_was_busy_at_the_fork;
#endif
    return end_api_tests();
}
