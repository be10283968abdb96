/* Triton's typing rules: how constants become tensors, and how tensors convert, broadcast and combine. */
#ifndef TILEC_FRONT_TENSOR_H
#define TILEC_FRONT_TENSOR_H

#include "front/evaluator.h"

/* The first takes its element type from the value. */
const Object *tensor_new(Front *front, Value *value);
const Object *tensor_typed(Front *front, Value *value, const LanguageType *element);

/* A tensor as it is, or a number as a scalar of the first type that holds it. Fails for anything else. */
const Object *tensor_from(Front *front, const Object *object);

/* What a plain assignment does: numbers become tensors, inside tuples too, and the rest stays. */
const Object *tensor_decay(Front *front, const Object *object);

/* A number as a scalar of the given type, rounded once. An integer must fit. */
const Object *tensor_constant(Front *front, const Object *number, const LanguageType *element);

/* `tl.cast` of a tensor or a number, and its bitcast. */
const Object *tensor_convert(Front *front, const Object *object, const LanguageType *element);
const Object *tensor_round(Front *front, const Object *tensor, const LanguageType *element,
                           Rounding rounding);
const Object *tensor_bitcast(Front *front, const Object *tensor, const LanguageType *element);

/* Whether a number can take this type in arithmetic, rather than widening it. */
bool number_adopts(const Object *number, const LanguageType *element);

/* The type in which tensors or numbers are combined. */
const LanguageType *tensor_promote(Front *front, const Object *a, const Object *b, bool divides);

/* Converts both to that type, but for pointers, and stretches them to one shape. */
void tensor_unify(Front *front, const Object **a, const Object **b, bool divides);

/* A type whose shape, and layout if any, all the values stretch to. Null values are passed over. */
const Type *common_shape(Front *front, int count, Value *const *values);

Value *with_new_axis(Front *front, Value *value, int axis);

/* Gives a value leading axes, and stretches it, to match `like`. */
Value *stretch_to(Front *front, Value *value, const Type *like);

/* Stretches each value that is not NULL to their common shape, which it returns. */
const Type *stretch_together(Front *front, int count, Value **values);

/* A tile of `like`'s elements. Fails unless the extents are ones that a tile can have. */
const Type *checked_tile(Front *front, const Type *like, int rank, const int64_t *extents);

/* A tensor of one element as a scalar; NULL if it has more. */
Value *only_element(Front *front, Value *value);

const char *shape_text(Front *front, const Type *type);

/* At least one operand is a tensor. `right` is NULL for a unary operator. */
const Object *tensor_operate(Front *front, Operator op, const Object *left, const Object *right);

const Object *tensor_subscript(Front *front, const Object *tensor, const Object *index);

#endif
