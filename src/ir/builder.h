/* Makes ops. It folds constants, simplifies, and shares a pure op with an equal one that is in scope, so what
 * comes back need not be a new op, nor of the opcode asked for. It has the type asked for.
 *
 * Blocks are filled first and handed to their op afterwards:
 *
 *     Block *body = build_loop_body(builder, count, 1, &initial);   // enters it
 *     Value *next = build_binary(builder, OP_ADD, body->arguments.items[1], step);
 *     build_yield(builder, 1, &next);                                // leaves it
 *     Value *total = build_for(builder, count, &initial, body, NO_ATTRIBUTES)->results[0];
 *
 * A block may be left and entered again, may gain arguments meanwhile, and may be abandoned. */
#ifndef TILEC_IR_BUILDER_H
#define TILEC_IR_BUILDER_H

#include "ir/ir.h"

/* Where the next op of a block goes: before `next`, or at the end. */
typedef struct Cursor {
    Block *block;
    Op *next;
} Cursor;

typedef struct Builder {
    Context *context;
    Function *function;
    Span span;            /* given to each new op */
    bool may_fuse;        /* given to each new float sum and product */
    bool hoists;          /* pure ops go outside the loops that they do not depend on */
    LIST(Cursor) cursors; /* from the function's body in to the current block */
    Map shared;
} Builder;

Builder builder_at_end(Function *function);

/* For adding to a finished function in place. */
Builder builder_before(Function *function, Op *op);

void builder_enter(Builder *builder, Block *block);
void builder_leave(Builder *builder);
Block *builder_block(const Builder *builder);

/* Whether an op built now could use the value, given that it was made before now. */
bool builder_sees(const Builder *builder, const Value *value);

/* The number of cursors that leaves the builder outside every loop in which the value does not change. */
int depth_outside_loops(const Builder *builder, const Value *value);

/* Any op. The arrays are copied. */
typedef struct OpParts {
    Opcode opcode;
    int operand_count, result_count, block_count;
    Value *const *operands;
    const Type *const *result_types;
    Block *const *blocks;
    Attributes attributes;
} OpParts;

/* Shares but does not fold. */
Op *build_op(Builder *builder, OpParts parts);

/* An op with one result and no block, folded; and one with no result. */
Value *build_value(Builder *builder, Opcode opcode, const Type *type, int operand_count,
                   Value *const *operands, Attributes attributes);
Op *build_effect(Builder *builder, Opcode opcode, int operand_count, Value *const *operands,
                 Attributes attributes);

/* Spells a count and an array: `build_value(builder, OP_GATHER, type, VALUES(source, indices),
 * attributes)`. */
#define VALUES(...) COUNT_OF(((Value *[]){__VA_ARGS__})), ((Value *[]){__VA_ARGS__})

/* Constants of any scalar or tile type. The last two convert to the dtype as a cast would. */
Value *build_bits(Builder *builder, const Type *type, uint64_t bits);
Value *build_integer(Builder *builder, const Type *type, int64_t integer);
Value *build_float(Builder *builder, const Type *type, double number);
Value *build_bool(Builder *builder, bool truth);
Value *build_i32(Builder *builder, int64_t integer);
Value *build_i64(Builder *builder, int64_t integer);

/* Element-wise ops. A scalar operand is stretched to the shape of the others. */
Value *build_unary(Builder *builder, Opcode opcode, Value *operand);
Value *build_binary(Builder *builder, Opcode opcode, Value *left, Value *right);
Value *build_with_integer(Builder *builder, Opcode opcode, Value *left, int64_t right);
Value *build_not(Builder *builder, Value *operand);
Value *build_fma(Builder *builder, Value *left, Value *right, Value *addend);
Value *build_select(Builder *builder, Value *condition, Value *if_true, Value *if_false);
Value *build_cast(Builder *builder, Value *operand, DType dtype);
Value *build_bitcast(Builder *builder, Value *operand, const Type *element);
Value *build_offset(Builder *builder, Value *pointer, Value *index);

/* Shapes. Only `build_broadcast` serves tiles with layouts; for the others, give `build_value` the type. */
Value *build_program_id(Builder *builder, int axis);
Value *build_program_count(Builder *builder, int axis);
Value *build_arange(Builder *builder, int extent);
Value *build_broadcast(Builder *builder, Value *operand, const Type *like); /* to its shape and layout */
Value *build_reshape(Builder *builder, Value *operand, int rank, const int *shape);
Value *build_expand_dims(Builder *builder, Value *operand, int axis);
Value *build_permute(Builder *builder, Value *operand, const int *order);

/* Lays a tile of rank 1 along one axis of `like`'s shape, and stretches it over the others. */
Value *build_along_axis(Builder *builder, Value *vector, const Type *like, int axis);

/* A reduction or scan (`opcode`) of one tile with no layout, by one element-wise op. */
Value *build_combined(Builder *builder, Opcode opcode, Opcode combiner, Value *tile, int axis);

/* The mask and `other` may be NULL, for true and zero. Scalars are stretched to the pointers' shape. */
Value *build_load(Builder *builder, Value *pointers, Value *mask, Value *other, MemoryAttributes memory);
Op *build_store(Builder *builder, Value *pointers, Value *mask, Value *values, MemoryAttributes memory);
Value *build_atomic(Builder *builder, Value *pointers, Value *mask, Value *values, MemoryAttributes memory);

/* `type` is the result's, or NULL for an op that writes. */
Op *build_block_access(Builder *builder, Opcode opcode, const Type *type, const BlockAccess *access,
                       MemoryAttributes memory);

/* Makes a block and enters it. A loop's body takes an index of `count`'s type (none if that is NULL, as for
 * `repeat`), then values like the initial ones. */
Block *build_block(Builder *builder, BlockKind kind);
Block *build_loop_body(Builder *builder, const Value *count, int carried_count, Value *const *initial);

/* Ends the current block and leaves it. */
void build_yield(Builder *builder, int count, Value *const *values);

/* The blocks say how many values there are. */
Op *build_if(Builder *builder, Value *condition, Block *if_true, Block *if_false);
Op *build_for(Builder *builder, Value *count, Value *const *initial, Block *body, Attributes attributes);
Op *build_repeat(Builder *builder, Value *const *initial, Block *body);

/* Ends the current block, which yields nothing, and runs it only where the condition holds. */
void build_only_if(Builder *builder, Value *condition, Block *block);

/* The length of Python's `range(start, stop, step)`, for scalars of one dtype of 32 or 64 bits and a step of
 * either sign; 0 for a step of 0. The loop's variable is then `start + index * step`. */
Value *build_trip_count(Builder *builder, Value *start, Value *stop, Value *step);

#endif
