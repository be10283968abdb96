/* Spells out what blocks mean, in plain loops, branches and stores.
 *
 * A recognised reduction over the innermost loops keeps its running value in a scalar of its own. If one of
 * those loops is bound to the threads of a GPU, each thread folds its share, and the shares are combined
 * through shared memory, eight at a time. That is written as ordinary bound loops, so threads.c finds the
 * barriers as it does for any other code. */
#include "tensorir/lower/lower.h"
#include "tensorir/read/reader.h"

#include <string.h>

enum { SHARES_PER_STEP = 8 };

typedef struct Flattener {
    Lowering *lowering;
    TirRewrite meanings;
} Flattener;

static TirStmts flatten_all(Flattener *flattener, TirStmts statements);

TirStmt *allocation_of(TirBuffer *buffer)
{
    TirStmt *allocation = tir_statement(buffer->context, TIR_ALLOCATE, buffer->span);
    LIST_PUSH(buffer->context, &allocation->buffers, buffer);
    return allocation;
}

TirExpr *add_scalar(TirStmts *statements, const char *name, TirExpr *model)
{
    TirBuffer *buffer = tir_buffer(model->context, name, model->dtype, (TirExprs){0}, "local");
    buffer->span = model->span;
    LIST_PUSH(model->context, statements, allocation_of(buffer));
    return tir_element(buffer, (TirExprs){0});
}

bool is_bound_to(const TirStmt *statement, const char *prefix)
{
    return statement->kind == TIR_LOOP && statement->loop_kind == TIR_THREAD &&
           strncmp(statement->name, prefix, strlen(prefix)) == 0;
}

static TirExpr *see_through_views(TirRewrite *rewrite, TirExpr *expr)
{
    while (expr->op == TIR_ELEMENT && expr->buffer->source != NULL)
        expr = tir_through_view(expr);
    (void)rewrite;
    return expr;
}

static TirExpr *meaning_of(Flattener *flattener, TirExpr *expr)
{
    return tir_simplify_units(tir_rewrite(&flattener->meanings, expr));
}

/* A value that reads memory must be taken now; any other may be worked out wherever it is used. */
static void give_meaning(Flattener *flattener, TirStmts *out, TirExpr *variable, TirExpr *value)
{
    value = meaning_of(flattener, value);
    if (tir_reads_memory(value) || (value->size > 32 && !tir_is_index(value->dtype))) {
        TirExpr *scalar = add_scalar(out, variable->name, value);
        LIST_PUSH(value->context, out, tir_store(scalar, value));
        value = scalar;
    }
    tir_map(&flattener->meanings, variable, value);
}

/* A loop like the given one, from 0 and with no body yet. */
static TirStmt *open_loop(Flattener *flattener, TirStmts *out, const TirStmt *loop)
{
    TirExpr *old = loop->target, *start = tir_variable(old->context, "start", old->dtype),
            *extent = tir_variable(old->context, "extent", old->dtype);
    give_meaning(flattener, out, start, old->range.start);
    give_meaning(flattener, out, extent, old->range.extent);
    TirStmt *copy = tir_loop(tir_counter(old->name, meaning_of(flattener, extent)), (TirStmts){0});
    copy->span = loop->span;
    copy->loop_kind = loop->loop_kind;
    copy->name = loop->name;
    tir_map(&flattener->meanings, old, tir_add(meaning_of(flattener, start), copy->target));
    return copy;
}

/* ---- Buffers ---- */

static void define_layout(Flattener *flattener, TirExpr *variable, TirExpr *value)
{
    if (variable != NULL && variable->op == TIR_VARIABLE && variable->range.start == NULL &&
        variable != value && tir_position(flattener->lowering->program->variables, variable) < 0)
        tir_map(&flattener->meanings, variable, meaning_of(flattener, value));
}

