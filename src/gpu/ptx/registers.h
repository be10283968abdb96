/* Names the register of each value. The assembler allocates the real ones, so the only aim is to need few
 * moves: that keeps the text short, and the assembler serialises a wgmma whose sums are moved while it is in
 * flight. */
#ifndef TILEC_GPU_PTX_REGISTERS_H
#define TILEC_GPU_PTX_REGISTERS_H

#include "ir/ir.h"

/* A byte lives in a register of 16 bits, whose upper half means nothing. */
typedef enum RegisterClass { CLASS_PREDICATE, CLASS_16, CLASS_32, CLASS_64, CLASS_COUNT } RegisterClass;

typedef struct Register {
    RegisterClass kind;
    int number;
    int busy_until; /* see ir/lifetime.h */
} Register;

typedef struct Registers {
    Register **of; /* by value id; NULL for a constant */
    int counts[CLASS_COUNT];
    const int *last_uses;
} Registers;

Registers assign_registers(const Function *function);

Register *fresh_register(Context *context, Registers *registers, DType dtype);

/* Whether the op only renames its operand, so that the two share a register. */
bool is_renaming(const Op *op);

#endif
