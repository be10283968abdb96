/* Facts that only a launch can establish. */
#ifndef TILEC_OPT_GUARD_RANGES_H
#define TILEC_OPT_GUARD_RANGES_H

#include "ir/plan.h"

/* Marks, in place, the sums of indices that the plan's guard then shows to be `is_natural`, where that
 * lengthens their contiguity or their remainders'. */
void guard_ranges(Function *function, Plan *plan, const Launch *launch);

#endif
