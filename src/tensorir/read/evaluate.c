/* Evaluates Python's expressions for TVMScript: names, operators, attributes and subscripts. */
#include "tensorir/algebra.h"
#include "tensorir/read/reader.h"

#include <math.h>
#include <string.h>

enum { MAX_EVALUATION_DEPTH = 1200, MAX_LIST_ITEMS = 1 << 16 };

static Item number_item(TirExpr *constant, Span span)
{
    return (Item){ITEM_NUMBER, span, constant};
}

static Item integer_item(Reader *reader, int64_t value, Span span)
{
    return number_item(
        tir_integer(reader->context, value == (int32_t)value ? TILEC_INT32 : TILEC_INT64, value), span);
}

static Item text_item(ItemKind kind, const char *text, Span span)
{
    return (Item){kind, span, .text = text};
}

static Item list_item(Reader *reader, TirExprs exprs, Span span)
{
    Item list = {ITEM_LIST, span};
    FOR_EACH (expr, exprs)
        LIST_PUSH(reader->context, &list.items, tir_item(expr, span));
    return list;
}

NodeList tir_node_items(Context *context, const Node *node)
{
    return node->kind == NODE_TUPLE ? node->items
                                    : (NodeList){COPY_ARRAY(context, const Node *, &node, 1), 1, 1};
}

/* ---- Names ---- */

void tir_define(Reader *reader, const char *name, Item item)
{
    LIST_PUSH(reader->context, &reader->names, (Named){name, item});
}

static const Item *find_in(NamedItems names, const char *name)
{
    for (int i = names.count - 1; i >= 0; i--)
        if (strcmp(names.items[i].name, name) == 0)
            return &names.items[i].item;
    return NULL;
}

const Item *tir_find_name(const Reader *reader, const char *name)
{
    const Item *item = find_in(reader->names, name);
    return item != NULL ? item : find_in(reader->sizes, name);
}

void tir_assign_names(Reader *reader, const Node *target, Item item)
{
    if (target->kind == NODE_NAME) {
        tir_define(reader, target->name, item);
        return;
    }
    if (target->kind != NODE_TUPLE && target->kind != NODE_LIST)
        REFUSE(reader, target->span, "expected a name here, not %s", node_description(target));
    Items values = tir_as_list(reader, item);
    int spare = values.count - target->items.count, next = 0;
    FOR_EACH (name, target->items) {
        if (name->kind == NODE_STARRED && spare >= -1) {
            tir_assign_names(reader, name->value,
                             (Item){ITEM_LIST, item.span, .items = {LIST_FROM(values, next), spare + 1}});
            next += spare + 1;
            spare = 0;
        } else if (next < values.count) {
            tir_assign_names(reader, name, values.items[next++]);
        }
    }
    if (spare != 0)
        REFUSE(reader, target->span, "there are %d names here for %d values", target->items.count,
               values.count);
}

typedef struct Parse {
    Source source;
    const Node *module;
} Parse;

static void parse_text(Context *context, void *argument)
{
    Parse *parse = argument;
    parse->module = parse_module(context, &parse->source);
}

Item tir_evaluate_text(Reader *reader, const char *text, Span span)
{
    Parse *parse = NEW(reader->context, Parse);
    parse->source = (Source){"<value>", string_copy(reader->context, text, strlen(text)), strlen(text), 1};
    bool is_parsed =
        context_run(reader->context, parse_text, parse) == TILEC_OK && parse->module->items.count == 1;
    const Node *statement = is_parsed ? parse->module->items.items[0] : NULL;
    if (statement != NULL && statement->kind == NODE_FUNCTION)
        return (Item){ITEM_MACRO, span, .node = statement};
    if (statement == NULL || statement->kind != NODE_EXPRESSION)
        REFUSE(reader, span, "'%s' is not an expression", text);
    Item item = tir_evaluate(reader, statement->value);
    item.span = span;
    return item;
}

