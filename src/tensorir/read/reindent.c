/* Restores the indentation of TVMScript that was pasted without it.
 *
 * A line that ends in a colon opens a suite, so all that is lost is where each suite ends. Every statement,
 * in order, takes the shallowest depth from which the rest of the function can still be made valid: names are
 * in scope, no suite is empty, and what belongs directly in a block is in one. */
#include "tensorir/script.h"

#include <ctype.h>
#include <string.h>

enum { MAX_DEPTH = 64, MAX_LINES = 2000, MAX_TRIES = 1 << 18 };

typedef enum LineKind {
    LINE_BLANK, /* or a comment */
    LINE_OUTER, /* outside every function */
    LINE_FUNCTION,
    LINE_PLAIN,
    LINE_DECLARATION,
    LINE_HEAD, /* T.bind, T.where, T.reads and the like */
    LINE_INIT,
    LINE_BLOCK,
    LINE_LOOP,
    LINE_IF,
    LINE_ELSE,
    LINE_OTHER_SUITE,
} LineKind;

typedef LIST(const char *) Names;

/* A statement's first line and those that continue it. */
typedef struct Line {
    Span span;
    LineKind kind;
    const char *code; /* without comments, the contents of strings, and line breaks */
    Names defined, used;
    int depth;
} Line;
typedef LIST(Line) Lines;

/* A suite that is open. Two states of the search are the same if their suites' bytes are. */
typedef struct Suite {
    int opener;
    int has_body, has_binding, follows_if;
    uint64_t definitions; /* a hash of which lines have defined names in it */
} Suite;

typedef struct Search {
    Context *context;
    Line *lines;
    int count;
    int *owners; /* for each line placed so far, the opener of the suite whose names it adds to */
    Map verdicts;
    int tries;
} Search;

/* ---- Lines ---- */

static bool is_word_byte(char byte)
{
    return isalnum((unsigned char)byte) || byte == '_' || (unsigned char)byte >= 0x80;
}

/* Reads the statement that starts at `at`, and returns where it ends. */
static size_t read_code(const Source *source, size_t at, Text *code)
{
    const char *text = source->text;
    for (int open = 0; at < source->length && (text[at] != '\n' || open > 0); at++) {
        if (text[at] == '#') {
            at += strcspn(text + at, "\n") - 1;
        } else if (text[at] == '"' || text[at] == '\'') {
            char quotes[] = {text[at], text[at], text[at], '\0'};
            const char *closing = starts_with(text + at, quotes) ? quotes : quotes + 2,
                       *end = strstr(text + at + strlen(closing), closing);
            at = end != NULL ? (size_t)(end - text) + strlen(closing) - 1 : source->length - 1;
            text_append(code, "\"\"");
        } else if (text[at] == '\\' && text[at + 1] == '\n') {
            at++;
        } else {
            open += (strchr("([{", text[at]) != NULL) - (strchr(")]}", text[at]) != NULL);
            text_append_bytes(code, isspace((unsigned char)text[at]) ? " " : text + at, 1);
        }
    }
    while (code->length > 0 && code->bytes[code->length - 1] == ' ')
        code->length--;
    return at;
}

static LineKind kind_of(const char *code)
{
    static const struct {
        const char *start;
        LineKind kind;
    } starts[] = {{"def ", LINE_FUNCTION},
                  {"class ", LINE_OUTER},
                  {"@", LINE_OUTER},
                  {"import ", LINE_OUTER},
                  {"from ", LINE_OUTER},
                  {"with T.init", LINE_INIT},
                  {"with T.block", LINE_BLOCK},
                  {"with T.sblock", LINE_BLOCK},
                  {"for ", LINE_LOOP},
                  {"if ", LINE_IF},
                  {"elif ", LINE_ELSE},
                  {"else:", LINE_ELSE},
                  {"T.bind(", LINE_HEAD},
                  {"T.where(", LINE_HEAD},
                  {"T.reads(", LINE_HEAD},
                  {"T.writes(", LINE_HEAD},
                  {"T.block_attr(", LINE_HEAD},
                  {"T.sblock_attr(", LINE_HEAD},
                  {"T.func_attr(", LINE_DECLARATION}};
    bool opens = code[0] != '\0' && code[strlen(code) - 1] == ':';
    for (int i = 0; i < COUNT_OF(starts); i++)
        if (starts_with(code, starts[i].start) && (opens || starts[i].kind < LINE_INIT))
            return starts[i].kind;
    return code[0] == '\0'                   ? LINE_BLANK
           : opens                           ? LINE_OTHER_SUITE
           : strstr(code, "T.axis.") != NULL ? LINE_HEAD
           : strstr(code, "alloc_buffer(") != NULL || strstr(code, "T.match_buffer(") != NULL ||
                   strstr(code, "T.var(") != NULL
               ? LINE_DECLARATION
               : LINE_PLAIN;
}

