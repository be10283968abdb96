#include "gpu/placement/coalesce.h"

#include "base/bits.h"
#include "layout/shared.h"

/* Memory moves in sectors. A warp that moves a word in each lane already fills a cache line. */
enum { SECTOR_BYTES = 32, WORD_BYTES = 4 };

/* The wide accesses along one axis of tiles of one shape. Only those in the deepest loops count. */
typedef struct AxisSurvey {
    int depth;
    int width;                         /* the most elements that any of them can move at once */
    int narrowest_bytes, widest_bytes; /* of their elements */
} AxisSurvey;

typedef struct ShapeSurvey {
    AxisSurvey axes[MAX_RANK];
    uint32_t reduced, scanned; /* the position bits that some reduction, or some scan, runs along */
} ShapeSurvey;

struct Coalescer {
    const Function *function;
    FactTable *facts;
    Map shapes;
    uint32_t loaded_sizes; /* the element count of each load, as a bit */
};

bool is_global_access(const Op *op)
{
    return op->opcode == OP_LOAD || op->opcode == OP_STORE || op->opcode == OP_ATOMIC ||
           op->opcode == OP_COMPARE_AND_SWAP || op->opcode == OP_COPY_TO_BUFFER;
}

static int last_long_axis(const Type *type)
{
    int axis = type->rank - 1;
    while (axis > 0 && type->shape[axis] == 1)
        axis--;
    return axis;
}

int contiguous_axis(FactTable *facts, const Value *pointers)
{
    const AxisFacts *axes = facts_of(facts, pointers)->axes;
    int best = last_long_axis(pointers->type);
    for (int axis = best - 1; axis >= 0; axis--)
        if (axes[axis].adjacency > axes[best].adjacency)
            best = axis;
    return best;
}

int atomic_width(const Op *op)
{
    DType dtype = op->operands[2]->type->dtype;
    bool has_vectors = op->opcode == OP_ATOMIC && op->attributes.memory.atomic == ATOMIC_ADD &&
                       (dtype == DTYPE_F16 || dtype == DTYPE_BF16 || dtype == DTYPE_F32);
    return has_vectors ? VECTOR_BYTES / dtype_bytes(dtype) : 1;
}

static int element_bytes(const Op *access)
{
    return dtype_bytes(access->operands[0]->type->pointee->dtype);
}

int proved_width(FactTable *facts, const Op *access, int axis)
{
    bool may_stop_short = access->opcode != OP_ATOMIC && access->opcode != OP_COMPARE_AND_SWAP &&
                          !access->attributes.memory.is_volatile;
    return (may_stop_short ? ragged_width : access_width)(facts, access->operands[0], access->operands[1],
                                                          axis);
}

static int widest_access(Coalescer *coalescer, const Op *access, int axis)
{
    bool is_atomic = access->opcode == OP_ATOMIC || access->opcode == OP_COMPARE_AND_SWAP;
    int limit = is_atomic ? atomic_width(access) : VECTOR_BYTES / element_bytes(access);
    return MIN(limit, proved_width(coalescer->facts, access, axis));
}

/* ---- The survey ---- */

static ShapeSurvey *survey_of(Coalescer *coalescer, const Type *type)
{
    Context *context = coalescer->function->context;
    void **slot =
        map_slot(context, &coalescer->shapes, type->shape, (size_t)type->rank * sizeof *type->shape);
    if (*slot == NULL)
        *slot = NEW(context, ShapeSurvey);
    return *slot;
}

static int loop_depth(const Block *block)
{
    return block->parent == NULL ? 0 : (block->kind == BLOCK_LOOP) + loop_depth(block->parent->parent);
}

