/* What `@autotune` and `@heuristics` do in Python, for a kernel from a file: they complete its calls. */
#include "runtime/script.h"

#include "runtime/report.h"

#include <string.h>

/* A call that has room to gain arguments. */
typedef struct Draft {
    tilec_call call;
    LIST(tilec_value) arguments;
} Draft;

typedef struct Completion {
    tilec_kernel *kernel;
    const tilec_call *given;
    bool tunes;
    tilec_report **report;
    OpenHost host;
    const FileKernel *file;
    Binding *binding;    /* room for one */
    tilec_status status; /* of a call that has reported for itself */
    const tilec_call *result;
    tilec_tuning *listing; /* if not NULL, it gets the candidates, and none is chosen */
} Completion;

static tilec_value *find_argument(const tilec_kernel *kernel, const Draft *draft, const char *name)
{
    for (int i = 0; i < draft->arguments.count; i++) {
        tilec_value *value = &draft->arguments.items[i];
        bool matches =
            value->name ? strcmp(value->name, name) == 0 : kernel_parameter_index(kernel, name) == i;
        if (matches && value->kind != TILEC_VALUE_DEFAULT)
            return value;
    }
    return NULL;
}

static void set_option(int32_t *option, int64_t value)
{
    if (*option == 0)
        *option = (int32_t)value;
}

/* What the caller gave stays. */
static void supply(Context *context, const tilec_kernel *kernel, Draft *draft, const char *name,
                   const tilec_object *object)
{
    if (strcmp(name, "num_warps") == 0)
        set_option(&draft->call.num_warps, object->integer);
    if (strcmp(name, "num_stages") == 0)
        set_option(&draft->call.num_stages, object->integer);
    bool is_option = strcmp(name, "num_warps") == 0 || strcmp(name, "num_stages") == 0;
    if ((is_option && kernel_parameter_index(kernel, name) < 0) || find_argument(kernel, draft, name) != NULL)
        return;
    tilec_value value = value_of_object(object);
    if (value.kind == TILEC_VALUE_DEFAULT)
        fail_at(context, TILEC_ERROR_ARGUMENT, NO_SPAN,
                "only Python could work out '%s' of %s; pass it as an argument", name,
                kernel->definition.name);
    value.name = name;
    LIST_PUSH(context, &draft->arguments, value);
    draft->call.arguments = draft->arguments.items;
    draft->call.argument_count = (size_t)draft->arguments.count;
}

static void flag_tensors(const tilec_kernel *kernel, Draft *draft, NameList names, uint16_t flag)
{
    for (int i = 0; i < names.count; i++) {
        tilec_value *value = find_argument(kernel, draft, names.items[i]);
        if (value != NULL && value->kind == TILEC_VALUE_TENSOR)
            value->flags |= flag;
    }
}

static Draft *draft_of(Context *context, const Completion *completion)
{
    Draft *draft = NEW(context, Draft);
    copy_sized_in(&draft->call, sizeof draft->call, completion->given);
    draft->call.struct_size = sizeof draft->call;
    for (size_t i = 0; i < draft->call.argument_count; i++)
        LIST_PUSH(context, &draft->arguments, draft->call.arguments[i]);
    draft->call.arguments = draft->arguments.items;
    flag_tensors(completion->kernel, draft, completion->file->reset_to_zero, TILEC_TUNE_ZERO);
    flag_tensors(completion->kernel, draft, completion->file->restore_value, TILEC_TUNE_RESTORE);
    return draft;
}

/* The call with one configuration, if there is any, and then the heuristics. */
static const tilec_call *complete_with(Context *context, Completion *completion, const FileConfig *config)
{
    const FileKernel *file = completion->file;
    Draft *draft = draft_of(context, completion);
    if (config != NULL) {
        for (size_t i = 0; i < config->constants.count; i++)
            supply(context, completion->kernel, draft, config->constants.names[i],
                   &config->constants.items[i]);
        draft->call.switches |= file->configs.count > 1 ? TILEC_REORDER_SUMS : 0;
        set_option(&draft->call.num_warps, config->warp_count);
        set_option(&draft->call.num_stages, config->stage_count);
        set_option(&draft->call.num_ctas, config->cluster_size);
        set_option(&draft->call.max_registers, config->max_registers);
    }
    for (int i = 0; i < file->heuristics.count && completion->status == TILEC_OK; i++) {
        const char *name = file->heuristics.items[i].name;
        if (find_argument(completion->kernel, draft, name) != NULL)
            continue;
        completion->status =
            bind_call(completion->binding, completion->kernel, &draft->call, completion->report);
        if (completion->status == TILEC_OK) {
            tilec_object arguments = argument_values(context, &completion->host, completion->binding);
            tilec_object value = file_heuristic_value(file, i, &arguments);
            supply(context, completion->kernel, draft, name, &value);
        }
    }
    return &draft->call;
}

