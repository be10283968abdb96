/* Expressions, by precedence climbing. */
#include "syntax/parser.h"

typedef enum Precedence {
    PRECEDENCE_NONE,
    PRECEDENCE_OR,
    PRECEDENCE_AND,
    PRECEDENCE_NOT,
    PRECEDENCE_COMPARISON,
    PRECEDENCE_BIT_OR,
    PRECEDENCE_BIT_XOR,
    PRECEDENCE_BIT_AND,
    PRECEDENCE_SHIFT,
    PRECEDENCE_SUM,
    PRECEDENCE_PRODUCT,
    PRECEDENCE_SIGN,
    PRECEDENCE_POWER,
    PRECEDENCE_AWAIT,
} Precedence;

typedef struct Binding {
    Precedence precedence;
    Operator op;
} Binding;

static const Binding infixes[TOKEN_KIND_COUNT] = {
    [TOKEN_OR] = {PRECEDENCE_OR, OPERATOR_OR},
    [TOKEN_AND] = {PRECEDENCE_AND, OPERATOR_AND},
    [TOKEN_EQUAL] = {PRECEDENCE_COMPARISON, OPERATOR_EQUAL},
    [TOKEN_NOT_EQUAL] = {PRECEDENCE_COMPARISON, OPERATOR_NOT_EQUAL},
    [TOKEN_LESS] = {PRECEDENCE_COMPARISON, OPERATOR_LESS},
    [TOKEN_LESS_EQUAL] = {PRECEDENCE_COMPARISON, OPERATOR_LESS_EQUAL},
    [TOKEN_GREATER] = {PRECEDENCE_COMPARISON, OPERATOR_GREATER},
    [TOKEN_GREATER_EQUAL] = {PRECEDENCE_COMPARISON, OPERATOR_GREATER_EQUAL},
    [TOKEN_IS] = {PRECEDENCE_COMPARISON, OPERATOR_IS},
    [TOKEN_IN] = {PRECEDENCE_COMPARISON, OPERATOR_IN},
    [TOKEN_NOT] = {PRECEDENCE_COMPARISON, OPERATOR_NOT_IN},
    [TOKEN_BAR] = {PRECEDENCE_BIT_OR, OPERATOR_BIT_OR},
    [TOKEN_CARET] = {PRECEDENCE_BIT_XOR, OPERATOR_BIT_XOR},
    [TOKEN_AMPERSAND] = {PRECEDENCE_BIT_AND, OPERATOR_BIT_AND},
    [TOKEN_SHIFT_LEFT] = {PRECEDENCE_SHIFT, OPERATOR_SHIFT_LEFT},
    [TOKEN_SHIFT_RIGHT] = {PRECEDENCE_SHIFT, OPERATOR_SHIFT_RIGHT},
    [TOKEN_PLUS] = {PRECEDENCE_SUM, OPERATOR_ADD},
    [TOKEN_MINUS] = {PRECEDENCE_SUM, OPERATOR_SUBTRACT},
    [TOKEN_STAR] = {PRECEDENCE_PRODUCT, OPERATOR_MULTIPLY},
    [TOKEN_AT] = {PRECEDENCE_PRODUCT, OPERATOR_MATRIX_MULTIPLY},
    [TOKEN_SLASH] = {PRECEDENCE_PRODUCT, OPERATOR_DIVIDE},
    [TOKEN_DOUBLE_SLASH] = {PRECEDENCE_PRODUCT, OPERATOR_FLOOR_DIVIDE},
    [TOKEN_PERCENT] = {PRECEDENCE_PRODUCT, OPERATOR_MODULO},
    [TOKEN_DOUBLE_STAR] = {PRECEDENCE_POWER, OPERATOR_POWER},
};

static const Binding prefixes[TOKEN_KIND_COUNT] = {
    [TOKEN_NOT] = {PRECEDENCE_NOT, OPERATOR_NOT},
    [TOKEN_MINUS] = {PRECEDENCE_SIGN, OPERATOR_NEGATE},
    [TOKEN_PLUS] = {PRECEDENCE_SIGN, OPERATOR_PLUS},
    [TOKEN_TILDE] = {PRECEDENCE_SIGN, OPERATOR_INVERT},
};

typedef const Node *Rule(Parser *parser);