static void survey_op(Op *op, void *state)
{
    Coalescer *coalescer = state;
    if (op->opcode == OP_REDUCE || op->opcode == OP_SCAN) {
        ShapeSurvey *shape = survey_of(coalescer, op->operands[0]->type);
        *(op->opcode == OP_SCAN ? &shape->scanned : &shape->reduced) |=
            type_axis_mask(op->operands[0]->type, op->attributes.axis);
    }
    if (!is_global_access(op) || op->opcode == OP_COPY_TO_BUFFER || op->operands[0]->type->rank == 0)
        return;
    if (op->opcode == OP_LOAD)
        coalescer->loaded_sizes |= (uint32_t)element_count(op->operands[0]->type);
    int axis = contiguous_axis(coalescer->facts, op->operands[0]);
    int width = widest_access(coalescer, op, axis), bytes = element_bytes(op), depth = loop_depth(op->parent);
    AxisSurvey *survey = &survey_of(coalescer, op->operands[0]->type)->axes[axis];
    if (width == 1 || depth < survey->depth)
        return;
    if (survey->width == 0 || depth > survey->depth)
        *survey = (AxisSurvey){depth, width, bytes, bytes};
    survey->width = MAX(survey->width, width);
    survey->narrowest_bytes = MIN(survey->narrowest_bytes, bytes);
    survey->widest_bytes = MAX(survey->widest_bytes, bytes);
}

Coalescer *survey_accesses(const Function *function)
{
    Coalescer *coalescer = NEW(function->context, Coalescer);
    *coalescer = (Coalescer){function, find_facts(function)};
    walk_ops(function->body, survey_op, coalescer);
    return coalescer;
}

/* How many neighbours a thread should hold. More than one access of the widest elements would leave gaps
 * between the lanes; that is accepted only to give the narrowest a whole word. */
static int common_run(Coalescer *coalescer, const Type *type, int axis)
{
    AxisSurvey survey = survey_of(coalescer, type)->axes[axis];
    if (survey.width == 0)
        return 1;
    return MIN(survey.width, MAX(VECTOR_BYTES / survey.widest_bytes, WORD_BYTES / survey.narrowest_bytes));
}

/* ---- Layouts ---- */

/* Moves to `index`, in their order, the free positions that have no bit of `avoided`, until it has
 * `count`. */
static void take_positions(Bases *free, Bases *index, int count, uint32_t avoided)
{
    for (int i = 0; i < free->count && index->count < count;) {
        if (free->of[i] & avoided)
            i++;
        else
            bases_push(index, bases_remove(free, i));
    }
}

/* Deals out what registers have not taken: to lanes first, then to warps. Warps keep off the combined axes
 * where they can, which spares those reductions a trip through shared memory. */
static const Layout *deal_positions(Coalescer *coalescer, const Type *type, Layout layout, Bases free,
                                    int warp_count)
{
    const ShapeSurvey *survey = survey_of(coalescer, type);
    int warp_bits = log2_of((uint64_t)warp_count);
    take_positions(&free, &layout.lanes, LANE_BITS, 0);
    take_positions(&free, &layout.warps, warp_bits, survey->reduced | survey->scanned);
    take_positions(&free, &layout.warps, warp_bits, 0);
    layout.lanes.count = LANE_BITS;
    layout.warps.count = warp_bits;
    layout.registers = bases_concat(&layout.registers, &free);
    return layout_intern(coalescer->function->context, layout);
}

static int elements_per_thread(const Type *type, int warp_count)
{
    return (int)MAX(1, element_count(type) / (warp_count * WARP_SIZE));
}

/* The position bits of the rows that each thread would best hold together: a scan down the columns is
 * quickest in registers, and what is loaded for each row, such as a scale or an index, then comes in one
 * access. Short rows may share a cache line with the next, and are left to the lanes. */
static uint32_t neighbouring_rows(Coalescer *coalescer, const Type *type, int axis)
{
    enum { LONG_ROW = 64, FEW_ROWS = 4 };
    uint32_t rows = ((uint32_t)element_count(type) - 1) & ~type_axis_mask(type, axis);
    uint32_t scanned = survey_of(coalescer, type)->scanned & rows;
    if (type->shape[axis] < LONG_ROW)
        return 0;
    if (scanned != 0)
        return scanned;
    bool loads_for_each_row = coalescer->loaded_sizes & (uint32_t)(element_count(type) / type->shape[axis]);
    return loads_for_each_row ? bits_deposit(FEW_ROWS - 1, rows) : 0;
}

