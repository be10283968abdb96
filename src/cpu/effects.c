/* Stores, and the ops that take a tile's elements one at a time. */
#include "base/bits.h"
#include "cpu/lowering.h"

/* ---- Stores ---- */

/* A large tensor that the kernel only writes would be fetched for nothing, and would push out what is
 * useful. */
static bool should_stream(const Lowering *lowering, const Op *store)
{
    Origins origins = origins_of(lowering->aliases, store->operands[0]);
    return is_on(lowering->target.disabled, REWRITE_STREAM_STORES) &&
           lowering->target.vectors != CPU_PORTABLE && !lowering->plan.has_fences &&
           (origins & ~lowering->large) == 0 && !may_overlap(lowering->aliases, origins, lowering->plan.read);
}

static void visit_store(Nest *nest, Scope *scope, const Run *run, int copy)
{
    (void)copy;
    store_elements(scope, nest->store, run, nest->streams);
}

void lower_store(Lowering *lowering, const Op *op)
{
    enum { MIN_STREAMED_ROW_BYTES = 128 }; /* whole lines, or else memory has to merge the pieces */
    const Value *pointers = op->operands[0], *values = op->operands[2];
    int natural = adjacent_axis(lowering->facts, pointers);
    int axis =
        natural != NO_AXIS ? lane_axis(lowering, pointers->type, natural) : lane_axis_of(lowering, values);
    bool streams = axis != NO_AXIS && should_stream(lowering, op) &&
                   pointers->type->shape[axis] * dtype_bytes(values->type->dtype) >= MIN_STREAMED_ROW_BYTES;
    emit_nest(
        &(Nest){lowering, pointers->type, axis, 3, op->operands, values, op, streams, .visit = visit_store});
}

/* ---- Element by element ---- */

static Value **operands_at(Scope *scope, const Op *op, const Run *run)
{
    Value **elements = NEW_ARRAY(scope->lowering->context, Value *, op->operand_count);
    for (int i = 0; i < op->operand_count; i++)
        elements[i] = elements_at(scope, op->operands[i], run);
    scope->lowering->builder->span = op->span;
    return elements;
}

static void visit_op(Nest *nest, Scope *scope, const Run *run, int copy)
{
    (void)copy;
    Lowering *lowering = nest->lowering;
    const Op *op = nest->task;
    Value **elements = operands_at(scope, op, run), **results;
    if (op->opcode == OP_MAP) {
        results = apply_block(lowering, op->blocks[0], elements);
    } else {
        const Type *type =
            op->result_count > 0 ? element_type(lowering->context, op->results[0]->type) : NULL;
        OpParts parts = {op->opcode, op->operand_count, op->result_count, 0, elements, &type,
                         NULL,       op->attributes};
        results = build_op(lowering->builder, parts)->results;
    }
    for (int i = 0; i < op->result_count; i++) {
        const Value *result = op->results[i];
        if (result->type->rank == 0)
            rewrite_as(&lowering->rewriter, result, results[i]);
        else if (lowering->views[result->id] != NULL)
            write_view(scope, lowering->views[result->id], result->type, run, results[i]);
    }
}

void lower_lane_by_lane(Lowering *lowering, const Op *op)
{
    const Value *first = op->operands[0];
    int axis =
        op->opcode == OP_MAP && is_vectorisable(op->blocks[0]) ? lane_axis_of(lowering, first) : NO_AXIS;
    if (axis == NO_AXIS)
        remark(lowering->context, op->span, "'%s' goes element by element", op_info[op->opcode].text);
    for (int i = 0; i < op->result_count && first->type->rank > 0; i++)
        if (lowering->plan.tiles[op->results[i]->id].last_use > 0)
            lowering->views[op->results[i]->id] = result_view(lowering, op->results[i], axis);
    /* Its results have no padding, whatever its operand has. */
    emit_nest(&(Nest){lowering, first->type, axis, op->operand_count > 1 ? op->operand_count : 0,
                      op->operands, .visit = visit_op, .task = op});
}

/* ---- Histograms ---- */

static void visit_histogram(Nest *nest, Scope *scope, const Run *run, int copy)
{
    (void)copy;
    Builder *builder = nest->lowering->builder;
    const Op *op = nest->task;
    Value **elements = operands_at(scope, op, run), *bin = build_cast(builder, elements[0], DTYPE_U64);
    Value *counts = build_binary(builder, OP_AND, elements[1],
                                 build_with_integer(builder, OP_LT, bin, op->results[0]->type->shape[0]));
    Value *address = build_offset(builder, nest->lowering->views[op->results[0]->id]->base, bin);
    Value *count = build_load(builder, address, counts, NULL, (MemoryAttributes){0});
    build_store(builder, address, counts, build_with_integer(builder, OP_ADD, count, 1),
                (MemoryAttributes){0});
}

