/* Cuts flat statements into launches. The outer loops of a nest that may run at once become its grid.
 *
 * A schedule says which: parallel loops, and those bound to blocks. A nest that says nothing gets every outer
 * loop that is independent, and on a GPU those are spread over threads as well. */
#include "tensorir/lower/lower.h"
#include "tensorir/script.h"

#include <string.h>

enum {
    THREADS_PER_BLOCK = 128,
    MAX_SHARED_BYTES = 96 << 10, /* what every supported GPU gives a block */
    MAX_THREAD_BYTES = 8 << 10,
    MAX_PROGRAM_BYTES = 1 << 20, /* on the CPU */
};

TirExpr *role_variable(TirRole role, TirExpr *extent)
{
    static const char *const names[] = {"",         "program",  "thread_x",   "thread_y",
                                        "thread_z", "row_lane", "column_lane"};
    TirExpr *variable = tir_variable(extent->context, names[role], TILEC_INT32);
    variable->range = (TirRange){tir_like(variable, 0), extent};
    variable->role = role;
    return variable;
}

TirExpr *product_of_all(Context *context, TirExprs extents)
{
    TirExpr *product = tir_integer(context, TILEC_INT64, 1);
    FOR_EACH (extent, extents)
        product = tir_multiply(product, tir_binary(TIR_MAX, extent, tir_like(extent, 0)));
    return tir_simplify(product);
}

TirExprs digits_of(TirExpr *index, TirExprs extents)
{
    TirExprs digits = tir_list(extents.items, extents.count);
    for (int i = extents.count - 1; i >= 0; i--) {
        TirExpr *extent = extents.items[i];
        extent = extent->op == TIR_INTEGER ? tir_like(index, MAX(extent->integer, 1)) : extent;
        digits.items[i] = i > 0 ? tir_binary(TIR_FLOOR_MODULO, index, extent) : index;
        index = tir_binary(TIR_FLOOR_DIVIDE, index, extent);
    }
    return digits;
}

/* ---- Memory ---- */

static void apply_paddings(const Lowering *lowering, TirBuffer *buffer, int declared_rank)
{
    TirExprs strides = tir_list(buffer->shape.items, buffer->shape.count);
    TirExpr *stride = tir_integer(lowering->context, TILEC_INT64, 1);
    for (int axis = strides.count - 1; axis >= 0; axis--) {
        FOR_EACH (padding, lowering->paddings)
            if (padding.buffer == buffer && padding.axis == axis - (strides.count - declared_rank) &&
                stride->op == TIR_INTEGER)
                stride = tir_add(stride, tir_binary(TIR_FLOOR_MODULO,
                                                    tir_subtract(tir_like(stride, padding.offset), stride),
                                                    tir_like(stride, padding.factor)));
        strides.items[axis] = stride;
        stride = tir_multiply(stride, buffer->shape.items[axis]);
    }
    buffer->strides = strides;
}

void add_temporary(Lowering *lowering, TirBuffer *buffer)
{
    buffer->scope = "global";
    LIST_PUSH(lowering->context, &lowering->program->temporaries, buffer);
}

