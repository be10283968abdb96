/* How values are spelled in the C text, and the statements for ops that have no blocks. */
#ifndef TILEC_CPU_C_TEXT_H
#define TILEC_CPU_C_TEXT_H

#include "cpu/cpu.h"

typedef struct CPrinter {
    Context *context;
    Text text;
    CpuTarget target;
    int lanes;
    int *numbers; /* by id; 0 until the value is first printed */
    int last_number;
    Map lines;                   /* for `span_line` */
    const Source *marked_source; /* that the last #line was of */
} CPrinter;

/* Such as `f32`, `f32v` and `mask`. */
const char *c_type(const CPrinter *printer, const Type *type);

/* Constants, and pointers at a fixed distance from another, need no variable and no statement. */
bool is_spelled_in_place(const Op *op);

/* Its variable, or such a spelling. */
const char *c_value(CPrinter *printer, const Value *value);

/* The types and macros that the rest needs. */
void print_c_types(CPrinter *printer);

/* Declares and computes the op's result. */
void print_c_operation(CPrinter *printer, const Op *op);

#endif
