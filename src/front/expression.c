/* Evaluates expressions. */
#include "front/tensor.h"

static int64_t constant_index(Front *front, const Object *index)
{
    if (!object_is_integer(index))
        front_reject(front, "an index must be an integer known at compile time, not %s",
                     object_description(front, index));
    return (int64_t)MAX(MIN(index->integer, INT32_MAX), INT32_MIN);
}

static Items range_items(Front *front, const Object *range)
{
    enum { MAX_LENGTH = 1 << 20 };
    const Object *const *fields = range->items.at;
    for (int i = RANGE_START; i <= RANGE_STEP; i++)
        if (!object_is_integer(fields[i]))
            front_reject(front, "this range must be known at compile time, but has %s",
                         object_description(front, fields[i]));
    ObjectList list = {0};
    Operator continues = fields[RANGE_STEP]->integer > 0 ? OPERATOR_LESS : OPERATOR_GREATER;
    for (const Object *next = fields[RANGE_START];
         front_operate(front, continues, next, fields[RANGE_STOP])->integer;
         next = front_operate(front, OPERATOR_ADD, next, fields[RANGE_STEP])) {
        if (list.count == MAX_LENGTH)
            front_reject(front, "a range that is unrolled may have at most %d values", MAX_LENGTH);
        LIST_PUSH(front->context, &list, next);
    }
    return items_of_list(&list);
}

Items front_items(Front *front, const Object *iterable)
{
    ObjectList list = {0};
    if (iterable->kind == OBJECT_FOREIGN)
        iterable = host_call_named(front, "builtins.tuple", ITEMS(iterable));
    switch (iterable->kind) {
    case OBJECT_TUPLE:
        return (Items){.at = iterable->items.at, .count = iterable->items.count};
    case OBJECT_RANGE:
        return range_items(front, iterable);
    case OBJECT_DICTIONARY:
        return iterable->items.at[0]->items;
    case OBJECT_STRING:
        for (const char *next = iterable->text; *next != '\0';) {
            const char *first = next++;
            while ((*next & 0xC0) == 0x80)
                next++;
            const char *character = string_copy(front->context, first, (size_t)(next - first));
            LIST_PUSH(front->context, &list, object_string(front, character));
        }
        return items_of_list(&list);
    default:
        front_reject(front, "expected a tuple, but got %s", object_description(front, iterable));
    }
}

static int64_t slice_bound(Front *front, const Object *bound, int count, bool is_backwards, int64_t absent)
{
    if (bound->kind == OBJECT_NONE)
        return absent;
    int64_t index = constant_index(front, bound);
    return index < 0 ? MAX(index + count, -(int)is_backwards) : MIN(index, count - is_backwards);
}

static Items slice_items(Front *front, Items items, const Object *slice)
{
    const Object *const *bounds = slice->items.at;
    int64_t step = bounds[2]->kind == OBJECT_NONE ? 1 : constant_index(front, bounds[2]);
    if (step == 0)
        front_reject(front, "a slice's step cannot be zero");
    int64_t start = slice_bound(front, bounds[0], items.count, step < 0, step < 0 ? items.count - 1 : 0);
    int64_t stop = slice_bound(front, bounds[1], items.count, step < 0, step < 0 ? -1 : items.count);
    ObjectList list = {0};
    for (int64_t i = start; step < 0 ? i > stop : i < stop; i += step)
        LIST_PUSH(front->context, &list, items.at[i]);
    return items_of_list(&list);
}

static const Object *sequence_subscript(Front *front, const Object *sequence, const Object *index)
{
    Items items = front_items(front, sequence);
    if (index->kind != OBJECT_SLICE) {
        int64_t place = constant_index(front, index);
        if (place < -items.count || place >= items.count)
            front_reject(front, "index %s is out of range for %d items", object_str(front, index),
                         items.count);
        return items.at[place < 0 ? place + items.count : place];
    }
    items = slice_items(front, items, index);
    if (sequence->kind != OBJECT_STRING)
        return object_tuple(front, items);
    Text text = {.context = front->context};
    for (int i = 0; i < items.count; i++)
        text_append(&text, items.at[i]->text);
    return object_string(front, text_string(&text));
}