static void flatten_buffers(Flattener *flattener, TirStmts *out, const TirStmt *statement)
{
    FOR_EACH (buffer, statement->buffers) {
        if (buffer->source == NULL) {
            buffer->shape = tir_rewrite_all(&flattener->meanings, buffer->shape);
            buffer->strides = (TirExprs){0};
            LIST_PUSH(buffer->context, out, allocation_of(buffer));
            continue;
        }
        TirExpr *region = buffer->source = tir_rewrite(&flattener->meanings, buffer->source);
        int dropped = region->operands.count - buffer->shape.count;
        TirExprs starts = {0};
        FOR_EACH (index, region->operands)
            LIST_PUSH(buffer->context, &starts, tir_index_range(index).start);
        for (int axis = 0; axis < buffer->shape.count; axis++)
            define_layout(flattener, buffer->shape.items[axis],
                          tir_index_range(region->operands.items[dropped + axis]).extent);
        for (int axis = 0; axis < buffer->strides.count; axis++)
            define_layout(flattener, buffer->strides.items[axis],
                          tir_strides(region->buffer).items[dropped + axis]);
        define_layout(flattener, buffer->offset, tir_address(tir_element(region->buffer, starts)));
    }
}

static void note_paddings(Lowering *lowering, const TirStmt *block)
{
    const char *text = tir_attribute(block->attributes, "buffer_dim_align");
    Reader reader = {lowering->context};
    FOR_EACH (entry, text != NULL ? tir_as_list(&reader, tir_evaluate_text(&reader, text, block->span))
                                  : (Items){0}) {
        int64_t numbers[4] = {-1};
        for (int i = 0; i < 4 && entry.items.count == 4; i++)
            numbers[i] = tir_as_integer(&reader, entry.items.items[i]);
        if (numbers[0] >= 0 && numbers[0] < block->writes.count && numbers[2] > 0)
            LIST_PUSH(lowering->context, &lowering->paddings,
                      (Padding){block->writes.items[numbers[0]]->buffer,
                                block->writes.items[numbers[0]]->operands.count, numbers[1], numbers[2],
                                numbers[3]});
    }
}

/* ---- Reductions ---- */

static TirExprs add_scalars(TirStmts *out, TirExprs initials)
{
    TirExprs scalars = {0};
    FOR_EACH (initial, initials)
        LIST_PUSH(initial->context, &scalars, add_scalar(out, "running", initial));
    tir_append(out, tir_store_all(scalars, initials));
    return scalars;
}

static TirExprs elements_at(TirBuffers buffers, TirExpr *index)
{
    TirExprs elements = {0};
    FOR_EACH (buffer, buffers)
        LIST_PUSH(index->context, &elements, tir_element(buffer, TIR_LIST(index)));
    return elements;
}

/* Appends a loop bound as `model` is, whose threads run `body` and leave its `results` in shared memory. */
static TirBuffers share(TirStmts *out, const TirStmt *model, TirExpr *thread, TirStmts body, TirExprs results)
{
    TirBuffers shares = {0};
    FOR_EACH (result, results) {
        TirBuffer *buffer =
            tir_buffer(thread->context, "shares", result->dtype, TIR_LIST(thread->range.extent), "shared");
        LIST_PUSH(thread->context, &shares, buffer);
        LIST_PUSH(thread->context, out, allocation_of(buffer));
    }
    tir_append(&body, tir_store_all(elements_at(shares, thread), results));
    TirStmt *loop = tir_loop(thread, body);
    loop->loop_kind = TIR_THREAD;
    loop->name = model->name;
    LIST_PUSH(thread->context, out, loop);
    return shares;
}

/* Folds the next few shares, from `first` on, into `running`. */
static void fold_shares(TirStmts *out, const TirReduction *reduction, TirExprs running, TirBuffers shares,
                        TirExpr *first)
{
    TirExpr *count = shares.items[0]->shape.items[0];
    for (int i = 0; i < MIN(SHARES_PER_STEP, count->integer); i++)
        tir_append(out,
                   tir_guard(tir_simplify(tir_binary(TIR_LESS, tir_offset(first, i), count)),
                             tir_fold_into(reduction, running, elements_at(shares, tir_offset(first, i)))));
}

/* A chain of loops that runs one block's reduction, from its init to its end, for one output. */
typedef struct Folding {
    TirStmts loops;
    TirStmts prelude; /* what the first loop, if it is bound to threads, runs before the next */
    TirStmt *block, *threads;
    TirReduction reduction; /* in terms of the loops */
    TirExpr *runs;          /* whether there is any step at all */
} Folding;

