/* The op table. A new op starts as one row: the printer, the verifier, the builder and the passes read it. */
#ifndef TILEC_IR_OPS_H
#define TILEC_IR_OPS_H

#include "ir/layout_ops.h"
#include "ir/thread_ops.h"
#include "ir/type.h"
#include "ir/vector_ops.h"

/* An op with none of READS, WRITES and PINNED, and none inside its blocks, is pure: it cannot trap, so it
 * may be dropped, shared or moved anywhere that its operands reach. */
typedef enum Trait {
    TRAIT_PURE = 0,
    TRAIT_READS = 1 << 0,       /* reads memory; dropped if nothing uses it, unless volatile */
    TRAIT_WRITES = 1 << 1,      /* writes memory, or has another effect that must happen */
    TRAIT_PINNED = 1 << 2,      /* dropped if nothing uses it, but never shared or moved */
    TRAIT_CONVERGENT = 1 << 3,  /* the threads that take part must reach it together; implies PINNED */
    TRAIT_ELEMENTWISE = 1 << 4, /* each element comes from the same element of the operands: see evaluate.h */
    TRAIT_COMMUTES = 1 << 5,
    TRAIT_ASSOCIATES = 1 << 6, /* exactly on integers, and but for rounding on floats */
    TRAIT_MOVES_DATA = 1 << 7, /* each element of the results is an element of an operand, at a fixed place */
} Trait;

#define EACH TRAIT_ELEMENTWISE
#define EACH_MONOID (TRAIT_ELEMENTWISE | TRAIT_COMMUTES | TRAIT_ASSOCIATES)
#define READS_AND_WRITES (TRAIT_READS | TRAIT_WRITES)
#define VARIADIC (-1)

/* A row: id, text, operand count, traits, the rule that checks its types, what prints its attributes. */
/* clang-format off */

/* Operands have one shape, and one dtype unless said otherwise; nothing is converted or stretched unasked.
 * Integers wrap, and their dtype says whether they are signed. Floats round to nearest even in their own
 * dtype, and keep subnormals. Which NaN an op gives is unspecified. */
#define ELEMENTWISE_OPS(X) \
    X(ADD,         "add",         2, EACH_MONOID, check_numbers,  describe_fusion) \
    X(SUB,         "sub",         2, EACH,        check_numbers,  describe_fusion) \
    X(MUL,         "mul",         2, EACH_MONOID, check_numbers,  describe_fusion) \
    /* These two truncate, as C does. An integer divided by zero gives some value, and never traps. */ \
    X(DIV,         "div",         2, EACH,        check_numbers,  NULL) \
    X(REM,         "rem",         2, EACH,        check_numbers,  NULL) \
    X(NEG,         "neg",         1, EACH,        check_numbers,  NULL) \
    X(ABS,         "abs",         1, EACH,        check_numbers,  NULL) \
    /* Given one NaN, the first pair gives the other operand and the second pair NaN. Of two zeros, either. */ \
    X(MIN,         "min",         2, EACH_MONOID, check_numbers,  NULL) \
    X(MAX,         "max",         2, EACH_MONOID, check_numbers,  NULL) \
    X(MIN_OR_NAN,  "min_or_nan",  2, EACH_MONOID, check_floats,   NULL) \
    X(MAX_OR_NAN,  "max_or_nan",  2, EACH_MONOID, check_floats,   NULL) \
    X(AND,         "and",         2, EACH_MONOID, check_integers, NULL) \
    X(OR,          "or",          2, EACH_MONOID, check_integers, NULL) \
    X(XOR,         "xor",         2, EACH_MONOID, check_integers, NULL) \
    /* The amount is read as unsigned; the width or more shifts everything out. */ \
    X(SHL,         "shl",         2, EACH,        check_integers, NULL) \
    X(SHR,         "shr",         2, EACH,        check_integers, NULL) \
    X(MUL_HIGH,    "mul_high",    2, EACH | TRAIT_COMMUTES, check_integers, NULL) \
    X(LEADING_ZEROS, "leading_zeros", 1, EACH,    check_integers, NULL) \
    X(COUNT_ONES,  "count_ones",  1, EACH,        check_integers, NULL) \
    X(FMA,         "fma",         3, EACH,        check_floats,   describe_fusion) \
    X(SQRT,        "sqrt",        1, EACH,        check_floats,   NULL) \
    X(FLOOR,       "floor",       1, EACH,        check_floats,   NULL) \
    X(CEIL,        "ceil",        1, EACH,        check_floats,   NULL) \
    X(TRUNCATE,    "truncate",    1, EACH,        check_floats,   NULL) \
    X(ROUND_EVEN,  "round_even",  1, EACH,        check_floats,   NULL) \
    /* x * 2^n, rounded once, where n is a float of x's dtype that holds a finite whole number, or x is NaN. */ \
    X(SCALE,       "scale",       2, EACH,        check_floats,   NULL) \
    /* A GPU's approximate f32 instructions. Only GPU code has them; the evaluator gives the exact value. */ \
    X(FAST_DIV,    "fast_div",    2, EACH,        check_floats,   NULL) \
    X(FAST_RECIPROCAL, "fast_reciprocal", 1, EACH, check_floats,  NULL) \
    X(FAST_SQRT,   "fast_sqrt",   1, EACH,        check_floats,   NULL) \
    X(FAST_RSQRT,  "fast_rsqrt",  1, EACH,        check_floats,   NULL) \
    X(FAST_EXP2,   "fast_exp2",   1, EACH,        check_floats,   NULL) \
    X(FAST_LOG2,   "fast_log2",   1, EACH,        check_floats,   NULL) \
    X(FAST_SIN,    "fast_sin",    1, EACH,        check_floats,   NULL) \
    X(FAST_COS,    "fast_cos",    1, EACH,        check_floats,   NULL) \
    X(FAST_TANH,   "fast_tanh",   1, EACH,        check_floats,   NULL) \
    /* They give bools, and take pointers too. Only `ne` holds for a NaN. */ \
    X(EQ,          "eq",          2, EACH | TRAIT_COMMUTES, check_comparison, NULL) \
    X(NE,          "ne",          2, EACH | TRAIT_COMMUTES, check_comparison, NULL) \
    X(LT,          "lt",          2, EACH,        check_comparison, NULL) \
    X(LE,          "le",          2, EACH,        check_comparison, NULL) \
    /* (condition, if true, if false) */ \
    X(SELECT,      "select",      3, EACH,        check_select,   NULL) \
    /* Between numbers, rounding once. To a bool it is `!= 0`. A float truncates to an integer and saturates, \
     * NaN giving 0; 8-bit floats saturate too. Only a float narrowed to a float heeds `.rounding`. */ \
    X(CAST,        "cast",        1, EACH,        check_cast,     describe_rounding) \
    /* Between dtypes of one width, pointers included. */ \
    X(BITCAST,     "bitcast",     1, EACH,        check_bitcast,  NULL) \
    /* (pointer, integer of any dtype): the integer is widened to 64 bits, and counts pointees. */ \
    X(OFFSET,      "offset",      2, EACH,        check_offset,   NULL) \
    /* Its operand, with the programmer's `.hint` about it. */ \
    X(HINT,        "hint",        1, EACH,        check_hint,     describe_hint)

