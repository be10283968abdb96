/* The normal form of indices, and equality up to it. */
#include "tensorir/algebra.h"

#include <stdlib.h>
#include <string.h>

/* Products that would have more terms are left as they stand. */
enum { MAX_PRODUCT_TERMS = 64 };

static int64_t wrapping_product(int64_t left, int64_t right)
{
    return (int64_t)((uint64_t)left * (uint64_t)right);
}

static int64_t wrapping_sum(int64_t left, int64_t right)
{
    return (int64_t)((uint64_t)left + (uint64_t)right);
}

static uint64_t magnitude(int64_t value)
{
    return value < 0 ? -(uint64_t)value : (uint64_t)value;
}

/* ---- Equality ---- */

TirExprs tir_factors(TirExpr *atom)
{
    if (atom->op == TIR_CAST && tir_is_index(atom->operands.items[0]->dtype) && atom->dtype == TILEC_INT64)
        return tir_factors(atom->operands.items[0]);
    if (atom->op != TIR_MULTIPLY)
        return TIR_LIST(atom);
    return tir_join(tir_factors(atom->operands.items[0]), tir_factors(atom->operands.items[1]));
}

static bool same_nodes(TirExpr *left, TirExpr *right)
{
    if (left == right)
        return true;
    bool are_indices = tir_is_index(left->dtype) && tir_is_index(right->dtype);
    if (left->op != right->op || left->op == TIR_VARIABLE || (left->dtype != right->dtype && !are_indices))
        return false;
    if (left->op == TIR_REAL && left->dtype != TILEC_FLOAT64)
        return (float)left->real == (float)right->real ||
               (left->real != left->real && right->real != right->real);
    if (left->integer != right->integer || left->real != right->real || left->buffer != right->buffer ||
        (left->name != NULL && strcmp(left->name, right->name) != 0))
        return false;
    if (tir_same_lists(left->operands, right->operands))
        return true;
    return are_indices && (left->op == TIR_MIN || left->op == TIR_MAX) &&
           tir_same_lists(left->operands, TIR_LIST(right->operands.items[1], right->operands.items[0]));
}

/* Removes from `factors` one of each of `divisors`. Fails if one is missing. */
static bool cancel_factors(TirExprs *factors, TirExprs divisors)
{
    FOR_EACH (divisor, divisors) {
        int at = 0;
        while (at < factors->count && !same_nodes(factors->items[at], divisor))
            at++;
        if (at == factors->count)
            return false;
        factors->items[at] = factors->items[--factors->count];
    }
    return true;
}

static bool same_atoms(TirExpr *left, TirExpr *right)
{
    if (left->op != TIR_MULTIPLY || right->op != TIR_MULTIPLY)
        return same_nodes(left, right);
    TirExprs factors = tir_factors(left);
    return cancel_factors(&factors, tir_factors(right)) && factors.count == 0;
}

static int find_term(const TirSum *sum, TirExpr *atom)
{
    for (int i = 0; i < sum->terms.count; i++)
        if (same_atoms(sum->terms.items[i].atom, atom))
            return i;
    return -1;
}

bool tir_same(TirExpr *left, TirExpr *right)
{
    if (left == right || left == NULL || right == NULL)
        return left == right;
    if (!tir_is_index(left->dtype) || !tir_is_index(right->dtype)) {
        TirExpr *first = tir_margin(left), *second = tir_margin(right);
        return first != NULL && second != NULL ? tir_same(first, second) : same_nodes(left, right);
    }
    const TirSum *first = tir_sum(left), *second = tir_sum(right);
    if (first->constant != second->constant || first->terms.count != second->terms.count)
        return false;
    FOR_EACH (term, first->terms) {
        int at = find_term(second, term.atom);
        if (at < 0 || second->terms.items[at].scale != term.scale)
            return false;
    }
    return true;
}

bool tir_same_lists(TirExprs left, TirExprs right)
{
    for (int i = 0; i < left.count && i < right.count; i++)
        if (!tir_same(left.items[i], right.items[i]))
            return false;
    return left.count == right.count;
}

TirExpr *tir_margin(TirExpr *comparison)
{
    TirOperator op = comparison->op;
    if (op < TIR_LESS || op > TIR_GREATER_EQUAL || !tir_is_index(comparison->operands.items[0]->dtype))
        return NULL;
    bool rises = op == TIR_LESS || op == TIR_LESS_EQUAL;
    TirExpr *gap = tir_subtract(comparison->operands.items[rises], comparison->operands.items[!rises]);
    return op == TIR_LESS || op == TIR_GREATER ? tir_offset(gap, -1) : gap;
}

