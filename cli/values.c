/* Reading the values of options. Each reader leaves its result alone if the option is absent. */
#include <ctype.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "metrics/metrics.h"
#include "request.h"
#include "suggest.h"

enum { MOST_THREADS = 4096 };

static rf_status bad_value(const cli_request *request, cli_flag flag, const char *wanted) {
    return cli_misuse("%s takes %s, not '%s'", cli_options[flag].name, wanted,
                      request->given[flag]);
}

const char *cli_scan_count(const char *text, int64_t *count) {
    if (!isdigit((unsigned char)*text))
        return NULL;
    for (*count = 0; isdigit((unsigned char)*text); text++) {
        const int digit = *text - '0';
        *count = *count > (INT64_MAX - digit) / 10 ? INT64_MAX : *count * 10 + digit;
    }
    return text;
}

static bool is_count(const char *text, int64_t *count) {
    const char *rest = cli_scan_count(text, count);
    return rest && *rest == '\0';
}

/* `least` is 0 or 1. */
static rf_status read_count(const cli_request *request, cli_flag flag, int least, int64_t *count) {
    const char *text = request->given[flag];
    if (text && (!is_count(text + (*text == '+'), count) || *count < least))
        return bad_value(request, flag, least ? "a whole number from 1" : "a whole number from 0");
    return RF_OK;
}

static rf_status read_number(const cli_request *request, cli_flag flag, double *number) {
    const char *text = request->given[flag];
    return text && !rf_parse_number(text, number) ? bad_value(request, flag, "a number") : RF_OK;
}

static rf_status read_finite(const cli_request *request, cli_flag flag, double *number) {
    RF_TRY(read_number(request, flag, number));
    return isfinite(*number) ? RF_OK : bad_value(request, flag, "a finite number");
}

/* `words` ends with NULL; `wanted` lists them for the message. */
static rf_status read_word(const cli_request *request, cli_flag flag, const char *const *words,
                           const char *wanted, int *index) {
    cli_guess guess = {.typed = request->given[flag]};
    if (!guess.typed)
        return RF_OK;
    for (*index = 0; words[*index]; ++*index) {
        if (strcmp(guess.typed, words[*index]) == 0)
            return RF_OK;
        cli_consider(&guess, words[*index]);
    }
    return cli_misuse("%s takes %s, not '%s'%s", cli_options[flag].name, wanted, guess.typed,
                      cli_hint(&guess));
}

static rf_status read_device(cli_request *request) {
    static const char *const DEVICES[] = {"auto", "cpu", "cuda", NULL};
    static const char NUMBERED[] = "cuda:";
    const char *text = request->given[FLAG_DEVICE];
    int device = RF_AUTO;
    int64_t ordinal;
    if (text && strncmp(text, NUMBERED, strlen(NUMBERED)) == 0 &&
        is_count(text + strlen(NUMBERED), &ordinal) && ordinal <= INT32_MAX) {
        device = RF_CUDA;
        request->config.ordinal = (int32_t)ordinal;
    } else {
        RF_TRY(read_word(request, FLAG_DEVICE, DEVICES, "auto, cpu, cuda or cuda:N", &device));
    }
    request->config.device = (rf_device)device;
    return RF_OK;
}

/* A number of bytes, or of K, M, G or T (powers of 1024), which B or iB may follow. */
static rf_status read_memory(cli_request *request) {
    static const char UNITS[] = "KMGT";
    const char *text = request->given[FLAG_MEMORY];
    if (!text)
        return RF_OK;
    char digits[CLI_LONGEST_WORD];
    const size_t length = strspn(text, "0123456789.");
    snprintf(digits, sizeof digits, "%.*s", (int)length, text);
    const char *rest = text + length;
    const char *unit = *rest ? strchr(UNITS, toupper((unsigned char)*rest)) : NULL;
    rest += unit != NULL;
    double bytes = 0;
    if (length < sizeof digits && rf_parse_number(digits, &bytes) && unit)
        bytes = ldexp(bytes, 10 * (int)(unit - UNITS + 1));
    if (!(bytes >= 1 && bytes < 0x1p63) ||
        (*rest && strcasecmp(rest, "B") != 0 && !(unit && strcasecmp(rest, "iB") == 0)))
        return bad_value(request, FLAG_MEMORY, "a size such as 500K, 256M or 1.5G");
    request->config.memory = (uint64_t)bytes;
    return RF_OK;
}

