/* Completion scripts. Each offers the commands, then a command's options, then an option's values:
 * its words if it has a fixed set, files if it takes one, and otherwise nothing. */
#include <stdio.h>
#include <string.h>

#include "manual.h"

#define EACH_COMMAND(command)                                                                      \
    for (const cli_command *(command) = cli_commands; (command)->name; (command)++)
#define EACH_OPTION(option)                                                                        \
    for (const cli_option *(option) = cli_options; (option) < cli_options + FLAG_COUNT; (option)++)

static bool takes_file(const cli_option *option) {
    return cli_takes_file((cli_flag)(option - cli_options));
}

/* The values to offer, parted by spaces. It lasts until the next call. */
static const char *words_of(const cli_option *option) {
    static char words[CLI_METRICS_BYTES];
    if (option == &cli_options[FLAG_METRIC])
        cli_join_metrics(words, " ", " ");
    else if (strchr(option->value, '|'))
        (void)snprintf(words, sizeof words, "%s", option->value);
    else
        return option->words ? option->words : "";
    for (char *bar; (bar = strchr(words, '|'));)
        *bar = ' ';
    return words;
}

/* Prints text for use within single quotes, on one line, with a backslash before any `special`. */
static void print_quoted(const char *text, const char *special) {
    for (; *text; text++) {
        if (*text == '\'')
            printf("'\\''");
        else
            printf("%s%c", strchr(special, *text) ? "\\" : "", *text == '\n' ? ' ' : *text);
    }
}

static void print_commands(unsigned families, const char *separator) {
    const char *before = "";
    EACH_COMMAND(command) {
        if (command->family & families) {
            printf("%s%s", before, command->name);
            before = separator;
        }
    }
}

static void print_spellings(const cli_option *option, const char *separator) {
    printf("%s%s%s", option->name, option->alias ? separator : "",
           option->alias ? option->alias : "");
}

/* ---- bash ---- */

void cli_print_bash_completion(void) {
    printf("# bash completion for rowfold\n_rowfold() {\n    local commands='");
    print_commands(CLI_EVERY, " ");
    printf("'\n"
           "    local word=$2 before=$3 command= each offers=\n"
           "    # bash splits --name=value into three words.\n"
           "    [[ $before == = ]] && before=${COMP_WORDS[COMP_CWORD - 2]}\n"
           "    for each in \"${COMP_WORDS[@]:1:COMP_CWORD - 1}\"; do\n"
           "        [[ ! $command && \" $commands \" == *\" $each \"* ]] && command=$each\n"
           "    done\n"
           "    case $before in\n");
    EACH_OPTION(option) {
        if (!option->value)
            continue;
        printf("    ");
        print_spellings(option, " | ");
        printf(takes_file(option) ? ") compopt -o default ;;\n" : ") offers='%s' ;;\n",
               words_of(option));
    }
    printf("    *)\n        case $command:$word in\n"
           "        :*) offers=\"$commands help --help --version\" ;;\n");
    EACH_COMMAND(command) {
        printf("        %s:-*) offers='", command->name);
        EACH_OPTION(option) {
            if (option->uses & command->family) {
                print_spellings(option, " ");
                printf(" ");
            }
        }
        printf("' ;;\n");
    }
    printf("        *) compopt -o default ;;\n        esac\n        ;;\n    esac\n"
           "    mapfile -t COMPREPLY < <(compgen -W \"$offers\" -- \"$word\")\n"
           "}\ncomplete -F _rowfold rowfold\n");
}

/* ---- zsh ---- */

static void print_zsh_option(const cli_option *option, const char *name) {
    printf("        '%s%s[", name, !option->value ? "" : name[1] == '-' ? "=" : "+");
    print_quoted(option->help, "[]:");
    printf("]");
    if (option->value) {
        const char *words = words_of(option);
        printf(":%s:", option->value);
        printf(*words ? "(%s)" : takes_file(option) ? "_files" : " ", words);
    }
    printf("' \\\n");
}

void cli_print_zsh_completion(void) {
    printf("#compdef rowfold\nlocal -a subcommands=(\n");
    EACH_COMMAND(command) {
        printf("    '%s:", command->name);
        print_quoted(command->summary, "");
        printf("'\n");
    }
    printf(")\nif ((CURRENT == 2)) || [[ $words[2] == help ]]; then\n"
           "    _describe command subcommands\n    return\nfi\n"
           "shift words\n((CURRENT--))\ncase $words[1] in\n");
    for (unsigned family = 1; family <= CLI_EVERY; family <<= 1) {
        print_commands(family, "|");
        printf(")\n    _arguments -S \\\n");
        EACH_OPTION(option) {
            if (option->uses & family)
                print_zsh_option(option, option->name);
            if (option->uses & family && option->alias)
                print_zsh_option(option, option->alias);
        }
        printf("        %s\n    ;;\n", family & CLI_READERS ? "'*:file:_files'" : "");
    }
    printf("esac\n");
}

/* ---- fish ---- */

static void print_fish_name(const char *name) {
    if (name)
        printf(name[1] == '-' ? " -l %s" : " -s %s", name + strspn(name, "-"));
}

void cli_print_fish_completion(void) {
    printf("# fish completion for rowfold\nset -l first 'not __fish_seen_subcommand_from ");
    print_commands(CLI_EVERY, " ");
    printf("'\n");
    EACH_COMMAND(command) {
        printf("complete -c rowfold -n $first -f -a %s -d '", command->name);
        print_quoted(command->summary, "\\");
        printf("'\n");
    }
    EACH_OPTION(option) {
        printf("complete -c rowfold -n '__fish_seen_subcommand_from ");
        print_commands(option->uses, " ");
        printf("'");
        print_fish_name(option->name);
        print_fish_name(option->alias);
        if (option->value)
            printf(takes_file(option) ? " -r" : " -x -a '%s'", words_of(option));
        printf(" -d '");
        print_quoted(option->help, "\\");
        printf("'\n");
    }
}
