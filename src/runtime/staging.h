/* Runs the interpreter or the simulator on tensors that are on a GPU, by way of copies. */
#ifndef TILEC_RUNTIME_STAGING_H
#define TILEC_RUNTIME_STAGING_H

#include "runtime/variant.h"

tilec_status run_staged(const Variant *variant, const Binding *binding, tilec_report **report);

#endif
