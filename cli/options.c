/* The table of options, and the rules for combining them. */
#include <string.h>

#include "request.h"

#define OPTION(flag, spelling, value_name, families, ...)                                          \
    [FLAG_##flag] = {.name = spelling, .value = value_name, .uses = families, .help = __VA_ARGS__}

static const char RAW_TYPES[] = "f16 bf16 f32 f64 i8 i16 i32 i64 u8 u16 u32 u64";

const cli_option cli_options[FLAG_COUNT] = {
    OPTION(PER, "--per", "row|column", CLI_FOLDS, "take each row, or each column, on its own"),
    OPTION(BLOCK, "--block", "N", CLI_FOLDS, "or each N elements in row-major order",
           .details = "The last block may be short."),
    OPTION(OFFSETS, "--offsets", "FILE", CLI_FOLDS,
           "or each segment between the n + 1 offsets in FILE",
           .details = "They are non-decreasing integers, which count elements in row-major order."),
    OPTION(BY, "--by", "KEYS", CLI_REDUCTIONS,
           "or the rows of each key, column by column: KEYS is a\n"
           "column, or a file (with a . or / in its name) of one a line",
           .details = "Keys come in order of first appearance. KEYS is taken as a file only if "
                      "that file is there."),
    OPTION(WEIGHTS, "--weights", "FILE", CLI_TOTAL,
           "for mean: a weight for each element, or for each place\nalong what is averaged",
           .details = "FILE has the shape of the input, or is a list."),
    OPTION(SKIP_NAN, "--skip-nan", NULL, CLI_FOLDS, "leave NaN elements out",
           .details = "Indices still count them."),
    OPTION(EXCLUSIVE, "--exclusive", NULL, CLI_CUMSUM, "sum what comes before each element"),
    OPTION(DDOF, "--ddof", "D", CLI_SPREAD, "divide by n - D (default 0)"),
    OPTION(MASK, "--mask", NULL, CLI_PLACE, "give an array that is zero but for those chosen"),
    OPTION(K, "-k", "K", CLI_NEAREST | CLI_KMEANS,
           "how many neighbours of each query, or clusters"),
    OPTION(INIT, "--init", "FILE", CLI_KMEANS, "the centres to start from (default: k-means++)",
           .details = "It has K rows."),
    OPTION(MAX_ITER, "--max-iter", "N", CLI_KMEANS, "the most steps (default 100)",
           .details = "It ends then, even if labels still change."),
    OPTION(SEED, "--seed", "S", CLI_KMEANS, "of k-means++ (default 0)"),
    OPTION(METRIC, "--metric", "M", CLI_COMPARISONS | CLI_PREPARE,
           "(default: a saved base's, sqeuclidean for paired, else cosine)",
           .details = "Higher is nearer for dot, cosine and pearson, and lower for the others. A "
                      "row that holds NaN or infinity compares as NaN and matches nothing."),
    OPTION(PACKED, "--packed", NULL, CLI_COMPARISONS | CLI_PREPARE,
           "for hamming and jaccard: each byte holds eight elements"),
    OPTION(CUTOFF, "--cutoff", "T", CLI_PAIRS | CLI_NEAREST,
           "list only the pairs at least as near as T",
           .details = "It acts on the rounded values. For pairs without B, only those with i < j "
                      "are listed."),
    OPTION(CUTOFFS, "--cutoffs", "LIST", CLI_SEARCHES,
           "or one for each row of A. LIST is a column, or a file\n(with a . or / in its name) of "
           "one item a line",
           .details = "LIST is taken as a file only if that file is there."),
    OPTION(DENSE, "--dense", NULL, CLI_PAIRS, "with --cutoff: the matrix, 0 where a pair fails"),
    OPTION(GROUPS, "--groups", NULL, CLI_PAIRS, "with --cutoff: the group of each matched row",
           .details =
               "Without B only. A group is the lowest row that a chain of matches leads to."),
    OPTION(DIAGONAL, "--diagonal", "V", CLI_PAIRS, "write V on the diagonal of the matrix",
           .details = "Without B only."),
    OPTION(ROWS, "--rows", "LIST", CLI_NEAREST, "only these queries: 3,10-19,NAME",
           .details = "That is indices, ranges and names, parted by commas. If 2 could be either, "
                      "write \"2\" in double quotes for the name, or 2-2 for the index."),
    OPTION(ALLOW, "--allow", "LIST", CLI_SEARCHES,
           "true or false for each row of B: only those are found",
           .details =
               "This, --within and --across are filters: they leave pairs out of a cut-off or a "
               "search before any ranking, and they combine. LIST is as for --cutoffs."),
    OPTION(WITHIN, "--within", "LIST", CLI_SEARCHES, "a key for each row: only equal keys meet"),
    OPTION(WITHIN_B, "--within-b", "LIST", CLI_SEARCHES,
           "those of B, unless they are in the same column"),
    OPTION(ACROSS, "--across", "LIST", CLI_SEARCHES,
           "a key for each row: only different keys meet"),
    OPTION(ACROSS_B, "--across-b", "LIST", CLI_SEARCHES,
           "those of B, unless they are in the same column"),
    OPTION(REMOVE, "--remove", "FILE", CLI_PREPARE, "take out the rows whose ids it lists",
           .details = "With this or --add, the output may be the base itself."),
    OPTION(ADD, "--add", "FILE", CLI_PREPARE, "then append its rows",
           .details =
               "Without ids of their own, they are numbered from one past the highest ever used."),
    OPTION(START, "--start", "S", CLI_FILL, "the first element (default 0)",
           .details = "S, D and E are finite numbers."),
    OPTION(STEP, "--step", "D", CLI_FILL, "from one column to the next (default 1)"),
    OPTION(ROW_STEP, "--row-step", "E", CLI_FILL, "from one row to the next (default 0)"),
    OPTION(DTYPE, "--dtype", "f32|f64", CLI_WRITERS, "the type of the inputs, and so of the result",
           .everywhere = true,
           .details =
               "The inputs are converted to it, and a finite number that would become infinite is "
               "an error. Without it f32, f16 and bf16 give f32, and all else f64."),
    OPTION(TRANSPOSE, "-T", NULL, CLI_READERS, "transpose every matrix input",
           .alias = "--transpose", .everywhere = true),
    OPTION(TFIDF, "--tfidf", NULL, CLI_READERS & ~(CLI_MATMUL | CLI_PREPARE),
           "weight columns by inverse document frequency", .everywhere = true,
           .details = "After -T, each column is multiplied by 1 + ln((1 + n) / (1 + d)), where d "
                      "of the n rows of B (or of A, alone) are nonzero in it."),
    OPTION(RAW, "--raw", "TYPE", CLI_READERS,
           "read plain binary: f16, bf16, f32, f64, i8..i64, u8..u64", .words = RAW_TYPES,
           .details = "It is little-endian, and needs --shape."),
    OPTION(SHAPE, "--shape", "RxC", CLI_WRITERS, "rows and columns, for fill or --raw"),
    OPTION(DELIMITER, "--delimiter", "C", CLI_WRITERS, "text: a character, tab or space",
           .words = "tab space", .details = "It parts the cells."),
    OPTION(DECIMAL, "--decimal", ".|,", CLI_WRITERS, "text: the decimal mark"),
    OPTION(HEADER, "--header", NULL, CLI_WRITERS, "text: the first line names the columns"),
    OPTION(NO_HEADER, "--no-header", NULL, CLI_WRITERS, "text: it does not"),
    OPTION(ROW_NAMES, "--row-names", NULL, CLI_WRITERS, "text: the first column names the rows"),
    OPTION(NO_ROW_NAMES, "--no-row-names", NULL, CLI_WRITERS, "text: it does not"),
    OPTION(TOTALS, "--totals", "keep|drop", CLI_WRITERS, "text: a first or last row of totals",
           .details = "That is one which is called a total, or is the sum of the others. With "
                      "keep, it is data."),
    OPTION(COMMENTS, "--comments", "keep|drop", CLI_WRITERS,
           "text: a row that could be a comment, title or footer",
           .details = "This is for named rows. With keep, it is data."),
    OPTION(KEEP_EMPTY_ROWS, "--keep-empty-rows", NULL, CLI_WRITERS,
           "text: read a line of only separators as NaN"),
    OPTION(ENCODING, "--encoding", "NAME", CLI_WRITERS,
           "text: such as windows-1252 (default UTF-8)",
           .details = "A byte order mark overrules it."),
    OPTION(COLUMNS, "--columns", "LIST", CLI_READERS, "read only these: 2,5-9,NAME",
           .details = "That is indices, ranges and, where columns have them, names. In a column of "
                      "lists, it picks elements by index."),
    OPTION(ID, "--id", "COLUMN", CLI_READERS, "take the row names from this column"),
    OPTION(LABELS, "--labels", "FILE", CLI_READERS, "names of the first input's rows, one a line",
           .details = "Tables in CSV, TSV, .npz and Parquet get names as their last columns."),
    OPTION(LABELS_B, "--labels-b", "FILE", CLI_COMPARISONS | CLI_PREPARE,
           "names of the second input's rows"),
    OPTION(
        OUTPUT, "-o", "FILE", CLI_WRITERS,
        "write .csv .tsv .npy .npz .parquet .safetensors .mtx\n"
        ".ivecs .fvecs or .png (default: CSV on standard output)",
        .alias = "--output",
        .details =
            "Arrays go to .npy and .safetensors, tables to .npz and .parquet, neighbours to "
            ".ivecs, and neighbours or f32 arrays to .fvecs; .png is a heat map. The file appears "
            "whole or not at all, and one that cannot fit on the disk is refused at once."),
    OPTION(CENTRES, "--centres", "FILE", CLI_KMEANS, "write the centres too", .alias = "--centers"),
    OPTION(RESULT_TYPE, "--result-type", "TYPE", CLI_TOTAL | CLI_SPREAD | CLI_CUMSUM | CLI_MATMUL,
           "round to f16, bf16, f32 or f64; or i64, for the sum,\ncumsum, min and max of integers",
           .words = "f16 bf16 f32 f64 i64", .details = "The exact result is rounded once."),
    OPTION(VERBATIM_NAMES, "--verbatim-names", NULL,
           CLI_REDUCTIONS | CLI_PAIRS | CLI_NEAREST | CLI_KMEANS,
           "write names unchanged, even if a spreadsheet would run them",
           .details = "Otherwise CSV and TSV get a ' before a name that it would run or rewrite."),
    OPTION(CHECK, "--check", "FILE", CLI_CHECKED,
           "say whether your result in FILE is right, and why not", .everywhere = true,
           .details = "It is for every command but prepare, kmeans and info, and prints a report "
                      "in place of the result. The last line starts with identical; rounding (an "
                      "ordinary order gives these bits, or the differences are too small to be a "
                      "lost term); inconclusive (rounding or a bug); or wrong (beyond the likely "
                      "error of ordinary evaluation, or just what a fault would give). For argmin "
                      "and argmax without a mask, and for nearest, FILE holds indices."),
    OPTION(CHECK_RAW, "--check-raw", "TYPE", CLI_CHECKED, "that file is plain binary of this type",
           .everywhere = true, .words = RAW_TYPES),
    OPTION(ACCUMULATE, "--accumulate", "TYPE", CLI_CHECKED,
           "your code sums in f16, bf16, f32 or f64", .words = "f16 bf16 f32 f64"),
    OPTION(PRODUCTS, "--products", "TYPE", CLI_CHECKED, "it multiplies in tf32, f16 or bf16",
           .words = "tf32 f16 bf16"),
    OPTION(ORDER, "--order", "loop|tree", CLI_CHECKED,
           "it adds in this order, which tightens the check"),
    OPTION(CHECK_MAP, "--check-map", "FILE.png", CLI_CHECKED, "draw where the errors lie"),
    OPTION(JSON, "--json", NULL, CLI_CHECKED, "print the report as JSON"),
    OPTION(DEVICE, "--device", "D", CLI_EVERY, "auto (default), cpu, cuda or cuda:N",
           .words = "auto cpu cuda",
           .details = "auto takes the device that should finish first, and cuda never falls back."),
    OPTION(THREADS, "--threads", "N", CLI_EVERY, "CPU threads (default: every core)"),
    OPTION(MEMORY, "--memory", "SIZE", CLI_EVERY, "a bound on working memory, such as 256M",
           .details = "It holds on the host and on the GPU, inputs and outputs aside. Fractions "
                      "work too: 1.5G."),
    OPTION(QUIET, "--quiet", NULL, CLI_EVERY, "print only warnings and errors", .alias = "-q",
           .details = "There is then no progress bar."),
    OPTION(VERBOSE, "--verbose", NULL, CLI_EVERY, "also name the engine of pairs and nearest"),
    OPTION(HELP, "--help", NULL, CLI_EVERY, "show this help", .alias = "-h",
           .details = "After a command, it shows that command's options and examples."),
    OPTION(VERSION, "--version", NULL, CLI_EVERY, "show the version"),
};

const cli_section cli_sections[] = {
    {FLAG_PER, "Options", NULL},
    {FLAG_DTYPE, "Input",
     "Files may be .npy, .npz, safetensors, Parquet, Arrow, HDF5, JSON Lines, Matrix Market, "
     "svmlight, word2vec, .fvecs, .ivecs, .bvecs, .fbin, .f16bin, .ibin, .u8bin, .i8bin, delimited "
     "text or plain binary, each gzipped or not. FILE:NAME picks an array, a dataset, or a column "
     "of lists; -:NAME does so on standard input. Parquet, Arrow and JSON Lines need Python with "
     "pyarrow, and HDF5 with h5py."},
    {FLAG_OUTPUT, "Output", NULL},
    {FLAG_DEVICE, "Running", NULL},
    {FLAG_COUNT, NULL, NULL}};

const char *cli_text_flag(const cli_request *request) {
    for (int flag = FLAG_DELIMITER; flag <= FLAG_KEEP_EMPTY_ROWS; flag++)
        if (request->given[flag])
            return cli_options[flag].name;
    return NULL;
}

/* A column may have any name, and a file of that name may lie about. So a file needs a mark that
 * few columns have, and must be there. */
const char *cli_file_of(const cli_request *request, cli_flag flag) {
    const char *keys = request->given[flag];
    if (!keys || rf_is_standard_input(keys))
        return keys;
    return strpbrk(keys, "./") && rf_input_exists(keys) ? keys : NULL;
}

static const cli_flag FILES_OR_COLUMNS[] = {FLAG_BY,       FLAG_CUTOFFS, FLAG_ALLOW,   FLAG_WITHIN,
                                            FLAG_WITHIN_B, FLAG_ACROSS,  FLAG_ACROSS_B};

bool cli_takes_file(cli_flag flag) {
    for (size_t k = 0; k < CLI_COUNT(FILES_OR_COLUMNS); k++)
        if (flag == FILES_OR_COLUMNS[k])
            return true;
    return cli_options[flag].value && strncmp(cli_options[flag].value, "FILE", 4) == 0;
}

bool cli_has_file_of_keys(const cli_request *request) {
    for (size_t k = 0; k < CLI_COUNT(FILES_OR_COLUMNS); k++)
        if (cli_file_of(request, FILES_OR_COLUMNS[k]))
            return true;
    return false;
}

typedef struct flag_pair {
    cli_flag first, second;
} flag_pair;

static const flag_pair CONFLICTS[] = {
    {FLAG_PER, FLAG_BLOCK},        {FLAG_PER, FLAG_OFFSETS},
    {FLAG_BLOCK, FLAG_OFFSETS},    {FLAG_DENSE, FLAG_GROUPS},
    {FLAG_GROUPS, FLAG_DIAGONAL},  {FLAG_CHECK, FLAG_OUTPUT},
    {FLAG_HEADER, FLAG_NO_HEADER}, {FLAG_ROW_NAMES, FLAG_NO_ROW_NAMES},
    {FLAG_BY, FLAG_PER},           {FLAG_BY, FLAG_BLOCK},
    {FLAG_BY, FLAG_OFFSETS},       {FLAG_BY, FLAG_MASK},
    {FLAG_INIT, FLAG_SEED},        {FLAG_CHECK, FLAG_GROUPS},
    {FLAG_CUTOFF, FLAG_CUTOFFS}};

/* The first of each needs the second. --cutoffs does for --cutoff. */
static const flag_pair NEEDS[] = {{FLAG_DENSE, FLAG_CUTOFF},
                                  {FLAG_GROUPS, FLAG_CUTOFF},
                                  {FLAG_RAW, FLAG_SHAPE},
                                  {FLAG_WITHIN_B, FLAG_WITHIN},
                                  {FLAG_ACROSS_B, FLAG_ACROSS}};

static rf_status vet_flags(const cli_request *request) {
    const char *const *given = request->given;
    for (int flag = 0; flag < FLAG_COUNT; flag++) {
        const cli_option *option = &cli_options[flag];
        if (given[flag] && !option->everywhere && !(option->uses & request->command->family))
            return cli_misuse("%s does not apply to %s", option->name, request->command->name);
        if (given[flag] && flag >= FLAG_CHECK_RAW && flag <= FLAG_JSON && !given[FLAG_CHECK])
            return cli_misuse("%s needs --check FILE", option->name);
    }
    for (size_t k = 0; k < CLI_COUNT(CONFLICTS); k++)
        if (given[CONFLICTS[k].first] && given[CONFLICTS[k].second])
            return cli_misuse("%s and %s do not go together", cli_options[CONFLICTS[k].first].name,
                              cli_options[CONFLICTS[k].second].name);
    for (size_t k = 0; k < CLI_COUNT(NEEDS); k++) {
        const cli_option *needed = &cli_options[NEEDS[k].second];
        const bool met = NEEDS[k].second == FLAG_CUTOFF ? cli_has_cutoff(request)
                                                        : given[NEEDS[k].second] != NULL;
        if (given[NEEDS[k].first] && !met)
            return cli_misuse("%s needs %s %s", cli_options[NEEDS[k].first].name, needed->name,
                              needed->value);
    }
    return RF_OK;
}

static rf_status vet_files(const cli_request *request) {
    const cli_command *command = request->command;
    const char *const *given = request->given;
    if (request->file_count < command->least_files)
        return cli_misuse("%s needs %s: rowfold %s %s", command->name,
                          command->least_files == 1 ? "a file" : "two files", command->name,
                          command->operands);
    if (request->file_count == 2 && (given[FLAG_GROUPS] || given[FLAG_DIAGONAL]))
        return cli_misuse("%s is for a matrix compared with itself: give one file",
                          given[FLAG_GROUPS] ? "--groups" : "--diagonal");
    if (request->file_count < 2 && !given[FLAG_ADD] && given[FLAG_LABELS_B])
        return cli_misuse("--labels-b names the rows of a second file; use --labels");

    /* A base that is changed may take its own place. */
    const bool in_place = command->family == CLI_PREPARE && (given[FLAG_ADD] || given[FLAG_REMOVE]);
    static const cli_flag OUTPUTS[] = {FLAG_OUTPUT, FLAG_CENTRES, FLAG_CHECK_MAP};
    enum { PLAIN_FILES = 10 };
    const char *paths[PLAIN_FILES + CLI_COUNT(FILES_OR_COLUMNS)] = {
        request->files[0], request->files[1],  given[FLAG_OFFSETS],  given[FLAG_WEIGHTS],
        given[FLAG_INIT],  given[FLAG_LABELS], given[FLAG_LABELS_B], given[FLAG_CHECK],
        given[FLAG_ADD],   given[FLAG_REMOVE]};
    for (size_t k = 0; k < CLI_COUNT(FILES_OR_COLUMNS); k++)
        paths[PLAIN_FILES + k] = cli_file_of(request, FILES_OR_COLUMNS[k]);
    int piped = 0;
    for (size_t k = 0; k < CLI_COUNT(paths); k++) {
        piped += paths[k] && rf_is_standard_input(paths[k]);
        for (size_t n = 0; n < CLI_COUNT(OUTPUTS) && !(in_place && k == 0); n++)
            if (paths[k] && given[OUTPUTS[n]] && rf_is_same_file(paths[k], given[OUTPUTS[n]]))
                return cli_misuse(
                    "%s %s is also an input, which would be lost; choose another name",
                    cli_options[OUTPUTS[n]].name, given[OUTPUTS[n]]);
    }
    if (given[FLAG_CENTRES] && rf_is_same_output(given[FLAG_CENTRES], given[FLAG_OUTPUT]))
        return cli_misuse("the labels and --centres would both go to %s", given[FLAG_CENTRES]);
    return piped > 1 ? cli_misuse("only one file can be standard input (-)") : RF_OK;
}

static rf_status vet_filters(const cli_request *request) {
    const char *const *given = request->given;
    for (size_t k = 0; k < CLI_COUNT(FILES_OR_COLUMNS); k++) {
        const cli_flag flag = FILES_OR_COLUMNS[k];
        if (given[flag] && !cli_file_of(request, flag) && given[FLAG_TRANSPOSE])
            return cli_misuse("there is no file %s, and after -T no column has a key for each row",
                              given[flag]);
        if (given[flag] && request->command->family == CLI_PAIRS && !cli_has_cutoff(request))
            return cli_misuse("%s leaves pairs out of a list, and so needs --cutoff T",
                              cli_options[flag].name);
    }
    for (cli_flag of_a = FLAG_WITHIN; of_a <= FLAG_ACROSS; of_a += FLAG_ACROSS - FLAG_WITHIN) {
        const char *name = cli_options[of_a + 1].name;
        if (request->file_count == 1 && given[of_a + 1])
            return cli_misuse("%s gives the keys of a second file, and there is none", name);
        if (request->file_count == 2 && !given[of_a + 1] && cli_file_of(request, of_a))
            return cli_misuse("%s holds the keys of %s; give those of %s with %s", given[of_a],
                              request->files[0], request->files[1], name);
    }
    return RF_OK;
}

rf_status cli_vet_combination(const cli_request *request) {
    RF_TRY(vet_flags(request));
    RF_TRY(vet_files(request));
    RF_TRY(vet_filters(request));
    const cli_family family = request->command->family;
    const char *const *given = request->given;
    const bool lists = family == CLI_NEAREST || (cli_has_cutoff(request) && !given[FLAG_DENSE]);
    if (family == CLI_NEAREST && !given[FLAG_K])
        return cli_misuse("nearest needs -k K, the number of neighbours");
    if (family == CLI_KMEANS && !given[FLAG_K])
        return cli_misuse("kmeans needs -k K, the number of clusters");
    if (given[FLAG_WEIGHTS] && request->command->reduction != RF_MEAN)
        return cli_misuse("--weights is for mean, not %s", request->command->name);
    if (family == CLI_PREPARE && !given[FLAG_OUTPUT])
        return cli_misuse("prepare needs -o BASE.safetensors");
    if (given[FLAG_TFIDF] && family == CLI_PREPARE)
        return cli_misuse("--tfidf must weight the queries too, so give it to the search");
    if (given[FLAG_TFIDF] && family == CLI_MATMUL)
        return cli_misuse(
            "--tfidf does not apply to matmul, whose operands have different columns");
    if (family == CLI_FILL && !given[FLAG_SHAPE])
        return cli_misuse("fill needs --shape RxC, such as 200x361");
    if (family != CLI_FILL && given[FLAG_SHAPE] && !given[FLAG_RAW])
        return cli_misuse("--shape describes plain binary input, and needs --raw TYPE");
    if (!lists && family != CLI_KMEANS && !given[FLAG_BY] && given[FLAG_VERBATIM_NAMES])
        return cli_misuse("--verbatim-names is for a table, and a matrix has no names");
    if (lists && given[FLAG_DIAGONAL])
        return cli_misuse("--diagonal needs a matrix: add --dense, or leave out --cutoff");
    if (given[FLAG_CHECK] && family == CLI_INFO)
        return cli_misuse("info has no result to --check");
    if (given[FLAG_CHECK_MAP] && lists && family == CLI_PAIRS)
        return cli_misuse("--check-map draws an array, and this result is a list; add --dense");
    if (given[FLAG_CHECK] && family == CLI_KMEANS)
        return cli_misuse("one label that rounding changes leads k-means elsewhere, so --check its "
                          "steps: nearest -k 1 --metric sqeuclidean, and mean --by");
    if (given[FLAG_CHECK] && !(family & CLI_CHECKED))
        return cli_misuse("--check does not apply to %s", request->command->name);
    return RF_OK;
}