/* ABSENT if the host knows no such name. */
static Item ask_host(Reader *reader, const char *expression, Span span)
{
    const char *answer = NULL;
    tilec_host_answer outcome = reader->host->evaluate(reader->host->state, expression, &answer);
    if (outcome == TILEC_HOST_FAILED)
        REFUSE(reader, span, "%s", answer);
    if (outcome == TILEC_HOST_ABSENT)
        return (Item){ITEM_ABSENT};
    if (answer == NULL)
        return text_item(ITEM_FOREIGN, expression, span);
    int outer_count = reader->names.count;
    tir_define(reader, "T", text_item(ITEM_NAME, "T", span));
    Item item = tir_evaluate_text(reader, answer, span);
    reader->names.count = outer_count;
    return item;
}

static bool is_script_module(const char *dotted)
{
    const char *last = strrchr(dotted, '.') != NULL ? strrchr(dotted, '.') + 1 : dotted;
    return strcmp(last, "tir") == 0 || strcmp(last, "tirx") == 0;
}

/* What the statements at the top of the file, before `span`, last gave the name. */
static Item look_in_module(Reader *reader, const char *name, Span span)
{
    for (int i = reader->module->items.count - 1; i >= 0; i--) {
        const Node *node = reader->module->items.items[i];
        if (node->span.source == span.source && node->span.end > span.begin)
            continue;
        if (node->kind == NODE_FUNCTION && strcmp(node->function.name, name) == 0)
            return (Item){ITEM_MACRO, span, .node = node};
        if (node->kind == NODE_IMPORT || node->kind == NODE_IMPORT_FROM)
            FOR_EACH (alias, node->import.aliases)
                if (strcmp(alias->alias.as_name != NULL ? alias->alias.as_name : alias->alias.name, name) ==
                    0)
                    return text_item(ITEM_NAME, is_script_module(alias->alias.name) ? "T" : alias->alias.name,
                                     span);
        if ((node->kind != NODE_ASSIGN && node->kind != NODE_ANNOTATED_ASSIGN) || node->assign.value == NULL)
            continue;
        FOR_EACH (target, node->assign.targets) {
            FOR_EACH (each, tir_node_items(reader->context, target)) {
                if (each->kind != NODE_NAME || strcmp(each->name, name) != 0)
                    continue;
                Reader outside = {reader->context, .module = reader->module, .depth = reader->depth};
                tir_assign_names(&outside, target, tir_evaluate(&outside, node->assign.value));
                return *tir_find_name(&outside, name);
            }
        }
    }
    return (Item){ITEM_ABSENT};
}

static Item evaluate_name(Reader *reader, const char *name, Span span)
{
    static const char *const built_in[] = {"T", "range", "len", "int", "float", "min", "max", "abs"};
    const Item *local = tir_find_name(reader, name);
    Item item = local != NULL ? *local : (Item){ITEM_ABSENT};
    if (item.kind == ITEM_ABSENT && reader->host != NULL && !reader->declares_sizes)
        item = ask_host(reader, name, span);
    if (item.kind == ITEM_ABSENT && reader->module != NULL && !reader->declares_sizes)
        item = look_in_module(reader, name, span);
    for (int i = 0; i < COUNT_OF(built_in) && item.kind == ITEM_ABSENT; i++)
        if (strcmp(name, built_in[i]) == 0)
            item = text_item(ITEM_NAME, name, span);
    if (item.kind == ITEM_ABSENT && reader->intercept != NULL)
        item = text_item(ITEM_NAME, name, span);
    if (item.kind == ITEM_ABSENT && reader->declares_sizes) {
        item = tir_item(tir_variable(reader->context, name, TILEC_INT64), span);
        LIST_PUSH(reader->context, &reader->sizes, (Named){name, item});
    }
    if (item.kind == ITEM_ABSENT)
        REFUSE(reader, span, "'%s' is not defined", name);
    item.span = span;
    return item;
}

/* ---- Operators ---- */

