/* The C that does each op, for scalars and for each kind of vector.
 *
 * A template is a statement in which these stand for C text:
 *
 *     @r  the result          @0 @1...  the operands        @T  the result's type     @E  the element's type
 *     @V  operand 0's type    @b  bytes in one register's worth of the elements, or in one pointee for
 * `offset`
 *     @s  x86's suffix for operand 0 (ps, pd, d, q...)      @S  the same for the result
 *     @w  the elements' bits  @u  "u" if operand 0 is unsigned                        @x  "s" if signed, else
 * "z"
 *     @f  "f" for f32, as libm has it                       @M  the type of a comparison of one register
 *     @m  "s" if signed, else "u"
 *
 * "The elements" are the result's, or those that a store writes. A vector of 64-bit elements is two
 * registers, and its template runs once for each, on the matching halves of its other operands. */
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
