#include "ir/evaluate.h"

#include "base/bits.h"

#include <math.h>
#include <string.h>

/* ---- Conversions ---- */

int64_t bits_to_integer(DType dtype, uint64_t bits)
{
    return dtype_is_signed(dtype) ? sign_extend(bits, dtype_bits(dtype)) : (int64_t)bits;
}

double bits_to_double(DType dtype, uint64_t bits)
{
    switch (dtype) {
    case DTYPE_F64:
        return as_double(bits);
    case DTYPE_F32:
        return as_float(bits);
    case DTYPE_BF16:
        return as_float(bits << 16);
    default:
        if (dtype_is_float(dtype))
            return float_decode(dtype_float_format(dtype), (uint32_t)bits);
        return dtype_is_signed(dtype) ? (double)bits_to_integer(dtype, bits) : (double)bits;
    }
}

static uint64_t largest_integer(DType dtype)
{
    return low_bits(dtype_bits(dtype) - dtype_is_signed(dtype));
}

static uint64_t smallest_integer(DType dtype)
{
    return dtype_is_signed(dtype) ? largest_integer(dtype) + 1 : 0;
}

static uint64_t saturate_to_integer(DType dtype, double number)
{
    double limit = ldexp(1, dtype_bits(dtype) - dtype_is_signed(dtype));
    if (isnan(number))
        return 0;
    if (number >= limit)
        return largest_integer(dtype);
    if (number <= (dtype_is_signed(dtype) ? -limit : 0))
        return smallest_integer(dtype);
    return (number < 0 ? (uint64_t)(int64_t)number : (uint64_t)number) & low_bits(dtype_bits(dtype));
}

static uint64_t round_double(DType dtype, double number, Rounding rounding)
{
    if (dtype == DTYPE_F64)
        return double_bits(number);
    if (dtype == DTYPE_F32 && rounding == ROUND_NEAREST_EVEN)
        return float_bits((float)number);
    if (dtype_is_float(dtype))
        return float_encode(dtype_float_format(dtype), number, rounding);
    return dtype == DTYPE_BOOL ? number != 0 : saturate_to_integer(dtype, number);
}

uint64_t double_to_bits(DType dtype, double number)
{
    return round_double(dtype, number, ROUND_NEAREST_EVEN);
}

/* A magnitude too long for a double keeps a sticky bit, so that a narrower float still rounds only once. */
static uint64_t magnitude_to_float(DType dtype, uint64_t magnitude, bool negative)
{
    if (dtype != DTYPE_F64 && magnitude >> 53 != 0)
        magnitude = (magnitude & ~low_bits(11)) | ((magnitude & low_bits(11)) != 0 ? 1 << 11 : 0);
    return double_to_bits(dtype, negative ? -(double)magnitude : (double)magnitude);
}

uint64_t integer_to_bits(DType dtype, int64_t integer)
{
    if (dtype_is_float(dtype))
        return magnitude_to_float(dtype, integer < 0 ? -(uint64_t)integer : (uint64_t)integer, integer < 0);
    return dtype == DTYPE_BOOL ? integer != 0 : (uint64_t)integer & low_bits(dtype_bits(dtype));
}

static uint64_t convert(Operation operation, uint64_t bits)
{
    if (dtype_is_float(operation.operand))
        return round_double(operation.result, bits_to_double(operation.operand, bits), operation.rounding);
    if (dtype_is_float(operation.result) && !dtype_is_signed(operation.operand))
        return magnitude_to_float(operation.result, bits, false);
    return integer_to_bits(operation.result, bits_to_integer(operation.operand, bits));
}

/* Every supported host is little-endian. */
uint64_t read_element(DType dtype, const void *address)
{
    uint64_t bits = 0;
    memcpy(&bits, address, (size_t)dtype_bytes(dtype));
    return dtype == DTYPE_BOOL ? bits != 0 : bits;
}