/* ---- Sums ---- */

static void remove_term(TirSum *sum, int at)
{
    sum->terms.count--;
    memmove(sum->terms.items + at, sum->terms.items + at + 1,
            (size_t)(sum->terms.count - at) * sizeof(TirTerm));
}

/* A NULL atom is 1. */
static void add_term(TirSum *sum, TirExpr *atom, int64_t scale)
{
    int at = atom != NULL ? find_term(sum, atom) : -1;
    if (atom == NULL)
        sum->constant = wrapping_sum(sum->constant, scale);
    else if (at < 0 && scale != 0)
        LIST_PUSH(atom->context, &sum->terms, (TirTerm){atom, scale});
    else if (at >= 0 && (sum->terms.items[at].scale = wrapping_sum(sum->terms.items[at].scale, scale)) == 0)
        remove_term(sum, at);
}

static TirExpr *product_of(TirExprs factors)
{
    TirExpr *product = NULL;
    FOR_EACH (factor, factors)
        product = product == NULL ? factor : tir_multiply(product, factor);
    return product;
}

/* Adds `other` times one term. */
static void add_multiple(TirSum *sum, const TirSum *other, TirExpr *atom, int64_t scale)
{
    FOR_EACH (term, other->terms)
        add_term(sum, atom != NULL ? tir_multiply(term.atom, atom) : term.atom,
                 wrapping_product(term.scale, scale));
    add_term(sum, atom, wrapping_product(other->constant, scale));
}

/* Larger strides come first, as people write them, and what is subtracted comes last. */
static bool goes_before(TirTerm first, TirTerm second)
{
    if ((first.scale < 0) != (second.scale < 0))
        return second.scale < 0;
    if (first.atom->op == TIR_MULTIPLY || second.atom->op == TIR_MULTIPLY)
        return tir_factors(first.atom).count > tir_factors(second.atom).count;
    return magnitude(first.scale) > magnitude(second.scale);
}

static TirExpr *expression_of(const TirSum *sum, const TirExpr *model)
{
    TirTerm *terms = NEW_ARRAY(model->context, TirTerm, sum->terms.count);
    for (int i = 0; i < sum->terms.count; i++) {
        int at = i;
        for (; at > 0 && goes_before(sum->terms.items[i], terms[at - 1]); at--)
            terms[at] = terms[at - 1];
        terms[at] = sum->terms.items[i];
    }
    bool leads_with_constant = sum->terms.count == 0 || terms[0].scale < 0;
    TirExpr *result = tir_like(model, leads_with_constant ? sum->constant : 0);
    for (int i = 0; i < sum->terms.count; i++) {
        TirExpr *term = tir_like(model, 1);
        FOR_EACH (factor, tir_factors(terms[i].atom))
            term = tir_multiply(term, factor);
        term = tir_multiply(term, tir_like(model, (int64_t)magnitude(terms[i].scale)));
        result = tir_binary(terms[i].scale < 0 ? TIR_SUBTRACT : TIR_ADD, result, term);
    }
    return leads_with_constant ? result : tir_offset(result, sum->constant);
}

/* The one term of a sum, with a NULL atom for a constant. Its scale is 0 if the sum has several. */
static TirTerm sole_term(const TirSum *sum)
{
    if (sum->terms.count == 0)
        return (TirTerm){NULL, sum->constant};
    return sum->terms.count == 1 && sum->constant == 0 ? sum->terms.items[0] : (TirTerm){0};
}

static TirExpr *sole_atom(const TirSum *sum, TirOperator op)
{
    TirTerm term = sole_term(sum);
    return term.atom != NULL && term.scale == 1 && term.atom->op == op ? term.atom : NULL;
}

/* ---- Division ---- */

/* Splits a sum into quotient * divisor + rest, where the divisor is one term with a positive scale. */
static void divide_terms(const TirSum *sum, TirTerm divisor, TirSum *quotient, TirSum *rest)
{
    FOR_EACH (term, sum->terms) {
        TirExprs factors = tir_factors(term.atom);
        if (term.scale % divisor.scale == 0 &&
            (divisor.atom == NULL || cancel_factors(&factors, tir_factors(divisor.atom))))
            add_term(quotient, product_of(factors), term.scale / divisor.scale);
        else
            add_term(rest, term.atom, term.scale);
    }
    int64_t whole =
        divisor.atom != NULL ? 0 : sum->constant / divisor.scale - (sum->constant % divisor.scale < 0);
    quotient->constant = wrapping_sum(quotient->constant, whole);
    rest->constant = wrapping_sum(sum->constant, wrapping_product(-whole, divisor.scale));
}

