/* What the simulator exports beside the driver's functions. Tests find them with dlsym. */
#ifndef SIMULATOR_CONTROL_H
#define SIMULATOR_CONTROL_H

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/* Fails the nth next call of a function whose name starts with `prefix`, or none if n is 0.
 * Calls in a context that was set, not pushed, are a test's own, and are spared.
 * Returns how many calls the plan before it still had to go: 0 if it has struck. */
long simulator_fail(const char *prefix, long n);

/* Device and pinned memory in use. */
size_t simulator_bytes_held(void);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
