/* A launch is one line: the words that `tilec build` would take for it, with tabs between them.
 *
 *     tilec launch 1  /src/add.py  --kernel=add  x=float32[]  B=256 ... --grid=4,1,1  --when=n == 1000
 *
 * A grid is code of the host's, so only its result is known, and the condition holds the launch to its
 * integers. Each line is one `write`, so processes may share a file. */
#include "runtime/recording.h"

#include "runtime/dtypes.h"
#include "runtime/lock.h"
#include "runtime/objects.h"
#include "runtime/report.h"
#include "runtime/settings.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MAX_RECORDED = 4096 };

typedef struct Recorder {
    const Binding *binding;
    Text line, condition;
    int next_leaf;
} Recorder;

static noreturn void refuse(const Recorder *recorder, const char *name)
{
    fail_at(recorder->line.context, TILEC_ERROR_UNSUPPORTED, NO_SPAN, "no command line can give '%s'", name);
}

static void append_text(Recorder *recorder, const char *text, const char *forbidden, const char *name)
{
    if (text[strcspn(text, forbidden)] != '\0')
        refuse(recorder, name);
    text_append(&recorder->line, text);
}

static void require_equal(Recorder *recorder, const char *name, int64_t integer)
{
    Text *condition = &recorder->condition;
    text_printf(condition, "%s%s == %" PRId64, condition->length > 0 ? " and " : "", name, integer);
}

static void append_number(Recorder *recorder, const tilec_value *value, bool is_constant, const char *name)
{
    Text *line = &recorder->line;
    tilec_dtype dtype =
        is_constant ? TILEC_DTYPE_NONE : leaf_facts(recorder->binding, recorder->next_leaf++).dtype;
    if (value->kind == TILEC_VALUE_BOOL)
        text_append(line, value->as.integer ? "True" : "False");
    else if (!is_constant && dtype_is_float(public_dtypes[dtype].dtype))
        text_printf(line, "%s(0)", public_dtypes[dtype].name);
    else if (value->kind == TILEC_VALUE_FLOAT)
        text_printf(line, "%.16e", value->as.real); /* with an exponent, to read back as a float */
    else
        text_printf(line, value->kind == TILEC_VALUE_UINT ? "%s%s%" PRIu64 "%s" : "%s%s%" PRId64 "%s",
                    is_constant ? "" : public_dtypes[dtype].name, is_constant ? "" : "(", value->as.integer,
                    is_constant ? "" : ")");
    if (!is_constant && !dtype_is_float(public_dtypes[dtype].dtype))
        require_equal(recorder, name, value->as.integer);
}

static void append_value(Recorder *recorder, const tilec_value *value, unsigned flags, const char *name);

/* Only its shape can have gone into the grid. */
static void append_descriptor(Recorder *recorder, const tilec_value *value, const char *name)
{
    const tilec_value *items = value->as.tuple.items, *shape = &items[DESCRIPTOR_SHAPE];
    text_append(&recorder->line, "descriptor(");
    for (size_t i = 0; i < value->as.tuple.count; i++) {
        if (i == DESCRIPTOR_PADDING)
            text_append(&recorder->line, strcmp(items[i].as.string, "nan") == 0 ? "nan" : "zero");
        else
            append_value(recorder, &items[i], TILEC_CONSTANT, name);
        text_append(&recorder->line, ",");
    }
    text_append(&recorder->line, ")");
    for (size_t axis = 0; axis < shape->as.tuple.count; axis++)
        require_equal(recorder, string_printf(recorder->line.context, "%s.shape[%zu]", name, axis),
                      shape->as.tuple.items[axis].as.integer);
    recorder->next_leaf += (2 * (int)shape->as.tuple.count) + 1;
}

static void append_value(Recorder *recorder, const tilec_value *value, unsigned flags, const char *name)
{
    Text *line = &recorder->line;
    flags |= value->flags;
    switch (value->kind) {
    case TILEC_VALUE_NONE:
        text_append(line, "None");
        break;
    case TILEC_VALUE_STRING:
        text_append(line, "'");
        append_text(recorder, value->as.string, "\t\r\n,()[]", name);
        text_append(line, "'");
        break;
    case TILEC_VALUE_DTYPE:
    case TILEC_VALUE_TENSOR:
        recorder->next_leaf += value->kind == TILEC_VALUE_TENSOR;
        text_printf(line, "%s%s", public_dtypes[value->dtype].name,
                    value->kind == TILEC_VALUE_TENSOR ? "[]" : "");
        break;
    case TILEC_VALUE_TUPLE:
        if (value->as.tuple.type != NULL)
            refuse(recorder, name);
        text_append(line, "(");
        for (size_t i = 0; i < value->as.tuple.count; i++) {
            append_value(recorder, &value->as.tuple.items[i], flags,
                         string_printf(line->context, "%s[%zu]", name, i));
            text_append(line, ",");
        }
        text_append(line, ")");
        break;
    case TILEC_VALUE_DESCRIPTOR:
        append_descriptor(recorder, value, name);
        break;
    case TILEC_VALUE_OBJECT:
        refuse(recorder, name);
    default:
        append_number(recorder, value, flags & TILEC_CONSTANT, name);
    }
}

