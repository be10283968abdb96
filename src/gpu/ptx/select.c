/* Instruction selection: leaves only ops that are one PTX instruction, or a fixed few. This half sees to
 * memory; select_arithmetic.c to the rest. */
#include "gpu/ptx/select.h"

#include "base/bits.h"
#include "gpu/ptx.h"
#include "ir/thread.h"
#include "opt/opt.h"

#include <stdlib.h>
#include <string.h>

enum { LARGEST_OFFSET = 1 << 22 };

/* ---- Addresses ---- */

/* Moves constant terms of an address into `offset`, which the instruction adds for nothing. */
static Value *without_constant_terms(Builder *builder, Value *address, int32_t *offset)
{
    for (const Op *op = address->op; op != NULL; op = address->op) {
        int64_t term;
        if (op->opcode == OP_BITCAST) {
            address = op->operands[0];
            continue;
        }
        bool is_sum = op->opcode == OP_OFFSET || op->opcode == OP_ADD;
        if (!(is_sum && constant_integer(op->operands[1], &term)) && !constant_integer(address, &term))
            break;
        int64_t unit = op->opcode == OP_OFFSET ? dtype_bytes(address->type->pointee->dtype) : 1;
        if (term <= -LARGEST_OFFSET || term >= LARGEST_OFFSET ||
            labs(*offset + term * unit) >= LARGEST_OFFSET)
            break;
        *offset += (int32_t)(term * unit);
        if (!is_sum)
            return build_bits(builder, address->type, 0);
        address = op->operands[0];
    }
    return address;
}

static Value *plus_space_base(Builder *builder, Value *address, Space space)
{
    if (space == SPACE_GLOBAL)
        return address;
    const Type *word = scalar_type(builder->context, DTYPE_U32);
    bool hoisted = builder->hoists;
    builder->hoists = true;
    Value *base =
        build_value(builder, OP_SPACE_BASE, word, 0, NULL, (Attributes){.access = {.space = (uint8_t)space}});
    address = build_binary(builder, OP_ADD, build_bitcast(builder, address, word), base);
    builder->hoists = hoisted;
    return address;
}

/* Puts the address of an access that has just been built in its final form. */
static void settle_address(Builder *builder, Op *op)
{
    op_remove(op);
    Value *address = without_constant_terms(builder, op->operands[0], &op->attributes.access.offset);
    op->operands[0] = plus_space_base(builder, address, op->attributes.access.space);
    Cursor cursor = builder->cursors.items[builder->cursors.count - 1];
    block_insert(cursor.block, cursor.next, op);
}

static Op *build_like(Builder *builder, Opcode opcode, const Op *old, Value *const *operands,
                      Attributes attributes)
{
    const Type **types = NEW_ARRAY(builder->context, const Type *, old->result_count);
    for (int i = 0; i < old->result_count; i++)
        types[i] = old->results[i]->type;
    return build_op(builder, (OpParts){opcode, old->operand_count, old->result_count, .operands = operands,
                                       .result_types = types, .attributes = attributes});
}

/* ---- Atomics ---- */

typedef struct Atomic {
    Value *address, *predicate;
    AccessAttributes access;
} Atomic;

static Value *build_access(Builder *builder, Opcode opcode, Atomic atomic, Value *value, Value *expected)
{
    Value *operands[] = {atomic.address, atomic.predicate, value, expected};
    Op *op =
        build_op(builder, (OpParts){opcode, expected != NULL ? 4 : 3, 1, .operands = operands,
                                    .result_types = &value->type, .attributes = {.access = atomic.access}});
    settle_address(builder, op);
    return op->results[0];
}

/* Floats that are not negative order as signed integers do, and the rest as unsigned ones do backwards. */
static Value *float_extremum(Builder *builder, Atomic atomic, Value *value)
{
    int bits = dtype_bits(value->type->dtype);
    const Type *as_unsigned = scalar_type(builder->context, integer_dtype(bits, false));
    Value *integer = build_bitcast(builder, value, scalar_type(builder->context, integer_dtype(bits, true)));
    Value *is_negative = build_with_integer(builder, OP_LT, integer, 0);
    Atomic rising = atomic, falling = atomic;
    rising.predicate = build_binary(builder, OP_AND, atomic.predicate, build_not(builder, is_negative));
    falling.predicate = build_binary(builder, OP_AND, atomic.predicate, is_negative);
    falling.access.memory.atomic = atomic.access.memory.atomic == ATOMIC_MAX ? ATOMIC_MIN : ATOMIC_MAX;
    Value *one = build_bitcast(builder, build_access(builder, OP_UPDATE, rising, integer, NULL), as_unsigned);
    Value *other =
        build_access(builder, OP_UPDATE, falling, build_bitcast(builder, value, as_unsigned), NULL);
    return build_bitcast(builder, build_binary(builder, OP_OR, one, other), value->type);
}

