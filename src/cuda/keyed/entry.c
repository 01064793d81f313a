/* The back end's entry for reductions by key, and their host data. If that fits, it is an ordinary
 * device call. If not, it passes through the device in slabs, once for each window of the results;
 * the few that this leaves unsettled are redone where the data is. */
#include "cuda/keyed/keyed.h"
#include "cuda/keyed/passes.h"
#include "cuda/runtime/window.h"
#include "keyed/keys.h"
#include "keyed/redo.h"

enum { MOST_SLAB_BYTES = 128 << 20, MOST_WINDOW_BYTES = 256 << 20 };

static int64_t value_bytes(const rf_keyed_job *job) {
    return job->values ? rf_type_size(job->type) : 0;
}

static int64_t index_bytes(const rf_keyed_job *job) {
    return job->indices ? (int64_t)sizeof *job->indices : 0;
}

/* Points a copy of the job at room for `count` results: the indices, and then the values. */
static void aim_at(rf_keyed_job *copy, char *results, int64_t count) {
    copy->values = copy->values ? results + count * index_bytes(copy) : NULL;
    copy->indices = copy->indices ? (int64_t *)results : NULL;
}

static rf_status upload_keys(rf_context *context, void *device, const rf_keyed_job *job,
                             int64_t first, int64_t count) {
    const int64_t size = rf_type_size(job->key_type);
    return count ? rf_cuda_upload(context, device, (const char *)job->keys + first * size,
                                  (size_t)(count * size))
                 : RF_OK;
}

/* ---- All at once ---- */

static bool fits(rf_context *context, const rf_keyed_job *job) {
    const int64_t bytes =
        rf_cuda_unfolding_bytes(&job->x) + rf_cuda_unfolding_bytes(&job->weights) +
        job->length * rf_type_size(job->key_type) +
        job->groups * job->width * (value_bytes(job) + index_bytes(job)) + RF_DEVICE_ALIGNMENT;
    return rf_cuda_room(context, 2 * bytes) == 2 * bytes;
}

static rf_status run_whole(rf_context *context, const rf_keyed_job *job) {
    const int64_t count = job->groups * job->width;
    rf_keyed_job copy = *job;
    RF_UPLOADED(x, context);
    RF_UPLOADED(weights, context);
    RF_CUDA_LOCAL(keys, context, job->length, (size_t)rf_type_size(job->key_type), "the keys");
    RF_CUDA_LOCAL(results, context, count, (size_t)(value_bytes(job) + index_bytes(job)),
                  "the results");
    RF_TRY(upload_keys(context, keys.memory, job, 0, job->length));
    RF_TRY(rf_cuda_upload_unfolding(&job->x, &x));
    if (rf_is_weighted(job))
        RF_TRY(rf_cuda_upload_unfolding(&job->weights, &weights));
    copy.x = rf_unfolding_of(&x.matrix);
    copy.weights = rf_unfolding_of(&weights.matrix);
    copy.keys = keys.memory;
    aim_at(&copy, results.memory, count);
    RF_TRY(rf_reduce_device_groups(context, &copy));
    if (job->indices)
        RF_TRY(rf_cuda_download(context, job->indices, copy.indices,
                                (size_t)(count * index_bytes(job))));
    return job->values ? rf_cuda_download(context, job->values, copy.values,
                                          (size_t)(count * value_bytes(job)))
                       : RF_OK;
}

/* ---- Slab by slab ---- */

/* Device memory for `places` places of a window's columns. */
typedef struct slab {
    int64_t places;
    void *keys, *elements, *weights;
} slab;

/* Points `part` at a slab of the window's columns, which it takes for all there are. */
static rf_status upload_slab(rf_context *context, const rf_keyed_job *job, const slab *room,
                             rf_window window, rf_keyed_job *part) {
    part->length = window.rows;
    part->keys = room->keys;
    part->transposed = false;
    rf_matrix x =
        rf_on_device(rf_dense(room->elements, job->x.matrix.type, window.rows, window.cols));
    rf_window stored = window;
    if (job->transposed) {
        stored = (rf_window){window.first_col, window.cols, window.first_row, window.rows};
        x.row_stride = 1;
        x.col_stride = window.rows;
    }
    part->x = rf_unfolding_of(&x);
    RF_TRY(upload_keys(context, room->keys, job, window.first_row, window.rows));
    RF_TRY(rf_cuda_upload_window(context, room->elements, &job->x, stored));
    if (!rf_is_weighted(job))
        return RF_OK;
    x = rf_on_device(rf_dense(room->weights, job->weights.matrix.type, window.rows, window.cols));
    part->weights = rf_unfolding_of(&x);
    return rf_cuda_upload_window(context, room->weights, &job->weights, window);
}

