/* What Gluon adds to the evaluator. Its built-ins are primitives for prelude/gluon*.py, which has the
 * language itself.
 *
 * The hooks here leave a tile with no scheme alone, so Triton's built-ins call them without asking which
 * language they serve. */
#ifndef TILEC_FRONT_GLUON_GLUON_H
#define TILEC_FRONT_GLUON_GLUON_H

#include "front/builtin.h"
#include "front/gluon/resolve.h"

extern const Builtin scheme_builtins[], tile_builtins[], buffer_builtins[], hardware_builtins[];

/* Whether the row makes an op that no Triton kernel may hold. */
bool needs_gluon(const Builtin *builtin);

static inline Site front_site(const Front *front)
{
    return (Site){front->context, front->builder.span};
}

/* ---- Hooks (tiles.c) ---- */

/* Gives `result`, which an op that changes shapes made of `sources`, the scheme that follows from theirs. */
Value *gluon_follow(Front *front, Value *result, Declaration declaration, int source_count,
                    Value *const *sources);

/* The scheme of an element-wise op on tiles of these two types. Fails if they are at odds. */
const Scheme *gluon_common_scheme(Front *front, const Type *a, const Type *b);

/* The tile under that common scheme. */
Value *gluon_adopt(Front *front, Value *tile, const Type *like);

/* ---- Layouts as objects (scheme_builtins.c): records of prelude/gluon_layouts.py's classes ---- */

const Object *object_of_scheme(Front *front, const Scheme *scheme);

typedef enum Wanted { WANTS_ANY, WANTS_DISTRIBUTED, WANTS_SHARED } Wanted;

const Scheme *scheme_argument(Front *front, const Call *call, int index, Wanted wanted);
Numbers numbers_argument(Front *front, const Call *call, int index);

/* ---- For the other built-ins ---- */

/* `type` in a distributed scheme, which must suit its shape and the warps at hand (tiles.c). */
const Type *type_in_scheme(Front *front, const Type *type, const Scheme *scheme);

/* The handle of a shared-memory descriptor (buffer_builtins.c). */
Value *buffer_argument(Front *front, const Call *call, int index);

/* A buffer with the elements, shape and shared scheme of the three arguments from `index` on. */
const Type *buffer_type_arguments(Front *front, const Call *call, int index);

#endif
