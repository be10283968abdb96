/* `tilec_build`: the header, and the functions that choose among versions. */
#include "runtime/dtypes.h"
#include "runtime/export/export.h"
#include "runtime/objects.h"
#include "runtime/report.h"

#include <inttypes.h>
#include <string.h>

/* Headers of several builds may meet, so this part has a guard of its own, and may only ever gain statuses.
 */
static const char shared_declarations[] =
    "#ifndef TILEC_RUN_1\n"
    "#define TILEC_RUN_1\n"
    "/* How a built function runs. NULL stands for all zeros. */\n"
    "typedef struct tilec_run {\n"
    "    /* Memory for the call alone, as much as the function's _scratch_size gives, on the kernel's "
    "device. */\n"
    "    void *scratch;\n"
    "    size_t scratch_size;\n"
    "    /* On a GPU: a CUstream or cudaStream_t of the current context. */\n"
    "    void *stream;\n"
    "    /* On the CPU, optional: must call task(state, i) once for each i below count, on any threads, and "
    "return\n"
    "     * when all have returned. count is at most thread_count. */\n"
    "    void (*parallel)(void *user, void (*task)(void *state, int i), void *state, int count);\n"
    "    void *user;\n"
    "    int thread_count;\n"
    "} tilec_run;\n"
    "\n"
    "/* What a built function returns. */\n"
    "enum {\n"
    "    TILEC_RUN_OK = 0,\n"
    "    TILEC_RUN_NO_VERSION = 1,    /* none was built for these arguments, or for this machine */\n"
    "    TILEC_RUN_BAD_GRID = 2,      /* an extent is negative or too large */\n"
    "    TILEC_RUN_SMALL_SCRATCH = 3,\n"
    "    TILEC_RUN_ASSERTION = 4,     /* one of the kernel's failed */\n"
    "    TILEC_RUN_NO_DEVICE = 5,     /* there is no driver for CUDA 12, or no current context */\n"
    "    TILEC_RUN_DRIVER = 1000      /* plus the driver's CUresult */\n"
    "};\n"
    "#endif\n";

static const char common_support[] =
    "#define HELPER static inline __attribute__((unused))\n"
    "enum { NOT_THIS_ONE = -1 };\n"
    "static const tilec_run plain_run = {NULL, 0, NULL, NULL, NULL, 0};\n"
    "HELPER uint64_t float_bits(float a) { uint32_t b; __builtin_memcpy(&b, &a, 4); return b; }\n"
    "HELPER uint64_t double_bits(double a) { uint64_t b; __builtin_memcpy(&b, &a, 8); return b; }\n"
    "HELPER int is_bad_grid(const int64_t *grid)\n"
    "{\n"
    "    int64_t total;\n"
    "    return (uint64_t)(grid[0] | grid[1] | grid[2]) > INT32_MAX ||\n"
    "           __builtin_mul_overflow(grid[0] * grid[1], grid[2], &total);\n"
    "}\n";

typedef struct Entry {
    tilec_build_entry given;
    Binding *binding; /* for the first target; the others differ in nothing else */
} Entry;

typedef struct Build {
    Context *context;
    tilec_build_request request;
    tilec_report **report;
    bool has_reported; /* the failure is in the report already */
    const Exporter *exporter;
    Entry *entries;
    Compilation compilation;
    Text source, header;
    Map pieces; /* from what a piece holds to its name, so that none appears twice */
    char *results[2];
} Build;

/* The function being written. */
typedef struct Export {
    const Entry *first;
    Text body;
    ExtraNames extras;
    bool *is_written; /* for each leaf, by any version */
    Map tests;        /* those made already, which a later version could never pass */
} Export;

static void pass_on(Build *build, tilec_status status)
{
    build->has_reported = status != TILEC_OK;
    if (status != TILEC_OK)
        fail_at(build->context, status, NO_SPAN, "a kernel failed");
}

static bool is_identifier(const char *name)
{
    static const char letters[] = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_";
    return name[strspn(name, letters)] == '\0' && name[0] > '9';
}

