/* The exact pass of a reduction by key, for data and results on the host. */
#ifndef RF_KEYED_REDO_H
#define RF_KEYED_REDO_H

#include "core/context.h"
#include "keyed/job.h"

/* Replaces each mark in the output with its result. */
rf_status rf_redo_marked(rf_context *context, const rf_keyed_job *job);

#endif
