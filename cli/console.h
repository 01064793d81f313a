/* Standard error and signals: messages, the progress bar, and stopping cleanly. */
#ifndef RF_CLI_CONSOLE_H
#define RF_CLI_CONSOLE_H

#include "io/io.h"

/* Each level shows itself and those before it. */
typedef enum cli_level { CLI_SILENT = -1, CLI_ERROR, CLI_WARNING, CLI_NOTE } cli_level;

void cli_set_verbosity(cli_level level);
void cli_say(cli_level level, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Prints the notes and warnings of the readers and writers of files, and shows how far reading has
 * come. */
extern const rf_listener cli_listener;

/* Starts the clock of the work, once files are read. The bar shows on a terminal only, once the
 * work has proved long. */
rf_status cli_progress_start(rf_context *context);

/* The next library call does parts `first` up to `first + count` of `total`. */
void cli_progress_span(int64_t first, int64_t count, int64_t total);

/* Takes the bar away. */
void cli_progress_stop(void);

/* From here on, a signal that ends the process first removes the bar and any unfinished file, and a
 * closed pipe or a limit on file size is a failed write. */
void cli_handle_signals(void);

#endif
