/* The table of layout classes, and what makes one valid. */
#include "front/gluon/scheme.h"

#include "base/bits.h"
#include "base/map.h"

#include <string.h>

/* clang-format off */
#define FIELD(name, kind, member) {name, FIELD_##kind, offsetof(Scheme, member)}
#define CLUSTER FIELD("cga_layout", VECTORS, blocks)

const SchemeClass scheme_classes[SCHEME_KIND_COUNT] = {
    [SCHEME_AUTO] = {.name = "AutoLayout"},
    [SCHEME_COALESCED] = {.name = "CoalescedLayout"},
    [SCHEME_BLOCKED] = {"BlockedLayout", {
        FIELD("size_per_thread", NUMBERS, per_thread), FIELD("threads_per_warp", NUMBERS, lane_counts),
        FIELD("warps_per_cta", NUMBERS, warp_counts), FIELD("order", NUMBERS, order), CLUSTER}},
    [SCHEME_SLICE] = {"SliceLayout", {FIELD("dim", INT, axis), FIELD("parent", SCHEME, parent)}},
    [SCHEME_MMA] = {"NVMMADistributedLayout", {
        FIELD("version", NUMBERS, version), FIELD("warps_per_cta", NUMBERS, warp_counts),
        FIELD("instr_shape", NUMBERS, instruction), CLUSTER}},
    [SCHEME_DOT_OPERAND] = {"DotOperandLayout", {
        FIELD("operand_index", INT, operand), FIELD("parent", SCHEME, parent), FIELD("k_width", INT, k_width)}},
    [SCHEME_LINEAR] = {"DistributedLinearLayout", {
        FIELD("reg_bases", VECTORS, registers), FIELD("lane_bases", VECTORS, lanes),
        FIELD("warp_bases", VECTORS, warps), FIELD("block_bases", VECTORS, blocks), FIELD("shape", NUMBERS, shape)}},
    [SCHEME_SWIZZLED] = {"SwizzledSharedLayout", {
        FIELD("vec", INT, vector), FIELD("per_phase", INT, per_phase), FIELD("max_phase", INT, phases),
        FIELD("order", NUMBERS, order), CLUSTER}},
    [SCHEME_TENSOR_CORE] = {"NVMMASharedLayout", {
        FIELD("swizzle_byte_width", INT, swizzle_bytes), FIELD("element_bitwidth", INT, element_bits),
        FIELD("rank", INT, rank), FIELD("transposed", BOOL, transposed),
        FIELD("fp4_padded", BOOL, fp4_padded), CLUSTER}},
    [SCHEME_PADDED] = {"PaddedSharedLayout", {
        FIELD("interval_padding_pairs", VECTORS, paddings), FIELD("offset_bases", VECTORS, offsets),
        FIELD("block_bases", VECTORS, blocks), FIELD("shape", NUMBERS, shape)}},
    [SCHEME_SHARED_LINEAR] = {"SharedLinearLayout", {
        FIELD("offset_bases", VECTORS, offsets), FIELD("block_bases", VECTORS, blocks),
        FIELD("alignment", INT, alignment)}},
    [SCHEME_TENSOR_MEMORY] = {"TensorMemoryLayout", {
        FIELD("block", NUMBERS, shape), FIELD("col_stride", INT, column_stride),
        FIELD("cta_split_num", NUMBERS, block_split), FIELD("two_ctas", BOOL, two_blocks)}},
    [SCHEME_TENSOR_MEMORY_SCALES] = {"TensorMemoryScalesLayout", {FIELD("cta_split_num", NUMBERS, block_split)}},
};
/* clang-format on */

/* ---- Lists of numbers ---- */

Numbers numbers_of(int count, const int *items)
{
    Numbers numbers = {.count = count};
    for (int i = 0; i < count; i++)
        numbers.of[i] = items[i];
    return numbers;
}

