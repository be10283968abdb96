/* The builder's simplifications. */
#ifndef TILEC_IR_FOLD_H
#define TILEC_IR_FOLD_H

#include "ir/builder.h"

/* Returns a simpler value equal to the one result of `op`, which is a sketch in no block; or NULL. It may
 * also put the sketch's operands in their normal order. */
Value *fold(Builder *builder, Op *op);

#endif
