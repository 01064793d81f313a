/* A transposing horizontal reduction: from RF_LANES states, each spread over its lanes, to one
 * state with run k in lane k. The error bounds are then computed for all runs at once. */
#ifndef RF_CPU_REDUCE_GATHER_H
#define RF_CPU_REDUCE_GATHER_H

#include "cpu/reduce/strips.h"

RF_INLINE bool rf_is_gathered(rf_recipe recipe, int field) {
    return rf_uses(recipe, field) && (field < RF_ANCHOR || field >= RF_LEAST);
}

RF_INLINE rf_lane rf_combine(rf_type type, int field, rf_lane a, rf_lane b) {
    return field == RF_LEAST   ? rf_smaller_as(type, a, b)
           : field == RF_LOOSE ? rf_or(a, b)
                               : rf_add_as(type, a, b);
}

/* Halves the lanes of a and of b by combining neighbours, and puts those of a first. */
RF_INLINE rf_lane rf_halve(rf_type type, int field, rf_lane a, rf_lane b) {
    return rf_combine(type, field, rf_unzip(type, a, b, 0), rf_unzip(type, a, b, 1));
}

/* Each vector holds one field of two runs, a half each. The f32 mass and least stay floats. */
typedef struct rf_couples {
    rf_lane field[RF_FIELDS][RF_LANES / 2];
} rf_couples;

RF_INLINE void rf_couple(rf_recipe recipe, const rf_partial *pair, rf_couples *into, int k) {
    RF_UNROLL
    for (int field = 0; field < RF_FIELDS; field++)
        if (rf_is_gathered(recipe, field))
            into->field[field][k] =
                rf_halve(RF_F64, field, pair[0].field[field], pair[1].field[field]);
    if (rf_measures_floats(recipe)) {
        into->field[RF_MASS][k] = rf_join(pair[0].mass, pair[1].mass);
        into->field[RF_LEAST][k] = rf_join(pair[0].least, pair[1].least);
    }
}

RF_INLINE rf_lane rf_gather_field(rf_type type, int field, const rf_couples *runs) {
    rf_lane left[RF_LANES / 2];
    RF_UNROLL
    for (int k = 0; k < RF_LANES / 2; k++)
        left[k] = runs->field[field][k];
    RF_UNROLL
    for (int count = RF_LANES / 4; count > 0; count /= 2) {
        RF_UNROLL
        for (int64_t k = 0; k < count; k++)
            left[k] = rf_halve(type, field, left[2 * k], left[2 * k + 1]);
    }
    return type == RF_F64 ? left[0] : rf_halve(type, field, left[0], left[0]);
}

/* The most additions that rf_couple() and rf_gather() put a term through: log2 of 8 lanes. */
enum { RF_GATHER_DEPTH = 3 };

RF_INLINE void rf_gather(rf_recipe recipe, const rf_couples *runs, rf_partial *all) {
    RF_UNROLL
    for (int field = 0; field < RF_FIELDS; field++)
        if (rf_is_gathered(recipe, field))
            all->field[field] = rf_gather_field(RF_F64, field, runs);
    if (rf_measures_floats(recipe)) {
        all->mass = rf_half_of((rf_floats)rf_gather_field(RF_F32, RF_MASS, runs), 0);
        all->least = rf_half_of((rf_floats)rf_gather_field(RF_F32, RF_LEAST, runs), 0);
    }
}

/* An empty state for run r, whose anchors are in lane r of `all`. */
RF_INLINE rf_partial rf_start_run(rf_recipe recipe, const rf_partial *all, int r) {
    rf_lane anchors[3];
    RF_UNROLL
    for (int sum = 0; sum < rf_sum_count(recipe); sum++)
        anchors[sum] = rf_spread(RF_F64, all->field[RF_ANCHOR + sum], r);
    return rf_start_on(recipe, anchors);
}

RF_INLINE void rf_sum_strips(rf_recipe recipe, rf_partial *pair, rf_strips in) {
    rf_add_strips(recipe, pair, in);
    rf_remove_anchors(recipe, &pair[0]);
    rf_remove_anchors(recipe, &pair[1]);
}

#endif
