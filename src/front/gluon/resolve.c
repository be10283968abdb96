#include "front/gluon/resolve.h"

#include "ir/layouts.h"
#include "ir/rewriter.h"

typedef struct Resolver {
    Context *context;
    const Scheme **schemes; /* by value id: the type's, until an Auto one is replaced */
    bool is_yielding;       /* the second round, in which every relation takes part and none can conflict */
    bool has_changed, needs_gpu;
} Resolver;

const Type *type_with_scheme(Context *context, const Type *type, const Scheme *scheme)
{
    if (type->rank == 0 || type->scheme == scheme)
        return type;
    Type changed = *type;
    changed.scheme = scheme;
    return type_intern(context, changed);
}

static Numbers order_of(Declaration declaration, int rank)
{
    Numbers order = {.count = rank};
    for (int axis = 0; axis < rank; axis++)
        order.of[axis] = declaration.order[axis];
    return order;
}

static const Scheme *scheme_expanded(Site site, const Scheme *source, int axis)
{
    if (scheme_is_open(source))
        return source;
    if (source->kind != SCHEME_SLICE)
        REFUSE(site, "a new axis needs a tensor in a SliceLayout, but this one is in %s",
               scheme_text(site.context, source));
    if (source->axis != axis)
        REFUSE(site, "a new axis %d needs a layout sliced in axis %d, but this one is sliced in axis %d",
               axis, axis, source->axis);
    return source->parent;
}

const Scheme *scheme_of_result(Site site, Declaration declaration, const Scheme *source, const Type *from,
                               const Type *to)
{
    Numbers shape = shape_of(from), new_shape = shape_of(to), order = order_of(declaration, from->rank);
    switch ((Relation)declaration.relation) {
    case RELATION_SAME:
        break;
    case RELATION_EXPANDS:
        return scheme_expanded(site, source, declaration.axis);
    case RELATION_REDUCES:
        return scheme_sliced(site, source, declaration.axis);
    case RELATION_PERMUTES:
        return scheme_permuted(site, source, &shape, &order);
    case RELATION_RESHAPES:
        return scheme_reshaped(site, source, &shape, &new_shape);
    case RELATION_JOINS:
        return scheme_joined(site, source, &shape);
    case RELATION_SPLITS:
        return scheme_split(site, source, &shape);
    }
    return source;
}

/* ---- Inference ---- */

static Declaration reversed(Declaration declaration, int rank)
{
    static const Relation opposites[] = {
        [RELATION_SAME] = RELATION_SAME,         [RELATION_EXPANDS] = RELATION_REDUCES,
        [RELATION_REDUCES] = RELATION_EXPANDS,   [RELATION_PERMUTES] = RELATION_PERMUTES,
        [RELATION_RESHAPES] = RELATION_RESHAPES, [RELATION_JOINS] = RELATION_SPLITS,
        [RELATION_SPLITS] = RELATION_JOINS,
    };
    Declaration opposite = {.relation = (uint8_t)opposites[declaration.relation], .axis = declaration.axis};
    for (int axis = 0; declaration.relation == RELATION_PERMUTES && axis < rank; axis++)
        opposite.order[declaration.order[axis]] = (uint8_t)axis;
    return opposite;
}

/* A tile that one scalar fills is shared by all who ask for it, and is as good in any layout. */
static bool is_auto(const Value *value)
{
    const Scheme *scheme = value->type->scheme;
    return scheme != NULL && scheme->kind == SCHEME_AUTO && splat_source(value) == NULL;
}

static bool is_known(const Scheme *scheme)
{
    return scheme != NULL && scheme->kind != SCHEME_AUTO;
}

static void spread(Resolver *resolver, Span span, Declaration declaration, const Value *from, const Value *to)
{
    const Scheme *source = resolver->schemes[from->id], **slot = &resolver->schemes[to->id];
    if (!is_auto(to) || !is_known(source) || (resolver->is_yielding && is_known(*slot)))
        return;
    Site site = {resolver->context, span};
    const Scheme *scheme = scheme_of_result(site, declaration, source, from->type, to->type);
    if (is_known(*slot) && *slot != scheme)
        REFUSE(
            site,
            "conflicting layouts reach a tensor in AutoLayout: %s and %s; use convert_layout for one of them",
            scheme_text(site.context, *slot), scheme_text(site.context, scheme));
    resolver->has_changed |= *slot != scheme;
    *slot = scheme;
}

static void relate(Resolver *resolver, const Op *op, Declaration declaration, const Value *source,
                   const Value *result)
{
    if (declaration.relation >= RELATION_PERMUTES && !resolver->is_yielding)
        return;
    spread(resolver, op->span, declaration, source, result);
    spread(resolver, op->span, reversed(declaration, result->type->rank), result, source);
}

