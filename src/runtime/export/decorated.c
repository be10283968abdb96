/* The versions that a kernel's decorators make of one entry. What they would decide at a launch, the built
 * function tests:
 *
 *     const int config0 = nearest_winner(winners0, 3, 1, (const int64_t[]){a2});    @autotune
 *     if (config0 == 2 && (a2 % 64 == 0) == 1)                                      @heuristics
 *         ... run configuration 2, with EVEN=True */
#include "runtime/export/export.h"
#include "runtime/tuner/records.h"

#include <inttypes.h>

enum { MAX_VERSIONS = 256 };

typedef struct Expansion {
    Build *build;
    Decorators decorators;
    Binding *binding; /* room for one */
    Versions *versions;
} Expansion;

static const Binding *bind(const Expansion *expansion, const tilec_call *call, size_t target)
{
    build_bind(expansion->build, expansion->decorators.kernel, call, target, expansion->binding);
    return expansion->binding;
}

static Version with_test(Context *context, Version version, const char *test)
{
    version.test = version.test ? string_printf(context, "%s && %s", version.test, test) : test;
    return version;
}

/* Applies the heuristics from `index` on. A truth value gets a version either way; any other gets only
 * what the typical call gives it. The version that the typical call would take comes first. */
static void add_with_heuristics(const Expansion *expansion, Version version, int index)
{
    const Decorators *decorators = &expansion->decorators;
    Context *context = decorators->context;
    const tilec_call *call = version.entry.call;
    if (index == decorators->file->heuristics.count) {
        if (expansion->versions->count == MAX_VERSIONS)
            fail_at(context, TILEC_ERROR_RESOURCES, NO_SPAN,
                    "%s would have more than %d versions; pass some of its heuristics' values as arguments",
                    version.entry.function, MAX_VERSIONS);
        LIST_PUSH(context, expansion->versions, version);
        return;
    }
    const char *name = decorators->file->heuristics.items[index].name;
    if (argument_of_call(decorators->kernel, call, name) != NULL) {
        add_with_heuristics(expansion, version, index + 1);
        return;
    }
    tilec_object value = apply_heuristic(decorators, index, bind(expansion, call, 0));
    const char *rule = heuristic_in_c(decorators, index, expansion->binding);
    for (int turn = 0; turn < (rule != NULL && value.kind == TILEC_OBJECT_BOOL ? 2 : 1); turn++) {
        Version next = version;
        if (turn == 1) {
            value.integer = !value.integer;
            next.may_lose = true;
        }
        if (rule != NULL)
            next = with_test(context, next, string_printf(context, "%s == %" PRId64, rule, value.integer));
        next.entry.call = call_with_value(decorators, call, name, &value);
        add_with_heuristics(expansion, next, index + 1);
    }
}

static void add_config(const Expansion *expansion, Version version, int config)
{
    version.entry.call = call_with_config(&expansion->decorators, version.entry.call, config);
    add_with_heuristics(expansion, version, 0);
}

/* If none compiles for every target, the last is added, and will say why. */
static void add_first_config_that_compiles(const Expansion *expansion, Version version, int configs)
{
    Versions *versions = expansion->versions;
    int first = versions->count;
    bool compiles = false;
    for (int config = 0; !compiles && config < configs; config++) {
        versions->count = first;
        add_config(expansion, version, config);
        compiles = true;
        for (size_t target = 0; compiles && target < expansion->build->request.target_count; target++)
            compiles = build_compile(expansion->build,
                                     bind(expansion, versions->items[first].entry.call, target), true);
    }
}

/* ---- Tuning records ---- */

/* An argument of the key that is known only at run time, and its leaves. */
typedef struct KeyPart {
    const char *name;
    int count;
} KeyPart;

typedef struct TuningKey {
    LIST(KeyPart) parts;
    int width;   /* their leaves in all */
    Text leaves; /* as C */
} TuningKey;