Numbers numbers_with(Numbers numbers, int index, int item)
{
    for (int i = numbers.count++; i > index; i--)
        numbers.of[i] = numbers.of[i - 1];
    numbers.of[index] = item;
    return numbers;
}

Numbers numbers_without(Numbers numbers, int index)
{
    for (int i = index + 1; i < numbers.count; i++)
        numbers.of[i - 1] = numbers.of[i];
    numbers.of[--numbers.count] = 0;
    return numbers;
}

Numbers numbers_permuted(const Numbers *numbers, const Numbers *order)
{
    Numbers permuted = {.count = order->count};
    for (int i = 0; i < order->count; i++)
        permuted.of[i] = numbers->of[order->of[i]];
    return permuted;
}

Numbers order_inverse(const Numbers *order)
{
    Numbers inverse = {.count = order->count};
    for (int i = 0; i < order->count; i++)
        inverse.of[order->of[i]] = i;
    return inverse;
}

bool numbers_equal(const Numbers *a, const Numbers *b)
{
    return memcmp(a, b, sizeof *a) == 0;
}

bool numbers_are_permutation(const Numbers *numbers)
{
    uint64_t seen = 0;
    for (int i = 0; i < numbers->count; i++)
        if (numbers->of[i] >= 0 && numbers->of[i] < numbers->count)
            seen |= (uint64_t)1 << numbers->of[i];
    return seen == low_bits(numbers->count);
}

const Vectors *vectors_intern(Context *context, const Vectors *vectors)
{
    return intern(context, vectors, sizeof *vectors);
}

/* ---- Printing ---- */

const char *numbers_text(Context *context, const Numbers *numbers)
{
    Text text = {.context = context};
    for (int i = 0; i < numbers->count; i++)
        text_printf(&text, "%s%d", i > 0 ? ", " : "", numbers->of[i]);
    return string_printf(context, "[%s]", text_string(&text));
}

static void print_field(Text *text, const SchemeField *field, const void *member)
{
    text_printf(text, "%s=", field->name);
    switch (field->kind) {
    case FIELD_INT:
        text_printf(text, "%d", *(const int *)member);
        break;
    case FIELD_BOOL:
        text_append(text, *(const int *)member ? "True" : "False");
        break;
    case FIELD_NUMBERS:
        text_append(text, numbers_text(text->context, member));
        break;
    case FIELD_SCHEME:
        text_append(text, scheme_text(text->context, *(const Scheme *const *)member));
        break;
    case FIELD_VECTORS: {
        const Vectors *vectors = *(const Vectors *const *)member;
        text_append(text, "[");
        for (int i = 0; i < vectors->count; i++)
            text_printf(text, "%s%s", i > 0 ? ", " : "", numbers_text(text->context, &vectors->of[i]));
        text_append(text, "]");
    }
    }
}

const char *scheme_text(Context *context, const Scheme *scheme)
{
    const SchemeClass *class = &scheme_classes[scheme->kind];
    Text text = {.context = context};
    text_printf(&text, "%s(", class->name);
    for (const SchemeField *field = class->fields; field->name != NULL; field++) {
        text_append(&text, field == class->fields ? "" : ", ");
        print_field(&text, field, (const char *)scheme + field->offset);
    }
    text_append(&text, ")");
    return text_string(&text);
}

/* ---- Checks ---- */

static void require(Site site, const Scheme *scheme, bool holds, const char *rule)
{
    if (!holds)
        REFUSE(site, "%s, in %s", rule, scheme_text(site.context, scheme));
}

static bool is_size(int number)
{
    return number > 0 && number <= MAX_TILE_ELEMENTS && is_power_of_two((uint64_t)number);
}

/* `sizes` has `count` powers of two, whose product fits a tile. */
static bool are_sizes(const Numbers *sizes, int count)
{
    int bits = 0;
    for (int i = 0; i < sizes->count; i++) {
        if (!is_size(sizes->of[i]))
            return false;
        bits += log2_of((uint64_t)sizes->of[i]);
    }
    return sizes->count == count && bits <= log2_of(MAX_TILE_ELEMENTS);
}

