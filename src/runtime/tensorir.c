/* The API's calls on a TensorIR function, and the making of its kernels. */
#include "runtime/tensorir.h"

#include "runtime/report.h"
#include "runtime/script.h"
#include "tensorir/access.h"
#include "tensorir/script.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

struct tilec_tensorir {
    Context *context;
    const TirFunction *function;
};

/* ---- Functions ---- */

typedef struct Request {
    const char *path, *text, *name;
    const tilec_tensorir_host *host;
    const tilec_tensorir *function, *other;
    tilec_tensorir *made;
    char **answer;
} Request;

static tilec_status perform(void (*body)(Context *, void *), Request *request, tilec_report **report)
{
    report_begin(report);
    return run_reporting(body, request, report);
}

/* Keeps only the tree, in a context of its own, and none of what it took to make it. */
static void keep_function(Context *context, void *argument)
{
    tilec_tensorir **made = argument;
    const TirFunction *function = tir_clone(context, (*made)->function);
    *made = NEW(context, tilec_tensorir);
    **made = (tilec_tensorir){context, function};
}

static tilec_tensorir *keep(Context *context, const TirFunction *function)
{
    Context *own = context_create();
    tilec_tensorir *made = &(tilec_tensorir){.function = function};
    if (own != NULL && context_run(own, keep_function, &made) == TILEC_OK)
        return made;
    context_destroy(own);
    fail_at(context, TILEC_ERROR_MEMORY, NO_SPAN, "out of memory");
}

static void read_function(Context *context, void *argument)
{
    Request *request = argument;
    request->made = keep(context, tir_read(context, script_source(context, request->path, request->text),
                                           request->name, request->host));
}

tilec_status tilec_tensorir_read(const char *path, const char *text, const char *name,
                                 const tilec_tensorir_host *host, tilec_tensorir **function,
                                 tilec_report **report)
{
    report_begin(report);
    Request request = {path, text, name, host};
    tilec_status status = perform(read_function, &request, report);
    *function = request.made;
    return status;
}

void tilec_tensorir_destroy(tilec_tensorir *function)
{
    if (function != NULL)
        context_destroy(function->context);
}

static void run_steps(Context *context, void *argument)
{
    Request *request = argument;
    TirFunction *function = tir_clone(context, request->function->function);
    const char *answer =
        tir_run_steps(function, script_source(context, request->path != NULL ? request->path : "<schedule>",
                                              request->text));
    request->made = keep(context, function);
    if (request->answer != NULL)
        *request->answer = text_for_caller(context, answer);
}

tilec_status tilec_tensorir_schedule(const tilec_tensorir *function, const char *path, const char *text,
                                     tilec_tensorir **result, char **answer, tilec_report **report)
{
    report_begin(report);
    Request request = {path, text, .function = function, .answer = answer};
    if (answer != NULL)
        *answer = NULL;
    tilec_status status = perform(run_steps, &request, report);
    if (status != TILEC_OK)
        tilec_tensorir_destroy(request.made);
    *result = status == TILEC_OK ? request.made : NULL;
    return status;
}

static void describe(Context *context, void *argument)
{
    Request *request = argument;
    TirFunction *function =
        request->function != NULL ? tir_clone(context, request->function->function) : NULL;
    const char *text =
        function == NULL         ? tir_reindent(context, script_source(context, request->path, request->text))
        : request->other == NULL ? tir_print(function)
                                 : tir_difference(function, tir_clone(context, request->other->function));
    *request->answer = text != NULL ? text_for_caller(context, text) : NULL;
}

tilec_status tilec_tensorir_print(const tilec_tensorir *function, char **text, tilec_report **report)
{
    report_begin(report);
    *text = NULL;
    return perform(describe, &(Request){.function = function, .answer = text}, report);
}

tilec_status tilec_tensorir_compare(const tilec_tensorir *first, const tilec_tensorir *second,
                                    char **difference, tilec_report **report)
{
    report_begin(report);
    *difference = NULL;
    return perform(describe, &(Request){.function = first, .other = second, .answer = difference}, report);
}

tilec_status tilec_tensorir_reindent(const char *path, const char *text, char **result, tilec_report **report)
{
    report_begin(report);
    *result = NULL;
    return perform(describe, &(Request){path, text, .answer = result}, report);
}

/* ---- The kernels of launches ---- */

static Value *call_libdevice(const void *options, Builder *builder, const char *name, int count,
                             Value *const *arguments)
{
    return front_call_library(builder, options, name, count, arguments);
}

/* The last argument says which of the launch's kernels to build. */
static Function *build_launch(Context *context, void *launch, const tilec_object *arguments,
                              const FrontOptions *options)
{
    const TirKernel *kernel =
        &((const TirStep *)launch)->kernels.items[arguments->items[arguments->count - 1].integer];
    return tir_emit(context, kernel, (TirLibrary){call_libdevice, options}, !options->keeps_products_apart);
}

static void define_launch(Context *context, tilec_kernel *kernel, const void *argument)
{
    const TirFunction *function = ((const TirStep *)argument)->kernels.items[0].function;
    int count = function->parameters.count;
    tilec_parameter *parameters = NEW_ARRAY(context, tilec_parameter, count + 1);
    if (count >= MAX_TENSORIR_ARGUMENTS)
        fail_at(context, TILEC_ERROR_RESOURCES, function->span,
                "one launch uses %d buffers and sizes; the limit is %d", count, MAX_TENSORIR_ARGUMENTS - 1);
    for (int i = 0; i < count; i++)
        parameters[i].name = function->parameters.items[i].variable->name;
    parameters[count] = (tilec_parameter){"choice of tiles", TILEC_CONSTANT};
    kernel_define(kernel, &(tilec_definition){sizeof(tilec_definition), function->name, parameters,
                                              (size_t)count + 1, .function = (void *)argument});
    kernel->build = build_launch;
}

