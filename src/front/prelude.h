/* The text of the files in prelude/, which cmake/embed_prelude.cmake writes into the build. */
#ifndef TILEC_FRONT_PRELUDE_H
#define TILEC_FRONT_PRELUDE_H

#include <stddef.h>

typedef struct PreludeFile {
    const char *name;          /* without ".py"; NULL ends the list */
    const unsigned char *text; /* with a NUL after it */
} PreludeFile;

extern const PreludeFile prelude_files[];

#endif
