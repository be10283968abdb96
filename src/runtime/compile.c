/* The pipeline: front end, specialisation, the shared rewrites, one back end, and loading. */
#include "runtime/compile.h"

#include "base/remarks.h"
#include "gpu/gpu.h"
#include "gpu/ptx.h"
#include "ir/rewriter.h"
#include "opt/alias.h"
#include "opt/opt.h"
#include "runtime/backend.h"
#include "runtime/checking.h"
#include "runtime/host_code.h"
#include "runtime/objects.h"
#include "runtime/report.h"
#include "runtime/settings.h"

const Backend *backend_of(const Target *target)
{
    static const Backend *const backends[] = {[BACKEND_INTERP] = &interp_backend,
                                              [BACKEND_CPU] = &cpu_backend,
                                              [BACKEND_SIM] = &sim_backend,
                                              [BACKEND_CUDA] = &cuda_backend};
    return backends[target->backend];
}

static void print_statically(void *compilation, const char *line)
{
    report_output(((Compilation *)compilation)->report, line);
}

static void run_front_end(Context *context, const OpenHost *host, void *argument)
{
    Compilation *compilation = argument;
    const Binding *binding = compilation->binding;
    const tilec_kernel *kernel = binding->kernel;
    FrontOptions options = {.gpu_capability = compilation->target.architecture,
                            .keeps_inline_ptx = compilation->target.backend == BACKEND_CUDA,
                            .warp_count = binding->call.num_warps,
                            .cluster_size = binding->call.num_ctas,
                            .is_gluon = kernel->definition.is_gluon,
                            .debug = (binding->call.switches & TILEC_TEST_ASSERTIONS) ||
                                     setting_is_on("TRITON_DEBUG"),
                            .dot_precision = setting("TRITON_F32_DEFAULT"),
                            .keeps_products_apart = binding->call.switches & TILEC_NO_FP_FUSION,
                            .print = print_statically,
                            .print_state = compilation};
    tilec_object arguments = argument_objects(context, host, binding);
    compilation->source = kernel->build
                              ? kernel->build(context, kernel->definition.function, &arguments, &options)
                              : front_compile(context, &host->host, &host->function, &arguments, &options);
}

static void start(Context *context, void *argument)
{
    Compilation *compilation = argument;
    const Binding *binding = compilation->binding;
    const tilec_call *call = &binding->call;
    compilation->target =
        binding->target ? *binding->target
                        : target_choose(context, call->target, binding->device, compilation->is_for_text);
    with_host(context, binding->kernel, run_front_end, compilation);

    /* Gluon is written for a GPU. With none, what uses a GPU's own features is simulated, and the rest is
     * not. */
    Function *source = compilation->source;
    if (source->level == LEVEL_LAYOUTS && !target_is_gpu(&compilation->target))
        compilation->target = target_choose(context, "sim", binding->device, compilation->is_for_text);
    ENSURE(context, source->parameters.count == binding->leaf_count);
    if (binding->kernel->build == NULL || source->options.warp_count == 0)
        source->options = (KernelOptions){.warp_count = call->num_warps,
                                          .stage_count = call->num_stages,
                                          .cluster_size = call->num_ctas,
                                          .max_registers = call->max_registers};
    source->options.may_reorder_sums = (call->switches & TILEC_REORDER_SUMS) &&
                                       !(call->switches & TILEC_COOPERATIVE) &&
                                       !setting_is_on("TILEC_KEEP_SUM_ORDER");
    if ((binding->words[KEY_SWITCHES] & KEY_SMALL_GRID) && !target_is_gpu(&compilation->target))
        source->options.grid_limit = SMALL_GRID_LIMIT;
}

static void run_step(Compilation *compilation, void (*step)(Context *, void *))
{
    if (compilation->status == TILEC_OK)
        compilation->status = context_run(compilation->context, step, compilation);
}

