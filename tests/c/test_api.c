/* The public API, as a C program uses it. */
#include "api_support.h"

#include <stdalign.h>

static void test_a_launch_gives_the_result(Context *context)
{
    tilec_kernel *kernel = load_kernel(context, ADD_SOURCE);
    int32_t x[40], out[41] = {[40] = -1};
    for (int i = 0; i < 40; i++)
        x[i] = 3 * i;
    tilec_call call = CALL(integers(out, 40), integers(x, 40), NAMED("step", 5), NAMED("n", 40));
    call.grid_text = "cdiv(x.size, B)";
    const tilec_variant *variant;
    tilec_report *report;
    CHECK(tilec_launch(kernel, &call, &variant, &report) == TILEC_OK && report == NULL);
    for (int i = 0; i < 40; i++)
        CHECK(out[i] == (3 * i) + 5);
    CHECK(out[40] == -1);
    CHECK(variant->writes[0] && !variant->writes[1] && variant->num_warps == 4);
}

static void test_a_dlpack_tensor_with_a_negative_stride(Context *context)
{
    int32_t memory[12] = {0};
    const struct {
        void *data;
        int32_t device_type, device_index, rank;
        uint8_t code, bits;
        uint16_t lanes;
        const int64_t *shape, *strides;
        uint64_t byte_offset;
    } flipped = {memory, 1, 0, 2, 0, 32, 1, (int64_t[]){3, 2}, (int64_t[]){-4, 1}, 32};
    tilec_value x = {0};
    tilec_value_from_dlpack(&flipped, &x);
    CHECK(x.as.tensor.data == memory + 8 && x.as.tensor.size == 8 && x.as.tensor.size_before == 32);
    CHECK(tilec_launch(load_kernel(context, ADD_SOURCE), &CALL(x, x, INTEGER(2), INTEGER(9)), NULL, NULL) ==
          TILEC_OK);
    CHECK(memory[8] == 9 && memory[9] == 9 && memory[10] == 0);
}

static size_t variant_of(tilec_kernel *kernel, tilec_call call)
{
    const tilec_variant *variant = NULL;
    call.target = "interp";
    return tilec_compile(kernel, &call, &variant, NULL) == TILEC_OK ? variant->index : SIZE_MAX;
}

static void test_only_facts_make_variants(Context *context)
{
    tilec_kernel *kernel = load_kernel(context, ADD_SOURCE);
    alignas(16) int32_t memory[64];
    tilec_value low = integers(memory, 16), high = integers(memory + 16, 16), odd = integers(memory + 33, 16);
    CHECK(variant_of(kernel, CALL(low, high, INTEGER(7), INTEGER(3))) == 0);
    CHECK(variant_of(kernel, CALL(high, low, INTEGER(9), INTEGER(4), INTEGER(16))) == 0);
    CHECK(variant_of(kernel, CALL(low, high, INTEGER(32), INTEGER(3))) == 1);
    CHECK(variant_of(kernel, CALL(low, high, INTEGER(1), INTEGER(3))) == 2);
    CHECK(variant_of(kernel, CALL(low, high, INTEGER(-7), INTEGER(3))) == 3);
    CHECK(variant_of(kernel, CALL(low, high, INTEGER((int64_t)1 << 40 | 7), INTEGER(3))) == 4);
    CHECK(variant_of(kernel, CALL(low, odd, INTEGER(7), INTEGER(3))) == 5);
    CHECK(variant_of(kernel, CALL(low, low, INTEGER(7), INTEGER(3))) == 6);
    CHECK(variant_of(kernel, CALL(low, integers(memory + 12, 16), INTEGER(7), INTEGER(3))) == 6);
    CHECK(variant_of(kernel, CALL(low, high, INTEGER(7), INTEGER(3), INTEGER(32))) == 7);
    for (int n = -16; n <= 16; n++)
        CHECK(variant_of(kernel, CALL(low, high, flagged(INTEGER(n), TILEC_NO_SPECIALIZE), INTEGER(3))) == 3);
}

