#include "runtime/cuda.h"

#include "runtime/lock.h"
#include "runtime/report.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>

enum { OLDEST_DRIVER = 12000, MAX_DEVICES = 64, CAPTURE_RELAXED = 2 };

/* The driver is one for the process, so these are too. */
CudaDriver cuda;
static pthread_once_t opening = PTHREAD_ONCE_INIT;
static char fault[512]; /* why it cannot be used, or empty */
static int device_count;
static _Atomic(void *) primary_contexts[MAX_DEVICES];

static const char *result_text(CudaResult result)
{
    const char *text = NULL;
    cuda.error_text(result, &text);
    return text ? text : "unknown error";
}

/* Returns the name of one that is missing, or NULL. */
static const char *find_functions(void *library)
{
#define AS_ENTRY(name, symbol, parameters) {#symbol, (void **)&cuda.name},
    const struct {
        const char *symbol;
        void **field;
    } entries[] = {CUDA_FUNCTIONS(AS_ENTRY)};
    for (int i = 0; i < COUNT_OF(entries); i++)
        if ((*entries[i].field = dlsym(library, entries[i].symbol)) == NULL)
            return entries[i].symbol;
    return NULL;
}

static void open_driver(void)
{
    void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
    if (library == NULL) {
        snprintf(fault, sizeof fault,
                 "there is no NVIDIA driver (%s). Install one for CUDA 12.0 or later, or run on the CPU",
                 dlerror());
        return;
    }
    CudaResult (*get_version)(int *) = (CudaResult(*)(int *))dlsym(library, "cuDriverGetVersion");
    if (get_version == NULL || get_version(&cuda.version) != CUDA_OK || cuda.version < OLDEST_DRIVER) {
        snprintf(fault, sizeof fault,
                 "the NVIDIA driver is for CUDA %d.%d, but tilec needs 12.0 or later. Update it to release "
                 "525 or later",
                 cuda.version / 1000, cuda.version % 1000 / 10);
        return;
    }
    const char *missing = find_functions(library);
    if (missing != NULL) {
        snprintf(fault, sizeof fault, "the NVIDIA driver lacks %s. Reinstall it", missing);
        return;
    }
    CudaResult result = cuda.initialize(0);
    result = result ? result : cuda.device_count(&device_count);
    if (result == CUDA_NO_DEVICE || (result == CUDA_OK && device_count == 0))
        snprintf(fault, sizeof fault,
                 "the NVIDIA driver finds no GPU. Check nvidia-smi and CUDA_VISIBLE_DEVICES, "
                 "or run on the CPU");
    else if (result != CUDA_OK)
        snprintf(fault, sizeof fault,
                 "the NVIDIA driver could not start: %s (CUDA error %d). Check nvidia-smi",
                 result_text(result), result);
}

static bool is_usable(void)
{
    pthread_once(&opening, open_driver);
    return fault[0] == '\0';
}

static tilec_status status_of(CudaResult result)
{
    enum { FIRST_KERNEL_FAULT = 700, LAST_KERNEL_FAULT = 719 };
    if (result == CUDA_OUT_OF_MEMORY)
        return TILEC_ERROR_MEMORY;
    if (result == CUDA_OUT_OF_RESOURCES || result == CUDA_COOPERATIVE_TOO_LARGE)
        return TILEC_ERROR_RESOURCES;
    return result >= FIRST_KERNEL_FAULT && result <= LAST_KERNEL_FAULT ? TILEC_ERROR_KERNEL
                                                                       : TILEC_ERROR_ENVIRONMENT;
}

#define FAILURE_FORMAT "could not %s: %s (CUDA error %d)"

tilec_status cuda_report(tilec_report **report, CudaResult result, const char *action)
{
    return result
               ? report_printf(report, status_of(result), FAILURE_FORMAT, action, result_text(result), result)
               : TILEC_OK;
}

void cuda_check(Context *context, CudaResult result, const char *action)
{
    if (result != CUDA_OK)
        fail_at(context, status_of(result), NO_SPAN, FAILURE_FORMAT, action, result_text(result), result);
}

