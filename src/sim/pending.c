/* Stands in until this part is written, so that the library links. Delete it then. */
#include "sim/sim.h"

#pragma GCC diagnostic ignored "-Wunused-parameter"

const SimProgram *sim_prepare(const Function *function)
{
    fail_at(function->context, TILEC_ERROR_UNSUPPORTED, NO_SPAN, "not written yet: src/sim/pending.c");
}

void sim_run(Context *context, const SimProgram *program, const SimLaunch *launch)
{
    fail_at(context, TILEC_ERROR_UNSUPPORTED, NO_SPAN, "not written yet: src/sim/pending.c");
}
