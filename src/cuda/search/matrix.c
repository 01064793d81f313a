/* The matrix sink. A result for the host is staged on the device: whole if it fits, so that
 * symmetry can be used, and otherwise one launch's part at a time. */
#include "cuda/matmul/matmul.h"
#include "cuda/runtime/transfer.h"
#include "cuda/search/pairs.h"
#include "cuda/search/search.h"
#include "matmul/by_pairs.h"

enum { STAGING_SHARE = 4, MOST_STAGED = 1 << 28 };

typedef struct staging {
    void *values;
    int64_t capacity; /* in results */
} staging;

static void *offset(void *values, rf_type type, int64_t results) {
    return (char *)values + results * rf_type_size(type);
}

/* The place in the job's result of the pair of these rows. */
static void *place_of(const rf_pairs_job *job, int64_t row, int64_t col) {
    return offset(job->values, job->type, (row - job->first_row) * job->stride + col);
}

static rf_status download(rf_context *context, const rf_pairs_job *job, int64_t row, int64_t col,
                          int64_t rows, int64_t cols, const void *staged) {
    rf_matrix out = rf_dense(place_of(job, row, col), job->type, rows, cols);
    out.row_stride = job->stride;
    return rf_cuda_download_matrix(context, &out, staged);
}

static void point_at_whole(rf_cuda_search *search) {
    rf_pairs_job *round = &search->params.sink.job;
    round->values = place_of(&search->job, round->first_row, 0);
}

static rf_status fill_whole(rf_cuda_search *search) {
    static const rf_sink_steps steps = {.before_launch = point_at_whole, .take = rf_refine_list};
    search->params.sink.triangle = search->job.self && search->job.row_count == search->job.a.rows;
    return rf_search_run(search, &steps, NULL);
}

static void point_at_part(rf_cuda_search *search) {
    const staging *part = search->state;
    rf_search_params *params = &search->params;
    rf_pairs_job *round = &params->sink.job;
    params->places = rf_min(params->places, part->capacity / round->row_count / RF_TILE);
    params->sink.first_col = params->b.first + params->place * RF_TILE;
    round->values = part->values;
    round->stride = rf_min(params->places * RF_TILE, params->b.x.rows - params->place * RF_TILE);
}

static rf_status take_part(rf_cuda_search *search) {
    const rf_cuda_sink *sink = &search->params.sink;
    RF_TRY(rf_refine_list(search));
    return download(search->context, &search->job, sink->job.first_row, sink->first_col,
                    sink->job.row_count, sink->job.stride, sink->job.values);
}

static rf_status fill_on_host(rf_cuda_search *search, const rf_pairs_job *job, staging *staged) {
    const int64_t size = rf_type_size(job->type);
    const int64_t affordable = rf_min(search->panel_room / STAGING_SHARE / size, MOST_STAGED);
    const bool whole = job->row_count <= affordable / job->b.rows;
    staged->capacity = whole ? job->row_count * job->b.rows : rf_max(affordable, RF_TILE);
    RF_TRY(rf_cuda_allocate(search->context, &staged->values, staged->capacity, (size_t)size,
                            "the matrix of pairs"));
    search->panel_room -= staged->capacity * size + RF_DEVICE_ALIGNMENT;
    if (!whole) {
        static const rf_sink_steps steps = {.before_launch = point_at_part, .take = take_part};
        const int64_t square =
            rf_min((int64_t)sqrt((double)staged->capacity), staged->capacity / RF_TILE);
        search->round_rows =
            rf_min(search->round_rows, square > RF_TILE ? square - square % RF_TILE : square);
        return rf_search_run(search, &steps, staged);
    }
    search->job.values = staged->values;
    search->job.stride = job->b.rows;
    RF_TRY(fill_whole(search));
    return download(search->context, job, job->first_row, 0, job->row_count, job->b.rows,
                    staged->values);
}

static rf_status fill(rf_context *context, const rf_pairs_job *job) {
    rf_matmul_job product;
    if (rf_matmul_for(context, job, &product))
        return rf_cuda_matmul(context, &product);
    rf_cuda_search search;
    staging staged = {0};
    rf_status status = rf_search_open(&search, context, job, RF_GOAL_MATRIX, 1);
    if (status == RF_OK)
        status =
            job->a.space == RF_HOST ? fill_on_host(&search, job, &staged) : fill_whole(&search);
    rf_cuda_free(context, staged.values);
    return rf_search_close(&search, status);
}

rf_status rf_matrix_within(rf_context *context, const rf_pairs_job *job) {
    const char *outer = context->engine;
    rf_cuda_search search;
    rf_status status = rf_search_open(&search, context, job, RF_GOAL_MATRIX, 1);
    search.inner = true;
    status = rf_search_close(&search, status ? status : fill_whole(&search));
    context->engine = outer;
    return status;
}

rf_status rf_cuda_pairs(rf_context *context, const rf_pairs_job *job) {
    rf_pairs_job every_pair = *job;
    every_pair.filters = (rf_filters){0};
    RF_TRY(fill(context, &every_pair));
    return rf_has_selection(&job->filters) ? rf_select_entries(context, job) : RF_OK;
}
