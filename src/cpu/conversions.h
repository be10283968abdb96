/* Casts, spelled out in the few that a CPU has: between integers of neighbouring sizes, between 32- and
 * 64-bit numbers where the value is in range, and on x86 between f16 and f32. They serve scalars and vectors
 * alike. */
#ifndef TILEC_CPU_CONVERSIONS_H
#define TILEC_CPU_CONVERSIONS_H

#include "cpu/cpu.h"
#include "ir/builder.h"

Value *build_plain_cast(Builder *builder, CpuTarget target, Value *operand, DType dtype, Rounding rounding);

/* The same bits in another dtype. */
Value *reinterpret(Builder *builder, Value *operand, DType dtype);

#endif
