/* Grids, conditions and heuristics, from Python to C. All arithmetic is in 64 bits, and rounds as Python's does. */
#include "runtime/dtypes.h"
#include "runtime/export/export.h"
#include "syntax/syntax.h"

#include <inttypes.h>
#include <string.h>

typedef struct Translator {
    Context *context;
    const Binding *binding;
    ExtraNames *extras;
    struct Rule *rule; /* in their place, for a heuristic */
} Translator;

/* Whatever part of a heuristic needs only constants is evaluated, so may use all that its file has. */
typedef struct Rule {
    const Decorators *decorators;
    int index;
    tilec_object constants;
    const Node *part; /* being evaluated */
    tilec_object value;
} Rule;

static const char *translate(const Translator *translator, const Node *node);

static noreturn void refuse(const Translator *translator, const Node *node)
{
    const Rule *rule = translator->rule;
    const char *choice = rule ? string_printf(translator->context, "pass '%s' as an argument, or ",
                                              rule->decorators->file->heuristics.items[rule->index].name)
                              : "";
    fail_at(
        translator->context, TILEC_ERROR_ARGUMENT, node->span,
        "a built function cannot compute this; %suse its integer arguments, + - * // %%, comparisons, and, "
        "or, not, if-else, cdiv, min, max and next_power_of_2",
        choice);
}

static void evaluate_part(Context *context, void *argument)
{
    (void)context;
    Rule *rule = argument;
    rule->value = file_heuristic_value(rule->decorators->file, rule->index, rule->part, &rule->constants);
}

/* If it is, the rule has its value. */
static bool is_constant_part(const Translator *translator, const Node *node)
{
    translator->rule->part = node;
    tilec_status status = context_run(translator->context, evaluate_part, translator->rule);
    if (status == TILEC_ERROR_MEMORY)
        fail_again(translator->context);
    return status == TILEC_OK;
}

static const char *translate_extra_name(const Translator *translator, const char *name)
{
    ExtraNames *extras = translator->extras;
    int index = 0;
    while (index < extras->count && strcmp(extras->items[index], name) != 0)
        index++;
    if (index == extras->count)
        LIST_PUSH(translator->context, extras, name);
    return string_printf(translator->context, "a%d", translator->binding->leaf_count + index);
}

/* The index of the argument of that name, or -1. */
static int argument_index(const Binding *binding, const char *name)
{
    for (int i = (int)binding->kernel->definition.parameter_count; i < binding->value_count; i++)
        if (strcmp(binding->values[i]->name, name) == 0)
            return i;
    return kernel_parameter_index(binding->kernel, name);
}

/* A heuristic writes `arguments["n"]` where the others write `n`. NULL if the node is neither. */
static const char *argument_name(const Translator *translator, const Node *node)
{
    if (translator->rule == NULL)
        return node->kind == NODE_NAME ? node->name : NULL;
    bool is_lookup = node->kind == NODE_SUBSCRIPT && node->subscript.object->kind == NODE_NAME &&
                     node->subscript.index->kind == NODE_STRING;
    return is_lookup ? node->subscript.index->string.bytes : NULL;
}

static const tilec_value *descriptor_field(const tilec_value *value, const char *name)
{
    int field = strcmp(name, "shape") == 0         ? DESCRIPTOR_SHAPE
                : strcmp(name, "block_shape") == 0 ? DESCRIPTOR_BLOCK
                                                   : -1;
    return value && value->kind == TILEC_VALUE_DESCRIPTOR && field >= 0 ? &value->as.tuple.items[field]
                                                                        : NULL;
}

/* The value that a name stands for, or a part of one. NULL if there is none. */
static const tilec_value *find_value(const Translator *translator, const Node *node)
{
    const char *name = argument_name(translator, node);
    if (name != NULL) {
        int index = argument_index(translator->binding, name);
        return index < 0 ? NULL : translator->binding->values[index];
    }
    if (node->kind == NODE_ATTRIBUTE)
        return descriptor_field(find_value(translator, node->attribute.object), node->attribute.name);
    const tilec_value *tuple =
        node->kind == NODE_SUBSCRIPT ? find_value(translator, node->subscript.object) : NULL;
    if (tuple == NULL || tuple->kind != TILEC_VALUE_TUPLE)
        return NULL;
    const Node *index = node->subscript.index;
    bool is_inside = index->kind == NODE_INTEGER && index->integer.value < tuple->as.tuple.count;
    return is_inside ? &tuple->as.tuple.items[index->integer.value] : NULL;
}