static Value *combine(Selector *selector, AtomicKind kind, Value *old, Value *value, Value *expected)
{
    static const Opcode opcodes[] = {[ATOMIC_ADD] = OP_ADD, [ATOMIC_MIN] = OP_MIN, [ATOMIC_MAX] = OP_MAX,
                                     [ATOMIC_AND] = OP_AND, [ATOMIC_OR] = OP_OR,   [ATOMIC_XOR] = OP_XOR};
    Builder *builder = &selector->rewriter.builder;
    if (expected != NULL) {
        Value *matches =
            select_elementwise(selector, OP_EQ, scalar_type(builder->context, DTYPE_BOOL),
                               VALUES(build_pack(builder, 1, &old), build_pack(builder, 1, &expected)));
        return build_select(builder, matches, value, old);
    }
    return kind == ATOMIC_EXCHANGE
               ? value
               : select_elementwise(selector, opcodes[kind], old->type, VALUES(old, value));
}

/* An atomic on one or two bytes, as a loop that swaps the word round them until no other thread
 * interferes. */
static Value *update_within_word(Selector *selector, Atomic atomic, Value *value, Value *expected)
{
    Builder *builder = &selector->rewriter.builder;
    const Type *word = scalar_type(builder->context, DTYPE_U32);
    int bits = dtype_bits(value->type->dtype);
    Value *address = build_pack(builder, 1, &atomic.address);
    Value *shift = select_cast(selector, build_with_integer(builder, OP_AND, address, 3), DTYPE_U32, 0);
    shift = build_with_integer(builder, OP_SHL, shift, 3);
    atomic.address = build_with_integer(builder, OP_AND, address, -4);

    Value *zero = build_bits(builder, word, 0);
    Block *body = build_loop_body(builder, NULL, 1, &zero);
    Value *guess = body->arguments.items[0];
    Value *old_bits =
        select_cast(selector, build_binary(builder, OP_SHR, guess, shift), integer_dtype(bits, false), 0);
    Value *updated = combine(selector, atomic.access.memory.atomic,
                             build_bitcast(builder, old_bits, value->type), value, expected);
    Value *flips = select_cast(
        selector, build_binary(builder, OP_XOR, build_pack(builder, 1, &updated), old_bits), DTYPE_U32, 0);
    Value *wanted = build_binary(builder, OP_XOR, guess, build_binary(builder, OP_SHL, flips, shift));
    Value *found = build_access(builder, OP_SWAP, atomic, wanted, guess);
    build_yield(builder, VALUES(build_binary(builder, OP_NE, found, guess), found));
    Value *old = build_binary(builder, OP_SHR, build_repeat(builder, &zero, body)->results[0], shift);
    return build_bitcast(builder, select_cast(selector, old, integer_dtype(bits, false), 0), value->type);
}

static Value *select_atomic(Selector *selector, Atomic atomic, Value *value, Value *expected)
{
    Builder *builder = &selector->rewriter.builder;
    DType dtype = value->type->dtype;
    AtomicKind kind = atomic.access.memory.atomic;
    if (dtype == DTYPE_BOOL) {
        atomic.access.memory.atomic = kind == ATOMIC_ADD ? ATOMIC_XOR : kind;
        Value *old = select_atomic(selector, atomic, select_cast(selector, value, DTYPE_U8, 0),
                                   expected != NULL ? select_cast(selector, expected, DTYPE_U8, 0) : NULL);
        return select_cast(selector, old, DTYPE_BOOL, 0);
    }
    bool adds_halves = expected == NULL && kind == ATOMIC_ADD &&
                       (dtype == DTYPE_F16 || (dtype == DTYPE_BF16 && selector->architecture >= HOPPER));
    if (dtype_bits(dtype) < 32 && !adds_halves)
        return update_within_word(selector, atomic, value, expected);
    if (expected == NULL && dtype_is_float(dtype) && (kind == ATOMIC_MIN || kind == ATOMIC_MAX))
        return float_extremum(builder, atomic, value);
    return build_access(builder, expected != NULL ? OP_SWAP : OP_UPDATE, atomic, value, expected);
}

