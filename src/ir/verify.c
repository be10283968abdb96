/* Checks what every op has in common: its place, its operands' scope, and its types' limits. */
#include "base/bits.h"
#include "ir/rules.h"

typedef struct Verifier {
    const Function *function;
    const Value **in_scope; /* by id */
} Verifier;

noreturn void fail_rule(Context *context, const Op *op, const char *condition)
{
    Text types = {context};
    for (int i = 0; i < op->operand_count + op->result_count; i++) {
        text_append(&types, i == op->operand_count ? " -> " : i > 0 ? ", " : "");
        print_type(&types,
                   i < op->operand_count ? op->operands[i]->type : op->results[i - op->operand_count]->type);
    }
    fail_at(context, TILEC_ERROR_INTERNAL, op->span, "internal error: '%s' (%s) breaks the rule %s",
            op_info[op->opcode].text, text_string(&types), condition);
}

static bool suits_level(const Type *type, Level level)
{
    if (type->kind != TYPE_TILE)
        return level == LEVEL_LAYOUTS || level == LEVEL_THREADS;
    for (int axis = 0; axis < type->rank; axis++)
        if (!is_power_of_two((uint64_t)type->shape[axis]))
            return false;
    if (level == LEVEL_THREADS)
        return type->rank == 0;
    if (level == LEVEL_VECTORS)
        return type->rank <= 1;
    return level == LEVEL_LAYOUTS || type->layout == NULL;
}

static void set_in_scope(Verifier *verifier, int count, Value *const *values, bool in_scope)
{
    for (int i = 0; i < count; i++)
        verifier->in_scope[values[i]->id] = in_scope ? values[i] : NULL;
}

static void verify_block(Verifier *verifier, const Block *block);

static void verify_op(Verifier *verifier, const Op *op)
{
    const Function *function = verifier->function;
    Context *context = function->context;
    const OpInfo *info = &op_info[op->opcode];
    REQUIRE(info->operand_count == VARIADIC || op->operand_count == info->operand_count);
    REQUIRE((op->opcode == OP_YIELD) == (op->next == NULL && op->parent != function->body));
    for (int i = 0; i < op->operand_count; i++) {
        const Value *operand = op->operands[i];
        REQUIRE(operand->id < function->value_count && verifier->in_scope[operand->id] == operand);
    }
    for (int i = 0; i < op->result_count; i++) {
        REQUIRE(op->results[i]->op == op && op->results[i]->index == i);
        REQUIRE(suits_level(op->results[i]->type, function->level));
    }
    for (int i = 0; i < op->block_count; i++) {
        REQUIRE(op->blocks[i]->parent == op && op->blocks[i]->last != NULL);
        verify_block(verifier, op->blocks[i]);
    }
    if (info->check != NULL)
        info->check(context, op);
}

static void verify_block(Verifier *verifier, const Block *block)
{
    set_in_scope(verifier, block->arguments.count, block->arguments.items, true);
    FOR_EACH_OP (op, block) {
        ENSURE(verifier->function->context, op->parent == block);
        verify_op(verifier, op);
        set_in_scope(verifier, op->result_count, op->results, true);
    }
    set_in_scope(verifier, block->arguments.count, block->arguments.items, false);
    FOR_EACH_OP (op, block)
        set_in_scope(verifier, op->result_count, op->results, false);
}

void verify_function(const Function *function)
{
    Verifier verifier = {function, NEW_ARRAY(function->context, const Value *, function->value_count)};
    ENSURE(function->context, function->parameters.count == function->body->arguments.count);
    verify_block(&verifier, function->body);
}