const Object *front_subscript(Front *front, const Object *object, const Object *index)
{
    switch (object->kind) {
    case OBJECT_BOOL:
    case OBJECT_INT:
    case OBJECT_FLOAT:
    case OBJECT_TENSOR:
        return tensor_subscript(front, tensor_from(front, object), index);
    case OBJECT_TUPLE:
    case OBJECT_STRING:
    case OBJECT_RANGE:
        return sequence_subscript(front, object, index);
    case OBJECT_DICTIONARY: {
        int place = front_index_of(front, front_items(front, object), index);
        if (place < 0)
            front_reject(front, "%s is not a key of %s", object_repr(front, index),
                         object_str(front, object));
        front->dictionary_reads++;
        return object->items.at[1]->items.at[place];
    }
    case OBJECT_RECORD:
        return front_call_method(front, object, "__getitem__", ITEMS(index));
    case OBJECT_FOREIGN:
        if (index->kind == OBJECT_SLICE)
            index = host_call_named(front, "builtins.slice", index->items);
        return host_call_named(front, "operator.getitem", ITEMS(object, index));
    default:
        front_reject(front, "%s takes no subscript", object_description(front, object));
    }
}

static const Object *or_none(Front *front, const Node *node)
{
    return node != NULL ? front_expression(front, node) : &none_object;
}

/* Evaluates the items of a tuple or the arguments of a call, spreading those with a star. */
static ObjectList evaluate_all(Front *front, NodeList nodes)
{
    ObjectList list = {0};
    for (int i = 0; i < nodes.count; i++) {
        bool is_starred = nodes.items[i]->kind == NODE_STARRED;
        const Object *object = front_expression(front, is_starred ? nodes.items[i]->value : nodes.items[i]);
        Items items = is_starred ? front_items(front, object) : (Items){.at = &object, .count = 1};
        for (int j = 0; j < items.count; j++)
            LIST_PUSH(front->context, &list, items.at[j]);
    }
    return list;
}

static const Object *evaluate_call(Front *front, const Node *node)
{
    const Object *callee = front_expression(front, node->call.callee);
    ObjectList arguments = evaluate_all(front, node->call.arguments);
    LIST(const char *) names = {0};
    for (int i = 0; node->call.keywords.count > 0 && i < arguments.count; i++)
        LIST_PUSH(front->context, &names, NULL);
    for (int i = 0; i < node->call.keywords.count; i++) {
        const Node *keyword = node->call.keywords.items[i];
        const Object *object = front_expression(front, keyword->keyword.value);
        if (keyword->keyword.name != NULL) {
            LIST_PUSH(front->context, &names, keyword->keyword.name);
            LIST_PUSH(front->context, &arguments, object);
            continue;
        }
        Items keys = front_items(front, object);
        for (int j = 0; j < keys.count; j++) {
            if (keys.at[j]->kind != OBJECT_STRING)
                front_reject(front, "'**' needs keywords, but got %s", object_description(front, object));
            LIST_PUSH(front->context, &names, keys.at[j]->text);
            LIST_PUSH(front->context, &arguments, front_subscript(front, object, keys.at[j]));
        }
    }
    return front_call(front, callee, (Items){arguments.items, names.items, arguments.count});
}

static void comprehend(Front *front, const Node *node, int clause_index, ObjectList *results)
{
    if (clause_index == node->comprehension.clauses.count) {
        const Object *element = front_expression(front, node->comprehension.element);
        LIST_PUSH(front->context, results, element);
        return;
    }
    const Node *clause = node->comprehension.clauses.items[clause_index];
    Items items = front_items(front, front_expression(front, clause->clause.iterable));
    for (int i = 0; i < items.count; i++) {
        Span previous = front_enter(front, clause);
        front_count_step(front);
        front_assign(front, clause->clause.target, items.at[i]);
        bool is_kept = true;
        for (int j = 0; is_kept && j < clause->clause.conditions.count; j++)
            is_kept = front_truth(front, front_expression(front, clause->clause.conditions.items[j]));
        if (is_kept)
            comprehend(front, node, clause_index + 1, results);
        front_leave(front, previous);
    }
}

