/* The values of numbers, strings and f-strings. */
#include "base/bits.h"
#include "syntax/parser.h"
#include "syntax/unicode.h"

#include <stdlib.h>
#include <string.h>

/* 16 for what is not a digit. */
static int digit_value(char digit)
{
    if (digit >= '0' && digit <= '9')
        return digit - '0';
    return (digit | 0x20) >= 'a' && (digit | 0x20) <= 'f' ? (digit | 0x20) - 'a' + 10 : 16;
}

static void read_integer(Node *node, const char *digits, int base)
{
    unsigned __int128 value = 0, largest = ~(unsigned __int128)0 >> 1;
    for (; *digits != '\0'; digits++) {
        if (*digits == '_')
            continue;
        unsigned digit = (unsigned)digit_value(*digits);
        if (value >> 64 != 0 && value > (largest - digit) / (unsigned)base) {
            node->integer.is_too_large = true;
            return;
        }
        value = value * (unsigned)base + digit;
    }
    node->integer.value = (__int128)value;
}

static double read_real(Context *context, const char *at)
{
    Text plain = {.context = context};
    for (; *at != '\0'; at++)
        text_append_bytes(&plain, at, *at != '_');
    return string_to_real(text_string(&plain), NULL);
}

const Node *parse_number(Parser *parser)
{
    Node *node = node_start(parser, NODE_INTEGER, take(parser));
    const char *text = node_text(parser->context, node);
    int letter = text[0] == '0' ? text[1] | 0x20 : 0;
    if (letter == 'x' || letter == 'o' || letter == 'b') {
        read_integer(node, text + 2, letter == 'x' ? 16 : letter == 'o' ? 8 : 2);
    } else if (strpbrk(text, ".eEjJ") != NULL) {
        node->kind = strpbrk(text, "jJ") != NULL ? NODE_IMAGINARY : NODE_FLOAT;
        node->real = read_real(parser->context, text);
    } else if (text[0] == '0' && text[strspn(text, "0_")] != '\0') {
        FAIL_SYNTAX(parser, node->span, "an integer may not begin with 0; octal begins with 0o");
    } else {
        read_integer(node, text, 10);
    }
    return node_finish(parser, node);
}

typedef struct Prefix {
    int length;
    bool is_raw, is_bytes;
} Prefix;

static Prefix read_prefix(const char *text)
{
    Prefix prefix = {0};
    for (; *text != '"' && *text != '\''; text++, prefix.length++) {
        prefix.is_raw |= (*text | 0x20) == 'r';
        prefix.is_bytes |= (*text | 0x20) == 'b';
    }
    return prefix;
}

/* Reads up to `most` digits, and returns how many there were. */
static int read_code(const char *at, const char *end, int base, int most, uint32_t *code)
{
    int count = 0;
    for (*code = 0; count < most && at + count < end && digit_value(at[count]) < base; count++)
        *code = *code * (uint32_t)base + (uint32_t)digit_value(at[count]);
    return count;
}

/* Appends what the escape at `backslash` stands for, and returns what follows it. As in Python, an unknown
 * escape stands for itself; so does \N{name} here, for want of the names. */
static const char *decode_escape(Parser *parser, Text *value, const char *backslash, const char *end,
                                 bool is_bytes)
{
    static const char letters[] = "\\'\"abfnrtv", meanings[] = "\\'\"\a\b\f\n\r\t\v";
    const char *at = backslash + 1, *letter = strchr(letters, *at);
    if (*at == '\n' || *at == '\r')
        return at + 1 + (at[0] == '\r' && at[1] == '\n');

    uint32_t code = '\\';
    int hex_digits = *at == 'x' ? 2 : is_bytes ? 0 : *at == 'u' ? 4 : *at == 'U' ? 8 : 0;
    if (letter != NULL) {
        code = (uint32_t)meanings[letter - letters];
        at++;
    } else if (digit_value(*at) < 8) {
        at += read_code(at, end, 8, 3, &code);
    } else if (hex_digits > 0) {
        uint32_t offset = (uint32_t)(backslash - parser->source->text);
        if (read_code(at + 1, end, 16, hex_digits, &code) < hex_digits || code > 0x10FFFF)
            FAIL_SYNTAX(parser, ((Span){parser->source, offset, offset + 2}),
                        "'\\%c' must be followed by a character's code in %d hexadecimal digits", *at,
                        hex_digits);
        at += 1 + hex_digits;
    }
    if (is_bytes)
        text_append_bytes(value, &(unsigned char){(unsigned char)code}, 1);
    else
        utf8_append(value, code);
    return at;
}

