/* Evaluates bindings into objects, and answers the front end's questions with them. */
#include "base/text.h"
#include "file_host/scopes.h"
#include "front/front.h"

#include <string.h>

enum { MAX_EVALUATION_DEPTH = 24 };

static void *handle_of(Place place)
{
    return COPY_ARRAY(place.scope->host->context, Place, &place, 1);
}

static void descend(FileHost *host, Span span)
{
    if (++host->depth > MAX_EVALUATION_DEPTH)
        fail_at(host->context, TILEC_ERROR_RESOURCES, span,
                "this is defined through too many other names: the limit is %d", MAX_EVALUATION_DEPTH);
}

/* The expression's text between `before` and a closing parenthesis, still at its line and column. */
static tilec_object evaluate_wrapped(Place place, const char *before, const Node *expression,
                                     const tilec_object *names)
{
    FileHost *host = place.scope->host;
    Position position = span_position(expression->span);
    const char *text = string_printf(host->context, "%s\n%*s%s\n)", before, position.column - 1, "",
                                     node_text(host->context, expression));
    Source *source = NEW(host->context, Source);
    *source = (Source){expression->span.source->path, text, strlen(text), position.line - 1};
    tilec_object scope = {.kind = TILEC_OBJECT_FUNCTION, .handle = handle_of(place)};
    descend(host, expression->span);
    tilec_object result = front_evaluate(host->context, &host->callbacks, &scope, source, names);
    host->depth--;
    return result;
}

tilec_object evaluate_at(Place place, const Node *expression, const tilec_object *names)
{
    return evaluate_wrapped(place, "(", expression, names);
}

bool holds_at(Place place, const Node *condition, const tilec_object *names)
{
    return evaluate_wrapped(place, "not (", condition, names).integer == 0;
}

static const tilec_object *named_item(const tilec_object *object, const char *name)
{
    for (size_t i = object->count; object->names != NULL && object->items != NULL && i-- > 0;)
        if (object->names[i] != NULL && strcmp(object->names[i], name) == 0)
            return &object->items[i];
    return NULL;
}

/* ---- Definitions ---- */

tilec_object function_object(Scope *scope, const Node *definition)
{
    Span span = definition->span;
    const char *text = span.source->text;
    while (span.begin > 0 && text[span.begin - 1] != '\n' && text[span.begin - 1] != '\r')
        span.begin--;
    return (tilec_object){
        .kind = TILEC_OBJECT_FUNCTION,
        .is_constexpr = find_decorator(scope, definition, "jit") == NULL,
        .handle = handle_of((Place){scope->module, AFTER_ALL}),
        .text = string_copy(scope->host->context, text + span.begin,
                            span.end - span.begin + strcspn(text + span.end, "\r\n")),
        .path = span.source->path,
        .first_line = span_position(span).line,
    };
}

tilec_object dictionary_of(Context *context, tilec_object contents)
{
    Record *record = NEW(context, Record);
    record->contents = contents;
    return (tilec_object){.kind = TILEC_OBJECT_OPAQUE, .handle = record, .text = "dict"};
}

static bool is_field(const Node *statement)
{
    return statement->kind == NODE_ANNOTATED_ASSIGN && statement->assign.targets.items[0]->kind == NODE_NAME;
}

/* The attribute by which the front end knows a named tuple. */
static void bind_field_defaults(Scope *class)
{
    Context *context = class->host->context;
    NodeList body = class->node->class.body;
    tilec_object *values = NEW_ARRAY(context, tilec_object, body.count);
    const char **names = NEW_ARRAY(context, const char *, body.count);
    for (int i = 0; i < body.count; i++) {
        if (is_field(body.items[i]) && body.items[i]->assign.value != NULL) {
            names[i] = body.items[i]->assign.targets.items[0]->name;
            values[i] = evaluate_at(place_before(class, body.items[i]), body.items[i]->assign.value, NULL);
        }
    }
    Binding *binding = NEW(context, Binding);
    *binding = (Binding){class, class->node, .is_evaluated = true};
    binding->value =
        dictionary_of(context, (tilec_object){.items = values, .names = names, .count = (size_t)body.count});
    map_put_string(context, &class->bindings, "_field_defaults", binding);
}

/* A named tuple or an aggregate is a CLASS. Any other, such as an enumeration, only holds constants. */
static tilec_object class_object(Scope *scope, const Node *definition)
{
    Scope *class = scope_create(scope->host, definition, scope->module);
    NodeList bases = definition->class.bases, body = definition->class.body;
    bool is_tuple =
        bases.count == 1 && is_named(place_before(scope, definition), bases.items[0], "NamedTuple");
    bool has_fields = is_tuple || find_decorator(scope, definition, "aggregate") != NULL ||
                      find_decorator(scope, definition, "_aggregate") != NULL;
    if (is_tuple)
        bind_field_defaults(class);
    NameList fields = {0};
    for (int i = 0; has_fields && i < body.count; i++)
        if (is_field(body.items[i]))
            LIST_PUSH(scope->host->context, &fields, body.items[i]->assign.targets.items[0]->name);
    return (tilec_object){
        .kind = has_fields ? TILEC_OBJECT_CLASS : TILEC_OBJECT_OPAQUE,
        .handle = handle_of((Place){class, AFTER_ALL}),
        .text = definition->class.name,
        .names = fields.items,
        .count = (size_t)fields.count,
    };
}

