/* Specialisation. Every fact noted here doubles the variants that a program may need, so each has to pay:
 *
 *     an integer is 1                a stride of 1 makes an access dense
 *     16 divides it, or an address   accesses can be wide; a GPU also gains from 8 and 4
 *     it is not negative             divisions become shifts, and offsets widen freely
 *     a tensor is large              on the CPU, stores to it can pass the cache by
 *     which tensors overlap          loads may move past stores */
#include "runtime/binding.h"

#include "base/bits.h"
#include "ir/evaluate.h"
#include "runtime/dtypes.h"
#include "runtime/report.h"
#include "runtime/settings.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

enum { DEFAULT_WARPS = 4, DEFAULT_STAGES = 3, MAX_WARPS = 32, MAX_STAGES = 64, MAX_CTAS = 16 };

/* A word of the key holds a value's kind in its lowest byte, then its dtype, these facts, and from bit 32 a
 * tensor's overlap group or a length. */
enum {
    FACT_CONSTANT = 1 << 16,
    FACT_FIXED = 1 << 17,
    FACT_MULTIPLE_OF_4 = 1 << 18,
    FACT_MULTIPLE_OF_8 = 1 << 19,
    FACT_MULTIPLE_OF_16 = 1 << 20,
    FACT_NONNEGATIVE = 1 << 21,
    FACT_LARGE = 1 << 22,
    FACT_READ_ONLY = 1 << 23,
    FACT_TRUE = 1 << 24,
    FACT_BEYOND_INT32 = 1 << 25,
    GPU_FACTS = FACT_MULTIPLE_OF_4 | FACT_MULTIPLE_OF_8,
    CPU_FACTS = FACT_LARGE,
    DTYPE_SHIFT = 8,
    DETAIL_SHIFT = 32,
};

typedef struct Binder {
    Binding *binding;
    tilec_report **report;
    tilec_status status;
    int parameter;        /* being bound */
    int placed_parameter; /* the first that had a tensor on a device, or -1 */
} Binder;

const char *binding_value_name(const Binding *binding, int index)
{
    const tilec_definition *definition = &binding->kernel->definition;
    return (size_t)index < definition->parameter_count ? definition->parameters[index].name
                                                       : binding->values[index]->name;
}

bool binding_is_constant(const Binding *binding, int index)
{
    const tilec_definition *definition = &binding->kernel->definition;
    const tilec_value *value = binding->values[index];
    return (size_t)index >= definition->parameter_count ||
           ((definition->parameters[index].flags | value->flags) & TILEC_CONSTANT) ||
           value->kind == TILEC_VALUE_NONE || value->kind == TILEC_VALUE_STRING ||
           value->kind == TILEC_VALUE_DTYPE || value->kind == TILEC_VALUE_OBJECT;
}

