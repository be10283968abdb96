/* A small pool of threads, for a process that has no OpenMP runtime to borrow from. */
#ifndef TILEC_RUNTIME_POOL_H
#define TILEC_RUNTIME_POOL_H

#include <pthread.h>
#include <stdbool.h>

/* Calls `body` on this thread, and on up to `helper_count` others that turn up before that call returns; then
 * waits for those. Returns false, having done nothing, if another thread is using the pool. */
bool pool_try_run(void (*body)(void *), void *argument, int helper_count);

/* Starts a thread that takes no signals and has a large stack, whatever the process's default. */
bool thread_start(pthread_t *thread, void *(*body)(void *), void *argument);

#endif
