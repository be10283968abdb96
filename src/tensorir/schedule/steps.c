/* Runs a schedule written as Python calls, and the steps that only look at a function or label it.
 *
 *     i, j, k = get_loops("C")
 *     outer, inner = sch.split(i, [None, 16])     # whatever stands before the dot is passed over
 */
#include "tensorir/schedule/schedule.h"

#include <string.h>

const char *mention(const TirStmt *statement)
{
    if (statement->kind == TIR_LOOP)
        return string_printf(statement->context, "loop %s", statement->target->name);
    return statement->kind == TIR_BLOCK ? string_printf(statement->context, "block '%s'", statement->name)
                                        : "a statement";
}

noreturn void refuse_step(Schedule *schedule, const TirStmt *where, const char *format, ...)
{
    Text text = {.context = schedule->context};
    text_printf(&text, "%s is refused: %s%s", schedule->step, where != NULL ? mention(where) : "",
                where != NULL ? " " : "");
    va_list arguments;
    va_start(arguments, format);
    text_vprintf(&text, format, arguments);
    va_end(arguments);
    fail_at(schedule->context, TILEC_ERROR_SCHEDULE, where != NULL ? where->span : NO_SPAN, "%s",
            text_string(&text));
}

/* ---- Handles ---- */

Item handle_of(Schedule *schedule, TirStmt *statement)
{
    tir_link(schedule->function);
    return (Item){ITEM_HANDLE, .text = statement->kind == TIR_LOOP ? "loop" : "block",
                  .expr = tir_integer(schedule->context, TILEC_INT32, statement->id)};
}

Item handles_of(Schedule *schedule, TirStmts statements)
{
    Item list = {ITEM_LIST};
    FOR_EACH (statement, statements)
        LIST_PUSH(schedule->context, &list.items, handle_of(schedule, statement));
    return list;
}

TirStmt *given_statement(Schedule *schedule, Item item)
{
    if (item.kind != ITEM_HANDLE && item.kind != ITEM_STRING)
        REFUSE(&schedule->reader, item.span, "%s takes a loop or a block here", schedule->step);
    TirStmts found = {0};
    FOR_EACH (statement, tir_walk(schedule->function->root))
        if (item.kind == ITEM_HANDLE
                ? statement->id != 0 && statement->id == item.expr->integer
                : statement->kind == TIR_BLOCK && strcmp(statement->name, item.text) == 0)
            LIST_PUSH(schedule->context, &found, statement);
    if (found.count == 0 && item.kind == ITEM_HANDLE)
        refuse_step(schedule, NULL, "an earlier step has removed this %s", item.text);
    if (found.count == 0)
        refuse_step(schedule, NULL, "no block is named '%s'", item.text);
    if (found.count > 1)
        refuse_step(schedule, found.items[1], "is one of %d with that name", found.count);
    return found.items[0];
}

static TirStmt *given_kind(Schedule *schedule, Item item, TirKind kind)
{
    TirStmt *statement = given_statement(schedule, item);
    if (statement->kind != kind)
        refuse_step(schedule, statement, "is given where a %s is needed",
                    kind == TIR_LOOP ? "loop" : "block");
    return statement;
}

TirStmt *given_loop(Schedule *schedule, Item item)
{
    return given_kind(schedule, item, TIR_LOOP);
}

TirStmt *given_block(Schedule *schedule, Item item)
{
    return given_kind(schedule, item, TIR_BLOCK);
}

bool given_flag(Schedule *schedule, Item item, bool otherwise)
{
    return tir_is_given(item) ? tir_as_integer(&schedule->reader, item) != 0 : otherwise;
}

/* ---- Looking ---- */

Item step_get_block(Schedule *schedule, const Item *given)
{
    return handle_of(schedule, given_block(schedule, given[0]));
}

Item step_get_loops(Schedule *schedule, const Item *given)
{
    return handles_of(schedule, loops_round(given_block(schedule, given[0])));
}

Item step_get_child_blocks(Schedule *schedule, const Item *given)
{
    return handles_of(schedule, blocks_in(given_statement(schedule, given[0])));
}

Item step_get_producers(Schedule *schedule, const Item *given)
{
    return handles_of(schedule, producers_of(schedule, given_block(schedule, given[0])));
}

Item step_get_consumers(Schedule *schedule, const Item *given)
{
    return handles_of(schedule, consumers_of(schedule, given_block(schedule, given[0])));
}

Item step_get_output_blocks(Schedule *schedule, const Item *given)
{
    TirStmt *scope = given_block(schedule, given[0]);
    TirStmts found = {0};
    FOR_EACH (block, tir_walk_kind(scope, TIR_BLOCK)) {
        bool is_output = false;
        FOR_EACH (region, block != scope ? block->writes : (TirExprs){0})
            is_output |= !is_temporary(scope, region->buffer);
        if (is_output)
            LIST_PUSH(schedule->context, &found, block);
    }
    return handles_of(schedule, found);
}

