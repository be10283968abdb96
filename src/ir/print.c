/* The IR as text. Values are numbered in the order in which they appear, so equal functions print alike. */
#include "ir/evaluate.h"
#include "ir/rules.h"

#include <inttypes.h>

/* ---- Attributes ---- */

void describe_fusion(Text *text, const Op *op)
{
    if (op->attributes.may_fuse)
        text_append(text, " may_fuse");
    if (op->attributes.is_natural)
        text_append(text, " natural");
}

void describe_rounding(Text *text, const Op *op)
{
    static const char *const names[] = {"", " toward_zero", " down", " up"};
    text_append(text, names[op->attributes.rounding]);
}

void describe_hint(Text *text, const Op *op)
{
    static const char *const names[] = {"multiple_of", "contiguous", "constant", "nonnegative"};
    Hint hint = op->attributes.hint;
    text_printf(text, " %s=%" PRId64 " axis=%d", names[hint.kind], hint.amount, hint.axis);
}

void describe_constant(Text *text, const Op *op)
{
    DType dtype = op->results[0]->type->dtype;
    uint64_t bits = op->attributes.bits;
    if (dtype_is_float(dtype))
        text_printf(text, " %.*g", dtype == DTYPE_F64 ? 17 : 9, bits_to_double(dtype, bits));
    else if (dtype_is_signed(dtype))
        text_printf(text, " %" PRId64, bits_to_integer(dtype, bits));
    else
        text_printf(text, " %" PRIu64, bits);
}

void describe_axis(Text *text, const Op *op)
{
    text_printf(text, " axis=%d", op->attributes.axis);
}

void describe_order(Text *text, const Op *op)
{
    for (int axis = 0; axis < op->results[0]->type->rank; axis++)
        text_printf(text, axis == 0 ? " order=%d" : ",%d", op->attributes.order[axis]);
}

void describe_lanes(Text *text, const Op *op)
{
    for (int lane = 0; lane < op->results[0]->type->shape[0]; lane++)
        text_printf(text, lane == 0 ? " lanes=%d" : ",%d", op->attributes.lanes[lane]);
}

void describe_scan(Text *text, const Op *op)
{
    text_printf(text, " axis=%d%s", op->attributes.axis, op->attributes.reverse ? " reverse" : "");
}

void describe_dot(Text *text, const Op *op)
{
    static const char *const names[] = {"", " tf32", " tf32x3", " bf16x3", " bf16x6"};
    text_append(text, names[op->attributes.precision]);
}

void describe_memory(Text *text, const Op *op)
{
    static const char *const orderings[] = {"", " acquire", " release", " acquire_release"};
    static const char *const scopes[] = {"", " scope=program", " scope=system"};
    static const char *const caches[] = {"",          " cache=ca", " cache=cg", " cache=cs",
                                         " cache=cv", " cache=wb", " cache=wt"};
    static const char *const evictions[] = {"", " evict_first", " evict_last"};
    MemoryAttributes memory = op->attributes.memory;
    text_printf(text, "%s%s%s%s%s%s", orderings[memory.ordering], scopes[memory.scope], caches[memory.cache],
                evictions[memory.eviction], memory.is_volatile ? " volatile" : "",
                memory.from_descriptor ? " descriptor" : "");
    if (memory.checked_axes != 0)
        text_printf(text, " checked_axes=%#x", memory.checked_axes);
}

void describe_atomic(Text *text, const Op *op)
{
    static const char *const names[] = {"add", "min", "max", "and", "or", "xor", "exchange"};
    text_printf(text, " %s", names[op->attributes.memory.atomic]);
    describe_memory(text, op);
}

void describe_loop(Text *text, const Op *op)
{
    LoopAttributes loop = op->attributes.loop;
    if (loop.stage_count != 0)
        text_printf(text, " stages=%d", loop.stage_count);
    if (loop.unroll_factor != 0)
        text_printf(text, " unroll=%d", loop.unroll_factor);
    text_printf(text, "%s%s", loop.flatten ? " flatten" : "", loop.warp_specialize ? " warp_specialize" : "");
}

