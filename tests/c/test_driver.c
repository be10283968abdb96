/* What the runtime asks of NVIDIA's driver, against a mock of it. The driver is opened once for a process, so
 * each test has a process of its own. */
#include "api_support.h"
#include "base/text.h"
#include "mock/driver.h"
#include "runtime/cuda_scratch.h"
#include "runtime/toolchain.h"

#include <dlfcn.h>
#include <stdalign.h>

static alignas(16) int32_t memory[4096];

static tilec_value on_gpu(int device)
{
    tilec_value tensor = integers(memory, COUNT_OF(memory));
    tensor.device = (tilec_device){TILEC_DEVICE_CUDA, (int16_t)device};
    return tensor;
}

static tilec_status launch_on(tilec_kernel *kernel, int device, tilec_report **report)
{
    tilec_call call = CALL(on_gpu(device), on_gpu(device), INTEGER(100), INTEGER(-3), INTEGER(64));
    call.grid[0] = 2;
    call.stream = memory;
    call.num_warps = 2;
    return tilec_launch(kernel, &call, NULL, report);
}

static bool fails_with(Context *context, tilec_status status, const char *words)
{
    tilec_report *report;
    return launch_on(load_kernel(context, ADD_SOURCE), 0, &report) == status && says(&report, status, words);
}

static void test_a_launch_reaches_the_callers_stream(Context *context)
{
    CHECK(launch_on(load_kernel(context, ADD_SOURCE), 0, NULL) == TILEC_OK);
    CHECK(mock.launches == 1 && mock.config.stream == memory && strcmp(mock.target, "sm_90a") == 0);
    CHECK(mock.config.grid[0] == 2 && mock.config.grid[1] == 1 && mock.config.block[0] == 64);
    CHECK(mock.arguments[0] == (uint32_t)(uintptr_t)memory && mock.arguments[2] == 100 &&
          mock.arguments[3] == -3U);
}

static void test_each_device_has_a_module_and_the_current_one_stays(Context *context)
{
    tilec_kernel *kernel;
    void *own, *after;
    ENSURE(context, tilec_kernel_load(NULL, ADD_SOURCE, NULL, &kernel, NULL) == TILEC_OK);
    cuDevicePrimaryCtxRetain(&own, 1);
    cuCtxPushCurrent_v2(own);
    CHECK(launch_on(kernel, 0, NULL) == TILEC_OK && mock.launch_device == 0);
    CHECK(launch_on(kernel, -1, NULL) == TILEC_OK && mock.launch_device == 1);
    CHECK(launch_on(kernel, 1, NULL) == TILEC_OK && mock.modules == 2);
    tilec_kernel_destroy(kernel);
    CHECK(cuCtxGetCurrent(&after) == CUDA_OK && after == own && mock.modules == 0);
}

static void test_an_old_driver(Context *context)
{
    mock.version = 11080;
    CHECK(fails_with(context, TILEC_ERROR_ENVIRONMENT, "is for CUDA 11.8, but tilec needs 12.0"));
}

static void test_no_gpu(Context *context)
{
    mock.device_count = 0;
    CHECK(fails_with(context, TILEC_ERROR_ENVIRONMENT, "finds no GPU"));
}

static void test_an_old_gpu(Context *context)
{
    mock.capability = 75;
    CHECK(fails_with(context, TILEC_ERROR_UNSUPPORTED, "Mock GPU is sm_75, but tilec needs sm_80"));
}

static void test_a_gpu_after_hopper_gets_portable_code(Context *context)
{
    mock.capability = 120;
    CHECK(launch_on(load_kernel(context, ADD_SOURCE), 0, NULL) == TILEC_OK &&
          strcmp(mock.target, "sm_89") == 0);
    setenv("TILEC_GPU", "sm_80", true);
    CHECK(launch_on(load_kernel(context, ADD_SOURCE), 0, NULL) == TILEC_OK &&
          strcmp(mock.target, "sm_80") == 0);
    setenv("TILEC_GPU", "sm_90", true);
    CHECK(fails_with(context, TILEC_ERROR_ENVIRONMENT, "cannot run sm_90 code"));
}

static void test_the_drivers_failures_are_reported(Context *context)
{
    tilec_report *report;
    mock.assembly_result = CUDA_UNSUPPORTED_PTX_VERSION;
    CHECK(fails_with(context, TILEC_ERROR_ENVIRONMENT, "driver is too old"));
    mock.assembly_result = 218;
    strcpy(mock.assembly_errors, "Register allocation failed");
    CHECK(fails_with(context, TILEC_ERROR_RESOURCES, "refused add: Register allocation failed") &&
          mock.modules == 0);
    mock.assembly_result = CUDA_OK;
    mock.launch_result = CUDA_OUT_OF_RESOURCES;
    CHECK(fails_with(context, TILEC_ERROR_RESOURCES, "could not launch the kernel: the mock says no"));
    CHECK(launch_on(load_kernel(context, ADD_SOURCE), 2, &report) == TILEC_ERROR_ARGUMENT);
    CHECK(says(&report, TILEC_ERROR_ARGUMENT, "there is no GPU cuda:2"));
}