/* What does not fit where it was asked for goes to global memory, with a copy for each of its owners. */
static void fit_buffers(Lowering *lowering, TirStmt *body, const TirKernel *kernel, TirExpr *program)
{
    int64_t shared_left = MAX_SHARED_BYTES,
            local_left = lowering->target.is_gpu ? MAX_THREAD_BYTES : MAX_PROGRAM_BYTES;
    tir_link_below(body);
    FOR_EACH (allocation, tir_walk_kind(body, TIR_ALLOCATE)) {
        TirBuffer *buffer = allocation->buffers.items[0];
        if (strcmp(buffer->scope, REGISTER_SCOPE) == 0)
            continue;
        bool is_shared = strcmp(buffer->scope, "shared") == 0;
        FOR_EACH (padding, lowering->paddings)
            if (padding.buffer == buffer)
                apply_paddings(lowering, buffer, (int)padding.rank);
        int64_t *left = is_shared ? &shared_left : &local_left, size = tir_bounds(buffer_size(buffer)).high;
        if (size <= *left / tir_dtype_bytes(buffer->dtype) && buffer_size(buffer)->op == TIR_INTEGER) {
            *left -= round_up(size * tir_dtype_bytes(buffer->dtype), 16);
            continue;
        }
        buffer->strides = (TirExprs){0};
        for (int axis = 0; axis < 3 && !is_shared && kernel->threads[axis] > 0; axis++) {
            TirExpr *extent = tir_integer(lowering->context, TILEC_INT32, kernel->threads[axis]);
            widen_buffer(buffer, *tir_siblings(allocation), role_variable(TIR_THREAD_X + axis, extent),
                         extent);
        }
        widen_buffer(buffer, *tir_siblings(allocation), program, fixed_bound(kernel->program_count));
        add_temporary(lowering, buffer);
        tir_replace(allocation, (TirStmts){0});
    }
}

/* ---- Kernels ---- */

TirStep *add_launch(Lowering *lowering, TirSteps *steps)
{
    TirStep *launch = NEW(lowering->context, TirStep);
    launch->index = lowering->program->launches.count;
    LIST_PUSH(lowering->context, steps, launch);
    LIST_PUSH(lowering->context, &lowering->program->launches, launch);
    return launch;
}

static void add_number(const Lowering *lowering, TirStep *launch, TirExpr *expr)
{
    FOR_EACH (variable, tir_find(expr, TIR_VARIABLE))
        if (tir_position(lowering->program->variables, variable) >= 0 &&
            tir_position(launch->numbers, variable) < 0)
            LIST_PUSH(lowering->context, &launch->numbers, variable);
}

/* Adds what the kernel takes from the host to the launch's parameters, which all its kernels share. */
static void add_parameters(const Lowering *lowering, TirStep *launch, TirStmt *root)
{
    TirBuffers own = buffers_allocated_in(root);
    FOR_EACH (statement, tir_walk(root)) {
        FOR_EACH (slot, tir_slots(statement)) {
            add_number(lowering, launch, *slot);
            FOR_EACH (element, tir_find(*slot, TIR_ELEMENT)) {
                TirBuffer *buffer = element->buffer;
                if (tir_has_buffer(own, buffer) || tir_has_buffer(launch->buffers, buffer))
                    continue;
                buffer->scope = "global";
                LIST_PUSH(lowering->context, &launch->buffers, buffer);
                if (touches(root, buffer, TIR_READS) && touches(root, buffer, TIR_WRITES))
                    LIST_PUSH(lowering->context, &launch->updated, buffer);
                FOR_EACH (stride, tir_strides(buffer))
                    add_number(lowering, launch, stride);
            }
        }
    }
}

void add_kernel(Lowering *lowering, TirStep *launch, TirKernel kernel, TirStmts body)
{
    Context *context = lowering->context;
    const TirFunction *whole = lowering->function;
    kernel.function = NEW(context, TirFunction);
    *kernel.function = (TirFunction){context, string_printf(context, "%s_%d", whole->name, launch->index),
                                     whole->span, .root = tir_block(context, "root", whole->span)};
    kernel.function->root->body = body;
    add_parameters(lowering, launch, kernel.function->root);
    LIST_PUSH(context, &launch->kernels, kernel);
    for (int i = 0; i < launch->kernels.count; i++) {
        TirFunction *function = launch->kernels.items[i].function;
        function->parameters.count = 0;
        FOR_EACH (buffer, launch->buffers)
            LIST_PUSH(context, &function->parameters,
                      (TirParameter){tir_variable(context, buffer->name, TIR_HANDLE), buffer});
        FOR_EACH (number, launch->numbers)
            LIST_PUSH(context, &function->parameters, (TirParameter){number});
    }
    if (launch->kernels.count > 1)
        launch->identity = string_printf(context, "%s%s", launch->identity != NULL ? launch->identity : "",
                                         tir_print(kernel.function));
}

