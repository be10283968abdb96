/* Picks a file's kernel, and reads its decorators: `jit`, `autotune` and `heuristics`. */
#include "base/text.h"
#include "file_host/scopes.h"

#include <string.h>

enum { MAX_CONFIGS = 4096, MAX_CONFIG_STEPS = 1 << 15, MAX_CONFIG_DEPTH = 32 };

static noreturn void fail_to_read(Place place, const Node *node)
{
    fail_at(place.scope->host->context, TILEC_ERROR_UNSUPPORTED, node->span,
            "only Python could tell the value of this");
}

/* The argument that a call gives at a position (-1 for none) or under a keyword, or NULL. */
static const Node *argument_of(const Node *call, int position, const char *keyword)
{
    if (call->kind != NODE_CALL)
        return NULL;
    if (position >= 0 && position < call->call.arguments.count)
        return call->call.arguments.items[position];
    for (int i = 0; i < call->call.keywords.count; i++) {
        const Node *given = call->call.keywords.items[i];
        if (given->keyword.name != NULL && strcmp(given->keyword.name, keyword) == 0)
            return given->keyword.value->kind != NODE_NONE ? given->keyword.value : NULL;
    }
    return NULL;
}

/* A TUPLE with one more named item, which hides an earlier one of that name. */
static tilec_object with_item(Context *context, tilec_object tuple, const char *name, tilec_object item)
{
    tilec_object *items = NEW_ARRAY(context, tilec_object, tuple.count + 1);
    const char **names = NEW_ARRAY(context, const char *, tuple.count + 1);
    size_t count = 0;
    for (size_t i = 0; i < tuple.count; i++) {
        items[count] = tuple.items[i];
        names[count] = tuple.names[i];
        count += strcmp(tuple.names[i], name) != 0;
    }
    items[count] = item;
    names[count] = name;
    return (tilec_object){.kind = TILEC_OBJECT_TUPLE, .items = items, .names = names, .count = count + 1};
}

/* What a function returns, if that is all that it does; else NULL. */
static const Node *returned_expression(const Node *function)
{
    NodeList body = function->function.body;
    bool has_docstring = body.items[0]->kind == NODE_EXPRESSION && body.items[0]->value->kind == NODE_STRING;
    const Node *last = body.items[body.count - 1];
    return body.count == 1 + has_docstring && last->kind == NODE_RETURN ? last->value : NULL;
}

/* Follows a name to the expression or the `def` that it stands for, and moves the place there. */
static const Node *see_through(Place *place, const Node *node)
{
    while (node->kind == NODE_NAME) {
        const Binding *binding = binding_at(*place, node->name);
        if (binding == NULL || binding->target == NULL)
            break;
        if (binding->target->kind == NODE_FUNCTION)
            return binding->target;
        if (binding->target->kind != NODE_NAME)
            break;
        *place = place_before(place->scope, binding->statement);
        node = binding->statement->assign.value;
    }
    return node;
}

static const char *key_of(Place place, const Node *pair, const tilec_object *names)
{
    tilec_object key = pair->pair.key != NULL ? evaluate_at(place, pair->pair.key, names) : (tilec_object){0};
    if (key.kind != TILEC_OBJECT_STRING)
        fail_to_read(place, pair);
    return key.text;
}

/* ---- Configurations ---- */

typedef struct ConfigReader {
    FileKernel *kernel;
    Place place;
    const Node *node;
    int depth;
    int *steps_left;
    tilec_object names; /* of the comprehensions round this place */
} ConfigReader;

static int read_option(const ConfigReader *reader, int position, const char *keyword)
{
    const Node *node = argument_of(reader->node, position, keyword);
    tilec_object value = node != NULL ? evaluate_at(reader->place, node, &reader->names) : (tilec_object){0};
    if (node != NULL && (value.kind != TILEC_OBJECT_INT || value.integer < 0 || value.integer > INT32_MAX))
        fail_to_read(reader->place, node);
    return (int)value.integer;
}