static const Node *parse_operation(Parser *parser, Precedence weakest);

bool starts_expression(TokenKind kind)
{
    switch (kind) {
    case TOKEN_NAME:
    case TOKEN_NUMBER:
    case TOKEN_STRING:
    case TOKEN_FSTRING_START:
    case TOKEN_TRUE:
    case TOKEN_FALSE:
    case TOKEN_NONE:
    case TOKEN_ELLIPSIS:
    case TOKEN_LEFT_PARENTHESIS:
    case TOKEN_LEFT_BRACKET:
    case TOKEN_LEFT_BRACE:
    case TOKEN_LAMBDA:
    case TOKEN_AWAIT:
    case TOKEN_STAR:
        return true;
    default:
        return prefixes[kind].precedence != PRECEDENCE_NONE;
    }
}

static const Node *parse_nested(Parser *parser, Precedence weakest)
{
    nesting_enter(parser);
    const Node *node = parse_operation(parser, weakest);
    nesting_leave(parser);
    return node;
}

static const Node *parse_name(Parser *parser)
{
    Node *node = node_start(parser, NODE_NAME, parser->next);
    node->name = expect_name(parser);
    return node_finish(parser, node);
}

/* ---- Lists of items ---- */

static const Node *parse_starred(Parser *parser, Precedence weakest)
{
    Node *node = node_start(parser, NODE_STARRED, take(parser));
    node->value = parse_nested(parser, weakest);
    return node_finish(parser, node);
}

/* One item, or a tuple of them if a comma follows it. */
static const Node *parse_bare_tuple(Parser *parser, Rule *rule)
{
    const Token *first = parser->next;
    const Node *item = rule(parser);
    if (!next_is(parser, TOKEN_COMMA))
        return item;
    Node *tuple = node_start(parser, NODE_TUPLE, first);
    append_node(parser, &tuple->items, item);
    while (take_if(parser, TOKEN_COMMA) && starts_expression(parser->next->kind))
        append_node(parser, &tuple->items, rule(parser));
    return node_finish(parser, tuple);
}

/* After an item of a list in brackets: takes the comma, and says whether another item follows. */
static bool continues_before(Parser *parser, TokenKind closer)
{
    return take_if(parser, TOKEN_COMMA) && !next_is(parser, closer);
}

static bool starts_clause(const Parser *parser)
{
    return next_is(parser, TOKEN_FOR) || (next_is(parser, TOKEN_ASYNC) && parser->next[1].kind == TOKEN_FOR);
}

static const Node *parse_clause(Parser *parser)
{
    Node *node = node_start(parser, NODE_FOR_CLAUSE, parser->next);
    node->is_async = take_if(parser, TOKEN_ASYNC);
    expect(parser, TOKEN_FOR);
    node->clause.target = parse_targets(parser);
    expect(parser, TOKEN_IN);
    node->clause.iterable = parse_operation(parser, PRECEDENCE_OR);
    while (take_if(parser, TOKEN_IF))
        append_node(parser, &node->clause.conditions, parse_operation(parser, PRECEDENCE_OR));
    return node_finish(parser, node);
}

/* Parses the rest of a comprehension, up to and with its closing bracket. */
static const Node *parse_comprehension(Parser *parser, Node *node, const Node *element, TokenKind closer)
{
    if (element->kind == NODE_STARRED || (element->kind == NODE_PAIR && element->pair.key == NULL))
        FAIL_SYNTAX(parser, element->span, "a comprehension cannot unpack its element");
    node->comprehension.element = element;
    while (starts_clause(parser))
        append_node(parser, &node->comprehension.clauses, parse_clause(parser));
    expect(parser, closer);
    return node_finish(parser, node);
}

/* `key: value` or `**value`, or else the item of a set. */
static const Node *parse_entry(Parser *parser)
{
    const Token *first = parser->next;
    const Node *key = take_if(parser, TOKEN_DOUBLE_STAR) ? NULL : parse_item(parser);
    if (key != NULL && (key->kind == NODE_STARRED || !take_if(parser, TOKEN_COLON)))
        return key;
    Node *node = node_start(parser, NODE_PAIR, first);
    node->pair.key = key;
    node->pair.value = parse_single(parser);
    return node_finish(parser, node);
}

