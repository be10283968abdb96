/* Gives every tile a layout, once homes.c has found where tiles are computed.
 *
 * Backwards, each op says in which layouts it *wants* its operands. Then a tile with a home is converted to
 * each other layout that is wanted, and a tile with none is computed afresh in each:
 *
 *     rows = arange(64)                    no home: made twice, once for each access
 *     x = load(a + rows[:, None] * n ...)  at home along its rows
 *     store(b + rows[None, :] ..., x.T)    wants x along its columns: the only conversion */
#include "gpu/expand/expand.h"
#include "gpu/passes.h"
#include "gpu/placement/homes.h"

typedef struct Version {
    const Layout *layout;
    Value *value; /* in the new function */
} Version;

typedef LIST(Version) Versions;

typedef struct Assignment {
    Context *context;
    Homes *homes;
    Versions *wanted; /* by id */
    bool is_final;    /* of the walks back: whatever has no home, and needs one, gets it now */
    Rewriter rewriter;
} Assignment;

static const Layout *home_layout(const Assignment *assignment, const Value *value)
{
    return home_of(assignment->homes, value).layout;
}

/* ---- Wants ---- */

/* The layout in which an op takes an operand, when its results are in `result` (NULL if they are no
 * tiles). */
static const Layout *operand_layout(const Assignment *assignment, const Op *op, int index,
                                    const Layout *result)
{
    const Value *operand = op->operands[index];
    switch (op->opcode) {
    case OP_BROADCAST:
        return layout_intern(assignment->context,
                             layout_drop_bits(result, stretched_bits(operand->type, op->results[0]->type)));
    case OP_PERMUTE: {
        Bases permutation = permutation_of(op), inverse = bases_invert(&permutation, permutation.count);
        return layout_intern(assignment->context, layout_transform(result, &inverse));
    }
    case OP_JOIN:
        return layout_intern(assignment->context, layout_drop_bits(result, 1));
    case OP_SPLIT:
        return result != NULL
                   ? layout_intern(assignment->context, layout_insert_bits(result, 1))
                   : layout_intern(assignment->context,
                                   layout_whole_in_thread(1, warps_of(assignment->homes, operand)));
    case OP_REDUCE:
    case OP_SCAN:
        return home_to_combine(assignment->homes, op).layout;
    case OP_STORE:
    case OP_COPY_TO_BUFFER:
        return layout_of_write(assignment->homes, op);
    case OP_HISTOGRAM:
    case OP_SCATTER_BUFFER:
        return layout_or_default(assignment->homes, operand, strongest_operand(assignment->homes, op));
    case OP_CONVERT:
        return operand->type->layout != NULL && op->results[0]->type->layout != NULL ? operand->type->layout
                                                                                     : result;
    default:
        break;
    }
    bool lines_up = keeps_positions(op) || is_global_access(op) || op->opcode == OP_MAP ||
                    op->opcode == OP_ASSEMBLY || op->opcode == OP_VOLATILE_ASSEMBLY ||
                    (op->opcode == OP_DOT && index == 2) ||
                    ((op->opcode == OP_GATHER || op->opcode == OP_GATHER_BUFFER) && index == 1);
    if (lines_up && result != NULL)
        return result;
    return layout_or_default(assignment->homes, operand, home_of(assignment->homes, operand));
}

static Version *find_version(const Versions *wanted, const Layout *layout)
{
    for (int i = 0; i < wanted->count; i++)
        if (wanted->items[i].layout == layout)
            return &wanted->items[i];
    return NULL;
}

static void want(Assignment *assignment, const Value *value, const Layout *layout)
{
    Versions *wanted = &assignment->wanted[value->id];
    if (is_tile(value) && layout != NULL && find_version(wanted, layout) == NULL)
        LIST_PUSH(assignment->context, wanted, (Version){layout});
}

/* Whether the op is repeated in each layout that is wanted. Where that takes no work, or leaves less to
 * convert, even a result with a home hands the conversion on to its operand. */
static bool is_repeated(const Assignment *assignment, const Op *op)
{
    if (op->result_count != 1 || !is_tile(op->results[0]) || op->results[0]->type->layout != NULL)
        return false;
    const Type *type = op->results[0]->type;
    bool widens =
        op->opcode == OP_CAST && dtype_bytes(type->dtype) > dtype_bytes(op->operands[0]->type->dtype);
    return home_layout(assignment, op->results[0]) == NULL || widens || op->opcode == OP_RESHAPE ||
           op->opcode == OP_PERMUTE;
}