static rf_status read_config(cli_request *request) {
    int64_t threads = 0;
    RF_TRY(read_count(request, FLAG_THREADS, 1, &threads));
    request->config.threads = (int32_t)(threads < MOST_THREADS ? threads : MOST_THREADS);
    RF_TRY(read_device(request));
    return read_memory(request);
}

static rf_status read_shape(cli_request *request) {
    rf_read_options *reading = &request->reading;
    if (!request->given[FLAG_SHAPE])
        return RF_OK;
    const char *rest = cli_scan_count(request->given[FLAG_SHAPE], &reading->rows);
    if (!rest || (*rest != 'x' && *rest != 'X') || !is_count(rest + 1, &reading->cols))
        return bad_value(request, FLAG_SHAPE, "rows and columns, such as 200x361");
    /* Sizes in bytes must fit too. */
    const int64_t most = INT64_MAX / (int64_t)sizeof(double);
    if (reading->rows > most || reading->cols > most / (reading->rows ? reading->rows : 1))
        return cli_misuse("--shape %s is too large", request->given[FLAG_SHAPE]);
    reading->has_shape = true;
    return RF_OK;
}

static rf_choice choice(const cli_request *request, cli_flag yes, cli_flag no) {
    return request->given[yes] ? RF_YES : request->given[no] ? RF_NO : RF_GUESS;
}

static rf_status read_keep_or_drop(const cli_request *request, cli_flag flag, rf_choice *keep) {
    static const char *const WORDS[] = {"keep", "drop", NULL};
    int word = -1;
    RF_TRY(read_word(request, flag, WORDS, "keep or drop", &word));
    *keep = (rf_choice)(RF_YES + word);
    return RF_OK;
}

static rf_status read_input_options(cli_request *request) {
    static const char *const TYPES[] = {"f32", "f64", NULL};
    const char *const *given = request->given;
    int type = -1;
    RF_TRY(read_word(request, FLAG_DTYPE, TYPES, "f32 or f64", &type));
    request->reading = (rf_read_options){
        .type = (rf_type)(RF_F32 + type),
        .transpose = given[FLAG_TRANSPOSE],
        .threads = request->config.threads,
        .raw = given[FLAG_RAW],
        .delimiter = given[FLAG_DELIMITER],
        .decimal = given[FLAG_DECIMAL],
        .columns = given[FLAG_COLUMNS],
        .id = given[FLAG_ID],
        .key = cli_file_of(request, FLAG_BY) ? NULL : given[FLAG_BY],
        .names_columns = given[FLAG_BY],
        .encoding = given[FLAG_ENCODING],
        .keep_empty_rows = given[FLAG_KEEP_EMPTY_ROWS],
        .header = choice(request, FLAG_HEADER, FLAG_NO_HEADER),
        .row_names = choice(request, FLAG_ROW_NAMES, FLAG_NO_ROW_NAMES),
    };
    RF_TRY(read_keep_or_drop(request, FLAG_TOTALS, &request->reading.totals));
    RF_TRY(read_keep_or_drop(request, FLAG_COMMENTS, &request->reading.comments));
    RF_TRY(read_shape(request));
    if (rf_check_read_options(&(rf_read_options){.raw = given[FLAG_CHECK_RAW]}) != RF_OK)
        return bad_value(request, FLAG_CHECK_RAW, "f16, bf16, f32, f64, i8..i64 or u8..u64");
    return rf_check_read_options(&request->reading);
}

