/* Recovers the geometry that a kernel hides in tiles of pointers and masks, as scalar IR.
 *
 * Take `x + rows[:, None] * n + cols[None, :] % m` under the mask `cols[None, :] < width`, and the 64
 * elements that start at [i, 0] and go along axis 1. The pointers lie on a line: the first is `x + rows[i] *
 * n + cols[0] % m` and the step is 1, provided that the remainder does not start again and no int32 wraps on
 * the way. The mask holds for the first `width - cols[0]` of them and for no other. `rows` may be anything,
 * loaded values included, since it does not change along the line.
 *
 * Nothing is assumed: what the facts do not prove becomes a scalar condition, for the caller to test or to
 * turn into a guard. */
#ifndef TILEC_OPT_GEOMETRY_H
#define TILEC_OPT_GEOMETRY_H

#include "ir/builder.h"
#include "opt/facts.h"

enum { NO_AXIS = -1 };

/* `length` elements of a tile, from `index` (i64 scalars) along `axis`; or, with NO_AXIS, one element. */
typedef struct Run {
    Value *index[MAX_RANK];
    int axis, length;
    bool is_aligned; /* it starts at a multiple of its length */
} Run;

/* Element i of a run of integers or pointers is `first + i * step`, wrapping in their dtype, where
 * `holds`. */
typedef struct Line {
    Value *first; /* NULL if no line is known */
    Value *step;  /* of the same dtype; for pointers an i64 that counts pointees */
    Value *holds;
} Line;

/* Of a run of bools, as i64 from 0 to its length: the first `full` are true, and all after the first `live`
 * are false. */
typedef struct Bounds {
    Value *full, *live;
} Bounds;

/* The tiles belong to the function that `facts` describes, and the answers to the one that is being built. */
typedef struct Tracer {
    Builder *builder;
    FactTable *facts;
    void *state;
    Value *(*element)(void *state, const Value *tile, const Run *single); /* also given scalars */
    bool (*is_opaque)(void *state, const Value *tile); /* whether the tracer must not look at its operands */
    /* If given, it may set a line that the caller vouches for, or one that is unknown, and say so. */
    bool (*is_settled)(void *state, const Value *tile, const Run *run, Line *line);
    Map lines;
} Tracer;

/* Whether each element of the op's result comes from elements of its operands that `run_in_operand` can name:
 * so for element-wise ops, loads, broadcasts, permutations, and reshapes that only add or drop unit axes. */
bool follows_runs(const Op *op);

Run run_in_operand(Builder *builder, const Op *op, const Run *run);

Run first_of_run(const Run *run);

/* Whether the facts show that the run's elements are all the same. */
bool is_constant_run(FactTable *facts, const Value *tile, const Run *run);

/* Where the result's axis lies in the operand of such an op; NO_AXIS if the operand does not change along
 * it. */
int axis_in_operand(const Op *op, int axis);

/* The operand's axis along which an access's pointers are most likely adjacent, or NO_AXIS. */
int adjacent_axis(FactTable *facts, const Value *pointers);

/* Remembers things about a run of a tile. With `ignores_start`, runs that differ only in where they start
 * along their axis, and in length, count as one. */
void **run_slot(Context *context, Map *map, const Value *tile, const Run *run, bool ignores_start);

Line trace_line(Tracer *tracer, const Value *tile, const Run *run);

/* Where nothing is known, `full` is the constant 0. If `terms` is given, the mask and each part of its
 * conjunction are entered there as true, ignoring where their runs start: that holds for the first `full`. */
Bounds trace_bounds(Tracer *tracer, const Value *mask, const Run *run, Map *terms);

#endif