/* Of pairs with equal keys the last counts, in the place of the first. */
static const Object *dictionary_of(Front *front, Items pairs)
{
    ObjectList keys = {0}, values = {0};
    for (int i = 0; i < pairs.count; i++) {
        const Object *key = pairs.at[i]->items.at[0], *value = pairs.at[i]->items.at[1];
        int place = front_index_of(front, items_of_list(&keys), key);
        if (place >= 0) {
            values.items[place] = value;
            continue;
        }
        LIST_PUSH(front->context, &keys, key);
        LIST_PUSH(front->context, &values, value);
    }
    return object_dictionary(front, items_of_list(&keys), items_of_list(&values));
}

static const Object *evaluate_display(Front *front, const Node *node)
{
    ObjectList items = evaluate_all(front, node->items);
    return (node->kind == NODE_DICT ? dictionary_of : object_tuple)(front, items_of_list(&items));
}

static const Object *evaluate_pair(Front *front, const Node *node)
{
    if (node->pair.key == NULL)
        front_reject(front, "'**' in a dictionary is not supported in a kernel");
    const Object *key = front_expression(front, node->pair.key);
    if (!object_is_constant(key))
        front_reject(front, "a key must be known at compile time, but is %s", object_description(front, key));
    return object_tuple(front, ITEMS(key, front_expression(front, node->pair.value)));
}

static const Object *evaluate_comprehension(Front *front, const Node *node)
{
    State outside = state_copy(front, &front->frame->state);
    ObjectList results = {0};
    comprehend(front, node, 0, &results);
    front->frame->state = outside;
    return (node->kind == NODE_DICT_COMPREHENSION ? dictionary_of : object_tuple)(front,
                                                                                  items_of_list(&results));
}

/* A constant decides or drops out, wherever it stands; two tensors are combined element by element. */
static const Object *join_logical(Front *front, Operator op, const Object *tensor, const Object *right)
{
    if (right->kind == OBJECT_TENSOR)
        return tensor_operate(front, op, tensor, right);
    return front_truth(front, right) == (op == OPERATOR_OR) ? right : tensor;
}

static const Object *evaluate_logical(Front *front, const Node *node)
{
    Operator op = node->binary.op;
    const Object *left = front_expression(front, node->binary.left);
    if (left->kind == OBJECT_TENSOR)
        return join_logical(front, op, left, front_expression(front, node->binary.right));
    return front_truth(front, left) == (op == OPERATOR_OR) ? left
                                                           : front_expression(front, node->binary.right);
}

static const Object *evaluate_comparison(Front *front, const Node *node)
{
    const Object *left = front_expression(front, node->compare.first), *result = &true_object;
    for (int i = 0; i < node->compare.links.count; i++) {
        if (result->kind != OBJECT_TENSOR && !front_truth(front, result))
            break;
        const Node *link = node->compare.links.items[i];
        const Object *right = front_expression(front, link->unary.operand);
        const Object *holds = front_operate(front, link->unary.op, left, right);
        result = result->kind == OBJECT_TENSOR ? join_logical(front, OPERATOR_AND, result, holds) : holds;
        left = right;
    }
    return result;
}

static const Object *evaluate_conditional(Front *front, const Node *node)
{
    const Object *test = front_expression(front, node->conditional.condition);
    if (test->kind != OBJECT_TENSOR)
        return front_expression(front, front_truth(front, test) ? node->conditional.then
                                                                : node->conditional.otherwise);
    Branch branch = branch_begin(front, front_condition(front, test));
    branch_otherwise(front, &branch, front_expression(front, node->conditional.then));
    return tensor_decay(front,
                        branch_end(front, &branch, front_expression(front, node->conditional.otherwise)));
}

