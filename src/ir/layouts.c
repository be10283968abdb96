/* The types, the builders and the rules of the ops in layout_ops.h. */
#include "ir/layouts.h"

#include "base/bits.h"
#include "ir/rules.h"
#include "layout/shared.h"

#include <string.h>

/* ---- Types ---- */

const Layout *layout_intern(Context *context, Layout layout)
{
    Layout canonical = layout_canonical(&layout);
    return intern(context, &canonical, sizeof canonical);
}

const Type *type_with_layout(Context *context, const Type *type, const Layout *layout)
{
    if (type->rank == 0 || type->layout == layout)
        return type;
    Type changed = *type;
    changed.layout = layout;
    return type_intern(context, changed);
}

const Type *buffer_type(Context *context, const Type *tile, const Layout *shared, int count)
{
    int leading = count > 0;
    ENSURE(context, tile->rank + leading <= MAX_RANK);
    Type type = {TYPE_BUFFER, tile->dtype, tile->rank + leading, {count}, tile->pointee, shared};
    memcpy(type.shape + leading, tile->shape, (size_t)tile->rank * sizeof *type.shape);
    return type_intern(context, type);
}

LayoutShape type_shape(const Type *type)
{
    return layout_shape(type->rank, type->shape);
}

int type_bit_count(const Type *type)
{
    return log2_of((uint64_t)element_count(type));
}

uint32_t type_axis_mask(const Type *type, int axis)
{
    LayoutShape shape = type_shape(type);
    return shape_axis_mask(&shape, axis);
}

uint32_t stretched_bits(const Type *operand, const Type *result)
{
    uint32_t bits = 0;
    for (int axis = 0; axis < result->rank; axis++)
        bits |= operand->shape[axis] == 1 ? type_axis_mask(result, axis) : 0;
    return bits;
}

Bases permutation_of(const Op *permute)
{
    LayoutShape shape = type_shape(permute->operands[0]->type);
    int order[MAX_RANK] = {0};
    for (int axis = 0; axis < shape.rank; axis++)
        order[axis] = permute->attributes.order[axis];
    return shape_permutation(&shape, order);
}

const Op *arange_behind(const Value *indices)
{
    const Op *op = indices->op;
    if (op == NULL || !dtype_is_integer(indices->type->dtype) || dtype_bits(indices->type->dtype) < 32)
        return NULL;
    if (op->opcode == OP_RESHAPE || op->opcode == OP_CAST || op->opcode == OP_HINT)
        return arange_behind(op->operands[0]);
    return op->opcode == OP_ARANGE ? op : NULL;
}

bool in_combiner(const Block *block)
{
    return block->kind == BLOCK_COMBINER || (block->parent != NULL && in_combiner(block->parent->parent));
}

int buffer_stride_bytes(const Type *buffer)
{
    int bytes = (int)layout_span(buffer->layout) * dtype_bytes(buffer->dtype);
    return bytes < VECTOR_BYTES ? bytes : (int)round_up(bytes, VECTOR_BYTES);
}

int64_t buffer_bytes(const Type *buffer)
{
    return (element_count(buffer) >> buffer->layout->offsets.count) * buffer_stride_bytes(buffer);
}

int warps_in_block(const Function *function, const Block *block)
{
    for (; block->parent != NULL; block = block->parent->parent)
        for (int i = 1; block->parent->opcode == OP_SPECIALIZE && i < block->parent->block_count; i++)
            if (block->parent->blocks[i] == block)
                return block->parent->attributes.partitions.warps[i];
    return function->options.warp_count;
}

/* ---- Builders ---- */

Value *build_convert(Builder *builder, Value *tile, const Layout *layout)
{
    const Type *type = type_with_layout(builder->context, tile->type, layout);
    return type == tile->type ? tile : build_value(builder, OP_CONVERT, type, VALUES(tile), NO_ATTRIBUTES);
}

Value *build_allocate(Builder *builder, const Type *buffer, Allocation allocation)
{
    return build_value(builder, OP_ALLOCATE, buffer, 0, NULL, (Attributes){.allocation = allocation});
}

Value *build_index_buffer(Builder *builder, Value *buffers, Value *index)
{
    const Type *one = type_without_axis(builder->context, buffers->type, 0);
    return build_value(builder, OP_INDEX_BUFFER, buffer_type(builder->context, one, buffers->type->layout, 0),
                       VALUES(buffers, index), NO_ATTRIBUTES);
}

Value *build_view_buffer(Builder *builder, Value *buffer, const Type *view, uint32_t position)
{
    return build_value(builder, OP_VIEW_BUFFER, view, VALUES(buffer), (Attributes){.position = position});
}

