/* What a tuple of indices does to loop variables: which points it reaches, and how to get back from them.
 *
 * Take `for a, b in T.grid(13, 10)`, the index `a * 10 + b` and the predicate `a * 10 + b < 128`. The sum
 * that the predicate bounds first gets a name of its own, a variable t of extent 128, so that the index is
 * just t and the predicate is gone. The image is then the range of t. To solve for a and b, t is the index's
 * value, and its own definition is taken apart digit by digit: a = t // 10 and b = t % 10. */
#include "tensorir/algebra.h"

#include <math.h>

/* ---- Linear forms ---- */

/* A stride's size if every unknown were large. It only orders the parts; proofs decide the rest. */
static double weight_of(TirExpr *stride)
{
    const TirSum *sum = tir_sum(stride);
    double weight = (double)sum->constant;
    FOR_EACH (term, sum->terms)
        weight += (double)term.scale * pow(1e9, tir_factors(term.atom).count);
    return fabs(weight);
}

TirLinear tir_linear(TirExpr *expr, TirExprs variables)
{
    const TirSum *sum = tir_sum(expr);
    TirLinear linear = {.base = tir_like(expr, sum->constant)};
    FOR_EACH (term, sum->terms) {
        TirPart part = {tir_like(expr, 1), tir_like(expr, term.scale)};
        TirExpr *digit = NULL;
        FOR_EACH (factor, tir_factors(term.atom)) {
            if (tir_uses_any(factor, variables))
                digit = digit == NULL ? factor : tir_multiply(digit, factor);
            else
                part.stride = tir_multiply(factor, part.stride);
        }
        int at = 0;
        while (digit != NULL && at < linear.parts.count && !tir_same(linear.parts.items[at].digit, digit))
            at++;
        part.digit = digit;
        if (digit == NULL)
            linear.base = tir_add(linear.base, part.stride);
        else if (at < linear.parts.count)
            linear.parts.items[at].stride = tir_add(linear.parts.items[at].stride, part.stride);
        else
            LIST_PUSH(expr->context, &linear.parts, part);
    }
    TirPart *parts = linear.parts.items;
    for (int i = 1; i < linear.parts.count; i++) {
        TirPart part = parts[i];
        int at = i;
        for (; at > 0 && weight_of(part.stride) < weight_of(parts[at - 1].stride); at--)
            parts[at] = parts[at - 1];
        parts[at] = part;
    }
    return linear;
}

static TirExpr *negated(TirExpr *value)
{
    return tir_subtract(tir_like(value, 0), value);
}

/* A digit is `source // lower % modulus`, where the modulus may be missing. */
typedef struct Digit {
    TirExpr *source, *lower, *modulus;
} Digit;

static Digit digit_of(TirExpr *expr)
{
    Digit digit = {expr, tir_like(expr, 1), NULL};
    if (digit.source->op == TIR_FLOOR_MODULO) {
        digit.modulus = digit.source->operands.items[1];
        digit.source = digit.source->operands.items[0];
    }
    if (digit.source->op == TIR_FLOOR_DIVIDE) {
        digit.lower = digit.source->operands.items[1];
        digit.source = digit.source->operands.items[0];
    }
    return digit;
}

/* ---- Naming what a predicate bounds ---- */

typedef struct Problem {
    Context *context;
    TirExprs indices, variables;
    TirExprs conditions;         /* those not yet accounted for */
    TirExprs names, definitions; /* the variables made up, and what each stands for */
} Problem;

/* Replaces each multiple of the latest definition by that multiple of its name. */
static TirExpr *use_name(const Problem *problem, TirExpr *expr)
{
    if (!tir_is_index(expr->dtype)) {
        TirExpr *margin = tir_margin(expr);
        return margin == NULL ? expr
                              : tir_binary(TIR_LESS_EQUAL, tir_like(margin, 0), use_name(problem, margin));
    }
    TirExpr *definition = problem->definitions.items[problem->definitions.count - 1];
    TirExpr *name = problem->names.items[problem->names.count - 1];
    TirLinear pattern = tir_linear(definition, problem->variables),
              linear = tir_linear(expr, problem->variables);
    TirExpr *result = linear.base;
    FOR_EACH (part, linear.parts) {
        TirExpr *named = tir_add(expr, tir_multiply(part.stride, tir_subtract(name, definition)));
        if (tir_same(part.digit, pattern.parts.items[0].digit) &&
            tir_linear(named, problem->variables).parts.count == linear.parts.count - pattern.parts.count + 1)
            return tir_simplify(named);
        TirExpr *digit = part.digit;
        if (digit->op == TIR_FLOOR_DIVIDE || digit->op == TIR_FLOOR_MODULO)
            digit =
                tir_binary(digit->op, use_name(problem, digit->operands.items[0]), digit->operands.items[1]);
        result = tir_add(result, tir_multiply(part.stride, digit));
    }
    return tir_simplify(result);
}

