/* A typical point among the rows of b, from a sample: in each column, the median of the medians of
 * three, and so on. Unlike a mean, it ignores outliers. Speed depends on it, results never do. */
#include "cpu/search/pick.h"

enum { LEVELS = 4, SAMPLES = 81 /* 3^LEVELS */ };

typedef struct sample {
    const rf_matrix *x;
    double means[SAMPLES], weights[SAMPLES];
} sample;

static int64_t sampled_row(const rf_matrix *x, int64_t s) {
    return (int64_t)(((double)s + 0.5) / SAMPLES * (double)x->rows);
}

RF_INLINE rf_lane median_of_three(rf_lane a, rf_lane b, rf_lane c) {
    return rf_larger(rf_smaller(a, b), rf_smaller(rf_larger(a, b), c));
}

/* Counts in base 3: whenever a level holds three spans, their median moves up to the next. */
static void find_medians(const sample *rows, int64_t col, int64_t count, rf_lane *medians) {
    rf_lane waiting[LEVELS][2][RF_SPAN_LANES];
    const int64_t lanes = rf_lanes_for(count);
    for (int64_t s = 0; s < SAMPLES; s++) {
        rf_fetch(rows->x, sampled_row(rows->x, s), col, count, medians);
        rf_shift_span(medians, count, rows->means[s]);
        for (int64_t v = 0; v < lanes; v++) {
            const rf_lane weighted = medians[v] * rows->weights[s];
            medians[v] = rf_only_if(rf_abs(weighted) < rf_infinity(), weighted);
        }
        int64_t level = 0, digits = s;
        for (; digits % 3 == 2; level++, digits /= 3)
            for (int64_t v = 0; v < lanes; v++)
                medians[v] =
                    median_of_three(waiting[level][0][v], waiting[level][1][v], medians[v]);
        if (level < LEVELS)
            memcpy(waiting[level][digits % 3], medians, (size_t)lanes * sizeof *medians);
    }
}

/* Whether to stop before the sample's columns from `col` on. */
static bool is_interrupted(rf_context *context, int64_t col) {
    return rf_interrupted_between(context, col * SAMPLES, (col + RF_SPAN) * SAMPLES);
}

/* NULL if it would take much of the memory limit, or was interrupted. */
static double *find_centre(rf_context *context, const sample *rows) {
    const int64_t cols = rows->x->cols, length = rf_round_up(cols, RF_WIDEST_LANES);
    if (length > rf_budget_room(&context->host_memory, RF_TOO_LARGE) / 8 / (int64_t)sizeof(double))
        return NULL;
    double *centre = rf_allocate(context, length, sizeof(double), "the rows' centre");
    for (int64_t col = 0; centre && col < cols; col += RF_SPAN) {
        if (is_interrupted(context, col)) {
            rf_release(context, centre);
            return NULL;
        }
        find_medians(rows, col, rf_min(RF_SPAN, cols - col), (rf_lane *)(centre + col));
    }
    return centre;
}

static sample unweighted(const rf_matrix *x) {
    sample rows = {.x = x};
    for (int64_t s = 0; s < SAMPLES; s++)
        rows.weights[s] = 1;
    return rows;
}

/* ---- For the tiles ---- */

/* Zeroes the origin in the columns where the sample is not close around it, and tells whether any
 * is left. Within a factor of 2, subtracting is exact; the sample must be well within that. */
static bool keep_far_columns(const rf_matrix *x, int64_t col, int64_t count, rf_lane *origin) {
    enum { OUTLIERS = 2 };
    rf_lane span[RF_SPAN_LANES];
    rf_lane_mask strays[RF_SPAN_LANES] = {{0}}, far = {0};
    const int64_t lanes = rf_lanes_for(count);
    for (int64_t s = 0; s < SAMPLES; s++) {
        rf_fetch(x, sampled_row(x, s), col, count, span);
        for (int64_t v = 0; v < lanes; v++)
            strays[v] -= rf_abs(span[v] - origin[v]) > rf_abs(origin[v]) / 4;
    }
    for (int64_t v = 0; v < lanes; v++) {
        origin[v] = rf_only_if(strays[v] <= OUTLIERS, origin[v]);
        far |= origin[v] != 0.0;
    }
    return rf_any(far);
}