Value *build_permuted_buffer(Builder *builder, Value *buffer, const int *order)
{
    Type view = *buffer->type;
    LayoutShape shape = type_shape(&view);
    Bases permutation = shape_permutation(&shape, order);
    view.layout = layout_intern(builder->context, layout_transform(view.layout, &permutation));
    for (int axis = 0; axis < view.rank; axis++)
        view.shape[axis] = buffer->type->shape[order[axis]];
    return build_view_buffer(builder, buffer, type_intern(builder->context, view), 0);
}

Value *build_buffer_window(Builder *builder, Value *buffer, int axis, int start, int length)
{
    Type view = *buffer->type;
    LayoutShape shape = type_shape(&view);
    int shift = shape_axis_shift(&shape, axis);
    uint32_t cut = shape_axis_mask(&shape, axis) & ~((uint32_t)(length - 1) << shift);
    view.layout = layout_intern(builder->context, layout_drop_bits(view.layout, cut));
    view.shape[axis] = length;
    return build_view_buffer(builder, buffer, type_intern(builder->context, view), (uint32_t)start << shift);
}

Value *build_read_buffer(Builder *builder, Value *buffer, const Layout *layout)
{
    const Type *tile = tile_type(builder->context, buffer->type, buffer->type->rank, buffer->type->shape);
    return build_value(builder, OP_READ_BUFFER, type_with_layout(builder->context, tile, layout),
                       VALUES(buffer), NO_ATTRIBUTES);
}

void build_write_buffer(Builder *builder, Value *buffer, Value *tile)
{
    build_effect(builder, OP_WRITE_BUFFER, VALUES(buffer, tile), NO_ATTRIBUTES);
}

/* ---- Rules ---- */

static bool is_buffer(const Type *type)
{
    return type->kind == TYPE_BUFFER && type->layout != NULL && layout_is_shared(type->layout);
}

void check_convert(Context *context, const Op *op)
{
    const Type *from = op->operands[0]->type, *to = op->results[0]->type;
    REQUIRE(from->kind == TYPE_TILE && type_with_layout(context, from, to->layout) == to);
    REQUIRE(to->layout == NULL || layout_covers(to->layout, type_bit_count(to)));
}

void check_allocate(Context *context, const Op *op)
{
    REQUIRE(op->result_count == 1 && is_buffer(op->results[0]->type));
}

void check_view(Context *context, const Op *op)
{
    REQUIRE(is_buffer(op->operands[0]->type) && is_buffer(op->results[0]->type));
    REQUIRE(op->operand_count == 1 || type_is_scalar(op->operands[1]->type));
}

/* The tile that an op on a buffer gives or takes. */
static const Type *moved_tile(const Op *op)
{
    return op->result_count == 1 ? op->results[0]->type : op->operands[op->operand_count - 1]->type;
}

void check_buffer_access(Context *context, const Op *op)
{
    const Type *buffer = op->operands[0]->type, *tile = moved_tile(op);
    REQUIRE(is_buffer(buffer) && tile->kind == TYPE_TILE && same_shape(buffer, tile));
    REQUIRE(buffer->dtype == tile->dtype && is_power_of_two((uint64_t)element_count(buffer)));
}

void check_buffer_indices(Context *context, const Op *op)
{
    const Type *buffer = op->operands[0]->type, *indices = op->operands[1]->type, *tile = moved_tile(op);
    REQUIRE(is_buffer(buffer) && buffer->dtype == tile->dtype && buffer->rank == tile->rank);
    REQUIRE(dtype_is_integer(indices->dtype) && same_shape(indices, tile) && indices->layout == tile->layout);
}

void check_copy_to_buffer(Context *context, const Op *op)
{
    const Type *pointers = op->operands[0]->type, *mask = op->operands[1]->type,
               *buffer = op->operands[2]->type;
    REQUIRE(pointers->dtype == DTYPE_POINTER && mask == type_with_dtype(context, pointers, DTYPE_BOOL));
    REQUIRE(is_buffer(buffer) && same_shape(buffer, pointers) && buffer->dtype == pointers->pointee->dtype);
}

void describe_allocation(Text *text, const Op *op)
{
    if (op->attributes.allocation.alignment != 0)
        text_printf(text, " alignment=%d", op->attributes.allocation.alignment);
    if (op->attributes.allocation.synchronised_by_hand)
        text_append(text, " by_hand");
}

void describe_position(Text *text, const Op *op)
{
    if (op->attributes.position != 0)
        text_printf(text, " position=%u", op->attributes.position);
}

void describe_partitions(Text *text, const Op *op)
{
    for (int i = 1; i < op->block_count; i++)
        text_printf(text, "%s%d", i == 1 ? " warps=" : ",", op->attributes.partitions.warps[i]);
}