static void read_config(const ConfigReader *reader)
{
    Context *context = reader->place.scope->host->context;
    FileConfig config = {{.kind = TILEC_OBJECT_TUPLE},
                         read_option(reader, 1, "num_warps"),
                         read_option(reader, 2, "num_stages"),
                         read_option(reader, 3, "num_ctas"),
                         read_option(reader, 4, "maxnreg")};
    const Node *constants = argument_of(reader->node, 0, "kwargs");
    if (constants == NULL || argument_of(reader->node, 5, "pre_hook") != NULL ||
        reader->kernel->configs.count == MAX_CONFIGS)
        fail_to_read(reader->place, reader->node);
    bool is_dict_call = constants->kind == NODE_CALL && is_named(reader->place, constants, "dict") &&
                        constants->call.arguments.count == 0;
    if (!is_dict_call && constants->kind != NODE_DICT)
        fail_to_read(reader->place, constants);
    NodeList entries = is_dict_call ? constants->call.keywords : constants->items;
    for (int i = 0; i < entries.count; i++) {
        const Node *entry = entries.items[i],
                   *value = is_dict_call ? entry->keyword.value : entry->pair.value;
        const char *name = is_dict_call ? entry->keyword.name : key_of(reader->place, entry, &reader->names);
        if (name == NULL)
            fail_to_read(reader->place, entry);
        config.constants =
            with_item(context, config.constants, name, evaluate_at(reader->place, value, &reader->names));
    }
    LIST_PUSH(context, &reader->kernel->configs, config);
}

static void read_configs(const ConfigReader *outer, const Node *node);

static void bind_names(ConfigReader *reader, const Node *target, tilec_object value)
{
    if (target->kind == NODE_NAME) {
        reader->names = with_item(reader->place.scope->host->context, reader->names, target->name, value);
        return;
    }
    if (target->kind != NODE_TUPLE || value.kind != TILEC_OBJECT_TUPLE ||
        value.count != (size_t)target->items.count)
        fail_to_read(reader->place, target);
    for (int i = 0; i < target->items.count; i++)
        bind_names(reader, target->items.items[i], value.items[i]);
}

static void read_comprehension(const ConfigReader *outer, int clause_index)
{
    NodeList clauses = outer->node->comprehension.clauses;
    if (clause_index == clauses.count) {
        read_configs(outer, outer->node->comprehension.element);
        return;
    }
    const Node *clause = clauses.items[clause_index];
    tilec_object values = evaluate_at(outer->place, clause->clause.iterable, &outer->names);
    if (values.kind != TILEC_OBJECT_TUPLE || outer->depth > MAX_CONFIG_DEPTH)
        fail_to_read(outer->place, clause->clause.iterable);
    for (size_t i = 0; i < values.count; i++) {
        ConfigReader reader = *outer;
        reader.depth++;
        if (--*reader.steps_left < 0)
            fail_to_read(reader.place, clause);
        bind_names(&reader, clause->clause.target, values.items[i]);
        bool is_wanted = true;
        for (int j = 0; is_wanted && j < clause->clause.conditions.count; j++)
            is_wanted = holds_at(reader.place, clause->clause.conditions.items[j], &reader.names);
        if (is_wanted)
            read_comprehension(&reader, clause_index + 1);
    }
}

/* Lists, their sums and comprehensions, and names and plain functions that stand for those. */
static void read_configs(const ConfigReader *outer, const Node *node)
{
    ConfigReader reader = *outer;
    reader.node = node = see_through(&reader.place, node);
    if (++reader.depth > MAX_CONFIG_DEPTH || --*reader.steps_left < 0)
        fail_to_read(reader.place, node);
    if (node->kind == NODE_LIST || node->kind == NODE_TUPLE) {
        for (int i = 0; i < node->items.count; i++)
            read_configs(&reader, node->items.items[i]);
    } else if (node->kind == NODE_BINARY && node->binary.op == OPERATOR_ADD) {
        read_configs(&reader, node->binary.left);
        read_configs(&reader, node->binary.right);
    } else if (node->kind == NODE_LIST_COMPREHENSION) {
        read_comprehension(&reader, 0);
    } else if (node->kind == NODE_CALL && is_named(reader.place, node, "Config")) {
        read_config(&reader);
    } else if (node->kind == NODE_CALL && node->call.arguments.count + node->call.keywords.count == 0) {
        Place anywhere = reader.place;
        const Node *callee = see_through(&anywhere, node->call.callee);
        if (callee->kind != NODE_FUNCTION || callee->function.parameters.count > 0 ||
            returned_expression(callee) == NULL)
            fail_to_read(reader.place, node);
        read_configs(&reader, returned_expression(callee));
    } else {
        fail_to_read(reader.place, node);
    }
}

