/* Prints a function of scalars and vectors as C: its control flow, and the entry point that runs programs. */
#include "base/lines.h"
#include "cpu/c_text.h"
#include "cpu/passes.h"

static void print_block(CPrinter *printer, const Block *block, int depth);

static void start_line(CPrinter *printer, int depth)
{
    text_printf(&printer->text, "\n%*s", depth, "");
}

static void declare(CPrinter *printer, const Value *value, const char *initial)
{
    text_printf(&printer->text, "%s %s%s%s;", c_type(printer, value->type), c_value(printer, value),
                initial != NULL ? "=" : "", initial != NULL ? initial : "");
}

/* Hands the last values that a block yields to its op's results. */
static void print_yield(CPrinter *printer, const Op *yield)
{
    const Op *owner = yield->parent->parent;
    int first = yield->operand_count - owner->result_count;
    for (int i = 0; i < owner->result_count; i++)
        text_printf(&printer->text, "%s=%s;", c_value(printer, owner->results[i]),
                    c_value(printer, yield->operands[first + i]));
    if (owner->opcode == OP_REPEAT)
        text_printf(&printer->text, "if(!%s)break;", c_value(printer, yield->operands[0]));
}

static void print_if(CPrinter *printer, const Op *op, int depth)
{
    for (int i = 0; i < op->result_count; i++)
        declare(printer, op->results[i], NULL);
    bool is_likely = op->blocks[1]->kind == BLOCK_ONCE;
    text_printf(&printer->text, is_likely ? "if(__builtin_expect(%s,1)){" : "if(%s){",
                c_value(printer, op->operands[0]));
    print_block(printer, op->blocks[0], depth + 1);
    text_append(&printer->text, "}else{");
    print_block(printer, op->blocks[1], depth + 1);
    text_append(&printer->text, "}");
}

/* The results carry the values round, and the body works on copies, so that they can all change at once. */
static void print_loop(CPrinter *printer, const Op *op, int depth)
{
    for (int i = 0; i < op->result_count; i++)
        declare(printer, op->results[i], c_value(printer, loop_initial(op, i)));
    if (op->opcode == OP_FOR) {
        const Value *index = op->blocks[0]->arguments.items[0];
        const char *name = c_value(printer, index);
        text_printf(&printer->text, "for(%s %s=0;%s!=%s;%s++){", c_type(printer, index->type), name, name,
                    c_value(printer, op->operands[0]), name);
    } else {
        text_append(&printer->text, "for(;;){");
    }
    for (int i = 0; i < op->result_count; i++)
        declare(printer, loop_carried(op, i), c_value(printer, op->results[i]));
    print_block(printer, op->blocks[0], depth + 1);
    text_append(&printer->text, "}");
}

static void print_assertion(CPrinter *printer, const Op *op)
{
    char message[sizeof printer->context->diagnostic.message];
    span_describe(op->span, "error",
                  string_printf(printer->context, "assertion failed: %s", op->attributes.message), message,
                  sizeof message);
    text_printf(&printer->text, "if(!%s)return ", c_value(printer, op->operands[0]));
    text_append_quoted(&printer->text, message);
    text_append(&printer->text, ";");
}

static void print_printing(CPrinter *printer, const Op *op)
{
    text_append(&printer->text, "launch->print(");
    text_append_quoted(&printer->text, op->attributes.message);
    for (int i = 0; i < op->operand_count; i++)
        text_printf(&printer->text, ",%s", c_value(printer, op->operands[i]));
    text_append(&printer->text, ");");
}

static void print_op(CPrinter *printer, const Op *op, int depth)
{
    Context *context = printer->context;
    switch (op->opcode) {
    case OP_PROGRAM_COUNT:
        declare(printer, op->results[0], string_printf(context, "launch->grid[%d]", op->attributes.axis));
        break;
    case OP_SCRATCH:
        declare(printer, op->results[0], "(u64)scratch");
        break;
    case OP_IF:
        print_if(printer, op, depth);
        break;
    case OP_FOR:
    case OP_REPEAT:
        print_loop(printer, op, depth);
        break;
    case OP_YIELD:
        print_yield(printer, op);
        break;
    case OP_ASSERT:
        print_assertion(printer, op);
        break;
    case OP_PRINT_LINE:
        print_printing(printer, op);
        break;
    default:
        print_c_operation(printer, op);
    }
}

static void mark_line(CPrinter *printer, Span span)
{
    if (!printer->target.marks_lines || span.source == NULL)
        return;
    text_printf(&printer->text, "\n#line %d", span_line(printer->context, &printer->lines, span));
    if (span.source != printer->marked_source) {
        text_append(&printer->text, " ");
        text_append_quoted(&printer->text, span.source->path);
    }
    printer->marked_source = span.source;
}

static void print_block(CPrinter *printer, const Block *block, int depth)
{
    FOR_EACH_OP (op, block) {
        if (is_spelled_in_place(op))
            continue;
        mark_line(printer, op->span);
        start_line(printer, depth);
        print_op(printer, op, depth);
    }
}

static void print_parameters(CPrinter *printer, const Function *function)
{
    int count = function->parameters.count - RUN_PARAMETERS;
    for (int i = count; i < function->parameters.count; i++)
        declare(printer, function->body->arguments.items[i], function->parameters.items[i].name);
    for (int i = 0; i < count; i++) {
        const Value *parameter = function->body->arguments.items[i];
        const char *bits = string_printf(printer->context, "launch->arguments[%d]", i);
        start_line(printer, 1);
        declare(printer, parameter,
                string_printf(printer->context, "((union{u64 a;%s b;}){%s}).b",
                              c_type(printer, parameter->type), bits));
    }
}

/* What must be seen to as a call starts or ends. */
typedef struct Uses {
    bool streams, amx;
} Uses;

static void note_uses(Op *op, void *state)
{
    Uses *uses = state;
    uses->streams |= op->opcode == OP_VECTOR_STORE && op->attributes.memory.cache == CACHE_STREAMING;
    uses->amx |= op->opcode == OP_AMX_STORE;
}

/* Palette 1, with all eight registers at their full 16 rows of 64 bytes. */
static const char amx_setup[] = "\n static const struct{u8 palette[16];u16 bytes[16];u8 rows[16];}shapes="
                                "{{1},{64,64,64,64,64,64,64,64},{16,16,16,16,16,16,16,16}};"
                                "\n asm volatile(\"ldtilecfg %0\"::\"m\"(shapes));";

const char *print_c(const Function *function, CpuTarget target, const char *entry_name)
{
    Context *context = function->context;
    CPrinter printer = {
        context, {context}, target, lane_count(target), NEW_ARRAY(context, int, function->value_count)};
    print_c_types(&printer);
    text_printf(&printer.text,
                "typedef struct{const u64*arguments;i32 grid[3];int(*print)(const "
                "char*,...);}Launch;\n\n"
                "const char*%s(const Launch*launch,i64 first,i64 end,void*scratch,i32 resumes){",
                entry_name);
    Uses uses = {0};
    walk_ops(function->body, note_uses, &uses);
    text_append(&printer.text, uses.amx ? amx_setup : "");
    print_parameters(&printer, function);
    print_block(&printer, function->body, 1);
    text_append(&printer.text, uses.amx ? "\n asm volatile(\"tilerelease\");" : "");
    text_append(&printer.text, uses.streams ? "\n asm volatile(\"sfence\":::\"memory\");" : "");
    text_append(&printer.text, "\n return 0;\n}\n");
    return text_string(&printer.text);
}