static const char *integer_in_c(Context *context, int64_t integer)
{
    return string_printf(context, "INT64_C(%" PRId64 ")", integer);
}

static const char *translate_argument(const Translator *translator, const Node *node)
{
    const Binding *binding = translator->binding;
    if (translator->rule == NULL && node->kind == NODE_NAME && argument_index(binding, node->name) < 0)
        return translate_extra_name(translator, node->name);
    const tilec_value *value = find_value(translator, node);
    if (value == NULL && translator->rule != NULL)
        refuse(translator, node);
    if (value == NULL || (value->kind != TILEC_VALUE_INT && value->kind != TILEC_VALUE_BOOL))
        fail_at(translator->context, TILEC_ERROR_ARGUMENT, node->span,
                "'%s' is not an integer argument of %s", node_text(translator->context, node),
                binding->kernel->definition.name);
    for (int leaf = 0; leaf < binding->leaf_count; leaf++) {
        if (binding->leaves[leaf].number != value)
            continue;
        if (dtype_is_float(public_dtypes[leaf_facts(binding, leaf).dtype].dtype))
            refuse(translator, node);
        return string_printf(translator->context, "(int64_t)a%d", leaf);
    }
    return integer_in_c(translator->context, value->as.integer);
}

static const char *translate_binary(const Translator *translator, const Node *node)
{
    Context *context = translator->context;
    const char *left = translate(translator, node->binary.left),
               *right = translate(translator, node->binary.right);
    switch (node->binary.op) {
    case OPERATOR_ADD:
    case OPERATOR_SUBTRACT:
    case OPERATOR_MULTIPLY:
        return string_printf(context, "(%s %s %s)", left, operator_text(node->binary.op), right);
    case OPERATOR_FLOOR_DIVIDE:
        return string_printf(context, "floor_divide(%s, %s)", left, right);
    case OPERATOR_MODULO:
        return string_printf(context, "modulo(%s, %s)", left, right);
    case OPERATOR_AND:
        return string_printf(context, "(%s != 0 ? %s : 0)", left, right);
    case OPERATOR_OR:
        return string_printf(context, "(%s != 0 ? %s : %s)", left, left, right);
    default:
        refuse(translator, node);
    }
}

static const char *translate_comparison(const Translator *translator, const Node *node)
{
    const Node *first = node->compare.links.items[0];
    const tilec_value *value = find_value(translator, node->compare.first);
    if (value != NULL && node->compare.links.count == 1 && first->unary.operand->kind == NODE_NONE &&
        (first->unary.op == OPERATOR_IS || first->unary.op == OPERATOR_IS_NOT))
        return integer_in_c(translator->context,
                            (value->kind == TILEC_VALUE_NONE) == (first->unary.op == OPERATOR_IS));
    Text text = {.context = translator->context};
    const char *left = translate(translator, node->compare.first);
    for (int i = 0; i < node->compare.links.count; i++) {
        const Node *link = node->compare.links.items[i];
        if (operator_method_stem(link->unary.op) == NULL)
            refuse(translator, node);
        const char *right = translate(translator, link->unary.operand);
        text_printf(&text, "%s%s %s %s", i == 0 ? "(int64_t)(" : " && ", left, operator_text(link->unary.op),
                    right);
        left = right;
    }
    text_append(&text, ")");
    return text_string(&text);
}

static const char *translate_call(const Translator *translator, const Node *node)
{
    static const struct {
        const char *name;
        int argument_count;
    } functions[] = {{"cdiv", 2}, {"min", 2}, {"max", 2}, {"next_power_of_2", 1}};
    const Node *callee = node->call.callee;
    const char *name = callee->kind == NODE_NAME        ? callee->name
                       : callee->kind == NODE_ATTRIBUTE ? callee->attribute.name
                                                        : "";
    NodeList arguments = node->call.arguments;
    for (int i = 0; i < COUNT_OF(functions) && node->call.keywords.count == 0; i++)
        if (strcmp(name, functions[i].name) == 0 && arguments.count == functions[i].argument_count)
            return string_printf(translator->context, "call_%s(%s%s%s)", name,
                                 translate(translator, arguments.items[0]), arguments.count > 1 ? ", " : "",
                                 arguments.count > 1 ? translate(translator, arguments.items[1]) : "");
    refuse(translator, node);
}

