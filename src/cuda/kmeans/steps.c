/* The steps of k-means for data on the GPU, and the copying of host data that fits there. */
#include "cuda/kmeans/labeller.h"
#include "cuda/runtime/launch.h"
#include "cuda/runtime/transfer.h"
#include "kmeans/kmeans.h"

static rf_status run_task(rf_context *context, const rf_kmeans_task *task, rf_findings *findings) {
    enum { THREADS = 256 };
    static rf_kernel kernel = {.module = "kmeans/tasks", .name = "rf_kmeans_do_items"};
    const rf_grid grid =
        rf_grid_holding(rf_min(task->items, rf_resident_threads(context)), THREADS);
    if (!findings)
        return rf_cuda_launch(context, &kernel, grid, task);
    RF_CUDA_LOCAL(found, context, 1, sizeof *findings, "a count");
    rf_kmeans_task counted = *task;
    counted.findings = found.memory;
    RF_TRY(rf_cuda_memset(context, found.memory, 0, sizeof *findings));
    RF_TRY(rf_cuda_launch(context, &kernel, grid, &counted));
    return rf_cuda_download(context, findings, found.memory, sizeof *findings);
}

/* `copy` has its inputs on the device, and `out` is on the host. */
static rf_status run_and_download(rf_kmeans_run *copy, rf_clusters *out) {
    static const char purpose[] = "the clusters";
    rf_context *context = copy->context;
    const rf_kmeans_job *job = &copy->job;
    const int64_t rows = job->x.rows, elements = job->k * job->x.cols;
    const size_t size = (size_t)rf_type_size(job->type);
    RF_CUDA_LOCAL(centres, context, elements, size, purpose);
    RF_CUDA_LOCAL(labels, context, rows, sizeof *out->labels + (out->distances ? size : 0),
                  purpose);
    rf_clusters placed = {.centres = centres.memory, .labels = labels.memory};
    placed.distances = out->distances ? placed.labels + rows : NULL;
    copy->job.clusters = &placed;
    const rf_status status = rf_run_kmeans(copy);
    copy->job.clusters = out;
    RF_TRY(status);
    out->inertia = placed.inertia;
    out->steps = placed.steps;
    RF_TRY(rf_cuda_download(context, out->centres, placed.centres, (size_t)elements * size));
    if (out->distances)
        RF_TRY(rf_cuda_download(context, out->distances, placed.distances, (size_t)rows * size));
    return rf_cuda_download(context, out->labels, placed.labels, (size_t)rows * sizeof(int64_t));
}

/* Host data is copied if that leaves the searches enough room. */
static rf_status run_on_gpu(rf_kmeans_run *run, bool *done) {
    enum { RESULT_BYTES = 16, CENTRE_COPIES = 3, LEAST_ROOM = 1 << 20 };
    rf_context *context = run->context;
    const rf_kmeans_job host = run->job;
    const rf_matrix *x = &host.x;
    *done = true;
    if (x->space == RF_DEVICE) {
        RF_TRY(rf_cuda_check_csr(context, x));
        RF_TRY(rf_cuda_check_csr(context, &host.init));
        RF_TRY(rf_cuda_synchronize(context));
        return rf_run_kmeans(run);
    }
    const int64_t bytes = rf_cuda_rows_bytes(x, 0, x->rows) + x->rows * RESULT_BYTES +
                          CENTRE_COPIES * host.k * x->cols * rf_type_size(host.type);
    const int64_t wanted = bytes + bytes / 2 + LEAST_ROOM;
    *done = rf_cuda_room(context, wanted) == wanted;
    if (!*done)
        return RF_OK;
    run->steps = &rf_cuda_kmeans_steps;
    run->job.x = run->job.init = (rf_matrix){0};
    rf_status status = rf_cuda_upload_rows(context, x, 0, x->rows, &run->job.x);
    if (status == RF_OK && host.init.rows)
        status = rf_cuda_upload_rows(context, &host.init, 0, host.k, &run->job.init);
    if (status == RF_OK)
        status = run_and_download(run, host.clusters);
    rf_cuda_free_rows(context, &run->job.x);
    rf_cuda_free_rows(context, &run->job.init);
    run->job = host;
    return status;
}

const rf_kmeans_steps rf_cuda_kmeans_steps = {.allocate = rf_cuda_allocate,
                                              .release = rf_cuda_free,
                                              .room = rf_cuda_room,
                                              .fetch = rf_cuda_download,
                                              .put = rf_cuda_upload,
                                              .set = rf_cuda_memset,
                                              .run = run_task,
                                              .open_labeller = rf_cuda_open_labeller,
                                              .label = rf_cuda_label,
                                              .close_labeller = rf_cuda_close_labeller,
                                              .run_on_gpu = run_on_gpu};
