/* How Gluon's layouts travel through the evaluator, and leave it.
 *
 * While a Gluon kernel is evaluated, a tile's type carries its scheme. Element-wise ops and control flow pass
 * it on with the type. Only a `declare` op changes it, and says how the new scheme follows from those of its
 * sources:
 *
 *     %1 = arange : 32xi32
 *     %2 = declare %1 : 32xi32 Auto                         gl.arange(0, 32)
 *     %3 = reshape (declare %2) : 32x1xi32
 *     %4 = declare %3, %2 expands 1 : 32x1xi32 Auto         %2[:, None]
 *     %5 = declare %4, %4 same : 32x1xi32 Blocked(...)      gl.set_auto_layout(%4, ...)
 *
 * A tile with no scheme at all was made by the library for its own use, and takes whichever it meets. */
#ifndef TILEC_FRONT_GLUON_RESOLVE_H
#define TILEC_FRONT_GLUON_RESOLVE_H

#include "front/gluon/scheme.h"
#include "ir/ir.h"

/* From RELATION_PERMUTES on, many schemes give one result, so what is inferred through them yields. */
typedef enum Relation {
    RELATION_SAME,
    RELATION_EXPANDS,
    RELATION_REDUCES,
    RELATION_PERMUTES,
    RELATION_RESHAPES,
    RELATION_JOINS,
    RELATION_SPLITS,
} Relation;

const Type *type_with_scheme(Context *context, const Type *type, const Scheme *scheme);

static inline Numbers shape_of(const Type *type)
{
    return numbers_of(type->rank, type->shape);
}

/* The scheme of a result of type `to`, given its source's. Refuses a source that does not suit. */
const Scheme *scheme_of_result(Site site, Declaration declaration, const Scheme *source, const Type *from,
                               const Type *to);

/* Infers the Auto layouts, and gives the function without schemes. For a GPU, or if it uses shared memory or
 * partitions, that is at the middle level, with the programmer's layouts pinned wherever data moves.
 * Otherwise layouts cannot be observed, and it is plain tiles. */
Function *resolve_schemes(Function *function, bool is_for_gpu);

#endif
