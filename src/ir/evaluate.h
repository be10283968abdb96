/* The meaning of the element-wise ops, for the folder, the interpreter and the simulator alike.
 * An element is its bits, in the low end of a uint64_t whose other bits are zero. */
#ifndef TILEC_IR_EVALUATE_H
#define TILEC_IR_EVALUATE_H

#include "ir/ir.h"

/* An element-wise op apart from its values. */
typedef struct Operation {
    Opcode opcode;
    DType result, operand; /* of the last operand, which is the one that can differ in kind */
    Rounding rounding;
    int pointee_bytes;
} Operation;

Operation operation_of(const Op *op);

uint64_t evaluate(Operation operation, const uint64_t *operands);

/* results[i] from operands[0][i], operands[1][i]... The results may be one of the operands. */
void evaluate_many(Operation operation, size_t count, const uint64_t *const *operands, uint64_t *results);

/* What an atomic leaves in memory. Float min and max order -0 below +0. */
uint64_t evaluate_atomic(AtomicKind kind, DType dtype, uint64_t old, uint64_t operand);

/* Between elements and C's numbers, converting as a cast would. */
double bits_to_double(DType dtype, uint64_t bits);
int64_t bits_to_integer(DType dtype, uint64_t bits); /* of an integer or pointer; a u64 keeps its bits */
uint64_t double_to_bits(DType dtype, double number);
uint64_t integer_to_bits(DType dtype, int64_t integer);

/* Between elements and memory, at any alignment. A bool reads as true from any byte but zero. */
uint64_t read_element(DType dtype, const void *address);
void write_element(DType dtype, void *address, uint64_t bits);

/* The element that changes nothing under an op with TRAIT_ASSOCIATES. */
uint64_t identity_bits(Opcode opcode, DType dtype);

#endif