static bool has_threads(const Lowering *lowering, const TirStmt *loop)
{
    return lowering->target.is_gpu && is_bound_to(loop, "threadIdx") &&
           tir_is_constant(loop->target->range.start, 0) && loop->target->range.extent->op == TIR_INTEGER &&
           loop->target->range.extent->integer > 1;
}

/* No later step may run unless the first does, and the prelude must leave the init's and the update's
 * alone. */
static bool runs_from_start(const Folding *folding, TirExprs variables)
{
    FOR_EACH (conjunct, tir_conjuncts(folding->block->value)) {
        TirExpr *margin = tir_margin(conjunct);
        if (tir_reads_memory(conjunct) ||
            (tir_uses_any(conjunct, variables) &&
             (margin == NULL || !tir_prove_at_most(margin, tir_at_start(margin, variables)))))
            return false;
    }
    FOR_EACH (access, tir_actual_accesses(folding->block->context, folding->prelude))
        for (int i = 0; i < folding->reduction.targets.count; i++)
            if (access.element->buffer == folding->reduction.targets.items[i]->buffer ||
                tir_reads_memory(folding->reduction.initials.items[i]))
                return false;
    return true;
}

static bool find_folding(const Lowering *lowering, TirStmt *top, Folding *folding)
{
    TirStmt *block = top;
    if (has_threads(lowering, top) && top->body.count > 1)
        folding->prelude = (TirStmts){top->body.items, top->body.count - 1};
    for (; block->kind == TIR_LOOP && block->body.count == 1 + (block == top ? folding->prelude.count : 0);
         block = block->body.items[block->body.count - 1]) {
        LIST_PUSH(top->context, &folding->loops, block);
        folding->threads =
            folding->threads == NULL && has_threads(lowering, block) ? block : folding->threads;
    }
    folding->block = block;
    TirExprs variables = tir_loop_variables(folding->loops);
    TirReduction *reduction = &folding->reduction;
    if (block->kind != TIR_BLOCK || lowering->target.is_tangled ||
        tir_loops_feeding(block, variables, TIR_SPATIAL).count > 0 ||
        tir_match_reduction(block, reduction) != NULL || !tir_reduces_once(block, variables) ||
        !runs_from_start(folding, variables))
        return false;
    TirRewrite bound = {.context = top->context};
    FOR_EACH (axis, block->axes)
        tir_map(&bound, axis.variable, axis.binding);
    reduction->targets = tir_rewrite_all(&bound, reduction->targets);
    reduction->operands = tir_rewrite_all(&bound, reduction->operands);
    reduction->initials = tir_rewrite_all(&bound, reduction->initials);
    for (int i = 0; i < reduction->initials.count; i++)
        reduction->initials.items[i] = tir_at_start(reduction->initials.items[i], variables);
    folding->runs = tir_at_start(block->value, variables);
    FOR_EACH (variable, variables) {
        if (tir_uses(reduction->targets.items[0], variable) ||
            tir_uses_any(tir_end(variable->range), variables))
            return false;
        folding->runs = tir_and(
            folding->runs, tir_simplify(tir_binary(TIR_LESS, tir_like(variable, 0), variable->range.extent)));
    }
    return true;
}

/* Statements that run the loops, but for the threads', and fold each step into `running`. */
static TirStmts fold_over(const Folding *folding, TirExprs running)
{
    TirStmts body = tir_guard(folding->block->value,
                              tir_fold_into(&folding->reduction, running, folding->reduction.operands));
    for (int i = folding->loops.count - 1; i >= 0; i--) {
        TirStmt *loop = folding->loops.items[i];
        if (loop != folding->threads) {
            loop->body = body;
            body = tir_only(loop);
        }
    }
    return body;
}

