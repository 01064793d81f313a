/* Matches across ranks. Windows of queries pass by; each rank finds their matches in its share of
 * the base, and the root merges the lists by (i, j) and hands them on.
 *
 * A self-join goes in stripes of queries. Rows above a stripe are done with, so the rest are split
 * anew for each, and every rank has the same work in every stripe. */
#include <stdlib.h>

#include "engine.h"
#include "share.h"

enum {
    BATCH = 4096,
    /* Taking a row into a base costs about as much as comparing it with this many others. */
    ROW_COST = 512
};

typedef struct match {
    int64_t i, j;
    double value;
} match;

typedef struct search {
    rf_context *context;
    rf_metric metric;
    rf_type type;
    const rf_matrix *a, *b;
    const rf_pairs_options *options;
    bool self, by_queries;

    /* This rank's matches in the current window, and then on the root everyone's. */
    match *found;
    int64_t count, capacity;
    int64_t quota;          /* past this many, a rank stops at the end of the row */
    int64_t i_from, j_from; /* where this rank's queries and base start */
    int64_t stop;           /* the first row that it did not finish */
    rf_status status;

    int64_t *heads, *ends; /* of each rank's list */
} search;

static rf_status reserve(search *s, int64_t count) {
    if (count <= s->capacity)
        return RF_OK;
    const int64_t capacity = count + count / 2;
    match *found = realloc(s->found, (size_t)capacity * sizeof *found);
    if (!found)
        return rf_fail(RF_ERROR_MEMORY, "no memory for the matches of a window");
    s->found = found;
    s->capacity = capacity;
    return RF_OK;
}

static int keep_matches(void *user, int64_t count, const int64_t *i, const int64_t *j,
                        const void *values) {
    search *s = user;
    s->status = reserve(s, s->count + count);
    for (int64_t m = 0; m < count && s->status == RF_OK; m++) {
        const match pair = {s->i_from + i[m], s->j_from + j[m], rf_load(values, s->type, m)};
        if (s->count >= s->quota && pair.i > s->found[s->count - 1].i) {
            s->stop = pair.i;
            return 1;
        }
        if (!s->self || pair.i < pair.j)
            s->found[s->count++] = pair;
    }
    return s->status != RF_OK;
}

static rf_status find_matches(search *s, range window, range base_rows, bool again) {
    const range rows = s->by_queries ? part_of(window, team.rank) : window;
    const rf_matrix *base;
    slice queries;
    s->count = 0;
    s->i_from = rows.first;
    s->j_from = base_rows.first;
    s->stop = end_of(window);
    RF_TRY(share_base(s->context, s->metric, s->b, base_rows, again, &base));
    rf_status status = slice_open(s->context, s->a, rows, &queries);
    if (status == RF_OK)
        status =
            rf_matches(s->context, s->metric, &queries.matrix, base, s->options, keep_matches, s);
    slice_close(s->context, &queries);
    if (s->status)
        return rf_fail(s->status, "no memory for the matches of a window");
    return status == RF_CANCELLED ? RF_OK : status;
}

/* The rank whose list has the next match, or -1. Within a row, lower ranks have lower j. */
static int next_rank(const search *s) {
    int best = -1;
    for (int rank = 0; rank < team.size; rank++)
        if (s->heads[rank] < s->ends[rank] &&
            (best < 0 || s->found[s->heads[rank]].i < s->found[s->heads[best]].i))
            best = rank;
    return best;
}

static rf_status hand_on(search *s, rf_match_fn receive, void *user) {
    int64_t i[BATCH], j[BATCH], count = 0;
    union {
        float f32[BATCH];
        double f64[BATCH];
    } values;
    for (int rank = 0; rank < team.size; rank++)
        s->heads[rank] = rank ? s->ends[rank - 1] : 0;
    for (int rank; (rank = next_rank(s)) >= 0;) {
        int64_t *head = &s->heads[rank];
        for (const int64_t row = s->found[*head].i;
             *head < s->ends[rank] && s->found[*head].i == row; ++*head) {
            i[count] = row;
            j[count] = s->found[*head].j;
            rf_store(&values, s->type, count, s->found[*head].value);
            count = (count + 1) % BATCH;
            if (count == 0 && receive(user, BATCH, i, j, &values))
                return rf_cancelled();
        }
    }
    return count && receive(user, count, i, j, &values) ? rf_cancelled() : RF_OK;
}

/* Brings the matches of the rows that every rank finished to the root, and gives the row after. */
static rf_status collect_matches(search *s, int64_t *done) {
    *done = team_least(s->stop);
    while (s->count > 0 && s->found[s->count - 1].i >= *done)
        s->count--;
    const int64_t total = team_total(s->count);
    RF_TRY(team_agree(team.rank == 0 ? reserve(s, total) : RF_OK));
    team_append(s->found, s->count, sizeof(match), s->ends);
    return RF_OK;
}

/* With stripes of w rows, a self-join of n does n w / 2 pairs twice, and takes n^2 / 2w rows into
 * bases. The sum of the two is least where w^2 = n ROW_COST. */
static int64_t stripe_rows(const search *s) {
    return s->self ? (int64_t)sqrt((double)s->a->rows * ROW_COST) : s->a->rows;
}

/* A window shrinks when a rank could not finish it, and grows while the lists are short. If the
 * root cannot hand matches on, it just leaves: the others learn of that after their next window. */
static rf_status search_windows(search *s, rf_match_fn receive, void *user) {
    const int64_t rows = s->a->rows, stripe = stripe_rows(s);
    const int64_t most = window_rows(s->a) * (s->by_queries ? team.size : 1);
    for (int64_t done = 0, size = most; done < rows;) {
        const int64_t top = done - done % stripe, bottom = rf_min(top + stripe, rows);
        const range window = {done, rf_min(size, bottom - done)}, left = {top, s->b->rows - top};
        const range base_rows = s->by_queries ? left : part_of(left, team.rank);
        RF_TRY(team_agree(find_matches(s, window, base_rows, end_of(window) < bottom)));
        RF_TRY(collect_matches(s, &done));
        if (done < end_of(window))
            size = rf_max((done - window.first) * 3 / 4, 1);
        else if (team_least(s->count < s->quota / 2))
            size = rf_min(2 * size, most);
        if (team.rank == 0)
            RF_TRY(hand_on(s, receive, user));
    }
    return RF_OK;
}

rf_status shared_matches(rf_context *context, rf_metric metric, const rf_matrix *a,
                         const rf_matrix *b, const rf_pairs_options *options, rf_match_fn receive,
                         void *user) {
    RF_TRY(team_begin(a, b, (double[]){metric, options->cutoff}, 2));
    search s = {.context = context,
                .metric = metric,
                .type = rf_result_type(a, b),
                .a = a,
                .b = b ? b : a,
                .options = options,
                .self = !b,
                .by_queries = splits_queries(a, b),
                .quota = buffer_bytes(context) / (int64_t)sizeof(match) / team.size + 1,
                .heads = rf_allocate(context, team.size, 2 * sizeof(int64_t), "the ranks' lists")};
    rf_status status = team_agree(s.heads ? RF_OK : RF_ERROR_MEMORY);
    if (status == RF_OK) {
        s.ends = s.heads + team.size;
        status = search_windows(&s, receive, user);
    }
    rf_release(context, s.heads);
    free(s.found);
    return status;
}
