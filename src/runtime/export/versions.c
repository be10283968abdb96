/* The function that chooses among a kernel's versions, and the pieces that it calls. */
#include "runtime/dtypes.h"
#include "runtime/export/export.h"
#include "runtime/objects.h"

#include <inttypes.h>
#include <string.h>

/* The function being written. */
typedef struct Export {
    const char *name;
    const Binding *model; /* of its first version, whose leaves are like every other's */
    Signature signature;
    Text body;
    ExtraNames extras;
    Map tests; /* those made already, which a later version could never pass */
} Export;

static const char *leaf_bits(Context *context, const Binding *binding, int leaf)
{
    tilec_dtype dtype = leaf_facts(binding, leaf).dtype;
    if (binding->leaves[leaf].tensor != NULL)
        return string_printf(context, "(uintptr_t)a%d", leaf);
    if (dtype == TILEC_FLOAT32 || dtype == TILEC_FLOAT64)
        return string_printf(context, "%s_bits(a%d)", dtype == TILEC_FLOAT32 ? "float" : "double", leaf);
    return string_printf(context, "(uint%d_t)a%d", 8 * dtype_bytes(public_dtypes[dtype].dtype), leaf);
}

static void append_test(Text *tests, const char *test)
{
    text_printf(tests, "%s%s", tests->length > 0 ? " &&\n        " : "", test);
}

/* A function is not told its tensors' sizes, so two that start apart are taken to stay apart. */
static void append_fact_tests(Text *tests, const Binding *binding, const CParameter *parameters)
{
    Context *context = tests->context;
    for (int leaf = 0; leaf < binding->leaf_count; leaf++) {
        LeafFacts facts = leaf_facts(binding, leaf);
        int width = dtype_bits(public_dtypes[facts.dtype].dtype), group = facts.parameter.overlap_group;
        if (parameters[leaf].is_implied)
            continue;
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
            if (other_group != 0 && other_group != group &&
                (parameters[leaf].is_written || parameters[other].is_written))
                append_test(tests, string_printf(context, "arguments[%d] != arguments[%d]", other, leaf));
        }
    }
}

/* A grid that is given as numbers is only known to suit the sample's own integers. */
static void append_condition(Text *tests, Export *export, const Version *version, const Binding *binding)
{
    Context *context = tests->context;
    const char *condition = version->entry.condition;
    if (condition != NULL)
        append_test(tests, string_printf(context, "%s != 0",
                                         condition_in_c(context, binding, &export->extras, condition)));
    if (version->test != NULL)
        append_test(tests, version->test);
    for (int leaf = 0; binding->call.grid_text == NULL && leaf < binding->leaf_count; leaf++)
        if (binding->leaves[leaf].tensor == NULL &&
            !dtype_is_float(public_dtypes[leaf_facts(binding, leaf).dtype].dtype))
            append_test(tests, string_printf(context, "arguments[%d] == UINT64_C(%" PRIu64 ")", leaf,
                                             binding->bits[leaf]));
}

/* Appends the piece to the source, and its call to `calls`. Returns whether it has a guard. */
static bool compile_piece(Build *build, Export *export, const Binding *binding, bool may_lose, Text *calls)
{
    Context *context = build->context;
    const Compilation *compilation = &build->compilation;
    if (!build_compile(build, binding, may_lose))
        return false;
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
        export->signature.items[leaf].is_written |=
            compilation->variant->public.writes[binding->leaves[leaf].parameter];

    Text unnamed = {.context = context};
    build->exporter->append_piece(&unnamed, "piece", compilation);
    char *name = map_get_string(&build->pieces, text_string(&unnamed));
    if (name == NULL) {
        name = (char *)string_printf(context, "piece%zu", build->pieces.count);
        map_put_string(context, &build->pieces, text_string(&unnamed), name);
        text_printf(&build->source, "\n/* ---- %s, for %s ---- */\n\n", export->name,
                    compilation->target.name);
        build->exporter->append_piece(&build->source, name, compilation);
    }
    text_printf(calls,
                "        if ((status = %s(run, needed, arguments, grid, &machine)) != NOT_THIS_ONE)\n"
                "            return status;\n",
                name);
    return compilation->plan != NULL && compilation->plan->guard != NULL;
}

static void forget_facts(const Export *export, Binding *binding)
{
    binding->words[KEY_SWITCHES] |= KEY_NO_GUARD;
    for (int leaf = 0; leaf < binding->leaf_count; leaf++)
        if (!export->signature.items[leaf].is_implied)
            leaf_forget_facts(binding, leaf);
}

