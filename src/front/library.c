/* The languages' modules, and what their names stand for.
 *
 * A module is a list of parts. A part is some tables of built-ins, or the prelude's file of that name, or
 * both. Nothing of a part is touched until a kernel names it. Its file is then cut into top-level statements
 * by a glance at the start of each line, and a statement is parsed only when its name is asked for. */
#include "front/gluon/gluon.h"
#include "front/prelude.h"

#include <ctype.h>
#include <stdlib.h>

#define CORE "core elementwise blocks dots"
#define GLUON "triton.experimental.gluon.language"

static const Module modules[] = {
    {"triton.language", CORE " standard math random"},
    {"triton.language.core", CORE},
    {"triton.language.standard", "standard"},
    {"triton.language.random", "random"},
    {"triton.language.target_info", "target_info"},
    {"triton.language.extra", ""},
    {"triton.language.extra.cuda", "cuda"},
    {"triton.language.extra.cuda.libdevice", "libdevice"},
    {"triton.language.extra.libdevice", "libdevice"},
    {"triton.language.libdevice", "libdevice"}, /* Triton 2.0's spelling */
    {"triton.language.math", "math libdevice"}, /* Triton 2.1 had libdevice here too */
    {"triton.experimental", ""},
    {"triton.experimental.gluon", ""},
    {GLUON, "gluon gluon_layouts " CORE " standard math"},
    {GLUON ".extra", ""},
    {GLUON ".extra.libdevice", "libdevice"},
    {GLUON ".nvidia", ""},
    {GLUON ".nvidia.ampere", "gluon_products"},
    {GLUON ".nvidia.ampere.async_copy", "gluon_async_copy"},
    {GLUON ".nvidia.ampere.mbarrier", "gluon_mbarrier"},
    {GLUON ".nvidia.hopper", "gluon_products"},
    {GLUON ".nvidia.hopper.async_copy", "gluon_async_copy"},
    {GLUON ".nvidia.hopper.cluster", "gluon_cluster"},
    {GLUON ".nvidia.hopper.mbarrier", "gluon_mbarrier"},
    {GLUON ".nvidia.hopper.tma", "gluon_tma"},
    {GLUON ".nvidia.blackwell", "gluon_blackwell gluon_products"},
    {GLUON ".nvidia.blackwell.async_copy", "gluon_async_copy"},
    {GLUON ".nvidia.blackwell.mbarrier", "gluon_mbarrier"},
    {GLUON ".nvidia.blackwell.tma", "gluon_tma gluon_blackwell"},
    {"triton", "triton"},
    {"builtins", "python"},
    {"math", "python_math"},
};

static const struct {
    const char *part;
    const Builtin *rows;
} tables[] = {
    {"core", type_builtins},       {"core", control_builtins},
    {"core", shape_builtins},      {"core", arithmetic_builtins},
    {"core", memory_builtins},     {"core", reduction_builtins},
    {"core", dot_builtins},        {"core", debug_builtins},
    {"ir", primitive_builtins},    {"ir", block_builtins},
    {"ir", assembly_builtins},     {"python", python_builtins},
    {"methods", method_builtins},  {"python_math", python_math_builtins},
    {"gluon_ir", scheme_builtins}, {"gluon_ir", tile_builtins},
    {"gluon_ir", buffer_builtins}, {"gluon_ir", hardware_builtins},
};

typedef struct Entry {
    const char *name; /* not ended by a NUL */
    size_t name_length;
    const Builtin *builtin; /* or the statement: */
    const char *text;
    size_t length;
    int line;
    const Object *object; /* once it has been asked for */
} Entry;

typedef LIST(Entry) EntryList;

typedef struct Part {
    const char *name;
    EntryList entries, imports;
    Map globals;
    Module module; /* as the prelude imports it */
} Part;

static size_t identifier_length(const char *text)
{
    size_t length = 0;
    while (isalnum((unsigned char)text[length]) || text[length] == '_')
        length++;
    return length;
}

/* A statement starts with a letter, '_' or '@' in the first column, outside the file's opening docstring. */
static void index_file(Front *front, Part *part, const char *text)
{
    const char *first = starts_with(text, "\"\"\"") ? strstr(text + 3, "\"\"\"") : text;
    Entry *open = NULL;
    int number = 1;
    for (const char *line = text, *end; (end = strchr(line, '\n')) != NULL; line = end + 1, number++) {
        if (line >= first && (*line == '@' || identifier_length(line) > 0)) {
            if (open == NULL || open->name != NULL) {
                bool imports = starts_with(line, "from ") || starts_with(line, "import ");
                EntryList *list = imports ? &part->imports : &part->entries;
                LIST_PUSH(front->context, list, (Entry){.text = line, .line = number});
                open = &list->items[list->count - 1];
            }
            if (*line != '@') {
                open->name =
                    starts_with(line, "def ") || starts_with(line, "class ") ? strchr(line, ' ') + 1 : line;
                open->name_length = identifier_length(open->name);
            }
        }
        if (open != NULL)
            open->length = (size_t)(end + 1 - open->text);
    }
}

