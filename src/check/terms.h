/* Finding and reading the elements behind one entry of a result. Both C and CUDA compile this. */
#ifndef RF_CHECK_TERMS_H
#define RF_CHECK_TERMS_H

#include "core/job.h"
#include "core/unfolding.h"

typedef enum rf_entry_kind {
    RF_PER_SEGMENT, /* of each row of `a` */
    RF_PER_ELEMENT, /* a prefix of such a segment */
    RF_PER_ROW,     /* of `a` with the same row of `b`; a single row meets all */
    RF_PER_PAIR     /* of a row of `a` and a row of `b` */
} rf_entry_kind;

/* The operands, unfolded so that an entry's terms lie along a row. CSR is only on the host, and its
 * segments may run on through all of its rows. */
typedef struct rf_operands {
    rf_entry_kind kind;
    rf_unfolding a, b;
    bool has_b, exclusive;
    rf_segments segments;
    const int64_t *members; /* if not NULL, the segments are ranges of this list of places */
    int64_t inner;          /* the entries of one segment or element are so many rows' apart */
    /* RF_PER_PAIR: each `height` rows of `a`, from `first_row` on, meet `width` rows of `b`. */
    int64_t first_row, height, width;
} rf_operands;

/* The terms of one entry: `count` places along a row of each operand. */
typedef struct rf_entry_terms {
    const rf_unfolding *a, *b; /* `b` may be NULL */
    int64_t a_row, b_row, first, count;
    const int64_t *members;
} rf_entry_terms;

RF_INLINE rf_entry_terms rf_terms_of_segment(const rf_operands *of, int64_t row, int64_t segment) {
    const int64_t first = rf_segment_start(&of->segments, segment);
    const rf_entry_terms terms = {&of->a,     of->has_b ? &of->b : NULL,
                                  row,        row,
                                  first,      rf_segment_start(&of->segments, segment + 1) - first,
                                  of->members};
    return terms;
}

RF_INLINE rf_entry_terms rf_terms_of_entry(const rf_operands *of, int64_t entry) {
    if (of->kind >= RF_PER_ROW) {
        rf_entry_terms terms = rf_terms_of_segment(of, 0, 0);
        const bool all = of->kind == RF_PER_PAIR;
        terms.a_row = all ? of->first_row + entry / of->width : entry % of->a.matrix.rows;
        terms.b_row = all ? entry / of->width / of->height * of->width + entry % of->width
                          : entry % of->b.matrix.rows;
        return terms;
    }
    const int64_t length = of->kind == RF_PER_SEGMENT ? of->segments.count : of->segments.total;
    const int64_t along = entry / of->inner % length;
    const int64_t row = entry / of->inner / length * of->inner + entry % of->inner;
    if (of->kind == RF_PER_SEGMENT)
        return rf_terms_of_segment(of, row, along);
    rf_entry_terms terms = rf_terms_of_segment(
        of, row,
        RF_FIRST_WHERE(s, 0, of->segments.count, rf_segment_start(&of->segments, s + 1) > along));
    terms.count = along + !of->exclusive - terms.first;
    return terms;
}

/* RF_PER_ELEMENT: the entry for a place along a row. */
RF_INLINE int64_t rf_entry_of_element(const rf_operands *of, int64_t row, int64_t place) {
    return (row / of->inner * of->segments.total + place) * of->inner + row % of->inner;
}

RF_INLINE int64_t rf_place_of_term(const rf_entry_terms *terms, int64_t k) {
    return terms->members ? terms->members[terms->first + k] : terms->first + k;
}

RF_INLINE rf_term rf_element_along(const rf_unfolding *x, int64_t row, int64_t place) {
    const int64_t cols = x->matrix.cols;
    const bool beyond = rf_is_sparse(&x->matrix) && place >= cols;
    return rf_term_at(x, beyond ? place / cols : row, beyond ? place % cols : place);
}

/* ---- Reading them in order ---- */

typedef enum rf_pace {
    RF_BY_STRIDES,
    RF_BY_LOOKING_UP,
    RF_BY_STORED_RUN, /* of CSR alone, leaving out its zeros */
    RF_BY_STORED_PAIRS
} rf_pace;

typedef struct rf_term_reader {
    rf_pace pace;
    int64_t k; /* the number of the latest term */
    double x, y;
    int64_t a_offset, b_offset;
    rf_row_cursor a, b;
} rf_term_reader;

