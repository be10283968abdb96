/* How a matrix product is laid over vectors, which the storage planner needs to know too. */
#ifndef TILEC_CPU_DOT_FORM_H
#define TILEC_CPU_DOT_FORM_H

#include "cpu/storage.h"

/* The result's lanes run along one of its last two axes. The operand that has that axis is cut into panels
 * and read by vectors; the other is read an element at a time. Either way, an operand's inner axis is the one
 * of its last two that it does not share with the result. */
typedef struct DotForm {
    int lane_axis, row_axis;
    int panel_operand;
    int panel_width; /* in elements */
    int block_rows;  /* how many rows of a panel's width are in registers at once */
    bool uses_amx;
} DotForm;

enum { MAX_ACCUMULATORS = 24, AMX_SIDE = 16 };

/* The load that an operand is, perhaps transposed, if the product had better read it in place than copy
 * it. */
const Value *borrowed_load(const Op *dot, int operand, const TilePlan *tiles, CpuTarget target);

DotForm dot_form(const Op *dot, const TilePlan *tiles, CpuTarget target);

#endif
