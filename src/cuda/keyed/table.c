/* Planning and launching the kernels that fill a table and empty it. */
#include "cuda/keyed/passes.h"

enum {
    BLOCKS_PER_MULTIPROCESSOR = 2,
    COPIES_BYTES = 64 << 10, /* more copies of a block's table would leave too little L1 cache */
    MOST_COPIES = 64,
    FREQUENT_CELLS = 256 /* kept in shared memory, if not all fit */
};

static int64_t cell_bytes(const rf_keyed_job *job) {
    return rf_cell_words(job) * (int64_t)sizeof(double);
}

/* Windows of columns read each element once. Those of groups read them all again. */
rf_keyed_table rf_plan_table(const rf_keyed_job *job, int64_t bytes) {
    const int64_t cells = rf_max(bytes / cell_bytes(job), 1);
    const int64_t groups = rf_min(job->groups, cells), columns = rf_min(job->width, cells / groups);
    return (rf_keyed_table){.groups = groups, .columns = columns, .plane = groups * columns};
}

bool rf_next_window(const rf_keyed_job *job, const rf_keyed_table *plan, rf_keyed_table *table) {
    table->first_column += table->columns;
    if (table->first_column == job->width) {
        table->first_column = 0;
        table->first_group += table->groups;
    }
    table->groups = rf_min(plan->groups, job->groups - table->first_group);
    table->pitch = table->columns = rf_min(plan->columns, job->width - table->first_column);
    table->plane = table->groups * table->columns;
    table->words = plan->words;
    return table->groups > 0;
}

rf_status rf_clear_table(rf_context *context, const rf_keyed_job *job,
                         const rf_keyed_table *table) {
    return rf_cuda_memset(context, table->words, 0, (size_t)(table->plane * cell_bytes(job)));
}

rf_status rf_scatter(rf_context *context, rf_keyed_arguments *args) {
    static rf_kernel sums[] = RF_BOTH_KINDS(scatter, rf_scatter_sums);
    static rf_kernel extremes = RF_KEYED_KERNEL(scatter, rf_scatter_extremes);
    const rf_keyed_job *job = &args->job;
    const rf_cuda *cuda = context->cuda;
    const bool extreme = rf_is_extreme(job->reduction);
    const int64_t items = args->visit == RF_ENTRIES
                              ? job->x.matrix.entries
                              : rf_divide_up(job->length, RF_SCATTER_RUN) * args->table.columns;
    const int64_t blocks = rf_min(rf_divide_up(items, RF_SCATTER_THREADS),
                                  (int64_t)cuda->multiprocessors * BLOCKS_PER_MULTIPROCESSOR);
    if (blocks == 0)
        return RF_OK;
    /* A block's own table pays only for cells that it adds to several times. */
    const int64_t bytes = extreme ? (int64_t)sizeof(uint64_t) : cell_bytes(job);
    const int64_t worthwhile = items / blocks, cells = args->table.plane;
    const bool all = cells <= rf_min(cuda->shared_per_block / bytes, worthwhile);
    args->shared_cells = (int)(all ? cells : rf_min(cells, FREQUENT_CELLS));
    const int64_t room = rf_min(rf_min(COPIES_BYTES, cuda->shared_per_block) / bytes, worthwhile);
    for (args->copies = 1;
         all && !extreme && args->copies < MOST_COPIES && cells * args->copies * 2 <= room;)
        args->copies *= 2;
    const rf_grid grid = {.blocks = blocks,
                          .threads = RF_SCATTER_THREADS,
                          .shared = bytes * args->shared_cells * args->copies};
    return rf_cuda_launch(context, extreme ? &extremes : &sums[rf_runs_simply(job)], grid, args);
}

rf_status rf_finish_table(rf_context *context, const rf_keyed_arguments *args) {
    static rf_kernel kernels[] = RF_BOTH_KINDS(gather, rf_finish_groups);
    const int64_t groups = args->index.entries ? args->job.groups : args->table.groups;
    return rf_cuda_launch(context, &kernels[rf_runs_simply(&args->job)],
                          rf_gather_grid(args, groups), args);
}
