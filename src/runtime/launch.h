/* The steps of a launch, which the tuner takes one at a time. */
#ifndef TILEC_RUNTIME_LAUNCH_H
#define TILEC_RUNTIME_LAUNCH_H

#include "runtime/cuda.h"
#include "runtime/variant.h"

/* Evaluates and checks the grid, and makes the call's GPU current, if it has one. That seals the binding.
 * After success, the caller ends with `cuda_leave(scope)`. */
tilec_status prepare_launch(Binding *binding, CudaScope *scope, tilec_report **report);

/* Runs the variant unless the grid is empty. The host must be suspended already. */
tilec_status run_variant(const Variant *variant, const Binding *binding, tilec_report **report);

/* `tilec_launch`, or `tilec_compile` unless it `runs`, for a call that has all its arguments. */
tilec_status dispatch_call(tilec_kernel *kernel, const tilec_call *call, bool runs,
                           const tilec_variant **result, tilec_report **report);

#endif