/* Keywords of C and C++, and what the usual headers and compilers define as macros. */
static bool is_reserved(const char *name)
{
    static const char words[] = " alignas alignof asm auto bitand bitor bool case catch char compl complex "
                                "concept const constexpr default "
                                "delete do double enum errno explicit export extern false float friend goto "
                                "I inline int linux long mutable "
                                "namespace new noexcept NULL nullptr operator private protected public "
                                "register requires restrict run short "
                                "signed size_t sizeof static stderr stdin stdout struct switch template this "
                                "throw true typedef typeid typename "
                                "typeof union unix unsigned using virtual void volatile xor ";
    size_t length = strlen(name);
    for (const char *at = words; (at = strstr(at + 1, name)) != NULL;)
        if (at[-1] == ' ' && at[length] == ' ')
            return true;
    return false;
}

static const char *c_type(tilec_dtype dtype)
{
    static const char *const names[PUBLIC_DTYPE_COUNT] = {
        [TILEC_BOOL] = "bool",           [TILEC_INT8] = "int8_t",
        [TILEC_INT16] = "int16_t",       [TILEC_INT32] = "int32_t",
        [TILEC_INT64] = "int64_t",       [TILEC_UINT8] = "uint8_t",
        [TILEC_UINT16] = "uint16_t",     [TILEC_UINT32] = "uint32_t",
        [TILEC_UINT64] = "uint64_t",     [TILEC_FLOAT16] = "uint16_t",
        [TILEC_BFLOAT16] = "uint16_t",   [TILEC_FLOAT32] = "float",
        [TILEC_FLOAT64] = "double",      [TILEC_FLOAT8_E4M3] = "uint8_t",
        [TILEC_FLOAT8_E5M2] = "uint8_t", [TILEC_FLOAT8_E4M3_BIAS15] = "uint8_t"};
    return names[dtype];
}

static bool is_small_float(tilec_dtype dtype)
{
    return dtype_is_float(public_dtypes[dtype].dtype) && dtype_bits(public_dtypes[dtype].dtype) < 32;
}

static const char *name_in_c(Context *context, const char *name, int position)
{
    return !is_identifier(name) ? string_printf(context, "argument_%d", position)
           : is_reserved(name)  ? string_printf(context, "%s_", name)
                                : name;
}

/* The items of a tuple are numbered after it. */
static const char *leaf_name(Context *context, const Binding *binding, int leaf)
{
    int parameter = binding->leaves[leaf].parameter, first = leaf;
    const char *name = binding->kernel->definition.parameters[parameter].name;
    while (first > 0 && binding->leaves[first - 1].parameter == parameter)
        first--;
    bool is_item = binding->values[parameter]->kind == TILEC_VALUE_TUPLE;
    return name_in_c(context, is_item ? string_printf(context, "%s_%d", name, leaf - first) : name, leaf);
}

/* Types that C lacks are `void` behind a pointer, and otherwise their bits. */
static const char *parameter_list(Context *context, const Export *export, bool has_names)
{
    const Binding *binding = export->first->binding;
    Text text = {.context = context};
    text_append(&text, "const tilec_run *run");
    for (int leaf = 0; leaf < binding->leaf_count; leaf++) {
        tilec_dtype dtype = leaf_facts(binding, leaf).dtype;
        bool is_tensor = binding->leaves[leaf].tensor != NULL;
        text_printf(&text, ", %s%s %s%s", is_tensor && !export->is_written[leaf] ? "const " : "",
                    is_tensor && is_small_float(dtype) ? "void" : c_type(dtype), is_tensor ? "*" : "",
                    has_names ? leaf_name(context, binding, leaf) : string_printf(context, "a%d", leaf));
        if (has_names && is_small_float(dtype))
            text_printf(&text, " /* %s */", public_dtypes[dtype].name);
    }
    for (int i = 0, position = binding->leaf_count; i < export->extras.count; i++, position++)
        text_printf(&text, ", int64_t %s",
                    has_names ? name_in_c(context, export->extras.items[i], position)
                              : string_printf(context, "a%d", position));
    return text_string(&text);
}

