/* The known reducers: sums, products, minima and maxima, alone or several at once, and argmax and argmin. */
#include "tensorir/reduction.h"

#include <math.h>

static bool reads_any(TirExpr *expr, TirExprs targets)
{
    FOR_EACH (load, tir_find(expr, TIR_ELEMENT))
        if (tir_region_of(targets, load->buffer) != NULL)
            return true;
    return false;
}

static bool is_element(TirExpr *expr, TirExpr *target)
{
    return expr->op == TIR_ELEMENT && expr->buffer == target->buffer &&
           tir_same_lists(expr->operands, target->operands);
}

/* For `target op a op b`, in any order, gives `a op b`. */
static TirExpr *without_target(TirExpr *value, TirOperator op, TirExpr *target)
{
    for (int side = 0; value->op == op && value->operands.count == 2 && side < 2; side++) {
        TirExpr *inner = value->operands.items[side], *other = value->operands.items[!side];
        if (is_element(inner, target))
            return other;
        if ((inner = without_target(inner, op, target)) != NULL)
            return tir_binary(op, inner, other);
    }
    return NULL;
}

static bool match_plain(TirReduction *reduction, TirExprs values)
{
    for (int i = 0; i < values.count; i++) {
        TirExpr *value = values.items[i],
                *operand = without_target(value, value->op, reduction->targets.items[i]);
        TirOperator op = value->op;
        if (operand == NULL || reads_any(operand, reduction->targets) ||
            (op != TIR_ADD && op != TIR_MULTIPLY && op != TIR_MIN && op != TIR_MAX))
            return false;
        Context *context = value->context;
        LIST_PUSH(context, &reduction->operands, operand);
        LIST_PUSH(context, &reduction->combined,
                  tir_binary(op, reduction->earlier.items[i], reduction->later.items[i]));
        LIST_PUSH(context, &reduction->identities,
                  op == TIR_MIN || op == TIR_MAX ? tir_limit(context, value->dtype, op == TIR_MIN)
                                                 : tir_like(value, op == TIR_MULTIPLY));
    }
    return reduction->commutes = true;
}

/* Two selections on one condition: the best so far is no worse, or is better or ties at a lower index. */
static bool match_position(TirReduction *reduction, TirExprs values)
{
    reduction->operands = (TirExprs){0};
    for (int i = 0; i < values.count; i++) {
        TirExpr *value = values.items[i];
        if (values.count != 2 || value->op != TIR_SELECT ||
            !is_element(value->operands.items[1], reduction->targets.items[i]) ||
            reads_any(value->operands.items[2], reduction->targets) ||
            !tir_same(value->operands.items[0], values.items[0]->operands.items[0]))
            return false;
        LIST_PUSH(value->context, &reduction->operands, value->operands.items[2]);
    }
    for (int form = 0; form < 8; form++) {
        int best = form & 1, index = !best;
        bool seeks_highest = form & 2, breaks_ties = form & 4;
        TirExpr **earlier = reduction->earlier.items, **later = reduction->later.items;
        TirExpr *keeps =
            tir_binary(seeks_highest ? TIR_GREATER_EQUAL : TIR_LESS_EQUAL, earlier[best], later[best]);
        if (breaks_ties)
            keeps = tir_binary(TIR_OR,
                               tir_binary(seeks_highest ? TIR_GREATER : TIR_LESS, earlier[best], later[best]),
                               tir_and(tir_binary(TIR_EQUAL, earlier[best], later[best]),
                                       tir_binary(TIR_LESS, earlier[index], later[index])));
        TirExpr *spelled = tir_substitute(keeps, tir_join(reduction->earlier, reduction->later),
                                          tir_join(reduction->targets, reduction->operands));
        if (!tir_same(spelled, values.items[0]->operands.items[0]))
            continue;
        reduction->combined = TIR_LIST(tir_select(TIR_SELECT, keeps, earlier[0], later[0]),
                                       tir_select(TIR_SELECT, keeps, earlier[1], later[1]));
        reduction->best = best;
        reduction->breaks_ties = breaks_ties;
        reduction->identities = TIR_LIST(earlier[0], earlier[1]);
        reduction->identities.items[index] = tir_like(earlier[index], -1);
        reduction->identities.items[best] = tir_limit(keeps->context, earlier[best]->dtype, !seeks_highest);
        return true;
    }
    return false;
}

/* Reads the body as named values and then stores, and gives the stored values with the names replaced. */
static const char *read_updates(const TirStmt *block, TirReduction *reduction, TirExprs *values)
{
    TirRewrite names = {.context = block->context};
    TirStmts stores = {0};
    TirExprs order = {0};
    FOR_EACH (statement, block->body) {
        if (statement->kind == TIR_LET && stores.count == 0)
            tir_map(&names, statement->target, tir_rewrite(&names, statement->value));
        else if (statement->kind == TIR_STORE)
            LIST_PUSH(block->context, &stores, statement);
        else
            return "its body is not a list of names for values, followed by a list of stores";
        if (statement->kind == TIR_LET && !tir_statement_uses((TirStmt *)block, statement->target))
            return "its body names a value that it does not use";
        LIST_PUSH(block->context, &order, statement->kind == TIR_LET ? statement->target : statement->value);
    }
    FOR_EACH (value, order) {
        FOR_EACH (store, stores) {
            TirExpr *target = tir_rewrite(&names, store->target);
            if (store->value != value || tir_position(reduction->targets, target) >= 0)
                continue;
            if (tir_region_of(reduction->targets, target->buffer) != NULL ||
                reads_any(value, reduction->targets))
                return "its body updates one buffer twice, or reads an output that it has just updated";
            LIST_PUSH(block->context, &reduction->targets, target);
            LIST_PUSH(block->context, values, tir_rewrite(&names, value));
        }
    }
    int name_count = order.count - stores.count;
    if (stores.count > 1 && name_count > 0 && name_count < stores.count)
        return "its body stores some values by name and some directly";
    return stores.count == 0 ? "its body stores nothing" : NULL;
}

