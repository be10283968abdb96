/* One call of a TensorIR function: checks the arguments, finds room for temporaries, and launches. */
#include "runtime/cuda_scratch.h"
#include "runtime/report.h"
#include "runtime/settings.h"
#include "runtime/tensorir.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

enum { ALIGNMENT = 256, MAX_CHOICES = 8, TYPICAL_SIZE = 1000 };

typedef struct Arena {
    size_t size;
} Arena;

typedef enum Action { ACTION_RUN, ACTION_COMPILE, ACTION_EMIT } Action;

typedef struct Run {
    TensorKernel *kernel;
    const TirFunction *function;
    const Lowered *lowered;
    tilec_call call;
    Action action;
    tilec_format format;
    char *text; /* what has been emitted so far */
    tilec_report **report;
    tilec_value arguments[MAX_TENSORIR_ARGUMENTS];
    int64_t values[MAX_TENSORIR_ARGUMENTS];
    char *scratch;
    uint64_t offsets[MAX_TENSORIR_ARGUMENTS + 1]; /* of each temporary there, and of the end */
} Run;

#define REFUSE_ARGUMENT(run, parameter, format, ...)                                                  \
    report_printf((run)->report, TILEC_ERROR_ARGUMENT, "argument '%s' of %s " format,                 \
                  (run)->function->parameters.items[parameter].variable->name, (run)->function->name, \
                  __VA_ARGS__)

/* ---- Arguments ---- */

/* With nothing to run, no argument need be given: the code is then for tensors that are aligned and apart. */
static void imagine_arguments(Run *run)
{
    for (int i = 0; i < run->function->parameters.count; i++) {
        TirParameter parameter = run->function->parameters.items[i];
        run->arguments[i] = (tilec_value){.kind = TILEC_VALUE_INT, .as.integer = TYPICAL_SIZE};
        if (parameter.buffer != NULL)
            run->arguments[i] = (tilec_value){.kind = TILEC_VALUE_TENSOR,
                                              .dtype = (uint8_t)parameter.buffer->dtype,
                                              .as.tensor = {(void *)((uintptr_t)(i + 1) << 32), ALIGNMENT}};
    }
}

static tilec_status place_arguments(Run *run, const tilec_kernel *kernel)
{
    int count = run->function->parameters.count;
    if (run->call.argument_count != (size_t)count)
        return report_printf(run->report, TILEC_ERROR_ARGUMENT, "%s takes %d arguments, but %zu are given",
                             run->function->name, count, run->call.argument_count);
    memset(run->arguments, 0, (size_t)count * sizeof *run->arguments);
    for (int i = 0; i < count; i++) {
        const tilec_value *value = &run->call.arguments[i];
        int at = value->name != NULL ? kernel_parameter_index(kernel, value->name) : i;
        if (at < 0 || run->arguments[at].kind != TILEC_VALUE_DEFAULT)
            return report_printf(run->report, TILEC_ERROR_ARGUMENT,
                                 "%s has no parameter '%s' that is still to be given", run->function->name,
                                 value->name != NULL ? value->name : kernel->definition.parameters[i].name);
        run->arguments[at] = *value;
        run->arguments[at].name = NULL;
    }
    return TILEC_OK;
}

static tilec_status check_kind(Run *run, int at)
{
    TirParameter parameter = run->function->parameters.items[at];
    const tilec_value *value = &run->arguments[at];
    if (parameter.buffer == NULL) {
        tilec_dtype dtype = parameter.variable->dtype;
        bool is_whole = value->kind >= TILEC_VALUE_BOOL && value->kind <= TILEC_VALUE_UINT;
        if (!is_whole && !(value->kind == TILEC_VALUE_FLOAT && tir_is_float(dtype)))
            return REFUSE_ARGUMENT(run, at, "must be a number of type %s", tir_dtype_name(dtype));
        int bits = tir_dtype_bits(dtype);
        int64_t integer = value->as.integer;
        if (!tir_is_float(dtype) && bits < 64 &&
            integer != (tir_is_signed(dtype) ? sign_extend((uint64_t)integer, bits)
                                             : (int64_t)((uint64_t)integer & low_bits(bits))))
            return REFUSE_ARGUMENT(run, at, "is %" PRId64 ", which does not fit in %s", integer,
                                   tir_dtype_name(dtype));
        return TILEC_OK;
    }
    if (value->kind != TILEC_VALUE_TENSOR)
        return REFUSE_ARGUMENT(run, at, "must be a tensor of %s", tir_dtype_name(parameter.buffer->dtype));
    if (value->dtype != parameter.buffer->dtype)
        return REFUSE_ARGUMENT(run, at, "has dtype %s, but must have %s", tir_dtype_name(value->dtype),
                               tir_dtype_name(parameter.buffer->dtype));
    if (value->as.tensor.rank != parameter.buffer->shape.count ||
        (value->as.tensor.rank > 0 && value->as.tensor.shape == NULL))
        return REFUSE_ARGUMENT(run, at, "has a shape of rank %d, but must have one of rank %d",
                               value->as.tensor.rank, parameter.buffer->shape.count);
    tilec_device *device = &run->call.device;
    for (int earlier = 0; earlier < at && value->device.kind != TILEC_DEVICE_ANY; earlier++)
        if (run->arguments[earlier].kind == TILEC_VALUE_TENSOR &&
            run->arguments[earlier].device.kind != TILEC_DEVICE_ANY &&
            (device->kind != value->device.kind ||
             (device->kind == TILEC_DEVICE_CUDA && device->index != value->device.index)))
            return REFUSE_ARGUMENT(run, at, "is on another device than '%s'",
                                   run->function->parameters.items[earlier].variable->name);
    *device = value->device.kind != TILEC_DEVICE_ANY ? value->device : *device;
    return TILEC_OK;
}

