/* --help, drawn from the tables of commands and options. */
#include <stdio.h>
#include <string.h>

#include "request.h"

enum { HELP_COLUMN = 22 };

/* Prints up to the end of a line, and returns the next line. */
static const char *print_line(const char *text) {
    const size_t length = strcspn(text, "\n");
    printf("%.*s\n", (int)length, text);
    return text + length + (text[length] == '\n');
}

static void print_option(const cli_option *option) {
    int width = printf("  %s%s%s", option->name, option->alias ? ", " : "",
                       option->alias ? option->alias : "");
    if (option->value)
        width += printf(" %s", option->value);
    if (option == &cli_options[FLAG_METRIC]) {
        char names[CLI_METRICS_BYTES];
        cli_join_metrics(names, ", ", " or ");
        char *second_line = strchr(names + strlen(names) / 2, ' ');
        *second_line++ = '\0';
        printf("%*s%s\n%*s%s\n", HELP_COLUMN - width, "", names, HELP_COLUMN, "", second_line);
        width = 0;
    }
    for (const char *text = option->help; *text; width = 0) {
        printf("%*s", HELP_COLUMN - width, "");
        text = print_line(text);
    }
}

static void print_options(cli_family family) {
    for (const cli_section *section = cli_sections; section->title; section++) {
        bool titled = false;
        for (cli_flag flag = section->first; flag < section[1].first; flag++) {
            if (!(cli_options[flag].uses & family))
                continue;
            if (!titled)
                printf("\n%s:\n", section->title);
            titled = true;
            print_option(&cli_options[flag]);
        }
    }
}

/* Prints the first of a command's examples, and returns the rest. */
static const char *print_example(const char *name, const char *examples) {
    printf("  # ");
    examples = print_line(examples);
    printf("  rowfold %s ", name);
    return print_line(examples);
}

static void print_overview(void) {
    printf("Usage: rowfold COMMAND [FILE...] [OPTIONS]\n\n"
           "Sums and compares the rows of matrices, on NVIDIA GPUs and on CPUs.\n"
           "Every result is the exact value of its formula, rounded once.\n\nCommands:\n");
    for (const cli_command *command = cli_commands; command->name; command++)
        printf("  %-9s %s\n", command->name, command->summary);
    printf("\nExamples:\n");
    for (const cli_command *command = cli_commands; command->name; command++)
        if (command == cli_commands || command->family & (CLI_COMPARISONS | CLI_FILL))
            print_example(command->name, command->examples);
    printf("\nFiles: .npy, .npz, .safetensors, Parquet, Arrow, HDF5, JSON Lines, .mtx,\n"
           "svmlight, word2vec, .fvecs, .fbin and their kin, text tables and plain binary,\n"
           "gzipped or not. FILE:NAME picks an array or column; - is standard input.\n"
           "Exit status: 0 done, 1 bad input or failure, 2 wrong usage,\n"
           "3 --check said wrong, 4 it said inconclusive.\n"
           "'rowfold COMMAND --help' lists a command's options; 'man rowfold' has the rest.\n");
}

void cli_print_help(const cli_command *command) {
    if (!command) {
        print_overview();
        return;
    }
    printf("Usage: rowfold %s %s%s[OPTIONS]\n\n%s.\n\nExamples:\n", command->name,
           command->operands, *command->operands ? " " : "", command->summary);
    for (const char *examples = command->examples; *examples;)
        examples = print_example(command->name, examples);
    print_options(command->family);
}
