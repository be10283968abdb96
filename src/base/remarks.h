/* What the back ends decided about each line of a kernel, for `tilec explain`. */
#ifndef TILEC_BASE_REMARKS_H
#define TILEC_BASE_REMARKS_H

#include "base/context.h"

/* Until this is called, remarks cost a test and are dropped. */
void collect_remarks(Context *context);

/* With NO_SPAN, it is about the whole kernel. A line keeps each remark once. */
void remark(Context *context, Span span, const char *format, ...) PRINTF_LIKE(3, 4);

/* Those about the whole kernel, then each source line that has any, with its own beneath it. */
const char *remarks_text(Context *context);

#endif
