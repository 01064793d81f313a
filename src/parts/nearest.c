/* Neighbours in parts. A part of consecutive queries writes straight into the job's result. */
#include "parts/division.h"

static rf_status search_part(rf_context *context, rf_part part, const rf_part_job *opened,
                             void *argument) {
    const rf_division *division = argument;
    const rf_searcher *searcher = division->searcher;
    const rf_pairs_job *whole = &division->job;
    const int64_t places = part.a_count * whole->stride, size = rf_type_size(whole->type);
    rf_pairs_job job = opened->job;
    int64_t *block = NULL;
    if (opened->a.rows) {
        RF_TRY(searcher->mover->allocate(context, &block, places, sizeof *block + (size_t)size,
                                         "the neighbours"));
        job.indices = block;
        job.values = block + places;
    } else {
        const int64_t before = (part.a_first - whole->first_row) * whole->stride;
        job.indices += before;
        job.values = (char *)job.values + before * size;
    }
    rf_status status = part.b_count ? searcher->nearest_in_part(context, &job) : RF_OK;
    if (status == RF_OK)
        status = searcher->mover->scatter_neighbours(
            context, &(rf_part_neighbours){opened->a, opened->b, job.indices, job.values, *whole});
    searcher->mover->release(context, block);
    return status;
}

/* Leaves the sets that the back end has not taken. */
static rf_status search_small_sets(rf_division *division) {
    rf_small_sets taken = {-1, -1};
    if (!division->by_sets || !division->searcher->nearest_in_sets ||
        rf_is_forced(division->context, RF_FORCE_PARTS))
        return RF_OK;
    division->progress.span = 1;
    RF_TRY(division->searcher->nearest_in_sets(division->context, &division->job, division->parts,
                                               division->count, division->b.list.rows, &taken));
    int64_t left = 0;
    for (int64_t n = 0; n < division->count; n++)
        if (!rf_is_small(taken, division->parts[n]))
            division->parts[left++] = division->parts[n];
    division->count = left;
    return RF_OK;
}

static rf_status search_divided(rf_division *division, bool *done) {
    RF_TRY(rf_divide_rows(division, division->job.first_row, division->job.row_count));
    RF_TRY(search_small_sets(division));
    RF_TRY(rf_finish_division(division, done));
    return *done ? rf_run_parts(division, 0, 1, search_part, division) : RF_OK;
}

rf_status rf_nearest_in_parts(rf_context *context, const rf_searcher *searcher,
                              const rf_pairs_job *job) {
    rf_division division;
    bool divided;
    rf_status status = rf_open_division(&division, context, searcher, job, &divided);
    if (status == RF_OK && divided)
        status = search_divided(&division, &divided);
    rf_close_division(&division);
    return status != RF_OK || divided ? status : searcher->nearest(context, job);
}
