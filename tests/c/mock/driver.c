#include "driver.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The signatures are the driver's. */
#pragma GCC diagnostic ignored "-Wunused-parameter"
/* NOLINTBEGIN(misc-unused-parameters,readability-non-const-parameter,performance-no-int-to-ptr) */

enum { NO_CONTEXT = 201, RELAXED = 2 };

MockDriver mock = {.version = 12040, .device_count = 2, .capability = 90};

static int contexts[2] = {0, 1}; /* each holds its device */
static _Thread_local int *stack[8], depth, capture_mode;

#define NEED_CONTEXT()         \
    do {                       \
        if (depth == 0)        \
            return NO_CONTEXT; \
    } while (0)

/* What would spoil a capture, unless the thread has asked to be let. */
static void note_unsafe_call(void)
{
    mock.unsafe_calls += mock.is_capturing && capture_mode != RELAXED;
}

static void digest(const void *bytes, size_t size)
{
    for (size_t i = 0; i < size; i++)
        mock.digest = (mock.digest * 1000003) + ((const unsigned char *)bytes)[i];
}

void mock_print_use(void)
{
    printf("opened %d launched on %d\n", mock.opened_devices, mock.launch_device);
    fflush(stdout);
}

CudaResult cuDriverGetVersion(int *version)
{
    *version = mock.version;
    return CUDA_OK;
}
CudaResult cuInit(unsigned flags)
{
    return mock.device_count > 0 ? CUDA_OK : CUDA_NO_DEVICE;
}
CudaResult cuGetErrorString(CudaResult result, const char **text)
{
    *text = "the mock says no";
    return CUDA_OK;
}
CudaResult cuDeviceGetCount(int *count)
{
    *count = mock.device_count;
    return CUDA_OK;
}
CudaResult cuDeviceGetName(char *name, int size, int device)
{
    snprintf(name, (size_t)size, "Mock GPU");
    return CUDA_OK;
}

CudaResult cuDeviceGetAttribute(int *value, int attribute, int device)
{
    *value = attribute == 75   ? mock.capability / 10
             : attribute == 76 ? mock.capability % 10
             : attribute == 97 ? 227 << 10
                               : 132;
    return CUDA_OK;
}

CudaResult cuDevicePrimaryCtxRetain(void **context, int device)
{
    *context = &contexts[device];
    mock.opened_devices |= 1 << device;
    return CUDA_OK;
}
CudaResult cuCtxGetCurrent(void **context)
{
    *context = depth > 0 ? stack[depth - 1] : NULL;
    return CUDA_OK;
}
CudaResult cuCtxGetDevice(int *device)
{
    NEED_CONTEXT();
    *device = *stack[depth - 1];
    return CUDA_OK;
}
CudaResult cuCtxGetId(void *context, uint64_t *identity)
{
    *identity = (uint64_t) * (int *)context;
    return CUDA_OK;
}
CudaResult cuCtxPushCurrent_v2(void *context)
{
    stack[depth++] = context;
    return CUDA_OK;
}
CudaResult cuCtxPopCurrent_v2(void **context)
{
    NEED_CONTEXT();
    *context = stack[--depth];
    return CUDA_OK;
}

/* A module is the PTX that it was given, and so is its function. */
CudaResult cuModuleLoadDataEx(void **module, const void *ptx, unsigned count, const int *options,
                              void **values)
{
    note_unsafe_call();
    NEED_CONTEXT();
    if (mock.assembly_result != CUDA_OK) {
        snprintf(values[0], (size_t)values[1], "%s", mock.assembly_errors);
        return mock.assembly_result;
    }
    mock.modules++;
    *module = strdup(ptx);
    return CUDA_OK;
}

CudaResult cuModuleUnload(void *module)
{
    NEED_CONTEXT();
    mock.modules--;
    free(module);
    return CUDA_OK;
}
CudaResult cuModuleGetFunction(void **function, void *module, const char *name)
{
    *function = module;
    return strstr(module, name) ? CUDA_OK : 500;
}
/* As under the driver's lazy loading, a library is not looked at until it is needed. */
CudaResult cuLibraryLoadData(void **library, const void *ptx, int *options, void **values, unsigned count,
                             int *library_options, void **library_values, unsigned library_count)
{
    note_unsafe_call();
    mock.modules++;

    *library = strdup(ptx);
    return CUDA_OK;
}

CudaResult cuLibraryGetModule(void **module, void *library)
{
    note_unsafe_call();
    NEED_CONTEXT();
    *module = library;
    return mock.assembly_result;
}

CudaResult cuLibraryUnload(void *library)
{
    mock.modules--;
    free(library);
    return CUDA_OK;
}

CudaResult cuLibraryGetKernel(void **kernel, void *library, const char *name)
{
    return cuModuleGetFunction(kernel, library, name);
}

CudaResult cuKernelSetAttribute(int attribute, int value, void *kernel, int device)
{
    return CUDA_OK;
}

CudaResult cuFuncGetAttribute(int *value, int attribute, void *function)
{
    *value = attribute == 0 ? 1024 : attribute == 4 ? 40 : 0;
    return CUDA_OK;
}
CudaResult cuFuncSetAttribute(void *function, int attribute, int value)
{
    return CUDA_OK;
}

