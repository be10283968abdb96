/* Python's grammar, as of 3.13, and the tree that it is parsed into.
 *
 * The tree has the shape of the one in Python's `ast` module, with three differences: `a and b and c` is two
 * binary nodes, parameters carry their own defaults, and the patterns of `match` are ordinary expressions.
 * Nothing here judges meaning: a construct is refused only when evaluation reaches it. */
#ifndef TILEC_SYNTAX_SYNTAX_H
#define TILEC_SYNTAX_SYNTAX_H

#include "base/context.h"
#include "base/list.h"

enum {
    MAX_SOURCE_BYTES = 4 << 20,
    MAX_SYNTAX_NESTING = 100, /* brackets, blocks and prefix operators inside one another */
    MAX_TREE_HEIGHT = 1000,   /* counts chains too, such as a + b + c and `elif` after `elif` */
};

/* Kind, the member of the union in `Node` that it uses, and what a message calls it. */
#define SYNTAX_NODES(X)                                                                         \
    /* Expressions */                                                                           \
    X(NAME, name, "a name")                                                                     \
    X(INTEGER, integer, "a number")                                                             \
    X(FLOAT, real, "a number")                                                                  \
    X(IMAGINARY, real, "an imaginary number")                                                   \
    X(STRING, string, "a string")                                                               \
    X(BYTES, string, "a bytes literal")                                                         \
    X(TRUE, none, "'True'")                                                                     \
    X(FALSE, none, "'False'")                                                                   \
    X(NONE, none, "'None'")                                                                     \
    X(ELLIPSIS, none, "'...'")                                                                  \
    X(FSTRING, items, "an f-string") /* of STRING and FORMATTED */                              \
    X(FORMATTED, formatted, "an f-string's field")                                              \
    X(TUPLE, items, "a tuple")                                                                  \
    X(LIST, items, "a list")                                                                    \
    X(SET, items, "a set")                                                                      \
    X(DICT, items, "a dictionary") /* of PAIR */                                                \
    X(LIST_COMPREHENSION, comprehension, "a list comprehension")                                \
    X(SET_COMPREHENSION, comprehension, "a set comprehension")                                  \
    X(DICT_COMPREHENSION, comprehension, "a dictionary comprehension")                          \
    X(GENERATOR, comprehension, "a generator expression")                                       \
    X(UNARY, unary, "an operation")                                                             \
    X(BINARY, binary, "an operation")                                                           \
    X(LOGICAL, binary, "an operation") /* `and`, `or` */                                        \
    X(COMPARE, compare, "a comparison")                                                         \
    X(CONDITIONAL, conditional, "a conditional expression")                                     \
    X(NAMED, assign, "':='")                                                                    \
    X(LAMBDA, function, "'lambda'") /* its body is one RETURN */                                \
    X(CALL, call, "a call")                                                                     \
    X(ATTRIBUTE, attribute, "an attribute")                                                     \
    X(SUBSCRIPT, subscript, "a subscript")                                                      \
    X(SLICE, slice, "a slice")                                                                  \
    X(STARRED, value, "a starred expression")                                                   \
    X(AWAIT, value, "'await'")                                                                  \
    X(YIELD, value, "'yield'")                                                                  \
    X(YIELD_FROM, value, "'yield from'")                                                        \
    /* Statements */                                                                            \
    X(EXPRESSION, value, "an expression")                                                       \
    X(ASSIGN, assign, "an assignment")                                                          \
    X(ANNOTATED_ASSIGN, assign, "an annotated assignment")                                      \
    X(AUGMENTED_ASSIGN, binary, "an augmented assignment")                                      \
    X(RETURN, value, "'return'")                                                                \
    X(PASS, none, "'pass'")                                                                     \
    X(BREAK, none, "'break'")                                                                   \
    X(CONTINUE, none, "'continue'")                                                             \
    X(IF, branch, "'if'") /* `elif` is an IF alone in `otherwise` */                            \
    X(WHILE, branch, "'while'")                                                                 \
    X(FOR, loop, "'for'")                                                                       \
    X(WITH, with, "'with'")                                                                     \
    X(ASSERT, assertion, "'assert'")                                                            \
    X(FUNCTION, function, "'def'")                                                              \
    X(CLASS, class, "'class'")                                                                  \
    X(IMPORT, import, "'import'")                                                               \
    X(IMPORT_FROM, import, "'import'")                                                          \
    X(DELETE, items, "'del'")                                                                   \
    X(GLOBAL, items, "'global'") /* of NAME */                                                  \
    X(NONLOCAL, items, "'nonlocal'")                                                            \
    X(RAISE, raise, "'raise'")                                                                  \
    X(TRY, try, "'try'")                                                                        \
    X(MATCH, match, "'match'")                                                                  \
    X(TYPE_ALIAS, function, "'type'") /* its body is one RETURN */                              \
    /* Parts of the above */                                                                    \
    X(MODULE, items, "a module")                                                                \
    X(PAIR, pair, "a dictionary's item")                                                        \
    X(KEYWORD, keyword, "a keyword argument")                                                   \
    X(COMPARISON, unary, "a comparison") /* one link of a COMPARE */                            \
    X(FOR_CLAUSE, clause, "'for'")                                                              \
    X(PARAMETER, parameter, "a parameter") /* of a function, or a type */                       \
    X(AS, as, "'as'")                      /* an item of WITH, or a pattern that gets a name */ \
    X(ALIAS, alias, "an imported name")                                                         \
    X(HANDLER, handler, "'except'")                                                             \
    X(CASE, match_case, "'case'")