static double real_of(const TirExpr *constant)
{
    return constant->op == TIR_REAL ? constant->real : (double)constant->integer;
}

static const TirOperator tree_operators[OPERATOR_COUNT] = {
    [OPERATOR_ADD] = TIR_ADD,
    [OPERATOR_SUBTRACT] = TIR_SUBTRACT,
    [OPERATOR_MULTIPLY] = TIR_MULTIPLY,
    [OPERATOR_DIVIDE] = TIR_DIVIDE,
    [OPERATOR_FLOOR_DIVIDE] = TIR_FLOOR_DIVIDE,
    [OPERATOR_MODULO] = TIR_FLOOR_MODULO,
    [OPERATOR_SHIFT_LEFT] = TIR_SHIFT_LEFT,
    [OPERATOR_SHIFT_RIGHT] = TIR_SHIFT_RIGHT,
    [OPERATOR_BIT_AND] = TIR_BIT_AND,
    [OPERATOR_BIT_OR] = TIR_BIT_OR,
    [OPERATOR_BIT_XOR] = TIR_BIT_XOR,
    [OPERATOR_EQUAL] = TIR_EQUAL,
    [OPERATOR_NOT_EQUAL] = TIR_NOT_EQUAL,
    [OPERATOR_LESS] = TIR_LESS,
    [OPERATOR_LESS_EQUAL] = TIR_LESS_EQUAL,
    [OPERATOR_GREATER] = TIR_GREATER,
    [OPERATOR_GREATER_EQUAL] = TIR_GREATER_EQUAL,
    [OPERATOR_AND] = TIR_AND,
    [OPERATOR_OR] = TIR_OR,
};

static bool is_comparison(TirOperator op)
{
    return op >= TIR_EQUAL && op <= TIR_GREATER_EQUAL;
}

/* Python's own arithmetic. */
static Item operate_on_numbers(Reader *reader, Operator op, TirExpr *left, TirExpr *right, Span span)
{
    double a = real_of(left), b = real_of(right), result;
    bool are_whole = left->op == TIR_INTEGER && right->op == TIR_INTEGER;
    if (are_whole && op == OPERATOR_POWER && b >= 0 && fabs(pow(a, b)) < 0x1p53)
        return integer_item(reader, (int64_t)pow(a, b), span);
    if (are_whole && op != OPERATOR_DIVIDE && tree_operators[op] != TIR_INTEGER) {
        TirExpr *folded =
            tir_binary(tree_operators[op], tir_cast(TILEC_INT64, left), tir_cast(TILEC_INT64, right));
        if (folded->op != TIR_INTEGER)
            REFUSE(reader, span, "this '%s' has no result", operator_text(op));
        return folded->dtype == TILEC_BOOL ? number_item(folded, span)
                                           : integer_item(reader, folded->integer, span);
    }
    /* clang-format off */
    switch (op) {
    case OPERATOR_ADD: result = a + b; break;
    case OPERATOR_SUBTRACT: result = a - b; break;
    case OPERATOR_MULTIPLY: result = a * b; break;
    case OPERATOR_DIVIDE: result = a / b; break;
    case OPERATOR_FLOOR_DIVIDE: result = floor(a / b); break;
    case OPERATOR_MODULO: result = a - floor(a / b) * b; break;
    case OPERATOR_POWER: result = pow(a, b); break;
    default:
        if (!is_comparison(tree_operators[op]))
            REFUSE(reader, span, "'%s' takes integers", operator_text(op));
        return number_item(tir_binary(tree_operators[op], tir_integer(reader->context, TILEC_INT32, a > b),
                                      tir_integer(reader->context, TILEC_INT32, a < b)), span);
    }
    /* clang-format on */
    return number_item(tir_real(reader->context, TILEC_FLOAT32, result), span);
}

