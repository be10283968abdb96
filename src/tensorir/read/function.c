/* Finds a function in a source, and reads its parameters and its body. */
#include "tensorir/read/place.h"

#include <stdlib.h>
#include <string.h>

/* Only the older dialects say `T.block`, and only the oldest gives it a list. */
static void notice_dialect(const Node *node, void *argument)
{
    Reader *reader = argument;
    const Node *callee = node->kind == NODE_CALL ? node->call.callee : node;
    if (node->kind == NODE_CALL && callee->kind == NODE_ATTRIBUTE &&
        strcmp(callee->attribute.name, "block") == 0) {
        reader->is_current_dialect = false;
        reader->is_old_dialect |=
            node->call.arguments.count > 0 && node->call.arguments.items[0]->kind == NODE_LIST;
    }
    node_visit_children(node, notice_dialect, reader);
}

static TirParameter read_parameter(Reader *reader, const Node *node)
{
    const char *name = node->parameter.name;
    if (node->parameter.annotation == NULL || node->parameter.kind != PARAMETER_ORDINARY)
        REFUSE(reader, node->span,
               "the parameter '%s' needs a type: T.handle, T.Buffer(...) or a dtype such as T.int32", name);
    Item type = tir_evaluate(reader, node->parameter.annotation);
    if (type.kind == ITEM_STRING)
        type = tir_evaluate_text(reader, type.text, type.span);
    if (type.kind == ITEM_BUFFER) {
        type.buffer->name = name;
        note_sizes(type.buffer);
        tir_define(reader, name, type);
        return (TirParameter){tir_variable(reader->context, name, TIR_HANDLE), type.buffer};
    }
    TirExpr *variable = tir_variable(reader->context, name,
                                     is_declaration(type) ? type.expr->dtype : tir_as_dtype(reader, type));
    FOR_EACH (size, reader->sizes)
        variable = strcmp(size.name, name) == 0 ? size.item.expr : variable;
    variable->span = node->span;
    tir_define(reader, name, tir_item(variable, node->span));
    return (TirParameter){variable};
}

TirFunction *tir_read_function(Reader *reader, const Node *node)
{
    Context *context = reader->context;
    reader->is_current_dialect = true;
    notice_dialect(node, reader);
    TirFunction *function = NEW(context, TirFunction);
    Span header = {node->span.source, node->span.begin, node->span.begin + 3};
    *function =
        (TirFunction){context, node->function.name, header, .root = tir_block(context, "root", header),
                      .is_old_dialect = reader->is_old_dialect};
    FOR_EACH (parameter, node->function.parameters)
        LIST_PUSH(context, &function->parameters, read_parameter(reader, parameter));
    TirStmt *root = function->root;
    int statement_count = 0;
    read_suite(
        (Place){reader, function, &root->body, &(OpenBlock){root}, true, .statement_count = &statement_count},
        node->function.body);

    TirStmt *only = root->body.count == 1 ? root->body.items[0] : root;
    if (only != root && only->kind == TIR_BLOCK && strcmp(only->name, "root") == 0 && only->axes.count == 0 &&
        only->value == NULL && only->other.count == 0) {
        FOR_EACH (buffer, only->buffers)
            LIST_PUSH(context, &root->buffers, buffer);
        root->attributes = only->attributes;
        root->body = only->body;
    }
    root->reads = root->writes = (TirExprs){0};
    tir_link(function);
    return function;
}

static bool mentions_script(Reader *reader, const Node *function)
{
    FOR_EACH (decorator, function->function.decorators)
        return strstr(node_text(reader->context, decorator), "prim_func") != NULL;
    return strstr(node_text(reader->context, function), "T.") != NULL;
}

/* Gathers the functions of a suite, and of its classes, that go by `name`. */
static void find_functions(Reader *reader, NodeList suite, const char *owner, const char *name,
                           NodeList *found)
{
    FOR_EACH (node, suite) {
        if (node->kind == NODE_CLASS)
            find_functions(reader, node->class.body, node->class.name, name, found);
        if (node->kind != NODE_FUNCTION)
            continue;
        const char *dotted = string_printf(reader->context, "%s.%s", owner, node->function.name);
        if (name == NULL ? mentions_script(reader, node)
                         : strcmp(node->function.name, name) == 0 || strcmp(dotted, name) == 0)
            LIST_PUSH(reader->context, found, node);
    }
}

TirFunction *tir_read(Context *context, const Source *source, const char *name,
                      const tilec_tensorir_host *host)
{
    if (tir_is_flat(source))
        fail_at(context, TILEC_ERROR_SYNTAX, NO_SPAN,
                "%s has lost its indentation; 'tilec reindent' can restore it", source->path);
    Reader reader = {context, host, parse_module(context, source)};
    const char *colon = name != NULL ? strchr(name, ':') : NULL;
    const char *bare = colon != NULL ? string_copy(context, name, (size_t)(colon - name)) : name;
    NodeList found = {0};
    find_functions(&reader, reader.module->items, "", bare, &found);
    long choice = colon != NULL ? strtol(colon + 1, NULL, 10) : found.count == 1;
    if (choice >= 1 && choice <= found.count)
        return tir_read_function(&reader, found.items[choice - 1]);
    if (found.count == 0)
        fail_at(context, TILEC_ERROR_ARGUMENT, NO_SPAN, "%s has no TVMScript function%s%s", source->path,
                bare != NULL ? " named " : "", bare != NULL ? bare : "");
    if (bare != NULL)
        fail_at(context, TILEC_ERROR_ARGUMENT, NO_SPAN,
                "%s has %d functions named %s: choose from %s:1 to %s:%d", source->path, found.count, bare,
                bare, bare, found.count);
    Text names = {.context = context};
    FOR_EACH (node, found)
        text_printf(&names, "%s%s", names.length > 0 ? ", " : "", node->function.name);
    fail_at(context, TILEC_ERROR_ARGUMENT, NO_SPAN, "%s has several functions; name one of %s", source->path,
            text_string(&names));
}
