/* A value is a C variable. Pointers are u64, and small floats the unsigned integers of their size. A vector
 * of 64-bit elements is a struct of two registers, `low` and `high`; one of fewer than 16 bytes is padded to
 * that on x86, where the assembler wants a whole register. */
#include "cpu/c_text.h"

#include "base/bits.h"
#include "cpu/instructions.h"
#include "ir/evaluate.h"

#include <inttypes.h>
#include <math.h>

/* ---- Types ---- */

static const char *element_name(DType dtype)
{
    if (dtype == DTYPE_BOOL)
        return "i32";
    bool is_native = dtype_is_integer(dtype) || (dtype_is_float(dtype) && dtype_bits(dtype) >= 32);
    return dtype_info[is_native ? dtype : integer_dtype(dtype_bits(dtype), false)].text;
}

static bool is_wide(const Type *type)
{
    return type->rank > 0 && dtype_bits(type->dtype) == 64;
}

static bool has_bit_masks(const CPrinter *printer)
{
    return printer->target.vectors == CPU_AVX512;
}

const char *c_type(const CPrinter *printer, const Type *type)
{
    if (type->rank == 0)
        return element_name(type->dtype);
    return type->dtype == DTYPE_BOOL ? "mask"
                                     : string_printf(printer->context, "%sv", element_name(type->dtype));
}

/* The type of half the lanes. Those of a mask go with 64-bit elements. */
static const char *half_type(const CPrinter *printer, const Type *type)
{
    if (type->dtype == DTYPE_BOOL)
        return has_bit_masks(printer) ? "mask" : "i64h";
    return string_printf(printer->context, "%sh", element_name(type->dtype));
}

static const char *lane_list(const CPrinter *printer, int count, int first, int step, int repeats)
{
    Text list = {printer->context};
    for (int i = 0; i < count; i++)
        text_printf(&list, i > 0 ? ",%d" : "%d", first + i / repeats * step);
    return text_string(&list);
}

void print_c_types(CPrinter *printer)
{
    static const struct {
        DType dtype;
        const char *name;
    } elements[] = {{DTYPE_I8, "signed char"},     {DTYPE_U8, "unsigned char"},  {DTYPE_I16, "short"},
                    {DTYPE_U16, "unsigned short"}, {DTYPE_I32, "int"},           {DTYPE_U32, "unsigned"},
                    {DTYPE_I64, "long"},           {DTYPE_U64, "unsigned long"}, {DTYPE_F32, "float"},
                    {DTYPE_F64, "double"}};
    Text *text = &printer->text;
    text_append(text, "#define VECTOR(bytes) __attribute__((vector_size(bytes),aligned(1),may_alias))\n"
                      "#ifndef __has_builtin\n#define __has_builtin(name) 0\n#endif\n"
                      "#if __has_builtin(__builtin_shufflevector)\n"
                      "#define pick(T,a,b,...) __builtin_shufflevector(a,b,__VA_ARGS__)\n"
                      "#else\n"
                      "#define pick(T,a,b,...) ({__typeof__(a) p[2]={a,b};T r;const int from[]={__VA_ARGS__};"
                      "for(unsigned l=0;l<sizeof from/4;l++)r[l]=((__typeof__(r[0])*)p)[from[l]];r;})\n"
                      "#endif\n");
    for (int i = 0; i < COUNT_OF(elements); i++) {
        const char *name = element_name(elements[i].dtype);
        int size = dtype_bytes(elements[i].dtype), bytes = size * printer->lanes;
        text_printf(text, "typedef %s __attribute__((may_alias))%s;", elements[i].name, name);
        if (size >= 4)
            text_printf(text, "typedef %s %sh VECTOR(%d);", name, name, bytes / 2);
        if (size == 8)
            text_printf(text, "typedef struct{%sh low,high;}%sv;\n", name, name);
        else
            text_printf(text, "typedef %s %sv VECTOR(%d);\n", name, name,
                        printer->target.vectors == CPU_PORTABLE ? bytes : MAX(bytes, 16));
    }
    text_printf(text, "typedef %s mask;\n%s", has_bit_masks(printer) ? "u16" : "i32v",
                template_support(printer->target));
}

/* ---- Values ---- */

