/* Checks a function, works out how a call sets its sizes, and runs the passes that lower it. */
#include "tensorir/lower/lower.h"
#include "tensorir/lower/stage.h"
#include "tensorir/script.h"

#include <string.h>

/* ---- Sizes ---- */

/* Learns a variable from an extent or stride in which it is the only unknown, and appears plainly. */
static bool learn_size(TirProgram *program, TirExpr *expr, int parameter, int axis)
{
    TirExprs unknown = {0};
    FOR_EACH (variable, tir_find(expr, TIR_VARIABLE))
        if (tir_position(program->variables, variable) < 0)
            LIST_PUSH(expr->context, &unknown, variable);
    TirLinear linear = tir_linear(expr, unknown);
    if (unknown.count != 1 || linear.parts.count != 1 || linear.parts.items[0].digit != unknown.items[0])
        return false;
    LIST_PUSH(expr->context, &program->sizes,
              (TirSize){unknown.items[0], linear.base, linear.parts.items[0].stride, parameter, axis});
    LIST_PUSH(expr->context, &program->variables, unknown.items[0]);
    return true;
}

static TirProgram *start_program(TirFunction *function)
{
    TirProgram *program = NEW(function->context, TirProgram);
    program->function = function;
    FOR_EACH (parameter, function->parameters)
        if (parameter.buffer == NULL)
            LIST_PUSH(function->context, &program->variables, parameter.variable);
    for (bool has_learnt = true; has_learnt;) {
        has_learnt = false;
        for (int i = 0; i < function->parameters.count; i++) {
            const TirBuffer *buffer = function->parameters.items[i].buffer;
            TirExprs layout = buffer != NULL ? tir_join(buffer->shape, buffer->strides) : (TirExprs){0};
            for (int axis = 0; axis < layout.count; axis++)
                has_learnt |= learn_size(program, layout.items[axis], i, axis);
            if (buffer != NULL && buffer->offset != NULL)
                has_learnt |= learn_size(program, buffer->offset, i, -1);
        }
    }
    return program;
}

int64_t tir_value(const TirExpr *expr, const int64_t *values)
{
    if (expr->op == TIR_INTEGER || expr->op == TIR_VARIABLE)
        return expr->op == TIR_INTEGER ? expr->integer : values[expr->integer];
    int64_t first = tir_value(expr->operands.items[0], values), result = 0;
    if (expr->operands.count == 1)
        return expr->op == TIR_NOT ? !first : expr->op == TIR_BIT_NOT ? ~first : first;
    if (expr->operands.count == 3)
        return tir_value(expr->operands.items[first ? 1 : 2], values);
    return tir_fold_integers(expr->op, first, tir_value(expr->operands.items[1], values), &result) ? result
                                                                                                   : 0;
}

bool is_known_to_host(const TirExpr *expr)
{
    FOR_EACH (operand, expr->operands)
        if (!is_known_to_host(operand))
            return false;
    return expr->op != TIR_ELEMENT && expr->op != TIR_CALL && !tir_is_float(expr->dtype) &&
           (expr->op != TIR_CAST || tir_is_index(expr->dtype));
}

/* ---- Checks ---- */

/* Values that an index is certain to take, as far apart as can be found; no start if there are none. */
static TirRange certain_reach(TirAccess access, TirExpr *index)
{
    TirImage image = tir_image(TIR_LIST(index), access.loops, access.condition);
    TirSide side = image.sides.items[0];
    if (image.is_exact && image.condition == NULL && side.lowest == NULL && side.limit == NULL)
        return side.range;
    if (access.condition != NULL)
        return (TirRange){0};
    TirRange corners = {0}; /* where the loops are all at their starts or ends, or those that raise it are */
    for (int corner = 0; corner < 4; corner++) {
        TirExpr *value = index;
        for (int i = access.loops.count - 1; i >= 0; i--) {
            TirExpr *loop = access.loops.items[i];
            TirExpr *first = tir_substitute(value, TIR_LIST(loop), TIR_LIST(loop->range.start));
            TirExpr *last =
                tir_substitute(value, TIR_LIST(loop), TIR_LIST(tir_offset(tir_end(loop->range), -1)));
            if (tir_bounds(loop->range.extent).low < 1)
                return (TirRange){0};
            value = (corner & 1) != (corner >= 2 && tir_prove_less(last, first)) ? last : first;
        }
        corners =
            corner == 0 ? tir_index_range(tir_simplify(value)) : tir_hull(corners, tir_index_range(value));
    }
    return corners;
}

