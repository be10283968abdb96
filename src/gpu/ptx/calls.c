/* The PTX that is not one instruction of ours: calls to the driver's printf and assert, and inline
 * assembly. */
#include "base/bits.h"
#include "gpu/ptx/printer.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

static void pass_string(Printer *printer, const char *parameter, const char *string)
{
    emit(printer, ".param .b64 $s; cvta.global.u64 %td,$s; st.param.b64 [$s],%td;", parameter,
         ptx_string(printer, string), parameter);
}

static void print_assert(Printer *printer, const Op *op)
{
    int skip = printer->label_count++;
    printer->asserts = true;
    emit(printer, "@$r bra $$L$d; {\n", op->operands[0], skip);
    pass_string(printer, "message", op->attributes.message);
    pass_string(printer, "file", op->span.source != NULL ? op->span.source->path : "");
    pass_string(printer, "kernel", printer->function->name);
    emit(printer, ".param .b32 line; st.param.b32 [line],$d; .param .b64 size; st.param.b64 [size],1;",
         op->span.source != NULL ? span_position(op->span).line : 0);
    emit(printer, "call __assertfail,(message,file,line,kernel,size); }\n$$L$d:\n", skip);
}

static void print_line(Printer *printer, const Op *op)
{
    printer->prints = true;
    emit(printer, "{\n.local .align 8 .b8 values[$d];", 8 * MAX(op->operand_count, 1));
    for (int i = 0; i < op->operand_count; i++)
        emit(printer, "st.local.b64 [values+$d],$r;", 8 * i, op->operands[i]);
    pass_string(printer, "format", string_printf(printer->context, "%s\n", op->attributes.message));
    emit(printer, ".param .b64 list; cvta.local.u64 %td,values; st.param.b64 [list],%td;"
                  ".param .b32 printed; call (printed),vprintf,(format,list); }\n");
}

/* A constraint that is a number makes its operand the first value of that result. */
static void move_tied_operands(Printer *printer, const Op *op)
{
    const char *constraint = op->attributes.assembly.constraints;
    for (int i = -op->result_count; constraint != NULL && i < op->operand_count; i++) {
        long tied = i >= 0 && isdigit((unsigned char)*constraint) ? strtol(constraint, NULL, 10) : -1;
        if (tied >= 0 && tied < op->result_count)
            emit_moves(printer, 1, &op->results[tied], &op->operands[i]);
        constraint = strchr(constraint, ',');
        constraint = constraint != NULL ? constraint + 1 : NULL;
    }
}

/* `$n` and `${n}` stand for the results and then the operands, and `$$` for a dollar sign. */
static void print_assembly(Printer *printer, const Op *op)
{
    move_tied_operands(printer, op);
    emit(printer, "{\n");
    for (const char *at = op->attributes.assembly.text; *at != '\0'; at++) {
        const char *digits = at[0] == '$' ? at + 1 + (at[1] == '{') : "";
        if (!isdigit((unsigned char)*digits)) {
            text_append_bytes(&printer->body, at, 1);
            at += at[0] == '$' && at[1] == '$';
            continue;
        }
        char *end;
        long index = strtol(digits, &end, 10);
        if (index >= op->result_count + op->operand_count)
            fail_at(printer->context, TILEC_ERROR_COMPILE, op->span,
                    "the assembly names $%ld, but has only %d operands", index,
                    op->result_count + op->operand_count);
        emit(printer, "$r",
             index < op->result_count ? op->results[index] : op->operands[index - op->result_count]);
        at = at[1] == '{' && strchr(end, '}') != NULL ? strchr(end, '}') : end - 1;
    }
    emit(printer, "\n}\n");
}

bool print_call(Printer *printer)
{
    const Op *op = printer->op;
    if (op->opcode == OP_ASSERT)
        print_assert(printer, op);
    else if (op->opcode == OP_PRINTF)
        print_line(printer, op);
    else if (op->opcode == OP_ASSEMBLY || op->opcode == OP_VOLATILE_ASSEMBLY)
        print_assembly(printer, op);
    else
        return false;
    return true;
}
