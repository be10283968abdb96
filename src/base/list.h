/* Arrays that grow, in a context. A zeroed list is empty; a push may move the items. */
#ifndef TILEC_BASE_LIST_H
#define TILEC_BASE_LIST_H

#include "base/context.h"

#define LIST(Item)           \
    struct {                 \
        Item *items;         \
        int count, capacity; \
    }

/* `list` is a pointer, evaluated more than once. Evaluating the item must not push on the same list. */
#define LIST_PUSH(context, list, ...)                                                                \
    ((void)((list)->items = list_make_room(context, (list)->items, (list)->count, &(list)->capacity, \
                                           sizeof *(list)->items)),                                  \
     (void)((list)->items[(list)->count] = (__VA_ARGS__)), (void)(list)->count++)

/* The items from `first` on. Those of an empty list may be NULL, to which C17 cannot add even 0. */
#define LIST_FROM(list, first) ((list).items == NULL ? NULL : (list).items + (first))

/* Returns storage that holds the `count` items and has room for one more. */
void *list_make_room(Context *context, void *items, int count, int *capacity, size_t item_size);

#endif
