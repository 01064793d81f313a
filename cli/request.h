/* What a command line asks for, and the tables of commands and options that it is read by. */
#ifndef RF_CLI_REQUEST_H
#define RF_CLI_REQUEST_H

#include "core/status.h"
#include "io/io.h"

#define CLI_COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define cli_misuse(...) rf_fail(RF_ERROR_ARGUMENT, __VA_ARGS__)

/* ---- Commands ---- */

/* Commands of one family take the same options. A set of families is their bits. */
typedef enum cli_family {
    CLI_TOTAL = 1 << 0,  /* sum, mean, norm, min, max */
    CLI_SPREAD = 1 << 1, /* var, std */
    CLI_PLACE = 1 << 2,  /* argmin, argmax */
    CLI_PAIRED = 1 << 3,
    CLI_PAIRS = 1 << 4,
    CLI_NEAREST = 1 << 5,
    CLI_FILL = 1 << 6,
    CLI_CONVERT = 1 << 7,
    CLI_INFO = 1 << 8,
    CLI_CUMSUM = 1 << 9,
    CLI_MATMUL = 1 << 10,
    CLI_KMEANS = 1 << 11,
    CLI_PREPARE = 1 << 12,

    CLI_REDUCTIONS = CLI_TOTAL | CLI_SPREAD | CLI_PLACE,
    CLI_SEARCHES = CLI_PAIRS | CLI_NEAREST,
    CLI_COMPARISONS = CLI_PAIRED | CLI_SEARCHES,
    CLI_FOLDS = CLI_REDUCTIONS | CLI_CUMSUM,
    CLI_READERS = CLI_FOLDS | CLI_COMPARISONS | CLI_MATMUL | CLI_KMEANS | CLI_CONVERT | CLI_PREPARE,
    CLI_WRITERS = CLI_READERS | CLI_FILL,
    CLI_CHECKED = CLI_WRITERS & ~(CLI_KMEANS | CLI_PREPARE),
    CLI_EVERY = CLI_WRITERS | CLI_INFO
} cli_family;

struct cli_run;

typedef struct cli_command {
    const char *name;
    cli_family family;
    rf_reduction reduction;
    int least_files, most_files;
    rf_status (*perform)(struct cli_run *run);
    const char *operands, *summary, *examples;
    const char *details; /* what the man page adds to the summary, or NULL */
} cli_command;

/* Ends with a NULL name. */
extern const cli_command cli_commands[];

/* ---- Options ---- */

/* In the order of the help. */
typedef enum cli_flag {
    FLAG_PER,
    FLAG_BLOCK,
    FLAG_OFFSETS,
    FLAG_BY,
    FLAG_WEIGHTS,
    FLAG_SKIP_NAN,
    FLAG_EXCLUSIVE,
    FLAG_DDOF,
    FLAG_MASK,
    FLAG_K,
    FLAG_INIT,
    FLAG_MAX_ITER,
    FLAG_SEED,
    FLAG_METRIC,
    FLAG_PACKED,
    FLAG_CUTOFF,
    FLAG_CUTOFFS,
    FLAG_DENSE,
    FLAG_GROUPS,
    FLAG_DIAGONAL,
    FLAG_ROWS,
    FLAG_ALLOW,
    FLAG_WITHIN,
    FLAG_WITHIN_B,
    FLAG_ACROSS,
    FLAG_ACROSS_B,
    FLAG_REMOVE,
    FLAG_ADD,
    FLAG_START,
    FLAG_STEP,
    FLAG_ROW_STEP,
    FLAG_DTYPE,
    FLAG_TRANSPOSE,
    FLAG_TFIDF,
    FLAG_RAW,
    FLAG_SHAPE,
    FLAG_DELIMITER, /* the first of those for delimited text alone */
    FLAG_DECIMAL,
    FLAG_HEADER,
    FLAG_NO_HEADER,
    FLAG_ROW_NAMES,
    FLAG_NO_ROW_NAMES,
    FLAG_TOTALS,
    FLAG_COMMENTS,
    FLAG_KEEP_EMPTY_ROWS, /* and the last */
    FLAG_ENCODING,
    FLAG_COLUMNS,
    FLAG_ID,
    FLAG_LABELS,
    FLAG_LABELS_B,
    FLAG_OUTPUT,
    FLAG_CENTRES,
    FLAG_RESULT_TYPE,
    FLAG_VERBATIM_NAMES,
    FLAG_CHECK,
    FLAG_CHECK_RAW, /* the first of those that need --check */
    FLAG_ACCUMULATE,
    FLAG_PRODUCTS,
    FLAG_ORDER,
    FLAG_CHECK_MAP,
    FLAG_JSON, /* and the last */
    FLAG_DEVICE,
    FLAG_THREADS,
    FLAG_MEMORY,
    FLAG_QUIET,
    FLAG_VERBOSE,
    FLAG_HELP,
    FLAG_VERSION,
    FLAG_COUNT
} cli_flag;