static tilec_status tune(tilec_kernel *kernel, size_t *best, tilec_report **report)
{
    tilec_value x = flagged(on_gpu(1), TILEC_TUNE_RESTORE);
    tilec_call calls[] = {CALL(x, x, INTEGER(4096), INTEGER(2), INTEGER(32)),
                          CALL(x, x, INTEGER(4096), INTEGER(2), INTEGER(256)),
                          CALL(x, x, INTEGER(4096), INTEGER(2), INTEGER(128))};
    calls[0].grid_text = calls[1].grid_text = calls[2].grid_text = "cdiv(n, B)";
    tilec_tuning tuning = {.struct_size = sizeof tuning,
                           .candidates = (const tilec_call *[]){&calls[0], &calls[1], &calls[2]},
                           .candidate_count = 3};
    return tilec_tune(kernel, &tuning, best, report);
}

static void test_the_quickest_candidate_wins_and_losers_leave_early(Context *context)
{
    size_t best;
    void *after;
    CHECK(tune(load_kernel(context, ADD_SOURCE), &best, NULL) == TILEC_OK && best == 1);
    CHECK(mock.modules == 3 && mock.launches <= 8 && mock.launch_device == 1 && mock.allocations == 0);
    CHECK(cuCtxGetCurrent(&after) == CUDA_OK && after == NULL);
}

static void test_a_capture_survives_compiling_and_tuning(Context *context)
{
    tilec_kernel *kernel = load_kernel(context, ADD_SOURCE);
    tilec_report *report;
    size_t best;
    mock.is_capturing = true;
    CHECK(launch_on(kernel, 0, NULL) == TILEC_OK);
    CHECK(tune(kernel, &best, &report) == TILEC_OK && best == 0 &&
          says(&report, TILEC_OK, "cannot be tuned"));
    CHECK(mock.launches == 1 && mock.unsafe_calls == 0);
}

static void test_the_interpreter_works_on_copies(Context *context)
{
    tilec_value later = on_gpu(0);
    later.as.tensor.data = memory + 1;
    later.as.tensor.size -= sizeof *memory;
    tilec_call call = CALL(later, on_gpu(0), INTEGER(4), INTEGER(10), INTEGER(2));
    call.grid[0] = 2;
    call.target = "interp";
    CHECK(tilec_launch(load_kernel(context, ADD_SOURCE), &call, NULL, NULL) == TILEC_OK &&
          mock.launches == 0);
    CHECK(memcmp(memory, (int32_t[]){0, 10, 10, 20, 10, 0}, 6 * sizeof *memory) == 0);

    tilec_kernel *telling =
        load_kernel(context, PREAMBLE "def tell(out):\n    tl.store(out, out.to(tl.int64))\n");
    tilec_report *report;
    call.argument_count = 1;
    CHECK(tilec_launch(telling, &call, NULL, &report) == TILEC_ERROR_UNSUPPORTED);
    CHECK(says(&report, TILEC_ERROR_UNSUPPORTED, "uses addresses as data"));
}

static CudaPointer borrow_scratch(const CudaScope *scope, void *stream, size_t size)
{
    Scratch *scratch = NULL;
    CHECK(scratch_take(scope->identity, stream, size, &scratch) == CUDA_OK && scratch->size >= size);
    CudaPointer address = scratch->memory;
    scratch_give_back(scratch);
    return address;
}

static void test_scratch_belongs_to_a_stream_or_a_graph(Context *context)
{
    CudaScope scope;
    ENSURE(context, cuda_enter(0, &scope, NULL) == TILEC_OK);
    CudaPointer own = borrow_scratch(&scope, memory, 100);
    CHECK(borrow_scratch(&scope, memory + 1, 100) != own && borrow_scratch(&scope, memory, 2000) == own);
    mock.is_capturing = true;
    CudaPointer captured = borrow_scratch(&scope, memory, 100);
    CHECK(captured != own && borrow_scratch(&scope, memory, 50) == captured && mock.allocations == 3);
    mock.destroy_graph_state(mock.graph_state);
    mock.capture++;
    CHECK(borrow_scratch(&scope, memory, 50) != captured && mock.unsafe_calls == 0);
    mock.is_capturing = false;
    mock.destroy_graph_state(mock.graph_state);
    borrow_scratch(&scope, memory, 8 << 20);
    CHECK(mock.allocations == 2);
    for (int stream = 0; stream < 100; stream++)
        borrow_scratch(&scope, memory + stream, 100);
    CHECK(mock.allocations < 40);
}

