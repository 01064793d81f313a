#include "cpu/search/pick.h"

enum { STEP_VECTORS = RF_PICK_STEP / RF_FLOAT_LANES };

typedef enum pass {
    BEST,    /* the columns with the best bounds. Any of the others may follow */
    REST,    /* columns in rising order, so that a row can refuse ties */
    MIRRORED /* pairs that their columns want. Their rows get them too */
} pass;

typedef struct workspace {
    rf_picker *picker;
    rf_pair_block block;
    int64_t vectors; /* in a row of bounds */
    pass pass;
    double thresholds[RF_MOST_PICKED_ROWS];
    rf_pair *batch;
    double *values;
    int64_t count, capacity;
} workspace;

/* ---- Refining ---- */

/* For a sink whose thresholds never change. */
static void offer_matches(const workspace *work) {
    const rf_cpu_plan *plan = work->picker->plan;
    rf_match found[RF_BATCH];
    for (int64_t first = 0; first < work->count; first += RF_BATCH) {
        int64_t count = 0;
        for (int64_t p = first; p < rf_min(first + RF_BATCH, work->count); p++) {
            const rf_pair pair = work->batch[p];
            found[count] = (rf_match){pair.i, pair.j, work->values[p]};
            count += rf_passes(plan->metric, work->values[p],
                               work->thresholds[pair.i - work->block.rows.first]);
        }
        plan->sink->offer_all(plan->sink, work->picker->task->worker, found, count);
        work->picker->matched += count;
    }
}

static void refine_batch(workspace *work) {
    rf_picker *picker = work->picker;
    const rf_cpu_plan *plan = picker->plan;
    rf_cpu_sink *sink = plan->sink;
    const int worker = picker->task->worker;
    double *values = work->values;
    if (rf_refining_interrupted(plan, picker->refined, work->count))
        work->count = 0;
    if (picker->large.capacity)
        rf_refine_gathered(plan, work->batch, work->count, values, picker->large.scratch);
    else
        rf_refine_pairs(plan, work->batch, work->count, values);
    if (sink->offer_all)
        offer_matches(work);
    for (int64_t p = 0; !sink->offer_all && p < work->count; p++) {
        const int64_t i = work->batch[p].i, j = work->batch[p].j;
        double *threshold = &work->thresholds[i - work->block.rows.first];
        if (work->pass == MIRRORED)
            picker->column_min_scores[j - picker->task->block.cols.first] =
                picker->min_score(plan, sink->offer(sink, worker, j, i, values[p], i + 1));
        if (rf_passes(plan->metric, values[p], *threshold))
            *threshold = sink->offer(sink, worker, i, j, values[p],
                                     work->pass == REST ? j + 1 : work->block.cols.first);
    }
    picker->refined += work->count;
    work->count = 0;
}

/* Gives whether that filled the batch, which has then been refined. */
RF_INLINE bool add_to_batch(workspace *work, int64_t r, int64_t column) {
    const rf_pair pair = {work->block.rows.first + r, work->block.cols.first + column};
    const rf_cpu_plan *plan = work->picker->plan;
    rf_fetch_ahead(&plan->b, pair.j, 0, 1);
    work->batch[work->count++] = pair;
    if (work->count < work->capacity)
        return false;
    refine_batch(work);
    return true;
}

RF_INLINE float min_score_of(const workspace *work, int64_t r) {
    rf_picker *picker = work->picker;
    if (work->thresholds[r] != picker->last_threshold) {
        picker->last_threshold = work->thresholds[r];
        picker->last_min_score = picker->min_score(picker->plan, picker->last_threshold);
    }
    return picker->last_min_score;
}

/* ---- Finding about the k-th best bound ---- */

#define EACH_VECTOR RF_UNROLL for (int v = 0; v < STEP_VECTORS; v++)

RF_INLINE uint64_t lanes_reaching(const rf_floats *step, float least) {
    uint64_t lanes = 0;
    EACH_VECTOR lanes |= (uint64_t)rf_float_mask_bits(step[v] >= least) << v * RF_FLOAT_LANES;
    return lanes;
}

