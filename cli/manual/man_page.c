/* The man page, in roff. */
#include <stdio.h>
#include <string.h>

#include "manual.h"

typedef struct entry {
    const char *tag, *text;
} entry;

static const char DESCRIPTION[] =
    "rowfold works on the rows of matrices, on NVIDIA GPUs and on CPUs. Every result is the exact "
    "value of its formula on the stored inputs, rounded once to nearest. Its bits do not depend on "
    "the device, the threads, the memory limit, or dense or sparse storage.";

static const char ARGUMENTS[] =
    "Options may follow files, as --name value or --name=value. After -- every word is a file, and "
    "the file - is standard input. Indices count from 0.";

static const entry ENVIRONMENT[] = {
    {"ROWFOLD_PYTHON", "The Python that has pyarrow and h5py. By default, the one that pip "
                       "installed the command into, or else python3."},
    {"ROWFOLD_ISA",
     "Forces a CPU path: exact (the plain reference), portable, avx2, avx512 or neon."},
    {NULL, NULL}};

static const entry EXIT_STATUS[] = {
    {"0", "Done, or the reader closed the pipe."},
    {"1", "Bad input, or a failure of I/O, memory or the device."},
    {"2", "Wrong usage, such as an option that applies to none of the inputs."},
    {"3", "--check said wrong."},
    {"4", "It said inconclusive."},
    {NULL, NULL}};

/* Prints `length` bytes so that roff shows them as they are, and on one line. */
static void print_span(const char *text, size_t length) {
    printf("\\&");
    for (; length > 0; length--, text++) {
        const char *escape = *text == '-'    ? "\\-"
                             : *text == '\\' ? "\\e"
                             : *text == '\'' ? "\\(aq"
                             : *text == '\n' ? " "
                                             : NULL;
        escape ? printf("%s", escape) : putchar(*text);
    }
}

/* `before` and `after` are roff. */
static void print_text(const char *before, const char *text, const char *after) {
    printf("%s", before);
    print_span(text, strlen(text));
    printf("%s", after);
}

static void print_entries(const char *title, const entry *entries) {
    printf(".SH %s\n", title);
    for (; entries->tag; entries++) {
        print_text(".TP\n\\fB", entries->tag, "\\fR\n");
        print_text("", entries->text, "\n");
    }
}

static void print_usage(const cli_command *command) {
    print_text("\\fB", command->name, "\\fR");
    if (*command->operands)
        print_text(" ", command->operands, "");
}

static void print_synopsis(void) {
    printf(".SH SYNOPSIS\n.nf\n");
    for (const cli_command *command = cli_commands; command->name; command++) {
        printf("\\fBrowfold\\fR ");
        print_usage(command);
        printf(" [OPTIONS]\n");
    }
    printf(".fi\n");
}

/* Lists those of its options that some other command with an input lacks. */
static void print_command(const cli_command *command) {
    printf(".TP\n");
    print_usage(command);
    print_text("\n", command->summary, ".\n");
    if (command->details)
        print_text("", command->details, "\n");
    bool any = false;
    for (const cli_option *option = cli_options; option < cli_options + FLAG_COUNT; option++) {
        if (option->uses & command->family && (option->uses & CLI_CHECKED) != CLI_CHECKED &&
            !option->everywhere && option->uses != CLI_READERS) {
            print_text(any ? ", " : ".br\nIts own options: ", option->name, "");
            any = true;
        }
    }
    printf("%s", any ? ".\n" : "");
}

static void print_option(const cli_option *option) {
    print_text(".TP\n\\fB", option->name, "\\fR");
    if (option->alias)
        print_text(", \\fB", option->alias, "\\fR");
    if (option->value)
        print_text(" \\fI", option->value, "\\fR");
    printf("\n");
    if (option == &cli_options[FLAG_METRIC]) {
        char names[CLI_METRICS_BYTES];
        cli_join_metrics(names, ", ", " or ");
        print_text("", names, "\n");
    }
    print_text("", option->help, ".\n");
    if (option->details)
        print_text("", option->details, "\n");
}

static void print_options(void) {
    for (const cli_section *section = cli_sections; section->title; section++) {
        printf(section == cli_sections ? ".SH OPTIONS\n" : ".SS %s\n", section->title);
        if (section->details)
            print_text("", section->details, "\n");
        for (cli_flag flag = section->first; flag < section[1].first; flag++)
            print_option(&cli_options[flag]);
    }
}

/* Prints up to the end of a line, and returns the next line. */
static const char *print_line(const char *text) {
    const size_t length = strcspn(text, "\n");
    print_span(text, length);
    printf("\n");
    return text + length + (text[length] == '\n');
}

static void print_examples(void) {
    printf(".SH EXAMPLES\n");
    for (const cli_command *command = cli_commands; command->name; command++) {
        for (const char *text = command->examples; *text;) {
            printf(".TP\n");
            text = print_line(text);
            printf("\\fBrowfold %s\\fR ", command->name);
            text = print_line(text);
        }
    }
}

void cli_print_man_page(void) {
    printf(".TH ROWFOLD 1 \"\" \"rowfold %s\" \"User Commands\"\n.nh\n.ad l\n.SH NAME\n"
           "rowfold \\- exactly rounded sums and comparisons of matrix rows\n",
           rf_version());
    print_synopsis();
    print_text(".SH DESCRIPTION\n", DESCRIPTION, "\n");
    print_text(".PP\n", ARGUMENTS, "\n.SH COMMANDS\n");
    for (const cli_command *command = cli_commands; command->name; command++)
        print_command(command);
    print_options();
    print_entries("ENVIRONMENT", ENVIRONMENT);
    print_entries("EXIT STATUS", EXIT_STATUS);
    print_examples();
}