typedef struct cli_option {
    const char *name;
    const char *value; /* what the help calls its value; NULL if it takes none */
    unsigned uses;     /* the families that it means something to */
    const char *help;
    const char *alias;
    const char *details; /* what the man page adds to the help, or NULL */
    const char *words;   /* the values that a shell offers, unless `value` lists them as a|b */
    bool everywhere;     /* the other families accept it too */
} cli_option;

extern const cli_option cli_options[FLAG_COUNT];

/* A heading over the options up to the next one's first. */
typedef struct cli_section {
    cli_flag first;
    const char *title, *details;
} cli_section;

/* Ends with FLAG_COUNT and a NULL title. */
extern const cli_section cli_sections[];

/* Whether the option's value may be a file. */
bool cli_takes_file(cli_flag flag);

/* The names of the metrics, with `last` between the last two and `separator` between the others. */
enum { CLI_METRICS_BYTES = 256 };
void cli_join_metrics(char text[CLI_METRICS_BYTES], const char *separator, const char *last);

/* ---- Requests ---- */

typedef struct cli_request {
    const cli_command *command; /* NULL only with --help or --version, or after a failure */
    const char *files[2];
    int file_count;
    /* Each option's latest value as it was typed; its name if it takes none; NULL if absent. */
    const char *given[FLAG_COUNT];

    rf_form form;
    rf_config config;
    rf_read_options reading;
    rf_reduce_options reducing;
    rf_kmeans_options clustering;
    rf_type result_type; /* or 0 */
    rf_metric metric;    /* as given, or the default. A saved base has its own */
    rf_pairs_options pairing;
    rf_check_options checking;
    int64_t k;
    double start, step, row_step;
} cli_request;

/* Sorts the arguments into command, files and `given`. */
rf_status cli_split_arguments(int argc, char **argv, cli_request *request);

/* Refuses options that do not go with the command or with each other. */
rf_status cli_vet_combination(const cli_request *request);

/* For an option that takes a file or a column: the file, or NULL. */
const char *cli_file_of(const cli_request *request, cli_flag flag);

/* Whether any such option names a file. */
bool cli_has_file_of_keys(const cli_request *request);

static inline bool cli_has_cutoff(const cli_request *request) {
    return request->given[FLAG_CUTOFF] || request->given[FLAG_CUTOFFS];
}

/* The name of an option that was given and is only for delimited text, or NULL. */
const char *cli_text_flag(const cli_request *request);

/* Reads the options' values into the rest of the request. */
rf_status cli_read_values(cli_request *request);

/* Reads a string of decimal digits, saturating at INT64_MAX, and returns what follows it. NULL if
 * there is no digit. */
const char *cli_scan_count(const char *text, int64_t *count);

/* The help of a command, or with NULL the overview, on standard output. */
void cli_print_help(const cli_command *command);

#endif
