/* The partial evaluator's state, and what its parts offer one another. Private to src/front. */
#ifndef TILEC_FRONT_EVALUATOR_H
#define TILEC_FRONT_EVALUATOR_H

#include "base/bits.h"
#include "front/front.h"
#include "front/object.h"
#include "front/types.h"
#include "ir/builder.h"

#include <string.h>

/* A `def` or a `lambda`, of the user's or of the prelude. */
typedef struct Definition {
    const Node *node;              /* NULL until `definition_node` has parsed `origin` */
    const tilec_object *origin;    /* the host's function, which says what its globals are; or */
    struct Part *part;             /* the file of the prelude that does */
    const struct Frame *enclosing; /* whose variables a lambda sees */
    bool is_constexpr;             /* a constexpr_function */
    bool is_method;                /* of a class of the prelude */
    Map *free_reads;               /* see `is_read_outside_loops` */
} Definition;

/* A named tuple class or an aggregate of the host's, or a class of the prelude. */
typedef struct Class {
    const char *name;
    NodeList fields; /* as the parameters of the default constructor */
    const char *const *field_names;
    bool is_tuple;
    const Object *origin;     /* the foreign object that has the methods; or */
    const Node *node;         /* the prelude's statement, */
    struct Part *part;        /* its file, */
    const struct Class *base; /* and the class that it extends, if any */
} Class;

typedef struct Variable {
    const char *name;
    const Object *object;
    const Node *declaration;  /* the `name: tl.constexpr = ...` that made it, if one did, */
    const Block *declared_in; /* and where that ran */
} Variable;

/* All that a run-time branch can change. The three flags are scalar bools, and each implies the one before:
 * `break`, `continue` and `return` only set them, and what follows is guarded by them. */
typedef struct State {
    LIST(Variable) variables;
    Value *is_skipping;   /* the rest of this turn of the loop, or of the function, does not run */
    Value *is_stopping;   /* nor do the loop's further turns */
    Value *has_returned;  /* nor does anything after the loop */
    const Object *result; /* what was returned, where `has_returned` holds; NULL before the first `return` */
} State;

/* One inlined call. */
typedef struct Frame {
    Definition *definition;
    State state;
    const Span *caller;
    int loop_depth;
    bool keeps_constants; /* constants follow Python, and no assignment makes a tensor of one */
} Frame;

struct Front {
    Context *context;
    const tilec_host *host;
    const FrontOptions *options;
    Builder builder; /* its span is the place in the user's code that is being evaluated */
    Frame *frame;
    const char *operation;    /* the built-in or prelude function that the user's code is calling, if any */
    int depth;                /* of the evaluator's recursion */
    int64_t steps;            /* statements executed */
    int64_t dictionary_reads; /* subscripts of a dictionary, such as `**meta`, evaluated */
    bool has_argument_of_one, makes_ones_constant; /* see `front_compile` */
    const LanguageType *scalars[DTYPE_COUNT];
    Map types, parts, signatures, imported, globals, dotted_names;
};

static inline bool same_text(const char *a, const char *b)
{
    return a[0] == b[0] && strcmp(a, b) == 0;
}

static inline bool in_prelude(const Front *front)
{
    return front->frame->definition->part != NULL;
}

/* Failures at the current place: the kernel is wrong; or it is right, and tilec cannot run it. */
noreturn void front_reject(Front *front, const char *format, ...) PRINTF_LIKE(2, 3);
noreturn void front_refuse(Front *front, const char *format, ...) PRINTF_LIKE(2, 3);

/* Moves the current place to `node`, and counts a level of recursion. Pass the result to `front_leave`. */
Span front_enter(Front *front, const Node *node);
void front_leave(Front *front, Span previous);

/* Fails once there have been so many that evaluation would seem never to end. */
void front_count_step(Front *front);

/* expression.c */
const Object *front_expression(Front *front, const Node *node);
Items front_items(Front *front, const Object *iterable); /* of anything that a comprehension can go through */
const Object *front_subscript(Front *front, const Object *object, const Object *index);

/* operator.c: any operands. `right` is NULL for a unary operator. */
const Object *front_operate(Front *front, Operator op, const Object *left, const Object *right);
bool front_truth(Front *front, const Object *constant);
int front_index_of(Front *front, Items items, const Object *item); /* of the first that equals it, or -1 */

/* A foreign number, such as NumPy's or an IntEnum, as one of Python's own; anything else as it is. */
const Object *plain_number(Front *front, const Object *object);

/* attribute.c. The first returns NULL for an attribute that is absent, and the second fails. */
const Object *front_find_attribute(Front *front, const Object *object, const char *name);
const Object *front_attribute(Front *front, const Object *object, const char *name);

