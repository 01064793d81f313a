/* The helper: a Python program (helper/) that works pyarrow and h5py for the command. The command
 * carries its source, and runs it in a process of its own. docs/internals/files.md says why. */
#ifndef RF_IO_HELPER_H
#define RF_IO_HELPER_H

#include <sys/types.h>

#include "io/bytes.h"
#include "io/message.h"

/* All zero is one that is not running. */
typedef struct rf_helper {
    pid_t process;
    int socket, log;
    const char *purpose; /* for messages, such as "Parquet files" */
} rf_helper;

/* The kinds of message. helper/channel.py has the same. A list is strings that each end in NUL. */
typedef enum rf_tag {
    RF_TAG_DONE = '.',
    RF_TAG_REFUSED = 'E', /* these three end the work, and hold the cause */
    RF_TAG_UNAVAILABLE = 'U',
    RF_TAG_NO_MEMORY = 'M',
    RF_TAG_NOTE = 'N',
    RF_TAG_WARNING = 'W',
    RF_TAG_DATA = 'd',  /* a list or an array, whose meaning follows from the order */
    RF_TAG_PIECE = 'p', /* a piece of the matrix; helper_in.c has the details of these two */
    RF_TAG_MATRIX = 'm',
    RF_TAG_APPLIED = 'a', /* the name of an option that needs no more work */
    RF_TAG_NAMES = 'r',   /* the rest are lists for the members of rf_input */
    RF_TAG_COLUMN_NAMES = 'c',
    RF_TAG_CORNER = 'k',
    RF_TAG_ASIDE = '0' /* and up */
} rf_tag;

/* It gets the list `settings`, of names and values in turn, as its first message, and `file` to
 * read or write. After a failure too, it must be stopped. */
rf_status rf_helper_start(rf_helper *helper, const char *purpose, const rf_bytes *settings,
                          int file);
void rf_helper_stop(rf_helper *helper);

/* Adds to a list. A setting whose value is NULL is left out. */
rf_status rf_add_string(rf_bytes *list, const char *string);
rf_status rf_add_setting(rf_bytes *list, const char *name, const char *value);

/* Both fail with the helper's own message, if it has given up. A NUL follows what is received. */
rf_status rf_helper_send(rf_helper *helper, rf_tag tag, const void *data, size_t size);
rf_status rf_helper_receive(rf_helper *helper, rf_tag *tag, rf_bytes *content);

/* Receives `size` bytes that follow a message. */
rf_status rf_helper_receive_bytes(rf_helper *helper, char *data, size_t size);

#endif
