/* Which memory a pointer can reach: that of the parameters that it comes from. */
#ifndef TILEC_OPT_ALIAS_H
#define TILEC_OPT_ALIAS_H

#include "ir/ir.h"

/* A set of parameters, a bit for each by its index. The last bits also stand for scratch memory and for all
 * later parameters; a pointer made from an integer, or loaded, has every bit. */
typedef uint64_t Origins;

#define ANY_ORIGIN UINT64_MAX

typedef struct Footprint {
    Origins reads, writes;
} Footprint;

typedef struct AliasTable AliasTable;

AliasTable *find_origins(const Function *function);

Origins origins_of(const AliasTable *table, const Value *pointers);

/* The bit of one parameter. */
Origins parameter_origin(int index);

/* The tensors that are too large for a CPU's caches. */
Origins large_origins(const Function *function);

/* The global memory that an op, and all inside it, may touch. An op with a memory effect and no pointer
 * operand touches none; a barrier, a volatile access and an atomic that orders other accesses touch
 * everything. */
Footprint footprint_of(const AliasTable *table, const Op *op);

/* The same without that ordering: only what the op's own pointers reach. */
Footprint accesses_of(const AliasTable *table, const Op *op);

bool may_overlap(const AliasTable *table, Origins a, Origins b);

/* Whether the order of the two could matter: one writes what the other reads or writes. */
bool may_conflict(const AliasTable *table, Footprint a, Footprint b);

#endif
