// A fiber runs until it must wait, and the one woken last goes next. So each warp runs as far ahead
// of the others as barriers let it, and a missing barrier shows. Every other launch takes its
// blocks and threads in reverse.
#include "fibers.h"

#include <csignal>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <execinfo.h>
#include <link.h>
#include <vector>
#include <xmmintrin.h>

#include "blocks.h"

// Saves the registers that a call must keep, and continues on another stack.
extern "C" void simulator_switch(void **save_stack, void *stack);
asm(R"(
    .pushsection .text
    .hidden simulator_switch
    .globl simulator_switch
simulator_switch:
    push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
    mov %rsp, (%rdi)
    mov %rsi, %rsp
    pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
    ret
    .popsection
)");

namespace simulator {

Dim3 thread_index, block_index, block_size, grid_size;
void *dynamic_shared;
int lane;

namespace {

constexpr int most_threads = 1024, saved_registers = 6;
constexpr size_t stack_bytes = 256 << 10, shared_alignment = 128, most_shared = 256 << 10;
constexpr unsigned default_mxcsr = 0x1f80;

struct Copy {
    void *to;
    const void *from; // null for zeros
    int bytes;
    long group;
};

struct Fiber {
    void *stack;
    char *top;
    Dim3 index;
    unsigned mask; // of the meeting that it waits in
    void *record;
    Operation operation;
    std::vector<Copy> copies;
    long groups;
};

struct Warp {
    unsigned alive, waiting;
};

const Launch *current;
bool reversed;
Fiber fibers[most_threads];
Warp warps[most_threads / warp_size];
int ready[most_threads], ready_count, running, threads, alive;
int at_barrier, yes_votes;
Votes last_votes;
void *launcher_stack;

void switch_to_next(void **save_stack) {
    if (ready_count == 0 && alive > 0)
        fail("deadlock: %d threads wait at a barrier, and %d for lanes of their warp", at_barrier,
             alive - at_barrier);
    if (ready_count == 0)
        return simulator_switch(save_stack, launcher_stack);
    running = ready[--ready_count];
    thread_index = fibers[running].index;
    lane = running % warp_size;
    if (save_stack != &fibers[running].stack)
        simulator_switch(save_stack, fibers[running].stack);
}

void wake_block() {
    for (int i = 0; i < threads; i++) {
        const int thread = reversed ? i : threads - 1 - i;
        if (warps[thread / warp_size].alive >> thread % warp_size & 1)
            ready[ready_count++] = thread;
    }
}

void try_barrier() {
    if (at_barrier == 0 || at_barrier < alive)
        return;
    last_votes = {at_barrier, yes_votes};
    at_barrier = yes_votes = 0;
    wake_block();
}

// Holds the meeting that `thread` waits in, if all have come.
void try_meeting(int thread) {
    Warp &warp = warps[thread / warp_size];
    const Fiber &caller = fibers[thread];
    const unsigned members = caller.mask & warp.alive;
    if ((warp.waiting & members) != members)
        return;
    const int first = thread / warp_size * warp_size;
    void *records[warp_size] = {};
    for (int l = 0; l < warp_size; l++) {
        const Fiber &member = fibers[first + l];
        if (!(members >> l & 1))
            continue;
        if (member.mask != caller.mask)
            return;
        if (member.operation != caller.operation)
            fail("lane %d is in a different warp-wide operation", l);
        records[l] = member.record;
    }
    caller.operation(records);
    warp.waiting &= ~members;
    for (int i = 0; i < warp_size; i++)
        if (const int l = reversed ? i : warp_size - 1 - i; members >> l & 1)
            ready[ready_count++] = first + l;
}

void fiber_main() {
    current->kernel->body(current->arguments);
    Warp &warp = warps[running / warp_size];
    warp.alive &= ~(1U << lane);
    alive--;
    for (int l = 0; l < warp_size && warp.waiting; l++)
        if (warp.waiting >> l & 1)
            try_meeting(running - lane + l);
    try_barrier();
    switch_to_next(&fibers[running].stack);
}

void start_fiber(int thread) {
    Fiber &fiber = fibers[thread];
    // The tops are staggered, or they would all share a few cache sets.
    if (!fiber.top)
        fiber.top = map_guarded(stack_bytes) + stack_bytes - thread % 64 * 64;
    void **stack = reinterpret_cast<void **>(fiber.top);
    *--stack = nullptr;
    *--stack = reinterpret_cast<void *>(fiber_main);
    fiber.stack = stack - saved_registers;
    const unsigned t = static_cast<unsigned>(thread);
    fiber.index = {t % block_size.x, t / block_size.x % block_size.y,
                   t / block_size.x / block_size.y};
    fiber.copies.clear();
    warps[thread / warp_size].alive |= 1U << thread % warp_size;
}

// Static shared variables are this library's only thread-local ones.
int poison_static_shared(dl_phdr_info *library, size_t, void *) {
    static thread_local volatile char anchor;
    anchor = 0;
    char *start = static_cast<char *>(library->dlpi_tls_data);
    for (int i = 0; i < library->dlpi_phnum && start; i++)
        if (const auto &part = library->dlpi_phdr[i];
            part.p_type == PT_TLS && &anchor >= start && &anchor < start + part.p_memsz)
            memset(start, poison, part.p_memsz);
    return 0;
}

void on_fault(int, siginfo_t *info, void *) {
    fail("illegal access at %p, %s", info->si_addr, describe_address(info->si_addr).c_str());
}

} // namespace

void run(const Launch &launch) {
    static char *const shared_end = map_guarded(most_shared) + most_shared;
    const size_t shared_bytes = round_up(launch.shared_bytes, shared_alignment);
    const unsigned mxcsr = _mm_getcsr();
    struct sigaction action = {}, old_action;
    action.sa_sigaction = on_fault;
    action.sa_flags = SA_SIGINFO;
    sigaction(SIGSEGV, &action, &old_action);
    _mm_setcsr(default_mxcsr);
    dl_iterate_phdr(poison_static_shared, nullptr);

    current = &launch;
    reversed = !reversed;
    grid_size = launch.grid;
    block_size = launch.block;
    dynamic_shared = shared_end - shared_bytes;
    threads = static_cast<int>(block_size.x * block_size.y * block_size.z);
    const uint64_t blocks = uint64_t{grid_size.x} * grid_size.y * grid_size.z;
    for (uint64_t i = 0; i < blocks; i++) {
        const uint64_t b = reversed ? blocks - 1 - i : i;
        block_index = {unsigned(b % grid_size.x), unsigned(b / grid_size.x % grid_size.y),
                       unsigned(b / grid_size.x / grid_size.y)};
        memset(dynamic_shared, poison, shared_bytes);
        for (alive = 0; alive < threads; alive++)
            start_fiber(alive);
        wake_block();
        switch_to_next(&launcher_stack);
    }
    current = nullptr;
    _mm_setcsr(mxcsr);
    sigaction(SIGSEGV, &old_action, nullptr);
}

void fail(const char *format, ...) {
    fputs("GPU simulator: ", stderr);
    if (current)
        fprintf(stderr, "%s, block (%u, %u), thread %d: ", current->kernel->name, block_index.x,
                block_index.y, running);
    va_list arguments;
    va_start(arguments, format);
    vfprintf(stderr, format, arguments);
    va_end(arguments);
    fputc('\n', stderr);
    void *frames[16];
    backtrace_symbols_fd(frames, backtrace(frames, 16), fileno(stderr));
    abort();
}

Votes barrier(bool vote) {
    at_barrier++;
    yes_votes += vote;
    try_barrier();
    switch_to_next(&fibers[running].stack);
    return last_votes;
}

void meet(unsigned mask, void *record, Operation operation) {
    if (!(mask >> lane & 1))
        fail("its lane is not in the mask %08x", mask);
    Fiber &fiber = fibers[running];
    fiber.mask = mask;
    fiber.record = record;
    fiber.operation = operation;
    warps[running / warp_size].waiting |= 1U << lane;
    try_meeting(running);
    switch_to_next(&fiber.stack);
}

void copy_async(void *shared, const void *global, int bytes, bool valid) {
    if ((uintptr_t(shared) | uintptr_t(global)) % unsigned(bytes))
        fail("a copy of %d bytes from %p to %p is not aligned", bytes, global, shared);
    memset(shared, poison, size_t(bytes));
    Fiber &fiber = fibers[running];
    fiber.copies.push_back({shared, valid ? global : nullptr, bytes, fiber.groups});
}

void copy_commit() {
    fibers[running].groups++;
}

void copy_wait(int pending_groups) {
    Fiber &fiber = fibers[running];
    auto copy = fiber.copies.begin();
    for (; copy != fiber.copies.end() && copy->group < fiber.groups - pending_groups; ++copy)
        if (copy->from)
            memcpy(copy->to, copy->from, size_t(copy->bytes));
        else
            memset(copy->to, 0, size_t(copy->bytes));
    fiber.copies.erase(fiber.copies.begin(), copy);
}

} // namespace simulator
