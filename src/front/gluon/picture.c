/* A picture is first a grid of labelled cells with a caption, and then text or SVG. The last axis runs
 * across, and the others run down. */
#include "front/gluon/picture.h"

#include "base/bits.h"
#include "base/list.h"

#include <string.h>

enum { MAX_CELLS = 1 << 14, VECTOR_COLUMNS = 16, BANK_COUNT = BANK_ROW_BYTES / BANK_BYTES };

typedef enum Mark { MARK_NONE, MARK_ACCESSED, MARK_CONFLICT } Mark;

typedef struct Cell {
    const char *label;
    int color; /* equal for cells of one thread, or one bank */
    Mark mark;
} Cell;

typedef struct Picture {
    Cell *cells;
    int count, columns;
    int label_width;
    LIST(const char *) caption;
} Picture;

static void label_holders(Site site, const Subject *subject, Picture *picture)
{
    Context *context = site.context;
    Layout layout = scheme_fit(site, subject->scheme, &subject->shape);
    Bases threads = layout_threads(&layout), in_block = bases_concat(&layout.registers, &threads);
    Bases all = bases_concat(&in_block, &layout.blocks),
          holders = bases_invert(&all, log2_of((uint64_t)picture->count));
    for (int position = 0; position < picture->count; position++) {
        uint32_t holder = bases_apply(&holders, (uint32_t)position);
        int thread = (int)(holder >> layout.registers.count & low_bits(threads.count));
        const char *block =
            layout.blocks.count > 0 ? string_printf(context, "B%u:", holder >> in_block.count) : "";
        int reg = (int)(holder & low_bits(layout.registers.count));
        picture->cells[position] =
            (Cell){.label = string_printf(context, "%sT%d:%d", block, thread, reg), .color = thread};
    }
    LIST_PUSH(context, &picture->caption,
              string_printf(context, "Tt:r is register r of thread t; there are %d threads of %d registers.",
                            1 << threads.count, layout_register_count(&layout)));
    if (all.count > holders.count)
        LIST_PUSH(context, &picture->caption,
                  string_printf(context, "Each element is held %d times, and the first holder is shown.",
                                1 << (all.count - holders.count)));
}

static int word_of(const Layout *shared, uint32_t position, int element_bits)
{
    return (int)(layout_pad(shared, bases_apply(&shared->offsets, position)) * (uint32_t)element_bits / 8 /
                 BANK_BYTES);
}

/* Marks the elements that the first lanes ask for together, and returns how many turns they take. */
static int mark_first_access(Site site, const Subject *subject, const Layout *shared, Picture *picture)
{
    Layout layout = scheme_fit(site, subject->access, &subject->shape),
           offsets = layout_offsets(&layout, shared);
    int bits = subject->element_bits,
        length = 1 << layout_vector_bits(&offsets, log2_of(8 * VECTOR_BYTES / (uint64_t)bits));
    int lane_count = WARP_SIZE / MAX(length * bits / (8 * BANK_BYTES), 1), turns = 1;
    Bases positions = bases_invert(&shared->offsets, BASES_MAX);
    LIST(uint32_t) asked = {0};
    for (uint32_t i = 0; i < (uint32_t)(lane_count * length); i++)
        LIST_PUSH(site.context, &asked,
                  bases_apply(&layout.lanes, i / (uint32_t)length) ^
                      bases_apply(&positions, i % (uint32_t)length));
    int words[BANK_COUNT][WARP_SIZE], word_counts[BANK_COUNT] = {0};
    for (int i = 0; i < asked.count; i++) {
        int word = word_of(shared, asked.items[i], bits), bank = word % BANK_COUNT, seen = 0;
        while (seen < word_counts[bank] && words[bank][seen] != word)
            seen++;
        if (seen == word_counts[bank])
            words[bank][word_counts[bank]++] = word;
        turns = MAX(turns, word_counts[bank]);
    }
    for (int i = 0; i < asked.count; i++) {
        Cell *cell = &picture->cells[asked.items[i]];
        cell->mark = word_counts[cell->color] > 1 ? MARK_CONFLICT : MARK_ACCESSED;
    }
    LIST_PUSH(site.context, &picture->caption,
              string_printf(site.context,
                            "* marks what lanes 0 to %d ask for at once, %d bytes each, and ! a conflict.",
                            lane_count - 1, length * bits / 8));
    return turns;
}

