// Running a kernel on the CPU: each thread of a block is a fiber, and blocks run one at a time.
#ifndef SIMULATOR_FIBERS_H
#define SIMULATOR_FIBERS_H

#include <cstddef>
#include <cstdint>

namespace simulator {

constexpr int warp_size = 32;

// Fills memory that nothing has written. As a float or an index, it is huge but not NaN.
constexpr int poison = 0x7b;

struct Dim3 {
    unsigned x, y, z;
};

struct Kernel {
    const char *file, *name;
    int most_threads;
    size_t argument_bytes;
    void (*body)(const void *arguments);
};

struct Launch {
    const Kernel *kernel;
    Dim3 grid, block;
    size_t shared_bytes;
    const void *arguments;
};

void run(const Launch &launch);

// Prints the complaint, with the thread that was running, and ends the process.
[[noreturn]] void fail(const char *format, ...) __attribute__((format(printf, 1, 2)));

// ---- For kernels ----

bool add_kernel(const Kernel *kernel);

extern Dim3 thread_index, block_index, block_size, grid_size;
extern void *dynamic_shared;
extern int lane;

// Waits for the block's living threads. Gives how many there are, and how many voted true.
struct Votes {
    int threads, yes;
};
Votes barrier(bool vote);

// Waits for the living lanes in `mask`, each of which brings a record. The last to come calls
// `operation` on them all; the records of the other lanes are null.
using Operation = void (*)(void *const records[warp_size]);
void meet(unsigned mask, void *record, Operation operation);

// An asynchronous copy poisons its target at once, and arrives as late as it may.
void copy_async(void *shared, const void *global, int bytes, bool valid);
void copy_commit();
void copy_wait(int pending_groups);

} // namespace simulator

#endif
