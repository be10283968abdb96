/* Builds the GPU's middle level, whose ops are in layout_ops.h. Set the function's `level` to
 * LEVEL_LAYOUTS. */
#ifndef TILEC_IR_LAYOUTS_H
#define TILEC_IR_LAYOUTS_H

#include "ir/builder.h"
#include "layout/layout.h"

/* The context's own copy of the layout's canonical form. */
const Layout *layout_intern(Context *context, Layout layout);

/* The layout must be interned, or NULL. A scalar stays as it is. */
const Type *type_with_layout(Context *context, const Type *type, const Layout *layout);

/* A buffer of `tile`'s elements and shape; with a `count` above 0, that many of them along a new axis 0. */
const Type *buffer_type(Context *context, const Type *tile, const Layout *shared, int count);

/* Of a tile, or of a buffer whose extents are powers of two. */
LayoutShape type_shape(const Type *type);
int type_bit_count(const Type *type);
uint32_t type_axis_mask(const Type *type, int axis);

/* The bits of a broadcast's positions that its operand, a tile of the same rank, lacks. */
uint32_t stretched_bits(const Type *operand, const Type *result);

/* From the positions of a `permute`'s operand to those of its result. */
Bases permutation_of(const Op *permute);

/* The `arange` whose elements these integers are, in the same positions; or NULL. */
const Op *arange_behind(const Value *indices);

/* Whether a block is, or lies in, that of a reduction, scan or map. There each thread runs on its own. */
bool in_combiner(const Block *block);

/* The distance from one buffer of this layout to the next, and the size of all that the type counts. */
int buffer_stride_bytes(const Type *buffer);
int64_t buffer_bytes(const Type *buffer);

/* How many warps run a block: the function's, or those of the partition that it lies in. */
int warps_in_block(const Function *function, const Block *block);

Value *build_convert(Builder *builder, Value *tile, const Layout *layout);
Value *build_allocate(Builder *builder, const Type *buffer, Allocation allocation);
Value *build_index_buffer(Builder *builder, Value *buffers, Value *index);
Value *build_view_buffer(Builder *builder, Value *buffer, const Type *view, uint32_t position);

/* The view whose axis i is the buffer's axis `order[i]`. */
Value *build_permuted_buffer(Builder *builder, Value *buffer, const int *order);

/* The view of `length` elements along an axis from `start`, which is a multiple of that. */
Value *build_buffer_window(Builder *builder, Value *buffer, int axis, int start, int length);

/* `layout` may be NULL. */
Value *build_read_buffer(Builder *builder, Value *buffer, const Layout *layout);
void build_write_buffer(Builder *builder, Value *buffer, Value *tile);

#endif