/* Whether the call itself gives every constant that the configurations would. */
static bool needs_no_config(const Completion *completion, const Draft *given)
{
    bool gives_some = false;
    for (int i = 0; i < completion->file->configs.count; i++) {
        const tilec_object *constants = &completion->file->configs.items[i].constants;
        for (size_t j = 0; j < constants->count; j++, gives_some = true)
            if (find_argument(completion->kernel, given, constants->names[j]) == NULL)
                return false;
    }
    return gives_some || completion->file->configs.count == 0;
}

static void require_constants(Context *context, const Completion *completion, const Draft *given)
{
    const tilec_kernel *kernel = completion->kernel;
    for (size_t i = 0; i < kernel->definition.parameter_count; i++) {
        const tilec_parameter *parameter = &kernel->definition.parameters[i];
        bool is_missing = (parameter->flags & TILEC_CONSTANT) &&
                          kernel->defaults[i].kind == TILEC_VALUE_DEFAULT &&
                          find_argument(kernel, given, parameter->name) == NULL;
        for (int j = 0; j < completion->file->heuristics.count; j++)
            is_missing &= strcmp(completion->file->heuristics.items[j].name, parameter->name) != 0;
        if (is_missing)
            fail_at(context, TILEC_ERROR_ARGUMENT, NO_SPAN,
                    "pass '%s' as an argument: %s cannot be tuned here, since %s", parameter->name,
                    kernel->definition.name, completion->file->why_no_configs);
    }
}

static void complete(Context *context, void *argument)
{
    Completion *completion = argument;
    completion->host = script_open(context, completion->kernel->script, &completion->file);
    completion->binding = NEW(context, Binding);
    const FileKernel *file = completion->file;
    const Draft *given = draft_of(context, completion);
    if (file->why_no_configs != NULL)
        require_constants(context, completion, given);
    if (needs_no_config(completion, given) || !completion->tunes) {
        completion->result = complete_with(context, completion,
                                           needs_no_config(completion, given) ? NULL : file->configs.items);
        if (completion->listing != NULL) {
            completion->listing->candidates = COPY_ARRAY(context, const tilec_call *, &completion->result, 1);
            completion->listing->candidate_count = 1;
        }
        return;
    }
    const tilec_call **candidates = NEW_ARRAY(context, const tilec_call *, file->configs.count);
    for (int i = 0; i < file->configs.count; i++)
        candidates[i] = complete_with(context, completion, &file->configs.items[i]);
    LIST(tilec_value) key = {0};
    for (int i = 0; i < file->key.count; i++) {
        const tilec_value *value = find_argument(completion->kernel, given, file->key.items[i]);
        if (value != NULL && value->kind != TILEC_VALUE_TENSOR)
            LIST_PUSH(context, &key, *value);
    }
    tilec_tuning tuning = {.struct_size = sizeof tuning,
                           .candidates = candidates,
                           .candidate_count = (size_t)file->configs.count,
                           .identity = script_identity(context, completion->kernel),
                           .key = key.items,
                           .key_count = (size_t)key.count};
    size_t best = 0;
    if (completion->listing != NULL)
        *completion->listing = tuning;
    else if (completion->status == TILEC_OK)
        completion->status = tilec_tune(completion->kernel, &tuning, &best, completion->report);
    completion->result = candidates[best];
}

tilec_status complete_call(Context *context, tilec_kernel *kernel, const tilec_call **call, bool tunes,
                           tilec_report **report)
{
    if (context == NULL)
        return report_no_memory(report);
    Completion completion = {.kernel = kernel, .given = *call, .tunes = tunes, .report = report};
    tilec_status status = report_context(report, context, context_run(context, complete, &completion));
    *call = completion.result;
    return status != TILEC_OK ? status : completion.status;
}

tilec_status list_candidates(Context *context, tilec_kernel *kernel, const tilec_call *call,
                             tilec_tuning *tuning, tilec_report **report)
{
    if (context == NULL)
        return report_no_memory(report);
    Completion completion = {
        .kernel = kernel, .given = call, .tunes = true, .report = report, .listing = tuning};
    tilec_status status = report_context(report, context, context_run(context, complete, &completion));
    return status != TILEC_OK ? status : completion.status;
}
