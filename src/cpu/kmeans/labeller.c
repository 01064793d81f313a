/* Packs each step's centres, shares the rows among threads, and searches for those left undecided.
 */
#include "cpu/kmeans/kernels.h"

#include "core/listed.h"
#include "cpu/cpu.h"
#include "search/engine.h"

enum {
    TASK_PRODUCTS = 1 << 22,
    ROW_PRODUCTS = 256, /* what the rest of a row's work is worth */
    PER_CENTRE_ARRAYS = 4,
    /* With more undecided rows than one in so many, bounds do not repay their time. */
    MOST_UNDECIDED_SHARE = 3,
    LISTED_ROWS = 1024
};

typedef struct labeller {
    rf_context *context;
    rf_labelling work;
    rf_running_sums sums;
    int64_t task_rows, scratch_floats; /* the latter for each thread */
    float *scratch;
    void *copy; /* of the rows, or NULL */
    _Atomic int64_t undecided;
    int64_t pause, steps_to_wait; /* after bounds have failed: each pause is longer */
} labeller;

/* ---- Opening ---- */

static int64_t longest_row(const rf_matrix *x) {
    int64_t longest = rf_is_sparse(x) ? 0 : x->cols;
    for (int64_t i = 0; rf_is_sparse(x) && i < x->rows; i++)
        longest = rf_max(longest, rf_row_start(x, i + 1) - rf_row_start(x, i));
    return longest;
}

/* Many dense centres leave the cache, and repay the int8 filter's packing of each row. In few
 * columns, they repay a tree. */
static bool search_is_faster(int64_t k, int64_t cols) {
    enum { CACHED_ELEMENTS = 1 << 16, FILTER_CENTRES = 128, TREE_CENTRES_PER_COLUMN = 768 };
    return (k * cols > CACHED_ELEMENTS && k > FILTER_CENTRES) ||
           k / TREE_CENTRES_PER_COLUMN >= cols;
}

/* The mean of the first centres. */
static void set_origin(const rf_matrix *b, const rf_packed_centres *centres) {
    for (int64_t j = 0; j < b->rows; j++)
        for (int64_t col = 0; col < b->cols; col++)
            centres->origin[col] += rf_load(b->data, b->type, j * b->cols + col) / (double)b->rows;
    for (int64_t col = 0; col < b->cols; col++) {
        centres->narrow_origin[col] = (float)centres->origin[col];
        centres->origin[col] = (double)centres->narrow_origin[col];
    }
}

static float *take_floats(float **next, int64_t count) {
    float *first = *next;
    *next += rf_round_up(count, RF_LABEL_PADDING);
    return first;
}

