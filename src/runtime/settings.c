#include "runtime/settings.h"

#include "base/map.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

extern char **environ; /* NOLINT(readability-redundant-declaration): only glibc declares it */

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

uint64_t settings_fingerprint(void)
{
    uint64_t sum = 0;
    for (char **entry = environ; entry != NULL && *entry != NULL; entry++)
        if ((*entry)[0] == 'T' && (strncmp(*entry, "TILEC_", 6) == 0 || strncmp(*entry, "TRITON_", 7) == 0))
            sum += hash_bytes(*entry, strlen(*entry));
    return sum;
}
