/* Sums and extremes of integers at their own width: when that pays, and the states that it gives.
 * Integers of up to 32 bits then go on as doubles would, and longer ones as integers.c has it. */
#include "cpu/reduce/fields.h"

#include "exact/integer.h"

enum {
    LEAST_RUN = 32,      /* elements along a segment: reducing a vector's fields costs as many */
    LEAST_LONG_RUN = 8,  /* of 64-bit integers, which would otherwise be read one by one */
    LEAST_ROWS = 4,      /* of segments side by side */
    LEAST_ELEMENTS = 512 /* of those, if they fill no vector */
};

bool rf_suits_fields(const rf_fold *fold) {
    const rf_matrix *x = fold->x;
    const int64_t size = rf_type_size(x->type), count = fold->segments.count;
    if (fold->operands > 1 || !rf_is_integer(x->type) ||
        (!fold->extreme && fold->formula > RF_FORMULA_MEAN))
        return false;
    if (fold->layout == RF_ACROSS) {
        const int64_t width = rf_min(rf_neighbours_from(fold, 0), count),
                      rows = rf_run_from(fold, 0);
        const bool tall = x->col_stride == width && rows * width >= LEAST_ELEMENTS;
        return x->row_stride == 1 && rows >= LEAST_ROWS &&
               (width * size >= RF_VECTOR_BYTES || tall);
    }
    const int64_t total = rf_first_position(fold, count) - rf_first_position(fold, 0);
    const int64_t least =
        rf_max(rf_folds_integers(fold) ? LEAST_LONG_RUN : LEAST_RUN, RF_VECTOR_BYTES / size);
    if (total / count < least)
        return false;
    const rf_stretch run = rf_stretch_at(fold, 0, 0, total);
    return run.step == 1 && run.count >= least;
}

static void make_integer_states(const rf_slice *slice, rf_partials from) {
    const rf_fold *fold = slice->batch->fold;
    rf_integer_state *states = rf_states_of(fold, slice->worker);
    for (int64_t lane = 0; lane < slice->batch->end; lane++) {
        const int64_t first = from.first[lane], second = from.second[lane];
        states[lane] = (rf_integer_state){0};
        if (!fold->extreme)
            rf_add_to_words(states[lane].sums.sum, (rf_uint128)first + ((rf_uint128)second << 32));
        else if (second >= 0)
            rf_offer_rank(&states[lane], (uint64_t)first ^ (uint64_t)INT64_MIN, ~(uint64_t)second);
    }
}

/* For whole numbers below 2^51 in size, which not every instruction set can convert. */
RF_INLINE rf_lane to_doubles(rf_lane_mask x) {
    const rf_lane anchor = rf_splat(0x1.8p52);
    return (rf_lane)(x + (rf_lane_mask)anchor) - anchor;
}

static void make_states(const rf_slice *slice, rf_partials from) {
    const rf_fold *fold = slice->batch->fold;
    const bool is_signed = rf_type_kind(fold->x->type) == RF_SIGNED;
    const int64_t downward = fold->maximum ? 0 : -1,
                  bias = is_signed ? 0 : (int64_t)1 << (8 * rf_type_size(fold->x->type) - 1);
    rf_fold_state *state = slice->worker->states;
    for (int64_t lane = 0; lane < slice->batch->end; lane += RF_LANES, state++) {
        const rf_lane_mask first = (rf_lane_mask)rf_load_vector(from.first + lane);
        if (fold->extreme) {
            state->where = (rf_lane_mask)rf_load_vector(from.second + lane);
            state->best = rf_select(state->where < 0, rf_splat(rf_nan()),
                                    to_doubles((first ^ downward) + bias));
        } else {
            state->sum[0] =
                rf_two_sum(to_doubles(first >> 32) * 0x1p32, to_doubles(first & UINT32_MAX));
            state->saw_nan = (rf_lane_mask){0};
            state->skipped = rf_splat(0);
        }
    }
}

/* The partials borrow whichever of the worker's arrays the states do not go to. */
void rf_gather_fields(const rf_slice *slice) {
    const rf_fold *fold = slice->batch->fold;
    const int64_t lanes = rf_vectors_in(slice->batch->end) * RF_LANES;
    int64_t *memory = rf_folds_integers(fold) ? (int64_t *)slice->worker->states
                                              : (int64_t *)slice->worker->running;
    const rf_partials partials = {memory, memory + lanes};
    const int64_t lowest = !fold->extreme ? 0 : INT64_MIN >> (64 - 8 * rf_type_size(fold->x->type));
    for (int64_t lane = 0; lane < lanes; lane++)
        partials.first[lane] = lowest;
    memset(partials.second, fold->extreme ? 0xff : 0, (size_t)lanes * sizeof *memory);
    if (fold->layout == RF_ACROSS)
        rf_add_fields_across(slice, partials);
    else
        rf_add_fields_along(slice, partials);
    if (rf_folds_integers(fold))
        make_integer_states(slice, partials);
    else
        make_states(slice, partials);
}
