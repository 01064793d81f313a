/* safetensors: the length of a JSON header, the header, and then the tensors that it describes. */
#ifndef RF_IO_SAFETENSORS_H
#define RF_IO_SAFETENSORS_H

#include "io/array.h"

/* Fails with what to install, if this build cannot read and write them. */
rf_status rf_need_safetensors(void);

/* The format's name for an element type, such as "BF16". */
rf_sentence rf_dtype_of(rf_type type);

#if defined(RF_HAVE_JANSSON) && defined(RF_HAVE_ZLIB)
#define RF_HAVE_SAFETENSORS
#include <jansson.h>

#define RF_METADATA "__metadata__"

typedef struct rf_safetensors {
    json_t *header;
    const char *data; /* what follows it */
    int64_t size;
} rf_safetensors;

/* A tensor whose type and place have been checked. `dtype` lasts as long as the header. */
rf_status rf_find_tensor(const rf_safetensors *file, const char *name, rf_stored_array *array,
                         const char **dtype);

/* Whether the metadata says that the file is a saved base, of any version. */
bool rf_holds_base(const rf_safetensors *file);
rf_status rf_read_base(rf_reading *reading, const rf_safetensors *file);
#endif

#endif