static bool uses_loops(TirExpr *expr)
{
    FOR_EACH (variable, tir_find(expr, TIR_VARIABLE))
        if (variable->range.extent != NULL)
            return true;
    return false;
}

/* The simplest condition of the form `sum of digits < fixed bound`, or -1. */
static int simplest_bound(const Problem *problem)
{
    int best = -1, fewest = INT32_MAX;
    for (int i = 0; i < problem->conditions.count; i++) {
        TirExpr *margin = tir_margin(problem->conditions.items[i]);
        TirLinear linear = margin != NULL ? tir_linear(margin, problem->variables) : (TirLinear){0};
        if (linear.parts.count > 0 && linear.parts.count < fewest && !uses_loops(linear.base) &&
            tir_is_constant(linear.parts.items[0].stride, -1) &&
            tir_relax(margin, problem->variables).start != NULL) {
            best = i;
            fewest = linear.parts.count;
        }
    }
    return best;
}

static void name_bounded_sum(Problem *problem, int at)
{
    TirExpr *margin = tir_margin(problem->conditions.items[at]);
    TirExpr *highest = tir_linear(margin, problem->variables).base;
    TirExpr *definition = tir_simplify(tir_subtract(highest, margin));
    TirRange range = tir_relax(definition, problem->variables);
    problem->conditions.items[at] = problem->conditions.items[--problem->conditions.count];
    TirExpr *name = tir_variable(problem->context, "bounded", definition->dtype);
    TirExpr *room = tir_subtract(tir_offset(highest, 1), range.start);
    name->range = (TirRange){range.start, tir_simplify(tir_binary(TIR_MIN, range.extent, room))};
    LIST_PUSH(problem->context, &problem->names, name);
    LIST_PUSH(problem->context, &problem->definitions, definition);
    LIST_PUSH(problem->context, &problem->variables, name);
    for (int i = 0; i < problem->indices.count; i++)
        problem->indices.items[i] = use_name(problem, problem->indices.items[i]);
    for (int i = 0; i < problem->conditions.count; i++)
        problem->conditions.items[i] = use_name(problem, problem->conditions.items[i]);
}

static Problem pose(Context *context, TirExprs indices, TirExprs variables, TirExpr *predicate)
{
    Problem problem = {.context = context, .variables = tir_list(variables.items, variables.count)};
    TirRewrite units = {.context = context};
    FOR_EACH (variable, variables)
        if (tir_is_constant(variable->range.extent, 1))
            tir_map(&units, variable, tir_rewrite(&units, variable->range.start));
    FOR_EACH (index, tir_rewrite_all(&units, indices)) {
        if (index->op == TIR_SLICE) {
            TirExpr *step = tir_counter("step", index->operands.items[1]);
            LIST_PUSH(context, &problem.variables, step);
            index = tir_add(index->operands.items[0], step);
        }
        LIST_PUSH(context, &problem.indices,
                  tir_simplify(tir_is_index(index->dtype) ? index : tir_cast(TILEC_INT64, index)));
    }
    problem.conditions = tir_conjuncts(tir_and(NULL, tir_simplify(tir_rewrite(&units, predicate))));
    for (int at; (at = simplest_bound(&problem)) >= 0;)
        name_bounded_sum(&problem, at);
    return problem;
}

/* ---- Images ---- */

/* A digit in use. An image is a box only if no two indices draw on the same digits of a variable. */
typedef struct Claim {
    Digit digit;
    TirRange whole; /* of the source */
    bool is_ragged; /* the source's extent ends partway through this digit */
} Claim;

typedef struct Survey {
    const Problem *problem;
    LIST(Claim) claims;
} Survey;

static TirRange dense_range(Survey *survey, TirExpr *expr);

static bool lies_below(Digit low, Digit high)
{
    return low.modulus != NULL && tir_prove_multiple(high.lower, tir_multiply(low.lower, low.modulus));
}

static TirRange source_range(Survey *survey, TirExpr *source, bool is_split)
{
    const Problem *problem = survey->problem;
    if (source->op != TIR_VARIABLE)
        return is_split ? dense_range(survey, source) : (TirRange){0};
    bool is_fixed = source->range.extent != NULL &&
                    !tir_uses_any(tir_end(source->range), problem->variables) &&
                    !tir_uses_any(source->range.start, problem->variables);
    return is_fixed ? source->range : (TirRange){0};
}

