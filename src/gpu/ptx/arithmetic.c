/* The PTX of element-wise ops, casts and packing. Each form writes its result last, so that it may share a
 * register with an operand. Sums and products say `.rn`, which keeps the assembler from fusing them: the IR
 * has fused all that may be. */
#include "gpu/ptx/printer.h"
#include "ir/evaluate.h"

#include <string.h>

/* Sets of dtypes. */
enum {
    BOOL = 1 << DTYPE_BOOL,
    BITS_32 = 1 << DTYPE_I32 | 1 << DTYPE_U32,
    BITS_64 = 1 << DTYPE_I64 | 1 << DTYPE_U64 | 1 << DTYPE_POINTER,
    INTEGERS = BITS_32 | BITS_64,
    SIGNED = 1 << DTYPE_I32 | 1 << DTYPE_I64,
    HALVES = 1 << DTYPE_F16 | 1 << DTYPE_BF16,
    F32 = 1 << DTYPE_F32,
    F64 = 1 << DTYPE_F64,
    WIDE_FLOATS = F32 | F64,
    FLOATS = HALVES | WIDE_FLOATS,
    ANY = (1 << DTYPE_COUNT) - 1,
};

typedef struct Form {
    unsigned dtypes; /* of the last operand */
    const char *text;
} Form;

#define WIDE_SHIFT(instruction) "min.u64 %td,$2,64; cvt.u32.u64 %tr,%td; " instruction " $0,$1,%tr;"
#define F64_OR_NAN(instruction) "setp.nan.f64 %t,$1,$2; " instruction " %td,$1,$2; selp.b64 $0,-1,%td,%t;"

