/* Extremes by key, as the greatest of integers, so that they merge in any order and by atomics. The
 * higher rank wins, and then the higher earliness. Both C and CUDA compile this. */
#ifndef RF_KEYED_EXTREMES_H
#define RF_KEYED_EXTREMES_H

#include "core/loaded.h"
#include "keyed/table.h"

#define RF_SIGN_BIT ((uint64_t)1 << 63)

/* What turns an element's bits into a rank and back, but for the order of negative floats. */
RF_INLINE uint64_t rf_rank_flip(const rf_keyed_job *job) {
    const uint64_t sign = job->x.matrix.type == RF_U64 ? 0 : RF_SIGN_BIT;
    return rf_seeks_maximum(job->reduction) ? sign : ~sign;
}

RF_INLINE uint64_t rf_order_negatives(uint64_t bits) {
    return bits ^ (0 - (bits >> 63)) >> 1;
}

/* For an element as it was loaded. Both zeros have one rank, and NaN has the highest. */
RF_INLINE uint64_t rf_rank_of(const rf_keyed_job *job, double loaded) {
    if (rf_is_long_integer(job->x.matrix.type))
        return rf_bits(loaded) ^ rf_rank_flip(job);
    return rf_is_nan(loaded) ? UINT64_MAX
                             : rf_order_negatives(rf_bits(loaded + 0.0)) ^ rf_rank_flip(job);
}

/* Never 0, which means that there is no element yet. The last bit keeps the sign of a zero. */
RF_INLINE uint64_t rf_earliness_of(int64_t place, double loaded) {
    return ~(uint64_t)place << 1 | rf_bits(loaded) >> 63;
}

RF_INLINE int64_t rf_place_of_earliness(uint64_t earliness) {
    return (int64_t)(~earliness >> 1);
}

RF_INLINE rf_term rf_ranked_element(const rf_keyed_job *job, uint64_t rank, uint64_t earliness) {
    const uint64_t bits = rank ^ rf_rank_flip(job);
    if (rf_is_long_integer(job->x.matrix.type))
        return rf_term_of(rf_from_bits(bits), job->x.matrix.type);
    const rf_term x = {rf_from_bits(rf_order_negatives(bits) | earliness << 63), 0};
    return x;
}

/* `index` is -1, and `x` NaN, if there is nothing to choose. */
RF_INLINE rf_outcome rf_store_choice(const rf_keyed_job *job, int64_t place, rf_term x,
                                     int64_t index) {
    if (job->indices)
        job->indices[place] = index;
    return !job->values || rf_store_term(job->values, job->type, place, x) ? RF_STORED_RESULT
                                                                           : RF_OVERFLOWED;
}

/* Stores a cell's extreme. Of CSR, a zero that is implied may be it. If that is certain, and only
 * its place or sign is not, the result is unsettled: it is then the group's first zero. */
RF_INLINE rf_outcome rf_finish_extreme(const rf_keyed_job *job, const rf_keyed_table *table,
                                       int64_t cell, const rf_keyed_table *census, int64_t group,
                                       int64_t column) {
    const uint64_t *words = (const uint64_t *)table->words + cell;
    const uint64_t rank = words[RF_RANK * table->plane];
    const uint64_t earliness = words[RF_EARLINESS * table->plane];
    const int64_t place = rf_result_place(job, group, column);
    const rf_term none = {rf_nan(), 0}, zero = {0, 0};
    if (census->words && (!earliness || rank <= rf_rank_of(job, 0))) {
        const uint64_t *all = (const uint64_t *)census->words + (group - census->first_group);
        const int64_t first = rf_place_of_earliness(all[RF_EARLINESS * census->plane]);
        if (words[RF_STORED * table->plane] < all[RF_STORED * census->plane]) {
            const bool unsigned_zero = !earliness || rank < rf_rank_of(job, 0);
            const bool implied = rf_stored_entry(&job->x.matrix, job->transposed ? column : first,
                                                 job->transposed ? first : column) < 0;
            return implied ||
                           (!job->indices && (unsigned_zero || rf_is_integer(job->x.matrix.type)))
                       ? rf_store_choice(job, place, zero, first)
                       : RF_UNSETTLED;
        }
    }
    return earliness ? rf_store_choice(job, place, rf_ranked_element(job, rank, earliness),
                                       rf_place_of_earliness(earliness))
                     : rf_store_choice(job, place, none, -1);
}

#endif
