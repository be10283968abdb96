/* Says what became of each line, by reading the finished kernels: the thread ops show what is done, and the
 * tiles before them why it is not done better. */
#include "base/bits.h"
#include "base/remarks.h"
#include "gpu/gpu.h"
#include "gpu/placement/coalesce.h"

#include <inttypes.h>
#include <string.h>

enum { WIDEST_ACCESS_BYTES = 16 };

typedef struct Explainer {
    Context *context;
    FactTable *facts;
} Explainer;

static int total_bytes(int count, Value *const *values)
{
    int bytes = 0;
    for (int i = 0; i < count; i++)
        bytes += dtype_bytes(values[i]->type->dtype);
    return bytes;
}

/* Whether the access is in the first arm of a branch that was made for it. */
static bool is_on_masks_edge(const Op *op)
{
    const Op *branch = op->parent->parent;
    return branch != NULL && branch->opcode == OP_IF && branch->blocks[0] == op->parent &&
           op->attributes.access.space == SPACE_GLOBAL &&
           memcmp(&branch->span, &op->span, sizeof op->span) == 0;
}

static void explain_instruction(Op *op, void *context)
{
    static const char *const fixed[OP_COUNT] = {
        [OP_TENSOR_LOAD] = "loaded into shared memory by TMA",
        [OP_TENSOR_STORE] = "stored from shared memory by TMA",
        [OP_WGMMA] = "multiplied on the tensor cores, by wgmma",
        [OP_MMA] = "multiplied on the tensor cores, by mma.sync",
        [OP_SHUFFLE] = "lanes exchange values by shuffles",
        [OP_WARP_REDUCE] = "a warp reduces in one instruction",
        [OP_BARRIER] = "all warps wait at a barrier",
    };
    AccessAttributes access = op->attributes.access;
    bool is_access = op->opcode == OP_READ || op->opcode == OP_WRITE || op->opcode == OP_UPDATE;
    if (fixed[op->opcode] != NULL)
        remark(context, op->span, "%s", fixed[op->opcode]);
    else if (op->opcode == OP_COPY)
        remark(context, op->span, "copied to shared memory by cp.async, %d bytes at a time", access.bytes);
    else if (is_access && is_on_masks_edge(op))
        remark(context, op->span, "a thread in which the mask ends moves single elements");
    else if (is_access && access.space == SPACE_GLOBAL && op->opcode == OP_READ)
        remark(context, op->span, "each thread loads %d bytes at a time",
               total_bytes(op->result_count, op->results));
    else if (is_access && access.space == SPACE_GLOBAL)
        remark(context, op->span, "each thread %s %d bytes at a time",
               op->opcode == OP_WRITE ? "stores" : "updates",
               total_bytes(op->operand_count - 2, op->operands + 2));
    else if (op->opcode == OP_WRITE_MATRIX || (op->opcode == OP_WRITE && access.space == SPACE_SHARED))
        remark(context, op->span, "goes through shared memory");
}

static void explain_width(const Explainer *explainer, const Op *op)
{
    const Value *pointers = op->operands[0];
    int axis = contiguous_axis(explainer->facts, pointers),
        size = dtype_bytes(pointers->type->pointee->dtype);
    int wanted = MIN(WIDEST_ACCESS_BYTES / size, pointers->type->shape[axis]);
    AxisFacts along = facts_of(explainer->facts, pointers)->axes[axis];
    const char *cause =
        along.adjacency < wanted ? "its addresses are not known to be adjacent"
        : along.divisibility < (int64_t)wanted * size
            ? string_printf(explainer->context,
                            "its rows are only known to start at multiples of %" PRId64 " bytes",
                            along.divisibility)
        : along.contiguity < wanted                         ? "its indices may wrap or start again"
        : proved_width(explainer->facts, op, axis) < wanted ? "its mask may change between neighbours"
                                                            : NULL;
    if (cause != NULL)
        remark(explainer->context, op->span, "an access is no wider because %s", cause);
}

static void note_product(Op *op, void *found)
{
    *(bool *)found |= op->opcode == OP_WARP_DOT || op->opcode == OP_WARPGROUP_DOT;
}

static bool is_in_loop_of_products(const Op *op)
{
    bool found = false;
    if (op->parent->kind == BLOCK_LOOP)
        walk_ops(op->parent, note_product, &found);
    return found;
}

static void explain_tiles(Op *op, void *state)
{
    const Explainer *explainer = state;
    Context *context = explainer->context;
    if (is_global_access(op) && op->operands[0]->type->rank > 0)
        explain_width(explainer, op);
    if (op->opcode == OP_LOAD && op->results[0]->type->rank > 1 && is_in_loop_of_products(op))
        remark(context, op->span, "not pipelined: each turn of the loop waits for this load");
    if ((op->opcode == OP_TENSOR_LOAD || op->opcode == OP_COPY_TO_BUFFER) && op->parent->kind == BLOCK_LOOP)
        remark(context, op->span, "pipelined: it runs ahead of the products that take it");
    if (op->opcode == OP_SPECIALIZE)
        remark(context, op->span, "the warps split into %d groups, each with its own work", op->block_count);
    if (op->opcode == OP_CONVERT)
        remark(context, op->span, "a tile of %s changes its layout",
               type_text(context, tile_type(context, op->results[0]->type, op->results[0]->type->rank,
                                            op->results[0]->type->shape)));
    if (op->opcode == OP_DOT)
        remark(context, op->span,
               "multiplied without tensor cores, which lack this shape, dtype or precision");
}

void gpu_explain(const Plan *plan)
{
    Context *context = plan->host.context;
    for (int i = 0; i < plan->launches.count; i++) {
        const Launch *launch = plan->launches.items[i];
        ThreadBlock block = launch->kernel->block;
        remark(context, NO_SPAN, "launch of %s: %d threads and %d bytes of shared memory for each block",
               launch->kernel->name, block.threads[0] * block.threads[1] * block.threads[2],
               block.shared_bytes);
        walk_ops(launch->kernel->body, explain_instruction, context);
        if (launch->with_layouts != NULL)
            walk_ops(launch->with_layouts->body, explain_tiles,
                     &(Explainer){context, find_facts(launch->with_layouts)});
    }
    if (plan->guard != NULL)
        remark(context, NO_SPAN,
               "each launch tests that its indices suit this code, and takes another variant if not");
}
