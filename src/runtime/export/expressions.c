/* Grids and conditions, from Python to C. All arithmetic is in 64 bits, and rounds as Python's does. */
#include "runtime/dtypes.h"
#include "runtime/export/export.h"
#include "syntax/syntax.h"

#include <inttypes.h>
#include <string.h>

typedef struct Translator {
    Context *context;
    const Binding *binding;
    ExtraNames *extras;
} Translator;

static const char *translate(const Translator *translator, const Node *node);

static noreturn void refuse(const Translator *translator, const Node *node)
{
    fail_at(translator->context, TILEC_ERROR_ARGUMENT, node->span,
            "a built function cannot compute this; use its integer arguments, + - * // %%, comparisons, and, "
            "or, not, "
            "if-else, cdiv, min, max and next_power_of_2");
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

/* The value that a name stands for, or an item of one. NULL if there is none. */
static const tilec_value *find_value(const Binding *binding, const Node *node)
{
    if (node->kind == NODE_NAME) {
        int index = argument_index(binding, node->name);
        return index < 0 ? NULL : binding->values[index];
    }
    const tilec_value *tuple =
        node->kind == NODE_SUBSCRIPT ? find_value(binding, node->subscript.object) : NULL;
    if (tuple == NULL || tuple->kind != TILEC_VALUE_TUPLE)
        return NULL;
    const Node *index = node->subscript.index;
    bool is_inside = index->kind == NODE_INTEGER && index->integer.value < tuple->as.tuple.count;
    return is_inside ? &tuple->as.tuple.items[index->integer.value] : NULL;
}

static const char *translate_argument(const Translator *translator, const Node *node)
{
    const Binding *binding = translator->binding;
    if (node->kind == NODE_NAME && argument_index(binding, node->name) < 0)
        return translate_extra_name(translator, node->name);
    const tilec_value *value = find_value(binding, node);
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
    return string_printf(translator->context, "INT64_C(%" PRId64 ")", value->as.integer);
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
    switch (node->kind) {
    case NODE_NAME:
    case NODE_SUBSCRIPT:
        return translate_argument(translator, node);
    case NODE_INTEGER:
        if (node->integer.is_too_large || node->integer.value > INT64_MAX)
            refuse(translator, node);
        return string_printf(context, "INT64_C(%" PRId64 ")", (int64_t)node->integer.value);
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