static void check_bases(Site site, const Scheme *scheme, const Vectors *bases)
{
    for (int i = 0; i < bases->count; i++) {
        const Numbers *basis = &bases->of[i];
        int axis_count = 0;
        require(site, scheme, basis->count == scheme->rank,
                "each basis must have an entry for each dimension");
        for (int axis = 0; axis < basis->count; axis++) {
            int limit = scheme->shape.count > 0 ? scheme->shape.of[axis] : MAX_TILE_ELEMENTS;
            require(site, scheme, basis->of[axis] >= 0 && basis->of[axis] < limit,
                    "a basis lies outside the shape");
            axis_count += basis->of[axis] != 0;
        }
        require(site, scheme, axis_count <= 1 || bases == scheme->offsets,
                "each basis must be non-zero in one dimension at most");
    }
}

static int check_blocked(Site site, const Scheme *scheme)
{
    int rank = scheme->order.count;
    require(site, scheme, numbers_are_permutation(&scheme->order), "order must be a permutation");
    require(site, scheme,
            are_sizes(&scheme->per_thread, rank) && are_sizes(&scheme->lane_counts, rank) &&
                are_sizes(&scheme->warp_counts, rank),
            "the four lists must have one length, and the sizes must be powers of two");
    return rank;
}

static int check_mma(Site site, const Scheme *scheme)
{
    const Numbers *instruction = &scheme->instruction;
    int rank = scheme->warp_counts.count, version = scheme->version.of[0];
    require(site, scheme, scheme->version.count == 2 && (version == 2 || version == 3),
            "version must be [2, 0] or [3, 0]");
    require(site, scheme, are_sizes(&scheme->warp_counts, rank) && (rank == 2 || rank == 3),
            "warps_per_cta must be two or three powers of two");
    if (version == 2)
        require(site, scheme,
                instruction->count >= 2 && instruction->of[instruction->count - 2] == 16 &&
                    instruction->of[instruction->count - 1] == 8,
                "instr_shape must be [16, 8], or [1, 16, 8] with a batch");
    else
        require(site, scheme,
                instruction->count == 3 && instruction->of[0] == 16 && is_size(instruction->of[1]) &&
                    instruction->of[1] >= 8 && instruction->of[1] <= 256,
                "instr_shape must be [16, N, K], with N a power of two from 8 to 256");
    return rank;
}

static int check_dot_operand(Site site, const Scheme *scheme)
{
    const Scheme *parent = scheme->parent;
    require(site, scheme, scheme->operand == 0 || scheme->operand == 1, "operand_index must be 0 or 1");
    if (parent->kind == SCHEME_MMA) {
        require(site, scheme, is_size(scheme->k_width), "k_width must be a power of two for tensor cores");
        require(site, scheme, parent->version.of[0] == 2 || scheme->operand == 0,
                "version 3 takes only operand 0 from registers");
    } else {
        require(site, scheme, parent->kind == SCHEME_BLOCKED && parent->rank >= 2,
                "the parent must be an NVMMADistributedLayout, or a BlockedLayout of a matrix");
        require(site, scheme, scheme->k_width == 0, "k_width must be 0 for a BlockedLayout parent");
    }
    return parent->rank;
}

static int check_tensor_core(Site site, const Scheme *scheme)
{
    int bytes = scheme->swizzle_bytes, bits = scheme->element_bits;
    require(site, scheme, bytes == 0 || bytes == 32 || bytes == 64 || bytes == 128,
            "swizzle_byte_width must be 0, 32, 64 or 128");
    require(site, scheme, is_size(bits) && bits >= 8 && bits <= 64,
            "element_bitwidth must be 8, 16, 32 or 64");
    require(site, scheme, !scheme->fp4_padded || bits == 8, "fp4_padded needs elements of 8 bits");
    return scheme->rank;
}

