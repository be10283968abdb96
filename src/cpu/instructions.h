/* The C that does each op, for scalars and for each kind of vector.
 *
 * A template is a statement in which these stand for C text. "The elements" are the result's, or those that a
 * store writes.
 *
 *     @r  the result                      @0 @1...  the operands; @W is all of operand 0
 *     @T  the elements' type              @E  the type of one of them
 *     @V  operand 0's type                @M  the type of a comparison of one register
 *     @w  the elements' bits              @b  their bytes in one register; for `offset`, a pointee's
 *     @s  x86's suffix for operand 0      @S  that for the elements (ps, pd, d, q...)
 *     @f  "f" if operand 0 is f32         @u, @x, @m  if it is signed: "", "s", "s"; else "u", "z", "u"
 *
 * A vector of 64-bit elements is two registers, and its template runs once for each, on the matching halves
 * of its other operands. */
#ifndef TILEC_CPU_INSTRUCTIONS_H
#define TILEC_CPU_INSTRUCTIONS_H

#include "cpu/cpu.h"

/* For one element; NULL if the op has no such form. */
const char *scalar_template(const Op *op);

/* NULL if the op must go lane by lane. */
const char *vector_template(const Op *op, CpuTarget target);

/* What the templates call. */
const char *template_support(CpuTarget target);

#endif
