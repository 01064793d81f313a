/* The table of commands. */
#include "run.h"

#define REDUCTION(name, family, reduction, summary, examples, details)                             \
    { name, family, reduction, 1, 1, cli_reduce, "FILE", summary, examples, details }

/* Examples alternate: a line of explanation, then the arguments. */
const cli_command cli_commands[] = {
    REDUCTION("sum", CLI_TOTAL, RF_SUM, "The sum of the elements",
              "Sum each 512 elements\nx.npy --block 512\n"
              "Sum each column, leaving out empty cells\nsales.csv --per column --skip-nan\n"
              "Is my kernel's result rounding, or a bug?\n"
              "x.npy --block 512 --check mine.bin --check-raw f32\n",
              "Like every reduction, it covers the whole matrix, or gives one result for each of "
              "its parts."),
    REDUCTION("mean", CLI_TOTAL, RF_MEAN, "The mean of the elements",
              "The centre of a set of vectors\nvectors.npy --per column -o centre.npy\n"
              "The mean of each species\niris.csv --by species\n"
              "The mean of each ragged segment\nx.npy --offsets cuts.txt\n",
              NULL),
    REDUCTION("var", CLI_SPREAD, RF_VAR, "The variance of the elements",
              "The sample variance of each column\ndata.csv --per column --ddof 1\n", NULL),
    REDUCTION("std", CLI_SPREAD, RF_STD, "The standard deviation of the elements",
              "The sample deviation of two named columns\n"
              "data.csv --columns height,weight --per column --ddof 1\n",
              NULL),
    REDUCTION("norm", CLI_TOTAL, RF_NORM, "The Euclidean norm of the elements",
              "The length of each vector\nvectors.fvecs --per row\n", NULL),
    REDUCTION("min", CLI_TOTAL, RF_MIN, "The smallest element",
              "The least of each column, NaN aside\nx.npy --per column --skip-nan\n",
              "Like max, argmin and argmax, it chooses the first NaN if there is one, else the "
              "first extreme."),
    REDUCTION("max", CLI_TOTAL, RF_MAX, "The largest element",
              "The peak of a buffer that fwrite saved\ngrid.bin --raw f32 --shape 101x50\n", NULL),
    REDUCTION("argmin", CLI_PLACE, RF_ARGMIN, "Where the smallest element first is",
              "The nearest centre for each row\ndistances.npy --per row\n", NULL),
    REDUCTION("argmax", CLI_PLACE, RF_ARGMAX, "Where the largest element first is",
              "The peak, with its index, row and column\nx.npy\n"
              "An array that is zero but for the peak\nx.npy --mask -o peak.npy\n",
              NULL),
    {"cumsum", CLI_CUMSUM, RF_SUM, 1, 1, cli_cumsum, "FILE", "The sum up to each element",
     "Running totals down each column\nsales.csv --per column\n"
     "Where each of some lengths starts\nlengths.npy --exclusive --result-type i64 -o "
     "starts.npy\n",
     "That is within its row, column, block or segment, and includes the element itself."},
    {"paired", CLI_PAIRED, RF_SUM, 2, 2, cli_paired, "A B",
     "Compare row i of A with row i of B, or one row with all",
     "Squared distances between matching rows\na.npy b.npy\n"
     "The cosine of one row with every row of B\nquery.csv b.npy --metric cosine\n",
     "A matrix of one row meets every row of the other."},
    {"pairs", CLI_PAIRS, RF_SUM, 1, 2, cli_pairs, "A [B]",
     "Compare every row of A with every row of B, or of A",
     "Dot products of documents, with 1 on the diagonal\n"
     "terms.mtx -T --metric dot --diagonal 1 -o dots.npy\n"
     "Every pair with a cosine of at least 0.9\nterms.mtx -T --cutoff 0.9\n"
     "Groups of near-duplicates\nvectors.npy --cutoff 0.98 --groups\n"
     "A heat map\nterms.mtx -T --tfidf -o map.png\n",
     NULL},
    {"nearest", CLI_NEAREST, RF_SUM, 1, 2, cli_nearest, "QUERIES [BASE] -k K",
     "List the K nearest rows of BASE, or of QUERIES, for each query",
     "Ground truth for a search index\n"
     "queries.fvecs base.fvecs -k 100 --metric euclidean -o truth.ivecs\n"
     "The five articles most like one of them\n"
     "terms.mtx -T --tfidf --labels articles.txt --rows tech.001 -k 5\n"
     "Hard negatives: the nearest rows with another label\ntrain.csv --across label -k 5\n",
     "They come nearest first, with ties to the lower index. Without BASE, they are the other rows "
     "of QUERIES."},
    {"prepare", CLI_PREPARE, RF_SUM, 1, 1, cli_prepare, "FILE -o BASE.safetensors",
     "Save rows, their ids and a metric as a base to search",
     "A base for nearest and pairs\nvectors.npy --metric euclidean -o base.safetensors\n"
     "Change it\nbase.safetensors --remove old.txt --add new.npy -o base.safetensors\n",
     "A base stands for any matrix in a comparison, and tables name its rows by id. Row names that "
     "are whole numbers become the ids, which are otherwise the positions."},
    {"matmul", CLI_MATMUL, RF_SUM, 2, 2, cli_matmul, "A B", "The matrix product of A and B",
     "A product, rounded once to f16\na.npy b.npy --result-type f16 -o product.npy\n",
     "That is the dot product of each row of A with each column of B."},
    {"kmeans", CLI_KMEANS, RF_SUM, 1, 1, cli_kmeans, "FILE -k K", "Cluster the rows by k-means",
     "The same 100 clusters on any machine\nvectors.npy -k 100 -o labels.csv --centres "
     "centres.npy\n",
     "It lists each row's label, and its squared distance from its centre."},
    {"fill", CLI_FILL, RF_SUM, 0, 0, cli_fill, "--shape RxC",
     "Make the matrix with S + c * D + r * E in row r, column c",
     "200 rows of 0..360\n--shape 200x361 --dtype f32 -o rows.npy\n"
     "0, 1, ..., 11 in three rows\n--shape 3x4 --row-step 4\n",
     NULL},
    {"convert", CLI_CONVERT, RF_SUM, 1, 1, cli_convert, "FILE",
     "Write a matrix in another format, type or layout",
     "A spreadsheet's export as f32\ntable.csv --dtype f32 -o table.npy\n"
     "Documents as rows, weighted\nterms.mtx -T --tfidf -o weighted.mtx\n",
     NULL},
    {"info", CLI_INFO, RF_SUM, 0, 0, cli_info, "", "Show the version, back ends and devices",
     "Fail unless there is a usable GPU\n--device cuda\n", NULL},
    {0}};