static const Layout *result_layout(const Assignment *assignment, const Op *op)
{
    return op->result_count > 0 ? home_layout(assignment, op->results[0]) : NULL;
}

static void want_operands(Assignment *assignment, const Op *op, const Layout *result)
{
    for (int i = 0; i < op->operand_count; i++)
        if (is_tile(op->operands[i]))
            want(assignment, op->operands[i], operand_layout(assignment, op, i, result));
}

/* A value that passes through control flow needs a home. With none, it takes the first that `user` is wanted
 * in. */
static void adopt_wanted(Assignment *assignment, const Op *op, int index, const Value *user, bool must)
{
    Home *home = &assignment->homes->of[op->results[index]->id];
    const Versions *wanted = &assignment->wanted[user->id];
    if (!is_tile(user) || home->layout != NULL || (wanted->count == 0 && !must))
        return;
    *home = wanted->count > 0 ? (Home){wanted->items[0].layout, BY_DEFAULT}
                              : default_home(assignment->homes, user);
    if (is_loop(op))
        assignment->homes->of[loop_carried(op, index)->id] = *home;
}

static void find_wants(Assignment *assignment, const Block *block);

static void find_wants_of_structure(Assignment *assignment, const Op *op)
{
    for (int i = 0; i < op->result_count; i++) {
        if (!is_loop(op) || assignment->is_final)
            adopt_wanted(assignment, op, i, op->results[i], assignment->is_final);
        const Layout *layout = home_layout(assignment, op->results[i]);
        for (int k = 0; k < (op->opcode == OP_IF ? 2 : 1); k++)
            want(assignment, block_yield(op->blocks[k])->operands[i + (op->opcode == OP_REPEAT)], layout);
    }
    for (int i = op->block_count - 1; i >= 0; i--)
        find_wants(assignment, op->blocks[i]);
    for (int i = 0; is_loop(op) && i < op->result_count; i++) {
        adopt_wanted(assignment, op, i, loop_carried(op, i), false);
        adopt_wanted(assignment, op, i, op->results[i], false);
        want(assignment, loop_initial(op, i), home_layout(assignment, op->results[i]));
    }
}

static void find_wants(Assignment *assignment, const Block *block)
{
    FOR_EACH_OP_BACKWARDS (op, block) {
        if (is_structure(op)) {
            find_wants_of_structure(assignment, op);
        } else if (is_repeated(assignment, op)) {
            const Versions *wanted = &assignment->wanted[op->results[0]->id];
            for (int i = 0; i < wanted->count; i++)
                want_operands(assignment, op, wanted->items[i].layout);
        } else if (op->opcode != OP_YIELD) {
            want_operands(assignment, op, result_layout(assignment, op));
        }
    }
}

/* ---- The new function ---- */

static Value *version_of(const Assignment *assignment, const Value *old, const Layout *layout)
{
    if (!is_tile(old))
        return rewritten(&assignment->rewriter, old);
    const Version *version = find_version(&assignment->wanted[old->id], layout);
    ENSURE(assignment->context, version != NULL && version->value != NULL);
    return version->value;
}

static const Type *type_in(const Assignment *assignment, const Value *old, const Layout *layout)
{
    return is_tile(old) ? type_with_layout(assignment->context, old->type, layout) : old->type;
}

/* Says what a value has become, and converts it at once, outside any loop that uses it. */
static void define_at_home(Assignment *assignment, const Value *old, Value *value)
{
    Versions *wanted = &assignment->wanted[old->id];
    rewrite_as(&assignment->rewriter, old, value);
    for (int i = 0; i < wanted->count; i++)
        wanted->items[i].value =
            build_conversion(&assignment->rewriter.builder, value, wanted->items[i].layout);
}

/* With its results in `layout`, or at home if that is NULL. */
static Value **copy_in_layout(Assignment *assignment, const Op *op, const Layout *layout)
{
    Context *context = assignment->context;
    Builder *builder = &assignment->rewriter.builder;
    const Layout *result = layout != NULL ? layout : result_layout(assignment, op);
    Value **operands = NEW_ARRAY(context, Value *, op->operand_count + 1);
    const Type **types = NEW_ARRAY(context, const Type *, op->result_count);
    for (int i = 0; i < op->operand_count; i++)
        operands[i] = version_of(assignment, op->operands[i],
                                 is_tile(op->operands[i]) ? operand_layout(assignment, op, i, result) : NULL);
    for (int i = 0; i < op->result_count; i++)
        types[i] = type_in(assignment, op->results[i],
                           layout != NULL ? layout : home_layout(assignment, op->results[i]));
    Block *block = op->block_count > 0 ? rewrite_block(&assignment->rewriter, op->blocks[0]) : NULL;
    builder->span = op->span;
    if (block != NULL || op->result_count != 1)
        return build_op(builder, (OpParts){op->opcode, op->operand_count, op->result_count, op->block_count,
                                           operands, types, &block, op->attributes})
            ->results;
    operands[0] = op->opcode == OP_CONVERT ? build_conversion(builder, operands[0], result)
                                           : build_value(builder, op->opcode, types[0], op->operand_count,
                                                         operands, op->attributes);
    return operands;
}

