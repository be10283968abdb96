/* Feeds one input to whichever reader it looks like it is for: the .npy reader, or the parser, a front end
 * and both compiling back ends. Any refusal is fine, but for one that blames tilec itself.
 *
 * Built with TILEC_FUZZ it is a libFuzzer target; otherwise it runs the files that it is given. */
#include "cli/npy.c" /* NOLINT(bugprone-suspicious-include): it belongs to the program, not to the library */
#include "runtime/files.h"

#include <stdlib.h>

enum { MAX_PARAMETERS = 64 };

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void read_array(const char *bytes, size_t size)
{
    NpyFile file;
    if (npy_parse(bytes, size, &file) != NULL)
        return;
    void *elements = malloc(size);
    npy_read_elements(&file, elements);
    free(elements);
    char header[MAX_NPY_HEADER_BYTES];
    if (file.array.type != NULL)
        npy_write_header(&file.array, header);
}

static bool succeeded(tilec_status status, tilec_report **report)
{
    for (const tilec_report *entry = *report; entry != NULL; entry = entry->next) {
        if (entry->status == TILEC_ERROR_INTERNAL) {
            fprintf(stderr, "%s\n", entry->text);
            abort();
        }
    }
    tilec_report_free(*report);
    return status == TILEC_OK;
}

/* A parameter's first letter says what it gets. */
static tilec_value value_for(const tilec_parameter *parameter)
{
    char letter = parameter->name[0];
    if (parameter->flags & TILEC_CONSTANT)
        return (tilec_value){.kind = TILEC_VALUE_INT, .as.integer = 32};
    if (strchr("nsmk", letter) != NULL)
        return (tilec_value){.kind = TILEC_VALUE_INT, .as.integer = letter == 's' ? 64 : 100};
    if (letter == 'f')
        return (tilec_value){.kind = TILEC_VALUE_FLOAT, .as.real = 0.5};
    return (tilec_value){.kind = TILEC_VALUE_TENSOR,
                         .dtype = letter == 'i'   ? TILEC_INT32
                                  : letter == 'h' ? TILEC_FLOAT16
                                                  : TILEC_FLOAT32,
                         .as.tensor.size = TILEC_SIZE_UNKNOWN};
}

static void compile_kernel(tilec_kernel *kernel)
{
    const tilec_definition *definition = tilec_kernel_definition(kernel);
    tilec_value arguments[MAX_PARAMETERS];
    tilec_call call = {.struct_size = sizeof call, .arguments = arguments, .grid = {4, 1, 1}};
    size_t wanted = definition->is_tensorir ? 0 : definition->parameter_count;
    for (; call.argument_count < wanted && call.argument_count < MAX_PARAMETERS; call.argument_count++)
        arguments[call.argument_count] = value_for(&definition->parameters[call.argument_count]);
    bool compiles = true;
    for (int i = 0; compiles && i < 2; i++) {
        char *text;
        tilec_report *report;
        call.target = i == 0 ? "sm_90" : "avx2";
        compiles = succeeded(
            tilec_emit(kernel, &call, i == 0 ? TILEC_FORMAT_PTX : TILEC_FORMAT_C, &text, &report), &report);
        tilec_free(text);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size > 0 && data[0] == (uint8_t)MAGIC[0]) {
        read_array((const char *)data, size);
        return 0;
    }
    char *text = strndup((const char *)data, size);
    tilec_kernel *kernel = NULL;
    tilec_report *report;
    if (succeeded(tilec_kernel_load("input.py", text, NULL, &kernel, &report), &report))
        compile_kernel(kernel);
    tilec_kernel_destroy(kernel);
    free(text);
    return 0;
}

#ifndef TILEC_FUZZ
static void run_file(Context *context, void *path)
{
    puts(path);
    fflush(stdout);
    Bytes bytes = file_read(context, path, NULL);
    ENSURE(context, bytes.data != NULL);
    LLVMFuzzerTestOneInput((const uint8_t *)bytes.data, bytes.size);
}

int main(int count, char **paths)
{
    tilec_status status = TILEC_OK;
    for (int i = 1; i < count && status == TILEC_OK; i++) {
        Context *context = context_create();
        status = context_run(context, run_file, paths[i]);
        context_destroy(context);
    }
    return status != TILEC_OK;
}
#endif
