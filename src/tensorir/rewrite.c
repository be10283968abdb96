/* One rewriter serves substitution, copying statements, and cloning a function into another context. */
#include "tensorir/tree.h"

#include <string.h>

void tir_map(TirRewrite *rewrite, const void *from, void *to)
{
    map_put_pointer(rewrite->context, &rewrite->replacements, from, to);
}

static const char *carry_text(const TirRewrite *rewrite, const char *text)
{
    return rewrite->is_cloning && text != NULL ? string_copy(rewrite->context, text, strlen(text)) : text;
}

static Span carry_span(TirRewrite *rewrite, Span span)
{
    if (!rewrite->is_cloning || span.source == NULL)
        return span;
    Source *source = map_get_pointer(&rewrite->replacements, span.source);
    if (source == NULL) {
        source = COPY_ARRAY(rewrite->context, Source, span.source, 1);
        source->path = carry_text(rewrite, source->path);
        source->text = string_copy(rewrite->context, source->text, source->length);
        tir_map(rewrite, span.source, source);
    }
    return (Span){source, span.begin, span.end};
}

static TirAttributes carry_attributes(const TirRewrite *rewrite, TirAttributes attributes)
{
    TirAttributes result = {0};
    FOR_EACH (old, attributes)
        LIST_PUSH(rewrite->context, &result,
                  (TirAttribute){carry_text(rewrite, old.key), carry_text(rewrite, old.value)});
    return result;
}

TirExpr *tir_renew(TirRewrite *rewrite, const TirExpr *variable, const char *name)
{
    TirExpr *fresh = tir_variable(rewrite->context, carry_text(rewrite, name), variable->dtype);
    fresh->span = carry_span(rewrite, variable->span);
    fresh->role = variable->role;
    fresh->range.start = tir_rewrite(rewrite, variable->range.start);
    fresh->range.extent = tir_rewrite(rewrite, variable->range.extent);
    tir_map(rewrite, variable, fresh);
    return fresh;
}

TirBuffer *tir_renew_buffer(TirRewrite *rewrite, const TirBuffer *buffer)
{
    TirBuffer *fresh = COPY_ARRAY(rewrite->context, TirBuffer, buffer, 1);
    fresh->context = rewrite->context;
    fresh->name = carry_text(rewrite, buffer->name);
    fresh->scope = carry_text(rewrite, buffer->scope);
    fresh->span = carry_span(rewrite, buffer->span);
    fresh->shape = tir_rewrite_all(rewrite, buffer->shape);
    fresh->strides = tir_rewrite_all(rewrite, buffer->strides);
    fresh->offset = tir_rewrite(rewrite, buffer->offset);
    fresh->source = tir_rewrite(rewrite, buffer->source);
    fresh->lanes = tir_rewrite_all(rewrite, buffer->lanes);
    tir_map(rewrite, buffer, fresh);
    return fresh;
}

static TirExpr *rewrite_node(TirRewrite *rewrite, TirExpr *expr)
{
    if (expr->op == TIR_VARIABLE) {
        TirExpr *replacement = map_get_pointer(&rewrite->replacements, expr);
        if (replacement != NULL)
            return expr->dtype == TILEC_INT32 && replacement->dtype == TILEC_INT64
                       ? replacement
                       : tir_cast(expr->dtype, replacement);
        return rewrite->is_cloning ? tir_renew(rewrite, expr, expr->name) : expr;
    }
    TirBuffer *buffer = expr->buffer != NULL ? map_get_pointer(&rewrite->replacements, expr->buffer) : NULL;
    TirExprs operands = tir_rewrite_all(rewrite, expr->operands);
    if (buffer == NULL && !rewrite->is_cloning) {
        size_t size = (size_t)operands.count * sizeof *operands.items;
        bool is_same = size == 0 || memcmp(operands.items, expr->operands.items, size) == 0;
        return is_same ? expr : tir_with_operands(expr, operands);
    }
    TirExpr *copy = tir_node(rewrite->context, expr->op, expr->dtype, operands);
    copy->span = carry_span(rewrite, expr->span);
    copy->integer = expr->integer;
    copy->real = expr->real;
    copy->name = carry_text(rewrite, expr->name);
    copy->buffer = buffer;
    ENSURE(rewrite->context, (buffer != NULL) == (expr->buffer != NULL));
    return copy;
}

