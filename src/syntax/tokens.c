/* Splits source into tokens, as "Lexical analysis" in Python's reference says, and PEP 701 for f-strings. */
#include "syntax/tokens.h"

#include "syntax/unicode.h"

#include <string.h>

/* Python measures indentation twice, with tabs to multiples of 8 and of 1, and wants the two to agree. */
typedef struct Indentation {
    uint32_t columns, characters;
} Indentation;

typedef struct Tokenizer {
    Context *context;
    const Source *source;
    const char *at, *end;
    LIST(Token) tokens;
    LIST(Indentation) blocks; /* the first is that of the first statement */
    LIST(Token) brackets;     /* those still open */
} Tokenizer;

typedef struct Quoting {
    const char *begin; /* of the prefix */
    char quote;
    int count; /* 1 or 3 */
    bool is_raw, is_formatted;
} Quoting;

typedef struct Spelling {
    char text[11];
    uint8_t length;
    TokenKind kind;
} Spelling;

#define AS_SPELLING(kind, text) {text, sizeof(text) - 1, TOKEN_##kind},
static const Spelling keywords[] = {KEYWORD_TOKENS(AS_SPELLING)};
static const Spelling symbols[] = {SYMBOL_TOKENS(AS_SPELLING)};

const char *token_text(TokenKind kind)
{
#define AS_TEXT(kind, text) [TOKEN_##kind] = (text),
    static const char *const texts[TOKEN_KIND_COUNT] = {KEYWORD_TOKENS(AS_TEXT) SYMBOL_TOKENS(AS_TEXT)};
    return texts[kind];
}

noreturn void fail_for_nesting(Context *context, Span span)
{
    fail_at(context, TILEC_ERROR_RESOURCES, span, "this is nested too deeply: the limit is %d levels",
            MAX_SYNTAX_NESTING);
}

static Span span_at(const Tokenizer *tokenizer, const char *at)
{
    uint32_t offset = (uint32_t)(at - tokenizer->source->text);
    return (Span){tokenizer->source, offset, offset + (at < tokenizer->end)};
}

#define FAIL(tokenizer, at, ...) \
    fail_at((tokenizer)->context, TILEC_ERROR_SYNTAX, span_at(tokenizer, at), __VA_ARGS__)

/* Adds the token that runs from `begin` to the present place. */
static Token emit(Tokenizer *tokenizer, TokenKind kind, const char *begin)
{
    const char *text = tokenizer->source->text;
    Token token = {kind, (uint32_t)(begin - text), (uint32_t)(tokenizer->at - text)};
    LIST_PUSH(tokenizer->context, &tokenizer->tokens, token);
    return token;
}

static bool is_digit(char byte)
{
    return byte >= '0' && byte <= '9';
}

static bool is_word_byte(char byte)
{
    return ((byte | 0x20) >= 'a' && (byte | 0x20) <= 'z') || byte == '_' || is_digit(byte);
}

/* 0 where there is no line break. */
static int line_break_length(const char *at)
{
    return at[0] == '\r' ? 1 + (at[1] == '\n') : at[0] == '\n';
}

/* Skips blanks, a comment and continued lines; inside brackets, line breaks too. */
static void skip_space(Tokenizer *tokenizer)
{
    for (const char *at = tokenizer->at;;) {
        if (*at == ' ' || *at == '\t' || *at == '\f') {
            at++;
        } else if (*at == '#') {
            at += strcspn(at, "\r\n");
        } else if (*at == '\\') {
            if (line_break_length(at + 1) == 0)
                FAIL(tokenizer, at, "a backslash that continues a line must be its last character");
            at += 1 + line_break_length(at + 1);
        } else if (line_break_length(at) > 0 && tokenizer->brackets.count > 0) {
            at += line_break_length(at);
        } else {
            tokenizer->at = at;
            return;
        }
    }
}

/* ---- Symbols ---- */

static void open_bracket(Tokenizer *tokenizer, Token bracket)
{
    if (tokenizer->brackets.count == MAX_SYNTAX_NESTING)
        fail_for_nesting(tokenizer->context, (Span){tokenizer->source, bracket.begin, bracket.end});
    LIST_PUSH(tokenizer->context, &tokenizer->brackets, bracket);
}

static const char *innermost_bracket(const Tokenizer *tokenizer)
{
    return tokenizer->source->text + tokenizer->brackets.items[tokenizer->brackets.count - 1].begin;
}

