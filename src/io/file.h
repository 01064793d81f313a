/* An output file that appears whole or not at all. */
#ifndef RF_IO_FILE_H
#define RF_IO_FILE_H

#include <limits.h>
#include <stdbool.h>
#include <stdio.h>

#include "rowfold.h"

enum { RF_FILE_BUFFER = 64 << 10 };

typedef struct rf_file {
    FILE *stream;
    bool direct;   /* standard output, a pipe or a device, which is written as it is */
    bool replaces; /* an older file */
    char target[PATH_MAX];
    char draft[PATH_MAX]; /* its name until it is finished; empty while it has none */
    char buffer[RF_FILE_BUFFER];
} rf_file;

/* For a zeroed file. NULL is standard output. After a failure too, the file must be closed. */
rf_status rf_file_open(rf_file *file, const char *path);

/* The bytes that its disk has free; infinite for a pipe or a device, or if the system does not say.
 */
double rf_file_room(const rf_file *file);

rf_status rf_file_write(rf_file *file, const void *data, size_t size);
rf_status rf_file_flush(rf_file *file);

/* Gives the file its name. */
rf_status rf_file_commit(rf_file *file);

/* Discards the file, unless it was committed. */
void rf_file_close(rf_file *file);

#endif
