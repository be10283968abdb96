/* What the runtime does with each back end's output. */
#ifndef TILEC_RUNTIME_BACKEND_H
#define TILEC_RUNTIME_BACKEND_H

#include "runtime/compile.h"

typedef struct Backend {
    /* Sets the variant's `code` from the compilation's. */
    void (*load)(Compilation *compilation);

    /* Runs a grid that is not empty. The host is suspended. */
    tilec_status (*run)(const Variant *variant, const Binding *binding, tilec_report **report);

    bool runs_ir; /* the code points into the compilation's context, which the variant must then keep */
} Backend;

extern const Backend interp_backend, cpu_backend, sim_backend, cuda_backend;

const Backend *backend_of(const Target *target);

/* Where a kernel's `print` goes, for the back ends that hand over a line at a time. */
void print_line(void *unused, const char *line);

#endif
