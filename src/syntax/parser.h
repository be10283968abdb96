/* What the parser's files share. It descends recursively and never backtracks: where the grammar is
 * ambiguous at first, it looks ahead in the tokens. */
#ifndef TILEC_SYNTAX_PARSER_H
#define TILEC_SYNTAX_PARSER_H

#include "syntax/tokens.h"

typedef struct Parser {
    Context *context;
    const Source *source;
    const Token *next;
    uint32_t last_end; /* of the last token taken that has any text */
    int nesting;
    bool in_pattern; /* of a `case`, where `as` may follow an item, and `if` never belongs to it */
} Parser;

/* ---- parser.c: taking tokens and making nodes ---- */

static inline bool next_is(const Parser *parser, TokenKind kind)
{
    return parser->next->kind == kind;
}

static inline const Token *take(Parser *parser)
{
    if (parser->next->end > parser->next->begin)
        parser->last_end = parser->next->end;
    return parser->next++;
}

static inline bool take_if(Parser *parser, TokenKind kind)
{
    return next_is(parser, kind) && take(parser) != NULL;
}

/* Takes a keyword or a symbol, or fails. */
void expect(Parser *parser, TokenKind kind);
const char *expect_name(Parser *parser);
noreturn void fail_expecting(const Parser *parser, const char *what);

#define FAIL_SYNTAX(parser, span, ...) fail_at((parser)->context, TILEC_ERROR_SYNTAX, span, __VA_ARGS__)

Span token_span(const Parser *parser, const Token *token);

/* A node is started at its first token, filled in, and finished once its last token has been taken. */
Node *node_start(Parser *parser, NodeKind kind, const Token *first);
const Node *node_finish(Parser *parser, Node *node);
void append_node(Parser *parser, NodeList *list, const Node *node);

/* Every cycle of calls passes through a pair of these, which bounds the stack. */
void nesting_enter(Parser *parser);
void nesting_leave(Parser *parser);

/* ---- literals.c ---- */

const Node *parse_number(Parser *parser);

/* Adjacent string literals and f-strings, joined. */
const Node *parse_strings(Parser *parser);

/* ---- expressions.c ---- */

bool starts_expression(TokenKind kind);

/* One expression; the same, or `name := value`; either of those, or `*value`. */
const Node *parse_single(Parser *parser);
const Node *parse_named(Parser *parser);
const Node *parse_item(Parser *parser);

/* Items between commas, which are a tuple if there is a comma; or a `yield`. */
const Node *parse_values(Parser *parser);

/* What `for` or `as` binds; and the same between commas, which stops before `in`. */
const Node *parse_target(Parser *parser);
const Node *parse_targets(Parser *parser);
void check_target(Parser *parser, const Node *target);

/* These two take the token that closes the list, but not the one that opens it. */
void parse_arguments(Parser *parser, NodeList *arguments, NodeList *keywords);
NodeList parse_parameters(Parser *parser, TokenKind closer);

/* One expression, as a body that returns it. */
NodeList parse_returned(Parser *parser);

#endif