/* Brings a window's results from the device, where they are packed, to their places. */
static rf_status download_window(rf_context *context, const rf_keyed_job *job,
                                 const rf_keyed_table *window, void *host, const void *device,
                                 int64_t size) {
    enum { BATCH_BYTES = 1 << 15 };
    char batch[BATCH_BYTES];
    for (int64_t first = 0, count; size && first < window->plane; first += count) {
        count = rf_min(window->plane - first, BATCH_BYTES / size);
        RF_TRY(rf_cuda_download(context, batch, (const char *)device + first * size,
                                (size_t)(count * size)));
        for (int64_t k = 0; k < count; k++) {
            const int64_t place =
                rf_result_place(job, window->first_group + (first + k) / window->columns,
                                window->first_column + (first + k) % window->columns);
            memcpy((char *)host + place * size, batch + k * size, (size_t)size);
        }
    }
    return RF_OK;
}

static rf_status run_window(rf_context *context, const rf_keyed_job *job, const slab *room,
                            const rf_keyed_table *window, void *results) {
    rf_keyed_arguments args = {.job = *job, .table = *window, .status = context->cuda->status};
    args.job.width = args.job.inner = window->columns;
    args.table.first_column = 0;
    RF_TRY(rf_clear_table(context, job, window));
    for (int pass = 0; pass <= rf_is_extreme(job->reduction); pass++)
        for (int64_t first = 0; first < job->length; first += room->places) {
            const rf_window part = {first, rf_min(room->places, job->length - first),
                                    window->first_column, window->columns};
            RF_TRY(upload_slab(context, job, room, part, &args.job));
            args.first_place = first;
            args.placing = pass;
            RF_TRY(rf_scatter(context, &args));
            rf_progress_add(context, part.rows * part.cols);
        }
    args.job.x.matrix.storage = RF_DENSE; /* even if there was no slab */
    args.table.first_group = 0;
    aim_at(&args.job, results, window->plane);
    RF_TRY(rf_finish_table(context, &args));
    RF_TRY(download_window(context, job, window, job->indices, args.job.indices, index_bytes(job)));
    return download_window(context, job, window, job->values, args.job.values, value_bytes(job));
}

static rf_status run_slabs(rf_context *context, const rf_keyed_job *job) {
    const int64_t half = rf_cuda_room(context, 2 * (int64_t)MOST_WINDOW_BYTES) / 2 -
                         4 * (int64_t)RF_DEVICE_ALIGNMENT;
    const int64_t size = rf_type_size(job->x.matrix.type), key_size = rf_type_size(job->key_type);
    const int64_t weight_size = rf_type_size(job->weights.matrix.type);
    /* A result takes less room than its cell. */
    rf_keyed_table plan = rf_plan_table(job, half / 2), window = {0};
    const int64_t place_bytes = key_size + plan.columns * (size + weight_size);
    const int64_t places =
        rf_max(rf_min(job->length, rf_min(half, MOST_SLAB_BYTES) / place_bytes), 1);
    RF_CUDA_LOCAL(words, context, plan.plane * rf_cell_words(job), sizeof(double),
                  "the partial results of each key");
    RF_CUDA_LOCAL(results, context, plan.plane, (size_t)(value_bytes(job) + index_bytes(job)),
                  "the results");
    RF_CUDA_LOCAL(keys, context, places, (size_t)key_size, "the keys");
    RF_CUDA_LOCAL(elements, context, places * plan.columns, (size_t)size, "a slab of the input");
    RF_CUDA_LOCAL(weights, context, places * plan.columns, (size_t)weight_size,
                  "a slab of the weights");
    const slab room = {places, keys.memory, elements.memory, weights.memory};
    plan.words = words.memory;
    rf_progress_begin(context, job->length * job->width * rf_divide_up(job->groups, plan.groups) *
                                   (1 + rf_is_extreme(job->reduction)));
    while (rf_next_window(job, &plan, &window))
        RF_TRY(run_window(context, job, &room, &window, results.memory));
    return RF_OK;
}

rf_status rf_cuda_reduce_by_key(rf_context *context, const rf_keyed_job *job) {
    if (job->x.matrix.space == RF_DEVICE)
        return rf_reduce_device_groups(context, job);
    RF_TRY(rf_check_keys(context, job));
    if (fits(context, job))
        return run_whole(context, job);
    const int64_t fallbacks = context->fallbacks;
    RF_TRY(run_slabs(context, job));
    RF_TRY(rf_cuda_synchronize(context));
    return context->fallbacks == fallbacks ? RF_OK : rf_redo_marked(context, job);
}
