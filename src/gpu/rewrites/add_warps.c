/* Gives a program more warps than it asked for, where its products would otherwise take nearly all of each
 * thread's registers. Such a block spills, or has a multiprocessor to itself with one warpgroup, whose tensor
 * cores then wait for everything else that it does. */
#include "base/bits.h"
#include "gpu/products/operands.h"
#include "ir/hardware.h"

#include <string.h>

/* A thread that holds more leaves no room for a second block, once each has a producer. */
enum { MOST_HELD = 168, MOST_WARPS = 8 };

typedef struct Survey {
    const Function *function;
    GpuTarget target;
    bool is_crowded, is_fixed;
} Survey;

static void survey_op(Op *op, void *state)
{
    Survey *survey = state;
    const Function *function = survey->function;
    survey->is_fixed |= op->opcode == OP_VOLATILE_ASSEMBLY ||
                        (op->opcode == OP_ASSEMBLY && strstr(op->attributes.assembly.text, "id") != NULL);
    if (unit_of(function, survey->target, op) != UNIT_WARPGROUP)
        return;
    const Op *loop = op->parent->parent;
    survey->is_crowded |= loop != NULL && is_loop(loop) && registers_held(function, loop) > MOST_HELD;
    /* A product passes in registers to the next only if each warp has whole rows. */
    survey->is_fixed |=
        is_chained(function->context, op) && op->results[0]->type->shape[0] < MOST_WARPS * WARP_ROWS;
}

void add_warps(Function *function, GpuTarget target)
{
    Survey survey = {function, target};
    walk_ops(function->body, survey_op, &survey);
    if (survey.is_crowded && !survey.is_fixed && function->options.max_registers == 0)
        function->options.warp_count = MAX(function->options.warp_count, MOST_WARPS);
}
