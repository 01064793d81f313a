/* rowfold-manual FORM FILE writes the man page, or the completion script of a shell. */
#include <stdio.h>
#include <string.h>

#include "manual.h"

static const struct {
    const char *name;
    void (*print)(void);
} FORMS[] = {{"man", cli_print_man_page},
             {"bash", cli_print_bash_completion},
             {"zsh", cli_print_zsh_completion},
             {"fish", cli_print_fish_completion}};

int main(int argc, char **argv) {
    for (size_t k = 0; argc == 3 && k < CLI_COUNT(FORMS); k++) {
        if (strcmp(argv[1], FORMS[k].name) != 0)
            continue;
        if (freopen(argv[2], "w", stdout)) {
            FORMS[k].print();
            if (fflush(stdout) == 0 && !ferror(stdout))
                return 0;
        }
        perror(argv[2]);
        return 1;
    }
    (void)fprintf(stderr, "usage: rowfold-manual man|bash|zsh|fish FILE\n");
    return 2;
}
