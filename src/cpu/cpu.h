/* The CPU back end: from tile IR to C text with vector types, for the system's compiler. */
#ifndef TILEC_CPU_CPU_H
#define TILEC_CPU_CPU_H

#include "ir/ir.h"
#include "opt/optional.h"

typedef enum CpuVectors { CPU_PORTABLE, CPU_AVX2, CPU_AVX512 } CpuVectors;

/* AVX2 comes with FMA and F16C; AVX-512 with F, VL, BW and DQ. */
typedef struct CpuTarget {
    CpuVectors vectors;
    bool has_bf16;    /* AVX512_BF16 */
    bool has_vnni;    /* AVX512_VNNI */
    bool has_amx;     /* AMX_BF16 and AMX_INT8, with the kernel's permission to use them */
    bool marks_lines; /* with #line, so that debuggers and profilers show the kernel's own source */
    RewriteSet disabled;
} CpuTarget;

/* What generated code is told of its launch. The text declares the same struct. */
typedef struct CpuLaunch {
    const uint64_t *arguments; /* the bits of each parameter */
    int32_t grid[3];
    int (*print)(const char *format, ...);
} CpuLaunch;

/* Runs the programs [first, end), of which there is at least one, numbered with `fastest_axis` fastest and
 * then the grid's other axes in order. It starts no thread and allocates nothing. `scratch` is the calling
 * thread's own: `scratch_bytes` long, aligned to 64, and holding anything; but if the call `resumes`, it is as
 * a call for the same launch left it. Returns NULL, or the message of an assertion that failed. */
typedef const char *CpuEntry(const CpuLaunch *launch, int64_t first, int64_t end, void *scratch, int resumes);

/* A kernel with `partial_bytes` takes three more arguments: a pointer, a slice and a count of slices. With a
 * count of 0 it runs as written. Otherwise a group of at most `run_length` neighbours along `fastest_axis` is
 * run once for each slice, in any order, then once with the slice equal to the count; all with a pointer to
 * `partial_bytes` for each slice, which are that group's own. */
typedef struct CpuKernel {
    const char *text;
    const char *entry_name;
    const char *const *flags;     /* for the compiler, up to a NULL; the caller adds -shared, -fPIC and -lm */
    const char *const *gcc_flags; /* more of them, which only gcc knows */
    size_t scratch_bytes, partial_bytes;
    int fastest_axis;     /* 0, unless the kernel cannot tell */
    int run_length;       /* runs are fastest as multiples of this many programs */
    int64_t program_cost; /* a rough count of cycles */
} CpuKernel;

enum { SLICE_ARGUMENTS = 3 };

/* Takes optimised tile IR; layouts are ignored. */
CpuKernel cpu_compile(const Function *function, CpuTarget target);

#endif
