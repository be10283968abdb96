/* Builds the thread level of the IR, whose ops are in thread_ops.h.
 *
 * Set the function's `level` and `block`, and build what one thread does. These helpers take values of any
 * dtype, and pack them into the registers that instructions want. Make the other ops with `build_op`. */
#ifndef TILEC_IR_THREAD_H
#define TILEC_IR_THREAD_H

#include "ir/builder.h"

Value *build_thread_index(Builder *builder, int axis);

/* Packs values of one width, which add up to 8, 16, 32 or 64 bits, into an unsigned integer; and the reverse,
 * into as many values of `type` as the integer holds. Each undoes the other without an op. No bools. */
Value *build_pack(Builder *builder, int count, Value *const *parts);
void build_unpack(Builder *builder, Value *packed, const Type *type, Value **parts);

/* Consecutive elements of one type: a power of two of them, in at most 16 bytes, aligned to their size. */
typedef struct ThreadAccess {
    Space space;
    Value *address;
    Value *predicate; /* NULL for always */
    int count;
    MemoryAttributes memory;
} ThreadAccess;

/* `others` is what a failed predicate gives; NULL for zeros. */
void build_read(Builder *builder, ThreadAccess access, const Type *type, Value *const *others,
                Value **results);
void build_write(Builder *builder, ThreadAccess access, Value *const *values);

/* The atomic `access.memory.atomic` on each element. `olds` may be NULL. Every kind serves every dtype. */
void build_update(Builder *builder, ThreadAccess access, Value *const *values, Value **olds);

/* Compare and swap, of one element. Gives the old value. */
Value *build_swap(Builder *builder, ThreadAccess access, Value *value, Value *expected);

/* `lane` is an i32: the mask, the source, or the distance. All 32 lanes must take part in these three. */
Value *build_shuffle(Builder *builder, ShuffleKind kind, Value *value, Value *lane);
Value *build_ballot(Builder *builder, Value *condition);
Value *build_warp_reduce(Builder *builder, Opcode opcode, Value *value);

void build_warp_barrier(Builder *builder);

/* For some of the block's warps. OP_BARRIER is for all of them, and is number 0. */
void build_named_barrier(Builder *builder, int number, int thread_count);

/* An op that gives its operands, such as `wait`. They are replaced by its results. */
void build_pass_through(Builder *builder, Opcode opcode, int count, Value **values, Attributes attributes);

/* ---- Tensor maps ---- */

/* Whether a scalar follows from the parameters and constants alone. */
bool is_known_at_launch(const Value *value);

/* The `tensor_map` ops of a thread-level function. Each is one more parameter of the kernel, of
 * TENSOR_MAP_BYTES, after the function's own and in this order. */
typedef LIST(const Op *) TensorMapList;

TensorMapList list_tensor_maps(const Function *function);

/* Outermost first, as in the IR. The last stride is one element. */
typedef struct TensorMap {
    TensorMapFormat format;
    uint64_t base;
    uint64_t extents[TENSOR_MAP_MAX_RANK], stride_bytes[TENSOR_MAP_MAX_RANK];
} TensorMap;

/* From the bits of the base, the extents and the strides, as `tensor_map` takes them. No map is empty: an
 * extent below 1 becomes 1, and the kernel must keep its coordinates outside. */
TensorMap tensor_map_of(TensorMapFormat format, const uint64_t *operands);

/* What a `tensor_map` op means in a launch with these arguments. Allocates nothing. */
TensorMap tensor_map_at_launch(const Op *op, const uint64_t *arguments);

#endif