static rf_status read_result_type(cli_request *request) {
    static const char *const WORDS[] = {"f32", "f64", "f16", "bf16", "i64", NULL};
    const cli_command *command = request->command;
    int word = -1;
    RF_TRY(read_word(request, FLAG_RESULT_TYPE, WORDS, "f16, bf16, f32, f64 or i64", &word));
    request->result_type = (rf_type)(RF_F32 + word);
    const bool whole = command->family != CLI_MATMUL &&
                       (command->reduction == RF_SUM || command->reduction >= RF_MIN);
    if (request->result_type == RF_I64 && !whole)
        return cli_misuse("--result-type i64 is for sum, cumsum, min and max, not %s",
                          command->name);
    return RF_OK;
}

static rf_status read_checking(cli_request *request) {
    static const char *const SUMS[] = {"f32", "f64", "f16", "bf16", NULL};
    static const char *const PRODUCTS[] = {"tf32", "f16", "bf16", NULL};
    static const char *const ORDERS[] = {"loop", "tree", NULL};
    int sums = -1, products = -1, order = -1;
    RF_TRY(read_word(request, FLAG_ACCUMULATE, SUMS, "f16, bf16, f32 or f64", &sums));
    RF_TRY(read_word(request, FLAG_PRODUCTS, PRODUCTS, "tf32, f16 or bf16", &products));
    RF_TRY(read_word(request, FLAG_ORDER, ORDERS, "loop or tree", &order));
    request->checking = (rf_check_options){.accumulate = (rf_type)(RF_F32 + sums),
                                           .products = (rf_product_type)(RF_IN_TF32 + products),
                                           .order = (rf_sum_order)(RF_LOOP + order)};
    const char *map = request->given[FLAG_CHECK_MAP], *ending = map ? strrchr(map, '.') : NULL;
    if (map && (!ending || strcasecmp(ending, ".png") != 0))
        return bad_value(request, FLAG_CHECK_MAP, "a name that ends in .png");
    if (map)
        RF_TRY(rf_check_output(map, RF_FORM_MATRIX));
    return request->given[FLAG_JSON] ? rf_check_json_output() : RF_OK;
}

static rf_status read_clustering(cli_request *request) {
    rf_kmeans_options *clustering = &request->clustering;
    const char *seed = request->given[FLAG_SEED];
    if (seed && rf_scan_integer(seed, strchr(seed, 0), false, &clustering->seed) != strchr(seed, 0))
        return bad_value(request, FLAG_SEED, "a whole number from 0, below 2^64");
    clustering->has_max_steps = request->given[FLAG_MAX_ITER] != NULL;
    RF_TRY(read_count(request, FLAG_MAX_ITER, 0, &clustering->max_steps));
    const char *centres = request->given[FLAG_CENTRES];
    return centres ? rf_check_output(centres, RF_FORM_MATRIX) : RF_OK;
}

static rf_status read_reduction(cli_request *request) {
    static const char *const AXES[] = {"row", "column", NULL};
    rf_reduce_options *reducing = &request->reducing;
    int axis = -1;
    RF_TRY(read_word(request, FLAG_PER, AXES, "row or column", &axis));
    reducing->over = request->given[FLAG_BLOCK]     ? RF_BLOCKS
                     : request->given[FLAG_OFFSETS] ? RF_SEGMENTS
                     : request->given[FLAG_BY]      ? RF_COLUMNS
                                                    : (rf_over)(RF_ROWS + axis);
    reducing->skip_nan = request->given[FLAG_SKIP_NAN] != NULL;
    reducing->exclusive = request->given[FLAG_EXCLUSIVE] != NULL;
    reducing->type = request->result_type;
    RF_TRY(read_count(request, FLAG_BLOCK, 1, &reducing->block));
    return read_count(request, FLAG_DDOF, 0, &reducing->ddof);
}

/* The plain names of those that are on packed bits, or are not. The list ends with NULL. */
static void name_metrics(bool packed, const char *names[RF_MOST_METRICS + 1]) {
    for (rf_metric metric = 0; rf_metric_name(metric); metric++)
        if (rf_is_packed_metric(metric) == packed)
            *names++ = rf_plain_metric_name(metric);
    *names = NULL;
}

