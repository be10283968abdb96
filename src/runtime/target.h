/* What a call is compiled for: decided by its device, then the environment, then its own `target`. */
#ifndef TILEC_RUNTIME_TARGET_H
#define TILEC_RUNTIME_TARGET_H

#include "cpu/cpu.h"

typedef enum BackendKind { BACKEND_INTERP, BACKEND_CPU, BACKEND_SIM, BACKEND_CUDA } BackendKind;

typedef struct Target {
    BackendKind backend;
    char name[32]; /* `target_choose` takes it back */
    CpuTarget cpu;
    int architecture; /* the compute capability that GPU code is written for; 0 on the CPU */
    int shared_bytes; /* the most that one block may have */
    int processor_count;
} Target;

/* `name` may be NULL. A GPU's index must be known, unless `is_for_text`: then nothing is asked of the machine
 * that the name settles. */
Target target_choose(Context *context, const char *name, tilec_device device, bool is_for_text);

static inline bool target_is_gpu(const Target *target)
{
    return target->architecture != 0;
}

#endif
