/* Deals a product's sum among the warps, and brings its operands to where the instruction reads them. */
#include "gpu/products/operands.h"
#include "ir/hardware.h"

#include "base/bits.h"
#include "gpu/placement/coalesce.h"
#include "opt/geometry.h"

/* ---- Layouts ---- */

typedef struct Search {
    Context *context;
    const Block *block;
    Map visited;
} Search;

static bool search_for_product(Search *search, const Value *value)
{
    const Op *op = value->op;
    if (op == NULL || op->parent != search->block || op_effects(op) != 0 ||
        map_get_pointer(&search->visited, op))
        return false;
    map_put_pointer(search->context, &search->visited, op, (void *)op);
    bool found = op->opcode == OP_DOT;
    for (int i = 0; i < op->operand_count && !found; i++)
        found = search_for_product(search, op->operands[i]);
    return found;
}

bool is_chained(Context *context, const Op *dot)
{
    return search_for_product(&(Search){context, dot->parent}, dot->operands[0]);
}

static bool has_chain(Context *context, const Block *block)
{
    FOR_EACH_OP (op, block)
        if (op->opcode == OP_DOT && is_chained(context, op))
            return true;
    return false;
}

/* Warps that own whole rows can hand one product to the next in registers. Otherwise a warp's part should be
 * square, which makes it load least. */
static MmaTiling choose_tiling(const Operands *operands, const Op *dot)
{
    const Type *sum = dot->results[0]->type;
    bool by_warpgroups = unit_of(operands->rewriter->old, operands->target, dot) == UNIT_WARPGROUP;
    bool prefers_rows = by_warpgroups || has_chain(operands->context, dot->parent);
    MmaTiling tiling = {by_warpgroups ? 3 : 2, LEAST_COLUMNS, {1, 1, 1}};
    int rows = sum->rank - 2, columns = sum->rank - 1;
    for (int left = warps_in_block(operands->rewriter->old, dot->parent); left > 1; left /= 2) {
        int height = sum->shape[rows] / tiling.warps[rows],
            width = sum->shape[columns] / tiling.warps[columns];
        bool splits_rows = height > WARP_ROWS && (prefers_rows || height >= width);
        int axis = splits_rows || width <= LEAST_COLUMNS ? rows : columns;
        tiling.warps[sum->rank == 3 && tiling.warps[0] < sum->shape[0] ? 0 : axis] *= 2;
    }
    if (by_warpgroups)
        tiling.instruction_columns = MIN(sum->shape[1] / tiling.warps[1], MOST_COLUMNS);
    return tiling;
}

const Layout *sum_layout(const Operands *operands, const Op *dot)
{
    LayoutShape shape = type_shape(dot->results[0]->type);
    MmaTiling tiling = choose_tiling(operands, dot);
    return layout_intern(operands->context, layout_mma_accumulator(&shape, &tiling));
}

const Layout *operand_layout(const Operands *operands, const Op *dot, int index)
{
    const Type *type = dot->operands[index]->type;
    LayoutShape shape = type_shape(type);
    MmaTiling tiling = choose_tiling(operands, dot);
    return layout_intern(operands->context,
                         layout_mma_operand(&shape, &tiling, index, 4 / dtype_bytes(type->dtype)));
}

/* ---- Operands ---- */

/* Looks at a buffer that holds `viewed_tile(value)` as `value` looks at that. */
static Value *build_same_view(Builder *builder, const Value *value, Value *buffer)
{
    if (viewed_tile((Value *)value) == value)
        return buffer;
    const Op *op = value->op;
    buffer = build_same_view(builder, op->operands[0], buffer);
    if (op->opcode == OP_RESHAPE)
        return build_view_buffer(builder, buffer,
                                 buffer_type(builder->context, value->type, buffer->type->layout, 0), 0);
    int order[MAX_RANK];
    for (int axis = 0; axis < value->type->rank; axis++)
        order[axis] = op->attributes.order[axis];
    return build_permuted_buffer(builder, buffer, order);
}

/* The axis of `viewed_tile(value)` that is this one of `value`. */
static int axis_in_viewed(Value *value, int axis)
{
    for (; viewed_tile(value) != value; value = value->op->operands[0])
        axis = axis_in_operand(value->op, axis);
    return axis;
}

static int k_axis_of(const Op *dot, int index)
{
    return dot->operands[index]->type->rank - 1 - index;
}