/* The first form that takes the dtype is the op's. */
static const Form forms[OP_COUNT][3] = {
    [OP_ADD] = {{INTEGERS, "add.$t $0,$1,$2;"}, {FLOATS, "add.rn.$t $0,$1,$2;"}},
    [OP_SUB] = {{INTEGERS, "sub.$t $0,$1,$2;"}, {FLOATS, "sub.rn.$t $0,$1,$2;"}},
    [OP_MUL] = {{INTEGERS, "mul.lo.$t $0,$1,$2;"}, {FLOATS, "mul.rn.$t $0,$1,$2;"}},
    [OP_DIV] = {{INTEGERS, "div.$t $0,$1,$2;"}, {WIDE_FLOATS, "div.rn.$t $0,$1,$2;"}},
    [OP_REM] = {{INTEGERS, "rem.$t $0,$1,$2;"}},
    [OP_NEG] = {{SIGNED | FLOATS, "neg.$t $0,$1;"}, {INTEGERS, "sub.$t $0,0,$1;"}},
    [OP_ABS] = {{SIGNED | FLOATS, "abs.$t $0,$1;"}, {INTEGERS, "mov.$b $0,$1;"}},
    [OP_MIN] = {{INTEGERS | FLOATS, "min.$t $0,$1,$2;"}},
    [OP_MAX] = {{INTEGERS | FLOATS, "max.$t $0,$1,$2;"}},
    [OP_MIN_OR_NAN] = {{F64, F64_OR_NAN("min.f64")}, {FLOATS, "min.NaN.$t $0,$1,$2;"}},
    [OP_MAX_OR_NAN] = {{F64, F64_OR_NAN("max.f64")}, {FLOATS, "max.NaN.$t $0,$1,$2;"}},
    [OP_AND] = {{ANY, "and.$b $0,$1,$2;"}},
    [OP_OR] = {{ANY, "or.$b $0,$1,$2;"}},
    [OP_XOR] = {{ANY, "xor.$b $0,$1,$2;"}},
    [OP_SHL] = {{BITS_32, "shl.b32 $0,$1,$2;"}, {BITS_64, WIDE_SHIFT("shl.b64")}},
    [OP_SHR] = {{BITS_32, "shr.$t $0,$1,$2;"}, {BITS_64, WIDE_SHIFT("shr.$t")}},
    [OP_MUL_HIGH] = {{INTEGERS, "mul.hi.$t $0,$1,$2;"}},
    [OP_LEADING_ZEROS] = {{BITS_32, "clz.b32 $0,$1;"}, {BITS_64, "clz.b64 %tr,$1; cvt.u64.u32 $0,%tr;"}},
    [OP_COUNT_ONES] = {{BITS_32, "popc.b32 $0,$1;"}, {BITS_64, "popc.b64 %tr,$1; cvt.u64.u32 $0,%tr;"}},
    [OP_FMA] = {{FLOATS, "fma.rn.$t $0,$1,$2,$3;"}},
    [OP_SQRT] = {{WIDE_FLOATS, "sqrt.rn.$t $0,$1;"}},
    [OP_FLOOR] = {{WIDE_FLOATS, "cvt.rmi.$t.$t $0,$1;"}},
    [OP_CEIL] = {{WIDE_FLOATS, "cvt.rpi.$t.$t $0,$1;"}},
    [OP_TRUNCATE] = {{WIDE_FLOATS, "cvt.rzi.$t.$t $0,$1;"}},
    [OP_ROUND_EVEN] = {{WIDE_FLOATS, "cvt.rni.$t.$t $0,$1;"}},
    [OP_FAST_DIV] = {{F32, "div.full.f32 $0,$1,$2;"}, {F64, "div.rn.f64 $0,$1,$2;"}},
    [OP_FAST_RECIPROCAL] = {{F32, "rcp.approx.ftz.f32 $0,$1;"}, {F64, "rcp.rn.f64 $0,$1;"}},
    [OP_FAST_SQRT] = {{F32, "sqrt.approx.ftz.f32 $0,$1;"}, {F64, "sqrt.rn.f64 $0,$1;"}},
    [OP_FAST_RSQRT] = {{F32, "rsqrt.approx.ftz.f32 $0,$1;"}, {F64, "rsqrt.approx.f64 $0,$1;"}},
    [OP_FAST_EXP2] = {{F32, "ex2.approx.ftz.f32 $0,$1;"}},
    [OP_FAST_LOG2] = {{F32, "lg2.approx.ftz.f32 $0,$1;"}},
    [OP_FAST_SIN] = {{F32, "sin.approx.ftz.f32 $0,$1;"}},
    [OP_FAST_COS] = {{F32, "cos.approx.ftz.f32 $0,$1;"}},
    [OP_FAST_TANH] = {{F32, "tanh.approx.f32 $0,$1;"}},
    [OP_EQ] = {{BOOL, "xor.pred %t,$1,$2; not.pred $0,%t;"},
               {INTEGERS | WIDE_FLOATS, "setp.eq.$t $0,$1,$2;"}},
    [OP_NE] = {{BOOL, "xor.pred $0,$1,$2;"},
               {INTEGERS, "setp.ne.$t $0,$1,$2;"},
               {WIDE_FLOATS, "setp.neu.$t $0,$1,$2;"}},
    [OP_LT] = {{INTEGERS | WIDE_FLOATS, "setp.lt.$t $0,$1,$2;"}},
    [OP_LE] = {{INTEGERS | WIDE_FLOATS, "setp.le.$t $0,$1,$2;"}},
    [OP_SELECT] = {{BOOL, "xor.pred %t,$2,$3; and.pred %t,%t,$1; xor.pred $0,%t,$3;"},
                   {ANY, "selp.$b $0,$2,$3,$1;"}},
    [OP_BITCAST] = {{ANY, "mov.$b $0,$1;"}},
};

static const char *form_of(Opcode opcode, DType dtype)
{
    for (int i = 0; i < COUNT_OF(forms[opcode]); i++)
        if (forms[opcode][i].dtypes & 1U << dtype)
            return forms[opcode][i].text;
    return NULL;
}

