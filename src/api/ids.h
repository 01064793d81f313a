/* The ids of a base's rows: checking new ones, and finding rows by them. */
#ifndef RF_API_IDS_H
#define RF_API_IDS_H

#include "api/base.h"

static inline int64_t rf_id_at(const rf_base_content *content, int64_t row) {
    return content->has_ids ? ((const int64_t *)content->ids[RF_HOST].matrix.data)[row] : row;
}

/* Refuses ids that are negative, repeated or among the first `held` rows. Raises *next_id past
 * them. */
rf_status rf_check_new_ids(const rf_base_content *content, int64_t held, const int64_t *ids,
                           int64_t count, int64_t *next_id);

/* Lists the rows whose ids are not among these, in `kept`, which has room for all rows. Each id
 * must be in the base, and may be given more than once. */
rf_status rf_rows_without(const rf_base_content *content, const int64_t *ids, int64_t count,
                          int64_t *kept, int64_t *kept_count);

#endif