static const char *literal(const CPrinter *printer, DType dtype, uint64_t bits)
{
    Context *context = printer->context;
    if (dtype != DTYPE_F32 && dtype != DTYPE_F64) {
        int64_t integer = bits_to_integer(dtype, bits);
        if (dtype == DTYPE_BOOL || (dtype == DTYPE_I32 && integer >= 0))
            return string_printf(context, "%" PRId64, integer);
        if (integer > INT32_MIN && integer <= INT32_MAX)
            return string_printf(context, "((%s)%" PRId64 ")", element_name(dtype), integer);
        return string_printf(context, "((%s)%#" PRIx64 ")", element_name(dtype), bits);
    }
    double number = bits_to_double(dtype, bits);
    if (isfinite(number))
        return string_printf(context, "(%a%s)", number, dtype == DTYPE_F32 ? "f" : "");
    return string_printf(context, "((union{u%d a;%s b;}){%#" PRIx64 "}).b", dtype_bits(dtype),
                         element_name(dtype), bits);
}

bool is_spelled_in_place(const Op *op)
{
    int64_t distance;
    if (op->result_count != 1 || op->results[0]->type->rank > 0)
        return false;
    if (op->opcode == OP_BITCAST)
        return op->results[0]->type->dtype == DTYPE_POINTER && op->operands[0]->type->dtype == DTYPE_POINTER;
    return op->opcode == OP_CONSTANT ||
           (op->opcode == OP_OFFSET && constant_integer(op->operands[1], &distance) && distance > INT32_MIN &&
            distance < INT32_MAX);
}

/* The pointer that a chain of such ops starts from, and the bytes that they add. */
static const char *displaced_pointer(CPrinter *printer, const Value *pointer)
{
    int64_t bytes = 0, distance;
    for (; pointer->op != NULL && pointer->op->opcode != OP_CONSTANT && is_spelled_in_place(pointer->op);
         pointer = pointer->op->operands[0])
        if (pointer->op->opcode == OP_OFFSET && constant_integer(pointer->op->operands[1], &distance))
            bytes += distance * dtype_bytes(pointer->type->pointee->dtype);
    return bytes == 0 ? c_value(printer, pointer)
                      : string_printf(printer->context, "(%s%+" PRId64 ")", c_value(printer, pointer), bytes);
}

const char *c_value(CPrinter *printer, const Value *value)
{
    if (defined_by(value, OP_CONSTANT))
        return literal(printer, value->type->dtype, value->op->attributes.bits);
    if (value->op != NULL && is_spelled_in_place(value->op))
        return displaced_pointer(printer, value);
    if (printer->numbers[value->id] == 0)
        printer->numbers[value->id] = ++printer->last_number;
    return string_printf(printer->context, "v%d", printer->numbers[value->id]);
}

static const char *half_of(CPrinter *printer, const Op *op, const Value *value, int half)
{
    Context *context = printer->context;
    const char *name = c_value(printer, value);
    int count = printer->lanes / 2;
    if (value->type->rank == 0)
        return half == 0 || op->opcode == OP_BROADCAST ? name
                                                       : string_printf(context, "(%s+%d)", name, 8 * count);
    if (is_wide(value->type))
        return string_printf(context, "%s.%s", name, half == 0 ? "low" : "high");
    if (value->type->dtype != DTYPE_BOOL)
        return string_printf(context, "pick(%s,%s,%s,%s)", half_type(printer, value->type), name, name,
                             lane_list(printer, count, half * count, 1, 1));
    if (has_bit_masks(printer))
        return half == 0 ? name : string_printf(context, "(mask)(%s>>%d)", name, count);
    return string_printf(context, "(i64h)pick(i32v,%s,%s,%s)", name, name,
                         lane_list(printer, 2 * count, half * count, 1, 2));
}

static const char *lane_of(CPrinter *printer, const Value *value, const char *lane)
{
    const char *name = c_value(printer, splat_source(value) != NULL ? splat_source(value) : value);
    if (splat_source(value) != NULL)
        return name;
    if (value->type->dtype == DTYPE_BOOL && has_bit_masks(printer))
        return string_printf(printer->context, "(%s>>%s&1)", name, lane);
    if (is_wide(value->type))
        return string_printf(printer->context, "((%s*)&%s)[%s]", element_name(value->type->dtype), name,
                             lane);
    return string_printf(printer->context, "%s[%s]", name, lane);
}

/* ---- Templates ---- */

