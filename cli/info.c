/* info. */
#include <stdio.h>

#include "run.h"

rf_status cli_info(cli_run *run) {
    rf_statistics statistics;
    RF_TRY(rf_get_statistics(run->context, &statistics));
    printf("rowfold %s\ncpu paths:", rf_version());
    for (int index = 0; rf_cpu_path(index); index++)
        printf(" %s", rf_cpu_path(index));
    printf("\nin use:    %s\n", statistics.device);

    rf_gpu_info gpu;
    int ordinal = 0;
    for (; rf_get_gpu_info(ordinal, &gpu) == RF_OK; ordinal++)
        printf("cuda:%d     %s, compute capability %d.%d, %.1f GiB\n", ordinal, gpu.name, gpu.major,
               gpu.minor, (double)gpu.memory / (1 << 30));
    if (ordinal == 0)
        printf("cuda:      none (%s)\n", rf_message());
    printf("libraries: %s\n", rf_io_libraries());
    return RF_OK;
}
