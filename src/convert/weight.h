/* The tf-idf weight, correctly rounded, in integer arithmetic alone. */
#ifndef RF_CONVERT_WEIGHT_H
#define RF_CONVERT_WEIGHT_H

#include "core/status.h"

/* The double nearest to 1 + ln((1 + rows) / (1 + holders)), for 0 <= holders <= rows. `holders` is
 * the document frequency: how many rows are not zero in the column. */
rf_status rf_tfidf_weight(int64_t rows, int64_t holders, double *weight);

#endif
