#include "base/list.h"

#include <string.h>

void *list_make_room(Context *context, void *items, int count, int *capacity, size_t item_size)
{
    if (count < *capacity)
        return items;
    size_t larger = count < 4 ? 8 : 2 * (size_t)count;
    void *moved = allocate(context, larger, item_size);
    *capacity = (int)larger; /* fits, as a context never holds 2 GiB */
    return count == 0 ? moved : memcpy(moved, items, (size_t)count * item_size);
}
