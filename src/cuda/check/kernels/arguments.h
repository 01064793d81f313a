/* Arguments of the checker's kernels. Both C and CUDA compile this. */
#ifndef RF_CUDA_CHECK_KERNELS_ARGUMENTS_H
#define RF_CUDA_CHECK_KERNELS_ARGUMENTS_H

#include "check/judge.h"

enum { RF_JUDGING_THREADS = 128 };

typedef struct rf_judging_arguments {
    rf_subject subject;
    int64_t first_item, end_item;
    unsigned long long *first_wrong; /* the lowest entry that is known to be */
    rf_check_tally *tallies;         /* one for each block */
} rf_judging_arguments;

/* `x` and `y` get the elements of an entry's first `count` terms. */
typedef struct rf_term_copying_arguments {
    rf_operands operands;
    int64_t entry, count;
    double *x, *y;
} rf_term_copying_arguments;

#endif
