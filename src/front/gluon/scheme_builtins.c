/* Between schemes and the records that programs see, and the questions that programs ask of layouts. */
#include "front/gluon/gluon.h"
#include "front/gluon/picture.h"

/* ---- From objects ---- */

static int read_int(Front *front, const Object *object, const char *name)
{
    object = plain_number(front, object);
    if (!object_is_integer(object) || object->integer < INT32_MIN || object->integer > INT32_MAX)
        front_reject(front, "'%s' must hold integers known at compile time, but has %s", name,
                     object_description(front, object));
    return (int)object->integer;
}

/* None is an empty list. */
static Items read_list(Front *front, const Object *object, const char *name, int limit)
{
    if (object->kind == OBJECT_NONE)
        return (Items){0};
    if (object->kind != OBJECT_TUPLE || object->items.count > limit)
        front_reject(front, "'%s' must be a list of at most %d items, but is %s", name, limit,
                     object_description(front, object));
    return object->items;
}

static Numbers read_numbers(Front *front, const Object *object, const char *name)
{
    Items items = read_list(front, object, name, MAX_RANK);
    Numbers numbers = {.count = items.count};
    for (int i = 0; i < items.count; i++)
        numbers.of[i] = read_int(front, items.at[i], name);
    return numbers;
}

static const Vectors *read_vectors(Front *front, const Object *object, const char *name)
{
    Items items = read_list(front, object, name, BASES_MAX);
    Vectors vectors = {.count = items.count};
    for (int i = 0; i < items.count; i++)
        vectors.of[i] = read_numbers(front, items.at[i], name);
    return vectors_intern(front->context, &vectors);
}

/* Returns SCHEME_KIND_COUNT for anything but a layout. */
static SchemeKind kind_of(const Object *object)
{
    SchemeKind kind = object->kind == OBJECT_RECORD && object->class->origin == NULL ? 0 : SCHEME_KIND_COUNT;
    while (kind < SCHEME_KIND_COUNT && !same_text(scheme_classes[kind].name, object->class->name))
        kind++;
    return kind;
}

static const Scheme *read_scheme(Front *front, const Object *record, const char *name)
{
    Scheme fields = {.kind = kind_of(record)};
    if (fields.kind == SCHEME_KIND_COUNT)
        front_reject(front, "'%s' must be a layout, but is %s", name, object_description(front, record));
    for (int i = 0; i < record->items.count; i++) {
        const SchemeField *field = &scheme_classes[fields.kind].fields[i];
        const Object *item = record->items.at[i];
        void *member = (char *)&fields + field->offset;
        switch (field->kind) {
        case FIELD_INT:
            *(int *)member = read_int(front, item, field->name);
            break;
        case FIELD_BOOL:
            *(int *)member = read_int(front, item, field->name) != 0;
            break;
        case FIELD_NUMBERS:
            *(Numbers *)member = read_numbers(front, item, field->name);
            break;
        case FIELD_VECTORS:
            *(const Vectors **)member = read_vectors(front, item, field->name);
            break;
        case FIELD_SCHEME:
            *(const Scheme **)member = read_scheme(front, item, field->name);
            break;
        }
    }
    return scheme_make(front_site(front), fields);
}

const Scheme *scheme_argument(Front *front, const Call *call, int index, Wanted wanted)
{
    const Scheme *scheme =
        read_scheme(front, call->arguments[index], call->parameters.items[index]->parameter.name);
    if (wanted == WANTS_DISTRIBUTED && !scheme_is_distributed(scheme))
        reject_argument(front, call, index, "a distributed layout");
    if (wanted == WANTS_SHARED && !scheme_is_shared(scheme))
        reject_argument(front, call, index, "a shared layout");
    return scheme;
}

Numbers numbers_argument(Front *front, const Call *call, int index)
{
    return read_numbers(front, call->arguments[index], call->parameters.items[index]->parameter.name);
}

/* ---- To objects ---- */

static const Object *object_of_numbers(Front *front, const Numbers *numbers)
{
    const Object *items[MAX_RANK];
    for (int i = 0; i < numbers->count; i++)
        items[i] = object_int(front, numbers->of[i]);
    return object_tuple(front, (Items){.at = items, .count = numbers->count});
}