#define TILE_OPS(X) \
    /* A scalar's `.bits`. A constant tile is its broadcast. */ \
    X(CONSTANT,    "constant",    0, TRAIT_PURE, check_scalar_source, describe_constant) \
    /* i32, along the grid's `.axis`. */ \
    X(PROGRAM_ID,  "program_id",  0, TRAIT_PURE, check_scalar_source, describe_axis) \
    X(PROGRAM_COUNT, "program_count", 0, TRAIT_PURE, check_scalar_source, describe_axis) \
    /* 0, 1, 2...: i32, of rank 1. */ \
    X(ARANGE,      "arange",      0, TRAIT_PURE, check_arange, NULL) \
    /* Stretches a scalar, or the unit axes of a tile of the result's rank. */ \
    X(BROADCAST,   "broadcast",   1, TRAIT_MOVES_DATA, check_broadcast, NULL) \
    /* In row-major order. It also adds and drops unit axes, and turns a tile of one element into a scalar. */ \
    X(RESHAPE,     "reshape",     1, TRAIT_MOVES_DATA, check_reshape, NULL) \
    /* The result's axis i is the operand's axis `.order[i]`. */ \
    X(PERMUTE,     "permute",     1, TRAIT_MOVES_DATA, check_permute, describe_order) \
    /* Two tiles to one with a new last axis of 2, and back. */ \
    X(JOIN,        "join",        2, TRAIT_MOVES_DATA, check_join, NULL) \
    X(SPLIT,       "split",       1, TRAIT_MOVES_DATA, check_split, NULL) \
    /* (source, indices) along `.axis`, in the shape of the indices, which are taken modulo its extent. */ \
    X(GATHER,      "gather",      2, TRAIT_PURE, check_gather, describe_axis) \
    /* (integers, mask) of rank 1 to i32 counts. A value outside the bins counts nowhere. */ \
    X(HISTOGRAM,   "histogram",   2, TRAIT_PURE, check_histogram, NULL) \
    /* Over n tiles of one shape, along `.axis`. The block takes n earlier scalars and n later ones, and yields \
     * n. It must associate, and for a reduction commute. A scan is inclusive, and may go in `.reverse`. */ \
    X(REDUCE,      "reduce",      VARIADIC, TRAIT_PURE, check_reduce, describe_axis) \
    X(SCAN,        "scan",        VARIADIC, TRAIT_PURE, check_scan, describe_scan) \
    /* Runs its block, from scalars to scalars, on each element of tiles of one shape. */ \
    X(MAP,         "map",         VARIADIC, TRAIT_PURE, check_map, NULL) \
    /* (a, b, c) gives a @ b + c in c's type, at `.precision` or better. Rank 2, or 3 with a batch axis. */ \
    X(DOT,         "dot",         3, TRAIT_PURE, check_dot, describe_dot)