static bool is_vector_atomic(const Selector *selector, const Op *op)
{
    DType dtype = op->results[0]->type->dtype;
    return op->result_count > 1 && selector->architecture >= HOPPER &&
           op->attributes.access.space == SPACE_GLOBAL && op->attributes.memory.atomic == ATOMIC_ADD &&
           (dtype == DTYPE_F32 || dtype == DTYPE_F16 || dtype == DTYPE_BF16);
}

static void select_atomics(Selector *selector, const Op *op, Value **operands)
{
    Builder *builder = &selector->rewriter.builder;
    bool swaps = op->opcode == OP_SWAP || op->opcode == OP_COMPARE_AND_SWAP;
    Value *address = build_pack(builder, 1, operands);
    for (int i = 0; i < op->result_count; i++) {
        Value *place =
            build_with_integer(builder, OP_ADD, address, (int64_t)i * dtype_bytes(operands[2]->type->dtype));
        Atomic atomic = {place, operands[1], op->attributes.access};
        rewrite_as(&selector->rewriter, op->results[i],
                   select_atomic(selector, atomic, operands[2 + i], swaps ? operands[3] : NULL));
    }
}

/* ---- Everything ---- */

static void copy_with_operands(Rewriter *rewriter, const Op *op, Value **operands, bool settles)
{
    Opcode opcode = op->opcode == OP_LOAD ? OP_READ : op->opcode == OP_STORE ? OP_WRITE : op->opcode;
    Op *copy = build_like(&rewriter->builder, opcode, op, operands, op->attributes);
    if (settles)
        settle_address(&rewriter->builder, copy);
    for (int i = 0; i < op->result_count; i++)
        rewrite_as(rewriter, op->results[i], copy->results[i]);
}

/* A bool is a byte in memory. */
static void select_bool_access(Selector *selector, const Op *op, Value **operands)
{
    Builder *builder = &selector->rewriter.builder;
    operands[2] = select_cast(selector, operands[2], DTYPE_U8, 0);
    Op *access = build_op(builder, (OpParts){op->opcode == OP_LOAD ? OP_READ : OP_WRITE, 3, op->result_count,
                                             .operands = operands, .result_types = &operands[2]->type,
                                             .attributes = op->attributes});
    settle_address(builder, access);
    if (op->opcode == OP_LOAD)
        rewrite_as(&selector->rewriter, op->results[0],
                   select_cast(selector, access->results[0], DTYPE_BOOL, 0));
}

static Value *select_pack(Selector *selector, const Op *op, Value **operands)
{
    Builder *builder = &selector->rewriter.builder;
    if (op->operand_count == 2)
        return select_pair(selector, op->operands[0], op->operands[1]);
    Value *low = select_pair(selector, op->operands[0], op->operands[1]);
    Value *high = select_pair(selector, op->operands[2], op->operands[3]);
    return defined_by(low, OP_PAIRED) ? build_pack(builder, VALUES(low, high))
                                      : build_pack(builder, 4, operands);
}

static void select_unpack(Rewriter *rewriter, const Op *op, Value *packed)
{
    Value *parts[4];
    build_unpack(&rewriter->builder, packed, op->results[0]->type, parts);
    for (int i = 0; i < op->result_count; i++)
        rewrite_as(rewriter, op->results[i], parts[i]);
}

/* Widens each operand to 64 bits, and puts printf's conversion for it in the message. */
static void select_print(Selector *selector, const Op *op, Value **operands)
{
    Builder *builder = &selector->rewriter.builder;
    Text format = {.context = builder->context};
    int next = 0;
    for (const char *at = op->attributes.message; *at != '\0'; at++) {
        if (at[0] != '%' || at[1] == '%') {
            text_append_bytes(&format, at, at[0] == '%' ? 2 : 1);
            at += at[0] == '%';
            continue;
        }
        const char *conversion = at;
        at = strchr(at, '_');
        Value **value = &operands[next++];
        DType dtype = (*value)->type->dtype;
        if (dtype == DTYPE_POINTER || (op->attributes.hexadecimal && next == op->operand_count)) {
            text_printf(&format, "0x%%0%dllx", 2 * dtype_bytes(dtype));
            *value = select_cast(selector, build_pack(builder, 1, value), DTYPE_U64, 0);
        } else {
            text_append_bytes(&format, conversion, (size_t)(at - conversion));
            text_append(&format, dtype_is_float(dtype) ? "f" : dtype_is_signed(dtype) ? "lld" : "llu");
            *value =
                select_cast(selector, *value,
                            dtype_is_float(dtype) ? DTYPE_F64 : integer_dtype(64, dtype_is_signed(dtype)), 0);
        }
    }
    build_effect(builder, OP_PRINTF, op->operand_count, operands,
                 (Attributes){.message = text_string(&format)});
}

