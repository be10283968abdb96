/* Hash maps from byte strings to pointers, in a context. A zeroed map is empty. Keys are copied; a struct
 * used as a key must have no padding that could differ. There is no order, so output never depends on one. */
#ifndef TILEC_BASE_MAP_H
#define TILEC_BASE_MAP_H

#include "base/context.h"

typedef struct Map {
    struct MapEntry *entries;
    size_t count, capacity;
} Map;

/* Returns NULL for a key that is absent. */
void *map_get(const Map *map, const void *key, size_t key_size);

/* Returns where the key's value is kept, adding the key with NULL if need be. Valid until a key is added. */
void **map_slot(Context *context, Map *map, const void *key, size_t key_size);

void *map_get_string(const Map *map, const char *key);
void map_put_string(Context *context, Map *map, const char *key, void *value);

/* These key on the address itself. */
void *map_get_pointer(const Map *map, const void *key);
void map_put_pointer(Context *context, Map *map, const void *key, void *value);

/* Returns the context's one copy of these bytes, so that equal things have equal addresses. */
const void *intern(Context *context, const void *bytes, size_t size);

/* A quick hash, for tables and not against an adversary. */
uint64_t hash_bytes(const void *bytes, size_t size);

#endif
