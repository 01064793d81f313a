#include "keyed/members.h"

#include "keyed/keys.h"

/* An entry holds a place, above its key's number within the bucket. */
enum { KEY_MASK = (1 << RF_MOST_BUCKET_SHIFT) - 1 };

RF_INLINE void sift_keys(const rf_keyed_job *job, rf_type type, rf_member_range *range, int64_t end,
                         rf_members *batch) {
    const void *keys = job->keys;
    const uint64_t first = (uint64_t)range->first_group, groups = (uint64_t)range->groups;
    uint64_t highest = 0;
    int count = 0;
    for (int64_t place = range->at; place < end; place++) {
        const uint64_t key = (uint64_t)rf_load_key(keys, type, place);
        highest = key + 1 > highest ? key + 1 : highest;
        batch->place[count] = place;
        batch->group[count] = (int64_t)(key - first);
        count += key - first < groups;
    }
    batch->count = count;
    range->saw_bad_key |= highest > (uint64_t)job->groups;
}

bool rf_next_members(const rf_keyed_job *job, rf_member_range *range, rf_members *batch) {
    const int64_t first = range->at, end = rf_min(first + RF_MEMBER_BATCH, range->end);
    if (range->sorted) {
        batch->count = (int)(end - first);
        for (int64_t k = 0; k < end - first; k++) {
            batch->place[k] = (int64_t)(range->sorted[first + k] >> RF_MOST_BUCKET_SHIFT);
            batch->group[k] = (int64_t)(range->sorted[first + k] & KEY_MASK);
        }
    } else if (job->key_type == RF_I64) {
        sift_keys(job, RF_I64, range, end, batch);
    } else if (job->key_type == RF_I32) {
        sift_keys(job, RF_I32, range, end, batch);
    } else {
        sift_keys(job, job->key_type, range, end, batch);
    }
    range->at = end;
    return first < end;
}

static rf_status allocate(rf_buckets *buckets, int64_t total) {
    static const char PURPOSE[] = "sorting the keys";
    rf_context *context = buckets->context;
    enum { WORD = sizeof(int64_t), SLACK = 256 };
    const int64_t wanted = (total + 1) * WORD + buckets->job->length * WORD;
    const int64_t room = rf_max(rf_budget_room(&context->host_memory, wanted + SLACK) - SLACK, 0);
    buckets->most_buckets = room < wanted ? rf_max(rf_min(total, room / WORD / 2), 1) : total;
    buckets->most_entries = rf_max(room / WORD - buckets->most_buckets - 1, 1);
    buckets->starts = rf_allocate(context, buckets->most_buckets + 1, WORD, PURPOSE);
    buckets->entries = rf_allocate(context, buckets->most_entries, WORD, PURPOSE);
    return buckets->starts && buckets->entries ? RF_OK : RF_ERROR_MEMORY;
}

static rf_member_range all_places(const rf_buckets *buckets, int64_t first, int64_t count) {
    const int64_t first_group = first << buckets->shift;
    return (rf_member_range){
        .first_group = first_group,
        .groups = rf_min(count << buckets->shift, buckets->job->groups - first_group),
        .end = buckets->job->length};
}

/* Adds each member of the buckets at hand to starts[its bucket + 1] and, if `placing`, puts it
 * where that pointed. */
static rf_status deal(const rf_buckets *buckets, bool placing) {
    rf_member_range range = all_places(buckets, buckets->first, buckets->count);
    const int shift = buckets->shift;
    for (rf_members batch; rf_next_members(buckets->job, &range, &batch);) {
        for (int k = 0; k < batch.count; k++) {
            const int64_t group = batch.group[k], at = buckets->starts[(group >> shift) + 1]++;
            if (placing)
                buckets->entries[at] = (uint64_t)batch.place[k] << RF_MOST_BUCKET_SHIFT |
                                       (uint64_t)(group - (group >> shift << shift));
        }
        RF_TRY(rf_progress_poll_at(buckets->context, range.at - 1));
    }
    return range.saw_bad_key ? rf_check_keys(buckets->context, buckets->job) : RF_OK;
}

rf_status rf_next_buckets(rf_buckets *buckets) {
    const int64_t total = rf_divide_up(buckets->job->groups, (int64_t)1 << buckets->shift);
    buckets->first += buckets->count;
    buckets->count = rf_min(total - buckets->first, 1);
    buckets->sorted = false;
    if (total == 1 || buckets->count == 0)
        return RF_OK;
    if (!buckets->starts)
        RF_TRY(allocate(buckets, total));
    const int64_t counted = buckets->count = rf_min(total - buckets->first, buckets->most_buckets);
    memset(buckets->starts, 0, (size_t)(counted + 1) * sizeof *buckets->starts);
    RF_TRY(deal(buckets, false));
    int64_t fit = 0;
    for (int64_t used = 0; fit < counted; fit++) {
        const int64_t size = buckets->starts[fit + 1];
        if (used + size > buckets->most_entries)
            break;
        buckets->starts[fit + 1] = used;
        used += size;
    }
    buckets->count = rf_max(fit, 1);
    buckets->sorted = fit > 0;
    return buckets->sorted ? deal(buckets, true) : RF_OK;
}

void rf_close_buckets(const rf_buckets *buckets) {
    rf_release(buckets->context, buckets->starts);
    rf_release(buckets->context, buckets->entries);
}

rf_member_range rf_bucket_members(const rf_buckets *buckets, int64_t k) {
    rf_member_range range = all_places(buckets, buckets->first + k, 1);
    if (buckets->sorted) {
        range.sorted = buckets->entries;
        range.at = buckets->starts[k];
        range.end = buckets->starts[k + 1];
    }
    return range;
}