RF_INLINE int64_t count_reaching(const rf_floats *values, int64_t vectors, float least) {
    int64_t count = 0;
    for (const rf_floats *step = values; step < values + vectors; step += STEP_VECTORS)
        count += __builtin_popcountll(lanes_reaching(step, least));
    return count;
}

/* The greatest of the values times `sign`, in each place of a step. */
RF_INLINE void find_maxima(const rf_floats *values, int64_t vectors, float sign,
                           rf_floats *maxima) {
    EACH_VECTOR maxima[v] = rf_splat_floats(-FLT_MAX);
    for (const rf_floats *step = values; step < values + vectors; step += STEP_VECTORS)
        EACH_VECTOR maxima[v] = rf_larger_floats(step[v] * sign, maxima[v]);
}

RF_INLINE float greatest(const rf_floats *maxima) {
    rf_floats best = maxima[0];
    EACH_VECTOR best = rf_larger_floats(maxima[v], best);
    RF_UNROLL
    for (int distance = 1; distance < RF_FLOAT_LANES; distance *= 2)
        best = rf_larger_floats((rf_floats)rf_exchange(RF_F32, (rf_lane)best, distance), best);
    return best[0];
}

/* Halves the number of floats between two, which finds a value among outliers too. */
RF_INLINE float middle_by_bits(float low, float high) {
    if (low < 0 && high > 0)
        return 0;
    const float size = rf_from_bits32((rf_bits32(fabsf(low)) + rf_bits32(fabsf(high))) / 2);
    return low < 0 ? -size : size;
}

/* A bound from `low` on that k of the values reach, and few more unless they are equal. */
RF_INLINE float bisect(const rf_floats *values, int64_t vectors, int64_t k, float low, float high) {
    enum { EVEN_STEPS = 8, MOST_STEPS = 40 };
    rf_floats negated[STEP_VECTORS];
    find_maxima(values, vectors, -1, negated);
    const float least = -greatest(negated);
    low = least > low ? least : low;
    for (int step = 0; step < MOST_STEPS && low < high; step++) {
        const float middle = step < EVEN_STEPS ? low / 2 + high / 2 : middle_by_bits(low, high);
        const int64_t count = count_reaching(values, vectors, middle);
        low = count >= k ? middle : low;
        high = count >= k ? high : middle;
        if ((uint64_t)(count - k) <= (uint64_t)k / 8)
            break;
    }
    return low;
}

/* The bound from which a row's pairs go first: `needed` if few reach that, and NaN if none does.
 * For a small k, the k-th best of the maxima is close enough to the k-th best of all. */
static float find_pivot(const workspace *work, const rf_floats *uppers, float needed) {
    enum { LONG_ROW = 128 }; /* refining a few more of those costs more than bisecting */
    const int64_t k = work->picker->plan->sink->keeps;
    if (k == 0 || k >= rf_length(work->block.cols))
        return needed;
    rf_floats maxima[STEP_VECTORS];
    find_maxima(uppers, work->vectors, 1, maxima);
    const float best = greatest(maxima);
    if (best < needed)
        return (float)rf_nan();
    if (k == 1)
        return best - work->picker->margin > needed ? best - work->picker->margin : needed;
    if (k <= RF_PICK_STEP / 2)
        return count_reaching(maxima, STEP_VECTORS, needed) <= k
                   ? needed
                   : bisect(maxima, STEP_VECTORS, k, needed, best);
    return count_reaching(uppers, work->vectors, needed) <=
                   k + (work->picker->plan->b.cols < LONG_ROW ? k / 2 : k / 8)
               ? needed
               : bisect(uppers, work->vectors, k, needed, best);
}

/* ---- Passes over a row ---- */

/* The columns that reach a bound, found without a branch that depends on where they are. */
typedef struct hits {
    struct {
        uint64_t lanes;
        int64_t first;
    } steps[RF_WIDEST_PICK / RF_PICK_STEP + 1];
    int64_t next, count;
} hits;

