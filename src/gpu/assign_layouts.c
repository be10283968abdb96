/* Gives every tile a layout.
 *
 * Forwards, layouts spread from their anchors: loads, products, and tiles that came with one. A tile that
 * they reach has a *home*, the one layout in which it is computed. The rest (indices, masks, broadcasts,
 * small loads) have none. Backwards, each op says in which layouts it *wants* its operands. Then a tile with
 * a home is converted to each other layout that is wanted, and a tile with none is computed afresh in each:
 *
 *     rows = arange(64)                    no home: made twice, once for each access
 *     x = load(a + rows[:, None] * n ...)  at home along its rows
 *     store(b + rows[None, :] ..., x.T)    wants x along its columns: the only conversion */
#include "gpu/coalesce.h"
#include "gpu/expand.h"
#include "gpu/passes.h"

#include "base/bits.h"
#include "ir/rewriter.h"

/* Where two homes meet, the stronger wins. */
typedef enum Strength { HOMELESS, BY_DEFAULT, BY_ACCESS, BY_PRODUCT, PINNED } Strength;

typedef struct Home {
    const Layout *layout;
    Strength strength;
} Home;

/* Where a tile ends up, through element-wise ops and changes of shape. */
typedef enum Fate { FATE_STRETCHED = 1, FATE_WRITTEN = 2, FATE_OTHER = 4 } Fate;

typedef struct Version {
    const Layout *layout;
    Value *value; /* in the new function */
} Version;

typedef struct Tile {
    Home home;
    unsigned fates;
    LIST(Version) wanted;
} Tile;

typedef struct Assignment {
    Context *context;
    const Function *function;
    Coalescer *coalescer;
    Tile *tiles;   /* by id */
    bool changed;  /* the home of a loop's value */
    bool is_final; /* on the way back: whatever has no home, and needs one, gets it now */
    Rewriter rewriter;
} Assignment;

enum { MAX_SWEEPS = 6 };

static bool is_tile(const Value *value)
{
    return value->type->kind == TYPE_TILE && value->type->rank > 0;
}

static Tile *tile_of(const Assignment *assignment, const Value *value)
{
    return &assignment->tiles[value->id];
}

static Home home_of(const Assignment *assignment, const Value *value)
{
    return tile_of(assignment, value)->home;
}

static const Layout *interned(const Assignment *assignment, Layout layout)
{
    return layout_intern(assignment->context, layout);
}

static int warps_of(const Assignment *assignment, const Value *value)
{
    return warps_in_block(assignment->function, value_block(value));
}

static Home default_home(const Assignment *assignment, const Value *value)
{
    return (Home){default_layout(assignment->coalescer, value->type, warps_of(assignment, value)),
                  BY_DEFAULT};
}

static Home or_default(const Assignment *assignment, Home home, const Value *value)
{
    return home.layout != NULL ? home : default_home(assignment, value);
}

/* Of equals, the one with fewer copies; then the first. */
static Home stronger(Home first, Home second)
{
    if (first.strength != second.strength || first.layout == NULL)
        return second.strength > first.strength ? second : first;
    return second.layout->registers.count < first.layout->registers.count ? second : first;
}

static Home strongest_operand(const Assignment *assignment, const Op *op)
{
    Home home = {0};
    for (int i = 0; i < op->operand_count; i++)
        home = stronger(home, home_of(assignment, op->operands[i]));
    return home;
}

static bool is_loop(const Op *op)
{
    return op->opcode == OP_FOR || op->opcode == OP_REPEAT;
}

static bool keeps_positions(const Op *op)
{
    return op_has_trait(op, TRAIT_ELEMENTWISE) || op->opcode == OP_RESHAPE || op->opcode == OP_CONVERT;
}

/* ---- Fates ---- */

static unsigned fate_of_operand(const Assignment *assignment, const Op *op)
{
    if (keeps_positions(op) || op->opcode == OP_PERMUTE)
        return tile_of(assignment, op->results[0])->fates;
    if (op->opcode == OP_BROADCAST)
        return FATE_STRETCHED;
    return op->opcode == OP_STORE || op->opcode == OP_ATOMIC ? FATE_WRITTEN : FATE_OTHER;
}

static void find_fates(Assignment *assignment, const Block *block)
{
    FOR_EACH_OP_BACKWARDS (op, block) {
        for (int i = 0; i < op->block_count; i++)
            find_fates(assignment, op->blocks[i]);
        for (int i = 0; i < op->operand_count; i++)
            tile_of(assignment, op->operands[i])->fates |= fate_of_operand(assignment, op);
    }
}

/* ---- Forwards: homes ---- */

