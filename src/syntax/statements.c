/* Statements, and the parser's entry points. */
#include "base/text.h"
#include "syntax/parser.h"

#include <string.h>

static void parse_statement(Parser *parser, NodeList *list);

/* For `match`, `case` and `type`, which are keywords only in their places. */
static bool next_is_word(const Parser *parser, const char *word)
{
    const Token *token = parser->next;
    return token->kind == TOKEN_NAME && token->end - token->begin == strlen(word) &&
           memcmp(parser->source->text + token->begin, word, strlen(word)) == 0;
}

static NodeList parse_type_parameters(Parser *parser)
{
    return take_if(parser, TOKEN_LEFT_BRACKET) ? parse_parameters(parser, TOKEN_RIGHT_BRACKET)
                                               : (NodeList){0};
}

/* ---- Simple statements. Each function fills in a node that has been started. ---- */

static const char *parse_dotted_name(Parser *parser)
{
    Text name = {.context = parser->context};
    text_append(&name, expect_name(parser));
    while (take_if(parser, TOKEN_DOT))
        text_printf(&name, ".%s", expect_name(parser));
    return text_string(&name);
}

static void parse_aliases(Parser *parser, Node *import)
{
    bool is_from = import->kind == NODE_IMPORT_FROM;
    bool is_enclosed = is_from && take_if(parser, TOKEN_LEFT_PARENTHESIS);
    do {
        Node *node = node_start(parser, NODE_ALIAS, parser->next);
        node->alias.name = is_from ? expect_name(parser) : parse_dotted_name(parser);
        if (take_if(parser, TOKEN_AS))
            node->alias.as_name = expect_name(parser);
        append_node(parser, &import->import.aliases, node_finish(parser, node));
    } while (take_if(parser, TOKEN_COMMA) && !next_is(parser, TOKEN_RIGHT_PARENTHESIS));
    if (is_enclosed)
        expect(parser, TOKEN_RIGHT_PARENTHESIS);
}

static void parse_import_from(Parser *parser, Node *node)
{
    Text module = {.context = parser->context};
    while (next_is(parser, TOKEN_DOT) || next_is(parser, TOKEN_ELLIPSIS))
        text_append(&module, token_text(take(parser)->kind));
    if (module.length == 0 || !next_is(parser, TOKEN_IMPORT))
        text_append(&module, parse_dotted_name(parser));
    node->import.module = text_string(&module);
    expect(parser, TOKEN_IMPORT);
    if (next_is(parser, TOKEN_STAR)) {
        Node *everything = node_start(parser, NODE_ALIAS, take(parser));
        everything->alias.name = "*";
        append_node(parser, &node->import.aliases, node_finish(parser, everything));
    } else {
        parse_aliases(parser, node);
    }
}

static void parse_return(Parser *parser, Node *node)
{
    if (starts_expression(parser->next->kind))
        node->value = parse_values(parser);
}

static void parse_assert(Parser *parser, Node *node)
{
    node->assertion.condition = parse_single(parser);
    if (take_if(parser, TOKEN_COMMA))
        node->assertion.message = parse_single(parser);
}

static void parse_raise(Parser *parser, Node *node)
{
    if (!starts_expression(parser->next->kind))
        return;
    node->raise.exception = parse_single(parser);
    if (take_if(parser, TOKEN_FROM))
        node->raise.cause = parse_single(parser);
}

static void parse_delete(Parser *parser, Node *node)
{
    do
        append_node(parser, &node->items, parse_target(parser));
    while (take_if(parser, TOKEN_COMMA) && starts_expression(parser->next->kind));
}

static void parse_declared_names(Parser *parser, Node *node)
{
    do {
        Node *name = node_start(parser, NODE_NAME, parser->next);
        name->name = expect_name(parser);
        append_node(parser, &node->items, node_finish(parser, name));
    } while (take_if(parser, TOKEN_COMMA));
}

static void parse_type_alias(Parser *parser, Node *node)
{
    node->function.name = expect_name(parser);
    node->function.type_parameters = parse_type_parameters(parser);
    expect(parser, TOKEN_ASSIGN);
    node->function.body = parse_returned(parser);
}

static void check_single_target(Parser *parser, const Node *target)
{
    check_target(parser, target);
    if (target->kind == NODE_TUPLE || target->kind == NODE_LIST || target->kind == NODE_STARRED)
        FAIL_SYNTAX(parser, target->span, "this kind of assignment takes one target, not %s",
                    node_description(target));
}

static Operator augmented_operator(const Parser *parser, const Token *token)
{
    size_t length = token->end - token->begin - 1;
    Operator op = 0;
    while (strlen(operator_text(op)) != length ||
           memcmp(operator_text(op), parser->source->text + token->begin, length) != 0)
        op++;
    return op;
}

