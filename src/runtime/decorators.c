#include "runtime/decorators.h"

#include "base/bits.h"
#include "runtime/report.h"

#include <string.h>

Decorators decorators_open(Context *context, tilec_kernel *kernel)
{
    Decorators decorators = {.context = context, .kernel = kernel};
    decorators.host = script_open(context, kernel->script, &decorators.file);
    return decorators;
}

const tilec_value *argument_of_call(const tilec_kernel *kernel, const tilec_call *call, const char *name)
{
    for (size_t i = 0; i < call->argument_count; i++) {
        const tilec_value *value = &call->arguments[i];
        bool matches =
            value->name ? strcmp(value->name, name) == 0 : kernel_parameter_index(kernel, name) == (int)i;
        if (matches && value->kind != TILEC_VALUE_DEFAULT)
            return value;
    }
    return NULL;
}

/* A call that may be changed, with room for more arguments. */
typedef struct Draft {
    tilec_call call;
    tilec_value *arguments;
} Draft;

static Draft *draft_of(Context *context, const tilec_call *call, size_t room)
{
    Draft *draft = NEW(context, Draft);
    copy_sized_in(&draft->call, sizeof draft->call, call);
    draft->call.struct_size = sizeof draft->call;
    draft->arguments = NEW_ARRAY(context, tilec_value, draft->call.argument_count + room);
    for (size_t i = 0; i < draft->call.argument_count; i++)
        draft->arguments[i] = draft->call.arguments[i];
    draft->call.arguments = draft->arguments;
    return draft;
}

static void set_option(int32_t *option, int64_t value)
{
    if (*option == 0)
        *option = (int32_t)value;
}

static void supply(const Decorators *decorators, Draft *draft, const char *name, const tilec_object *object)
{
    const tilec_kernel *kernel = decorators->kernel;
    int32_t *option = strcmp(name, "num_warps") == 0    ? &draft->call.num_warps
                      : strcmp(name, "num_stages") == 0 ? &draft->call.num_stages
                                                        : NULL;
    if (option != NULL)
        set_option(option, object->integer);
    if ((option != NULL && kernel_parameter_index(kernel, name) < 0) ||
        argument_of_call(kernel, &draft->call, name) != NULL)
        return;
    tilec_value value = value_of_object(object);
    if (value.kind == TILEC_VALUE_DEFAULT)
        fail_at(decorators->context, TILEC_ERROR_ARGUMENT, NO_SPAN,
                "only Python could work out '%s' of %s; pass it as an argument", name,
                kernel->definition.name);
    value.name = name;
    value.flags = decorators->flags;
    draft->arguments[draft->call.argument_count++] = value;
}

const tilec_call *call_with_value(const Decorators *decorators, const tilec_call *call, const char *name,
                                  const tilec_object *value)
{
    Draft *draft = draft_of(decorators->context, call, 1);
    supply(decorators, draft, name, value);
    return &draft->call;
}

static void flag_tensors(const tilec_kernel *kernel, Draft *draft, NameList names, uint16_t flag)
{
    for (int i = 0; i < names.count; i++) {
        const tilec_value *value = argument_of_call(kernel, &draft->call, names.items[i]);
        if (value != NULL && value->kind == TILEC_VALUE_TENSOR)
            draft->arguments[value - draft->arguments].flags |= flag;
    }
}

const tilec_call *call_with_config(const Decorators *decorators, const tilec_call *call, int config)
{
    const FileKernel *file = decorators->file;
    const FileConfig *chosen = &file->configs.items[config];
    Draft *draft = draft_of(decorators->context, call, chosen->constants.count);
    flag_tensors(decorators->kernel, draft, file->reset_to_zero, TILEC_TUNE_ZERO);
    flag_tensors(decorators->kernel, draft, file->restore_value, TILEC_TUNE_RESTORE);
    for (size_t i = 0; i < chosen->constants.count; i++)
        supply(decorators, draft, chosen->constants.names[i], &chosen->constants.items[i]);
    draft->call.switches |= file->configs.count > 1 ? TILEC_REORDER_SUMS : 0;
    set_option(&draft->call.num_warps, chosen->warp_count);
    set_option(&draft->call.num_stages, chosen->stage_count);
    set_option(&draft->call.num_ctas, chosen->cluster_size);
    set_option(&draft->call.max_registers, chosen->max_registers);
    return &draft->call;
}

static void require_constants(const Decorators *decorators, const tilec_call *call)
{
    const tilec_kernel *kernel = decorators->kernel;
    const FileKernel *file = decorators->file;
    for (size_t i = 0; i < kernel->definition.parameter_count; i++) {
        const tilec_parameter *parameter = &kernel->definition.parameters[i];
        bool is_missing = (parameter->flags & TILEC_CONSTANT) &&
                          kernel->defaults[i].kind == TILEC_VALUE_DEFAULT &&
                          argument_of_call(kernel, call, parameter->name) == NULL;
        for (int j = 0; j < file->heuristics.count; j++)
            is_missing &= strcmp(file->heuristics.items[j].name, parameter->name) != 0;
        if (is_missing)
            fail_at(decorators->context, TILEC_ERROR_ARGUMENT, NO_SPAN,
                    "pass '%s' as an argument: %s cannot be tuned here, since %s", parameter->name,
                    kernel->definition.name, file->why_no_configs);
    }
}

