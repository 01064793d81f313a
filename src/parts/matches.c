/* Matches in parts. Those of a window of rows are gathered from all its parts in a buffer of fixed
 * size, and sorted by row. A row's matches all come from one part, already in order. A window that
 * overflows the buffer is done again with fewer rows. */
#include "parts/division.h"

enum {
    LARGEST_BUFFER = 1 << 22,
    FORCED_BUFFER = 1 << 12, /* so that tests overflow it */
    ROOM_SHARE = 6,
    SHRINKING = 4
};

typedef struct match {
    uint32_t i, j;
    double value;
} match;

enum { MATCH_BYTES = sizeof(match) + 3 * sizeof(int64_t) }; /* as found, and as handed over */

typedef struct buffer {
    const rf_division *division;
    match *found;
    int64_t capacity;
    _Atomic int64_t count;
} buffer;

typedef struct part_matches {
    buffer *all;
    rf_row_list a, b;
} part_matches;

static int collect(void *user, int64_t count, const int64_t *i, const int64_t *j,
                   const void *values) {
    const part_matches *part = user;
    const rf_type type = part->all->division->job.type;
    const int64_t first = atomic_fetch_add(&part->all->count, count);
    if (first + count > part->all->capacity)
        return 1;
    for (int64_t m = 0; m < count; m++)
        part->all->found[first + m] =
            (match){(uint32_t)rf_listed_row(part->a, i[m]), (uint32_t)rf_listed_row(part->b, j[m]),
                    rf_load(values, type, m)};
    return 0;
}

static rf_status search_part(rf_context *context, rf_part part, const rf_part_job *opened,
                             void *argument) {
    buffer *all = argument;
    const rf_division *division = all->division;
    part_matches to = {all, rf_rows_of_a(division, part), rf_rows_of_b(division, part)};
    return part.b_count ? division->searcher->matches(context, &opened->job, collect, &to) : RF_OK;
}

/* A part of a matrix with itself may have found each pair both ways round. */
static bool is_wanted(const rf_pairs_job *job, match pair) {
    return !job->self || pair.i < pair.j;
}

static rf_status hand_over(const buffer *all, int64_t first, int64_t rows, rf_match_fn receive,
                           void *user) {
    static const char purpose[] = "a batch of matches";
    const rf_pairs_job *job = &all->division->job;
    const match *end = all->found + all->count;
    if (all->count == 0)
        return RF_OK;
    RF_RELEASED uint32_t *starts =
        rf_allocate(all->division->context, rows + 1, sizeof *starts, purpose);
    RF_RELEASED int64_t *i =
        rf_allocate(all->division->context, all->count, 3 * sizeof *i, purpose);
    if (!starts || !i)
        return RF_ERROR_MEMORY;
    int64_t *j = i + all->count;
    void *values = j + all->count;
    memset(starts, 0, (size_t)(rows + 1) * sizeof *starts);
    for (const match *m = all->found; m < end; m++)
        starts[m->i - first + 1] += is_wanted(job, *m);
    for (int64_t r = 0; r < rows; r++)
        starts[r + 1] += starts[r];
    for (const match *m = all->found; m < end; m++)
        if (is_wanted(job, *m)) {
            const int64_t place = starts[m->i - first]++;
            i[place] = m->i;
            j[place] = m->j;
            rf_store(values, job->type, place, m->value);
        }
    return starts[rows] && receive(user, starts[rows], i, j, values) ? rf_cancelled() : RF_OK;
}

/* The host names the matches, so it needs the list of allowed rows too. */
static rf_status fetch_allowed(rf_division *division) {
    const rf_mover *mover = division->searcher->mover;
    const int64_t count = division->b.list.count;
    if (division->by_sets || !mover->download || count == 0)
        return RF_OK;
    uint32_t *rows = rf_allocate(division->context, count, sizeof *rows, "a list of rows");
    division->b.list.rows = rows;
    return rows ? mover->download(division->context, rows, division->placed[1],
                                  (size_t)count * sizeof *rows)
                : RF_ERROR_MEMORY;
}

/* It gives up on a row that overflows the buffer alone. So many matches of a device's allowed rows
 * take longer to pass through the host than masking does. */
static rf_status search_windows(rf_division *division, buffer *all, rf_pairs_job *rest,
                                rf_match_fn receive, void *user) {
    const double total = (double)rest->row_count;
    const bool gives_up_early = !division->by_sets && rest->a.space == RF_DEVICE;
    for (int64_t rows = rest->row_count; rest->row_count > 0 && rows > 0;) {
        bool fits;
        rows = rf_min(rows, rest->row_count);
        RF_TRY(rf_divide_rows(division, rest->first_row, rows));
        RF_TRY(rf_finish_division(division, &fits));
        if (!fits)
            return RF_OK;
        all->count = 0;
        const double done = 1 - (double)rest->row_count / total;
        const rf_status status =
            rf_run_parts(division, done, done + (double)rows / total, search_part, all);
        if (status == RF_CANCELLED && !division->progress.cancelled) {
            rows = gives_up_early ? 0 : rows / SHRINKING;
            continue;
        }
        RF_TRY(status);
        RF_TRY(hand_over(all, rest->first_row, rows, receive, user));
        rest->first_row += rows;
        rest->row_count -= rows;
        rows *= all->count < all->capacity / SHRINKING ? 2 : 1;
    }
    return RF_OK;
}

static rf_status search_divided(rf_division *division, rf_pairs_job *rest, rf_match_fn receive,
                                void *user) {
    rf_context *context = division->context;
    const int64_t room = rf_budget_room(&context->host_memory, INT64_MAX) / ROOM_SHARE;
    const int64_t most = context->forced_engine ? FORCED_BUFFER : LARGEST_BUFFER;
    const int64_t capacity =
        rf_min(rf_min(room / MATCH_BYTES, most), rest->row_count * rest->b.rows);
    if ((rest->row_count + division->b.list.count) * (int64_t)sizeof(uint32_t) > room)
        return RF_OK;
    RF_TRY(fetch_allowed(division));
    RF_RELEASED match *found = rf_allocate(context, capacity, sizeof *found, "a batch of matches");
    return found ? search_windows(division, &(buffer){division, found, capacity, 0}, rest, receive,
                                  user)
                 : RF_ERROR_MEMORY;
}

rf_status rf_matches_in_parts(rf_context *context, const rf_searcher *searcher, rf_pairs_job *job,
                              rf_match_fn receive, void *user) {
    rf_division division;
    bool divided;
    rf_status status = rf_open_division(&division, context, searcher, job, &divided);
    if (status == RF_OK && divided)
        status = search_divided(&division, job, receive, user);
    rf_close_division(&division);
    return status;
}