static TuningKey read_key(const Decorators *decorators, const Binding *binding)
{
    TuningKey key = {.leaves = {.context = decorators->context}};
    NameList names = decorators->file->key;
    for (int i = 0; i < names.count; i++) {
        int parameter = kernel_parameter_index(binding->kernel, names.items[i]), count = 0;
        bool are_integers = true;
        Text leaves = {.context = decorators->context};
        for (int leaf = 0; leaf < binding->leaf_count; leaf++) {
            if (binding->leaves[leaf].parameter != parameter)
                continue;
            const tilec_value *number = binding->leaves[leaf].number;
            are_integers &= number != NULL && number->kind != TILEC_VALUE_FLOAT;
            text_printf(&leaves, "(int64_t)a%d, ", leaf);
            count++;
        }
        if (count == 0 || !are_integers)
            continue;
        LIST_PUSH(decorators->context, &key.parts, (KeyPart){names.items[i], count});
        text_append(&key.leaves, text_string(&leaves));
        key.width += count;
    }
    return key;
}

/* Appends the configuration and then the key, unless the record has no such key. */
static bool append_row(Text *rows, const TuningKey *key, const char *tuned, int config)
{
    int64_t *integers = NEW_ARRAY(rows->context, int64_t, key->width);
    for (int i = 0, done = 0; i < key->parts.count; done += key->parts.items[i++].count)
        if (!tuned_integers(rows->context, tuned, key->parts.items[i].name, key->parts.items[i].count,
                            integers + done))
            return false;
    text_printf(rows, "        %d,", config);
    for (int i = 0; i < key->width; i++)
        text_printf(rows, " %" PRId64 ",", integers[i]);
    text_append(rows, "\n");
    return true;
}

/* Returns how many records it used. A record that fits several configurations goes to the first. */
static int add_tuned_configs(const Expansion *expansion, Version version, int configs, Text *body)
{
    const Decorators *decorators = &expansion->decorators;
    const Build *build = expansion->build;
    Context *context = build->context;
    TunedCalls calls = tuned_calls(context, build->request.tuning_records,
                                   decorators->kernel->definition.name, build->exporter == &gpu_exporter);
    TuningKey key = read_key(decorators, bind(expansion, version.entry.call, 0));
    Text rows = {.context = context};
    int row_count = 0, number = expansion->versions->count;
    version.may_lose = true;
    for (int config = 0; config < configs; config++) {
        const Binding *binding = bind(expansion, call_with_config(decorators, version.entry.call, config), 0);
        int earlier = row_count;
        for (const char **call = calls.items; call != LIST_FROM(calls, calls.count); call++) {
            if (*call != NULL && tuned_call_fits(context, *call, binding) &&
                append_row(&rows, &key, *call, config)) {
                *call = NULL;
                row_count++;
            }
        }
        if (row_count > earlier)
            add_config(expansion,
                       with_test(context, version, string_printf(context, "config%d == %d", number, config)),
                       config);
    }
    if (row_count > 0)
        text_printf(
            body,
            "    static const int64_t winners%d[] = {\n%s    };\n"
            "    const int64_t config%d = nearest_winner(winners%d, %d, %d, (const int64_t[]){%s0});\n",
            number, text_string(&rows), number, number, row_count, key.width, text_string(&key.leaves));
    return row_count;
}

void add_versions(Build *build, const tilec_build_entry *entry, Versions *versions, Text *body)
{
    Context *context = build->context;
    Version version = {*entry};
    if (!entry->kernel->is_decorated) {
        LIST_PUSH(context, versions, version);
        return;
    }
    Expansion expansion = {build, decorators_open(context, entry->kernel), NEW(context, Binding), versions};
    expansion.decorators.flags = TILEC_CONSTANT;
    int configs = count_configs(&expansion.decorators, entry->call);
    if (configs == 0) {
        add_with_heuristics(&expansion, version, 0);
        return;
    }
    /* Beside the winners, the first configuration serves a machine that cannot run them. */
    version.is_last_resort = configs > 1 && build->request.tuning_records != NULL &&
                             add_tuned_configs(&expansion, version, configs, body) > 0;
    if (configs > 1 && !version.is_last_resort)
        warn_at(context, NO_SPAN,
                "no tuning record fits %s, so it gets only the first of its %d configurations that compiles",
                entry->function, configs);
    add_first_config_that_compiles(&expansion, version, configs);
}
