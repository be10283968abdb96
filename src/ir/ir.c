/* The IR's structure, and the small questions that passes ask of it. */
#include "ir/ir.h"

#include "ir/evaluate.h"

Function *function_create(Context *context, const char *name, Span span)
{
    Function *function = NEW(context, Function);
    *function = (Function){.context = context, .name = name, .span = span};
    function->options = (KernelOptions){.warp_count = 4, .stage_count = 3, .cluster_size = 1};
    function->body = block_create(function, BLOCK_ONCE);
    return function;
}

Value *function_add_parameter(Function *function, const Type *type, Parameter parameter)
{
    LIST_PUSH(function->context, &function->parameters, parameter);
    return block_add_argument(function, function->body, type);
}

Block *block_create(Function *function, BlockKind kind)
{
    Block *block = NEW(function->context, Block);
    block->kind = kind;
    return block;
}

Value *block_add_argument(Function *function, Block *block, const Type *type)
{
    Value *argument = NEW(function->context, Value);
    *argument = (Value){type, .block = block, .index = block->arguments.count, .id = function->value_count++};
    LIST_PUSH(function->context, &block->arguments, argument);
    return argument;
}

void block_insert(Block *block, Op *next, Op *op)
{
    op->parent = block;
    op->next = next;
    op->previous = next != NULL ? next->previous : block->last;
    *(op->previous != NULL ? &op->previous->next : &block->first) = op;
    *(next != NULL ? &next->previous : &block->last) = op;
}

void op_remove(Op *op)
{
    *(op->previous != NULL ? &op->previous->next : &op->parent->first) = op->next;
    *(op->next != NULL ? &op->next->previous : &op->parent->last) = op->previous;
    op->parent = NULL;
}

void walk_ops(const Block *block, void (*visit)(Op *op, void *state), void *state)
{
    FOR_EACH_OP (op, block) {
        visit(op, state);
        for (int i = 0; i < op->block_count; i++)
            walk_ops(op->blocks[i], visit, state);
    }
}

unsigned op_effects(const Op *op)
{
    unsigned effects = op_info[op->opcode].traits & (READS_AND_WRITES | TRAIT_PINNED | TRAIT_CONVERGENT);
    if (effects & TRAIT_CONVERGENT)
        effects |= TRAIT_PINNED;
    bool is_load = op->opcode == OP_LOAD || op->opcode == OP_BLOCK_LOAD || op->opcode == OP_READ;
    if (is_load && op->attributes.memory.is_volatile)
        effects |= TRAIT_WRITES;
    for (int i = 0; i < op->block_count; i++)
        FOR_EACH_OP (inner, op->blocks[i])
            effects |= inner->opcode == OP_YIELD ? 0 : op_effects(inner);
    return effects;
}

bool op_contains(const Op *op, const Block *block)
{
    for (; block != NULL && block->parent != NULL; block = block->parent->parent)
        if (block->parent == op)
            return true;
    return false;
}

Value *splat_source(const Value *value)
{
    const Op *broadcast = defined_by(value, OP_BROADCAST);
    const Value *source = broadcast != NULL ? broadcast->operands[0] : value;
    return type_is_scalar(source->type) ? (Value *)source : NULL;
}

bool constant_bits(const Value *value, uint64_t *bits)
{
    const Value *scalar = splat_source(value);
    if (scalar == NULL || defined_by(scalar, OP_CONSTANT) == NULL)
        return false;
    *bits = scalar->op->attributes.bits;
    return true;
}

bool constant_integer(const Value *value, int64_t *integer)
{
    uint64_t bits;
    if (!dtype_is_integer(value->type->dtype) || !constant_bits(value, &bits))
        return false;
    *integer = bits_to_integer(value->type->dtype, bits);
    return true;
}

bool is_constant(const Value *value, int64_t integer)
{
    uint64_t bits;
    return constant_bits(value, &bits) && bits == integer_to_bits(value->type->dtype, integer);
}

static void count_operands(Op *op, void *counts)
{
    for (int i = 0; i < op->operand_count; i++)
        ((int *)counts)[op->operands[i]->id]++;
}

int *count_uses(const Function *function)
{
    int *counts = NEW_ARRAY(function->context, int, function->value_count);
    walk_ops(function->body, count_operands, counts);
    return counts;
}

Opcode combiner_opcode(const Op *op)
{
    const Block *block = op->blocks[0];
    const Op *only = block_yield(block)->operands[0]->op;
    if (op->operand_count != 1 || only == NULL || !op_has_trait(only, TRAIT_ASSOCIATES))
        return OP_COUNT;
    const Value *left = only->operands[0], *right = only->operands[1];
    return left != right && left->block == block && right->block == block ? only->opcode : OP_COUNT;
}

Value *loop_initial(const Op *loop, int index)
{
    return loop->operands[index + (loop->opcode == OP_FOR)];
}

Value *loop_carried(const Op *loop, int index)
{
    return loop->blocks[0]->arguments.items[index + (loop->opcode == OP_FOR)];
}

Value *loop_next(const Op *loop, int index)
{
    return block_yield(loop->blocks[0])->operands[index + (loop->opcode == OP_REPEAT)];
}

BlockAccess block_access_of(const Op *op)
{
    BlockAccess access = {op->operands[0], op->operands[1], .rank = (op->operand_count - 2) / 3};
    for (int axis = 0; axis < access.rank; axis++) {
        access.extents[axis] = op->operands[2 + 3 * axis];
        access.strides[axis] = op->operands[3 + 3 * axis];
        access.offsets[axis] = op->operands[4 + 3 * axis];
    }
    return access;
}
