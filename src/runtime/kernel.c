#include "runtime/kernel.h"

#include "runtime/binding.h"
#include "runtime/lock.h"
#include "runtime/report.h"
#include "runtime/variant.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

enum { FIRST_CAPACITY = 8 };

/* Open addressing, at most half full. A slot is filled once, and a table that was outgrown stays until the
 * kernel goes, since a reader may still be in it. */
typedef struct Table {
    struct Table *outgrown;
    size_t capacity;
    _Atomic(Variant *) slots[];
} Table;

/* The slot that holds the key, or the empty one where it belongs. `found` is what the slot held. */
static _Atomic(Variant *) *probe(Table *table, Key key, Variant **found)
{
    for (size_t at = key.hash;; at++) {
        _Atomic(Variant *) *slot = &table->slots[at & (table->capacity - 1)];
        Variant *variant = *found = atomic_load_explicit(slot, memory_order_acquire);
        if (variant == NULL || (variant->key.hash == key.hash && variant->key.count == key.count &&
                                memcmp(variant->key.words, key.words, key.count * sizeof *key.words) == 0))
            return slot;
    }
}

Variant *kernel_find(const tilec_kernel *kernel, Key key)
{
    Table *table = atomic_load_explicit(&kernel->table, memory_order_acquire);
    Variant *found = NULL;
    if (table != NULL)
        probe(table, key, &found);
    return found;
}

static void place(Table *table, Variant *variant)
{
    Variant *absent;
    *probe(table, variant->key, &absent) = variant;
}

static bool make_room(tilec_kernel *kernel)
{
    Table *old = kernel->table;
    if (old != NULL && 2 * kernel->variant_count < old->capacity)
        return true;
    size_t capacity = old ? 2 * old->capacity : FIRST_CAPACITY;
    Table *table = calloc(1, sizeof *table + (capacity * sizeof *table->slots));
    if (table == NULL)
        return false;
    table->outgrown = old;
    table->capacity = capacity;
    for (size_t i = 0; old != NULL && i < old->capacity; i++)
        if (old->slots[i] != NULL)
            place(table, old->slots[i]);
    kernel->table = table;
    return true;
}

Variant *kernel_add(tilec_kernel *kernel, Variant *variant)
{
    runtime_lock();
    Variant *kept = kernel_find(kernel, variant->key);
    if (kept == NULL && make_room(kernel)) {
        variant->public.index = kernel->variant_count++;
        place(kernel->table, variant);
        kept = variant;
    }
    runtime_unlock();
    return kept;
}

int kernel_parameter_index(const tilec_kernel *kernel, const char *name)
{
    for (size_t i = 0; i < kernel->definition.parameter_count; i++)
        if (strcmp(kernel->definition.parameters[i].name, name) == 0)
            return (int)i;
    return -1;
}

void kernel_define(tilec_kernel *kernel, const tilec_definition *definition)
{
    Context *context = kernel->context;
    tilec_definition *own = &kernel->definition;
    copy_sized_in(own, sizeof *own, definition);
    const char *name = own->name ? own->name : "kernel";
    if (own->parameter_count > MAX_ARGUMENTS)
        fail_at(context, TILEC_ERROR_RESOURCES, NO_SPAN, "%s has %zu parameters; the limit is %d", name,
                own->parameter_count, MAX_ARGUMENTS);
    tilec_parameter *parameters = COPY_ARRAY(context, tilec_parameter, own->parameters, own->parameter_count);
    for (size_t i = 0; i < own->parameter_count; i++) {
        if (parameters[i].name == NULL)
            fail_at(context, TILEC_ERROR_ARGUMENT, NO_SPAN, "parameter %zu of %s has no name", i, name);
        parameters[i].name = string_printf(context, "%s", parameters[i].name);
    }
    own->name = string_printf(context, "%s", name);
    own->parameters = parameters;
}

typedef struct Making {
    void (*fill)(Context *, tilec_kernel *, const void *);
    const void *argument;
    tilec_kernel *kernel;
} Making;

static void make(Context *context, void *argument)
{
    Making *making = argument;
    making->kernel = NEW(context, tilec_kernel);
    making->kernel->context = context;
    making->fill(context, making->kernel, making->argument);
}

tilec_status kernel_make(void (*fill)(Context *, tilec_kernel *, const void *), const void *argument,
                         tilec_kernel **kernel, tilec_report **report)
{
    report_begin(report);
    *kernel = NULL;
    Context *context = context_create();
    if (context == NULL)
        return report_no_memory(report);
    Making making = {.fill = fill, .argument = argument};
    tilec_status status = report_context(report, context, context_run(context, make, &making));
    if (status == TILEC_OK)
        *kernel = making.kernel;
    else
        context_destroy(context);
    return status;
}

static void define_from_host(Context *context, tilec_kernel *kernel, const void *definition)
{
    kernel_define(kernel, definition);
    if (kernel->definition.open_host == NULL || kernel->definition.describe == NULL)
        fail_at(context, TILEC_ERROR_ARGUMENT, NO_SPAN,
                "a definition needs its struct_size, open_host and describe");
}

tilec_status tilec_kernel_create(const tilec_definition *definition, tilec_kernel **kernel,
                                 tilec_report **report)
{
    return kernel_make(define_from_host, definition, kernel, report);
}

const tilec_definition *tilec_kernel_definition(const tilec_kernel *kernel)
{
    return &kernel->definition;
}

void tilec_kernel_destroy(tilec_kernel *kernel)
{
    if (kernel == NULL)
        return;
    Table *table = kernel->table;
    for (size_t i = 0; table != NULL && i < table->capacity; i++)
        variant_destroy(table->slots[i]);
    while (table != NULL) {
        Table *outgrown = table->outgrown;
        free(table);
        table = outgrown;
    }
    free(kernel->recorded);
    context_destroy(kernel->context);
}
