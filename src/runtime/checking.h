/* The runtime's side of the checker (TILEC_CHECK=1). */
#ifndef TILEC_RUNTIME_CHECKING_H
#define TILEC_RUNTIME_CHECKING_H

#include "runtime/compile.h"

/* Adds the checks to the compilation's source, if they are asked for. If not, it only warns of a tensor that
 * is too large for the offsets into it. */
const struct Checks *prepare_checks(Compilation *compilation);

/* Runs a variant that has checks, waits for it, and reports its first fault. */
tilec_status run_checked(const Variant *variant, const Binding *binding, tilec_report **report);

#endif