static void describe_expression(Text *text, TirExpr *expr)
{
    if (expr->op == TIR_INTEGER)
        text_append(text, tir_index_text(expr));
    else
        text_append_quoted(text, tir_expression_text(expr));
}

static void describe_variable(Text *text, const TirExpr *variable, const char *kind)
{
    text_append(text, "\"name\": ");
    text_append_quoted(text, variable->name);
    text_printf(text, ", \"kind\": \"%s\", \"start\": ", kind);
    describe_expression(text, variable->range.start);
    text_append(text, ", \"extent\": ");
    describe_expression(text, variable->range.extent);
}

static void describe_attributes(Text *text, TirAttributes attributes)
{
    text_append(text, ", \"attributes\": {");
    FOR_EACH (attribute, attributes) {
        text_append_quoted(text, attribute.key);
        text_printf(text, ": %s, ", attribute.value);
    }
    text_append(text, "}");
}

/* Gives a dictionary that describes the function. */
Item step_describe(Schedule *schedule, const Item *given)
{
    (void)given;
    Text text = {.context = schedule->context};
    text_append(&text, "{\"name\": ");
    text_append_quoted(&text, schedule->function->name);
    describe_attributes(&text, schedule->function->attributes);
    text_append(&text, ", \"parameters\": [");
    FOR_EACH (parameter, schedule->function->parameters) {
        text_append_quoted(&text, parameter.variable->name);
        text_append(&text, ", ");
    }
    text_append(&text, "]}");
    return (Item){ITEM_NAME, .text = text_string(&text)};
}

/* Gives a dictionary that describes a loop or a block. */
Item step_get(Schedule *schedule, const Item *given)
{
    static const char *const loop_kinds[] = {"serial", "parallel", "vectorized", "unrolled",
                                             "thread_binding"};
    static const char *const axis_kinds[] = {"spatial", "reduce", "scan", "opaque"};
    TirStmt *statement = given_statement(schedule, given[0]);
    Text text = {.context = schedule->context};
    text_append(&text, "{\"script\": ");
    text_append_quoted(&text, tir_print_statement(statement));
    text_append(&text, ", \"label\": ");
    text_append_quoted(&text, statement->name != NULL ? statement->name : "");
    describe_attributes(&text, statement->attributes);
    text_append(&text, ", \"variables\": [");
    for (int i = 0; i < (statement->kind == TIR_LOOP ? 1 : statement->axes.count); i++) {
        text_append(&text, "{");
        if (statement->kind == TIR_LOOP)
            describe_variable(&text, statement->target, loop_kinds[statement->loop_kind]);
        else
            describe_variable(&text, statement->axes.items[i].variable,
                              axis_kinds[statement->axes.items[i].kind]);
        text_append(&text, "}, ");
    }
    text_append(&text, "]}");
    return (Item){ITEM_NAME, .text = text_string(&text)};
}

/* ---- Labelling ---- */

static void set_attribute(Schedule *schedule, TirAttributes *attributes, const Item *key_and_value)
{
    tir_add_attributes(&schedule->reader, attributes, (Item){ITEM_DICT, .items = {(Item *)key_and_value, 2}});
}

Item step_annotate(Schedule *schedule, const Item *given)
{
    set_attribute(schedule, &given_statement(schedule, given[0])->attributes, given + 1);
    return NO_RESULT;
}

Item step_unannotate(Schedule *schedule, const Item *given)
{
    TirStmt *statement = given_statement(schedule, given[0]);
    const char *key = tir_as_string(&schedule->reader, given[1]);
    if (tir_attribute(statement->attributes, key) == NULL)
        refuse_step(schedule, statement, "has no annotation '%s'", key);
    tir_set_attribute(schedule->context, &statement->attributes, key, NULL);
    return NO_RESULT;
}

Item step_with_attr(Schedule *schedule, const Item *given)
{
    set_attribute(schedule, &schedule->function->attributes, given);
    return NO_RESULT;
}

/* ---- Specialising ---- */

static void fix_size(Schedule *schedule, TirRewrite *fixed, TirExpr *size, TirExpr *value, Span span)
{
    size = tir_rewrite(fixed, size);
    if (size->op == TIR_VARIABLE && value->op != TIR_VARIABLE)
        tir_map(fixed, size, value);
    else if (size->op == TIR_INTEGER && value->op == TIR_INTEGER && size->integer != value->integer)
        fail_at(schedule->context, TILEC_ERROR_ARGUMENT, span, "a size that is %lld cannot also be %lld",
                (long long)size->integer, (long long)value->integer);
}

