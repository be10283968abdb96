/* Environment variables. They are read when needed, so a change takes effect at the next launch. */
#ifndef TILEC_RUNTIME_SETTINGS_H
#define TILEC_RUNTIME_SETTINGS_H

#include "base/context.h"

/* NULL if the variable is unset or empty. */
const char *setting(const char *name);

/* Whether it is set to anything but 0. */
bool setting_is_on(const char *name);

int64_t setting_integer(Context *context, const char *name, int64_t fallback, int64_t least, int64_t most);

/* A hash of all the TILEC_ and TRITON_ variables, in one pass, for the key of a variant. */
uint64_t settings_fingerprint(void);

#endif
