/* TensorIR's tree: expressions, buffers, statements and functions. All three dialects read into it.
 *
 * Expressions never change, and may be shared. Statements, buffers and the ranges of variables do: whoever
 * wants to change a function first clones it, so that a failure leaves the original as it was. Every node
 * knows its context, and the nodes of one function all live in the same one. */
#ifndef TILEC_TENSORIR_TREE_H
#define TILEC_TENSORIR_TREE_H

#include "base/bits.h"
#include "base/list.h"
#include "base/map.h"
#include "base/text.h"

/* Runs the statement after it for each item that `list` holds on entry. `list` is evaluated once. */
#define FOR_EACH(item, list)                                                                           \
    for (__typeof__((void)0, list) item##_rest = (list); item##_rest.count > 0; item##_rest.count = 0) \
        for (__typeof__(*item##_rest.items) item;                                                      \
             item##_rest.count-- > 0 && (item = *item##_rest.items++, true);)

typedef struct TirExpr TirExpr;
typedef struct TirBuffer TirBuffer;
typedef struct TirStmt TirStmt;
typedef LIST(TirExpr *) TirExprs;
typedef LIST(TirBuffer *) TirBuffers;
typedef LIST(TirStmt *) TirStmts;

/* ---- Types ---- */

#define TIR_HANDLE TILEC_DTYPE_NONE

const char *tir_dtype_name(tilec_dtype dtype);
bool tir_dtype_named(const char *name, tilec_dtype *dtype);
int tir_dtype_bits(tilec_dtype dtype);
int tir_dtype_bytes(tilec_dtype dtype);
bool tir_is_float(tilec_dtype dtype);
bool tir_is_signed(tilec_dtype dtype);

/* int32 or int64: the types whose arithmetic the algebra may rearrange, since their overflow is undefined. */
bool tir_is_index(tilec_dtype dtype);

/* ---- Expressions ---- */

/* Operator, its spelling, and its precedence in Python; 0 for one that is written as a call. */
#define TIR_OPERATORS(X)                                            \
    X(INTEGER, NULL, 0)                                             \
    X(REAL, NULL, 0)                                                \
    X(STRING, NULL, 0)                                              \
    X(VARIABLE, NULL, 0)                                            \
    X(ELEMENT, NULL, 0) /* of a buffer; with slices, a region */    \
    X(SLICE, NULL, 0)   /* start, extent */                         \
    X(DATA, NULL, 0)    /* a buffer's raw address */                \
    X(CAST, NULL, 0)                                                \
    X(CALL, NULL, 0) /* of mathematics, or of something external */ \
    X(OR, "or", 1)                                                  \
    X(AND, "and", 2)                                                \
    X(NOT, "not ", 3)                                               \
    X(EQUAL, "==", 4)                                               \
    X(NOT_EQUAL, "!=", 4)                                           \
    X(LESS, "<", 4)                                                 \
    X(LESS_EQUAL, "<=", 4)                                          \
    X(GREATER, ">", 4)                                              \
    X(GREATER_EQUAL, ">=", 4)                                       \
    X(BIT_OR, "|", 5)                                               \
    X(BIT_XOR, "^", 6)                                              \
    X(BIT_AND, "&", 7)                                              \
    X(SHIFT_LEFT, "<<", 8)                                          \
    X(SHIFT_RIGHT, ">>", 8)                                         \
    X(ADD, "+", 9)                                                  \
    X(SUBTRACT, "-", 9)                                             \
    X(MULTIPLY, "*", 10)                                            \
    X(DIVIDE, "/", 10) /* of floats */                              \
    X(FLOOR_DIVIDE, "//", 10)                                       \
    X(FLOOR_MODULO, "%", 10)                                        \
    X(BIT_NOT, "~", 11)                                             \
    X(TRUNCATED_DIVIDE, "truncdiv", 0)                              \
    X(TRUNCATED_MODULO, "truncmod", 0)                              \
    X(MIN, "min", 0)                                                \
    X(MAX, "max", 0)                                                \
    X(SELECT, "Select", 0)                                          \
    X(IF_THEN_ELSE, "if_then_else", 0) /* evaluates one arm only */

#define AS_TIR_OPERATOR(id, ...) TIR_##id,
typedef enum TirOperator { TIR_OPERATORS(AS_TIR_OPERATOR) TIR_OPERATOR_COUNT } TirOperator;

const char *tir_operator_text(TirOperator op);
int tir_operator_precedence(TirOperator op);

typedef struct TirRange {
    TirExpr *start, *extent;
} TirRange;

/* What a variable of lowered code stands for, if the kernel neither defines it nor is given it. */
typedef enum TirRole {
    TIR_ORDINARY,
    TIR_PROGRAM_INDEX,
    TIR_THREAD_X,                    /* then y and z */
    TIR_ROW_LANE = TIR_THREAD_X + 3, /* all positions at once along a tile's first axis */
    TIR_COLUMN_LANE,
} TirRole;

struct TirExpr {
    Context *context;
    TirOperator op;
    tilec_dtype dtype;
    Span span;
    int size, height; /* of the expression as a tree */
    TirExprs operands;
    int64_t integer;
    double real;
    const char *name;  /* VARIABLE, CALL, STRING */
    TirBuffer *buffer; /* ELEMENT, DATA */

    /* A variable is known by its address, and carries what is known of it: a loop's or an axis's range, or
     * only a start of 0 for a size. So the algebra needs no environment. */
    TirRange range;
    TirRole role;

    /* The algebra's memos. */
    const struct TirSum *sum;
    TirExpr *simplified;
};

TirExpr *tir_integer(Context *context, tilec_dtype dtype, int64_t value);
TirExpr *tir_real(Context *context, tilec_dtype dtype, double value);
TirExpr *tir_boolean(Context *context, bool value);
TirExpr *tir_like(const TirExpr *model, int64_t value);                   /* a constant of the model's type */
TirExpr *tir_limit(Context *context, tilec_dtype dtype, bool is_highest); /* the finite extreme */
TirExpr *tir_variable(Context *context, const char *name, tilec_dtype dtype);
TirExpr *tir_counter(const char *name, TirExpr *extent); /* a variable that ranges from 0 */
TirExpr *tir_element(TirBuffer *buffer, TirExprs indices);
TirExpr *tir_slice(TirRange range); /* just the start, if the extent is 1 */
TirExpr *tir_cast(tilec_dtype dtype, TirExpr *value);
TirExpr *tir_not(TirExpr *value);
TirExpr *tir_select(TirOperator op, TirExpr *condition, TirExpr *then, TirExpr *otherwise);

/* Converts the operands to one type, and folds integer constants. */
TirExpr *tir_binary(TirOperator op, TirExpr *left, TirExpr *right);

/* Returns false if the operation has no result, or is not one on two integers. */
bool tir_fold_integers(TirOperator op, int64_t left, int64_t right, int64_t *result);

/* Builds a node as it is told to. */
TirExpr *tir_node(Context *context, TirOperator op, tilec_dtype dtype, TirExprs operands);

/* The same operation on other operands. */
TirExpr *tir_with_operands(const TirExpr *model, TirExprs operands);

TirExpr *tir_add(TirExpr *left, TirExpr *right);
TirExpr *tir_subtract(TirExpr *left, TirExpr *right);
TirExpr *tir_multiply(TirExpr *left, TirExpr *right);
TirExpr *tir_offset(TirExpr *value, int64_t amount);
TirExpr *tir_divide_up(TirExpr *value, TirExpr *divisor);
TirExpr *tir_end(TirRange range);

/* In conditions, NULL is true. */
TirExpr *tir_and(TirExpr *left, TirExpr *right);
TirExprs tir_conjuncts(TirExpr *condition);

bool tir_is_constant(const TirExpr *expr, int64_t value);

/* What one index of an ELEMENT covers. */
TirRange tir_index_range(TirExpr *index);

/* Lists. Those that these return are fresh, so that pushing on one changes no other. */
#define TIR_LIST(...) \
    tir_list((TirExpr *[]){__VA_ARGS__}, (int)(sizeof((TirExpr *[]){__VA_ARGS__}) / sizeof(TirExpr *)))
TirExprs tir_list(TirExpr *const *items, int count);
TirExprs tir_join(TirExprs first, TirExprs second);
int tir_position(TirExprs list, const TirExpr *item); /* or -1 */

/* The nodes of an expression whose operator is `op`, operands first, each once. Accepts NULL. */
TirExprs tir_find(TirExpr *expr, TirOperator op);
bool tir_uses(const TirExpr *expr, const TirExpr *variable);
bool tir_uses_any(const TirExpr *expr, TirExprs variables);

/* ---- Buffers ---- */

struct TirBuffer {
    Context *context;
    const char *name, *scope;
    tilec_dtype dtype;
    Span span;
    TirExprs shape, strides; /* no strides: dense */
    TirExpr *offset;         /* in elements; NULL for 0 */
    int alignment, offset_factor;
    TirExpr *source; /* the region that a view shows */
    TirExprs lanes;  /* of a register in lowered code: the shape of the tile that it holds */
};

TirBuffer *tir_buffer(Context *context, const char *name, tilec_dtype dtype, TirExprs shape,
                      const char *scope);
TirExpr *tir_whole(TirBuffer *buffer); /* the region of all of it */
TirExprs tir_strides(const TirBuffer *buffer);
TirExpr *tir_address(const TirExpr *element); /* in elements from the first, as an int64 */
bool tir_has_buffer(TirBuffers list, const TirBuffer *buffer);
bool tir_is_scope(const char *name);

/* An element or region of a view, as one of the buffer that it shows. */
TirExpr *tir_through_view(TirExpr *element);

/* ---- Statements ---- */

/* The comments name the fields that each kind uses. */
typedef enum TirKind {
    TIR_STORE,    /* target, an ELEMENT; value */
    TIR_LET,      /* target, a variable that the statements after it see; value */
    TIR_ALLOCATE, /* buffers, which the statements after it see */
    TIR_EVALUATE, /* value */
    TIR_ASSERT,   /* value; name, the message */
    TIR_IF,       /* value, body; other, the `else` */
    TIR_WHILE,    /* value, body */
    TIR_LOOP,     /* target, a variable with a range; body, loop_kind, attributes; name, the thread axis */
    TIR_BLOCK, /* name, axes, reads, writes, buffers, attributes, body; value, the `where`; other, the init */
    TIR_BARRIER, /* only in lowered code */
} TirKind;

typedef enum TirLoopKind { TIR_SERIAL, TIR_PARALLEL, TIR_VECTORIZED, TIR_UNROLLED, TIR_THREAD } TirLoopKind;
typedef enum TirAxisKind { TIR_SPATIAL, TIR_REDUCE, TIR_SCAN, TIR_OPAQUE } TirAxisKind;

typedef struct TirAxis {
    TirExpr *variable; /* its range is the domain */
    TirAxisKind kind;
    TirExpr *binding;
} TirAxis;
typedef LIST(TirAxis) TirAxes;

typedef struct TirAttribute {
    const char *key;
    const char *value; /* as TVMScript spells it */
} TirAttribute;
typedef LIST(TirAttribute) TirAttributes;

struct TirStmt {
    Context *context;
    TirKind kind;
    Span span;
    int id;          /* of a loop or block: its handle, which survives cloning. 0 until `tir_link` */
    TirStmt *parent; /* as of the last `tir_link` */
    TirExpr *target, *value;
    TirStmts body, other;
    const char *name;
    TirLoopKind loop_kind;
    TirAxes axes;
    TirExprs reads, writes; /* regions */
    TirBuffers buffers;     /* its own, and views */
    TirAttributes attributes;
};

TirStmt *tir_statement(Context *context, TirKind kind, Span span);
TirStmt *tir_store(TirExpr *element, TirExpr *value);
TirStmt *tir_let(TirExpr *variable, TirExpr *value);
TirStmt *tir_loop(TirExpr *variable, TirStmts body);
TirStmt *tir_block(Context *context, const char *name, Span span);
TirStmts tir_only(TirStmt *statement);
TirStmts tir_guard(TirExpr *condition, TirStmts body); /* the body, under an `if` unless that is needless */
TirStmt *tir_nest(TirExprs variables, TirStmt *inner); /* serial loops, the first outermost */
void tir_append(TirStmts *list, TirStmts more);

/* Replaces `removed` statements, from `position` on, with `added`. */
void tir_splice(Context *context, TirStmts *list, int position, int removed, TirStmts added);

/* `top` and all below it, in the order written: an init before its block's body. */
TirStmts tir_walk(TirStmt *top);
TirStmts tir_walk_kind(TirStmt *top, TirKind kind);

/* The places in one statement that hold an expression, not counting the statements below it. */
typedef LIST(TirExpr **) TirSlots;
TirSlots tir_slots(TirStmt *statement);
bool tir_statement_uses(TirStmt *top, const TirExpr *variable);

/* These follow the parent links. */
bool tir_encloses(const TirStmt *outer, const TirStmt *inner); /* a statement encloses itself */
TirStmts *tir_siblings(const TirStmt *statement);              /* the list that holds it */
int tir_place(const TirStmt *statement);                       /* its position there */
void tir_replace(TirStmt *statement, TirStmts replacement);
TirStmt *tir_child_toward(const TirStmt *outer, TirStmt *inner);
TirStmt *tir_common_ancestor(TirStmt *first, const TirStmt *second);
void tir_link_below(TirStmt *top);

bool tir_is_thread_axis(const char *name);
TirExprs tir_axis_variables(const TirStmt *block);
TirExprs tir_bindings(const TirStmt *block);
TirExpr *tir_init_condition(const TirStmt *block); /* every reduction axis is at its start */
TirExprs tir_loop_variables(TirStmts loops);

const char *tir_attribute(TirAttributes attributes, const char *key);
void tir_set_attribute(Context *context, TirAttributes *attributes, const char *key, const char *value);

/* ---- Functions ---- */

typedef struct TirParameter {
    TirExpr *variable;
    TirBuffer *buffer; /* NULL for a number */
} TirParameter;

typedef struct TirFunction {
    Context *context;
    const char *name;
    Span span;
    LIST(TirParameter) parameters;
    TirAttributes attributes;
    TirStmt *root;       /* a block with no axes */
    int last_id;         /* the highest handle given out */
    bool is_old_dialect; /* its blocks list an accumulator among their reads */
} TirFunction;

/* Sets the parent links, and gives each new loop and block a handle. */
void tir_link(TirFunction *function);

bool tir_is_parameter(const TirFunction *function, const TirBuffer *buffer);

/* A copy that shares nothing with the original, which is only read. */
TirFunction *tir_clone(Context *context, const TirFunction *function);

/* ---- Rewriting ---- */

/* Replaces variables and buffers by what `replacements` maps them to. Start one with only its context. */
typedef struct TirRewrite {
    Context *context;
    Map replacements;
    TirExpr *(*finish)(struct TirRewrite *rewrite, TirExpr *expr); /* optional: sees each rewritten node */
    void *state;
    bool is_cloning;
} TirRewrite;

void tir_map(TirRewrite *rewrite, const void *from, void *to);
TirExpr *tir_rewrite(TirRewrite *rewrite, TirExpr *expr); /* accepts NULL */
TirExprs tir_rewrite_all(TirRewrite *rewrite, TirExprs list);
void tir_rewrite_below(TirRewrite *rewrite, TirStmt *top); /* in place */
TirExpr *tir_substitute(TirExpr *expr, TirExprs variables, TirExprs values);

/* Maps a variable to a new one like it, and returns that. */
TirExpr *tir_renew(TirRewrite *rewrite, const TirExpr *variable, const char *name);
TirBuffer *tir_renew_buffer(TirRewrite *rewrite, const TirBuffer *buffer);

/* Rewritten copies, in which all that the statements define is new. */
TirStmt *tir_copy(TirRewrite *rewrite, const TirStmt *statement);
TirStmts tir_copy_all(TirRewrite *rewrite, TirStmts statements);

#endif