/* All take `.memory`. Their operands have one shape, which may be a scalar's. */
#define MEMORY_OPS(X) \
    /* (pointers, mask, what masked lanes hold) */ \
    X(LOAD,        "load",        3, TRAIT_READS, check_load, describe_memory) \
    /* (pointers, mask, values). Of several lanes with one address, any may win. */ \
    X(STORE,       "store",       3, TRAIT_WRITES, check_store, describe_memory) \
    /* (pointers, mask, values) gives the old values, and zero in masked lanes. Floats have min and max too. */ \
    X(ATOMIC,      "atomic",      3, READS_AND_WRITES, check_atomic, describe_atomic) \
    /* (pointers, mask, values, expected): stores where the bits are the expected ones. */ \
    X(COMPARE_AND_SWAP, "compare_and_swap", 4, READS_AND_WRITES, check_atomic, describe_memory) \
    /* A block of a strided tensor: see `BlockAccess`. */ \
    X(BLOCK_LOAD,  "block_load",  VARIADIC, TRAIT_READS, check_block_access, describe_memory) \
    X(BLOCK_STORE, "block_store", VARIADIC, TRAIT_WRITES, check_block_access, describe_memory) \
    X(BLOCK_ATOMIC, "block_atomic", VARIADIC, READS_AND_WRITES, check_block_access, describe_atomic)

#define CONTROL_OPS(X) \
    /* (scalar bool), with two blocks that take nothing and yield the results. */ \
    X(IF,          "if",          1, TRAIT_PURE, check_if, NULL) \
    /* (count, initial values...). The block takes an index and the values, and yields the next values. The \
     * index has the count's dtype, of 32 or 64 bits, and goes from 0 to below the count, read as unsigned. */ \
    X(FOR,         "for",         VARIADIC, TRAIT_PURE, check_for, describe_loop) \
    /* (initial values...). The block takes the values, and yields whether to go round again, then the next \
     * values. It runs at least once. */ \
    X(REPEAT,      "repeat",      VARIADIC, TRAIT_PINNED, check_repeat, NULL) \
    /* Ends every block but a function's body. */ \
    X(YIELD,       "yield",       VARIADIC, TRAIT_PINNED, NULL, NULL) \
    /* A pointer to `.bytes` of memory that the program has to itself until the block ends, aligned to 64. */ \
    X(SCRATCH,     "scratch",     0, TRAIT_PINNED, check_scalar_source, describe_bytes) \
    /* Orders the program's accesses before it with those after it, whatever they touch. */ \
    X(BARRIER,     "barrier",     0, READS_AND_WRITES | TRAIT_CONVERGENT, NULL, NULL) \
    /* (bools): the programmer's word that they hold. */ \
    X(ASSUME,      "assume",      1, TRAIT_WRITES, check_claim, NULL) \
    /* (bools): the launch fails with `.message` unless they all hold. */ \
    X(ASSERT,      "assert",      1, TRAIT_WRITES, check_claim, describe_message) \
    /* A line for each element of each operand, after `.message`, or one line if there is no operand. */ \
    X(PRINT,       "print",       VARIADIC, TRAIT_WRITES, NULL, describe_message) \
    /* PTX from `.assembly`, applied to the elements of tiles of one shape. GPU code only. */ \
    X(ASSEMBLY,    "assembly",    VARIADIC, TRAIT_PURE, NULL, describe_assembly) \
    X(VOLATILE_ASSEMBLY, "volatile_assembly", VARIADIC, READS_AND_WRITES, NULL, describe_assembly)

#define IR_OPS(X) \
    ELEMENTWISE_OPS(X) \
    TILE_OPS(X) \
    MEMORY_OPS(X) \
    LAYOUT_OPS(X) \
    VECTOR_OPS(X) \
    THREAD_OPS(X) \
    ASYNC_OPS(X) \
    CONTROL_OPS(X)

/* clang-format on */

#define AS_OPCODE(id, ...) OP_##id,
typedef enum Opcode { IR_OPS(AS_OPCODE) OP_COUNT } Opcode;
#undef AS_OPCODE

struct Op;

typedef struct OpInfo {
    const char *text;
    int operand_count;
    unsigned traits;
    void (*check)(Context *context, const struct Op *op);
    void (*describe)(Text *text, const struct Op *op);
} OpInfo;

extern const OpInfo op_info[OP_COUNT];

#endif
