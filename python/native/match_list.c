/* Gathers the batches of rf_matches, without the GIL. */
#include "native.h"

#include <sys/mman.h>

enum { COLUMNS = 3, HUGE_PAGE_BYTES = 2 << 20, LONGEST_BLOCK = 1 << 22 };

/* Each column in turn, with room for `capacity` items. */
typedef struct match_block {
    struct match_block *earlier;
    size_t count, capacity;
    char columns[];
} block;

static char *item_at(block *in, int column, size_t at, size_t size) {
    return in->columns + (size_t)column * in->capacity * sizeof(int64_t) + at * size;
}

/* Faulting in millions of matches 4 KiB at a time would take longer than a GPU takes to find them.
 */
static block *new_block(const match_list *list, size_t least) {
    const size_t grown = list->count < LONGEST_BLOCK ? list->count : LONGEST_BLOCK;
    const size_t capacity = least + grown;
    const size_t bytes = sizeof(block) + capacity * (2 * sizeof(int64_t) + list->value_size);
    void *memory;
    if (posix_memalign(&memory, bytes < HUGE_PAGE_BYTES ? sizeof(void *) : HUGE_PAGE_BYTES, bytes))
        return NULL;
    if (bytes >= HUGE_PAGE_BYTES)
        (void)madvise(memory, bytes, MADV_HUGEPAGE); /* only advice */
    *(block *)memory = (block){.earlier = list->latest, .capacity = capacity};
    return memory;
}

int match_list_append(void *user, int64_t count, const int64_t *i, const int64_t *j,
                      const void *values) {
    match_list *list = user;
    const void *const batch[COLUMNS] = {i, j, values};
    const size_t sizes[COLUMNS] = {sizeof *i, sizeof *j, list->value_size}, more = (size_t)count;
    block *to = list->latest;
    if (!to || to->count + more > to->capacity)
        to = new_block(list, more);
    if (!to)
        return 1;
    for (int c = 0; c < COLUMNS; c++)
        memcpy(item_at(to, c, to->count, sizes[c]), batch[c], more * sizes[c]);
    to->count += more;
    list->count += more;
    list->latest = to;
    return 0;
}

void match_list_move(match_list *list, int64_t *i, int64_t *j, void *values) {
    char *const columns[COLUMNS] = {(char *)i, (char *)j, values};
    const size_t sizes[COLUMNS] = {sizeof *i, sizeof *j, list->value_size};
    for (block *from = list->latest; from; from = list->latest) {
        list->count -= from->count;
        for (int c = 0; c < COLUMNS; c++)
            if (columns[c])
                memcpy(columns[c] + list->count * sizes[c], item_at(from, c, 0, sizes[c]),
                       from->count * sizes[c]);
        list->latest = from->earlier;
        free(from);
    }
}
