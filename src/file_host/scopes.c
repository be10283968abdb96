/* Finds which statement of a file binds each name. */
#include "file_host/scopes.h"

#include "base/text.h"

#include <string.h>

typedef struct Collector {
    Scope *scope;
    const Node *statement;
    Guard *guard;
} Collector;

static void bind(const Collector *collector, const char *name, const Node *target, int item)
{
    Context *context = collector->scope->host->context;
    Binding *binding = NEW(context, Binding);
    *binding = (Binding){collector->scope, collector->statement,
                         target,           item,
                         collector->guard, map_get_string(&collector->scope->bindings, name)};
    map_put_string(context, &collector->scope->bindings, name, binding);
}

static bool is_sequence(const Node *node)
{
    return node->kind == NODE_TUPLE || node->kind == NODE_LIST;
}

/* Binds the names in a target to values that only running the statement could tell. */
static void bind_unknown(const Node *target, void *collector)
{
    if (target->kind == NODE_NAME)
        bind(collector, target->name, NULL, 0);
    else if (target->kind == NODE_SUBSCRIPT)
        bind_unknown(target->subscript.object, collector);
    else if (is_sequence(target) || target->kind == NODE_STARRED)
        node_visit_children(target, bind_unknown, collector);
}

static void bind_target(Collector *collector, const Node *target)
{
    bool is_flat = is_sequence(target);
    for (int i = 0; is_flat && i < target->items.count; i++)
        is_flat = target->items.items[i]->kind == NODE_NAME;
    if (is_flat)
        for (int i = 0; i < target->items.count; i++)
            bind(collector, target->items.items[i]->name, target, i);
    else if (target->kind == NODE_NAME)
        bind(collector, target->name, target, 0);
    else
        bind_unknown(target, collector);
}

/* For loops and their like: whatever is assigned in them, or has a method such as `append` called. */
static void bind_all_unknown(const Node *node, void *collector)
{
    const Node *call = node->kind == NODE_EXPRESSION && node->value->kind == NODE_CALL ? node->value : NULL;
    if (call != NULL && call->call.callee->kind == NODE_ATTRIBUTE) {
        static const char *const mutators[] = {"append", "extend", "insert", "pop",    "remove",
                                               "update", "clear",  "sort",   "reverse"};
        for (int i = 0; i < COUNT_OF(mutators); i++)
            if (strcmp(call->call.callee->attribute.name, mutators[i]) == 0)
                bind_unknown(call->call.callee->attribute.object, collector);
    } else if (node->kind == NODE_ASSIGN || node->kind == NODE_ANNOTATED_ASSIGN) {
        for (int i = 0; i < node->assign.targets.count; i++)
            bind_unknown(node->assign.targets.items[i], collector);
    } else if (node->kind == NODE_AUGMENTED_ASSIGN) {
        bind_unknown(node->binary.left, collector);
    } else if (node->kind == NODE_FUNCTION) {
        bind(collector, node->function.name, NULL, 0);
    } else if (node->kind != NODE_CLASS && node->kind != NODE_EXPRESSION) {
        if (node->kind == NODE_FOR)
            bind_unknown(node->loop.target, collector);
        node_visit_children(node, bind_all_unknown, collector);
    }
}

/* Host code may call a function that assigns to the file's names. */
static void bind_globals_unknown(const Node *node, void *collector)
{
    node_visit_children(node, node->kind == NODE_GLOBAL ? bind_unknown : bind_globals_unknown, collector);
}

static void collect(Scope *scope, NodeList statements, Guard *guard);

static void collect_arm(Scope *scope, const Node *branch, bool wanted, Guard *outer)
{
    Guard *guard = NEW(scope->host->context, Guard);
    *guard = (Guard){branch->branch.condition, wanted, outer};
    collect(scope, wanted ? branch->branch.body : branch->branch.otherwise, guard);
}