/* An expression, or an assignment of any kind. */
static void parse_assignment(Parser *parser, Node *node)
{
    const Node *value = parse_values(parser);
    if (next_is(parser, TOKEN_AUGMENTED)) {
        check_single_target(parser, value);
        node->kind = NODE_AUGMENTED_ASSIGN;
        node->binary.op = augmented_operator(parser, take(parser));
        node->binary.left = value;
        node->binary.right = parse_values(parser);
    } else if (take_if(parser, TOKEN_COLON)) {
        check_single_target(parser, value);
        node->kind = NODE_ANNOTATED_ASSIGN;
        append_node(parser, &node->assign.targets, value);
        node->assign.annotation = parse_single(parser);
        if (take_if(parser, TOKEN_ASSIGN))
            node->assign.value = parse_values(parser);
    } else if (next_is(parser, TOKEN_ASSIGN)) {
        node->kind = NODE_ASSIGN;
        for (; take_if(parser, TOKEN_ASSIGN); value = parse_values(parser)) {
            check_target(parser, value);
            append_node(parser, &node->assign.targets, value);
        }
        node->assign.value = value;
    } else {
        node->value = value;
    }
}

static const struct {
    NodeKind kind; /* 0, which is no statement's kind, for a token that is no statement's keyword */
    void (*parse_rest)(Parser *, Node *);
} simple_statements[TOKEN_KIND_COUNT] = {
    [TOKEN_PASS] = {NODE_PASS},
    [TOKEN_BREAK] = {NODE_BREAK},
    [TOKEN_CONTINUE] = {NODE_CONTINUE},
    [TOKEN_RETURN] = {NODE_RETURN, parse_return},
    [TOKEN_ASSERT] = {NODE_ASSERT, parse_assert},
    [TOKEN_RAISE] = {NODE_RAISE, parse_raise},
    [TOKEN_DEL] = {NODE_DELETE, parse_delete},
    [TOKEN_GLOBAL] = {NODE_GLOBAL, parse_declared_names},
    [TOKEN_NONLOCAL] = {NODE_NONLOCAL, parse_declared_names},
    [TOKEN_IMPORT] = {NODE_IMPORT, parse_aliases},
    [TOKEN_FROM] = {NODE_IMPORT_FROM, parse_import_from},
};

static const Node *parse_simple_statement(Parser *parser)
{
    TokenKind keyword = parser->next->kind;
    Node *node;
    if (simple_statements[keyword].kind != 0) {
        node = node_start(parser, simple_statements[keyword].kind, take(parser));
        if (simple_statements[keyword].parse_rest != NULL)
            simple_statements[keyword].parse_rest(parser, node);
    } else if (next_is_word(parser, "type") && parser->next[1].kind == TOKEN_NAME) {
        node = node_start(parser, NODE_TYPE_ALIAS, take(parser));
        parse_type_alias(parser, node);
    } else {
        node = node_start(parser, NODE_EXPRESSION, parser->next);
        parse_assignment(parser, node);
    }
    return node_finish(parser, node);
}

static void expect_newline(Parser *parser)
{
    if (!take_if(parser, TOKEN_NEWLINE))
        fail_expecting(parser, "the end of the line");
}

static void parse_simple_line(Parser *parser, NodeList *list)
{
    do
        append_node(parser, list, parse_simple_statement(parser));
    while (take_if(parser, TOKEN_SEMICOLON) && !next_is(parser, TOKEN_NEWLINE));
    expect_newline(parser);
}

/* ---- Compound statements ---- */

/* From the colon to the end of the block. */
static NodeList parse_block_of(Parser *parser, void (*parse_one)(Parser *, NodeList *))
{
    NodeList list = {0};
    expect(parser, TOKEN_COLON);
    if (!take_if(parser, TOKEN_NEWLINE)) {
        parse_simple_line(parser, &list);
        return list;
    }
    if (!take_if(parser, TOKEN_INDENT))
        fail_expecting(parser, "an indented block");
    nesting_enter(parser);
    while (!take_if(parser, TOKEN_DEDENT))
        parse_one(parser, &list);
    nesting_leave(parser);
    return list;
}

static NodeList parse_block(Parser *parser)
{
    return parse_block_of(parser, parse_statement);
}

static NodeList parse_optional_block(Parser *parser, TokenKind keyword)
{
    return take_if(parser, keyword) ? parse_block(parser) : (NodeList){0};
}

static Node *parse_branch(Parser *parser, NodeKind kind)
{
    Node *node = node_start(parser, kind, take(parser));
    node->branch.condition = parse_named(parser);
    node->branch.body = parse_block(parser);
    return node;
}