static void read_all_configs(Context *context, void *argument)
{
    (void)context;
    const ConfigReader *reader = argument;
    read_configs(reader, reader->node);
}

/* ---- Decorators ---- */

/* A list of parameters, by name or by position. */
static NameList read_names(Place place, const Node *definition, const Node *list)
{
    NameList names = {0};
    if (list == NULL)
        return names;
    NodeList parameters = definition->function.parameters;
    tilec_object given = evaluate_at(place, list, NULL);
    if (given.kind != TILEC_OBJECT_TUPLE)
        fail_to_read(place, list);
    for (const tilec_object *item = given.items; item != NULL && item < given.items + given.count; item++) {
        if (item->kind == TILEC_OBJECT_STRING)
            LIST_PUSH(place.scope->host->context, &names, item->text);
        else if (item->kind == TILEC_OBJECT_INT && item->integer >= 0 && item->integer < parameters.count)
            LIST_PUSH(place.scope->host->context, &names, parameters.items[item->integer]->parameter.name);
    }
    return names;
}

static void read_autotune(FileKernel *kernel, Place place, const Node *definition, const Node *decorator)
{
    FileHost *host = place.scope->host;
    int steps_left = MAX_CONFIG_STEPS;
    ConfigReader reader = {kernel, place,       argument_of(decorator, 0, "configs"),
                           0,      &steps_left, {.kind = TILEC_OBJECT_TUPLE}};
    if (reader.node == NULL)
        fail_to_read(place, decorator);
    /* Pruning may rule out configurations that would give wrong results, and hooks may prepare memory. */
    if (argument_of(decorator, 2, "prune_configs_by") != NULL ||
        argument_of(decorator, 5, "pre_hook") != NULL) {
        kernel->why_no_configs = "its @autotune calls Python functions";
    } else if (context_run(host->context, read_all_configs, &reader) != TILEC_OK) {
        const Diagnostic *failure = &host->context->diagnostic;
        host->depth = 0;
        kernel->configs.count = 0;
        kernel->why_no_configs =
            string_printf(host->context, "only Python could evaluate its configurations (line %d)",
                          span_position(failure->span).line);
    } else {
        kernel->key = read_names(place, definition, argument_of(decorator, 1, "key"));
        kernel->reset_to_zero = read_names(place, definition, argument_of(decorator, 3, "reset_to_zero"));
        kernel->restore_value = read_names(place, definition, argument_of(decorator, 4, "restore_value"));
    }
}

/* Rules that cannot be found are left out: the caller must then give those parameters. */
static void read_heuristics(FileKernel *kernel, Place place, const Node *decorator)
{
    const Node *rules = argument_of(decorator, 0, "values");
    rules = rules != NULL ? see_through(&place, rules) : decorator;
    for (int i = 0; rules->kind == NODE_DICT && i < rules->items.count; i++) {
        const Node *pair = rules->items.items[i];
        FileHeuristic heuristic = {key_of(place, pair, NULL), pair->pair.value};
        LIST_PUSH(place.scope->host->context, &kernel->heuristics, heuristic);
    }
}

static const Node *function_of_rule(const FileKernel *kernel, int index)
{
    Place place = *(const Place *)kernel->function.handle, anywhere = place;
    const Node *rule = see_through(&anywhere, kernel->heuristics.items[index].rule);
    if ((rule->kind != NODE_LAMBDA && rule->kind != NODE_FUNCTION) || rule->function.parameters.count != 1 ||
        returned_expression(rule) == NULL)
        fail_to_read(place, kernel->heuristics.items[index].rule);
    return rule;
}

const Node *file_heuristic_expression(const FileKernel *kernel, int index)
{
    return returned_expression(function_of_rule(kernel, index));
}