void write_element(DType dtype, void *address, uint64_t bits)
{
    memcpy(address, &bits, (size_t)dtype_bytes(dtype));
}

/* ---- Integers ---- */

static bool is_below(DType dtype, uint64_t a, uint64_t b)
{
    return (a ^ smallest_integer(dtype)) < (b ^ smallest_integer(dtype));
}

static uint64_t divide(Opcode opcode, DType dtype, uint64_t a, uint64_t b)
{
    int64_t left = bits_to_integer(dtype, a), right = bits_to_integer(dtype, b);
    if (b == 0)
        return 0;
    if (!dtype_is_signed(dtype))
        return opcode == OP_DIV ? a / b : a % b;
    if (right == -1)
        return opcode == OP_DIV ? -a : 0;
    return (uint64_t)(opcode == OP_DIV ? left / right : left % right);
}

static uint64_t multiply_high(DType dtype, uint64_t a, uint64_t b)
{
    __extension__ typedef unsigned __int128 Wide;
    Wide left = dtype_is_signed(dtype) ? (Wide)bits_to_integer(dtype, a) : a;
    Wide right = dtype_is_signed(dtype) ? (Wide)bits_to_integer(dtype, b) : b;
    return (uint64_t)(left * right >> dtype_bits(dtype));
}

/* The caller cuts the result to its width. */
static uint64_t evaluate_integers(Opcode opcode, DType dtype, uint64_t a, uint64_t b)
{
    uint64_t width = (uint64_t)dtype_bits(dtype);
    switch (opcode) {
    case OP_ADD:
        return a + b;
    case OP_SUB:
        return a - b;
    case OP_MUL:
        return a * b;
    case OP_DIV:
    case OP_REM:
        return divide(opcode, dtype, a, b);
    case OP_NEG:
        return -a;
    case OP_ABS:
        return is_below(dtype, a, 0) ? -a : a;
    case OP_MIN:
        return is_below(dtype, a, b) ? a : b;
    case OP_MAX:
        return is_below(dtype, a, b) ? b : a;
    case OP_AND:
        return a & b;
    case OP_OR:
        return a | b;
    case OP_XOR:
        return a ^ b;
    case OP_SHL:
        return b < width ? a << b : 0;
    case OP_SHR:
        if (dtype_is_signed(dtype))
            return (uint64_t)(bits_to_integer(dtype, a) >> MIN(b, 63));
        return b < width ? a >> b : 0;
    case OP_MUL_HIGH:
        return multiply_high(dtype, a, b);
    case OP_LEADING_ZEROS:
        return a == 0 ? width : width - 1 - (uint64_t)log2_of(a);
    case OP_COUNT_ONES:
        return (uint64_t)__builtin_popcountll(a);
    case OP_EQ:
        return a == b;
    case OP_NE:
        return a != b;
    case OP_LT:
        return is_below(dtype, a, b);
    case OP_LE:
        return !is_below(dtype, b, a);
    default:
        return 0;
    }
}

/* ---- Floats ---- */

/* A double has more than twice the digits of any narrower float, so rounding this again is harmless. */
static double evaluate_doubles(Opcode opcode, double a, double b)
{
    switch (opcode) {
    case OP_ADD:
        return a + b;
    case OP_SUB:
        return a - b;
    case OP_MUL:
        return a * b;
    case OP_DIV:
    case OP_FAST_DIV:
        return a / b;
    case OP_REM:
        return fmod(a, b);
    case OP_MIN:
        return isnan(b) || a < b ? a : b;
    case OP_MAX:
        return isnan(b) || a > b ? a : b;
    case OP_MIN_OR_NAN:
        return isnan(a) || a < b ? a : b;
    case OP_MAX_OR_NAN:
        return isnan(a) || a > b ? a : b;
    case OP_SQRT:
    case OP_FAST_SQRT:
        return sqrt(a);
    case OP_FLOOR:
        return floor(a);
    case OP_CEIL:
        return ceil(a);
    case OP_TRUNCATE:
        return trunc(a);
    case OP_ROUND_EVEN:
        return nearbyint(a);
    case OP_SCALE:
        return ldexp(a, (int)fmax(fmin(b, 4096), -4096));
    case OP_FAST_RECIPROCAL:
        return 1 / a;
    case OP_FAST_RSQRT:
        return 1 / sqrt(a);
    case OP_FAST_EXP2:
        return exp2(a);
    case OP_FAST_LOG2:
        return log2(a);
    case OP_FAST_SIN:
        return sin(a);
    case OP_FAST_COS:
        return cos(a);
    case OP_FAST_TANH:
        return tanh(a);
    default:
        return NAN;
    }
}