static int64_t dense_stride(const tilec_value *tensor, int axis)
{
    uint64_t stride = 1;
    while (++axis < tensor->as.tensor.rank)
        stride *= (uint64_t)tensor->as.tensor.shape[axis];
    return (int64_t)stride;
}

/* An extent, or past those a stride. */
static int64_t layout_of(const tilec_value *tensor, int axis)
{
    int rank = tensor->as.tensor.rank;
    if (axis < rank)
        return axis < 0 ? 0 : tensor->as.tensor.shape[axis];
    return tensor->as.tensor.strides != NULL ? tensor->as.tensor.strides[axis - rank]
                                             : dense_stride(tensor, axis - rank);
}

static tilec_status set_sizes(Run *run, bool is_imagined)
{
    const TirProgram *program = run->lowered->program;
    for (int i = 0; i < program->function->parameters.count; i++)
        if (program->function->parameters.items[i].buffer == NULL)
            run->values[program->function->parameters.items[i].variable->integer] =
                run->arguments[i].as.integer;
    FOR_EACH (size, program->sizes) {
        int64_t stride = tir_value(size.stride, run->values), value = TYPICAL_SIZE;
        if (!is_imagined)
            value = stride > 0 ? (layout_of(&run->arguments[size.parameter], size.axis) -
                                  tir_value(size.base, run->values)) /
                                     stride
                               : 0;
        if (size.variable->dtype == TILEC_INT32 && value != (int32_t)value)
            return REFUSE_ARGUMENT(run, size.parameter, "makes %s %" PRId64 ", which does not fit in int32",
                                   size.variable->name, value);
        run->values[size.variable->integer] = value;
    }
    return TILEC_OK;
}

static tilec_status check_layout(Run *run, int at)
{
    const TirBuffer *buffer = run->lowered->program->function->parameters.items[at].buffer;
    const tilec_value *tensor = &run->arguments[at];
    bool is_empty = false;
    for (int axis = 0; buffer != NULL && axis < buffer->shape.count; axis++) {
        int64_t wanted = tir_value(buffer->shape.items[axis], run->values), given = layout_of(tensor, axis);
        if (wanted != given)
            return REFUSE_ARGUMENT(
                run, at, "has the wrong shape: %" PRId64 " elements along axis %d, where %s needs %" PRId64,
                given, axis, buffer->name, wanted);
        is_empty |= given == 0;
    }
    for (int axis = 0; buffer != NULL && axis < buffer->shape.count && !is_empty; axis++) {
        int64_t wanted = buffer->strides.count > 0 ? tir_value(buffer->strides.items[axis], run->values)
                                                   : dense_stride(tensor, axis);
        int64_t given = layout_of(tensor, buffer->shape.count + axis);
        if (wanted != given && layout_of(tensor, axis) != 1)
            return REFUSE_ARGUMENT(
                run, at, "has the wrong strides: %" PRId64 " along axis %d, where %s needs %" PRId64 "%s",
                given, axis, buffer->name, wanted,
                buffer->strides.count > 0 ? "" : "; pass a contiguous tensor");
    }
    return TILEC_OK;
}

