/* What the interpreter's files share. A tile is an array in row-major order, with one uint64_t of bits for
 * each element, whatever its dtype. */
#ifndef TILEC_INTERP_MACHINE_H
#define TILEC_INTERP_MACHINE_H

#include "interp/interp.h"
#include "ir/evaluate.h"

typedef struct Machine Machine;
typedef struct Races Races;
typedef struct Step Step;
typedef LIST(Step) StepList;

/* Reads the op's operands and fills in its results, which have room already. */
typedef void Action(Machine *machine, const Step *step);

struct Step {
    const Op *op;
    Action *action;
    Operation operation; /* of an element-wise op, or of a combiner that is one such op */
    bool has_operation;
    StepList *blocks; /* the steps of each of the op's blocks, without its yield */
    ValueList dying;  /* of this op's own block, and needed by nothing after it */
};

struct InterpProgram {
    const Function *function;
    StepList body;
    size_t *counts; /* of elements, by value id */
};

enum { SIZE_CLASS_COUNT = 32 };

struct Machine {
    Context *context;
    const InterpProgram *program;
    const InterpLaunch *launch;
    int program_id[3];
    int64_t program_number;
    Races *races;                       /* NULL unless the launch watches for them */
    uint64_t **tiles;                   /* by value id; NULL for a value that is not alive */
    uint64_t *unused[SIZE_CLASS_COUNT]; /* chains of returned tiles, by the logarithm of their size */
    Map scratch;                        /* the memory of each `scratch` op */
    Text line;                          /* being printed */
};

static inline uint64_t *tile_of(const Machine *machine, const Value *value)
{
    return machine->tiles[value->id];
}

static inline size_t count_of(const Machine *machine, const Value *value)
{
    return machine->program->counts[value->id];
}

static inline const uint64_t *operand_of(const Machine *machine, const Step *step, int index)
{
    return tile_of(machine, step->op->operands[index]);
}

static inline uint64_t *result_of(const Machine *machine, const Step *step, int index)
{
    return tile_of(machine, step->op->results[index]);
}

/* Room for a power of two of elements, holding anything. */
uint64_t *borrow_tile(Machine *machine, size_t count);
void return_tile(Machine *machine, uint64_t *tile, size_t count);

/* To run a block: enter it, fill in its arguments, run its steps, read what it yields, and leave it. */
void enter_block(Machine *machine, const Block *block);
void run_steps(Machine *machine, const StepList *steps);
void leave_block(Machine *machine, const Block *block);

/* control.c */
Action interpret_if, interpret_for, interpret_repeat, interpret_nothing, interpret_assert, interpret_print;

/* tiles.c */
Action interpret_elementwise, interpret_constant, interpret_program_id, interpret_program_count,
    interpret_arange, interpret_broadcast, interpret_reshape, interpret_permute, interpret_join,
    interpret_split, interpret_gather, interpret_histogram, interpret_reduce, interpret_scan, interpret_map,
    interpret_dot;

/* memory.c */
Action interpret_access, interpret_block_access, interpret_scratch;

/* races.c. An access that `changes` the element is a write of a new value. */
Races *races_create(Context *context);
void races_note(Machine *machine, const Op *op, const Type *tile, size_t lane, uint64_t address,
                bool changes);
void races_synchronize(Machine *machine);

#endif
