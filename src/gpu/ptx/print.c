/* Prints a kernel as PTX: the module round it, its operands and its control flow. */
#include "gpu/ptx.h"
#include "ir/hardware.h"

#include "base/bits.h"
#include "base/lines.h"
#include "gpu/ptx/printer.h"
#include "ir/thread.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

static const char *const register_prefixes[CLASS_COUNT] = {"%p", "%h", "%r", "%d"};
static const char *const register_types[CLASS_COUNT] = {"pred", "b16", "b32", "b64"};

const char *ptx_type(DType dtype)
{
    static const char *const names[DTYPE_COUNT] = {
        [DTYPE_BOOL] = "pred", [DTYPE_I8] = "s8",       [DTYPE_I16] = "s16",     [DTYPE_I32] = "s32",
        [DTYPE_I64] = "s64",   [DTYPE_U8] = "u8",       [DTYPE_U16] = "u16",     [DTYPE_U32] = "u32",
        [DTYPE_U64] = "u64",   [DTYPE_F16] = "f16",     [DTYPE_BF16] = "bf16",   [DTYPE_F32] = "f32",
        [DTYPE_F64] = "f64",   [DTYPE_POINTER] = "u64", [DTYPE_F8E4M3] = "e4m3", [DTYPE_F8E5M2] = "e5m2",
    };
    return names[dtype];
}

const char *ptx_register_type(DType dtype)
{
    int bits = dtype_bits(dtype);
    return register_types[bits == 1 ? CLASS_PREDICATE : MAX(log2_of((uint64_t)bits) - 3, CLASS_16)];
}

/* ---- Operands ---- */

/* Most of the text is these, and printf takes several times as long. */
static void append_integer(Text *text, int64_t integer)
{
    char digits[24], *first = digits + sizeof digits;
    uint64_t rest = integer < 0 ? -(uint64_t)integer : (uint64_t)integer;
    do
        *--first = (char)('0' + rest % 10);
    while ((rest /= 10) != 0);
    if (integer < 0)
        *--first = '-';
    text_append_bytes(text, first, (size_t)(digits + sizeof digits - first));
}

static void append_register(Text *text, const Register *name)
{
    text_append_bytes(text, register_prefixes[name->kind], 2);
    append_integer(text, name->number);
}

static void append_immediate(Text *text, const Value *constant)
{
    DType dtype = constant->type->dtype;
    uint64_t bits = constant->op->attributes.bits;
    if (dtype == DTYPE_F32)
        text_printf(text, "0f%08" PRIX64, bits);
    else if (dtype == DTYPE_F64)
        text_printf(text, "0d%016" PRIX64, bits);
    else if (bits >> 32 != 0)
        text_printf(text, "0x%" PRIX64, bits);
    else
        append_integer(text, dtype_is_signed(dtype) ? sign_extend(bits, dtype_bits(dtype)) : (int64_t)bits);
}

/* A constant gets a register, at the kernel's start, only once some instruction insists. */
static const Register *register_of(Printer *printer, const Value *value)
{
    Register **name = &printer->registers.of[value->id];
    if (*name == NULL) {
        *name = fresh_register(printer->context, &printer->registers, value->type->dtype);
        text_printf(&printer->entry, "mov.%s ", register_types[(*name)->kind]);
        append_register(&printer->entry, *name);
        text_append(&printer->entry, ",");
        append_immediate(&printer->entry, value);
        text_append(&printer->entry, ";\n");
    }
    return *name;
}

static void append_value(Printer *printer, const Value *value)
{
    DType dtype = value->type->dtype;
    if (defined_by(value, OP_CONSTANT) &&
        (dtype_bits(dtype) >= 32 || (dtype != DTYPE_BOOL && !dtype_is_float(dtype))))
        append_immediate(&printer->body, value);
    else
        append_register(&printer->body, register_of(printer, value));
}

static void append_list(Printer *printer, int count, Value *const *values)
{
    for (int i = 0; i < count; i++) {
        text_append_bytes(&printer->body, i == 0 ? "{" : ",", 1);
        append_register(&printer->body, register_of(printer, values[i]));
    }
    text_append(&printer->body, "}");
}