static void check_bounds(TirAccess access)
{
    const TirExpr *element = access.element;
    FOR_EACH (loop, access.loops)
        if (tir_bounds(loop->range.extent).high < 1 ||
            (tir_bounds(loop->range.extent).low < 1 && !tir_uses(element, loop)))
            return;
    for (int axis = 0; axis < element->operands.count && !access.is_uncertain; axis++) {
        TirExpr *extent = element->buffer->shape.items[axis];
        TirRange reach = certain_reach(access, element->operands.items[axis]);
        TirExpr *last = reach.start != NULL ? tir_simplify(tir_offset(tir_end(reach), -1)) : NULL;
        if (last != NULL && tir_bounds(reach.extent).high > 0 &&
            (tir_bounds(reach.start).high < 0 || tir_prove_at_most(extent, last)))
            fail_at(element->context, TILEC_ERROR_COMPILE, element->span,
                    "this access is out of bounds: along axis %d of %s its index runs from %s to %s, but the "
                    "buffer's indices run from 0 to %s",
                    axis, element->buffer->name, tir_index_text(reach.start), tir_index_text(last),
                    tir_index_text(tir_simplify(tir_offset(extent, -1))));
    }
}

static void check_expression(TirExpr *expr, TirExprs defined)
{
    FOR_EACH (call, tir_find(expr, TIR_CALL))
        if (strchr(call->name, '_') != NULL || strcmp(call->name, "vscale") == 0)
            fail_at(expr->context, TILEC_ERROR_UNSUPPORTED, call->span,
                    "tilec can schedule round T.%s, but cannot run it", call->name);
    FOR_EACH (variable, tir_find(expr, TIR_VARIABLE))
        if (tir_position(defined, variable) < 0 || variable->dtype == TIR_HANDLE)
            fail_at(expr->context, TILEC_ERROR_COMPILE, variable->span,
                    "nothing gives '%s' a value: it must be a number among the parameters, or an extent or "
                    "stride of one",
                    variable->name);
    FOR_EACH (data, tir_find(expr, TIR_DATA))
        fail_at(expr->context, TILEC_ERROR_UNSUPPORTED, data->span,
                "tilec cannot run code that takes the raw address of %s", data->buffer->name);
}

void tir_check(TirFunction *function)
{
    TirExprs defined = start_program(function)->variables;
    FOR_EACH (parameter, function->parameters) {
        const TirBuffer *buffer = parameter.buffer;
        if (buffer == NULL && parameter.variable->dtype == TIR_HANDLE)
            fail_at(function->context, TILEC_ERROR_UNSUPPORTED, parameter.variable->span,
                    "the handle '%s' needs a T.match_buffer", parameter.variable->name);
        FOR_EACH (extent, buffer != NULL ? tir_join(buffer->shape, buffer->strides) : (TirExprs){0}) {
            check_expression(extent, defined);
            if (!is_known_to_host(extent) || buffer->dtype == TIR_HANDLE)
                fail_at(function->context, TILEC_ERROR_UNSUPPORTED, buffer->span,
                        "the layout of %s must be integer arithmetic on sizes", buffer->name);
        }
    }
    FOR_EACH (statement, tir_walk(function->root)) {
        defined = tir_join(defined, statement->kind == TIR_LOOP || statement->kind == TIR_LET
                                        ? TIR_LIST(statement->target)
                                        : tir_axis_variables(statement));
        FOR_EACH (view, statement->buffers)
            FOR_EACH (part, view->source != NULL
                                ? tir_join(tir_join(view->shape, view->strides),
                                           TIR_LIST(view->offset != NULL ? view->offset : view->source))
                                : (TirExprs){0})
                defined = part->op == TIR_VARIABLE ? tir_join(defined, TIR_LIST(part)) : defined;
        FOR_EACH (slot, tir_slots(statement))
            check_expression(*slot, defined);
    }
    FOR_EACH (access, tir_actual_accesses(function->context, tir_only(function->root)))
        check_bounds(access);
}