static void close_bracket(Tokenizer *tokenizer, const char *closer)
{
    if (tokenizer->brackets.count == 0)
        FAIL(tokenizer, closer, "unmatched '%c'", *closer);
    const char *opener = innermost_bracket(tokenizer);
    if (*closer != (*opener == '(' ? ')' : *opener == '[' ? ']' : '}'))
        FAIL(tokenizer, closer, "'%c' does not match the '%c' on line %d", *closer, *opener,
             span_position(span_at(tokenizer, opener)).line);
    tokenizer->brackets.count--;
}

static noreturn void fail_for_character(Tokenizer *tokenizer, const char *at)
{
    uint32_t character;
    int length = utf8_read(at, &character);
    if (length == 0)
        FAIL(tokenizer, at, "byte 0x%02X is not UTF-8", (unsigned char)*at);
    if (character < ' ')
        FAIL(tokenizer, at, "invalid character U+%04X", character);
    FAIL(tokenizer, at, "invalid character '%.*s' (U+%04X)", length, at, character);
}

static void scan_symbol(Tokenizer *tokenizer)
{
    const char *begin = tokenizer->at;
    const Spelling *symbol = symbols;
    while (symbol->text[0] != *begin || strncmp(symbol->text, begin, symbol->length) != 0)
        if (++symbol == symbols + COUNT_OF(symbols))
            fail_for_character(tokenizer, begin);
    tokenizer->at += symbol->length;
    bool is_augmented = *tokenizer->at == '=' && strchr("+-*/%@&|^<>", *begin) != NULL &&
                        strchr(symbol->text, '=') == NULL && symbol->kind != TOKEN_ARROW;
    tokenizer->at += is_augmented;
    Token token = emit(tokenizer, is_augmented ? TOKEN_AUGMENTED : symbol->kind, begin);
    if (*begin == '(' || *begin == '[' || *begin == '{')
        open_bracket(tokenizer, token);
    else if (*begin == ')' || *begin == ']' || *begin == '}')
        close_bracket(tokenizer, begin);
}

/* ---- Numbers ---- */

static const char *skip_digits(const char *at, const char *digits)
{
    at += strspn(at, digits);
    while (*at == '_' && strspn(at + 1, digits) > 0)
        at += 1 + strspn(at + 1, digits);
    return at;
}

static const char *skip_decimal_number(const char *at)
{
    static const char digits[] = "0123456789";
    at = skip_digits(at, digits);
    if (*at == '.')
        at = is_digit(at[1]) ? skip_digits(at + 1, digits) : at + 1;
    if ((*at | 0x20) == 'e') {
        const char *exponent = at + 1 + (at[1] == '+' || at[1] == '-');
        if (is_digit(*exponent))
            at = skip_digits(exponent, digits);
    }
    return at + ((*at | 0x20) == 'j');
}

/* `1if x else 2` is still allowed. */
static bool may_follow_number(const char *at)
{
    static const char *const words[] = {"and", "else", "for", "if", "in", "is", "not", "or"};
    if (!is_word_byte(*at))
        return true;
    for (int i = 0; i < COUNT_OF(words); i++)
        if (strncmp(at, words[i], strlen(words[i])) == 0)
            return true;
    return false;
}

static void scan_number(Tokenizer *tokenizer)
{
    const char *begin = tokenizer->at;
    int base = begin[0] == '0' ? begin[1] | 0x20 : 0;
    const char *digits = base == 'x'   ? "0123456789abcdefABCDEF"
                         : base == 'o' ? "01234567"
                         : base == 'b' ? "01"
                                       : NULL;
    tokenizer->at = digits != NULL ? skip_digits(begin + 2, digits) : skip_decimal_number(begin);
    if (!may_follow_number(tokenizer->at) || (digits != NULL && tokenizer->at == begin + 2))
        FAIL(tokenizer, begin, "invalid number");
    emit(tokenizer, TOKEN_NUMBER, begin);
}

/* ---- Strings ---- */

static void scan_token(Tokenizer *tokenizer);
static void scan_field(Tokenizer *tokenizer, Quoting quoting);

static bool at_closing_quotes(const char *at, Quoting quoting)
{
    return at[0] == quoting.quote && (quoting.count == 1 || (at[1] == at[0] && at[2] == at[0]));
}

