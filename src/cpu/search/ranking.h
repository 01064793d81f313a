/* The k nearest of a query in each lane, by insertion, for engines that write a job's neighbours.
 *
 * A key is a value, with its sign changed if higher is nearer. A vacant place has the key NaN and
 * the index -1. */
#ifndef RF_CPU_SEARCH_RANKING_H
#define RF_CPU_SEARCH_RANKING_H

#include "cpu/search/kernels.h"

/* Turns values into keys, and back. */
RF_INLINE rf_lane rf_flipped(const rf_cpu_plan *plan, rf_lane x) {
    return x * (plan->traits.lower_is_nearer ? 1.0 : -1.0);
}

RF_INLINE void rf_vacate_ranks(rf_lane *keys, rf_lane *indices, int64_t k) {
    for (int64_t place = 0; place < k; place++) {
        keys[place] = rf_splat(rf_nan());
        indices[place] = rf_splat(-1);
    }
}

/* Inserts the `wanted` lanes among the first `places`. Of equal keys, the earlier stays ahead. */
RF_INLINE void rf_insert_ranks(rf_lane *keys, rf_lane *indices, int64_t places, rf_lane key,
                               rf_lane index, rf_lane_mask wanted) {
    rf_lane carried = key;
    for (int64_t place = 0; place < places; place++) {
        const rf_lane old = keys[place], old_index = indices[place];
        const rf_lane_mask moves = wanted & ~(key >= old);
        keys[place] = rf_select(moves, carried, old);
        indices[place] = rf_select(moves, index, old_index);
        carried = rf_select(moves, old, carried);
        index = rf_select(moves, old_index, index);
    }
}

/* For at most RF_LANES rows. k is the job's stride. */
RF_INLINE void rf_write_ranks(const rf_cpu_plan *plan, rf_range rows, const rf_lane *keys,
                              const rf_lane *indices, int64_t k) {
    const rf_pairs_job *job = plan->sink->job;
    const int64_t start = (rows.first - job->first_row) * k, height = rf_length(rows);
    const rf_type type = job->type;
    int64_t *found = job->indices + start;
    void *values = job->values;
    for (int64_t place = 0; place < k; place++) {
        const rf_lane value = rf_flipped(plan, keys[place]);
        for (int64_t lane = 0; lane < height; lane++) {
            found[lane * k + place] = (int64_t)indices[place][lane];
            rf_store(values, type, start + lane * k + place, value[lane]);
        }
    }
}

#endif
