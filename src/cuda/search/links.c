/* Enough pairs for `groups`, where rows may repeat. n copies of a row would make n^2 / 2 matches,
 * so only two of them are searched. Those show whether the row matches its own copy, as it need
 * not. Every other copy has a match exactly if the second has one, and is then in the second's
 * group. */
#include "cuda/runtime/transfer.h"
#include "cuda/search/engine.h"
#include "cuda/search/gather.h"
#include "cuda/search/kernels/repeats.h"
#include "cuda/search/pairs.h"

RF_PAIRS_KERNEL("repeats", rf_pairs_find_repeats);

enum {
    SLOTS_PER_ROW = 4,
    DEVICE_BYTES_PER_ROW = (2 * SLOTS_PER_ROW + 1) * sizeof(uint32_t),
    HOST_BYTES_PER_ROW = 2 * sizeof(uint32_t) + sizeof(bool),
    /* With fewer rows, or fewer to leave out than one in so many, all matches are soon listed. */
    FEWEST_ROWS = 256,
    BATCH = 1024
};

typedef struct linker {
    rf_match_fn receive;
    void *user;
    uint32_t *stand_ins; /* see rf_repeats_arguments */
    uint32_t *kept;      /* the rows that are searched */
    bool *matched;
    int64_t count, i[BATCH], j[BATCH];
} linker;

static int flush(linker *to) {
    const int64_t count = to->count;
    to->count = 0;
    return count && to->receive(to->user, count, to->i, to->j, NULL);
}

static int add_link(linker *to, int64_t i, int64_t j) {
    to->matched[i] = to->matched[j] = true;
    to->i[to->count] = i;
    to->j[to->count++] = j;
    return to->count == BATCH && flush(to);
}

static int link_kept(void *user, int64_t count, const int64_t *i, const int64_t *j,
                     const void *values) {
    (void)values;
    linker *to = user;
    for (int64_t n = 0; n < count; n++)
        if (add_link(to, to->kept[i[n]], to->kept[j[n]]))
            return 1;
    return 0;
}

static rf_status find_stand_ins(rf_context *context, const rf_matrix *x, uint32_t *stand_ins) {
    rf_repeats_arguments arguments = {.x = *x, .slots = SLOTS_PER_ROW * x->rows};
    RF_TRY(rf_cuda_allocate(context, &arguments.table, x->rows, DEVICE_BYTES_PER_ROW,
                            "a table of rows"));
    arguments.stand_ins = (uint32_t *)(arguments.table + arguments.slots);
    rf_status status = rf_cuda_memset(context, arguments.table, UINT8_MAX,
                                      (size_t)arguments.slots * sizeof *arguments.table);
    if (status == RF_OK)
        status = rf_cuda_launch(context, &rf_pairs_find_repeats,
                                rf_grid_for(x->rows * RF_WARP_THREADS), &arguments);
    if (status == RF_OK)
        status = rf_cuda_download(context, stand_ins, arguments.stand_ins,
                                  (size_t)x->rows * sizeof *stand_ins);
    rf_cuda_free(context, arguments.table);
    return status;
}

static rf_status search_kept(rf_context *context, const rf_pairs_job *job, int64_t count,
                             linker *to) {
    rf_pairs_job fewer = *job;
    uint32_t *kept;
    RF_TRY(rf_cuda_allocate(context, &kept, count, sizeof *kept, "a table of rows"));
    fewer.a = (rf_matrix){0};
    rf_status status = rf_cuda_upload(context, kept, to->kept, (size_t)count * sizeof *kept);
    if (status == RF_OK)
        status = rf_gather_rows(context, &job->a, kept, count, &fewer.a);
    rf_cuda_free(context, kept);
    fewer.b = fewer.a;
    fewer.row_count = count;
    fewer.prepared = NULL;
    if (status == RF_OK)
        status = rf_cuda_matches(context, &fewer, link_kept, to);
    rf_cuda_free_rows(context, &fewer.a);
    return status;
}

static rf_status link_rows(rf_context *context, const rf_pairs_job *job, linker *to) {
    const int64_t rows = job->a.rows;
    RF_TRY(find_stand_ins(context, &job->a, to->stand_ins));
    int64_t count = 0;
    for (int64_t row = 0; row < rows; row++)
        if (to->stand_ins[row] == row)
            to->kept[count++] = (uint32_t)row;
    const int64_t copy_bytes = count * job->a.cols * rf_type_size(job->a.type);
    if (rows - count <= rows / FEWEST_ROWS ||
        rf_cuda_room(context, 2 * copy_bytes) < 2 * copy_bytes)
        return rf_cuda_matches(context, job, to->receive, to->user);
    memset(to->matched, 0, (size_t)rows);
    RF_TRY(search_kept(context, job, count, to));
    for (int64_t row = 0; row < rows; row++) {
        const int64_t second = to->stand_ins[row];
        if (second != row && to->matched[second] && add_link(to, second, row))
            return rf_cancelled();
    }
    return flush(to) ? rf_cancelled() : RF_OK;
}

rf_status rf_cuda_links(rf_context *context, const rf_pairs_job *job, rf_match_fn receive,
                        void *user) {
    const int64_t rows = job->a.rows;
    /* A selection may tell equal rows apart. */
    if (rf_is_sparse(&job->a) || rows < FEWEST_ROWS || rows > INT32_MAX ||
        rf_has_selection(&job->filters))
        return rf_cuda_matches(context, job, receive, user);
    /* Each table is to take at most half of the room. */
    const int64_t on_device = 2 * rows * DEVICE_BYTES_PER_ROW,
                  on_host = 2 * rows * HOST_BYTES_PER_ROW;
    if (rf_cuda_room(context, on_device) < on_device ||
        rf_budget_room(&context->host_memory, on_host) < on_host)
        return rf_cuda_matches(context, job, receive, user);
    linker to = {.receive = receive,
                 .user = user,
                 .stand_ins = rf_allocate(context, rows, HOST_BYTES_PER_ROW, "a table of rows")};
    if (!to.stand_ins)
        return RF_ERROR_MEMORY;
    to.kept = to.stand_ins + rows;
    to.matched = (bool *)(to.kept + rows);
    const rf_status status = link_rows(context, job, &to);
    rf_release(context, to.stand_ins);
    return status;
}
