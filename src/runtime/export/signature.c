/* A built function's name and parameters, in C. */
#include "runtime/dtypes.h"
#include "runtime/export/export.h"

#include <string.h>

static bool is_identifier(const char *name)
{
    static const char letters[] = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_";
    return name[strspn(name, letters)] == '\0' && name[0] > '9';
}

static bool is_among(const char *words, const char *name)
{
    size_t length = strlen(name);
    for (const char *at = words; (at = strstr(at + 1, name)) != NULL;)
        if (at[-1] == ' ' && at[length] == ' ')
            return true;
    return false;
}

/* Keywords of C and C++, and what the usual headers and compilers define as macros. */
static bool is_reserved(const char *name)
{
    static const char words[] =
        " alignas alignof asm auto bitand bitor bool case catch char compl complex concept const constexpr "
        "default delete do double enum errno explicit export extern false float friend goto I inline int "
        "linux long main mutable namespace new noexcept NULL nullptr operator private protected public "
        "register requires restrict run short signed size_t sizeof static stderr stdin stdout struct switch "
        "template this throw true typedef typeid typename typeof union unix unsigned using virtual void "
        "volatile xor ";
    return is_among(words, name);
}

static const char *c_type(tilec_dtype dtype)
{
    static const char *const names[PUBLIC_DTYPE_COUNT] = {
        [TILEC_BOOL] = "bool",           [TILEC_INT8] = "int8_t",
        [TILEC_INT16] = "int16_t",       [TILEC_INT32] = "int32_t",
        [TILEC_INT64] = "int64_t",       [TILEC_UINT8] = "uint8_t",
        [TILEC_UINT16] = "uint16_t",     [TILEC_UINT32] = "uint32_t",
        [TILEC_UINT64] = "uint64_t",     [TILEC_FLOAT16] = "uint16_t",
        [TILEC_BFLOAT16] = "uint16_t",   [TILEC_FLOAT32] = "float",
        [TILEC_FLOAT64] = "double",      [TILEC_FLOAT8_E4M3] = "uint8_t",
        [TILEC_FLOAT8_E5M2] = "uint8_t", [TILEC_FLOAT8_E4M3_BIAS15] = "uint8_t"};
    return names[dtype];
}

static bool is_small_float(tilec_dtype dtype)
{
    return dtype_is_float(public_dtypes[dtype].dtype) && dtype_bits(public_dtypes[dtype].dtype) < 32;
}

/* A function with a name of the C library's would take that one's place in the whole program. */
bool can_name_function(Context *context, const char *name, const char *support)
{
    static const char likely_library_names[] =
        " abs acos asin atan atan2 ceil cos cosh div erf exp exp2 expm1 floor fma fmod free gamma index log "
        "log10 log1p log2 memcpy memset pow rand random read remainder remove round select signal sin sinh "
        "sqrt tan tanh time trunc write ";
    return is_identifier(name) && !is_reserved(name) && !is_among(likely_library_names, name) &&
           strstr(support, string_printf(context, " %s(", name)) == NULL;
}

typedef struct Walk {
    Context *context;
    const Binding *binding;
    Signature signature; /* so far, which makes its count the next leaf */
} Walk;

static void add_leaf(Walk *walk, CParameter parameter)
{
    int leaf = walk->signature.count;
    parameter.dtype = leaf_facts(walk->binding, leaf).dtype;
    parameter.is_pointer = walk->binding->leaves[leaf].tensor != NULL;
    LIST_PUSH(walk->context, &walk->signature, parameter);
}

static void add_descriptor(Walk *walk, const tilec_value *items, const char *name)
{
    enum { ALIGNMENT = 16 };
    int rank = (int)items[DESCRIPTOR_SHAPE].as.tuple.count,
        bytes = dtype_bytes(public_dtypes[items[DESCRIPTOR_BASE].dtype].dtype);
    add_leaf(walk, (CParameter){name, .multiple = ALIGNMENT});
    for (int axis = 0; axis < rank; axis++)
        add_leaf(walk, (CParameter){string_printf(walk->context, "%s_shape_%d", name, axis)});
    for (int axis = 0; axis < rank - 1; axis++)
        add_leaf(walk, (CParameter){string_printf(walk->context, "%s_stride_%d", name, axis),
                                    .multiple = ALIGNMENT / bytes});
    add_leaf(walk, (CParameter){"", .is_implied = true}); /* the last stride */
    add_leaf(walk, (CParameter){"", .is_implied = true}); /* the padding */
}

