/* A prepared base: rows and their ids, with what each back end has built from the rows. */
#ifndef RF_API_BASE_H
#define RF_API_BASE_H

#include "api/call.h"
#include "api/row_store.h"

/* What a back end made of the base's first `rows` rows. It packs any later ones in each call. */
typedef struct rf_prepared {
    void *state; /* NULL until that back end is first used */
    int64_t rows, repacked;
} rf_prepared;

/* All that a change replaces. */
typedef struct rf_base_content {
    rf_row_store rows;
    /* A column for each rf_space, once an id differs from its position. Rows on the host need none
     * on the device. */
    rf_row_store ids[2];
    bool has_ids;
    int64_t next_id;
} rf_base_content;

struct rf_base {
    rf_base_content content;
    rf_context *context;
    rf_metric metric;
    rf_prepared on_host, on_gpu;
    void *added; /* the event after the latest change on the GPU that was not waited for */
};

/* The base that a view stands for. A copy of rf_base_matrix that was then altered, say to take
 * fewer rows, is an ordinary matrix. */
const rf_base *rf_base_of(const rf_matrix *x);

/* If `x` shows rows of a base, orders the call after the work that adds them. */
rf_status rf_follow_changes(const rf_call *call, const rf_matrix *x);

/* What the call's back end made of the base, built now if it is missing or covers too few rows.
 * With `whole`, it covers them all. */
rf_status rf_base_state(const rf_call *call, const rf_base *base, bool whole, void **state);

/* Frees what the back ends made. */
void rf_unprepare(rf_base *base);

/* ---- base_changes.c ---- */

/* Gives a new base its ids and, if the options say so, its own rows. */
rf_status rf_start_base(const rf_call *call, rf_base *base, const rf_base_options *options);

/* Frees what `kept`, which may be NULL, does not share. */
void rf_drop_content(rf_context *context, const rf_base_content *content,
                     const rf_base_content *kept);

#endif
