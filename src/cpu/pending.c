/* Stands in until this part is written, so that the library links. Delete it then. */
#include "cpu/cpu.h"

#pragma GCC diagnostic ignored "-Wunused-parameter"

CpuKernel cpu_compile(const Function *function, CpuTarget target)
{
    fail_at(function->context, TILEC_ERROR_UNSUPPORTED, NO_SPAN, "not written yet: src/cpu/pending.c");
}