static void fix_parameter(Schedule *schedule, TirRewrite *fixed, TirParameter parameter, Item value)
{
    if (parameter.buffer == NULL) {
        fix_size(schedule, fixed, parameter.variable, tir_as_expression(&schedule->reader, value),
                 value.span);
        return;
    }
    const TirBuffer *old = parameter.buffer, *new = value.buffer;
    if (value.kind != ITEM_BUFFER || new->shape.count != old->shape.count || new->dtype != old->dtype)
        fail_at(schedule->context, TILEC_ERROR_ARGUMENT, value.span,
                "%s can only become a buffer of rank %d and dtype %s", old->name, old->shape.count,
                tir_dtype_name(old->dtype));
    for (int axis = 0; axis < old->shape.count; axis++)
        fix_size(schedule, fixed, old->shape.items[axis], new->shape.items[axis], value.span);
    for (int axis = 0; axis < old->strides.count; axis++)
        fix_size(schedule, fixed, old->strides.items[axis], tir_strides(new).items[axis], value.span);
    if (old->offset != NULL)
        fix_size(schedule, fixed, old->offset, new->offset != NULL ? new->offset : tir_like(old->offset, 0),
                 value.span);
}

/* Takes {"a": T.Buffer((128, 128)), "n": 16}, and drops the numbers that become known from the parameters. */
Item step_specialize(Schedule *schedule, const Item *given)
{
    TirFunction *function = schedule->function;
    TirRewrite fixed = {.context = schedule->context};
    if (given[0].kind != ITEM_DICT)
        REFUSE(&schedule->reader, given[0].span, "specialize takes a dictionary");
    for (int i = 0; i < given[0].items.count; i += 2) {
        const char *name = tir_as_string(&schedule->reader, given[0].items.items[i]);
        int at = 0;
        while (at < function->parameters.count &&
               strcmp(function->parameters.items[at].variable->name, name) != 0)
            at++;
        if (at == function->parameters.count)
            fail_at(schedule->context, TILEC_ERROR_ARGUMENT, NO_SPAN, "%s has no parameter '%s'",
                    function->name, name);
        fix_parameter(schedule, &fixed, function->parameters.items[at], given[0].items.items[i + 1]);
    }
    TirStmt *holder = tir_statement(schedule->context, TIR_ALLOCATE, NO_SPAN);
    int kept = 0;
    FOR_EACH (parameter, function->parameters) {
        if (parameter.buffer != NULL)
            LIST_PUSH(schedule->context, &holder->buffers, parameter.buffer);
        if (tir_rewrite(&fixed, parameter.variable) == parameter.variable)
            function->parameters.items[kept++] = parameter;
    }
    function->parameters.count = kept;
    tir_rewrite_below(&fixed, holder);
    tir_rewrite_below(&fixed, function->root);
    return NO_RESULT;
}

/* ---- Running ---- */

#define AS_STEP_ROW(name, signature) {#name, signature, step_##name},
static const struct {
    const char *name, *signature;
    Item (*run)(Schedule *schedule, const Item *given);
} steps[] = {TIR_STEPS(AS_STEP_ROW){"get_sblock", "name, func_name=", step_get_block}};

static bool run_step(Reader *reader, const Call *call, Item *result)
{
    Schedule *schedule = reader->state;
    if (strncmp(call->name, "T.", 2) == 0)
        return false;
    if (strcmp(call->name, "loop") == 0 || strcmp(call->name, "block") == 0) {
        int64_t id = tir_as_integer(reader, tir_bind(reader, call, "number")[0]);
        *result = (Item){ITEM_HANDLE, call->span, tir_integer(reader->context, TILEC_INT64, id),
                         .text = call->name};
        return true;
    }
    const char *dot = strrchr(call->name, '.');
    for (int i = 0; i < COUNT_OF(steps); i++) {
        if (strcmp(steps[i].name, dot != NULL ? dot + 1 : call->name) == 0) {
            schedule->step = steps[i].name;
            *result = steps[i].run(schedule, tir_bind(reader, call, steps[i].signature));
            result->span = call->span;
            tir_link(schedule->function);
            return true;
        }
    }
    if (dot != NULL)
        fail_at(reader->context, TILEC_ERROR_UNSUPPORTED, call->span, "tilec has no schedule primitive '%s'",
                dot + 1);
    return false;
}

const char *tir_run_steps(TirFunction *function, const Source *source)
{
    Schedule schedule = {.context = function->context, .function = function};
    Reader *reader = &schedule.reader;
    *reader = (Reader){function->context, .intercept = run_step, .state = &schedule};
    Item last = NO_RESULT;
    FOR_EACH (node, parse_module(function->context, source)->items) {
        if (node->kind == NODE_FUNCTION)
            tir_define(reader, node->function.name, (Item){ITEM_MACRO, node->span, .node = node});
        else if (node->kind == NODE_EXPRESSION)
            last = tir_evaluate(reader, node->value);
        else if (node->kind == NODE_ASSIGN)
            tir_assign_names(reader, node->assign.targets.items[0],
                             last = tir_evaluate(reader, node->assign.value));
        else if (node->kind != NODE_IMPORT && node->kind != NODE_IMPORT_FROM)
            REFUSE(reader, node->span, "a schedule is a list of calls and assignments, and takes no %s",
                   node_description(node));
    }
    return tir_item_text(reader, last);
}
