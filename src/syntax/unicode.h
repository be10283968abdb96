/* The little of Unicode that reading source needs. Private to the parser. */
#ifndef TILEC_SYNTAX_UNICODE_H
#define TILEC_SYNTAX_UNICODE_H

#include "base/text.h"

#define BYTE_ORDER_MARK "\xEF\xBB\xBF"

/* Reads one character from text that ends with a NUL. Returns its length, or 0 if it is not UTF-8. */
int utf8_read(const char *text, uint32_t *character);

void utf8_append(Text *text, uint32_t character);

/* For a character beyond ASCII. Refuses the spaces, quotes and signs that come with pasted text. */
bool may_be_in_name(uint32_t character);

/* Copies a name, folding the variants of Latin and Greek letters as Python does: the micro sign is mu. */
const char *name_normalize(Context *context, const char *text, size_t length);

#endif
