/* What every C test shares. Each `test_*.c` is a program: `main` runs its tests and returns
 * `check_summary()`. */
#ifndef TILEC_TESTS_CHECK_H
#define TILEC_TESTS_CHECK_H

#include "base/context.h"

#include <stdio.h>

static struct {
    int passed, failed;
    bool failing;
} check_tally;

#define CHECK(condition) check_that(condition, __FILE__, __LINE__, #condition)
#define RUN(test) check_run(test, #test)

static inline bool check_that(bool holds, const char *file, int line, const char *condition)
{
    if (!holds)
        fprintf(stderr, "%s:%d: failed: %s\n", file, line, condition);
    check_tally.failing |= !holds;
    return holds;
}

static inline void check_call(Context *context, void *test)
{
    (*(void (**)(Context *))test)(context);
}

/* Runs a test in a fresh context. A failure that reaches this far fails the test. */
static inline void check_run(void (*test)(Context *), const char *name)
{
    Context *context = context_create();
    check_tally.failing = false;
    if (context_run(context, check_call, (void *)&test) != TILEC_OK)
        check_that(false, name, 0, context->diagnostic.message);
    context_destroy(context);
    *(check_tally.failing ? &check_tally.failed : &check_tally.passed) += 1;
}

static inline int check_summary(void)
{
    printf("%d passed, %d failed\n", check_tally.passed, check_tally.failed);
    return check_tally.failed != 0;
}

/* A small seeded generator (SplitMix64), so that a failing case can be run again. */
static inline uint64_t random_next(uint64_t *state)
{
    uint64_t bits = *state += 0x9E3779B97F4A7C15U;
    bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9U;
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EBU;
    return bits ^ (bits >> 31);
}

static inline int random_below(uint64_t *state, int bound)
{
    return (int)(random_next(state) % (uint64_t)bound);
}

#endif
