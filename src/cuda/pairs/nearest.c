/* The top-k sink. Each launch takes several times the tiles of all before it, against the bars that
 * those have set. So each lists about the same few pairs for a query, and there are few launches.
 */
#include "cuda/pairs/pairs.h"
#include "cuda/pairs/search.h"

RF_PAIRS_KERNEL("choose", rf_pairs_clear_leaders);
RF_PAIRS_KERNEL("choose", rf_pairs_choose);
RF_PAIRS_KERNEL("choose", rf_pairs_store_leaders);

/* A launch takes GROWTH times the tiles before it, and so lists GROWTH * k pairs that beat a bar.
 * The list has room for three times that, and for some that the filter's margin lets through. */
enum { GROWTH = 7, LARGE_K = 32, LARGE_K_GROWTH = 2, MARGIN_ENTRIES = 512 };

static int64_t growth_for(int64_t k) {
    return k < LARGE_K ? GROWTH : LARGE_K_GROWTH;
}

static rf_grid grid_for(int64_t places) {
    return rf_threads_for(rf_min(places, INT32_MAX));
}

static rf_status begin_round(rf_search *search) {
    const rf_sink *sink = &search->scene.sink;
    return rf_cuda_launch(search->context, &rf_pairs_clear_leaders,
                          grid_for(sink->job.row_count * sink->k), sink);
}

static void aim(rf_search *search) {
    rf_scene *scene = &search->scene;
    const int64_t step = rf_max(growth_for(scene->sink.k) * search->tiles_seen,
                                rf_divide_up(2 * scene->sink.k, RF_TILE));
    /* A small rest is not worth a launch of its own. */
    if (scene->places > step + step / 2)
        scene->places = step;
}

static rf_status take(rf_search *search) {
    if (search->counts.crowded)
        RF_TRY(rf_sift(search));
    return search->counts.entries ? rf_for_each_row(search, &rf_pairs_choose) : RF_OK;
}

/* A row's last leader is followed by padding, if B has fewer than k rows. */
static rf_status store_on_host(rf_search *search, const rf_entry *leaders, int64_t first,
                               int64_t count) {
    const rf_sink *sink = &search->scene.sink;
    const int64_t stride = sink->job.stride;
    for (int64_t n = 0; n < count; n++) {
        const int64_t row = (first + n) / sink->k, rank = (first + n) % sink->k;
        rf_store_neighbour(&sink->job, row * stride + rank, leaders[n]);
        for (int64_t beyond = sink->k; rank == sink->k - 1 && beyond < stride; beyond++)
            rf_store_neighbour(&sink->job, row * stride + beyond, sink->cutoff);
    }
    return RF_OK;
}

static rf_status end_round(rf_search *search) {
    const rf_space *space = search->state;
    rf_sink *sink = &search->scene.sink;
    rf_pairs_job *round = &sink->job;
    const int64_t before = (round->first_row - search->job.first_row) * round->stride;
    round->indices += before;
    round->values = (char *)round->values + before * rf_type_size(round->type);
    if (*space == RF_DEVICE)
        return rf_cuda_launch(search->context, &rf_pairs_store_leaders,
                              grid_for(round->row_count * round->stride), sink);
    const int64_t count = round->row_count * sink->k;
    return rf_fetch_entries(search, sink->leaders, count, rf_host_batch(search->context, count),
                            store_on_host);
}

rf_status rf_cuda_nearest(rf_context *context, const rf_pairs_job *job) {
    static const rf_sink_steps steps = {begin_round, aim, take, end_round};
    const int64_t k = rf_min(job->stride, job->b.rows);
    const int64_t per_row = rf_min(3 * growth_for(k) * k + MARGIN_ENTRIES, job->b.rows);
    rf_space space = job->a.space;
    rf_search search;
    rf_status status = rf_search_open(&search, context, job, RF_SINK_NEAREST, per_row);
    if (status == RF_OK)
        status = rf_search_run(&search, &steps, &space);
    return rf_search_close(&search, status);
}
