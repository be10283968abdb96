/* Classes whose instances may hold tensors: named tuples, aggregates, and the prelude's own. */
#include "front/builtin.h"

static void add_field(Front *front, Class *class, const char *name, const Node *default_value)
{
    Node *field = NEW(front->context, Node);
    *field = (Node){NODE_PARAMETER, .parameter = {name, PARAMETER_ORDINARY, NULL, default_value}};
    LIST_PUSH(front->context, &class->fields, field);
}

static const Class *with_field_names(Front *front, Class *class)
{
    const char **names = NEW_ARRAY(front->context, const char *, class->fields.count);
    for (int i = 0; i < class->fields.count; i++)
        names[i] = class->fields.items[i]->parameter.name;
    class->field_names = names;
    return class;
}

const Class *class_of_host(Front *front, const tilec_object *origin, bool is_tuple)
{
    Class *class = NEW(front->context, Class);
    class->name = origin->text != NULL ? origin->text : "tuple";
    class->origin = object_new(front, (Object){OBJECT_FOREIGN, .handle = origin->handle, .foreign = origin});
    for (size_t i = 0; i < origin->count; i++)
        add_field(front, class, origin->names[i], NULL);
    class->is_tuple = is_tuple || class_member(front, class, "_field_defaults") != NULL;
    return with_field_names(front, class);
}

const Class *class_of_prelude(Front *front, struct Part *part, const Node *node)
{
    Class *class = NEW(front->context, Class);
    *class = (Class){node->class.name, .node = node, .part = part};
    if (node->class.bases.count > 0) {
        const Object *base =
            front_global_expression(front, &(Definition){.part = part}, node->class.bases.items[0]);
        ENSURE(front->context, base->kind == OBJECT_CLASS);
        class->base = base->class;
        for (int i = 0; i < base->class->fields.count; i++)
            LIST_PUSH(front->context, &class->fields, base->class->fields.items[i]);
    }
    for (int i = 0; i < node->class.body.count; i++) {
        const Node *statement = node->class.body.items[i];
        if (statement->kind == NODE_ANNOTATED_ASSIGN)
            add_field(front, class, statement->assign.targets.items[0]->name, statement->assign.value);
    }
    return with_field_names(front, class);
}

const Object *class_member(Front *front, const Class *class, const char *name)
{
    if (class->origin != NULL)
        return class->origin->handle != NULL ? host_attribute(front, class->origin, name) : NULL;
    for (int i = 0; i < class->node->class.body.count; i++) {
        const Node *statement = class->node->class.body.items[i];
        if (statement->kind == NODE_ASSIGN && same_text(statement->assign.targets.items[0]->name, name))
            return library_statement(front, class->part, statement);
        if (statement->kind == NODE_FUNCTION && same_text(statement->function.name, name)) {
            const Object *method = library_statement(front, class->part, statement);
            method->function->is_method = true;
            return method;
        }
    }
    return class->base != NULL ? class_member(front, class->base, name) : NULL;
}

bool class_extends(const Class *class, const Class *base)
{
    return class != NULL && (class == base || class_extends(class->base, base));
}

/* An aggregate's field that is annotated as a tensor, or with a class of records, must hold one. */
static void check_annotation(Front *front, const Class *class, const char *name, const Object *field)
{
    const Object *annotations = class->origin != NULL ? class_member(front, class, "__annotations__") : NULL;
    const Object *key = object_string(front, name);
    if (annotations == NULL || !front_truth(front, front_operate(front, OPERATOR_IN, key, annotations)))
        return;
    const Object *wanted = front_subscript(front, annotations, key);
    bool is_checked = wanted->kind == OBJECT_CLASS ||
                      (wanted->kind == OBJECT_BUILTIN && same_text(wanted->builtin->name, "tensor"));
    if (is_checked && !front_truth(front, front_call(front, library_get(front, "python", "isinstance"),
                                                     ITEMS(field, wanted))))
        front_reject(front, "the field '%s' of %s must be a %s, but is %s", name, class->name,
                     wanted->kind == OBJECT_CLASS ? wanted->class->name : "tensor",
                     object_description(front, field));
}

static const Object *run_initializer(Front *front, const Object *initializer, const Object *record,
                                     Items arguments)
{
    front_inline(front, initializer->function, items_after(front, record, arguments), &record);
    for (int i = 0; record->kind == OBJECT_RECORD && i < record->items.count; i++)
        check_annotation(front, record->class, record->class->field_names[i],
                         front_defined(front, record->items.at[i]));
    return record;
}

static const Object *unset_record(Front *front, const Class *class)
{
    const Object **items = NEW_ARRAY(front->context, const Object *, class->fields.count);
    for (int i = 0; i < class->fields.count; i++)
        items[i] = object_undefined(front, NO_SPAN,
                                    string_printf(front->context, "the constructor of %s has not set '%s'",
                                                  class->name, class->field_names[i]));
    return object_compound(front, OBJECT_RECORD, class,
                           (Items){items, class->field_names, class->fields.count});
}

static const Object **bind_host_fields(Front *front, const Class *class, Items arguments)
{
    const Object **items = bind_arguments(front, class->name, class->fields, arguments);
    for (int i = 0; i < class->fields.count; i++) {
        if (items[i] != NULL)
            continue;
        const Object *defaults = class_member(front, class, "_field_defaults");
        const Object *name = object_string(front, class->field_names[i]);
        if (defaults == NULL || !front_truth(front, front_operate(front, OPERATOR_IN, name, defaults)))
            front_reject(front, "%s() needs an argument for '%s'", class->name, name->text);
        items[i] = front_subscript(front, defaults, name);
    }
    return items;
}

static const Object *function_member(Front *front, const Class *class, const char *name)
{
    const Object *member = class->is_tuple ? NULL : class_member(front, class, name);
    return member != NULL && member->kind == OBJECT_FUNCTION ? member : NULL;
}

const Object *class_construct(Front *front, const Class *class, Items arguments)
{
    const Object *initializer = function_member(front, class, "__init__");
    if (initializer != NULL)
        return run_initializer(front, initializer, unset_record(front, class), arguments);
    const Object **items = class->origin != NULL
                               ? bind_host_fields(front, class, arguments)
                               : bind_with_defaults(front, &(Definition){.part = class->part}, class->name,
                                                    class->fields, arguments);
    const Object *record = object_compound(front, class->is_tuple ? OBJECT_TUPLE : OBJECT_RECORD, class,
                                           (Items){items, class->field_names, class->fields.count});
    initializer = function_member(front, class, "__post_init__");
    return initializer != NULL ? run_initializer(front, initializer, record, (Items){0}) : record;
}
