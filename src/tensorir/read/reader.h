/* The evaluator behind TVMScript. It runs Python's expressions over constants, and builds the tree's
 * expressions from the rest. Reading a function and running a schedule's steps both use it. */
#ifndef TILEC_TENSORIR_READ_READER_H
#define TILEC_TENSORIR_READ_READER_H

#include "syntax/syntax.h"
#include "tensorir/script.h"

typedef enum ItemKind {
    ITEM_ABSENT, /* an argument that was not given */
    ITEM_NONE,
    ITEM_NUMBER,     /* expr: Python's own bool, int or float, as a constant */
    ITEM_EXPRESSION, /* expr */
    ITEM_STRING,     /* text */
    ITEM_LIST,       /* items; a tuple or a range too */
    ITEM_DICT,       /* items: keys and values in turn */
    ITEM_BUFFER,     /* buffer */
    ITEM_VARIABLE,   /* buffer: the one element that holds a name which is assigned again */
    ITEM_NAME,    /* text: something of the language, such as "T.axis.remap"; items: the object of a method */
    ITEM_FOREIGN, /* text: an expression that only the host can evaluate */
    ITEM_MACRO,   /* node: its `def` */
    ITEM_HANDLE,  /* of a schedule: text is "loop" or "block", and expr the number */
} ItemKind;

typedef struct Item Item;
typedef LIST(Item) Items;

struct Item {
    ItemKind kind;
    Span span;
    TirExpr *expr;
    TirBuffer *buffer;
    const char *text;
    const Node *node;
    Items items;
};

typedef struct Named {
    const char *name; /* of an argument: NULL unless it is a keyword */
    Item item;
} Named;
typedef LIST(Named) NamedItems;

/* The items of a tuple, or any other node as a list of one. */
NodeList tir_node_items(Context *context, const Node *node);

typedef struct Call {
    const char *name;
    Span span;
    NamedItems arguments;
} Call;

typedef struct Reader {
    Context *context;
    const tilec_tensorir_host *host;
    const Node *module;  /* whose top level defines outside names; may be NULL */
    NamedItems names;    /* in scope, innermost last */
    NamedItems sizes;    /* declared by a string in a shape */
    bool declares_sizes; /* an unknown name is a new size */
    bool is_old_dialect, is_current_dialect;
    int depth;

    /* Optional: sees each call of a name first, and returns whether it took it. */
    bool (*intercept)(struct Reader *reader, const Call *call, Item *result);
    void *state;
} Reader;

#define REFUSE(reader, span, ...) fail_at((reader)->context, TILEC_ERROR_COMPILE, span, __VA_ARGS__)

TirFunction *tir_read_function(Reader *reader, const Node *node);

Item tir_evaluate(Reader *reader, const Node *node);
Item tir_evaluate_text(Reader *reader, const char *text, Span span);
Item tir_operate(Reader *reader, Operator op, Item left, Item right, Span span);
void tir_define(Reader *reader, const char *name, Item item);
const Item *tir_find_name(const Reader *reader, const char *name);

/* Binds a name, or takes a list apart into a tuple of names. */
void tir_assign_names(Reader *reader, const Node *target, Item item);

/* The arguments of a call node whose callee is `name`. */
Call tir_evaluate_arguments(Reader *reader, const char *name, const Node *node);

/* Binds arguments as Python does. `signature` reads "loop, factors, exact=": `=` marks an optional one, and
 * "*rest" gathers a list. Returns an item for each parameter. */
Item *tir_bind(Reader *reader, const Call *call, const char *signature);

/* A call of something of the language that gives a value. */
Item tir_call_builtin(Reader *reader, const Call *call);
TirBuffer *tir_declare_buffer(Reader *reader, const Call *call, const char *first_parameter, Item *source);

Item tir_item(TirExpr *expr, Span span);
bool tir_is_given(Item item); /* neither absent nor None */

/* Each of these fails, in the user's terms, if the item is something else. */
TirExpr *tir_as_expression(Reader *reader, Item item);
TirExpr *tir_as_index(Reader *reader, Item item);
int64_t tir_as_integer(Reader *reader, Item item);
const char *tir_as_string(Reader *reader, Item item);
tilec_dtype tir_as_dtype(Reader *reader, Item item);
TirExpr *tir_as_region(Reader *reader, Item item);
Items tir_as_list(Reader *reader, Item item); /* anything else is a list of one */
void tir_add_attributes(Reader *reader, TirAttributes *attributes, Item dict);

/* The item as TVMScript. */
const char *tir_item_text(Reader *reader, Item item);

#endif