static void copy_ops(Assignment *assignment, const Block *old);

static Block *copy_block(Assignment *assignment, const Op *op, int index)
{
    Builder *builder = &assignment->rewriter.builder;
    const Block *old = op->blocks[index];
    const Op *yield = block_yield(old);
    bool is_worker = op->opcode == OP_SPECIALIZE && index > 0;
    Map shared = builder->shared;
    builder->shared = is_worker ? (Map){0} : shared;

    Block *block = build_block(builder, old->kind);
    for (int i = 0; i < old->arguments.count; i++) {
        const Value *argument = old->arguments.items[i];
        const Type *type = type_in(assignment, argument, home_layout(assignment, argument));
        define_at_home(assignment, argument, block_add_argument(builder->function, block, type));
    }
    copy_ops(assignment, old);
    Value **yielded = NEW_ARRAY(assignment->context, Value *, yield->operand_count);
    for (int i = 0, result = op->result_count - yield->operand_count; i < yield->operand_count; i++, result++)
        yielded[i] = version_of(assignment, yield->operands[i],
                                result >= 0 ? home_layout(assignment, op->results[result]) : NULL);
    build_yield(builder, yield->operand_count, yielded);
    builder->shared = is_worker ? shared : builder->shared;
    return block;
}

static Value **copy_structure(Assignment *assignment, const Op *op)
{
    Context *context = assignment->context;
    Value **operands = NEW_ARRAY(context, Value *, op->operand_count);
    const Type **types = NEW_ARRAY(context, const Type *, op->result_count);
    Block **blocks = NEW_ARRAY(context, Block *, op->block_count);
    for (int i = 0; i < op->operand_count; i++)
        operands[i] =
            version_of(assignment, op->operands[i],
                       is_loop(op) ? home_layout(assignment, op->blocks[0]->arguments.items[i]) : NULL);
    for (int i = 0; i < op->result_count; i++)
        types[i] = type_in(assignment, op->results[i], home_layout(assignment, op->results[i]));
    for (int i = 0; i < op->block_count; i++)
        blocks[i] = copy_block(assignment, op, i);
    assignment->rewriter.builder.span = op->span;
    return build_op(&assignment->rewriter.builder,
                    (OpParts){op->opcode, op->operand_count, op->result_count, op->block_count, operands,
                              types, blocks, op->attributes})
        ->results;
}

static void copy_ops(Assignment *assignment, const Block *old)
{
    for (const Op *op = old->first; op != NULL && op->opcode != OP_YIELD; op = op->next) {
        if (!is_structure(op) && is_repeated(assignment, op)) {
            Versions *wanted = &assignment->wanted[op->results[0]->id];
            for (int i = 0; i < wanted->count; i++)
                wanted->items[i].value = copy_in_layout(assignment, op, wanted->items[i].layout)[0];
            continue;
        }
        Value **results =
            is_structure(op) ? copy_structure(assignment, op) : copy_in_layout(assignment, op, NULL);
        for (int i = 0; i < op->result_count; i++)
            define_at_home(assignment, op->results[i], results[i]);
    }
}

Function *assign_layouts(const Function *function)
{
    Context *context = function->context;
    Homes homes = find_homes(function);
    Assignment assignment = {context, &homes, NEW_ARRAY(context, Versions, function->value_count)};

    /* The first walk back only finds homes for what passes through control flow. */
    find_wants(&assignment, function->body);
    for (int id = 0; id < function->value_count; id++)
        assignment.wanted[id].count = 0;
    assignment.is_final = true;
    find_wants(&assignment, function->body);

    assignment.rewriter = rewriter_start(function, NULL, NULL);
    assignment.rewriter.builder.function->level = LEVEL_LAYOUTS;
    copy_ops(&assignment, function->body);
    return assignment.rewriter.builder.function;
}