typedef struct BuiltRun {
    void *scratch;
    size_t scratch_size;
    void *unused[4];
} BuiltRun;

typedef int BuiltFunction(const BuiltRun *run, void *out, void *x, int32_t rows, int32_t columns);

static BuiltFunction *build_and_load(Context *context, tilec_kernel *kernel, const tilec_call *call)
{
    tilec_build_entry entry = {sizeof entry, "built", kernel, call};
    tilec_build_request request = {sizeof request,           "built", &(const tilec_build_entry *){&entry}, 1,
                                   &(const char *){"sm_90"}, 1};
    char *source, *header;
    ENSURE(context, tilec_build(&request, &source, &header, NULL) == TILEC_OK);
    const char *whole =
        string_printf(context, "%s%s", header, strstr(source, "\"built.h\"") + strlen("\"built.h\""));
    tilec_free(source);
    tilec_free(header);
    return (BuiltFunction *)dlsym(toolchain_load(context, whole,
                                                 (const char *[]){"-Wall", "-Wextra", "-Werror", NULL},
                                                 (const char *[]){NULL}),
                                  "built");
}

/* The plan as C must ask of the driver just what the plan does when the runtime evaluates it. */
static void compare_with_built(Context *context, const char *source, const char *grid, int rows, int columns)
{
    tilec_kernel *kernel = load_kernel(context, source);
    tilec_value out = on_gpu(0), x = on_gpu(0);
    out.as.tensor.size = 16;
    x.as.tensor.data = memory + 16;
    tilec_call call = CALL(out, x, INTEGER(rows), INTEGER(columns));
    call.grid_text = grid;
    mock.digest = 0;
    CHECK(tilec_launch(kernel, &call, NULL, NULL) == TILEC_OK);
    uint64_t launched = mock.digest;

    CudaScope scope;
    ENSURE(context, cuda_enter(0, &scope, NULL) == TILEC_OK);
    mock.digest = 0;
    BuiltRun with_same_scratch = {mock.last_allocation, SIZE_MAX};
    CHECK(build_and_load(context, kernel, &call)(&with_same_scratch, memory, memory + 16, rows, columns) ==
          0);
    CHECK(mock.digest == launched);
}

static void test_a_built_function_splits_a_sum_as_a_launch_does(Context *context)
{
    compare_with_built(context,
                       PREAMBLE "def total(out, x, rows, columns):\n"
                                "    at = tl.program_id(0) * 64 + tl.arange(0, 64)\n"
                                "    sums = tl.zeros((16, 64), tl.int32)\n"
                                "    for start in range(0, rows, 16):\n"
                                "        row = start + tl.arange(0, 16)[:, None]\n"
                                "        sums += tl.load(x + row * columns + at, row < rows)\n"
                                "    tl.store(out + at, tl.sum(sums, 0))\n",
                       "columns // 64", 1 << 20, 128);
    CHECK(mock.allocations == 1);
}

static void test_a_built_function_encodes_tensor_maps_as_a_launch_does(Context *context)
{
    compare_with_built(context,
                       PREAMBLE "def square(out, x, rows, columns):\n"
                                "    tiles = tl.make_tensor_descriptor(x.to(tl.pointer_type(tl.float16)), "
                                "[rows, columns], [columns, 1], [64, 64])\n"
                                "    total = tl.zeros((64, 64), tl.float32)\n"
                                "    for k in range(0, columns, 64):\n"
                                "        total = tl.dot(tiles.load([0, k]), tiles.load([64, k]).T, total)\n"
                                "    tl.store(out + tl.arange(0, 64), tl.sum(total, 0))\n",
                       "1", 200, 512);
    CHECK(mock.map_count >= 2);
}

static void run_each_in_a_process(Context *context)
{
    static void (*const tests[])(Context *) = {test_a_launch_reaches_the_callers_stream,
                                               test_each_device_has_a_module_and_the_current_one_stays,
                                               test_an_old_driver,
                                               test_no_gpu,
                                               test_an_old_gpu,
                                               test_a_gpu_after_hopper_gets_portable_code,
                                               test_the_drivers_failures_are_reported,
                                               test_the_quickest_candidate_wins_and_losers_leave_early,
                                               test_a_capture_survives_compiling_and_tuning,
                                               test_the_interpreter_works_on_copies,
                                               test_a_built_function_splits_a_sum_as_a_launch_does,
                                               test_a_built_function_encodes_tensor_maps_as_a_launch_does,
                                               test_scratch_belongs_to_a_stream_or_a_graph};
    (void)context;
    for (int i = 0; i < COUNT_OF(tests); i++)
        CHECK(tilec_cache_clear(NULL) == TILEC_OK && passes_in_child(tests[i]));
}

int main(void)
{
    begin_api_tests();
    RUN(run_each_in_a_process);
    return end_api_tests();
}
