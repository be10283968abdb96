#include "runtime/script.h"

#include "runtime/dtypes.h"
#include "runtime/files.h"
#include "runtime/tensorir.h"
#include "syntax/syntax.h"
#include "tensorir/script.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

struct Script {
    const Source *source;
    const char *name; /* NULL for the file's only kernel */
    bool is_on_disk;  /* so its imports may find the files beside it */
};

typedef struct ScriptHost {
    Context *context;
    OpenHost open;
    const FileKernel *kernel;
} ScriptHost;

static const Source *read_source(Context *context, const char *path)
{
    Bytes bytes = file_read(context, path, NULL);
    return bytes.data ? source_decode(context, path, bytes.data, bytes.size) : NULL;
}

static tilec_object evaluate_text(const ScriptHost *host, const char *text)
{
    Source *source = NEW(host->context, Source);
    *source = (Source){.path = "<argument>", .text = text, .length = strlen(text), .first_line = 1};
    return front_evaluate(host->context, &host->open.host, &host->open.function, source, NULL);
}

static tilec_host_answer describe(void *host, void *handle, tilec_object *result)
{
    *result = evaluate_text(host, handle);
    return TILEC_HOST_FOUND;
}

static ScriptHost *open_host(Context *context, const Script *script)
{
    ScriptHost *host = NEW(context, ScriptHost);
    *host = (ScriptHost){.context = context, .open = {.describe = describe, .describe_state = host}};
    FileHost *file =
        file_host_open(context, script->source, script->is_on_disk ? read_source : NULL, &host->open.host);
    host->kernel = file_host_kernel(file, script->name);
    host->open.function = host->kernel->function;
    return host;
}

OpenHost script_open(Context *context, const Script *script, const FileKernel **kernel)
{
    const ScriptHost *host = open_host(context, script);
    if (kernel != NULL)
        *kernel = host->kernel;
    return host->open;
}

const char *script_identity(Context *context, const tilec_kernel *kernel)
{
    const Source *source = kernel->script->source;
    return string_printf(context, "%016" PRIx64, hash_bytes(source->text, source->length));
}

tilec_value value_of_object(const tilec_object *object)
{
    switch (object->kind) {
    case TILEC_OBJECT_NONE:
        return (tilec_value){.kind = TILEC_VALUE_NONE};
    case TILEC_OBJECT_BOOL:
        return (tilec_value){.kind = TILEC_VALUE_BOOL, .as.integer = object->integer};
    case TILEC_OBJECT_INT:
        return (tilec_value){.kind = TILEC_VALUE_INT, .as.integer = object->integer};
    case TILEC_OBJECT_FLOAT:
        return (tilec_value){.kind = TILEC_VALUE_FLOAT, .as.real = object->real};
    case TILEC_OBJECT_STRING:
        return (tilec_value){.kind = TILEC_VALUE_STRING, .as.string = object->text};
    case TILEC_OBJECT_DTYPE: {
        tilec_dtype dtype = dtype_named(object->text);
        return (tilec_value){.kind = dtype != TILEC_DTYPE_NONE ? TILEC_VALUE_DTYPE : TILEC_VALUE_DEFAULT,
                             .dtype = dtype};
    }
    default:
        return (tilec_value){0};
    }
}

static bool is_listed(NameList names, const char *name)
{
    for (int i = 0; i < names.count; i++)
        if (strcmp(names.items[i], name) == 0)
            return true;
    return false;
}

static tilec_dtype annotated_dtype(const char *annotation)
{
    if (annotation == NULL)
        return TILEC_DTYPE_NONE;
    const char *dot = strrchr(annotation, '.');
    return strcmp(annotation, "int") == 0     ? TILEC_INT32
           : strcmp(annotation, "float") == 0 ? TILEC_FLOAT32
           : strcmp(annotation, "bool") == 0  ? TILEC_BOOL
                                              : dtype_named(dot ? dot + 1 : annotation);
}

