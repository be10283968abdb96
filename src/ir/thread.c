/* The builder's helpers for the thread level, and the meaning of tensor maps. */
#include "ir/thread.h"

#include "base/bits.h"
#include "ir/evaluate.h"

#include <string.h>

enum { MAX_ACCESS_ELEMENTS = 16 };

static const Type *unsigned_type(Builder *builder, int bits)
{
    return scalar_type(builder->context, integer_dtype(bits, false));
}

static int bits_of(const Value *value)
{
    return dtype_bits(value->type->dtype);
}

Value *build_thread_index(Builder *builder, int axis)
{
    return build_value(builder, OP_THREAD_INDEX, scalar_type(builder->context, DTYPE_I32), 0, NULL,
                       (Attributes){.axis = axis});
}

/* ---- Packing ---- */

static Value *without_bitcasts(Value *value)
{
    while (defined_by(value, OP_BITCAST))
        value = value->op->operands[0];
    return value;
}

/* The integer whose unpacking gave exactly these parts, or NULL. */
static Value *source_of_parts(int count, Value *const *parts)
{
    const Op *unpack = defined_by(without_bitcasts(parts[0]), OP_UNPACK);
    if (unpack == NULL || unpack->result_count != count)
        return NULL;
    for (int i = 0; i < count; i++)
        if (without_bitcasts(parts[i]) != unpack->results[i])
            return NULL;
    return unpack->operands[0];
}

static bool pack_constants(int count, Value *const *parts, uint64_t *packed)
{
    *packed = 0;
    for (int i = 0; i < count; i++) {
        uint64_t bits;
        if (!constant_bits(parts[i], &bits))
            return false;
        *packed |= bits << (i * bits_of(parts[i]));
    }
    return true;
}

Value *build_pack(Builder *builder, int count, Value *const *parts)
{
    const Type *type = unsigned_type(builder, count * bits_of(parts[0]));
    Value *whole = count == 1 ? parts[0] : source_of_parts(count, parts);
    if (whole != NULL)
        return build_bitcast(builder, whole, type);
    Value *low = count == 4 ? source_of_parts(2, parts) : NULL,
          *high = low ? source_of_parts(2, parts + 2) : NULL;
    if (high != NULL)
        return build_pack(builder, VALUES(build_pack(builder, 1, &low), build_pack(builder, 1, &high)));
    uint64_t bits;
    if (pack_constants(count, parts, &bits))
        return build_bits(builder, type, bits);
    return build_value(builder, OP_PACK, type, count, parts, NO_ATTRIBUTES);
}

void build_unpack(Builder *builder, Value *packed, const Type *type, Value **parts)
{
    int width = dtype_bits(type->dtype), count = bits_of(packed) / width;
    const Op *pack = defined_by(without_bitcasts(packed), OP_PACK);
    uint64_t bits;
    if (count == 1) {
        parts[0] = build_bitcast(builder, packed, type);
    } else if (pack != NULL && pack->operand_count == count) {
        for (int i = 0; i < count; i++)
            parts[i] = build_bitcast(builder, pack->operands[i], type);
    } else if (constant_bits(packed, &bits)) {
        for (int i = 0; i < count; i++)
            parts[i] = build_bits(builder, type, (bits >> (i * width)) & low_bits(width));
    } else {
        const Type *types[] = {type, type, type, type};
        ENSURE(builder->context, count <= COUNT_OF(types));
        Op *op =
            build_op(builder, (OpParts){OP_UNPACK, 1, count, .operands = &packed, .result_types = types});
        memcpy(parts, op->results, (size_t)count * sizeof(Value *));
    }
}

/* ---- Memory ---- */

/* How many elements share each register of an access. */
static int elements_per_register(int count, DType dtype)
{
    return MIN(count, MAX(1, 4 / dtype_bytes(dtype)));
}

/* A bool is a byte in memory. */
static Value *as_stored(Builder *builder, Value *value)
{
    return value->type->dtype == DTYPE_BOOL ? build_cast(builder, value, DTYPE_U8) : value;
}

