/* One transformer block, on kernels that were built ahead of time. It reads float32 numbers from its input
 * (the tokens, then four matrices of weights) and writes the new tokens to its output. */
#include "kernels.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    LENGTH = 100,
    HEADS = 4,
    HEAD = 32,
    WIDTH = HEADS * HEAD,
    HIDDEN = 4 * WIDTH,
    MEMORY_BYTES = 16 << 20
};

static void check(int status)
{
    if (status != 0) {
        fprintf(stderr, "failed with status %d\n", status);
        exit(EXIT_FAILURE);
    }
}

#ifdef ON_GPU
/* A program that has NVIDIA's toolkit would call cudaMalloc instead. This one asks the driver itself. */
#include <dlfcn.h>

#define DRIVER(name, ...) ((int (*)(__VA_ARGS__))dlsym(dlopen("libcuda.so.1", RTLD_NOW), #name))

static void *open_device(void)
{
    void *context, *memory;
    check(dlopen("libcuda.so.1", RTLD_NOW) == NULL ? TILEC_RUN_NO_DEVICE : DRIVER(cuInit, unsigned)(0));
    check(DRIVER(cuDevicePrimaryCtxRetain, void **, int)(&context, 0));
    check(DRIVER(cuCtxSetCurrent, void *)(context));
    check(DRIVER(cuMemAllocManaged, void **, size_t, unsigned)(&memory, MEMORY_BYTES, 1));
    return memory;
}

static void wait_for_device(void)
{
    check(DRIVER(cuCtxSynchronize, void)());
}
#else
static void *open_device(void)
{
    static _Alignas(64) float memory[MEMORY_BYTES / sizeof(float)];
    return memory;
}

static void wait_for_device(void)
{
}
#endif

static float *take(float **unused, int rows, int columns)
{
    float *matrix = *unused;
    *unused += (size_t)rows * (size_t)columns;
    return matrix;
}

int main(void)
{
    float *memory = open_device(), *unused = memory;
    float *x = take(&unused, LENGTH, WIDTH);
    const float *to_qkv = take(&unused, WIDTH, 3 * WIDTH), *from_heads = take(&unused, WIDTH, WIDTH);
    const float *up = take(&unused, WIDTH, HIDDEN), *down = take(&unused, HIDDEN, WIDTH);
    size_t count = (size_t)(unused - memory);
    check(fread(memory, sizeof(float), count, stdin) != count);

    float *normal = take(&unused, LENGTH, WIDTH), *wide = take(&unused, LENGTH, HIDDEN);
    float *mixed = take(&unused, LENGTH, WIDTH), *middle = take(&unused, LENGTH, WIDTH);

    /* The rest is scratch. A function that needs more says so; its _scratch_size tells how much. */
    tilec_run run = {.scratch = unused,
                     .scratch_size = MEMORY_BYTES - ((size_t)(unused - memory) * sizeof(float))};
    check(layer_norm(&run, normal, x, WIDTH, LENGTH));
    check(project(&run, wide, normal, to_qkv, LENGTH, 3 * WIDTH, WIDTH));
    check(attention(&run, mixed, wide, LENGTH, HEADS, 1 / sqrtf(HEAD)));
    check(project_add(&run, middle, mixed, from_heads, x, LENGTH, WIDTH, WIDTH));
    check(layer_norm(&run, normal, middle, WIDTH, LENGTH));
    check(project_gelu(&run, wide, normal, up, LENGTH, HIDDEN, WIDTH));
    check(project_add(&run, x, wide, down, middle, LENGTH, WIDTH, HIDDEN));
    wait_for_device();
    check(fwrite(x, sizeof(float) * WIDTH, LENGTH, stdout) != LENGTH);
    return EXIT_SUCCESS;
}