static void print_cast(Printer *printer, DType from, DType to)
{
    static const char *const roundings[] = {
        [ROUND_NEAREST_EVEN] = ".rn", [ROUND_TOWARD_ZERO] = ".rz", [ROUND_DOWN] = ".rm", [ROUND_UP] = ".rp"};
    const Op *op = printer->op;
    if (from == DTYPE_BOOL) {
        emit(printer, "selp.$s $0,$s,0,$1;", ptx_register_type(to),
             to == DTYPE_F64 ? "0x3FF0000000000000"
                             : string_printf(printer->context, "%d", (int)integer_to_bits(to, 1)));
    } else if (to == DTYPE_BOOL) {
        emit(printer, dtype_is_float(from) ? "setp.neu.$t $0,$1,0.0;" : "setp.ne.$b $0,$1,0;");
    } else {
        const char *rounding = dtype_is_float(to) ? ".rn" : "";
        if (dtype_is_float(from))
            rounding = !dtype_is_float(to)                 ? ".rzi"
                       : dtype_bits(to) < dtype_bits(from) ? roundings[op->attributes.rounding]
                                                           : "";
        emit(printer, "cvt$s.$s.$t $0,$r;", rounding, ptx_type(to), op->operands[0]);
    }
}

static void print_paired(Printer *printer, const Op *op)
{
    PairedAttributes paired = op->attributes.paired;
    if (paired.operand == DTYPE_F32) {
        emit(printer, "cvt.rn$s.$sx2.f32 $0,$2,$1;", dtype_bits(paired.result) == 8 ? ".satfinite" : "",
             ptx_type(paired.result));
        return;
    }
    if (paired.opcode == OP_CAST) {
        emit(printer, "cvt.rn.f16x2.$sx2 $0,$r;", ptx_type(paired.operand), op->operands[0]);
        return;
    }
    const char *single = form_of((Opcode)paired.opcode, paired.operand);
    text_append_bytes(&printer->body, single, strcspn(single, "$"));
    emit(printer, "$sx2 $0", ptx_type(paired.operand));
    for (int i = 0; i < op->operand_count; i++)
        emit(printer, ",$r", op->operands[i]);
    emit(printer, ";");
}

/* Bytes pass through registers of their own width, which only these instructions take. */
static void print_packing(Printer *printer, const Value *whole, int count, Value *const *parts)
{
    bool packs = printer->op->opcode == OP_PACK;
    int bits = dtype_bits(whole->type->dtype);
    if (bits / count > 8) {
        if (packs)
            emit(printer, "mov.b$d $r,$l;", bits, whole, count, parts);
        else
            emit(printer, "mov.b$d $l,$r;", bits, count, parts, whole);
        return;
    }
    const char *bytes = count == 2 ? "{%b0,%b1}" : "{%b0,%b1,%b2,%b3}";
    if (!packs)
        emit(printer, "mov.b$d $s,$r;", bits, bytes, whole);
    for (int i = 0; i < count; i++) {
        if (packs)
            emit(printer, "cvt.u8.u16 %b$d,$r;", i, parts[i]);
        else if (printer->registers.last_uses[parts[i]->id] != 0)
            emit(printer, "cvt.u16.u8 $r,%b$d;", parts[i], i);
    }
    if (packs)
        emit(printer, "mov.b$d $r,$s;", bits, whole, bytes);
}

bool print_arithmetic(Printer *printer)
{
    const Op *op = printer->op;
    if (op->operand_count == 0)
        return false;
    DType dtype = op->operands[op->operand_count - 1]->type->dtype;
    const char *form = form_of(op->opcode, dtype);
    if (form != NULL)
        emit(printer, form);
    else if (op->opcode == OP_CAST)
        print_cast(printer, dtype, op->results[0]->type->dtype);
    else if (op->opcode == OP_OFFSET)
        emit(printer, "mad.wide.$t $0,$2,$d,$1;", dtype_bytes(op->results[0]->type->pointee->dtype));
    else if (op->opcode == OP_PAIRED)
        print_paired(printer, op);
    else if (op->opcode == OP_PACK)
        print_packing(printer, op->results[0], op->operand_count, op->operands);
    else if (op->opcode == OP_UNPACK)
        print_packing(printer, op->operands[0], op->result_count, op->results);
    else
        return false;
    return true;
}
