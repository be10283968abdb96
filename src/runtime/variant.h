/* A variant: what is left of a compilation once it can run. It never changes after its kernel has it. */
#ifndef TILEC_RUNTIME_VARIANT_H
#define TILEC_RUNTIME_VARIANT_H

#include "runtime/binding.h"
#include "runtime/target.h"

struct Variant {
    tilec_variant public; /* first, so that a pointer to it is one to the whole */
    tilec_kernel *kernel;
    Key key;
    Target target;
    tilec_call call;         /* a copy of the call that made it, so that it can be emitted again */
    bool stays_in_arguments; /* it reaches memory only through its tensors, and hands out no address */
    const struct HostCode *host_code; /* a GPU's plan */
    const struct Checks *checks;      /* if it was compiled with the checker */
    void *code;                       /* the back end's own */
    Context *context;                 /* the compilation's, if the code points into it */
    struct Kept *kept;
};

/* The variant does not live in the context: it is stored in `*owner` at once, to be destroyed after a
 * failure. */
void variant_create(Context *context, const Binding *binding, const Target *target, Variant **owner);

/* Accepts NULL. */
void variant_destroy(Variant *variant);

/* Memory that lives as long as the variant: a copy of `bytes`, or zeros if that is NULL. */
void *variant_keep(Context *context, Variant *variant, const void *bytes, size_t size);

#define KEEP_NEW(context, variant, Type, count) \
    ((Type *)variant_keep(context, variant, NULL, (size_t)(count) * sizeof(Type)))

/* Has `release(resource)` called when the variant is destroyed, or at once if that cannot be recorded. */
void variant_defer(Context *context, Variant *variant, void (*release)(void *), void *resource);

#endif