/* Makes the op, with `per_register` of the values in each operand, and results to match if it gives any. */
static Op *build_access(Builder *builder, Opcode opcode, ThreadAccess access, Value *const *values,
                        int per_register)
{
    ENSURE(builder->context, access.count * dtype_bytes(values[0]->type->dtype) <= MAX_ACCESS_ELEMENTS);
    Value *stored[MAX_ACCESS_ELEMENTS] = {0};
    for (int i = 0; i < access.count; i++)
        stored[i] = as_stored(builder, values[i]);

    Value *operands[2 + MAX_ACCESS_ELEMENTS] = {access.address, access.predicate ? access.predicate
                                                                                 : build_bool(builder, true)};
    const Type *types[MAX_ACCESS_ELEMENTS];
    int count = 0;
    for (int i = 0; i < access.count; i += per_register, count++) {
        operands[2 + count] = per_register == 1 ? stored[i] : build_pack(builder, per_register, &stored[i]);
        types[count] = operands[2 + count]->type;
    }
    Attributes attributes = NO_ATTRIBUTES;
    attributes.access.memory = access.memory;
    attributes.access.space = (uint8_t)access.space;
    return build_op(builder,
                    (OpParts){opcode, 2 + count, opcode == OP_WRITE ? 0 : count, .operands = operands,
                              .result_types = types, .attributes = attributes});
}

static bool never_happens(ThreadAccess access)
{
    return access.predicate != NULL && is_constant(access.predicate, 0);
}

void build_read(Builder *builder, ThreadAccess access, const Type *type, Value *const *others,
                Value **results)
{
    for (int i = 0; i < access.count; i++)
        results[i] = others != NULL ? others[i] : build_bits(builder, type, 0);
    if (never_happens(access))
        return;
    int per_register = elements_per_register(access.count, type->dtype);
    Op *op = build_access(builder, OP_READ, access, results, per_register);
    const Type *stored = type->dtype == DTYPE_BOOL ? unsigned_type(builder, 8) : type;
    for (int i = 0; i < access.count; i += per_register)
        build_unpack(builder, op->results[i / per_register], stored, &results[i]);
    for (int i = 0; stored != type && i < access.count; i++)
        results[i] = build_cast(builder, results[i], DTYPE_BOOL);
}

void build_write(Builder *builder, ThreadAccess access, Value *const *values)
{
    if (!never_happens(access))
        build_access(builder, OP_WRITE, access, values,
                     elements_per_register(access.count, values[0]->type->dtype));
}

void build_update(Builder *builder, ThreadAccess access, Value *const *values, Value **olds)
{
    bool is_bool = values[0]->type->dtype == DTYPE_BOOL;
    if (is_bool && access.memory.atomic == ATOMIC_ADD)
        access.memory.atomic = ATOMIC_XOR; /* one bit wraps */
    Op *op = build_access(builder, OP_UPDATE, access, values, 1);
    for (int i = 0; olds != NULL && i < access.count; i++)
        olds[i] = is_bool ? build_cast(builder, op->results[i], DTYPE_BOOL) : op->results[i];
}

Value *build_swap(Builder *builder, ThreadAccess access, Value *value, Value *expected)
{
    Value *stored = as_stored(builder, value);
    Value *predicate = access.predicate ? access.predicate : build_bool(builder, true);
    Attributes attributes = {.access = {.memory = access.memory, .space = (uint8_t)access.space}};
    Value *old =
        build_value(builder, OP_SWAP, stored->type,
                    VALUES(access.address, predicate, stored, as_stored(builder, expected)), attributes);
    return stored == value ? old : build_cast(builder, old, DTYPE_BOOL);
}

/* ---- Warps and blocks ---- */

Value *build_shuffle(Builder *builder, ShuffleKind kind, Value *value, Value *lane)
{
    int bits = bits_of(value);
    if (bits == 32)
        return build_value(builder, OP_SHUFFLE, value->type, VALUES(value, lane),
                           (Attributes){.shuffle = kind});

    Value *integer = build_bitcast(builder, value, unsigned_type(builder, bits));
    if (bits == 64) {
        Value *halves[2] = {0};
        build_unpack(builder, integer, unsigned_type(builder, 32), halves);
        for (int i = 0; i < 2; i++)
            halves[i] = build_shuffle(builder, kind, halves[i], lane);
        return build_bitcast(builder, build_pack(builder, 2, halves), value->type);
    }
    Value *word = build_shuffle(builder, kind, build_cast(builder, integer, DTYPE_U32), lane);
    return build_bitcast(builder, build_cast(builder, word, integer->type->dtype), value->type);
}