void compilation_start(Compilation *compilation, const Binding *binding, bool is_for_text,
                       tilec_report **report)
{
    Context *context = context_create();
    *compilation = (Compilation){.context = context,
                                 .status = context ? TILEC_OK : TILEC_ERROR_MEMORY,
                                 .binding = binding,
                                 .is_for_text = is_for_text,
                                 .report = report};
    run_step(compilation, start);
}

/* Tells the IR what the launch has checked. This comes after the front end, so that it cannot change what
 * compiles; a parameter that is replaced by its value stays, unused. */
static Function *specialize(const Function *source, const Binding *binding)
{
    Rewriter rewriter = rewriter_start(source, NULL, NULL);
    Function *function = rewriter.builder.function;
    for (int i = 0; i < binding->leaf_count; i++) {
        LeafFacts facts = leaf_facts(binding, i);
        const Value *parameter = source->body->arguments.items[i];
        facts.parameter.name = source->parameters.items[i].name;
        function->parameters.items[i] = facts.parameter;
        if (facts.is_fixed)
            rewrite_as(&rewriter, parameter,
                       build_bits(&rewriter.builder, parameter->type, binding->bits[i]));
    }
    FOR_EACH_OP (op, source->body)
        rewrite_op(&rewriter, op);
    return function;
}

static void run_shared_passes(Compilation *compilation)
{
    verify_function(compilation->source);
    compilation->optimized = optimize(specialize(compilation->source, compilation->binding));
    verify_function(compilation->optimized);
}

static RewriteSet disabled_rewrites(void)
{
#define AS_NAME(id, name) [REWRITE_##id] = (name),
    static const char *const names[REWRITE_COUNT] = {OPTIONAL_REWRITES(AS_NAME)};
#undef AS_NAME
    RewriteSet disabled = 0;
    for (OptionalRewrite rewrite = 0; rewrite < REWRITE_COUNT; rewrite++)
        disabled |= setting_lists("TILEC_DISABLE", names[rewrite]) ? only_rewrite(rewrite) : 0;
    return disabled;
}

static GpuTarget gpu_target(const Compilation *compilation)
{
    const Target *target = &compilation->target;
    const Binding *binding = compilation->binding;
    Occasion occasion = {binding->bits,
                         {binding->grid[0], binding->grid[1], binding->grid[2]},
                         target->processor_count,
                         (int)(binding->words[KEY_SWITCHES] % KEY_NO_GUARD / KEY_ATTEMPT)};
    GpuTarget gpu = {target->architecture, target->shared_bytes};
    if (!(binding->words[KEY_SWITCHES] & KEY_NO_GUARD))
        gpu.occasion = COPY_ARRAY(compilation->context, Occasion, &occasion, 1);
    gpu.disabled = disabled_rewrites();
    return gpu;
}

/* The interpreter takes the front end's IR as it is, so that it checks the rewrites too. */
static void generate(Compilation *compilation)
{
    const Target *target = &compilation->target;
    if (target->backend == BACKEND_INTERP) {
        verify_function(compilation->source);
        return;
    }
    run_shared_passes(compilation);
    if (!target_is_gpu(target)) {
        CpuTarget cpu = target->cpu;
        cpu.marks_lines = !compilation->is_for_text;
        cpu.disabled = disabled_rewrites();
        /* Whoever takes the C text knows only the kernel's own arguments; and a cooperative program keeps to
         * one thread. */
        bool gives_text = compilation->is_for_text && compilation->context->remarks == NULL;
        if (gives_text || (compilation->binding->call.switches & TILEC_COOPERATIVE))
            cpu.disabled |= only_rewrite(REWRITE_SPLIT_REDUCTIONS);
        compilation->cpu = cpu_compile(compilation->optimized, cpu);
        return;
    }
    compilation->plan = gpu_compile(compilation->optimized, gpu_target(compilation));
}

typedef struct Survey {
    const Compilation *compilation;
    const AliasTable *aliases;
    bool *writes;
    bool stays_in_arguments;
} Survey;

static bool exposes_address(const Op *op)
{
    if (op->opcode == OP_BITCAST)
        return op->operands[0]->type->dtype == DTYPE_POINTER && op->results[0]->type->dtype != DTYPE_POINTER;
    return op->opcode == OP_STORE && op->operands[2]->type->dtype == DTYPE_POINTER;
}