/* Whether no two elements share an address: each stride steps over all that the narrower ones reach. */
static bool is_spread_out(const tilec_value *tensor)
{
    int rank = tensor->as.tensor.rank;
    for (int axis = 0; axis < rank && tensor->as.tensor.strides != NULL; axis++) {
        int64_t stride = llabs(tensor->as.tensor.strides[axis]), reach = 0;
        for (int other = 0; other < rank; other++)
            if (other != axis && llabs(tensor->as.tensor.strides[other]) <= stride)
                reach += llabs(tensor->as.tensor.strides[other]) * (tensor->as.tensor.shape[other] - 1);
        if (tensor->as.tensor.shape[axis] > 1 && reach >= stride && tensor->as.tensor.size > 0)
            return false;
    }
    return true;
}

static bool are_identical(const tilec_value *first, const tilec_value *second)
{
    bool are_same = first->as.tensor.data == second->as.tensor.data && first->dtype == second->dtype &&
                    first->as.tensor.rank == second->as.tensor.rank;
    for (int axis = 0; are_same && axis < 2 * first->as.tensor.rank; axis++)
        are_same = layout_of(first, axis) == layout_of(second, axis);
    return are_same;
}

/* Notes how the tensors that are written lie among the others. */
static void find_overlaps(const Run *run, TirTarget *target, int *same_as)
{
    const bool *writes = run->kernel->summary.public.writes;
    for (int i = 0; i < run->function->parameters.count; i++) {
        const tilec_value *tensor = &run->arguments[i];
        uint64_t begin, end, other_begin, other_end;
        same_as[i] = i;
        if (tensor->kind != TILEC_VALUE_TENSOR || !tensor_span(tensor, &begin, &end))
            continue;
        target->is_tangled |= writes[i] && !is_spread_out(tensor);
        for (int earlier = 0; earlier < i; earlier++) {
            const tilec_value *other = &run->arguments[earlier];
            if (other->kind != TILEC_VALUE_TENSOR || !tensor_span(other, &other_begin, &other_end) ||
                begin >= other_end || other_begin >= end)
                continue;
            if (are_identical(tensor, other)) {
                same_as[i] = same_as[earlier];
                target->same_as = same_as;
            } else {
                target->is_tangled |= writes[i] || writes[earlier];
            }
        }
    }
}

static bool is_for_gpu(const tilec_call *call)
{
    const char *name = call->target != NULL ? call->target : setting("TILEC_BACKEND");
    return call->device.kind == TILEC_DEVICE_CUDA ||
           (name != NULL && (strncmp(name, "sm_", 3) == 0 || strncmp(name, "sim", 3) == 0));
}

static tilec_status bind_arguments(Run *run, const tilec_kernel *kernel)
{
    int count = run->function->parameters.count, same_as[MAX_TENSORIR_ARGUMENTS];
    bool is_imagined = run->action != ACTION_RUN && run->call.argument_count == 0;
    tilec_status status = is_imagined ? (imagine_arguments(run), TILEC_OK) : place_arguments(run, kernel);
    for (int i = 0; i < count && status == TILEC_OK && !is_imagined; i++)
        status = check_kind(run, i);
    if (status != TILEC_OK)
        return status;
    TirTarget target = {is_for_gpu(&run->call), .keeps_loops = setting_lists("TILEC_DISABLE", "raise-loops")};
    if (run->action == ACTION_RUN)
        find_overlaps(run, &target, same_as);
    if ((status = tensorir_lower(run->kernel, target, &run->lowered, run->report)) == TILEC_OK)
        status = set_sizes(run, is_imagined);
    for (int i = 0; i < count && status == TILEC_OK && !is_imagined; i++)
        status = check_layout(run, i);
    return status;
}

/* ---- Launches ---- */

static tilec_value tensor_for(const Run *run, const TirBuffer *buffer)
{
    const TirProgram *program = run->lowered->program;
    for (int i = 0; i < program->function->parameters.count; i++)
        if (program->function->parameters.items[i].buffer == buffer)
            return run->arguments[i];
    int at = 0;
    while (program->temporaries.items[at] != buffer)
        at++;
    return (tilec_value){
        .kind = TILEC_VALUE_TENSOR,
        .dtype = (uint8_t)buffer->dtype,
        .device = run->call.device,
        .as.tensor = {run->scratch + run->offsets[at], run->offsets[at + 1] - run->offsets[at]}};
}

static tilec_value number_for(const Run *run, const TirExpr *variable)
{
    const TirFunction *function = run->lowered->program->function;
    tilec_value value = {.kind = TILEC_VALUE_INT, .as.integer = run->values[variable->integer]};
    for (int i = 0; i < function->parameters.count; i++)
        if (function->parameters.items[i].variable == variable)
            value = run->arguments[i];
    if (tir_is_float(variable->dtype) && value.kind != TILEC_VALUE_FLOAT)
        value = (tilec_value){.kind = TILEC_VALUE_FLOAT, .as.real = (double)value.as.integer};
    value.dtype = (uint8_t)variable->dtype;
    value.flags = variable->range.extent != NULL ? TILEC_NO_SPECIALIZE : 0;
    return value;
}

