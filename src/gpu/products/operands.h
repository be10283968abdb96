/* The layouts and the operands of a `dot` of the function that is being rewritten. */
#ifndef TILEC_GPU_PRODUCTS_OPERANDS_H
#define TILEC_GPU_PRODUCTS_OPERANDS_H

#include "gpu/products/products.h"
#include "ir/rewriter.h"
#include "opt/facts.h"

typedef struct Operands {
    Context *context;
    Rewriter *rewriter;
    Builder *builder;
    GpuTarget target;
    FactTable *facts;
    Map staged;
} Operands;

/* Whether the product's left operand is made from an earlier one in its block. */
bool is_chained(Context *context, const Op *dot);

const Layout *sum_layout(const Operands *operands, const Op *dot);
const Layout *operand_layout(const Operands *operands, const Op *dot, int index);

/* Where wgmma will find an operand. */
typedef enum OperandPlace {
    PLACE_STREAM,      /* in the buffer that a pipeline filled */
    PLACE_REGISTERS,   /* where it was computed: only the left one */
    PLACE_STAGED,      /* in a buffer that is written each time */
    PLACE_STAGED_ONCE, /* in a buffer that is written outside the loops in which it does not change */
} OperandPlace;

OperandPlace place_of_operand(const Op *dot, int index);

/* The type of the view that an operand in a stream will be. */
const Type *streamed_type(Context *context, Value *operand);

Value *operand_in_registers(Operands *operands, const Op *dot, int index);
Value *operand_for_warpgroups(Operands *operands, const Op *dot, int index);

#endif