static void append_version(Build *build, Export *export, const Version *version, bool is_general)
{
    Context *context = build->context;
    Text tests = {.context = context}, calls = {.context = context};
    Binding *binding = NEW(context, Binding);
    build_bind(build, version->entry.kernel, version->entry.call, 0, binding);
    append_condition(&tests, export, version, binding);
    if (is_general && map_get_string(&export->tests, text_string(&tests)) != NULL)
        return;
    if (is_general && !version->may_lose)
        map_put_string(context, &export->tests, text_string(&tests), export);

    for (size_t target = 0; target < build->request.target_count; target++) {
        build_bind(build, version->entry.kernel, version->entry.call, target, binding);
        if (is_general)
            forget_facts(export, binding);
        else if (binding->call.grid_text != NULL && evaluate_grid(binding, NULL) != TILEC_OK)
            binding->words[KEY_SWITCHES] |= KEY_NO_GUARD; /* there is no typical grid to fit a guard to */
        if (compile_piece(build, export, binding, version->may_lose, &calls)) {
            binding->words[KEY_SWITCHES] |= KEY_NO_GUARD;
            compile_piece(build, export, binding, version->may_lose, &calls);
        }
    }
    append_fact_tests(&tests, binding, export->signature.items);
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

static bool fits_signature(const Export *export, const Binding *binding)
{
    Signature own = signature_of(export->body.context, binding);
    bool fits = own.count == export->signature.count;
    for (int leaf = 0; fits && leaf < own.count; leaf++) {
        CParameter a = own.items[leaf], b = export->signature.items[leaf];
        fits = a.dtype == b.dtype && a.is_pointer == b.is_pointer && a.is_implied == b.is_implied &&
               (!a.is_implied || binding->bits[leaf] == export->model->bits[leaf]);
    }
    return fits;
}

static void append_chooser(Build *build, Export *export)
{
    Context *context = build->context;
    Text bits = {.context = context}, demands = bits;
    for (int leaf = 0; leaf < export->signature.count; leaf++) {
        CParameter parameter = export->signature.items[leaf];
        text_printf(&bits, "%s, ",
                    parameter.is_implied ? string_printf(context, "%" PRIu64, export->model->bits[leaf])
                                         : leaf_bits(context, export->model, leaf));
        if (parameter.multiple != 0)
            text_printf(&demands, "    if (arguments[%d] %% %d != 0)\n        return TILEC_RUN_NO_VERSION;\n",
                        leaf, parameter.multiple);
    }
    for (int i = 0; i < export->extras.count; i++)
        LIST_PUSH(context, &export->signature, (CParameter){export->extras.items[i], TILEC_INT64});
    append_chooser_head(build, export->name, export->signature);
    text_printf(&build->source,
                "    const uint64_t arguments[] = {%s0};\n"
                "    Machine machine;\n"
                "    int status = examine_machine(&machine);\n"
                "    if (status != TILEC_RUN_OK)\n"
                "        return status;\n"
                "%s%s    return TILEC_RUN_NO_VERSION;\n}\n",
                text_string(&bits), text_string(&demands), text_string(&export->body));
}

Signature append_versions(Build *build, const tilec_build_entry *entries, int count)
{
    Context *context = build->context;
    Binding *model = NEW(context, Binding), *other = NEW(context, Binding);
    Export export = {.name = entries->function, .model = model, .body = {.context = context}};
    Versions versions = {0};
    for (int i = 0; i < count; i++)
        add_versions(build, &entries[i], &versions, &export.body);
    build_bind(build, entries->kernel, versions.items->entry.call, 0, model);
    export.signature = signature_of(context, model);
    for (int i = 1; i < versions.count; i++) {
        build_bind(build, versions.items[i].entry.kernel, versions.items[i].entry.call, 0, other);
        if (!fits_signature(&export, other))
            fail_at(context, TILEC_ERROR_ARGUMENT, NO_SPAN,
                    "the versions of %s take arguments of different types; give them different names",
                    export.name);
    }
    for (int i = 0; i < versions.count; i++)
        if (!versions.items[i].is_last_resort)
            append_version(build, &export, &versions.items[i], false);
    for (int i = 0; i < versions.count; i++)
        append_version(build, &export, &versions.items[i], true);
    append_chooser(build, &export);
    return export.signature;
}
