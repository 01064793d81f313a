/* Neighbours across ranks. Each rank finds the k nearest within its share of the base, and the
 * lists are merged by (value, index) on their way to the root. The values are exact, so that order
 * is the one that a single process uses. If the queries are the larger matrix, they are split
 * instead, and nothing has to be merged. */
#include "calls.h"
#include "share.h"

typedef struct list_entry {
    double score;  /* from rf_score */
    int64_t index; /* -1 pads a list */
} list_entry;

typedef struct nearest_search {
    rf_context *context;
    rf_metric metric;
    rf_type type;
    const rf_matrix *a, *b;
    const rf_pairs_options *options;
    bool self;
    int64_t k;
    int64_t *indices;
    char *values;
} nearest_search;

/* Queries are counted as the outputs count them. */
static int64_t row_of(const nearest_search *s, int64_t query) {
    return s->options->rows ? s->options->rows[query] : s->options->first_row + query;
}

static rf_status find_nearest(const nearest_search *s, interval queries, interval base_rows,
                              int64_t k, int64_t *indices, void *values) {
    const rf_filters filters =
        share_filters(s->options, s->options->rows ? 0 : row_of(s, queries.first), base_rows.first);
    rf_pairs_options options = {
        .has_cutoff = s->options->has_cutoff, .cutoff = s->options->cutoff, .filters = &filters};
    const int64_t asked = s->options->rows ? s->options->row_count : s->a->rows;
    const bool again = queries.count * (splits_queries(s->a, s->b) ? communicator.size : 1) < asked;
    const rf_matrix *base;
    if (queries.count == 0)
        return RF_OK;
    share_evict();
    RF_TRY(share_base(s->context, s->metric, s->b, base_rows, again, &base));
    if (s->options->rows) {
        options.rows = s->options->rows + queries.first;
        options.row_count = queries.count;
        for (int64_t q = 0; q < queries.count && !rf_is_sparse(s->a); q++)
            share_need((rf_matrix[]){dense_rows(s->a, (interval){options.rows[q], 1})});
        return rf_nearest(s->context, s->metric, s->a, base, k, &options, indices, values);
    }
    slice rows;
    rf_status status =
        slice_open(s->context, s->a, (interval){row_of(s, queries.first), queries.count}, &rows);
    if (status == RF_OK)
        status =
            rf_nearest(s->context, s->metric, &rows.matrix, base, k, &options, indices, values);
    slice_close(s->context, &rows);
    return status;
}

static rf_status search_by_queries(const nearest_search *s) {
    const interval mine = part_of((interval){0, s->options->row_count}, communicator.rank);
    const int64_t size = rf_type_size(s->type);
    RF_TRY(communicator_agree(find_nearest(s, mine, (interval){0, s->b->rows}, s->k,
                                           s->indices + mine.first * s->k,
                                           s->values + mine.first * s->k * size)));
    communicator_collect(s->indices, mine, s->k * (int64_t)sizeof *s->indices);
    communicator_collect(s->values, mine, s->k * size);
    return RF_OK;
}

static bool is_nearer(list_entry a, list_entry b) {
    if (a.index < 0 || b.index < 0)
        return b.index < 0;
    return rf_ranks_before(a.score, a.index, b.score, b.index);
}

/* Counts how many of the best k come from each list, and then merges from the back, in place. */
static void merge_lists(void *into, const void *from, const void *length) {
    list_entry *left = into;
    const list_entry *right = from;
    int64_t l = 0, r = 0;
    while (l + r < *(const int64_t *)length)
        is_nearer(left[l], right[r]) ? l++ : r++;
    while (r > 0)
        if (l > 0 && is_nearer(right[r - 1], left[l - 1])) {
            left[l + r - 1] = left[l - 1];
            l--;
        } else {
            left[l + r - 1] = right[r - 1];
            r--;
        }
}

/* One window's results from this rank's base, and the same as lists to merge. */
typedef struct buffers {
    int64_t width; /* of the results: one more than k, if a row may find itself */
    int64_t *indices;
    void *values;
    list_entry *lists;
} buffers;

static void make_lists(const nearest_search *s, interval window, int64_t first_row,
                       const buffers *own) {
    list_entry *list = own->lists;
    for (int64_t q = 0; q < window.count; q++) {
        const int64_t itself = s->self ? row_of(s, window.first + q) : -1;
        for (int64_t at = q * own->width, kept = 0; kept < s->k; at++) {
            const int64_t index = own->indices[at] < 0 ? -1 : first_row + own->indices[at];
            if (index >= 0 && index == itself)
                continue;
            *list++ = (list_entry){rf_score(s->metric, rf_load(own->values, s->type, at)), index};
            kept++;
        }
    }
}

static rf_status search_window(const nearest_search *s, interval window, const buffers *own) {
    const interval base_rows = part_of((interval){0, s->b->rows}, communicator.rank);
    RF_TRY(communicator_agree(
        find_nearest(s, window, base_rows, own->width, own->indices, own->values)));
    make_lists(s, window, base_rows.first, own);
    communicator_merge(own->lists, (int)window.count, s->k * (int64_t)sizeof(list_entry),
                       merge_lists, &s->k);
    for (int64_t at = 0; at < window.count * s->k && communicator.rank == 0; at++) {
        const int64_t place = window.first * s->k + at;
        s->indices[place] = own->lists[at].index;
        rf_store(s->values, s->type, place, rf_score(s->metric, own->lists[at].score));
    }
    return RF_OK;
}

static rf_status search_by_base(const nearest_search *s) {
    const int64_t queries = s->options->row_count, width = s->k + s->self;
    const int64_t query_bytes = width * (int64_t)(sizeof(list_entry) + 2 * sizeof(int64_t));
    const int64_t fit = communicator_least(buffer_bytes(s->context) / query_bytes);
    const int64_t most = rf_max(rf_min(rf_min(queries, rows_within(s->a, WINDOW_BYTES)), fit), 1);
    buffers own = {width, rf_allocate(s->context, most, (size_t)query_bytes, "the neighbours"),
                   NULL, NULL};
    rf_status status = communicator_agree(own.indices ? RF_OK : RF_ERROR_MEMORY);
    if (!own.indices)
        return status;
    own.values = own.indices + most * width;
    own.lists = (list_entry *)(own.indices + 2 * most * width);
    for (int64_t first = 0; first < queries && status == RF_OK; first += most)
        status = search_window(s, (interval){first, rf_min(most, queries - first)}, &own);
    rf_release(s->context, own.indices);
    return status;
}

/* NOLINTBEGIN(readability-non-const-parameter): `indices` is written through the search */
rf_status shared_nearest(rf_context *context, rf_metric metric, const rf_matrix *a,
                         const rf_matrix *b, int64_t k, const rf_pairs_options *options,
                         int64_t *indices, void *values) {
    const double call[] = {metric, (double)k, options->cutoff, (double)options->row_count};
    RF_TRY(communicator_begin(a, b, call, sizeof call / sizeof *call));
    if (k > INT32_MAX / 2)
        return rf_fail(RF_ERROR_MEMORY, "across ranks, -k must be below 2^30");
    const nearest_search s = {context, metric, rf_result_type(a, b), a, b ? b : a, options, !b, k,
                              indices, values};
    return splits_queries(a, b) ? search_by_queries(&s) : search_by_base(&s);
}
/* NOLINTEND(readability-non-const-parameter) */