/* It may take half of the room. */
rf_status rf_cpu_open_labeller(rf_context *context, const rf_pairs_job *job, void **state) {
    const rf_matrix *x = &job->a;
    const bool sparse = rf_is_sparse(x);
    const int64_t k = job->b.rows, terms = longest_row(x);
    if (context->ran_on_gpu || context->host_backend != &rf_cpu_backend || x->cols == 0 ||
        terms > RF_MOST_CENTRE_TERMS || k > INT32_MAX / 2 ||
        (!sparse && search_is_faster(k, x->cols)))
        return RF_OK;
    const int64_t lanes = context->isa->kmeans->lanes;
    const int64_t width = rf_round_up(k, sparse || k <= lanes ? lanes : 2 * lanes);
    const int64_t padded = sparse ? 0 : rf_round_up(x->cols, RF_LABEL_PADDING);
    const int64_t scratch = rf_round_up(lanes * (padded + width) + 2 * padded, RF_LABEL_PADDING);
    const int64_t own = (int64_t)(sizeof(labeller) / sizeof(float)) + 1;
    const int64_t packed = own + width * (x->cols + PER_CENTRE_ARRAYS) + 3 * padded +
                           (PER_CENTRE_ARRAYS + 2) * (int64_t)RF_LABEL_PADDING;
    const int64_t floats = packed + context->threads * scratch + 2 * x->rows;
    const int64_t wanted = 2 * floats * (int64_t)sizeof(float);
    if (rf_budget_room(&context->host_memory, wanted) < wanted)
        return RF_OK;
    float *next = *state = rf_allocate(context, floats, sizeof(float), "the rows' bounds");
    if (!next)
        return RF_ERROR_MEMORY;
    memset(next, 0, (size_t)packed * sizeof(float));
    labeller *made = (labeller *)take_floats(&next, own);
    rf_packed_centres *centres = &made->work.centres;
    *centres = (rf_packed_centres){k, width, sparse ? width : rf_min(width, 2 * lanes),
                                   .slack = rf_centre_slack(terms)};
    centres->elements = take_floats(&next, width * x->cols);
    centres->keys = take_floats(&next, width);
    centres->squares = take_floats(&next, width);
    centres->moves = take_floats(&next, width);
    centres->others_moves = take_floats(&next, width);
    if (!sparse) {
        centres->origin = (double *)take_floats(&next, 2 * padded);
        centres->narrow_origin = take_floats(&next, padded);
        set_origin(&job->b, centres);
    }
    const int64_t products = ROW_PRODUCTS + width * (sparse ? x->entries / x->rows + 1 : x->cols);
    made->context = context;
    made->task_rows = rf_round_up(TASK_PRODUCTS / products + 1, RF_LABEL_PADDING);
    made->scratch_floats = scratch;
    made->scratch = take_floats(&next, context->threads * scratch);
    made->work.x = *x;
    made->work.bounds = (rf_row_bounds *)next;
    RF_TRY(rf_open_running_sums(context, job, &made->sums));
    RF_TRY(rf_copy_strided_rows(context, &made->work.x, &made->copy));
    made->sums.x = made->work.x;
    return RF_OK;
}

void rf_cpu_close_labeller(rf_context *context, void *state) {
    rf_release(context, ((labeller *)state)->sums.sums);
    rf_release(context, ((labeller *)state)->copy);
    rf_release(context, state);
}

rf_status rf_cpu_move_centres(void *state, const int64_t *labels, int64_t *stamps, int64_t step,
                              bool *all_moved) {
    rf_running_sums *sums = &((labeller *)state)->sums;
    return sums->sums ? rf_move_by_running_sums(sums, labels, stamps, step, all_moved) : RF_OK;
}

/* ---- Centres ---- */

typedef struct packing {
    const rf_matrix *b;
    const rf_packed_centres *centres;
} packing;

/* Centres go a few at a time, so that each column fills a run of memory. */
enum { PACKED_TOGETHER = 4 };

RF_INLINE void pack_as(const packing *work, int64_t first, rf_type type) {
    const rf_packed_centres *centres = work->centres;
    const int64_t cols = work->b->cols, panel = centres->panel;
    const int64_t count = rf_min(centres->count - first, PACKED_TOGETHER);
    float *column = centres->elements + first / panel * panel * cols + first % panel;
    double before[PACKED_TOGETHER] = {0}, after[PACKED_TOGETHER] = {0},
           moved[PACKED_TOGETHER] = {0};
    for (int64_t col = 0; col < cols; col++, column += panel) {
        const double origin = centres->origin ? centres->origin[col] : 0;
#pragma GCC unroll 4
        for (int64_t n = 0; n < PACKED_TOGETHER; n++) {
            if (n >= count)
                break;
            const double old = (double)column[n];
            column[n] = (float)(origin - rf_load(work->b->data, type, (first + n) * cols + col));
            const double now = (double)column[n];
            before[n] += old * old;
            after[n] += now * now;
            moved[n] += (now - old) * (now - old);
        }
    }
    for (int64_t n = 0; n < count; n++) {
        centres->squares[first + n] = (float)after[n];
        centres->moves[first + n] = rf_centre_move(before[n], after[n], moved[n]);
    }
}