int count_configs(const Decorators *decorators, const tilec_call *call)
{
    const FileKernel *file = decorators->file;
    if (file->why_no_configs != NULL)
        require_constants(decorators, call);
    bool gives_some = false;
    for (int i = 0; i < file->configs.count; i++) {
        const tilec_object *constants = &file->configs.items[i].constants;
        for (size_t j = 0; j < constants->count; j++, gives_some = true)
            if (argument_of_call(decorators->kernel, call, constants->names[j]) == NULL)
                return file->configs.count;
    }
    return gives_some ? 0 : file->configs.count;
}

tilec_object apply_heuristic(const Decorators *decorators, int index, const Binding *binding)
{
    tilec_object arguments = argument_values(decorators->context, &decorators->host, binding);
    return file_heuristic_value(decorators->file, index, file_heuristic_expression(decorators->file, index),
                                &arguments);
}

/* ---- Completing a call that is to run ---- */

typedef struct Completion {
    Decorators decorators;
    const tilec_call *call; /* as given, and in the end the result */
    bool tunes;
    tilec_report **report;
    Binding *binding;      /* room for one */
    tilec_status status;   /* of a call that has reported for itself */
    tilec_tuning *listing; /* if not NULL, it gets the candidates, and none is chosen */
} Completion;

static const tilec_call *with_heuristics(Completion *completion, const tilec_call *call)
{
    const Decorators *decorators = &completion->decorators;
    for (int i = 0; i < decorators->file->heuristics.count && completion->status == TILEC_OK; i++) {
        const char *name = decorators->file->heuristics.items[i].name;
        if (argument_of_call(decorators->kernel, call, name) != NULL)
            continue;
        completion->status = bind_call(completion->binding, decorators->kernel, call, completion->report);
        if (completion->status == TILEC_OK) {
            tilec_object value = apply_heuristic(decorators, i, completion->binding);
            call = call_with_value(decorators, call, name, &value);
        }
    }
    return call;
}

static void set_key(const Decorators *decorators, const tilec_call *call, tilec_tuning *tuning)
{
    NameList names = decorators->file->key;
    tilec_value *key = NEW_ARRAY(decorators->context, tilec_value, names.count);
    for (int i = 0; i < names.count; i++) {
        const tilec_value *value = argument_of_call(decorators->kernel, call, names.items[i]);
        if (value != NULL && value->kind != TILEC_VALUE_TENSOR)
            key[tuning->key_count++] = *value;
    }
    tuning->key = key;
    tuning->identity = script_identity(decorators->context, decorators->kernel);
}

static void complete(Context *context, void *argument)
{
    Completion *completion = argument;
    const Decorators *decorators = &completion->decorators;
    completion->decorators = decorators_open(context, decorators->kernel);
    completion->binding = NEW(context, Binding);
    const tilec_call *given = &draft_of(context, completion->call, 0)->call;
    int configs = count_configs(decorators, given), count = completion->tunes ? MAX(configs, 1) : 1;
    const tilec_call **candidates = NEW_ARRAY(context, const tilec_call *, count);
    for (int i = 0; i < count; i++)
        candidates[i] =
            with_heuristics(completion, configs > 0 ? call_with_config(decorators, given, i) : given);

    tilec_tuning tuning = {
        .struct_size = sizeof tuning, .candidates = candidates, .candidate_count = (size_t)count};
    size_t best = 0;
    if (count > 1)
        set_key(decorators, given, &tuning);
    if (completion->listing != NULL)
        *completion->listing = tuning;
    else if (count > 1 && completion->status == TILEC_OK)
        completion->status = tilec_tune(decorators->kernel, &tuning, &best, completion->report);
    completion->call = candidates[best];
}

static tilec_status run_completion(Context *context, Completion *completion)
{
    if (context == NULL)
        return report_no_memory(completion->report);
    tilec_status status =
        report_context(completion->report, context, context_run(context, complete, completion));
    return status != TILEC_OK ? status : completion->status;
}

tilec_status complete_call(Context *context, tilec_kernel *kernel, const tilec_call **call, bool tunes,
                           tilec_report **report)
{
    Completion completion = {.decorators.kernel = kernel, .call = *call, .tunes = tunes, .report = report};
    tilec_status status = run_completion(context, &completion);
    *call = completion.call;
    return status;
}

tilec_status list_candidates(Context *context, tilec_kernel *kernel, const tilec_call *call,
                             tilec_tuning *tuning, tilec_report **report)
{
    return run_completion(
        context,
        &(Completion){
            .decorators.kernel = kernel, .call = call, .tunes = true, .report = report, .listing = tuning});
}