/* scope.c */
Variable *state_find(const State *state, const char *name);
State state_copy(Front *front, const State *state);
void front_bind(Front *front, const char *name, const Object *object);
const Object *front_look_up(Front *front, const char *name);
void front_assign(Front *front, const Node *target, const Object *object);
const Object *front_defined(Front *front, const Object *object); /* fails for UNDEFINED */

/* statement.c */
void front_execute(Front *front, NodeList statements);
bool is_constexpr_annotation(Front *front, const Node *annotation);

/* branch.c. Between `begin` and `otherwise` ops go to the arm where the condition holds, and from there to
 * `end` to the other. Each arm may give an object, and `end` returns the one of the arm that ran. */
typedef struct Branch {
    Value *condition;
    Block *blocks[2];
    State before, after_first;
    const Object *first_object;
} Branch;

Branch branch_begin(Front *front, Value *condition);
void branch_otherwise(Front *front, Branch *branch, const Object *object);
const Object *branch_end(Front *front, Branch *branch, const Object *object);

/* The same, round code that must not run once `is_skipping` is set. `guard_begin` returns false if it is
 * known to be set; else a `guard_end` must follow. */
bool guard_begin(Front *front, Branch *guard);
void guard_end(Front *front, Branch *guard);

/* An object as a condition: a scalar bool, which is a constant if the answer is known. */
Value *front_condition(Front *front, const Object *object);

/* `object`, with a tensor for each number in it that `other` does not have at the same place. Returns
 * `object` itself if that changes nothing, and NULL if the two cannot take turns in one variable. */
const Object *front_reconcile(Front *front, const Object *object, const Object *other);

/* loop.c */
void front_for(Front *front, const Node *loop);
void front_while(Front *front, const Node *loop);

/* call.c */
const Object *front_call(Front *front, const Object *callee, Items arguments);
const Object *front_call_method(Front *front, const Object *object, const char *name, Items arguments);
const Node *definition_node(Front *front, Definition *definition);

/* The body of a function on its bound arguments. `first`, if not NULL, gets what its first parameter holds
 * at the end, which is how a constructor gives back `self`. */
const Object *front_inline(Front *front, Definition *definition, Items arguments, const Object **first);
Frame frame_start(Front *front, Definition *definition);

/* Evaluates an expression that stands outside any function, with the globals that `definition` has. */
const Object *front_global_expression(Front *front, const Definition *definition, const Node *node);

/* Matches arguments to parameters as Python does. Returns one for each, NULL where a default is due. */
const Object **bind_arguments(Front *front, const char *callee, NodeList parameters, Items arguments);
const Object **bind_with_defaults(Front *front, const Definition *scope, const char *callee,
                                  NodeList parameters, Items arguments);
Items items_after(Front *front, const Object *first, Items rest);

/* class.c */
const Class *class_of_host(Front *front, const tilec_object *origin, bool is_tuple);
const Class *class_of_prelude(Front *front, struct Part *part, const Node *node);
const Object *class_construct(Front *front, const Class *class, Items arguments);
const Object *class_member(Front *front, const Class *class, const char *name); /* or NULL */
bool class_extends(const Class *class, const Class *base);

/* library.c's reading of a `def`, an assignment or a `class` of the prelude. */
const Object *library_statement(Front *front, struct Part *part, const Node *statement);

/* host.c. The look-ups return NULL for what is absent. */
const Object *host_import(Front *front, const tilec_object *object);
tilec_object host_export(Front *front, const Object *object);
const Object *host_global(Front *front, const tilec_object *function, const char *name);
const Object *host_attribute(Front *front, const Object *object, const char *name);
const Object *host_call(Front *front, const Object *callee, Items arguments);
const Object *host_call_named(Front *front, const char *dotted_name, Items arguments);

/* library.c: the languages' modules. The look-ups return NULL for what is absent. */
typedef struct Module {
    const char *name;  /* dotted */
    const char *parts; /* where its names are found, in order: words that name tables and prelude files */
} Module;

const Object *library_find(Front *front, const char *dotted_name);
const Object *library_member(Front *front, const Module *module, const char *name);
const Object *library_global(Front *front, struct Part *part, const char *name);

/* The name by which users reach a built-in's row, a definition or a class; NULL if it has none. */
const char *library_dotted_name(Front *front, const void *named);

/* A part by its name, and one of its names. Both must be there. */
struct Part *library_part(Front *front, const char *name);
const Object *library_get(Front *front, const char *part, const char *name);

bool has_decorator(const Node *function, const char *name);

#endif
