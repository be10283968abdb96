/* Has the driver assemble a variant's PTX, and runs its launch plan in the caller's stream. */
#include "gpu/ptx.h"
#include "ir/thread.h"
#include "runtime/backend.h"
#include "runtime/cuda_scratch.h"
#include "runtime/host_code.h"
#include "runtime/report.h"

#include <stdalign.h>
#include <string.h>

enum { LOG_BYTES = 4096 };
enum { OPTION_ERRORS = 5, OPTION_ERRORS_SIZE = 6 };
enum {
    FUNCTION_MAX_THREADS = 0,
    FUNCTION_LOCAL_BYTES = 3,
    FUNCTION_REGISTERS = 4,
    FUNCTION_DYNAMIC_SHARED = 8
};
enum { LAUNCH_COOPERATIVE = 2, LAUNCH_DEPENDENT = 6 };

typedef struct Module {
    void *function;
    bool waits_for_predecessor; /* so it is safe to start before that has ended */
} Module;

/* Only a module's loader says why it refuses PTX, so it is asked once a library's has refused. */
static noreturn void fail_to_assemble(Context *context, CudaResult result, const char *name, const char *ptx)
{
    static const int options[] = {OPTION_ERRORS, OPTION_ERRORS_SIZE};
    char *errors = allocate(context, LOG_BYTES + 1, 1);
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): the driver takes sizes this way */
    void *values[] = {errors, (void *)LOG_BYTES}, *module;
    if (cuda.module_load(&module, ptx, COUNT_OF(options), options, values) == CUDA_OK)
        cuda.module_unload(module);
    if (result == CUDA_UNSUPPORTED_PTX_VERSION)
        fail_at(context, TILEC_ERROR_ENVIRONMENT, NO_SPAN,
                "the NVIDIA driver is too old for %s; update it. It said: %s", name, errors);
    if (errors[0] == '\0')
        cuda_check(context, result, "assemble the kernel");
    bool is_too_large = strstr(errors, "egister allocation failed") ||
                        strstr(errors, "nsufficient registers") || strstr(errors, "too much");
    fail_at(context, is_too_large ? TILEC_ERROR_RESOURCES : TILEC_ERROR_COMPILE, NO_SPAN,
            "the driver's assembler refused %s: %s", name, errors);
}

static void unload(void *library)
{
    int mode = cuda_relax_capture();
    cuda.library_unload(library);
    cuda_restore_capture(mode);
}

/* Of the driver's three ways in, its linker makes relocatable code, which takes more registers and ignores
 * `setmaxnreg`, and its modules are assembled one at a time. A library has neither fault. It hands back no
 * image, so the driver's own cache keeps the result. */
static void *assemble(Compilation *compilation, const char *name, const char *ptx)
{
    void *library, *module = NULL;
    CudaResult result = cuda.library_load(&library, ptx, NULL, NULL, 0, NULL, NULL, 0);
    if (result == CUDA_OK) {
        variant_defer(compilation->context, compilation->variant, unload, library);
        result = cuda.library_module(&module, library);
    }
    if (result != CUDA_OK)
        fail_to_assemble(compilation->context, result, name, ptx);
    return module;
}

static void load_module(Compilation *compilation, const Function *kernel, Module *module)
{
    Context *context = compilation->context;
    const char *ptx = print_ptx(kernel, compilation->target.architecture);
    void *loaded = assemble(compilation, kernel->name, ptx);
    const char *name = ptx_entry_name(context, ptx);
    cuda_check(context, cuda.module_function(&module->function, loaded, name), "load the kernel");
    module->waits_for_predecessor = strstr(ptx, "griddepcontrol.wait") != NULL;
}

static int function_attribute(Context *context, const Module *module, int attribute)
{
    int value = 0;
    cuda_check(context, cuda.function_attribute(&value, attribute, module->function), "ask about the kernel");
    return value;
}

static void fit_to_device(Compilation *compilation, const Function *kernel, const Module *module,
                          bool is_first)
{
    Context *context = compilation->context;
    const ThreadBlock *block = &kernel->block;
    int threads = block->threads[0] * block->threads[1] * block->threads[2];
    int registers = function_attribute(context, module, FUNCTION_REGISTERS);
    if (block->shared_bytes > compilation->target.shared_bytes)
        fail_at(context, TILEC_ERROR_RESOURCES, kernel->span,
                "%s needs %d bytes of shared memory, but the GPU has %d; use smaller blocks or fewer stages",
                kernel->name, block->shared_bytes, compilation->target.shared_bytes);
    if (threads > function_attribute(context, module, FUNCTION_MAX_THREADS))
        fail_at(context, TILEC_ERROR_RESOURCES, kernel->span,
                "%s needs %d threads with %d registers each, more than the GPU has; use fewer warps",
                kernel->name, threads, registers);
    cuda_check(context, cuda.function_set(module->function, FUNCTION_DYNAMIC_SHARED, block->shared_bytes),
               "give the kernel its shared memory");
    if (is_first) {
        compilation->variant->public.registers = registers;
        compilation->variant->public.spilled_bytes =
            function_attribute(context, module, FUNCTION_LOCAL_BYTES);
    }
}

