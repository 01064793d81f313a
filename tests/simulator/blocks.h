// Device and pinned memory. A block starts out poisoned and ends at an unmapped page. Device memory
// faults when the host touches it.
#ifndef SIMULATOR_BLOCKS_H
#define SIMULATOR_BLOCKS_H

#include <cstddef>
#include <string>

namespace simulator {

enum class Space { device, pinned };

inline size_t round_up(size_t n, size_t unit) {
    return (n + unit - 1) / unit * unit;
}

// Whole pages, between two that fault.
char *map_guarded(size_t bytes);

void *allocate(Space space, size_t bytes);
bool release(Space space, void *block);
size_t bytes_held(Space space);

// Whether the range lies within one block.
bool holds(Space space, const void *start, size_t bytes);

// Where the address is, beside the nearest block.
std::string describe_address(const void *address);

// While one exists, the block that holds the address may be touched; without an address, all may.
struct DeviceAccess {
    explicit DeviceAccess(const void *address = nullptr);
    ~DeviceAccess();
    const void *only;
};

} // namespace simulator

#endif