static void collect_statement(Scope *scope, const Node *statement, Guard *guard)
{
    Collector collector = {scope, statement, guard};
    switch (statement->kind) {
    case NODE_IMPORT:
    case NODE_IMPORT_FROM:
        for (int i = 0; i < statement->import.aliases.count; i++) {
            const Node *alias = statement->import.aliases.items[i];
            const char *name = alias->alias.as_name != NULL ? alias->alias.as_name : alias->alias.name;
            bind(&collector, string_copy(scope->host->context, name, strcspn(name, ".")), alias, 0);
        }
        break;
    case NODE_ASSIGN:
    case NODE_ANNOTATED_ASSIGN:
        for (int i = 0; i < statement->assign.targets.count && statement->assign.value != NULL; i++)
            bind_target(&collector, statement->assign.targets.items[i]);
        break;
    case NODE_FUNCTION:
        bind(&collector, statement->function.name, statement, 0);
        bind_globals_unknown(statement, &collector);
        break;
    case NODE_CLASS:
        bind(&collector, statement->class.name, statement, 0);
        break;
    case NODE_IF:
        collect_arm(scope, statement, true, guard);
        collect_arm(scope, statement, false, guard);
        break;
    case NODE_TRY: /* taken to succeed, as an import from a recent Triton does */
        collect(scope, statement->try.body, guard);
        collect(scope, statement->try.otherwise, guard);
        collect(scope, statement->try.finally, guard);
        break;
    default:
        bind_all_unknown(statement, &collector);
    }
}

static void collect(Scope *scope, NodeList statements, Guard *guard)
{
    for (int i = 0; i < statements.count; i++)
        collect_statement(scope, statements.items[i], guard);
}

Scope *scope_create(FileHost *host, const Node *node, Scope *module)
{
    Scope *scope = NEW(host->context, Scope);
    *scope = (Scope){.host = host, .node = node, .module = module != NULL ? module : scope};
    collect(scope, node->kind == NODE_CLASS ? node->class.body : node->items, NULL);
    return scope;
}

static bool guard_holds(Scope *scope, const Guard *guard)
{
    return guard == NULL ||
           (guard_holds(scope, guard->outer) &&
            holds_at(place_before(scope, guard->condition), guard->condition, NULL) == guard->wanted);
}

Binding *binding_at(Place place, const char *name)
{
    Scope *scope = place.scope;
    for (Binding *binding = map_get_string(&scope->bindings, name); binding != NULL;
         binding = binding->earlier)
        if (binding->statement->span.end <= place.offset && guard_holds(scope, binding->guard))
            return binding;
    return NULL;
}

const char *dotted_name(Place place, const Node *expression)
{
    Context *context = place.scope->host->context;
    if (expression->kind == NODE_CALL)
        return dotted_name(place, expression->call.callee);
    if (expression->kind == NODE_ATTRIBUTE)
        return string_printf(context, "%s.%s", dotted_name(place, expression->attribute.object),
                             expression->attribute.name);
    if (expression->kind != NODE_NAME)
        return "";
    const Binding *binding = binding_at((Place){place.scope->module, place.offset}, expression->name);
    if (binding == NULL || binding->target == NULL || binding->target->kind != NODE_ALIAS)
        return expression->name;
    if (binding->statement->kind == NODE_IMPORT_FROM)
        return string_printf(context, "%s.%s", binding->statement->import.module,
                             binding->target->alias.name);
    return binding->target->alias.as_name != NULL ? binding->target->alias.name : expression->name;
}

bool is_named(Place place, const Node *expression, const char *last)
{
    const char *name = dotted_name(place, expression), *dot = strrchr(name, '.');
    return strcmp(dot != NULL ? dot + 1 : name, last) == 0;
}

const Node *find_decorator(Scope *scope, const Node *definition, const char *last)
{
    NodeList decorators =
        definition->kind == NODE_CLASS ? definition->class.decorators : definition->function.decorators;
    for (int i = 0; i < decorators.count; i++)
        if (is_named(place_before(scope, definition), decorators.items[i], last))
            return decorators.items[i];
    return NULL;
}
