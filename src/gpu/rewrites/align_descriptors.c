/* A descriptor's rows start on 16 bytes, but may end anywhere. They nearly always end on 16 bytes too, which
 * spares a thread the test for the edge, and lets TMA store them. The guard sees to that where it can. */
#include "gpu/passes.h"

#include "ir/rewriter.h"
#include "ir/thread.h"
#include "layout/shared.h"
#include "opt/facts.h"

typedef struct Aligner {
    FactTable *facts;
    Plan *plan;
    const Launch *launch;
} Aligner;

static bool is_descriptor_access(const Op *op)
{
    return (op->opcode == OP_BLOCK_LOAD || op->opcode == OP_BLOCK_STORE) &&
           op->attributes.memory.from_descriptor;
}

/* Rounding down changes nothing where the guard holds, and tells the facts. */
static Value *aligned_if_guarded(Rewriter *rewriter, const Value *old, int unit)
{
    Aligner *aligner = rewriter->state;
    Builder *host = &aligner->plan->host;
    Value *number = rewritten(rewriter, old);
    if (facts_of(aligner->facts, old)->divisibility >= unit || !is_known_at_launch(old))
        return number;
    Value *rest =
        build_with_integer(host, OP_AND, plan_import(aligner->plan, aligner->launch, old), unit - 1);
    return plan_decide(aligner->plan, build_with_integer(host, OP_EQ, rest, 0))
               ? build_with_integer(&rewriter->builder, OP_AND, number, -unit)
               : number;
}

static bool align_access(Rewriter *rewriter, const Op *op)
{
    if (!is_descriptor_access(op))
        return false;
    Op renamed = *op;
    renamed.operands = rewritten_operands(rewriter, op);
    BlockAccess old = block_access_of(op), access = block_access_of(&renamed);
    int last = access.rank - 1, unit = VECTOR_BYTES / dtype_bytes(access.value->type->dtype);
    access.extents[last] = aligned_if_guarded(rewriter, old.extents[last], unit);
    access.offsets[last] = aligned_if_guarded(rewriter, old.offsets[last], unit);
    const Type *type = op->opcode == OP_BLOCK_LOAD ? op->results[0]->type : NULL;
    const Op *aligned =
        build_block_access(&rewriter->builder, op->opcode, type, &access, op->attributes.memory);
    if (type != NULL)
        rewrite_as(rewriter, op->results[0], aligned->results[0]);
    return true;
}

static void note_descriptor(Op *op, void *found)
{
    *(bool *)found |= is_descriptor_access(op);
}

void align_descriptors(Plan *plan, Launch *launch)
{
    const Function *function = launch->kernel;
    bool has_descriptor = false;
    walk_ops(function->body, note_descriptor, &has_descriptor);
    if (has_descriptor)
        launch->kernel =
            rewrite_function(function, align_access, &(Aligner){find_facts(function), plan, launch});
}