static void test_many_variants_are_all_found_again(Context *context)
{
    tilec_kernel *kernel = load_kernel(context, PREAMBLE "def idle(C: tl.constexpr):\n    pass\n");
    for (int pass = 0; pass < 2; pass++)
        for (int i = 0; i < 100; i++)
            CHECK(variant_of(kernel, CALL(INTEGER(i))) == (size_t)i);
}

static bool is_refused(tilec_kernel *kernel, tilec_call call, tilec_status status, const char *words)
{
    tilec_report *report;
    return tilec_launch(kernel, &call, NULL, &report) == status && says(&report, status, words);
}

static void test_wrong_arguments_name_the_parameter(Context *context)
{
    const tilec_status wrong = TILEC_ERROR_ARGUMENT;
    tilec_kernel *kernel = load_kernel(context, ADD_SOURCE);
    int32_t memory[16] = {0};
    tilec_value x = integers(memory, 16), one = INTEGER(1), on_gpu = x, narrow = INTEGER(300);
    on_gpu.device = (tilec_device){TILEC_DEVICE_CUDA, 1};
    narrow.dtype = TILEC_INT8;
    CHECK(is_refused(kernel, CALL(x, x, one, one, one, one), wrong, "takes 5 arguments, but was given 6"));
    CHECK(is_refused(kernel, CALL(x, x, one), wrong, "'step'"));
    CHECK(is_refused(kernel, CALL(x, x, one, NAMED("n", 2)), wrong, "'n' of add is given twice"));
    CHECK(is_refused(kernel, CALL(x, x, one, NAMED("stp", 2)), wrong, "no parameter 'stp'"));
    CHECK(is_refused(kernel, CALL(x, x, NAMED("n", 2), one), wrong, "no name follows"));
    CHECK(is_refused(kernel, CALL(x, x, one, one, x), wrong, "'B' of add is a tensor"));
    CHECK(is_refused(kernel, CALL(x, on_gpu, one, one), wrong,
                     "'x' of add is on cuda:1, but 'out' is on the CPU"));
    CHECK(is_refused(kernel, CALL(x, x, narrow, one), wrong, "'n' of add does not fit in int8"));
    CHECK(
        is_refused(kernel, CALL(x, x, one, (tilec_value){.kind = 99}), wrong, "'step' of add is not a kind"));
    CHECK(is_refused(kernel, CALL(flagged(x, TILEC_READ_ONLY), x, one, one), wrong,
                     "'out', which is read-only"));
    CHECK(is_refused(kernel, (tilec_call){0}, wrong, "struct_size"));

    tilec_call call = CALL(x, x, one, one);
    call.grid[1] = -1;
    CHECK(is_refused(kernel, call, wrong, "the grid of add is (1, -1, 1)"));
    call.grid_text = "n / 2";
    CHECK(is_refused(kernel, call, wrong, "must give one, two or three integers"));
    call.grid_text = "1";
    call.target = "z80";
    CHECK(is_refused(kernel, call, wrong, "'z80' is not a target"));
    call.num_warps = 3;
    CHECK(is_refused(kernel, call, wrong, "num_warps"));
}

static void test_an_error_has_its_place(Context *context)
{
    tilec_kernel *kernel = load_kernel(context, ADD_SOURCE);
    int32_t memory[16];
    tilec_call call = CALL(integers(memory, 16), integers(memory, 16), INTEGER(0), INTEGER(0), INTEGER(512));
    tilec_report *report;
    CHECK(tilec_compile(kernel, &call, NULL, &report) == TILEC_ERROR_STATIC_ASSERT);
    CHECK(strcmp(report->path, "test.py") == 0 && report->line == 5 && report->column == 5);
    CHECK(says(&report, TILEC_ERROR_STATIC_ASSERT, "too wide"));
    CHECK(tilec_kernel_load("/no/such.py", NULL, NULL, &kernel, &report) == TILEC_ERROR_ARGUMENT &&
          kernel == NULL);
    CHECK(says(&report, TILEC_ERROR_ARGUMENT, "cannot read /no/such.py"));
}