static Part *find_part(Front *front, const char *name, size_t length)
{
    Part *part = map_get(&front->parts, name, length);
    if (part != NULL)
        return part;
    part = NEW(front->context, Part);
    *map_slot(front->context, &front->parts, name, length) = part;
    part->name = string_copy(front->context, name, length);
    part->module = (Module){part->name, same_text(part->name, "core") ? CORE : part->name};
    for (int i = 0; i < COUNT_OF(tables); i++)
        for (const Builtin *row = tables[i].rows; same_text(tables[i].part, part->name) && row->name != NULL;
             row++)
            LIST_PUSH(front->context, &part->entries, (Entry){row->name, strlen(row->name), row});
    for (const PreludeFile *file = prelude_files; file->name != NULL; file++)
        if (same_text(file->name, part->name))
            index_file(front, part, (const char *)file->text);
    return part;
}

Part *library_part(Front *front, const char *name)
{
    return find_part(front, name, strlen(name));
}

/* Takes the next part off a list of them; NULL at its end. */
static Part *next_part(Front *front, const char **names)
{
    const char *name = *names + (**names == ' ');
    size_t length = strcspn(name, " ");
    *names = name + length;
    return length > 0 ? find_part(front, name, length) : NULL;
}

static const Node *parse_entry(Front *front, const Part *part, const Entry *entry)
{
    Source *source = NEW(front->context, Source);
    *source = (Source){string_printf(front->context, "prelude/%s.py", part->name),
                       string_copy(front->context, entry->text, entry->length), entry->length, entry->line};
    return parse_module(front->context, source)->items.items[0];
}

bool has_decorator(const Node *function, const char *name)
{
    for (int i = 0; i < function->function.decorators.count; i++) {
        const Node *decorator = function->function.decorators.items[i];
        if ((decorator->kind == NODE_NAME && same_text(decorator->name, name)) ||
            (decorator->kind == NODE_ATTRIBUTE && same_text(decorator->attribute.name, name)))
            return true;
    }
    return false;
}

const Object *library_statement(Front *front, Part *part, const Node *statement)
{
    if (statement->kind == NODE_CLASS)
        return object_new(front, (Object){OBJECT_CLASS, .class = class_of_prelude(front, part, statement)});
    Definition *definition = NEW(front->context, Definition);
    definition->part = part;
    if (statement->kind != NODE_FUNCTION)
        return front_global_expression(front, definition, statement->assign.value);
    definition->node = statement;
    definition->is_constexpr = has_decorator(statement, "constexpr_function");
    return object_new(front, (Object){OBJECT_FUNCTION, .function = definition});
}

static void record_dotted_name(Front *front, const Part *part, const char *name, const Object *object)
{
    const void *named = object->kind == OBJECT_BUILTIN    ? (const void *)object->builtin
                        : object->kind == OBJECT_FUNCTION ? (const void *)object->function
                        : object->kind == OBJECT_CLASS    ? (const void *)object->class
                                                          : NULL;
    for (int i = 0; named != NULL && library_dotted_name(front, named) == NULL && i < COUNT_OF(modules); i++)
        if (word_index(modules[i].parts, part->name) >= 0)
            map_put_pointer(front->context, &front->dotted_names, named,
                            (void *)string_printf(front->context, "%s.%s", modules[i].name, name));
}

const char *library_dotted_name(Front *front, const void *named)
{
    return map_get_pointer(&front->dotted_names, named);
}

static const Object *object_of_builtin(Front *front, const Builtin *builtin)
{
    return builtin != NULL ? object_new(front, (Object){OBJECT_BUILTIN, .builtin = builtin}) : NULL;
}

/* The names that come from other tables than those of built-ins: the dtypes, and the IR's ops. */
static const Object *derived_member(Front *front, const Part *part, const char *name)
{
    if (same_text(part->name, "ir"))
        return object_of_builtin(front, elementwise_primitive(front, name));
    for (int i = 0; same_text(part->name, "core") && language_scalar_name(i) != NULL; i++)
        if (same_text(language_scalar_name(i), name))
            return object_type(front, language_type_named(front, name));
    return NULL;
}

static const Object *part_member(Front *front, Part *part, const char *name)
{
    size_t length = strlen(name);
    for (int i = 0; i < part->entries.count; i++) {
        Entry *entry = &part->entries.items[i];
        if (entry->name_length != length || entry->name[0] != name[0] ||
            memcmp(entry->name, name, length) != 0)
            continue;
        if (entry->object == NULL) {
            entry->object = entry->builtin != NULL
                                ? object_of_builtin(front, entry->builtin)
                                : library_statement(front, part, parse_entry(front, part, entry));
            record_dotted_name(front, part, name, entry->object);
        }
        return entry->object;
    }
    return derived_member(front, part, name);
}

