/* Marks the loads from memory that the kernel never writes. The assembler may then move them across barriers
 * and stores, and so start them sooner. */
#include "gpu/passes.h"

#include "opt/alias.h"

typedef struct Marking {
    const AliasTable *aliases;
    Origins written;
} Marking;

/* An op that orders memory counts as writing all of it: through that, another kernel's writes could arrive.
 */
static void note_writes(Op *op, void *state)
{
    Marking *marking = state;
    if (op->block_count == 0 && op->opcode != OP_BARRIER)
        marking->written |= footprint_of(marking->aliases, op).writes;
}

static void mark(Op *op, void *state)
{
    const Marking *marking = state;
    MemoryAttributes *memory = &op->attributes.memory;
    if (op->opcode == OP_LOAD && memory->cache == CACHE_DEFAULT && memory->eviction == EVICT_NORMALLY &&
        !may_overlap(marking->aliases, origins_of(marking->aliases, op->operands[0]), marking->written))
        memory->cache = CACHE_READ_ONLY;
}

void mark_read_only_loads(Function *function)
{
    Marking marking = {find_origins(function)};
    walk_ops(function->body, note_writes, &marking);
    walk_ops(function->body, mark, &marking);
}