const char *tir_match_reduction(const TirStmt *block, TirReduction *reduction)
{
    *reduction = (TirReduction){0};
    TirExprs values = {0};
    const char *obstacle = read_updates(block, reduction, &values);
    if (obstacle != NULL)
        return obstacle;
    FOR_EACH (target, reduction->targets) {
        TirExpr *first = reduction->targets.items[0], *initial = NULL;
        if (!tir_same_lists(target->operands, first->operands) ||
            !tir_same_lists(target->buffer->shape, first->buffer->shape))
            return "its outputs differ in shape or in their indices";
        FOR_EACH (statement, block->other)
            if (statement->kind == TIR_STORE && is_element(statement->target, target))
                initial = statement->value;
        if (initial == NULL || block->other.count != values.count || reads_any(initial, reduction->targets))
            return "its init is not one store to each element that its body updates";
        LIST_PUSH(block->context, &reduction->initials, initial);
        LIST_PUSH(block->context, &reduction->earlier,
                  tir_variable(block->context, "earlier", target->dtype));
        LIST_PUSH(block->context, &reduction->later, tir_variable(block->context, "later", target->dtype));
    }
    if (block->buffers.count > 0 || (!match_plain(reduction, values) && !match_position(reduction, values)))
        return "its update is not a known reducer: +, *, T.min, T.max, argmax or argmin";
    FOR_EACH (identity, reduction->identities) {
        bool is_extreme =
            identity->op == TIR_REAL && fabs(identity->real) > 1 && identity->dtype != TILEC_FLOAT8_E4M3;
        LIST_PUSH(block->context, &reduction->neutrals,
                  is_extreme ? tir_real(block->context, identity->dtype, identity->real * INFINITY)
                             : identity);
    }
    return NULL;
}

void tir_break_ties(TirReduction *reduction, TirExpr *position)
{
    Context *context = position->context;
    LIST_PUSH(context, &reduction->operands, position);
    LIST_PUSH(context, &reduction->initials, tir_like(position, -1));
    LIST_PUSH(context, &reduction->neutrals, tir_limit(context, position->dtype, true));
    LIST_PUSH(context, &reduction->earlier, tir_variable(context, "earlier", position->dtype));
    LIST_PUSH(context, &reduction->later, tir_variable(context, "later", position->dtype));
    TirExpr **earlier = reduction->earlier.items, **later = reduction->later.items;
    TirExpr *keeps = tir_and(
        reduction->combined.items[0]->operands.items[0],
        tir_binary(TIR_OR, tir_binary(TIR_NOT_EQUAL, earlier[reduction->best], later[reduction->best]),
                   tir_binary(TIR_LESS_EQUAL, earlier[2], later[2])));
    reduction->combined = (TirExprs){0};
    for (int i = 0; i < 3; i++)
        LIST_PUSH(context, &reduction->combined, tir_select(TIR_SELECT, keeps, earlier[i], later[i]));
}

TirStmts tir_store_all(TirExprs targets, TirExprs values)
{
    TirStmts stores = {0};
    for (int i = 0; i < targets.count; i++)
        LIST_PUSH(targets.items[i]->context, &stores, tir_store(targets.items[i], values.items[i]));
    return stores;
}

TirStmts tir_fold_into(const TirReduction *reduction, TirExprs targets, TirExprs operands)
{
    TirStmts statements = {0};
    TirExprs values = {0};
    for (int i = 0; i < targets.count; i++) {
        Context *context = targets.items[i]->context;
        TirExpr *value =
            tir_substitute(reduction->combined.items[i], tir_join(reduction->earlier, reduction->later),
                           tir_join(targets, operands));
        if (targets.count > 1) {
            TirExpr *name = tir_variable(
                context, string_printf(context, "v_%s", targets.items[i]->buffer->name), value->dtype);
            LIST_PUSH(context, &statements, tir_let(name, value));
            value = name;
        }
        LIST_PUSH(context, &values, value);
    }
    tir_append(&statements, tir_store_all(targets, values));
    return statements;
}

TirExprs tir_loops_feeding(const TirStmt *block, TirExprs loops, TirAxisKind kind)
{
    TirExprs feeding = {0};
    FOR_EACH (loop, loops) {
        bool feeds = false;
        FOR_EACH (axis, block->axes)
            feeds |= axis.kind == kind && tir_uses(axis.binding, loop);
        if (feeds)
            LIST_PUSH(block->context, &feeding, loop);
    }
    return feeding;
}

bool tir_reduces_once(const TirStmt *block, TirExprs loops)
{
    FOR_EACH (axis, block->axes)
        if (axis.kind == TIR_REDUCE &&
            !tir_same(tir_at_start(axis.binding, loops), axis.variable->range.start))
            return false;
    return tir_is_one_to_one(tir_bindings(block), loops, block->value);
}
