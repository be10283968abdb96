/* Prints the tree as TVMScript of today's dialect, renaming only what would otherwise be hidden. */
#include "tensorir/algebra.h"
#include "tensorir/script.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

typedef struct Printer {
    Text text;
    Map names;                 /* of each variable and buffer defined so far */
    LIST(const char *) in_use; /* in the scopes now open */
    int indent;
} Printer;

/* ---- Names ---- */

static bool is_in_use(const Printer *printer, const char *name)
{
    FOR_EACH (other, printer->in_use)
        if (strcmp(other, name) == 0)
            return true;
    return strcmp(name, "T") == 0 || strcmp(name, "range") == 0;
}

static const char *define(Printer *printer, const void *thing, const char *wanted)
{
    Context *context = printer->text.context;
    char *stem = (char *)string_printf(
        context, "%s%s", wanted[0] == '\0' || isdigit((unsigned char)wanted[0]) ? "v" : "", wanted);
    for (char *at = stem; *at != '\0'; at++)
        *at = isalnum((unsigned char)*at) || (unsigned char)*at >= 0x80 ? *at : '_';
    const char *name = stem;
    for (int suffix = 1; is_in_use(printer, name); suffix++)
        name = string_printf(context, "%s_%d", stem, suffix);
    LIST_PUSH(context, &printer->in_use, name);
    map_put_pointer(context, &printer->names, thing, (void *)name);
    return name;
}

static void print_name(Printer *printer, const void *thing, const char *otherwise)
{
    const char *name = map_get_pointer(&printer->names, thing);
    text_append(&printer->text, name != NULL ? name : otherwise != NULL ? otherwise : "_");
}

/* ---- Expressions ---- */

static void print_expression(Printer *printer, TirExpr *expr, int least_precedence);

static void print_list(Printer *printer, TirExprs list)
{
    for (int i = 0; i < list.count; i++) {
        text_append(&printer->text, i > 0 ? ", " : "");
        print_expression(printer, list.items[i], 0);
    }
}

static void print_constant(Text *text, const TirExpr *expr)
{
    const char *type = tir_dtype_name(expr->dtype);
    if (expr->op == TIR_REAL && !isfinite(expr->real)) {
        text_printf(text, "T.%s(\"%s\")", type, isnan(expr->real) ? "nan" : expr->real > 0 ? "inf" : "-inf");
    } else if (expr->op == TIR_REAL) {
        const char *digits = "";
        for (int count = 6; count <= 17 && (count == 6 || string_to_real(digits, NULL) != expr->real);
             count++)
            digits = string_printf(text->context, "%.*g", count, expr->real);
        text_printf(text, "T.%s(%s%s)", type, digits, strpbrk(digits, ".e") != NULL ? "" : ".0");
    } else if (expr->dtype == TILEC_BOOL) {
        text_printf(text, "T.bool(%s)", expr->integer ? "True" : "False");
    } else if (expr->dtype == TILEC_INT32) {
        text_printf(text, "%" PRId64, expr->integer);
    } else {
        text_printf(text, tir_is_signed(expr->dtype) ? "T.%s(%" PRId64 ")" : "T.%s(%" PRIu64 ")", type,
                    expr->integer);
    }
}

static void print_call(Printer *printer, TirExpr *expr)
{
    Text *text = &printer->text;
    const char *name = expr->op == TIR_CALL   ? expr->name
                       : expr->op == TIR_CAST ? "Cast"
                                              : tir_operator_text(expr->op);
    bool leads_with_type = expr->op == TIR_CAST || strcmp(name, "reinterpret") == 0;
    text_printf(text, "T.%s(", name);
    if (leads_with_type)
        text_printf(text, "\"%s\", ", tir_dtype_name(expr->dtype));
    print_list(printer, expr->operands);
    if (expr->op == TIR_CALL && strchr(name, '_') != NULL)
        text_printf(text, "%sdtype=\"%s\"", expr->operands.count > 0 ? ", " : "",
                    tir_dtype_name(expr->dtype));
    text_append(text, ")");
}

static void print_operation(Printer *printer, TirExpr *expr, int least_precedence)
{
    Text *text = &printer->text;
    int precedence = tir_operator_precedence(expr->op);
    bool chains = expr->op >= TIR_EQUAL && expr->op <= TIR_GREATER_EQUAL;
    text_append(text, precedence < least_precedence ? "(" : "");
    if (expr->operands.count == 2) {
        print_expression(printer, expr->operands.items[0], precedence + chains);
        text_printf(text, " %s ", tir_operator_text(expr->op));
    } else {
        text_append(text, tir_operator_text(expr->op));
    }
    print_expression(printer, expr->operands.items[expr->operands.count - 1], precedence + 1);
    text_append(text, precedence < least_precedence ? ")" : "");
}