/* The entry of CSR at a position of the row-major order, or the next after it. */
RF_INLINE int64_t rf_entry_from(const rf_matrix *x, int64_t position) {
    return position >= x->rows * x->cols ? x->entries
                                         : rf_find_entry(x, position / x->cols, position % x->cols);
}

/* Unless it is to give `every` place, it may leave out those where both elements are zero. */
RF_INLINE rf_term_reader rf_read_terms(const rf_entry_terms *terms, bool every) {
    rf_term_reader reader;
    memset(&reader, 0, sizeof reader);
    reader.k = -1;
    const rf_unfolding *a = terms->a, *b = terms->b ? terms->b : a;
    const bool sparse = rf_is_sparse(&a->matrix) || rf_is_sparse(&b->matrix);
    reader.pace = RF_BY_LOOKING_UP;
    if (terms->members || terms->count == 0 || a->col_axes > 1 || b->col_axes > 1)
        return reader;
    if (!sparse) {
        reader.pace = RF_BY_STRIDES;
        reader.a_offset = rf_row_offset(a, terms->a_row) + rf_col_offset(a, terms->first);
        reader.b_offset =
            terms->b ? rf_row_offset(b, terms->b_row) + rf_col_offset(b, terms->first) : 0;
    }
#ifndef __CUDA_ARCH__
    const int64_t cols = a->matrix.cols, start = terms->a_row * cols + terms->first;
    if (sparse && !every && !terms->b) {
        reader.pace = RF_BY_STORED_RUN;
        reader.a = (rf_row_cursor){&a->matrix, start / cols, rf_entry_from(&a->matrix, start),
                                   rf_entry_from(&a->matrix, start + terms->count)};
    } else if (sparse && !every && terms->count == cols && b->matrix.cols == cols) {
        reader.pace = RF_BY_STORED_PAIRS;
        reader.a = rf_walk_row(&a->matrix, terms->a_row, 0, cols);
        reader.b = rf_walk_row(&b->matrix, terms->b_row, 0, cols);
    }
#endif
    (void)every;
    return reader;
}

#ifndef __CUDA_ARCH__
RF_COLD bool rf_next_stored_term(const rf_entry_terms *terms, rf_term_reader *reader) {
    rf_row_cursor *a = &reader->a, *b = &reader->b;
    const int64_t left = rf_next_column(a), right = rf_next_column(b);
    if (left == INT64_MAX && right == INT64_MAX)
        return false;
    reader->k = rf_min(left, right);
    if (reader->pace == RF_BY_STORED_RUN) {
        while (rf_row_start(a->x, a->row + 1) <= a->at)
            a->row++;
        reader->k += (a->row - terms->a_row) * a->x->cols - terms->first;
    }
    reader->x = left <= right ? rf_take_next(a) : 0;
    reader->y = right <= left ? rf_take_next(b) : 0;
    return true;
}
#endif

/* Sets k, x and y. False after the last term. */
RF_INLINE bool rf_next_term(const rf_entry_terms *terms, rf_term_reader *reader) {
#ifndef __CUDA_ARCH__
    if (reader->pace >= RF_BY_STORED_RUN)
        return rf_next_stored_term(terms, reader);
#endif
    if (++reader->k >= terms->count)
        return false;
    const rf_unfolding *a = terms->a, *b = terms->b;
    if (reader->pace == RF_BY_LOOKING_UP) {
        const int64_t place = rf_place_of_term(terms, reader->k);
        reader->x = rf_element_along(a, terms->a_row, place).value;
        reader->y = b ? rf_element_along(b, terms->b_row, place).value : 0;
        return true;
    }
    reader->x = rf_load(a->matrix.data, a->matrix.type, reader->a_offset);
    reader->a_offset += a->matrix.col_stride;
    if (b) {
        reader->y = rf_load(b->matrix.data, b->matrix.type, reader->b_offset);
        reader->b_offset += b->matrix.col_stride;
    }
    return true;
}

/* At most so many terms are still to come. */
RF_INLINE int64_t rf_terms_left(const rf_entry_terms *terms, const rf_term_reader *reader) {
    const int64_t stored = reader->a.end - reader->a.at + reader->b.end - reader->b.at;
    return rf_min(terms->count - reader->k - 1,
                  reader->pace >= RF_BY_STORED_RUN ? stored : INT64_MAX);
}

#endif