/* `values` has room for the launch's arguments. */
static tilec_call call_for(const Run *run, const TirStep *launch, int choice, tilec_value *values)
{
    int count = 0;
    FOR_EACH (buffer, launch->buffers) {
        values[count] = tensor_for(run, buffer);
        values[count++].flags |= tir_has_buffer(launch->updated, buffer) ? TILEC_TUNE_RESTORE : 0;
    }
    FOR_EACH (number, launch->numbers)
        values[count++] = number_for(run, number);
    values[count++] = (tilec_value){.kind = TILEC_VALUE_INT, .as.integer = choice};
    return (tilec_call){sizeof(tilec_call),
                        values,
                        (size_t)count,
                        {MAX(tir_value(launch->kernels.items[choice].program_count, run->values), 0), 1, 1},
                        .stream = run->call.stream,
                        .device = run->call.device,
                        .switches = run->call.switches,
                        .target = run->call.target};
}

static tilec_status tune(const Run *run, const TirStep *launch, tilec_report **report)
{
    tilec_value *values = calloc((size_t)launch->kernels.count * MAX_TENSORIR_ARGUMENTS, sizeof *values);
    if (values == NULL)
        return report_no_memory(report);
    tilec_call calls[MAX_CHOICES];
    const tilec_call *candidates[MAX_CHOICES];
    for (int i = 0; i < launch->kernels.count; i++) {
        calls[i] = call_for(run, launch, i, values + ((size_t)i * MAX_TENSORIR_ARGUMENTS));
        candidates[i] = &calls[i];
    }
    tilec_tuning tuning = {sizeof tuning,
                           candidates,
                           (size_t)launch->kernels.count,
                           launch->identity,
                           values + launch->buffers.count,
                           (size_t)launch->numbers.count};
    size_t best = 0;
    tilec_status status = tilec_tune(run->lowered->kernels[launch->index], &tuning, &best, report);
    if (status == TILEC_OK)
        run->lowered->choices[launch->index] = (int)best + 1;
    free(values);
    return status;
}

static tilec_status emit_launch(Run *run, tilec_kernel *kernel, const tilec_call *call, tilec_report **report)
{
    char *text;
    tilec_status status = tilec_emit(kernel, call, run->format, &text, report);
    size_t length = run->text != NULL ? strlen(run->text) : 0;
    char *longer = status == TILEC_OK ? realloc(run->text, length + strlen(text) + 1) : NULL;
    if (longer != NULL) {
        memcpy(longer + length, text, strlen(text) + 1);
        run->text = longer;
    }
    tilec_free(text);
    return status == TILEC_OK && longer == NULL ? report_no_memory(report) : status;
}

/* Where the next call into the API may start a list without losing what has been reported so far. */
static tilec_report **end_of_reports(const Run *run)
{
    tilec_report **end = run->report;
    while (end != NULL && *end != NULL)
        end = &(*end)->next;
    return end;
}

static tilec_status make_launch(Run *run, const TirStep *launch)
{
    tilec_kernel *kernel = run->lowered->kernels[launch->index];
    _Atomic int *choice = &run->lowered->choices[launch->index];
    bool is_empty = tir_value(launch->kernels.items[0].program_count, run->values) <= 0;
    if (run->action == ACTION_RUN && is_empty)
        return TILEC_OK;
    tilec_status status = run->action == ACTION_RUN && *choice == 0 && launch->kernels.count > 1
                              ? tune(run, launch, end_of_reports(run))
                              : TILEC_OK;
    if (status != TILEC_OK)
        return status;
    tilec_value values[MAX_TENSORIR_ARGUMENTS];
    tilec_call call = call_for(run, launch, MAX(*choice - 1, 0), values);
    if (run->action == ACTION_EMIT)
        return emit_launch(run, kernel, &call, end_of_reports(run));
    return (run->action == ACTION_RUN ? tilec_launch : tilec_compile)(kernel, &call, NULL,
                                                                      end_of_reports(run));
}