/* What Python's operators do to lists, strings and None. ABSENT if that is not what this is. */
static Item operate_on_constants(Reader *reader, Operator op, Item left, Item right, Span span)
{
    Item list = {ITEM_LIST, span};
    if (left.kind == ITEM_LIST && (op == OPERATOR_ADD || op == OPERATOR_MULTIPLY)) {
        int64_t copies = op == OPERATOR_ADD ? 1 : tir_as_integer(reader, right);
        if (copies > MAX_LIST_ITEMS / MAX(left.items.count, 1))
            REFUSE(reader, span, "this list is too long");
        for (int64_t i = 0; i < copies + (op == OPERATOR_ADD); i++)
            FOR_EACH (item, i < copies ? left.items : tir_as_list(reader, right))
                LIST_PUSH(reader->context, &list.items, item);
        return list;
    }
    if (left.kind == ITEM_STRING && op == OPERATOR_ADD)
        return text_item(ITEM_STRING,
                         string_printf(reader->context, "%s%s", left.text, tir_as_string(reader, right)),
                         span);
    bool affirms = op == OPERATOR_EQUAL || op == OPERATOR_IS;
    bool is_text = left.kind == ITEM_STRING || left.kind == ITEM_NONE || right.kind == ITEM_NONE;
    if (!is_text || !(affirms || op == OPERATOR_NOT_EQUAL || op == OPERATOR_IS_NOT))
        return (Item){ITEM_ABSENT};
    bool is_same = left.kind == right.kind && (left.kind == ITEM_NONE || strcmp(left.text, right.text) == 0);
    return number_item(tir_boolean(reader->context, is_same == affirms), span);
}

/* In a comparison, a literal takes the other side's type if it fits. */
static TirExpr *compared_literal(TirExpr *literal, const TirExpr *other)
{
    TirExpr *converted = tir_cast(other->dtype, literal);
    bool fits =
        converted->op == TIR_REAL || (converted->op == TIR_INTEGER && converted->integer == literal->integer);
    return fits ? converted : literal;
}

Item tir_operate(Reader *reader, Operator op, Item left, Item right, Span span)
{
    Item constant = operate_on_constants(reader, op, left, right, span);
    if (constant.kind != ITEM_ABSENT)
        return constant;
    TirExpr *a = tir_as_expression(reader, left), *b = tir_as_expression(reader, right);
    if (left.kind == ITEM_NUMBER && right.kind == ITEM_NUMBER)
        return operate_on_numbers(reader, op, a, b, span);
    TirOperator tree_op = tree_operators[op];
    bool has_float = tir_is_float(a->dtype) || tir_is_float(b->dtype);
    if (tree_op == TIR_INTEGER)
        REFUSE(reader, span, "TVMScript has no '%s'%s", operator_text(op),
               op == OPERATOR_POWER ? "; use T.pow" : "");
    if (a->dtype == TIR_HANDLE || b->dtype == TIR_HANDLE)
        REFUSE(reader, span, "'%s' takes numbers, not a handle", operator_text(op));
    if (has_float && tree_op >= TIR_BIT_OR && tree_op <= TIR_SHIFT_RIGHT)
        REFUSE(reader, span, "'%s' takes integers", operator_text(op));
    if (tree_op == TIR_DIVIDE && !has_float && !reader->is_old_dialect)
        REFUSE(reader, span, "'/' on two integers is ambiguous: use '//' or T.truncdiv, or cast to a float");
    if (tree_op == TIR_DIVIDE && !has_float)
        tree_op = TIR_TRUNCATED_DIVIDE;
    if (!has_float && tree_op > TIR_DIVIDE && tir_is_constant(b, 0))
        REFUSE(reader, span, "this divides by zero");
    if (is_comparison(tree_op) && left.kind == ITEM_NUMBER)
        a = compared_literal(a, b);
    if (is_comparison(tree_op) && right.kind == ITEM_NUMBER)
        b = compared_literal(b, a);
    return tir_item(tir_binary(tree_op, a, b), span);
}

