/* The disk cache: a map from keys of any length to bytes, private to its user and shared by processes.
 *
 * It only ever saves time. Whatever goes wrong with it is a miss, and at most one warning. */
#ifndef TILEC_RUNTIME_CACHE_H
#define TILEC_RUNTIME_CACHE_H

#include "runtime/files.h"

typedef enum CacheKind { CACHE_LIBRARY, CACHE_RECORD, CACHE_KIND_COUNT } CacheKind;

typedef struct Cache {
    Context *context;
    const char *folder; /* NULL if the cache cannot be used */
    uint64_t size_limit;
} Cache;

typedef struct CacheEntry {
    Bytes key, value; /* no data on a miss */
    const char *path; /* a file that starts with the value */
} CacheEntry;

Cache cache_open(Context *context);

CacheEntry cache_get(const Cache *cache, CacheKind kind, Bytes key);

/* Returns the entry's path, or NULL if it could not be written. */
const char *cache_put(const Cache *cache, CacheKind kind, Bytes key, Bytes value);

/* Calls `visit` on each sound entry of a kind, in the order of their names. */
void cache_visit(const Cache *cache, CacheKind kind, void (*visit)(void *, CacheEntry), void *argument);

#endif
