/* What the files that turn tiles into loops over vectors share.
 *
 * Scalar ops and control flow are copied. An op that consumes a tile for good (a store, a reduction, a
 * product, a tile that is to be kept) becomes a nest of loops, whose innermost goes a vector at a time along
 * one axis and asks for its operands' elements there. A lazy operand is computed on the spot, so chains of
 * ops fuse. */
#ifndef TILEC_CPU_LOWERING_H
#define TILEC_CPU_LOWERING_H

#include "base/remarks.h"
#include "cpu/passes.h"
#include "cpu/storage.h"
#include "ir/rewriter.h"
#include "opt/needs.h"

enum { LINE_BYTES = 64 };

/* A tile in scratch memory. If `panel_width` is set, the innermost axis is cut into panels that lie apart. */
typedef struct View {
    Value *base;
    int64_t strides[MAX_RANK]; /* in elements */
    int panel_axis, panel_width;
    int64_t panel_stride;
    Value *rows; /* if set, the tile has rank 2, and this points at a pointer to each row, wherever that is */
    int row_axis; /* which numbers those rows */
} View;

/* Wherever the mask is false, the tile holds the scalar. The mask is NULL if nothing is known. */
typedef struct Padding {
    const Value *mask;
    Value *scalar;
} Padding;

/* In bytes: how much further on a load is likely to read next time, and each time after that. */
typedef struct Motion {
    Value *next, *stride;
} Motion;

typedef struct Region {
    int64_t begin, end;
    int last_use;
} Region;

typedef struct Lowering {
    Rewriter rewriter;
    Builder *builder;
    Context *context;
    CpuTarget target;
    int lanes;
    FactTable *facts;
    const AliasTable *aliases;
    StoragePlan plan;
    const NeedTable *needs; /* NULL if every element is to be computed */
    Origins large;          /* the tensors that do not fit the caches */
    const View **views;     /* by id, for the tiles that are in memory */
    const View **tables;    /* by id, for the tiles that are tabled, from then until their last use */
    Padding *paddings;      /* by id */
    Motion *motions;        /* by id, for some loads */
    const Op *op;           /* that is being lowered */
    int position;
    Value *program_ids[3];
    Value *scratch;
    LIST(Region) regions; /* of scratch, in rising order */
    int64_t scratch_bytes;
    int *uses;    /* by id */
    Map granules; /* for a condition of `needs`, the multiple to which its extent is rounded up */
    LIST(const struct OperandCache *) operand_caches;
    Origins observed, updated_otherwise[ATOMIC_EXCHANGE]; /* these serve atomics.c */
    LIST(const struct UpdateTable *) update_tables;
} Lowering;

/* Where elements are computed, and what is known there. */
typedef struct Scope {
    Lowering *lowering;
    const struct Scope *outer;
    Tracer tracer;
    Map elements;
    Map assumed; /* the scalar that a tile is throughout this stretch of its row */
    Map rows; /* the line, from the start of the row or segment, of pointers that keep to it in this stretch */
    Map views;               /* copies of tiles that suit this nest better than where they are */
    Value *active;           /* the lanes that lie inside the tile, or NULL for all */
    struct Segment *segment; /* of the row, if it is cut into such */
} Scope;

/* ---- vectors.c ---- */

const Type *vector_type(const Lowering *lowering, const Type *element);
Value *as_vector(Lowering *lowering, Value *scalar_or_vector);

/* 0, 1, 2... in a dtype, and which lanes lie below an i64 count. */
Value *lane_numbers(Lowering *lowering, DType dtype);
Value *lanes_below(Lowering *lowering, Value *count);

/* Lane i is lane `lanes[i]` of the two laid end to end. */
Value *pick_lanes(Lowering *lowering, Value *a, Value *b, const uint8_t *lanes);

/* The lanes of `a` whose numbers have the bit change places with those of `b` whose numbers lack it. */
void exchange_lanes(Lowering *lowering, Value **a, Value **b, int bit);

/* Through a pointer to adjacent elements. `mask` may be NULL. */
Value *load_vector(Lowering *lowering, Value *pointer, Value *mask, Value *other);
void store_vector(Lowering *lowering, Value *pointer, Value *mask, Value *values, bool streams);

/* The same for elements that lie a short way apart, or backwards. A load may read the gaps too. */
bool is_short_stride(int64_t stride);
Value *load_strided(Lowering *lowering, Value *pointer, int stride, Value *mask, Value *other);
void store_strided(Lowering *lowering, Value *pointer, int stride, Value *mask, Value *values);

Value *load_word(Builder *builder, Value *words, Value *index);
void store_word(Builder *builder, Value *words, Value *index, Value *word);
Value *exchange_word(Builder *builder, Value *words, Value *index, Value *word); /* gives what was there */

