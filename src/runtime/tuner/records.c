/* Tuning records. A key names nothing that a new release of tilec changes, so a record outlives it:
 *
 *     tilec tuning 1
 *     matmul 5d41402abc4b2a76 on NVIDIA H100 80GB HBM3 sm_90 132
 *     key 4096 4096
 *     *fp16 *fp16 _ 128 64 options 4 3 1 0 4         (a line for each candidate)
 *
 * The record itself is one line, which is also how it is exported: the key's hash, the winner's index, and
 * then the winning call, for people and for `tilec_build`:
 *
 *     00c0ffee00c0ffee 2 matmul on sm_90: a=*fp16 b=*fp16 n=4096 M=128 N=64 num_warps=4 num_stages=3 */
#include "runtime/tuner/records.h"

#include "base/map.h"
#include "runtime/cache.h"
#include "runtime/device.h"
#include "runtime/dtypes.h"
#include "runtime/report.h"
#include "runtime/settings.h"
#include "runtime/tuner/tuner.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define FORMAT_LINE "tilec tuning 1\n"

static void append_one_line(Text *text, const char *string)
{
    for (; *string != '\0'; string++)
        text_append_bytes(text, (unsigned char)*string < ' ' ? "?" : string, 1);
}

/* Numbers appear only if they are constants. Returns false for what has no text. */
static bool append_value(Text *text, const tilec_value *value, bool is_constant, int depth)
{
    is_constant |= (value->flags & TILEC_CONSTANT) != 0;
    bool has_text = depth <= MAX_TUPLE_DEPTH && value->dtype < PUBLIC_DTYPE_COUNT;
    switch (has_text ? value->kind : TILEC_VALUE_NONE) {
    case TILEC_VALUE_BOOL:
    case TILEC_VALUE_INT:
    case TILEC_VALUE_UINT:
        text_printf(text, is_constant ? "%" PRId64 : "_", value->as.integer);
        break;
    case TILEC_VALUE_FLOAT: /* as its bits, which no locale changes */
        text_printf(text, is_constant ? "float(%" PRIx64 ")" : "_", (uint64_t)value->as.integer);
        break;
    case TILEC_VALUE_STRING:
    case TILEC_VALUE_OBJECT: {
        const char *string = value->kind == TILEC_VALUE_STRING ? value->as.string : value->as.object.text;
        has_text = string != NULL;
        append_one_line(text, has_text ? string : "?");
        break;
    }
    case TILEC_VALUE_DTYPE:
    case TILEC_VALUE_TENSOR:
        text_printf(text, "%s%s", value->kind == TILEC_VALUE_TENSOR ? "*" : "",
                    value->dtype ? public_dtypes[value->dtype].signature : "");
        break;
    case TILEC_VALUE_TUPLE:
    case TILEC_VALUE_DESCRIPTOR:
        text_append(text, "(");
        for (size_t i = 0; i < value->as.tuple.count; i++) {
            has_text &= append_value(text, &value->as.tuple.items[i], is_constant, depth + 1);
            text_append(text, ",");
        }
        text_append(text, ")");
        break;
    default:
        text_append(text, "None");
    }
    return has_text;
}

/* Whether the candidates give one parameter different numbers, which makes it part of their
 * configurations. */
static bool varies(const Tuner *tuner, int index)
{
    const tilec_value *first = index < tuner->model->value_count ? tuner->model->values[index] : NULL;
    for (int i = 0; first != NULL && i < tuner->count; i++) {
        const Binding *binding = tuner->candidates[i].binding;
        const tilec_value *value = binding && index < binding->value_count ? binding->values[index] : first;
        if (value == NULL || value->kind != first->kind ||
            (value->kind >= TILEC_VALUE_BOOL && value->kind <= TILEC_VALUE_FLOAT &&
             value->as.integer != first->as.integer))
            return true;
    }
    return first == NULL;
}

