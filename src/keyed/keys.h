/* Keys on the host. */
#ifndef RF_KEYED_KEYS_H
#define RF_KEYED_KEYS_H

#include "core/context.h"
#include "keyed/job.h"

/* RF_ERROR_DATA, naming the first key that is out of range, if there is one. */
rf_status rf_check_keys(rf_context *context, const rf_keyed_job *job);

#endif
