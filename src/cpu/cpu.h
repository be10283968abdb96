/* The CPU back end: from tile IR to C text with vector types, for the system's compiler. */
#ifndef TILEC_CPU_CPU_H
#define TILEC_CPU_CPU_H

#include "ir/ir.h"

typedef enum CpuVectors { CPU_PORTABLE, CPU_AVX2, CPU_AVX512 } CpuVectors;

/* AVX2 comes with FMA and F16C; AVX-512 with F, VL, BW and DQ. */
typedef struct CpuTarget {
    CpuVectors vectors;
    bool has_bf16;    /* AVX512_BF16 */
    bool has_vnni;    /* AVX512_VNNI */
    bool has_amx;     /* AMX_BF16 and AMX_INT8, with the kernel's permission to use them */
    bool marks_lines; /* with #line, so that debuggers and profilers show the kernel's own source */
} CpuTarget;

/* What generated code is told of its launch. The text declares the same struct. */
typedef struct CpuLaunch {
    const uint64_t *arguments; /* the bits of each parameter */
    int32_t grid[3];
    int32_t thread_count;
    uint64_t serial; /* differs from launch to launch, and is never 0; it dates what is kept in scratch */
    int (*print)(const char *format, ...);
} CpuLaunch;

/* Runs the programs [first, end), of which there is at least one. They are numbered with the grid's axis 0
 * fastest, unless the kernel cannot tell. It starts no thread and allocates
 * nothing. `scratch` is the calling thread's own: `scratch_bytes` long, aligned to 64, and holding anything.
 * Returns NULL,
 * or the message of an assertion that failed. */
typedef const char *CpuEntry(const CpuLaunch *launch, int64_t first, int64_t end, void *scratch);

typedef struct CpuKernel {
    const char *text;
    const char *entry_name;
    const char *const *flags; /* for the compiler, up to a NULL; the caller adds -shared, -fPIC and -lm */
    size_t scratch_bytes;
    int run_length; /* runs are fastest as multiples of this many programs, when there are enough to go round
                     */
    int64_t
        program_cost; /* a rough count of cycles for one program; a loop of unknown length makes it large */
} CpuKernel;

/* Takes optimised tile IR; layouts are ignored. */
CpuKernel cpu_compile(const Function *function, CpuTarget target);

#endif