static void equate(Resolver *resolver, const Op *op, const Value *a, const Value *b)
{
    relate(resolver, op, (Declaration){.relation = RELATION_SAME}, a, b);
}

/* The op's operands, then its results. */
static const Value *value_at(const Op *op, int index)
{
    return index < op->operand_count ? op->operands[index] : op->results[index - op->operand_count];
}

static void infer_op(Resolver *resolver, const Op *op)
{
    const Value *first = NULL;
    switch (op->opcode) {
    case OP_YIELD:
        break;
    case OP_DECLARE:
        for (int i = 1; i < op->operand_count; i++)
            relate(resolver, op, op->attributes.declaration, op->operands[i], op->results[0]);
        break;
    case OP_FOR:
    case OP_REPEAT:
        for (int i = 0; i < op->result_count; i++) {
            equate(resolver, op, loop_initial(op, i), op->results[i]);
            equate(resolver, op, loop_carried(op, i), op->results[i]);
            equate(resolver, op, loop_next(op, i), op->results[i]);
        }
        break;
    case OP_IF:
    case OP_SPECIALIZE:
        for (int block = 0; block < op->block_count; block++)
            for (int i = 0; i < block_yield(op->blocks[block])->operand_count; i++)
                equate(resolver, op, block_yield(op->blocks[block])->operands[i], op->results[i]);
        break;
    case OP_WAIT:
        for (int i = 0; i < op->result_count; i++)
            equate(resolver, op, op->operands[i], op->results[i]);
        break;
    case OP_GATHER:
        equate(resolver, op, op->operands[1], op->results[0]);
        break;
    default:
        for (int i = 0; i < op->operand_count + op->result_count; i++)
            if (is_auto(value_at(op, i)) || is_known(value_at(op, i)->type->scheme)) {
                first = first != NULL ? first : value_at(op, i);
                equate(resolver, op, first, value_at(op, i));
            }
    }
}

static void infer_block(Resolver *resolver, const Block *block, bool backwards)
{
    for (const Op *op = backwards ? block->last : block->first; op != NULL;
         op = backwards ? op->previous : op->next) {
        infer_op(resolver, op);
        for (int i = 0; i < op->block_count; i++)
            infer_block(resolver, op->blocks[i], backwards);
    }
}

static void infer(Resolver *resolver, const Function *function)
{
    do {
        resolver->has_changed = false;
        infer_block(resolver, function->body, true);
        infer_block(resolver, function->body, false);
    } while (resolver->has_changed);
}

/* ---- Products in flight ---- */

static bool is_running(const Value *value)
{
    const Op *op = value->op != NULL ? value->op : value->block->parent;
    if (op != NULL && (op->opcode == OP_FOR || op->opcode == OP_REPEAT)) {
        int index = value->index - (value->op == NULL && op->opcode == OP_FOR);
        return index >= 0 && defined_by(loop_next(op, index), OP_WARPGROUP_DOT) != NULL;
    }
    for (int i = 0; defined_by(value, OP_IF) != NULL && i < op->block_count; i++)
        if (defined_by(block_yield(op->blocks[i])->operands[value->index], OP_WARPGROUP_DOT) != NULL)
            return true;
    return defined_by(value, OP_WARPGROUP_DOT) != NULL;
}

static void refuse_early_use(Op *op, void *context)
{
    if (op->opcode == OP_WAIT || op->opcode == OP_YIELD || op->opcode == OP_FOR || op->opcode == OP_REPEAT)
        return;
    for (int i = 0; i < op->operand_count; i++)
        if (is_running(op->operands[i]) && !(op->opcode == OP_WARPGROUP_DOT && i == 2))
            REFUSE(((Site){context, op->span}),
                   "this uses a product that may still be running; pass it through warpgroup_mma_wait first");
}

/* ---- Taking the schemes off ---- */

static void for_each_value(Op *op, void (*visit)(Resolver *, Value *), Resolver *resolver)
{
    for (int i = 0; i < op->result_count; i++)
        visit(resolver, op->results[i]);
    for (int block = 0; block < op->block_count; block++)
        for (int i = 0; i < op->blocks[block]->arguments.count; i++)
            visit(resolver, op->blocks[block]->arguments.items[i]);
}

static void note_scheme(Resolver *resolver, Value *value)
{
    resolver->schemes[value->id] = value->type->scheme;
    resolver->needs_gpu |= value->type->kind != TYPE_TILE;
}

static void note_op(Op *op, void *state)
{
    Resolver *resolver = state;
    for_each_value(op, note_scheme, resolver);
    resolver->needs_gpu |= op->opcode == OP_SPECIALIZE;
}

