/* `tilec_build`: the two files, and what every one of them starts with. */
#include "runtime/export/export.h"
#include "runtime/report.h"
#include "runtime/tuner/records.h"

#include <string.h>

/* Headers of several builds may meet, so this part has a guard of its own, and may only ever gain
 * statuses. */
static const char shared_declarations[] =
#include "run.h.inc"
    ;

static const char common_support[] =
#include "common.c.inc"
    ;

void build_pass_on(Build *build, tilec_status status)
{
    build->has_reported = status != TILEC_OK;
    if (status != TILEC_OK)
        fail_at(build->context, status, NO_SPAN, "a kernel failed");
}

void build_bind(Build *build, tilec_kernel *kernel, const tilec_call *call, size_t target, Binding *binding)
{
    tilec_call targeted = *call;
    targeted.target = build->request.targets[target];
    build_pass_on(build, bind_call(binding, kernel, &targeted, build->report));
}

bool build_compile(Build *build, const Binding *binding, bool may_lose)
{
    Compilation *compilation = &build->compilation;
    compilation_abandon(compilation);
    compilation_start(compilation, binding, true, build->report);
    compilation_build(compilation);
    if (may_lose && is_loss(compilation->status))
        return false;
    build_pass_on(build, compilation_report(compilation, build->report));
    return true;
}

static tilec_build_entry read_entry(const Build *build, const tilec_build_entry *given)
{
    Context *context = build->context;
    tilec_build_entry entry;
    copy_sized_in(&entry, sizeof entry, given);
    if (entry.kernel == NULL || entry.call == NULL)
        fail_at(context, TILEC_ERROR_ARGUMENT, NO_SPAN,
                "an entry needs its struct_size, a kernel and a call");
    tilec_call *call = NEW(context, tilec_call);
    copy_sized_in(call, sizeof *call, entry.call);
    call->struct_size = sizeof *call;
    entry.call = call;
    entry.function = entry.function ? entry.function : entry.kernel->definition.name;
    if (!can_name_function(context, entry.function,
                           string_printf(context, "%s%s", common_support, build->exporter->support)))
        fail_at(context, TILEC_ERROR_ARGUMENT, NO_SPAN,
                "a C function cannot be called '%s'; give it another name", entry.function);
    return entry;
}

/* Writes the function of the entry `first`, whose other versions may follow it anywhere. */
static void append_function(Build *build, size_t first)
{
    Context *context = build->context;
    const tilec_build_entry *entry = &build->entries[first];
    LIST(tilec_build_entry) versions = {0};
    for (size_t i = first; i < build->request.entry_count; i++)
        if (strcmp(build->entries[i].function, entry->function) == 0)
            LIST_PUSH(context, &versions, build->entries[i]);
    for (int i = 0; i < versions.count; i++)
        if (versions.items[i].kernel->tensorir != NULL && (versions.count > 1 || entry->condition != NULL))
            fail_at(context, TILEC_ERROR_ARGUMENT, NO_SPAN,
                    "%s is TensorIR, which has one version and no condition", entry->function);
    Signature signature = entry->kernel->tensorir ? append_tensorir(build, entry)
                                                  : append_versions(build, versions.items, versions.count);
    append_public_functions(build, entry->function, signature);
}

static void begin_files(Build *build)
{
    static const char notice[] = "/* Built by tilec " TILEC_VERSION ". Do not edit. */\n";
    Context *context = build->context;
    const char *name = build->request.name;
    if (name == NULL || name[0] == '\0' || name[strcspn(name, "\"\\\r\n")] != '\0')
        fail_at(context, TILEC_ERROR_ARGUMENT, NO_SPAN,
                "a build needs a name that an #include line can hold");
    build->source = build->header = (Text){.context = context};
    text_printf(&build->source, "%s#include \"%s.h\"\n\n%s\n%s", notice, name, common_support,
                build->exporter->support);
    const char *guard = build->entries[0].function; /* which no other build in a program can have */
    text_printf(&build->header,
                "%s#ifndef TILEC_BUILT_%s\n#define TILEC_BUILT_%s\n\n"
                "#include <stdbool.h>\n#include <stddef.h>\n#include <stdint.h>\n\n"
                "#ifdef __cplusplus\nextern \"C\" {\n#endif\n\n%s\n"
                "/* These run on %s. Where a function writes through a pointer, each other pointer must be\n"
                " * equal to that one, or share no memory with it. */\n",
                notice, guard, guard, shared_declarations,
                build->exporter == &gpu_exporter ? "an NVIDIA GPU" : "the CPU");
}

static void build_files(Context *context, void *argument)
{
    static const char *const cpu_targets[] = {"avx512", "avx2", "portable"};
    Build *build = argument;
    tilec_build_request *request = &build->request;
    if (request->entry_count == 0)
        fail_at(context, TILEC_ERROR_ARGUMENT, NO_SPAN,
                "a build needs its struct_size, and at least one entry");
    if (request->tuning_records != NULL)
        check_tuning_records(context, request->tuning_records);
    if (request->target_count == 0) {
        request->targets = cpu_targets;
        request->target_count = COUNT_OF(cpu_targets);
    }
    build->exporter = starts_with(request->targets[0], "sm_") ? &gpu_exporter : &cpu_exporter;
    build->entries = NEW_ARRAY(context, tilec_build_entry, request->entry_count);
    for (size_t i = 0; i < request->entry_count; i++)
        build->entries[i] = read_entry(build, request->entries[i]);

    begin_files(build);
    Map written = {0};
    for (size_t i = 0; i < request->entry_count; i++) {
        if (map_get_string(&written, build->entries[i].function) == NULL)
            append_function(build, i);
        map_put_string(context, &written, build->entries[i].function, build);
    }
    text_append(&build->header, "\n#ifdef __cplusplus\n}\n#endif\n\n#endif\n");
    build->results[0] = text_for_caller(context, text_string(&build->source));
    build->results[1] = text_for_caller(context, text_string(&build->header));
}

tilec_status tilec_build(const tilec_build_request *request, char **source, char **header,
                         tilec_report **report)
{
    report_begin(report);
    *source = *header = NULL;
    Build build = {.context = context_create(), .report = report};
    if (build.context == NULL)
        return report_no_memory(report);
    copy_sized_in(&build.request, sizeof build.request, request);
    tilec_status status = context_run(build.context, build_files, &build);
    report_context(report, build.context, build.has_reported ? TILEC_OK : status);
    compilation_abandon(&build.compilation);
    context_destroy(build.context);
    if (status == TILEC_OK) {
        *source = build.results[0];
        *header = build.results[1];
    } else {
        tilec_free(build.results[0]);
    }
    return status;
}
