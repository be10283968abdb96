/* Rewrites that serve every target. Those that return a function leave the one that they were given as it
 * is. */
#ifndef TILEC_OPT_OPT_H
#define TILEC_OPT_OPT_H

#include "ir/ir.h"

/* What every back end gets: folded, with multiply-adds formed, tiles that only move round a loop turned into
 * scalar offsets, and no dead code. Serves every level. */
Function *optimize(const Function *function);

/* Drops, in place, the ops and the results of loops and branches that no effect depends on. */
void remove_dead_code(Function *function);

/* Moves pure ops out of the loops that they do not depend on. */
Function *hoist_invariants(const Function *function);

/* Rounds a float product and the sum that alone uses it once, where both allow it. */
Function *fuse_multiply_adds(const Function *function);

/* A tile of pointers or integers that a loop advances by a scalar is no longer carried: it is its first value
 * plus a scalar, which is a product of the index where the step never changes. */
Function *close_inductions(const Function *function);

/* Turns block ops into loads, stores and atomics on tiles of pointers, but for those that `keep` (if given)
 * picks. */
Function *expand_block_accesses(const Function *function, bool (*keep)(const Op *op));

#endif
