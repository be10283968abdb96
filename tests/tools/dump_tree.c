/* Prints the syntax tree of the file on the standard input, for tests/syntax to compare with Python's own.
 * It parses on a small stack. A line is a node: its depth, kind, span, and what its children do not show. */
#include "base/text.h"
#include "syntax/syntax.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

enum { STACK_BYTES = 256 << 10 };

#define AS_NAME(kind, ...) #kind,
static const char *const kind_names[] = {SYNTAX_NODES(AS_NAME)};

static const char *or_dash(const char *text)
{
    return text != NULL ? text : "-";
}

static void print_literal(const Node *node)
{
    if (node->kind == NODE_INTEGER && node->integer.is_too_large) {
        printf(" large");
    } else if (node->kind == NODE_INTEGER) {
        printf(" %016" PRIx64 "%016" PRIx64, (uint64_t)(node->integer.value >> 64),
               (uint64_t)node->integer.value);
    } else if (node->kind == NODE_FLOAT || node->kind == NODE_IMAGINARY) {
        printf(" %.17g", node->real);
    } else if (node->kind == NODE_STRING || node->kind == NODE_BYTES) {
        putchar(' ');
        for (size_t i = 0; i < node->string.length; i++)
            printf("%02x", (unsigned char)node->string.bytes[i]);
    }
}

static void print_details(const Node *node)
{
    switch (node->kind) {
        // clang-format off
    case NODE_NAME: printf(" %s", node->name); break;
    case NODE_FORMATTED: printf(" %d", node->formatted.conversion); break;
    case NODE_UNARY: case NODE_COMPARISON: printf(" %s", operator_text(node->unary.op)); break;
    case NODE_BINARY: case NODE_LOGICAL: case NODE_AUGMENTED_ASSIGN:
        printf(" %s", operator_text(node->binary.op)); break;
    case NODE_ATTRIBUTE: printf(" %s", node->attribute.name); break;
    case NODE_KEYWORD: printf(" %s", or_dash(node->keyword.name)); break;
    case NODE_SLICE: printf(" %d %d", node->slice.start != NULL, node->slice.stop != NULL); break;
    case NODE_IF: case NODE_WHILE: printf(" %d", node->branch.otherwise.count); break;
    case NODE_FOR: printf(" %d", node->loop.otherwise.count); break;
    case NODE_TRY: printf(" %d", node->try.finally.count); break;
    case NODE_FUNCTION: case NODE_TYPE_ALIAS:
        printf(" %s %d", node->function.name, node->function.type_parameters.count); break;
    case NODE_CLASS: printf(" %s %d", node->class.name, node->class.decorators.count); break;
    case NODE_PARAMETER:
        printf(" %s %d %d", node->parameter.name, node->parameter.kind, node->parameter.annotation != NULL);
        break;
    case NODE_IMPORT_FROM: printf(" %s", node->import.module); break;
    case NODE_ALIAS: printf(" %s %s", node->alias.name, or_dash(node->alias.as_name)); break;
    case NODE_HANDLER: printf(" %s %d", or_dash(node->handler.name), node->handler.is_star); break;
    default: print_literal(node);
        // clang-format on
    }
}

static void print_node(const Node *node, void *depth)
{
    printf("%d %s%s %u:%u", *(int *)depth, node->is_async ? "ASYNC_" : "", kind_names[node->kind],
           node->span.begin, node->span.end);
    print_details(node);
    putchar('\n');
    node_visit_children(node, print_node, &(int){*(int *)depth + 1});
}

static void parse_input(Context *context, void *tree)
{
    Text input = {.context = context};
    char chunk[4096];
    for (size_t length; (length = fread(chunk, 1, sizeof chunk, stdin)) > 0;)
        text_append_bytes(&input, chunk, length);
    *(const Node **)tree =
        parse_module(context, source_decode(context, "input.py", text_string(&input), input.length));
}

static void *parse_guarded(void *context)
{
    const Node *tree = NULL;
    context_run(context, parse_input, (void *)&tree);
    return (void *)tree;
}

int main(void)
{
    Context *context = context_create();
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    pthread_t thread;
    void *tree = NULL;
    if (pthread_create(&thread, &attributes, parse_guarded, context) != 0 || pthread_join(thread, &tree) != 0)
        return 2;
    if (tree != NULL)
        print_node(tree, &(int){0});
    else
        printf("%s\n", context->diagnostic.message);
    context_destroy(context);
    return tree == NULL;
}