typedef enum Piece { PIECE_WHOLE, PIECE_LOW, PIECE_HIGH, PIECE_LANE } Piece;

/* What a template's @r, @0... and types stand for. */
typedef struct Filling {
    const Op *op;
    Piece piece;
    const char *result;
    const Type *elements;
} Filling;

static const char *suffix_of(DType dtype)
{
    static const char *const integers[] = {[1] = "b", [2] = "w", [4] = "d", [8] = "q"};
    return dtype == DTYPE_F32 ? "ps" : dtype == DTYPE_F64 ? "pd" : integers[dtype_bytes(dtype)];
}

static const char *piece_type(const CPrinter *printer, const Type *type, Piece piece)
{
    return piece == PIECE_WHOLE  ? c_type(printer, type)
           : piece == PIECE_LANE ? element_name(type->dtype)
                                 : half_type(printer, type);
}

static const char *piece_of(CPrinter *printer, const Op *op, const Value *value, Piece piece)
{
    if (piece == PIECE_WHOLE)
        return c_value(printer, value);
    return piece == PIECE_LANE ? lane_of(printer, value, "lane")
                               : half_of(printer, op, value, piece == PIECE_HIGH);
}

static const char *placeholder(CPrinter *printer, const Filling *filling, char key)
{
    const Op *op = filling->op;
    const Type *elements = filling->elements, *first = op->operands[0]->type;
    int register_lanes = is_wide(elements) ? printer->lanes / 2 : printer->lanes;
    switch (key) {
    case 'r':
        return filling->result;
    case 'T':
        return piece_type(printer, elements, filling->piece);
    case 'V':
        return piece_type(printer, first, filling->piece);
    case 'W':
        return c_value(printer, op->operands[0]);
    case 'E':
        return element_name(elements->dtype);
    case 'M':
        return is_wide(elements) ? "i64h" : "i32v";
    case 'b':
        return string_printf(printer->context, "%d",
                             op->opcode == OP_OFFSET ? dtype_bytes(first->pointee->dtype)
                                                     : register_lanes * dtype_bytes(elements->dtype));
    case 'w':
        return string_printf(printer->context, "%d", dtype_bits(elements->dtype));
    case 's':
        return suffix_of(first->dtype);
    case 'S':
        return suffix_of(elements->dtype);
    case 'u':
        return dtype_is_signed(first->dtype) ? "" : "u";
    case 'x':
        return dtype_is_signed(first->dtype) ? "s" : "z";
    case 'm':
        return dtype_is_signed(first->dtype) ? "s" : "u";
    case 'f':
        return first->dtype == DTYPE_F32 ? "f" : "";
    default:
        return piece_of(printer, op, op->operands[key - '0'], filling->piece);
    }
}

static void fill(CPrinter *printer, const char *template, const Op *op, Piece piece, const char *result)
{
    Filling filling = {op, piece, result,
                       op->result_count > 0 ? op->results[0]->type
                                            : op->operands[op->operand_count - 1]->type};
    for (const char *at = template; *at != '\0'; at++) {
        if (*at == '@')
            text_append(&printer->text, placeholder(printer, &filling, *++at));
        else
            text_append_bytes(&printer->text, at, 1);
    }
}

static void fill_halves(CPrinter *printer, const char *template, const Op *op)
{
    const Value *result = op->result_count > 0 ? op->results[0] : NULL;
    if (result == NULL || is_wide(result->type)) {
        for (int half = 0; half < 2; half++)
            fill(printer, template, op, PIECE_LOW + half,
                 result != NULL ? half_of(printer, op, result, half) : NULL);
        return;
    }
    Text *text = &printer->text;
    text_printf(text, "{%s low,high;", half_type(printer, result->type));
    fill(printer, template, op, PIECE_LOW, "low");
    fill(printer, template, op, PIECE_HIGH, "high");
    text_printf(text, "%s=", c_value(printer, result));
    if (result->type->dtype != DTYPE_BOOL)
        text_printf(text, "pick(%s,low,high,%s);}", c_type(printer, result->type),
                    lane_list(printer, printer->lanes, 0, 1, 1));
    else if (has_bit_masks(printer))
        text_printf(text, "low|high<<%d;}", printer->lanes / 2);
    else
        text_printf(text, "pick(i32v,(i32v)low,(i32v)high,%s);}",
                    lane_list(printer, printer->lanes, 0, 2, 1));
}

