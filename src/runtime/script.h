/* Kernels that come from a source file, whose host is the file's own top level. */
#ifndef TILEC_RUNTIME_SCRIPT_H
#define TILEC_RUNTIME_SCRIPT_H

#include "runtime/objects.h"

typedef struct Script Script;

/* A fresh host in the context. It fills in lazily, so threads could not share one. An OBJECT argument's
 * handle is the text of an expression, which the host evaluates at the file's end. */
OpenHost script_open(Context *context, const Script *script);

#endif
