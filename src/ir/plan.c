#include "ir/plan.h"

#include "base/bits.h"
#include "ir/evaluate.h"

Plan *plan_create(const Function *function)
{
    Context *context = function->context;
    Function *host = function_create(context, function->name, function->span);
    for (int i = 0; i < function->parameters.count; i++)
        function_add_parameter(host, function->body->arguments.items[i]->type, function->parameters.items[i]);
    const Type *bytes = pointer_type(context, scalar_type(context, DTYPE_U8));
    Plan *plan = NEW(context, Plan);
    plan->scratch = function_add_parameter(host, bytes, (Parameter){.name = "scratch", .divisibility = 256});
    plan->processor_count = function_add_parameter(host, scalar_type(context, DTYPE_I32),
                                                   (Parameter){.name = "processors", .is_nonnegative = true});
    plan->host = builder_at_end(host);
    return plan;
}

static Value *import_value(Plan *plan, const Launch *launch, Map *imported, const Value *value)
{
    Builder *host = &plan->host;
    const Op *op = value->op;
    if (!type_is_scalar(value->type))
        return NULL;
    if (op == NULL && value->block->parent != NULL)
        return NULL;
    if (op == NULL && launch != NULL)
        return launch->arguments.items[value->index];
    if (op == NULL)
        return value->index < plan->scratch->index ? host->function->body->arguments.items[value->index]
                                                   : NULL;
    if (op->opcode == OP_CONSTANT)
        return build_bits(host, value->type, op->attributes.bits);
    if (op->opcode == OP_PROGRAM_COUNT)
        return launch ? build_cast(host, launch->grid[op->attributes.axis], DTYPE_I32)
                      : build_program_count(host, op->attributes.axis);
    if (op->opcode == OP_HINT)
        return import_value(plan, launch, imported, op->operands[0]);
    Value *copy = map_get_pointer(imported, value), *operands[3];
    if (copy != NULL || !op_has_trait(op, TRAIT_ELEMENTWISE) || op->operand_count > COUNT_OF(operands))
        return copy;
    for (int i = 0; i < op->operand_count; i++)
        if ((operands[i] = import_value(plan, launch, imported, op->operands[i])) == NULL)
            return NULL;
    copy = build_value(host, op->opcode, value->type, op->operand_count, operands, op->attributes);
    map_put_pointer(host->context, imported, value, copy);
    return copy;
}

Value *plan_import(Plan *plan, const Launch *launch, const Value *value)
{
    return import_value(plan, launch, &(Map){0}, value);
}

Launch *plan_add_launch(Plan *plan, const Function *kernel)
{
    Builder *host = &plan->host;
    Launch *launch = NEW(host->context, Launch);
    launch->kernel = kernel;
    for (int axis = 0; axis < 3; axis++)
        launch->grid[axis] = build_program_count(host, axis);
    for (int i = 0; i < plan->scratch->index; i++)
        LIST_PUSH(host->context, &launch->arguments, host->function->body->arguments.items[i]);
    LIST_PUSH(host->context, &plan->launches, launch);
    return launch;
}

void plan_drop_unused_arguments(Launch *launch, Function *kernel)
{
    const int *uses = count_uses(kernel);
    ValueList *parameters = &kernel->body->arguments, arguments = {0};
    for (int i = 0; i < parameters->count; i++) {
        Value *parameter = parameters->items[i];
        if (uses[parameter->id] == 0)
            continue;
        parameter->index = arguments.count;
        parameters->items[arguments.count] = parameter;
        kernel->parameters.items[arguments.count] = kernel->parameters.items[i];
        LIST_PUSH(kernel->context, &arguments, launch->arguments.items[i]);
    }
    parameters->count = kernel->parameters.count = arguments.count;
    launch->arguments = arguments;
    launch->kernel = kernel;
}

void plan_require(Plan *plan, Value *condition)
{
    plan->guard = plan->guard ? build_binary(&plan->host, OP_AND, plan->guard, condition) : condition;
}

uint64_t plan_evaluate(const Plan *plan, const Value *value)
{
    const Function *host = plan->host.function;
    uint64_t *bits = NEW_ARRAY(host->context, uint64_t, host->value_count);
    for (int i = 0; i < plan->scratch->index; i++) {
        const Value *parameter = host->body->arguments.items[i];
        bits[parameter->id] = plan->occasion->arguments[i] & low_bits(dtype_bits(parameter->type->dtype));
    }
    bits[plan->processor_count->id] = (uint64_t)plan->occasion->processor_count;
    FOR_EACH_OP (op, host->body) {
        uint64_t operands[3] = {0};
        for (int i = 0; i < op->operand_count; i++)
            operands[i] = bits[op->operands[i]->id];
        bits[op->results[0]->id] = op->opcode == OP_CONSTANT ? op->attributes.bits
                                   : op->opcode == OP_PROGRAM_COUNT
                                       ? (uint64_t)plan->occasion->grid[op->attributes.axis]
                                       : evaluate(operation_of(op), operands);
    }
    return bits[value->id];
}

bool plan_assume(Plan *plan, Value *condition)
{
    bool holds = plan->occasion != NULL && plan_evaluate(plan, condition) != 0;
    if (holds)
        plan_require(plan, condition);
    return holds;
}

bool plan_decide(Plan *plan, Value *condition)
{
    if (plan_assume(plan, condition))
        return true;
    plan_assume(plan, build_not(&plan->host, condition));
    return false;
}

Value *count_programs(Plan *plan, const Launch *launch)
{
    Builder *host = &plan->host;
    Value *programs = build_i64(host, 1);
    for (int axis = 0; axis < 3; axis++)
        programs = build_binary(host, OP_MUL, programs, build_cast(host, launch->grid[axis], DTYPE_I64));
    return programs;
}
