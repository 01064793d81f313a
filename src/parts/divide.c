/* Whether to divide a search, and into which parts. This decides only time and memory. */
#include "parts/division.h"

enum {
    ROOM_SHARE = 3,  /* of the memory that is left: for lists, and again for a part */
    LEAST_CALLS = 8, /* matches that take no longer than so many calls are not sorted into sets */
    COUNTS_PER_CALL = 2 /* counting the allowed rows takes a small share of a call */
};

/* Beyond this share of allowed rows, masking costs the engines less than a copy does. */
#define MOST_GATHERED 0.7

static bool is_forced(const rf_context *context) {
    return rf_is_forced(context, RF_FORCE_SETS) || rf_is_forced(context, RF_FORCE_PARTS);
}

static bool has_room(const rf_division *division, const rf_mover *mover, double bytes) {
    const int64_t wanted = (int64_t)fmin(ROOM_SHARE * bytes, 0x1p62);
    return mover->room(division->context, wanted) >= wanted;
}

/* A matrix with itself may take each pair once for both rows, which no other part can. */
static int64_t most_allowed(const rf_division *division) {
    const rf_searcher *searcher = division->searcher;
    const rf_pairs_job *job = &division->job;
    const double pairs = (double)job->row_count / searcher->queries_per_read;
    const double whole =
        (job->prepared ? searcher->prepared : searcher->unprepared) + pairs / (job->self ? 2 : 1);
    const double share = whole / (searcher->gathering + searcher->unprepared + pairs);
    return is_forced(division->context)
               ? job->b.rows
               : (int64_t)(fmin(share, MOST_GATHERED) * (double)job->b.rows);
}

static bool can_divide(const rf_division *division) {
    const rf_pairs_job *job = &division->job;
    const bool movable =
        job->a.space == RF_HOST || !(rf_is_sparse(&job->a) || rf_is_sparse(&job->b));
    return movable && job->b.cols > 0 && rf_max(job->a.rows, job->b.rows) <= INT32_MAX &&
           (!division->context->forced_engine || is_forced(division->context));
}

/* Masking a set costs each query much the same however many rows B has. So where queries are about
 * as many as those, far fewer repay sorting them. */
static bool sorting_pays(const rf_searcher *searcher, const rf_pairs_job *job) {
    enum { SIMILAR = 4, FEWER = 16 };
    const double row_terms = (double)job->row_count * rf_pair_terms(job);
    const double all_terms = row_terms * (double)job->b.rows / (job->self ? 2 : 1);
    return row_terms * (SIMILAR * job->row_count >= job->b.rows ? FEWER : 1) >=
               searcher->sorting_terms &&
           (job->indices || all_terms > LEAST_CALLS * searcher->call_terms);
}

/* Work that is done again is not reported again. */
static int report(void *argument, double fraction) {
    rf_scaled_progress *progress = argument;
    progress->reported =
        fmax(progress->reported, fmin(progress->from + fraction * progress->span, 1));
    progress->cancelled |= progress->report(progress->user, progress->reported) != 0;
    return progress->cancelled;
}

rf_status rf_open_division(rf_division *division, rf_context *context, const rf_searcher *searcher,
                           const rf_pairs_job *job, bool *pays) {
    *division = (rf_division){.context = context,
                              .searcher = searcher,
                              .job = *job,
                              .progress = {context->progress, context->progress_user}};
    context->progress = context->progress ? report : NULL;
    context->progress_user = &division->progress;
    *pays = false;
    const rf_mover *mover = searcher->mover;
    const double rows = (double)job->b.rows, queries = (double)job->row_count;
    const double reads = job->prepared ? searcher->prepared : searcher->unprepared;
    const double row_terms = (queries + reads * searcher->queries_per_read) * rf_pair_terms(job);
    if (!(job->filters.within.a || job->filters.allow) || !can_divide(division))
        return RF_OK;

    if (job->filters.within.a && (sorting_pays(searcher, job) || is_forced(context)) &&
        has_room(division, &rf_host_mover, (rows + queries) * RF_SORTED_ROW_BYTES)) {
        *pays = division->by_sets = true;
        return rf_sort_rows(context, mover, job->filters.within.b, 0, job->b.rows, &division->b);
    }
    const int64_t most = most_allowed(division);
    if (!job->filters.allow || !has_room(division, mover, (double)most * sizeof(uint32_t)) ||
        (rows * row_terms < searcher->call_terms / COUNTS_PER_CALL && !is_forced(context)))
        return RF_OK;
    RF_TRY(mover->list_allowed(context, job->filters.allow, job->b.rows, most, &division->placed[1],
                               &division->b.list.count));
    *pays = division->b.list.count <= most;
    return RF_OK;
}