static int check_padded(Site site, const Scheme *scheme)
{
    const Vectors *pairs = scheme->paddings;
    require(site, scheme, pairs->count >= 1 && pairs->count <= LAYOUT_MAX_PADDINGS,
            "there must be from one to four pairs of interval and padding");
    for (int i = 0; i < pairs->count; i++) {
        require(site, scheme,
                pairs->of[i].count == 2 && is_size(pairs->of[i].of[0]) && is_size(pairs->of[i].of[1]),
                "intervals and paddings must be powers of two");
        for (int j = 0; j < i; j++)
            require(site, scheme, pairs->of[i].of[0] != pairs->of[j].of[0], "the intervals must differ");
    }
    return scheme->shape.count;
}

/* Returns the rank. */
static int check_class(Site site, const Scheme *scheme)
{
    switch (scheme->kind) {
    case SCHEME_BLOCKED:
        return check_blocked(site, scheme);
    case SCHEME_MMA:
        return check_mma(site, scheme);
    case SCHEME_DOT_OPERAND:
        return check_dot_operand(site, scheme);
    case SCHEME_TENSOR_CORE:
        return check_tensor_core(site, scheme);
    case SCHEME_PADDED:
        return check_padded(site, scheme);
    case SCHEME_LINEAR:
        return scheme->shape.count;
    case SCHEME_SLICE:
        require(site, scheme, scheme_is_distributed(scheme->parent),
                "the parent must be a distributed layout");
        require(site, scheme, scheme->axis >= 0 && scheme->axis < scheme->parent->rank,
                "dim must be a dimension of the parent");
        return scheme->parent->rank - 1;
    case SCHEME_SWIZZLED:
        require(site, scheme, numbers_are_permutation(&scheme->order), "order must be a permutation");
        require(site, scheme,
                is_size(scheme->vector) && is_size(scheme->per_phase) && is_size(scheme->phases),
                "vec, per_phase and max_phase must be powers of two");
        require(site, scheme, scheme->vector <= MAX_TILE_ELEMENTS / scheme->phases,
                "the swizzle is wider than any tile");
        return scheme->order.count;
    case SCHEME_SHARED_LINEAR:
        require(site, scheme, is_size(scheme->alignment), "alignment must be a power of two");
        return (scheme->offsets->count > 0 ? scheme->offsets : scheme->blocks)->of[0].count;
    case SCHEME_TENSOR_MEMORY:
        require(site, scheme, scheme->shape.count == 2 && is_size(scheme->column_stride),
                "block must have two sizes, and col_stride must be a power of two");
        return 2;
    case SCHEME_TENSOR_MEMORY_SCALES:
        return 2;
    default:
        return 0;
    }
}

const Scheme *scheme_make(Site site, Scheme fields)
{
    const Vectors *none = vectors_intern(site.context, &(Vectors){0});
    const Vectors **lists[] = {&fields.registers, &fields.lanes,   &fields.warps,
                               &fields.blocks,    &fields.offsets, &fields.paddings};
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        *lists[i] = *lists[i] != NULL ? *lists[i] : none;

    fields.rank = check_class(site, &fields);
    require(site, &fields, scheme_is_open(&fields) || (fields.rank >= 1 && fields.rank <= MAX_RANK),
            "a layout must have from 1 to 12 dimensions");
    require(site, &fields, are_sizes(&fields.shape, fields.shape.count),
            "the shape must be made of powers of two");
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        if (lists[i] != &fields.paddings)
            check_bases(site, &fields, *lists[i]);

    Scheme key;
    memset(&key, 0, sizeof key); /* the padding at its end takes part */
    memcpy(&key, &fields, offsetof(Scheme, block_split) + sizeof fields.block_split);
    return intern(site.context, &key, sizeof key);
}