static void join_metrics(bool packed, char text[CLI_METRICS_BYTES], const char *separator,
                         const char *last) {
    const char *names[RF_MOST_METRICS + 1];
    name_metrics(packed, names);
    *text = 0;
    for (int n = 0; names[n]; n++) {
        const size_t used = strlen(text);
        snprintf(text + used, CLI_METRICS_BYTES - used, "%s%s",
                 n == 0         ? ""
                 : names[n + 1] ? separator
                                : last,
                 names[n]);
    }
}

void cli_join_metrics(char text[CLI_METRICS_BYTES], const char *separator, const char *last) {
    join_metrics(false, text, separator, last);
}

static rf_status read_metric(cli_request *request) {
    const char *names[RF_MOST_METRICS + 1], *typed = request->given[FLAG_METRIC];
    char wanted[CLI_METRICS_BYTES];
    name_metrics(false, names);
    join_metrics(false, wanted, ", ", " or ");
    RF_TRY(read_word(request, FLAG_METRIC, names, wanted, &(int){0}));
    request->metric = request->command->family == CLI_PAIRED ? RF_SQEUCLIDEAN : RF_COSINE;
    const bool packed = request->given[FLAG_PACKED];
    if (typed ? rf_find_metric(typed, packed, &request->metric) : !packed)
        return RF_OK;
    join_metrics(true, wanted, ", ", " or ");
    return cli_misuse("--packed needs --metric %s", wanted);
}

static rf_status read_comparison(cli_request *request) {
    rf_pairs_options *pairing = &request->pairing;
    RF_TRY(read_metric(request));
    pairing->has_cutoff = request->given[FLAG_CUTOFF] != NULL;
    pairing->has_diagonal = request->given[FLAG_DIAGONAL] != NULL;
    RF_TRY(read_number(request, FLAG_CUTOFF, &pairing->cutoff));
    if (isnan(pairing->cutoff))
        return bad_value(request, FLAG_CUTOFF, "a number");
    RF_TRY(read_number(request, FLAG_DIAGONAL, &pairing->diagonal));
    return read_count(request, FLAG_K, 1, &request->k);
}

static rf_status read_fill(cli_request *request) {
    request->step = 1;
    RF_TRY(read_finite(request, FLAG_START, &request->start));
    RF_TRY(read_finite(request, FLAG_STEP, &request->step));
    return read_finite(request, FLAG_ROW_STEP, &request->row_step);
}

static rf_form form_of_result(const cli_request *request) {
    const bool whole = request->reducing.over == RF_WHOLE;
    if (request->given[FLAG_BY])
        return RF_FORM_KEYED;
    switch (request->command->family) {
    case CLI_TOTAL:
    case CLI_SPREAD:
        return whole ? RF_FORM_SCALAR : RF_FORM_VECTOR;
    case CLI_PLACE:
        return request->given[FLAG_MASK] ? RF_FORM_MATRIX : whole ? RF_FORM_PEAK : RF_FORM_EXTREMES;
    case CLI_PAIRED:
        return RF_FORM_VECTOR;
    case CLI_PAIRS:
        if (!cli_has_cutoff(request) || request->given[FLAG_DENSE])
            return RF_FORM_MATRIX;
        return request->given[FLAG_GROUPS] ? RF_FORM_GROUPS : RF_FORM_MATCHES;
    case CLI_NEAREST:
        return RF_FORM_NEIGHBOURS;
    case CLI_KMEANS:
        return RF_FORM_CLUSTERS;
    default:
        return RF_FORM_MATRIX;
    }
}

rf_status cli_read_values(cli_request *request) {
    RF_TRY(read_config(request));
    RF_TRY(read_input_options(request));
    RF_TRY(read_result_type(request));
    RF_TRY(read_reduction(request));
    RF_TRY(read_checking(request));
    RF_TRY(read_clustering(request));
    RF_TRY(read_comparison(request));
    RF_TRY(read_fill(request));
    request->form = form_of_result(request);
    const char *output = request->given[FLAG_OUTPUT];
    if (request->command->family == CLI_PREPARE)
        return rf_check_base_output(output);
    return output ? rf_check_output(output, request->form) : RF_OK;
}
