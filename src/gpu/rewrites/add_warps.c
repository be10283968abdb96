/* Gives a program more warps than it asked for, where its tiles would otherwise take nearly all of each thread's
 * registers, or more. Such a block spills, or has a multiprocessor to itself with too few warps to hide one
 * another's waiting. */
#include "base/bits.h"
#include "gpu/passes.h"
#include "gpu/products/operands.h"
#include "ir/hardware.h"

#include <string.h>

/* A thread whose products hold more is crowded, unless a second block will run beside its own. */
enum { MOST_HELD = 168, MOST_WARPS_WITH_PRODUCTS = 8 };

/* The same, if its warps also do the fetching. */
enum { MOST_HELD_WHILE_FETCHING = 120 };

/* Without products: the most elements of one tile that a thread should have. */
enum { MOST_ELEMENTS = 64, MOST_WARPS = 16 };

typedef struct Survey {
    const Function *function;
    GpuTarget target;
    int64_t largest_load;
    int held; /* the most that a loop's products take of a thread's registers */
    bool has_product;
    bool is_fixed; /* the program could tell, or would lose */
    bool has_while, watches_memory;
} Survey;

static void survey_product(Survey *survey, const Op *dot)
{
    const Function *function = survey->function;
    survey->has_product = true;
    if (unit_of(function, survey->target, dot) != UNIT_WARPGROUP)
        return;
    const Op *loop = dot->parent->parent;
    if (loop != NULL && is_loop(loop))
        survey->held = MAX(survey->held, registers_held(function, loop));
    /* A product passes in registers to the next only if each warp has whole rows. */
    survey->is_fixed |= is_chained(function->context, dot) &&
                        dot->results[0]->type->shape[0] < MOST_WARPS_WITH_PRODUCTS * WARP_ROWS;
}

static void survey_op(Op *op, void *state)
{
    Survey *survey = state;
    survey->is_fixed |= op->opcode == OP_VOLATILE_ASSEMBLY ||
                        (op->opcode == OP_ASSEMBLY && strstr(op->attributes.assembly.text, "id") != NULL);
    survey->has_while |= op->opcode == OP_REPEAT;
    survey->watches_memory |= op->opcode == OP_ATOMIC || op->opcode == OP_COMPARE_AND_SWAP ||
                              (op->opcode == OP_LOAD && op->attributes.memory.is_volatile);
    if (op->opcode == OP_LOAD || op->opcode == OP_BLOCK_LOAD)
        survey->largest_load = MAX(survey->largest_load, element_count(op->results[0]->type));
    if (op->opcode == OP_DOT)
        survey_product(survey, op);
}

/* Programs that wait for one another count on how many fit on the GPU at once, so they stay as they are. */
void add_warps(Function *function, GpuTarget target, bool fetches, Plan *plan, const Launch *launch)
{
    Survey survey = {function, target};
    walk_ops(function->body, survey_op, &survey);
    if (survey.is_fixed || (survey.has_while && survey.watches_memory) || function->level != LEVEL_TILES ||
        function->options.max_registers != 0)
        return;
    bool is_crowded =
        survey.held > (fetches ? MOST_HELD_WHILE_FETCHING : MOST_HELD) &&
        (blocks_that_fit(function, target, MOST_STAGES, 0) == 1 || has_few_programs(plan, launch, 1));
    int64_t wanted = survey.has_product ? (is_crowded ? MOST_WARPS_WITH_PRODUCTS : 0)
                                        : MIN(survey.largest_load / (WARP_SIZE * MOST_ELEMENTS), MOST_WARPS);
    if (wanted <= function->options.warp_count)
        return;
    function->options.warp_count = (int)wanted;
    /* Left to itself, an assembler that cannot avoid spilling falls back on 32 registers. */
    if (!survey.has_product && wanted == MOST_WARPS)
        function->options.max_registers = REGISTER_FILE / (MOST_WARPS * WARP_SIZE);
}
