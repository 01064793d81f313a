/* libzip, loaded when a .npz file first needs it. It brings a cryptography library along, and
 * loading that at every start would take longer than a small job does. A manylinux wheel cannot
 * rely on the system's, so its command has one linked in, without cryptography. */
#ifndef RF_IO_LIBZIP_H
#define RF_IO_LIBZIP_H

#include "rowfold.h"

/* Fails with what to install, if libzip is not in this build or not on this machine. */
rf_status rf_load_libzip(void);

#ifdef RF_HAVE_LIBZIP
#include <zip.h>

/* clang-format off */
#define RF_LIBZIP_FUNCTIONS(X)                                                                     \
    X(close) X(discard) X(error_fini) X(error_init) X(error_set) X(error_strerror)                 \
    X(error_to_data) X(fclose) X(file_add) X(file_set_dostime) X(file_strerror) X(fopen_index)     \
    X(fread) X(get_name) X(get_num_entries) X(open_from_source) X(set_file_compression)            \
    X(source_buffer_create) X(source_buffer_fragment) X(source_free) X(source_function_create)     \
    X(strerror)
/* clang-format on */

/* rf_zip.NAME is zip_NAME. */
extern struct rf_libzip {
#define RF_MEMBER(name) __typeof__(zip_##name) *(name);
    RF_LIBZIP_FUNCTIONS(RF_MEMBER)
#undef RF_MEMBER
} rf_zip;
#endif

#endif