static const char *translate(const Translator *translator, const Node *node)
{
    Context *context = translator->context;
    if (translator->rule != NULL && is_constant_part(translator, node)) {
        tilec_object value = translator->rule->value;
        if (value.kind != TILEC_OBJECT_INT && value.kind != TILEC_OBJECT_BOOL)
            refuse(translator, node);
        return integer_in_c(context, value.integer);
    }
    switch (node->kind) {
    case NODE_NAME:
    case NODE_SUBSCRIPT:
        return translate_argument(translator, node);
    case NODE_INTEGER:
        if (node->integer.is_too_large || node->integer.value > INT64_MAX)
            refuse(translator, node);
        return integer_in_c(context, (int64_t)node->integer.value);
    case NODE_UNARY:
        if (node->unary.op != OPERATOR_NOT && node->unary.op != OPERATOR_NEGATE)
            refuse(translator, node);
        return string_printf(context, "(int64_t)(0 %s %s)", node->unary.op == OPERATOR_NOT ? "==" : "-",
                             translate(translator, node->unary.operand));
    case NODE_BINARY:
    case NODE_LOGICAL:
        return translate_binary(translator, node);
    case NODE_COMPARE:
        return translate_comparison(translator, node);
    case NODE_CONDITIONAL:
        return string_printf(context, "(%s != 0 ? %s : %s)",
                             translate(translator, node->conditional.condition),
                             translate(translator, node->conditional.then),
                             translate(translator, node->conditional.otherwise));
    case NODE_CALL:
        return translate_call(translator, node);
    default:
        refuse(translator, node);
    }
}

static const Node *parse(Context *context, const char *label, const char *text)
{
    return parse_expression(context, source_decode(context, label, text, strlen(text)));
}

const char *condition_in_c(Context *context, const Binding *binding, ExtraNames *extras, const char *text)
{
    return translate(&(Translator){context, binding, extras}, parse(context, "<condition>", text));
}

const char *grid_in_c(Context *context, const Binding *binding, ExtraNames *extras, const char *text)
{
    const Node *grid = parse(context, "<grid>", text);
    NodeList extents = grid->kind == NODE_TUPLE ? grid->items : (NodeList){.items = &grid, .count = 1};
    if (extents.count == 0 || extents.count > 3)
        fail_at(context, TILEC_ERROR_ARGUMENT, grid->span, "a grid has one, two or three extents");
    const char *parts[] = {"1", "1", "1"};
    for (int axis = 0; axis < extents.count; axis++)
        parts[axis] = translate(&(Translator){context, binding, extras}, extents.items[axis]);
    return string_printf(context, "%s, %s, %s", parts[0], parts[1], parts[2]);
}

static tilec_object constant_arguments(const Decorators *decorators, const Binding *binding)
{
    tilec_object all = argument_values(decorators->context, &decorators->host, binding);
    tilec_object *items = NEW_ARRAY(decorators->context, tilec_object, all.count);
    const char **names = NEW_ARRAY(decorators->context, const char *, all.count);
    size_t count = 0;
    for (size_t i = 0; i < all.count; i++) {
        items[count] = all.items[i];
        names[count] = all.names[i];
        count += binding_is_constant(binding, argument_index(binding, all.names[i]));
    }
    return (tilec_object){.kind = TILEC_OBJECT_TUPLE, .items = items, .names = names, .count = count};
}

const char *heuristic_in_c(const Decorators *decorators, int index, const Binding *binding)
{
    Rule rule = {decorators, index, constant_arguments(decorators, binding)};
    Translator translator = {decorators->context, binding, .rule = &rule};
    const Node *expression = file_heuristic_expression(decorators->file, index);
    return is_constant_part(&translator, expression) ? NULL : translate(&translator, expression);
}