void lower_histogram(Lowering *lowering, const Op *op)
{
    const Value *result = op->results[0];
    lowering->views[result->id] = result_view(lowering, result, NO_AXIS);
    fill_view(lowering, lowering->views[result->id], result->type, build_i32(lowering->builder, 0));
    emit_nest(&(Nest){lowering, op->operands[0]->type, NO_AXIS, .visit = visit_histogram, .task = op});
}

/* ---- Printing, in Triton's words. Each line is a `print_line` whose message is a format of C's. ---- */

typedef struct PrintedLine {
    Text format;
    ValueList operands;
} PrintedLine;

static void add_field(Lowering *lowering, PrintedLine *line, const char *format, Value *value, DType dtype)
{
    text_append(&line->format, format);
    LIST_PUSH(lowering->context, &line->operands, build_cast(lowering->builder, value, dtype));
}

static void add_message(PrintedLine *line, const char *message)
{
    for (; *message != '\0'; message++)
        text_printf(&line->format, *message == '%' ? "%%%c" : "%c", *message);
}

static PrintedLine start_line(Lowering *lowering)
{
    PrintedLine line = {{lowering->context}};
    for (int axis = 0; axis < 3; axis++)
        add_field(lowering, &line, axis == 0 ? "pid (%d" : ", %d", lowering->program_ids[axis], DTYPE_I32);
    text_append(&line.format, ")");
    return line;
}

static void end_line(Lowering *lowering, PrintedLine *line)
{
    Attributes attributes = NO_ATTRIBUTES;
    attributes.message = string_printf(lowering->context, "%s\n", text_string(&line->format));
    build_effect(lowering->builder, OP_PRINT_LINE, line->operands.count, line->operands.items, attributes);
}

static void add_element(Lowering *lowering, PrintedLine *line, Value *element, bool hexadecimal)
{
    DType dtype = element->type->dtype;
    if (hexadecimal || dtype == DTYPE_POINTER) {
        const Type *bits = scalar_type(lowering->context, integer_dtype(dtype_bits(dtype), false));
        add_field(lowering, line,
                  string_printf(lowering->context, "0x%%0%dlx", hexadecimal ? dtype_bits(dtype) / 4 : 1),
                  build_bitcast(lowering->builder, element, bits), DTYPE_U64);
    } else if (dtype_is_float(dtype)) {
        add_field(lowering, line, "%f", element, DTYPE_F64);
    } else {
        add_field(lowering, line, dtype_is_signed(dtype) ? "%ld" : "%lu", element,
                  integer_dtype(64, dtype_is_signed(dtype)));
    }
}

static void visit_print(Nest *nest, Scope *scope, const Run *run, int copy)
{
    (void)copy;
    Lowering *lowering = nest->lowering;
    const Op *op = nest->task;
    PrintedLine line = start_line(lowering);
    text_append(&line.format, " idx (");
    for (int axis = 0; axis < nest->shape->rank; axis++) {
        int width = 1;
        for (int largest = nest->shape->shape[axis] - 1; largest >= 10; largest /= 10)
            width++;
        add_field(lowering, &line, string_printf(lowering->context, "%s%%%dd", axis > 0 ? ", " : "", width),
                  run->index[axis], DTYPE_I32);
    }
    text_append(&line.format, ")");
    add_message(&line, op->attributes.message);
    if (op->operand_count > 1)
        text_printf(&line.format, "(operand %d) ", (int)(nest->inputs - op->operands));
    add_element(lowering, &line, elements_at(scope, nest->inputs[0], run), op->attributes.hexadecimal);
    end_line(lowering, &line);
}

void lower_print(Lowering *lowering, const Op *op)
{
    if (op->operand_count == 0) {
        PrintedLine line = start_line(lowering);
        add_message(&line, op->attributes.message);
        end_line(lowering, &line);
    }
    for (int i = 0; i < op->operand_count; i++)
        emit_nest(&(Nest){lowering, op->operands[i]->type, NO_AXIS, 1, &op->operands[i], .visit = visit_print,
                          .task = op});
}
