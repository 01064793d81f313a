/* Matches across ranks. Windows of queries pass by; each rank finds their matches in its share of
 * the base, and the root merges the lists by (i, j) and hands them on.
 *
 * A self-join goes in stripes of rows. The pairs within a stripe form a triangle, which is split by
 * area. For the rest, the base is the rows below the stripe, split anew each time. So no pair is
 * done twice, and every rank has the same work in every window. */
#include <stdlib.h>

#include "calls.h"
#include "share.h"

enum { BATCH = 4096, STRIPES_IN_SHARE = 4 };

typedef struct found_match {
    int64_t i, j;
    double value;
} found_match;

/* This rank's matches from one call, and then on the root everyone's, one rank after another. */
typedef struct list {
    found_match *found;
    int64_t count, capacity;
    int64_t quota; /* past this many, a rank stops at the end of the row */
    rf_type type;
    int64_t i_from, j_from; /* where the call's matrices start */
    int64_t stop;           /* the first row that it did not finish */
    bool out_of_memory;
} list;

/* In the order of j. Only a self-join has the first. */
enum { IN_STRIPE, IN_BASE, LISTS };

typedef struct match_cursor {
    const found_match *at, *end;
} match_cursor;

typedef struct match_search {
    rf_context *context;
    rf_metric metric;
    const rf_matrix *a, *b; /* `b` is NULL in a self-join */
    const rf_pairs_options *options;
    held_base stripe;
    list lists[LISTS];
    match_cursor *cursors; /* for each list and rank */
    int64_t *ends;         /* of each rank's matches in a list */
} match_search;

/* ---- One rank's part of a window ---- */

static bool reserve(list *l, int64_t count) {
    if (count > l->capacity) {
        const int64_t capacity = count + count / 2;
        found_match *found = realloc(l->found, (size_t)capacity * sizeof *found);
        l->out_of_memory = !found;
        l->found = found ? found : l->found;
        l->capacity = found ? capacity : l->capacity;
    }
    return !l->out_of_memory;
}

static rf_status no_memory(void) {
    return rf_fail(RF_ERROR_MEMORY, "no memory for the matches of a window");
}

static int keep_matches(void *user, int64_t count, const int64_t *i, const int64_t *j,
                        const void *values) {
    list *l = user;
    if (!reserve(l, l->count + count))
        return 1;
    for (int64_t m = 0; m < count; m++) {
        const found_match pair = {l->i_from + i[m], l->j_from + j[m], rf_load(values, l->type, m)};
        if (l->count >= l->quota && pair.i > l->found[l->count - 1].i) {
            l->stop = pair.i;
            return 1;
        }
        l->found[l->count++] = pair;
    }
    return 0;
}

static rf_status fill_list(const match_search *s, const rf_matrix *a, const rf_matrix *b,
                           rf_pairs_options options, list *l) {
    const rf_filters filters = share_filters(s->options, l->i_from, l->j_from);
    options.filters = &filters;
    const rf_status status = rf_matches(s->context, s->metric, a, b, &options, keep_matches, l);
    if (l->out_of_memory)
        return no_memory();
    return status == RF_CANCELLED ? RF_OK : status;
}

static rf_status search_base(match_search *s, interval window, interval base_rows, bool again) {
    const interval rows = splits_queries(s->a, s->b) ? part_of(window, communicator.rank) : window;
    const rf_matrix *base;
    slice queries;
    list *l = &s->lists[IN_BASE];
    l->i_from = rows.first;
    l->j_from = base_rows.first;
    RF_TRY(share_base(s->context, s->metric, s->b ? s->b : s->a, base_rows, again, &base));
    rf_status status = slice_open(s->context, s->a, rows, &queries);
    if (status == RF_OK)
        status = fill_list(s, &queries.matrix, base, *s->options, l);
    slice_close(s->context, &queries);
    return status;
}

/* Where a rank's rows of the window start. The rows from r on have about (end - r)^2 / 2 pairs
 * within the stripe. */
static int64_t cut_by_area(interval window, interval stripe, int rank) {
    if (rank == 0 || rank == communicator.size)
        return rank ? end_of(window) : window.first;
    const double top = (double)(end_of(stripe) - window.first);
    const double bottom = (double)(end_of(stripe) - end_of(window));
    const double left = top * top - (top * top - bottom * bottom) * rank / communicator.size;
    return rf_max(rf_min(end_of(stripe) - (int64_t)sqrt(left), end_of(window)), window.first);
}

static rf_status search_stripe(match_search *s, interval window, interval stripe, bool again) {
    const int64_t first = cut_by_area(window, stripe, communicator.rank);
    const rf_matrix *rows;
    rf_pairs_options options = *s->options;
    options.first_row = first - stripe.first;
    options.row_count = cut_by_area(window, stripe, communicator.rank + 1) - first;
    list *l = &s->lists[IN_STRIPE];
    l->i_from = l->j_from = stripe.first;
    RF_TRY(hold_base(s->context, s->metric, s->a, stripe, again, &s->stripe, &rows));
    return options.row_count ? fill_list(s, rows, NULL, options, l) : RF_OK;
}

