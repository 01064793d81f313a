/* The first centres: the caller's, or those of k-means++.
 *
 * k-means++ draws each centre from the rows, in proportion to their squared distances from the
 * centres so far. Measuring those after each draw would take k passes over the data. So rows are
 * drawn by older distances, their weights, and a row is accepted with the probability of its
 * distance now over its weight. That is rejection sampling, and gives the same distribution. The
 * weights are brought up to date when too many rows have been rejected.
 *
 * Draws are numbered and tested in order, so the size of a batch changes no result. */
#include "kmeans/kmeans.h"

enum { SPARE_REJECTIONS = 16, MOST_BATCH = 256 };

typedef struct seeding {
    rf_kmeans_run *run;
    rf_weight_tree weights;
    int64_t centres, weighed; /* how many there are, and how many the weights know of */
    int64_t rejections;       /* since then */
    uint64_t draws;
    struct batch {
        int64_t rows[MOST_BATCH];
        double weights[MOST_BATCH];
    } drawn, *placed; /* on the host, and in the data's space */
} seeding;

/* Copies rows of `x` to the centres from `first` on. Unless `bad` is NULL, it gets the first of
 * those that is not finite, or -1. */
static rf_status gather(const rf_kmeans_run *run, const rf_matrix *x, const int64_t *rows,
                        int64_t first, int64_t count, int64_t *bad) {
    const rf_kmeans_task task = {.op = RF_GATHER_ROWS,
                                 .type = run->job.type,
                                 .items = count * x->cols,
                                 .x = *x,
                                 .rows = rows,
                                 .out = (void *)rf_some_centres(run, first, count).data};
    rf_findings found;
    RF_TRY(run->steps->run(run->context, &task, bad ? &found : NULL));
    if (bad)
        *bad = found.not_finite ? (task.items - (int64_t)found.not_finite) / x->cols : -1;
    return RF_OK;
}

/* The first `count` rows in `drawn` become centres. */
static rf_status accept(seeding *state, int64_t count, int64_t *bad) {
    const rf_kmeans_run *run = state->run;
    int64_t *rows = state->placed->rows;
    RF_TRY(run->steps->put(run->context, rows, state->drawn.rows, (size_t)count * sizeof *rows));
    state->centres += count;
    return gather(run, &run->job.x, rows, state->centres - count, count, bad);
}

static rf_status draw_uniformly(seeding *state, int64_t count, int64_t *bad) {
    const rf_kmeans_job *job = &state->run->job;
    for (int64_t n = 0; n < count; n++)
        state->drawn.rows[n] = (int64_t)rf_multiply_high(
            rf_random_word(job->seed, 2 * state->draws++), (uint64_t)job->x.rows);
    return accept(state, count, bad);
}

static rf_status weigh_rows(rf_kmeans_run *run, const rf_pairs_job *job, void *user) {
    const seeding *state = user;
    const rf_kmeans_task task = {.op = state->weighed ? RF_LOWER_WEIGHTS : RF_SET_WEIGHTS,
                                 .weights.levels = {state->weights.levels[0] + job->first_row}};
    return rf_run_on_rows(run, job, task, &(int64_t){0});
}

/* `span` is the share of the progress for each centre. */
static rf_status update_weights(seeding *state, double span) {
    rf_kmeans_run *run = state->run;
    const rf_matrix fresh = rf_some_centres(run, state->weighed, state->centres - state->weighed);
    rf_begin_stage(run, span * (double)state->weighed, span * (double)fresh.rows);
    RF_TRY(rf_pass_over_rows(run, &fresh, NULL, weigh_rows, state));
    rf_kmeans_task task = {.op = RF_SUM_WEIGHTS, .weights = state->weights};
    for (task.weights.depth = 1; task.weights.depth <= state->weights.depth; task.weights.depth++) {
        task.items = task.weights.lengths[task.weights.depth];
        RF_TRY(run->steps->run(run->context, &task, NULL));
    }
    state->weighed = state->centres;
    state->rejections = 0;
    return RF_OK;
}

static bool weights_are_stale(const seeding *state) {
    return state->rejections >= SPARE_REJECTIONS + state->weighed;
}

/* Tests the drawn rows in turn, and moves those that pass to the front. A row of `distances` has
 * those to the `recent` centres that the weights do not know of, and then to each drawn row. */
static int64_t test_draws(seeding *state, int64_t count, int64_t recent, const void *distances) {
    const rf_kmeans_job *job = &state->run->job;
    int64_t passed[MOST_BATCH], accepted = 0;
    for (int64_t n = 0; n < count && !weights_are_stale(state); n++) {
        const double weight = state->drawn.weights[n];
        const double least = rf_random_fraction(job->seed, 2 * state->draws++ + 1);
        double nearest = weight;
        for (int64_t c = 0; c < recent + accepted; c++) {
            const int64_t col = c < recent ? c : recent + passed[c - recent];
            nearest = fmin(nearest, rf_load(distances, job->type, n * (recent + count) + col));
        }
        if (least < nearest / weight) {
            passed[accepted] = n;
            state->drawn.rows[accepted++] = state->drawn.rows[n];
        } else {
            state->rejections++;
        }
    }
    return accepted;
}

