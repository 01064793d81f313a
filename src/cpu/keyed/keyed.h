/* Reductions by key on the CPU: the entry in the back end's table, and the kernels behind it. */
#ifndef RF_CPU_KEYED_KEYED_H
#define RF_CPU_KEYED_KEYED_H

#include "keyed/members.h"

struct rf_keyed_table;

rf_status rf_cpu_reduce_by_key(rf_context *context, const rf_keyed_job *job);

enum {
    RF_CACHED_CELLS = 1 << 15, /* their high words take a quarter of a usual L2 cache */
    RF_WIDEST_WINDOW = 1024,   /* columns, of dense data */
    RF_MOST_LANES = 8 /* a plane and, for `add_rows`, a group's cells are a multiple of this */
};

/* For sums, as compiled for one instruction set. */
typedef struct rf_keyed_kernels {
    /* Adds the members' elements in the table's columns, a vector at a time. It does not take
     * 64-bit integers. */
    void (*add_rows)(const rf_keyed_job *job, const struct rf_keyed_table *table,
                     const rf_members *members);
    /* Rounds `count` cells from `first` on to a floating type, and says which are settled. It may
     * read and write up to a multiple of RF_MOST_LANES. */
    void (*round)(const rf_keyed_job *job, const struct rf_keyed_table *table, int64_t first,
                  int64_t count, double *values, int64_t *settled);
} rf_keyed_kernels;

/* ---- One element at a time, for any reduction ---- */

/* Adds the members' elements in the table's columns, or for RF_CENSUS zeros. */
void rf_add_columns(const rf_keyed_job *job, const struct rf_keyed_table *table,
                    const rf_members *members, bool census);

/* The same for the entries of CSR that has a row for each place. */
void rf_add_entries(const rf_keyed_job *job, const struct rf_keyed_table *table,
                    const rf_members *members);

/* Adds all the entries in the table's window, of CSR that has a column for each place. */
void rf_add_transposed_entries(const rf_keyed_job *job, const struct rf_keyed_table *table);

/* Adds cells `first` up to `end` of one table to another's. */
void rf_merge_tables(const rf_keyed_job *job, const struct rf_keyed_table *into,
                     const struct rf_keyed_table *from, int64_t first, int64_t end);

/* What the results have come to. */
typedef struct rf_keyed_outcomes {
    _Atomic int64_t unsettled, overflow; /* how many; the first place, or INT64_MAX */
} rf_keyed_outcomes;

/* Stores the results of cells `first` up to `end`, or marks. `census` has no words if there is
 * none. */
void rf_store_table(const rf_keyed_kernels *kernels, const rf_keyed_job *job,
                    const struct rf_keyed_table *table, const struct rf_keyed_table *census,
                    int64_t first, int64_t end, rf_keyed_outcomes *outcomes);

#endif
