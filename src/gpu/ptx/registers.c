/* Every value gets a register of its own, unless it can take over one that saves a move. What a loop or a
 * branch yields *wishes* for the register that it would be moved to, and gets it if its last holder is dead
 * by then. */
#include "gpu/ptx/registers.h"

#include "base/bits.h"
#include "ir/lifetime.h"

#include <limits.h>

typedef struct Assigner {
    Context *context;
    Registers registers;
    Register **wishes; /* by value id */
    int time;
} Assigner;

Register *fresh_register(Context *context, Registers *registers, DType dtype)
{
    int bits = dtype_bits(dtype);
    Register *fresh = NEW(context, Register);
    fresh->kind = bits == 1 ? CLASS_PREDICATE : bits <= 16 ? CLASS_16 : bits == 32 ? CLASS_32 : CLASS_64;
    fresh->number = registers->counts[fresh->kind]++;
    return fresh;
}

bool is_renaming(const Op *op)
{
    if ((op->opcode != OP_BITCAST && op->opcode != OP_CAST) || defined_by(op->operands[0], OP_CONSTANT))
        return false;
    DType from = op->operands[0]->type->dtype, to = op->results[0]->type->dtype;
    return op->opcode == OP_BITCAST ||
           (!dtype_is_float(from) && !dtype_is_float(to) && dtype_bits(from) == dtype_bits(to));
}

/* The operand that a result is computed in place of, or NULL. */
static Value *tied_operand(const Value *result)
{
    const Op *op = result->op;
    if (op->opcode == OP_FOR || op->opcode == OP_REPEAT)
        return loop_initial(op, result->index);
    if (op->opcode == OP_MMA)
        return op->operands[6 + result->index];
    bool is_tied =
        op->opcode == OP_WGMMA || op->opcode == OP_WGMMA_FENCE || op->opcode == OP_WAIT || is_renaming(op);
    return is_tied ? op->operands[result->index] : NULL;
}

static void wish_for(Assigner *assigner, const Value *value, Register *wished)
{
    for (; value != NULL && value->op != NULL && assigner->wishes[value->id] == NULL;
         value = tied_operand(value))
        assigner->wishes[value->id] = wished;
}

static bool is_free(const Assigner *assigner, const Register *candidate)
{
    return candidate != NULL && candidate->busy_until <= assigner->time;
}

/* Another result of the same op must not take the register too, so it stays busy past now. */
static void give(Assigner *assigner, const Value *value, Register *chosen)
{
    int until = MAX(assigner->registers.last_uses[value->id], assigner->time + 1);
    chosen->busy_until = MAX(chosen->busy_until, until);
    assigner->registers.of[value->id] = chosen;
}

static Register *choose(Assigner *assigner, const Value *result, bool may_reuse_operand)
{
    const Value *tied = tied_operand(result);
    if (tied != NULL && is_free(assigner, assigner->registers.of[tied->id]))
        return assigner->registers.of[tied->id];
    Register *wished = assigner->wishes[result->id];
    if (is_free(assigner, wished) && (may_reuse_operand || wished->busy_until < assigner->time))
        return wished;
    return fresh_register(assigner->context, &assigner->registers, result->type->dtype);
}

static void assign_block(Assigner *assigner, const Block *block);

static void assign_if(Assigner *assigner, const Op *op)
{
    for (int i = 0; i < op->result_count; i++) {
        Register **wished = &assigner->wishes[op->results[i]->id];
        if (*wished == NULL)
            *wished = fresh_register(assigner->context, &assigner->registers, op->results[i]->type->dtype);
        for (int side = 0; side < 2; side++)
            wish_for(assigner, block_yield(op->blocks[side])->operands[i], *wished);
    }
    assign_block(assigner, op->blocks[0]);
    assign_block(assigner, op->blocks[1]);
    for (int i = 0; i < op->result_count; i++) {
        Register **of = assigner->registers.of, *first = of[block_yield(op->blocks[0])->operands[i]->id];
        bool agree = first == of[block_yield(op->blocks[1])->operands[i]->id] && is_free(assigner, first);
        give(assigner, op->results[i], agree ? first : choose(assigner, op->results[i], true));
    }
}

static void assign_loop(Assigner *assigner, const Op *op)
{
    Registers *registers = &assigner->registers;
    if (op->opcode == OP_FOR) {
        const Value *index = op->blocks[0]->arguments.items[0];
        give(assigner, index, fresh_register(assigner->context, registers, index->type->dtype));
        registers->of[index->id]->busy_until = INT_MAX; /* the loop's own test reads both */
        if (registers->of[op->operands[0]->id] != NULL)
            registers->of[op->operands[0]->id]->busy_until = INT_MAX;
    }
    for (int i = 0; i < op->result_count; i++) {
        Register *carrier = choose(assigner, op->results[i], true);
        give(assigner, loop_carried(op, i), carrier);
        wish_for(assigner, loop_next(op, i), carrier);
    }
    assign_block(assigner, op->blocks[0]);
    for (int i = 0; i < op->result_count; i++)
        give(assigner, op->results[i], registers->of[loop_carried(op, i)->id]);
}

static void assign_block(Assigner *assigner, const Block *block)
{
    FOR_EACH_OP (op, block) {
        assigner->time++;
        if (op->opcode == OP_IF) {
            assign_if(assigner, op);
        } else if (op->block_count > 0) {
            assign_loop(assigner, op);
        } else if (is_renaming(op)) {
            give(assigner, op->results[0], assigner->registers.of[op->operands[0]->id]);
        } else if (op->opcode != OP_CONSTANT) {
            /* These write their result after they have read all their operands. */
            bool may_reuse_operand =
                op_has_trait(op, TRAIT_ELEMENTWISE) || op->opcode == OP_PAIRED || op->opcode == OP_PACK;
            for (int i = 0; i < op->result_count; i++)
                give(assigner, op->results[i], choose(assigner, op->results[i], may_reuse_operand));
        }
    }
}

Registers assign_registers(const Function *function)
{
    Context *context = function->context;
    Assigner assigner = {
        context,
        {NEW_ARRAY(context, Register *, function->value_count), .last_uses = find_last_uses(function)},
        NEW_ARRAY(context, Register *, function->value_count)};
    for (int i = 0; i < function->body->arguments.count; i++) {
        const Value *parameter = function->body->arguments.items[i];
        give(&assigner, parameter, fresh_register(context, &assigner.registers, parameter->type->dtype));
    }
    assign_block(&assigner, function->body);
    return assigner.registers;
}