/* What has no value of its own kind is evaluated again when needed. */
static tilec_value default_value(Context *context, const ScriptHost *host, const Node *expression)
{
    const char *text = string_printf(context, "(%s)", node_text(context, expression));
    tilec_object object = evaluate_text(host, text);
    tilec_value value = value_of_object(&object);
    return value.kind != TILEC_VALUE_DEFAULT
               ? value
               : (tilec_value){.kind = TILEC_VALUE_OBJECT,
                               .as.object = {.handle = (void *)text, .text = text}};
}

static const tilec_value *read_defaults(Context *context, const tilec_kernel *kernel, const ScriptHost *host)
{
    const tilec_object *function = &host->open.function;
    Source *source = NEW(context, Source);
    *source = (Source){function->path, function->text, strlen(function->text), function->first_line};
    NodeList parameters = parse_module(context, source)->items.items[0]->function.parameters;
    tilec_value *defaults = NEW_ARRAY(context, tilec_value, kernel->definition.parameter_count);
    for (int i = 0; i < parameters.count; i++) {
        const Node *parameter = parameters.items[i];
        int index = kernel_parameter_index(kernel, parameter->parameter.name);
        if (index >= 0 && parameter->parameter.default_value != NULL)
            defaults[index] = default_value(context, host, parameter->parameter.default_value);
    }
    return defaults;
}

const Source *script_source(Context *context, const char *path, const char *text)
{
    path = path ? path : "<source>";
    const Source *source =
        text ? source_decode(context, path, text, strlen(text)) : read_source(context, path);
    if (source == NULL)
        fail_at(context, errno == ENOENT ? TILEC_ERROR_ARGUMENT : TILEC_ERROR_ENVIRONMENT, NO_SPAN,
                "cannot read %s: %s", path, strerror(errno));
    return source;
}

typedef struct Request {
    const char *path, *text, *name;
} Request;

static void load(Context *context, tilec_kernel *kernel, const void *argument)
{
    const Request *request = argument;
    Script *script = NEW(context, Script);
    script->is_on_disk = request->text == NULL;
    script->name = request->name ? string_printf(context, "%s", request->name) : NULL;
    script->source = script_source(context, request->path, request->text);
    if (tir_is_script(script->source)) {
        tensorir_define(kernel, tir_read(context, script->source, request->name, NULL));
        return;
    }

    const ScriptHost *host = open_host(context, script);
    const FileKernel *file = host->kernel;
    FrontSignature signature = front_signature(context, &file->function);
    tilec_parameter *parameters = NEW_ARRAY(context, tilec_parameter, signature.parameter_count);
    for (int i = 0; i < signature.parameter_count; i++) {
        const FrontParameter *declared = &signature.parameters[i];
        parameters[i] = (tilec_parameter){
            .name = declared->name,
            .flags =
                (declared->is_constexpr ? TILEC_CONSTANT : 0) |
                (is_listed(file->do_not_specialize, declared->name) ? TILEC_NO_SPECIALIZE : 0) |
                (is_listed(file->do_not_specialize_on_alignment, declared->name) ? TILEC_NO_ALIGNMENT : 0),
            .dtype = annotated_dtype(declared->annotation)};
    }
    kernel_define(kernel, &(tilec_definition){.struct_size = sizeof(tilec_definition),
                                              .name = signature.name,
                                              .parameters = parameters,
                                              .parameter_count = (size_t)signature.parameter_count,
                                              .takes_keywords = signature.takes_extra_keywords,
                                              .is_gluon = file->is_gluon});
    kernel->script = script;
    kernel->is_decorated = file->configs.count + file->heuristics.count > 0 || file->why_no_configs != NULL;
    kernel->defaults = read_defaults(context, kernel, host);
}

tilec_status tilec_kernel_load(const char *path, const char *text, const char *name, tilec_kernel **kernel,
                               tilec_report **report)
{
    return kernel_make(load, &(Request){path, text, name}, kernel, report);
}