/* ---- Lowering ---- */

static void merge_same_tensors(TirFunction *function, const int *same_as)
{
    TirRewrite rewrite = {.context = function->context};
    for (int i = 0; i < function->parameters.count; i++)
        if (same_as[i] != i)
            tir_map(&rewrite, function->parameters.items[i].buffer,
                    function->parameters.items[same_as[i]].buffer);
    tir_rewrite_below(&rewrite, function->root);
}

/* Nests that are not raised are flattened together, with the root's buffers that only they use. */
static void lower_as_written(Lowering *lowering, TirStmts statements, TirStmts others)
{
    TirStmt *holder = tir_block(lowering->context, "root", NO_SPAN);
    holder->body = statements;
    FOR_EACH (buffer, lowering->function->root->buffers) {
        bool is_used_elsewhere = false;
        FOR_EACH (other, others)
            is_used_elsewhere |= touches(other, buffer, TIR_TOUCHES);
        if (!is_used_elsewhere)
            LIST_PUSH(lowering->context, &holder->buffers, buffer);
    }
    TirStmts flat = flatten(lowering, tir_only(holder));
    sink_allocations(lowering->context, &flat);
    add_launches(lowering, &lowering->program->steps, flat);
}

TirProgram *tir_lower(TirFunction *function, TirTarget target)
{
    Context *context = function->context;
    Lowering lowering = {context, function, target, start_program(function)};
    TirProgram *program = lowering.program;
    FOR_EACH (buffer, function->root->buffers)
        buffer->strides = buffer->source != NULL ? buffer->strides : (TirExprs){0};
    if (target.same_as != NULL)
        merge_same_tensors(function, target.same_as);

    Pieces pieces = find_stages(&lowering);
    for (int first = 0, count; first < pieces.count; first += count) {
        Piece *piece = &pieces.items[first];
        if (piece->stage != NULL) {
            count = raise_stages(&lowering, pieces, first);
            continue;
        }
        TirStmts statements = {0}, others = {0};
        for (count = 0; first + count < pieces.count && piece[count].stage == NULL;)
            LIST_PUSH(context, &statements, piece[count++].statement);
        for (int i = 0; i < pieces.count; i++)
            if (i < first || i >= first + count)
                LIST_PUSH(context, &others, pieces.items[i].statement);
        lower_as_written(&lowering, tir_copy_all(&(TirRewrite){.context = context}, statements), others);
    }

    FOR_EACH (launch, program->launches)
        FOR_EACH (buffer, launch->buffers)
            if (!tir_is_parameter(function, buffer) && !tir_has_buffer(program->temporaries, buffer))
                add_temporary(&lowering, buffer);
    FOR_EACH (buffer, program->temporaries) {
        LIST_PUSH(context, &program->temporary_sizes, buffer_size(buffer));
        if (!is_known_to_host(buffer_size(buffer)))
            fail_at(context, TILEC_ERROR_UNSUPPORTED, buffer->span,
                    "the size of %s must be integer arithmetic on sizes", buffer->name);
    }
    for (int i = 0; i < program->variables.count; i++)
        program->variables.items[i]->integer = i;
    return program;
}