static TirRange dense_digit(Survey *survey, TirExpr *expr)
{
    Digit digit = digit_of(expr);
    Claim claim = {digit};
    TirExprs variables = survey->problem->variables;
    if (tir_uses_any(digit.lower, variables) || tir_uses_any(digit.modulus, variables))
        return (TirRange){0};
    FOR_EACH (other, survey->claims) {
        if (!tir_same(other.digit.source, digit.source))
            continue;
        if (other.is_ragged || !(lies_below(digit, other.digit) || lies_below(other.digit, digit)))
            return (TirRange){0};
        claim.whole = other.whole;
    }
    bool is_shared = claim.whole.start != NULL;
    if (!is_shared)
        claim.whole = source_range(survey, digit.source, digit.source != expr);
    TirRange range = claim.whole;
    if (range.start != NULL && digit.source != expr) {
        TirExpr *period = digit.modulus != NULL ? tir_multiply(digit.lower, digit.modulus) : digit.lower;
        claim.is_ragged = !tir_prove_multiple(range.extent, period);
        if (!tir_is_constant(tir_simplify(range.start), 0) || (claim.is_ragged && is_shared))
            return (TirRange){0};
        range.extent = claim.is_ragged ? tir_divide_up(range.extent, digit.lower)
                                       : tir_binary(TIR_FLOOR_DIVIDE, range.extent, digit.lower);
        if (digit.modulus != NULL)
            range.extent = claim.is_ragged ? tir_binary(TIR_MIN, range.extent, digit.modulus) : digit.modulus;
    }
    LIST_PUSH(expr->context, &survey->claims, claim);
    return range;
}

/* The range of `expr` if it takes every value in it, else one with no start. */
static TirRange dense_range(Survey *survey, TirExpr *expr)
{
    TirLinear linear = tir_linear(expr, survey->problem->variables);
    TirRange range = {linear.base, tir_like(expr, 1)};
    FOR_EACH (part, linear.parts) {
        TirRange digit = dense_digit(survey, part.digit);
        bool descends = tir_bounds(part.stride).low < 0;
        TirExpr *step = descends ? negated(part.stride) : part.stride;
        if (digit.start == NULL || tir_bounds(step).low < 0 || !tir_prove_at_most(step, range.extent))
            return (TirRange){0};
        TirExpr *first = descends ? tir_offset(tir_end(digit), -1) : digit.start;
        range.start = tir_add(range.start, tir_multiply(part.stride, first));
        range.extent = tir_add(range.extent, tir_multiply(step, tir_offset(digit.extent, -1)));
    }
    return (TirRange){tir_simplify(range.start), tir_simplify(range.extent)};
}

/* Turns a condition that bounds one whole index into a bound on that side of the image. */
static bool clip_side(const Problem *problem, TirImage *image, TirExpr *condition)
{
    TirExpr *margin = tir_margin(condition);
    for (int i = 0; margin != NULL && i < problem->indices.count; i++) {
        TirSide *side = &image->sides.items[i];
        TirExpr *highest = tir_simplify(tir_add(margin, problem->indices.items[i]));
        TirExpr *lowest = tir_simplify(tir_subtract(problem->indices.items[i], margin));
        if (!tir_uses_any(highest, problem->variables)) {
            TirExpr *limit = tir_offset(highest, 1);
            side->limit = tir_simplify(side->limit == NULL ? limit : tir_binary(TIR_MIN, side->limit, limit));
            return true;
        }
        if (!tir_uses_any(lowest, problem->variables)) {
            side->lowest = side->lowest == NULL ? lowest : tir_binary(TIR_MAX, side->lowest, lowest);
            return true;
        }
    }
    return false;
}

TirImage tir_image(TirExprs indices, TirExprs variables, TirExpr *predicate)
{
    TirImage image = {.is_exact = true};
    if (indices.count == 0 && predicate == NULL)
        return image;
    Problem problem = pose(indices.count > 0 ? indices.items[0]->context : predicate->context, indices,
                           variables, predicate);
    Survey survey = {&problem};
    FOR_EACH (definition, problem.definitions)
        image.is_exact &= dense_range(&survey, definition).start != NULL;
    FOR_EACH (index, problem.indices) {
        TirSide side = {dense_range(&survey, index)};
        if (side.range.start == NULL) {
            image.is_exact = false;
            side.range = tir_relax(index, problem.variables);
        }
        LIST_PUSH(problem.context, &image.sides, side);
    }
    FOR_EACH (condition, problem.conditions) {
        if (!tir_uses_any(condition, problem.variables))
            image.condition = tir_and(image.condition, condition);
        else if (!clip_side(&problem, &image, condition))
            image.is_exact = false;
    }
    return image;
}