/* A counted loop that carries `state`, which holds the current values before, inside and after it. */
typedef struct Loop {
    Value *index;
    Value *count;
    Block *body;
    int state_count;
    Value **state, **initial;
} Loop;

Loop begin_loop(Lowering *lowering, Value *count, int state_count, Value **state);
void end_loop(Lowering *lowering, Loop *loop);

/* What is built in between runs only where the condition holds. NULL always does. */
typedef struct Guard {
    Value *condition;
    Block *block;
} Guard;

Guard begin_guard(Lowering *lowering, Value *condition);
void end_guard(Lowering *lowering, Guard guard);

/* How many steps it takes to cover an extent. */
Value *count_steps(Lowering *lowering, Value *extent, int step);

/* Loops over each axis of a shape, setting the run's indices. They go `steps[axis]` at a time (0 stands for
 * 1), and only as far as `needed` (which may be NULL) is needed. An axis whose step is its extent has no
 * loop. */
typedef struct Loops {
    int count;
    Loop loops[MAX_RANK];
} Loops;

Loops begin_loops(Lowering *lowering, const Type *shape, const int *steps, const Value *needed, Run *run);
void end_loops(Lowering *lowering, Loops *loops);

/* ---- views.c ---- */

/* Room that nothing else uses until the op at `last_use` is done. */
Value *allocate_scratch(Lowering *lowering, const Type *element, int64_t count, int last_use);

/* Room that nothing else ever uses, so that what is put there lasts from program to program. */
Value *allocate_lasting(Lowering *lowering, const Type *element, int64_t count);

/* Dense, with `axis` innermost (the last, for NO_AXIS) and the others in their order. */
View *allocate_view(Lowering *lowering, const Type *type, int axis, int last_use);
View *view_at(Lowering *lowering, Value *address, const Type *type, int axis);

/* Of a dense view whose innermost axis is `axis`. */
View *cut_into_panels(View *view, const Type *type, int axis, int width);

/* The wide axis along which elements are adjacent, or NO_AXIS. */
int unit_axis(const View *view, const Type *type);

/* As `build_offset`, with an i64 whose constant term comes last. */
Value *offset_by(Builder *builder, Value *pointer, Value *index);

Value *view_address(Lowering *lowering, const View *view, const Type *type, const Run *run);
Value *read_view(const Scope *scope, const View *view, const Type *type, const Run *run);
void write_view(const Scope *scope, const View *view, const Type *type, const Run *run, Value *values);

/* Whether `transpose_view` can turn a tile whose elements are adjacent along `from` into one along `to`. */
bool can_transpose(const Lowering *lowering, const Type *type, int from, int to);
void transpose_view(Lowering *lowering, const Type *type, const View *from, const View *to,
                    const Value *needed);

/* ---- elements.c ---- */

Scope *open_scope(Lowering *lowering, const Scope *outer);
const View *view_in_scope(const Scope *scope, const Value *tile);

/* A run of a tile's elements, of at most a vector's length: a vector, or a scalar if they are all the same.
 * Lanes past the run's end hold anything. */
Value *elements_at(Scope *scope, const Value *tile, const Run *run);

/* Whether a load or store can follow a line of pointers by whole vectors. */
bool is_simple_line(const Op *access, Line line);

/* Writes a run of a store. */
void store_elements(Scope *scope, const Op *store, const Run *run, bool streams);

/* Applies a block of scalar ops to scalars or, if `is_vectorisable`, to vectors. */
bool is_vectorisable(const Block *block);
Value **apply_block(Lowering *lowering, const Block *block, Value *const *arguments);

/* As an i64, how many of a tile's first indices along an axis are worth computing. `tile` may be NULL for
 * all. */
Value *needed_extent(Lowering *lowering, const Value *tile, const Type *shape, int axis);

/* As an i64, after how many elements a free mask with one wide axis is false. */
Value *live_extent(Lowering *lowering, const Value *mask);

Padding find_padding(Lowering *lowering, const Op *op);

/* ---- segments.c ---- */

/* A part of a row within which no remainder starts again. */
typedef struct Segment {
    Value *begin;  /* in the row */
    Value *length; /* it may reach past the row's end */
    Value *holds;  /* false if there is no such part here, or it would be too short to pay */
    Map lines;     /* of quotients and remainders, from `begin` */
    bool is_void;  /* it stands for the rest of a row for which none holds, and knows no such line */
} Segment;

/* Whether a row of these tiles is best cut into segments. */
bool has_segments(Scope *scope, int count, Value *const *tiles, const Run *row);

/* Gives the scope the segment that starts with the run. */
void find_segment(Scope *scope, int count, Value *const *tiles, const Run *run);

/* A line from the start of the scope's row or segment, taken up where the run starts. */
Line line_from(const Scope *scope, Line line, const Run *run);