/* A tuple, list, set or dictionary, a comprehension of one, or an expression in parentheses. */
static const Node *parse_display(Parser *parser, NodeKind kind, NodeKind comprehension, TokenKind closer)
{
    const Token *opener = take(parser);
    if (take_if(parser, closer))
        return node_finish(parser, node_start(parser, kind == NODE_SET ? NODE_DICT : kind, opener));

    Rule *rule = kind == NODE_SET ? parse_entry : parse_item;
    const Node *item =
        kind == NODE_TUPLE && next_is(parser, TOKEN_YIELD) ? parse_values(parser) : rule(parser);
    if (kind == NODE_TUPLE && item->kind != NODE_STARRED && take_if(parser, closer))
        return item;
    bool has_pairs = item->kind == NODE_PAIR;
    if (starts_clause(parser)) {
        Node *node = node_start(parser, has_pairs ? NODE_DICT_COMPREHENSION : comprehension, opener);
        return parse_comprehension(parser, node, item, closer);
    }
    if (kind == NODE_TUPLE && next_is(parser, closer))
        fail_expecting(parser, "',' after a starred expression");

    Node *node = node_start(parser, has_pairs ? NODE_DICT : kind, opener);
    append_node(parser, &node->items, item);
    while (continues_before(parser, closer)) {
        item = rule(parser);
        if ((item->kind == NODE_PAIR) != has_pairs)
            FAIL_SYNTAX(parser, item->span, "either every item has a key, or none has");
        append_node(parser, &node->items, item);
    }
    expect(parser, closer);
    return node_finish(parser, node);
}

/* ---- Atoms, and what trails them ---- */

static const Node *parse_leaf(Parser *parser, NodeKind kind)
{
    return node_finish(parser, node_start(parser, kind, take(parser)));
}

static const Node *parse_atom(Parser *parser)
{
    switch (parser->next->kind) {
    case TOKEN_NAME:
        return parse_name(parser);
    case TOKEN_NUMBER:
        return parse_number(parser);
    case TOKEN_STRING:
    case TOKEN_FSTRING_START:
        return parse_strings(parser);
    case TOKEN_TRUE:
        return parse_leaf(parser, NODE_TRUE);
    case TOKEN_FALSE:
        return parse_leaf(parser, NODE_FALSE);
    case TOKEN_NONE:
        return parse_leaf(parser, NODE_NONE);
    case TOKEN_ELLIPSIS:
        return parse_leaf(parser, NODE_ELLIPSIS);
    default:
        break;
    }
    nesting_enter(parser);
    const Node *node;
    if (next_is(parser, TOKEN_LEFT_PARENTHESIS))
        node = parse_display(parser, NODE_TUPLE, NODE_GENERATOR, TOKEN_RIGHT_PARENTHESIS);
    else if (next_is(parser, TOKEN_LEFT_BRACKET))
        node = parse_display(parser, NODE_LIST, NODE_LIST_COMPREHENSION, TOKEN_RIGHT_BRACKET);
    else if (next_is(parser, TOKEN_LEFT_BRACE))
        node = parse_display(parser, NODE_SET, NODE_SET_COMPREHENSION, TOKEN_RIGHT_BRACE);
    else
        fail_expecting(parser, "an expression");
    nesting_leave(parser);
    return node;
}

static const Node *parse_keyword(Parser *parser)
{
    Node *node = node_start(parser, NODE_KEYWORD, parser->next);
    if (!take_if(parser, TOKEN_DOUBLE_STAR)) {
        node->keyword.name = expect_name(parser);
        expect(parser, TOKEN_ASSIGN);
    }
    node->keyword.value = parse_single(parser);
    return node_finish(parser, node);
}

/* In a call or a subscript, unlike a display, a star applies to any expression. */
static const Node *parse_argument(Parser *parser)
{
    if (!next_is(parser, TOKEN_STAR))
        return parse_named(parser);
    Node *node = node_start(parser, NODE_STARRED, take(parser));
    node->value = parse_single(parser);
    return node_finish(parser, node);
}