/* Appends the threads' folds and the steps that combine them, and returns the last few shares. */
static TirBuffers fold_across_threads(const Folding *folding, TirStmts *out)
{
    const TirReduction *reduction = &folding->reduction;
    const TirStmt *threads = folding->threads;
    TirStmts body = {0};
    tir_append(&body, folding->prelude);
    TirExprs running = add_scalars(&body, reduction->neutrals);
    tir_append(&body, fold_over(folding, running));
    TirBuffers shares = share(out, threads, threads->target, body, running);
    for (TirExpr *count = threads->target->range.extent; count->integer > SHARES_PER_STEP;) {
        count = tir_divide_up(count, tir_like(count, SHARES_PER_STEP));
        TirExpr *thread = tir_counter("sharer", count);
        body = (TirStmts){0};
        running = add_scalars(&body, reduction->neutrals);
        fold_shares(&body, reduction, running, shares,
                    tir_multiply(thread, tir_like(thread, SHARES_PER_STEP)));
        shares = share(out, threads, thread, body, running);
    }
    return shares;
}

/* Gives statements, still to be flattened, that do what a folding does. */
static TirStmts spell_folding(Folding *folding)
{
    TirReduction *reduction = &folding->reduction;
    if (folding->threads != NULL && !reduction->commutes && !reduction->breaks_ties) {
        TirExpr *position = tir_integer(folding->block->context, TILEC_INT64, 0);
        FOR_EACH (loop, tir_loop_variables(folding->loops))
            position =
                tir_add(tir_multiply(position, loop->range.extent), tir_subtract(loop, loop->range.start));
        tir_break_ties(reduction, position);
    }
    TirStmts out = {0}, last = {0};
    TirExprs total = add_scalars(&last, reduction->initials);
    if (folding->threads == NULL)
        tir_append(&last, fold_over(folding, total));
    else
        fold_shares(&last, reduction, total, fold_across_threads(folding, &out),
                    tir_like(folding->threads->target, 0));
    tir_append(&last, tir_store_all(reduction->targets, total));
    tir_append(&out, tir_guard(folding->runs, last));
    return out;
}

/* ---- Statements ---- */

static void flatten_block(Flattener *flattener, TirStmts *out, TirStmt *block)
{
    TirExpr *predicate = meaning_of(flattener, block->value);
    TirStmts body = {0};
    FOR_EACH (axis, block->axes)
        give_meaning(flattener, &body, axis.variable, axis.binding);
    flatten_buffers(flattener, &body, block);
    tir_append(&body, tir_guard(meaning_of(flattener, tir_init_condition(block)),
                                flatten_all(flattener, block->other)));
    tir_append(&body, flatten_all(flattener, block->body));
    tir_append(out, tir_guard(predicate, body));
}

static void flatten_loop(Flattener *flattener, TirStmts *out, TirStmt *loop)
{
    Folding folding = {0};
    if (find_folding(flattener->lowering, loop, &folding)) {
        tir_append(out, flatten_all(flattener, spell_folding(&folding)));
        return;
    }
    TirStmt *copy = open_loop(flattener, out, loop);
    copy->body = flatten_all(flattener, loop->body);
    if (tir_is_constant(copy->target->range.extent, 1))
        tir_append(out, copy->body);
    else if (copy->body.count > 0)
        LIST_PUSH(loop->context, out, copy);
}

static TirStmts flatten_all(Flattener *flattener, TirStmts statements)
{
    TirStmts out = {0};
    FOR_EACH (statement, statements) {
        if (statement->kind == TIR_BLOCK) {
            flatten_block(flattener, &out, statement);
        } else if (statement->kind == TIR_LOOP) {
            flatten_loop(flattener, &out, statement);
        } else if (statement->kind == TIR_LET) {
            give_meaning(flattener, &out, statement->target, statement->value);
        } else if (statement->kind == TIR_ALLOCATE) {
            flatten_buffers(flattener, &out, statement);
        } else if (statement->kind != TIR_EVALUATE) {
            statement->target = meaning_of(flattener, statement->target);
            statement->value = meaning_of(flattener, statement->value);
            statement->body = flatten_all(flattener, statement->body);
            statement->other = flatten_all(flattener, statement->other);
            LIST_PUSH(statement->context, &out, statement);
        }
    }
    return out;
}

TirStmts flatten(Lowering *lowering, TirStmts statements)
{
    Flattener flattener = {lowering, {.context = lowering->context, .finish = see_through_views}};
    FOR_EACH (statement, statements)
        FOR_EACH (block, tir_walk_kind(statement, TIR_BLOCK))
            note_paddings(lowering, block);
    return flatten_all(&flattener, statements);
}