Value *build_ballot(Builder *builder, Value *condition)
{
    return build_value(builder, OP_BALLOT, unsigned_type(builder, 32), VALUES(condition), NO_ATTRIBUTES);
}

Value *build_warp_reduce(Builder *builder, Opcode opcode, Value *value)
{
    DType dtype = value->type->dtype;
    return build_value(builder, OP_WARP_REDUCE, value->type, VALUES(value),
                       (Attributes){.paired = {(int)opcode, dtype, dtype}});
}

void build_warp_barrier(Builder *builder)
{
    build_effect(builder, OP_WARP_BARRIER, 0, NULL, NO_ATTRIBUTES);
}

void build_named_barrier(Builder *builder, int number, int thread_count)
{
    build_effect(builder, OP_NAMED_BARRIER, VALUES(build_i32(builder, number)),
                 (Attributes){.sync = {.count = thread_count}});
}

void build_pass_through(Builder *builder, Opcode opcode, int count, Value **values, Attributes attributes)
{
    const Type **types = NEW_ARRAY(builder->context, const Type *, count);
    for (int i = 0; i < count; i++)
        types[i] = values[i]->type;
    Op *op = build_op(builder, (OpParts){opcode, count, count, .operands = values, .result_types = types,
                                         .attributes = attributes});
    for (int i = 0; i < count; i++)
        values[i] = op->results[i];
}

/* ---- Tensor maps ---- */

/* The limit keeps both walks short where an expression uses its parts many times over. */
static bool is_known_within(const Value *value, int *steps_left)
{
    const Op *op = value->op;
    if (!type_is_scalar(value->type) || --*steps_left < 0)
        return false;
    if (op == NULL)
        return value->block->parent == NULL && value->block->kind == BLOCK_ONCE;
    if (op->opcode != OP_CONSTANT && !op_has_trait(op, TRAIT_ELEMENTWISE))
        return false;
    for (int i = 0; i < op->operand_count; i++)
        if (!is_known_within(op->operands[i], steps_left))
            return false;
    return true;
}

bool is_known_at_launch(const Value *value)
{
    int steps_left = 64;
    return is_known_within(value, &steps_left);
}

static uint64_t bits_at_launch(const Value *value, const uint64_t *arguments)
{
    const Op *op = value->op;
    if (op == NULL)
        return arguments[value->index] & low_bits(bits_of(value));
    if (op->opcode == OP_CONSTANT)
        return op->attributes.bits;
    uint64_t operands[3] = {0};
    for (int i = 0; i < op->operand_count; i++)
        operands[i] = bits_at_launch(op->operands[i], arguments);
    return evaluate(operation_of(op), operands);
}

typedef struct TensorMapSearch {
    Context *context;
    TensorMapList found;
} TensorMapSearch;

static void note_tensor_map(Op *op, void *state)
{
    TensorMapSearch *search = state;
    if (op->opcode == OP_TENSOR_MAP)
        LIST_PUSH(search->context, &search->found, op);
}

TensorMapList list_tensor_maps(const Function *function)
{
    TensorMapSearch search = {function->context};
    walk_ops(function->body, note_tensor_map, &search);
    return search.found;
}

TensorMap tensor_map_of(TensorMapFormat format, const uint64_t *operands)
{
    TensorMap map = {.format = format, .base = operands[0]};
    for (int axis = 0; axis < format.rank; axis++) {
        map.extents[axis] = (uint64_t)MAX((int64_t)operands[1 + axis], 1);
        map.stride_bytes[axis] = operands[1 + format.rank + axis] * (uint64_t)dtype_bytes(format.dtype);
    }
    return map;
}

TensorMap tensor_map_at_launch(const Op *op, const uint64_t *arguments)
{
    uint64_t operands[1 + 2 * TENSOR_MAP_MAX_RANK] = {0};
    for (int i = 0; i < op->operand_count; i++)
        operands[i] = bits_at_launch(op->operands[i], arguments);
    return tensor_map_of(op->attributes.tensor_map, operands);
}