void parse_arguments(Parser *parser, NodeList *arguments, NodeList *keywords)
{
    const Token *opener = parser->next - 1;
    for (bool more = !next_is(parser, TOKEN_RIGHT_PARENTHESIS); more;
         more = continues_before(parser, TOKEN_RIGHT_PARENTHESIS)) {
        if (next_is(parser, TOKEN_DOUBLE_STAR) ||
            (next_is(parser, TOKEN_NAME) && parser->next[1].kind == TOKEN_ASSIGN)) {
            append_node(parser, keywords, parse_keyword(parser));
            continue;
        }
        const Node *argument = parse_argument(parser);
        if (keywords->count > 0 && argument->kind != NODE_STARRED)
            FAIL_SYNTAX(parser, argument->span, "a positional argument may not follow a keyword argument");
        if (arguments->count + keywords->count == 0 && starts_clause(parser)) {
            Node *node = node_start(parser, NODE_GENERATOR, opener);
            append_node(parser, arguments,
                        parse_comprehension(parser, node, argument, TOKEN_RIGHT_PARENTHESIS));
            return;
        }
        append_node(parser, arguments, argument);
    }
    if (!take_if(parser, TOKEN_RIGHT_PARENTHESIS))
        fail_expecting(parser, "',' or ')'");
}

static const Node *parse_optional(Parser *parser)
{
    return starts_expression(parser->next->kind) ? parse_single(parser) : NULL;
}

static const Node *parse_slice(Parser *parser)
{
    const Token *first = parser->next;
    const Node *start = next_is(parser, TOKEN_COLON) ? NULL : parse_argument(parser);
    if ((start != NULL && start->kind == NODE_STARRED) || !take_if(parser, TOKEN_COLON))
        return start;
    Node *node = node_start(parser, NODE_SLICE, first);
    node->slice.start = start;
    node->slice.stop = parse_optional(parser);
    if (take_if(parser, TOKEN_COLON))
        node->slice.step = parse_optional(parser);
    return node_finish(parser, node);
}

static const Node *parse_index(Parser *parser)
{
    const Token *first = parser->next;
    const Node *item = parse_slice(parser);
    if (!next_is(parser, TOKEN_COMMA) && item->kind != NODE_STARRED)
        return item;
    Node *tuple = node_start(parser, NODE_TUPLE, first);
    append_node(parser, &tuple->items, item);
    while (continues_before(parser, TOKEN_RIGHT_BRACKET))
        append_node(parser, &tuple->items, parse_slice(parser));
    return node_finish(parser, tuple);
}

/* An attribute, call or subscript of `object`, which began at `first`. */
static const Node *parse_trailer(Parser *parser, const Node *object, const Token *first)
{
    Node *node = node_start(parser, NODE_ATTRIBUTE, first);
    nesting_enter(parser);
    if (take_if(parser, TOKEN_DOT)) {
        node->attribute.object = object;
        node->attribute.name = expect_name(parser);
    } else if (take_if(parser, TOKEN_LEFT_PARENTHESIS)) {
        node->kind = NODE_CALL;
        node->call.callee = object;
        parse_arguments(parser, &node->call.arguments, &node->call.keywords);
    } else {
        expect(parser, TOKEN_LEFT_BRACKET);
        node->kind = NODE_SUBSCRIPT;
        node->subscript.object = object;
        node->subscript.index = parse_index(parser);
        expect(parser, TOKEN_RIGHT_BRACKET);
    }
    nesting_leave(parser);
    return node_finish(parser, node);
}

/* ---- Operators ---- */

static const Node *parse_operand(Parser *parser, Precedence weakest)
{
    const Token *first = parser->next;
    if (prefixes[first->kind].precedence >= weakest) {
        Node *node = node_start(parser, NODE_UNARY, take(parser));
        node->unary.op = prefixes[first->kind].op;
        node->unary.operand = parse_nested(parser, prefixes[first->kind].precedence);
        return node_finish(parser, node);
    }
    if (first->kind == TOKEN_AWAIT && weakest < PRECEDENCE_AWAIT) {
        Node *node = node_start(parser, NODE_AWAIT, take(parser));
        node->value = parse_nested(parser, PRECEDENCE_AWAIT);
        return node_finish(parser, node);
    }
    const Node *node = parse_atom(parser);
    while (next_is(parser, TOKEN_DOT) || next_is(parser, TOKEN_LEFT_PARENTHESIS) ||
           next_is(parser, TOKEN_LEFT_BRACKET))
        node = parse_trailer(parser, node, first);
    return node;
}

