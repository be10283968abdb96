/* One compilation, in three steps. Only the first calls the host, so the second may run on any thread. */
#ifndef TILEC_RUNTIME_COMPILE_H
#define TILEC_RUNTIME_COMPILE_H

#include "ir/plan.h"
#include "runtime/variant.h"

typedef struct Compilation {
    Context *context; /* NULL if there was no memory for one */
    tilec_status status;
    const Binding *binding;
    bool is_for_text; /* nothing will run, so no device or toolchain is needed */
    Target target;
    tilec_report **report; /* while the host is being called */
    Function *source, *optimized;
    CpuKernel cpu;
    Plan *plan;
    Variant *variant;
} Compilation;

/* Chooses the target and runs the front end. The binding must outlive the compilation. */
void compilation_start(Compilation *compilation, const Binding *binding, bool is_for_text,
                       tilec_report **report);

/* Generates the code and, unless it is for text, loads it. Does nothing after a failure. */
void compilation_build(Compilation *compilation);

/* Whether another configuration of the kernel might not fail so. */
static inline bool is_loss(tilec_status status)
{
    return status == TILEC_ERROR_STATIC_ASSERT || status == TILEC_ERROR_RESOURCES ||
           status == TILEC_ERROR_UNSUPPORTED;
}

/* Passes on its warnings and its failure. */
tilec_status compilation_report(const Compilation *compilation, tilec_report **report);

/* Reports, frees the compilation, and gives the variant to the kernel. */
tilec_status compilation_finish(Compilation *compilation, const Variant **variant, tilec_report **report);

/* Frees a compilation at any step, or does nothing if it is finished. */
void compilation_abandon(Compilation *compilation);

/* The binding's variant, compiled on this thread if need be, and whose guard the binding passes. */
tilec_status find_variant(Binding *binding, const Variant **variant, tilec_report **report);

/* One stage of the binding's compilation, for `tilec_free`. */
tilec_status emit_text(Binding *binding, tilec_format format, char **text, tilec_report **report);

#endif
