/* `tilec bench`: a kernel's time, and how near that comes to what the machine does on two ideal kernels. */
#include "job.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    PAGE_BYTES = 4096,
    COPY_BYTES = 256 << 20,
    COPY_BLOCK = 1024,
    PRODUCT_SIDE = 128,
    PRODUCT_DEPTH = 64,
    PRODUCTS_PER_PROCESSOR = 8
};

static const char ceiling_source[] =
    "import triton\n"
    "import triton.language as tl\n"
    "@triton.jit\n"
    "def copy(out, x, BLOCK: tl.constexpr):\n"
    "    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)\n"
    "    tl.store(out + at, tl.load(x + at))\n"
    "@triton.jit\n"
    "def product(out, x, steps, SIDE: tl.constexpr, DEPTH: tl.constexpr):\n"
    "    side, depth = tl.arange(0, SIDE), tl.arange(0, DEPTH)\n"
    "    left = x + side[:, None] * DEPTH + depth[None, :]\n"
    "    right = x + depth[:, None] * SIDE + side[None, :]\n"
    "    total = tl.dot(tl.load(left), tl.load(right))\n"
    "    for step in range(1, steps):\n"
    "        a, b = tl.load(left + step * 128), tl.load(right + step * 128)\n"
    "        total = tl.dot(a, b, total)\n"
    "    tl.store(out + tl.program_id(0) * SIDE + side, tl.sum(total, 1))\n";

typedef struct Bench {
    const tilec_device_info *device;
    bool is_json;
    double bytes, flops;                 /* of one launch */
    double bytes_ceiling, flops_ceiling; /* in a second */
    int row_count;
} Bench;

static tilec_value integer(int64_t value)
{
    return (tilec_value){.kind = TILEC_VALUE_INT, .as.integer = value};
}

static tilec_value blank_tensor(tilec_dtype dtype, size_t size)
{
    return (tilec_value){
        .kind = TILEC_VALUE_TENSOR, .dtype = (uint8_t)dtype, .as.tensor = {reserve(size, 1), size}};
}

/* Pages of zeros that were never written are all one page, which is far too quick to read. */
static void touch_pages(const tilec_value *values, size_t count)
{
    for (const tilec_value *value = values; value < values + count; value++) {
        if (has_items(value))
            touch_pages(value->as.tuple.items, value->as.tuple.count);
        for (size_t at = 0; value->kind == TILEC_VALUE_TENSOR && at < value->as.tensor.size; at += PAGE_BYTES)
            ((volatile char *)value->as.tensor.data)[at] |= 0;
    }
}

static void place_tensors(tilec_value *values, size_t count, tilec_device device)
{
    if (device.kind == TILEC_DEVICE_CUDA)
        move_to_gpu(values, count, device);
    else
        touch_pages(values, count);
}

static void keep_seconds(void *seconds, const tilec_measurement *measurement)
{
    *(double *)seconds = measurement->seconds;
}

static double time_ideal_kernel(const char *name, const tilec_call *model, tilec_value *values, size_t count,
                                int64_t programs)
{
    place_tensors(values, count, model->device);
    tilec_call call = {sizeof call,
                       values,
                       count,
                       {programs, 1, 1},
                       .device = model->device,
                       .num_warps = 8,
                       .target = model->target};
    tilec_kernel *kernel;
    tilec_report *report;
    double seconds = INFINITY;
    settle(tilec_kernel_load("<ceiling>", ceiling_source, name, &kernel, &report), &report);
    settle(tilec_measure(kernel, &call, keep_seconds, &seconds, &report), &report);
    tilec_kernel_destroy(kernel);
    return seconds;
}

static double copy_ceiling(const tilec_call *model)
{
    tilec_value values[] = {blank_tensor(TILEC_INT32, COPY_BYTES), blank_tensor(TILEC_INT32, COPY_BYTES),
                            integer(COPY_BLOCK)};
    return 2.0 * COPY_BYTES / time_ideal_kernel("copy", model, values, 3, COPY_BYTES / 4 / COPY_BLOCK);
}

/* In the narrowest type of float among the kernel's tensors. */
static double product_ceiling(const tilec_call *model, int processors)
{
    tilec_dtype dtype = TILEC_FLOAT32;
    for (const tilec_value *value = model->arguments; value < model->arguments + model->argument_count;
         value++)
        if (value->kind == TILEC_VALUE_TENSOR && value->dtype >= TILEC_FLOAT16 &&
            element_type_of(value->dtype)->size < element_type_of(dtype)->size)
            dtype = value->dtype;
    int64_t programs = (int64_t)processors * PRODUCTS_PER_PROCESSOR, steps = 128;
    tilec_value values[] = {blank_tensor(TILEC_FLOAT32, (size_t)programs * PRODUCT_SIDE * sizeof(float)),
                            blank_tensor(dtype, 1 << 20), integer(steps), integer(PRODUCT_SIDE),
                            integer(PRODUCT_DEPTH)};
    return 2.0 * PRODUCT_SIDE * PRODUCT_SIDE * PRODUCT_DEPTH * (double)(steps * programs) /
           time_ideal_kernel("product", model, values, 5, programs);
}