/* A caller need not clear the list that it passes. */
static void test_success_leaves_no_report(Context *context)
{
    static const char source[] =
        "from tvm.script import tir as T\n@T.prim_func\ndef f(a: T.Buffer((1,), 'int32')):\n    a[0] = 1\n";
    static tilec_report stale;
    tilec_report *reports[] = {&stale, &stale, &stale, &stale};
    tilec_tensorir *function;
    char *texts[3];
    ENSURE(context, tilec_tensorir_read(NULL, source, NULL, NULL, &function, &reports[0]) == TILEC_OK);
    CHECK(tilec_tensorir_print(function, &texts[0], &reports[1]) == TILEC_OK);
    CHECK(tilec_evaluate("6 * 7", &texts[1], &reports[2]) == TILEC_OK && strcmp(texts[1], "42") == 0);
    CHECK(tilec_tuning_export(&texts[2], &reports[3]) == TILEC_OK);
    for (int i = 0; i < COUNT_OF(reports); i++)
        CHECK(reports[i] == NULL);
    for (int i = 0; i < COUNT_OF(texts); i++)
        tilec_free(texts[i]);
    tilec_tensorir_destroy(function);
}

static void test_static_print_is_a_report(Context *context)
{
    tilec_kernel *kernel =
        load_kernel(context, PREAMBLE "def show(C: tl.constexpr):\n    tl.static_print('C is', C)\n");
    tilec_call call = CALL(INTEGER(12));
    call.target = "interp";
    tilec_report *report;
    CHECK(tilec_compile(kernel, &call, NULL, &report) == TILEC_OK && report->is_output);
    CHECK(says(&report, TILEC_OK, "C is 12"));
}

/* A caller built against a later header has a longer struct, and one built against an earlier a shorter. */
static void test_structs_may_have_other_sizes(Context *context)
{
    tilec_kernel *kernel = load_kernel(context, ADD_SOURCE);
    int32_t x[1] = {1};
    struct {
        tilec_call call;
        int64_t later_field;
    } longer = {CALL(integers(x, 1), integers(x, 1), INTEGER(1), INTEGER(2))};
    longer.call.struct_size = sizeof longer;
    longer.call.target = "interp";
    CHECK(tilec_launch(kernel, &longer.call, NULL, NULL) == TILEC_OK && x[0] == 3);

    tilec_device_info shorter = {.struct_size = offsetof(tilec_device_info, processors), .processors = -5};
    CHECK(tilec_device_query((tilec_device){TILEC_DEVICE_CPU}, &shorter, NULL) == TILEC_OK);
    CHECK(shorter.target[0] != '\0' && shorter.processors == -5);
}

static void test_a_variant_emits_what_its_call_does(Context *context)
{
    tilec_kernel *kernel = load_kernel(context, ADD_SOURCE);
    int32_t x[16];
    tilec_call call = CALL(integers(x, 16), integers(x, 16), INTEGER(1), INTEGER(2));
    call.target = "sim_80";
    const tilec_variant *variant;
    char *direct, *later;
    CHECK(tilec_compile(kernel, &call, &variant, NULL) == TILEC_OK);
    CHECK(tilec_emit(kernel, &call, TILEC_FORMAT_PTX, &direct, NULL) == TILEC_OK);
    memset((void *)call.arguments, 0, call.argument_count * sizeof *call.arguments);
    CHECK(tilec_variant_emit(variant, TILEC_FORMAT_PTX, &later, NULL) == TILEC_OK);
    CHECK(direct && later && strstr(direct, ".target sm_80") != NULL && strcmp(direct, later) == 0);
    tilec_free(direct);
    tilec_free(later);
}

int main(void)
{
    begin_api_tests();
    RUN(test_a_launch_gives_the_result);
    RUN(test_a_dlpack_tensor_with_a_negative_stride);
    RUN(test_only_facts_make_variants);
    RUN(test_many_variants_are_all_found_again);
    RUN(test_wrong_arguments_name_the_parameter);
    RUN(test_an_error_has_its_place);
    RUN(test_success_leaves_no_report);
    RUN(test_static_print_is_a_report);
    RUN(test_structs_may_have_other_sizes);
    RUN(test_a_variant_emits_what_its_call_does);
    return end_api_tests();
}
