/* Finding, on the host, the places whose keys lie in a range. */
#ifndef RF_KEYED_MEMBERS_H
#define RF_KEYED_MEMBERS_H

#include "core/context.h"
#include "keyed/job.h"

/* Members that are still to be listed. Without `sorted`, the range is one of places, whose keys are
 * all read. */
typedef struct rf_member_range {
    int64_t first_group, groups;
    const uint64_t *sorted;
    int64_t at, end;
    bool saw_bad_key;
} rf_member_range;

enum { RF_MEMBER_BATCH = 256 };

/* Some of them, in order of place. Groups count from the range's first. */
typedef struct rf_members {
    int count;
    int64_t place[RF_MEMBER_BATCH], group[RF_MEMBER_BATCH];
} rf_members;

/* False after the last. A batch may be empty. */
bool rf_next_members(const rf_keyed_job *job, rf_member_range *range, rf_members *batch);

/* A counting sort of the places into buckets of 2^shift keys, for as many buckets at a time as the
 * memory allows. */
typedef struct rf_buckets {
    rf_context *context;
    const rf_keyed_job *job;
    int shift;
    int64_t first, count; /* those at hand */
    bool sorted;          /* if not, there is one, and it did not fit */
    int64_t *starts, most_buckets;
    uint64_t *entries;
    int64_t most_entries;
} rf_buckets;

enum { RF_MOST_BUCKET_SHIFT = 22 };

/* Moves on to the next buckets, or sets `count` to 0. Start with the first three fields set. */
rf_status rf_next_buckets(rf_buckets *buckets);
void rf_close_buckets(const rf_buckets *buckets);

/* Bucket `k` among those at hand. */
rf_member_range rf_bucket_members(const rf_buckets *buckets, int64_t k);

#endif