/* Writes an operand to a buffer of its own, once for all the products that take it so. */
static Value *stage(Operands *operands, const Op *dot, int index, bool is_fenced)
{
    Builder *builder = operands->builder;
    Value *operand = dot->operands[index], *source = viewed_tile(operand),
          *tile = rewritten(operands->rewriter, source);
    int axis = axis_in_viewed(operand, k_axis_of(dot, index));
    if (dtype_bits(source->type->dtype) == 16) {
        int natural = defined_by(source, OP_LOAD) ? contiguous_axis(operands->facts, source->op->operands[0])
                                                  : source->type->rank - 1;
        axis = source->type->shape[natural] >= LEAST_COLUMNS ? natural : axis;
    }
    int64_t key[] = {tile->id, axis, is_fenced};
    Value *buffer = map_get(&operands->staged, key, sizeof key);
    if (buffer == NULL || !builder_sees(builder, buffer)) {
        int depth = builder->cursors.count;
        builder->cursors.count = depth_outside_loops(builder, tile);
        const Layout *layout = layout_for_operand(operands->context, tile->type, axis);
        buffer =
            build_allocate(builder, buffer_type(operands->context, tile->type, layout, 0), (Allocation){0});
        build_write_buffer(builder, buffer, tile);
        if (is_fenced)
            build_async_fence(builder);
        builder->cursors.count = depth;
        *map_slot(operands->context, &operands->staged, key, sizeof key) = buffer;
    }
    return build_same_view(builder, operand, buffer);
}

static bool changes_in_block(const Value *value, const Block *block)
{
    return value_block(viewed_tile((Value *)value)) == block;
}

/* Only 16-bit elements can be transposed on their way to the tensor cores. */
static bool can_read_in_place(Value *operand, int k_axis)
{
    const Op *read = defined_by(viewed_tile(operand), OP_READ_BUFFER);
    if (read == NULL)
        return false;
    const Type *buffer = read->operands[0]->type;
    uint32_t k_mask = type_axis_mask(buffer, axis_in_viewed(operand, k_axis));
    return dtype_bits(buffer->dtype) == 16 || bases_apply(&buffer->layout->offsets, k_mask & -k_mask) == 1;
}

OperandPlace place_of_operand(const Op *dot, int index)
{
    Value *operand = dot->operands[index], *source = viewed_tile(operand);
    if (can_read_in_place(operand, k_axis_of(dot, index)))
        return PLACE_STREAM;
    if (!changes_in_block(operand, dot->parent))
        return PLACE_STAGED_ONCE;
    bool is_computed = source == operand && !defined_by(operand, OP_LOAD);
    return index == 0 && (is_computed || defined_by(source, OP_READ_BUFFER)) ? PLACE_REGISTERS : PLACE_STAGED;
}

const Type *streamed_type(Context *context, Value *operand)
{
    Function *scratch = function_create(context, "", NO_SPAN);
    Builder builder = builder_at_end(scratch);
    Value *buffer =
        function_add_parameter(scratch, viewed_tile(operand)->op->operands[0]->type, (Parameter){0});
    return build_same_view(&builder, operand, buffer)->type;
}

static Value *streamed_view(Operands *operands, Value *operand)
{
    return build_same_view(operands->builder, operand,
                           rewritten(operands->rewriter, viewed_tile(operand)->op->operands[0]));
}

/* Read through the operand's own view, ldmatrix gives the very registers that the instruction takes. */
Value *operand_in_registers(Operands *operands, const Op *dot, int index)
{
    Value *operand = dot->operands[index], *source = viewed_tile(operand);
    const Layout *layout = operand_layout(operands, dot, index);
    if (changes_in_block(operand, dot->parent) && defined_by(source, OP_READ_BUFFER))
        return build_read_buffer(operands->builder, streamed_view(operands, operand), layout);
    if (changes_in_block(operand, dot->parent) && defined_by(source, OP_LOAD))
        return build_read_buffer(operands->builder, stage(operands, dot, index, false), layout);
    return build_convert(operands->builder, rewritten(operands->rewriter, operand), layout);
}

Value *operand_for_warpgroups(Operands *operands, const Op *dot, int index)
{
    Value *operand = dot->operands[index];
    OperandPlace place = place_of_operand(dot, index);
    if (place == PLACE_STREAM)
        return streamed_view(operands, operand);
    return place == PLACE_REGISTERS ? operand_in_registers(operands, dot, index)
                                    : stage(operands, dot, index, true);
}
