/* The names of a file's top level and of its classes. Private to the file host. */
#ifndef TILEC_FILE_HOST_SCOPES_H
#define TILEC_FILE_HOST_SCOPES_H

#include "base/map.h"
#include "file_host/file_host.h"
#include "syntax/syntax.h"

struct FileHost {
    Context *context;
    tilec_host callbacks;
    SourceReader *read;
    struct Scope *main;
    Map modules; /* by path */
    int depth;   /* of evaluations inside one another */
};

typedef struct Scope {
    FileHost *host;
    const Node *node;     /* a MODULE or a CLASS */
    struct Scope *module; /* itself, for a module */
    Map bindings;         /* each name's last one; under "*", the imports of everything */
} Scope;

/* Where an expression is evaluated: it sees what the statements before `offset` have bound. Every handle
 * that the file host gives out is one of these. */
typedef struct Place {
    Scope *scope;
    uint32_t offset;
} Place;

#define AFTER_ALL UINT32_MAX

/* The handle of a dictionary. */
typedef struct Record {
    Place nowhere; /* with no scope */
    tilec_object contents;
} Record;

/* An arm of a top-level `if`. */
typedef struct Guard {
    const Node *condition;
    bool wanted;
    struct Guard *outer;
} Guard;

typedef struct Binding {
    Scope *scope;
    const Node *statement;
    const Node *target; /* of an assignment, which may be a tuple of names; or an import's ALIAS */
    int item;           /* the name's place in that tuple */
    Guard *guard;
    struct Binding *earlier;
    bool is_evaluated;
    tilec_object value;
} Binding;

Scope *scope_create(FileHost *host, const Node *node, Scope *module);

/* The binding of `name` that holds at a place, or NULL. */
Binding *binding_at(Place place, const char *name);

/* `names` is a TUPLE with names that hide the file's, or NULL. */
tilec_object evaluate_at(Place place, const Node *expression, const tilec_object *names);
bool holds_at(Place place, const Node *condition, const tilec_object *names);

/* Whether the expression, or what it calls, is a dotted name that ends in `last`, imports seen through. */
bool is_named(Place place, const Node *expression, const char *last);

/* What `a.b.c` or `a.b.c(...)` begins with, imports seen through: "triton.jit". Empty for anything else. */
const char *dotted_name(Place place, const Node *expression);

/* The definition's decorator that `is_named` so, or NULL. */
const Node *find_decorator(Scope *scope, const Node *definition, const char *last);

tilec_object function_object(Scope *scope, const Node *definition);

/* A dictionary of the named items of `contents`. */
tilec_object dictionary_of(Context *context, tilec_object contents);

static inline Place place_before(Scope *scope, const Node *statement)
{
    return (Place){scope, statement->span.begin};
}

#endif
