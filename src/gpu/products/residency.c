/* Estimates what a block takes of a multiprocessor. How many blocks fit there decides how many warps each
 * gets, which of them fetch, and how far ahead. */
#include "base/bits.h"
#include "gpu/products/streams.h"
#include "ir/hardware.h"

/* For addresses, counters and passing values. Each of the four schedulers has a quarter of the registers. */
enum { OTHER_REGISTERS = 28, REGISTER_UNIT = 8, SCHEDULERS = 4, RESERVED_BYTES = 1024 };

static int64_t bytes_of(const Value *tile)
{
    return tile->type->kind == TYPE_TILE ? element_count(tile->type) * dtype_bytes(tile->type->dtype) : 0;
}

int registers_held(const Function *function, const Op *loop)
{
    int64_t bytes = 0;
    FOR_EACH_OP (op, loop->blocks[0]) {
        const Op *left = op->opcode == OP_DOT ? op->operands[0]->op : NULL;
        bytes += op->opcode == OP_DOT ? bytes_of(op->results[0]) : 0;
        bytes += left != NULL && left->parent == op->parent && op_has_trait(left, TRAIT_ELEMENTWISE)
                     ? bytes_of(op->operands[0])
                     : 0;
    }
    for (int i = 0; i < loop->result_count; i++)
        if (dtype_is_float(loop->results[i]->type->dtype) && !defined_by(loop_next(loop, i), OP_DOT))
            bytes += bytes_of(loop->results[i]);
    return (int)(bytes / 4 / WARP_SIZE / warps_in_block(function, loop->parent));
}

LoopMemory memory_of(const Op *loop)
{
    LoopMemory memory = {0};
    FOR_EACH_OP (op, loop->blocks[0]) {
        memory.stage_bytes += is_load(op) ? bytes_of(op->results[0]) : 0;
        for (int i = 0; op->opcode == OP_DOT && i < 2; i++)
            if (value_block(viewed_tile(op->operands[i])) != op->parent)
                memory.fixed_bytes += bytes_of(op->operands[i]);
    }
    return memory;
}

typedef struct Demand {
    const Function *function;
    int stage_limit, registers;
    int64_t bytes;
} Demand;

static void note_demand(Op *op, void *state)
{
    Demand *demand = state;
    const Op *loop = op->parent->parent;
    if (op->opcode != OP_DOT || loop == NULL || !is_loop(loop))
        return;
    LoopMemory memory = memory_of(loop);
    int stages = stages_of(demand->function, loop, demand->stage_limit);
    demand->bytes = MAX(demand->bytes, memory.fixed_bytes + stages * memory.stage_bytes);
    demand->registers = MAX(demand->registers, registers_held(demand->function, loop));
}

int blocks_that_fit(const Function *function, GpuTarget target, int stage_limit, int extra_warps)
{
    Demand demand = {function, stage_limit};
    walk_ops(function->body, note_demand, &demand);
    int64_t registers = round_up(demand.registers + OTHER_REGISTERS, REGISTER_UNIT);
    int64_t warps = REGISTER_FILE / SCHEDULERS / (registers * WARP_SIZE) * SCHEDULERS;
    int64_t by_memory = (target.shared_bytes + RESERVED_BYTES) / (demand.bytes + RESERVED_BYTES);
    return (int)MAX(MIN(warps / (function->options.warp_count + extra_warps), by_memory), 1);
}

bool has_few_programs(Plan *plan, const Launch *launch, int each)
{
    Builder *host = &plan->host;
    Value *room = build_with_integer(host, OP_MUL, plan->processor_count, each);
    return plan_decide(plan, build_binary(host, OP_LE, count_programs(plan, launch), room));
}