void describe_bytes(Text *text, const Op *op)
{
    text_printf(text, " bytes=%" PRId64, op->attributes.bytes);
}

void describe_message(Text *text, const Op *op)
{
    text_append(text, " ");
    text_append_quoted(text, op->attributes.message);
}

void describe_assembly(Text *text, const Op *op)
{
    text_append(text, " ");
    text_append_quoted(text, op->attributes.assembly.text);
    text_append(text, " ");
    text_append_quoted(text, op->attributes.assembly.constraints);
    text_printf(text, " pack=%d", op->attributes.assembly.pack);
}

/* ---- Structure ---- */

typedef struct Printer {
    Text text;
    int *numbers; /* by id; one more than is printed, and 0 for a value not yet defined */
    int next_number;
} Printer;

static void print_use(Printer *printer, const Value *value)
{
    if (printer->numbers[value->id] == 0)
        text_append(&printer->text, "%?");
    else
        text_printf(&printer->text, "%%%d", printer->numbers[value->id] - 1);
}

static void print_definition(Printer *printer, const Value *value)
{
    printer->numbers[value->id] = ++printer->next_number;
    print_use(printer, value);
}

static void print_arguments(Printer *printer, const Block *block, const Parameter *parameters)
{
    Text *text = &printer->text;
    text_append(text, "(");
    for (int i = 0; i < block->arguments.count; i++) {
        text_append(text, i > 0 ? ", " : "");
        print_definition(printer, block->arguments.items[i]);
        if (parameters != NULL && parameters[i].name != NULL)
            text_printf(text, " %s", parameters[i].name);
        text_append(text, ": ");
        print_type(text, block->arguments.items[i]->type);
        if (parameters != NULL && parameters[i].divisibility > 1)
            text_printf(text, " multiple_of=%" PRId64, parameters[i].divisibility);
    }
    text_append(text, ")");
}

static void print_block(Printer *printer, const Block *block, int depth);

static void print_op(Printer *printer, const Op *op, int depth)
{
    Text *text = &printer->text;
    text_printf(text, "%*s", 2 * depth, "");
    for (int i = 0; i < op->result_count; i++) {
        print_definition(printer, op->results[i]);
        text_append(text, i + 1 < op->result_count ? ", " : " = ");
    }
    text_append(text, op_info[op->opcode].text);
    for (int i = 0; i < op->operand_count; i++) {
        text_append(text, i > 0 ? ", " : " ");
        print_use(printer, op->operands[i]);
    }
    if (op_info[op->opcode].describe != NULL)
        op_info[op->opcode].describe(text, op);
    for (int i = 0; i < op->result_count; i++) {
        text_append(text, i > 0 ? ", " : " : ");
        print_type(text, op->results[i]->type);
    }
    for (int i = 0; i < op->block_count; i++)
        print_block(printer, op->blocks[i], depth);
    text_append(text, "\n");
}

static void print_block(Printer *printer, const Block *block, int depth)
{
    text_append(&printer->text, " {\n");
    if (block->parent != NULL && block->arguments.count > 0) {
        text_printf(&printer->text, "%*s", 2 * depth + 2, "");
        print_arguments(printer, block, NULL);
        text_append(&printer->text, "\n");
    }
    FOR_EACH_OP (op, block)
        if (op->opcode != OP_YIELD || op->operand_count > 0)
            print_op(printer, op, depth + 1);
    text_printf(&printer->text, "%*s}", 2 * depth, "");
}

const char *function_text(const Function *function)
{
    Printer printer = {{function->context}, NEW_ARRAY(function->context, int, function->value_count)};
    text_printf(&printer.text, "function %s", function->name);
    print_arguments(&printer, function->body, function->parameters.items);
    print_block(&printer, function->body, 0);
    text_append(&printer.text, "\n");
    return text_string(&printer.text);
}
