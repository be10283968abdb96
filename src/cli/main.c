/* The commands of the `tilec` program. */
#include "job.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static tilec_device parse_device(const char *text)
{
    if (text == NULL || strcmp(text, "cpu") == 0)
        return (tilec_device){.kind = TILEC_DEVICE_CPU};
    if (strcmp(text, "cuda") == 0)
        return (tilec_device){.kind = TILEC_DEVICE_CUDA};
    if (strncmp(text, "cuda:", strlen("cuda:")) != 0)
        quit(EXIT_USAGE, "--device is cpu, cuda or cuda:N, not '%s'", text);
    return (tilec_device){TILEC_DEVICE_CUDA, (int16_t)parse_count("--device cuda:N", text + strlen("cuda:"))};
}

Job prepare_job(const Options *options)
{
    size_t count = options->operands.count - 1;
    Job job = {.arguments = reserve(count, sizeof(tilec_value))};
    job.call = (tilec_call){
        .struct_size = sizeof job.call,
        .arguments = job.arguments,
        .argument_count = count,
        .grid = {1, 1, 1},
        .grid_text = options->grid,
        .device = parse_device(options->device),
        .num_warps = parse_count("--num-warps", options->num_warps),
        .num_stages = parse_count("--num-stages", options->num_stages),
        .num_ctas = parse_count("--num-ctas", options->num_ctas),
        .switches = (options->debug != NULL ? TILEC_TEST_ASSERTIONS : 0) |
                    (options->no_fp_fusion != NULL ? TILEC_NO_FP_FUSION : 0) |
                    (options->reorder_sums != NULL ? TILEC_REORDER_SUMS : 0),
        .target = options->target,
    };
    tilec_report *report;
    tilec_tensorir *scheduled = options->schedule != NULL ? read_tensorir(options) : NULL;
    settle(scheduled != NULL
               ? tilec_tensorir_kernel(scheduled, &job.kernel, &report)
               : tilec_kernel_load(options->operands.items[0], NULL, options->kernel, &job.kernel, &report),
           &report);
    tilec_tensorir_destroy(scheduled);
    for (size_t i = 0; i < count; i++) {
        job.arguments[i] = parse_argument(options->operands.items[i + 1]);
        if (i > 0 && job.arguments[i].name == NULL && job.arguments[i - 1].name != NULL)
            quit(EXIT_USAGE, "'%s' needs a name, since the argument before it has one",
                 options->operands.items[i + 1]);
    }
    return job;
}

/* ---- run ---- */

/* The tensor given for a parameter, by itself or in a descriptor; or NULL. */
static tilec_value *find_tensor(const Job *job, const char *name)
{
    const tilec_definition *definition = tilec_kernel_definition(job->kernel);
    for (size_t i = 0; i < job->call.argument_count; i++) {
        tilec_value *argument = &job->arguments[i];
        const char *its_name = argument->name != NULL            ? argument->name
                               : i < definition->parameter_count ? definition->parameters[i].name
                                                                 : "";
        if (argument->kind == TILEC_VALUE_DESCRIPTOR)
            argument = (tilec_value *)argument->as.tuple.items;
        if (argument->kind == TILEC_VALUE_TENSOR && strcmp(its_name, name) == 0)
            return argument;
    }
    return NULL;
}

static tilec_value *tensor_to_save(const Job *job, const char *request)
{
    const char *equals = strchr(request, '=');
    if (equals == NULL || equals[1] == '\0')
        quit(EXIT_USAGE, "--save needs NAME=FILE, not '%s'", request);
    const char *name = copy_text(request, (size_t)(equals - request));
    tilec_value *tensor = find_tensor(job, name);
    if (tensor == NULL)
        quit(EXIT_USAGE, "cannot save '%s': no tensor was given for a parameter of that name", name);
    return tensor;
}

void move_to_gpu(tilec_value *values, size_t count, tilec_device device)
{
    for (tilec_value *value = values; value < values + count; value++) {
        if (has_items(value))
            move_to_gpu((tilec_value *)value->as.tuple.items, value->as.tuple.count, device);
        if (value->kind != TILEC_VALUE_TENSOR)
            continue;
        void *data;
        size_t size = value->as.tensor.size;
        tilec_report *report;
        settle(tilec_device_allocate(device, size, &data, &report), &report);
        settle(tilec_device_copy(device, NULL, data, value->as.tensor.data, size, &report), &report);
        value->as.tensor.data = data;
        value->device = device;
    }
}

static Array fetch(const tilec_value *tensor)
{
    Array array = array_of(tensor);
    if (tensor->device.kind == TILEC_DEVICE_CUDA) {
        size_t size = array_bytes(&array);
        tilec_report *report;
        array.data = reserve(size, 1);
        settle(tilec_device_copy(tensor->device, NULL, array.data, tensor->as.tensor.data, size, &report),
               &report);
    }
    return array;
}

static void save_tensor(const Job *job, const char *request)
{
    Array array = fetch(tensor_to_save(job, request));
    char header[MAX_NPY_HEADER_BYTES];
    write_file(strchr(request, '=') + 1, header, npy_write_header(&array, header), array.data,
               array_bytes(&array));
}

static void show_outputs(const Job *job, const tilec_variant *variant)
{
    const tilec_definition *definition = tilec_kernel_definition(job->kernel);
    for (size_t i = 0; i < definition->parameter_count; i++) {
        const tilec_value *tensor = find_tensor(job, definition->parameters[i].name);
        if (tensor != NULL && variant->writes[i]) {
            Array array = fetch(tensor);
            show_array(definition->parameters[i].name, &array);
        }
    }
}