static void print_expression(Printer *printer, TirExpr *expr, int least_precedence)
{
    Text *text = &printer->text;
    if (expr->op == TIR_INTEGER || expr->op == TIR_REAL) {
        print_constant(text, expr);
    } else if (expr->op == TIR_STRING) {
        text_append_quoted(text, expr->name);
    } else if (expr->op == TIR_VARIABLE) {
        print_name(printer, expr, expr->name);
    } else if (expr->op == TIR_SLICE) {
        print_expression(printer, expr->operands.items[0], 0);
        text_append(text, ":");
        print_expression(printer, tir_simplify(tir_end(tir_index_range(expr))), 0);
    } else if (expr->buffer != NULL) {
        print_name(printer, expr->buffer, expr->buffer->name);
        text_append(text, expr->op == TIR_DATA ? ".data" : expr->operands.count == 0 ? "[()" : "[");
        print_list(printer, expr->operands);
        text_append(text, expr->op == TIR_DATA ? "" : "]");
    } else if (tir_operator_precedence(expr->op) == 0) {
        print_call(printer, expr);
    } else {
        print_operation(printer, expr, least_precedence);
    }
}

const char *tir_expression_text(TirExpr *expr)
{
    Printer printer = {.text.context = expr->context};
    print_expression(&printer, expr, 0);
    return text_string(&printer.text);
}

const char *tir_index_text(TirExpr *expr)
{
    return expr->op == TIR_INTEGER ? string_printf(expr->context, "%" PRId64, expr->integer)
                                   : tir_expression_text(expr);
}

/* ---- Lines ---- */

/* Like printf, with %e for an expression, %l for a list of them, %t for a tuple, %q for a quoted string, %a
 * for attributes, and %s. A format that starts with a line break starts an indented line. */
static void print(Printer *printer, const char *format, ...)
{
    Text *text = &printer->text;
    va_list arguments;
    va_start(arguments, format);
    for (const char *at = format; *at != '\0'; at++) {
        if (*at == '\n') {
            text_printf(text, "\n%*s", 4 * printer->indent, "");
        } else if (*at != '%') {
            text_append_bytes(text, at, 1);
        } else if (*++at == 'e') {
            print_expression(printer, va_arg(arguments, TirExpr *), 0);
        } else if (*at == 'l' || *at == 't') {
            TirExprs list = va_arg(arguments, TirExprs);
            text_append(text, *at == 't' ? "(" : "");
            print_list(printer, list);
            text_append(text, *at == 'l' ? "" : list.count == 1 ? ",)" : ")");
        } else if (*at == 'q') {
            text_append_quoted(text, va_arg(arguments, const char *));
        } else if (*at == 'a') {
            const char *separator = "{";
            FOR_EACH (attribute, va_arg(arguments, TirAttributes)) {
                print(printer, "%s%q: %s", separator, attribute.key, attribute.value);
                separator = ", ";
            }
            text_append(text, "}");
        } else {
            text_append(text, va_arg(arguments, const char *));
        }
    }
    va_end(arguments);
}

/* ---- Buffers ---- */

static TirExprs layout_of(const TirBuffer *buffer)
{
    TirExprs layout = tir_join(buffer->shape, buffer->strides);
    return buffer->offset != NULL ? tir_join(layout, TIR_LIST(buffer->offset)) : layout;
}

static bool is_undeclared(const Printer *printer, const TirExpr *variable)
{
    return map_get_pointer(&printer->names, variable) == NULL;
}

/* `named` are the variables that statements define. */
static void declare_sizes(Printer *printer, const TirBuffer *buffer, TirExprs named)
{
    FOR_EACH (part, layout_of(buffer))
        FOR_EACH (variable, tir_find(part, TIR_VARIABLE))
            if (is_undeclared(printer, variable) && variable->range.extent == NULL &&
                tir_position(named, variable) < 0)
                print(printer, "\n%s = T.%s()", define(printer, variable, variable->name),
                      tir_dtype_name(variable->dtype));
}

static void print_layout(Printer *printer, const TirBuffer *buffer)
{
    print(printer, "%t, %q", buffer->shape, tir_dtype_name(buffer->dtype));
    if (buffer->strides.count > 0)
        print(printer, ", strides=%t", buffer->strides);
    if (buffer->offset != NULL || buffer->offset_factor != 0)
        print(printer, ", elem_offset=%e",
              buffer->offset != NULL ? buffer->offset : tir_integer(buffer->context, TILEC_INT32, 0));
    if (strcmp(buffer->scope, "global") != 0)
        print(printer, ", scope=%q", buffer->scope);
    if (buffer->alignment != 0)
        text_printf(&printer->text, ", align=%d", buffer->alignment);
    if (buffer->offset_factor != 0)
        text_printf(&printer->text, ", offset_factor=%d", buffer->offset_factor);
    print(printer, ")");
}

