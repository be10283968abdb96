#include "syntax/parser.h"

#include "syntax/unicode.h"

Span token_span(const Parser *parser, const Token *token)
{
    return (Span){parser->source, token->begin, token->end};
}

noreturn void fail_expecting(const Parser *parser, const char *what)
{
    enum { MAX_QUOTED_BYTES = 40 };
    const Token *next = parser->next;
    Span span = token_span(parser, next);
    int length = (int)(next->end - next->begin);
    if (next->kind == TOKEN_INDENT)
        FAIL_SYNTAX(parser, span, "unexpected indentation");
    if (length == 0 || length > MAX_QUOTED_BYTES || next->kind == TOKEN_STRING)
        FAIL_SYNTAX(parser, span, "expected %s", what);
    FAIL_SYNTAX(parser, span, "expected %s, not '%.*s'", what, length, parser->source->text + next->begin);
}

void expect(Parser *parser, TokenKind kind)
{
    if (!take_if(parser, kind))
        fail_expecting(parser, string_printf(parser->context, "'%s'", token_text(kind)));
}

const char *expect_name(Parser *parser)
{
    if (!next_is(parser, TOKEN_NAME))
        fail_expecting(parser, "a name");
    const Token *token = take(parser);
    return name_normalize(parser->context, parser->source->text + token->begin, token->end - token->begin);
}

Node *node_start(Parser *parser, NodeKind kind, const Token *first)
{
    Node *node = NEW(parser->context, Node);
    node->kind = kind;
    node->span = token_span(parser, first);
    return node;
}

static void rise_above(const Node *child, void *height)
{
    if (child->height >= *(uint16_t *)height)
        *(uint16_t *)height = child->height + 1;
}

const Node *node_finish(Parser *parser, Node *node)
{
    if (parser->last_end > node->span.begin)
        node->span.end = parser->last_end;
    node->height = 1;
    node_visit_children(node, rise_above, &node->height);
    if (node->height > MAX_TREE_HEIGHT)
        fail_at(parser->context, TILEC_ERROR_RESOURCES, node->span,
                "this chain is too long: the limit is %d operations or branches; split it", MAX_TREE_HEIGHT);
    return node;
}

void append_node(Parser *parser, NodeList *list, const Node *node)
{
    LIST_PUSH(parser->context, list, node);
}

void nesting_enter(Parser *parser)
{
    if (++parser->nesting > MAX_SYNTAX_NESTING)
        fail_for_nesting(parser->context, token_span(parser, parser->next));
}

void nesting_leave(Parser *parser)
{
    parser->nesting--;
}