tilec_object file_heuristic_value(const FileKernel *kernel, int index, const Node *part,
                                  const tilec_object *arguments)
{
    Place place = *(const Place *)kernel->function.handle;
    Context *context = place.scope->host->context;
    const char *name = function_of_rule(kernel, index)->function.parameters.items[0]->parameter.name;
    tilec_object names = with_item(context, (tilec_object){0}, name, dictionary_of(context, *arguments));
    place.scope->host->depth = 0; /* a caller may go on after a part has failed */
    return evaluate_at(place, part, &names);
}

/* ---- Picking the kernel ---- */

typedef struct Search {
    Scope *module;
    NodeList kernels; /* the jit functions, in order */
    Map mentioned;    /* the names that they use */
} Search;

static void note_mentions(const Node *node, void *argument)
{
    Search *search = argument;
    if (node->kind == NODE_NAME)
        map_put_string(search->module->host->context, &search->mentioned, node->name, search);
    node_visit_children(node, note_mentions, search);
}

static void find_kernels(const Node *node, void *argument)
{
    Search *search = argument;
    if (node->kind == NODE_FUNCTION && find_decorator(search->module, node, "jit") != NULL) {
        LIST_PUSH(search->module->host->context, &search->kernels, node);
        note_mentions(node, search);
    } else if (node->kind == NODE_MODULE || node->kind == NODE_IF || node->kind == NODE_TRY) {
        node_visit_children(node, find_kernels, search);
    }
}

static const Node *pick_kernel(Scope *module, const char *name)
{
    Context *context = module->host->context;
    const char *path = module->node->span.source->path;
    Search search = {.module = module};
    find_kernels(module->node, &search);
    if (search.kernels.count == 0)
        fail_at(context, TILEC_ERROR_ARGUMENT, NO_SPAN, "%s has no top-level function with @triton.jit",
                path);

    Text choices = {.context = context};
    const char *only = NULL;
    for (int i = 0; i < search.kernels.count; i++) {
        const char *candidate = search.kernels.items[i]->function.name;
        if (map_get_string(&search.mentioned, candidate) == NULL || search.kernels.count == 1) {
            only = choices.length == 0 ? candidate : NULL;
            text_printf(&choices, "%s%s", choices.length > 0 ? ", " : "", candidate);
            map_put_string(context, &search.mentioned, candidate, &search);
        }
    }
    if (name == NULL && only == NULL)
        fail_at(context, TILEC_ERROR_ARGUMENT, NO_SPAN, "%s has several kernels; name one: %s", path,
                text_string(&choices));
    name = name != NULL ? name : only;
    Place end = {module, AFTER_ALL};
    const Node *definition = see_through(&end, &(Node){.kind = NODE_NAME, .name = name});
    for (int i = 0; i < search.kernels.count; i++)
        if (search.kernels.items[i] == definition)
            return search.kernels.items[i];
    fail_at(context, TILEC_ERROR_ARGUMENT, NO_SPAN, "%s has no kernel '%s'; it has %s", path, name,
            text_string(&choices));
}

const FileKernel *file_host_kernel(FileHost *host, const char *name)
{
    const Node *definition = pick_kernel(host->main, name);
    Place place = place_before(host->main, definition);
    FileKernel *kernel = NEW(host->context, FileKernel);
    kernel->function = function_object(host->main, definition);
    for (int i = 0; i < definition->function.decorators.count; i++) {
        const Node *decorator = definition->function.decorators.items[i];
        if (is_named(place, decorator, "autotune")) {
            read_autotune(kernel, place, definition, decorator);
        } else if (is_named(place, decorator, "heuristics")) {
            read_heuristics(kernel, place, decorator);
        } else if (is_named(place, decorator, "jit")) {
            kernel->is_gluon = strstr(dotted_name(place, decorator), "gluon") != NULL;
            kernel->do_not_specialize =
                read_names(place, definition, argument_of(decorator, -1, "do_not_specialize"));
            kernel->do_not_specialize_on_alignment =
                read_names(place, definition, argument_of(decorator, -1, "do_not_specialize_on_alignment"));
        }
    }
    return kernel;
}
