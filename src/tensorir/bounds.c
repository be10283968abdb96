/* Bounds of indices, as numbers and as expressions, and the proofs that rest on them. */
#include "tensorir/algebra.h"

/* A proof gives up after replacing so many terms by bounds on them, or at an expression of so many nodes. */
enum { MAX_PROOF_STEPS = 8, MAX_PROOF_SIZE = 120 };

static const TirBounds everything = {-TIR_UNBOUNDED, TIR_UNBOUNDED};

/* ---- As numbers ---- */

static int64_t clamp(__int128 value)
{
    return (int64_t)MAX(MIN(value, TIR_UNBOUNDED), -TIR_UNBOUNDED);
}

static TirBounds add_bounds(TirBounds left, TirBounds right)
{
    bool has_floor = left.low > -TIR_UNBOUNDED && right.low > -TIR_UNBOUNDED;
    bool has_ceiling = left.high < TIR_UNBOUNDED && right.high < TIR_UNBOUNDED;
    return (TirBounds){has_floor ? clamp(left.low + right.low) : -TIR_UNBOUNDED,
                       has_ceiling ? clamp(left.high + right.high) : TIR_UNBOUNDED};
}

static TirBounds multiply_bounds(TirBounds left, TirBounds right)
{
    int64_t a = clamp((__int128)left.low * right.low), b = clamp((__int128)left.low * right.high);
    int64_t c = clamp((__int128)left.high * right.low), d = clamp((__int128)left.high * right.high);
    return (TirBounds){MIN(MIN(a, b), MIN(c, d)), MAX(MAX(a, b), MAX(c, d))};
}

static int64_t divide_end(int64_t end, int64_t divisor)
{
    return end == TIR_UNBOUNDED || end == -TIR_UNBOUNDED ? end : end / divisor - (end % divisor < 0);
}

static TirBounds exactly(int64_t value)
{
    return (TirBounds){clamp(value), clamp(value)};
}

static TirBounds variable_bounds(const TirExpr *variable)
{
    TirRange range = variable->range;
    if (range.start == NULL || range.extent == NULL)
        return (TirBounds){range.start != NULL ? tir_bounds(range.start).low : -TIR_UNBOUNDED, TIR_UNBOUNDED};
    TirExpr *end = tir_is_constant(range.start, 0) ? range.extent : tir_end(range);
    return (TirBounds){tir_bounds(range.start).low, add_bounds(tir_bounds(end), exactly(-1)).high};
}

static TirBounds atom_bounds(TirExpr *atom)
{
    if (atom->op == TIR_VARIABLE)
        return variable_bounds(atom);
    if (atom->op == TIR_CAST) {
        tilec_dtype from = atom->operands.items[0]->dtype;
        bool is_small = !tir_is_float(from) && tir_dtype_bits(from) < 32;
        return is_small ? (TirBounds){tir_limit(atom->context, from, false)->integer,
                                      tir_limit(atom->context, from, true)->integer}
                        : everything;
    }
    if (atom->operands.count < 2 || atom->op == TIR_ELEMENT || atom->op == TIR_CALL ||
        !tir_is_index(atom->dtype))
        return everything;
    TirBounds left = tir_bounds(atom->operands.items[atom->operands.count - 2]);
    TirBounds right = tir_bounds(atom->operands.items[atom->operands.count - 1]);
    switch (atom->op) {
    case TIR_MULTIPLY:
        return multiply_bounds(left, right);
    case TIR_FLOOR_DIVIDE: {
        int64_t least = MAX(right.low, 1), most = MAX(right.high, 1);
        if (right.low < 0)
            return everything;
        return (TirBounds){divide_end(left.low, left.low < 0 ? least : most),
                           divide_end(left.high, left.high < 0 ? most : least)};
    }
    case TIR_FLOOR_MODULO: {
        int64_t high = add_bounds(right, exactly(-1)).high;
        return right.low < 0 ? everything : (TirBounds){0, left.low >= 0 ? MIN(high, left.high) : high};
    }
    case TIR_MIN:
        return (TirBounds){MIN(left.low, right.low), MIN(left.high, right.high)};
    case TIR_MAX:
        return (TirBounds){MAX(left.low, right.low), MAX(left.high, right.high)};
    case TIR_SELECT:
    case TIR_IF_THEN_ELSE:
        return (TirBounds){MIN(left.low, right.low), MAX(left.high, right.high)};
    case TIR_BIT_AND:
        return right.low >= 0 ? (TirBounds){0, right.high} : everything;
    default:
        return everything;
    }
}

TirBounds tir_bounds(TirExpr *expr)
{
    const TirSum *sum = tir_sum(expr);
    TirBounds bounds = exactly(sum->constant);
    FOR_EACH (term, sum->terms)
        bounds = add_bounds(bounds, multiply_bounds(atom_bounds(term.atom), exactly(term.scale)));
    return bounds;
}

