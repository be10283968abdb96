/* Stands in until this part is written, so that the library links. Delete it then. */
#include "gpu/ptx.h"

#pragma GCC diagnostic ignored "-Wunused-parameter"

const char *print_ptx(const Function *function, int architecture)
{
    fail_at(function->context, TILEC_ERROR_UNSUPPORTED, NO_SPAN, "not written yet: src/gpu/pending_ptx.c");
}
