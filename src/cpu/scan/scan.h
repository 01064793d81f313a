/* Prefix sums on the CPU: the entry in the back end's table, and the kernels behind it. */
#ifndef RF_CPU_SCAN_SCAN_H
#define RF_CPU_SCAN_SCAN_H

#include "core/context.h"

struct rf_scan_job;

rf_status rf_cpu_cumsum(rf_context *context, const struct rf_scan_job *job);

enum {
    RF_SCAN_BLOCK = 256, /* elements that are staged at a time */
    RF_SCAN_PADDING = 8, /* zeros after them, for the last vector */
    RF_SCAN_STRIP = 1024 /* neighbours that are summed side by side */
};

/* Finite or not, but never 64-bit integers that no double equals. */
typedef struct rf_scan_block {
    int count;
    double x[RF_SCAN_BLOCK + RF_SCAN_PADDING];
    int heads;
    int head[RF_SCAN_BLOCK + 1]; /* where the sum starts again, and then `count` */
} rf_scan_block;

/* As compiled for one instruction set. `words` are those of a cascade. */
typedef struct rf_scan_kernels {
    /* Gives doubles whose sum is exactly that of the block, or 0 of them if it finds none. `parts`
     * has room for 2 * RF_SCAN_PADDING. */
    int (*total)(const rf_scan_block *block, double *parts);
    /* Carries the sum in `words` through the block, and writes the results one after another. If
     * that would spill, or leaves a result unsettled, it is false and `words` are unchanged. */
    bool (*along)(const struct rf_scan_job *job, const rf_scan_block *block, double *words,
                  void *out);
    /* One step of `count` neighbours, whose words are RF_SCAN_STRIP apart. `rests` is NULL unless
     * they are 64-bit integers. A result that is unsettled sets its place in `failed`. */
    void (*across)(const struct rf_scan_job *job, const double *x, const double *rests, int count,
                   double *words, void *out, bool *failed);
} rf_scan_kernels;

#endif