static void run(const Options *options)
{
    if (options->check != NULL)
        setenv("TILEC_CHECK", "1", true);
    Job job = prepare_job(options);
    if (options->grid == NULL && !tilec_kernel_definition(job.kernel)->is_tensorir)
        quit(EXIT_USAGE, "say how many programs to run, as in --grid 1 or --grid 'cdiv(n,BLOCK)'");
    for (size_t i = 0; i < options->saves.count; i++)
        tensor_to_save(&job, options->saves.items[i]); /* so that a slip does not cost a long run */
    if (job.call.device.kind == TILEC_DEVICE_CUDA)
        move_to_gpu(job.arguments, job.call.argument_count, job.call.device);

    const tilec_variant *variant = NULL;
    tilec_report *report;
    settle(tilec_launch(job.kernel, &job.call, &variant, &report), &report);
    settle(tilec_device_wait(job.call.device, NULL, &report), &report);
    for (size_t i = 0; i < options->saves.count; i++)
        save_tensor(&job, options->saves.items[i]);
    if (options->saves.count == 0 && variant != NULL)
        show_outputs(&job, variant);
    tilec_kernel_destroy(job.kernel);
}

/* ---- emit, explain and cache ---- */

static tilec_format parse_format(const char *text)
{
    static const char *const names[] = {[TILEC_FORMAT_SOURCE_IR] = "source-ir",
                                        [TILEC_FORMAT_IR] = "ir",
                                        [TILEC_FORMAT_THREAD_IR] = "thread-ir",
                                        [TILEC_FORMAT_C] = "c",
                                        [TILEC_FORMAT_PTX] = "ptx",
                                        [TILEC_FORMAT_LAYOUT_IR] = "layout-ir"};
    for (size_t format = 0; format < sizeof names / sizeof *names; format++)
        if (strcmp(names[format], text) == 0)
            return (tilec_format)format;
    quit(EXIT_USAGE, "--format is ir, c, ptx, source-ir, layout-ir, thread-ir or tvmscript, not '%s'", text);
}

static void emit(const Options *options)
{
    if (options->format != NULL && strcmp(options->format, "tvmscript") == 0) {
        print_tensorir(options);
        return;
    }
    tilec_format format = parse_format(options->format != NULL ? options->format : "ir");
    Job job = prepare_job(options);
    if (job.call.target == NULL &&
        (format == TILEC_FORMAT_PTX || format == TILEC_FORMAT_THREAD_IR || format == TILEC_FORMAT_LAYOUT_IR))
        job.call.target = "sm_90";
    char *text;
    tilec_report *report;
    settle(tilec_emit(job.kernel, &job.call, format, &text, &report), &report);
    write_file(options->output, text, strlen(text), "", 0);
    tilec_free(text);
    tilec_kernel_destroy(job.kernel);
}

static void explain(const Options *options)
{
    Job job = prepare_job(options);
    char *text;
    tilec_report *report;
    const tilec_variant *variant = NULL;
    if (job.call.device.kind == TILEC_DEVICE_CUDA) {
        move_to_gpu(job.arguments, job.call.argument_count, job.call.device);
        settle(tilec_compile(job.kernel, &job.call, &variant, &report), &report);
    }
    settle(tilec_emit(job.kernel, &job.call, TILEC_FORMAT_EXPLANATION, &text, &report), &report);
    fputs(text, stdout);
    if (variant != NULL)
        printf("\nEach thread takes %d registers, and spills %d bytes.\n", variant->registers,
               variant->spilled_bytes);
    tilec_free(text);
    tilec_kernel_destroy(job.kernel);
}

static void show_cache(const Options *options)
{
    const double mebibyte = 1 << 20;
    tilec_report *report;
    if (options->export != NULL) {
        char *text;
        settle(tilec_tuning_export(&text, &report), &report);
        write_file(options->export, text, strlen(text), "", 0);
        tilec_free(text);
    }
    if (options->clear != NULL)
        settle(tilec_cache_clear(&report), &report);
    tilec_cache_info info = {.struct_size = sizeof info};
    settle(tilec_cache_query(&info, &report), &report);
    printf("folder:           %s\ncompiled kernels: %" PRIu64 "\ntuning records:   %" PRIu64
           "\nsize:             %.1f MiB of at most %.0f\n",
           info.path, info.code_count, info.record_count, (double)info.size / mebibyte,
           (double)info.size_limit / mebibyte);
}

int main(int count, char **words)
{
    if (count > 1 && strcmp(words[1], "build") == 0) {
        build(count, words);
        return EXIT_DONE;
    }
    Options options = parse_options(count, words);
    if (options.command == COMMAND_RUN)
        run(&options);
    else if (options.command == COMMAND_EMIT)
        emit(&options);
    else if (options.command == COMMAND_EXPLAIN)
        explain(&options);
    else if (options.command == COMMAND_BENCH)
        bench_command(&options);
    else if (options.command == COMMAND_INFO)
        info_command(&options);
    else if (options.command == COMMAND_REINDENT)
        reindent_command(&options);
    else if (options.command == COMMAND_LAYOUT)
        draw_layout_command(&options);
    else
        show_cache(&options);
    write_file(NULL, "", 0, "", 0); /* a full disk under the standard output is a failure too */
    return EXIT_DONE;
}