/* An inexact sum gets an odd last bit, so that a narrow float then rounds as if from the exact one. */
static double add_to_odd(double a, double b)
{
    double sum = a + b, part = sum - a, error = (a - (sum - part)) + (b - part);
    bool is_even = (double_to_bits(DTYPE_F64, sum) & 1) == 0;
    return isfinite(sum) && error != 0 && is_even ? nextafter(sum, error * INFINITY) : sum;
}

static uint64_t evaluate_floats(Opcode opcode, DType dtype, uint64_t left, uint64_t right, uint64_t addend)
{
    uint64_t sign = (uint64_t)1 << (dtype_bits(dtype) - 1);
    double a = bits_to_double(dtype, left), b = bits_to_double(dtype, right);
    switch (opcode) {
    case OP_NEG:
        return left ^ sign;
    case OP_ABS:
        return left & ~sign;
    case OP_EQ:
        return a == b;
    case OP_NE:
        return a != b;
    case OP_LT:
        return a < b;
    case OP_LE:
        return a <= b;
    case OP_FMA:
        if (dtype == DTYPE_F32)
            return float_bits(fmaf((float)a, (float)b, as_float(addend)));
        if (dtype == DTYPE_F64)
            return double_to_bits(dtype, fma(a, b, bits_to_double(dtype, addend)));
        return double_to_bits(dtype, add_to_odd(a * b, bits_to_double(dtype, addend)));
    default:
        return double_to_bits(dtype, evaluate_doubles(opcode, a, b));
    }
}

/* ---- Ops ---- */

Operation operation_of(const Op *op)
{
    const Type *result = op->results[0]->type;
    return (Operation){
        .opcode = op->opcode,
        .result = result->dtype,
        .operand = op->operands[op->operand_count - 1]->type->dtype,
        .rounding = op->opcode == OP_CAST ? op->attributes.rounding : ROUND_NEAREST_EVEN,
        .pointee_bytes = result->pointee != NULL ? dtype_bytes(result->pointee->dtype) : 0,
    };
}

static uint64_t evaluate_three(Operation operation, uint64_t a, uint64_t b, uint64_t c)
{
    switch (operation.opcode) {
    case OP_SELECT:
        return a ? b : c;
    case OP_CAST:
        return convert(operation, a);
    case OP_BITCAST:
    case OP_HINT:
        return a;
    case OP_OFFSET:
        return a + (uint64_t)bits_to_integer(operation.operand, b) * (uint64_t)operation.pointee_bytes;
    default:
        if (dtype_is_float(operation.operand))
            return evaluate_floats(operation.opcode, operation.operand, a, b, c);
        return evaluate_integers(operation.opcode, operation.operand, a, b) &
               low_bits(dtype_bits(operation.result));
    }
}

uint64_t evaluate(Operation operation, const uint64_t *operands)
{
    int count = op_info[operation.opcode].operand_count;
    return evaluate_three(operation, operands[0], count > 1 ? operands[1] : 0, count > 2 ? operands[2] : 0);
}

#define FOR_ALL(expression)            \
    for (size_t i = 0; i < count; i++) \
        results[i] = (expression);     \
    return

/* The commonest ops have loops of their own, since the interpreter and the simulator spend their time
 * here. */
