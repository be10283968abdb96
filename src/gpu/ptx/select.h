/* What the two halves of instruction selection share. */
#ifndef TILEC_GPU_PTX_SELECT_H
#define TILEC_GPU_PTX_SELECT_H

#include "ir/hardware.h"
#include "ir/rewriter.h"

typedef struct Selector {
    Rewriter rewriter;
    int architecture;
} Selector;

/* These build an element-wise op on scalars, or a cast, from ops that the printer has a row for. */
Value *select_elementwise(Selector *selector, Opcode opcode, const Type *type, int count,
                          Value *const *operands);
Value *select_cast(Selector *selector, Value *value, DType to, Rounding rounding);

/* A quotient or remainder of integers, if the divisor is a constant from 2 up; else NULL. */
Value *select_division(Selector *selector, Opcode opcode, Value *dividend, Value *divisor);

/* Packs what two values of the old function became, computing both at once where an instruction can. */
Value *select_pair(Selector *selector, const Value *low, const Value *high);

#endif
