/* Builds the asynchronous and tensor-core ops of the middle level, whose rows are in thread_ops.h. A
 * predicate may be NULL, for always. */
#ifndef TILEC_IR_ASYNC_H
#define TILEC_IR_ASYNC_H

#include "ir/layouts.h"

/* ---- Queues ---- */

void build_commit(Builder *builder, Queue queue);

/* Replaces each of the values by itself as it is after the wait. Buffers among them live until then. */
void build_wait(Builder *builder, Queue queue, int unfinished, int count, Value **values);

void build_async_fence(Builder *builder);

/* ---- mbarriers: each is a buffer of one i64 ---- */

const Type *mbarrier_type(Context *context, int count);
void build_mbarrier_init(Builder *builder, Value *mbarrier, int arrivals);
void build_mbarrier_invalidate(Builder *builder, Value *mbarrier);
void build_mbarrier_arrive(Builder *builder, Value *mbarrier, Value *predicate, SyncAttributes sync);
void build_mbarrier_arrive_after_copies(Builder *builder, Value *mbarrier, bool only_arrives);
void build_mbarrier_wait(Builder *builder, Value *mbarrier, Value *parity, Value *predicate);

/* ---- TMA ---- */

/* The type of a map that copies blocks like `block` to and from buffers of that layout. */
const Type *descriptor_type(Context *context, const Type *block, const Layout *shared);

/* The box in which such a map moves a block. False if TMA cannot write that layout. */
bool find_tensor_map_format(const Type *descriptor, TensorMapFormat *format);

/* Extents and strides are integers, one for each axis. The host encodes the map if it can know them and the
 * base; otherwise the kernel does, in scratch memory. */
Value *build_tensor_map(Builder *builder, const Type *descriptor, Value *base, Value *const *extents,
                        Value *const *strides, bool pads_with_nan);

/* The buffer has the block's elements and layout, and may lack its leading unit axes. A store is not
 * committed. */
void build_tensor_load(Builder *builder, Value *buffer, Value *predicate, Value *map, Value *const *corner,
                       Value *mbarrier);
void build_tensor_store(Builder *builder, Value *buffer, Value *predicate, Value *map, Value *const *corner,
                        SyncAttributes sync);

/* ---- Products ---- */

/* Tiles must come in the layouts that `layout_mma_accumulator` and `layout_mma_operand` give. */
Value *build_warp_dot(Builder *builder, Value *a, Value *b, Value *c);
Value *build_warpgroup_dot(Builder *builder, Value *a, Value *b, Value *c, Value *adds_c);

#endif
