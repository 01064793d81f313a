#include "call.h"

#include <cstdlib>
#include <cstring>
#include <map>
#include <string>
#include <thread>

#include "control.h"

namespace simulator {
namespace {

std::mutex driver_lock;

struct Plan {
    std::string prefix;
    long countdown;
};

Plan plan_from_environment() {
    const char *function = getenv("ROWFOLD_SIMULATOR_FAIL");
    return {function ? function : "", function ? setting("ROWFOLD_SIMULATOR_FAIL_AT", 1) : 0};
}

Plan &plan = *new Plan(plan_from_environment());

} // namespace

long setting(const char *name, long otherwise) {
    const char *text = getenv(name);
    return text ? strtol(text, nullptr, 10) : otherwise;
}

// Not thread_local, which here is kept for shared memory.
ThreadState &this_thread() {
    static auto &states = *new std::map<std::thread::id, ThreadState>;
    return states[std::this_thread::get_id()];
}

Call::Call(const char *function, Needs needs) : lock(driver_lock) {
    const bool spared = needs == nothing || (needs >= context && this_thread().pushes == 0);
    const bool planned = !spared && plan.countdown > 0 &&
                         strncmp(function, plan.prefix.c_str(), plan.prefix.size()) == 0;
    if (planned && --plan.countdown == 0)
        refusal = strstr(function, "Alloc") ? CUDA_ERROR_OUT_OF_MEMORY : CUDA_ERROR_UNKNOWN;
    else if (needs >= context && this_thread().contexts.empty())
        refusal = CUDA_ERROR_INVALID_CONTEXT;
    else if (needs >= no_capture && this_thread().capture_mode != CU_STREAM_CAPTURE_MODE_RELAXED &&
             break_captures())
        refusal = CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
}

} // namespace simulator

using namespace simulator;

long simulator_fail(const char *prefix, long n) {
    const Call call(__func__, nothing);
    const long left = plan.countdown;
    plan = {prefix, n};
    return left;
}

size_t simulator_bytes_held(void) {
    const Call call(__func__, nothing);
    return bytes_held(Space::device) + bytes_held(Space::pinned);
}