/* A load that is small, or only ever stretched, is cheaper to repeat than to convert. */
static Home home_of_load(const Assignment *assignment, const Op *op)
{
    const Value *result = op->results[0];
    Home given = strongest_operand(assignment, op);
    bool is_cheap = element_count(result->type) < warps_of(assignment, result) * WARP_SIZE ||
                    tile_of(assignment, result)->fates == FATE_STRETCHED;
    if (is_cheap && !op->attributes.memory.is_volatile)
        return given;
    if (given.layout != NULL && is_scattered(assignment->coalescer, op) &&
        layout_copy_bits(given.layout) == 0)
        return given;
    return (Home){coalesced_layout(assignment->coalescer, op), BY_ACCESS};
}

/* For an op that takes tiles to memory. */
static const Layout *layout_of_write(const Assignment *assignment, const Op *op)
{
    if (op->operands[0]->type->layout != NULL)
        return op->operands[0]->type->layout;
    Home home = home_of(assignment, op->operands[2]);
    home = home.layout != NULL ? home : strongest_operand(assignment, op);
    if (op->opcode != OP_COPY_TO_BUFFER && home.layout != NULL &&
        suits_access(assignment->coalescer, op, home.layout))
        return home.layout;
    return coalesced_layout(assignment->coalescer, op);
}

/* For the operands of a reduction or scan, which need a plain layout. */
static Home home_to_combine(const Assignment *assignment, const Op *op)
{
    Home home = strongest_operand(assignment, op);
    return home.layout != NULL && layout_is_plain(home.layout) ? home
                                                               : default_home(assignment, op->operands[0]);
}

/* Results that are only written out need no copies, so the threads that would hold those share the work. */
static Home home_of_reduction(const Assignment *assignment, const Op *op)
{
    Home home = home_to_combine(assignment, op);
    const Layout *source = home.layout;
    uint32_t axis = type_axis_mask(op->operands[0]->type, op->attributes.axis);
    Layout layout = *interned(assignment, layout_drop_bits(source, axis));
    bool only_written = true;
    for (int i = 0; i < op->result_count; i++)
        only_written &= (tile_of(assignment, op->results[i])->fates & ~(unsigned)FATE_WRITTEN) == 0;
    for (int i = 0; only_written && i < LANE_BITS + layout.warps.count && layout.registers.count > 0; i++) {
        bool is_lane = i < LANE_BITS;
        if (is_lane ? source->lanes.of[i] & axis : source->warps.of[i - LANE_BITS] & axis)
            *(is_lane ? &layout.lanes.of[i] : &layout.warps.of[i - LANE_BITS]) =
                bases_remove(&layout.registers, 0);
    }
    return (Home){interned(assignment, layout), home.strength};
}

static Home home_of_product(const Assignment *assignment, const Op *op)
{
    const Value *result = op->results[0];
    Home sums = home_of(assignment, op->operands[2]);
    if (sums.strength >= BY_PRODUCT)
        return sums;
    return (Home){product_layout(assignment->coalescer, result->type, warps_of(assignment, result)),
                  BY_PRODUCT};
}

static Home home_after_move(const Assignment *assignment, const Op *op)
{
    Home home = strongest_operand(assignment, op);
    if (home.layout == NULL)
        return op->opcode == OP_SPLIT ? default_home(assignment, op->results[0]) : home;
    Bases permutation = op->opcode == OP_PERMUTE ? permutation_of(op) : (Bases){0};
    home.layout = interned(assignment, op->opcode == OP_PERMUTE ? layout_transform(home.layout, &permutation)
                                       : op->opcode == OP_JOIN  ? layout_insert_bits(home.layout, 1)
                                                                : layout_drop_bits(home.layout, 1));
    return home;
}

/* For the results of an op with no control flow, which have one shape. */
static Home home_of_results(const Assignment *assignment, const Op *op)
{
    const Value *result = op->results[0];
    if (op->opcode == OP_REDUCE)
        return home_of_reduction(assignment, op);
    if (op->opcode == OP_SCAN)
        return home_to_combine(assignment, op);
    if (result->type->layout != NULL)
        return (Home){result->type->layout, PINNED};
    switch (op->opcode) {
    case OP_ARANGE:
    case OP_BROADCAST:
    case OP_READ_BUFFER:
        return (Home){0};
    case OP_PERMUTE:
    case OP_JOIN:
    case OP_SPLIT:
        return home_after_move(assignment, op);
    case OP_LOAD:
        return home_of_load(assignment, op);
    case OP_ATOMIC:
    case OP_COMPARE_AND_SWAP:
        return (Home){layout_of_write(assignment, op), BY_ACCESS};
    case OP_DOT:
        return home_of_product(assignment, op);
    case OP_GATHER:
    case OP_GATHER_BUFFER:
        return or_default(assignment, home_of(assignment, op->operands[1]), result);
    case OP_MAP:
    case OP_ASSEMBLY:
    case OP_VOLATILE_ASSEMBLY:
        return or_default(assignment, strongest_operand(assignment, op), result);
    default:
        return keeps_positions(op) ? strongest_operand(assignment, op) : default_home(assignment, result);
    }
}

