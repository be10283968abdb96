/* `tilec layout`: the picture is the layout's own `draw`, so this only spells the call. */
#include "options.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define DRAW "%s.draw([%s], %s, %s, '%s')"

static const char *choose_style(const Options *options)
{
    if (options->format != NULL)
        return options->format;
    if (options->output != NULL) {
        const char *extension = strrchr(options->output, '.');
        return extension != NULL && strcmp(extension, ".svg") == 0 ? "svg" : "text";
    }
    const char *no_color = getenv("NO_COLOR");
    return isatty(STDOUT_FILENO) && (no_color == NULL || no_color[0] == '\0') ? "color" : "text";
}

void draw_layout_command(const Options *options)
{
    if (options->operands.count != 2)
        quit(EXIT_USAGE,
             "give a layout and a shape, as in: tilec layout 'BlockedLayout([2],[32],[1],[0])' 128");
    const char *layout = options->operands.items[0], *shape = options->operands.items[1],
               *style = choose_style(options);
    const char *bits = options->bits != NULL ? options->bits : "None";
    const char *access = options->access != NULL ? options->access : "None";
    size_t size =
        sizeof DRAW + strlen(layout) + strlen(shape) + strlen(style) + strlen(bits) + strlen(access);
    char *call = reserve(size, 1), *picture;
    snprintf(call, size, DRAW, layout, shape, bits, access, style);

    tilec_report *report;
    settle(tilec_evaluate(call, &picture, &report), &report);
    write_file(options->output, picture, strlen(picture), "", 0);
    tilec_free(picture);
}