static const char *switch_words(const Recorder *recorder, uint32_t switches)
{
    if (switches & TILEC_COOPERATIVE)
        refuse(recorder, "launch_cooperative_grid");
    return string_printf(recorder->line.context, "%s%s%s",
                         switches & TILEC_TEST_ASSERTIONS ? "\t--debug" : "",
                         switches & TILEC_NO_FP_FUSION ? "\t--no-fp-fusion" : "",
                         switches & TILEC_REORDER_SUMS ? "\t--reorder-sums" : "");
}

static void write_line(Context *context, const OpenHost *host, void *argument)
{
    const Binding *binding = argument;
    const tilec_definition *definition = &binding->kernel->definition;
    const tilec_call *call = &binding->call;
    Recorder recorder = {.binding = binding, .line = {context}, .condition = {context}};
    Text *line = &recorder.line;
    if (host->function.path == NULL)
        refuse(&recorder, definition->name);
    text_append(line, "tilec launch 1\t");
    append_text(&recorder, host->function.path, "\t\r\n", host->function.path);
    text_printf(line, "\t--kernel=%s", definition->name);
    for (int i = 0; i < binding->value_count; i++) {
        if (binding->values[i] == NULL)
            continue;
        bool is_extra = (size_t)i >= definition->parameter_count;
        const char *name = binding_value_name(binding, i);
        text_printf(line, "\t%s=", name);
        append_value(&recorder, binding->values[i],
                     is_extra ? TILEC_CONSTANT : definition->parameters[i].flags, name);
    }
    text_printf(line,
                "\t--num-warps=%d\t--num-stages=%d\t--num-ctas=%d%s\t--grid=%" PRId64 ",%" PRId64 ",%" PRId64
                "\t--when=%s\n",
                call->num_warps, call->num_stages, call->num_ctas, switch_words(&recorder, call->switches),
                binding->grid[0], binding->grid[1], binding->grid[2], text_string(&recorder.condition));

    const char *path = setting("TILEC_RECORD");
    int file = path ? open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666) : -1;
    bool is_written = file >= 0 && write(file, line->bytes, line->length) == (ssize_t)line->length;
    if (file >= 0)
        is_written &= close(file) == 0;
    if (!is_written)
        fail_at(context, TILEC_ERROR_ENVIRONMENT, NO_SPAN, "cannot write TILEC_RECORD's file: %s",
                strerror(errno));
}

static void open_and_write(Context *context, void *binding)
{
    with_host(context, ((const Binding *)binding)->kernel, write_line, binding);
}

/* Launches are alike if they have one variant, one grid and the same integers. */
static uint64_t likeness(const Binding *binding)
{
    uint64_t hash = binding->hash + hash_bytes(binding->grid, sizeof binding->grid);
    for (int i = 0; i < binding->leaf_count; i++)
        if (binding->leaves[i].tensor == NULL &&
            !dtype_is_float(public_dtypes[leaf_facts(binding, i).dtype].dtype))
            hash = hash_bytes((uint64_t[]){hash, binding->bits[i]}, 2 * sizeof hash);
    return hash;
}

/* Returns how many the kernel had before this one, or -1 if it has had this one. */
static int remember(tilec_kernel *kernel, uint64_t launch)
{
    runtime_lock();
    if (kernel->recorded == NULL)
        kernel->recorded = calloc(MAX_RECORDED + 1, sizeof *kernel->recorded);
    int place = 0;
    while (place < kernel->recorded_count && kernel->recorded[place] != launch)
        place++;
    bool is_new = place == kernel->recorded_count && place <= MAX_RECORDED;
    if (is_new && kernel->recorded != NULL)
        kernel->recorded[kernel->recorded_count++] = launch;
    runtime_unlock();
    return is_new ? place : -1;
}

void record_launch(const Binding *binding, tilec_report **report)
{
    const char *name = binding->kernel->definition.name;
    int earlier = remember(binding->kernel, likeness(binding));
    if (earlier == MAX_RECORDED)
        report_printf(report, TILEC_OK, "only the first %d different launches of %s are recorded",
                      MAX_RECORDED, name);
    if (earlier < 0 || earlier == MAX_RECORDED)
        return;
    tilec_report *failure = NULL;
    if (run_reporting(open_and_write, (void *)binding, &failure) != TILEC_OK && failure != NULL)
        report_printf(report, TILEC_OK, "a launch of %s is not recorded: %s", name, failure->cause);
    tilec_report_free(failure);
}
