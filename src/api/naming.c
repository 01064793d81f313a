#include "api/naming.h"

#include "api/ids.h"
#include "cuda/cuda_backend.h"

const rf_base *rf_naming_base(const rf_matrix *x) {
    const rf_base *base = rf_base_of(x);
    return base && base->content.has_ids ? base : NULL;
}

/* A batch that a failed search left unwritten may hold anything. */
static void name_on_host(const rf_base *base, const int64_t *rows, int64_t count, int64_t *ids) {
    const int64_t known = base ? rf_base_matrix(base)->rows : 0;
    for (int64_t n = 0; n < count; n++)
        ids[n] = rows[n] >= 0 && rows[n] < known ? rf_id_at(&base->content, rows[n]) : rows[n];
}

rf_status rf_name_rows(rf_context *context, const rf_base *base, rf_space space, int64_t *rows,
                       int64_t count) {
    if (base && space == RF_DEVICE)
        return rf_cuda_name_rows(context, &base->content.ids[RF_DEVICE].matrix, rows, count);
    if (base)
        name_on_host(base, rows, count, rows);
    return RF_OK;
}

int rf_receive_named(void *user, int64_t count, const int64_t *i, const int64_t *j,
                     const void *values) {
    enum { BATCH = 1024 };
    const rf_match_naming *naming = user;
    int64_t ids[2][BATCH];
    for (int64_t done = 0; done < count; done += BATCH) {
        const int64_t batch = rf_min(BATCH, count - done);
        name_on_host(naming->bases[0], i + done, batch, ids[0]);
        name_on_host(naming->bases[1], j + done, batch, ids[1]);
        if (naming->receive(naming->user, batch, ids[0], ids[1],
                            (const char *)values + done * naming->value_size))
            return 1;
    }
    return 0;
}

rf_status rf_name_pending(rf_match_naming *naming) {
    for (int side = 0; side < 2; side++) {
        if (naming->pending[side])
            RF_TRY(rf_name_rows(naming->context, naming->bases[side], naming->space,
                                naming->pending[side], naming->count));
        naming->pending[side] = NULL;
    }
    return RF_OK;
}

/* If naming fails, the search ends as if cancelled, and rf_name_pending then gives the cause. */
int rf_room_named(void *user, int64_t count, int64_t **i, int64_t **j, void **values) {
    rf_match_naming *naming = user;
    if (rf_name_pending(naming) != RF_OK || naming->room(naming->user, count, i, j, values))
        return 1;
    naming->pending[0] = *i;
    naming->pending[1] = *j;
    naming->count = count;
    return 0;
}