static void drop_parts(rf_division *division) {
    rf_release(division->context, division->parts);
    division->searcher->mover->release(division->context, division->placed[0]);
    rf_release_sorted(division->context, &division->a);
    division->parts = NULL;
    division->placed[0] = NULL;
}

rf_status rf_divide_rows(rf_division *division, int64_t first, int64_t count) {
    rf_context *context = division->context;
    const rf_pairs_job *job = &division->job;
    drop_parts(division);
    if (!division->by_sets) {
        division->count = 1;
        division->parts = rf_allocate(context, 1, sizeof(rf_part), "the parts of a search");
        if (!division->parts)
            return RF_ERROR_MEMORY;
        *division->parts = (rf_part){.a_first = (uint32_t)first,
                                     .a_count = (uint32_t)count,
                                     .b_count = (uint32_t)division->b.list.count};
        return RF_OK;
    }
    division->a_is_b = job->self && count == job->b.rows;
    if (!division->a_is_b)
        RF_TRY(rf_sort_rows(context, division->searcher->mover, job->filters.within.a, first, count,
                            &division->a));
    return rf_find_sets(context, division->a_is_b ? &division->b : &division->a, &division->b,
                        &division->parts, &division->count);
}

static double pairs_of(rf_part part) {
    return (double)part.a_count * (double)part.b_count;
}

/* Neighbouring sets share a call while the pairs that it must mask cost less than another call. */
static void join_parts(rf_division *division) {
    const double most_masked = division->searcher->call_terms / rf_pair_terms(&division->job);
    rf_part *last = division->parts;
    double wanted = pairs_of(*last);
    for (const rf_part *next = last + 1; next < division->parts + division->count; next++) {
        const rf_part both = {.a_first = last->a_first,
                              .a_count = last->a_count + next->a_count,
                              .b_first = last->b_first,
                              .b_count = next->b_first + next->b_count - last->b_first};
        wanted += pairs_of(*next);
        if (last->a_first + last->a_count == next->a_first &&
            pairs_of(both) - wanted <= most_masked) {
            *last = both;
        } else {
            *++last = *next;
            wanted = pairs_of(*last);
        }
    }
    division->count = last + 1 - division->parts;
}

static rf_status place_list(const rf_division *division, rf_row_list list, uint32_t **placed) {
    const rf_mover *mover = division->searcher->mover;
    if (!mover->upload || !list.rows || *placed)
        return RF_OK;
    RF_TRY(
        mover->allocate(division->context, placed, list.count, sizeof **placed, "a list of rows"));
    return mover->upload(division->context, *placed, list.rows,
                         (size_t)list.count * sizeof **placed);
}

rf_status rf_finish_division(rf_division *division, bool *fits) {
    *fits = true;
    if (division->count == 0)
        return RF_OK;
    join_parts(division);
    double most = 0;
    for (int64_t n = 0; n < division->count; n++)
        most = fmax(most, rf_part_bytes(division, division->parts[n]));
    const double lists =
        (double)(division->a.list.count + division->b.list.count) * sizeof(uint32_t);
    *fits = has_room(division, division->searcher->mover, lists + most);
    if (!*fits)
        return RF_OK;
    RF_TRY(place_list(division, division->a.list, &division->placed[0]));
    return place_list(division, division->b.list, &division->placed[1]);
}

void rf_close_division(rf_division *division) {
    division->context->progress = division->progress.report;
    division->context->progress_user = division->progress.user;
    drop_parts(division);
    division->searcher->mover->release(division->context, division->placed[1]);
    rf_release_sorted(division->context, &division->b);
}

rf_row_list rf_rows_of_a(const rf_division *division, rf_part part) {
    return (rf_row_list){(division->a_is_b ? &division->b : &division->a)->list.rows, part.a_first,
                         part.a_count};
}

rf_row_list rf_rows_of_b(const rf_division *division, rf_part part) {
    const uint32_t *rows = division->b.list.rows;
    return (rf_row_list){rows ? rows : division->placed[1], part.b_first, part.b_count};
}