/* ---- Proofs ---- */

static bool prove_natural(TirExpr *expr, int steps);

/* Proves `expr` natural with one of its factors replaced. `weight` is what multiplies that factor. */
static bool prove_with(TirExpr *expr, TirExpr *weight, TirExpr *factor, TirExpr *bound, int steps)
{
    return prove_natural(tir_add(expr, tir_multiply(weight, tir_subtract(bound, factor))), steps - 1);
}

/* A bound on a factor from the side that lowers the sum, in terms of what is defined further out; or NULL. */
static TirExpr *outer_bound(TirExpr *factor, bool from_below)
{
    if (factor->op == TIR_VARIABLE && factor->range.extent != NULL)
        return from_below ? factor->range.start : tir_offset(tir_end(factor->range), -1);
    if (factor->op != TIR_FLOOR_MODULO && factor->op != TIR_FLOOR_DIVIDE)
        return NULL;
    TirExpr *value = factor->operands.items[0], *divisor = factor->operands.items[1];
    if (tir_bounds(divisor).low < 0)
        return NULL;
    if (factor->op == TIR_FLOOR_MODULO)
        return from_below ? tir_like(factor, 0) : tir_offset(divisor, -1);
    if (value->op != TIR_VARIABLE || value->range.extent == NULL)
        return NULL;
    TirExpr *end = tir_end(value->range);
    if (!from_below && tir_prove_multiple(end, divisor))
        return tir_offset(tir_binary(TIR_FLOOR_DIVIDE, end, divisor), -1);
    return tir_binary(TIR_FLOOR_DIVIDE, outer_bound(value, from_below), divisor);
}

/* Whether the range of another variable of `expr` mentions this one, which must then be replaced later. */
static bool bounds_another(TirExpr *expr, const TirExpr *factor)
{
    FOR_EACH (variable, tir_find(expr, TIR_VARIABLE))
        if (tir_uses(variable->range.start, factor) || tir_uses(variable->range.extent, factor))
            return true;
    return false;
}

static bool prove_natural(TirExpr *expr, int steps)
{
    TirBounds bounds = tir_bounds(expr);
    if (bounds.low >= 0 || bounds.high < 0 || steps == 0)
        return bounds.low >= 0;
    expr = tir_simplify(expr);
    if (expr->size > MAX_PROOF_SIZE)
        return false;
    FOR_EACH (term, tir_sum(expr)->terms) {
        TirExpr *atom = term.atom;
        if (atom->op != TIR_MIN && atom->op != TIR_MAX)
            continue;
        TirExpr *weight = tir_like(expr, term.scale);
        bool first = prove_with(expr, weight, atom, atom->operands.items[0], steps);
        bool needs_both = (atom->op == TIR_MIN) == (term.scale > 0);
        return first == needs_both ? prove_with(expr, weight, atom, atom->operands.items[1], steps) : first;
    }
    FOR_EACH (term, tir_sum(expr)->terms) {
        TirExprs factors = tir_factors(term.atom);
        for (int i = 0; i < factors.count; i++) {
            TirExpr *factor = factors.items[i], *weight = tir_like(expr, term.scale);
            for (int other = 0; other < factors.count; other++)
                weight = other == i ? weight : tir_multiply(weight, factors.items[other]);
            TirBounds sign = tir_bounds(weight);
            TirExpr *bound = sign.low >= 0 || sign.high <= 0 ? outer_bound(factor, sign.low >= 0) : NULL;
            if (bound != NULL && !bounds_another(expr, factor))
                return prove_with(expr, weight, factor, bound, steps);
        }
    }
    /* c * (x // c) lies between x - (c - 1) and x. */
    FOR_EACH (term, tir_sum(expr)->terms) {
        if (term.atom->op != TIR_FLOOR_DIVIDE)
            continue;
        TirExpr *value = term.atom->operands.items[0], *divisor = term.atom->operands.items[1];
        if (divisor->op == TIR_INTEGER && divisor->integer > 0)
            return prove_with(tir_add(tir_multiply(expr, divisor), tir_offset(divisor, -1)),
                              tir_like(expr, term.scale), tir_multiply(term.atom, divisor),
                              term.scale > 0 ? tir_offset(value, 1 - divisor->integer) : value, steps);
    }
    return false;
}

bool tir_prove_at_most(TirExpr *left, TirExpr *right)
{
    return prove_natural(tir_subtract(tir_cast(TILEC_INT64, right), left), MAX_PROOF_STEPS);
}

bool tir_prove_less(TirExpr *left, TirExpr *right)
{
    return tir_prove_at_most(tir_offset(tir_cast(TILEC_INT64, left), 1), right);
}