static const char *leaf_bits(Context *context, const Binding *binding, int leaf)
{
    tilec_dtype dtype = leaf_facts(binding, leaf).dtype;
    if (binding->leaves[leaf].tensor != NULL)
        return string_printf(context, "(uintptr_t)a%d", leaf);
    if (dtype == TILEC_FLOAT32 || dtype == TILEC_FLOAT64)
        return string_printf(context, "%s_bits(a%d)", c_type(dtype), leaf);
    return string_printf(context, "(uint%d_t)a%d", 8 * dtype_bytes(public_dtypes[dtype].dtype), leaf);
}

static void append_test(Text *tests, const char *test)
{
    text_printf(tests, "%s%s", tests->length > 0 ? " &&\n        " : "", test);
}

/* A function is not told its tensors' sizes, so two that start apart are taken to stay apart. */
static void append_fact_tests(Text *tests, const Binding *binding, const bool *is_written)
{
    Context *context = tests->context;
    for (int leaf = 0; leaf < binding->leaf_count; leaf++) {
        LeafFacts facts = leaf_facts(binding, leaf);
        int width = dtype_bits(public_dtypes[facts.dtype].dtype), group = facts.parameter.overlap_group;
        if (facts.is_fixed)
            append_test(tests,
                        string_printf(context, "arguments[%d] == %" PRIu64, leaf, binding->bits[leaf]));
        else if (facts.parameter.is_nonnegative)
            append_test(tests, string_printf(context, "arguments[%d] >> %d == 0", leaf, width - 1));
        if (facts.parameter.divisibility > 1)
            append_test(tests, string_printf(context, "arguments[%d] %% %" PRId64 " == 0", leaf,
                                             facts.parameter.divisibility));
        for (int other = 0; group != 0 && other < leaf; other++) {
            int other_group = leaf_facts(binding, other).parameter.overlap_group;
            if (other_group != 0 && other_group != group && (is_written[leaf] || is_written[other]))
                append_test(tests, string_printf(context, "arguments[%d] != arguments[%d]", other, leaf));
        }
    }
}

/* A grid that is given as numbers is only known to suit the sample's own integers. */
static void append_condition(Text *tests, Export *export, const Entry *entry)
{
    const Binding *binding = entry->binding;
    Context *context = tests->context;
    if (entry->given.condition != NULL)
        append_test(tests,
                    string_printf(context, "%s != 0",
                                  condition_in_c(context, binding, &export->extras, entry->given.condition)));
    for (int leaf = 0; binding->call.grid_text == NULL && leaf < binding->leaf_count; leaf++)
        if (binding->leaves[leaf].tensor == NULL &&
            !dtype_is_float(public_dtypes[leaf_facts(binding, leaf).dtype].dtype))
            append_test(tests, string_printf(context, "arguments[%d] == UINT64_C(%" PRIu64 ")", leaf,
                                             binding->bits[leaf]));
}

static void bind_for_target(Build *build, const Entry *entry, const char *target, Binding *binding)
{
    tilec_call call;
    copy_sized_in(&call, sizeof call, entry->given.call);
    call.target = target;
    pass_on(build, bind_call(binding, entry->given.kernel, &call, build->report));
}

/* Appends the piece to the source, and its call to `calls`. Returns whether it has a guard. */
static bool compile_piece(Build *build, Export *export, const Binding *binding, Text *calls)
{
    Context *context = build->context;
    Compilation *compilation = &build->compilation;
    compilation_start(compilation, binding, true, build->report);
    compilation_build(compilation);
    pass_on(build, compilation_report(compilation, build->report));
    if (target_is_gpu(&compilation->target) != (build->exporter == &gpu_exporter) ||
        compilation->target.backend == BACKEND_INTERP || compilation->target.backend == BACKEND_SIM)
        fail_at(context, TILEC_ERROR_ARGUMENT, NO_SPAN,
                "%s cannot be built for %s: a build's targets are all CPUs or all GPUs, and Gluon's own "
                "features need a GPU",
                binding->kernel->definition.name, binding->call.target);
    if (compilation->variant->checks != NULL)
        fail_at(context, TILEC_ERROR_UNSUPPORTED, NO_SPAN,
                "a built function cannot have the checker; unset TILEC_CHECK");
    for (int leaf = 0; leaf < binding->leaf_count; leaf++)
        export->is_written[leaf] |= compilation->variant->public.writes[binding->leaves[leaf].parameter];

    Text unnamed = {.context = context};
    build->exporter->append_piece(&unnamed, "piece", compilation);
    char *name = map_get_string(&build->pieces, text_string(&unnamed));
    if (name == NULL) {
        name = (char *)string_printf(context, "piece%zu", build->pieces.count);
        map_put_string(context, &build->pieces, text_string(&unnamed), name);
        text_printf(&build->source, "\n/* ---- %s, for %s ---- */\n\n", export->first->given.function,
                    compilation->target.name);
        build->exporter->append_piece(&build->source, name, compilation);
    }
    text_printf(calls,
                "        if ((status = %s(run, needed, arguments, grid, &machine)) != NOT_THIS_ONE)\n"
                "            return status;\n",
                name);
    bool has_guard = compilation->plan != NULL && compilation->plan->guard != NULL;
    compilation_abandon(compilation);
    return has_guard;
}

