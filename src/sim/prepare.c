/* Flattens a thread-level function into instructions, and gives each value a slot.
 *
 * A slot is used again once its value is dead, which keeps a warp's registers in the cache. Branches and
 * loops become jumps, with moves that touch only the active lanes:
 *
 *     if, ..., move, else, ..., move, leave
 *     move, enter, test, ..., move, next, leave */
#include "base/bits.h"
#include "ir/lifetime.h"
#include "sim/machine.h"

static Handler *const handlers[OP_COUNT] = {
    [OP_PROGRAM_ID] = run_program_id,
    [OP_PROGRAM_COUNT] = run_program_count,
    [OP_THREAD_INDEX] = run_thread_index,
    [OP_SPACE_BASE] = run_space_base,
    [OP_PACK] = run_pack,
    [OP_UNPACK] = run_unpack,
    [OP_PAIRED] = run_paired,
    [OP_LOAD] = run_read,
    [OP_READ] = run_read,
    [OP_STORE] = run_write,
    [OP_WRITE] = run_write,
    [OP_ATOMIC] = run_update,
    [OP_UPDATE] = run_update,
    [OP_COMPARE_AND_SWAP] = run_update,
    [OP_SWAP] = run_update,
    [OP_SHUFFLE] = run_shuffle,
    [OP_BALLOT] = run_ballot,
    [OP_WARP_REDUCE] = run_warp_reduce,
    [OP_ELECT] = run_elect,
    [OP_WARP_BARRIER] = run_warp_barrier,
    [OP_BARRIER] = run_barrier,
    [OP_NAMED_BARRIER] = run_barrier,
    [OP_SET_REGISTERS] = run_nothing,
    [OP_ASSUME] = run_nothing,
    [OP_ASSERT] = run_assert,
    [OP_PRINTF] = run_printf,
    [OP_COPY] = run_copy,
    [OP_READ_MATRIX] = run_read_matrix,
    [OP_WRITE_MATRIX] = run_write_matrix,
    [OP_MMA] = run_mma,
    [OP_WGMMA] = run_wgmma,
    [OP_WGMMA_FENCE] = run_move,
    [OP_COMMIT] = run_commit,
    [OP_WAIT] = run_wait,
    [OP_ASYNC_FENCE] = run_async_fence,
    [OP_MBARRIER_INIT] = run_mbarrier_init,
    [OP_MBARRIER_INVALIDATE] = run_mbarrier_invalidate,
    [OP_MBARRIER_ARRIVE] = run_mbarrier_arrive,
    [OP_MBARRIER_ARRIVE_AFTER_COPIES] = run_mbarrier_arrive_after_copies,
    [OP_MBARRIER_WAIT] = run_mbarrier_wait,
    [OP_WRITE_TENSOR_MAP] = run_write_tensor_map,
    [OP_TENSOR_LOAD] = run_tensor_load,
    [OP_TENSOR_STORE] = run_tensor_store,
};

typedef LIST(int) IntList;

typedef struct Flattener {
    Context *context;
    SimProgram *program;
    Instruction *next;
    const int *last_uses;
    int time, depth;
    IntList *dying; /* by time: the slots that are free after it */
    IntList free_slots;
} Flattener;

/* ---- Slots ---- */

static int take_slot(Flattener *flattener)
{
    IntList *unused = &flattener->free_slots;
    return unused->count > 0 ? unused->items[--unused->count] : flattener->program->slot_count++;
}

/* A time that has passed means the end of the op in hand. */
static void free_slot_after(Flattener *flattener, int slot, int time)
{
    LIST_PUSH(flattener->context, &flattener->dying[MAX(time, flattener->time)], slot);
}

static void tick(Flattener *flattener)
{
    const IntList *dead = &flattener->dying[flattener->time++];
    for (int i = 0; i < dead->count; i++)
        LIST_PUSH(flattener->context, &flattener->free_slots, dead->items[i]);
}