/* Returns what follows the character or the escape at `at`. */
static const char *skip_string_character(Tokenizer *tokenizer, const char *at, Quoting quoting)
{
    if (at == tokenizer->end || (quoting.count == 1 && line_break_length(at) > 0))
        FAIL(tokenizer, quoting.begin, "this string is never closed");
    if (*at != '\\' || at + 1 == tokenizer->end || at[1] == '{' || at[1] == '}')
        return at + 1;
    if (quoting.is_formatted && !quoting.is_raw && at[1] == 'N' && at[2] == '{') {
        const char *brace = at + strcspn(at, "}'\"\r\n");
        return brace + (*brace == '}');
    }
    return at + 2 + (line_break_length(at + 1) == 2);
}

/* Scans text and fields up to the closing quotes or, in a field's format, its closing brace. */
static void scan_fstring_parts(Tokenizer *tokenizer, Quoting quoting, bool in_format)
{
    for (;;) {
        const char *begin = tokenizer->at, *at = begin;
        while (*at != '{' && *at != '}' && !at_closing_quotes(at, quoting))
            at = skip_string_character(tokenizer, at, quoting);
        bool is_doubled = !in_format && *at != quoting.quote && at[1] == at[0];
        tokenizer->at = at + is_doubled;
        if (tokenizer->at > begin)
            emit(tokenizer, TOKEN_FSTRING_TEXT, begin);
        if (is_doubled)
            tokenizer->at++;
        else if (*at == '{')
            scan_field(tokenizer, quoting);
        else if (*at == '}' && !in_format)
            FAIL(tokenizer, at, "a single '}' is not allowed in an f-string");
        else
            return;
    }
}

static void scan_field(Tokenizer *tokenizer, Quoting quoting)
{
    const char *begin = tokenizer->at;
    scan_symbol(tokenizer);
    int depth = tokenizer->brackets.count;
    while (tokenizer->brackets.count >= depth) {
        skip_space(tokenizer);
        if (tokenizer->brackets.count == depth && *tokenizer->at == ':') {
            emit(tokenizer, TOKEN_COLON, tokenizer->at++);
            scan_fstring_parts(tokenizer, quoting, true);
            if (*tokenizer->at != '}')
                FAIL(tokenizer, begin, "this '{' is never closed");
        }
        scan_token(tokenizer);
    }
}

/* The prefix runs from `begin` to the present place, where the quotes are. */
static void scan_string(Tokenizer *tokenizer, const char *begin)
{
    const char *at = tokenizer->at;
    Quoting quoting = {.begin = begin, .quote = *at, .count = at[1] == *at && at[2] == *at ? 3 : 1};
    for (const char *letter = begin; letter < at; letter++) {
        quoting.is_raw |= (*letter | 0x20) == 'r';
        quoting.is_formatted |= (*letter | 0x20) == 'f';
    }
    tokenizer->at += quoting.count;
    if (quoting.is_formatted) {
        emit(tokenizer, TOKEN_FSTRING_START, begin);
        scan_fstring_parts(tokenizer, quoting, false);
        begin = tokenizer->at;
    }
    for (at = tokenizer->at; !at_closing_quotes(at, quoting);)
        at = skip_string_character(tokenizer, at, quoting);
    tokenizer->at = at + quoting.count;
    emit(tokenizer, quoting.is_formatted ? TOKEN_FSTRING_END : TOKEN_STRING, begin);
}

static bool is_string_prefix(const char *word, size_t length)
{
    int first = word[0] | 0x20, second = length == 2 ? word[1] | 0x20 : 0;
    if (length == 1)
        return first == 'r' || first == 'b' || first == 'f' || first == 'u';
    int other = first == 'r' ? second : second == 'r' ? first : 0;
    return other == 'b' || other == 'f';
}

/* ---- Words and lines ---- */

static void scan_word(Tokenizer *tokenizer)
{
    const char *begin = tokenizer->at, *at = begin;
    for (;;) {
        while (is_word_byte(*at))
            at++;
        if ((unsigned char)*at < 0x80)
            break;
        uint32_t character;
        int length = utf8_read(at, &character);
        if (length == 0 || !may_be_in_name(character))
            fail_for_character(tokenizer, at);
        at += length;
    }
    tokenizer->at = at;
    size_t length = (size_t)(at - begin);
    if ((*at == '"' || *at == '\'') && is_string_prefix(begin, length)) {
        scan_string(tokenizer, begin);
        return;
    }
    TokenKind kind = TOKEN_NAME;
    for (const Spelling *keyword = keywords; keyword < keywords + COUNT_OF(keywords); keyword++)
        if (keyword->text[0] == *begin && keyword->length == length &&
            memcmp(keyword->text, begin, length) == 0)
            kind = keyword->kind;
    emit(tokenizer, kind, begin);
}

