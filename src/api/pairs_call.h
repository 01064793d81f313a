/* What rf_pairs, rf_matches and rf_nearest have in common. */
#ifndef RF_API_PAIRS_CALL_H
#define RF_API_PAIRS_CALL_H

#include "api/base.h"
#include "api/validate.h"

typedef enum rf_ask { RF_ASK_MATRIX, RF_ASK_MATCHES, RF_ASK_NEAREST } rf_ask;

/* Checks the inputs and options, and fills in the job but for its outputs. */
rf_status rf_pairs_validate(const rf_context *context, rf_ask ask, rf_metric metric,
                            const rf_matrix *a, const rf_matrix *b, const rf_pairs_options *options,
                            rf_pairs_job *job);

/* rf_matches, for a caller that needs only which rows are joined by chains of matches. It may leave
 * pairs out, repeat them, give no values, and names rows by position. */
__typeof__(rf_matches) rf_links;

#endif
