#include "syntax/unicode.h"

int utf8_read(const char *text, uint32_t *character)
{
    static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    const unsigned char *bytes = (const unsigned char *)text;
    *character = bytes[0];
    if (bytes[0] < 0x80)
        return 1;
    if (bytes[0] < 0xC0 || bytes[0] >= 0xF8)
        return 0;
    int length = bytes[0] < 0xE0 ? 2 : bytes[0] < 0xF0 ? 3 : 4;
    *character &= 0x7FU >> length;
    for (int i = 1; i < length; i++) {
        if ((bytes[i] & 0xC0) != 0x80)
            return 0;
        *character = *character << 6 | (bytes[i] & 0x3F);
    }
    return *character >= smallest[length] && *character <= 0x10FFFF ? length : 0;
}

void utf8_append(Text *text, uint32_t character)
{
    static const unsigned char lead[] = {0, 0, 0xC0, 0xE0, 0xF0};
    int length = character < 0x80 ? 1 : character < 0x800 ? 2 : character < 0x10000 ? 3 : 4;
    unsigned char bytes[4];
    for (int i = length - 1; i > 0; i--, character >>= 6)
        bytes[i] = 0x80 | (character & 0x3F);
    bytes[0] = (unsigned char)(lead[length] | character);
    text_append_bytes(text, bytes, (size_t)length);
}

bool may_be_in_name(uint32_t character)
{
    static const struct {
        uint32_t first, last;
    } refused[] = {{0x80, 0xA9},     {0xAB, 0xB4},     {0xB6, 0xB6},     {0xB8, 0xB9},      {0xBB, 0xBF},
                   {0xD7, 0xD7},     {0xF7, 0xF7},     {0x2000, 0x203E}, {0x2041, 0x2070},  {0x20A0, 0x20CF},
                   {0x2190, 0x2BFF}, {0x3000, 0x3004}, {0x3008, 0x3020}, {0xD800, 0xF8FF},  {0xFEFF, 0xFF0F},
                   {0xFF1A, 0xFF20}, {0xFF5B, 0xFF64}, {0xFFE0, 0xFFFF}, {0x1F000, 0x1FAFF}};
    for (int i = 0; i < COUNT_OF(refused); i++)
        if (character >= refused[i].first && character <= refused[i].last)
            return false;
    return true;
}

static uint32_t fold_letter(uint32_t character)
{
    static const uint32_t variants[][2] = {{0xB5, 0x3BC},  {0x3D0, 0x3B2}, {0x3D1, 0x3B8}, {0x3D5, 0x3C6},
                                           {0x3D6, 0x3C0}, {0x3F0, 0x3BA}, {0x3F1, 0x3C1}, {0x3F5, 0x3B5},
                                           {0x210E, 'h'},  {0x2113, 'l'},  {0x2126, 0x3A9}};
    enum { FULL_WIDTH_BANG = 0xFF01, FULL_WIDTH_TILDE = 0xFF5E, MATH_FIRST = 0x1D400, MATH_LAST = 0x1D6A3 };
    if (character >= FULL_WIDTH_BANG && character <= FULL_WIDTH_TILDE)
        return character - FULL_WIDTH_BANG + '!';
    if (character >= MATH_FIRST && character <= MATH_LAST) {
        uint32_t letter = (character - MATH_FIRST) % 52;
        return letter < 26 ? 'A' + letter : 'a' + letter - 26;
    }
    for (int i = 0; i < COUNT_OF(variants); i++)
        if (character == variants[i][0])
            return variants[i][1];
    return character;
}

const char *name_normalize(Context *context, const char *text, size_t length)
{
    size_t plain = 0;
    while (plain < length && (unsigned char)text[plain] < 0x80)
        plain++;
    if (plain == length)
        return string_copy(context, text, length);
    Text name = {.context = context};
    for (const char *at = text; at < text + length;) {
        uint32_t character;
        at += utf8_read(at, &character); /* the tokenizer has checked it */
        utf8_append(&name, fold_letter(character));
    }
    return text_string(&name);
}