static void append_guard(Printer *printer, const Value *predicate)
{
    if (is_constant(predicate, 1))
        return;
    text_append(&printer->body, "@");
    append_register(&printer->body, register_of(printer, predicate));
    text_append(&printer->body, " ");
}

static void append_address(Printer *printer)
{
    text_append(&printer->body, "[");
    append_register(&printer->body, register_of(printer, printer->op->operands[0]));
    if (printer->op->attributes.access.offset != 0) {
        text_append(&printer->body, "+");
        append_integer(&printer->body, printer->op->attributes.access.offset);
    }
    text_append(&printer->body, "]");
}

static void append_field(Printer *printer, char field, va_list *arguments)
{
    Text *text = &printer->body;
    const Op *op = printer->op;
    if (isdigit((unsigned char)field)) {
        append_value(printer, field == '0' ? op->results[0] : op->operands[field - '1']);
    } else if (field == 't' || field == 'b') {
        text_append(text, (field == 't' ? ptx_type : ptx_register_type)(
                              op->operands[op->operand_count - 1]->type->dtype));
    } else if (field == 'v') {
        append_value(printer, va_arg(*arguments, const Value *));
    } else if (field == 'r') {
        append_register(text, register_of(printer, va_arg(*arguments, const Value *)));
    } else if (field == 'l') {
        int count = va_arg(*arguments, int);
        append_list(printer, count, va_arg(*arguments, Value *const *));
    } else if (field == 'p') {
        append_guard(printer, va_arg(*arguments, const Value *));
    } else if (field == 's') {
        text_append(text, va_arg(*arguments, const char *));
    } else if (field == 'd') {
        append_integer(text, va_arg(*arguments, int));
    } else if (field == 'a') {
        append_address(printer);
    } else {
        text_append(text, "$");
    }
}

void emit(Printer *printer, const char *form, ...)
{
    va_list arguments;
    va_start(arguments, form);
    while (*form != '\0') {
        size_t length = strcspn(form, "$;");
        text_append_bytes(&printer->body, form, length);
        form += length;
        if (*form == ';') {
            text_append_bytes(&printer->body, ";\n", 2);
            form += form[1] == ' ' ? 2 : 1;
        } else if (*form == '$') {
            append_field(printer, form[1], &arguments);
            form += 2;
        }
    }
    va_end(arguments);
}

static void emit_move(Printer *printer, const Register *to, const Register *from_register, const Value *from)
{
    emit(printer, "mov.$s ", register_types[to->kind]);
    append_register(&printer->body, to);
    emit(printer, ",");
    if (from_register != NULL)
        append_register(&printer->body, from_register);
    else
        append_value(printer, from);
    emit(printer, ";");
}

void emit_moves(Printer *printer, int count, Value *const *to, Value *const *from)
{
    Register **of = printer->registers.of, **saved = NEW_ARRAY(printer->context, Register *, count);
    for (int i = 0; i < count; i++) {
        const Register *source = of[from[i]->id];
        for (int earlier = 0; source != NULL && source != of[to[i]->id] && earlier < i; earlier++) {
            if (of[to[earlier]->id] == source && of[from[earlier]->id] != source) {
                saved[i] = fresh_register(printer->context, &printer->registers, from[i]->type->dtype);
                emit_move(printer, saved[i], source, NULL);
            }
        }
    }
    for (int i = 0; i < count; i++)
        if (of[to[i]->id] != of[from[i]->id])
            emit_move(printer, of[to[i]->id], saved[i], from[i]);
}

const char *ptx_string(Printer *printer, const char *string)
{
    const char *name = string_printf(printer->context, "$string%d", printer->string_count++);
    text_printf(&printer->globals, ".global .b8 %s[]={", name);
    for (const char *at = string; *at != '\0'; at++)
        text_printf(&printer->globals, "%d,", (unsigned char)*at);
    text_append(&printer->globals, "0};\n");
    return name;
}

/* ---- Source lines ---- */