/* A primary context that tilec has used is never released, so retaining it twice in a race does no harm. */
static CudaResult push_primary_context(CudaScope *scope)
{
    CudaResult result = CUDA_OK;
    if ((scope->context = primary_contexts[scope->device]) == NULL &&
        (result = cuda.primary_context(&scope->context, scope->device)) == CUDA_OK)
        primary_contexts[scope->device] = scope->context;
    result = result ? result : cuda.push_context(scope->context);
    scope->was_pushed = result == CUDA_OK;
    return result;
}

#define NO_SUCH_DEVICE "there is no GPU cuda:%d; the driver finds %d"

tilec_status cuda_enter(int device, CudaScope *scope, tilec_report **report)
{
    *scope = (CudaScope){0};
    if (!is_usable())
        return report_printf(report, TILEC_ERROR_ENVIRONMENT, "%s", fault);
    if (device >= device_count || device >= MAX_DEVICES)
        return report_printf(report, TILEC_ERROR_ARGUMENT, NO_SUCH_DEVICE, device, device_count);
    CudaResult result = cuda.current_context(&scope->context);
    if (result == CUDA_OK && scope->context != NULL && device_count > 1)
        result = cuda.current_device(&scope->device);
    if (result == CUDA_OK && (scope->context == NULL || (device >= 0 && device != scope->device))) {
        scope->device = device < 0 ? 0 : device;
        result = push_primary_context(scope);
    }
    result = result ? result : cuda.context_identity(scope->context, &scope->identity);
    scope->identity++;
    if (result != CUDA_OK) {
        cuda_leave(scope);
        *scope = (CudaScope){0};
    }
    return cuda_report(report, result, "use the GPU (a child of `fork` cannot, if its parent did)");
}

void cuda_leave(const CudaScope *scope)
{
    void *popped;
    if (scope->was_pushed)
        cuda.pop_context(&popped);
}

static int attribute(Context *context, int device, int number)
{
    int value = 0;
    cuda_check(context, cuda.device_attribute(&value, number, device), "ask about the GPU");
    return value;
}

tilec_device_info cuda_describe(Context *context, int device)
{
    enum {
        REGISTERS = 12,
        CLOCK = 13,
        PROCESSORS = 16,
        MEMORY_CLOCK = 36,
        BUS = 37,
        MAJOR = 75,
        MINOR = 76,
        SHARED = 97
    };
    if (!is_usable())
        fail_at(context, TILEC_ERROR_ENVIRONMENT, NO_SPAN, "%s", fault);
    if (device < 0 && cuda.current_device(&device) != CUDA_OK)
        device = 0;
    if (device >= device_count)
        fail_at(context, TILEC_ERROR_ARGUMENT, NO_SPAN, NO_SUCH_DEVICE, device, device_count);

    /* Asking for a clock can take a millisecond, so the answers are kept. */
    static tilec_device_info known[MAX_DEVICES];
    runtime_lock();
    tilec_device_info info = known[device % MAX_DEVICES];
    runtime_unlock();
    if (info.struct_size != 0 && info.index == device)
        return info;
    info = (tilec_device_info){
        .struct_size = sizeof info,
        .index = device,
        .processors = attribute(context, device, PROCESSORS),
        .capability = (10 * attribute(context, device, MAJOR)) + attribute(context, device, MINOR),
        .shared_bytes = attribute(context, device, SHARED),
        .registers = attribute(context, device, REGISTERS),
        .clock_khz = attribute(context, device, CLOCK),
        .memory_clock_khz = attribute(context, device, MEMORY_CLOCK),
        .memory_bus_bits = attribute(context, device, BUS),
    };
    cuda_check(context, cuda.device_name(info.name, sizeof info.name, device), "ask about the GPU");
    snprintf(info.toolchain, sizeof info.toolchain, "CUDA %d.%d", cuda.version / 1000,
             cuda.version % 1000 / 10);
    runtime_lock();
    known[device % MAX_DEVICES] = info;
    runtime_unlock();
    return info;
}

int cuda_relax_capture(void)
{
    int mode = CAPTURE_RELAXED;
    cuda.swap_capture_mode(&mode);
    return mode;
}

void cuda_restore_capture(int mode)
{
    cuda.swap_capture_mode(&mode);
}
