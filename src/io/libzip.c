#include "io/libzip.h"

#include "io/message.h"

#if defined RF_HAVE_LIBZIP && defined RF_LIBZIP_FILE
#include <dlfcn.h>
#include <pthread.h>
#include <string.h>

struct rf_libzip rf_zip;
static bool loaded;

static bool find(void *library, const char *name, void *function) {
    void *address = dlsym(library, name);
    memcpy(function, (void *)&address, sizeof address);
    return address;
}

/* The very file that the build found, or else the same version wherever this machine has it. */
static void load(void) {
    void *library = dlopen(RF_LIBZIP_FOLDER "/" RF_LIBZIP_FILE, RTLD_LAZY);
    library = library ? library : dlopen(RF_LIBZIP_FILE, RTLD_LAZY);
    loaded = library;
#define FIND(name) loaded = loaded && find(library, "zip_" #name, (void *)&rf_zip.name);
    RF_LIBZIP_FUNCTIONS(FIND)
}

rf_status rf_load_libzip(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    (void)pthread_once(&once, load);
    return loaded ? RF_OK
                  : rf_fail(RF_ERROR_UNAVAILABLE,
                            ".npz files need " RF_LIBZIP_FILE ", which cannot be loaded: install "
                            "libzip (on Debian and Ubuntu, libzip-dev)");
}
#elif defined RF_HAVE_LIBZIP
#define LINKED(name) zip_##name,
struct rf_libzip rf_zip = {RF_LIBZIP_FUNCTIONS(LINKED)};

rf_status rf_load_libzip(void) {
    return RF_OK;
}
#else
rf_status rf_load_libzip(void) {
    return rf_lacks("read or write .npz files", "libzip", "libzip-dev");
}
#endif
