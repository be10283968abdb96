/* Evaluates an expression of the kernel languages outside any kernel. */
#include "base/text.h"
#include "front/front.h"
#include "runtime/report.h"

#include <ctype.h>
#include <string.h>

#define GLUON "triton.experimental.gluon.language"

typedef struct Evaluation {
    const char *expression;
    char **text;
} Evaluation;

static tilec_host_answer look_up(void *context, const tilec_object *scope, const char *name,
                                 tilec_object *result)
{
    (void)scope;
    result->kind = TILEC_OBJECT_NAME;
    result->text = strcmp(name, "tl") == 0           ? "triton.language"
                   : strcmp(name, "gl") == 0         ? GLUON
                   : strcmp(name, "triton") == 0     ? "triton"
                   : isupper((unsigned char)name[0]) ? string_printf(context, GLUON ".%s", name)
                                                     : NULL;
    return result->text != NULL ? TILEC_HOST_FOUND : TILEC_HOST_ABSENT;
}

static void evaluate(Context *context, void *argument)
{
    const Evaluation *evaluation = argument;
    const char *text = string_printf(context, "str(\n%s\n)", evaluation->expression);
    Source source = {"<expression>", text, strlen(text), 0};
    tilec_host host = {context, look_up};
    tilec_object scope = {TILEC_OBJECT_FUNCTION, .handle = &host};
    tilec_object result =
        front_evaluate(context, &host, &scope, COPY_ARRAY(context, Source, &source, 1), NULL);
    if (result.kind != TILEC_OBJECT_STRING)
        fail_at(context, TILEC_ERROR_SYNTAX, NO_SPAN, "'%s' is not one expression", evaluation->expression);
    *evaluation->text = text_for_caller(context, result.text);
}

tilec_status tilec_evaluate(const char *expression, char **text, tilec_report **report)
{
    report_begin(report);
    *text = NULL;
    return run_reporting(evaluate, &(Evaluation){expression, text}, report);
}
