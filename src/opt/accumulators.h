/* Finds the values of a loop that only gather terms, so that the order of the iterations does not matter to
 * them. */
#ifndef TILEC_OPT_ACCUMULATORS_H
#define TILEC_OPT_ACCUMULATORS_H

#include "ir/ir.h"

/* If nothing in the loop looks at carried value `index` but to combine more terms with it, all by one op that
 * commutes and associates, that opcode; else OP_COUNT. `uses` is from `count_uses`. */
Opcode accumulating_opcode(const Op *loop, int index, const int *uses);

/* Whether the function lets such a value's terms be regrouped: exactly, or by its leave to reorder sums. */
bool may_regroup(const Function *function, Opcode opcode, DType dtype);

/* A loop whose iterations could be shared out, because every value that it carries may be regrouped, and
 * neither it nor anything before it in the function's body does more than read. */
typedef struct Accumulation {
    const Op *loop;       /* NULL if there is none that loads anything */
    Opcode *opcodes;      /* for each carried value */
    int64_t loaded_bytes; /* in one iteration */
    bool multiplies;      /* matrices */
} Accumulation;

Accumulation find_accumulation(const Function *function);

#endif