static const Layout *layout_along(Coalescer *coalescer, const Type *type, int axis, int run, int warp_count)
{
    uint32_t along = type_axis_mask(type, axis);
    Bases first = bases_of_bits(along), others = bases_of_bits(((uint32_t)element_count(type) - 1) & ~along);
    Bases free = bases_concat(&first, &others);
    int own_bits = log2_of((uint64_t)elements_per_thread(type, warp_count));
    Layout layout = {0};
    take_positions(&free, &layout.registers, MIN(log2_of((uint64_t)run), own_bits), ~along);
    take_positions(&free, &layout.registers, own_bits, ~neighbouring_rows(coalescer, type, axis));
    return deal_positions(coalescer, type, layout, free, warp_count);
}

const Layout *default_layout(Coalescer *coalescer, const Type *type, int warp_count)
{
    int axis = last_long_axis(type);
    int run = common_run(coalescer, type, axis);
    return layout_along(coalescer, type, axis, MIN(run, elements_per_thread(type, warp_count)), warp_count);
}

/* The cache joins the pieces of a sector that several loads ask for, so a load can follow the others'
 * lead. */
const Layout *coalesced_layout(Coalescer *coalescer, const Op *access)
{
    const Type *type = access->operands[0]->type;
    int axis = contiguous_axis(coalescer->facts, access->operands[0]);
    int run = access->opcode == OP_LOAD ? common_run(coalescer, type, axis)
                                        : widest_access(coalescer, access, axis);
    int warp_count = warps_in_block(coalescer->function, access->parent),
        share = elements_per_thread(type, warp_count);
    /* Less than a word cannot be copied asynchronously, so a small tile goes to fewer threads. */
    if (access->opcode == OP_COPY_TO_BUFFER)
        share = MAX(share, WORD_BYTES / element_bytes(access));
    return layout_along(coalescer, type, axis, MIN(run, share), warp_count);
}

const Layout *product_layout(Coalescer *coalescer, const Type *type, int warp_count)
{
    enum { SIDE_BITS = 2 };
    uint32_t rows = type_axis_mask(type, type->rank - 2), columns = type_axis_mask(type, type->rank - 1);
    int own_bits = log2_of((uint64_t)elements_per_thread(type, warp_count));
    Bases free = bases_of_bits((uint32_t)element_count(type) - 1);
    Layout layout = {0};
    take_positions(&free, &layout.registers, MIN(SIDE_BITS, (own_bits + 1) / 2), ~columns);
    take_positions(&free, &layout.registers, MIN(own_bits, layout.registers.count + SIDE_BITS), ~rows);
    take_positions(&free, &layout.lanes, LANE_BITS - SIDE_BITS, ~columns);
    take_positions(&free, &layout.lanes, LANE_BITS, ~rows);
    take_positions(&free, &layout.warps, MIN(1, log2_of((uint64_t)warp_count)), ~rows);
    return deal_positions(coalescer, type, layout, free, warp_count);
}

/* ---- Judging a layout ---- */

bool is_scattered(Coalescer *coalescer, const Op *access)
{
    const Value *pointers = access->operands[0];
    return facts_of(coalescer->facts, pointers)
               ->axes[contiguous_axis(coalescer->facts, pointers)]
               .adjacency == 1;
}

/* The bytes that one lane moves at once, and those that lie side by side across the warp. */
typedef struct Footing {
    int vector, segment;
} Footing;

static Footing footing_of(Coalescer *coalescer, const Op *access, const Layout *layout)
{
    int axis = contiguous_axis(coalescer->facts, access->operands[0]),
        width = widest_access(coalescer, access, axis);
    uint32_t along = type_axis_mask(access->operands[0]->type, axis), step = along & -along;
    int vector = 1;
    while (vector < width && bases_find(&layout->registers, step * (uint32_t)vector & along) >= 0)
        vector *= 2;
    int segment = vector;
    while (step * (uint32_t)segment & along && bases_find(&layout->lanes, step * (uint32_t)segment) >= 0)
        segment *= 2;
    return (Footing){vector * element_bytes(access), segment * element_bytes(access)};
}

bool suits_access(Coalescer *coalescer, const Op *access, const Layout *layout)
{
    const Layout *best = coalesced_layout(coalescer, access);
    if (layout->registers.count > best->registers.count + 2)
        return false;
    if (best->registers.count == 0)
        return true;
    Footing own = footing_of(coalescer, access, layout), ideal = footing_of(coalescer, access, best);
    return own.segment >= MIN(ideal.segment, SECTOR_BYTES) && own.vector >= MIN(ideal.vector, WORD_BYTES);
}
