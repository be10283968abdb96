/* Reads and writes shared memory with ldmatrix and stmatrix, where a layout suits them.
 *
 * They move up to four matrices of 8 rows by 16 bytes. Four neighbouring lanes share a row, a word each; or,
 * transposing, the eight groups of four lanes share it, a half each. That is how the tensor cores hold their
 * operands and sums, and one such instruction does the work of four to eight plain ones. */
#include "base/bits.h"
#include "gpu/expand/expand.h"
#include "ir/hardware.h"
#include "layout/shared.h"

typedef struct MatrixPlan {
    bool transposed;
    Bases word;     /* the positions of the elements of a word, */
    Bases matrices; /* and of the matrices of an instruction */
    Layout
        rows; /* of the first element of the row that a thread names, with a register for each instruction */
} MatrixPlan;

static bool keeps_rows_whole(const Layout *shared, int bytes)
{
    for (int i = 0; i < LAYOUT_MAX_PADDINGS; i++)
        if ((shared->paddings[i].interval | shared->paddings[i].amount) * bytes % VECTOR_BYTES != 0)
            return false;
    return true;
}

static bool take_register(Bases *registers, const Bases *offsets, uint32_t offset, Bases *taken)
{
    Bases mapped = bases_compose(offsets, registers);
    int index = bases_find(&mapped, offset);
    if (index >= 0)
        bases_push(taken, bases_remove(registers, index));
    return index >= 0;
}

/* Takes the register at that position, or else any. */
static void take_nearest(Bases *registers, uint32_t position, Bases *taken)
{
    if (registers->count > 0)
        bases_push(taken, bases_remove(registers, MAX(bases_find(registers, position), 0)));
}

/* Any order is right, but only mma.sync's own spares a move for each word: for A the next 8 rows and then the
 * rest of K, and for B, whose K is not its last axis, the rest of K first. */
static Bases take_matrices(Bases *registers, const Bases *lanes)
{
    uint32_t further_along_k = lanes->of[1] << 1, further_across = lanes->of[LANE_BITS - 1] << 1;
    bool is_a = lanes->of[0] < lanes->of[2];
    Bases matrices = {0};
    take_nearest(registers, is_a ? further_across : further_along_k, &matrices);
    take_nearest(registers, is_a ? further_along_k : further_along_k << 1, &matrices);
    return matrices;
}

static bool plan_matrices(SharedView view, const Layout *layout, MatrixPlan *plan)
{
    int bytes = dtype_bytes(view.element->dtype);
    if (bytes > 4 || view.element->dtype == DTYPE_BOOL || view.origin != NULL ||
        !keeps_rows_whole(view.layout, bytes))
        return false;
    const Bases *offsets = &view.layout->offsets, *lanes = &layout->lanes;
    Bases lane_offsets = bases_compose(offsets, lanes), registers = layout->registers;
    uint32_t per_word = 4 / (uint32_t)bytes;
    *plan = (MatrixPlan){.transposed = bytes == 2 && lane_offsets.of[2] == 1 && lane_offsets.of[3] == 2 &&
                                       lane_offsets.of[4] == 4};
    if (plan->transposed && registers.count > 0) {
        take_nearest(&registers, lanes->of[0] >> 1, &plan->word);
        plan->rows.lanes = (Bases){3, {plan->word.of[0], lanes->of[0], lanes->of[1]}};
    } else if (lane_offsets.of[0] == per_word && lane_offsets.of[1] == 2 * per_word) {
        for (uint32_t offset = 1; offset < per_word; offset *= 2)
            if (!take_register(&registers, offsets, offset, &plan->word))
                return false;
        plan->rows.lanes = (Bases){3, {lanes->of[2], lanes->of[3], lanes->of[4]}};
    } else {
        return false;
    }
    plan->matrices = take_matrices(&registers, lanes);
    plan->rows.registers = registers;
    plan->rows.lanes = bases_concat(&plan->rows.lanes, &plan->matrices);
    bases_push_zeros(&plan->rows.lanes, 1 << (LANE_BITS - plan->rows.lanes.count));
    plan->rows.warps = layout->warps;

    Layout starts = layout_offsets(&plan->rows, view.layout);
    uint32_t touched =
        bases_support(&starts.registers) | bases_support(&starts.lanes) | bases_support(&starts.warps);
    return ((touched | layout_toggled_bits(offsets)) & (4 * per_word - 1)) == 0 &&
           (plan->transposed || plan->matrices.count > 0);
}

static void move_matrices(Expansion *expansion, SharedView view, const MatrixPlan *plan, Fragment fragment,
                          bool writes)
{
    Builder *builder = expansion->builder;
    const Type *word = scalar_type(expansion->context, DTYPE_U32), *types[] = {word, word, word, word};
    Attributes attributes = {.access = {.space = SPACE_SHARED, .transposed = plan->transposed}};
    SharedAddresses rows = start_shared_addresses(expansion, view, &plan->rows);
    int count = 1 << plan->matrices.count, per_word = 1 << plan->word.count;
    for (uint32_t repeat = 0; repeat >> plan->rows.registers.count == 0; repeat++) {
        uint32_t corner = bases_apply(&plan->rows.registers, repeat);
        Value *operands[5] = {shared_address(&rows, (int)repeat)};
        const Op *read = writes
                             ? NULL
                             : build_op(builder, (OpParts){OP_READ_MATRIX, 1, count, .operands = operands,
                                                           .result_types = types, .attributes = attributes});
        for (int i = 0; i < count; i++) {
            Value *parts[4];
            if (read != NULL)
                build_unpack(builder, read->results[i], view.element, parts);
            for (int j = 0; j < per_word; j++) {
                uint32_t position = corner ^ bases_apply(&plan->matrices, (uint32_t)i) ^
                                    bases_apply(&plan->word, (uint32_t)j);
                Value **held = &fragment.values[register_at(expansion, fragment.layout, position)];
                *(writes ? &parts[j] : held) = writes ? *held : parts[j];
            }
            operands[1 + i] = writes ? build_pack(builder, per_word, parts) : NULL;
        }
        if (writes)
            build_effect(builder, OP_WRITE_MATRIX, 1 + count, operands, attributes);
    }
}

bool read_as_matrices(Expansion *expansion, SharedView view, Fragment fragment)
{
    MatrixPlan plan;
    if (!plan_matrices(view, fragment.layout, &plan))
        return false;
    move_matrices(expansion, view, &plan, fragment, false);
    return true;
}

bool write_as_matrices(Expansion *expansion, SharedView view, Fragment fragment)
{
    MatrixPlan plan;
    if (expansion->target.architecture < HOPPER || layout_copy_bits(fragment.layout) != 0 ||
        !plan_matrices(view, fragment.layout, &plan))
        return false;
    move_matrices(expansion, view, &plan, fragment, true);
    return true;
}
