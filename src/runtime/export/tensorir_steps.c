/* A TensorIR function, built ahead of time. Each of its launches becomes a function like any kernel's, and
 * this writes the one that calls them in order. It takes the function's parameters and then its symbolic
 * sizes, keeps all the host's variables in `v`, and puts the temporaries at the start of the scratch
 * memory. */
#include "runtime/export/export.h"
#include "runtime/report.h"
#include "runtime/tensorir.h"

#include <inttypes.h>
#include <string.h>

enum { TYPICAL_SIZE = 1024 };

typedef struct Outline {
    Build *build;
    const char *name;
    const Lowered *lowered;
    uint32_t switches;
    int64_t *typical; /* for each of the program's variables */
    Text body;
} Outline;

/* Where `$1`, `$2` and `$3` stand for the operands. */
static const char *pattern_of(Context *context, TirOperator op)
{
    switch (op) {
    case TIR_CAST:
        return "$1";
    case TIR_NOT:
        return "(int64_t)($1 == 0)";
    case TIR_AND:
        return "(int64_t)($1 != 0 && $2 != 0)";
    case TIR_OR:
        return "(int64_t)($1 != 0 || $2 != 0)";
    case TIR_BIT_NOT:
        return "(~$1)";
    case TIR_FLOOR_DIVIDE:
        return "floor_divide($1, $2)";
    case TIR_FLOOR_MODULO:
        return "modulo($1, $2)";
    case TIR_TRUNCATED_DIVIDE:
        return "($2 == 0 ? 0 : $1 / $2)";
    case TIR_TRUNCATED_MODULO:
        return "($2 == 0 ? 0 : $1 % $2)";
    case TIR_MIN:
        return "call_min($1, $2)";
    case TIR_MAX:
        return "call_max($1, $2)";
    case TIR_SELECT:
    case TIR_IF_THEN_ELSE:
        return "($1 != 0 ? $2 : $3)";
    default:
        return string_printf(context, "(int64_t)($1 %s $2)", tir_operator_text(op));
    }
}

static void append_expression(Text *text, const TirExpr *expr)
{
    if (expr->op == TIR_INTEGER || expr->op == TIR_VARIABLE) {
        text_printf(text, expr->op == TIR_INTEGER ? "INT64_C(%" PRId64 ")" : "v[%" PRId64 "]", expr->integer);
        return;
    }
    for (const char *at = pattern_of(text->context, expr->op); *at != '\0'; at++) {
        if (*at == '$')
            append_expression(text, expr->operands.items[*++at - '1']);
        else
            text_append_bytes(text, at, 1);
    }
}

static const char *in_c(Context *context, const TirExpr *expr)
{
    Text text = {.context = context};
    append_expression(&text, expr);
    return text_string(&text);
}

/* The position of the function's parameter that is this buffer or variable, or -1. */
static int parameter_of(const TirProgram *program, const void *sought)
{
    for (int i = 0; i < program->function->parameters.count; i++)
        if (program->function->parameters.items[i].buffer == sought ||
            program->function->parameters.items[i].variable == sought)
            return i;
    return -1;
}

static tilec_value pass_buffer(const Outline *outline, const TirBuffer *buffer, int position, Text *call)
{
    const TirProgram *program = outline->lowered->program;
    int parameter = parameter_of(program, buffer), temporary = 0;
    while (parameter < 0 && program->temporaries.items[temporary] != buffer)
        temporary++;
    text_printf(call, parameter >= 0 ? ", a%d" : ", (void *)(base + at[%d])",
                parameter >= 0 ? parameter : temporary);
    return (tilec_value){.kind = TILEC_VALUE_TENSOR,
                         .dtype = (uint8_t)buffer->dtype,
                         .as.tensor = {(void *)((uintptr_t)(position + 1) << 32), TYPICAL_SIZE}};
}

static tilec_value pass_number(const Outline *outline, const TirExpr *variable, Text *call)
{
    int parameter = parameter_of(outline->lowered->program, variable);
    text_printf(call, parameter >= 0 ? ", a%d" : ", v[%d]",
                parameter >= 0 ? parameter : (int)variable->integer);
    bool is_free = variable->range.extent != NULL || tir_dtype_bits(variable->dtype) < 32;
    return (tilec_value){.kind = TILEC_VALUE_INT,
                         .dtype = (uint8_t)variable->dtype,
                         .flags = is_free ? TILEC_NO_SPECIALIZE : 0,
                         .as.integer = is_free ? 0 : outline->typical[variable->integer]};
}

/* A launch that has a choice of tiles takes the first. */
static void append_launch(Outline *outline, const TirStep *launch)
{
    Context *context = outline->build->context;
    tilec_value *values = NEW_ARRAY(context, tilec_value, launch->buffers.count + launch->numbers.count + 1);
    Text arguments = {.context = context};
    int count = 0;
    for (; count < launch->buffers.count; count++)
        values[count] = pass_buffer(outline, launch->buffers.items[count], count, &arguments);
    FOR_EACH (number, launch->numbers)
        values[count++] = pass_number(outline, number, &arguments);
    values[count++] = (tilec_value){.kind = TILEC_VALUE_INT};

    tilec_call call = {sizeof call, values, (size_t)count, .grid_text = "tilec_program_count",
                       .switches = outline->switches};
    const char *name = string_printf(context, "%d_of_%s", launch->index, outline->name);
    append_versions(outline->build,
                    &(tilec_build_entry){sizeof(tilec_build_entry), name,
                                         outline->lowered->kernels[launch->index], &call},
                    1);
    text_printf(&outline->body,
                "    status = choose_for_%s(needed ? &part : NULL, &rest%s,\n        call_max(%s, 0));\n"
                "    if (status != TILEC_RUN_OK)\n        return status;\n"
                "    most = part > most ? part : most;\n",
                name, text_string(&arguments), in_c(context, launch->kernels.items[0].program_count));
}