static void append_version(Build *build, Export *export, const Entry *entry, bool is_general)
{
    Context *context = build->context;
    Text tests = {.context = context}, calls = {.context = context};
    append_condition(&tests, export, entry);
    if (is_general && map_get_string(&export->tests, text_string(&tests)) != NULL)
        return;
    if (is_general)
        map_put_string(context, &export->tests, text_string(&tests), export);

    Binding *binding = NEW(context, Binding);
    for (size_t i = 0; i < build->request.target_count; i++) {
        bind_for_target(build, entry, build->request.targets[i], binding);
        if (is_general)
            binding_forget_facts(binding);
        else if (binding->call.grid_text != NULL && evaluate_grid(binding, NULL) != TILEC_OK)
            binding->words[KEY_SWITCHES] |= KEY_NO_GUARD; /* there is no typical grid to fit a guard to */
        if (compile_piece(build, export, binding, &calls)) {
            binding->words[KEY_SWITCHES] |= KEY_NO_GUARD;
            compile_piece(build, export, binding, &calls);
        }
    }
    append_fact_tests(&tests, binding, export->is_written);
    const int64_t *grid = binding->grid;
    text_printf(&export->body,
                "    if (%s) {\n"
                "        const int64_t grid[3] = {%s};\n"
                "        if (is_bad_grid(grid))\n"
                "            return TILEC_RUN_BAD_GRID;\n"
                "        if (grid[0] == 0 || grid[1] == 0 || grid[2] == 0)\n"
                "            return TILEC_RUN_OK;\n"
                "%s    }\n",
                tests.length > 0 ? text_string(&tests) : "1",
                binding->call.grid_text
                    ? grid_in_c(context, binding, &export->extras, binding->call.grid_text)
                    : string_printf(context, "%" PRId64 ", %" PRId64 ", %" PRId64, grid[0], grid[1], grid[2]),
                text_string(&calls));
}

static void append_definitions(Build *build, const Export *export)
{
    Context *context = build->context;
    const Binding *binding = export->first->binding;
    const char *name = export->first->given.function, *parameters = parameter_list(context, export, false);
    Text bits = {.context = context}, names = {.context = context};
    for (int leaf = 0; leaf < binding->leaf_count; leaf++)
        text_printf(&bits, "%s, ", leaf_bits(context, binding, leaf));
    for (int i = 0; i < binding->leaf_count + export->extras.count; i++)
        text_printf(&names, ", a%d", i);
    text_printf(&build->source,
                "\nstatic int choose_for_%s(size_t *needed, %s)\n{\n"
                "    const uint64_t arguments[] = {%s0};\n"
                "    Machine machine;\n"
                "    int status = examine_machine(&machine);\n"
                "    if (status != TILEC_RUN_OK)\n"
                "        return status;\n"
                "%s    return TILEC_RUN_NO_VERSION;\n}\n",
                name, parameters, text_string(&bits), text_string(&export->body));
    text_printf(&build->source,
                "\nint %s(%s)\n{\n    return choose_for_%s(NULL, run ? run : &plain_run%s);\n}\n", name,
                parameters, name, text_string(&names));
    text_printf(&build->source,
                "\nsize_t %s_scratch_size(%s)\n{\n    size_t needed = 0;\n"
                "    choose_for_%s(&needed, run ? run : &plain_run%s);\n    return needed;\n}\n",
                name, parameters, name, text_string(&names));
    parameters = parameter_list(context, export, true);
    text_printf(&build->header, "\nint %s(%s);\nsize_t %s_scratch_size(%s);\n", name, parameters, name,
                parameters);
}

