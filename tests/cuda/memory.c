/* The reuse of device blocks, and their return under pressure. */
#include "harness.h"

enum { MIB = 1 << 20 };

void freed_blocks_are_reused(void) {
    rf_context *context = new_context(RF_CUDA, 0);
    void *first, *second, *again;
    OK(rf_cuda_allocate(context, &first, 1000, 8, "a test"));
    OK(rf_cuda_allocate(context, &second, 1000, 8, "a test"));
    EXPECT(first != second);
    const uint64_t held = context->device_memory.held;
    rf_cuda_free(context, first);
    OK(rf_cuda_allocate(context, &again, 8000, 1, "a test"));
    EXPECT(again == first && context->device_memory.held == held);
    FAILS(rf_cuda_allocate(context, &again, INT64_MAX / 4, 8, "a test"), RF_ERROR_MEMORY,
          "overflows");
    EXPECT(again == NULL);
}

void idle_blocks_yield_to_the_limit(void) {
    rf_context *context = new_context(RF_CUDA, MIB);
    const int64_t room = rf_cuda_room(context, INT64_MAX);
    void *block, *more;
    for (int64_t bytes = room; bytes > 0; bytes = bytes * 2 / 3) {
        OK(rf_cuda_allocate(context, &block, bytes, 1, "a test"));
        rf_cuda_free(context, block);
        EXPECT(rf_cuda_room(context, INT64_MAX) == room);
    }
    OK(rf_cuda_allocate(context, &block, room, 1, "a test"));
    FAILS(rf_cuda_allocate(context, &more, 1, 1, "one more"), RF_ERROR_MEMORY, "one more");
    EXPECT(context->device_memory.peak == MIB);
}

void idle_blocks_yield_to_a_full_gpu(void) {
    rf_context *context = new_context(RF_CUDA, 0);
    void *block;
    fill_gpu((size_t)8 * MIB);
    OK(rf_cuda_allocate(context, &block, 4, MIB, "a test"));
    rf_cuda_free(context, block);
    OK(rf_cuda_allocate(context, &block, 6, MIB, "a test"));
    EXPECT(rf_cuda_room(context, INT64_MAX) < (int64_t)32 * MIB);
    FAILS(rf_cuda_allocate(context, &block, 64, MIB, "too much"), RF_ERROR_MEMORY,
          "no GPU memory for too much");
}

void trimming_gives_back_idle_blocks(void) {
    rf_context *context = new_context(RF_CUDA, 0);
    void *used, *old, *recent;
    OK(rf_cuda_allocate(context, &used, 1, MIB, "a test"));
    OK(rf_cuda_allocate(context, &old, 2, MIB, "a test"));
    OK(rf_cuda_allocate(context, &recent, 4, MIB, "a test"));
    rf_cuda_free(context, old);
    rf_cuda_free(context, recent);
    OK(rf_cuda_upload(context, used, on_host(MIB), MIB));
    OK(rf_trim(context, (uint64_t)5 * MIB));
    EXPECT(context->device_memory.held == (uint64_t)5 * MIB && context->host_memory.held > 0);
    OK(rf_trim(context, 0));
    EXPECT(context->device_memory.held == MIB && context->host_memory.held == 0);
}
