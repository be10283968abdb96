/* The values that the command line gives to a kernel. The grammar is in `tilec run --help`. */
#include "cli.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_TUPLE_DEPTH = 16 };

static const char word_characters[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_";

static bool ends_with(const char *text, const char *ending)
{
    return strlen(text) >= strlen(ending) && strcmp(text + strlen(text) - strlen(ending), ending) == 0;
}

/* The text without its first and last characters. */
static const char *inside(const char *text)
{
    return copy_text(text + 1, strlen(text) - 2);
}

static tilec_value tensor_of(const Array *array)
{
    int64_t *shape = memcpy(reserve(1, sizeof array->shape), array->shape, sizeof array->shape);
    return (tilec_value){
        .kind = TILEC_VALUE_TENSOR,
        .dtype = (uint8_t)array->type->dtype,
        .as.tensor = {.data = array->data, .size = array_bytes(array), .shape = shape, .rank = array->rank},
    };
}

bool has_items(const tilec_value *value)
{
    return value->kind == TILEC_VALUE_TUPLE || value->kind == TILEC_VALUE_DESCRIPTOR;
}

Array array_of(const tilec_value *tensor)
{
    Array array = {element_type_of(tensor->dtype), tensor->as.tensor.rank, .data = tensor->as.tensor.data};
    memcpy(array.shape, tensor->as.tensor.shape, sizeof array.shape);
    return array;
}

/* `type`, if not NULL, says what the file's bytes mean. */
static tilec_value load_tensor(const char *path, const ElementType *type)
{
    size_t size;
    const char *bytes = read_file(path, &size);
    NpyFile file;
    const char *fault = npy_parse(bytes, size, &file);
    if (fault != NULL)
        quit(EXIT_USAGE, "cannot read %s: %s", path, fault);
    if (type == NULL && file.array.type == NULL)
        quit(EXIT_USAGE, "%s does not say what its elements are; name their type, as in '%s(%s)'", path,
             file.element_size == 2 ? "bfloat16" : "float8e4nv", path);
    if (type != NULL && type->size != file.element_size)
        quit(EXIT_USAGE, "%s has elements of %zu bytes, which cannot be read as %s", path, file.element_size,
             type->name);
    Array array = file.array;
    array.type = type != NULL ? type : array.type;
    array.data = reserve(array_bytes(&array), 1);
    npy_read_elements(&file, array.data);
    return tensor_of(&array);
}

static tilec_value zeroed_tensor(const ElementType *type, const char *extents)
{
    Array array = {.type = type};
    for (const char *at = extents; *at != '\0';) {
        char *end;
        long long extent = strtoll(at, &end, 10);
        if (end == at || extent < 0 || array.rank == MAX_ARRAY_RANK)
            quit(EXIT_USAGE, "[%s] is not a shape such as [64,128]", extents);
        array.shape[array.rank++] = extent;
        at = end + (*end == ',');
    }
    if (array_bytes(&array) == SIZE_MAX)
        quit(EXIT_USAGE, "a tensor of shape [%s] is too large", extents);
    array.data = reserve(array_bytes(&array), 1);
    return tensor_of(&array);
}

/* Leaves the kind DEFAULT if the text is not a number. */
static tilec_value parse_number(const char *text)
{
    const char *digits = text + (text[0] == '-' || text[0] == '+');
    char *end;
    errno = 0;
    uint64_t magnitude = strtoull(digits, &end, strncmp(digits, "0x", 2) == 0 ? 16 : 10);
    if (*digits >= '0' && *digits <= '9' && *end == '\0') {
        bool is_negative = text[0] == '-';
        if (errno != 0 || (is_negative && magnitude > (uint64_t)INT64_MAX + 1))
            quit(EXIT_USAGE, "%s does not fit in 64 bits", text);
        return (tilec_value){.kind =
                                 !is_negative && magnitude > INT64_MAX ? TILEC_VALUE_UINT : TILEC_VALUE_INT,
                             .as.integer = (int64_t)(is_negative ? -magnitude : magnitude)};
    }
    double real = strtod(text, &end);
    return end > text && *end == '\0' ? (tilec_value){.kind = TILEC_VALUE_FLOAT, .as.real = real}
                                      : (tilec_value){0};
}

/* What follows a type's name: nothing, a shape in brackets, or a number or file in parentheses. */
static tilec_value parse_typed(const ElementType *type, const char *rest)
{
    if (rest[0] == '\0')
        return (tilec_value){.kind = TILEC_VALUE_DTYPE, .dtype = (uint8_t)type->dtype};
    if (rest[0] == '[' && ends_with(rest, "]"))
        return zeroed_tensor(type, inside(rest));
    if (rest[0] != '(' || !ends_with(rest, ")"))
        return (tilec_value){0};
    if (ends_with(rest, ".npy)"))
        return load_tensor(inside(rest), type);
    tilec_value number = parse_number(inside(rest));
    number.dtype = (uint8_t)type->dtype;
    return number;
}

static tilec_value parse_value(const char *text, int depth);

/* Gives the text up to the next comma outside brackets, and moves past it. NULL at the end. */
static const char *next_item(const char **text)
{
    const char *begin = *text + strspn(*text, ", "), *at = begin;
    for (int open = 0; *at != '\0' && (open > 0 || *at != ','); at++)
        open += (*at == '(' || *at == '[') - (*at == ')' || *at == ']');
    *text = at;
    return at > begin ? copy_text(begin, (size_t)(at - begin)) : NULL;
}

static tilec_value tuple_of(const tilec_value *items, size_t count)
{
    return (tilec_value){.kind = TILEC_VALUE_TUPLE, .as.tuple = {items, count}};
}

static tilec_value parse_tuple(const char *text, int depth)
{
    if (depth >= MAX_TUPLE_DEPTH)
        quit(EXIT_USAGE, "tuples may nest at most %d deep", MAX_TUPLE_DEPTH);
    tilec_value *items = reserve(strlen(text) / 2 + 1, sizeof *items);
    size_t count = 0;
    for (const char *item; (item = next_item(&text)) != NULL;)
        items[count++] = parse_value(item, depth + 1);
    return tuple_of(items, count);
}

enum { BASE, SHAPE, STRIDES, BLOCK_SHAPE, PADDING, LAYOUT, DESCRIPTOR_FIELDS };

static void describe_whole_tensor(tilec_value *fields)
{
    size_t rank = (size_t)fields[BASE].as.tensor.rank;
    tilec_value *numbers = reserve(2 * rank, sizeof *numbers);
    uint64_t stride = 1;
    for (size_t axis = rank; axis-- > 0;) {
        int64_t extent = fields[BASE].as.tensor.shape[axis];
        numbers[axis] = (tilec_value){.kind = TILEC_VALUE_INT, .as.integer = extent};
        numbers[rank + axis] = (tilec_value){.kind = TILEC_VALUE_INT, .as.integer = (int64_t)stride};
        stride *= (uint64_t)extent;
    }
    fields[SHAPE] = tuple_of(numbers, rank);
    fields[STRIDES] = tuple_of(numbers + rank, rank);
}

/* A tensor, maybe a shape and strides, a block's shape, then in any order a padding and Gluon's layout. */
static tilec_value parse_descriptor(const char *text, int depth)
{
    tilec_value *fields = reserve(DESCRIPTOR_FIELDS, sizeof *fields);
    const char *item = next_item(&text);
    if (item != NULL && depth < MAX_TUPLE_DEPTH)
        fields[BASE] = parse_value(item, depth + 1);
    fields[PADDING] = (tilec_value){.kind = TILEC_VALUE_STRING, .as.string = "zero"};
    int next = SHAPE;
    while ((item = next_item(&text)) != NULL) {
        if (item[0] == '(' && next <= BLOCK_SHAPE)
            fields[next++] = parse_value(item, depth + 1);
        else if (strcmp(item, "nan") == 0 || strcmp(item, "zero") == 0)
            fields[PADDING].as.string = item;
        else
            fields[LAYOUT] = (tilec_value){.kind = TILEC_VALUE_OBJECT, .as.object = {(void *)item, item}};
    }
    if (fields[BASE].kind != TILEC_VALUE_TENSOR || (next != SHAPE + 1 && next != BLOCK_SHAPE + 1))
        quit(EXIT_USAGE, "a descriptor needs a tensor and a block's shape: 'descriptor(x.npy,(64,64))'");
    if (next == SHAPE + 1) {
        fields[BLOCK_SHAPE] = fields[SHAPE];
        describe_whole_tensor(fields);
    }
    size_t count = fields[LAYOUT].kind == TILEC_VALUE_DEFAULT ? LAYOUT : DESCRIPTOR_FIELDS;
    return (tilec_value){.kind = TILEC_VALUE_DESCRIPTOR, .as.tuple = {fields, count}};
}

static tilec_value parse_value(const char *text, int depth)
{
    size_t word = strspn(text, word_characters);
    const ElementType *type = element_type_named(text, word);
    if (strcmp(text, "None") == 0)
        return (tilec_value){.kind = TILEC_VALUE_NONE};
    if (strcmp(text, "True") == 0 || strcmp(text, "False") == 0)
        return (tilec_value){.kind = TILEC_VALUE_BOOL, .as.integer = text[0] == 'T'};
    if ((text[0] == '\'' || text[0] == '"') && text[1] != '\0' && text[strlen(text) - 1] == text[0])
        return (tilec_value){.kind = TILEC_VALUE_STRING, .as.string = inside(text)};
    if (ends_with(text, ".npy"))
        return load_tensor(text, NULL);
    if (text[0] == '(' && ends_with(text, ")"))
        return parse_tuple(inside(text), depth);
    if (strncmp(text, "descriptor(", strlen("descriptor(")) == 0 && ends_with(text, ")"))
        return parse_descriptor(inside(text + word), depth);

    tilec_value value = type != NULL ? parse_typed(type, text + word) : parse_number(text);
    if (value.kind != TILEC_VALUE_DEFAULT)
        return value;
    if (word == 0 || text[word] != '\0' || (text[0] >= '0' && text[0] <= '9'))
        quit(EXIT_USAGE, "'%s' is not a number, a .npy file or any other value; see `tilec run --help`",
             text);
    return (tilec_value){.kind = TILEC_VALUE_STRING, .as.string = text};
}

tilec_value parse_argument(const char *word)
{
    size_t length = 0;
    while ((unsigned char)word[length] >= 0x80 || strspn(word + length, word_characters) > 0)
        length++;
    if (length == 0 || word[length] != '=')
        return parse_value(word, 0);
    tilec_value value = parse_value(word + length + 1, 0);
    value.name = copy_text(word, length);
    return value;
}
