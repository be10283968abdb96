/* Gives each op its action, and finds where each value dies, so that a run holds only the tiles that it
 * still needs. */
#include "interp/machine.h"

static Action *const actions[OP_COUNT] = {
#define AS_ELEMENTWISE_ACTION(id, ...) [OP_##id] = interpret_elementwise,
    ELEMENTWISE_OPS(AS_ELEMENTWISE_ACTION)[OP_CONSTANT] = interpret_constant,
    [OP_PROGRAM_ID] = interpret_program_id,
    [OP_PROGRAM_COUNT] = interpret_program_count,
    [OP_ARANGE] = interpret_arange,
    [OP_BROADCAST] = interpret_broadcast,
    [OP_RESHAPE] = interpret_reshape,
    [OP_PERMUTE] = interpret_permute,
    [OP_JOIN] = interpret_join,
    [OP_SPLIT] = interpret_split,
    [OP_GATHER] = interpret_gather,
    [OP_HISTOGRAM] = interpret_histogram,
    [OP_REDUCE] = interpret_reduce,
    [OP_SCAN] = interpret_scan,
    [OP_MAP] = interpret_map,
    [OP_DOT] = interpret_dot,
    [OP_LOAD] = interpret_access,
    [OP_STORE] = interpret_access,
    [OP_ATOMIC] = interpret_access,
    [OP_COMPARE_AND_SWAP] = interpret_access,
    [OP_BLOCK_LOAD] = interpret_block_access,
    [OP_BLOCK_STORE] = interpret_block_access,
    [OP_BLOCK_ATOMIC] = interpret_block_access,
    [OP_IF] = interpret_if,
    [OP_FOR] = interpret_for,
    [OP_REPEAT] = interpret_repeat,
    [OP_SCRATCH] = interpret_scratch,
    [OP_BARRIER] = interpret_nothing,
    [OP_ASSUME] = interpret_nothing,
    [OP_ASSERT] = interpret_assert,
    [OP_PRINT] = interpret_print,
};

typedef struct Preparation {
    Context *context;
    InterpProgram *program;
    const Op **last_users; /* by value id: the last op of the value's own block that needs it, or holds one */
} Preparation;

static void note_definitions(Preparation *preparation, Value *const *values, int count)
{
    for (int i = 0; i < count; i++) {
        preparation->program->counts[values[i]->id] = (size_t)element_count(values[i]->type);
        preparation->last_users[values[i]->id] = values[i]->op;
    }
}

static void note_op(Op *op, void *state)
{
    Preparation *preparation = state;
    for (int i = 0; i < op->operand_count; i++) {
        const Op *user = op;
        while (user->parent != value_block(op->operands[i]))
            user = user->parent->parent;
        preparation->last_users[op->operands[i]->id] = user;
    }
    note_definitions(preparation, op->results, op->result_count);
    for (int i = 0; i < op->block_count; i++)
        note_definitions(preparation, op->blocks[i]->arguments.items, op->blocks[i]->arguments.count);
}

static StepList prepare_block(Preparation *preparation, const Block *block);

static Step prepare_step(Preparation *preparation, const Op *op)
{
    Step step = {.op = op, .action = actions[op->opcode]};
    if (step.action == NULL)
        fail_at(preparation->context, TILEC_ERROR_UNSUPPORTED, op->span,
                "the interpreter cannot run '%s', which needs a GPU or its simulator (TILEC_BACKEND=sim)",
                op_info[op->opcode].text);
    if (step.action == interpret_elementwise) {
        step.operation = operation_of(op);
        step.has_operation = true;
    } else if ((op->opcode == OP_REDUCE || op->opcode == OP_SCAN) && combiner_opcode(op) != OP_COUNT) {
        step.operation = operation_of(block_yield(op->blocks[0])->operands[0]->op);
        step.has_operation = true;
    }
    step.blocks = NEW_ARRAY(preparation->context, StepList, op->block_count);
    for (int i = 0; i < op->block_count; i++)
        step.blocks[i] = prepare_block(preparation, op->blocks[i]);
    return step;
}

/* A block's arguments, and what it yields, die as it is left. */
static StepList prepare_block(Preparation *preparation, const Block *block)
{
    Context *context = preparation->context;
    StepList steps = {0};
    Map deaths = {0};
    FOR_EACH_OP (op, block) {
        if (op->opcode == OP_YIELD)
            break;
        Step step = prepare_step(preparation, op);
        for (int i = 0; i < op->result_count; i++) {
            const Op *user = preparation->last_users[op->results[i]->id];
            ValueList **dying = (ValueList **)map_slot(context, &deaths, (const void *)&user, sizeof(void *));
            if (*dying == NULL)
                *dying = NEW(context, ValueList);
            LIST_PUSH(context, *dying, op->results[i]);
        }
        const ValueList *dying = map_get_pointer(&deaths, op);
        step.dying = dying != NULL ? *dying : (ValueList){0};
        LIST_PUSH(context, &steps, step);
    }
    return steps;
}

const InterpProgram *interp_prepare(const Function *function)
{
    Context *context = function->context;
    InterpProgram *program = NEW(context, InterpProgram);
    program->function = function;
    program->counts = NEW_ARRAY(context, size_t, function->value_count);
    Preparation preparation = {context, program, NEW_ARRAY(context, const Op *, function->value_count)};
    note_definitions(&preparation, function->body->arguments.items, function->body->arguments.count);
    walk_ops(function->body, note_op, &preparation);
    program->body = prepare_block(&preparation, function->body);
    return program;
}
