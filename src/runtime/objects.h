/* From the API's values, which are flat and quick to bind, to the objects that the front end takes. */
#ifndef TILEC_RUNTIME_OBJECTS_H
#define TILEC_RUNTIME_OBJECTS_H

#include "runtime/binding.h"

/* The kernel's host, while it is open. */
typedef struct OpenHost {
    tilec_host host;
    tilec_object function;
    tilec_host_answer (*describe)(void *state, void *handle, tilec_object *result);
    void *describe_state;
} OpenHost;

/* Calls `body` with the kernel's host open, and closes it whatever happens. */
void with_host(Context *context, const tilec_kernel *kernel,
               void (*body)(Context *, const OpenHost *, void *), void *argument);

/* The call's arguments, with a PARAMETER for each leaf. */
tilec_object argument_objects(Context *context, const OpenHost *host, const Binding *binding);

/* The call's arguments by name, as constants. A tensor there has `shape`, `size` and `itemsize`. */
tilec_object argument_values(Context *context, const OpenHost *host, const Binding *binding);

/* Evaluates an expression over those. */
tilec_object evaluate_over_arguments(Context *context, const OpenHost *host, const Binding *binding,
                                     const char *label, const char *expression);

/* Sets the binding's grid from its call's `grid_text`. */
tilec_status evaluate_grid(Binding *binding, tilec_report **report);

#endif