static void survey_op(Op *op, void *state)
{
    Survey *survey = state;
    const Binding *binding = survey->compilation->binding;
    Footprint reach = op->block_count == 0 ? accesses_of(survey->aliases, op) : (Footprint){0};
    survey->stays_in_arguments &= reach.reads != ANY_ORIGIN && reach.writes != ANY_ORIGIN;
    survey->stays_in_arguments &= !exposes_address(op);
    for (int i = 0; reach.writes != 0 && i < binding->leaf_count; i++) {
        if (binding->leaves[i].tensor == NULL || !(reach.writes & parameter_origin(i)))
            continue;
        int parameter = binding->leaves[i].parameter;
        survey->writes[parameter] = true;
        bool is_certain =
            reach.writes != ANY_ORIGIN && parameter_origin(i) != parameter_origin(MAX_ARGUMENTS);
        if (is_certain && leaf_facts(binding, i).is_read_only)
            fail_at(survey->compilation->context, TILEC_ERROR_ARGUMENT, op->span,
                    "this writes to argument '%s', which is read-only; pass a copy that can be written",
                    binding->kernel->definition.parameters[parameter].name);
    }
}

/* Finds which arguments the kernel may write, and refuses one that is read-only. */
static void survey_accesses(Compilation *compilation)
{
    Variant *variant = compilation->variant;
    Survey survey = {.compilation = compilation,
                     .aliases = find_origins(compilation->source),
                     .writes =
                         KEEP_NEW(compilation->context, variant, bool, compilation->binding->value_count),
                     .stays_in_arguments = true};
    walk_ops(compilation->source->body, survey_op, &survey);
    variant->public.writes = survey.writes;
    variant->stays_in_arguments = survey.stays_in_arguments;
}

static void build(Context *context, void *argument)
{
    Compilation *compilation = argument;
    variant_create(context, compilation->binding, &compilation->target, &compilation->variant);
    survey_accesses(compilation);
    compilation->variant->checks = prepare_checks(compilation);
    generate(compilation);
    if (compilation->plan != NULL)
        compilation->variant->host_code = host_code_of(compilation->variant, compilation->plan);
    if (!compilation->is_for_text)
        backend_of(&compilation->target)->load(compilation);
}

void compilation_build(Compilation *compilation)
{
    run_step(compilation, build);
}

tilec_status compilation_report(const Compilation *compilation, tilec_report **report)
{
    return compilation->context ? report_context(report, compilation->context, compilation->status)
                                : report_no_memory(report);
}

tilec_status compilation_finish(Compilation *compilation, const Variant **variant, tilec_report **report)
{
    tilec_status status = compilation_report(compilation, report);
    Variant *made = compilation->variant;
    if (status == TILEC_OK && (backend_of(&made->target)->runs_ir || made->checks != NULL))
        made->context = compilation->context;
    else
        context_destroy(compilation->context);
    *compilation = (Compilation){0};
    *variant = status == TILEC_OK ? kernel_add(made->kernel, made) : NULL;
    if (*variant != made)
        variant_destroy(made);
    return status == TILEC_OK && *variant == NULL ? report_no_memory(report) : status;
}

void compilation_abandon(Compilation *compilation)
{
    variant_destroy(compilation->variant);
    context_destroy(compilation->context);
    *compilation = (Compilation){0};
}

__attribute__((cold)) static tilec_status compile(const Binding *binding, const Variant **variant,
                                                  tilec_report **report)
{
    Compilation compilation;
    compilation_start(&compilation, binding, false, report);
    void *suspended = kernel_suspend_host(binding->kernel);
    compilation_build(&compilation);
    kernel_resume_host(binding->kernel, suspended);
    return compilation_finish(&compilation, variant, report);
}

static void start_next_attempt(Binding *binding)
{
    binding->words[KEY_SWITCHES] += KEY_ATTEMPT;
    binding_seal(binding, binding->words[KEY_DEVICE]);
}

