/* Compares two trees, and says where they first differ. */
#include "tensorir/compare.h"

#include "tensorir/access.h"
#include "tensorir/script.h"

#include <string.h>

static bool differ(TirComparison *comparison, const char *what, const char *left, const char *right)
{
    if (comparison->difference == NULL)
        comparison->difference = string_printf(comparison->renaming.context, "%s differ: %s against %s", what,
                                               left != NULL ? left : "none", right != NULL ? right : "none");
    return false;
}

static bool same_counts(TirComparison *comparison, const char *what, int left, int right)
{
    Context *context = comparison->renaming.context;
    return left == right || differ(comparison, string_printf(context, "the numbers of %s", what),
                                   string_printf(context, "%d", left), string_printf(context, "%d", right));
}

static bool same_texts(TirComparison *comparison, const char *what, const char *left, const char *right)
{
    return left == right || (left != NULL && right != NULL && strcmp(left, right) == 0) ||
           differ(comparison, what, left, right);
}

static bool same_expressions(TirComparison *comparison, const char *what, TirExpr *left, TirExpr *right)
{
    return tir_same(left, tir_rewrite(&comparison->renaming, right)) ||
           differ(comparison, what, left != NULL ? tir_expression_text(left) : NULL,
                  right != NULL ? tir_expression_text(right) : NULL);
}

/* A size is defined by its first use in a buffer. */
static bool same_sizes(TirComparison *comparison, const char *what, TirExpr *left, TirExpr *right)
{
    TirExprs ours = tir_find(left, TIR_VARIABLE), theirs = tir_find(right, TIR_VARIABLE);
    for (int i = 0; i < ours.count && i < theirs.count; i++) {
        Map *known = &comparison->renaming.replacements;
        if (map_get_pointer(known, theirs.items[i]) == NULL &&
            map_get_pointer(known, ours.items[i]) == NULL) {
            tir_map(&comparison->renaming, theirs.items[i], ours.items[i]);
            tir_map(&comparison->renaming, ours.items[i], ours.items[i]);
        }
    }
    return same_expressions(comparison, what, left, right);
}

static bool same_variables(TirComparison *comparison, TirExpr *left, TirExpr *right)
{
    tir_map(&comparison->renaming, right, left);
    tir_map(&comparison->renaming, left, left);
    if (left->range.extent != NULL || right->range.extent != NULL)
        return same_expressions(comparison, "starts", left->range.start, right->range.start) &&
               same_expressions(comparison, "extents", left->range.extent, right->range.extent);
    return same_texts(comparison, "types", tir_dtype_name(left->dtype), tir_dtype_name(right->dtype));
}

static bool same_buffers(TirComparison *comparison, TirBuffer *left, TirBuffer *right)
{
    if (left == NULL || right == NULL)
        return same_counts(comparison, "buffers", left != NULL, right != NULL);
    tir_map(&comparison->renaming, right, left);
    bool is_same =
        same_texts(comparison, "dtypes", tir_dtype_name(left->dtype), tir_dtype_name(right->dtype)) &&
        same_texts(comparison, "scopes", left->scope, right->scope) &&
        same_counts(comparison, "axes", left->shape.count, right->shape.count) &&
        same_counts(comparison, "strides", left->strides.count, right->strides.count);
    for (int i = 0; is_same && i < left->shape.count; i++)
        is_same = same_sizes(comparison, "shapes", left->shape.items[i], right->shape.items[i]);
    for (int i = 0; is_same && i < left->strides.count; i++)
        is_same = same_sizes(comparison, "strides", left->strides.items[i], right->strides.items[i]);
    return is_same && same_sizes(comparison, "offsets", left->offset, right->offset) &&
           same_expressions(comparison, "viewed regions", left->source, right->source);
}

static bool same_attributes(TirComparison *comparison, TirAttributes left, TirAttributes right)
{
    for (int side = 0; side < 2; side++)
        FOR_EACH (attribute, side == 0 ? left : right)
            if (strcmp(attribute.key, "global_symbol") != 0 &&
                !same_texts(comparison, attribute.key, tir_attribute(left, attribute.key),
                            tir_attribute(right, attribute.key)))
                return false;
    return true;
}

