/* The API's calls on a kernel. A launch that finds its variant allocates nothing and takes no lock. */
#include "runtime/launch.h"

#include "runtime/backend.h"
#include "runtime/checking.h"
#include "runtime/decorators.h"
#include "runtime/objects.h"
#include "runtime/recording.h"
#include "runtime/report.h"
#include "runtime/staging.h"
#include "runtime/tensorir.h"

#include <inttypes.h>
#include <string.h>

static tilec_status check_grid(const Binding *binding, tilec_report **report)
{
    const int64_t *grid = binding->grid;
    int64_t total;
    if ((uint64_t)(grid[0] | grid[1] | grid[2]) <= INT32_MAX &&
        !__builtin_mul_overflow(grid[0] * grid[1], grid[2], &total))
        return TILEC_OK;
    return report_printf(report, TILEC_ERROR_ARGUMENT,
                         "the grid of %s is (%" PRId64 ", %" PRId64 ", %" PRId64
                         "), but each extent must be from 0 to 2^31 - 1, and their product below 2^63",
                         binding->kernel->definition.name, grid[0], grid[1], grid[2]);
}

tilec_status prepare_launch(Binding *binding, CudaScope *scope, tilec_report **report)
{
    *scope = (CudaScope){0};
    tilec_status status = binding->call.grid_text ? evaluate_grid(binding, report) : TILEC_OK;
    if (status != TILEC_OK || (status = check_grid(binding, report)) != TILEC_OK)
        return status;
    if (binding->device.kind == TILEC_DEVICE_CUDA) {
        if ((status = cuda_enter(binding->device.index, scope, report)) != TILEC_OK)
            return status;
        binding->device.index = (int16_t)scope->device;
        binding->cuda_context = scope->context;
    } else if ((binding->grid[0] | binding->grid[1] | binding->grid[2]) <= SMALL_GRID_LIMIT) {
        binding->words[KEY_SWITCHES] |= KEY_SMALL_GRID;
    }
    binding_seal(binding, scope->identity);
    return TILEC_OK;
}

tilec_status run_variant(const Variant *variant, const Binding *binding, tilec_report **report)
{
    if (binding->grid[0] == 0 || binding->grid[1] == 0 || binding->grid[2] == 0)
        return TILEC_OK;
    if (binding->device.kind == TILEC_DEVICE_CUDA && variant->target.backend != BACKEND_CUDA)
        return run_staged(variant, binding, report);
    if (variant->checks != NULL)
        return run_checked(variant, binding, report);
    return backend_of(&variant->target)->run(variant, binding, report);
}

tilec_status dispatch_call(tilec_kernel *kernel, const tilec_call *call, bool runs,
                           const tilec_variant **result, tilec_report **report)
{
    if (kernel->tensorir != NULL)
        return tensorir_dispatch(kernel, call, runs, result, report);
    Binding binding;
    CudaScope scope;
    const Variant *variant = NULL;
    tilec_status status = bind_call(&binding, kernel, call, report);
    if (status != TILEC_OK || (status = prepare_launch(&binding, &scope, report)) != TILEC_OK)
        return status;
    status = find_variant(&binding, &variant, report);
    if (status == TILEC_OK && runs) {
        void *suspended = kernel_suspend_host(kernel);
        status = run_variant(variant, &binding, report);
        kernel_resume_host(kernel, suspended);
    }
    if (status == TILEC_OK && runs && binding.is_recorded)
        record_launch(&binding, report);
    cuda_leave(&scope);
    if (result != NULL && status == TILEC_OK)
        *result = &variant->public;
    return status;
}

static tilec_status dispatch_decorated(tilec_kernel *kernel, const tilec_call *call, bool runs,
                                       const tilec_variant **variant, tilec_report **report)
{
    Context *context = context_create();
    tilec_status status = complete_call(context, kernel, &call, runs, report);
    status = status == TILEC_OK ? dispatch_call(kernel, call, runs, variant, report) : status;
    context_destroy(context);
    return status;
}

tilec_status tilec_launch(tilec_kernel *kernel, const tilec_call *call, const tilec_variant **variant,
                          tilec_report **report)
{
    report_begin(report);
    return (kernel->is_decorated ? dispatch_decorated : dispatch_call)(kernel, call, true, variant, report);
}

tilec_status tilec_compile(tilec_kernel *kernel, const tilec_call *call, const tilec_variant **variant,
                           tilec_report **report)
{
    report_begin(report);
    return (kernel->is_decorated ? dispatch_decorated : dispatch_call)(kernel, call, false, variant, report);
}

/* `model`, if not NULL, is the variant that the text must be that of. */
static tilec_status emit_call(tilec_kernel *kernel, const tilec_call *call, const Variant *model,
                              tilec_format format, char **text, tilec_report **report)
{
    if (kernel->tensorir != NULL)
        return tensorir_emit(kernel, call, format, text, report);
    Binding binding;
    *text = NULL;
    tilec_status status = bind_call(&binding, kernel, call, report);
    if (status == TILEC_OK && binding.call.grid_text != NULL)
        status = evaluate_grid(&binding, report);
    if (status != TILEC_OK)
        return status;
    if (model != NULL) {
        binding.target = &model->target;
        memcpy(binding.words, model->key.words, model->key.count * sizeof *binding.words);
    }
    return emit_text(&binding, format, text, report);
}

tilec_status tilec_emit(tilec_kernel *kernel, const tilec_call *call, tilec_format format, char **text,
                        tilec_report **report)
{
    report_begin(report);
    *text = NULL;
    Context *context = kernel->is_decorated ? context_create() : NULL;
    tilec_status status =
        kernel->is_decorated ? complete_call(context, kernel, &call, false, report) : TILEC_OK;
    status = status == TILEC_OK ? emit_call(kernel, call, NULL, format, text, report) : status;
    context_destroy(context);
    return status;
}

/* Compiling takes milliseconds, so a variant keeps its call and not its texts. */
tilec_status tilec_variant_emit(const tilec_variant *variant, tilec_format format, char **text,
                                tilec_report **report)
{
    const Variant *whole = (const Variant *)variant;
    report_begin(report);
    return emit_call(whole->kernel, &whole->call, whole, format, text, report);
}