static void append_steps(Outline *outline, TirSteps steps)
{
    FOR_EACH (step, steps) {
        if (step->loop == NULL) {
            append_launch(outline, step);
            continue;
        }
        const char *index = in_c(outline->build->context, step->loop);
        text_printf(&outline->body, "    for (%s = 0; %s < %s; %s++) {\n", index, index,
                    in_c(outline->build->context, step->loop->range.extent), index);
        append_steps(outline, step->steps);
        text_append(&outline->body, "    }\n");
    }
}

static void read_typical_sizes(Outline *outline, const tilec_call *call)
{
    Context *context = outline->build->context;
    const TirProgram *program = outline->lowered->program;
    outline->typical = NEW_ARRAY(context, int64_t, program->variables.count);
    for (int i = 0; i < program->variables.count; i++)
        outline->typical[i] = TYPICAL_SIZE;
    for (const tilec_value *given = call->arguments; given < call->arguments + call->argument_count;
         given++) {
        int at = 0;
        while (at < program->variables.count &&
               (given->name == NULL || strcmp(program->variables.items[at]->name, given->name) != 0))
            at++;
        if (at == program->variables.count || given->kind != TILEC_VALUE_INT)
            fail_at(
                context, TILEC_ERROR_ARGUMENT, NO_SPAN,
                "%s declares its own types, so give only typical values of its sizes, by name, as in n=4096",
                outline->name);
        outline->typical[at] = given->as.integer;
    }
}

/* The function was lowered for tensors that are apart, so it refuses two that are one. */
static Signature take_parameters(Outline *outline, const bool *writes)
{
    Context *context = outline->build->context;
    const TirProgram *program = outline->lowered->program;
    Signature signature = {0};
    FOR_EACH (parameter, program->function->parameters) {
        int at = signature.count;
        const TirBuffer *buffer = parameter.buffer;
        LIST_PUSH(context, &signature,
                  (CParameter){buffer ? buffer->name : parameter.variable->name,
                               buffer ? buffer->dtype : parameter.variable->dtype, buffer != NULL,
                               writes[at]});
        if (buffer == NULL && !tir_is_float(parameter.variable->dtype))
            text_printf(&outline->body, "    %s = (int64_t)a%d;\n", in_c(context, parameter.variable), at);
        else
            text_printf(&outline->body, "    (void)a%d;\n", at);
        for (int other = 0; buffer != NULL && other < at; other++)
            if (signature.items[other].is_pointer && (writes[at] || writes[other]))
                text_printf(&outline->body,
                            "    if ((const void *)a%d == a%d && a%d != NULL)\n        return "
                            "TILEC_RUN_NO_VERSION;\n",
                            other, at, at);
    }
    FOR_EACH (size, program->sizes) {
        if (size.axis < 0) {
            outline->typical[size.variable->integer] = 0;
            continue;
        }
        text_printf(&outline->body, "    if ((%s = a%d) < 0)\n        return TILEC_RUN_BAD_GRID;\n",
                    in_c(context, size.variable), signature.count);
        LIST_PUSH(context, &signature, (CParameter){size.variable->name, size.variable->dtype});
    }
    return signature;
}

static void place_temporaries(Outline *outline)
{
    const TirProgram *program = outline->lowered->program;
    int count = program->temporaries.count;
    text_printf(&outline->body, "    size_t at[%d] = {0};\n", count + 1);
    for (int i = 0; i < count; i++)
        text_printf(&outline->body,
                    "    at[%d] = at[%d] + (size_t)call_cdiv(call_max(%s, 1) * %d, 256) * 256;\n", i + 1, i,
                    in_c(outline->build->context, program->temporary_sizes.items[i]),
                    tir_dtype_bytes(program->temporaries.items[i]->dtype));
    text_printf(
        &outline->body,
        "    size_t own = at[%d] + %d, part = 0, most = 0;\n"
        "    if (needed == NULL && run->scratch_size < own)\n        return TILEC_RUN_SMALL_SCRATCH;\n"
        "    uintptr_t base = %s;\n"
        "    tilec_run rest = *run;\n"
        "    rest.scratch = (void *)(base + at[%d]);\n"
        "    rest.scratch_size -= own;\n"
        "    int status = TILEC_RUN_OK;\n",
        count, count > 0 ? 255 : 0,
        count > 0 ? "((uintptr_t)run->scratch + 255) / 256 * 256" : "(uintptr_t)run->scratch", count);
}

Signature append_tensorir(Build *build, const tilec_build_entry *entry)
{
    tilec_call call;
    copy_sized_in(&call, sizeof call, entry->call);
    Outline outline = {build, entry->function, .switches = call.switches, .body = {build->context}};
    TensorKernel *kernel = entry->kernel->tensorir;
    build_pass_on(build, tensorir_lower(kernel, (TirTarget){.is_gpu = build->exporter == &gpu_exporter},
                                        &outline.lowered, build->report));
    read_typical_sizes(&outline, &call);
    Signature signature = take_parameters(&outline, kernel->summary.public.writes);
    place_temporaries(&outline);
    append_steps(&outline, outline.lowered->program->steps);

    append_chooser_head(build, entry->function, signature);
    text_printf(&build->source,
                "    int64_t v[%d] = {0};\n%s"
                "    if (needed != NULL)\n        *needed = own + most;\n"
                "    (void)v, (void)part, (void)rest;\n"
                "    return status;\n}\n",
                outline.lowered->program->variables.count + 1, text_string(&outline.body));
    return signature;
}