TirExpr *tir_rewrite(TirRewrite *rewrite, TirExpr *expr)
{
    if (expr == NULL)
        return NULL;
    expr = rewrite_node(rewrite, expr);
    return rewrite->finish != NULL ? rewrite->finish(rewrite, expr) : expr;
}

TirExprs tir_rewrite_all(TirRewrite *rewrite, TirExprs list)
{
    if (list.count == 0)
        return (TirExprs){0};
    TirExprs result = {NEW_ARRAY(rewrite->context, TirExpr *, list.count), list.count, list.count};
    for (int i = 0; i < list.count; i++)
        result.items[i] = tir_rewrite(rewrite, list.items[i]);
    return result;
}

void tir_rewrite_below(TirRewrite *rewrite, TirStmt *top)
{
    FOR_EACH (statement, tir_walk(top))
        FOR_EACH (slot, tir_slots(statement))
            *slot = tir_rewrite(rewrite, *slot);
}

TirExpr *tir_substitute(TirExpr *expr, TirExprs variables, TirExprs values)
{
    if (!tir_uses_any(expr, variables))
        return expr;
    TirRewrite rewrite = {.context = expr->context};
    for (int i = 0; i < variables.count; i++)
        tir_map(&rewrite, variables.items[i], values.items[i]);
    return tir_rewrite(&rewrite, expr);
}

TirStmt *tir_copy(TirRewrite *rewrite, const TirStmt *statement)
{
    Context *context = rewrite->context;
    TirStmt *copy = tir_statement(context, statement->kind, carry_span(rewrite, statement->span));
    copy->id = rewrite->is_cloning ? statement->id : 0;
    copy->name = carry_text(rewrite, statement->name);
    copy->loop_kind = statement->loop_kind;
    copy->attributes = carry_attributes(rewrite, statement->attributes);
    copy->value = tir_rewrite(rewrite, statement->value);
    if (statement->kind == TIR_STORE)
        copy->target = tir_rewrite(rewrite, statement->target);
    else if (statement->target != NULL)
        copy->target = tir_renew(rewrite, statement->target, statement->target->name);
    FOR_EACH (axis, statement->axes) {
        axis.binding = tir_rewrite(rewrite, axis.binding);
        axis.variable = tir_renew(rewrite, axis.variable, axis.variable->name);
        LIST_PUSH(context, &copy->axes, axis);
    }
    FOR_EACH (buffer, statement->buffers)
        LIST_PUSH(context, &copy->buffers, tir_renew_buffer(rewrite, buffer));
    copy->reads = tir_rewrite_all(rewrite, statement->reads);
    copy->writes = tir_rewrite_all(rewrite, statement->writes);
    copy->other = tir_copy_all(rewrite, statement->other);
    copy->body = tir_copy_all(rewrite, statement->body);
    return copy;
}

TirStmts tir_copy_all(TirRewrite *rewrite, TirStmts statements)
{
    TirStmts copies = {0};
    FOR_EACH (statement, statements)
        LIST_PUSH(rewrite->context, &copies, tir_copy(rewrite, statement));
    return copies;
}

TirFunction *tir_clone(Context *context, const TirFunction *function)
{
    TirRewrite rewrite = {.context = context, .is_cloning = true};
    TirFunction *clone = NEW(context, TirFunction);
    clone->context = context;
    clone->name = carry_text(&rewrite, function->name);
    clone->span = carry_span(&rewrite, function->span);
    clone->attributes = carry_attributes(&rewrite, function->attributes);
    clone->last_id = function->last_id;
    clone->is_old_dialect = function->is_old_dialect;
    FOR_EACH (parameter, function->parameters) {
        parameter.variable = tir_rewrite(&rewrite, parameter.variable);
        if (parameter.buffer != NULL)
            parameter.buffer = tir_renew_buffer(&rewrite, parameter.buffer);
        LIST_PUSH(context, &clone->parameters, parameter);
    }
    clone->root = tir_copy(&rewrite, function->root);
    tir_link(clone);
    return clone;
}
