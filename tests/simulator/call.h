// What every driver function shares: one lock, the calling thread's state, and planned failures.
#ifndef SIMULATOR_CALL_H
#define SIMULATOR_CALL_H

#pragma GCC visibility push(default)
#include <cuda.h>
#pragma GCC visibility pop

#include <functional>
#include <mutex>
#include <vector>

#include "blocks.h"

namespace simulator {

struct ThreadState {
    std::vector<CUcontext> contexts;
    int pushes = 0;
    CUstreamCaptureMode capture_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;
};

ThreadState &this_thread();

// What a function needs before it may go ahead. Each level includes those before it.
enum Needs {
    nothing,
    luck,      // the call may be the one that is planned to fail
    context,   // one is current
    no_capture // it would break a stream capture
};

class Call {
  public:
    Call(const char *function, Needs needs);
    CUresult refusal = CUDA_SUCCESS;

  private:
    std::lock_guard<std::mutex> lock;
};

#define ENTER(needs)                                                                               \
    const simulator::Call call(__func__, simulator::needs);                                        \
    if (call.refusal)                                                                              \
    return call.refusal

// A whole number from the environment.
long setting(const char *name, long otherwise);

// ---- Streams: work is put off until something waits for it, so that a missing wait shows ----

using Work = std::function<void()>;

CUresult enqueue(CUstream stream, Work work);
CUresult finish(CUstream stream);
void finish_all();

// Spoils the captures in progress. False if there are none.
bool break_captures();

} // namespace simulator

#endif