/* Returns false, as every function below does once the call has been refused. */
__attribute__((cold)) PRINTF_LIKE(2, 3) static bool refuse(Binder *binder, const char *format, ...)
{
    char cause[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    binder->status = report_printf(binder->report, TILEC_ERROR_ARGUMENT, "argument '%s' of %s %s",
                                   binding_value_name(binder->binding, binder->parameter),
                                   binder->binding->kernel->definition.name, cause);
    return false;
}

static uint64_t make_word(int kind, int dtype, uint32_t facts, uint64_t detail)
{
    return (uint64_t)kind | (uint64_t)dtype << DTYPE_SHIFT | facts | detail << DETAIL_SHIFT;
}

static inline bool add_word(Binder *binder, uint64_t word)
{
    Binding *binding = binder->binding;
    if (binding->word_count == MAX_KEY_WORDS)
        return refuse(binder, "takes the call's constants past %d bytes", MAX_KEY_WORDS * 8);
    binding->words[binding->word_count++] = word;
    return true;
}

static bool add_string(Binder *binder, const char *string)
{
    size_t length = strlen(string);
    bool added = add_word(binder, make_word(TILEC_VALUE_STRING, 0, FACT_CONSTANT, length));
    for (size_t at = 0; added && at < length; at += sizeof(uint64_t)) {
        uint64_t word = 0;
        memcpy(&word, string + at, MIN(sizeof word, length - at));
        added = add_word(binder, word);
    }
    return added;
}

static inline bool add_leaf(Binder *binder, const tilec_value *value, uint64_t bits, uint64_t word)
{
    Binding *binding = binder->binding;
    if (binding->leaf_count == MAX_ARGUMENTS)
        return refuse(binder, "takes the call past %d tensors and numbers", MAX_ARGUMENTS);
    bool is_tensor = (uint8_t)word == TILEC_VALUE_TENSOR;
    binding->bits[binding->leaf_count] = bits;
    binding->leaves[binding->leaf_count++] = (Leaf){.tensor = is_tensor ? value : NULL,
                                                    .number = is_tensor ? NULL : value,
                                                    .parameter = (uint16_t)binder->parameter,
                                                    .word = (uint16_t)binding->word_count};
    return add_word(binder, word);
}

static uint32_t integer_facts(uint64_t bits, bool is_negative, unsigned flags)
{
    if (flags & TILEC_NO_SPECIALIZE)
        return 0;
    if (bits == 1)
        return FACT_FIXED | FACT_NONNEGATIVE;
    uint32_t facts = is_negative ? 0 : FACT_NONNEGATIVE;
    if (flags & TILEC_NO_ALIGNMENT)
        return facts;
    return facts | (bits % 4 ? 0 : FACT_MULTIPLE_OF_4) | (bits % 8 ? 0 : FACT_MULTIPLE_OF_8) |
           (bits % 16 ? 0 : FACT_MULTIPLE_OF_16);
}

static tilec_dtype natural_dtype(const tilec_value *value)
{
    int64_t integer = value->as.integer;
    if (value->kind == TILEC_VALUE_FLOAT)
        return TILEC_FLOAT32;
    if (value->kind == TILEC_VALUE_BOOL)
        return TILEC_BOOL;
    if (value->kind == TILEC_VALUE_UINT && integer < 0)
        return TILEC_UINT64;
    return integer == (int32_t)integer ? TILEC_INT32 : TILEC_INT64;
}

static uint64_t bits_as_dtype(const tilec_value *value, DType dtype)
{
    double number = value->kind == TILEC_VALUE_FLOAT  ? value->as.real
                    : value->kind == TILEC_VALUE_UINT ? (double)(uint64_t)value->as.integer
                                                      : (double)value->as.integer;
    return dtype == DTYPE_F32 ? float_bits((float)number) : double_to_bits(dtype, number);
}

static bool bind_number(Binder *binder, const tilec_value *value, unsigned flags, tilec_dtype wanted)
{
    if (flags & TILEC_CONSTANT) /* a float's bits are read through the union */
        return add_word(binder, make_word(value->kind, 0, FACT_CONSTANT, 0)) &&
               add_word(binder, (uint64_t)value->as.integer);
    tilec_dtype chosen = value->dtype ? value->dtype : wanted ? wanted : natural_dtype(value);
    DType dtype = public_dtypes[chosen].dtype;
    if (dtype_is_float(dtype))
        return add_leaf(binder, value, bits_as_dtype(value, dtype),
                        make_word(TILEC_VALUE_FLOAT, chosen, 0, 0));
    if (value->kind == TILEC_VALUE_FLOAT)
        return refuse(binder, "is a float, but must be %s", public_dtypes[chosen].name);
    if (dtype == DTYPE_BOOL)
        return add_leaf(binder, value, value->as.integer != 0, make_word(TILEC_VALUE_BOOL, chosen, 0, 0));

    /* Either reading of the bits will do, as seeds and hashes are given both ways. */
    int width = dtype_bits(dtype);
    uint64_t whole = (uint64_t)value->as.integer, bits = whole & low_bits(width);
    if (bits != whole && (value->kind == TILEC_VALUE_UINT || sign_extend(bits, width) != value->as.integer))
        return refuse(binder, "does not fit in %s", public_dtypes[chosen].name);
    uint32_t facts = integer_facts(bits, bits >> (width - 1), flags);
    return add_leaf(binder, value, bits, make_word(TILEC_VALUE_INT, chosen, facts, 0));
}

static const char *device_text(tilec_device device, char buffer[static 16])
{
    if (device.kind != TILEC_DEVICE_CUDA)
        return "the CPU";
    snprintf(buffer, 16, device.index < 0 ? "cuda" : "cuda:%d", device.index);
    return buffer;
}

static bool note_device(Binder *binder, tilec_device device)
{
    tilec_device *placed = &binder->binding->device;
    if (device.kind == TILEC_DEVICE_ANY)
        return true;
    if (device.kind != TILEC_DEVICE_CPU && device.kind != TILEC_DEVICE_CUDA)
        return refuse(binder, "is on a kind of device that tilec does not know (%d)", device.kind);
    if (binder->placed_parameter < 0 || (device.kind == placed->kind && placed->index < 0)) {
        binder->placed_parameter = binder->parameter;
        *placed = device;
    }
    if (device.kind == placed->kind &&
        (device.index == placed->index || device.index < 0 || device.kind == TILEC_DEVICE_CPU))
        return true;
    char here[16], there[16];
    return refuse(binder, "is on %s, but '%s' is on %s; move them to one device", device_text(device, here),
                  binding_value_name(binder->binding, binder->placed_parameter), device_text(*placed, there));
}

static bool bind_tensor(Binder *binder, const tilec_value *value, unsigned flags)
{
    if (flags & TILEC_CONSTANT)
        return refuse(binder, "is a tensor, but must be a compile-time constant");
    if (value->dtype == TILEC_DTYPE_NONE)
        return refuse(binder, "is a tensor with no element type");
    uint64_t address = (uintptr_t)value->as.tensor.data, size = value->as.tensor.size;
    uint32_t facts = value->flags & TILEC_READ_ONLY ? FACT_READ_ONLY : 0;
    if (address % 16 == 0 && !(flags & (TILEC_NO_SPECIALIZE | TILEC_NO_ALIGNMENT)))
        facts |= FACT_MULTIPLE_OF_16;
    if (size >= LARGE_TENSOR_BYTES && size != TILEC_SIZE_UNKNOWN && !(flags & TILEC_NO_SPECIALIZE))
        facts |= FACT_LARGE;
    if (size > INT32_MAX && size != TILEC_SIZE_UNKNOWN &&
        size / (uint64_t)dtype_bytes(public_dtypes[value->dtype].dtype) > (uint64_t)INT32_MAX + 1)
        facts |= FACT_BEYOND_INT32;

    /* An empty tensor has no memory, and so no say in the device. */
    bool is_nowhere = size == 0 && address == 0 && value->device.kind == TILEC_DEVICE_CPU;
    return (is_nowhere || note_device(binder, value->device)) &&
           add_leaf(binder, value, address, make_word(TILEC_VALUE_TENSOR, value->dtype, facts, 0));
}

static bool bind_value(Binder *binder, const tilec_value *value, unsigned flags, tilec_dtype wanted,
                       int depth);

static bool is_integer_tuple(const tilec_value *value, size_t count)
{
    if (value->kind != TILEC_VALUE_TUPLE || value->as.tuple.count != count)
        return false;
    for (size_t i = 0; i < count; i++)
        if (value->as.tuple.items[i].kind != TILEC_VALUE_INT ||
            value->as.tuple.items[i].dtype != TILEC_DTYPE_NONE)
            return false;
    return true;
}

static bool check_descriptor(Binder *binder, const tilec_value *items, size_t count)
{
    size_t rank = count > DESCRIPTOR_PADDING ? items[DESCRIPTOR_SHAPE].as.tuple.count : 0;
    if (rank == 0 || rank > TENSOR_MAP_MAX_RANK || count > DESCRIPTOR_LAYOUT + 1 ||
        items[DESCRIPTOR_BASE].kind != TILEC_VALUE_TENSOR ||
        items[DESCRIPTOR_BASE].dtype == TILEC_DTYPE_NONE ||
        items[DESCRIPTOR_BASE].dtype >= PUBLIC_DTYPE_COUNT ||
        !is_integer_tuple(&items[DESCRIPTOR_SHAPE], rank) ||
        !is_integer_tuple(&items[DESCRIPTOR_STRIDES], rank) ||
        !is_integer_tuple(&items[DESCRIPTOR_BLOCK], rank) ||
        items[DESCRIPTOR_PADDING].kind != TILEC_VALUE_STRING || items[DESCRIPTOR_PADDING].as.string == NULL)
        return refuse(binder,
                      "is not a descriptor: a tensor, then a shape, strides and a block of 1 to %d "
                      "integers each, then \"zero\" or \"nan\"",
                      TENSOR_MAP_MAX_RANK);
    const tilec_value *strides = items[DESCRIPTOR_STRIDES].as.tuple.items;
    uint64_t misaligned = (uintptr_t)items[DESCRIPTOR_BASE].as.tensor.data;
    for (size_t axis = 0; axis + 1 < rank; axis++)
        misaligned |= (uint64_t)strides[axis].as.integer *
                      (uint64_t)dtype_bytes(public_dtypes[items[DESCRIPTOR_BASE].dtype].dtype);
    if (misaligned % 16 != 0 || strides[rank - 1].as.integer != 1)
        return refuse(binder,
                      "is a descriptor, so its last stride must be 1, and its address and other strides "
                      "multiples of 16 bytes");
    return true;
}

/* Its leaves are the base, the extents, the strides, and whether it pads with NaN. */
static bool bind_descriptor(Binder *binder, const tilec_value *value, unsigned flags, int depth)
{
    const tilec_value *items = value->as.tuple.items;
    size_t count = value->as.tuple.count;
    if (!check_descriptor(binder, items, count) ||
        !add_word(binder, make_word(TILEC_VALUE_DESCRIPTOR, 0, 0, count)) ||
        !bind_tensor(binder, &items[DESCRIPTOR_BASE], flags & TILEC_CONSTANT))
        return false;
    size_t rank = items[DESCRIPTOR_SHAPE].as.tuple.count;
    bool bound = true;
    for (size_t i = 0; bound && i < 2 * rank; i++) {
        const tilec_value *number =
            &items[i < rank ? DESCRIPTOR_SHAPE : DESCRIPTOR_STRIDES].as.tuple.items[i % rank];
        bound = i < rank ? bind_number(binder, number, TILEC_NO_SPECIALIZE, TILEC_INT32)
                         : bind_number(binder, number, TILEC_NO_ALIGNMENT, TILEC_INT64);
    }
    bool pads_with_nan = strcmp(items[DESCRIPTOR_PADDING].as.string, "nan") == 0;
    return bound &&
           add_leaf(
               binder, NULL, pads_with_nan,
               make_word(TILEC_VALUE_BOOL, TILEC_BOOL, FACT_FIXED | (pads_with_nan ? FACT_TRUE : 0), 0)) &&
           bind_value(binder, &items[DESCRIPTOR_BLOCK], TILEC_CONSTANT, 0, depth + 1) &&
           (count <= DESCRIPTOR_LAYOUT ||
            bind_value(binder, &items[DESCRIPTOR_LAYOUT], TILEC_CONSTANT, 0, depth + 1));
}

static bool bind_tuple(Binder *binder, const tilec_value *value, unsigned flags, int depth)
{
    if (depth >= MAX_TUPLE_DEPTH)
        return refuse(binder, "has tuples nested more than %d deep", MAX_TUPLE_DEPTH);
    bool bound = add_word(binder, make_word(TILEC_VALUE_TUPLE, 0, 0, value->as.tuple.count)) &&
                 add_word(binder, (uintptr_t)value->as.tuple.type);
    for (size_t i = 0; bound && i < value->as.tuple.count; i++)
        bound = bind_value(binder, &value->as.tuple.items[i], flags, 0, depth + 1);
    return bound;
}

static bool bind_value(Binder *binder, const tilec_value *value, unsigned flags, tilec_dtype wanted,
                       int depth)
{
    flags |= value->flags;
    if (value->dtype >= PUBLIC_DTYPE_COUNT || (unsigned)wanted >= PUBLIC_DTYPE_COUNT)
        return refuse(binder, "has an element type that tilec does not know");
    switch (value->kind) {
    case TILEC_VALUE_TENSOR:
        return bind_tensor(binder, value, flags);
    case TILEC_VALUE_BOOL:
    case TILEC_VALUE_INT:
    case TILEC_VALUE_UINT:
    case TILEC_VALUE_FLOAT:
        return bind_number(binder, value, flags, wanted);
    case TILEC_VALUE_NONE:
        return add_word(binder, TILEC_VALUE_NONE);
    case TILEC_VALUE_STRING:
        return value->as.string ? add_string(binder, value->as.string) : refuse(binder, "is a NULL string");
    case TILEC_VALUE_DTYPE:
        return value->dtype ? add_word(binder, make_word(value->kind, value->dtype, FACT_CONSTANT, 0))
                            : refuse(binder, "names no element type");
    case TILEC_VALUE_OBJECT:
        return add_word(binder, TILEC_VALUE_OBJECT) && add_word(binder, (uintptr_t)value->as.object.handle);
    case TILEC_VALUE_TUPLE:
        return bind_tuple(binder, value, flags, depth);
    case TILEC_VALUE_DESCRIPTOR:
        return bind_descriptor(binder, value, flags, depth);
    default:
        return refuse(binder, "is not a kind of value that tilec knows (%d)", value->kind);
    }
}

static tilec_status place_named(Binding *binding, const tilec_value *value, tilec_report **report)
{
    const tilec_definition *definition = &binding->kernel->definition;
    if (value->name == NULL)
        return report_printf(report, TILEC_ERROR_ARGUMENT,
                             "in a call of %s, an argument with no name follows one with a name",
                             definition->name);
    int index = kernel_parameter_index(binding->kernel, value->name);
    for (int i = (int)definition->parameter_count; index < 0 && i < binding->value_count; i++)
        if (strcmp(binding->values[i]->name, value->name) == 0)
            index = i;
    if (index < 0 && (!definition->takes_keywords || binding->value_count == MAX_ARGUMENTS))
        return report_printf(report, TILEC_ERROR_ARGUMENT, "%s has no parameter '%s'", definition->name,
                             value->name);
    if (index >= 0 && binding->values[index] != NULL && binding->values[index]->kind != TILEC_VALUE_DEFAULT)
        return report_printf(report, TILEC_ERROR_ARGUMENT, "argument '%s' of %s is given twice", value->name,
                             definition->name);
    binding->values[index < 0 ? binding->value_count++ : index] = value;
    return TILEC_OK;
}

static tilec_status place_values(Binding *binding, tilec_report **report)
{
    const tilec_kernel *kernel = binding->kernel;
    const tilec_value *arguments = binding->call.arguments;
    size_t count = binding->call.argument_count, wanted = kernel->definition.parameter_count, next = 0;
    for (; next < count && arguments[next].name == NULL; next++) {
        if (next == wanted)
            return report_printf(report, TILEC_ERROR_ARGUMENT, "%s takes %zu arguments, but was given %zu",
                                 kernel->definition.name, wanted, count);
        binding->values[next] = &arguments[next];
    }
    for (size_t i = next; i < wanted; i++)
        binding->values[i] = NULL;
    binding->value_count = (int)wanted;
    tilec_status status = TILEC_OK;
    for (; status == TILEC_OK && next < count; next++)
        status = place_named(binding, &arguments[next], report);
    return status;
}

static bool bind_values(Binder *binder)
{
    Binding *binding = binder->binding;
    const tilec_kernel *kernel = binding->kernel;
    bool bound = true;
    for (int i = 0; bound && i < binding->value_count; i++) {
        const tilec_value *value = binding->values[i];
        binder->parameter = i;
        if ((size_t)i >= kernel->definition.parameter_count) {
            bound = add_string(binder, value->name) && bind_value(binder, value, TILEC_CONSTANT, 0, 0);
            continue;
        }
        if (value == NULL || value->kind == TILEC_VALUE_DEFAULT) {
            bool is_known = kernel->defaults != NULL && kernel->defaults[i].kind != TILEC_VALUE_DEFAULT;
            value = binding->values[i] = is_known ? &kernel->defaults[i] : NULL;
        }
        const tilec_parameter *parameter = &kernel->definition.parameters[i];
        bound = value ? bind_value(binder, value, parameter->flags, parameter->dtype, 0)
                      : add_word(binder, TILEC_VALUE_DEFAULT);
    }
    return bound;
}

bool tensor_span(const tilec_value *tensor, uint64_t *begin, uint64_t *end)
{
    uint64_t address = (uintptr_t)tensor->as.tensor.data;
    *begin = address - tensor->as.tensor.size_before;
    *end = address + tensor->as.tensor.size;
    return tensor->as.tensor.size != TILEC_SIZE_UNKNOWN && *begin <= address && address <= *end;
}

typedef struct Extent {
    uint64_t begin, end;
    int leaf;
} Extent;

/* Tensors that are joined by a chain of shared bytes form a group, which is named after its first leaf: so
 * the key does not depend on the order of their addresses. */
static void group_overlaps(Binding *binding)
{
    Extent sorted[MAX_ARGUMENTS];
    int count = 0;
    for (int leaf = 0; leaf < binding->leaf_count; leaf++) {
        Extent extent = {.leaf = leaf};
        const tilec_value *tensor = binding->leaves[leaf].tensor;
        if (tensor == NULL || !tensor_span(tensor, &extent.begin, &extent.end))
            continue;
        int at = count++;
        for (; at > 0 && sorted[at - 1].begin > extent.begin; at--)
            sorted[at] = sorted[at - 1];
        sorted[at] = extent;
    }
    for (int first = 0, next; first < count; first = next) {
        uint64_t end = sorted[first].end;
        int lowest = sorted[first].leaf;
        for (next = first + 1; next < count && sorted[next].begin < end; next++) {
            end = MAX(end, sorted[next].end);
            lowest = MIN(lowest, sorted[next].leaf);
        }
        for (int i = first; i < next; i++)
            binding->words[binding->leaves[sorted[i].leaf].word] |= (uint64_t)(lowest + 1) << DETAIL_SHIFT;
    }
}

static tilec_status bind_options(Binding *binding, tilec_report **report)
{
    tilec_call *call = &binding->call;
    call->num_warps = call->num_warps ? call->num_warps : DEFAULT_WARPS;
    call->num_stages = call->num_stages ? call->num_stages : DEFAULT_STAGES;
    call->num_ctas = call->num_ctas ? call->num_ctas : 1;
    const char *fault = !is_power_of_two((uint64_t)call->num_warps) || call->num_warps > MAX_WARPS
                            ? "num_warps must be a power of 2, up to 32"
                        : call->num_stages < 0 || call->num_stages > MAX_STAGES
                            ? "num_stages must be from 1 to 64"
                        : !is_power_of_two((uint64_t)call->num_ctas) || call->num_ctas > MAX_CTAS
                            ? "num_ctas must be a power of 2, up to 16"
                        : call->max_registers < 0 || call->max_registers > UINT16_MAX
                            ? "the limit on registers is out of range"
                            : NULL;
    if (fault != NULL)
        return report_printf(report,
                             call->num_warps > MAX_WARPS ? TILEC_ERROR_RESOURCES : TILEC_ERROR_ARGUMENT,
                             "in a call of %s, %s", binding->kernel->definition.name, fault);
    binding->words[KEY_SWITCHES] = call->switches;
    binding->words[KEY_OPTIONS] = (uint64_t)call->num_warps | (uint64_t)call->num_stages << 16 |
                                  (uint64_t)call->num_ctas << 32 | (uint64_t)call->max_registers << 48;
    return TILEC_OK;
}

/* Forgets the facts that the back end has no use for, so that they make no variants. */
static void bind_target(Binding *binding)
{
    const char *target = binding->call.target;
    SettingsSummary settings = settings_summarize();
    binding->words[KEY_SETTINGS] = settings.hash + (target ? hash_bytes(target, strlen(target)) : 0);
    binding->target = NULL;
    binding->is_recorded = settings.records;
    bool is_gpu = target ? target[0] == 's' : binding->device.kind == TILEC_DEVICE_CUDA || settings.simulates;
    uint64_t unused = is_gpu ? CPU_FACTS : GPU_FACTS;
    for (int leaf = 0; leaf < binding->leaf_count; leaf++)
        binding->words[binding->leaves[leaf].word] &= ~unused;
}

tilec_status bind_call(Binding *binding, tilec_kernel *kernel, const tilec_call *call, tilec_report **report)
{
    if (call->struct_size == sizeof *call)
        binding->call = *call;
    else if (call->struct_size > offsetof(tilec_call, target))
        copy_sized_in(&binding->call, sizeof *call, call);
    else
        return report_printf(report, TILEC_ERROR_ARGUMENT,
                             "set the call's struct_size to sizeof(tilec_call)");
    binding->kernel = kernel;
    binding->device = binding->call.device;
    binding->leaf_count = 0;
    binding->word_count = KEY_HEAD_WORDS;
    memcpy(binding->grid, binding->call.grid, sizeof binding->grid);

    Binder binder = {.binding = binding, .report = report, .placed_parameter = -1};
    if ((binder.status = bind_options(binding, report)) != TILEC_OK ||
        (binder.status = place_values(binding, report)) != TILEC_OK || !bind_values(&binder))
        return binder.status;
    group_overlaps(binding);
    bind_target(binding);
    return TILEC_OK;
}

/* Unlike those of `hash_bytes`, these products do not wait for one another. */
static uint64_t hash_words(const uint64_t *words, int count)
{
    const uint64_t golden = 0x9E3779B97F4A7C15U;
    uint64_t sum = 0, salt = golden;
    for (int i = 0; i < count; i++, salt += golden) {
        unsigned __int128 product = (unsigned __int128)(words[i] ^ salt) * golden;
        sum += (uint64_t)product ^ (uint64_t)(product >> 64);
    }
    return sum;
}

Key binding_seal(Binding *binding, uint64_t device)
{
    binding->words[KEY_DEVICE] = device;
    binding->hash = hash_words(binding->words, binding->word_count);
    return binding_key(binding);
}

void leaf_forget_facts(Binding *binding, int leaf)
{
    binding->words[binding->leaves[leaf].word] &= FACT_CONSTANT - 1;
}

LeafFacts leaf_facts(const Binding *binding, int leaf)
{
    uint64_t word = binding->words[binding->leaves[leaf].word];
    int64_t divisibility = word & FACT_MULTIPLE_OF_16  ? 16
                           : word & FACT_MULTIPLE_OF_8 ? 8
                           : word & FACT_MULTIPLE_OF_4 ? 4
                                                       : 0;
    return (LeafFacts){.dtype = (uint8_t)(word >> DTYPE_SHIFT),
                       .parameter = {.divisibility = divisibility,
                                     .is_nonnegative = word & FACT_NONNEGATIVE,
                                     .is_large = word & FACT_LARGE,
                                     .overlap_group = (int)(word >> DETAIL_SHIFT)},
                       .is_read_only = word & FACT_READ_ONLY,
                       .is_beyond_int32 = word & FACT_BEYOND_INT32,
                       .is_fixed = word & FACT_FIXED};
}