static Item evaluate_unary(Reader *reader, const Node *node)
{
    Item item = tir_evaluate(reader, node->unary.operand);
    TirExpr *value = tir_as_expression(reader, item);
    if (node->unary.op == OPERATOR_NOT)
        value = tir_not(value);
    else if (node->unary.op == OPERATOR_NEGATE && item.kind == ITEM_NUMBER && value->op == TIR_INTEGER)
        return integer_item(reader, (int64_t)(0 - (uint64_t)value->integer), node->span);
    else if (node->unary.op == OPERATOR_NEGATE && value->op == TIR_REAL)
        value = tir_real(reader->context, value->dtype, -value->real);
    else if (node->unary.op == OPERATOR_NEGATE)
        value = tir_multiply(value, tir_like(value, -1));
    else if (node->unary.op == OPERATOR_INVERT && tir_is_float(value->dtype))
        REFUSE(reader, node->span, "'~' takes an integer");
    else if (node->unary.op == OPERATOR_INVERT && value->op == TIR_INTEGER)
        value = tir_integer(reader->context, value->dtype, ~value->integer);
    else if (node->unary.op == OPERATOR_INVERT)
        value = tir_node(reader->context, TIR_BIT_NOT, value->dtype, TIR_LIST(value));
    return item.kind == ITEM_NUMBER ? number_item(value, node->span) : tir_item(value, node->span);
}

static Item evaluate_comparison(Reader *reader, const Node *node)
{
    Item left = tir_evaluate(reader, node->compare.first), all = {ITEM_ABSENT};
    FOR_EACH (link, node->compare.links) {
        Item right = tir_evaluate(reader, link->unary.operand);
        Item holds = tir_operate(reader, link->unary.op, left, right, node->span);
        all = all.kind == ITEM_ABSENT ? holds : tir_operate(reader, OPERATOR_AND, all, holds, node->span);
        left = right;
    }
    return all;
}

static Item evaluate_conditional(Reader *reader, const Node *node)
{
    TirExpr *condition = tir_as_expression(reader, tir_evaluate(reader, node->conditional.condition));
    if (condition->op == TIR_INTEGER)
        return tir_evaluate(reader,
                            condition->integer ? node->conditional.then : node->conditional.otherwise);
    TirExpr *then = tir_as_expression(reader, tir_evaluate(reader, node->conditional.then));
    TirExpr *otherwise = tir_as_expression(reader, tir_evaluate(reader, node->conditional.otherwise));
    return tir_item(tir_select(TIR_IF_THEN_ELSE, condition, then, otherwise), node->span);
}

/* ---- Lists, attributes and subscripts ---- */

static void evaluate_into(Reader *reader, Items *items, const Node *node)
{
    Item item = tir_evaluate(reader, node->kind == NODE_STARRED ? node->value : node);
    Items spread = node->kind == NODE_STARRED ? tir_as_list(reader, item) : (Items){&item, 1};
    FOR_EACH (each, spread)
        LIST_PUSH(reader->context, items, each);
}

static Item evaluate_comprehension(Reader *reader, const Node *node)
{
    const Node *clause = node->comprehension.clauses.items[0];
    if (node->comprehension.clauses.count > 1 || clause->clause.conditions.count > 0)
        REFUSE(reader, node->span, "a comprehension in TVMScript takes one 'for' and no 'if'");
    Item list = {ITEM_LIST, node->span};
    int outer_count = reader->names.count;
    FOR_EACH (item, tir_as_list(reader, tir_evaluate(reader, clause->clause.iterable))) {
        tir_assign_names(reader, clause->clause.target, item);
        evaluate_into(reader, &list.items, node->comprehension.element);
        reader->names.count = outer_count;
    }
    return list;
}