/* Against `b`, the stripe is all of `a`. */
static rf_status search_window(match_search *s, interval window, interval stripe) {
    const bool again = end_of(window) < end_of(stripe);
    for (list *l = s->lists; l < s->lists + LISTS; l++) {
        l->count = 0;
        l->stop = end_of(window);
    }
    if (s->b) {
        const interval all = {0, s->b->rows};
        share_evict();
        return search_base(
            s, window, splits_queries(s->a, s->b) ? all : part_of(all, communicator.rank), again);
    }
    const interval below = {end_of(stripe), s->a->rows - end_of(stripe)};
    if (window.first == stripe.first)
        release_base(s->context, &s->stripe);
    RF_TRY(search_base(s, window, part_of(below, communicator.rank), again));
    return search_stripe(s, window, stripe, again);
}

/* ---- Bringing the lists together ---- */

/* Brings the matches of the rows before `done` to the root. */
static rf_status collect_list(match_search *s, int which, int64_t done) {
    list *l = &s->lists[which];
    match_cursor *cursors = s->cursors + (int64_t)which * communicator.size;
    while (l->count > 0 && l->found[l->count - 1].i >= done)
        l->count--;
    const int64_t total = communicator_total(l->count);
    RF_TRY(
        communicator_agree(communicator.rank > 0 || reserve(l, total + 1) ? RF_OK : no_memory()));
    communicator_append(l->found, l->count, sizeof(found_match), s->ends);
    for (int rank = 0; rank < communicator.size && communicator.rank == 0; rank++)
        cursors[rank] =
            (match_cursor){l->found + (rank ? s->ends[rank - 1] : 0), l->found + s->ends[rank]};
    return RF_OK;
}

/* The cursor that has the next match, or NULL. Within a row, earlier cursors have lower j. */
static match_cursor *next_cursor(const match_search *s) {
    match_cursor *best = NULL;
    for (match_cursor *c = s->cursors; c < s->cursors + (int64_t)LISTS * communicator.size; c++)
        if (c->at < c->end && (!best || c->at->i < best->at->i))
            best = c;
    return best;
}

static rf_status hand_on(const match_search *s, rf_match_fn receive, void *user) {
    int64_t i[BATCH], j[BATCH], count = 0;
    union {
        float f32[BATCH];
        double f64[BATCH];
    } values;
    for (match_cursor *c; (c = next_cursor(s));)
        for (const int64_t row = c->at->i; c->at < c->end && c->at->i == row; c->at++) {
            i[count] = row;
            j[count] = c->at->j;
            rf_store(&values, s->lists->type, count, c->at->value);
            count = (count + 1) % BATCH;
            if (count == 0 && receive(user, BATCH, i, j, &values))
                return rf_cancelled();
        }
    return count && receive(user, count, i, j, &values) ? rf_cancelled() : RF_OK;
}

/* Tall stripes mean few bases to build, but every rank holds the stripe beside its share. */
static int64_t stripe_rows(const match_search *s) {
    return rf_max(s->a->rows / communicator.size / STRIPES_IN_SHARE,
                  rows_within(s->a, communicator_least(buffer_bytes(s->context))));
}

/* A window shrinks when a rank could not finish it, and grows while the lists are short. If the
 * root cannot hand matches on, it just leaves: the others learn of that after their next window. */
static rf_status search_all(match_search *s, rf_match_fn receive, void *user) {
    const int64_t rows = s->a->rows, passing = rows_within(s->a, WINDOW_BYTES);
    const int64_t height = s->b ? rows : stripe_rows(s);
    const int64_t most =
        s->b ? passing * (splits_queries(s->a, s->b) ? communicator.size : 1) : height;
    const list *near = &s->lists[IN_STRIPE], *far = &s->lists[IN_BASE];
    for (int64_t done = 0, size = most; done < rows;) {
        const int64_t top = done - done % height;
        const interval stripe = {top, rf_min(height, rows - top)};
        const interval window = {done, rf_min(size, end_of(stripe) - done)};
        RF_TRY(communicator_agree(search_window(s, window, stripe)));
        done = communicator_least(rf_min(near->stop, far->stop));
        if (done < end_of(window))
            size = rf_max((done - window.first) * 3 / 4, 1);
        else if (communicator_least(rf_max(near->count, far->count) < far->quota / 2))
            size = rf_min(2 * size, most);
        RF_TRY(collect_list(s, IN_STRIPE, done));
        RF_TRY(collect_list(s, IN_BASE, done));
        if (communicator.rank == 0)
            RF_TRY(hand_on(s, receive, user));
    }
    return RF_OK;
}

rf_status shared_matches(rf_context *context, rf_metric metric, const rf_matrix *a,
                         const rf_matrix *b, const rf_pairs_options *options, rf_match_fn receive,
                         void *user) {
    RF_TRY(communicator_begin(a, b, (double[]){metric, options->cutoff}, 2));
    match_search s = {.context = context, .metric = metric, .a = a, .b = b, .options = options};
    s.ends = rf_allocate(context, communicator.size, sizeof *s.ends, "the ranks' lists");
    s.cursors =
        rf_allocate(context, communicator.size, LISTS * sizeof *s.cursors, "the ranks' lists");
    s.lists[IN_STRIPE] = s.lists[IN_BASE] = (list){
        .quota =
            buffer_bytes(context) / (int64_t)sizeof(found_match) / LISTS / communicator.size + 1,
        .type = rf_result_type(a, b)};
    rf_status status = communicator_agree(s.ends && s.cursors ? RF_OK : RF_ERROR_MEMORY);
    if (status == RF_OK)
        status = search_all(&s, receive, user);
    release_base(context, &s.stripe);
    free(s.lists[IN_STRIPE].found);
    free(s.lists[IN_BASE].found);
    rf_release(context, s.cursors);
    rf_release(context, s.ends);
    return status;
}