CudaResult cuLaunchKernelEx(const CudaLaunchConfig *config, void *function, void **arguments, void **extra)
{
    const char *target = strstr(function, ".target ") + strlen(".target ");
    snprintf(mock.target, sizeof mock.target, "%.*s", (int)strcspn(target, "\n"), target);
    mock.launches++;
    mock.config = *config;
    memset(mock.arguments, 0, sizeof mock.arguments);
    const char *parameter = function;
    for (size_t i = 0; i < sizeof mock.arguments / sizeof *mock.arguments &&
                       (parameter = strstr(parameter + 1, "\n.param .b")) != NULL;
         i++)
        memcpy(&mock.arguments[i], arguments[i], sizeof *mock.arguments);
    digest(function, strlen(function));
    digest(config, offsetof(CudaLaunchConfig, shared_bytes) + sizeof config->shared_bytes);
    digest(mock.arguments, sizeof mock.arguments);
    return mock.launch_result ? mock.launch_result : cuCtxGetDevice(&mock.launch_device);
}

CudaResult cuTensorMapEncodeTiled(void *map, int dtype, unsigned rank, CudaPointer base,
                                  const uint64_t *extents, const uint64_t *strides, const unsigned *box,
                                  const unsigned *steps, int interleave, int swizzle, int promotion, int fill)
{
    mock.map_count++;
    const uint64_t numbers[] = {dtype, rank, base, interleave, swizzle, promotion, fill};
    digest(numbers, sizeof numbers);
    digest(box, rank * sizeof *box);
    digest(extents, rank * sizeof *extents);
    digest(strides, (rank - 1) * sizeof *strides);
    return (uintptr_t)map % 64 == 0 && base % 16 == 0 ? CUDA_OK : 1;
}

/* A large block is refused, so that the tuner goes without one to flush the cache. */
CudaResult cuMemAlloc_v2(CudaPointer *memory, size_t size)
{
    note_unsafe_call();
    if (size > 64 << 20)
        return CUDA_OUT_OF_MEMORY;
    NEED_CONTEXT();
    mock.allocations++;
    mock.last_allocation = aligned_alloc(256, (size + 255) / 256 * 256);
    *memory = (uintptr_t)mock.last_allocation;
    return CUDA_OK;
}

CudaResult cuMemFree_v2(CudaPointer memory)
{
    NEED_CONTEXT();
    mock.allocations--;
    free((void *)memory);
    return CUDA_OK;
}
CudaResult cuMemcpyAsync(CudaPointer to, CudaPointer from, size_t size, void *stream)
{
    memmove((void *)to, (void *)from, size);
    NEED_CONTEXT();
    return CUDA_OK;
}
CudaResult cuMemsetD8Async(CudaPointer memory, unsigned char byte, size_t size, void *stream)
{
    memset((void *)memory, byte, size);
    mock.fill_count++;
    digest(&size, sizeof size);
    NEED_CONTEXT();
    return CUDA_OK;
}
CudaResult cuStreamSynchronize(void *stream)
{
    mock.unsafe_calls += mock.is_capturing;
    NEED_CONTEXT();
    return CUDA_OK;
}
CudaResult cuStreamGetId(void *stream, uint64_t *identity)
{
    *identity = (uintptr_t)stream;
    return CUDA_OK;
}

CudaResult cuStreamGetCaptureInfo_v2(void *stream, int *state, uint64_t *identity, void **graph, void *nodes,
                                     size_t *node_count)
{
    *state = mock.is_capturing;
    if (identity != NULL)
        *identity = mock.capture;
    if (graph != NULL)
        *graph = &mock;
    return CUDA_OK;
}

CudaResult cuThreadExchangeStreamCaptureMode(int *mode)
{
    int before = capture_mode;
    capture_mode = *mode;
    *mode = before;
    return CUDA_OK;
}

CudaResult cuUserObjectCreate(void **object, void *state, void (*destroy)(void *), unsigned references,
                              unsigned flags)
{
    mock.destroy_graph_state = destroy;
    *object = state;
    return CUDA_OK;
}

CudaResult cuGraphRetainUserObject(void *graph, void *object, unsigned count, unsigned flags)
{
    mock.graph_state = object;
    return CUDA_OK;
}

/* An event holds the blocks of the last launch before it, and that counts as the launch's time. */
CudaResult cuEventCreate(void **event, unsigned flags)
{
    *event = calloc(1, sizeof(float));
    return CUDA_OK;
}
CudaResult cuEventDestroy_v2(void *event)
{
    free(event);
    return CUDA_OK;
}
CudaResult cuEventRecord(void *event, void *stream)
{
    *(float *)event = (float)mock.config.grid[0];
    NEED_CONTEXT();
    return CUDA_OK;
}
CudaResult cuEventElapsedTime(float *milliseconds, void *start, void *end)
{
    *milliseconds = *(float *)end;
    return CUDA_OK;
}

/* NOLINTEND(misc-unused-parameters,readability-non-const-parameter,performance-no-int-to-ptr) */