const Object *library_get(Front *front, const char *part, const char *name)
{
    const Object *object = part_member(front, library_part(front, part), name);
    ENSURE(front->context, object != NULL);
    return object;
}

static const Object *object_of_module(Front *front, const Module *module)
{
    return object_new(front, (Object){OBJECT_MODULE, .module = module});
}

const Object *library_member(Front *front, const Module *module, const char *name)
{
    size_t length = strlen(module->name);
    for (const Module *inner = modules; inner < modules + COUNT_OF(modules); inner++)
        if (strncmp(inner->name, module->name, length) == 0 && inner->name[length] == '.' &&
            same_text(inner->name + length + 1, name))
            return object_of_module(front, inner);
    const char *names = module->parts;
    const Object *object = NULL;
    for (Part *part; object == NULL && (part = next_part(front, &names)) != NULL;)
        object = part_member(front, part, name);
    return object;
}

const Object *library_find(Front *front, const char *dotted_name)
{
    size_t length = strcspn(dotted_name, ".");
    const char *root = string_copy(front->context, dotted_name, length);
    const Object *object = NULL;
    for (int i = 0; i < COUNT_OF(modules); i++)
        if (same_text(modules[i].name, same_text(root, "tilec") ? "triton" : root))
            object = object_of_module(front, &modules[i]);
    for (const char *rest = dotted_name + length; object != NULL && *rest++ == '.'; rest += length) {
        length = strcspn(rest, ".");
        const char *name = string_copy(front->context, rest, length);
        object = object->kind == OBJECT_MODULE  ? library_member(front, object->module, name)
                 : object->kind == OBJECT_CLASS ? class_member(front, object->class, name)
                                                : NULL;
    }
    return object;
}

/* What `from . import name` or `from .other import name` brings in. */
static const Object *imported_member(Front *front, const Part *part, const Entry *import, const char *name)
{
    if (memmem(import->text, import->length, name, strlen(name)) == NULL)
        return NULL;
    const Node *statement = parse_entry(front, part, import);
    for (int i = 0; i < statement->import.aliases.count; i++) {
        const Node *alias = statement->import.aliases.items[i];
        if (!same_text(alias->alias.as_name != NULL ? alias->alias.as_name : alias->alias.name, name))
            continue;
        const char *file = statement->import.module + strspn(statement->import.module, ".");
        if (*file == '\0')
            return object_of_module(front, &library_part(front, alias->alias.name)->module);
        return library_member(front, &library_part(front, file)->module, alias->alias.name);
    }
    return NULL;
}

const Object *library_global(Front *front, Part *part, const char *name)
{
    const Object *object = map_get_string(&part->globals, name);
    if (object != NULL)
        return object;
    object = part_member(front, part, name);
    for (int i = 0; object == NULL && i < part->imports.count; i++)
        object = imported_member(front, part, &part->imports.items[i], name);
    if (object == NULL)
        object = part_member(front, library_part(front, "python"), name);
    map_put_string(front->context, &part->globals, name, (void *)object);
    return object;
}

typedef struct Listing {
    void (*visit)(void *state, const char *dotted_name);
    void *state;
} Listing;

static void list_module(Front *front, const Listing *listing, const Module *module)
{
    static const char private_names_in_use[] = "_log2 _is_power_of_two _unwrap_if_constexpr _elementwise_max "
                                               "_elementwise_min _sum_combine _prod_combine";
    Map seen = {0};
    const char *names = module->parts;
    for (Part *part; (part = next_part(front, &names)) != NULL;) {
        for (int i = 0; i < part->entries.count; i++) {
            const char *name =
                string_copy(front->context, part->entries.items[i].name, part->entries.items[i].name_length);
            if (map_get_string(&seen, name) == NULL &&
                (name[0] != '_' || word_index(private_names_in_use, name) >= 0))
                listing->visit(listing->state, string_printf(front->context, "%s.%s", module->name, name));
            map_put_string(front->context, &seen, name, part);
        }
    }
}

static void list_modules(Context *context, void *listing)
{
    Front front = {context};
    for (int i = 0; i < COUNT_OF(modules); i++)
        if (starts_with(modules[i].name, "triton."))
            list_module(&front, listing, &modules[i]);
}

bool tilec_list_language(void (*visit)(void *state, const char *dotted_name), void *state)
{
    Context *context = context_create();
    bool is_listed =
        context != NULL && context_run(context, list_modules, &(Listing){visit, state}) == TILEC_OK;
    context_destroy(context);
    return is_listed;
}
