/* What the files of the plain engine share, and no others include.
 *
 *   plain.c          runs a task, chooses its sums, and estimates its cost
 *   plain_bounds.c   bounds the pairs of a strip of queries */
#ifndef RF_CPU_SEARCH_PLAIN_H
#define RF_CPU_SEARCH_PLAIN_H

#include "cpu/search/pick.h"
#include "cpu/search/spans.h"
#include "exact/plain_sums.h"

#define rf_fill_panels RF_ISA(rf_fill_panels)
#define rf_add_band RF_ISA(rf_add_band)
#define rf_bound_strip RF_ISA(rf_bound_strip)

enum {
    /* A tile's sums, a row of a panel, an element and a difference fill 16 registers. */
    STRIP = 6,
    PANEL_VECTORS = 2,
    FEW_COLS = 4 /* up to which rows are transposed element by element */
};

typedef struct workspace {
    rf_picker picker;
    rf_type type; /* of the sums, or of the spans' totals */
    int64_t lanes, cols, panel_length;
    double slack, origin;
    bool expands;         /* a distance is taken from a dot product */
    char *strip, *group;  /* rows of a and of b that had to be converted */
    int64_t buffer_bytes; /* for each of them */
    rf_lane *panels, *keys;
    bool by_spans;
    rf_spans spans;
    rf_pair_block band; /* what the spans have added up */
    float *uppers;
    int64_t picked; /* the most rows that are picked from together */
} workspace;

RF_INLINE bool sums_products(const workspace *work) {
    return work->expands || work->picker.plan->traits.term == RF_TERM_PRODUCT;
}

/* Transposes the task's rows of b, and sets their keys. */
void rf_fill_panels(const workspace *work, rf_range rows);

/* Adds up a band by spans, and turns its rows' squares into keys. */
void rf_add_band(workspace *work, rf_pair_block band);

/* Writes the uppers of at most STRIP rows. With spans, the block lies in the band. */
void rf_bound_strip(const workspace *work, rf_pair_block block);

#endif