tilec_status find_variant(Binding *binding, const Variant **variant, tilec_report **report)
{
    *variant = kernel_find(binding->kernel, binding_key(binding));
    tilec_status status = *variant ? TILEC_OK : compile(binding, variant, report);
    if (*variant == NULL || (*variant)->host_code == NULL || guard_holds(*variant, binding))
        return status;
    if (binding->words[KEY_SWITCHES] & KEY_NO_GUARD)
        return report_printf(report, TILEC_ERROR_ARGUMENT,
                             "the arguments of %s break a condition of its code",
                             binding->kernel->definition.name);
    start_next_attempt(binding);
    return find_variant(binding, variant, report);
}

typedef struct Emission {
    Compilation compilation; /* first, since a step is given it */
    tilec_format format;
    char *text;
} Emission;

static const char *generated_text(Compilation *compilation, tilec_format format)
{
    Context *context = compilation->context;
    const Target *target = &compilation->target;
    if (format == TILEC_FORMAT_C ? target->backend != BACKEND_CPU : !target_is_gpu(target))
        fail_at(context, TILEC_ERROR_ARGUMENT, NO_SPAN, "the target %s has no %s; name one such as %s",
                target->name, format == TILEC_FORMAT_C ? "C text" : "GPU code",
                format == TILEC_FORMAT_C ? "avx2" : "sm_90");
    generate(compilation);
    if (format == TILEC_FORMAT_C)
        return compilation->cpu.text;
    Text text = {.context = context};
    for (int i = 0; i < compilation->plan->launches.count; i++) {
        const Launch *launch = compilation->plan->launches.items[i];
        const Function *kernel = format == TILEC_FORMAT_LAYOUT_IR && launch->with_layouts != NULL
                                     ? launch->with_layouts
                                     : launch->kernel;
        text_append(&text, format == TILEC_FORMAT_PTX ? print_ptx(kernel, target->architecture)
                                                      : function_text(kernel));
    }
    return text_string(&text);
}

static const char *explanation(Compilation *compilation)
{
    Context *context = compilation->context;
    if (compilation->target.backend == BACKEND_INTERP)
        fail_at(context, TILEC_ERROR_ARGUMENT, NO_SPAN,
                "the interpreter runs a kernel as written; name a target such as avx2 or sm_90");
    collect_remarks(context);
    remark(context, NO_SPAN, "%s, compiled for %s", compilation->source->name, compilation->target.name);
    generate(compilation);
    if (compilation->plan != NULL)
        gpu_explain(compilation->plan);
    return remarks_text(context);
}

static const char *stage_text(Compilation *compilation, tilec_format format)
{
    if (format != TILEC_FORMAT_SOURCE_IR)
        prepare_checks(compilation);
    switch (format) {
    case TILEC_FORMAT_SOURCE_IR:
        return function_text(compilation->source);
    case TILEC_FORMAT_IR:
        run_shared_passes(compilation);
        return function_text(compilation->optimized);
    case TILEC_FORMAT_LAYOUT_IR:
    case TILEC_FORMAT_THREAD_IR:
    case TILEC_FORMAT_C:
    case TILEC_FORMAT_PTX:
        return generated_text(compilation, format);
    case TILEC_FORMAT_EXPLANATION:
        return explanation(compilation);
    }
    fail_at(compilation->context, TILEC_ERROR_ARGUMENT, NO_SPAN, "there is no format %d", format);
}

static void emit(Context *context, void *argument)
{
    Emission *emission = argument;
    emission->text = text_for_caller(context, stage_text(&emission->compilation, emission->format));
}

tilec_status emit_text(Binding *binding, tilec_format format, char **text, tilec_report **report)
{
    Emission emission = {.format = format};
    compilation_start(&emission.compilation, binding, true, report);
    run_step(&emission.compilation, emit);
    tilec_status status = compilation_report(&emission.compilation, report);
    compilation_abandon(&emission.compilation);
    *text = emission.text;
    return status;
}