static void print_buffers(Printer *printer, const TirStmt *statement)
{
    FOR_EACH (buffer, statement->buffers) {
        print(printer, "\n%s = ", define(printer, buffer, buffer->name));
        if (buffer->source != NULL)
            print(printer, "T.match_buffer(%e, ", buffer->source);
        else
            print(printer, statement->kind == TIR_BLOCK ? "T.sblock_alloc_buffer(" : "T.alloc_buffer(");
        print_layout(printer, buffer);
    }
}

/* ---- Statements ---- */

static void print_statement(Printer *printer, TirStmt *statement);

static void print_suite(Printer *printer, TirStmts suite)
{
    int outer_count = printer->in_use.count;
    printer->indent++;
    FOR_EACH (statement, suite)
        print_statement(printer, statement);
    if (suite.count == 0)
        print(printer, "\nT.evaluate(0)");
    printer->indent--;
    printer->in_use.count = outer_count;
}

static bool is_plain_loop(const TirStmt *statement)
{
    return statement->kind == TIR_LOOP && statement->loop_kind == TIR_SERIAL &&
           statement->attributes.count == 0 && tir_is_constant(statement->target->range.start, 0);
}

static void print_loop(Printer *printer, TirStmt *loop)
{
    static const char *const kinds[] = {"T.serial", "T.parallel", "T.vectorized", "T.unroll",
                                        "T.thread_binding"};
    int outer_count = printer->in_use.count;
    TirRange range = loop->target->range;
    TirExprs variables = TIR_LIST(loop->target), extents = TIR_LIST(range.extent);
    while (is_plain_loop(loop) && loop->body.count == 1 && is_plain_loop(loop->body.items[0]) &&
           !tir_uses_any(loop->body.items[0]->target->range.extent, variables)) {
        loop = loop->body.items[0];
        LIST_PUSH(loop->context, &variables, loop->target);
        LIST_PUSH(loop->context, &extents, loop->target->range.extent);
    }
    FOR_EACH (variable, variables)
        define(printer, variable, variable->name);
    print(printer, "\nfor %l in %s(%l", variables,
          variables.count > 1   ? "T.grid"
          : is_plain_loop(loop) ? "range"
                                : kinds[loop->loop_kind],
          tir_is_constant(range.start, 0) ? extents : TIR_LIST(range.start, tir_simplify(tir_end(range))));
    if (loop->loop_kind == TIR_THREAD)
        print(printer, ", thread=%q", loop->name);
    if (loop->attributes.count > 0)
        print(printer, ", annotations=%a", loop->attributes);
    print(printer, "):");
    print_suite(printer, loop->body);
    printer->in_use.count = outer_count;
}

static bool is_remapped(TirAxis axis)
{
    TirRange loop = axis.binding->range, domain = axis.variable->range;
    return axis.kind <= TIR_REDUCE && loop.extent != NULL && axis.binding->dtype == axis.variable->dtype &&
           tir_same(loop.start, domain.start) && tir_same(loop.extent, domain.extent);
}

static void print_axes(Printer *printer, const TirStmt *block)
{
    static const char *const kinds[] = {"spatial", "reduce", "scan", "opaque"};
    FOR_EACH (axis, block->axes)
        define(printer, axis.variable, axis.variable->name);
    TirExprs variables = tir_axis_variables(block), bindings = tir_bindings(block);
    for (int first = 0, count; first < block->axes.count; first += MAX(count, 1)) {
        TirAxis axis = block->axes.items[first];
        TirRange domain = axis.variable->range;
        Text letters = {.context = block->context};
        for (count = 0; first + count < block->axes.count && is_remapped(block->axes.items[first + count]);
             count++)
            text_append(&letters, block->axes.items[first + count].kind == TIR_SPATIAL ? "S" : "R");
        if (count > 1)
            print(printer, "\n%l = T.axis.remap(%q, [%l])", (TirExprs){variables.items + first, count},
                  text_string(&letters), (TirExprs){bindings.items + first, count});
        else if (tir_is_constant(domain.start, 0))
            print(printer, "\n%e = T.axis.%s(%e, %e)", axis.variable, kinds[axis.kind], domain.extent,
                  axis.binding);
        else
            print(printer, "\n%e = T.axis.%s(%t, %e)", axis.variable, kinds[axis.kind],
                  TIR_LIST(domain.start, tir_simplify(tir_end(domain))), axis.binding);
    }
}