/* The drawn rows wait in the places of the centres to come. */
static rf_status draw_batch(seeding *state) {
    enum { ROOM_SHARE = 4 };
    rf_kmeans_run *run = state->run;
    rf_context *context = run->context;
    const rf_kmeans_job *job = &run->job;
    const int64_t recent = state->centres - state->weighed, size = rf_type_size(job->type);
    const int64_t bytes = ROOM_SHARE * (recent + MOST_BATCH) * size;
    const int64_t wanted = rf_min(job->k - state->centres, MOST_BATCH);
    const int64_t room =
        rf_budget_room(&context->host_memory, run->steps->room(context, wanted * bytes));
    const int64_t count = rf_max(room / bytes, 1), cols = recent + count;
    const rf_kmeans_task task = {.op = RF_DRAW_ROWS,
                                 .items = count,
                                 .out = state->placed->weights,
                                 .labels = state->placed->rows,
                                 .weights = state->weights,
                                 .seed = job->seed,
                                 .first_draw = state->draws};
    RF_TRY(run->steps->run(context, &task, NULL));
    RF_TRY(run->steps->fetch(context, &state->drawn, state->placed, sizeof state->drawn));
    if (state->drawn.rows[0] < 0)
        return draw_uniformly(state, count, NULL);

    static const char purpose[] = "the distances of drawn rows";
    RF_KMEANS_ARRAY(distances, run, count * cols, size, purpose);
    RF_RELEASED void *copy = rf_allocate(context, count * cols, (size_t)size, purpose);
    if (!copy)
        return RF_ERROR_MEMORY;
    RF_TRY(gather(run, &job->x, state->placed->rows, state->centres, count, NULL));
    RF_TRY(run->backend->pairs(context,
                               &(rf_pairs_job){.metric = RF_SQEUCLIDEAN,
                                               .type = job->type,
                                               .a = rf_some_centres(run, state->centres, count),
                                               .b = rf_some_centres(run, state->weighed, cols),
                                               .row_count = count,
                                               .values = distances.memory,
                                               .stride = cols}));
    RF_TRY(run->steps->fetch(context, copy, distances.memory, (size_t)(count * cols * size)));
    const int64_t accepted = test_draws(state, count, recent, copy);
    return accepted ? accept(state, accepted, NULL) : RF_OK;
}

/* The rows' own weights take the place of their labels. */
static rf_status draw_centres(rf_kmeans_run *run) {
    const rf_kmeans_job *job = &run->job;
    const double span = run->stage_span / (double)job->k;
    seeding state = {.run = run,
                     .weights = {{(double *)job->clusters->labels}, .lengths = {job->x.rows}}};
    rf_weight_tree *tree = &state.weights;
    int64_t sums = 0;
    do {
        tree->lengths[tree->depth + 1] = rf_divide_up(tree->lengths[tree->depth], RF_WEIGHT_RUN);
        sums += tree->lengths[++tree->depth];
    } while (tree->lengths[tree->depth] > 1);
    RF_KMEANS_ARRAY(upper, run, sums, sizeof(double), "the sums of weights");
    RF_KMEANS_ARRAY(placed, run, 1, sizeof state.drawn, "drawn rows");
    state.placed = placed.memory;
    tree->levels[1] = upper.memory;
    for (int level = 1; level < tree->depth; level++)
        tree->levels[level + 1] = tree->levels[level] + tree->lengths[level];

    int64_t bad;
    RF_TRY(draw_uniformly(&state, 1, &bad));
    if (bad >= 0) /* with zeros for a centre, the first pass names the first such row */
        RF_TRY(run->steps->set(run->context, job->clusters->centres, 0,
                               (size_t)(job->x.cols * rf_type_size(job->type))));
    while (state.centres < job->k) {
        if (!state.weighed || weights_are_stale(&state))
            RF_TRY(update_weights(&state, span));
        rf_begin_stage(run, span * (double)state.weighed, 0);
        RF_TRY(draw_batch(&state));
    }
    return RF_OK;
}

rf_status rf_start_centres(rf_kmeans_run *run) {
    const rf_matrix *init = &run->job.init;
    if (init->rows == 0)
        return draw_centres(run);
    int64_t bad;
    RF_TRY(gather(run, init, NULL, 0, init->rows, &bad));
    if (bad >= 0)
        return rf_fail(RF_ERROR_DATA,
                       "row %" PRId64 " of init is not finite: it holds NaN or infinity", bad);
    return RF_OK;
}
