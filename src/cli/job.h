/* A kernel and one call of it, as a command line gives them. */
#ifndef TILEC_CLI_JOB_H
#define TILEC_CLI_JOB_H

#include "options.h"

typedef struct Job {
    tilec_kernel *kernel;
    tilec_value *arguments; /* those without a name first */
    tilec_call call;
} Job;

Job prepare_job(const Options *options);

/* The command of that name, in build.c. It takes the whole command line. */
void build(int count, char **words);

#endif