/* Order is free, and so is whether a block with an init lists its accumulator among its reads. */
static bool has_regions(TirComparison *comparison, const TirStmt *block, TirExprs regions, TirExprs wanted,
                        bool are_reads)
{
    FOR_EACH (region, wanted) {
        bool is_found =
            are_reads && block->other.count > 0 && tir_region_of(block->writes, region->buffer) != NULL;
        FOR_EACH (other, regions)
            is_found |= other->buffer == region->buffer && tir_same_lists(other->operands, region->operands);
        if (!is_found) {
            TirExpr *other = tir_region_of(regions, region->buffer);
            return differ(comparison,
                          string_printf(block->context, "the regions that block '%s' %s", block->name,
                                        are_reads ? "reads" : "writes"),
                          tir_expression_text(region), other != NULL ? tir_expression_text(other) : NULL);
        }
    }
    return true;
}

static bool same_advice(TirComparison *comparison, const TirStmt *left, const TirStmt *right)
{
    TirExprs reads = tir_rewrite_all(&comparison->renaming, right->reads);
    TirExprs writes = tir_rewrite_all(&comparison->renaming, right->writes);
    return has_regions(comparison, left, left->reads, reads, true) &&
           has_regions(comparison, left, reads, left->reads, true) &&
           has_regions(comparison, left, left->writes, writes, false) &&
           has_regions(comparison, left, writes, left->writes, false) &&
           same_attributes(comparison, left->attributes, right->attributes);
}

static const char *first_line(TirStmt *statement)
{
    const char *text = tir_print_statement(statement);
    return string_printf(statement->context, "'%.*s'", (int)strcspn(text, "\n"), text);
}

static bool same_statement(TirComparison *comparison, TirStmt *left, TirStmt *right)
{
    if (left->kind != right->kind || left->loop_kind != right->loop_kind)
        return differ(comparison, "statements", first_line(left), first_line(right));
    bool is_same = same_expressions(comparison, left->kind == TIR_BLOCK ? "predicates" : "values",
                                    left->value, right->value) &&
                   (left->kind == TIR_BLOCK || same_texts(comparison, "names", left->name, right->name)) &&
                   same_counts(comparison, "axes", left->axes.count, right->axes.count) &&
                   same_counts(comparison, "buffers", left->buffers.count, right->buffers.count);
    if (is_same && left->kind == TIR_STORE)
        is_same =
            left->target->buffer == tir_rewrite(&comparison->renaming, right->target)->buffer
                ? same_expressions(comparison, "targets", left->target, right->target)
                : differ(comparison, "targets", left->target->buffer->name, right->target->buffer->name);
    else if (is_same && left->target != NULL)
        is_same = same_variables(comparison, left->target, right->target);
    for (int i = 0; is_same && i < left->axes.count; i++) {
        TirAxis ours = left->axes.items[i], theirs = right->axes.items[i];
        is_same = (ours.kind == theirs.kind ||
                   differ(comparison, "kinds of axes", ours.variable->name, theirs.variable->name)) &&
                  same_expressions(comparison, "bindings", ours.binding, theirs.binding) &&
                  same_variables(comparison, ours.variable, theirs.variable);
    }
    for (int i = 0; is_same && i < left->buffers.count; i++)
        is_same = same_buffers(comparison, left->buffers.items[i], right->buffers.items[i]);
    return is_same && tir_compare_statements(comparison, left->other, right->other) &&
           tir_compare_statements(comparison, left->body, right->body) &&
           (comparison->ignores_advice || same_advice(comparison, left, right));
}

bool tir_compare_statements(TirComparison *comparison, TirStmts left, TirStmts right)
{
    for (int i = 0; i < left.count && i < right.count; i++)
        if (!same_statement(comparison, left.items[i], right.items[i]))
            return false;
    return same_counts(comparison, "statements", left.count, right.count);
}

const char *tir_difference(TirFunction *left, TirFunction *right)
{
    TirComparison comparison = {.renaming.context = left->context};
    bool is_same = same_counts(&comparison, "parameters", left->parameters.count, right->parameters.count);
    for (int i = 0; is_same && i < left->parameters.count; i++)
        is_same = same_variables(&comparison, left->parameters.items[i].variable,
                                 right->parameters.items[i].variable);
    for (int i = 0; is_same && i < left->parameters.count; i++)
        is_same =
            same_buffers(&comparison, left->parameters.items[i].buffer, right->parameters.items[i].buffer);
    if (is_same && same_attributes(&comparison, left->attributes, right->attributes))
        same_statement(&comparison, left->root, right->root);
    return comparison.difference;
}
