/* What a soak needs of cases_kmeans.c. */
#ifndef SUITE_KMEANS_H
#define SUITE_KMEANS_H

#include "suite.h"

/* One random problem on every target, of about `size` products a step. Gives how many results were
 * compared. */
int64_t agree_on_random_kmeans(int64_t size);

#endif