/* value / divisor if that is plainly exact, else NULL. */
static TirExpr *exact_quotient(TirExpr *value, TirExpr *divisor)
{
    TirTerm term = sole_term(tir_sum(divisor));
    if (term.scale <= 0)
        return tir_same(value, divisor) ? tir_like(value, 1) : NULL;
    TirSum quotient = {0}, rest = {0};
    divide_terms(tir_sum(value), term, &quotient, &rest);
    return rest.terms.count == 0 && rest.constant == 0 ? expression_of(&quotient, value) : NULL;
}

bool tir_prove_multiple(TirExpr *value, TirExpr *divisor)
{
    return tir_is_constant(tir_simplify(tir_binary(TIR_FLOOR_MODULO, value, divisor)), 0);
}

static TirExpr *quotient_of(TirExpr *value, TirExpr *divisor)
{
    return tir_binary(TIR_FLOOR_DIVIDE, value, divisor);
}

static TirExpr *remainder_of(TirExpr *value, TirExpr *divisor)
{
    return tir_binary(TIR_FLOOR_MODULO, value, divisor);
}

static int64_t common_divisor(int64_t left, int64_t right)
{
    return right == 0 ? llabs(left) : common_divisor(right, left % right);
}

/* (g * a + b) // (g * c) is a // c when 0 <= b < g; and the remainder is g * (a % c) + b. */
static TirExpr *divide_in_steps(TirOperator op, const TirSum *rest, TirExpr *divisor)
{
    FOR_EACH (term, rest->terms) {
        int64_t step = common_divisor(term.scale % divisor->integer, divisor->integer);
        TirSum high = {0}, low = {0};
        divide_terms(rest, (TirTerm){NULL, step}, &high, &low);
        TirExpr *small = expression_of(&low, divisor);
        TirBounds bounds = tir_bounds(small);
        if (step == 1 || bounds.low < 0 || bounds.high >= step)
            continue;
        TirExpr *result =
            tir_binary(op, expression_of(&high, divisor), tir_like(divisor, divisor->integer / step));
        return op == TIR_FLOOR_DIVIDE ? result
                                      : tir_add(tir_multiply(result, tir_like(divisor, step)), small);
    }
    return NULL;
}

/* A simpler form of `rest op divisor`, where the divisor divides no term of `rest`; or NULL. */
static TirExpr *reduce_division(TirOperator op, const TirSum *rest, TirExpr *value, TirExpr *divisor)
{
    bool is_quotient = op == TIR_FLOOR_DIVIDE;
    if (divisor->op == TIR_INTEGER) {
        TirBounds bounds = tir_bounds(value);
        TirExpr *first = quotient_of(tir_like(value, bounds.low), divisor);
        if (tir_is_constant(quotient_of(tir_like(value, bounds.high), divisor), first->integer))
            return is_quotient ? first : tir_subtract(value, tir_multiply(first, divisor));
    } else if (tir_prove_at_most(tir_like(value, 0), value) && tir_prove_less(value, divisor)) {
        return is_quotient ? tir_like(value, 0) : value;
    }
    TirExpr *inner = sole_atom(rest, TIR_FLOOR_DIVIDE), *ratio;
    if (is_quotient && inner != NULL && tir_bounds(inner->operands.items[1]).low >= 0)
        return quotient_of(inner->operands.items[0], tir_multiply(inner->operands.items[1], divisor));
    inner = sole_atom(rest, TIR_FLOOR_MODULO);
    if (inner != NULL && tir_bounds(inner->operands.items[1]).low >= 0 &&
        (ratio = exact_quotient(inner->operands.items[1], divisor)) != NULL) {
        TirExpr *digits = tir_binary(op, inner->operands.items[0], divisor);
        return is_quotient ? remainder_of(digits, ratio) : digits;
    }
    return divisor->op == TIR_INTEGER ? divide_in_steps(op, rest, divisor) : NULL;
}

