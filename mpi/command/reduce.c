/* Reductions across ranks. Each rank takes an even share of the elements, as they lie in the file.
 * A result within one share is the library's; one that spans shares is merged from exact partials.
 *
 * Results whose elements follow each other are split "along": only those at the cuts need partials.
 * Results that are interleaved, such as the columns of a tall matrix, are split "across": every
 * rank has a partial for each. */
#include "api/validate.h"
#include "calls.h"
#include "core/bisect.h"
#include "partial.h"
#include "share.h"

enum {
    /* Interleaved results are split among ranks after all, if a rank's run of them is as long as a
     * read from disk, or if its part of each would be smaller than a partial. */
    READ_BYTES = 128 << 10,
    SHORTEST_PART = 512,
    LINES_AT_ONCE = 256, /* partials in memory */
    CHUNK = 16 << 10     /* elements of a line, whose cache lines then serve the next lines */
};

/* ---- Along ---- */

/* The first segment that starts at `element` or later; segments->count if there is none. */
static int64_t segment_from(const rf_segments *segments, int64_t element) {
    return RF_FIRST_WHERE(s, 0, segments->count, rf_segment_start(segments, s) >= element);
}

/* Where a rank's elements start; for communicator.size, where the last one's end. */
static int64_t cut_at(const rf_segments *segments, int rank) {
    const int64_t first = rf_segment_start(segments, 0);
    return part_of((interval){first, rf_segment_start(segments, segments->count) - first}, rank)
        .first;
}

/* The segment with elements on both sides of a rank's cut, or -1. */
static int64_t segment_across(const rf_segments *segments, int rank) {
    const int64_t cut = cut_at(segments, rank), next = segment_from(segments, cut);
    return rf_segment_start(segments, next) > cut ? next - 1 : -1;
}

/* The lowest cut through the same segment: its number is that of the segment's partial. */
static int partial_for(const rf_segments *segments, int cut) {
    while (segment_across(segments, cut - 1) == segment_across(segments, cut))
        cut--;
    return cut;
}

/* Adds elements of the row-major order: the rest of a row, whole rows, and the start of one. */
static rf_status add_elements(const reduction_job *job, partial *into, const rf_matrix *x,
                              interval elements, int64_t segment_start) {
    for (int64_t at = elements.first; at < end_of(elements);) {
        const int64_t col = at % x->cols, left = end_of(elements) - at;
        const int64_t rows = col == 0 ? rf_max(left / x->cols, 1) : 1;
        const rf_matrix band = dense_rows(x, (interval){at / x->cols, rows});
        const rf_matrix piece = dense_columns(&band, (interval){col, rf_min(x->cols - col, left)});
        RF_TRY(partial_add(job, into, &piece, at - segment_start, x->cols));
        at += piece.rows * piece.cols;
    }
    return RF_OK;
}

static void need_elements(const rf_matrix *x, interval elements) {
    if (elements.count == 0)
        return;
    const int64_t top = elements.first / x->cols, bottom = (end_of(elements) - 1) / x->cols;
    rf_matrix part = dense_rows(x, (interval){top, bottom - top + 1});
    if (x->col_stride == 1 && (x->rows == 1 || x->row_stride == x->cols))
        part = rf_dense(rf_element_address(x, top, elements.first % x->cols), x->type, 1,
                        elements.count);
    share_need(&part);
}

static rf_status reduce_into(const reduction_job *job, const rf_matrix *x,
                             const rf_reduce_options *options, int64_t place) {
    return rf_reduce(job->context, job->kind, x, options,
                     job->values + place * rf_type_size(job->type),
                     job->indices ? job->indices + place : NULL);
}

