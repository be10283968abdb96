/* Stands in until this part is written, so that the library links. Delete it then. */
#include "gpu/gpu.h"

#pragma GCC diagnostic ignored "-Wunused-parameter"

Plan *gpu_compile(const Function *function, GpuTarget target)
{
    fail_at(function->context, TILEC_ERROR_UNSUPPORTED, NO_SPAN, "not written yet: src/gpu/pending.c");
}
