/* Compiles candidates in parallel. The workers never touch the host, and live for one tuning. */
#include "runtime/pool.h"
#include "runtime/threads.h"
#include "runtime/tuner/tuner.h"

#include <time.h>

typedef struct Workshop {
    pthread_mutex_t mutex;
    pthread_cond_t has_work, has_result;
    Candidate **submitted, **built; /* two queues, each with room for every candidate */
    int submitted_count, started_count, built_count, collected_count;
    bool is_closing;
    pthread_t *threads;
    int thread_count, thread_limit;
} Workshop;

/* Called, and returns, with the mutex held. */
static void build_next(Workshop *shop)
{
    Candidate *candidate = shop->submitted[shop->started_count++];
    pthread_mutex_unlock(&shop->mutex);
    compilation_build(&candidate->compilation);
    pthread_mutex_lock(&shop->mutex);
    shop->built[shop->built_count++] = candidate;
    pthread_cond_signal(&shop->has_result);
}

static void *work(void *argument)
{
    Workshop *shop = argument;
    pthread_mutex_lock(&shop->mutex);
    while (!shop->is_closing) {
        if (shop->started_count < shop->submitted_count)
            build_next(shop);
        else
            pthread_cond_wait(&shop->has_work, &shop->mutex);
    }
    pthread_mutex_unlock(&shop->mutex);
    return NULL;
}

static Workshop *open_workshop(Context *context, int candidate_count)
{
    Workshop *shop = NEW(context, Workshop);
    *shop = (Workshop){.mutex = PTHREAD_MUTEX_INITIALIZER,
                       .has_work = PTHREAD_COND_INITIALIZER,
                       .has_result = PTHREAD_COND_INITIALIZER,
                       .submitted = NEW_ARRAY(context, Candidate *, candidate_count),
                       .built = NEW_ARRAY(context, Candidate *, candidate_count),
                       .threads = NEW_ARRAY(context, pthread_t, candidate_count),
                       .thread_limit = processor_count()};
    return shop;
}

void workshop_submit(Tuner *tuner, Candidate *candidate)
{
    if (tuner->workshop == NULL)
        tuner->workshop = open_workshop(tuner->context, tuner->count);
    Workshop *shop = tuner->workshop;
    compilation_start(&candidate->compilation, candidate->binding, false, &candidate->report);
    pthread_mutex_lock(&shop->mutex);
    shop->submitted[shop->submitted_count++] = candidate;
    pthread_cond_signal(&shop->has_work);
    pthread_mutex_unlock(&shop->mutex);
    if (shop->thread_count < shop->thread_limit &&
        thread_start(&shop->threads[shop->thread_count], work, shop))
        shop->thread_count++;
}

static struct timespec deadline_after(int milliseconds)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    int64_t nanoseconds = now.tv_nsec + ((int64_t)milliseconds * 1000000);
    return (struct timespec){.tv_sec = now.tv_sec + (nanoseconds / 1000000000),
                             .tv_nsec = nanoseconds % 1000000000};
}

Candidate *workshop_collect(Tuner *tuner, int milliseconds)
{
    Workshop *shop = tuner->workshop;
    struct timespec deadline = deadline_after(milliseconds);
    void *suspended = kernel_suspend_host(tuner->kernel);
    pthread_mutex_lock(&shop->mutex);
    if (shop->thread_count == 0 && shop->started_count < shop->submitted_count)
        build_next(shop);
    while (shop->collected_count == shop->built_count &&
           pthread_cond_timedwait(&shop->has_result, &shop->mutex, &deadline) == 0)
        continue;
    Candidate *candidate =
        shop->collected_count < shop->built_count ? shop->built[shop->collected_count++] : NULL;
    pthread_mutex_unlock(&shop->mutex);
    kernel_resume_host(tuner->kernel, suspended);
    if (candidate != NULL)
        candidate->status =
            compilation_finish(&candidate->compilation, &candidate->variant, &candidate->report);
    return candidate;
}

void workshop_close(Tuner *tuner)
{
    Workshop *shop = tuner->workshop;
    if (shop == NULL)
        return;
    void *suspended = kernel_suspend_host(tuner->kernel);
    pthread_mutex_lock(&shop->mutex);
    shop->is_closing = true;
    pthread_cond_broadcast(&shop->has_work);
    pthread_mutex_unlock(&shop->mutex);
    for (int i = 0; i < shop->thread_count; i++)
        pthread_join(shop->threads[i], NULL);
    kernel_resume_host(tuner->kernel, suspended);
    for (int i = 0; i < shop->submitted_count; i++)
        compilation_abandon(&shop->submitted[i]->compilation);
    pthread_cond_destroy(&shop->has_result);
    pthread_cond_destroy(&shop->has_work);
    pthread_mutex_destroy(&shop->mutex);
    tuner->workshop = NULL;
}
