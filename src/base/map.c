#include "base/map.h"

#include <string.h>

typedef struct MapEntry {
    const void *key; /* NULL in a free entry */
    uint32_t key_size, hash;
    void *value;
} MapEntry;

static uint64_t mix(uint64_t hash, uint64_t word)
{
    hash = (hash ^ word) * 0x9E3779B97F4A7C15U; /* 2^64 over the golden ratio */
    return hash ^ (hash >> 32);
}

uint64_t hash_bytes(const void *bytes, size_t size)
{
    const unsigned char *at = bytes;
    uint64_t hash = size, word;
    for (; size >= sizeof word; size -= sizeof word, at += sizeof word) {
        memcpy(&word, at, sizeof word);
        hash = mix(hash, word);
    }
    for (word = 0; size > 0; size--)
        word = word << 8 | *at++;
    return mix(mix(hash, word), 0);
}

/* The entry that holds the key, or the free one where it belongs. */
static MapEntry *probe(const Map *map, const void *key, size_t key_size, uint32_t hash)
{
    for (size_t i = hash;; i++) {
        MapEntry *entry = &map->entries[i & (map->capacity - 1)];
        if (entry->key == NULL ||
            (entry->hash == hash && entry->key_size == key_size && memcmp(entry->key, key, key_size) == 0))
            return entry;
    }
}

static void grow(Context *context, Map *map)
{
    Map larger = {.count = map->count, .capacity = map->capacity == 0 ? 16 : 2 * map->capacity};
    larger.entries = NEW_ARRAY(context, MapEntry, larger.capacity);
    for (size_t i = 0; i < map->capacity; i++) {
        const MapEntry *entry = &map->entries[i];
        if (entry->key != NULL)
            *probe(&larger, entry->key, entry->key_size, entry->hash) = *entry;
    }
    *map = larger;
}

void *map_get(const Map *map, const void *key, size_t key_size)
{
    return map->count == 0 ? NULL : probe(map, key, key_size, (uint32_t)hash_bytes(key, key_size))->value;
}

static MapEntry *find_or_add(Context *context, Map *map, const void *key, size_t key_size)
{
    if (4 * map->count >= 3 * map->capacity)
        grow(context, map);
    uint32_t hash = (uint32_t)hash_bytes(key, key_size);
    MapEntry *entry = probe(map, key, key_size, hash);
    if (entry->key == NULL) {
        const void *copy = allocate_copy(context, key, key_size, 1);
        *entry = (MapEntry){.key = copy, .key_size = (uint32_t)key_size, .hash = hash};
        map->count++;
    }
    return entry;
}

void **map_slot(Context *context, Map *map, const void *key, size_t key_size)
{
    return &find_or_add(context, map, key, key_size)->value;
}

const void *intern(Context *context, const void *bytes, size_t size)
{
    if (context->interned == NULL)
        context->interned = NEW(context, Map);
    return find_or_add(context, context->interned, bytes, size)->key;
}

void *map_get_string(const Map *map, const char *key)
{
    return map_get(map, key, strlen(key));
}

void map_put_string(Context *context, Map *map, const char *key, void *value)
{
    *map_slot(context, map, key, strlen(key)) = value;
}

void *map_get_pointer(const Map *map, const void *key)
{
    return map_get(map, (const void *)&key, sizeof key);
}

void map_put_pointer(Context *context, Map *map, const void *key, void *value)
{
    *map_slot(context, map, (const void *)&key, sizeof key) = value;
}
