/* Finds the lanes that reach only stores which mask them off, so that nobody need compute them. In
 *
 *     total = dot(load(a + (rows % m)[:, None] * k + inner), b)
 *     store(c + ..., total, mask=rows[:, None] < m)
 *
 * a row of the product, and so of the left operand, is needed only where `rows < m`. */
#ifndef TILEC_OPT_NEEDS_H
#define TILEC_OPT_NEEDS_H

#include "ir/ir.h"

typedef struct NeedTable NeedTable;

NeedTable *find_needs(const Function *function);

/* A comparison with one wide axis, as long as the tile's `axis`: where it is false, the tile's elements may
 * be anything. NULL if all are needed. It may be defined after the tile. No address or mask of an access is
 * ever left to be anything. */
const Value *needed_where(const NeedTable *table, const Value *tile, int axis);

/* A term of the mask's conjunction that is an upper bound, and changes along no axis but this; or NULL. */
const Value *upper_bound_along(const Value *mask, int axis);

#endif