/* |a|^2 + |b|^2 - 2 a.b cancels far from the origin, so distances are taken around another. */
bool rf_find_origin(rf_cpu_plan *plan) {
    if (!rf_squares_differences(plan->metric))
        return true;
    const sample rows = unweighted(&plan->b);
    double *origin = find_centre(plan->context, &rows);
    bool far = false;
    for (int64_t col = 0; origin && col < plan->b.cols && !is_interrupted(plan->context, col);
         col += RF_SPAN)
        far |= keep_far_columns(&plan->b, col, rf_min(RF_SPAN, plan->b.cols - col),
                                (rf_lane *)(origin + col));
    if (far)
        plan->centring.origin = origin;
    else
        rf_release(plan->context, origin);
    return true;
}

/* ---- For the filter ---- */

typedef struct measures {
    double total, squares, peak;
} measures;

/* Of a sampled row, less `mean`, and less a centre unless that is NULL. */
static measures measure(const rf_matrix *x, int64_t s, double mean, const double *centre) {
    rf_lane span[RF_SPAN_LANES], total = rf_splat(0), squares = rf_splat(0), peak = rf_splat(0);
    for (int64_t col = 0; col < x->cols; col += RF_SPAN) {
        const int64_t count = rf_min(RF_SPAN, x->cols - col);
        rf_fetch(x, sampled_row(x, s), col, count, span);
        rf_shift_span(span, count, mean);
        for (int64_t v = 0; v < rf_lanes_for(count); v++) {
            const rf_lane z = centre ? span[v] - ((const rf_lane *)(centre + col))[v] : span[v];
            total += z;
            squares += z * z;
            peak = rf_larger(rf_abs(z), peak);
        }
    }
    return (measures){rf_lane_total(total)[0], rf_lane_total(squares)[0],
                      rf_lane_greatest(peak)[0]};
}

/* The geometric mean of the sample's distances from the centre, roughly. */
static double typical_size(rf_context *context, const rf_matrix *x, const double *centre) {
    int exponents = 0, count = 0;
    for (int64_t s = 0; s < SAMPLES && !rf_interrupted_between(context, 0, x->cols); s += 3) {
        const double peak = measure(x, s, 0, centre).peak;
        if (peak > 0 && rf_is_finite(peak)) {
            exponents += ilogb(peak);
            count++;
        }
    }
    return count ? rf_power_of_two(exponents / count) : 1;
}

bool rf_find_frame(rf_cpu_plan *plan) {
    const rf_matrix *b = &plan->b;
    if (b->cols > RF_FILTER_MAX_COLS)
        return false;
    sample rows = unweighted(b);
    for (int64_t s = 0; rf_normalises(plan->metric) && s < SAMPLES &&
                        !rf_interrupted_between(plan->context, 0, b->cols);
         s++) {
        if (plan->traits.less_means)
            rows.means[s] = measure(b, s, 0, NULL).total / (double)b->cols;
        rows.weights[s] = 1 / sqrt(measure(b, s, rows.means[s], NULL).squares);
    }
    double *centre = plan->centring.centre = find_centre(plan->context, &rows);
    if (!centre)
        return false;

    const double unit = rf_filter_unit(plan->metric, typical_size(plan->context, b, centre));
    double squares = 0;
    for (int64_t k = 0; k < b->cols; k++) {
        centre[k] *= unit;
        squares += centre[k] * centre[k];
    }
    plan->centring.frame = rf_filter_frame_of(plan->metric, b->cols, unit, squares);
    return rf_rounding_engine(plan) != &rf_tiles_engine || rf_find_origin(plan);
}