static void destroy_kernel(void *kernel)
{
    tilec_kernel_destroy(kernel);
}

typedef struct Lowering {
    const TirFunction *function;
    TirTarget target;
    Lowered *lowered;
} Lowering;

static void lower(Context *context, void *argument)
{
    Lowering *lowering = argument;
    TirTarget target = lowering->target;
    if (target.same_as != NULL)
        target.same_as = COPY_ARRAY(context, int, target.same_as, lowering->function->parameters.count);
    const TirProgram *program = tir_lower(tir_clone(context, lowering->function), target);
    if (program->variables.count > MAX_TENSORIR_ARGUMENTS ||
        program->temporaries.count > MAX_TENSORIR_ARGUMENTS)
        fail_at(context, TILEC_ERROR_RESOURCES, program->function->span,
                "a function may have at most %d sizes, and as many temporaries in memory",
                MAX_TENSORIR_ARGUMENTS);
    lowering->lowered = NEW(context, Lowered);
    *lowering->lowered = (Lowered){NULL,
                                   context,
                                   target,
                                   program,
                                   NEW_ARRAY(context, tilec_kernel *, program->launches.count),
                                   NEW_ARRAY(context, _Atomic int, program->launches.count)};
}

static bool is_for(const Lowered *lowered, TirTarget target)
{
    TirTarget own = lowered->target;
    size_t size = (size_t)lowered->program->function->parameters.count * sizeof(int);
    return own.is_gpu == target.is_gpu && own.is_tangled == target.is_tangled &&
           own.keeps_loops == target.keeps_loops &&
           (own.same_as == NULL ? target.same_as == NULL
                                : target.same_as != NULL && memcmp(own.same_as, target.same_as, size) == 0);
}

static void keep_launch(Context *context, void *kernel)
{
    context_defer(context, destroy_kernel, kernel);
}

tilec_status tensorir_lower(TensorKernel *kernel, TirTarget target, const Lowered **lowered,
                            tilec_report **report)
{
    for (*lowered = kernel->lowered; *lowered != NULL; *lowered = (*lowered)->next)
        if (is_for(*lowered, target))
            return TILEC_OK;
    Context *context = context_create();
    if (context == NULL)
        return report_no_memory(report);
    Lowering lowering = {kernel->function, target};
    tilec_status status = report_context(report, context, context_run(context, lower, &lowering));
    Lowered *made = lowering.lowered;
    for (int i = 0; status == TILEC_OK && i < made->program->launches.count; i++) {
        status = kernel_make(define_launch, made->program->launches.items[i], &made->kernels[i], report);
        status = status == TILEC_OK
                     ? report_context(report, context, context_run(context, keep_launch, made->kernels[i]))
                     : status;
    }
    if (status != TILEC_OK) {
        context_destroy(context);
        return status;
    }
    made->next = kernel->lowered;
    while (!atomic_compare_exchange_weak(&kernel->lowered, &made->next, made))
        continue;
    *lowered = made;
    return TILEC_OK;
}

/* ---- The kernel of the whole function ---- */

static void release(void *argument)
{
    TensorKernel *kernel = argument;
    for (Lowered *lowered = kernel->lowered, *next; lowered != NULL; lowered = next) {
        next = lowered->next;
        context_destroy(lowered->context);
    }
    free(kernel->spare);
}

static Function *refuse_as_one_kernel(Context *context, void *function, const tilec_object *arguments,
                                      const FrontOptions *options)
{
    (void)function, (void)arguments, (void)options;
    fail_at(context, TILEC_ERROR_UNSUPPORTED, NO_SPAN,
            "a TensorIR function can be launched, emitted and built ahead of time, but not tuned by hand");
}

void tensorir_define(tilec_kernel *kernel, const TirFunction *original)
{
    Context *context = kernel->context;
    TirFunction *function = tir_clone(context, original);
    int count = function->parameters.count;
    if (count > MAX_TENSORIR_ARGUMENTS)
        fail_at(context, TILEC_ERROR_RESOURCES, function->span, "this has %d parameters; the limit is %d",
                count, MAX_TENSORIR_ARGUMENTS);
    tir_check(function);
    tilec_parameter *parameters = NEW_ARRAY(context, tilec_parameter, count);
    bool *writes = NEW_ARRAY(context, bool, count);
    TirAccesses accesses = tir_actual_accesses(context, tir_only(function->root));
    for (int i = 0; i < count; i++) {
        TirParameter parameter = function->parameters.items[i];
        parameters[i] =
            (tilec_parameter){parameter.variable->name, .dtype = (uint8_t)parameter.variable->dtype};
        writes[i] =
            parameter.buffer != NULL && tir_accesses_of(accesses, parameter.buffer, TIR_WRITES).count > 0;
    }
    kernel_define(kernel, &(tilec_definition){sizeof(tilec_definition), function->name, parameters,
                                              (size_t)count, .is_tensorir = true});
    kernel->build = refuse_as_one_kernel;
    kernel->tensorir = NEW(context, TensorKernel);
    kernel->tensorir->function = function;
    kernel->tensorir->summary = (Variant){
        .public = {.target = "", .writes = writes}, .kernel = kernel, .call.struct_size = sizeof(tilec_call)};
    context_defer(context, release, kernel->tensorir);
}

static void define_from_function(Context *context, tilec_kernel *kernel, const void *function)
{
    (void)context;
    tensorir_define(kernel, ((const tilec_tensorir *)function)->function);
}

tilec_status tilec_tensorir_kernel(const tilec_tensorir *function, tilec_kernel **kernel,
                                   tilec_report **report)
{
    return kernel_make(define_from_function, function, kernel, report);
}
