#include "keyed/keys.h"

rf_status rf_check_keys(rf_context *context, const rf_keyed_job *job) {
    for (int64_t place = 0; place < job->length; place++) {
        const int64_t key = rf_key_at(job, place);
        if (key != -1 && !rf_names_group(key, job->groups)) {
            const uint64_t word = rf_load_word(job->keys, job->key_type, place);
            return rf_fail(RF_ERROR_DATA,
                           "key %" PRId64 " is %s%" PRIu64
                           ", which is out of range: a key is -1, or "
                           "from 0 up to the number of groups, %" PRId64,
                           place, key < 0 ? "-" : "", key < 0 ? 0 - word : word, job->groups);
        }
        RF_TRY(rf_progress_poll_at(context, place));
    }
    return RF_OK;
}