static Item buffer_attribute(Reader *reader, TirBuffer *buffer, const char *name, Span span)
{
    if (strcmp(name, "shape") == 0 || strcmp(name, "strides") == 0)
        return list_item(reader, name[1] == 'h' ? buffer->shape : buffer->strides, span);
    if (strcmp(name, "dtype") == 0)
        return text_item(ITEM_STRING, tir_dtype_name(buffer->dtype), span);
    if (strcmp(name, "elem_offset") == 0)
        return tir_item(
            buffer->offset != NULL ? buffer->offset : tir_integer(reader->context, TILEC_INT32, 0), span);
    Item data = tir_item(tir_node(reader->context, TIR_DATA, TIR_HANDLE, (TirExprs){0}), span);
    data.expr->buffer = buffer;
    data.expr->span = span;
    if (strcmp(name, "access_ptr") == 0)
        return (Item){ITEM_NAME, span, .text = "T.tvm_access_ptr", .items = tir_as_list(reader, data)};
    if (strcmp(name, "data") != 0)
        REFUSE(reader, span, "a buffer has no attribute '%s'", name);
    return data;
}

static Item evaluate_attribute(Reader *reader, const Node *node)
{
    Item object = tir_evaluate(reader, node->attribute.object);
    const char *name = node->attribute.name;
    if (object.kind == ITEM_BUFFER)
        return buffer_attribute(reader, object.buffer, name, node->span);
    if (object.kind == ITEM_NAME || object.kind == ITEM_FOREIGN) {
        const char *dotted = string_printf(reader->context, "%s.%s", object.text, name);
        return object.kind == ITEM_FOREIGN
                   ? ask_host(reader, dotted, node->span)
                   : text_item(ITEM_NAME, is_script_module(name) ? "T" : dotted, node->span);
    }
    TirExpr *value = tir_as_expression(reader, object);
    if (strcmp(name, "dtype") == 0)
        return text_item(ITEM_STRING, tir_dtype_name(value->dtype), node->span);
    if (strcmp(name, "astype") != 0)
        REFUSE(reader, node->span, "an expression has no attribute '%s'", name);
    return (Item){ITEM_NAME, node->span, .text = "T.cast", .items = tir_as_list(reader, object)};
}

static TirExpr *evaluate_slice(Reader *reader, const Node *node, TirExpr *extent)
{
    if (node->slice.step != NULL && tir_as_integer(reader, tir_evaluate(reader, node->slice.step)) != 1)
        REFUSE(reader, node->span, "a slice of a buffer takes no step");
    const Node *first = node->slice.start, *last = node->slice.stop;
    TirExpr *start = first != NULL ? tir_as_index(reader, tir_evaluate(reader, first)) : tir_like(extent, 0);
    TirExpr *stop = last != NULL ? tir_as_index(reader, tir_evaluate(reader, last)) : extent;
    return tir_slice((TirRange){start, tir_simplify(tir_subtract(stop, start))});
}

static Item index_buffer(Reader *reader, TirBuffer *buffer, const Node *node)
{
    const Node *index = node->subscript.index;
    TirExprs indices = {0};
    FOR_EACH (part, tir_node_items(reader->context, index)) {
        if (part->kind == NODE_SLICE && indices.count < buffer->shape.count) {
            TirExpr *slice = evaluate_slice(reader, part, buffer->shape.items[indices.count]);
            LIST_PUSH(reader->context, &indices, slice);
        } else {
            FOR_EACH (item, tir_as_list(reader, tir_evaluate(reader, part->kind == NODE_STARRED ? part->value
                                                                                                : part)))
                LIST_PUSH(reader->context, &indices, tir_as_index(reader, item));
        }
    }
    if (indices.count != buffer->shape.count)
        REFUSE(reader, node->span, "%s has rank %d, but %d %s given", buffer->name, buffer->shape.count,
               indices.count, indices.count == 1 ? "index is" : "indices are");
    Item item = tir_item(tir_element(buffer, indices), node->span);
    item.expr->span = node->span;
    return item;
}

static int list_position(Reader *reader, const Node *node, int count, int otherwise)
{
    int64_t position = node != NULL ? tir_as_integer(reader, tir_evaluate(reader, node)) : otherwise;
    return (int)MAX(MIN(position < 0 ? position + count : position, count), -1);
}