/* Expects no space. Meets the end of the source only inside brackets. */
static void scan_token(Tokenizer *tokenizer)
{
    const char *at = tokenizer->at;
    if (at == tokenizer->end)
        FAIL(tokenizer, innermost_bracket(tokenizer), "this '%c' is never closed",
             *innermost_bracket(tokenizer));
    if (is_digit(*at) || (*at == '.' && is_digit(at[1])))
        scan_number(tokenizer);
    else if (is_word_byte(*at) || (unsigned char)*at >= 0x80)
        scan_word(tokenizer);
    else if (*at == '"' || *at == '\'')
        scan_string(tokenizer, at);
    else
        scan_symbol(tokenizer);
}

static bool at_line_end(const Tokenizer *tokenizer)
{
    return tokenizer->brackets.count == 0 &&
           (tokenizer->at == tokenizer->end || line_break_length(tokenizer->at) > 0);
}

static Indentation measure_indentation(const char *at)
{
    Indentation indentation = {0};
    for (; *at == ' ' || *at == '\t' || *at == '\f'; at++) {
        indentation.columns = *at == '\t' ? (indentation.columns / 8 + 1) * 8 : indentation.columns + 1;
        indentation.characters++;
        if (*at == '\f')
            indentation = (Indentation){0};
    }
    return indentation;
}

static Indentation innermost_block(const Tokenizer *tokenizer)
{
    return tokenizer->blocks.items[tokenizer->blocks.count - 1];
}

static void close_blocks_deeper_than(Tokenizer *tokenizer, uint32_t columns)
{
    for (; tokenizer->blocks.count > 1 && innermost_block(tokenizer).columns > columns;
         tokenizer->blocks.count--)
        emit(tokenizer, TOKEN_DEDENT, tokenizer->at);
}

static void change_indentation(Tokenizer *tokenizer, Indentation line)
{
    Indentation block = innermost_block(tokenizer);
    if (line.columns > block.columns && line.characters > block.characters) {
        LIST_PUSH(tokenizer->context, &tokenizer->blocks, line);
        emit(tokenizer, TOKEN_INDENT, tokenizer->at);
        return;
    }
    close_blocks_deeper_than(tokenizer, line.columns);
    if (line.columns < block.columns && line.columns != innermost_block(tokenizer).columns)
        FAIL(tokenizer, tokenizer->at, "this indentation matches that of no enclosing block");
    block = innermost_block(tokenizer);
    if (line.columns != block.columns || line.characters != block.characters)
        FAIL(tokenizer, tokenizer->at,
             "this indentation mixes tabs and spaces differently from the lines above");
}

/* Scans one logical line, which may be blank. Returns whether another follows. */
static bool scan_line(Tokenizer *tokenizer)
{
    Indentation indentation = measure_indentation(tokenizer->at);
    skip_space(tokenizer);
    if (!at_line_end(tokenizer)) {
        if (tokenizer->blocks.count == 0)
            LIST_PUSH(tokenizer->context, &tokenizer->blocks, indentation);
        if (indentation.columns < tokenizer->blocks.items[0].columns)
            return false;
        change_indentation(tokenizer, indentation);
        for (; !at_line_end(tokenizer); skip_space(tokenizer))
            scan_token(tokenizer);
        emit(tokenizer, TOKEN_NEWLINE, tokenizer->at);
    }
    tokenizer->at += line_break_length(tokenizer->at);
    return tokenizer->at < tokenizer->end;
}

const Token *tokenize(Context *context, const Source *source)
{
    if (source->length > MAX_SOURCE_BYTES)
        fail_at(context, TILEC_ERROR_RESOURCES, NO_SPAN, "%s is too long: the limit is %d MiB", source->path,
                MAX_SOURCE_BYTES >> 20);
    Tokenizer tokenizer = {context, source, source->text, source->text + source->length};
    if (strlen(source->text) < source->length)
        fail_for_character(&tokenizer, source->text + strlen(source->text));
    if (strncmp(source->text, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) == 0)
        tokenizer.at += strlen(BYTE_ORDER_MARK);

    while (scan_line(&tokenizer))
        continue;
    close_blocks_deeper_than(&tokenizer, 0);
    emit(&tokenizer, TOKEN_END, tokenizer.at);
    return tokenizer.tokens.items;
}
