/* Gives tiles their schemes: see resolve.h. */
#include "front/gluon/gluon.h"

static Value *declare(Front *front, Value *tile, const Type *type, Declaration declaration, int source_count,
                      Value *const *sources)
{
    ValueList operands = {0};
    LIST_PUSH(front->context, &operands, tile);
    for (int i = 0; i < source_count; i++)
        LIST_PUSH(front->context, &operands, sources[i]);
    Attributes attributes = NO_ATTRIBUTES;
    attributes.declaration = declaration;
    OpParts parts = {OP_DECLARE,
                     operands.count,
                     1,
                     .operands = operands.items,
                     .result_types = &type,
                     .attributes = attributes};
    return build_op(&front->builder, parts)->results[0];
}

/* How far a scheme goes towards saying where the elements are. */
static int firmness(const Scheme *scheme)
{
    return scheme == NULL ? 0 : scheme->kind == SCHEME_AUTO ? 1 : 2;
}

const Scheme *gluon_common_scheme(Front *front, const Type *a, const Type *b)
{
    if (a->scheme != b->scheme && firmness(a->scheme) == firmness(b->scheme))
        front_reject(front, "Layout mismatch: one operand is in %s, and the other in %s; use convert_layout",
                     scheme_text(front->context, a->scheme), scheme_text(front->context, b->scheme));
    return firmness(a->scheme) >= firmness(b->scheme) ? a->scheme : b->scheme;
}

Value *gluon_adopt(Front *front, Value *tile, const Type *like)
{
    const Type *type =
        type_with_scheme(front->context, tile->type, gluon_common_scheme(front, tile->type, like));
    if (type == tile->type)
        return tile;
    return declare(front, tile, type, (Declaration){.relation = RELATION_SAME}, VALUES(tile));
}

Value *gluon_follow(Front *front, Value *result, Declaration declaration, int source_count,
                    Value *const *sources)
{
    const Type *from = sources[0]->type;
    if (from->scheme == NULL || result->type->rank == 0)
        return result;
    const Scheme *scheme = scheme_of_result(front_site(front), declaration, from->scheme, from, result->type);
    return declare(front, result, type_with_scheme(front->context, result->type, scheme), declaration,
                   source_count, sources);
}

const Type *type_in_scheme(Front *front, const Type *type, const Scheme *scheme)
{
    if (type->rank == 0 || scheme_is_open(scheme))
        return type_with_scheme(front->context, type, scheme);
    Numbers shape = shape_of(type);
    Layout layout = scheme_fit(front_site(front), scheme, &shape);
    int warp_count = front->options->warp_count, cluster_size = MAX(front->options->cluster_size, 1);
    if (1LL << layout.warps.count != warp_count)
        front_reject(front, "this code runs on %d warps, but the layout is for %lld: %s", warp_count,
                     1LL << layout.warps.count, scheme_text(front->context, scheme));
    if (1LL << layout.blocks.count != cluster_size)
        front_reject(front, "num_ctas is %d, but the layout is for %lld: %s", cluster_size,
                     1LL << layout.blocks.count, scheme_text(front->context, scheme));
    return type_with_scheme(front->context, type, scheme);
}

typedef enum Placing {
    PLACE_NEW, /* a tile that has no layout yet, or whose elements are already where the new one wants them */
    PLACE_AUTO,      /* `set_auto_layout` */
    PLACE_CONVERTED, /* `convert_layout` */
} Placing;

static const Object *place_tile(Front *front, const Call *call)
{
    Placing placing = (Placing)call->builtin->variant;
    const Object *tensor = tensor_argument(front, call, 0);
    Value *tile = tensor->value;
    const Scheme *scheme = scheme_argument(front, call, 1, WANTS_DISTRIBUTED), *old = tile->type->scheme;
    if (tile->type->rank == 0 && placing == PLACE_NEW)
        return tensor;
    if (tile->type->rank == 0)
        reject_argument(front, call, 0, "a tensor with a layout, not a scalar");
    if (placing == PLACE_AUTO && firmness(old) > 1)
        reject_argument(front, call, 0, "a tensor in AutoLayout");
    if (placing == PLACE_CONVERTED && scheme == old)
        return tensor;

    const Type *type = type_in_scheme(front, tile->type, scheme);
    if (placing == PLACE_AUTO)
        return tensor_typed(front, gluon_adopt(front, tile, type), tensor->element);
    Declaration declaration = {.pins = placing == PLACE_CONVERTED};
    if (scheme->kind == SCHEME_AUTO)
        declaration.origin = front->builder.function->value_count;
    return tensor_typed(front, declare(front, tile, type, declaration, 0, NULL), tensor->element);
}

/* For the library, which may then rearrange the tile as no layout would allow. */
static const Object *unplace_tile(Front *front, const Call *call)
{
    const Object *tensor = tensor_argument(front, call, 0);
    const Type *type = type_with_scheme(front->context, tensor->value->type, NULL);
    if (type == tensor->value->type)
        return tensor;
    return tensor_typed(front, declare(front, tensor->value, type, (Declaration){0}, 0, NULL),
                        tensor->element);
}

const Builtin tile_builtins[] = {
    {"unplace", "value", unplace_tile},
    {"place", "value, layout", place_tile, PLACE_NEW},
    {"set_auto_layout", "value, layout", place_tile, PLACE_AUTO},
    {"convert_layout", "value, layout", place_tile, PLACE_CONVERTED},
    {0},
};