static bool have_same_leaves(const Binding *a, const Binding *b)
{
    bool are_same = a->leaf_count == b->leaf_count;
    for (int leaf = 0; are_same && leaf < a->leaf_count; leaf++)
        are_same = leaf_facts(a, leaf).dtype == leaf_facts(b, leaf).dtype &&
                   (a->leaves[leaf].tensor == NULL) == (b->leaves[leaf].tensor == NULL);
    return are_same;
}

static void append_function(Build *build, const Entry *first)
{
    Context *context = build->context;
    const char *name = first->given.function;
    const Entry *end = build->entries + build->request.entry_count;
    Export export = {.first = first,
                     .body = {.context = context},
                     .is_written = NEW_ARRAY(context, bool, first->binding->leaf_count)};
    for (int is_general = 0; is_general <= 1; is_general++) {
        for (const Entry *entry = first; entry < end; entry++) {
            if (strcmp(entry->given.function, name) != 0)
                continue;
            if (!have_same_leaves(first->binding, entry->binding))
                fail_at(context, TILEC_ERROR_ARGUMENT, NO_SPAN,
                        "the versions of %s take arguments of different types; give them different names",
                        name);
            append_version(build, &export, entry, is_general);
        }
    }
    append_definitions(build, &export);
}

static bool holds_descriptor(const tilec_value *value)
{
    bool found = value != NULL && value->kind == TILEC_VALUE_DESCRIPTOR;
    for (size_t i = 0; value != NULL && value->kind == TILEC_VALUE_TUPLE && i < value->as.tuple.count; i++)
        found |= holds_descriptor(&value->as.tuple.items[i]);
    return found;
}

static void read_entry(Build *build, Entry *entry, const tilec_build_entry *given)
{
    Context *context = build->context;
    copy_sized_in(&entry->given, sizeof entry->given, given);
    if (entry->given.kernel == NULL || entry->given.call == NULL)
        fail_at(context, TILEC_ERROR_ARGUMENT, NO_SPAN,
                "an entry needs its struct_size, a kernel and a call");
    const char *name = entry->given.function ? entry->given.function : entry->given.kernel->definition.name;
    if (!is_identifier(name) || is_reserved(name) || strcmp(name, "main") == 0)
        fail_at(context, TILEC_ERROR_ARGUMENT, NO_SPAN,
                "a C function cannot be called '%s'; give it another name", name);
    entry->given.function = name;
    entry->binding = NEW(context, Binding);
    bind_for_target(build, entry, build->request.targets[0], entry->binding);
    for (int i = 0; i < entry->binding->value_count; i++)
        if (holds_descriptor(entry->binding->values[i]))
            fail_at(context, TILEC_ERROR_UNSUPPORTED, NO_SPAN,
                    "%s takes a tensor descriptor, which a built function cannot; make it in the kernel",
                    name);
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
    text_printf(&build->source, "%s#include \"%s.h\"\n\n%s%s\n%s", notice, name, common_support,
                expression_support, build->exporter->support);
    const char *guard = build->entries[0].given.function; /* which no other build in a program can have */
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
    if (request->target_count == 0) {
        request->targets = cpu_targets;
        request->target_count = COUNT_OF(cpu_targets);
    }
    build->exporter = strncmp(request->targets[0], "sm_", 3) == 0 ? &gpu_exporter : &cpu_exporter;
    build->entries = NEW_ARRAY(context, Entry, request->entry_count);
    for (size_t i = 0; i < request->entry_count; i++)
        read_entry(build, &build->entries[i], request->entries[i]);

    begin_files(build);
    Map written = {0};
    for (const Entry *entry = build->entries; entry < build->entries + request->entry_count; entry++) {
        if (map_get_string(&written, entry->given.function) == NULL)
            append_function(build, entry);
        map_put_string(context, &written, entry->given.function, build);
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
