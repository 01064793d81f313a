/* One check. The right result comes from the public API. Every entry is then judged where the data
 * lies, and a few are examined on the host, to explain them. */
#ifndef RF_CHECK_CHECKER_H
#define RF_CHECK_CHECKER_H

#include "check/judge.h"
#include "check/words.h"
#include "convert/host_call.h"

enum { RF_MOST_DEVICE_ARRAYS = 12 };

typedef struct rf_checker {
    rf_host_call *host_call;
    rf_context *context;
    const rf_operation *operation;
    const rf_check_options *options;
    rf_matrix found; /* the caller's values, or else indices */
    bool has_indices;

    rf_space home;  /* of the operands, where the right result is computed */
    rf_space space; /* of the subject */
    rf_subject subject;
    rf_type precision, right_type;
    int64_t rows, cols;          /* of the result */
    int64_t depth;               /* the most terms that an entry has */
    const int64_t *host_offsets; /* the subject's segments' */
    const char *part;            /* what the terms of an entry are: "row", "block" */
    rf_matrix prepared;          /* `b`, or a base of it */
    rf_base *base;

    void *device_arrays[RF_MOST_DEVICE_ARRAYS];
    int device_array_count;
} rf_checker;

/* ---- operations.c ---- */

/* Checks the operation as far as reading its shape takes, and sets all but the subject's arrays. */
rf_status rf_describe_operation(rf_checker *checker);

/* Writes `count` rows of the right result, from row `first` on, in `home`. Only the matrix of
 * pairs and a fill can be had in parts. It may set the subject's `right` to a sparse view. */
rf_status rf_compute_right(rf_checker *checker, int64_t first, int64_t count, void *values);

/* ---- arrays.c ---- */

/* Memory that lasts until rf_end_checker, and counts against no limit. */
rf_status rf_check_allocate(rf_checker *checker, rf_space space, int64_t count, int64_t size,
                            void *pointer);

/* Points a view at a copy in `space`, unless it is there. Only dense ones go to the device. */
rf_status rf_bring_matrix(rf_checker *checker, rf_space space, rf_matrix *x);

/* The same for an array that is in `home`. NULL stays. */
rf_status rf_bring_array(rf_checker *checker, rf_space space, void *pointer, int64_t count,
                         int64_t size);
rf_status rf_bring_filters(rf_checker *checker, rf_space space, rf_pairs_job *job);

/* Once the right result has shown the operation's arguments to be sound: chooses the subject's
 * space, and gives it its arrays there. */
rf_status rf_place_subject(rf_checker *checker);

void rf_end_checker(rf_checker *checker);

/* ---- values.c ---- */

/* Judges the checker's values or indices. Without `explains` it only fills in the report. */
rf_status rf_check_entries(rf_checker *checker, bool explains, rf_diagnosis *diagnosis);

/* ---- neighbours.c and matches.c ---- */

rf_status rf_check_neighbours(rf_checker *checker, const rf_claim *claim, rf_diagnosis *diagnosis);
rf_status rf_check_matches(rf_checker *checker, const rf_claim *claim, rf_diagnosis *diagnosis);

#endif
