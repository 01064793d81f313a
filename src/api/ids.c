#include "api/ids.h"

#include <stdlib.h>

/* A hash set, with linear probing, of the ids that one call names. */
typedef struct id_set {
    int64_t *slots;
    int bits;
} id_set;

enum { EMPTY = -1, FOUND = -2 };

static void close_set(const id_set *set) {
    free(set->slots);
}

static rf_status open_set(id_set *set, int64_t count) {
    set->bits = 10; /* so that the base's other ids nearly always meet an empty slot at once */
    while ((int64_t)1 << set->bits < 2 * count)
        set->bits++;
    const size_t bytes = sizeof *set->slots << set->bits;
    set->slots = rf_allocate_pages(bytes);
    if (!set->slots)
        return rf_fail(RF_ERROR_MEMORY, "no memory for a set of %" PRId64 " ids", count);
    memset(set->slots, EMPTY, bytes);
    return RF_OK;
}

/* The slot that holds the id, or else the empty one where it belongs. */
static int64_t *slot_for(const id_set *set, int64_t id) {
    const uint64_t golden = 0x9e3779b97f4a7c15U, mask = ((uint64_t)1 << set->bits) - 1;
    uint64_t hash = (uint64_t)id * golden;
    hash = (hash ^ hash >> 32) * golden >> (64 - set->bits);
    while (set->slots[hash] != id && set->slots[hash] != EMPTY)
        hash = (hash + 1) & mask;
    return &set->slots[hash];
}

rf_status rf_check_new_ids(const rf_base_content *content, int64_t held, const int64_t *ids,
                           int64_t count, int64_t *next_id) {
    bool rising = true; /* from above every id so far, so that all are new */
    for (int64_t n = 0; n < count; n++) {
        if (ids[n] < 0 || ids[n] == INT64_MAX)
            return rf_fail(RF_ERROR_DATA, "an id must be from 0 to 2^63 - 2, not %" PRId64, ids[n]);
        rising &= ids[n] >= *next_id;
        *next_id = rf_max(*next_id, ids[n] + 1);
    }
    if (rising)
        return RF_OK;
    RF_SCOPED(close_set) id_set set = {0};
    RF_TRY(open_set(&set, count));
    for (int64_t n = 0; n < count; n++) {
        int64_t *slot = slot_for(&set, ids[n]);
        if (*slot != EMPTY)
            return rf_fail(RF_ERROR_DATA, "the id %" PRId64 " is given twice", ids[n]);
        *slot = ids[n];
    }
    for (int64_t row = 0; row < held; row++)
        if (*slot_for(&set, rf_id_at(content, row)) != EMPTY)
            return rf_fail(RF_ERROR_DATA, "the id %" PRId64 " is already in the base",
                           rf_id_at(content, row));
    return RF_OK;
}

rf_status rf_rows_without(const rf_base_content *content, const int64_t *ids, int64_t count,
                          int64_t *kept, int64_t *kept_count) {
    RF_SCOPED(close_set) id_set set = {0};
    RF_TRY(open_set(&set, count));
    for (int64_t n = 0; n < count; n++)
        if (ids[n] >= 0)
            *slot_for(&set, ids[n]) = ids[n];
    *kept_count = 0;
    for (int64_t row = 0; row < content->rows.matrix.rows; row++) {
        int64_t *slot = slot_for(&set, rf_id_at(content, row));
        if (*slot == EMPTY)
            kept[(*kept_count)++] = row;
        else
            *slot = FOUND;
    }
    for (int64_t n = 0; n < count; n++)
        if (ids[n] < 0 || *slot_for(&set, ids[n]) != EMPTY)
            return rf_fail(RF_ERROR_DATA, "the id %" PRId64 " is not in the base", ids[n]);
    return RF_OK;
}
