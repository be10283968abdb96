#include "runtime/variant.h"

#include <stdalign.h>
#include <stdlib.h>
#include <string.h>

/* A process may hold many thousands of variants, so they use the heap directly and not a context each. */
typedef struct Kept {
    struct Kept *previous;
    void (*release)(void *);
    void *resource;
    alignas(max_align_t) char bytes[];
} Kept;

static noreturn void fail_for_memory(Context *context)
{
    fail_at(context, TILEC_ERROR_MEMORY, NO_SPAN, "out of memory");
}

static Kept *add_kept(Variant *variant, size_t size)
{
    Kept *kept = calloc(1, sizeof *kept + size);
    if (kept != NULL) {
        kept->previous = variant->kept;
        variant->kept = kept;
    }
    return kept;
}

void *variant_keep(Context *context, Variant *variant, const void *bytes, size_t size)
{
    Kept *kept = add_kept(variant, size);
    if (kept == NULL)
        fail_for_memory(context);
    return bytes ? memcpy(kept->bytes, bytes, size) : kept->bytes;
}

void variant_defer(Context *context, Variant *variant, void (*release)(void *), void *resource)
{
    Kept *kept = add_kept(variant, 0);
    if (kept == NULL) {
        release(resource);
        fail_for_memory(context);
    }
    kept->release = release;
    kept->resource = resource;
}

void variant_destroy(Variant *variant)
{
    if (variant == NULL)
        return;
    for (Kept *kept = variant->kept, *previous; kept != NULL; kept = previous) {
        previous = kept->previous;
        if (kept->release != NULL)
            kept->release(kept->resource);
        free(kept);
    }
    context_destroy(variant->context);
    free(variant);
}

static const char *keep_string(Context *context, Variant *variant, const char *string)
{
    return string ? variant_keep(context, variant, string, strlen(string) + 1) : NULL;
}

static tilec_value *keep_values(Context *context, Variant *variant, const tilec_value *values, size_t count)
{
    tilec_value *copies = variant_keep(context, variant, values, count * sizeof *values);
    for (tilec_value *copy = copies; copy < copies + count; copy++) {
        copy->name = keep_string(context, variant, copy->name);
        if (copy->kind == TILEC_VALUE_STRING)
            copy->as.string = keep_string(context, variant, copy->as.string);
        else if (copy->kind == TILEC_VALUE_OBJECT)
            copy->as.object.text = NULL;
        else if (copy->kind == TILEC_VALUE_TENSOR)
            copy->as.tensor.shape = copy->as.tensor.strides = NULL;
        else if (copy->kind == TILEC_VALUE_TUPLE || copy->kind == TILEC_VALUE_DESCRIPTOR)
            copy->as.tuple.items = keep_values(context, variant, copy->as.tuple.items, copy->as.tuple.count);
    }
    return copies;
}

void variant_create(Context *context, const Binding *binding, const Target *target, Variant **owner)
{
    Variant *variant = *owner = calloc(1, sizeof *variant);
    if (variant == NULL)
        fail_for_memory(context);
    const tilec_call *call = &binding->call;
    variant->kernel = binding->kernel;
    variant->target = *target;
    variant->public = (tilec_variant){.target = variant->target.name,
                                      .num_warps = call->num_warps,
                                      .num_stages = call->num_stages,
                                      .num_ctas = call->num_ctas};
    variant->key = binding_key(binding);
    variant->key.words =
        variant_keep(context, variant, binding->words, variant->key.count * sizeof(uint64_t));
    variant->call = *call;
    variant->call.arguments = keep_values(context, variant, call->arguments, call->argument_count);
    variant->call.grid_text = NULL;
    memcpy(variant->call.grid, binding->grid, sizeof binding->grid);
    memcpy(variant->call.grid, binding->grid, sizeof binding->grid);
    variant->call.target = variant->target.name;
}