static tilec_object assigned_object(const Binding *binding)
{
    const Node *statement = binding->statement, *target = binding->target;
    Place place = place_before(binding->scope, statement);
    tilec_object value = evaluate_at(place, statement->assign.value, NULL);
    if (statement->assign.annotation != NULL && is_named(place, statement->assign.annotation, "constexpr"))
        value.is_constexpr |= value.kind != TILEC_OBJECT_FUNCTION;
    if (target->kind == NODE_NAME)
        return value;
    if (value.kind != TILEC_OBJECT_TUPLE || value.count != (size_t)target->items.count)
        fail_at(place.scope->host->context, TILEC_ERROR_COMPILE, statement->span,
                "this value cannot be unpacked into %d names", target->items.count);
    return value.items[binding->item];
}

/* ---- Imports ---- */

static Scope *load_module(FileHost *host, const Source *source)
{
    Scope *module = scope_create(host, parse_module(host->context, source), NULL);
    map_put_string(host->context, &host->modules, source->path, module);
    return module;
}

static bool is_in_package(const char *dotted, const char *package)
{
    return strcspn(dotted, ".") == strlen(package) && strncmp(dotted, package, strlen(package)) == 0;
}

/* The module in a file beside the importer's (or, for an absolute name, beside the first file), or NULL. */
static Scope *find_module(const Scope *importer, const char *dotted)
{
    FileHost *host = importer->host;
    if (host->read == NULL || is_in_package(dotted, "triton") || is_in_package(dotted, "tilec") ||
        is_in_package(dotted, "math"))
        return NULL;
    const char *beside = (dotted[0] == '.' ? importer : host->main)->node->span.source->path;
    const char *slash = strrchr(beside, '/');
    Text stem = {.context = host->context};
    text_append_bytes(&stem, beside, slash != NULL ? (size_t)(slash + 1 - beside) : 0);
    for (; dotted[0] == '.'; dotted++)
        text_append(&stem, dotted[1] == '.' ? "../" : dotted[1] == '\0' ? "./" : "");
    for (; dotted[0] != '\0'; dotted++)
        text_append_bytes(&stem, dotted[0] == '.' ? "/" : dotted, 1);

    static const char *const endings[] = {".py", "/__init__.py"};
    for (int i = 0; i < COUNT_OF(endings); i++) {
        const char *path = string_printf(host->context, "%s%s", text_string(&stem), endings[i]);
        Scope *module = map_get_string(&host->modules, path);
        const Source *source = module == NULL ? host->read(host->context, path) : NULL;
        if (module != NULL || source != NULL)
            return module != NULL ? module : load_module(host, source);
    }
    return NULL;
}

static tilec_object module_object(const Scope *importer, const char *dotted)
{
    Scope *module = find_module(importer, dotted);
    if (module == NULL)
        return (tilec_object){.kind = TILEC_OBJECT_NAME, .text = dotted};
    return (tilec_object){
        .kind = TILEC_OBJECT_OPAQUE, .handle = handle_of((Place){module, AFTER_ALL}), .text = "module"};
}

static bool find_in_scope(Place place, const char *name, tilec_object *result);

static tilec_object imported_object(const Binding *binding, const char *bound_name)
{
    const Node *alias = binding->target;
    if (binding->statement->kind == NODE_IMPORT)
        return module_object(binding->scope, alias->alias.as_name != NULL ? alias->alias.name : bound_name);
    const char *from = binding->statement->import.module;
    Scope *module = find_module(binding->scope, from);
    tilec_object result;
    if (module != NULL && find_in_scope((Place){module, AFTER_ALL}, alias->alias.name, &result))
        return result;
    const char *dot = from[strlen(from) - 1] == '.' ? "" : ".";
    return module_object(
        binding->scope, string_printf(binding->scope->host->context, "%s%s%s", from, dot, alias->alias.name));
}

/* ---- Looking up ---- */

static tilec_object value_of(Binding *binding, const char *name)
{
    const Node *statement = binding->statement;
    FileHost *host = binding->scope->host;
    if (binding->is_evaluated)
        return binding->value;
    if (binding->target == NULL)
        fail_at(host->context, TILEC_ERROR_UNSUPPORTED, statement->span,
                "only running this statement would tell the value of '%s'; make it a parameter", name);
    if (statement->kind == NODE_FUNCTION) {
        binding->value = function_object(binding->scope, statement);
    } else if (statement->kind == NODE_CLASS) {
        binding->value = class_object(binding->scope, statement);
    } else if (binding->target->kind == NODE_ALIAS) {
        descend(host, statement->span);
        binding->value = imported_object(binding, string_copy(host->context, name, strlen(name)));
        host->depth--;
    } else {
        binding->value = assigned_object(binding);
    }
    binding->is_evaluated = true;
    return binding->value;
}

