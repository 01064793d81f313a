/* The CPU back end as the GPU's judge, for problems that are too large for the reference. */
#include "suite.h"

bool on_gpu(void) {
    return targets[0].config.device == RF_CUDA;
}

static answer solve_anew(target *where, const problem *task, rf_statistics *statistics) {
    if (rf_create(&where->config, &where->context) != RF_OK)
        give_up(rf_message());
    const answer result = solve(where, task);
    CHECK(rf_get_statistics(where->context, statistics) == RF_OK);
    CHECK(!where->config.memory || statistics->device_peak <= where->config.memory);
    rf_destroy(where->context);
    return result;
}

rf_statistics agree_with_cpu(uint64_t memory, problem task) {
    target cpu = {"cpu", {.device = RF_CPU}, RF_HOST, NULL};
    target gpu = {"",
                  {.device = RF_CUDA, .threads = 2, .memory = memory},
                  one_in(2) ? RF_HOST : RF_DEVICE,
                  NULL};
    (void)snprintf(gpu.name, sizeof gpu.name, "cuda, %s data, limit %d KiB",
                   gpu.space == RF_HOST ? "host" : "device", (int)(memory >> 10));
    if (task.op == MATCHES && !task.pairs.has_cutoff)
        task.pairs = (rf_pairs_options){.has_cutoff = 1, .cutoff = cutoff_among_scores(&task)};
    task.into = one_in(2);
    rf_statistics statistics;
    answer want = solve_anew(&cpu, &task, &statistics);
    answer got = solve_anew(&gpu, &task, &statistics);
    CHECK(want.status == RF_OK);
    same_answer(&gpu, &task, &got, &want);
    free_answer(&want);
    free_answer(&got);
    return statistics;
}