static bool append_candidate(Text *text, const Binding *binding, const bool *varying)
{
    const tilec_definition *definition = &binding->kernel->definition;
    bool has_text = true;
    for (int i = 0; i < binding->value_count; i++) {
        bool is_constant = (size_t)i >= definition->parameter_count ||
                           (definition->parameters[i].flags & TILEC_CONSTANT) || varying[i];
        has_text &=
            append_value(text, binding->values[i] ? binding->values[i] : &(tilec_value){0}, is_constant, 0);
        text_append(text, " ");
    }
    const tilec_call *call = &binding->call;
    text_printf(text, "options %d %d %d %d %u\n", call->num_warps, call->num_stages, call->num_ctas,
                call->max_registers, call->switches);
    return has_text;
}

static bool append_key_values(Text *text, const tilec_tuning *request)
{
    bool has_text = true;
    text_append(text, "key");
    for (size_t i = 0; i < request->key_count; i++) {
        text_append(text, " ");
        has_text &= append_value(text, &request->key[i], true, 0);
    }
    return has_text;
}

const char *record_key(const Tuner *tuner)
{
    const char *identity = tuner->request.identity;
    if (identity == NULL)
        return NULL;
    Text text = {.context = tuner->context};
    tilec_device_info device = describe_device(tuner->context, tuner->model->device);
    text_printf(&text, FORMAT_LINE "%s %s on %s %s %d\n", tuner->kernel->definition.name, identity,
                device.name, tuner->target.name, device.processors);
    bool has_text = append_key_values(&text, &tuner->request);
    text_append(&text, "\n");
    bool *varying = NEW_ARRAY(tuner->context, bool, tuner->model->value_count);
    for (int i = 0; i < tuner->model->value_count; i++)
        varying[i] = varies(tuner, i);
    for (int i = 0; i < tuner->count; i++) {
        if (tuner->candidates[i].binding != NULL)
            has_text &= append_candidate(&text, tuner->candidates[i].binding, varying);
        else
            text_append(&text, "refused\n");
    }
    return has_text ? text_string(&text) : NULL;
}

static const char *line_start(Context *context, const char *key)
{
    return string_printf(context, "%016" PRIx64 " ", hash_bytes(key, strlen(key)));
}

static int winner_in(const Tuner *tuner, const char *lines, const char *start)
{
    for (const char *line = lines; line != NULL; line = strchr(line, '\n')) {
        line += *line == '\n';
        if (!starts_with(line, start))
            continue;
        char *end;
        long winner = strtol(line + strlen(start), &end, 10);
        if (*end == ' ' && winner >= 0 && winner < tuner->count)
            return (int)winner;
    }
    return -1;
}

static bool holds_records(const char *text)
{
    size_t length = strlen(FORMAT_LINE) - 1;
    return strncmp(text, FORMAT_LINE, length) == 0 && strchr("\r\n", text[length]) != NULL;
}

static const char *shipped_records(Context *context)
{
    const char *path = setting("TILEC_TUNING_FILE");
    if (path == NULL)
        return NULL;
    const char *text = file_read(context, path, NULL).data;
    if (text != NULL && holds_records(text))
        return text;
    warn_at(context, NO_SPAN, "TILEC_TUNING_FILE is ignored: %s: %s", path,
            text ? "it does not hold tuning records of this version" : strerror(errno));
    return NULL;
}

int record_find(const Tuner *tuner, const char *key)
{
    Context *context = tuner->context;
    const char *start = line_start(context, key);
    int winner = winner_in(tuner, shipped_records(context), start);
    if (winner >= 0)
        return winner;
    Cache cache = cache_open(context);
    Bytes record = cache_get(&cache, CACHE_RECORD, bytes_of_string(key)).value;
    return record.data ? winner_in(tuner, string_copy(context, record.data, record.size), start) : -1;
}

/* Given a tuner, only the arguments in which its candidates differ. */
static void append_call(Text *text, const Binding *binding, const Tuner *tuner)
{
    for (int i = 0; i < binding->value_count; i++) {
        if (binding->values[i] == NULL || (tuner != NULL && !varies(tuner, i)))
            continue;
        append_one_line(text, binding_value_name(binding, i));
        text_append(text, "=");
        append_value(text, binding->values[i], true, 0);
        text_append(text, " ");
    }
    text_printf(text, "num_warps=%d num_stages=%d", binding->call.num_warps, binding->call.num_stages);
}

