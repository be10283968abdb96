/* Whole files and folders. A function that returns NULL or false leaves the reason in `errno`. */
#ifndef TILEC_RUNTIME_FILES_H
#define TILEC_RUNTIME_FILES_H

#include "base/context.h"

#include <sys/stat.h>

typedef struct Bytes {
    const char *data; /* NULL if there are none to be had */
    size_t size;
} Bytes;

Bytes bytes_of_string(const char *string);

/* Reads a regular file, and puts a NUL after it. `status`, if not NULL, describes the file that was read. */
Bytes file_read(Context *context, const char *path, struct stat *status);

/* Writes `parts` to a file for its owner alone, which appears whole or not at all. */
bool file_replace(Context *context, const char *path, const Bytes *parts, int part_count);

/* Makes a folder for its owner alone, and any that are missing above it. */
bool folder_make(Context *context, const char *path);

/* Makes a private folder that is removed, with its files, when the context is destroyed. */
const char *folder_make_temporary(Context *context, const char *parent);

#endif
