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

/* Replaces the memory of each tensor by a copy on the device. */
void move_to_gpu(tilec_value *values, size_t count, tilec_device device);

/* The command of that name, in build.c. It takes the whole command line. */
void build(int count, char **words);

#endif
