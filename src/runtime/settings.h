/* Environment variables. They are read when needed, so a change takes effect at the next launch. */
#ifndef TILEC_RUNTIME_SETTINGS_H
#define TILEC_RUNTIME_SETTINGS_H

#include "base/context.h"

/* NULL if the variable is unset or empty. */
const char *setting(const char *name);

/* Whether it is set to anything but 0. */
bool setting_is_on(const char *name);

/* Whether it is a list, with commas, that has this word. */
bool setting_lists(const char *name, const char *word);

int64_t setting_integer(Context *context, const char *name, int64_t fallback, int64_t least, int64_t most);

char **environment(void);

/* All that a launch needs to know before it has its variant, from one pass over the environment. */
typedef struct SettingsSummary {
    uint64_t hash;  /* of the TILEC_ and TRITON_ variables */
    bool simulates; /* TILEC_BACKEND=sim */
    bool records;   /* TILEC_RECORD names a file */
} SettingsSummary;

SettingsSummary settings_summarize(void);

#endif