/* Blocks of a view with gaps have no view of their own, so they go as ragged segments. */
static rf_status reduce_listed(const reduction_job *job, const rf_matrix *x,
                               const rf_segments *segments, interval own) {
    int64_t *offsets = rf_allocate(job->context, own.count + 1, sizeof *offsets, "the offsets");
    if (!offsets)
        return RF_ERROR_MEMORY;
    for (int64_t s = 0; s <= own.count; s++)
        offsets[s] = rf_segment_start(segments, own.first + s);
    rf_reduce_options options = *job->options;
    options.over = RF_SEGMENTS;
    options.offsets = offsets;
    options.segments = own.count;
    const rf_status status = reduce_into(job, x, &options, own.first);
    rf_release(job->context, offsets);
    return status;
}

static rf_status reduce_own(const reduction_job *job, const rf_matrix *x,
                            const rf_segments *segments, interval own) {
    rf_reduce_options options = *job->options;
    rf_matrix part = *x;
    if (own.count <= 0)
        return RF_OK;
    if (options.over == RF_SEGMENTS) {
        options.offsets += own.first;
        options.segments = own.count;
    } else if (options.over == RF_ROWS || options.over == RF_COLUMNS) {
        options.over = RF_ROWS;
        part = dense_rows(x, own);
    } else if (x->col_stride == 1 && (x->rows == 1 || x->row_stride == x->cols)) {
        const int64_t first = rf_segment_start(segments, own.first);
        part = rf_dense(rf_element_address(x, 0, first), x->type, 1,
                        rf_segment_start(segments, end_of(own)) - first);
    } else {
        return reduce_listed(job, x, segments, own);
    }
    return reduce_into(job, &part, &options, own.first);
}

/* The segments that lie wholly within this rank's elements. */
static interval own_segments(const rf_segments *segments) {
    const int next = communicator.rank + 1;
    const int64_t first = segment_from(segments, cut_at(segments, communicator.rank));
    const int64_t end = next == communicator.size ? segments->count
                                                  : segment_from(segments, cut_at(segments, next)) -
                                                        (segment_across(segments, next) >= 0);
    return (interval){first, rf_max(end - first, 0)};
}

/* Gives the segments at this rank's two cuts their partials. */
static rf_status reduce_edges(const reduction_job *job, const rf_matrix *x,
                              const rf_segments *segments, partial *partials) {
    const int64_t begin = cut_at(segments, communicator.rank),
                  end = cut_at(segments, communicator.rank + 1);
    for (int64_t cut = communicator.rank, seen = -1; cut <= communicator.rank + 1; cut++) {
        const int64_t s = segment_across(segments, (int)cut);
        if (s < 0 || s == seen)
            continue;
        const int64_t start = rf_segment_start(segments, s), from = rf_max(start, begin);
        const interval elements = {from, rf_min(rf_segment_start(segments, s + 1), end) - from};
        RF_TRY(add_elements(job, &partials[partial_for(segments, (int)cut)], x, elements, start));
        seen = s;
    }
    return RF_OK;
}

static rf_status reduce_along(const reduction_job *job, const rf_matrix *x,
                              const rf_segments *segments) {
    const int64_t begin = cut_at(segments, communicator.rank);
    const interval own = own_segments(segments);
    need_elements(x, (interval){begin, cut_at(segments, communicator.rank + 1) - begin});
    RF_TRY(communicator_agree(reduce_own(job, x, segments, own)));
    communicator_collect(job->values, own, rf_type_size(job->type));
    if (job->indices)
        communicator_collect(job->indices, own, sizeof *job->indices);

    partial *partials = partials_create(job->context, communicator.size);
    const rf_status status =
        communicator_agree(partials ? reduce_edges(job, x, segments, partials) : RF_ERROR_MEMORY);
    if (status == RF_OK) {
        partials_merge(job, partials, communicator.size);
        for (int cut = 1; cut < communicator.size && communicator.rank == 0; cut++)
            if (segment_across(segments, cut) >= 0 && partial_for(segments, cut) == cut)
                partial_finish(job, &partials[cut], segment_across(segments, cut));
    }
    rf_release(job->context, partials);
    return status;
}

/* ---- Across: each rank takes some columns of a view that lies column by column ---- */