static const Object *object_of_vectors(Front *front, const Vectors *vectors)
{
    const Object *items[BASES_MAX];
    for (int i = 0; i < vectors->count; i++)
        items[i] = object_of_numbers(front, &vectors->of[i]);
    return object_tuple(front, (Items){.at = items, .count = vectors->count});
}

const Object *object_of_scheme(Front *front, const Scheme *scheme)
{
    const Class *class = library_get(front, "gluon_layouts", scheme_classes[scheme->kind].name)->class;
    const Object *items[SCHEME_MAX_FIELDS];
    for (int i = 0; i < class->fields.count; i++) {
        const SchemeField *field = &scheme_classes[scheme->kind].fields[i];
        const void *member = (const char *)scheme + field->offset;
        switch (field->kind) {
        case FIELD_INT:
            items[i] = object_int(front, *(const int *)member);
            break;
        case FIELD_BOOL:
            items[i] = object_bool(*(const int *)member);
            break;
        case FIELD_NUMBERS:
            items[i] = object_of_numbers(front, member);
            break;
        case FIELD_VECTORS:
            items[i] = object_of_vectors(front, *(const Vectors *const *)member);
            break;
        case FIELD_SCHEME:
            items[i] = object_of_scheme(front, *(const Scheme *const *)member);
            break;
        }
    }
    return object_compound(front, OBJECT_RECORD, class,
                           (Items){items, class->field_names, class->fields.count});
}

/* ---- Questions ---- */

static const Object *layout_rank(Front *front, const Call *call)
{
    return object_int(front, scheme_argument(front, call, 0, WANTS_ANY)->rank);
}

static const Object *layout_cluster(Front *front, const Call *call)
{
    return object_of_vectors(front,
                             scheme_cluster(front->context, scheme_argument(front, call, 0, WANTS_ANY)));
}

static const Object *layouts_are_alike(Front *front, const Call *call)
{
    const Scheme *a = scheme_argument(front, call, 0, WANTS_DISTRIBUTED),
                 *b = scheme_argument(front, call, 1, WANTS_DISTRIBUTED);
    Numbers shape = numbers_argument(front, call, 2);
    return object_bool(schemes_are_alike(front_site(front), a, b, &shape));
}

typedef enum Derivation { DERIVE_LINEAR, DERIVE_PERMUTED, DERIVE_RESHAPED, DERIVE_UNPACKED } Derivation;

static const Scheme *linear_form(Site site, const Scheme *scheme, const Numbers *shape)
{
    if (scheme_is_open(scheme) || scheme->kind == SCHEME_LINEAR || scheme->kind == SCHEME_SHARED_LINEAR)
        return scheme;
    if (scheme_is_distributed(scheme)) {
        Layout layout = scheme_fit(site, scheme, shape);
        return scheme_of_layout(site, &layout, shape);
    }
    if (!scheme_is_shared(scheme))
        fail_at(site.context, TILEC_ERROR_UNSUPPORTED, site.span,
                "tilec has no tensor memory, which is Blackwell's");
    Arrangement arrangement = scheme_arrange(site, scheme, shape);
    return scheme_of_arrangement(site, &arrangement, shape);
}

static const Object *derive_layout(Front *front, const Call *call)
{
    Site site = front_site(front);
    const Scheme *scheme = scheme_argument(front, call, 0, WANTS_ANY);
    Numbers shape = numbers_argument(front, call, 1);
    if (call->builtin->variant == DERIVE_LINEAR)
        return object_of_scheme(front, linear_form(site, scheme, &shape));
    if (call->builtin->variant == DERIVE_UNPACKED)
        return object_of_scheme(
            front, scheme_unpacked(site, scheme, &shape, axis_argument(front, call, 2, shape.count)));
    Numbers numbers = numbers_argument(front, call, 2);
    if (call->builtin->variant == DERIVE_RESHAPED)
        return object_of_scheme(front, scheme_reshaped(site, scheme, &shape, &numbers));
    if (numbers.count != shape.count || !numbers_are_permutation(&numbers))
        reject_argument(front, call, 2,
                        string_printf(front->context, "a permutation of the %d axes", shape.count));
    return object_of_scheme(front, scheme_permuted(site, scheme, &shape, &numbers));
}

static int element_bits_argument(Front *front, const Call *call, int index)
{
    int64_t bits = integer_argument(front, call, index);
    if (bits != 8 && bits != 16 && bits != 32 && bits != 64)
        reject_argument(front, call, index, "8, 16, 32 or 64");
    return (int)bits;
}