static const Node *parse_comparison(Parser *parser)
{
    Operator op = infixes[parser->next->kind].op;
    Node *node = node_start(parser, NODE_COMPARISON, take(parser));
    if (op == OPERATOR_NOT_IN)
        expect(parser, TOKEN_IN);
    node->unary.op = op == OPERATOR_IS && take_if(parser, TOKEN_NOT) ? OPERATOR_IS_NOT : op;
    node->unary.operand = parse_operation(parser, PRECEDENCE_BIT_OR);
    return node_finish(parser, node);
}

/* Parses operators that bind at least as tightly as `weakest`. */
static const Node *parse_operation(Parser *parser, Precedence weakest)
{
    const Token *first = parser->next;
    const Node *left = parse_operand(parser, weakest);
    for (Binding infix; (infix = infixes[parser->next->kind]).precedence >= weakest;) {
        Node *node = node_start(parser, NODE_COMPARE, first);
        if (infix.precedence == PRECEDENCE_COMPARISON) {
            node->compare.first = left;
            while (infixes[parser->next->kind].precedence == PRECEDENCE_COMPARISON)
                append_node(parser, &node->compare.links, parse_comparison(parser));
        } else {
            take(parser);
            node->kind = infix.precedence <= PRECEDENCE_AND ? NODE_LOGICAL : NODE_BINARY;
            node->binary.op = infix.op;
            node->binary.left = left;
            /* A power groups to the right, and its exponent may have a sign. */
            node->binary.right = infix.op == OPERATOR_POWER ? parse_nested(parser, PRECEDENCE_SIGN)
                                                            : parse_operation(parser, infix.precedence + 1);
        }
        left = node_finish(parser, node);
    }
    return left;
}

/* ---- Parameters ---- */

static Node *parse_parameter(Parser *parser, ParameterKind kind, bool may_be_annotated)
{
    Node *node = node_start(parser, NODE_PARAMETER, parser->next);
    node->parameter.kind = kind;
    node->parameter.name = expect_name(parser);
    if (may_be_annotated && take_if(parser, TOKEN_COLON))
        node->parameter.annotation = kind == PARAMETER_STAR ? parse_item(parser) : parse_single(parser);
    uint32_t end = parser->last_end;
    if (take_if(parser, TOKEN_ASSIGN))
        node->parameter.default_value = parse_item(parser);
    node_finish(parser, node);
    node->span.end = end;
    return node;
}

static void check_parameter_order(Parser *parser, const Node *previous, const Node *node)
{
    if (previous->parameter.kind == PARAMETER_DOUBLE_STAR)
        FAIL_SYNTAX(parser, node->span, "no parameter may follow '**%s'", previous->parameter.name);
    if (node->parameter.kind == PARAMETER_ORDINARY && node->parameter.default_value == NULL &&
        previous->parameter.default_value != NULL)
        FAIL_SYNTAX(parser, node->span, "'%s' needs a default value, since the parameter before it has one",
                    node->parameter.name);
}

NodeList parse_parameters(Parser *parser, TokenKind closer)
{
    NodeList list = {0};
    bool of_types = closer == TOKEN_RIGHT_BRACKET;
    ParameterKind plain = PARAMETER_ORDINARY;
    for (bool more = !next_is(parser, closer); more; more = continues_before(parser, closer)) {
        if (list.count > 0 && plain == PARAMETER_ORDINARY && take_if(parser, TOKEN_SLASH)) {
            for (int i = 0; i < list.count; i++)
                ((Node *)list.items[i])->parameter.kind = PARAMETER_POSITIONAL_ONLY;
            continue;
        }
        ParameterKind kind = plain;
        if (take_if(parser, TOKEN_DOUBLE_STAR)) {
            kind = PARAMETER_DOUBLE_STAR;
        } else if (plain == PARAMETER_ORDINARY && take_if(parser, TOKEN_STAR)) {
            kind = PARAMETER_STAR;
            plain = of_types ? plain : PARAMETER_KEYWORD_ONLY;
            if (next_is(parser, TOKEN_COMMA) && parser->next[1].kind == TOKEN_NAME)
                continue;
        }
        const Node *node = parse_parameter(parser, kind, closer != TOKEN_COLON);
        if (list.count > 0 && !of_types)
            check_parameter_order(parser, list.items[list.count - 1], node);
        append_node(parser, &list, node);
    }
    expect(parser, closer);
    return list;
}