static Home pinned_or(const Value *value, Home home)
{
    return value->type->layout != NULL ? (Home){value->type->layout, PINNED} : home;
}

static void find_homes(Assignment *assignment, const Block *block);

/* What a loop's body makes of a value counts for more than what it starts from. */
static void settle_loop(Assignment *assignment, const Op *op)
{
    for (int i = 0; i < op->result_count; i++) {
        if (!is_tile(op->results[i]))
            continue;
        Home next = home_of(assignment, loop_next(op, i));
        Home home = pinned_or(op->results[i], stronger(next, home_of(assignment, loop_initial(op, i))));
        Tile *carried = tile_of(assignment, loop_carried(op, i));
        assignment->changed |= home.layout != carried->home.layout;
        carried->home = tile_of(assignment, op->results[i])->home = home;
    }
}

static void find_homes_of_structure(Assignment *assignment, const Op *op)
{
    if (is_loop(op))
        settle_loop(assignment, op);
    for (int i = 0; i < op->block_count; i++)
        find_homes(assignment, op->blocks[i]);
    if (is_loop(op)) {
        settle_loop(assignment, op);
        return;
    }
    for (int i = 0; i < op->result_count; i++) {
        Home home = home_of(assignment, block_yield(op->blocks[0])->operands[i]);
        if (op->opcode == OP_IF)
            home = stronger(home, home_of(assignment, block_yield(op->blocks[1])->operands[i]));
        if (is_tile(op->results[i]))
            tile_of(assignment, op->results[i])->home = pinned_or(op->results[i], home);
    }
}

static bool is_structure(const Op *op)
{
    return op->block_count > 0 && op->blocks[0]->kind != BLOCK_COMBINER;
}

/* Ops with types of several kinds among their results, such as waits, have their layouts pinned. */
static void find_homes(Assignment *assignment, const Block *block)
{
    FOR_EACH_OP (op, block) {
        if (is_structure(op)) {
            find_homes_of_structure(assignment, op);
            continue;
        }
        bool combines = op->opcode == OP_REDUCE || op->opcode == OP_SCAN;
        for (int i = 0; i < op->result_count; i++) {
            const Value *result = op->results[i];
            if (is_tile(result))
                tile_of(assignment, result)->home = result->type->layout != NULL && !combines
                                                        ? pinned_or(result, (Home){0})
                                                        : home_of_results(assignment, op);
        }
    }
}

/* ---- Backwards: wants ---- */

/* The layout in which an op takes an operand, when its results are in `result` (NULL if they are no tiles).
 */
