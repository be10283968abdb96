/* The function that chooses among a kernel's versions, and the pieces that it calls. */
#include "runtime/dtypes.h"
#include "runtime/export/export.h"
#include "runtime/objects.h"
#include "runtime/report.h"

#include <inttypes.h>
#include <string.h>

typedef struct Entry {
    tilec_build_entry given;
    Binding *binding; /* for the first target; the others differ in nothing else */
} Entry;

/* The function being written. */
typedef struct Export {
    const Entry *first;
    Text body;
    ExtraNames extras;
    bool *is_written; /* for each leaf, by any version */
    Map tests;        /* those made already, which a later version could never pass */
} Export;

/* The items of a tuple are numbered after it. */
static const char *leaf_name(Context *context, const Binding *binding, int leaf)
{
    int parameter = binding->leaves[leaf].parameter, first = leaf;
    const char *name = binding->kernel->definition.parameters[parameter].name;
    while (first > 0 && binding->leaves[first - 1].parameter == parameter)
        first--;
    bool is_item = binding->values[parameter]->kind == TILEC_VALUE_TUPLE;
    return is_item ? string_printf(context, "%s_%d", name, leaf - first) : name;
}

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
    build_pass_on(build, bind_call(binding, entry->given.kernel, &call, build->report));
}

/* Appends the piece to the source, and its call to `calls`. Returns whether it has a guard. */
static bool compile_piece(Build *build, Export *export, const Binding *binding, Text *calls)
{
    Context *context = build->context;
    Compilation *compilation = &build->compilation;
    compilation_start(compilation, binding, true, build->report);
    compilation_build(compilation);
    build_pass_on(build, compilation_report(compilation, build->report));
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

static bool have_same_leaves(const Binding *a, const Binding *b)
{
    bool are_same = a->leaf_count == b->leaf_count;
    for (int leaf = 0; are_same && leaf < a->leaf_count; leaf++)
        are_same = leaf_facts(a, leaf).dtype == leaf_facts(b, leaf).dtype &&
                   (a->leaves[leaf].tensor == NULL) == (b->leaves[leaf].tensor == NULL);
    return are_same;
}

static bool holds_descriptor(const tilec_value *value)
{
    bool found = value != NULL && value->kind == TILEC_VALUE_DESCRIPTOR;
    for (size_t i = 0; value != NULL && value->kind == TILEC_VALUE_TUPLE && i < value->as.tuple.count; i++)
        found |= holds_descriptor(&value->as.tuple.items[i]);
    return found;
}

static Entry bind_entry(Build *build, tilec_build_entry given)
{
    Entry entry = {given, NEW(build->context, Binding)};
    bind_for_target(build, &entry, build->request.targets[0], entry.binding);
    for (int i = 0; i < entry.binding->value_count; i++)
        if (holds_descriptor(entry.binding->values[i]))
            fail_at(build->context, TILEC_ERROR_UNSUPPORTED, NO_SPAN,
                    "%s takes a tensor descriptor, which a built function cannot; make it in the kernel",
                    given.function);
    return entry;
}

static Signature append_chooser(Build *build, const Export *export)
{
    Context *context = build->context;
    const Binding *binding = export->first->binding;
    Signature signature = {0};
    Text bits = {.context = context};
    for (int leaf = 0; leaf < binding->leaf_count; leaf++) {
        LIST_PUSH(context, &signature,
                  (CParameter){leaf_name(context, binding, leaf), leaf_facts(binding, leaf).dtype,
                               binding->leaves[leaf].tensor != NULL, export->is_written[leaf]});
        text_printf(&bits, "%s, ", leaf_bits(context, binding, leaf));
    }
    for (int i = 0; i < export->extras.count; i++)
        LIST_PUSH(context, &signature, (CParameter){export->extras.items[i], TILEC_INT64});
    append_chooser_head(build, export->first->given.function, signature);
    text_printf(&build->source,
                "    const uint64_t arguments[] = {%s0};\n"
                "    Machine machine;\n"
                "    int status = examine_machine(&machine);\n"
                "    if (status != TILEC_RUN_OK)\n"
                "        return status;\n"
                "%s    return TILEC_RUN_NO_VERSION;\n}\n",
                text_string(&bits), text_string(&export->body));
    return signature;
}

Signature append_versions(Build *build, const tilec_build_entry *versions, int count)
{
    Context *context = build->context;
    Entry *entries = NEW_ARRAY(context, Entry, count);
    for (int i = 0; i < count; i++) {
        entries[i] = bind_entry(build, versions[i]);
        if (!have_same_leaves(entries[0].binding, entries[i].binding))
            fail_at(context, TILEC_ERROR_ARGUMENT, NO_SPAN,
                    "the versions of %s take arguments of different types; give them different names",
                    versions[i].function);
    }
    Export export = {.first = entries,
                     .body = {.context = context},
                     .is_written = NEW_ARRAY(context, bool, entries[0].binding->leaf_count)};
    for (int i = 0; i < 2 * count; i++)
        append_version(build, &export, &entries[i % count], i >= count);
    return append_chooser(build, &export);
}
