/* NVIDIA's driver, opened when first needed. The declarations follow its documented C interface, so that
 * building tilec needs no toolkit. */
#ifndef TILEC_RUNTIME_CUDA_H
#define TILEC_RUNTIME_CUDA_H

#include "base/context.h"

typedef int CudaResult;
typedef uint64_t CudaPointer;

enum {
    CUDA_OK = 0,
    CUDA_OUT_OF_MEMORY = 2,
    CUDA_NO_DEVICE = 100,
    CUDA_UNSUPPORTED_PTX_VERSION = 222,
    CUDA_OUT_OF_RESOURCES = 701,
    CUDA_COOPERATIVE_TOO_LARGE = 720,
};

typedef struct CudaLaunchAttribute {
    int id;
    char padding[4];
    int value;
    char rest_of_value[60];
} CudaLaunchAttribute;

typedef struct CudaLaunchConfig {
    unsigned grid[3], block[3], shared_bytes;
    void *stream;
    CudaLaunchAttribute *attributes;
    unsigned attribute_count;
} CudaLaunchConfig;

/* Handles of every kind are `void *`. */
#define CUDA_FUNCTIONS(X) /* our name, the driver's, parameters */                                         \
    X(initialize, cuInit, (unsigned flags))                                                                \
    X(error_text, cuGetErrorString, (CudaResult result, const char **text))                                \
    X(device_count, cuDeviceGetCount, (int *count))                                                        \
    X(device_name, cuDeviceGetName, (char *name, int size, int device))                                    \
    X(device_attribute, cuDeviceGetAttribute, (int *value, int attribute, int device))                     \
    X(primary_context, cuDevicePrimaryCtxRetain, (void **context, int device))                             \
    X(current_context, cuCtxGetCurrent, (void **context))                                                  \
    X(current_device, cuCtxGetDevice, (int *device))                                                       \
    X(context_identity, cuCtxGetId, (void *context, uint64_t *identity))                                   \
    X(push_context, cuCtxPushCurrent_v2, (void *context))                                                  \
    X(pop_context, cuCtxPopCurrent_v2, (void **context))                                                   \
    X(library_load, cuLibraryLoadData,                                                                     \
      (void **library, const void *ptx, int *options, void **values, unsigned count, int *library_options, \
       void **library_values, unsigned library_count))                                                     \
    X(library_module, cuLibraryGetModule, (void **module, void *library))                                  \
    X(library_unload, cuLibraryUnload, (void *library))                                                    \
    X(module_load, cuModuleLoadDataEx,                                                                     \
      (void **module, const void *ptx, unsigned count, const int *options, void **values))                 \
    X(module_unload, cuModuleUnload, (void *module))                                                       \
    X(module_function, cuModuleGetFunction, (void **function, void *module, const char *name))             \
    X(function_attribute, cuFuncGetAttribute, (int *value, int attribute, void *function))                 \
    X(function_set, cuFuncSetAttribute, (void *function, int attribute, int value))                        \
    X(launch, cuLaunchKernelEx,                                                                            \
      (const CudaLaunchConfig *config, void *function, void **arguments, void **extra))                    \
    X(encode_map, cuTensorMapEncodeTiled,                                                                  \
      (void *map, int dtype, unsigned rank, CudaPointer base, const uint64_t *extents,                     \
       const uint64_t *strides, const unsigned *box, const unsigned *steps, int interleave, int swizzle,   \
       int promotion, int fill))                                                                           \
    X(allocate, cuMemAlloc_v2, (CudaPointer * memory, size_t size))                                        \
    X(free, cuMemFree_v2, (CudaPointer memory))                                                            \
    X(copy, cuMemcpyAsync, (CudaPointer to, CudaPointer from, size_t size, void *stream))                  \
    X(fill, cuMemsetD8Async, (CudaPointer memory, unsigned char byte, size_t size, void *stream))          \
    X(stream_wait, cuStreamSynchronize, (void *stream))                                                    \
    X(stream_identity, cuStreamGetId, (void *stream, uint64_t *identity))                                  \
    X(capture_state, cuStreamGetCaptureInfo_v2,                                                            \
      (void *stream, int *state, uint64_t *identity, void **graph, void *nodes, size_t *node_count))       \
    X(swap_capture_mode, cuThreadExchangeStreamCaptureMode, (int *mode))                                   \
    X(object_create, cuUserObjectCreate,                                                                   \
      (void **object, void *state, void (*destroy)(void *), unsigned references, unsigned flags))          \
    X(graph_adopt, cuGraphRetainUserObject, (void *graph, void *object, unsigned count, unsigned flags))   \
    X(event_create, cuEventCreate, (void **event, unsigned flags))                                         \
    X(event_destroy, cuEventDestroy_v2, (void *event))                                                     \
    X(event_record, cuEventRecord, (void *event, void *stream))                                            \
    X(event_interval, cuEventElapsedTime, (float *milliseconds, void *start, void *end))

#define AS_CUDA_FIELD(name, symbol, parameters) \
    CudaResult(*name) parameters; /* NOLINT(bugprone-macro-parentheses) */

typedef struct CudaDriver {
    CUDA_FUNCTIONS(AS_CUDA_FIELD)
    int version; /* 12040 for 12.4 */
} CudaDriver;

/* Written once, and valid after `cuda_enter` or `cuda_describe` has succeeded. */
extern CudaDriver cuda;

/* A time during which a GPU's context is current on this thread. All zeros is no scope. */
typedef struct CudaScope {
    void *context;
    uint64_t identity; /* never 0, and never used again for another context */
    int device;
    bool was_pushed;
} CudaScope;

/* Keeps the thread's current context if that is on the device, or if `device` is -1; else takes the device's
 * primary one, which CUDA's runtime library and PyTorch use too. */
tilec_status cuda_enter(int device, CudaScope *scope, tilec_report **report);
void cuda_leave(const CudaScope *scope);

/* Makes no context. Leaves `target` empty. */
tilec_device_info cuda_describe(Context *context, int device);

/* If the result is an error, each reports that tilec could not do `action`, such as "launch the kernel". */
tilec_status cuda_report(tilec_report **report, CudaResult result, const char *action);
void cuda_check(Context *context, CudaResult result, const char *action);

/* Lets this thread load code and allocate while some stream is being captured. Returns the mode to
 * restore. */
int cuda_relax_capture(void);
void cuda_restore_capture(int mode);

#endif
