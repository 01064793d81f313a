/* Creating, configuring and querying a context. */
#include <stdio.h>
#include <stdlib.h>

#include "api/call.h"
#include "core/cgroup.h"
#include "cpu/cpu.h"
#include "cuda/cuda_backend.h"
#include "reference/reference.h"

enum { MOST_THREADS = 4096 };

/* Working memory aims at this fraction of a cgroup's limit. The rest is for the caller's data. */
enum { CGROUP_SHARE = 4 };

static const char REFERENCE_NAME[] = "exact";

#define QUOTED(number) #number
#define VERSION(major, minor, patch) QUOTED(major) "." QUOTED(minor) "." QUOTED(patch)

const char *rf_version(void) {
    return VERSION(RF_VERSION_MAJOR, RF_VERSION_MINOR, RF_VERSION_PATCH);
}

const char *rf_cpu_path(int index) {
    if (index < 0)
        return NULL;
    if (rf_isa_at(index))
        return rf_isa_at(index)->name;
    return rf_isa_at(index - 1) ? REFERENCE_NAME : NULL;
}

rf_status rf_get_gpu_info(int ordinal, rf_gpu_info *info) {
    RF_TRY(rf_require(info, "info"));
    *info = (rf_gpu_info){0};
    return rf_cuda_describe(ordinal, info);
}

static rf_status choose_cpu_path(rf_context *context, const char *name) {
    const bool forced = name && *name;
    context->host_data_stays = forced || context->device == RF_CPU;
    char known[64] = "";
    for (int index = 0; rf_cpu_path(index); index++) {
        if (!forced || strcmp(name, rf_cpu_path(index)) == 0) {
            context->isa = rf_isa_at(index);
            context->host_backend = context->isa ? &rf_cpu_backend : &rf_reference_backend;
            return RF_OK;
        }
        const size_t used = strlen(known);
        (void)snprintf(known + used, sizeof known - used, "%s%s", index ? ", " : "",
                       rf_cpu_path(index));
    }
    return rf_fail(RF_ERROR_UNAVAILABLE,
                   "the CPU path '%.40s' (ROWFOLD_ISA) is not available; this machine has %s",
                   forced ? name : "", known);
}

static rf_status take_allocator(rf_context *context, const rf_allocator *allocator) {
    RF_TRY(rf_require_zero(allocator->reserved, sizeof allocator->reserved, "allocator"));
    if (!allocator->allocate || !allocator->deallocate)
        return rf_fail(RF_ERROR_ARGUMENT, "an allocator needs both allocate and deallocate");
    context->allocator = *allocator;
    return RF_OK;
}

static rf_status configure(rf_context *context, const rf_config *config) {
    RF_TRY(rf_require_zero(config->reserved, sizeof config->reserved, "config"));
    if ((unsigned)config->device > RF_CUDA || config->ordinal < 0)
        return rf_fail(RF_ERROR_ARGUMENT, "there is no device of kind %d and ordinal %d",
                       (int)config->device, config->ordinal);
    if (config->threads < 0 || config->threads > MOST_THREADS)
        return rf_fail(RF_ERROR_ARGUMENT, "%d threads were asked for; the most is %d",
                       config->threads, MOST_THREADS);
    if (config->allocator)
        RF_TRY(take_allocator(context, config->allocator));
    context->device = config->device;
    context->ordinal = config->ordinal;
    context->threads = config->threads ? config->threads : rf_core_count();
    context->host_memory.limit = context->device_memory.limit = config->memory;
    context->host_memory.aim = rf_process_limits().memory / CGROUP_SHARE;
    RF_TRY(choose_cpu_path(context, config->isa ? config->isa : getenv("ROWFOLD_ISA")));
    context->pool = rf_pool_create(context->threads);
    if (!context->pool)
        return rf_fail(RF_ERROR_MEMORY, "no memory for a context's threads");
    return config->device == RF_CUDA ? rf_cuda_start(context) : RF_OK;
}

rf_status rf_create(const rf_config *config, rf_context **context) {
    RF_TRY(rf_require(context, "context"));
    *context = calloc(1, sizeof **context);
    if (!*context)
        return rf_fail(RF_ERROR_MEMORY, "no memory for a context");
    const rf_status status = configure(*context, config ? config : &(rf_config){0});
    if (status != RF_OK) {
        rf_destroy(*context);
        *context = NULL;
    }
    return status;
}

void rf_destroy(rf_context *context) {
    if (!context)
        return;
    if (context->cuda)
        rf_cuda_stop(context);
    rf_pool_destroy(context->pool);
    free(context);
}

rf_status rf_set_stream(rf_context *context, void *stream) {
    RF_TRY(rf_require(context, "context"));
    if (context->cuda && stream != context->stream && !rf_has_allocator(context)) {
        RF_TRY(rf_cuda_enter(context));
        const rf_status status = rf_cuda_hand_over(context, stream);
        rf_cuda_leave(context);
        RF_TRY(status);
    }
    context->stream = stream;
    return RF_OK;
}

rf_status rf_reserve(rf_context *context) {
    RF_TRY(rf_require(context, "context"));
    if (context->device == RF_CPU)
        return RF_OK;
    rf_call call;
    RF_TRY(rf_call_begin(&call, context, RF_DEVICE, 0));
    return rf_call_end(&call, rf_cuda_reserve(context));
}

rf_status rf_synchronize(rf_context *context) {
    RF_TRY(rf_require(context, "context"));
    if (!rf_has_gpu(context))
        return RF_OK;
    RF_TRY(rf_cuda_enter(context));
    const rf_status status = rf_cuda_synchronize(context);
    rf_cuda_leave(context);
    return status;
}

rf_status rf_trim(rf_context *context, uint64_t keep) {
    RF_TRY(rf_require(context, "context"));
    if (!rf_has_gpu(context) || (keep > 0 && context->device_memory.held <= keep))
        return RF_OK;
    RF_TRY(rf_cuda_enter(context));
    const rf_status status = rf_cuda_trim(context, keep);
    rf_cuda_leave(context);
    return status;
}

rf_status rf_set_progress(rf_context *context, rf_progress_fn progress, void *user) {
    RF_TRY(rf_require(context, "context"));
    context->progress = progress;
    context->progress_user = user;
    context->next_report = 0;
    return RF_OK;
}

rf_status rf_get_statistics(rf_context *context, rf_statistics *statistics) {
    RF_TRY(rf_require(statistics, "statistics"));
    RF_TRY(rf_synchronize(context));
    *statistics = (rf_statistics){.fallbacks = context->fallbacks,
                                  .host_peak = context->host_memory.peak,
                                  .device_peak = context->device_memory.peak};
    (void)snprintf(statistics->engine, sizeof statistics->engine, "%s",
                   context->engine ? context->engine : "");
    if (context->cuda && (context->ran_on_gpu || context->device == RF_CUDA))
        (void)snprintf(statistics->device, sizeof statistics->device, "cuda:%d (%s)",
                       context->ordinal, rf_cuda_name(context));
    else
        (void)snprintf(statistics->device, sizeof statistics->device, "cpu (%s, %d thread%s)",
                       context->isa ? context->isa->name : REFERENCE_NAME, context->threads,
                       context->threads == 1 ? "" : "s");
    return RF_OK;
}
