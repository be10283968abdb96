/* Turns a file's bytes into UTF-8 source, by the rules of PEP 263. */
#include "syntax/syntax.h"
#include "syntax/unicode.h"

#include <iconv.h>
#include <string.h>

/* The name after `coding:` in a comment on one of the first two lines, or an empty span. */
static Span find_encoding_name(const Source *source)
{
    static const char name_characters[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_.";
    const char *at = source->text;
    for (int line = 0; line < 2; line++) {
        at += strspn(at, " \t\f");
        const char *end = at + strcspn(at, "\r\n");
        if (at < end && *at != '#')
            break;
        for (; at < end; at++) {
            if (!starts_with(at, "coding:") && !starts_with(at, "coding="))
                continue;
            const char *name = at + strlen("coding:");
            name += strspn(name, " \t");
            uint32_t begin = (uint32_t)(name - source->text);
            return (Span){source, begin, begin + (uint32_t)strspn(name, name_characters)};
        }
        at += starts_with(at, "\r\n") ? 2 : *at != '\0';
    }
    return NO_SPAN;
}

/* The name in lower case, with `separator` for each hyphen and underscore. */
static const char *respell(Context *context, Span name, const char *separator)
{
    Text text = {.context = context};
    for (uint32_t i = name.begin; i < name.end; i++) {
        char letter = name.source->text[i];
        if (letter == '-' || letter == '_')
            text_append(&text, separator);
        else
            text_printf(&text, "%c", letter >= 'A' && letter <= 'Z' ? letter - 'A' + 'a' : letter);
    }
    return text_string(&text);
}

static void decode_latin1(Context *context, Source *source)
{
    Text text = {.context = context};
    for (size_t i = 0; i < source->length; i++)
        utf8_append(&text, (unsigned char)source->text[i]);
    source->text = text_string(&text);
    source->length = text.length;
}

static void decode_with_iconv(Context *context, Source *source, Span name)
{
    const char *spelling = respell(context, name, "-");
    size_t input_left = source->length, output_left = 4 * source->length;
    char *input = (char *)source->text, *decoded = NEW_ARRAY(context, char, output_left + 1);
    char *output = decoded;
    iconv_t converter = iconv_open("UTF-8", spelling);
    if ((intptr_t)converter == -1)
        fail_at(context, TILEC_ERROR_SYNTAX, name, "unknown encoding '%s'; save the file as UTF-8", spelling);
    size_t result = iconv(converter, &input, &input_left, &output, &output_left);
    iconv_close(converter);
    if (result == (size_t)-1)
        fail_at(context, TILEC_ERROR_SYNTAX, name, "the file is not in the encoding that it declares");
    source->text = decoded;
    source->length = (size_t)(output - decoded);
}

static void check_utf8(Context *context, const Source *source)
{
    for (uint32_t at = 0, character; at < source->length;) {
        uint32_t length = (uint32_t)utf8_read(source->text + at, &character);
        if (length == 0) {
            /* The message quotes the line, so it is cut where it stops being text. */
            Source *readable = COPY_ARRAY(context, Source, source, 1);
            readable->text = string_copy(context, source->text, at);
            readable->length = at;
            fail_at(context, TILEC_ERROR_SYNTAX, (Span){readable, at, at},
                    "byte 0x%02X is not UTF-8; save the file as UTF-8, or declare its encoding",
                    (unsigned char)source->text[at]);
        }
        at += length;
    }
}

const Source *source_decode(Context *context, const char *path, const void *bytes, size_t length)
{
    if (length > MAX_SOURCE_BYTES)
        fail_at(context, TILEC_ERROR_RESOURCES, NO_SPAN, "%s is too long: the limit is %d MiB", path,
                MAX_SOURCE_BYTES >> 20);
    Source *source = NEW(context, Source);
    *source =
        (Source){string_copy(context, path, strlen(path)), string_copy(context, bytes, length), length, 1};
    if (starts_with(source->text, BYTE_ORDER_MARK)) {
        source->text += strlen(BYTE_ORDER_MARK);
        source->length -= strlen(BYTE_ORDER_MARK);
    } else {
        Span name = find_encoding_name(source);
        const char *plain = respell(context, name, "");
        if (strcmp(plain, "latin1") == 0 || strcmp(plain, "iso88591") == 0)
            decode_latin1(context, source);
        else if (*plain != '\0' && !starts_with(plain, "utf8"))
            decode_with_iconv(context, source, name);
    }
    check_utf8(context, source);
    return source;
}