static int file_number(Printer *printer, const char *path)
{
    for (int i = 0; i < printer->files.count; i++)
        if (strcmp(printer->files.items[i], path) == 0)
            return i + 1;
    LIST_PUSH(printer->context, &printer->files, path);
    text_printf(&printer->globals, ".file %d \"", printer->files.count);
    for (const char *at = path; *at != '\0'; at++)
        text_append_bytes(&printer->globals, *at >= ' ' && *at <= '~' && *at != '"' && *at != '\\' ? at : "_",
                          1);
    text_append(&printer->globals, "\"\n");
    return printer->files.count;
}

static void print_place(Printer *printer, Span span)
{
    if (span.source == NULL)
        return;
    const char *start = span.source->text + span.begin, *place = map_get_pointer(&printer->places, start);
    if (place == NULL) {
        place = string_printf(printer->context, ".loc %d %d 0\n", file_number(printer, span.source->path),
                              span_line(printer->context, &printer->lines, span));
        map_put_pointer(printer->context, &printer->places, start, (void *)place);
    }
    if (printer->last_place == NULL ||
        (place != printer->last_place && strcmp(place, printer->last_place) != 0))
        text_append(&printer->body, place);
    printer->last_place = place;
}

/* ---- Control flow ---- */

static void print_block(Printer *printer, const Block *block);

static void print_branch(Printer *printer, const Op *op, int side)
{
    print_block(printer, op->blocks[side]);
    emit_moves(printer, op->result_count, op->results, block_yield(op->blocks[side])->operands);
}

static void print_if(Printer *printer, const Op *op)
{
    int otherwise = printer->label_count++, end = printer->label_count++;
    emit(printer, "@!$r bra $$L$d;", op->operands[0], otherwise);
    print_branch(printer, op, 0);
    bool has_else = op->result_count > 0 || op->blocks[1]->first != op->blocks[1]->last;
    if (has_else)
        emit(printer, "bra $$L$d;", end);
    emit(printer, "$$L$d:\n", otherwise);
    if (has_else) {
        print_branch(printer, op, 1);
        emit(printer, "$$L$d:\n", end);
    }
}

static void print_for(Printer *printer, const Op *op)
{
    int head = printer->label_count++, end = printer->label_count++;
    const Value *index = op->blocks[0]->arguments.items[0], *count = op->operands[0];
    int bits = dtype_bits(count->type->dtype);
    emit_moves(printer, op->result_count, op->results, op->operands + 1);
    emit(printer, "mov.b$d $r,0; setp.eq.b$d %t,$v,0; @%t bra $$L$d; $$L$d:\n", bits, index, bits, count, end,
         head);
    if (op->attributes.loop.unroll_factor == 1)
        emit(printer, ".pragma \"nounroll\";");
    print_branch(printer, op, 0);
    emit(printer, "add.u$d $r,$r,1; setp.ne.b$d %t,$r,$v; @%t bra $$L$d; $$L$d:\n", bits, index, index, bits,
         index, count, head, end);
}

static void print_repeat(Printer *printer, const Op *op)
{
    int head = printer->label_count++;
    const Op *yield = block_yield(op->blocks[0]);
    emit_moves(printer, op->result_count, op->results, op->operands);
    emit(printer, "$$L$d:\n", head);
    print_block(printer, op->blocks[0]);
    emit(printer, "mov.pred %t,$r;", yield->operands[0]);
    emit_moves(printer, op->result_count, op->results, yield->operands + 1);
    emit(printer, "@%t bra $$L$d;", head);
}

static void print_block(Printer *printer, const Block *block)
{
    FOR_EACH_OP (op, block) {
        if (op->opcode == OP_CONSTANT || op->opcode == OP_YIELD || is_renaming(op))
            continue;
        printer->op = op;
        print_place(printer, op->span);
        if (op->opcode == OP_IF)
            print_if(printer, op);
        else if (op->opcode == OP_FOR)
            print_for(printer, op);
        else if (op->opcode == OP_REPEAT)
            print_repeat(printer, op);
        else if (!print_arithmetic(printer) && !print_machine_op(printer) && !print_call(printer))
            fail_at(printer->context, TILEC_ERROR_INTERNAL, op->span, "internal error: no PTX for '%s' on %s",
                    op_info[op->opcode].text,
                    op->operand_count > 0 ? type_text(printer->context, op->operands[0]->type) : "nothing");
    }
}

/* ---- The module ---- */

