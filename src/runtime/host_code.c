#include "runtime/host_code.h"

#include "ir/thread.h"
#include "runtime/report.h"

#include <inttypes.h>
#include <string.h>

static Slot slot_of(Context *context, const Value *value)
{
    if (value != NULL && value->id >= MAX_SLOTS)
        fail_at(context, TILEC_ERROR_RESOURCES, NO_SPAN, "the launch plan has more than %d values",
                MAX_SLOTS);
    return (Slot)(value ? value->id : NO_SLOT);
}

static Slot wide_slot_of(Plan *plan, Value *integer)
{
    return slot_of(plan->host.context, integer ? build_cast(&plan->host, integer, DTYPE_I64) : NULL);
}

static MapSlots map_slots(Plan *plan, const Launch *launch, const Op *op)
{
    MapSlots map = {.format = op->attributes.tensor_map};
    for (int i = 0; i < op->operand_count; i++) {
        const Value *operand = plan_import(plan, launch, op->operands[i]);
        ENSURE(plan->host.context, operand != NULL);
        map.operands[i] = slot_of(plan->host.context, operand);
    }
    return map;
}

static LaunchSlots launch_slots(Variant *variant, Plan *plan, const Launch *launch)
{
    Context *context = plan->host.context;
    TensorMapList maps = list_tensor_maps(launch->kernel);
    ENSURE(context, launch->arguments.count == launch->kernel->parameters.count);
    if (maps.count > MAX_TENSOR_MAPS || launch->arguments.count > MAX_ARGUMENTS)
        fail_at(context, TILEC_ERROR_RESOURCES, launch->kernel->span,
                "a GPU kernel may have at most %d tensor descriptors and %d arguments", MAX_TENSOR_MAPS,
                MAX_ARGUMENTS);
    LaunchSlots slots = {.block = launch->kernel->block,
                         .argument_count = launch->arguments.count,
                         .map_count = maps.count,
                         .arguments = KEEP_NEW(context, variant, Slot, launch->arguments.count),
                         .maps = KEEP_NEW(context, variant, MapSlots, maps.count)};
    for (int axis = 0; axis < 3; axis++)
        slots.grid[axis] = wide_slot_of(plan, launch->grid[axis]);
    for (int i = 0; i < slots.argument_count; i++)
        slots.arguments[i] = slot_of(context, launch->arguments.items[i]);
    for (int i = 0; i < maps.count; i++)
        slots.maps[i] = map_slots(plan, launch, maps.items[i]);
    return slots;
}

static Step step_of(Context *context, const Op *op)
{
    Step step = {.operation = {.opcode = op->opcode}, .result = slot_of(context, op->results[0])};
    if (op->opcode == OP_CONSTANT || op->opcode == OP_PROGRAM_COUNT) {
        step.bits = op->opcode == OP_CONSTANT ? op->attributes.bits : (uint64_t)op->attributes.axis;
        return step;
    }
    ENSURE(context, op_has_trait(op, TRAIT_ELEMENTWISE) && op->operand_count <= COUNT_OF(step.operands));
    step.operation = operation_of(op);
    for (int i = 0; i < op->operand_count; i++)
        step.operands[i] = slot_of(context, op->operands[i]);
    return step;
}

const HostCode *host_code_of(Variant *variant, Plan *plan)
{
    Context *context = plan->host.context;
    const Function *host = plan->host.function;
    for (int i = 0; i < host->parameters.count; i++)
        ENSURE(context, host->body->arguments.items[i]->id == i);
    HostCode *code = KEEP_NEW(context, variant, HostCode, 1);
    code->guard = slot_of(context, plan->guard);
    code->scratch_bytes = wide_slot_of(plan, plan->scratch_bytes);
    code->zeroed_bytes = wide_slot_of(plan, plan->zeroed_bytes);
    code->launch_count = plan->launches.count;
    code->launches = KEEP_NEW(context, variant, LaunchSlots, code->launch_count);
    for (int i = 0; i < code->launch_count; i++)
        code->launches[i] = launch_slots(variant, plan, plan->launches.items[i]);
    code->steps = KEEP_NEW(context, variant, Step, host->value_count - host->parameters.count);
    FOR_EACH_OP (op, host->body)
        code->steps[code->step_count++] = step_of(context, op);
    if (code->launch_count > 0)
        variant->public.shared_bytes = code->launches[0].block.shared_bytes;
    return code;
}

void host_code_evaluate(const Variant *variant, const Binding *binding, uint64_t scratch, uint64_t *slots)
{
    const HostCode *code = variant->host_code;
    memcpy(slots, binding->bits, (size_t)binding->leaf_count * sizeof *slots);
    slots[binding->leaf_count] = scratch;
    slots[binding->leaf_count + 1] = (uint64_t)variant->target.processor_count;
    for (const Step *step = code->steps; step < code->steps + code->step_count; step++) {
        uint64_t operands[] = {slots[step->operands[0]], slots[step->operands[1]], slots[step->operands[2]]};
        Opcode opcode = step->operation.opcode;
        slots[step->result] = opcode == OP_CONSTANT        ? step->bits
                              : opcode == OP_PROGRAM_COUNT ? (uint64_t)binding->grid[step->bits]
                                                           : evaluate(step->operation, operands);
    }
}

bool guard_holds(const Variant *variant, const Binding *binding)
{
    if (variant->host_code->guard == NO_SLOT)
        return true;
    uint64_t slots[MAX_SLOTS];
    host_code_evaluate(variant, binding, 0, slots);
    return slots[variant->host_code->guard] != 0;
}

tilec_status launch_grid(const Variant *variant, const LaunchSlots *launch, const uint64_t *slots,
                         int grid[3], tilec_report **report)
{
    static const uint64_t limits[] = {INT32_MAX, UINT16_MAX, UINT16_MAX};
    for (int axis = 0; axis < 3; axis++) {
        uint64_t extent = slots[launch->grid[axis]];
        if (extent > limits[axis])
            return report_printf(report, TILEC_ERROR_RESOURCES,
                                 "the grid of %s has %" PRId64
                                 " programs on axis %d, where a GPU allows %" PRIu64,
                                 variant->kernel->definition.name, (int64_t)extent, axis, limits[axis]);
        grid[axis] = (int)extent;
    }
    return TILEC_OK;
}

/* The copy engine only needs to know a type to pad with its NaN, or to reduce into it. */
int map_dtype_code(const TensorMapFormat *format)
{
    static const int codes[DTYPE_COUNT] = {
        [DTYPE_I16] = 1, [DTYPE_U16] = 1,     [DTYPE_U32] = 2, [DTYPE_I32] = 3,
        [DTYPE_U64] = 4, [DTYPE_POINTER] = 4, [DTYPE_I64] = 5, [DTYPE_F16] = 6,
        [DTYPE_F32] = 7, [DTYPE_F64] = 8,     [DTYPE_BF16] = 9};
    return codes[format->dtype];
}

int map_swizzle_code(const TensorMapFormat *format)
{
    return format->swizzle_bytes == 128 ? 3 : format->swizzle_bytes / 32;
}

const char *ptx_entry_name(Context *context, const char *ptx)
{
    static const char opening[] = "\n.visible .entry ";
    const char *entry = strstr(ptx, opening);
    ENSURE(context, entry != NULL);
    entry += strlen(opening);
    return string_copy(context, entry, strcspn(entry, "( \n"));
}