static void strip_scheme(Resolver *resolver, Value *value)
{
    value->type = type_with_scheme(resolver->context, value->type, NULL);
}

static void strip_op(Op *op, void *state)
{
    Resolver *resolver = state;
    if (op->opcode == OP_DECLARE && op->attributes.declaration.origin != 0 &&
        !is_known(resolver->schemes[op->results[0]->id]))
        REFUSE(((Site){resolver->context, op->span}),
               "no layout reaches this tensor in AutoLayout; give it one, or use set_auto_layout");
    for_each_value(op, strip_scheme, resolver);
}

static const Layout *layout_of(const Resolver *resolver, const Op *op, const Value *value)
{
    const Scheme *scheme = resolver->schemes[value->id];
    if (!resolver->needs_gpu || scheme == NULL || scheme_is_open(scheme))
        return NULL;
    Numbers shape = shape_of(value->type);
    return layout_intern(resolver->context,
                         scheme_layout((Site){resolver->context, op->span}, scheme, &shape));
}

static bool is_tile(const Value *value)
{
    return value->type->kind == TYPE_TILE && value->type->rank > 0;
}

/* Copies an op with each of its tiles in its layout. A tile with none, being constant, follows the others. */
static void copy_pinned(Rewriter *rewriter, const Op *op)
{
    Builder *builder = &rewriter->builder;
    int count = op->operand_count + op->result_count;
    const Layout **layouts = NEW_ARRAY(builder->context, const Layout *, count), *common = NULL;
    for (int i = 0; i < count; i++) {
        layouts[i] = layout_of(rewriter->state, op, value_at(op, i));
        common = layouts[i] != NULL && op->opcode != OP_WAIT ? layouts[i] : common;
    }
    Value **operands = rewritten_operands(rewriter, op);
    const Type **types = NEW_ARRAY(builder->context, const Type *, op->result_count);
    for (int i = 0; i < count; i++) {
        const Value *value = value_at(op, i);
        const Layout *layout = layouts[i] != NULL ? layouts[i] : common;
        if (i >= op->operand_count)
            types[value->index] =
                is_tile(value) ? type_with_layout(builder->context, value->type, layout) : value->type;
        else if (is_tile(value))
            operands[i] = build_convert(builder, operands[i], layout);
    }
    Op *copy =
        build_op(builder, (OpParts){op->opcode, op->operand_count, op->result_count, .operands = operands,
                                    .result_types = types, .attributes = op->attributes});
    for (int i = 0; i < op->result_count; i++)
        rewrite_as(rewriter, op->results[i],
                   is_tile(op->results[i]) ? build_convert(builder, copy->results[i], NULL)
                                           : copy->results[i]);
}

/* Arithmetic gets no layout, so that the optimiser sees through it and the back end may recompute indices. */
static bool pin_layouts(Rewriter *rewriter, const Op *op)
{
    if (op->opcode == OP_DECLARE) {
        Value *tile = rewritten(rewriter, op->operands[0]);
        if (op->attributes.declaration.pins)
            tile = build_convert(&rewriter->builder, tile, layout_of(rewriter->state, op, op->results[0]));
        rewrite_as(rewriter, op->results[0], build_convert(&rewriter->builder, tile, NULL));
        return true;
    }
    switch (op->opcode) {
    case OP_LOAD:
    case OP_STORE:
    case OP_ATOMIC:
    case OP_COMPARE_AND_SWAP:
    case OP_READ_BUFFER:
    case OP_WRITE_BUFFER:
    case OP_GATHER_BUFFER:
    case OP_SCATTER_BUFFER:
    case OP_COPY_TO_BUFFER:
    case OP_ASSEMBLY:
    case OP_VOLATILE_ASSEMBLY:
    case OP_WARP_DOT:
    case OP_WARPGROUP_DOT:
    case OP_WAIT:
        copy_pinned(rewriter, op);
        return true;
    default:
        return false;
    }
}

Function *resolve_schemes(Function *function, bool is_for_gpu)
{
    Resolver resolver = {function->context,
                         NEW_ARRAY(function->context, const Scheme *, function->value_count),
                         .needs_gpu = is_for_gpu};
    walk_ops(function->body, refuse_early_use, function->context);
    walk_ops(function->body, note_op, &resolver);
    infer(&resolver, function);
    resolver.is_yielding = true;
    infer(&resolver, function);
    walk_ops(function->body, strip_op, &resolver);
    function->level = resolver.needs_gpu ? LEVEL_LAYOUTS : LEVEL_TILES;
    return rewrite_function(function, pin_layouts, &resolver);
}
