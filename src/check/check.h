/* The checker: rewrites tile IR so that it finds its own faults, on any back end.
 *
 * The rewritten function has one more parameter, which points at a `CheckState`. The launch fills in the
 * tensors' bounds there, the first fault is recorded there, and the kernel goes on without the bad access. */
#ifndef TILEC_CHECK_CHECK_H
#define TILEC_CHECK_CHECK_H

#include "ir/ir.h"

/* The addresses [begin, end). */
typedef struct TensorBounds {
    uint64_t begin, end;
} TensorBounds;

typedef struct CheckState {
    uint64_t site; /* of the first fault, from 1; or 0 */
    uint64_t program[3], lane;
    uint64_t details[2];
    TensorBounds bounds[]; /* one for each of the original parameters */
} CheckState;

typedef struct Checks Checks;

/* Replaces the function. `follows_padding` adds the search for masked lanes that win a maximum or minimum. */
const Checks *add_checks(Function **function, bool follows_padding);

/* Fails with TILEC_ERROR_KERNEL if the state holds a fault. `arguments` are the launch's. */
void check_outcome(Context *context, const Checks *checks, const CheckState *state,
                   const uint64_t *arguments);

/* An access through a parameter whose every offset is computed in 32 bits, or NULL. */
const Op *find_narrow_access(const Function *function, int parameter);

#endif