#define AS_NODE_KIND(kind, ...) NODE_##kind,
typedef enum NodeKind { SYNTAX_NODES(AS_NODE_KIND) NODE_KIND_COUNT } NodeKind;

/* Operator, its text, and the stem of its special method: "add" for __add__, __radd__ and __iadd__. */
#define SYNTAX_OPERATORS(X)           \
    X(ADD, "+", "add")                \
    X(SUBTRACT, "-", "sub")           \
    X(MULTIPLY, "*", "mul")           \
    X(MATRIX_MULTIPLY, "@", "matmul") \
    X(DIVIDE, "/", "truediv")         \
    X(FLOOR_DIVIDE, "//", "floordiv") \
    X(MODULO, "%", "mod")             \
    X(POWER, "**", "pow")             \
    X(SHIFT_LEFT, "<<", "lshift")     \
    X(SHIFT_RIGHT, ">>", "rshift")    \
    X(BIT_AND, "&", "and")            \
    X(BIT_OR, "|", "or")              \
    X(BIT_XOR, "^", "xor")            \
    X(EQUAL, "==", "eq")              \
    X(NOT_EQUAL, "!=", "ne")          \
    X(LESS, "<", "lt")                \
    X(LESS_EQUAL, "<=", "le")         \
    X(GREATER, ">", "gt")             \
    X(GREATER_EQUAL, ">=", "ge")      \
    X(IS, "is", NULL)                 \
    X(IS_NOT, "is not", NULL)         \
    X(IN, "in", NULL)                 \
    X(NOT_IN, "not in", NULL)         \
    X(AND, "and", NULL)               \
    X(OR, "or", NULL)                 \
    X(NOT, "not", NULL)               \
    X(NEGATE, "-", "neg")             \
    X(PLUS, "+", "pos")               \
    X(INVERT, "~", "invert")

#define AS_OPERATOR(id, ...) OPERATOR_##id,
typedef enum Operator { SYNTAX_OPERATORS(AS_OPERATOR) OPERATOR_COUNT } Operator;

typedef enum ParameterKind {
    PARAMETER_POSITIONAL_ONLY,
    PARAMETER_ORDINARY,
    PARAMETER_STAR, /* *args */
    PARAMETER_KEYWORD_ONLY,
    PARAMETER_DOUBLE_STAR, /* **kwargs */
} ParameterKind;

typedef struct Node Node;
typedef LIST(const Node *) NodeList;

