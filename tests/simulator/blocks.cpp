#include "blocks.h"

#include <algorithm>
#include <cstring>
#include <map>
#include <sys/mman.h>

#include "fibers.h"

namespace simulator {
namespace {

constexpr size_t page = 4096, guard = 16 * page;

// A GPU aligns blocks to 256. Only a size that is a multiple of that gets it here, so that the end
// of every block is within one vector of the guard.
constexpr size_t alignment = 16;

// The rest of a larger block is left untouched, and so costs nothing until it is used.
constexpr size_t most_poison = 16 << 20;

struct Block {
    Space space;
    size_t bytes;
    char *mapping;
};

auto &blocks = *new std::map<const char *, Block>;

// A protection key opens or closes all device memory for one thread, with no system call. It is
// negative if the processor has none.
const int key = pkey_alloc(0, PKEY_DISABLE_ACCESS);

// Without a key. Only a block's first pages, since the cost grows with their number.
void protect(const Block &block, int protection) {
    if (block.space == Space::device)
        mprotect(block.mapping, std::min(round_up(block.bytes, page), guard), protection);
}

void protect_around(const void *address, int protection) {
    if (key >= 0)
        return (void)pkey_set(key, protection == PROT_NONE ? PKEY_DISABLE_ACCESS : 0);
    for (const auto &[start, block] : blocks)
        if (!address || (address >= start && address < start + block.bytes))
            protect(block, protection);
}

bool is_poison(const char *from, const char *to) {
    return std::all_of(from, to, [](char byte) { return byte == poison; });
}

} // namespace

char *map_guarded(size_t bytes) {
    void *mapping = mmap(nullptr, bytes + 2 * guard, PROT_NONE,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    char *inside = static_cast<char *>(mapping) + guard;
    if (mapping == MAP_FAILED || mprotect(inside, bytes, PROT_READ | PROT_WRITE))
        fail("cannot map %zu bytes", bytes);
    return inside;
}

void *allocate(Space space, size_t bytes) {
    const size_t mapped = round_up(bytes, page);
    char *mapping = map_guarded(mapped), *start = mapping + mapped - round_up(bytes, alignment);
    memset(mapping, poison, std::min(mapped, most_poison));
    memset(mapping + mapped - page, poison, page);
    const Block &block = blocks[start] = {space, bytes, mapping};
    if (key < 0)
        protect(block, PROT_NONE);
    else if (space == Space::device)
        pkey_mprotect(mapping, mapped, PROT_READ | PROT_WRITE, key);
    return start;
}

bool release(Space space, void *block) {
    const auto found = blocks.find(static_cast<char *>(block));
    if (found == blocks.end() || found->second.space != space)
        return false;
    const auto [start, held] = *found;
    const size_t mapped = round_up(held.bytes, page);
    const DeviceAccess access(start);
    if (!is_poison(held.mapping, start) || !is_poison(start + held.bytes, held.mapping + mapped))
        fail("something wrote just outside a block of %zu bytes", held.bytes);
    munmap(held.mapping - guard, mapped + 2 * guard);
    blocks.erase(found);
    return true;
}

size_t bytes_held(Space space) {
    size_t bytes = 0;
    for (const auto &[start, block] : blocks)
        bytes += block.space == space ? block.bytes : 0;
    return bytes;
}

bool holds(Space space, const void *start, size_t bytes) {
    const char *from = static_cast<const char *>(start);
    auto found = blocks.upper_bound(from);
    if (found == blocks.begin())
        return false;
    --found;
    return found->second.space == space && from + bytes <= found->first + found->second.bytes;
}

std::string describe_address(const void *address) {
    const char *at = static_cast<const char *>(address);
    for (const auto &[start, block] : blocks)
        if (at >= block.mapping - guard && at < start + block.bytes + guard)
            return "byte " + std::to_string(at - start) + " of a block of " +
                   std::to_string(block.bytes);
    return "near no block of device memory (past dynamic shared memory?)";
}

DeviceAccess::DeviceAccess(const void *address) : only(address) {
    protect_around(only, PROT_READ | PROT_WRITE);
}

DeviceAccess::~DeviceAccess() {
    protect_around(only, PROT_NONE);
}

} // namespace simulator