RF_INLINE void find_hits(const workspace *work, const rf_floats *uppers, float least, hits *found) {
    int64_t count = 0;
    for (int64_t v = 0; v < work->vectors; v += STEP_VECTORS) {
        const uint64_t lanes = found->steps[count].lanes = lanes_reaching(uppers + v, least);
        found->steps[count].first = v * RF_FLOAT_LANES;
        count += lanes != 0;
    }
    found->next = 0;
    found->count = count;
}

RF_INLINE int64_t next_hit(hits *found) {
    const uint64_t lanes = found->steps[found->next].lanes;
    const int64_t column = found->steps[found->next].first + __builtin_ctzll(lanes);
    found->steps[found->next].lanes = lanes & (lanes - 1);
    found->next += (lanes & (lanes - 1)) == 0;
    return column;
}

/* Takes pairs out of the row. Gives a bound that those which are left do not exceed. */
RF_INLINE float take_best(workspace *work, int64_t r, rf_floats *uppers, float pivot) {
    int64_t allowed = 2 * work->picker->plan->sink->keeps + RF_LANES; /* in case many are equal */
    hits found;
    for (find_hits(work, uppers, pivot, &found); found.next < found.count;) {
        const int64_t column = next_hit(&found);
        if (allowed-- == 0)
            return (float)rf_infinity();
        ((float *)uppers)[column] = (float)rf_nan();
        add_to_batch(work, r, column);
    }
    return pivot;
}

/* A large batch is cut short if one row adds much to it, since that may raise its threshold. */
static void take_rest(workspace *work, int64_t r, const rf_floats *uppers, float needed) {
    const int64_t k = work->picker->plan->sink->keeps, most = k ? 2 * k + RF_BATCH : INT64_MAX;
    int64_t added = 0;
    hits found;
    for (find_hits(work, uppers, needed, &found); found.next < found.count;) {
        const int64_t column = next_hit(&found);
        if (!(((const float *)uppers)[column] >= needed) ||
            (!add_to_batch(work, r, column) && ++added < most))
            continue;
        if (work->count)
            refine_batch(work);
        needed = min_score_of(work, r);
        added = 0;
    }
}

static void take_mirrored(workspace *work, int64_t r, rf_floats *uppers) {
    const rf_picker *picker = work->picker;
    const rf_floats *needed =
        (const rf_floats *)(picker->column_min_scores + work->block.cols.first -
                            picker->task->block.cols.first);
    for (int64_t v = 0; v * RF_FLOAT_LANES < rf_length(work->block.cols); v++)
        for (unsigned lanes = rf_float_mask_bits(uppers[v] >= needed[v]); lanes;
             lanes &= lanes - 1) {
            const int64_t column = v * RF_FLOAT_LANES + __builtin_ctz(lanes);
            ((float *)uppers)[column] = (float)rf_nan();
            add_to_batch(work, r, column);
        }
}

/* A bound with all its bits set is a NaN. These loops have no branch, and become vectors. */
RF_INLINE void drop_if(float *upper, bool dropped) {
    *upper = rf_from_bits32(rf_bits32(*upper) | -(uint32_t)dropped);
}

RF_INLINE void mask_by_keys(rf_key_pair keys, bool equal, int64_t i, rf_range cols,
                            float *restrict uppers) {
    if (!keys.a)
        return;
    const int64_t key = keys.a[i], *others = keys.b + cols.first;
    for (int64_t column = 0; column < rf_length(cols); column++)
        drop_if(uppers + column, (others[column] == key) != equal);
}

static void mask_by_allow(const uint8_t *allow, rf_range cols, float *restrict uppers) {
    for (int64_t column = 0; column < rf_length(cols); column++)
        drop_if(uppers + column, !allow[cols.first + column]);
}

