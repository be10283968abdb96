/* Questions about nodes of any kind. */
#include "base/text.h"
#include "syntax/syntax.h"

/* Where each member of the union in `Node` keeps its children. A field's offset is never 0. */
typedef struct ChildField {
    uint8_t offset;
    bool is_list;
} ChildField;

enum { MAX_CHILD_FIELDS = 5 };

// clang-format off
#define ONE(field) {offsetof(Node, field), false}
#define MANY(field) {offsetof(Node, field), true}
#define CHILDREN_none {0}
#define CHILDREN_name {0}
#define CHILDREN_integer {0}
#define CHILDREN_real {0}
#define CHILDREN_string {0}
#define CHILDREN_alias {0}
#define CHILDREN_value ONE(value)
#define CHILDREN_items MANY(items)
#define CHILDREN_formatted ONE(formatted.value), ONE(formatted.format)
#define CHILDREN_comprehension ONE(comprehension.element), MANY(comprehension.clauses)
#define CHILDREN_clause ONE(clause.target), ONE(clause.iterable), MANY(clause.conditions)
#define CHILDREN_pair ONE(pair.key), ONE(pair.value)
#define CHILDREN_unary ONE(unary.operand)
#define CHILDREN_binary ONE(binary.left), ONE(binary.right)
#define CHILDREN_compare ONE(compare.first), MANY(compare.links)
#define CHILDREN_conditional ONE(conditional.condition), ONE(conditional.then), ONE(conditional.otherwise)
#define CHILDREN_call ONE(call.callee), MANY(call.arguments), MANY(call.keywords)
#define CHILDREN_keyword ONE(keyword.value)
#define CHILDREN_attribute ONE(attribute.object)
#define CHILDREN_subscript ONE(subscript.object), ONE(subscript.index)
#define CHILDREN_slice ONE(slice.start), ONE(slice.stop), ONE(slice.step)
#define CHILDREN_assign MANY(assign.targets), ONE(assign.annotation), ONE(assign.value)
#define CHILDREN_branch ONE(branch.condition), MANY(branch.body), MANY(branch.otherwise)
#define CHILDREN_loop ONE(loop.target), ONE(loop.iterable), MANY(loop.body), MANY(loop.otherwise)
#define CHILDREN_with MANY(with.items), MANY(with.body)
#define CHILDREN_as ONE(as.value), ONE(as.target)
#define CHILDREN_assertion ONE(assertion.condition), ONE(assertion.message)
#define CHILDREN_function MANY(function.decorators), MANY(function.type_parameters), \
    MANY(function.parameters), ONE(function.returns), MANY(function.body)
#define CHILDREN_parameter ONE(parameter.annotation), ONE(parameter.default_value)
#define CHILDREN_class MANY(class.decorators), MANY(class.type_parameters), MANY(class.bases), \
    MANY(class.keywords), MANY(class.body)
#define CHILDREN_import MANY(import.aliases)
#define CHILDREN_raise ONE(raise.exception), ONE(raise.cause)
#define CHILDREN_try MANY(try.body), MANY(try.handlers), MANY(try.otherwise), MANY(try.finally)
#define CHILDREN_handler ONE(handler.type), MANY(handler.body)
#define CHILDREN_match ONE(match.subject), MANY(match.cases)
#define CHILDREN_match_case ONE(match_case.pattern), ONE(match_case.guard), MANY(match_case.body)
// clang-format on

#define AS_NODE_INFO(kind, member, description) [NODE_##kind] = {description, {CHILDREN_##member}},
static const struct {
    const char *description;
    ChildField children[MAX_CHILD_FIELDS + 1];
} node_info[NODE_KIND_COUNT] = {SYNTAX_NODES(AS_NODE_INFO)};

#define AS_OPERATOR_INFO(id, text, stem) [OPERATOR_##id] = {text, stem},
static const struct {
    const char *text, *method_stem;
} operator_info[OPERATOR_COUNT] = {SYNTAX_OPERATORS(AS_OPERATOR_INFO)};

void node_visit_children(const Node *node, void (*visit)(const Node *child, void *argument), void *argument)
{
    for (const ChildField *field = node_info[node->kind].children; field->offset != 0; field++) {
        const void *place = (const char *)node + field->offset;
        if (field->is_list) {
            const NodeList *list = place;
            for (int i = 0; i < list->count; i++)
                visit(list->items[i], argument);
        } else if (*(const Node *const *)place != NULL) {
            visit(*(const Node *const *)place, argument);
        }
    }
}

const char *node_description(const Node *node)
{
    return node_info[node->kind].description;
}

const char *node_text(Context *context, const Node *node)
{
    return string_copy(context, node->span.source->text + node->span.begin,
                       node->span.end - node->span.begin);
}

const char *operator_text(Operator op)
{
    return operator_info[op].text;
}

const char *operator_method_stem(Operator op)
{
    return operator_info[op].method_stem;
}