static Item evaluate_subscript(Reader *reader, const Node *node)
{
    Item object = tir_evaluate(reader, node->subscript.object);
    const Node *index = node->subscript.index;
    if (object.kind == ITEM_BUFFER)
        return index_buffer(reader, object.buffer, node);
    if (object.kind == ITEM_NAME) { /* T.Buffer[shape, dtype] and T.let[dtype] mean what the calls mean */
        Call call = {object.text, node->span};
        FOR_EACH (part, tir_node_items(reader->context, index))
            LIST_PUSH(reader->context, &call.arguments, (Named){NULL, tir_evaluate(reader, part)});
        return tir_call_builtin(reader, &call);
    }
    if (object.kind == ITEM_DICT) {
        const char *key = tir_item_text(reader, tir_evaluate(reader, index));
        for (int i = 0; i < object.items.count; i += 2)
            if (strcmp(tir_item_text(reader, object.items.items[i]), key) == 0)
                return object.items.items[i + 1];
        REFUSE(reader, index->span, "this dictionary has no key %s", key);
    }
    if (object.kind != ITEM_LIST)
        REFUSE(reader, node->span,
               "only a buffer or a list can be indexed; a handle needs T.match_buffer first");
    int count = object.items.count;
    if (index->kind == NODE_SLICE && index->slice.step == NULL) {
        int start = MAX(list_position(reader, index->slice.start, count, 0), 0);
        int stop = MAX(list_position(reader, index->slice.stop, count, count), start);
        return (Item){ITEM_LIST, node->span, .items = {LIST_FROM(object.items, start), stop - start}};
    }
    int position = list_position(reader, index, count, 0);
    if (position < 0 || position == count)
        REFUSE(reader, index->span, "this is outside a list of %d", count);
    return object.items.items[position];
}

/* ---- Calls ---- */

Call tir_evaluate_arguments(Reader *reader, const char *name, const Node *node)
{
    Call call = {name, node->span};
    Items items = {0};
    FOR_EACH (argument, node->call.arguments)
        evaluate_into(reader, &items, argument);
    FOR_EACH (item, items)
        LIST_PUSH(reader->context, &call.arguments, (Named){NULL, item});
    FOR_EACH (keyword, node->call.keywords) {
        if (keyword->keyword.name == NULL)
            REFUSE(reader, keyword->span, "TVMScript takes no '**' in a call");
        LIST_PUSH(reader->context, &call.arguments,
                  (Named){keyword->keyword.name, tir_evaluate(reader, keyword->keyword.value)});
    }
    return call;
}

/* What is not a constant travels to the host under a made-up name that ends in its dtype, which the host's
 * answer may then mention. */
static Item call_host(Reader *reader, const Call *call)
{
    Text text = {.context = reader->context};
    int outer_count = reader->names.count;
    text_printf(&text, "%s(", call->name);
    FOR_EACH (argument, call->arguments) {
        ItemKind kind = argument.item.kind;
        if (argument.name != NULL)
            text_printf(&text, "%s=", argument.name);
        if (kind == ITEM_EXPRESSION || kind == ITEM_BUFFER || kind == ITEM_VARIABLE) {
            const char *name =
                string_printf(reader->context, "__tilec_%d_%s", reader->names.count,
                              tir_dtype_name(kind == ITEM_EXPRESSION ? argument.item.expr->dtype
                                                                     : argument.item.buffer->dtype));
            tir_define(reader, name, argument.item);
            text_printf(&text, "%s, ", name);
        } else {
            text_printf(&text, "%s, ", tir_item_text(reader, argument.item));
        }
    }
    text_append(&text, ")");
    Item result = ask_host(reader, text_string(&text), call->span);
    reader->names.count = outer_count;
    return result;
}

