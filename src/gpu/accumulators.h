/* Finds the values of a loop that only gather terms, so that the order of the iterations does not matter to
 * them. */
#ifndef TILEC_GPU_ACCUMULATORS_H
#define TILEC_GPU_ACCUMULATORS_H

#include "ir/ir.h"

/* If nothing in the loop looks at carried value `index` but to combine more terms with it, all by one op that
 * commutes and associates, that opcode; else OP_COUNT. `uses` is from `count_uses`. */
Opcode accumulating_opcode(const Op *loop, int index, const int *uses);

/* Whether the function lets such a value's terms be regrouped: exactly, or by its leave to reorder sums. */
bool may_regroup(const Function *function, Opcode opcode, DType dtype);

#endif
