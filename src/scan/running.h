/* A running sum that is always exact, for one thread on either device.
 *
 * It is a cascade whose low word spills its errors into a superaccumulator. The radius bounds what
 * has been spilt, so nearly every prefix is settled by the two words. One that is not is rounded
 * exactly, and the words are then drawn afresh from the whole sum, so that the interval does not
 * stay wide. */
#ifndef RF_SCAN_RUNNING_H
#define RF_SCAN_RUNNING_H

#include "exact/cascade.h"
#include "scan/job.h"

typedef struct rf_running_sum {
    double words[RF_CASCADE_WORDS];
    rf_superacc *spilt; /* the sum is that and the two words; it is zero while the radius is */
    rf_scratch *scratch;
    int64_t spills, fallbacks;
} rf_running_sum;

RF_INLINE void rf_spill(rf_running_sum *sum, double x) {
    rf_fixed_add(&sum->spilt->sum[0], x);
    if (++sum->spills % RF_CARRY_INTERVAL == 0)
        rf_fixed_carry(&sum->spilt->sum[0]);
}

/* Starts again from zero. */
RF_INLINE void rf_running_clear(rf_running_sum *sum) {
    if (sum->words[RF_RADIUS] != 0)
        rf_superacc_clear(sum->spilt, RF_FORMULA_SUM);
    for (int word = 0; word < RF_CASCADE_WORDS; word++)
        sum->words[word] = 0;
}

RF_INLINE void rf_running_add(rf_running_sum *sum, double x) {
    double *words = sum->words;
    const rf_ball high = rf_two_sum(words[RF_HIGH], x), low = rf_two_sum(words[RF_LOW], high.lo);
    if (rf_is_finite(low.lo)) {
        words[RF_HIGH] = high.hi;
        words[RF_LOW] = low.hi;
        words[RF_RADIUS] += fabs(low.lo);
        if (low.lo != 0)
            rf_spill(sum, low.lo);
    } else if (rf_is_finite(x)) { /* an overflow */
        words[RF_RADIUS] = rf_infinity();
        rf_spill(sum, x);
    } else {
        words[RF_NON_FINITE] += x;
    }
}

RF_INLINE void rf_running_add_term(rf_running_sum *sum, rf_term x) {
    rf_running_add(sum, x.value);
    if (x.rest != 0)
        rf_running_add(sum, x.rest);
}

/* Leaves the whole sum in the superaccumulator, fit to be merged with others. */
RF_INLINE void rf_running_flush(rf_running_sum *sum) {
    rf_spill(sum, sum->words[RF_HIGH]);
    rf_spill(sum, sum->words[RF_LOW]);
    rf_superacc_add(sum->spilt, RF_FORMULA_SUM, sum->words[RF_NON_FINITE]);
    rf_fixed_carry(&sum->spilt->sum[0]);
}

/* Takes up the sum that the superaccumulator holds. A radius of 0 means an exact zero: sums of
 * doubles are multiples of the least one, so nothing else rounds to it. */
RF_INLINE void rf_running_resume(rf_running_sum *sum) {
    const uint32_t seen = sum->spilt->seen;
    sum->words[RF_NON_FINITE] = seen ? rf_non_finite_result(RF_FORMULA_SUM, seen) : 0;
    sum->spilt->seen = 0;
    for (int word = RF_HIGH; word <= RF_RADIUS; word++) {
        const double rest =
            rf_superacc_round(sum->spilt, RF_FORMULA_SUM, RF_F64, 0, 0, sum->scratch);
        sum->words[word] = word == RF_RADIUS ? fabs(rest) : rf_is_finite(rest) ? rest : 0;
        if (word != RF_RADIUS)
            rf_spill(sum, -sum->words[word]);
    }
}

/* Stores the sum so far. False if RF_I64 does not hold it. */
RF_INLINE bool rf_running_store(rf_running_sum *sum, rf_type type, void *out, int64_t place) {
    const rf_cell cell = rf_cell_of(sum->words, 1);
    if (type != RF_I64) {
        const rf_rounded result = rf_cascade_round(cell, type);
        rf_store_result(out, type, place, result.value);
        if (result.settled)
            return true;
    } else if (sum->words[RF_RADIUS] == 0) {
        return rf_cascade_whole(cell, (int64_t *)out + place);
    }
    sum->fallbacks++;
    rf_running_flush(sum);
    const bool fits =
        rf_superacc_store(sum->spilt, RF_FORMULA_SUM, type, 0, 0, sum->scratch, out, place);
    rf_running_resume(sum);
    return fits;
}

/* Adds an element and stores its result, in the order that the job asks for. */
RF_INLINE bool rf_running_step(rf_running_sum *sum, const rf_scan_job *job, rf_term x,
                               int64_t place) {
    if (!job->exclusive)
        rf_running_add_term(sum, x);
    const bool fits = rf_running_store(sum, job->type, job->out, place);
    if (job->exclusive)
        rf_running_add_term(sum, x);
    return fits;
}

#endif
