#include "opt/range.h"

#include "base/bits.h"

__extension__ typedef __int128 Wide;

typedef struct WideRange {
    Wide low, high;
} WideRange;

/* Fits no dtype. */
static const WideRange UNKNOWN = {-((Wide)1 << 100), (Wide)1 << 100};

Range whole_range(DType dtype)
{
    int bits = dtype_bits(dtype);
    if (!dtype_is_integer(dtype) || bits == 64)
        return (Range){INT64_MIN, INT64_MAX};
    int64_t high = (int64_t)low_bits(bits - dtype_is_signed(dtype));
    return (Range){dtype_is_signed(dtype) ? -high - 1 : 0, high};
}

Range join_ranges(Range a, Range b)
{
    return (Range){MIN(a.low, b.low), MAX(a.high, b.high)};
}

static WideRange hull(Wide a, Wide b, Wide c, Wide d)
{
    return (WideRange){MIN(MIN(a, b), MIN(c, d)), MAX(MAX(a, b), MAX(c, d))};
}

static Wide magnitude(WideRange range)
{
    return MAX(-range.low, range.high);
}

/* The least 2^n - 1 that is at least `value`. */
static Wide fill_below(Wide value)
{
    return value == 0 ? 0 : (Wide)low_bits(log2_of((uint64_t)value) + 1);
}

static WideRange range_of_bitwise(Opcode opcode, WideRange a, WideRange b)
{
    if (opcode == OP_AND && (a.low >= 0 || b.low >= 0))
        return (WideRange){a.low == 1 && b.low == 1 && a.high == 1 && b.high == 1, a.low < 0 ? b.high
                                                                                   : b.low < 0
                                                                                       ? a.high
                                                                                       : MIN(a.high, b.high)};
    if (a.low < 0 || b.low < 0)
        return UNKNOWN;
    return (WideRange){opcode == OP_OR ? MAX(a.low, b.low) : 0, fill_below(MAX(a.high, b.high))};
}

static WideRange range_of_shift(Opcode opcode, WideRange a, WideRange b)
{
    if (b.low < 0 || b.high > 62)
        return opcode == OP_SHR ? (WideRange){MIN(a.low, 0), MAX(a.high, 0)} : UNKNOWN;
    if (opcode == OP_SHR)
        return hull(a.low >> b.low, a.low >> b.high, a.high >> b.low, a.high >> b.high);
    Wide least = (Wide)1 << b.low, most = (Wide)1 << b.high;
    return hull(a.low * least, a.low * most, a.high * least, a.high * most);
}

static WideRange range_of_arithmetic(Opcode opcode, WideRange a, WideRange b)
{
    bool may_divide_by_zero = b.low <= 0 && b.high >= 0;
    switch (opcode) {
    case OP_ADD:
        return (WideRange){a.low + b.low, a.high + b.high};
    case OP_SUB:
        return (WideRange){a.low - b.high, a.high - b.low};
    case OP_NEG:
        return (WideRange){-a.high, -a.low};
    case OP_ABS:
        return (WideRange){MAX(MAX(a.low, -a.high), 0), magnitude(a)};
    case OP_MUL:
        if (magnitude(a) > (Wide)1 << 63 || magnitude(b) > (Wide)1 << 63)
            return UNKNOWN;
        return hull(a.low * b.low, a.low * b.high, a.high * b.low, a.high * b.high);
    case OP_DIV:
        return may_divide_by_zero ? UNKNOWN
                                  : hull(a.low / b.low, a.low / b.high, a.high / b.low, a.high / b.high);
    case OP_REM:
        if (may_divide_by_zero)
            return UNKNOWN;
        return (WideRange){MAX(MIN(a.low, 0), 1 - magnitude(b)), MIN(MAX(a.high, 0), magnitude(b) - 1)};
    case OP_MIN:
        return (WideRange){MIN(a.low, b.low), MIN(a.high, b.high)};
    case OP_MAX:
        return (WideRange){MAX(a.low, b.low), MAX(a.high, b.high)};
    case OP_AND:
    case OP_OR:
    case OP_XOR:
        return range_of_bitwise(opcode, a, b);
    case OP_SHL:
    case OP_SHR:
        return range_of_shift(opcode, a, b);
    case OP_LEADING_ZEROS:
    case OP_COUNT_ONES:
        return (WideRange){0, 64};
    case OP_LT:
        return (WideRange){a.high < b.low, a.low < b.high};
    case OP_LE:
        return (WideRange){a.high <= b.low, a.low <= b.high};
    case OP_EQ:
        return (WideRange){0, a.low <= b.high && b.low <= a.high};
    case OP_NE:
        return (WideRange){a.low > b.high || b.low > a.high, 1};
    case OP_CAST:
    case OP_BITCAST:
        return a;
    default:
        return UNKNOWN;
    }
}

static WideRange widen(Range range, DType dtype)
{
    if (dtype == DTYPE_U64 && range.low < 0)
        return (WideRange){0, UINT64_MAX};
    return (WideRange){range.low, range.high};
}

Range range_of_operation(const Op *op, const Range *operands, bool *wraps)
{
    DType dtype = op->results[0]->type->dtype, first = op->operands[0]->type->dtype;
    Range whole = whole_range(dtype);
    *wraps = false;
    if (op->opcode == OP_SELECT)
        return join_ranges(operands[1], operands[2]);
    if (op->opcode == OP_HINT)
        return op->attributes.hint.kind == HINT_NONNEGATIVE && dtype_is_signed(dtype)
                   ? (Range){MAX(operands[0].low, 0), MAX(operands[0].high, 0)}
                   : operands[0];

    *wraps = true;
    if (!dtype_is_integer(dtype) || !dtype_is_integer(first))
        return whole;
    WideRange exact = range_of_arithmetic(op->opcode, widen(operands[0], first),
                                          widen(operands[op->operand_count - 1], first));
    if ((op->opcode == OP_ADD || op->opcode == OP_SUB) && op->attributes.is_natural)
        exact = (WideRange){MIN(MAX(exact.low, 0), whole.high), MIN(MAX(exact.high, 0), whole.high)};
    if (exact.low < (dtype == DTYPE_U64 ? 0 : whole.low) || exact.high > whole.high)
        return whole;
    *wraps = false;
    return (Range){(int64_t)exact.low, (int64_t)exact.high};
}
