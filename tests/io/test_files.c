/* Seeded round trips through each format that is both written and read, and the same files damaged
 * at random. In C, so that the sanitizers watch. */
#include <unistd.h>

#include "check.h"
#include "core/matrix.h"

enum { TRIALS = 40, DAMAGES = 12 };

static double random_value(rf_type type) {
    switch (random_below(4)) {
    case 0:
        return random_below(2000) - 1000;
    case 1:
        return rf_round_to(type, (random_below(2000) - 1000) / 125.0);
    default:
        return type == RF_F64 ? rf_from_bits(random_bits())
                              : rf_from_bits32((uint32_t)random_bits());
    }
}

static void write_in_pieces(const char *path, const rf_matrix *x) {
    const rf_write_options options = {RF_FORM_MATRIX, x->type, x->rows, x->cols, .threads = 3};
    rf_output *output;
    CHECK(!rf_output_open(path, &options, &output), "%s", rf_message());
    for (int64_t done = 0, count; done < x->rows * x->cols; done += count) {
        count = 1 + random_below((int)(x->rows * x->cols - done));
        CHECK(!rf_write_values(output, rf_element_address(x, 0, done), count), "%s", rf_message());
    }
    CHECK(!rf_output_finish(output), "%s", rf_message());
}

static void check_reads_as(const char *path, const rf_matrix *x) {
    const rf_read_options options = {x->type, .transpose = random_below(2), .threads = 3,
                                     .decimal = ".", .header = RF_NO};
    rf_input input;
    CHECK(!rf_read_matrix(path, &options, &input), "%s", rf_message());
    const rf_matrix want = options.transpose ? rf_transposed(x) : *x;
    CHECK(input.matrix.rows == want.rows && input.matrix.cols == want.cols, "%s", path);
    for (int64_t row = 0; row < want.rows; row++)
        for (int64_t col = 0; col < want.cols; col++) {
            const double got = rf_element(&input.matrix, row, col);
            CHECK(rf_bits(got) == rf_bits(rf_element(&want, row, col)), "%s gave %a", path, got);
        }
    rf_input_free(&input);
}

/* Whatever is left must be read or refused by name, and not crash. */
static void damage(const char *path) {
    static const char telling[] = ",;\t \n\r\"#%-.e09'(x\xff";
    for (int round = 0; round < DAMAGES; round++) {
        FILE *file = fopen(path, "r+b");
        CHECK(file && fseek(file, 0, SEEK_END) == 0, "%s", path);
        const int place = random_below((int)rf_min(ftell(file), 200));
        CHECK(fseek(file, place, SEEK_SET) == 0, "%s", path);
        CHECK(fputc(telling[random_below(sizeof telling)], file) != EOF && !fclose(file), "%s",
              path);
        rf_input input;
        if (rf_read_matrix(path, &(rf_read_options){.threads = 2}, &input))
            CHECK(strstr(rf_message(), path), "%s", rf_message());
        rf_input_free(&input);
    }
}

static void test_dense(int64_t rows, int64_t cols, rf_type type) {
    static const char *const paths[] = {"x.csv", "x.tsv", "x.npy", "x.mtx"};
    void *data = malloc((size_t)(rows * cols) * sizeof(double));
    CHECK(data, "no memory");
    for (int64_t k = 0; k < rows * cols; k++)
        rf_store(data, type, k, random_value(type));
    const rf_matrix x = rf_dense(data, type, rows, cols);
    for (size_t p = 0; p < sizeof paths / sizeof *paths; p++) {
        write_in_pieces(paths[p], &x);
        check_reads_as(paths[p], &x);
        damage(paths[p]);
        CHECK(unlink(paths[p]) == 0, "%s", paths[p]);
    }
    free(data);
}

/* Whole numbers in random places, some of them repeated. */
static void test_sparse(int rows, int cols, int count) {
    double *data = calloc((size_t)rows * (size_t)cols, sizeof *data);
    rf_output *output;
    CHECK(data &&
              !rf_output_open(
                  "x.mtx", &(rf_write_options){RF_FORM_MATCHES, RF_F64, rows, cols, .threads = 1},
                  &output),
          "%s", rf_message());
    for (int k = 0; k < count; k++) {
        const int64_t i = random_below(rows), j = random_below(cols);
        const double value = random_below(200) - 100;
        data[i * cols + j] += value;
        CHECK(!rf_write_lines(output, (const int64_t *[]){&i, &j}, &value, 1), "%s", rf_message());
    }
    CHECK(!rf_output_finish(output), "%s", rf_message());
    const rf_matrix x = rf_dense(data, RF_F64, rows, cols);
    check_reads_as("x.mtx", &x);
    damage("x.mtx");
    CHECK(unlink("x.mtx") == 0, "x.mtx");
    free(data);
}

int main(void) {
    char folder[] = "io-files-XXXXXX";
    CHECK(mkdtemp(folder) && chdir(folder) == 0, "%s", folder);
    for (int trial = 0; trial < TRIALS; trial++) {
        test_dense(1 + random_below(9), 1 + random_below(9), trial % 2 ? RF_F32 : RF_F64);
        test_sparse(1 + random_below(30), 1 + random_below(60), random_below(400));
    }
    test_dense(3000, 17, RF_F64);  /* several chunks */
    test_sparse(700, 900, 600000); /* several bands */
    CHECK(chdir("..") == 0 && rmdir(folder) == 0, "a file was left in %s", folder);
    return EXIT_SUCCESS;
}