static void label_banks(Site site, const Subject *subject, Picture *picture)
{
    Context *context = site.context;
    Layout shared = scheme_layout(site, subject->scheme, &subject->shape);
    for (int position = 0; position < picture->count; position++) {
        int bank = word_of(&shared, (uint32_t)position, subject->element_bits) % BANK_COUNT;
        picture->cells[position] = (Cell){.label = string_printf(context, "%d", bank), .color = bank};
    }
    LIST_PUSH(
        context, &picture->caption,
        string_printf(context, "Each cell gives the bank of an element of %d bits.", subject->element_bits));
    if (subject->access == NULL)
        return;
    int turns = mark_first_access(site, subject, &shared, picture);
    LIST_PUSH(context, &picture->caption,
              turns == 1 ? "There is no conflict."
                         : string_printf(context, "That takes %d turns, where one would do.", turns));
}

static const char *mark_text(Mark mark)
{
    return mark == MARK_CONFLICT ? "!" : mark == MARK_ACCESSED ? "*" : "";
}

/* Steps of the golden angle keep neighbouring numbers far apart. */
static int hue_of(const Cell *cell)
{
    return cell->color * 137 % 360;
}

static void print_text(Text *text, const Picture *picture, bool in_color)
{
    static const int pale_colors[] = {217, 223, 229, 193, 157, 158,
                                      159, 153, 147, 183, 219, 218}; /* of xterm, by hue */
    for (int i = 0; i < picture->count; i++) {
        const Cell *cell = &picture->cells[i];
        int room = picture->label_width - (int)strlen(cell->label);
        if (in_color)
            text_printf(text, "\033[30;48;5;%dm", pale_colors[hue_of(cell) * COUNT_OF(pale_colors) / 360]);
        text_printf(text, "%*s%s", room + 1, mark_text(cell->mark), cell->label);
        if ((i + 1) % picture->columns == 0)
            text_append(text, in_color ? "\033[0m\n" : "\n");
    }
    for (int i = 0; i < picture->caption.count; i++)
        text_printf(text, "%s\n", picture->caption.items[i]);
}

static void print_svg(Text *text, const Picture *picture)
{
    enum { LETTER_WIDTH = 7, LINE_HEIGHT = 18, BASELINE = 13, CAPTION_LETTERS = 80 };
    int width = (picture->label_width + 2) * LETTER_WIDTH, rows = picture->count / picture->columns;
    text_printf(text,
                "<svg xmlns='http://www.w3.org/2000/svg' width='%d' height='%d' font-family='monospace' "
                "font-size='11'>\n"
                "<rect width='100%%' height='100%%' fill='white'/>\n",
                MAX(width * picture->columns, CAPTION_LETTERS * LETTER_WIDTH),
                (rows + picture->caption.count) * LINE_HEIGHT);
    for (int i = 0; i < picture->count; i++) {
        const Cell *cell = &picture->cells[i];
        int x = i % picture->columns * width, y = i / picture->columns * LINE_HEIGHT;
        const char *outline = cell->mark == MARK_CONFLICT   ? "red"
                              : cell->mark == MARK_ACCESSED ? "black"
                                                            : "none";
        text_printf(text,
                    "<rect x='%d' y='%d' width='%d' height='%d' fill='hsl(%d,70%%,85%%)' stroke='%s'/>"
                    "<text x='%d' y='%d' text-anchor='middle'>%s%s</text>\n",
                    x, y, width - 1, LINE_HEIGHT - 1, hue_of(cell), outline, x + width / 2, y + BASELINE,
                    mark_text(cell->mark), cell->label);
    }
    for (int i = 0; i < picture->caption.count; i++)
        text_printf(text, "<text y='%d'>%s</text>\n", (rows + i) * LINE_HEIGHT + BASELINE,
                    picture->caption.items[i]);
    text_append(text, "</svg>\n");
}

const char *draw_layout(Site site, const Subject *subject, PictureStyle style)
{
    const Scheme *scheme = subject->scheme;
    if (scheme_is_open(scheme) || !(scheme_is_distributed(scheme) || scheme_is_shared(scheme)))
        REFUSE(site, "%s has no picture", scheme_text(site.context, scheme));
    LayoutShape shape = shape_bits(site, &subject->shape);
    Picture picture = {.count = 1 << shape_bit_count(&shape)};
    if (picture.count > MAX_CELLS)
        REFUSE(site, "a picture has room for %d elements, but this shape has %d", MAX_CELLS, picture.count);
    picture.cells = NEW_ARRAY(site.context, Cell, picture.count);
    if (scheme_is_shared(scheme))
        label_banks(site, subject, &picture);
    else
        label_holders(site, subject, &picture);
    picture.columns = shape.rank > 1 ? subject->shape.of[shape.rank - 1] : MIN(picture.count, VECTOR_COLUMNS);
    for (int i = 0; i < picture.count; i++)
        picture.label_width =
            MAX(picture.label_width, (int)strlen(picture.cells[i].label) + (subject->access != NULL));

    Text text = {.context = site.context};
    if (style == PICTURE_SVG)
        print_svg(&text, &picture);
    else
        print_text(&text, &picture, style == PICTURE_COLOR);
    return text_string(&text);
}
