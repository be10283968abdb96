/* Line numbers for a printer that needs one for every op, where `span_position` would rescan the source. */
#ifndef TILEC_BASE_LINES_H
#define TILEC_BASE_LINES_H

#include "base/map.h"

/* `tables` starts empty, and keeps where the lines of each source begin. The span must have a source. */
int span_line(Context *context, Map *tables, Span span);

#endif