/* ---- Grids ---- */

static bool asks_for_grid(const TirStmt *statement)
{
    return statement->kind == TIR_LOOP &&
           (statement->loop_kind == TIR_PARALLEL || is_bound_to(statement, "blockIdx"));
}

static bool has_loop(TirStmt *nest, bool (*is_wanted)(const TirStmt *loop))
{
    FOR_EACH (loop, tir_walk_kind(nest, TIR_LOOP))
        if (is_wanted(loop))
            return true;
    return false;
}

static bool is_bound(const TirStmt *loop)
{
    return loop->loop_kind == TIR_THREAD;
}

static bool is_marked(const TirStmt *loop)
{
    return loop->loop_kind != TIR_SERIAL;
}

/* The loops of the grid, among those that the nest opens with. */
static TirStmts choose_grid(const Lowering *lowering, TirStmt *nest)
{
    bool is_gpu = lowering->target.is_gpu;
    bool is_free = is_gpu ? !has_loop(nest, is_bound) : !has_loop(nest, is_marked);
    bool wants_outer = is_free || has_loop(nest, asks_for_grid) || has_loop(nest, is_bound);
    TirStmts grid = {0};
    TirExprs outer = {0};
    for (TirStmt *loop = nest; loop->kind == TIR_LOOP; loop = loop->body.items[0]) {
        TirExpr *extent = loop->target->range.extent;
        bool is_innermost = tir_walk_kind(loop, TIR_LOOP).count == 1;
        bool is_wanted =
            asks_for_grid(loop) ||
            (is_free ? is_gpu || !is_innermost : wants_outer && !(is_gpu && is_bound(loop)) && !is_innermost);
        if (is_wanted && !tir_uses_any(extent, outer) && is_known_to_host(extent) &&
            is_independent(lowering, nest, loop))
            LIST_PUSH(nest->context, &grid, loop);
        wants_outer &= !asks_for_grid(loop) && !is_bound(loop);
        LIST_PUSH(nest->context, &outer, loop->target);
        if (loop->body.count != 1)
            break;
    }
    return grid;
}

/* Takes the grid's loops out of the body. Returns how many programs there are, and their index. */
static TirExpr *remove_grid(TirStmt *body, TirStmts grid, TirKernel *kernel, bool uses_threads)
{
    Context *context = body->context;
    TirExprs extents = {0};
    FOR_EACH (loop, grid)
        LIST_PUSH(context, &extents, loop->target->range.extent);
    TirExpr *count = product_of_all(context, extents),
            *width = tir_like(count, uses_threads ? THREADS_PER_BLOCK : 1);
    kernel->program_count = tir_simplify(tir_divide_up(count, width));
    TirExpr *program = role_variable(TIR_PROGRAM_INDEX, kernel->program_count), *index = program;
    if (uses_threads) {
        index = tir_cast(tir_bounds(count).high < INT32_MAX - THREADS_PER_BLOCK ? TILEC_INT32 : TILEC_INT64,
                         program);
        index = tir_add(tir_multiply(index, tir_like(index, THREADS_PER_BLOCK)),
                        role_variable(TIR_THREAD_X, tir_like(program, THREADS_PER_BLOCK)));
        kernel->threads[0] = THREADS_PER_BLOCK;
    }
    TirExprs digits = digits_of(index, extents);
    for (int i = 0; i < grid.count; i++)
        substitute_in(body->body, grid.items[i]->target, digits.items[i]);
    body->body =
        tir_guard(uses_threads ? tir_simplify(tir_binary(TIR_LESS, index, count)) : NULL, body->body);
    return program;
}

