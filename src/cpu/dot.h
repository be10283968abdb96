/* What the files that lower a matrix product share. */
#ifndef TILEC_CPU_DOT_H
#define TILEC_CPU_DOT_H

#include "cpu/dot_form.h"
#include "cpu/lowering.h"

/* An operand in memory. Once it is prepared, its type counts words. */
typedef struct Operand {
    const Value *tile;
    const Type *type;
    const View *view;
    int inner_axis;
} Operand;

typedef struct Product {
    Lowering *lowering;
    const Op *op;
    DotForm form;
    Operand panels, factors;
    const View *result;
    int vectors; /* across a panel */
    int block_rows, depth;
    Run corner;  /* of the block of the result that is in hand */
    Value *call; /* counts the micro-kernel's runs */
    LineList upcoming;
    int depth_unroll;
} Product;

Operand prepare_operand(Lowering *lowering, const Op *op, DotForm form, int index);

void emit_amx_product(Product *product);

#endif