static const Layout *operand_layout(const Assignment *assignment, const Op *op, int index,
                                    const Layout *result)
{
    const Value *operand = op->operands[index];
    switch (op->opcode) {
    case OP_BROADCAST:
        return interned(assignment,
                        layout_drop_bits(result, stretched_bits(operand->type, op->results[0]->type)));
    case OP_PERMUTE: {
        Bases permutation = permutation_of(op), inverse = bases_invert(&permutation, permutation.count);
        return interned(assignment, layout_transform(result, &inverse));
    }
    case OP_JOIN:
        return interned(assignment, layout_drop_bits(result, 1));
    case OP_SPLIT:
        return result != NULL
                   ? interned(assignment, layout_insert_bits(result, 1))
                   : interned(assignment, layout_whole_in_thread(1, warps_of(assignment, operand)));
    case OP_REDUCE:
    case OP_SCAN:
        return home_to_combine(assignment, op).layout;
    case OP_STORE:
    case OP_COPY_TO_BUFFER:
        return layout_of_write(assignment, op);
    case OP_HISTOGRAM:
    case OP_SCATTER_BUFFER:
        return pinned_or(operand, or_default(assignment, strongest_operand(assignment, op), operand)).layout;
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
    return pinned_or(operand, or_default(assignment, home_of(assignment, operand), operand)).layout;
}

static Version *find_version(const Tile *tile, const Layout *layout)
{
    for (int i = 0; i < tile->wanted.count; i++)
        if (tile->wanted.items[i].layout == layout)
            return &tile->wanted.items[i];
    return NULL;
}

static void want(Assignment *assignment, const Value *value, const Layout *layout)
{
    Tile *tile = tile_of(assignment, value);
    if (is_tile(value) && layout != NULL && find_version(tile, layout) == NULL)
        LIST_PUSH(assignment->context, &tile->wanted, (Version){layout});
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
    return home_of(assignment, op->results[0]).layout == NULL || widens || op->opcode == OP_RESHAPE ||
           op->opcode == OP_PERMUTE;
}

static const Layout *result_layout(const Assignment *assignment, const Op *op)
{
    return op->result_count > 0 ? home_of(assignment, op->results[0]).layout : NULL;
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
    Tile *result = tile_of(assignment, op->results[index]);
    const Tile *wants = tile_of(assignment, user);
    if (!is_tile(user) || result->home.layout != NULL || (wants->wanted.count == 0 && !must))
        return;
    result->home = wants->wanted.count > 0 ? (Home){wants->wanted.items[0].layout, BY_DEFAULT}
                                           : default_home(assignment, user);
    if (is_loop(op))
        tile_of(assignment, loop_carried(op, index))->home = result->home;
}

static void find_wants(Assignment *assignment, const Block *block);

static void find_wants_of_structure(Assignment *assignment, const Op *op)
{
    for (int i = 0; i < op->result_count; i++) {
        if (!is_loop(op) || assignment->is_final)
            adopt_wanted(assignment, op, i, op->results[i], assignment->is_final);
        const Layout *layout = home_of(assignment, op->results[i]).layout;
        for (int k = 0; k < (op->opcode == OP_IF ? 2 : 1); k++)
            want(assignment, block_yield(op->blocks[k])->operands[i + (op->opcode == OP_REPEAT)], layout);
    }
    for (int i = op->block_count - 1; i >= 0; i--)
        find_wants(assignment, op->blocks[i]);
    for (int i = 0; is_loop(op) && i < op->result_count; i++) {
        adopt_wanted(assignment, op, i, loop_carried(op, i), false);
        adopt_wanted(assignment, op, i, op->results[i], false);
        want(assignment, loop_initial(op, i), home_of(assignment, op->results[i]).layout);
    }
}

static void find_wants(Assignment *assignment, const Block *block)
{
    FOR_EACH_OP_BACKWARDS (op, block) {
        if (is_structure(op)) {
            find_wants_of_structure(assignment, op);
        } else if (is_repeated(assignment, op)) {
            const Tile *tile = tile_of(assignment, op->results[0]);
            for (int i = 0; i < tile->wanted.count; i++)
                want_operands(assignment, op, tile->wanted.items[i].layout);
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
    const Version *version = find_version(tile_of(assignment, old), layout);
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
    Tile *tile = tile_of(assignment, old);
    rewrite_as(&assignment->rewriter, old, value);
    for (int i = 0; i < tile->wanted.count; i++)
        tile->wanted.items[i].value =
            build_conversion(&assignment->rewriter.builder, value, tile->wanted.items[i].layout);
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
                           layout != NULL ? layout : home_of(assignment, op->results[i]).layout);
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
        const Type *type = type_in(assignment, argument, home_of(assignment, argument).layout);
        define_at_home(assignment, argument, block_add_argument(builder->function, block, type));
    }
    copy_ops(assignment, old);
    Value **yielded = NEW_ARRAY(assignment->context, Value *, yield->operand_count);
    for (int i = 0, result = op->result_count - yield->operand_count; i < yield->operand_count; i++, result++)
        yielded[i] = version_of(assignment, yield->operands[i],
                                result >= 0 ? home_of(assignment, op->results[result]).layout : NULL);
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
                       is_loop(op) ? home_of(assignment, op->blocks[0]->arguments.items[i]).layout : NULL);
    for (int i = 0; i < op->result_count; i++)
        types[i] = type_in(assignment, op->results[i], home_of(assignment, op->results[i]).layout);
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
            Tile *tile = tile_of(assignment, op->results[0]);
            for (int i = 0; i < tile->wanted.count; i++)
                tile->wanted.items[i].value = copy_in_layout(assignment, op, tile->wanted.items[i].layout)[0];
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
    Assignment assignment = {context, function, survey_accesses(function),
                             NEW_ARRAY(context, Tile, function->value_count)};
    find_fates(&assignment, function->body);
    assignment.changed = true;
    for (int sweep = 0; sweep < MAX_SWEEPS && assignment.changed; sweep++) {
        assignment.changed = false;
        find_homes(&assignment, function->body);
    }

    /* The first walk back only finds homes for what passes through control flow. */
    find_wants(&assignment, function->body);
    for (int id = 0; id < function->value_count; id++)
        assignment.tiles[id].wanted.count = 0;
    assignment.is_final = true;
    find_wants(&assignment, function->body);

    assignment.rewriter = rewriter_start(function, NULL, NULL);
    assignment.rewriter.builder.function->level = LEVEL_LAYOUTS;
    copy_ops(&assignment, function->body);
    return assignment.rewriter.builder.function;
}
