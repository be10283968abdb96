#include "opt/alias.h"

#include "base/bits.h"

enum { LATER_PARAMETERS = 62, SCRATCH_MEMORY = 63, ORIGIN_COUNT = 64 };

struct AliasTable {
    Origins *origins; /* by id */
    int value_count;
    Origins overlapping[ORIGIN_COUNT];
    bool changed;
};

Origins parameter_origin(int index)
{
    return (Origins)1 << MIN(index, LATER_PARAMETERS);
}

Origins large_origins(const Function *function)
{
    Origins large = 0;
    for (int i = 0; i < function->parameters.count; i++)
        large |= function->parameters.items[i].is_large ? parameter_origin(i) : 0;
    return large;
}

static bool is_address(const Value *value)
{
    return value->type->dtype == DTYPE_POINTER || value->type->kind == TYPE_DESCRIPTOR;
}

static void add_origins(AliasTable *table, const Value *value, Origins origins)
{
    if (!is_address(value))
        return;
    table->changed |= (origins & ~table->origins[value->id]) != 0;
    table->origins[value->id] |= origins;
}

static Origins operand_origins(const AliasTable *table, const Op *op)
{
    Origins origins = 0;
    for (int i = 0; i < op->operand_count; i++)
        origins |= is_address(op->operands[i]) ? origins_of(table, op->operands[i]) : 0;
    return origins;
}

static Origins result_origins(const AliasTable *table, const Op *op, int index)
{
    switch (op->opcode) {
    case OP_SCRATCH:
        return (Origins)1 << SCRATCH_MEMORY;
    case OP_IF:
        return origins_of(table, block_yield(op->blocks[0])->operands[index]) |
               origins_of(table, block_yield(op->blocks[1])->operands[index]);
    case OP_FOR:
    case OP_REPEAT:
        return origins_of(table, loop_initial(op, index)) | origins_of(table, loop_next(op, index));
    default:
        if (op->block_count == 0 && !op_has_trait(op, TRAIT_READS))
            for (int i = 0; i < op->operand_count; i++)
                if (is_address(op->operands[i]))
                    return operand_origins(table, op);
        return ANY_ORIGIN;
    }
}

static void propagate(Op *op, void *state)
{
    AliasTable *table = state;
    for (int i = 0; i < op->result_count; i++) {
        if (!is_address(op->results[i]))
            continue;
        add_origins(table, op->results[i], result_origins(table, op, i));
        if (is_loop(op))
            add_origins(table, loop_carried(op, i), origins_of(table, op->results[i]));
    }
    for (int i = 0; !is_loop(op) && i < op->block_count; i++)
        for (int k = 0; k < op->blocks[i]->arguments.count; k++)
            add_origins(table, op->blocks[i]->arguments.items[k], ANY_ORIGIN);
}

static void find_overlaps(AliasTable *table, const Function *function)
{
    const Parameter *parameters = function->parameters.items;
    table->overlapping[SCRATCH_MEMORY] = (Origins)1 << SCRATCH_MEMORY;
    for (int a = 0; a < function->parameters.count; a++)
        for (int b = 0; b < function->parameters.count; b++)
            if (parameters[a].overlap_group == parameters[b].overlap_group ||
                parameters[a].overlap_group == 0 || parameters[b].overlap_group == 0)
                table->overlapping[MIN(a, LATER_PARAMETERS)] |= parameter_origin(b);
}

AliasTable *find_origins(const Function *function)
{
    AliasTable *table = NEW(function->context, AliasTable);
    table->origins = NEW_ARRAY(function->context, Origins, function->value_count);
    table->value_count = function->value_count;
    find_overlaps(table, function);
    for (int i = 0; i < function->parameters.count; i++)
        add_origins(table, function->body->arguments.items[i], parameter_origin(i));
    do {
        table->changed = false;
        walk_ops(function->body, propagate, table);
    } while (table->changed);
    return table;
}

Origins origins_of(const AliasTable *table, const Value *pointers)
{
    return pointers->id < table->value_count ? table->origins[pointers->id] : ANY_ORIGIN;
}

/* Whether other accesses must stay on their side of this op, wherever they point. */
static bool is_fence(const Op *op)
{
    if (op->opcode == OP_ATOMIC || op->opcode == OP_COMPARE_AND_SWAP)
        return op->attributes.memory.ordering != ORDER_RELAXED;
    return op->opcode == OP_BARRIER || op->opcode == OP_VOLATILE_ASSEMBLY ||
           (op->opcode == OP_LOAD && op->attributes.memory.is_volatile);
}

static void add_footprint(const AliasTable *table, const Op *op, bool with_fences, Footprint *footprint)
{
    if ((with_fences && is_fence(op)) || op->opcode == OP_VOLATILE_ASSEMBLY) {
        *footprint = (Footprint){ANY_ORIGIN, ANY_ORIGIN};
        return;
    }
    Origins origins = 0;
    for (int i = 0; i < op->operand_count && origins == 0 && op->opcode != OP_PRINT; i++)
        origins = is_address(op->operands[i]) ? origins_of(table, op->operands[i]) : 0;
    footprint->reads |= op_has_trait(op, TRAIT_READS) ? origins : 0;
    bool fills_buffer = op->opcode == OP_COPY_TO_BUFFER || op->opcode == OP_TENSOR_LOAD;
    footprint->writes |= op_has_trait(op, TRAIT_WRITES) && !fills_buffer ? origins : 0;
    for (int i = 0; i < op->block_count; i++)
        FOR_EACH_OP (inner, op->blocks[i])
            add_footprint(table, inner, with_fences, footprint);
}

Footprint footprint_of(const AliasTable *table, const Op *op)
{
    Footprint footprint = {0};
    add_footprint(table, op, true, &footprint);
    return footprint;
}

Footprint accesses_of(const AliasTable *table, const Op *op)
{
    Footprint footprint = {0};
    add_footprint(table, op, false, &footprint);
    return footprint;
}

bool may_overlap(const AliasTable *table, Origins a, Origins b)
{
    for (Origins rest = a; rest != 0; rest &= rest - 1)
        if (table->overlapping[__builtin_ctzll(rest)] & b)
            return true;
    return (a & b) != 0;
}

bool may_conflict(const AliasTable *table, Footprint a, Footprint b)
{
    return may_overlap(table, a.writes, b.reads | b.writes) || may_overlap(table, a.reads, b.writes);
}
