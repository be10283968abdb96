/* A kernel, and the table in which a launch finds its variant without a lock. */
#ifndef TILEC_RUNTIME_KERNEL_H
#define TILEC_RUNTIME_KERNEL_H

#include "front/front.h"
#include "ir/ir.h"

typedef struct Variant Variant;

/* Gives a kernel's IR. `arguments` is as `front_compile` takes it, and the result has the same parameters. */
typedef Function *BuildFunction(Context *context, void *function, const tilec_object *arguments,
                                const FrontOptions *options);

struct tilec_kernel {
    tilec_definition definition;
    Context *context;              /* holds what is fixed when the kernel is made */
    BuildFunction *build;          /* if not NULL, it stands in for the host and the front end */
    const struct Script *script;   /* for a kernel from a source file */
    bool is_decorated;             /* there, with @autotune or @heuristics */
    const tilec_value *defaults;   /* NULL, or one for each parameter */
    struct TensorKernel *tensorir; /* for a TensorIR function, whose launches have the variants */
    _Atomic(struct Table *) table;
    size_t variant_count;
    uint64_t *recorded; /* the launches that TILEC_RECORD has */
    int recorded_count;
};

/* Makes a kernel: `fill` sets its definition, allocating in the context that it is given. */
tilec_status kernel_make(void (*fill)(Context *, tilec_kernel *, const void *), const void *argument,
                         tilec_kernel **kernel, tilec_report **report);

/* For use in `fill`: copies a definition with its names. */
void kernel_define(tilec_kernel *kernel, const tilec_definition *definition);

/* Returns -1 if there is none of that name. */
int kernel_parameter_index(const tilec_kernel *kernel, const char *name);

typedef struct Key {
    const uint64_t *words;
    size_t count;
    uint64_t hash;
} Key;

Variant *kernel_find(const tilec_kernel *kernel, Key key);

/* Gives the variant to the kernel and returns it, or returns the one with its key that another thread added
 * first, or NULL if there is no memory. In those two cases the caller still owns it. */
Variant *kernel_add(tilec_kernel *kernel, Variant *variant);

/* Round work that is long and needs no host. */
static inline void *kernel_suspend_host(const tilec_kernel *kernel)
{
    return kernel->definition.suspend ? kernel->definition.suspend() : NULL;
}

static inline void kernel_resume_host(const tilec_kernel *kernel, void *state)
{
    if (kernel->definition.resume != NULL)
        kernel->definition.resume(state);
}

#endif