const char *ptx_kernel_name(const Function *function)
{
    Text name = {.context = function->context};
    for (const char *at = function->name; *at != '\0'; at++)
        text_append_bytes(&name, (unsigned char)*at < 128 && isalnum((unsigned char)*at) ? at : "_", 1);
    const char *spelled = text_string(&name);
    bool is_legal = isalpha((unsigned char)spelled[0]) || (spelled[0] == '_' && spelled[1] != '\0');
    return is_legal && strcmp(spelled, "WARP_SZ") != 0
               ? spelled
               : string_printf(function->context, "kernel_%s", spelled);
}

static void load_parameters(Printer *printer)
{
    const ValueList *parameters = &printer->function->body->arguments;
    for (int i = 0; i < parameters->count; i++) {
        const Value *parameter = parameters->items[i];
        if (printer->registers.last_uses[parameter->id] == 0)
            continue;
        if (parameter->type->dtype == DTYPE_BOOL)
            emit(printer, "ld.param.u8 %th,[$$p$d]; setp.ne.b16 $r,%th,0;", i, parameter);
        else
            emit(printer, "ld.param.b$d $r,[$$p$d];", dtype_bits(parameter->type->dtype), parameter, i);
    }
}

static void print_signature(Text *text, const Printer *printer)
{
    const Function *function = printer->function;
    const ValueList *parameters = &function->body->arguments;
    text_printf(text, ".visible .entry %s(", ptx_kernel_name(function));
    for (int i = 0; i < parameters->count + printer->tensor_map_count; i++) {
        text_append(text, i > 0 ? "," : "");
        if (i < parameters->count)
            text_printf(text, "\n.param .b%d $p%d", 8 * dtype_bytes(parameters->items[i]->type->dtype), i);
        else
            text_printf(text, "\n.param .align 64 .b8 $map%d[%d]", i - parameters->count, TENSOR_MAP_BYTES);
    }
    const int *threads = function->block.threads;
    text_printf(text, ")\n.reqntid %d,%d,%d\n", threads[0], MAX(threads[1], 1), MAX(threads[2], 1));
    if (function->options.max_registers > 0)
        text_printf(text, ".maxnreg %d\n", function->options.max_registers);
}

/* The oldest version that has all that is used, for the sake of old drivers. Later chips run Hopper's
 * portable instructions. */
static void print_header(Text *text, const Printer *printer)
{
    text_printf(text, ".version %s\n.target sm_%d%s\n.address_size 64\n",
                printer->writes_tensor_maps ? "8.3" : "8.1", MIN(printer->architecture, HOPPER),
                printer->architecture == HOPPER ? "a" : "");
    if (printer->prints)
        text_append(text, ".extern .func (.param .b32 r) vprintf(.param .b64 f,.param .b64 a);\n");
    if (printer->asserts)
        text_append(text,
                    ".extern .func __assertfail(.param .b64 m,.param .b64 f,.param .b32 l,.param .b64 k,"
                    ".param .b64 s);\n");
    text_append(text, ".extern .shared .align 1024 .b8 $shared[];\n");
    text_append(text, text_string(&printer->globals));
}

const char *print_ptx(const Function *function, int architecture)
{
    Context *context = function->context;
    Text blank = {.context = context}, text = blank;
    Printer printer = {context, function, architecture, assign_registers(function), blank, blank, blank};
    load_parameters(&printer);
    print_block(&printer, function->body);

    print_header(&text, &printer);
    print_signature(&text, &printer);
    text_append(&text, "{\n.reg .pred %t; .reg .b8 %b<4>; .reg .b16 %th; .reg .b32 %tr; .reg .b64 %td;\n");
    for (int kind = 0; kind < CLASS_COUNT; kind++)
        if (printer.registers.counts[kind] > 0)
            text_printf(&text, ".reg .%s %s<%d>;\n", register_types[kind], register_prefixes[kind],
                        printer.registers.counts[kind]);
    if (function->block.local_bytes > 0)
        text_printf(&text, ".local .align 16 .b8 $local[%d];\n", function->block.local_bytes);
    text_append(&text, text_string(&printer.entry));
    text_append(&text, text_string(&printer.body));
    text_append(&text, "ret;\n}\n");
    return text_string(&text);
}