static tilec_status take_steps(Run *run, TirSteps steps)
{
    tilec_status status = TILEC_OK;
    FOR_EACH (step, steps) {
        int64_t count = step->loop != NULL && run->action == ACTION_RUN
                            ? tir_value(step->loop->range.extent, run->values)
                            : 1;
        for (int64_t i = 0; i < count && status == TILEC_OK; i++) {
            if (step->loop != NULL)
                run->values[step->loop->integer] = i;
            status = step->loop != NULL ? take_steps(run, step->steps) : make_launch(run, step);
        }
    }
    return status;
}

/* ---- Temporaries ---- */

/* Returns the bytes that they take together, or 0 if that is beyond any memory. */
static uint64_t lay_out_temporaries(Run *run)
{
    const TirProgram *program = run->lowered->program;
    run->offsets[0] = 0;
    for (int i = 0; i < program->temporaries.count; i++) {
        int64_t size = MAX(tir_value(program->temporary_sizes.items[i], run->values), 1);
        if (size > (int64_t)1 << 48)
            return 0;
        run->offsets[i + 1] =
            run->offsets[i] +
            (uint64_t)round_up(size * tir_dtype_bytes(program->temporaries.items[i]->dtype), ALIGNMENT);
    }
    return run->offsets[program->temporaries.count];
}

static tilec_status run_on_gpu(Run *run, uint64_t size)
{
    CudaScope scope;
    Scratch *scratch = NULL;
    tilec_status status = cuda_enter(run->call.device.index, &scope, run->report);
    if (status != TILEC_OK)
        return status;
    status = cuda_report(run->report, scratch_take(scope.identity, run->call.stream, size, &scratch),
                         "allocate temporaries");
    if (status == TILEC_OK) {
        run->scratch = (char *)(uintptr_t)scratch->memory;
        status = take_steps(run, run->lowered->program->steps);
        scratch_give_back(scratch);
    }
    cuda_leave(&scope);
    return status;
}

/* Fresh pages cost more than most kernels do, so the memory is kept for the next call. */
static tilec_status run_on_cpu(Run *run, uint64_t size)
{
    Arena *arena = atomic_exchange(&run->kernel->spare, NULL);
    if (arena == NULL || arena->size < size) {
        free(arena);
        if ((arena = aligned_alloc(ALIGNMENT, ALIGNMENT + size)) == NULL)
            return report_printf(run->report, TILEC_ERROR_MEMORY,
                                 "there is no room for the %" PRIu64 " bytes of temporaries of %s", size,
                                 run->function->name);
        arena->size = size;
    }
    run->scratch = (char *)arena + ALIGNMENT;
    tilec_status status = take_steps(run, run->lowered->program->steps);
    free(atomic_exchange(&run->kernel->spare, arena));
    return status;
}

static tilec_status perform(Run *run, tilec_kernel *kernel, const tilec_call *call)
{
    if (call->struct_size <= offsetof(tilec_call, target))
        return report_printf(run->report, TILEC_ERROR_ARGUMENT,
                             "set the call's struct_size to sizeof(tilec_call)");
    copy_sized_in(&run->call, sizeof run->call, call);
    run->kernel = kernel->tensorir;
    run->function = run->kernel->function;
    tilec_status status = bind_arguments(run, kernel);
    if (status != TILEC_OK)
        return status;
    uint64_t size = lay_out_temporaries(run);
    run->scratch = (char *)((uintptr_t)1 << 46);
    if (run->action != ACTION_RUN || run->lowered->program->temporaries.count == 0)
        return take_steps(run, run->lowered->program->steps);
    if (size == 0)
        return report_printf(run->report, TILEC_ERROR_MEMORY,
                             "the temporaries of %s are larger than any memory", run->function->name);
    return run->call.device.kind == TILEC_DEVICE_CUDA ? run_on_gpu(run, size) : run_on_cpu(run, size);
}

tilec_status tensorir_dispatch(tilec_kernel *kernel, const tilec_call *call, bool runs,
                               const tilec_variant **variant, tilec_report **report)
{
    Run run; /* too large to clear on every call */
    run.action = runs ? ACTION_RUN : ACTION_COMPILE;
    run.report = report;
    tilec_status status = perform(&run, kernel, call);
    if (variant != NULL && status == TILEC_OK)
        *variant = &kernel->tensorir->summary.public;
    return status;
}

tilec_status tensorir_emit(tilec_kernel *kernel, const tilec_call *call, tilec_format format, char **text,
                           tilec_report **report)
{
    Run run = {.action = ACTION_EMIT, .format = format, .text = calloc(1, 1), .report = report};
    tilec_status status = run.text != NULL ? perform(&run, kernel, call) : report_no_memory(report);
    if (status != TILEC_OK)
        free(run.text);
    *text = status == TILEC_OK ? run.text : NULL;
    return status;
}