/* ---- Inverses ---- */

typedef struct Solver {
    Problem problem;
    TirExprs known, values; /* expressions of the unknowns, and what each equals */
} Solver;

static void learn(Solver *solver, TirExpr *expr, TirExpr *value)
{
    FOR_EACH (old, solver->known)
        if (tir_same(old, expr))
            return;
    LIST_PUSH(expr->context, &solver->known, expr);
    LIST_PUSH(expr->context, &solver->values, value);
}

/* Reads the digits of a sum off its value, from the top, for as long as those below cannot reach the next. */
static void take_apart(Solver *solver, TirExpr *expr, TirExpr *value)
{
    TirExprs unknowns = solver->problem.variables;
    TirLinear linear = tir_linear(expr, unknowns);
    value = tir_subtract(value, linear.base);
    expr = tir_subtract(expr, linear.base);
    for (int i = linear.parts.count - 1; i >= 0; i--) {
        TirPart part = linear.parts.items[i];
        expr = tir_subtract(expr, tir_multiply(part.stride, part.digit));
        TirRange below = tir_relax(expr, unknowns);
        bool descends = tir_bounds(part.stride).high < 0;
        TirExpr *step = descends ? negated(part.stride) : part.stride;
        if (below.start == NULL || !tir_prove_at_most(below.extent, step))
            return;
        TirExpr *above_floor = tir_subtract(value, below.start);
        TirExpr *count = tir_binary(TIR_FLOOR_DIVIDE, above_floor, step);
        learn(solver, part.digit, descends ? negated(count) : count);
        value = tir_add(below.start, tir_binary(TIR_FLOOR_MODULO, above_floor, step));
    }
}

/* Puts a source together from its known digits, starting with the lowest, which is `known[first]`. */
static void put_together(Solver *solver, int first)
{
    Digit low = digit_of(solver->known.items[first]);
    if (low.modulus == NULL || !tir_is_constant(low.lower, 1))
        return;
    TirExpr *value = solver->values.items[first], *reach = low.modulus;
    for (int i = 0; reach != NULL && i < solver->known.count; i++) {
        Digit next = digit_of(solver->known.items[i]);
        if (tir_is_constant(next.lower, 1) || !tir_same(next.source, low.source) ||
            !tir_same(next.lower, reach))
            continue;
        value = tir_add(value, tir_multiply(solver->values.items[i], reach));
        reach = next.modulus != NULL ? tir_multiply(reach, next.modulus) : NULL;
        i = -1;
    }
    if (reach == NULL)
        learn(solver, low.source, value);
}

TirExpr **tir_solve(TirExprs indices, TirExprs values, TirExprs unknowns, TirExpr *predicate)
{
    if (unknowns.count == 0)
        return NULL;
    Context *context = unknowns.items[0]->context;
    Solver solver = {pose(context, indices, unknowns, predicate)};
    const Problem *problem = &solver.problem;
    for (int i = 0; i < values.count; i++)
        learn(&solver, problem->indices.items[i], values.items[i]);
    for (int done = 0; done < solver.known.count;) {
        for (; done < solver.known.count; done++) {
            int name = tir_position(problem->names, solver.known.items[done]);
            if (name >= 0)
                learn(&solver, problem->definitions.items[name], solver.values.items[done]);
            take_apart(&solver, solver.known.items[done], solver.values.items[done]);
        }
        for (int i = 0; i < done; i++)
            put_together(&solver, i);
    }
    TirExpr **solutions = NEW_ARRAY(context, TirExpr *, unknowns.count);
    for (int i = 0; i < unknowns.count; i++) {
        TirExpr *unknown = unknowns.items[i];
        for (int at = 0; at < solver.known.count; at++)
            if (tir_same(solver.known.items[at], unknown))
                solutions[i] = tir_simplify(solver.values.items[at]);
        if (solutions[i] == NULL && tir_is_constant(unknown->range.extent, 1))
            solutions[i] = unknown->range.start;
    }
    return solutions;
}

bool tir_is_one_to_one(TirExprs indices, TirExprs variables, TirExpr *predicate)
{
    TirExprs values = {0};
    FOR_EACH (index, indices)
        LIST_PUSH(index->context, &values, tir_variable(index->context, "value", TILEC_INT64));
    TirExpr **solutions = tir_solve(indices, values, variables, predicate);
    for (int i = 0; i < variables.count; i++)
        if (solutions[i] == NULL)
            return false;
    return true;
}
