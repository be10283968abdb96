/* What is certain about the integers, pointers and masks of a function, as numbers known at compile time.
 *
 * Cut an axis into equal runs that start at multiples of their length. `pid * 64 + arange(64)` rises by one
 * through runs of 64 (its contiguity) that start at multiples of 64 (its divisibility); that `< n`, with n a
 * multiple of 16, keeps its value through runs of 16 (its constancy). All three are powers of two, and all
 * hold under wrapping: no run of integers passes the end of its dtype. Apart from the programmer's hints,
 * nothing is assumed. */
#ifndef TILEC_OPT_FACTS_H
#define TILEC_OPT_FACTS_H

#include "opt/range.h"

typedef struct AxisFacts {
    int contiguity; /* pointers rise by one pointee */
    int adjacency;  /* the contiguity if nothing wrapped round: a guide to the best order, and no proof */
    int constancy;
    int64_t divisibility; /* of each contiguous run's first element; for pointers, in bytes */
} AxisFacts;

typedef struct Facts {
    int64_t divisibility; /* of every element */
    Range range;
    AxisFacts axes[]; /* one for each of the value's */
} Facts;

typedef struct FactTable FactTable;

/* Ops may be added to the function afterwards, but not changed. */
FactTable *find_facts(const Function *function);

const Facts *facts_of(FactTable *table, const Value *value);

/* What is left of it without the programmer's hints. Kernels commonly claim a whole tile of `rows % m`, and get
 * away with it because Triton believes them no further than one aligned access. So must we. */
int proved_contiguity(FactTable *table, const Value *value, int axis);

/* How many elements along `axis` one aligned access can move, for tiles of pointers and their mask (or NULL):
 * they are adjacent, start at a multiple of their size together, and are masked alike. */
int access_width(FactTable *table, const Value *pointers, const Value *mask, int axis);

/* The same for an access that can stop part of the way: the mask need only hold for the first elements.
 * Triton makes no such access, so no hint is believed for it. */
int ragged_width(FactTable *table, const Value *pointers, const Value *mask, int axis);

#endif
