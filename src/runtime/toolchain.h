/* The system's C compiler, which turns the CPU back end's text into a loaded library. */
#ifndef TILEC_RUNTIME_TOOLCHAIN_H
#define TILEC_RUNTIME_TOOLCHAIN_H

#include "base/context.h"

typedef struct Toolchain {
    const char *program;  /* NULL if there is none */
    bool is_gcc;          /* by the name of its file */
    const char *identity; /* changes when the program is replaced */
} Toolchain;

/* TILEC_CC, or else the first of cc, gcc and clang on the PATH. Starts no process. */
Toolchain toolchain_find(Context *context);

/* Returns a handle for `dlsym` and `dlclose`, from the disk cache if it can. Both lists end with NULL, and the
 * second follows the first if the compiler is GNU's. */
void *toolchain_load(Context *context, const char *text, const char *const *flags,
                     const char *const *gcc_flags);

#endif
