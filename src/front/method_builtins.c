/* Those methods of strings and tuples that prelude/methods.py writes the rest with. */
#include "front/builtin.h"

static const Object *change_case(Front *front, const Call *call)
{
    const char *text = string_argument(front, call, 0);
    char *changed = COPY_ARRAY(front->context, char, text, strlen(text) + 1);
    for (char *next = changed; *next != '\0'; next++)
        if (call->builtin->variant ? *next >= 'a' && *next <= 'z' : *next >= 'A' && *next <= 'Z')
            *next ^= 'a' ^ 'A';
    return object_string(front, changed);
}

/* With no separator, any run of white space is one, and no piece is empty. */
static const Object *string_split(Front *front, const Call *call)
{
    const char *separator = is_given(call, 1) ? string_argument(front, call, 1) : NULL;
    if (separator != NULL && *separator == '\0')
        reject_argument(front, call, 1, "at least one character");
    ObjectList pieces = {0};
    for (const char *rest = string_argument(front, call, 0); rest != NULL;) {
        const char *end = separator != NULL ? strstr(rest, separator) : strpbrk(rest, " \t\n\r\f\v");
        size_t length = end != NULL ? (size_t)(end - rest) : strlen(rest);
        if (length > 0 || separator != NULL)
            LIST_PUSH(front->context, &pieces,
                      object_string(front, string_copy(front->context, rest, length)));
        rest = end == NULL ? NULL : end + (separator != NULL ? strlen(separator) : 1);
    }
    return object_tuple(front, items_of_list(&pieces));
}

static const Object *string_join(Front *front, const Call *call)
{
    Items pieces = front_items(front, call->arguments[1]);
    Text text = {.context = front->context};
    for (int i = 0; i < pieces.count; i++) {
        if (pieces.at[i]->kind != OBJECT_STRING)
            reject_argument(front, call, 1, "strings");
        text_append(&text, i > 0 ? string_argument(front, call, 0) : "");
        text_append(&text, pieces.at[i]->text);
    }
    return object_string(front, text_string(&text));
}

static const Object *tuple_index(Front *front, const Call *call)
{
    int place = front_index_of(front, call->arguments[0]->items, call->arguments[1]);
    if (place < 0)
        reject_argument(front, call, 1,
                        string_printf(front->context, "in %s", object_str(front, call->arguments[0])));
    return object_int(front, place);
}

const Builtin method_builtins[] = {
    {"string_lower", "self", change_case, false},     {"string_upper", "self", change_case, true},
    {"string_split", "self, sep=None", string_split}, {"string_join", "self, iterable", string_join},
    {"tuple_index", "self, value", tuple_index},      {0},
};
