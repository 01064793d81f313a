/* Back ends give the positions of rows. Those of a base are turned into its ids on the way out. */
#ifndef RF_API_NAMING_H
#define RF_API_NAMING_H

#include "api/base.h"

/* The base whose ids name the rows of `x` in a call's results, or NULL if positions do. */
const rf_base *rf_naming_base(const rf_matrix *x);

/* Replaces positions, in `space`, by ids. -1 stays, and without a base nothing changes. */
rf_status rf_name_rows(rf_context *context, const rf_base *base, rf_space space, int64_t *rows,
                       int64_t count);

/* Stands between a search for matches and the caller's function. */
typedef struct rf_match_naming {
    rf_context *context;
    rf_space space;
    const rf_base *bases[2]; /* for i, and for j */
    rf_match_fn receive;
    rf_match_room_fn room;
    void *user;
    int64_t value_size;
    /* The latest room, which is named once the search has filled it. */
    int64_t *pending[2], count;
} rf_match_naming;

/* An rf_match_fn and an rf_match_room_fn, whose user is an rf_match_naming. */
int rf_receive_named(void *user, int64_t count, const int64_t *i, const int64_t *j,
                     const void *values);
int rf_room_named(void *user, int64_t count, int64_t **i, int64_t **j, void **values);

/* Must follow a search that was given rf_room_named, even one that failed. */
rf_status rf_name_pending(rf_match_naming *naming);

#endif