static void load_modules(Context *context, void *argument)
{
    Compilation *compilation = argument;
    const Plan *plan = compilation->plan;
    Module *modules = compilation->variant->code =
        KEEP_NEW(context, compilation->variant, Module, plan->launches.count);
    for (int i = 0; i < plan->launches.count; i++) {
        load_module(compilation, plan->launches.items[i]->kernel, &modules[i]);
        fit_to_device(compilation, plan->launches.items[i]->kernel, &modules[i], i == 0);
    }
}

/* This may be a worker thread, where no context is current. */
static void load(Compilation *compilation)
{
    Context *context = compilation->context;
    void *popped;
    cuda_check(context, cuda.push_context(compilation->binding->cuda_context), "use the GPU");
    int mode = cuda_relax_capture();
    tilec_status status = context_run(context, load_modules, compilation);
    cuda_restore_capture(mode);
    cuda.pop_context(&popped);
    if (status != TILEC_OK)
        fail_again(context);
}

/* The driver counts axes from the innermost, whose stride it leaves out. */
static CudaResult encode_map(const MapSlots *source, const uint64_t *slots, void *encoded)
{
    enum { NO_INTERLEAVE = 0, PROMOTE_128_BYTES = 2 };
    static const unsigned steps[TENSOR_MAP_MAX_RANK] = {1, 1, 1, 1, 1};
    const TensorMapFormat *format = &source->format;
    uint64_t operands[COUNT_OF(source->operands)], extents[TENSOR_MAP_MAX_RANK],
        strides[TENSOR_MAP_MAX_RANK + 1] = {0};
    unsigned box[TENSOR_MAP_MAX_RANK];
    for (int i = 0; i < 1 + (2 * format->rank); i++)
        operands[i] = slots[source->operands[i]];
    TensorMap map = tensor_map_of(*format, operands);
    for (int axis = 0, from = format->rank - 1; from >= 0; axis++, from--) {
        extents[axis] = map.extents[from];
        strides[axis] = map.stride_bytes[from];
        box[axis] = format->box[from];
    }
    return cuda.encode_map(encoded, map_dtype_code(format), format->rank, map.base, extents, strides + 1, box,
                           steps, NO_INTERLEAVE, map_swizzle_code(format), PROMOTE_128_BYTES,
                           format->pads_with_nan);
}

static tilec_status launch(const Variant *variant, const Binding *binding, int index, uint64_t *slots,
                           tilec_report **report)
{
    const LaunchSlots *source = &variant->host_code->launches[index];
    const Module *module = &((const Module *)variant->code)[index];
    int grid[3];
    tilec_status status = launch_grid(variant, source, slots, grid, report);
    if (status != TILEC_OK || grid[0] == 0 || grid[1] == 0 || grid[2] == 0)
        return status;

    /* The driver reads as many bytes of a slot as the parameter has, and those come first. */
    void *arguments[MAX_ARGUMENTS + MAX_TENSOR_MAPS];
    alignas(TENSOR_MAP_BYTES) char maps[MAX_TENSOR_MAPS][TENSOR_MAP_BYTES];
    for (int i = 0; i < source->argument_count; i++)
        arguments[i] = &slots[source->arguments[i]];
    for (int i = 0; i < source->map_count; i++) {
        arguments[source->argument_count + i] = maps[i];
        if ((status = cuda_report(report, encode_map(&source->maps[i], slots, maps[i]),
                                  "make a tensor descriptor")))
            return status;
    }

    CudaLaunchAttribute attributes[2];
    CudaLaunchConfig config = {.shared_bytes = (unsigned)source->block.shared_bytes,
                               .stream = binding->call.stream,
                               .attributes = attributes};
    for (int axis = 0; axis < 3; axis++) {
        config.grid[axis] = (unsigned)grid[axis];
        config.block[axis] = (unsigned)source->block.threads[axis];
    }
    if (binding->call.switches & TILEC_COOPERATIVE)
        attributes[config.attribute_count++] = (CudaLaunchAttribute){.id = LAUNCH_COOPERATIVE, .value = 1};
    if ((binding->call.switches & TILEC_DEPENDENT_LAUNCH) && module->waits_for_predecessor)
        attributes[config.attribute_count++] = (CudaLaunchAttribute){.id = LAUNCH_DEPENDENT, .value = 1};
    return cuda_report(report, cuda.launch(&config, module->function, arguments, NULL), "launch the kernel");
}

static tilec_status run(const Variant *variant, const Binding *binding, tilec_report **report)
{
    const HostCode *code = variant->host_code;
    void *stream = binding->call.stream;
    uint64_t slots[MAX_SLOTS];
    host_code_evaluate(variant, binding, 0, slots);
    Scratch *scratch = NULL;
    tilec_status status = TILEC_OK;
    if (code->scratch_bytes != NO_SLOT) {
        CudaResult result =
            scratch_take(binding->words[KEY_DEVICE], stream, slots[code->scratch_bytes], &scratch);
        if (result != CUDA_OK)
            return cuda_report(report, result, "allocate scratch memory");
        host_code_evaluate(variant, binding, scratch->memory, slots);
        if (code->zeroed_bytes != NO_SLOT && slots[code->zeroed_bytes] > 0)
            status = cuda_report(report, cuda.fill(scratch->memory, 0, slots[code->zeroed_bytes], stream),
                                 "clear scratch memory");
    }
    for (int i = 0; status == TILEC_OK && i < code->launch_count; i++)
        status = launch(variant, binding, i, slots, report);
    if (scratch != NULL)
        scratch_give_back(scratch);
    return status;
}

const Backend cuda_backend = {.load = load, .run = run};