bool is_settled_by_segment(void *scope, const Value *tile, const Run *run, Line *line);
Value *elements_in_segment(Scope *scope, const Value *tile, const Run *run); /* or NULL */

/* ---- nest.c ---- */

enum { MAX_UNROLL = 4 };

/* How often a nest must visit the part of a row that holds only padding. */
typedef enum PaddingVisits { VISIT_ALL_PADDING, VISIT_PADDING_ONCE, SKIP_PADDING } PaddingVisits;

typedef struct Nest {
    Lowering *lowering;
    const Type *shape;
    int axis; /* of the lanes; with NO_AXIS, elements are visited one by one in row-major order */
    int input_count;
    Value *const *inputs; /* the tiles that the visits ask for */
    const Value *needed;  /* if given, what is not needed of this tile needs no visit */
    const Op *store;      /* if the inputs are a store's operands: lanes that it masks off need no visit */
    bool streams;         /* its vectors should be aligned */
    bool is_aligned;      /* every visit must start at a multiple of the lanes */
    bool is_bulky;        /* a visit is too much code to unroll */
    PaddingVisits padding_visits;
    int state_count; /* values that are carried along each row */
    Value *state[MAX_UNROLL];
    void (*begin_row)(struct Nest *nest);
    void (*visit)(struct Nest *nest, Scope *scope, const Run *run, int copy); /* `copy` is below MAX_UNROLL */
    void (*end_row)(struct Nest *nest, Scope *scope, const Run *row);
    const void *task;
} Nest;

void emit_nest(Nest *nest);

/* The axis along which a tile is best computed, given the one along which it is loaded, if any. */
int lane_axis(const Lowering *lowering, const Type *type, int natural_axis);
int lane_axis_of(const Lowering *lowering, const Value *tile);

/* Computes a tile into a view; and into a new one, laid out as suits it. */
void store_tile(Lowering *lowering, const Value *tile, const View *view);
const View *keep_tile(Lowering *lowering, const Value *tile, int last_use);

/* For a load of rank 2: a view of its rows where they are, but for those that masks or gaps make it copy to
 * `room`. The pointers to them go in `rows`. */
const View *borrow_rows(Lowering *lowering, const Value *loaded, Value *room, Value *rows);

void fill_view(Lowering *lowering, const View *view, const Type *type, Value *scalar);

/* ---- prefetch.c ---- */

void measure_motion(Lowering *lowering, const Op *load);

/* Fetches what the load will find, next time, in place of the vector at `pointer`. */
void prefetch_successor(Lowering *lowering, const Op *load, Value *pointer);

/* The lines that the loads behind two tiles will read in their next `steps` runs, but for those of a tile that
 * `is_at_hand`. They are fetched a few at a time, by loops of so many turns that each take a share. */
typedef struct LineList {
    Value *addresses, *listed;
    int64_t capacity;
    int share, lines_per_turn, turns_per_line;
} LineList;

LineList list_upcoming_lines(Lowering *lowering, const Value *const tiles[2], Value *const is_at_hand[2],
                             int steps);
void share_lines(Lowering *lowering, LineList *list, int64_t loops, int turns, int most_per_turn);
Value *share_of_lines(Lowering *lowering, LineList list, Value *loop);
void prefetch_listed(Lowering *lowering, LineList list, Value *share, Value *turn);

/* ---- atomics.c ---- */

void note_observers(Op *op, void *state); /* for `walk_ops`, given the lowering */
bool can_defer(Lowering *lowering, const Op *op);
void lower_deferred_atomic(Lowering *lowering, const Op *op);

/* Empties the tables of deferred updates: before the programs, and after them, when it `applies` what they
 * hold. */
void sweep_update_tables(Lowering *lowering, bool applies);

/* ---- operand_cache.c ---- */

void empty_operand_caches(Lowering *lowering, Value *resumes);

/* ---- One file for each family of ops ---- */

/* Where an op puts a result: `axis` is innermost, unless the result takes the place of a carried tile. */
const View *result_view(Lowering *lowering, const Value *result, int axis);

/* Within a `for` loop that is being lowered. */
Value *is_last_step(Lowering *lowering, const Op *loop);

Op *lower_programs(Lowering *lowering, Merge merge, Value *first, Value *end);
void lower_if(Lowering *lowering, const Op *op);
void lower_loop(Lowering *lowering, const Op *op);
void lower_store(Lowering *lowering, const Op *op);
void lower_lane_by_lane(Lowering *lowering, const Op *op);
void lower_histogram(Lowering *lowering, const Op *op);
void lower_print(Lowering *lowering, const Op *op);
void lower_reduce(Lowering *lowering, const Op *op);
void lower_scan(Lowering *lowering, const Op *op);
void note_granules(Op *op, void *state); /* for `walk_ops`, given the lowering */
void lower_dot(Lowering *lowering, const Op *op);

#endif