/* The items of a tuple are numbered after it. */
static void add_value(Walk *walk, const tilec_value *value, const char *name)
{
    if (walk->signature.count == walk->binding->leaf_count)
        return;
    const Leaf *next = &walk->binding->leaves[walk->signature.count];
    if (value == next->tensor || value == next->number)
        add_leaf(walk, (CParameter){name});
    else if (value->kind == TILEC_VALUE_DESCRIPTOR)
        add_descriptor(walk, value->as.tuple.items, name);
    for (size_t i = 0; value->kind == TILEC_VALUE_TUPLE && i < value->as.tuple.count; i++)
        add_value(walk, &value->as.tuple.items[i], string_printf(walk->context, "%s_%zu", name, i));
}

Signature signature_of(Context *context, const Binding *binding)
{
    Walk walk = {context, binding};
    for (int i = 0; i < binding->value_count; i++)
        if (binding->values[i] != NULL && !binding_is_constant(binding, i))
            add_value(&walk, binding->values[i], binding_value_name(binding, i));
    ENSURE(context, walk.signature.count == binding->leaf_count);
    return walk.signature;
}

static const char *name_in_header(Context *context, Signature signature, int position)
{
    const char *name = signature.items[position].name;
    bool is_usable = is_identifier(name);
    for (int earlier = 0; earlier < position; earlier++)
        is_usable &= strcmp(signature.items[earlier].name, name) != 0;
    return !is_usable          ? string_printf(context, "argument_%d", position)
           : is_reserved(name) ? string_printf(context, "%s_", name)
                               : name;
}

/* Types that C lacks are `void` behind a pointer, and otherwise their bits. */
static const char *parameter_list(Context *context, Signature signature, bool is_for_header)
{
    Text text = {.context = context};
    text_append(&text, "const tilec_run *run");
    for (int i = 0; i < signature.count; i++) {
        CParameter parameter = signature.items[i];
        if (parameter.is_implied)
            continue;
        text_printf(&text, ", %s%s %s%s", parameter.is_pointer && !parameter.is_written ? "const " : "",
                    parameter.is_pointer && is_small_float(parameter.dtype) ? "void"
                                                                            : c_type(parameter.dtype),
                    parameter.is_pointer ? "*" : "",
                    is_for_header ? name_in_header(context, signature, i) : string_printf(context, "a%d", i));
        if (is_for_header && is_small_float(parameter.dtype))
            text_printf(&text, " /* %s */", public_dtypes[parameter.dtype].name);
    }
    return text_string(&text);
}

void append_chooser_head(Build *build, const char *name, Signature signature)
{
    text_printf(&build->source, "\nstatic int choose_for_%s(size_t *needed, %s)\n{\n", name,
                parameter_list(build->context, signature, false));
}

void append_public_functions(Build *build, const char *name, Signature signature)
{
    const char *parameters = parameter_list(build->context, signature, false);
    Text names = {.context = build->context};
    for (int i = 0; i < signature.count; i++)
        if (!signature.items[i].is_implied)
            text_printf(&names, ", a%d", i);
    text_printf(&build->source,
                "\nint %s(%s)\n{\n    return choose_for_%s(NULL, run ? run : &plain_run%s);\n}\n", name,
                parameters, name, text_string(&names));
    text_printf(&build->source,
                "\nsize_t %s_scratch_size(%s)\n{\n    size_t needed = 0;\n"
                "    choose_for_%s(&needed, run ? run : &plain_run%s);\n    return needed;\n}\n",
                name, parameters, name, text_string(&names));
    parameters = parameter_list(build->context, signature, true);
    text_printf(&build->header, "\nint %s(%s);\nsize_t %s_scratch_size(%s);\n", name, parameters, name,
                parameters);
}