void evaluate_many(Operation operation, size_t count, const uint64_t *const *operands, uint64_t *results)
{
    int last = op_info[operation.opcode].operand_count - 1;
    const uint64_t *a = operands[0], *b = operands[MIN(1, last)], *c = operands[last];
    DType dtype = operation.operand;
    uint64_t width = low_bits(dtype_bits(dtype)), sign = smallest_integer(dtype);
    bool is_integer = !dtype_is_float(dtype), is_f32 = dtype == DTYPE_F32;
    Opcode opcode = operation.opcode;

    if (opcode == OP_SELECT) {
        FOR_ALL(a[i] ? b[i] : c[i]);
    } else if (opcode == OP_OFFSET) {
        FOR_ALL(a[i] + ((b[i] ^ sign) - sign) * (uint64_t)operation.pointee_bytes);
    } else if (is_integer && opcode == OP_ADD) {
        FOR_ALL((a[i] + b[i]) & width);
    } else if (is_integer && opcode == OP_MUL) {
        FOR_ALL((a[i] * b[i]) & width);
    } else if (opcode == OP_AND) {
        FOR_ALL(a[i] & b[i]);
    } else if (opcode == OP_XOR) {
        FOR_ALL(a[i] ^ b[i]);
    } else if (is_integer && opcode == OP_LT) {
        FOR_ALL((a[i] ^ sign) < (b[i] ^ sign));
    } else if (is_f32 && opcode == OP_ADD) {
        FOR_ALL(float_bits(as_float(a[i]) + as_float(b[i])));
    } else if (is_f32 && opcode == OP_MUL) {
        FOR_ALL(float_bits(as_float(a[i]) * as_float(b[i])));
    } else if (is_f32 && opcode == OP_FMA) {
        FOR_ALL(float_bits(fmaf(as_float(a[i]), as_float(b[i]), as_float(c[i]))));
    }
    FOR_ALL(evaluate_three(operation, a[i], b[i], c[i]));
}

/* Orders floats as unsigned integers, as the GPU's pair of integer atomics does. */
static uint64_t float_rank(DType dtype, uint64_t bits)
{
    uint64_t sign = (uint64_t)1 << (dtype_bits(dtype) - 1);
    return bits & sign ? ~bits & (sign - 1) : bits | sign;
}

uint64_t evaluate_atomic(AtomicKind kind, DType dtype, uint64_t old, uint64_t operand)
{
    static const Opcode opcodes[] = {[ATOMIC_ADD] = OP_ADD, [ATOMIC_MIN] = OP_MIN, [ATOMIC_MAX] = OP_MAX,
                                     [ATOMIC_AND] = OP_AND, [ATOMIC_OR] = OP_OR,   [ATOMIC_XOR] = OP_XOR};
    if (kind == ATOMIC_EXCHANGE)
        return operand;
    if (dtype_is_float(dtype) && kind != ATOMIC_ADD)
        return (float_rank(dtype, operand) < float_rank(dtype, old)) == (kind == ATOMIC_MIN) ? operand : old;
    return evaluate_three((Operation){opcodes[kind], dtype, dtype}, old, operand, 0);
}

uint64_t identity_bits(Opcode opcode, DType dtype)
{
    bool is_float = dtype_is_float(dtype);
    switch (opcode) {
    case OP_ADD:
        return double_to_bits(dtype, -0.0);
    case OP_MUL:
        return integer_to_bits(dtype, 1);
    case OP_AND:
        return low_bits(dtype_bits(dtype));
    case OP_MIN:
        return is_float ? double_to_bits(dtype, NAN) : largest_integer(dtype);
    case OP_MAX:
        return is_float ? double_to_bits(dtype, NAN) : smallest_integer(dtype);
    case OP_MIN_OR_NAN:
        return double_to_bits(dtype, INFINITY);
    case OP_MAX_OR_NAN:
        return double_to_bits(dtype, -INFINITY);
    default:
        return 0;
    }
}