/* The lanes go through an array, which keeps the vector itself in a register. */
static void fill_lanes(CPrinter *printer, const char *template, const Op *op)
{
    const Value *result = op->result_count > 0 ? op->results[0] : NULL;
    text_append(&printer->text, "{");
    if (result != NULL)
        text_printf(&printer->text, "union{%s all;%s each[%d];}t;", c_type(printer, result->type),
                    element_name(result->type->dtype), printer->lanes);
    text_printf(&printer->text, "for(int lane=0;lane<%d;lane++){", printer->lanes);
    fill(printer, template, op, PIECE_LANE, "t.each[lane]");
    text_append(&printer->text, "}");
    if (result != NULL)
        text_printf(&printer->text, "%s=t.all;", c_value(printer, result));
    text_append(&printer->text, "}");
}

/* ---- Ops ---- */

static const char *broadcast_template(const CPrinter *printer, DType dtype)
{
    if (dtype != DTYPE_BOOL)
        return "@r=@0-(@T){0};"; /* a difference, since a sum would lose the sign of -0 */
    return has_bit_masks(printer) ? "@r=-@0;" : "@r=(@T){0}-@0;";
}

static void print_lane_pick(CPrinter *printer, const Op *op)
{
    const Value *result = op->results[0];
    const char *a = c_value(printer, op->operands[0]), *b = c_value(printer, op->operands[1]);
    Text list = {printer->context};
    for (int lane = 0; lane < printer->lanes; lane++)
        text_printf(&list, lane > 0 ? ",%d" : "%d", op->attributes.lanes[lane]);
    if (!is_wide(result->type)) {
        text_printf(&printer->text, "%s=pick(%s,%s,%s,%s);", c_value(printer, result),
                    c_type(printer, result->type), a, b, text_string(&list));
        return;
    }
    int count = printer->lanes / 2;
    text_printf(&printer->text, "%s=(%s){", c_value(printer, result), c_type(printer, result->type));
    for (int lane = 0; lane < printer->lanes; lane++) {
        int from = op->attributes.lanes[lane];
        text_printf(&printer->text, "%s%s.%s[%d]%s", lane % count == 0 ? "{" : "",
                    from < printer->lanes ? a : b, from / count % 2 ? "high" : "low", from % count,
                    lane % count == count - 1 ? "}," : ",");
    }
    text_append(&printer->text, "};");
}

static bool involves(const Op *op, bool (*is_such)(const Type *))
{
    for (int i = 0; i < op->operand_count; i++)
        if (is_such(op->operands[i]->type))
            return true;
    return op->result_count > 0 && is_such(op->results[0]->type);
}

static bool is_vector(const Type *type)
{
    return type->rank > 0;
}

static void print_from_template(CPrinter *printer, const Op *op, const char *result)
{
    const char *template = op->opcode == OP_BROADCAST
                               ? broadcast_template(printer, op->results[0]->type->dtype)
                           : involves(op, is_vector) ? vector_template(op, printer->target)
                                                     : scalar_template(op);
    if (template != NULL && involves(op, is_wide))
        fill_halves(printer, template, op);
    else if (template != NULL)
        fill(printer, template, op, PIECE_WHOLE, result);
    else if (scalar_template(op) != NULL)
        fill_lanes(printer, scalar_template(op), op);
    else
        fail_at(printer->context, TILEC_ERROR_UNSUPPORTED, op->span, "'%s' cannot be compiled for a CPU",
                op_info[op->opcode].text);
}

void print_c_operation(CPrinter *printer, const Op *op)
{
    Text *text = &printer->text;
    const char *result = op->result_count > 0 ? c_value(printer, op->results[0]) : NULL;
    if (result != NULL)
        text_printf(text, "%s %s;", c_type(printer, op->results[0]->type), result);
    if (op->opcode == OP_ARANGE)
        text_printf(text, "%s=(i32v){%s};", result, lane_list(printer, printer->lanes, 0, 1, 1));
    else if (op->opcode == OP_FIRST_LANE)
        text_printf(text, "%s=%s%s[0];", result, c_value(printer, op->operands[0]),
                    is_wide(op->operands[0]->type) ? ".low" : "");
    else if (op->opcode == OP_PICK_LANES)
        print_lane_pick(printer, op);
    else
        print_from_template(printer, op, result);
}