static void launch_statements(Lowering *lowering, TirSteps *steps, TirStmts statements, TirStmts grid)
{
    Context *context = lowering->context;
    TirStmt *body = tir_block(context, "root", NO_SPAN);
    body->body = statements;
    bool spreads_over_threads = lowering->target.is_gpu && grid.count > 0 && !has_loop(body, is_bound);
    tir_link_below(body);
    FOR_EACH (loop, grid)
        tir_replace(loop, loop->body);

    FOR_EACH (buffer, buffers_allocated_in(body)) /* with no bound loop, nothing is shared between threads */
        buffer->scope = has_loop(body, is_bound) ? buffer->scope : "local";

    TirKernel kernel = {0};
    if (lowering->target.is_gpu) {
        TirStmts spare = tir_copy_all(&(TirRewrite){.context = context}, body->body);
        if (!map_threads(lowering, body, &kernel)) {
            body->body = spare;
            FOR_EACH (loop, tir_walk_kind(body, TIR_LOOP))
                loop->loop_kind = is_bound(loop) ? TIR_SERIAL : loop->loop_kind;
            ENSURE(context, map_threads(lowering, body, &kernel));
        }
    } else {
        FOR_EACH (allocation, tir_walk_kind(body, TIR_ALLOCATE)) {
            shrink_buffer(allocation->buffers.items[0], *tir_siblings(allocation), (TirExprs){0});
            allocation->buffers.items[0]->scope = "local";
        }
    }
    use_registers(lowering, body);
    TirExpr *program = remove_grid(body, grid, &kernel, spreads_over_threads);
    fit_buffers(lowering, body, &kernel, program);
    add_kernel(lowering, add_launch(lowering, steps), kernel, body->body);
}

/* Whether a loop that carries values is better run by the host, since a grid is asked for inside it. */
static bool belongs_to_host(const Lowering *lowering, TirStmt *loop)
{
    if (loop->kind != TIR_LOOP || is_bound(loop) || !is_known_to_host(loop->target->range.extent))
        return false;
    FOR_EACH (inner, loop->body)
        if ((asks_for_grid(inner) && is_independent(lowering, inner, inner)) ||
            belongs_to_host(lowering, inner))
            return true;
    return false;
}

/* Statements with no grid gather into one launch, with the buffers that only they use. */
static void launch_run(Lowering *lowering, TirSteps *steps, TirStmts *run, TirStmts *allocations,
                       TirStmts later)
{
    TirStmts body = {0}, kept = {0};
    FOR_EACH (allocation, *allocations) {
        bool is_used_later = false;
        FOR_EACH (statement, later)
            is_used_later |= touches(statement, allocation->buffers.items[0], TIR_TOUCHES);
        LIST_PUSH(lowering->context, is_used_later ? &kept : &body, allocation);
    }
    tir_append(&body, *run);
    if (run->count > 0)
        launch_statements(lowering, steps, body, (TirStmts){0});
    FOR_EACH (allocation, kept) {
        shrink_buffer(allocation->buffers.items[0], (TirStmts){0}, (TirExprs){0});
        add_temporary(lowering, allocation->buffers.items[0]);
    }
    *run = *allocations = (TirStmts){0};
}

void add_launches(Lowering *lowering, TirSteps *steps, TirStmts statements)
{
    Context *context = lowering->context;
    TirStmts run = {0}, allocations = {0};
    for (int i = 0; i < statements.count; i++) {
        TirStmt *statement = statements.items[i];
        TirStmts grid = choose_grid(lowering, statement);
        bool is_hosted = grid.count == 0 && belongs_to_host(lowering, statement);
        if (grid.count == 0 && !is_hosted) {
            LIST_PUSH(context, statement->kind == TIR_ALLOCATE ? &allocations : &run, statement);
            continue;
        }
        launch_run(lowering, steps, &run, &allocations,
                   (TirStmts){statements.items + i, statements.count - i});
        if (is_hosted) {
            TirStep *step = NEW(context, TirStep);
            step->loop = statement->target;
            LIST_PUSH(context, steps, step);
            LIST_PUSH(context, &lowering->program->variables, step->loop);
            add_launches(lowering, &step->steps, statement->body);
        } else {
            launch_statements(lowering, steps, tir_only(statement), grid);
        }
    }
    launch_run(lowering, steps, &run, &allocations, (TirStmts){0});
}
