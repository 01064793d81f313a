/* libFuzzer targets for the file parsers. $FUZZ_TARGET chooses one; run.sh runs them all.
 *
 * Beyond what the sanitizers see, a failure must have a message, a matrix must be one that the
 * library accepts, and a number must be the one that strtod gives. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "core/matrix.h"
#include "io/array.h"

#define REQUIRE(condition) ((condition) ? (void)0 : give_up(#condition))

_Noreturn static void give_up(const char *condition) {
    (void)fprintf(stderr, "broken: %s (last message: %s)\n", condition, rf_message());
    abort();
}

/* Messages quote the file, but must stay one line that cannot steer a terminal. */
static void check_line(void *user, rf_severity kind, const char *line) {
    (void)user;
    (void)kind;
    REQUIRE(*line && !strpbrk(line, "\n\r\x1b"));
}

static void check_names(const rf_names *names) {
    for (int64_t k = 0; k < names->count; k++)
        REQUIRE(strlen(names->name[k]) <= RF_LINE_LIMIT);
}

static void check_result(rf_status status, rf_input *input) {
    const rf_matrix *x = &input->matrix;
    volatile double sink;
    if (status) {
        check_line(NULL, RF_WARNING, rf_message());
    } else if (rf_is_sparse(x)) {
        REQUIRE(rf_row_start(x, 0) == 0 && rf_row_start(x, x->rows) == x->entries);
        for (int64_t k = 0, row = 0, last = -1; k < x->entries; last = rf_entry_column(x, k++)) {
            for (; rf_row_start(x, row + 1) <= k; row++)
                last = -1;
            REQUIRE(rf_entry_column(x, k) > last && rf_entry_column(x, k) < x->cols);
            sink = rf_load(x->data, x->type, k);
        }
    } else {
        for (int64_t k = 0; k < x->rows * x->cols; k++)
            sink = rf_element(x, k / x->cols, k % x->cols);
    }
    (void)sink;
    REQUIRE(input->names.count == 0 || input->names.count == x->rows);
    check_names(&input->names);
    check_names(&input->asides[0]);
    rf_input_free(input);
}

/* A copy of just the right size, so that ASan sees any read past its end. */
static rf_source source_of(rf_span data) {
    rf_source source = {0};
    REQUIRE(!rf_bytes_allocate(&source.bytes, data.end - data.start, 1));
    memcpy(source.bytes.data, data.start, source.bytes.size);
    return source;
}

/* The first two bytes of an input choose the options. */
static rf_reading reading_of(unsigned choice, rf_input *input) {
    static const char *const delimiters[] = {NULL, NULL, NULL, ",", ";", "tab", "space", ":"};
    static const char *const decimals[] = {NULL, NULL, ".", ","};
    static const char *const columns[] = {NULL, NULL, "1-", "b,0"};
    const bool integers = (choice & 7) == 7;
    const rf_read_options options = {.type = integers ? 0 : (rf_type)(choice & 1),
                                     .transpose = choice >> 3 & 1,
                                     .threads = 1,
                                     .header = (rf_choice)((choice >> 4 & 3) % 3),
                                     .row_names = (rf_choice)((choice >> 6 & 3) % 3),
                                     .delimiter = delimiters[choice >> 8 & 7],
                                     .decimal = decimals[choice >> 11 & 3],
                                     .columns = columns[choice >> 13 & 3],
                                     .id = choice >> 15 ? "1" : NULL,
                                     .asides = {{"--within", choice % 5 ? NULL : "2", false}},
                                     .totals = (rf_choice)(choice % 3),
                                     .comments = (rf_choice)(choice / 3 % 3),
                                     .keep_empty_rows = (choice & 6) == 2,
                                     .listener = {.message = check_line}};
    return (rf_reading){.name = "input", .options = options, .integers = integers, .input = input};
}

