/* What `@autotune` and `@heuristics` do in Python, for a kernel from a file: they complete its calls. What
 * a call gives itself always stays. */
#ifndef TILEC_RUNTIME_DECORATORS_H
#define TILEC_RUNTIME_DECORATORS_H

#include "runtime/script.h"

/* For a kernel that `is_decorated`: replaces the call by one, in the context, that also has what its
 * decorators supply. Unless it `tunes`, it takes the first configuration. Accepts a NULL context. */
tilec_status complete_call(Context *context, tilec_kernel *kernel, const tilec_call **call, bool tunes,
                           tilec_report **report);

/* The same, but gives the call of every configuration. */
tilec_status list_candidates(Context *context, tilec_kernel *kernel, const tilec_call *call,
                             tilec_tuning *tuning, tilec_report **report);

/* ---- The steps of that, which a build takes in its own way. None changes the call that it is given. ---- */

typedef struct Decorators {
    Context *context;
    tilec_kernel *kernel;
    OpenHost host;
    const FileKernel *file;
    uint16_t flags; /* of each value that they supply */
} Decorators;

Decorators decorators_open(Context *context, tilec_kernel *kernel);

/* How many of the configurations there are to choose from: none, if the call gives all that they would. */
int count_configs(const Decorators *decorators, const tilec_call *call);

const tilec_call *call_with_config(const Decorators *decorators, const tilec_call *call, int config);
const tilec_call *call_with_value(const Decorators *decorators, const tilec_call *call, const char *name,
                                  const tilec_object *value);

/* NULL if the call does not give it. */
const tilec_value *argument_of_call(const tilec_kernel *kernel, const tilec_call *call, const char *name);

/* What a heuristic gives for a call. */
tilec_object apply_heuristic(const Decorators *decorators, int index, const Binding *binding);

#endif