static void require_hopper(const Selector *selector, const Op *op)
{
    bool needs_hopper_itself = op->opcode == OP_WGMMA || op->opcode == OP_WRITE_TENSOR_MAP;
    if (selector->architecture < HOPPER || (needs_hopper_itself && selector->architecture != HOPPER))
        fail_at(selector->rewriter.builder.context, TILEC_ERROR_UNSUPPORTED, op->span,
                "%s needs a Hopper GPU (sm_90), but the target is sm_%d", op_info[op->opcode].text,
                selector->architecture);
}

static bool select_op(Rewriter *rewriter, const Op *op)
{
    Selector *selector = rewriter->state;
    Builder *builder = &rewriter->builder;
    if (op->block_count > 0 || op->opcode == OP_CONSTANT)
        return false;
    Value **operands = rewritten_operands(rewriter, op);
    if (op_has_trait(op, TRAIT_ELEMENTWISE)) {
        const Type *type = op->results[0]->type;
        rewrite_as(rewriter, op->results[0],
                   op->opcode == OP_CAST
                       ? select_cast(selector, operands[0], type->dtype, op->attributes.rounding)
                       : select_elementwise(selector, op->opcode, type, op->operand_count, operands));
        return true;
    }
    switch (op->opcode) {
    case OP_PACK:
        rewrite_as(rewriter, op->results[0],
                   build_bitcast(builder, select_pack(selector, op, operands), op->results[0]->type));
        return true;
    case OP_PRINT_LINE:
        select_print(selector, op, operands);
        return true;
    case OP_UNPACK:
        select_unpack(rewriter, op, operands[0]);
        return true;
    case OP_ATOMIC:
    case OP_COMPARE_AND_SWAP:
    case OP_SWAP:
    case OP_UPDATE:
        if (is_vector_atomic(selector, op))
            copy_with_operands(rewriter, op, operands, true);
        else
            select_atomics(selector, op, operands);
        return true;
    case OP_LOAD:
    case OP_STORE:
    case OP_READ:
    case OP_WRITE:
        if (operands[2]->type->dtype == DTYPE_BOOL)
            select_bool_access(selector, op, operands);
        else
            copy_with_operands(rewriter, op, operands, true);
        return true;
    case OP_COPY:
    case OP_READ_MATRIX:
    case OP_WRITE_MATRIX:
        copy_with_operands(rewriter, op, operands, true);
        return true;
    case OP_TENSOR_LOAD:
        operands[op->operand_count - 1] =
            plus_space_base(builder, operands[op->operand_count - 1], SPACE_SHARED);
        /* fall through */
    case OP_TENSOR_STORE:
        require_hopper(selector, op);
        /* fall through */
    case OP_MBARRIER_INIT:
    case OP_MBARRIER_INVALIDATE:
    case OP_MBARRIER_ARRIVE:
    case OP_MBARRIER_ARRIVE_AFTER_COPIES:
    case OP_MBARRIER_WAIT:
        operands[0] = plus_space_base(builder, operands[0], SPACE_SHARED);
        copy_with_operands(rewriter, op, operands, false);
        return true;
    case OP_WGMMA:
    case OP_WRITE_TENSOR_MAP:
        require_hopper(selector, op);
        return false;
    case OP_SET_REGISTERS:
        return selector->architecture != HOPPER;
    case OP_ASYNC_FENCE:
        return selector->architecture < HOPPER;
    default:
        return op->opcode == OP_ASSUME;
    }
}

Function *select_instructions(const Function *function, int architecture)
{
    Selector selector = {rewriter_start(function, select_op, &selector), architecture};
    rewrite_inline(&selector.rewriter, function->body, NULL);
    Function *selected = selector.rewriter.builder.function;
    remove_dead_code(selected);
    return selected;
}