/* ---- Whole expressions ---- */

NodeList parse_returned(Parser *parser)
{
    NodeList body = {0};
    Node *node = node_start(parser, NODE_RETURN, parser->next);
    node->value = parse_single(parser);
    append_node(parser, &body, node_finish(parser, node));
    return body;
}

static const Node *parse_lambda(Parser *parser)
{
    Node *node = node_start(parser, NODE_LAMBDA, take(parser));
    nesting_enter(parser);
    node->function.name = "<lambda>";
    node->function.parameters = parse_parameters(parser, TOKEN_COLON);
    node->function.body = parse_returned(parser);
    nesting_leave(parser);
    return node_finish(parser, node);
}

static const Node *parse_pattern(Parser *parser)
{
    const Token *first = parser->next;
    const Node *pattern = parse_operation(parser, PRECEDENCE_BIT_OR);
    if (!take_if(parser, TOKEN_AS))
        return pattern;
    Node *node = node_start(parser, NODE_AS, first);
    node->as.value = pattern;
    node->as.target = parse_name(parser);
    return node_finish(parser, node);
}

const Node *parse_single(Parser *parser)
{
    if (parser->in_pattern)
        return parse_pattern(parser);
    if (next_is(parser, TOKEN_LAMBDA))
        return parse_lambda(parser);
    const Token *first = parser->next;
    const Node *value = parse_operation(parser, PRECEDENCE_OR);
    if (!take_if(parser, TOKEN_IF))
        return value;
    Node *node = node_start(parser, NODE_CONDITIONAL, first);
    nesting_enter(parser);
    node->conditional.then = value;
    node->conditional.condition = parse_operation(parser, PRECEDENCE_OR);
    expect(parser, TOKEN_ELSE);
    node->conditional.otherwise = parse_single(parser);
    nesting_leave(parser);
    return node_finish(parser, node);
}

const Node *parse_named(Parser *parser)
{
    if (!next_is(parser, TOKEN_NAME) || parser->next[1].kind != TOKEN_WALRUS)
        return parse_single(parser);
    Node *node = node_start(parser, NODE_NAMED, parser->next);
    append_node(parser, &node->assign.targets, parse_name(parser));
    take(parser);
    node->assign.value = parse_single(parser);
    return node_finish(parser, node);
}

const Node *parse_item(Parser *parser)
{
    return next_is(parser, TOKEN_STAR) ? parse_starred(parser, PRECEDENCE_BIT_OR) : parse_named(parser);
}

const Node *parse_values(Parser *parser)
{
    if (!next_is(parser, TOKEN_YIELD))
        return parse_bare_tuple(parser, parse_item);
    Node *node = node_start(parser, NODE_YIELD, take(parser));
    if (take_if(parser, TOKEN_FROM)) {
        node->kind = NODE_YIELD_FROM;
        node->value = parse_single(parser);
    } else if (starts_expression(parser->next->kind)) {
        node->value = parse_bare_tuple(parser, parse_item);
    }
    return node_finish(parser, node);
}

void check_target(Parser *parser, const Node *target)
{
    if (target->kind == NODE_TUPLE || target->kind == NODE_LIST)
        for (int i = 0; i < target->items.count; i++)
            check_target(parser, target->items.items[i]);
    else if (target->kind == NODE_STARRED)
        check_target(parser, target->value);
    else if (target->kind != NODE_NAME && target->kind != NODE_ATTRIBUTE && target->kind != NODE_SUBSCRIPT)
        FAIL_SYNTAX(parser, target->span, "cannot assign to %s", node_description(target));
}

const Node *parse_target(Parser *parser)
{
    const Node *target = next_is(parser, TOKEN_STAR) ? parse_starred(parser, PRECEDENCE_BIT_OR)
                                                     : parse_operation(parser, PRECEDENCE_BIT_OR);
    check_target(parser, target);
    return target;
}

const Node *parse_targets(Parser *parser)
{
    return parse_bare_tuple(parser, parse_target);
}
