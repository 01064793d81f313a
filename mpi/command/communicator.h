/* The ranks of the job, and what they do together. Rank 0, the root, writes the result and prints.
 *
 * Ranks stay in step by calling communicator_agree after anything that may fail on one of them, and
 * before any other collective call. A failure of MPI itself ends the job, through MPI's own
 * handler. */
#ifndef RF_MPI_COMMUNICATOR_H
#define RF_MPI_COMMUNICATOR_H

#include "core/context.h"

extern struct communicator {
    int rank, size;
    int rank_on_node;
    int core_sharers; /* ranks that may run on this one's cores, itself included */
} communicator;

void communicator_join(int *argc, char ***argv);
void communicator_free(void);

/* Ends a command, and waits for the other ranks to. Gives the first failure that any of them
 * reported. */
rf_status communicator_leave(rf_status status);

/* Gives every rank the status and message of the lowest rank that failed, here or before it left.
 * RF_CANCELLED if the root has left without a failure. */
rf_status communicator_agree(rf_status status);

/* Starts a shared call: fails unless every rank gives the same matrices (`b` may be NULL) and the
 * same numbers. The matrices' elements are not compared. */
rf_status communicator_begin(const rf_matrix *a, const rf_matrix *b, const double *numbers,
                             size_t count);

int64_t communicator_least(int64_t value);
int64_t communicator_total(int64_t value);

typedef struct interval {
    int64_t first, count;
} interval;

static inline int64_t end_of(interval r) {
    return r.first + r.count;
}

/* Part `rank` of an even split. */
interval part_of(interval whole, int rank);

/* Copies each rank's items `mine` of an array to the same place in the root's. */
void communicator_collect(void *array, interval mine, int64_t item_bytes);

/* Copies the root's array to every other rank. */
void communicator_broadcast(void *array, int64_t bytes);

/* Puts each rank's `count` items after the root's own, in the order of ranks, and notes where each
 * rank's end. The root's array has room for them all. */
void communicator_append(void *array, int64_t count, int64_t item_bytes, int64_t *ends);

/* Merges the ranks' arrays item by item into the root's, in any order and grouping. An item is made
 * of fewer than 2^31 words of 64 bits. */
typedef void (*merge_fn)(void *into, const void *from, const void *setting);
void communicator_merge(void *array, int count, int64_t item_bytes, merge_fn merge,
                        const void *setting);

#endif
