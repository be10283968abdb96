/* What the files of the PTX printer share. */
#ifndef TILEC_GPU_PTX_PRINTER_H
#define TILEC_GPU_PTX_PRINTER_H

#include "gpu/ptx/registers.h"

typedef struct Printer {
    Context *context;
    const Function *function;
    int architecture;
    Registers registers;
    Text globals, entry, body; /* before the kernel; its first instructions; the rest */
    const Op *op;              /* the one being printed */
    int label_count, string_count, tensor_map_count;
    bool prints, asserts, writes_tensor_maps;

    LIST(const char *) files;
    Map places; /* from a span's start to its `.loc` line */
    Map lines;  /* for `span_line` */
    const char *last_place;
} Printer;

/* Appends lines for the op in hand; a `;` ends each instruction. In the form:
 *
 *     $0       its result                      $1 to $9   its operands, in registers or as immediates
 *     $t, $b   its last operand's type, as a number (s32) and as bits (b32)
 *     $v       a `const Value *` argument      $r         the same, always in a register
 *     $l       a count and an array of values, as a list in braces
 *     $p       a predicate to guard by         $s, $d     a string, an int
 *     $a       the address of an access        $$         a dollar sign
 *
 * %t, %b0 to %b3, %th, %tr and %td are scratch registers. */
void emit(Printer *printer, const char *form, ...);

/* Copies all the values at once, so the two lists may share registers. */
void emit_moves(Printer *printer, int count, Value *const *to, Value *const *from);

/* Such as `s32` and `bf16`; and `b32`, or `pred`, for the register that holds it. */
const char *ptx_type(DType dtype);
const char *ptx_register_type(DType dtype);

/* Declares a string in global memory, and returns its name. */
const char *ptx_string(Printer *printer, const char *string);

/* Each prints the op in hand if it is of the file's kind, and says whether it was. */
bool print_arithmetic(Printer *printer);
bool print_machine_op(Printer *printer);
bool print_call(Printer *printer);

#endif