/* Appends the value of the source between two offsets. Every line break becomes a line feed. */
static void decode_text(Parser *parser, Text *value, uint32_t begin, uint32_t finish, Prefix prefix)
{
    const char *at = parser->source->text + begin, *end = parser->source->text + finish;
    while (at < end) {
        const char *plain = at;
        while (at < end && *at != '\r' && (*at != '\\' || prefix.is_raw || at + 1 == end))
            at++;
        text_append_bytes(value, plain, (size_t)(at - plain));
        if (at < end && *at == '\\') {
            at = decode_escape(parser, value, at, end, prefix.is_bytes);
        } else if (at < end) {
            text_append(value, "\n");
            at += 1 + (at[1] == '\n');
        }
    }
}

/* An f-string in the making: the parts so far, and the text since the last of them. */
typedef struct Parts {
    Node *fstring;
    Text text;
} Parts;

static const Node *finish_string(Parser *parser, Node *node, Text *text)
{
    node->string.bytes = text_string(text);
    node->string.length = text->length;
    *text = (Text){.context = parser->context};
    return node_finish(parser, node);
}

static void flush_text(Parser *parser, Parts *parts)
{
    if (parts->text.length == 0)
        return;
    Node *string = node_start(parser, NODE_STRING, parser->next);
    string->span = parts->fstring->span;
    append_node(parser, &parts->fstring->items, finish_string(parser, string, &parts->text));
}

static void parse_parts(Parser *parser, Parts *parts, Prefix prefix);

static const Node *parse_format(Parser *parser, Prefix prefix)
{
    Parts parts = {node_start(parser, NODE_FSTRING, take(parser)), {.context = parser->context}};
    parse_parts(parser, &parts, prefix);
    flush_text(parser, &parts);
    return node_finish(parser, parts.fstring);
}

static void parse_field(Parser *parser, Parts *parts, Prefix prefix)
{
    const Token *brace = take(parser);
    Node *field = node_start(parser, NODE_FORMATTED, brace);
    nesting_enter(parser);
    field->formatted.value = parse_values(parser);
    if (take_if(parser, TOKEN_ASSIGN)) {
        decode_text(parser, &parts->text, brace->end, parser->next->begin, (Prefix){.is_raw = true});
        field->formatted.conversion = next_is(parser, TOKEN_COLON) ? 0 : 'r';
    }
    if (take_if(parser, TOKEN_BANG)) {
        const Token *letter = parser->next;
        field->formatted.conversion = parser->source->text[letter->begin];
        if (letter->end != letter->begin + 1 || strchr("rsa", field->formatted.conversion) == NULL)
            fail_expecting(parser, "'r', 's' or 'a'");
        take(parser);
    }
    if (next_is(parser, TOKEN_COLON))
        field->formatted.format = parse_format(parser, prefix);
    nesting_leave(parser);
    expect(parser, TOKEN_RIGHT_BRACE);
    flush_text(parser, parts);
    append_node(parser, &parts->fstring->items, node_finish(parser, field));
}

static void parse_parts(Parser *parser, Parts *parts, Prefix prefix)
{
    for (;;) {
        const Token *token = parser->next;
        if (take_if(parser, TOKEN_FSTRING_TEXT))
            decode_text(parser, &parts->text, token->begin, token->end, prefix);
        else if (next_is(parser, TOKEN_LEFT_BRACE))
            parse_field(parser, parts, prefix);
        else
            return;
    }
}

static void decode_literal(Parser *parser, Text *value, const Token *token, Prefix prefix)
{
    uint32_t begin = token->begin + (uint32_t)prefix.length;
    const char *quotes = parser->source->text + begin;
    uint32_t count = token->end - begin >= 6 && quotes[1] == quotes[0] ? 3 : 1;
    for (uint32_t i = begin; prefix.is_bytes && i < token->end; i++)
        if ((unsigned char)parser->source->text[i] >= 0x80)
            FAIL_SYNTAX(parser, token_span(parser, token), "bytes may hold only ASCII characters");
    decode_text(parser, value, begin + count, token->end - count, prefix);
}

const Node *parse_strings(Parser *parser)
{
    bool is_bytes = read_prefix(parser->source->text + parser->next->begin).is_bytes;
    Node *node = node_start(parser, is_bytes ? NODE_BYTES : NODE_STRING, parser->next);
    Parts parts = {node, {.context = parser->context}};
    while (next_is(parser, TOKEN_STRING) || next_is(parser, TOKEN_FSTRING_START)) {
        const Token *token = take(parser);
        Prefix prefix = read_prefix(parser->source->text + token->begin);
        if (prefix.is_bytes != is_bytes)
            FAIL_SYNTAX(parser, token_span(parser, token), "bytes and strings cannot be joined");
        if (token->kind == TOKEN_STRING) {
            decode_literal(parser, &parts.text, token, prefix);
        } else {
            node->kind = NODE_FSTRING;
            parse_parts(parser, &parts, prefix);
            if (!take_if(parser, TOKEN_FSTRING_END))
                fail_expecting(parser, "the end of the f-string");
        }
    }
    if (node->kind != NODE_FSTRING)
        return finish_string(parser, node, &parts.text);
    flush_text(parser, &parts);
    return node_finish(parser, node);
}