const char *configuration_text(const Tuner *tuner, const Binding *binding)
{
    Text text = {.context = tuner->context};
    append_call(&text, binding, tuner);
    return text_string(&text);
}

void record_save(const Tuner *tuner, const char *key, int winner)
{
    Text line = {.context = tuner->context};
    text_printf(&line, "%s%d ", line_start(tuner->context, key), winner);
    append_one_line(&line, tuner->kernel->definition.name);
    text_printf(&line, " on %s: ", tuner->target.name);
    append_call(&line, tuner->candidates[winner].binding, NULL);
    text_append(&line, "\n");
    Cache cache = cache_open(tuner->context);
    cache_put(&cache, CACHE_RECORD, bytes_of_string(key), (Bytes){line.bytes, line.length});
}

static void append_record(void *text, CacheEntry entry)
{
    text_append_bytes(text, entry.value.data, entry.value.size);
}

static void export_records(Context *context, void *result)
{
    Text text = {.context = context};
    text_append(&text, FORMAT_LINE);
    Cache cache = cache_open(context);
    cache_visit(&cache, CACHE_RECORD, append_record, &text);
    *(char **)result = text_for_caller(context, text_string(&text));
}

tilec_status tilec_tuning_export(char **text, tilec_report **report)
{
    report_begin(report);
    *text = NULL;
    return run_reporting(export_records, (void *)text, report);
}

/* ---- Reading the calls back ---- */

/* What follows `start` in the line, or NULL. */
static const char *after(const char *line, const char *start)
{
    const char *found = strstr(line, start);
    return found ? found + strlen(start) : NULL;
}

void check_tuning_records(Context *context, const char *records)
{
    if (!holds_records(records))
        fail_at(context, TILEC_ERROR_ARGUMENT, NO_SPAN,
                "the tuning records are not what `tilec cache --export` writes, or are of a later version");
}

TunedCalls tuned_calls(Context *context, const char *records, const char *kernel, bool is_for_gpu)
{
    TunedCalls calls = {0};
    const char *heading = string_printf(context, " %s on ", kernel);
    for (const char *at = records; *at != '\0'; at += strspn(at, "\r\n")) {
        size_t length = strcspn(at, "\r\n");
        const char *target = after(string_printf(context, "%.*s ", (int)length, at), heading);
        if (target != NULL && after(target, ":") && starts_with(target, "sm_") == is_for_gpu)
            LIST_PUSH(context, &calls, after(target, ":"));
        at += length;
    }
    return calls;
}

static const char *word_for(Context *context, const char *tuned, const char *name)
{
    return after(tuned, string_printf(context, " %s=", name));
}

/* Whether the record says otherwise. It may leave out what the kernel has a default for. */
static bool contradicts(Context *context, const char *tuned, const char *name, const tilec_value *value)
{
    const char *word = word_for(context, tuned, name);
    Text text = {.context = context};
    append_value(&text, value, true, 0);
    text_append(&text, " ");
    return word != NULL && !starts_with(word, text_string(&text));
}

bool tuned_call_fits(Context *context, const char *tuned, const Binding *binding)
{
    const tilec_value warps = {.kind = TILEC_VALUE_INT, .as.integer = binding->call.num_warps},
                      stages = {.kind = TILEC_VALUE_INT, .as.integer = binding->call.num_stages};
    bool fits = !contradicts(context, tuned, "num_warps", &warps) &&
                !contradicts(context, tuned, "num_stages", &stages);
    for (int i = 0; fits && i < binding->value_count; i++) {
        const tilec_value *value = binding->values[i];
        if (value != NULL && value->kind != TILEC_VALUE_OBJECT &&
            (value->kind == TILEC_VALUE_TENSOR || binding_is_constant(binding, i)))
            fits = !contradicts(context, tuned, binding_value_name(binding, i), value);
    }
    return fits;
}

bool tuned_integers(Context *context, const char *tuned, const char *name, int count, int64_t *integers)
{
    const char *at = word_for(context, tuned, name);
    for (int i = 0; at != NULL && i < count; i++) {
        char *end;
        at += strspn(at, "(,)");
        integers[i] = strtoll(at, &end, 10);
        at = end > at ? end : NULL;
    }
    return at != NULL;
}