static void add_division(TirSum *sum, TirExpr *expr)
{
    TirExpr *divisor = tir_simplify(expr->operands.items[1]);
    const TirSum *dividend = tir_sum(expr->operands.items[0]);
    TirTerm term = sole_term(tir_sum(divisor));
    TirSum quotient = {0}, rest = {0};
    if (term.scale > 0)
        divide_terms(dividend, term, &quotient, &rest);
    else if (!tir_is_constant(divisor, 0) && tir_same(expr->operands.items[0], divisor))
        quotient.constant = 1;
    else
        rest = *dividend;
    if (expr->op == TIR_FLOOR_DIVIDE)
        add_multiple(sum, &quotient, NULL, 1);
    TirExpr *value = expression_of(&rest, expr), *simpler = NULL;
    if (tir_is_constant(value, 0) && !tir_is_constant(divisor, 0))
        return;
    if (!tir_is_constant(divisor, 0) && tir_bounds(divisor).low >= 0)
        simpler = reduce_division(expr->op, &rest, value, divisor);
    TirExpr *atom = tir_binary(expr->op, value, divisor);
    if (simpler != NULL || atom->op != expr->op)
        add_multiple(sum, tir_sum(simpler != NULL ? simpler : atom), NULL, 1);
    else
        add_term(sum, atom, 1);
}

/* Joins a digit `x % c` with the digit above it, `x // c` or `x // c % d`, if the sum has that too. */
static bool join_digit(TirSum *sum, int low_at)
{
    TirTerm low = sum->terms.items[low_at];
    if (low.atom->op != TIR_FLOOR_MODULO)
        return false;
    TirExpr *source = low.atom->operands.items[0], *base = low.atom->operands.items[1];
    TirExpr *above = quotient_of(source, base);
    for (int high_at = 0; high_at < sum->terms.count; high_at++) {
        TirTerm high = sum->terms.items[high_at];
        TirTerm weight = sole_term(tir_sum(base));
        TirExprs factors = tir_factors(high.atom);
        if (high_at == low_at || high.scale != wrapping_product(low.scale, weight.scale) ||
            (weight.atom != NULL && !cancel_factors(&factors, tir_factors(weight.atom))) ||
            factors.count != 1)
            continue;
        TirExpr *digit = factors.items[0], *joined = NULL;
        if (tir_same(digit, above))
            joined = source;
        else if (digit->op == TIR_FLOOR_MODULO && tir_bounds(base).low >= 0 &&
                 tir_bounds(digit->operands.items[1]).low >= 0 && tir_same(digit->operands.items[0], above))
            joined = remainder_of(source, tir_multiply(base, digit->operands.items[1]));
        if (joined == NULL)
            continue;
        remove_term(sum, MAX(low_at, high_at));
        remove_term(sum, MIN(low_at, high_at));
        add_multiple(sum, tir_sum(joined), NULL, low.scale);
        return true;
    }
    return false;
}

/* ---- The normal form ---- */

static TirExpr *simplify_operands(TirExpr *expr)
{
    TirExprs operands = tir_list(expr->operands.items, expr->operands.count);
    for (int i = 0; i < operands.count; i++)
        operands.items[i] = tir_simplify(operands.items[i]);
    return operands.count > 0 ? tir_with_operands(expr, operands) : expr;
}

static bool is_natural(TirExpr *expr)
{
    return tir_bounds(expr).low >= 0;
}

/* An expression for the same value that the normal form knows more about, or NULL. */
static TirExpr *plainer_form(TirExpr *expr)
{
    if (expr->operands.count == 0)
        return NULL;
    TirExpr *left = expr->operands.items[0], *right = expr->operands.items[expr->operands.count - 1];
    bool shifts = right->op == TIR_INTEGER && right->integer >= 0 && right->integer < 31;
    switch (expr->op) {
    case TIR_CAST:
        return expr->dtype == TILEC_INT64 && left->dtype == TILEC_INT32 ? left : NULL;
    case TIR_MIN:
    case TIR_MAX:
        if (tir_prove_at_most(left, right))
            return expr->op == TIR_MIN ? left : right;
        return !tir_prove_at_most(right, left) ? NULL : expr->op == TIR_MIN ? right : left;
    case TIR_TRUNCATED_DIVIDE:
        return is_natural(left) && is_natural(right) ? quotient_of(left, right) : NULL;
    case TIR_TRUNCATED_MODULO:
        return is_natural(left) && is_natural(right) ? remainder_of(left, right) : NULL;
    case TIR_SHIFT_RIGHT:
        return shifts ? quotient_of(left, tir_like(left, (int64_t)1 << right->integer)) : NULL;
    default:
        return NULL;
    }
}

static void add_product(TirSum *sum, TirExpr *expr)
{
    const TirSum *left = tir_sum(expr->operands.items[0]), *right = tir_sum(expr->operands.items[1]);
    if (left->terms.count * right->terms.count > MAX_PRODUCT_TERMS) {
        add_term(sum, expr, 1);
        return;
    }
    FOR_EACH (term, right->terms)
        add_multiple(sum, left, term.atom, term.scale);
    add_multiple(sum, left, NULL, right->constant);
}

