/* Where the builder puts an op, and when it finds that it has one already. */
#include "ir/builder.h"

#include "base/bits.h"
#include "ir/fold.h"

/* An op with more operands is neither folded nor shared. */
enum { MAX_SHARED_OPERANDS = 8 };

Builder builder_at_end(Function *function)
{
    Builder builder = {.context = function->context, .function = function, .span = function->span};
    builder_enter(&builder, function->body);
    return builder;
}

static void add_cursors_before(Builder *builder, Op *op)
{
    if (op->parent->parent != NULL)
        add_cursors_before(builder, op->parent->parent);
    LIST_PUSH(builder->context, &builder->cursors, (Cursor){op->parent, op});
}

Builder builder_before(Function *function, Op *op)
{
    Builder builder = {.context = function->context, .function = function, .span = op->span};
    add_cursors_before(&builder, op);
    return builder;
}

void builder_enter(Builder *builder, Block *block)
{
    LIST_PUSH(builder->context, &builder->cursors, (Cursor){.block = block});
}

void builder_leave(Builder *builder)
{
    ENSURE(builder->context, builder->cursors.count > 1);
    builder->cursors.count--;
}

Block *builder_block(const Builder *builder)
{
    return builder->cursors.items[builder->cursors.count - 1].block;
}

/* The block's place among the cursors, or -1 if the builder is not inside it. */
static int depth_of(const Builder *builder, const Block *block)
{
    int depth = builder->cursors.count - 1;
    while (depth >= 0 && builder->cursors.items[depth].block != block)
        depth--;
    return depth;
}

bool builder_sees(const Builder *builder, const Value *value)
{
    return depth_of(builder, value_block(value)) >= 0;
}

int depth_outside_loops(const Builder *builder, const Value *value)
{
    int count = builder->cursors.count;
    for (int depth = count - 1; builder->cursors.items[depth].block != value_block(value); depth--)
        if (builder->cursors.items[depth].block->kind == BLOCK_LOOP)
            count = depth;
    return count;
}

static Op *create_op(Builder *builder, const OpParts *parts)
{
    Context *context = builder->context;
    Op *op = NEW(context, Op);
    *op = (Op){parts->opcode,
               parts->operand_count,
               parts->result_count,
               parts->block_count,
               .attributes = parts->attributes,
               .span = builder->span};
    op->operands = COPY_ARRAY(context, Value *, parts->operands, parts->operand_count);
    op->blocks = COPY_ARRAY(context, Block *, parts->blocks, parts->block_count);
    op->results = NEW_ARRAY(context, Value *, parts->result_count);
    for (int i = 0; i < op->block_count; i++)
        op->blocks[i]->parent = op;
    for (int i = 0; i < op->result_count; i++) {
        op->results[i] = NEW(context, Value);
        *op->results[i] =
            (Value){parts->result_types[i], op, .index = i, .id = builder->function->value_count++};
    }
    return op;
}

/* Where a pure op goes: just outside the outermost loop that it does not depend on. Only scalar work is worth
 * doing before a branch that may not be taken. */
static Cursor hoisted_cursor(const Builder *builder, const OpParts *parts)
{
    int lowest = 0, depth = builder->cursors.count - 1;
    for (int i = 0; i < parts->operand_count; i++)
        lowest = MAX(lowest, depth_of(builder, value_block(parts->operands[i])));
    bool is_cheap = type_is_scalar(parts->result_types[0]) || builder->function->level == LEVEL_VECTORS;
    for (int inner = depth; inner > lowest; inner--) {
        BlockKind kind = builder->cursors.items[inner].block->kind;
        if (kind == BLOCK_LOOP)
            depth = inner - 1;
        else if (kind != BLOCK_BRANCH || !is_cheap)
            break;
    }
    return builder->cursors.items[depth];
}

/* Where the builder remembers the last op made of these parts. */
static Op **shared_slot(Builder *builder, const OpParts *parts)
{
    struct {
        uint64_t opcode;
        Attributes attributes;
        const Type *type;
        Value *operands[MAX_SHARED_OPERANDS];
    } key = {parts->opcode, parts->attributes, parts->result_types[0]};
    for (int i = 0; i < parts->operand_count; i++)
        key.operands[i] = parts->operands[i];
    size_t size = sizeof key - (size_t)(MAX_SHARED_OPERANDS - parts->operand_count) * sizeof(Value *);
    Map *map = parts->opcode == OP_CONSTANT ? &builder->function->constants : &builder->shared;
    return (Op **)map_slot(builder->context, map, &key, size);
}

static bool is_shareable(const OpParts *parts)
{
    unsigned effects = READS_AND_WRITES | TRAIT_PINNED | TRAIT_CONVERGENT;
    return (op_info[parts->opcode].traits & effects) == 0 && parts->block_count == 0 &&
           parts->result_count > 0 && parts->operand_count <= MAX_SHARED_OPERANDS;
}

static bool has_result_types(const Op *op, const OpParts *parts)
{
    bool same = op->result_count == parts->result_count;
    for (int i = 0; same && i < op->result_count; i++)
        same = op->results[i]->type == parts->result_types[i];
    return same;
}

/* A worker's warps hold none of the tiles from outside it. */
static bool can_share(const Builder *builder, const Op *op)
{
    int depth = depth_of(builder, op->parent);
    const Type *type = op->results[0]->type;
    for (int inner = depth + 1; type->kind == TYPE_TILE && type->rank > 0 && inner < builder->cursors.count;
         inner++)
        if (builder->cursors.items[inner].block->kind == BLOCK_WORKER)
            return false;
    return depth >= 0;
}

Op *build_op(Builder *builder, OpParts parts)
{
    Cursor cursor = builder->cursors.items[builder->cursors.count - 1];
    Op **slot = is_shareable(&parts) ? shared_slot(builder, &parts) : NULL;
    if (slot != NULL && *slot != NULL && can_share(builder, *slot) && has_result_types(*slot, &parts))
        return *slot;
    if (parts.opcode == OP_CONSTANT)
        cursor = (Cursor){builder->function->body, builder->function->body->first};
    else if (slot != NULL && builder->hoists)
        cursor = hoisted_cursor(builder, &parts);

    Op *op = create_op(builder, &parts);
    block_insert(cursor.block, cursor.next, op);
    if (slot != NULL)
        *slot = op;
    return op;
}

Value *build_value(Builder *builder, Opcode opcode, const Type *type, int operand_count,
                   Value *const *operands, Attributes attributes)
{
    Value *ordered[MAX_SHARED_OPERANDS];
    if (operand_count <= MAX_SHARED_OPERANDS) {
        for (int i = 0; i < operand_count; i++)
            ordered[i] = operands[i];
        Value result = {type}, *results[] = {&result};
        Op sketch = {
            opcode, operand_count, 1, .operands = ordered, .results = results, .attributes = attributes};
        Value *folded = fold(builder, &sketch);
        if (folded != NULL)
            return folded;
        operands = ordered;
    }
    OpParts parts = {
        opcode, operand_count, 1, .operands = operands, .result_types = &type, .attributes = attributes};
    return build_op(builder, parts)->results[0];
}

Op *build_effect(Builder *builder, Opcode opcode, int operand_count, Value *const *operands,
                 Attributes attributes)
{
    return build_op(builder,
                    (OpParts){opcode, operand_count, .operands = operands, .attributes = attributes});
}
