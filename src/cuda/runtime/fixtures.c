#include "cuda/runtime/fixtures.h"

#include <pthread.h>
#include <stdlib.h>

#include "cuda/runtime/driver.h"

static pthread_mutex_t spares_lock = PTHREAD_MUTEX_INITIALIZER;
static rf_fixtures *spares;

static rf_fixtures *take_spare(int ordinal) {
    pthread_mutex_lock(&spares_lock);
    rf_fixtures **link = &spares;
    while (*link && (*link)->ordinal != ordinal)
        link = &(*link)->next;
    rf_fixtures *found = *link;
    if (found)
        *link = found->next;
    pthread_mutex_unlock(&spares_lock);
    return found;
}

void rf_fixtures_release(rf_fixtures *fixtures) {
    if (!fixtures)
        return;
    pthread_mutex_lock(&spares_lock);
    fixtures->next = spares;
    spares = fixtures;
    pthread_mutex_unlock(&spares_lock);
}

/* The caller's stream may be captured, or have much work queued. */
static rf_status clear_status(rf_device_status *on_device) {
    CUstream stream;
    RF_TRY(RF_CU(cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING));
    rf_status status = RF_CU(cuMemsetD8Async, rf_address(on_device), 0, sizeof *on_device, stream);
    if (status == RF_OK)
        status = RF_CU(cuStreamSynchronize, stream);
    rf_cu.cuStreamDestroy(stream);
    return status;
}

rf_status rf_fixtures_acquire(int ordinal, rf_fixtures **fixtures) {
    rf_fixtures *taken = take_spare(ordinal);
    *fixtures = taken = taken ? taken : calloc(1, sizeof *taken);
    if (!taken)
        return rf_fail(RF_ERROR_MEMORY, "no memory to start the GPU");
    taken->ordinal = ordinal;
    if (!taken->mailbox)
        RF_TRY(RF_CU(cuMemHostAlloc, &taken->mailbox, RF_MAILBOX_BYTES, 0));
    if (!taken->status)
        RF_TRY(rf_driver_allocate(&taken->status, sizeof *taken->status));
    return clear_status(taken->status);
}