static void pack_some(void *argument, int64_t task, int worker) {
    (void)worker;
    const packing *work = argument;
    if (work->b->type == RF_F32)
        pack_as(work, task * PACKED_TOGETHER, RF_F32);
    else
        pack_as(work, task * PACKED_TOGETHER, RF_F64);
}

/* Sets the keys and the others' moves. False if a centre is out of range. */
static bool finish_centres(const rf_packed_centres *centres) {
    float farthest = 0, next = 0;
    for (int64_t j = 0; j < centres->count; j++) {
        if (!(centres->squares[j] < RF_LARGEST_CENTRE_SQUARES))
            return false;
        next = fmaxf(next, fminf(farthest, centres->moves[j]));
        farthest = fmaxf(farthest, centres->moves[j]);
    }
    for (int64_t j = 0; j < centres->width; j++) {
        centres->keys[j] = j < centres->count ? rf_centre_key(centres->squares[j], centres->slack)
                                              : (float)rf_infinity();
        centres->others_moves[j] = centres->moves[j] < farthest ? farthest : next;
    }
    return true;
}

/* ---- Rows ---- */

static void label_some(void *argument, int64_t task, int worker) {
    labeller *kept = argument;
    const int64_t first = task * kept->task_rows;
    const int64_t end = rf_min(first + kept->task_rows, kept->work.x.rows);
    kept->undecided += kept->context->isa->kmeans->label(
        &kept->work, first, end, kept->scratch + worker * kept->scratch_floats);
    rf_progress_add(kept->context, end - first);
}

static rf_status search_undecided(rf_context *context, const rf_pairs_job *job, int64_t left) {
    int64_t rows[LISTED_ROWS], labels[LISTED_ROWS];
    rf_pairs_job listed = *job;
    listed.indices = labels;
    for (int64_t i = 0; left > 0; left -= listed.row_count) {
        listed.row_count = rf_min(left, LISTED_ROWS);
        for (int64_t count = 0; count < listed.row_count; i++)
            if (job->indices[i] < 0)
                rows[count++] = i;
        RF_TRY(rf_nearest_listed(context, &rf_cpu_backend, &listed, rows));
        for (int64_t n = 0; n < listed.row_count; n++)
            job->indices[rows[n]] = labels[n];
    }
    return RF_OK;
}

/* Sets `decided` unless too many rows are left. */
static rf_status label_by_bounds(labeller *kept, const rf_pairs_job *job, bool *decided) {
    enum { ELEMENTS_PER_THREAD = 1 << 16 };
    rf_context *context = kept->context;
    const rf_packed_centres *centres = &kept->work.centres;
    const int64_t threads =
        rf_min(context->threads, centres->count * job->b.cols / ELEMENTS_PER_THREAD + 1);
    RF_TRY(rf_parallel(context, (int)threads, rf_divide_up(centres->count, PACKED_TOGETHER),
                       pack_some, &(packing){&job->b, centres}));
    if (!finish_centres(centres))
        return RF_OK;
    kept->work.labels = job->indices;
    kept->undecided = 0;
    rf_progress_begin(context, job->row_count);
    RF_TRY(rf_parallel(context, context->threads, rf_divide_up(job->row_count, kept->task_rows),
                       label_some, kept));
    *decided = kept->undecided <= job->row_count / MOST_UNDECIDED_SHARE;
    return RF_OK;
}

/* Bounds often fail only on the first step, whose centres may be equal or tie. */
rf_status rf_cpu_label(rf_context *context, void *state, const rf_pairs_job *job) {
    labeller *kept = state;
    bool decided = false;
    if (kept->steps_to_wait-- == 0) {
        RF_TRY(label_by_bounds(kept, job, &decided));
        kept->steps_to_wait = decided ? 0 : kept->pause;
        kept->pause = decided ? 0 : 2 * kept->pause + 2;
    }
    kept->work.bounded = decided;
    return decided ? search_undecided(context, job, kept->undecided)
                   : rf_cpu_backend.nearest(context, job);
}
