/* What the kernels of one instruction set share. */
#ifndef RF_CPU_MATMUL_KERNELS_H
#define RF_CPU_MATMUL_KERNELS_H

#include "cpu/simd/lanes.h"

#include "cpu/matmul/work.h"

#define rf_add_unpacked RF_ISA(rf_add_unpacked)
#define rf_close_block RF_ISA(rf_close_block)
#define rf_keep_block RF_ISA(rf_keep_block)
#define rf_multiply_sparse RF_ISA(rf_multiply_sparse)
#define rf_multiply_tiny RF_ISA(rf_multiply_tiny)
#define rf_pack_panels RF_ISA(rf_pack_panels)
#define rf_round_block RF_ISA(rf_round_block)
#define rf_sum_block RF_ISA(rf_sum_block)

enum {
    RF_PANEL_VECTORS = 2,
    RF_PANEL_ROWS = RF_PANEL_VECTORS * RF_LANES,
    RF_PANEL_SPAN = 128 /* of the depth, at a time */
};

/* Some rows of `a`, or columns of `b`, widened to doubles: [panel][place in the span][vector]. */
typedef struct rf_panels {
    rf_matrix x; /* those rows, over the slice of the depth */
    rf_lane *packed;
    rf_rows_noted *notes; /* for each vector of rows */
    rf_lane *norms;       /* likewise, once they are complete */
} rf_panels;

/* A block of results, over one slice of the depth. */
typedef struct rf_block {
    rf_panels a, b;
    bool diagonal;    /* `b` is `a`, and sums below the diagonal are not needed */
    bool doubled;     /* or plain */
    bool unpacked;    /* `a` is one row, and `b` is read in place */
    rf_lane *hi, *lo; /* the sums, `stride` vectors to a row */
    int64_t stride;
} rf_block;

/* Plain sums of one span have no low words. */
RF_INLINE bool rf_has_low_words(const rf_block *block) {
    return block->doubled || block->unpacked || block->a.x.cols > RF_PANEL_SPAN;
}

/* panels.c: packs `span` places from `first` on, and adds them to the notes. */
void rf_pack_panels(const rf_panels *panels, int64_t first, int64_t span);

/* vector.c: adds those places to the sums and notes of an unpacked block, once `a` is packed. */
void rf_add_unpacked(const rf_block *block, int64_t first, int64_t span);

/* tiles.c: leaves the sums and the notes complete. False if it was interrupted. */
bool rf_sum_block(rf_context *context, const rf_block *block);

/* settle.c, for a summed block whose first result is `corner`. The first stores what the sums
 * settle, and gives how many they leave open for the second. The third is for a slice, whose balls
 * it keeps. */
int64_t rf_round_block(const rf_product_work *work, const rf_block *block, rf_result_place corner);
void rf_close_block(const rf_product_work *work, const rf_block *block, rf_result_place corner);
void rf_keep_block(const rf_product_work *work, const rf_block *block, rf_result_place corner,
                   rf_slice_ball *balls);

/* tiny.c and sparse.c, as rf_matmul_kernels has them */
rf_status rf_multiply_sparse(const rf_product_work *work);
rf_status rf_multiply_tiny(rf_context *context, const rf_matmul_job *job);

#endif
