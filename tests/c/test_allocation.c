/* Fails each of the library's allocations in turn, and counts them. The linker sends them all here. */
#include "api_support.h"

#include <stdatomic.h>

static atomic_long allocations, live_blocks, fails_at = -1;

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's own names */
void *__real_malloc(size_t size), *__wrap_malloc(size_t size);
void *__real_calloc(size_t count, size_t size), *__wrap_calloc(size_t count, size_t size);
void *__real_aligned_alloc(size_t alignment, size_t size),
    *__wrap_aligned_alloc(size_t alignment, size_t size);
int __real_posix_memalign(void **block, size_t alignment, size_t size);
int __wrap_posix_memalign(void **block, size_t alignment, size_t size);
void __real_free(void *block), __wrap_free(void *block);

static bool may_allocate(void)
{
    bool may = allocations++ != fails_at;
    live_blocks += may;
    return may;
}

void *__wrap_malloc(size_t size)
{
    return may_allocate() ? __real_malloc(size) : NULL;
}

void *__wrap_calloc(size_t count, size_t size)
{
    return may_allocate() ? __real_calloc(count, size) : NULL;
}

void *__wrap_aligned_alloc(size_t alignment, size_t size)
{
    return may_allocate() ? __real_aligned_alloc(alignment, size) : NULL;
}

int __wrap_posix_memalign(void **block, size_t alignment, size_t size)
{
    return may_allocate() ? __real_posix_memalign(block, alignment, size) : -1;
}

void __wrap_free(void *block)
{
    live_blocks -= block != NULL;
    __real_free(block);
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

static tilec_status tune_and_launch(tilec_kernel *kernel, const char *target, tilec_report **report)
{
    int32_t x[40] = {0};
    tilec_value tensor = flagged(integers(x, 40), TILEC_TUNE_RESTORE);
    tilec_call calls[] = {CALL(tensor, tensor, INTEGER(40), INTEGER(2), INTEGER(16)),
                          CALL(tensor, tensor, INTEGER(40), INTEGER(2), INTEGER(32))};
    calls[0].grid_text = calls[1].grid_text = "cdiv(n, B)";
    calls[0].target = calls[1].target = target;
    tilec_tuning tuning = {.struct_size = sizeof tuning,
                           .candidates = (const tilec_call *[]){&calls[0], &calls[1]},
                           .candidate_count = 2,
                           .identity = "add"};
    size_t best;
    tilec_status status = tilec_tune(kernel, &tuning, &best, report);
    if (status == TILEC_OK)
        status = tilec_launch(kernel, &calls[best], NULL, report);
    for (int i = 0; status == TILEC_OK && i < 40; i++)
        CHECK(x[i] == 2);
    return status;
}

static tilec_status build(tilec_kernel *kernel, const char *target, tilec_report **report)
{
    tilec_call call = CALL(integers(NULL, 0), integers(NULL, 0), INTEGER(40), INTEGER(2), INTEGER(16));
    call.grid_text = "cdiv(n, B)";
    const tilec_build_entry *entry = &(tilec_build_entry){sizeof *entry, NULL, kernel, &call};
    tilec_build_request request = {sizeof request, "built", &entry, 1, &target, 1};
    char *source, *header;
    tilec_status status = tilec_build(&request, &source, &header, report);
    CHECK((status == TILEC_OK) == (source != NULL && header != NULL));
    tilec_free(source);
    tilec_free(header);
    return status;
}

typedef tilec_status Use(tilec_kernel *kernel, const char *target, tilec_report **report);

/* After a failure the same kernel must work, and nothing may stay allocated. */
static void live_through(Use *use, const char *target, long failing)
{
    long live_before = live_blocks;
    tilec_kernel *kernel;
    tilec_report *report;
    allocations = 0;
    fails_at = failing;
    tilec_status status = tilec_kernel_load("test.py", ADD_SOURCE, NULL, &kernel, &report);
    if (status == TILEC_OK)
        status = use(kernel, target, &report);
    fails_at = -1;
    if (status != TILEC_OK) {
        CHECK(status == TILEC_ERROR_MEMORY && says(&report, status, "memory"));
        CHECK(kernel == NULL || use(kernel, target, &report) == TILEC_OK);
    }
    tilec_kernel_destroy(kernel);
    CHECK(failing < 0 || live_blocks == live_before);
}

/* A sanitised build allocates thousands of times as often, so there only some of them fail. */
static void fail_each_allocation(Use *use, const char *target)
{
    live_through(use, target, -1);
    long count = allocations;
    CHECK(count > 10);
    for (long failing = 0; failing < count; failing += count < 400 ? 1 : count / 60)
        live_through(use, target, failing);
}

static void test_any_allocation_may_fail(Context *context)
{
    (void)context;
    fail_each_allocation(tune_and_launch, "interp");
    fail_each_allocation(tune_and_launch, "sim");
    fail_each_allocation(tune_and_launch, "native");
    fail_each_allocation(build, "portable");
    fail_each_allocation(build, "sm_90");
}

static void test_a_million_launches_allocate_nothing(Context *context)
{
    tilec_kernel *kernel = load_kernel(context, ADD_SOURCE);
    int32_t x[1] = {0};
    tilec_call call = CALL(integers(x, 1), integers(x, 1), INTEGER(1), INTEGER(1));
    CHECK(tilec_launch(kernel, &call, NULL, NULL) == TILEC_OK);
    allocations = 0;
    for (int i = 1; i < 1000000; i++)
        tilec_launch(kernel, &call, NULL, NULL);
    CHECK(x[0] == 1000000 && allocations == 0);
}

int main(void)
{
    begin_api_tests();
    setenv("TILEC_TUNE", "again", true);
    setenv("TILEC_THREADS", "1", true); /* a helper would keep the scratch that it allocates */
    RUN(test_any_allocation_may_fail);
    RUN(test_a_million_launches_allocate_nothing);
    return end_api_tests();
}