const TirSum *tir_sum(TirExpr *expr)
{
    if (expr->sum != NULL)
        return expr->sum;
    TirSum *sum = NEW(expr->context, TirSum);
    TirExpr *plainer;
    if (expr->op == TIR_INTEGER) {
        sum->constant = expr->integer;
    } else if (!tir_is_index(expr->dtype)) {
        add_term(sum, expr, 1);
    } else if (expr->op == TIR_ADD || expr->op == TIR_SUBTRACT) {
        add_multiple(sum, tir_sum(expr->operands.items[0]), NULL, 1);
        add_multiple(sum, tir_sum(expr->operands.items[1]), NULL, expr->op == TIR_ADD ? 1 : -1);
        for (int i = 0; i < sum->terms.count; i++)
            if (join_digit(sum, i))
                i = -1;
    } else if (expr->op == TIR_MULTIPLY) {
        add_product(sum, expr);
    } else if (expr->op == TIR_FLOOR_DIVIDE || expr->op == TIR_FLOOR_MODULO) {
        add_division(sum, expr);
    } else if ((plainer = plainer_form(expr)) != NULL ||
               (plainer = simplify_operands(expr))->op != expr->op) {
        add_multiple(sum, tir_sum(plainer), NULL, 1);
    } else {
        add_term(sum, plainer, 1);
    }
    return expr->sum = sum;
}

static TirExpr *simplify_comparison(TirExpr *comparison)
{
    TirExpr *left = comparison->operands.items[0], *right = comparison->operands.items[1];
    TirExpr *margin = tir_margin(comparison);
    if (margin != NULL && tir_prove_at_most(tir_like(margin, 0), margin))
        return tir_boolean(left->context, true);
    if (margin != NULL && tir_prove_less(margin, tir_like(margin, 0)))
        return tir_boolean(left->context, false);
    if (margin == NULL && tir_same(left, right))
        return tir_boolean(left->context, comparison->op == TIR_EQUAL);
    if (margin == NULL && (tir_prove_less(left, right) || tir_prove_less(right, left)))
        return tir_boolean(left->context, comparison->op == TIR_NOT_EQUAL);
    return comparison;
}

static TirExpr *without_repeats(TirExpr *conjunction)
{
    TirExpr *result = tir_boolean(conjunction->context, true);
    TirExprs conjuncts = tir_conjuncts(conjunction);
    for (int i = 0; i < conjuncts.count; i++) {
        bool is_repeat = false;
        for (int earlier = 0; earlier < i; earlier++)
            is_repeat |= tir_same(conjuncts.items[earlier], conjuncts.items[i]);
        if (!is_repeat)
            result = tir_binary(TIR_AND, result, conjuncts.items[i]);
    }
    return result;
}

static TirExpr *simplify_anew(TirExpr *expr)
{
    if (tir_is_index(expr->dtype) && expr->op != TIR_SLICE && expr->op != TIR_ELEMENT)
        return expression_of(tir_sum(expr), expr);
    expr = simplify_operands(expr);
    if (expr->op >= TIR_EQUAL && expr->op <= TIR_GREATER_EQUAL &&
        tir_is_index(expr->operands.items[0]->dtype))
        return simplify_comparison(expr);
    return expr->op == TIR_AND ? without_repeats(expr) : expr;
}

TirExpr *tir_simplify(TirExpr *expr)
{
    if (expr == NULL || expr->operands.count == 0)
        return expr;
    if (expr->simplified == NULL) {
        expr->simplified = simplify_anew(expr);
        expr->simplified->simplified = expr->simplified;
    }
    return expr->simplified;
}

static TirExpr *replace_unit(TirRewrite *rewrite, TirExpr *expr)
{
    bool is_unit = expr->op == TIR_VARIABLE && tir_is_constant(expr->range.extent, 1);
    return is_unit ? tir_cast(expr->dtype, tir_rewrite(rewrite, expr->range.start)) : expr;
}

TirExpr *tir_simplify_units(TirExpr *expr)
{
    if (expr == NULL)
        return NULL;
    TirRewrite rewrite = {.context = expr->context, .finish = replace_unit};
    return tir_simplify(tir_rewrite(&rewrite, expr));
}

TirExpr *tir_at_start(TirExpr *expr, TirExprs variables)
{
    for (int i = variables.count - 1; i >= 0; i--)
        expr = tir_substitute(expr, TIR_LIST(variables.items[i]), TIR_LIST(variables.items[i]->range.start));
    return tir_simplify(expr);
}