/* The call's named integers reach the expression as the defaults of a lambda. */
static double evaluate_count(const tilec_call *call, const char *expression)
{
    char *text, *answer;
    size_t size;
    FILE *stream = open_memstream(&text, &size);
    if (stream == NULL)
        quit(EXIT_ENVIRONMENT, "out of memory");
    fputs("(lambda ", stream);
    for (const tilec_value *value = call->arguments; value < call->arguments + call->argument_count; value++)
        if (value->name != NULL && value->kind == TILEC_VALUE_INT)
            fprintf(stream, "%s=%" PRId64 ", ", value->name, value->as.integer);
    fprintf(stream, ": float(%s))()", expression);
    fclose(stream);
    tilec_report *report;
    settle(tilec_evaluate(text, &answer, &report), &report);
    double count = strtod(answer, NULL);
    free(text);
    tilec_free(answer);
    return count;
}

static double tensor_bytes(const tilec_value *values, size_t count)
{
    double total = 0;
    for (const tilec_value *value = values; value < values + count; value++)
        total += value->kind == TILEC_VALUE_TENSOR ? (double)value->as.tensor.size
                 : has_items(value) ? tensor_bytes(value->as.tuple.items, value->as.tuple.count)
                                    : 0;
    return total;
}

static void show_heading(const Bench *bench)
{
    const tilec_device_info *device = bench->device;
    if (bench->is_json) {
        fputs("{\"device\": ", stdout);
        print_json_string(device->name);
        printf(", \"target\": \"%s\", \"bytes\": %.0f, \"bytes_ceiling\": %.0f, ", device->target,
               bench->bytes, bench->bytes_ceiling);
        if (bench->flops > 0)
            printf("\"flops\": %.0f, \"flops_ceiling\": %.0f, ", bench->flops, bench->flops_ceiling);
        fputs("\"configurations\": [", stdout);
        return;
    }
    printf("%s: a copy moves %.1f GB/s", device->name, bench->bytes_ceiling / 1e9);
    if (bench->flops > 0)
        printf(", and a product does %.1f GFLOP/s", bench->flops_ceiling / 1e9);
    printf("\n%10s%10s%6s%s  configuration\n", "us", "GB/s", "", bench->flops > 0 ? "   GFLOP/s      " : "");
}

static void show_row(void *state, const tilec_measurement *row)
{
    Bench *bench = state;
    if (bench->row_count++ == 0)
        show_heading(bench);
    if (bench->is_json) {
        printf("%s{\"configuration\": ", bench->row_count > 1 ? ", " : "");
        print_json_string(row->configuration);
        if (row->variant != NULL)
            printf(", \"seconds\": %.9g, \"registers\": %d, \"shared_bytes\": %d", row->seconds,
                   row->variant->registers, row->variant->shared_bytes);
        putchar('}');
        return;
    }
    if (row->variant == NULL) {
        printf("%10s%*s  %s\n", "fails", bench->flops > 0 ? 32 : 16, "", row->configuration);
        return;
    }
    printf("%10.1f%10.1f%5.0f%%", row->seconds * 1e6, bench->bytes / row->seconds / 1e9,
           100 * bench->bytes / row->seconds / bench->bytes_ceiling);
    if (bench->flops > 0)
        printf("%10.1f%5.0f%%", bench->flops / row->seconds / 1e9,
               100 * bench->flops / row->seconds / bench->flops_ceiling);
    printf("  %s\n", row->configuration);
}

void bench_command(const Options *options)
{
    Job job = prepare_job(options);
    if (options->grid == NULL && !tilec_kernel_definition(job.kernel)->is_tensorir)
        quit(EXIT_USAGE, "say how many programs to run, as in --grid 'cdiv(n,BLOCK)'");
    Bench bench = {.is_json = options->json != NULL,
                   .bytes = options->bytes ? evaluate_count(&job.call, options->bytes)
                                           : tensor_bytes(job.arguments, job.call.argument_count),
                   .flops = options->flops ? evaluate_count(&job.call, options->flops) : 0};
    place_tensors(job.arguments, job.call.argument_count, job.call.device);

    tilec_device_info device = {.struct_size = sizeof device};
    tilec_report *report;
    settle(tilec_device_query(job.call.device, &device, &report), &report);
    const char *target = job.call.target ? job.call.target : device.target;
    if (strcmp(target, "interp") == 0 || strncmp(target, "sim", 3) == 0)
        quit(EXIT_USAGE, "the times of %s say nothing about the machine", target);
    bench.bytes_ceiling = copy_ceiling(&job.call);
    bench.flops_ceiling = bench.flops > 0 ? product_ceiling(&job.call, device.processors) : 0;
    bench.device = &device;
    settle(tilec_measure(job.kernel, &job.call, show_row, &bench, &report), &report);
    fputs(bench.is_json ? "]}\n" : "", stdout);
    tilec_kernel_destroy(job.kernel);
}