static int *slots_of(Flattener *flattener, int count, Value *const *values)
{
    int *slots = NEW_ARRAY(flattener->context, int, count);
    for (int i = 0; i < count; i++)
        slots[i] = flattener->program->slots[values[i]->id];
    return slots;
}

static int *take_slots(Flattener *flattener, int count, Value *const *values)
{
    for (int i = 0; i < count; i++)
        flattener->program->slots[values[i]->id] = take_slot(flattener);
    return slots_of(flattener, count, values);
}

static void free_results_after_use(Flattener *flattener, const Op *op)
{
    for (int i = 0; i < op->result_count; i++) {
        int id = op->results[i]->id;
        free_slot_after(flattener, flattener->program->slots[id], flattener->last_uses[id]);
    }
}

static void fix_slot(Flattener *flattener, Value *value)
{
    flattener->program->slots[value->id] = flattener->program->slot_count++;
    LIST_PUSH(flattener->context, &flattener->program->fixed, value);
}

/* ---- Instructions ---- */

static Instruction *emit(Flattener *flattener, Handler *run, const Op *op, int operand_count,
                         const int *operands)
{
    *flattener->next = (Instruction){run, op, .operand_count = operand_count, .operands = operands};
    return flattener->next++;
}

static void emit_move(Flattener *flattener, const Op *op, int count, Value *const *from, const int *to)
{
    Instruction *move = emit(flattener, run_move, op, count, slots_of(flattener, count, from));
    move->result_count = count;
    move->results = to;
    move->forwards_products = true;
    for (int i = 0; i < count && !move->overlaps; i++)
        for (int later = i + 1; later < count; later++)
            move->overlaps |= move->operands[later] == to[i];
    flattener->program->widest_move = MAX(flattener->program->widest_move, count);
}

static void flatten_block(Flattener *flattener, const Block *block);

/* Its yield becomes a move to the slots given. */
static void flatten_inner_block(Flattener *flattener, const Block *block, const int *yielded)
{
    flattener->depth++;
    flattener->program->depth = MAX(flattener->program->depth, flattener->depth);
    flatten_block(flattener, block);
    const Op *yield = block_yield(block);
    emit_move(flattener, yield, yield->operand_count, yield->operands, yielded);
    flattener->depth--;
}

static void flatten_if(Flattener *flattener, const Op *op)
{
    const int *results = take_slots(flattener, op->result_count, op->results);
    Instruction *branch = emit(flattener, run_if, op, 1, slots_of(flattener, 1, op->operands));
    flatten_inner_block(flattener, op->blocks[0], results);
    Instruction *otherwise = emit(flattener, run_else, op, 0, NULL);
    branch->target = otherwise;
    flatten_inner_block(flattener, op->blocks[1], results);
    otherwise->target = emit(flattener, run_leave, op, 0, NULL);
}

/* A loop's results share the slots of its carried values, which the lanes that have left no longer write. */
static void flatten_loop(Flattener *flattener, const Op *op)
{
    bool is_for = op->opcode == OP_FOR;
    int *control = NEW_ARRAY(flattener->context, int, 2 + op->result_count), *carried = control + 2;
    control[0] = take_slot(flattener); /* the index */
    control[1] = take_slot(flattener); /* the count, or whether to go round again */
    for (int i = 0; i < op->result_count; i++) {
        carried[i] = flattener->program->slots[op->results[i]->id] = take_slot(flattener);
        flattener->program->slots[loop_carried(op, i)->id] = carried[i];
    }
    emit_move(flattener, op, op->operand_count, op->operands, is_for ? control + 1 : carried);
    emit(flattener, run_enter_loop, op, 1, control);

    Instruction *head = flattener->next;
    if (is_for) {
        flattener->program->slots[op->blocks[0]->arguments.items[0]->id] = control[0];
        emit(flattener, run_for_test, op, 2, control);
    }
    flatten_inner_block(flattener, op->blocks[0], is_for ? carried : control + 1);
    emit(flattener, is_for ? run_for_next : run_repeat_test, op, 2, control)->target = head;
    if (is_for)
        head->target = flattener->next;
    emit(flattener, run_leave, op, 0, NULL);
    free_slot_after(flattener, control[0], 0);
    free_slot_after(flattener, control[1], 0);
}

