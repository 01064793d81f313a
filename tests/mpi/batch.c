/* rowfold-mpi for many command lines in one job, since starting a job takes longer than they do.
 * `mpi_batch FILE [ARGUMENT...]` runs each line of FILE, with the arguments added. */
#include <stdio.h>

#include "engine.h"

enum { LONGEST_LINE = 1024 };

int main(int argc, char **argv) {
    char line[LONGEST_LINE], *words[LONGEST_LINE] = {argv[0]};
    int failures = 0;
    communicator_join(&argc, &argv);
    FILE *lines = fopen(argv[1], "r");
    if (!lines)
        return 1;
    while (fgets(line, sizeof line, lines)) {
        int count = 1;
        for (char *rest = line, *word; (word = strtok_r(rest, " \n", &rest));)
            words[count++] = word;
        for (int extra = 2; extra < argc; extra++)
            words[count++] = argv[extra];
        words[count] = NULL;
        failures += shared_main(count, words) != 0;
    }
    (void)fclose(lines);
    communicator_free();
    return failures > 0;
}