/* Leaves only the bounds of pairs that row i has, or that their columns have but for `allow`. */
static void mask_row(const workspace *work, int64_t i, float *uppers) {
    const rf_cpu_plan *plan = work->picker->plan;
    const rf_range cols = work->block.cols;
    const rf_floats none = rf_splat_floats((float)rf_nan());
    const int64_t count = rf_length(cols), first = rf_first_column(plan, i, cols);
    if (plan->selection) {
        mask_by_keys(plan->selection->within, true, i, cols, uppers);
        mask_by_keys(plan->selection->across, false, i, cols, uppers);
    }
    for (int64_t column = 0; column < first; column++)
        uppers[column] = none[0];
    if (plan->sink->keeps && plan->sink->job->self && i >= cols.first && i < cols.end)
        uppers[i - cols.first] = none[0];
    for (int64_t v = count / RF_FLOAT_LANES; v < work->vectors; v++) {
        rf_floats *vector = (rf_floats *)uppers + v;
        *vector = (rf_floats)rf_blend(rf_leading_as(RF_F32, count - v * RF_FLOAT_LANES),
                                      (rf_lane)*vector, (rf_lane)none);
    }
}

void rf_pick(rf_picker *picker, rf_pair_block block, float *bounds) {
    const rf_cpu_plan *plan = picker->plan;
    const int64_t height = rf_length(block.rows);
    const int64_t vectors = rf_pick_stride(rf_length(block.cols)) / RF_FLOAT_LANES;
    const uint8_t *allow = plan->selection ? plan->selection->allow : NULL;
    rf_floats *uppers = (rf_floats *)bounds;
    float left[RF_MOST_PICKED_ROWS];
    rf_pair pairs[RF_BATCH];
    double values[RF_BATCH];
    const bool large = picker->large.capacity > 0;
    workspace work;
    work.batch = large ? picker->large.pairs : pairs;
    work.values = large ? picker->large.values : values;
    work.capacity = large ? picker->large.capacity : RF_BATCH;
    work.picker = picker;
    work.block = block;
    work.vectors = vectors;
    work.count = 0;
    for (int64_t r = 0; r < height; r++) {
        mask_row(&work, block.rows.first + r, (float *)(uppers + r * vectors));
        work.thresholds[r] =
            plan->sink->threshold(plan->sink, block.rows.first + r, block.cols.first);
    }
    if (plan->mirrored) {
        work.pass = MIRRORED;
        for (int64_t r = 0; r < height; r++)
            if (!allow || allow[block.rows.first + r])
                take_mirrored(&work, r, uppers + r * vectors);
        refine_batch(&work);
    }
    for (int64_t r = 0; allow && r < height; r++)
        mask_by_allow(allow, block.cols, (float *)(uppers + r * vectors));

    work.pass = BEST;
    for (int64_t r = 0; r < height; r++) {
        const float needed = min_score_of(&work, r);
        const float pivot = find_pivot(&work, uppers + r * vectors, needed);
        left[r] = pivot > needed    ? take_best(&work, r, uppers + r * vectors, pivot)
                  : pivot <= needed ? (float)rf_infinity()
                                    : pivot;
    }
    refine_batch(&work);

    work.pass = REST;
    float margin = FLT_MAX;
    for (int64_t r = 0; r < height; r++) {
        const float needed = rf_is_nan(left[r]) ? left[r] : min_score_of(&work, r);
        const float found = left[r] + picker->margin - needed;
        margin = found >= 0 && found < margin ? found : margin;
        if (left[r] >= needed)
            take_rest(&work, r, uppers + r * vectors, needed);
    }
    if (work.count)
        refine_batch(&work);
    picker->margin = margin < FLT_MAX / 2 ? 2 * margin : 0;
}

void rf_start_picking(rf_picker *picker) {
    const rf_cpu_plan *plan = picker->plan;
    picker->last_threshold = rf_nan();
    const rf_range rows = picker->task->block.rows, cols = picker->task->block.cols;
    const int64_t first = rf_first_column(plan, rows.first, cols);
    for (int64_t c = 0; plan->mirrored && c < rf_pick_stride(rf_length(cols)); c++)
        picker->column_min_scores[c] =
            c >= first && c < rf_length(cols)
                ? picker->min_score(plan,
                                    plan->sink->threshold(plan->sink, cols.first + c, rows.first))
                : FLT_MAX;
    for (int64_t c = 0; plan->mirrored && c < rf_length(cols); c++)
        picker->new_columns += picker->column_min_scores[c] == (float)-rf_infinity();
}