/* A child that the source leaves out is NULL. Text is UTF-8 with a NUL after it. */
struct Node {
    NodeKind kind;
    uint16_t height; /* 1 for a leaf */
    bool is_async;   /* FUNCTION, FOR, WITH, FOR_CLAUSE */
    Span span;       /* as in `ast`: without enclosing parentheses, and a definition without its decorators */
    union {
        const char *name;
        double real;
        const Node *value;
        NodeList items;
        struct {
            __int128 value;    /* never negative: -1 is a UNARY */
            bool is_too_large; /* for `value`, which is then 0 */
        } integer;
        struct {
            const char *bytes;
            size_t length;
        } string;
        struct {
            const Node *value, *format; /* the format is an FSTRING */
            char conversion;            /* 'r', 's', 'a' or 0 */
        } formatted;
        struct {
            const Node *element; /* a PAIR for a dictionary */
            NodeList clauses;
        } comprehension;
        struct {
            const Node *target, *iterable;
            NodeList conditions;
        } clause;
        struct {
            const Node *key, *value; /* no key for `**value` */
        } pair;
        struct {
            Operator op;
            const Node *operand;
        } unary;
        struct {
            Operator op;
            const Node *left, *right;
        } binary;
        struct {
            const Node *first;
            NodeList links; /* of COMPARISON */
        } compare;
        struct {
            const Node *condition, *then, *otherwise;
        } conditional;
        struct {
            const Node *callee;
            NodeList arguments, keywords;
        } call;
        struct {
            const char *name; /* NULL for `**value` */
            const Node *value;
        } keyword;
        struct {
            const Node *object;
            const char *name;
        } attribute;
        struct {
            const Node *object, *index; /* several indices are a TUPLE */
        } subscript;
        struct {
            const Node *start, *stop, *step;
        } slice;
        struct {
            NodeList targets; /* several only for `a = b = value` */
            const Node *annotation, *value;
        } assign;
        struct {
            const Node *condition;
            NodeList body, otherwise;
        } branch;
        struct {
            const Node *target, *iterable;
            NodeList body, otherwise;
        } loop;
        struct {
            NodeList items, body;
        } with;
        struct {
            const Node *value, *target;
        } as;
        struct {
            const Node *condition, *message;
        } assertion;
        struct {
            const char *name;
            NodeList decorators, type_parameters, parameters, body;
            const Node *returns;
        } function;
        struct {
            const char *name;
            ParameterKind kind;
            const Node *annotation, *default_value;
        } parameter;
        struct {
            const char *name;
            NodeList decorators, type_parameters, bases, keywords, body;
        } class;
        struct {
            const char *module; /* of IMPORT_FROM, with its leading dots */
            NodeList aliases;
        } import;
        struct {
            const char *name, *as_name; /* the name may be dotted, or "*" */
        } alias;
        struct {
            const Node *exception, *cause;
        } raise;
        struct {
            NodeList body, handlers, otherwise, finally;
        } try;
        struct {
            const Node *type;
            const char *name;
            bool is_star;
            NodeList body;
        } handler;
        struct {
            const Node *subject;
            NodeList cases;
        } match;
        struct {
            const Node *pattern, *guard;
            NodeList body;
        } match_case;
    };
};

/* Makes a source of a file's bytes, as its byte-order mark or encoding line says. Copies path and bytes. */
const Source *source_decode(Context *context, const char *path, const void *bytes, size_t length);

/* Returns a MODULE. The first statement may be indented, as a nested function's source is; the module then
 * ends before the first statement that is indented less. The source must outlive the tree. */
const Node *parse_module(Context *context, const Source *source);

/* Parses a source that is one expression, such as an annotation in quotes. */
const Node *parse_expression(Context *context, const Source *source);

/* Calls `visit` on each node directly below `node`. */
void node_visit_children(const Node *node, void (*visit)(const Node *child, void *argument), void *argument);

/* What a message calls the construct: "a list comprehension", "'try'". */
const char *node_description(const Node *node);

/* The node's text, as written. */
const char *node_text(Context *context, const Node *node);

const char *operator_text(Operator op);

/* NULL for an operator that has no special method. */
const char *operator_method_stem(Operator op);

#endif
