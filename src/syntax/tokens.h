/* Python's tokens. Private to the parser. */
#ifndef TILEC_SYNTAX_TOKENS_H
#define TILEC_SYNTAX_TOKENS_H

#include "syntax/syntax.h"

// clang-format off
#define KEYWORD_TOKENS(X)                                                                                   \
    X(FALSE, "False") X(NONE, "None") X(TRUE, "True") X(AND, "and") X(AS, "as") X(ASSERT, "assert")         \
    X(ASYNC, "async") X(AWAIT, "await") X(BREAK, "break") X(CLASS, "class") X(CONTINUE, "continue")         \
    X(DEF, "def") X(DEL, "del") X(ELIF, "elif") X(ELSE, "else") X(EXCEPT, "except") X(FINALLY, "finally")   \
    X(FOR, "for") X(FROM, "from") X(GLOBAL, "global") X(IF, "if") X(IMPORT, "import") X(IN, "in")           \
    X(IS, "is") X(LAMBDA, "lambda") X(NONLOCAL, "nonlocal") X(NOT, "not") X(OR, "or") X(PASS, "pass")       \
    X(RAISE, "raise") X(RETURN, "return") X(TRY, "try") X(WHILE, "while") X(WITH, "with") X(YIELD, "yield")

/* The tokenizer takes the first row that matches, so a symbol comes before any that begins it. */
#define SYMBOL_TOKENS(X)                                                                                    \
    X(COMMA, ",") X(LEFT_PARENTHESIS, "(") X(RIGHT_PARENTHESIS, ")") X(ELLIPSIS, "...") X(DOT, ".")         \
    X(EQUAL, "==") X(ASSIGN, "=") X(WALRUS, ":=") X(COLON, ":") X(LEFT_BRACKET, "[") X(RIGHT_BRACKET, "]")  \
    X(PLUS, "+") X(DOUBLE_STAR, "**") X(STAR, "*") X(ARROW, "->") X(MINUS, "-") X(DOUBLE_SLASH, "//")       \
    X(SLASH, "/") X(SHIFT_LEFT, "<<") X(LESS_EQUAL, "<=") X(LESS, "<") X(SHIFT_RIGHT, ">>")                 \
    X(GREATER_EQUAL, ">=") X(GREATER, ">") X(NOT_EQUAL, "!=") X(BANG, "!") X(AMPERSAND, "&") X(BAR, "|")    \
    X(CARET, "^") X(PERCENT, "%") X(TILDE, "~") X(AT, "@") X(LEFT_BRACE, "{") X(RIGHT_BRACE, "}")           \
    X(SEMICOLON, ";")

#define AS_TOKEN_KIND(kind, text) TOKEN_##kind,
typedef enum TokenKind {
    TOKEN_END, TOKEN_NEWLINE, TOKEN_INDENT, TOKEN_DEDENT, TOKEN_NAME, TOKEN_NUMBER,
    TOKEN_STRING,         /* with its prefix and quotes */
    TOKEN_FSTRING_START,  /* the prefix and the opening quotes; fields are ordinary tokens between braces */
    TOKEN_FSTRING_TEXT,
    TOKEN_FSTRING_END,
    TOKEN_AUGMENTED,      /* `+=` and its like */
    KEYWORD_TOKENS(AS_TOKEN_KIND)
    SYMBOL_TOKENS(AS_TOKEN_KIND)
    TOKEN_KIND_COUNT
} TokenKind;
// clang-format on

typedef struct Token {
    TokenKind kind;
    uint32_t begin, end;
} Token;

/* Returns all of a source's tokens. Brackets pair up, as do INDENT and DEDENT, and the last token is END. */
const Token *tokenize(Context *context, const Source *source);

/* The text of a keyword or a symbol; NULL for any other kind. */
const char *token_text(TokenKind kind);

noreturn void fail_for_nesting(Context *context, Span span);

#endif