static bool find_in_scope(Place place, const char *name, tilec_object *result)
{
    Binding *binding = binding_at(place, name);
    if (binding != NULL) {
        *result = value_of(binding, name);
        return true;
    }
    FileHost *host = place.scope->host;
    bool found = false;
    for (; !found && (binding = binding_at(place, "*")) != NULL;
         place.offset = binding->statement->span.begin) {
        Scope *module = find_module(place.scope, binding->statement->import.module);
        descend(host, binding->statement->span);
        found = module != NULL && find_in_scope((Place){module, AFTER_ALL}, name, result);
        host->depth--;
    }
    return found;
}

typedef struct Question {
    Place place;
    const char *name;
    bool is_attribute;
    tilec_object *result;
    bool found;
} Question;

static void answer_question(Context *context, void *argument)
{
    (void)context;
    Question *question = argument;
    Place place = question->place;
    question->found =
        find_in_scope(place, question->name, question->result) ||
        (!question->is_attribute && place.scope != place.scope->module &&
         find_in_scope((Place){place.scope->module, place.offset}, question->name, question->result));
}

/* A failure may not jump across the front end, which adds the place in the kernel that asked. */
static tilec_host_answer ask(FileHost *host, Question question)
{
    int depth = host->depth;
    if (context_run(host->context, answer_question, &question) == TILEC_OK)
        return question.found ? TILEC_HOST_FOUND : TILEC_HOST_ABSENT;
    const Diagnostic *failure = &host->context->diagnostic;
    question.result->text = failure->cause;
    if (failure->span.source != NULL && depth == 0)
        question.result->text = string_printf(host->context, "%s (%s:%d)", failure->cause,
                                              failure->span.source->path, span_position(failure->span).line);
    host->depth = depth;
    return TILEC_HOST_FAILED;
}

static tilec_host_answer look_up(void *state, const tilec_object *function, const char *name,
                                 tilec_object *result)
{
    if (strcmp(name, "__name__") == 0) { /* the file is imported, not run */
        *result = (tilec_object){.kind = TILEC_OBJECT_STRING, .text = "kernels"};
        return TILEC_HOST_FOUND;
    }
    return ask(state, (Question){*(const Place *)function->handle, name, false, result});
}

static tilec_host_answer refuse_without_python(FileHost *host, const tilec_object *object,
                                               tilec_object *result)
{
    result->text = string_printf(host->context, "only Python can use '%s'; make the value a parameter",
                                 object->text != NULL ? object->text : "this object");
    return TILEC_HOST_FAILED;
}

static tilec_host_answer get_attribute(void *state, const tilec_object *object, const char *name,
                                       tilec_object *result)
{
    const Place *place = object->handle;
    if (object->kind == TILEC_OBJECT_FUNCTION)
        return TILEC_HOST_ABSENT;
    if (place == NULL || place->scope == NULL)
        return refuse_without_python(state, object, result);
    return ask(state, (Question){*place, name, true, result});
}

static bool is_operator(const tilec_object *callee, const char *name)
{
    return callee->kind == TILEC_OBJECT_NAME && strcmp(callee->text, name) == 0;
}

/* Only `key in dictionary` and `dictionary[key]`. */
static tilec_host_answer call(void *state, const tilec_object *callee, const tilec_object *arguments,
                              tilec_object *result)
{
    FileHost *host = state;
    const tilec_object *operands = arguments->items;
    bool is_test = is_operator(callee, "operator.contains");
    if ((!is_test && !is_operator(callee, "operator.getitem")) || arguments->count != 2)
        return refuse_without_python(host, callee, result);
    const Record *record = operands[0].kind == TILEC_OBJECT_OPAQUE ? operands[0].handle : NULL;
    if (record == NULL || record->nowhere.scope != NULL || operands[1].kind != TILEC_OBJECT_STRING)
        return refuse_without_python(host, &operands[0], result);
    const tilec_object *item = named_item(&record->contents, operands[1].text);
    if (item == NULL && !is_test) {
        result->text = string_printf(host->context, "there is no argument '%s'", operands[1].text);
        return TILEC_HOST_FAILED;
    }
    *result = is_test ? (tilec_object){.kind = TILEC_OBJECT_BOOL, .integer = item != NULL} : *item;
    return TILEC_HOST_FOUND;
}

FileHost *file_host_open(Context *context, const Source *source, SourceReader *read, tilec_host *callbacks)
{
    FileHost *host = NEW(context, FileHost);
    *callbacks =
        (tilec_host){.state = host, .look_up = look_up, .get_attribute = get_attribute, .call = call};
    *host = (FileHost){.context = context, .callbacks = *callbacks, .read = read};
    host->main = load_module(host, source);
    return host;
}