/* A chain of `elif` nests in the tree, but not on the stack. */
static const Node *parse_if(Parser *parser)
{
    LIST(Node *) chain = {0};
    do {
        Node *node = parse_branch(parser, NODE_IF);
        LIST_PUSH(parser->context, &chain, node);
    } while (next_is(parser, TOKEN_ELIF));
    chain.items[chain.count - 1]->branch.otherwise = parse_optional_block(parser, TOKEN_ELSE);
    for (int i = chain.count - 1; i > 0; i--)
        append_node(parser, &chain.items[i - 1]->branch.otherwise, node_finish(parser, chain.items[i]));
    return node_finish(parser, chain.items[0]);
}

static const Node *parse_while(Parser *parser)
{
    Node *node = parse_branch(parser, NODE_WHILE);
    node->branch.otherwise = parse_optional_block(parser, TOKEN_ELSE);
    return node_finish(parser, node);
}

/* Takes a keyword that may have `async` before it. */
static Node *start_maybe_async(Parser *parser, NodeKind kind, TokenKind keyword)
{
    Node *node = node_start(parser, kind, parser->next);
    node->is_async = take_if(parser, TOKEN_ASYNC);
    expect(parser, keyword);
    return node;
}

static const Node *parse_for(Parser *parser)
{
    Node *node = start_maybe_async(parser, NODE_FOR, TOKEN_FOR);
    node->loop.target = parse_targets(parser);
    expect(parser, TOKEN_IN);
    node->loop.iterable = parse_values(parser);
    node->loop.body = parse_block(parser);
    node->loop.otherwise = parse_optional_block(parser, TOKEN_ELSE);
    return node_finish(parser, node);
}

/* After `with`: whether parentheses enclose all the items, rather than begin the first one. */
static bool encloses_items(const Token *token)
{
    if (token->kind != TOKEN_LEFT_PARENTHESIS || token[1].kind == TOKEN_RIGHT_PARENTHESIS)
        return false;
    int depth = 0;
    do {
        TokenKind kind = token->kind;
        depth += kind == TOKEN_LEFT_PARENTHESIS || kind == TOKEN_LEFT_BRACKET || kind == TOKEN_LEFT_BRACE;
        depth -= kind == TOKEN_RIGHT_PARENTHESIS || kind == TOKEN_RIGHT_BRACKET || kind == TOKEN_RIGHT_BRACE;
        bool unpacks =
            kind == TOKEN_STAR && (token[-1].kind == TOKEN_COMMA || token[-1].kind == TOKEN_LEFT_PARENTHESIS);
        if (depth == 1 && (kind == TOKEN_FOR || kind == TOKEN_YIELD || kind == TOKEN_WALRUS || unpacks))
            return false;
        token++;
    } while (depth > 0);
    return token->kind == TOKEN_COLON;
}

static const Node *parse_with(Parser *parser)
{
    Node *node = start_maybe_async(parser, NODE_WITH, TOKEN_WITH);
    bool is_enclosed = encloses_items(parser->next) && take_if(parser, TOKEN_LEFT_PARENTHESIS);
    do {
        Node *item = node_start(parser, NODE_AS, parser->next);
        item->as.value = parse_single(parser);
        if (take_if(parser, TOKEN_AS))
            item->as.target = parse_target(parser);
        append_node(parser, &node->with.items, node_finish(parser, item));
    } while (take_if(parser, TOKEN_COMMA) && !next_is(parser, TOKEN_RIGHT_PARENTHESIS));
    if (is_enclosed)
        expect(parser, TOKEN_RIGHT_PARENTHESIS);
    node->with.body = parse_block(parser);
    return node_finish(parser, node);
}

static const Node *parse_handler(Parser *parser)
{
    Node *node = node_start(parser, NODE_HANDLER, take(parser));
    node->handler.is_star = take_if(parser, TOKEN_STAR);
    if (node->handler.is_star || !next_is(parser, TOKEN_COLON))
        node->handler.type = parse_single(parser);
    if (take_if(parser, TOKEN_AS))
        node->handler.name = expect_name(parser);
    node->handler.body = parse_block(parser);
    return node_finish(parser, node);
}

static const Node *parse_try(Parser *parser)
{
    Node *node = node_start(parser, NODE_TRY, take(parser));
    node->try.body = parse_block(parser);
    while (next_is(parser, TOKEN_EXCEPT))
        append_node(parser, &node->try.handlers, parse_handler(parser));
    if (node->try.handlers.count > 0)
        node->try.otherwise = parse_optional_block(parser, TOKEN_ELSE);
    else if (!next_is(parser, TOKEN_FINALLY))
        fail_expecting(parser, "'except' or 'finally'");
    node->try.finally = parse_optional_block(parser, TOKEN_FINALLY);
    return node_finish(parser, node);
}

