/* Follows suspect elements through a kernel, so that they are reported only if they come to matter.
 *
 * Masked lanes are full of nonsense that is never stored, and so is the side of a `where` that is not taken.
 * So a value that may hold suspect elements gets a *shadow*: a tile of i32 in its shape, which is 0 where the
 * element is sound. This module carries shadows through selections, changes of shape, branches and loops; a
 * `ShadowRules` says where they begin, how they pass through arithmetic, and where they are faults. */
#ifndef TILEC_CHECK_SHADOWS_H
#define TILEC_CHECK_SHADOWS_H

#include "check/sites.h"

typedef struct Shadows Shadows;

typedef struct ShadowRules {
    bool (*begins)(const Op *op); /* its result may be suspect whatever its operands are */
    bool (*passes)(const Op *op); /* its results may be suspect if an operand is */

    /* For such an op, once it has been copied: the shadow of its results. */
    Value *(*derive)(Shadows *shadows, const Op *op);

    /* For every op, before it is copied. */
    void (*inspect)(Shadows *shadows, const Op *op);
} ShadowRules;

struct Shadows {
    Rewriter rewriter;
    const ShadowRules *rules;
    Checks *checks;
    bool *is_suspect; /* these two go by old id */
    Value **values;
    bool is_growing;
};

Function *follow_shadows(const Function *function, Checks *checks, const ShadowRules *rules);

/* Of an old value. Zeros if it is not suspect. */
Value *shadow_of(Shadows *shadows, const Value *value);

/* Makes it a fault of `op` that the value's shadow is positive in a lane of the mask, which may be NULL. */
void forbid_shadow(Shadows *shadows, FaultKind kind, const Op *op, const Value *value, const Value *mask);

#endif