static Item evaluate_call(Reader *reader, const Node *node)
{
    Item callee = tir_evaluate(reader, node->call.callee), result;
    if (callee.kind != ITEM_NAME && callee.kind != ITEM_FOREIGN)
        REFUSE(reader, node->call.callee->span, "this cannot be called for a value");
    Call call = tir_evaluate_arguments(reader, callee.text, node);
    if (callee.kind == ITEM_FOREIGN)
        return call_host(reader, &call);
    if (callee.items.count > 0) { /* a method: its object goes first */
        NamedItems rest = call.arguments;
        call.arguments = (NamedItems){0};
        LIST_PUSH(reader->context, &call.arguments, (Named){NULL, callee.items.items[0]});
        FOR_EACH (argument, rest)
            LIST_PUSH(reader->context, &call.arguments, argument);
    }
    if (reader->intercept != NULL && reader->intercept(reader, &call, &result))
        return result;
    return tir_call_builtin(reader, &call);
}

static Item evaluate_literal(Reader *reader, const Node *node)
{
    if (node->integer.is_too_large || node->integer.value > UINT64_MAX)
        REFUSE(reader, node->span, "this number does not fit in 64 bits");
    if (node->integer.value > INT64_MAX)
        return number_item(tir_integer(reader->context, TILEC_UINT64, (int64_t)node->integer.value),
                           node->span);
    return integer_item(reader, (int64_t)node->integer.value, node->span);
}

static Item evaluate_node(Reader *reader, const Node *node)
{
    Item collection = {node->kind == NODE_DICT ? ITEM_DICT : ITEM_LIST, node->span};
    switch (node->kind) {
    case NODE_NAME:
        return evaluate_name(reader, node->name, node->span);
    case NODE_INTEGER:
        return evaluate_literal(reader, node);
    case NODE_FLOAT:
        return number_item(tir_real(reader->context, TILEC_FLOAT32, node->real), node->span);
    case NODE_TRUE:
    case NODE_FALSE:
        return number_item(tir_boolean(reader->context, node->kind == NODE_TRUE), node->span);
    case NODE_NONE:
        return (Item){ITEM_NONE, node->span};
    case NODE_STRING:
        return text_item(ITEM_STRING, node->string.bytes, node->span);
    case NODE_TUPLE:
    case NODE_LIST:
    case NODE_DICT:
        FOR_EACH (child, node->items) {
            if (child->kind == NODE_PAIR && child->pair.key != NULL)
                evaluate_into(reader, &collection.items, child->pair.key);
            evaluate_into(reader, &collection.items,
                          child->kind == NODE_PAIR && child->pair.key ? child->pair.value : child);
        }
        return collection;
    case NODE_LIST_COMPREHENSION:
    case NODE_GENERATOR:
        return evaluate_comprehension(reader, node);
    case NODE_UNARY:
        return evaluate_unary(reader, node);
    case NODE_BINARY:
    case NODE_LOGICAL: {
        Item left = tir_evaluate(reader, node->binary.left);
        return tir_operate(reader, node->binary.op, left, tir_evaluate(reader, node->binary.right),
                           node->span);
    }
    case NODE_COMPARE:
        return evaluate_comparison(reader, node);
    case NODE_CONDITIONAL:
        return evaluate_conditional(reader, node);
    case NODE_ATTRIBUTE:
        return evaluate_attribute(reader, node);
    case NODE_SUBSCRIPT:
        return evaluate_subscript(reader, node);
    case NODE_CALL:
        return evaluate_call(reader, node);
    default:
        fail_at(reader->context, TILEC_ERROR_UNSUPPORTED, node->span, "TVMScript does not take %s",
                node_description(node));
    }
}

Item tir_evaluate(Reader *reader, const Node *node)
{
    if (++reader->depth > MAX_EVALUATION_DEPTH)
        fail_at(reader->context, TILEC_ERROR_RESOURCES, node->span, "this is nested too deeply");
    Item item = evaluate_node(reader, node);
    reader->depth--;
    return item;
}
