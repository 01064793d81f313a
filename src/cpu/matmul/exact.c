/* Joining the slices of a product's depth, and closing open results in fixed point. */
#include "cpu/matmul/work.h"

enum {
    TASK_TERMS = RF_POLL_STEPS,
    CACHED_TERMS = 512, /* open results read so many in turn, since they share cache lines */
    MOST_AT_ONCE = 64   /* results that have an exact sum in each thread */
};

typedef struct exact_sum {
    rf_fixed sum;
    bool spoiled; /* an element is not finite */
} exact_sum;

RF_INLINE void add_term(exact_sum *total, bool floats, double x, double y) {
    if (!rf_is_finite(x) || !rf_is_finite(y))
        total->spoiled = true;
    else if (floats)
        rf_fixed_add(&total->sum, x * y);
    else
        rf_fixed_add_product(&total->sum, x, y, 0);
}

/* Terms `first` up to `end` of a result: places along the depth, or the entries of a CSR `a`. */
static void add_terms(exact_sum *total, const rf_matmul_job *job, rf_result_place place,
                      int64_t first, int64_t end) {
    const rf_batch_offsets offsets = rf_offsets_of_product(job, place.product);
    const rf_matrix a = rf_shifted(&job->a, offsets.a), b = rf_shifted(&job->b, offsets.b);
    const void *y = rf_element_address(&b, 0, place.col);
    if (total->spoiled)
        return;
    if (rf_is_sparse(&a)) {
        for (int64_t n = first; n < end; n++)
            add_term(total, false, rf_load(a.data, a.type, n),
                     rf_load(y, b.type, rf_entry_column(&a, n) * b.row_stride));
        return;
    }
    const void *x = rf_element_address(&a, place.row, 0);
    if (a.type == RF_F32 && b.type == RF_F32)
        for (int64_t k = first; k < end; k++)
            add_term(total, true, rf_load(x, RF_F32, k * a.col_stride),
                     rf_load(y, RF_F32, k * b.row_stride));
    else
        for (int64_t k = first; k < end; k++)
            add_term(total, false, rf_load(x, a.type, k * a.col_stride),
                     rf_load(y, b.type, k * b.row_stride));
}

static void put_sum(const rf_product_work *work, rf_result_place place, const exact_sum *total) {
    uint32_t digits[RF_SUM_DIGITS];
    work->context->fallbacks++;
    rf_put_result(work, place,
                  total->spoiled ? rf_nan() : rf_round_fixed(work->job.type, &total->sum, digits));
}

void rf_put_exact_result(const rf_product_work *work, rf_result_place place) {
    const rf_row_cursor row = rf_walk_row(&work->job.a, place.row, 0, work->job.a.cols);
    exact_sum total = {0};
    for (int64_t first = row.at; first < row.end; first += TASK_TERMS) {
        if (rf_interrupted(work->context))
            return;
        if (first > row.at)
            rf_fixed_carry(&total.sum);
        add_terms(&total, &work->job, place, first, rf_min(first + TASK_TERMS, row.end));
    }
    put_sum(work, place, &total);
}

int64_t rf_join_slices(const rf_product_work *work, const rf_slice_ball *balls, int64_t slices,
                       int64_t *open) {
    const int64_t results = rf_result_count(&work->job);
    int64_t count = 0;
    for (int64_t number = 0; number < results; number++) {
        const rf_result_place place = rf_place_of(&work->job, number);
        if (work->symmetric && place.row > place.col)
            continue;
        rf_ball total = rf_exactly(0);
        bool spoiled = false;
        for (int64_t slice = 0; slice < slices; slice++) {
            const rf_slice_ball part = balls[slice * results + number];
            spoiled |= part.radius < 0;
            total = rf_ball_add(total, rf_ball_of(part.hi, part.lo, part.radius), true);
        }
        const rf_rounded result = rf_ball_round_to(total, work->job.type);
        if (spoiled || result.settled)
            rf_put_result(work, place, spoiled ? rf_nan() : result.value);
        else
            open[count++] = number;
    }
    return count;
}

typedef struct closing {
    const rf_matmul_job *job;
    rf_result_place places[MOST_AT_ONCE];
    int64_t count, task_terms;
    exact_sum *sums; /* [thread][result] */
} closing;

static void add_some(void *argument, int64_t task, int worker) {
    const closing *batch = argument;
    exact_sum *sums = batch->sums + worker * batch->count;
    const int64_t end = rf_min((task + 1) * batch->task_terms, batch->job->a.cols);
    for (int64_t first = task * batch->task_terms; first < end; first += CACHED_TERMS)
        for (int64_t n = 0; n < batch->count; n++)
            add_terms(&sums[n], batch->job, batch->places[n], first,
                      rf_min(first + CACHED_TERMS, end));
    for (int64_t n = 0; n < batch->count; n++)
        rf_fixed_carry(&sums[n].sum);
}

rf_status rf_put_exact_results(const rf_product_work *work, const int64_t *open, int64_t count) {
    rf_context *context = work->context;
    const int64_t most = rf_min(count, MOST_AT_ONCE), size = sizeof(exact_sum);
    const int64_t affordable =
        rf_budget_room(&context->host_memory, 2 * most * context->threads * size) / 2 / size;
    const int threads = (int)rf_max(rf_min(context->threads, affordable), 1);
    const int64_t at_once = rf_max(affordable / threads, 1);
    RF_RELEASED exact_sum *sums =
        rf_allocate(context, threads * at_once, sizeof *sums, "exact sums");
    if (!sums)
        return RF_ERROR_MEMORY;
    for (int64_t done = 0; done < count; done += at_once) {
        closing batch = {.job = &work->job, .count = rf_min(at_once, count - done), .sums = sums};
        batch.task_terms = rf_divide_up(TASK_TERMS / CACHED_TERMS, batch.count) * CACHED_TERMS;
        for (int64_t n = 0; n < batch.count; n++)
            batch.places[n] = rf_place_of(&work->job, open[done + n]);
        memset(sums, 0, (size_t)(threads * batch.count * size));
        RF_TRY(rf_parallel(context, threads, rf_divide_up(work->job.a.cols, batch.task_terms),
                           add_some, &batch));
        for (int64_t n = 0; n < batch.count; n++) {
            for (const exact_sum *other = sums + batch.count + n;
                 other < sums + threads * batch.count; other += batch.count) {
                sums[n].spoiled |= other->spoiled;
                for (int limb = 0; limb < RF_LIMBS; limb++)
                    sums[n].sum.limb[limb] += other->sum.limb[limb];
            }
            put_sum(work, batch.places[n], &sums[n]);
        }
    }
    return RF_OK;
}