static void fuzz_file(const char *target, unsigned choice, rf_span data) {
    static const char *const types[] = {"f16", "bf16", "f32", "f64", "i8", "i64", "u16", "u64"};
    static const char *const vecs[] = {"fvecs", "ivecs", "bvecs"};
    static const char *const bins[] = {"fbin", "f16bin", "ibin", "u8bin", "i8bin"};
    rf_input input = {0};
    rf_reading reading = reading_of(choice, &input);
    if (strcmp(target, "raw") == 0) {
        reading.options.raw = types[choice >> 8 & 7];
        reading.options.rows = choice >> 4 & 15;
        reading.options.cols = choice >> 12;
        reading.options.has_shape = choice >> 11 & 1;
    }
    if (strcmp(target, "npz") == 0 && choice >> 8 & 1)
        reading.member = "b";
    if (strcmp(target, "svmlight") == 0 && choice >> 8 & 1) {
        reading.options.key = choice >> 9 & 1 ? "qid" : "label";
        reading.options.asides[0].column = choice >> 10 & 1 ? "label" : "qid";
    }
    if (strcmp(target, "word2vec") == 0 && choice >> 8 & 1)
        reading.options.encoding = "windows-1252";
    char path[32]; /* its ending keeps a changed file in its format */
    (void)snprintf(path, sizeof path, "x.%s",
                   strcmp(target, "vecs") == 0       ? vecs[(choice >> 8) % 3]
                   : strcmp(target, "fbin") == 0     ? bins[(choice >> 8) % 5]
                   : strcmp(target, "word2vec") == 0 ? "bin"
                                                     : target);
    reading.source = source_of(data);
    check_result(rf_end_reading(&reading, rf_read_source(&reading, path)), &input);
}

/* An archive's checksums would stop most changes, so here the members simply follow each other, in
 * the order of rf_scipy_names, each after its length in a byte. */
static void fuzz_scipy(unsigned choice, rf_span data) {
    rf_member members[RF_SCIPY_MEMBERS] = {0};
    bool sound = true;
    for (int m = 0; m < RF_SCIPY_MEMBERS && sound && data.start < data.end; m++) {
        const int64_t size = rf_min((unsigned char)*data.start, data.end - data.start - 1);
        rf_source source = source_of((rf_span){data.start + 1, data.start + 1 + size});
        sound = size == 0 || !rf_parse_npy(&source, m == RF_SCIPY_FORMAT, &members[m].array);
        members[m].bytes = source.bytes;
        data.start += 1 + size;
    }
    if (sound && members[RF_SCIPY_DATA].array.data) {
        rf_input input = {.buffers = calloc(1, sizeof *input.buffers)};
        rf_reading reading = reading_of(choice, &input);
        REQUIRE(input.buffers);
        check_result(rf_end_reading(&reading, rf_read_scipy(&reading, members)), &input);
    }
    for (int m = 0; m < RF_SCIPY_MEMBERS; m++)
        rf_bytes_free(&members[m].bytes);
}

static void fuzz_labels(rf_span data) {
    char path[32];
    const int file = memfd_create("labels", 0);
    REQUIRE(write(file, data.start, (size_t)(data.end - data.start)) == data.end - data.start);
    (void)snprintf(path, sizeof path, "/proc/self/fd/%d", file);
    rf_names names;
    if (rf_read_names(path, &(rf_read_options){.listener.message = check_line}, &names))
        check_line(NULL, RF_WARNING, rf_message());
    check_names(&names);
    rf_names_free(&names);
    (void)close(file);
}

static void fuzz_number(rf_span data) {
    rf_number plain;
    double quick;
    const char *at = data.start;
    (void)rf_scan_number(data.start, data.end, ',', &plain);
    const char *stop = rf_scan_number(data.start, data.end, '.', &plain);
    REQUIRE(!rf_scan_numbers(&at, data.end, '.', ';', 2, 1, &quick) ||
            (at == stop + 1 && rf_bits(quick) == rf_bits(plain.value) && !plain.rounded));
    char *text = strndup(data.start, (size_t)(data.end - data.start)), printed[RF_NUMBER_ROOM];
    double value, again;
    REQUIRE(text);
    if (rf_parse_number(text, &value) && !rf_is_nan(value)) {
        char *fortran = strpbrk(text, "xX") ? NULL : strpbrk(text, "dD");
        if (fortran)
            *fortran = 'e';
        REQUIRE(rf_bits(value) == rf_bits(strtod(text, NULL)));
        (void)rf_format_number(value, RF_F64, printed);
        REQUIRE(rf_parse_number(printed, &again) && rf_bits(again) == rf_bits(value));
    }
    free(text);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    const char *target = getenv("FUZZ_TARGET");
    REQUIRE(target);
    if (size < 2)
        return 0;
    const unsigned choice = bytes[0] | (unsigned)bytes[1] << 8;
    const rf_span data = {(const char *)bytes + 2, (const char *)bytes + size};
    if (strcmp(target, "scipy") == 0)
        fuzz_scipy(choice, data);
    else if (strcmp(target, "labels") == 0)
        fuzz_labels(data);
    else if (strcmp(target, "number") == 0)
        fuzz_number(data);
    else
        fuzz_file(target, choice, data);
    return 0;
}