static const Object *count_bank_conflicts(Front *front, const Call *call)
{
    Site site = front_site(front);
    const Scheme *access = scheme_argument(front, call, 0, WANTS_DISTRIBUTED);
    Numbers shape = numbers_argument(front, call, 2);
    Layout distributed = scheme_fit(site, access, &shape);
    Layout shared = scheme_layout(site, scheme_argument(front, call, 1, WANTS_SHARED), &shape);
    return object_int(front,
                      layout_bank_conflicts(&distributed, &shared, element_bits_argument(front, call, 3)));
}

static const Object *choose_swizzle(Front *front, const Call *call)
{
    Numbers shape = numbers_argument(front, call, 0);
    if (shape.count == 0)
        reject_argument(front, call, 0, "at least one extent");
    shape_bits(front_site(front), &shape);
    Numbers share = block_share(read_vectors(front, call->arguments[4], "cga_layout"), &shape);
    return object_int(front,
                      default_swizzle_bytes(&share, element_bits_argument(front, call, 1),
                                            flag_argument(front, call, 2), flag_argument(front, call, 3)));
}

static const Object *tensor_memory_layout(Front *front, const Call *call)
{
    TensorMemoryAccess access = {scheme_argument(front, call, 2, WANTS_ANY),
                                 numbers_argument(front, call, 1)};
    if (access.memory->kind < SCHEME_TENSOR_MEMORY)
        reject_argument(front, call, 2, "a TensorMemoryLayout or a TensorMemoryScalesLayout");
    access.element_bits = language_type_bits(dtype_argument(front, call, 0));
    access.warp_count = read_int(front, call->arguments[3], "num_warps");
    access.variant = string_argument(front, call, 4);
    access.blocks = read_vectors(front, call->arguments[5], "cga_layout");
    return object_of_scheme(front, tensor_memory_registers(front_site(front), &access));
}

static const Object *draw(Front *front, const Call *call)
{
    Subject subject = {scheme_argument(front, call, 0, WANTS_ANY), numbers_argument(front, call, 1),
                       element_bits_argument(front, call, 3)};
    if (is_given(call, 4) && !scheme_is_shared(subject.scheme))
        reject_argument(front, call, 0, "a shared layout, since there is an access");
    subject.access = is_given(call, 4) ? scheme_argument(front, call, 4, WANTS_DISTRIBUTED) : NULL;
    int style = MAX(choice_argument(front, call, 2, "text color svg"), 0);
    return object_string(front, draw_layout(front_site(front), &subject, (PictureStyle)style));
}

static const Object *distributed_type(Front *front, const Call *call)
{
    const LanguageType *element = dtype_argument(front, call, 0);
    const Type *type = shape_argument(front, call, 1, language_type_ir(front, element));
    const Scheme *scheme = scheme_argument(front, call, 2, WANTS_DISTRIBUTED);
    if (type->rank == 0 || (!scheme_is_open(scheme) && scheme->rank != type->rank))
        reject_argument(front, call, 1, "a shape of the layout's rank");
    return object_type(front, language_block(front, element, type_with_scheme(front->context, type, scheme)));
}

const Builtin scheme_builtins[] = {
    {"rank", "layout", layout_rank},
    {"cga_layout", "layout", layout_cluster},
    {"are_alike", "layout, other, shape", layouts_are_alike},
    {"to_linear_layout", "layout, shape", derive_layout, DERIVE_LINEAR},
    {"permuted_layout", "layout, shape, order", derive_layout, DERIVE_PERMUTED},
    {"reshaped_layout", "layout, old_shape, shape", derive_layout, DERIVE_RESHAPED},
    {"unpacked_layout", "layout, shape, axis", derive_layout, DERIVE_UNPACKED},
    {"bank_conflicts", "layout, shared_layout, shape, bits", count_bank_conflicts},
    {"widest_swizzle", "block_shape, bits, transposed, fp4_padded, cga_layout", choose_swizzle},
    {"get_tmem_reg_layout", "element_ty, shape, layout, num_warps, instr_variant='32x32b', cga_layout=()",
     tensor_memory_layout},
    {"draw", "layout, shape, style, bits, access", draw},
    {"distributed_type", "element_ty, shape, layout", distributed_type},
    {0},
};
