/* Tests of the CUDA run-time layer. They run on a GPU, or on the simulator. */
#ifndef RF_TESTS_CUDA_HARNESS_H
#define RF_TESTS_CUDA_HARNESS_H

#include <stdlib.h>

#include "cuda/runtime/driver.h"
#include "cuda/runtime/transfer.h"

_Noreturn void fail(const char *file, int line, const char *claim);

#define EXPECT(claim) ((claim) ? (void)0 : fail(__FILE__, __LINE__, #claim))
#define OK(call) EXPECT((int)(call) == 0)
#define FAILS(call, status, words) EXPECT((call) == (status) && strstr(rf_message(), words))

/* What a caller uses of the driver, beyond what the library does. */
#define CALLER_FUNCTIONS(X)                                                                        \
    X(cuStreamBeginCapture)                                                                        \
    X(cuStreamEndCapture)                                                                          \
    X(cuGraphInstantiateWithFlags)                                                                 \
    X(cuGraphLaunch)                                                                               \
    X(cuGraphDestroy)                                                                              \
    X(cuGraphExecDestroy)                                                                          \
    X(cuMemcpyHtoD)                                                                                \
    X(cuMemcpyDtoH)

extern struct caller_driver {
#define MEMBER(name) __typeof__(name) *(name);
    CALLER_FUNCTIONS(MEMBER)
#undef MEMBER
    bool simulated;
} cu;

/* The context and memory below are freed when the test ends. The GPU's context is current. */
rf_context *new_context(rf_device device, uint64_t memory);
void *on_host(size_t bytes);
void *on_device(const void *host, size_t bytes); /* `host` may be NULL */
void *copy_back(const void *device, size_t bytes);

/* Seeded floats of both signs and many sizes. */
float *random_floats(int64_t count);

/* A seeded matrix of floats with about one entry in eight. */
rf_matrix random_csr(int64_t rows, int64_t cols, rf_storage storage);
rf_matrix csr_on_device(const rf_matrix *x);

#define TESTS(X)                                                                                   \
    X(bytes_go_there_and_back)                                                                     \
    X(views_are_packed)                                                                            \
    X(views_are_filled)                                                                            \
    X(csr_rows_are_uploaded)                                                                       \
    X(freed_blocks_are_reused)                                                                     \
    X(idle_blocks_yield_to_the_limit)                                                              \
    X(idle_blocks_yield_to_a_full_gpu)                                                             \
    X(broken_csr_is_reported)                                                                      \
    X(every_broken_column_is_found)                                                                \
    X(broken_offsets_are_reported)                                                                 \
    X(calls_are_captured)                                                                          \
    X(a_blocking_stream_is_captured)                                                               \
    X(keys_and_prefix_sums_are_captured)                                                           \
    X(products_are_captured)                                                                       \
    X(a_new_stream_waits_for_the_old)                                                              \
    X(threads_have_their_own_streams)                                                              \
    X(trimming_gives_back_idle_blocks)                                                             \
    X(borrowed_workspace_goes_back_after_each_call)                                                \
    X(borrowing_calls_never_touch_an_earlier_stream)                                               \
    X(a_borrowing_graph_outlives_its_context)                                                      \
    X(a_call_that_waits_leaves_a_capture_intact)                                                   \
    X(a_borrowed_base_serves_another_stream)                                                       \
    X(added_rows_reach_other_streams_and_contexts)                                                 \
    X(a_refused_addition_leaves_nothing_in_a_graph)                                                \
    X(a_mean_allocator_gets_smaller_requests)                                                      \
    X(borrowing_calls_report_their_own_faults)

#define DECLARE(name) void name(void);
TESTS(DECLARE)
#undef DECLARE

/* Takes all of the GPU's memory but about `spare` bytes, until the test ends. */
void fill_gpu(size_t spare);

#endif
