/* A stand-in for NVIDIA's driver, built as libcuda.so.1. It runs no kernel: it has two GPUs whose memory is
 * the host's, insists on a current context as the real one does, and notes what it was asked. */
#ifndef TILEC_TESTS_MOCK_DRIVER_H
#define TILEC_TESTS_MOCK_DRIVER_H

#include "runtime/cuda.h"

#include <stdatomic.h>

typedef struct MockDriver {
    /* Set by a test. */
    int version, device_count, capability;
    CudaResult assembly_result, launch_result;
    char assembly_errors[64];
    bool is_capturing;
    uint64_t capture; /* its identity */

    /* Read by a test. */
    atomic_int modules, allocations, launches, unsafe_calls;
    atomic_int opened_devices; /* a bit for each that has a context */
    void *last_allocation;
    int launch_device;
    CudaLaunchConfig config;
    uint32_t arguments[8]; /* the low bits of each */
    char target[16];
    int map_count, fill_count;
    uint64_t digest; /* of every launch, tensor map and fill so far */
    void (*destroy_graph_state)(void *);
    void *graph_state;
} MockDriver;

#pragma GCC visibility push(default)
extern MockDriver mock;

/* For tests in Python. */
void mock_print_use(void);

#define AS_PROTOTYPE(name, symbol, parameters) CudaResult symbol parameters;
CUDA_FUNCTIONS(AS_PROTOTYPE)
CudaResult cuDriverGetVersion(int *version);

/* What files that were built ahead of time use as well. */

CudaResult cuLibraryGetKernel(void **kernel, void *library, const char *name);
CudaResult cuKernelSetAttribute(int attribute, int value, void *kernel, int device);
#pragma GCC visibility pop

#endif