static void parse_case(Parser *parser, NodeList *cases)
{
    if (!next_is_word(parser, "case"))
        fail_expecting(parser, "'case'");
    Node *node = node_start(parser, NODE_CASE, take(parser));
    parser->in_pattern = true;
    node->match_case.pattern = parse_values(parser);
    parser->in_pattern = false;
    if (take_if(parser, TOKEN_IF))
        node->match_case.guard = parse_named(parser);
    node->match_case.body = parse_block(parser);
    append_node(parser, cases, node_finish(parser, node));
}

/* No other line that begins with a name ends with a colon. */
static bool starts_match(const Parser *parser)
{
    if (!next_is_word(parser, "match"))
        return false;
    const Token *token = parser->next;
    while (token[1].kind != TOKEN_NEWLINE)
        token++;
    return token->kind == TOKEN_COLON;
}

static const Node *parse_match(Parser *parser)
{
    Node *node = node_start(parser, NODE_MATCH, take(parser));
    node->match.subject = parse_values(parser);
    node->match.cases = parse_block_of(parser, parse_case);
    return node_finish(parser, node);
}

static const Node *parse_function(Parser *parser, NodeList decorators)
{
    Node *node = start_maybe_async(parser, NODE_FUNCTION, TOKEN_DEF);
    node->function.decorators = decorators;
    node->function.name = expect_name(parser);
    node->function.type_parameters = parse_type_parameters(parser);
    expect(parser, TOKEN_LEFT_PARENTHESIS);
    node->function.parameters = parse_parameters(parser, TOKEN_RIGHT_PARENTHESIS);
    if (take_if(parser, TOKEN_ARROW))
        node->function.returns = parse_single(parser);
    node->function.body = parse_block(parser);
    return node_finish(parser, node);
}

static const Node *parse_class(Parser *parser, NodeList decorators)
{
    Node *node = node_start(parser, NODE_CLASS, take(parser));
    node->class.decorators = decorators;
    node->class.name = expect_name(parser);
    node->class.type_parameters = parse_type_parameters(parser);
    if (take_if(parser, TOKEN_LEFT_PARENTHESIS))
        parse_arguments(parser, &node->class.bases, &node->class.keywords);
    node->class.body = parse_block(parser);
    return node_finish(parser, node);
}

static const Node *parse_definition(Parser *parser)
{
    NodeList decorators = {0};
    while (take_if(parser, TOKEN_AT)) {
        append_node(parser, &decorators, parse_named(parser));
        expect_newline(parser);
    }
    return next_is(parser, TOKEN_CLASS) ? parse_class(parser, decorators)
                                        : parse_function(parser, decorators);
}

static void parse_statement(Parser *parser, NodeList *list)
{
    static const Node *(*const compound_statements[TOKEN_KIND_COUNT])(Parser *) = {
        [TOKEN_IF] = parse_if,          [TOKEN_WHILE] = parse_while,      [TOKEN_FOR] = parse_for,
        [TOKEN_WITH] = parse_with,      [TOKEN_TRY] = parse_try,          [TOKEN_AT] = parse_definition,
        [TOKEN_DEF] = parse_definition, [TOKEN_CLASS] = parse_definition,
    };
    TokenKind keyword = parser->next[next_is(parser, TOKEN_ASYNC)].kind;
    if (compound_statements[keyword] != NULL) {
        if (next_is(parser, TOKEN_ASYNC) && keyword != TOKEN_DEF && keyword != TOKEN_FOR &&
            keyword != TOKEN_WITH)
            fail_expecting(parser, "a statement");
        append_node(parser, list, compound_statements[keyword](parser));
    } else if (starts_match(parser)) {
        append_node(parser, list, parse_match(parser));
    } else {
        parse_simple_line(parser, list);
    }
}

const Node *parse_module(Context *context, const Source *source)
{
    Parser parser = {.context = context, .source = source, .next = tokenize(context, source)};
    Node *module = node_start(&parser, NODE_MODULE, parser.next);
    while (!next_is(&parser, TOKEN_END))
        parse_statement(&parser, &module->items);
    return node_finish(&parser, module);
}

const Node *parse_expression(Context *context, const Source *source)
{
    Parser parser = {.context = context, .source = source, .next = tokenize(context, source)};
    const Node *node = parse_values(&parser);
    if (!take_if(&parser, TOKEN_NEWLINE) || !next_is(&parser, TOKEN_END))
        fail_expecting(&parser, "the end of the expression");
    return node;
}