static rf_status add_columns(const reduction_job *job, const rf_matrix *lines, partial *partials) {
    const interval cols = part_of((interval){0, lines->cols}, communicator.rank);
    const rf_matrix mine = dense_columns(lines, cols);
    share_need(&mine);
    if (job->options->over == RF_WHOLE)
        return partial_add(job, partials, &mine, cols.first, lines->cols);
    for (int64_t col = 0; col < mine.cols; col += CHUNK) {
        const rf_matrix chunk =
            dense_columns(&mine, (interval){col, rf_min(CHUNK, mine.cols - col)});
        for (int64_t row = 0; row < mine.rows; row++) {
            const rf_matrix line = dense_rows(&chunk, (interval){row, 1});
            RF_TRY(partial_add(job, &partials[row], &line, cols.first + col, 0));
        }
    }
    return RF_OK;
}

static rf_status reduce_across(const reduction_job *job, const rf_matrix *x, int64_t results) {
    const int64_t fit = communicator_least(buffer_bytes(job->context) / (int64_t)sizeof(partial));
    const int64_t most = rf_max(rf_min(fit, LINES_AT_ONCE), 1);
    rf_status status = RF_OK;
    for (int64_t first = 0; first < results && status == RF_OK; first += most) {
        const int64_t count = rf_min(most, results - first);
        const rf_matrix lines =
            job->options->over == RF_WHOLE ? *x : dense_rows(x, (interval){first, count});
        partial *partials = partials_create(job->context, count);
        status =
            communicator_agree(partials ? add_columns(job, &lines, partials) : RF_ERROR_MEMORY);
        if (status == RF_OK)
            partials_merge(job, partials, count);
        for (int64_t p = 0; p < count && status == RF_OK && communicator.rank == 0; p++)
            partial_finish(job, &partials[p], first + p);
        rf_release(job->context, partials);
    }
    return status;
}

static bool goes_across(const rf_matrix *x, rf_over over) {
    if (x->rows == 1 || x->row_stride >= x->col_stride || over == RF_BLOCKS || over == RF_SEGMENTS)
        return false;
    return over == RF_WHOLE || (x->rows * rf_type_size(x->type) / communicator.size < READ_BYTES &&
                                x->cols / communicator.size >= SHORTEST_PART);
}

rf_status reduce_on_root(rf_context *context, rf_reduction kind, const rf_matrix *x,
                         const rf_reduce_options *options, void *values, int64_t *indices) {
    if (communicator.rank)
        return communicator_agree(RF_OK);
    if (!rf_is_sparse(x))
        share_need(x);
    return communicator_agree(rf_reduce(context, kind, x, options, values, indices));
}

/* Every rank has had to read all of a sparse matrix, which takes longer than reducing it. Partials
 * have no weights, and round to the usual type. */
rf_status shared_reduce(rf_context *context, rf_reduction kind, const rf_matrix *x,
                        const rf_reduce_options *options, void *values, int64_t *indices) {
    const int64_t results = rf_reduce_count(x, options), total = x->rows * x->cols;
    const double call[] = {
        kind,          options->over,  options->skip_nan, (double)options->block, (double)results,
        options->type, !options->keys, !options->weights};
    RF_TRY(communicator_begin(x, NULL, call, sizeof call / sizeof *call));
    const bool empty = total == 0 || results <= 0;
    if (options->keys && options->over == RF_COLUMNS && !empty)
        return shared_reduce_by_key(context, kind, x, options, values, indices);
    if (empty || rf_is_sparse(x) || options->keys || options->weights ||
        (options->type && options->type != rf_result_type(x, NULL)))
        return reduce_on_root(context, kind, x, options, values, indices);

    const reduction_job job = {context, kind,   rf_result_type(x, NULL),
                               options, values, kind >= RF_ARGMIN ? indices : NULL};
    const rf_matrix view = options->over == RF_COLUMNS ? rf_transposed(x) : *x;
    share_evict();
    if (goes_across(&view, options->over))
        return reduce_across(&job, &view, results);
    rf_segments segments;
    RF_TRY(rf_find_segments(x, options, &segments));
    return reduce_along(&job, &view, &segments);
}