bool tir_prove_within(TirRange inner, TirRange outer)
{
    return tir_prove_at_most(outer.start, inner.start) && tir_prove_at_most(tir_end(inner), tir_end(outer));
}

/* ---- As expressions ---- */

/* Both ends are included; both are NULL if either is unknown. */
typedef struct Ends {
    TirExpr *low, *high;
} Ends;

static Ends ends_of(TirExpr *expr, TirExprs variables);

static Ends numeric_ends(TirExpr *expr)
{
    TirBounds bounds = tir_bounds(expr);
    if (bounds.low == -TIR_UNBOUNDED || bounds.high == TIR_UNBOUNDED)
        return (Ends){0};
    return (Ends){tir_like(expr, bounds.low), tir_like(expr, bounds.high)};
}

static Ends division_ends(TirExpr *digit, TirExprs variables)
{
    TirExpr *divisor = digit->operands.items[1];
    Ends value = ends_of(digit->operands.items[0], variables);
    if (tir_uses_any(divisor, variables) || tir_bounds(divisor).low < 0)
        return numeric_ends(digit);
    Ends whole = {tir_like(digit, 0), tir_offset(divisor, -1)};
    if (value.low == NULL)
        return digit->op == TIR_FLOOR_MODULO ? whole : value;
    Ends quotient = {tir_binary(TIR_FLOOR_DIVIDE, value.low, divisor),
                     tir_binary(TIR_FLOOR_DIVIDE, value.high, divisor)};
    if (divisor->op != TIR_INTEGER && tir_prove_multiple(tir_offset(value.high, 1), divisor))
        quotient.high = tir_offset(tir_binary(TIR_FLOOR_DIVIDE, tir_offset(value.high, 1), divisor), -1);
    if (digit->op == TIR_FLOOR_DIVIDE)
        return quotient;
    if (!tir_same(quotient.low, quotient.high))
        return whole;
    TirExpr *low = tir_binary(TIR_FLOOR_MODULO, value.low, divisor);
    return (Ends){low, tir_add(low, tir_subtract(value.high, value.low))};
}

static Ends digit_ends(TirExpr *digit, TirExprs variables)
{
    if (digit->op == TIR_VARIABLE && digit->range.extent != NULL) {
        Ends ends = {ends_of(digit->range.start, variables).low,
                     ends_of(tir_offset(tir_end(digit->range), -1), variables).high};
        return ends.low != NULL && ends.high != NULL ? ends : (Ends){0};
    }
    if (digit->op == TIR_FLOOR_DIVIDE || digit->op == TIR_FLOOR_MODULO)
        return division_ends(digit, variables);
    if (digit->op != TIR_MIN && digit->op != TIR_MAX)
        return numeric_ends(digit);
    Ends left = ends_of(digit->operands.items[0], variables),
         right = ends_of(digit->operands.items[1], variables);
    if (left.low == NULL || right.low == NULL)
        return numeric_ends(digit);
    return (Ends){tir_binary(digit->op, left.low, right.low), tir_binary(digit->op, left.high, right.high)};
}

static Ends ends_of(TirExpr *expr, TirExprs variables)
{
    TirLinear linear = tir_linear(expr, variables);
    Ends ends = {linear.base, linear.base};
    FOR_EACH (part, linear.parts) {
        Ends digit = digit_ends(part.digit, variables);
        TirBounds sign = tir_bounds(part.stride);
        if (digit.low == NULL || (sign.low < 0 && sign.high > 0))
            return (Ends){0};
        ends.low = tir_add(ends.low, tir_multiply(part.stride, sign.low >= 0 ? digit.low : digit.high));
        ends.high = tir_add(ends.high, tir_multiply(part.stride, sign.low >= 0 ? digit.high : digit.low));
    }
    return ends;
}

static TirRange range_between(TirExpr *start, TirExpr *end)
{
    return (TirRange){tir_simplify(start), tir_simplify(tir_subtract(end, start))};
}

TirRange tir_relax(TirExpr *index, TirExprs variables)
{
    TirRange range = tir_index_range(index);
    TirExpr *low = ends_of(range.start, variables).low, *end = ends_of(tir_end(range), variables).high;
    return low != NULL && end != NULL ? range_between(low, end) : (TirRange){0};
}

TirRange tir_hull(TirRange first, TirRange second)
{
    if (first.start == NULL || second.start == NULL)
        return (TirRange){0};
    if (tir_same(first.start, second.start) && tir_same(first.extent, second.extent))
        return first;
    return range_between(tir_binary(TIR_MIN, first.start, second.start),
                         tir_binary(TIR_MAX, tir_end(first), tir_end(second)));
}