/* In bytes; the rows of a matrix or a box are never less than 16. */
static int shared_access_size(const Op *op)
{
    switch (op->opcode) {
    case OP_READ:
    case OP_WRITE:
    case OP_UPDATE:
    case OP_SWAP:
        if (op->attributes.access.space != SPACE_SHARED)
            return 16;
        return dtype_bytes(op->operands[2]->type->dtype) *
               (op->opcode == OP_SWAP ? 1 : op->operand_count - 2);
    case OP_COPY:
        return op->attributes.access.bytes;
    case OP_MBARRIER_INIT:
        return 8;
    default:
        return 16;
    }
}

static void flatten_simple_op(Flattener *flattener, const Op *op)
{
    bool is_elementwise = op_has_trait(op, TRAIT_ELEMENTWISE);
    Handler *run = is_elementwise ? run_elementwise : handlers[op->opcode];
    if (run == NULL)
        fail_at(flattener->context, TILEC_ERROR_UNSUPPORTED, op->span, "the simulator cannot run %s",
                op->opcode == OP_ASSEMBLY || op->opcode == OP_VOLATILE_ASSEMBLY ? "inline assembly"
                                                                                : op_info[op->opcode].text);
    Instruction *instruction =
        emit(flattener, run, op, op->operand_count, slots_of(flattener, op->operand_count, op->operands));
    instruction->result_count = op->result_count;
    instruction->results = take_slots(flattener, op->result_count, op->results);
    instruction->needs_whole_warp = op_has_trait(op, TRAIT_CONVERGENT);
    instruction->forwards_products =
        op->opcode == OP_WGMMA || op->opcode == OP_WGMMA_FENCE || op->opcode == OP_WAIT;
    if (is_elementwise)
        instruction->operation = operation_of(op);

    SimProgram *program = flattener->program;
    program->smallest_shared_access = MIN(program->smallest_shared_access, shared_access_size(op));
    program->has_wgmma |= op->opcode == OP_WGMMA;
    program->has_mbarriers |= op->opcode == OP_MBARRIER_INIT;
}

static void flatten_block(Flattener *flattener, const Block *block)
{
    FOR_EACH_OP (op, block) {
        tick(flattener);
        if (op->opcode == OP_CONSTANT || op->opcode == OP_TENSOR_MAP) {
            fix_slot(flattener, op->results[0]);
            continue;
        }
        if (op->opcode == OP_IF)
            flatten_if(flattener, op);
        else if (op->opcode == OP_FOR || op->opcode == OP_REPEAT)
            flatten_loop(flattener, op);
        else if (op->opcode != OP_YIELD)
            flatten_simple_op(flattener, op);
        free_results_after_use(flattener, op);
    }
}

/* No op takes more than five instructions, or more than one if it has no block. */
static void count_instructions(Op *op, void *count)
{
    *(int *)count += op->block_count > 0 ? 5 : 1;
}

const SimProgram *sim_prepare(const Function *function)
{
    Context *context = function->context;
    ENSURE(context, function->level == LEVEL_THREADS);
    int limit = 1;
    walk_ops(function->body, count_instructions, &limit);

    SimProgram *program = NEW(context, SimProgram);
    Flattener flattener = {context, program, NEW_ARRAY(context, Instruction, limit), find_last_uses(function),
                           .dying = NEW_ARRAY(context, IntList, limit)};
    *program = (SimProgram){function, flattener.next, .slots = NEW_ARRAY(context, int, function->value_count),
                            .smallest_shared_access = 16};
    for (int i = 0; i < function->body->arguments.count; i++)
        fix_slot(&flattener, function->body->arguments.items[i]);
    flatten_block(&flattener, function->body);
    emit(&flattener, run_exit, NULL, 0, NULL);
    return program;
}
