/* Stands in until this part is written, so that the library links. Delete it then. */
#include "front/front.h"

#pragma GCC diagnostic ignored "-Wunused-parameter"

struct Function *front_compile(Context *context, const tilec_host *host, const tilec_object *kernel,
                               const tilec_object *arguments, const FrontOptions *options)
{
    fail_at(context, TILEC_ERROR_UNSUPPORTED, NO_SPAN, "not written yet: src/front/pending.c");
}

FrontSignature front_signature(Context *context, const tilec_object *kernel)
{
    fail_at(context, TILEC_ERROR_UNSUPPORTED, NO_SPAN, "not written yet: src/front/pending.c");
}

tilec_object front_evaluate(Context *context, const tilec_host *host, const tilec_object *scope,
                            const Source *expression, const tilec_object *bindings)
{
    fail_at(context, TILEC_ERROR_UNSUPPORTED, NO_SPAN, "not written yet: src/front/pending.c");
}
