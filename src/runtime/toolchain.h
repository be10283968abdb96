/* The system's C compiler, which turns the CPU back end's text into a loaded library. */
#ifndef TILEC_RUNTIME_TOOLCHAIN_H
#define TILEC_RUNTIME_TOOLCHAIN_H

#include "base/context.h"

typedef struct Toolchain {
    const char *program;  /* NULL if there is none */
    const char *identity; /* changes when the program is replaced */
} Toolchain;

/* TILEC_CC, or else the first of cc, gcc and clang on the PATH. Starts no process. */
Toolchain toolchain_find(Context *context);

/* Returns a handle for `dlsym` and `dlclose`, from the disk cache if it can. `flags` ends with NULL. */
void *toolchain_load(Context *context, const char *text, const char *const *flags);

#endif
