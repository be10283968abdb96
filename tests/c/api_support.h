/* What the tests of the public API share: a cache of their own, and short ways to spell a call. */
#ifndef TILEC_TESTS_API_SUPPORT_H
#define TILEC_TESTS_API_SUPPORT_H

#include "check.h"

#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define PREAMBLE "import triton\nimport triton.language as tl\n@triton.jit\n"

/* out = x + step, in blocks. */
#define ADD_SOURCE                                               \
    PREAMBLE "def add(out, x, n, step, B: tl.constexpr = 16):\n" \
             "    tl.static_assert(B <= 256, 'too wide')\n"      \
             "    i = tl.program_id(0) * B + tl.arange(0, B)\n"  \
             "    tl.store(out + i, tl.load(x + i, i < n) + step, i < n)\n"

#define INTEGER(number) ((tilec_value){.kind = TILEC_VALUE_INT, .as.integer = (number)})
#define NAMED(text, number) ((tilec_value){.name = (text), .kind = TILEC_VALUE_INT, .as.integer = (number)})

#define CALL(...)                                                                               \
    ((tilec_call){.struct_size = sizeof(tilec_call),                                            \
                  .arguments = (tilec_value[]){__VA_ARGS__},                                    \
                  .argument_count = sizeof((tilec_value[]){__VA_ARGS__}) / sizeof(tilec_value), \
                  .grid = {1, 1, 1}})

static inline tilec_value integers(int32_t *data, size_t count)
{
    return (tilec_value){.kind = TILEC_VALUE_TENSOR,
                         .dtype = TILEC_INT32,
                         .device = {TILEC_DEVICE_CPU},
                         .as.tensor = {.data = data, .size = count * sizeof *data}};
}

static inline tilec_value flagged(tilec_value value, int flags)
{
    value.flags |= (uint16_t)flags;
    return value;
}

static inline void destroy_kernel(void *kernel)
{
    tilec_kernel_destroy(kernel);
}

static inline tilec_kernel *load_kernel(Context *context, const char *source)
{
    tilec_kernel *kernel;
    ENSURE(context, tilec_kernel_load("test.py", source, NULL, &kernel, NULL) == TILEC_OK);
    context_defer(context, destroy_kernel, kernel);
    return kernel;
}

/* Whether the list ends in an entry with this status and these words. Frees it. */
static inline bool says(tilec_report **report, tilec_status status, const char *words)
{
    const tilec_report *last = *report;
    while (last != NULL && last->next != NULL)
        last = last->next;
    bool matches = last != NULL && last->status == status && strstr(last->text, words) != NULL;
    if (!matches)
        fprintf(stderr, "the report was: %s\n", last ? last->text : "empty");
    tilec_report_free(*report);
    *report = NULL;
    return matches;
}

/* Runs a test in a process of its own, and returns whether it passed. */
static inline bool passes_in_child(void (*test)(Context *))
{
    fflush(NULL);
    pid_t child = fork();
    if (child == 0) {
        alarm(60);
        check_tally.failed = 0;
        check_run(test, "child");
        _exit(check_tally.failed);
    }
    int outcome = -1;
    waitpid(child, &outcome, 0);
    return outcome == 0;
}

static char test_cache[] = "/tmp/tilec-test-XXXXXX";

static inline void begin_api_tests(void)
{
    static const char *const settings[] = {"TILEC_BACKEND", "TILEC_CPU", "TILEC_GPU", "TILEC_TUNE",
                                           "TILEC_CACHE_MIB"};
    for (int i = 0; i < COUNT_OF(settings); i++)
        unsetenv(settings[i]);
    setenv("TILEC_CACHE_DIR", mkdtemp(test_cache), true);
}

static inline int end_api_tests(void)
{
    char path[sizeof test_cache + 64];
    tilec_cache_clear(NULL);
    int length = snprintf(path, sizeof path, "%s/user-%d/written", test_cache, (int)geteuid());
    unlink(path);
    path[(size_t)length - strlen("/written")] = '\0';
    rmdir(path);
    rmdir(test_cache);
    return check_summary();
}

#endif