/* A loop defines the names before `in`, a `with` those after `as`, and an assignment those before `=`. */
static void find_names(Context *context, Line *line)
{
    const char *code = line->code, *from = code,
               *to = code + strspn(code, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_, ");
    if (line->kind == LINE_LOOP)
        to = strstr(code, " in ") != NULL ? strstr(code, " in ") : code;
    else if (starts_with(code, "with ") || line->kind == LINE_FUNCTION)
        from = line->kind == LINE_FUNCTION ? code : strstr(code, " as "),
        to = from != NULL ? code + strlen(code) : NULL;
    else if (line->kind >= LINE_IF || (*to != '=' && *to != ':'))
        to = code;
    for (const char *at = code, *end; *at != '\0'; at = MAX(end, at + 1)) {
        for (end = at; is_word_byte(*end);)
            end++;
        bool defines = from != NULL && at >= from && at < to,
             is_keyword = !defines && end[0] == '=' && end[1] != '=';
        if (end > at && !isdigit((unsigned char)*at) && (at == code || at[-1] != '.') && !is_keyword)
            LIST_PUSH(context, defines ? &line->defined : &line->used,
                      string_copy(context, at, (size_t)(end - at)));
    }
}

static Lines split_lines(Context *context, const Source *source)
{
    Lines lines = {0};
    for (size_t at = 0; at < source->length; at++) {
        Text code = {.context = context};
        size_t begin = at + strspn(source->text + at, " \t");
        at = read_code(source, begin, &code);
        Line line = {{source, (uint32_t)begin, (uint32_t)at},
                     .code = string_copy(context, text_string(&code), code.length)};
        line.kind = kind_of(line.code);
        find_names(context, &line);
        LIST_PUSH(context, &lines, line);
    }
    return lines;
}

/* ---- The search ---- */

static bool has_name(Names names, const char *name)
{
    FOR_EACH (other, names)
        if (strcmp(other, name) == 0)
            return true;
    return false;
}

/* A name that the function defines nowhere comes from outside it. */
static bool is_in_scope(const Search *search, int at, const Suite *suites, int depth, const char *name)
{
    bool is_local = false;
    for (int line = 0; line < search->count; line++) {
        if (!has_name(search->lines[line].defined, name))
            continue;
        is_local = true;
        for (int i = 0; i < depth && line < at; i++)
            if (suites[i].opener == search->owners[line])
                return true;
    }
    return !is_local;
}

/* How many axes an old block lists, or 0. */
static int axis_count(const char *code)
{
    const char *at = strstr(code, "block([");
    int count = 0;
    for (int open = 0; at != NULL && *at != '\0' && !(open == 2 && *at == ']'); at++) {
        open += (strchr("([", *at) != NULL) - (strchr(")]", *at) != NULL);
        count += open == 2 && (*at == '[' || *at == ',') && at[1 + strspn(at + 1, " ")] != ']';
    }
    return count;
}

static bool may_close(const Search *search, const Suite *suites, int at)
{
    const Line *opener = &search->lines[suites[at].opener];
    int loops = 0;
    for (int i = at - 1; i > 0 && search->lines[suites[i].opener].kind != LINE_BLOCK; i--)
        loops += search->lines[suites[i].opener].kind == LINE_LOOP
                     ? search->lines[suites[i].opener].defined.count - 1
                     : 0;
    int axes = opener->kind == LINE_BLOCK && !suites[at].has_binding ? axis_count(opener->code) : 0;
    return suites[at].has_body && (axes == 0 || loops == 0 || loops == axes);
}

/* Puts a line in the suite at `depth`, closing those inside it. Returns how many are then open, or 0. */
static int place_line(Search *search, int at, Suite *suites, int open, int depth)
{
    const Line *line = &search->lines[at];
    for (; open > depth; open--)
        if (!may_close(search, suites, open - 1))
            return 0;
    Suite *suite = &suites[depth - 1];
    LineKind outer = search->lines[suite->opener].kind;
    if (((line->kind == LINE_HEAD || line->kind == LINE_INIT) && outer != LINE_BLOCK) ||
        (line->kind == LINE_DECLARATION && outer != LINE_BLOCK && outer != LINE_FUNCTION) ||
        (line->kind == LINE_ELSE && !suite->follows_if))
        return 0;
    FOR_EACH (name, line->used)
        if (!is_in_scope(search, at, suites, depth, name))
            return 0;
    suite->has_body |= line->kind == LINE_PLAIN || line->kind > LINE_INIT;
    suite->has_binding |= starts_with(line->code, "T.bind(");
    suite->follows_if = line->kind == LINE_IF || starts_with(line->code, "elif ");
    search->owners[at] = line->kind >= LINE_INIT ? at : suite->opener;
    if (line->kind < LINE_INIT) {
        suite->definitions += line->defined.count > 0 ? hash_bytes(&at, sizeof at) : 0;
        return depth;
    }
    suites[depth] = (Suite){at};
    return depth + 1 < MAX_DEPTH ? depth + 1 : 0;
}

static bool fits_at(Search *search, int at, const Suite *suites, int open, int depth);

/* Whether the lines from `at` on can all be placed. */
static bool can_finish(Search *search, int at, const Suite *suites, int open)
{
    if (at == search->count) {
        while (open > 0 && may_close(search, suites, open - 1))
            open--;
        return open == 0;
    }
    Suite *key = COPY_ARRAY(search->context, Suite, suites, open);
    key[0].opener = at;
    const void *verdict = map_get(&search->verdicts, key, (size_t)open * sizeof *key);
    if (verdict != NULL)
        return verdict == search;
    bool can = false;
    for (int depth = 1; depth <= open && !can; depth++)
        can = fits_at(search, at, suites, open, depth);
    *map_slot(search->context, &search->verdicts, key, (size_t)open * sizeof *key) =
        can ? (void *)search : search->lines;
    return can;
}

static bool fits_at(Search *search, int at, const Suite *suites, int open, int depth)
{
    if (++search->tries > MAX_TRIES)
        fail_at(search->context, TILEC_ERROR_RESOURCES, search->lines[0].span,
                "this function can be nested in too many ways to search");
    Suite *trial = NEW_ARRAY(search->context, Suite, open + 1);
    memcpy(trial, suites, (size_t)open * sizeof *trial);
    open = place_line(search, at, trial, open, depth);
    return open > 0 && can_finish(search, at + 1, trial, open);
}

/* Sets the depth of a function's lines, which are its `def` and its statements. */
static void nest_function(Context *context, Line *lines, int count)
{
    Search search = {context, lines, count, NEW_ARRAY(context, int, count)};
    Suite suites[MAX_DEPTH] = {{0}};
    if (count > MAX_LINES)
        fail_at(context, TILEC_ERROR_RESOURCES, lines[0].span, "this function is too long to search");
    if (!can_finish(&search, 1, suites, 1))
        fail_at(context, TILEC_ERROR_SYNTAX, lines[0].span, "no indentation makes this function valid");
    for (int at = 1, open = 1; at < count; at++) {
        int depth = 1, other = open;
        while (!fits_at(&search, at, suites, open, depth))
            depth++;
        while (other > depth && !fits_at(&search, at, suites, open, other))
            other--;
        if (other > depth)
            warn_at(context, lines[at].span,
                    "this could also lie inside the statement on line %d; the shallowest place was taken",
                    span_position(lines[suites[other - 1].opener].span).line);
        lines[at].depth = depth;
        open = place_line(&search, at, suites, open, depth);
    }
}

static void append_line(Text *text, const Line *line, int depth)
{
    const char *at = line->span.source->text + line->span.begin,
               *end = line->span.source->text + line->span.end;
    for (int extra = 0; at <= end; extra = 2) {
        at += strspn(at, " \t");
        int length = (int)strcspn(at, "\n");
        text_printf(text, "%*s%.*s\n", length > 0 ? 4 * (depth + extra) : 0, "", length, at);
        at += length + 1;
    }
}

const char *tir_reindent(Context *context, const Source *source)
{
    Lines lines = split_lines(context, source);
    bool is_in_class = false;
    for (int first = 0; first < lines.count; first++) {
        Line *line = &lines.items[first];
        const char *next = first + 1 < lines.count ? line[1].code : "";
        is_in_class |= starts_with(line->code, "class ");
        line->depth += is_in_class && !starts_with(line->code, "class ") && !starts_with(next, "class ");
        Lines function = {0};
        for (int at = first;
             line->kind == LINE_FUNCTION && at < lines.count &&
             (at == first || lines.items[at].kind > LINE_FUNCTION || lines.items[at].kind == LINE_BLANK);
             at++)
            if (lines.items[at].kind != LINE_BLANK)
                LIST_PUSH(context, &function, lines.items[at]);
        if (function.count > 0)
            nest_function(context, function.items, function.count);
        for (int at = first + 1, placed = 1; placed < function.count; at++) {
            lines.items[at].depth = function.items[placed].depth;
            placed += lines.items[at].kind != LINE_BLANK;
        }
    }
    Text text = {.context = context};
    FOR_EACH (line, lines)
        append_line(&text, &line, line.depth);
    return text_string(&text);
}

bool tir_is_script(const Source *source)
{
    static const char *const signs[] = {"prim_func", "T.match_buffer(", "T.Buffer", "T.block(", "T.sblock("};
    for (int i = 0; i < COUNT_OF(signs); i++)
        if (strstr(source->text, signs[i]) != NULL)
            return strstr(source->text, ".jit") == NULL && strstr(source->text, "@jit") == NULL;
    return false;
}

bool tir_is_flat(const Source *source)
{
    bool has_suite = false;
    for (const char *at = source->text; *at != '\0'; at += strcspn(at, "\n"), at += *at == '\n') {
        if ((*at == ' ' || *at == '\t') && strchr("\r\n", at[strspn(at, " \t")]) == NULL)
            return false;
        has_suite |= starts_with(at, "for ") || starts_with(at, "with ");
    }
    return has_suite;
}