static void print_block_contents(Printer *printer, const TirStmt *block)
{
    if (block->attributes.count > 0)
        print(printer, "\nT.sblock_attr(%a)", block->attributes);
    print_buffers(printer, block);
    if (block->other.count > 0) {
        print(printer, "\nwith T.init():");
        print_suite(printer, block->other);
    }
    printer->indent--;
    print_suite(printer, block->body);
}

static void print_block(Printer *printer, const TirStmt *block)
{
    int outer_count = printer->in_use.count;
    print(printer, "\nwith T.sblock(%q):", block->name);
    printer->indent++;
    print_axes(printer, block);
    if (block->value != NULL)
        print(printer, "\nT.where(%e)", block->value);
    print(printer, "\nT.reads(%l)\nT.writes(%l)", block->reads, block->writes);
    print_block_contents(printer, block);
    printer->in_use.count = outer_count;
}

static void print_statement(Printer *printer, TirStmt *statement)
{
    TirExpr *target = statement->target, *value = statement->value;
    switch (statement->kind) {
    case TIR_STORE:
        print(printer, "\n%e = %e", target, value);
        break;
    case TIR_LET:
        print(printer, "\n%s: T.let[T.%s] = %e", define(printer, target, target->name),
              tir_dtype_name(target->dtype), value);
        break;
    case TIR_ALLOCATE:
        print_buffers(printer, statement);
        break;
    case TIR_EVALUATE:
        print(printer, "\nT.evaluate(%e)", value);
        break;
    case TIR_ASSERT:
        print(printer, "\nassert %e, %q", value, statement->name);
        break;
    case TIR_IF:
    case TIR_WHILE:
        print(printer, "\n%s %e:", statement->kind == TIR_IF ? "if" : "while", value);
        print_suite(printer, statement->body);
        if (statement->other.count > 0) {
            print(printer, "\nelse:");
            print_suite(printer, statement->other);
        }
        break;
    case TIR_LOOP:
        print_loop(printer, statement);
        break;
    case TIR_BLOCK:
        print_block(printer, statement);
        break;
    case TIR_BARRIER:
        print(printer, "\nT.tvm_storage_sync(\"shared\")");
        break;
    }
}

const char *tir_print_statement(TirStmt *statement)
{
    Printer printer = {.text.context = statement->context};
    print_statement(&printer, statement);
    return text_string(&printer.text) + 1;
}

/* Whether the buffer can be spelled where it is a parameter. */
static bool is_self_contained(const TirBuffer *buffer)
{
    FOR_EACH (part, layout_of(buffer))
        if (tir_find(part, TIR_VARIABLE).count > 0)
            return false;
    return true;
}

const char *tir_print(TirFunction *function)
{
    Printer printer = {.text.context = function->context};
    print(&printer, "@T.prim_func(s_tir=True)\ndef %s(", function->name);
    const char *separator = "";
    FOR_EACH (parameter, function->parameters) {
        TirBuffer *buffer = parameter.buffer;
        const char *name = parameter.variable->name;
        if (buffer != NULL && is_self_contained(buffer)) {
            print(&printer, "%s%s: T.Buffer(", separator, define(&printer, buffer, buffer->name));
            print_layout(&printer, buffer);
        } else {
            name = buffer != NULL && strcmp(buffer->name, name) == 0
                       ? string_printf(function->context, "%s_handle", name)
                       : name;
            print(&printer, "%s%s: T.%s", separator, define(&printer, parameter.variable, name),
                  tir_dtype_name(parameter.variable->dtype));
        }
        separator = ", ";
    }
    print(&printer, "):");
    printer.indent++;
    if (function->attributes.count > 0)
        print(&printer, "\nT.func_attr(%a)", function->attributes);
    FOR_EACH (parameter, function->parameters) {
        if (parameter.buffer != NULL && !is_self_contained(parameter.buffer)) {
            declare_sizes(&printer, parameter.buffer, (TirExprs){0});
            print(&printer, "\n%s = T.match_buffer(%e, ",
                  define(&printer, parameter.buffer, parameter.buffer->name), parameter.variable);
            print_layout(&printer, parameter.buffer);
        }
    }
    TirExprs named = tir_loop_variables(tir_walk_kind(function->root, TIR_LET));
    FOR_EACH (statement, tir_walk(function->root))
        FOR_EACH (buffer, statement->buffers)
            declare_sizes(&printer, buffer, named);
    print_block_contents(&printer, function->root);
    text_append(&printer.text, "\n");
    return text_string(&printer.text);
}
