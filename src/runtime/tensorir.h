/* A TensorIR function as a kernel. A call checks its arguments against the function's buffers, and then makes
 * each launch of the lowered program, as an ordinary kernel of its own. */
#ifndef TILEC_RUNTIME_TENSORIR_H
#define TILEC_RUNTIME_TENSORIR_H

#include "runtime/variant.h"
#include "tensorir/program.h"

enum { MAX_TENSORIR_ARGUMENTS = 128 };

/* The function, lowered for one kind of call. */
typedef struct Lowered {
    struct Lowered *next;
    Context *context;
    TirTarget target;
    const TirProgram *program;
    tilec_kernel **kernels; /* for each launch */
    _Atomic int *choices;   /* for each launch: 1 + the kernel that the tuner chose, or 0 */
} Lowered;

typedef struct TensorKernel {
    const TirFunction *function; /* checked */
    Variant summary;             /* stands for all the launches, where the API gives a variant */
    _Atomic(Lowered *) lowered;
    _Atomic(struct Arena *) spare; /* the last call's memory for temporaries on the CPU */
} TensorKernel;

/* In tensorir.c. For use in `kernel_make`'s `fill`. */
void tensorir_define(tilec_kernel *kernel, const TirFunction *original);

/* Sets `*lowered`, which belongs to the kernel. */
tilec_status tensorir_lower(TensorKernel *kernel, TirTarget target, const Lowered **lowered,
                            tilec_report **report);

/* In tensorir_launch.c: the API's calls. `text` gathers what `format` says, if it is not NULL. */
tilec_status tensorir_dispatch(tilec_kernel *kernel, const tilec_call *call, bool runs,
                               const tilec_variant **variant, tilec_report **report);
tilec_status tensorir_emit(tilec_kernel *kernel, const tilec_call *call, tilec_format format, char **text,
                           tilec_report **report);

#endif
