#include "runtime/settings.h"

#include "base/map.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#ifdef __APPLE__
#include <crt_externs.h>
#define environ (*_NSGetEnviron())
#endif

char **environment(void)
{
    return environ;
}

const char *setting(const char *name)
{
    const char *value = getenv(name);
    return value != NULL && value[0] != '\0' ? value : NULL;
}

bool setting_is_on(const char *name)
{
    const char *value = setting(name);
    return value != NULL && strcmp(value, "0") != 0;
}

bool setting_lists(const char *name, const char *word)
{
    for (const char *item = setting(name); item != NULL && *item != '\0'; item += *item == ',') {
        size_t length = strcspn(item, ",");
        if (length == strlen(word) && strncmp(item, word, length) == 0)
            return true;
        item += length;
    }
    return false;
}

int64_t setting_integer(Context *context, const char *name, int64_t fallback, int64_t least, int64_t most)
{
    const char *text = setting(name);
    if (text == NULL)
        return fallback;
    char *end;
    int64_t value = strtoll(text, &end, 10);
    if (*end != '\0' || value < least || value > most)
        fail_at(context, TILEC_ERROR_ENVIRONMENT, NO_SPAN,
                "%s is '%s', but must be a whole number from %" PRId64 " to %" PRId64, name, text, least,
                most);
    return value;
}

/* Returns the rest of the text, or NULL. Most texts differ at once, so this beats a call of `strncmp`. */
static inline const char *after(const char *prefix, const char *text)
{
    for (; *prefix != '\0'; prefix++, text++)
        if (*prefix != *text)
            return NULL;
    return text;
}

SettingsSummary settings_summarize(void)
{
    SettingsSummary summary = {0};
    for (char **entry = environ; entry != NULL && *entry != NULL; entry++) {
        const char *text = *entry;
        if (text[0] != 'T' || (after("TILEC_", text) == NULL && after("TRITON_", text) == NULL))
            continue;
        const char *record = after("TILEC_RECORD=", text);
        summary.hash += hash_bytes(text, strlen(text));
        summary.simulates |= after("TILEC_BACKEND=sim", text) != NULL;
        summary.records |= record != NULL && *record != '\0';
    }
    return summary;
}
