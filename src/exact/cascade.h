/* Cascaded sums (Ogita, Rump and Oishi), which need no scale to be known in advance.
 *
 * A term is added to a high word. TwoSum gives that addition's error, which is added to a low word,
 * and the size of that one's error goes into a radius. So high + low is the exact sum while the
 * terms and the sum span about 100 bits, and it is always within the radius. TwoSum needs only the
 * value that was added to, which an atomic addition returns: many threads may share the words. */
#ifndef RF_EXACT_CASCADE_H
#define RF_EXACT_CASCADE_H

#include "exact/result.h"

/* The words of a sum. RF_NON_FINITE is the IEEE sum of the elements that are NaN or infinite: once
 * that is not zero, the others mean nothing. */
enum { RF_HIGH, RF_LOW, RF_RADIUS, RF_NON_FINITE, RF_CASCADE_WORDS };

/* Where the words are, in memory or in a local array. They start as zeros. Pass it by value, so
 * that its flags are constants. */
typedef struct rf_cell {
    double *words;
    int64_t pitch; /* from one word to the next */
    bool atomic;   /* on a GPU, other threads add to it too */
    bool eager;    /* errors are so common that adding zeros is faster than testing for them */
} rf_cell;

RF_INLINE rf_cell rf_cell_of(double *words, int64_t pitch) {
    const rf_cell cell = {words, pitch, false, false};
    return cell;
}

/* The cell whose first word is this one's `word`. */
RF_INLINE rf_cell rf_cell_from(rf_cell cell, int word) {
    cell.words += word * cell.pitch;
    return cell;
}

RF_INLINE bool rf_in_some_lane(rf_lane_mask mask) {
#ifdef RF_LANES
    return rf_any(mask);
#else
    return mask;
#endif
}

RF_INLINE rf_lane rf_cell_word(rf_cell cell, int word) {
#ifdef RF_LANES
    return rf_load_lane(cell.words, RF_F64, word * cell.pitch);
#else
    return cell.words[word * cell.pitch];
#endif
}

/* Adds to a word, and gives what it held before. */
RF_INLINE rf_lane rf_fetch_add(rf_cell cell, int word, rf_lane amount) {
#ifdef __CUDACC__
    if (cell.atomic)
        return atomicAdd(cell.words + word * cell.pitch, amount);
#endif
    const rf_lane before = rf_cell_word(cell, word);
#ifdef RF_LANES
    rf_store_lane(cell.words, RF_F64, word * cell.pitch, before + amount);
#else
    cell.words[word * cell.pitch] = before + amount;
#endif
    return before;
}

RF_INLINE void rf_add_unless_zero(rf_cell cell, int word, rf_lane amount) {
    if (rf_in_some_lane(amount != 0.0))
        rf_fetch_add(cell, word, amount);
}

/* For a term that is far smaller than the sum. */
RF_INLINE void rf_cascade_add_low(rf_cell sum, rf_lane x) {
    if (sum.eager || rf_in_some_lane(x != 0.0))
        rf_add_unless_zero(sum, RF_RADIUS, rf_abs(rf_two_sum(rf_fetch_add(sum, RF_LOW, x), x).lo));
}

RF_INLINE void rf_cascade_add(rf_cell sum, rf_lane x) {
    rf_cascade_add_low(sum, rf_two_sum(rf_fetch_add(sum, RF_HIGH, x), x).lo);
}

/* The product is `exact` if both factors come from f32. Otherwise its residual is exact, unless
 * that may underflow. */
RF_INLINE void rf_cascade_add_product(rf_cell sum, rf_lane a, rf_lane b, bool exact) {
    const rf_lane product = a * b;
    rf_cascade_add(sum, product);
    if (exact)
        return;
    rf_cascade_add_low(sum, rf_fma(a, b, -product));
    const rf_lane_mask tiny = (rf_abs(product) < RF_SAFE_SIZE) & (a != 0.0) & (b != 0.0);
    rf_add_unless_zero(sum, RF_RADIUS, rf_only_if(tiny, rf_splat(RF_UNDERFLOW)));
}

RF_INLINE void rf_note_non_finite(rf_cell sum, rf_lane x) {
    const rf_lane_mask non_finite = (rf_abs(x) < rf_infinity()) == 0;
    if (rf_in_some_lane(non_finite))
        rf_fetch_add(sum, RF_NON_FINITE, rf_only_if(non_finite, x));
}

/* For any element. One that is not finite leaves an error of NaN, which is not zero. */
RF_INLINE void rf_cascade_add_element(rf_cell sum, rf_lane x) {
    const rf_lane error = rf_two_sum(rf_fetch_add(sum, RF_HIGH, x), x).lo;
    if (!sum.eager && !rf_in_some_lane(error != 0.0))
        return;
    const rf_lane lost = rf_abs(rf_two_sum(rf_fetch_add(sum, RF_LOW, error), error).lo);
    if (rf_in_some_lane(lost != 0.0)) {
        rf_fetch_add(sum, RF_RADIUS, lost);
        rf_note_non_finite(sum, x);
    }
}

/* Adds the first three words of another sum. */
RF_INLINE void rf_cascade_merge(rf_cell into, rf_cell from) {
    rf_cascade_add(into, rf_cell_word(from, RF_HIGH));
    rf_cascade_add_low(into, rf_cell_word(from, RF_LOW));
    rf_add_unless_zero(into, RF_RADIUS, rf_cell_word(from, RF_RADIUS));
}

/* A radius is itself a rounded sum, of non-negative terms. Each addition loses at most u of it, so
 * fewer than 2^52 of them lose less than half. */
#define RF_RADIUS_ROUNDING 2.0

/* A wide ball that holds the sum. An overflow leaves it NaN. */
RF_INLINE rf_ball rf_cascade_ball(rf_cell sum) {
    return rf_ball_normalise(rf_ball_of(rf_cell_word(sum, RF_HIGH), rf_cell_word(sum, RF_LOW),
                                        rf_cell_word(sum, RF_RADIUS) * RF_RADIUS_ROUNDING));
}

/* The rounding test for the sum itself, to any floating type. */
RF_INLINE rf_rounded rf_cascade_round(rf_cell sum, rf_type type) {
    const rf_lane non_finite = rf_cell_word(sum, RF_NON_FINITE);
    rf_rounded result;
    result.settled = rf_abs(rf_cell_word(sum, RF_LOW)) + rf_cell_word(sum, RF_RADIUS) == 0.0;
    if (rf_in_some_lane(result.settled == 0))
        result = rf_ball_round_to(rf_cascade_ball(sum), type);
    else
        result.value = rf_round_lane_to(type, rf_cell_word(sum, RF_HIGH));
    result.value = rf_select(non_finite != 0.0, non_finite, result.value);
    result.settled |= non_finite != 0.0;
    return result;
}

#ifndef RF_LANES
/* Sets *whole to a sum of integers. False if that is not known, or RF_I64 does not hold it. */
RF_INLINE bool rf_cascade_whole(rf_cell sum, int64_t *whole) {
    const rf_ball ball = rf_cascade_ball(sum);
    return ball.radius == 0 && rf_join_whole(ball.hi, ball.lo, whole);
}
#endif

#endif