static const Object *evaluate_field(Front *front, const Node *node)
{
    const Object *object = front_expression(front, node->formatted.value);
    char conversion = node->formatted.conversion;
    if (conversion != 0)
        object =
            object_string(front, conversion == 's' ? object_str(front, object) : object_repr(front, object));
    if (node->formatted.format == NULL)
        return object;
    return host_call_named(front, "builtins.format",
                           ITEMS(object, front_expression(front, node->formatted.format)));
}

static const Object *evaluate_fstring(Front *front, const Node *node)
{
    Text text = {.context = front->context};
    for (int i = 0; i < node->items.count; i++)
        text_append(&text, object_str(front, front_expression(front, node->items.items[i])));
    return object_string(front, text_string(&text));
}

static const Object *evaluate_lambda(Front *front, const Node *node)
{
    Frame *enclosing = COPY_ARRAY(front->context, Frame, front->frame, 1);
    enclosing->state = state_copy(front, &front->frame->state);
    const Definition *outer = enclosing->definition;
    Definition *lambda = NEW(front->context, Definition);
    *lambda = (Definition){node, outer->origin, outer->part, enclosing, outer->is_constexpr};
    return object_new(front, (Object){OBJECT_FUNCTION, .function = lambda});
}

static const Object *evaluate_slice(Front *front, const Node *node)
{
    const Object *start = or_none(front, node->slice.start), *stop = or_none(front, node->slice.stop);
    return object_compound(front, OBJECT_SLICE, NULL, ITEMS(start, stop, or_none(front, node->slice.step)));
}

static const Object *evaluate_node(Front *front, const Node *node)
{
    const Object *first;
    switch (node->kind) {
    case NODE_NAME:
        return front_look_up(front, node->name);
    case NODE_INTEGER:
        if (node->integer.is_too_large)
            front_refuse(front, "a compile-time integer may have at most 128 bits");
        return object_int(front, node->integer.value);
    case NODE_FLOAT:
        return object_float(front, node->real);
    case NODE_STRING:
        return object_string(front, node->string.bytes);
    case NODE_TRUE:
    case NODE_FALSE:
        return object_bool(node->kind == NODE_TRUE);
    case NODE_NONE:
        return &none_object;
    case NODE_FSTRING:
        return evaluate_fstring(front, node);
    case NODE_FORMATTED:
        return evaluate_field(front, node);
    case NODE_TUPLE:
    case NODE_LIST:
    case NODE_DICT:
        return evaluate_display(front, node);
    case NODE_PAIR:
        return evaluate_pair(front, node);
    case NODE_DICT_COMPREHENSION:
    case NODE_LIST_COMPREHENSION:
    case NODE_GENERATOR:
        return evaluate_comprehension(front, node);
    case NODE_UNARY:
        return front_operate(front, node->unary.op, front_expression(front, node->unary.operand), NULL);
    case NODE_BINARY:
        first = front_expression(front, node->binary.left);
        return front_operate(front, node->binary.op, first, front_expression(front, node->binary.right));
    case NODE_LOGICAL:
        return evaluate_logical(front, node);
    case NODE_COMPARE:
        return evaluate_comparison(front, node);
    case NODE_CONDITIONAL:
        return evaluate_conditional(front, node);
    case NODE_LAMBDA:
        return evaluate_lambda(front, node);
    case NODE_CALL:
        return evaluate_call(front, node);
    case NODE_ATTRIBUTE:
        return front_attribute(front, front_expression(front, node->attribute.object), node->attribute.name);
    case NODE_SUBSCRIPT:
        first = front_expression(front, node->subscript.object);
        return front_subscript(front, first, front_expression(front, node->subscript.index));
    case NODE_SLICE:
        return evaluate_slice(front, node);
    default:
        front_reject(front, "%s is not supported in a kernel", node_description(node));
    }
}

const Object *front_expression(Front *front, const Node *node)
{
    Span previous = front_enter(front, node);
    const Object *result = evaluate_node(front, node);
    front_leave(front, previous);
    return result;
}
