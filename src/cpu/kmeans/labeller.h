/* The CPU's labeller: see rf_kmeans_steps. It labels a row by the bounds of exact/centres.h, and
 * leaves to the back end the few that those do not decide. */
#ifndef RF_CPU_KMEANS_LABELLER_H
#define RF_CPU_KMEANS_LABELLER_H

#include "core/context.h"
#include "exact/centres.h"

/* A row of floats is padded to a multiple of this, which suits every instruction set. */
enum { RF_LABEL_PADDING = 16 };

/* The centres of one step, less the origin. */
typedef struct rf_packed_centres {
    int64_t count;
    int64_t width;   /* `count`, padded to whole vectors */
    int64_t panel;   /* how many centres lie side by side: it divides `width` */
    float *elements; /* [panel][column][centre], negated */
    float *keys;     /* infinite in the padding */
    float *squares;
    float *moves;        /* since the step before */
    float *others_moves; /* the farthest that any other centre has moved */
    double *origin;      /* numbers that floats hold, if they hold the rows. NULL for CSR */
    float *narrow_origin;
    float slack;
} rf_packed_centres;

typedef struct rf_labelling {
    rf_matrix x;
    rf_packed_centres centres;
    rf_row_bounds *bounds;
    int64_t *labels; /* those of the step before, if `bounded`. A row that is not decided gets -1 */
    bool bounded;
} rf_labelling;

/* If the elements of a row of `x` lie apart and there is ample room, points `x` at a packed `copy`,
 * which the caller releases. */
rf_status rf_copy_strided_rows(rf_context *context, rf_matrix *x, void **copy);

rf_status rf_cpu_open_labeller(rf_context *context, const rf_pairs_job *job, void **state);
rf_status rf_cpu_label(rf_context *context, void *state, const rf_pairs_job *job);
rf_status rf_cpu_move_centres(void *state, const int64_t *labels, int64_t *stamps, int64_t step,
                              bool *all_moved);
void rf_cpu_close_labeller(rf_context *context, void *state);

#endif
