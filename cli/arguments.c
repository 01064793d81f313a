/* Sorting the arguments into a command, files and options. */
#include <string.h>

#include "request.h"
#include "suggest.h"

static rf_status take_command(const char *word, cli_request *request) {
    if (strcmp(word, "help") == 0) {
        request->given[FLAG_HELP] = word;
        return RF_OK;
    }
    cli_guess guess = {.typed = word};
    for (const cli_command *command = cli_commands; command->name; command++) {
        if (strcmp(word, command->name) == 0) {
            request->command = command;
            return RF_OK;
        }
        cli_consider(&guess, command->name);
    }
    cli_consider(&guess, "help");
    cli_consider(&guess, "--version");
    return cli_misuse("there is no command '%s'%s", word, cli_hint(&guess));
}

static rf_status take_file(const char *word, cli_request *request) {
    const cli_command *command = request->command;
    if (request->file_count == command->most_files)
        return cli_misuse("'%s' is one file too many for rowfold %s%s%s", word, command->name,
                          *command->operands ? " " : "", command->operands);
    request->files[request->file_count++] = word;
    return RF_OK;
}

/* What follows `name` in the word if it spells that option: nothing, "=value" or, as in -k5, the
 * value of a one-letter option. Otherwise NULL. */
static const char *after_name(const char *word, const char *name, bool takes_value) {
    const size_t length = name ? strlen(name) : 0;
    if (!name || strncmp(word, name, length) != 0)
        return NULL;
    const char *rest = word + length;
    return *rest == '\0' || *rest == '=' || (length == 2 && takes_value) ? rest : NULL;
}

static rf_status unknown_option(const char *word) {
    char name[CLI_LONGEST_WORD + 1] = {0};
    const size_t length = strcspn(word, "=");
    memcpy(name, word, length < CLI_LONGEST_WORD ? length : CLI_LONGEST_WORD);
    cli_guess guess = {.typed = name};
    for (int flag = 0; flag < FLAG_COUNT; flag++) {
        cli_consider(&guess, cli_options[flag].name);
        cli_consider(&guess, cli_options[flag].alias);
    }
    return cli_misuse("there is no option '%s'%s", name, cli_hint(&guess));
}

/* Takes the option at **cursor, and moves the cursor to the last word that it uses. */
static rf_status take_option(char ***cursor, cli_request *request) {
    const char *word = **cursor;
    for (int flag = 0; flag < FLAG_COUNT; flag++) {
        const cli_option *option = &cli_options[flag];
        const char *rest = after_name(word, option->name, option->value);
        if (!rest && !(rest = after_name(word, option->alias, option->value)))
            continue;
        if (!option->value) {
            request->given[flag] = option->name;
            return *rest ? cli_misuse("%s takes no value", option->name) : RF_OK;
        }
        const char *value = *rest ? rest + (*rest == '=') : *++*cursor;
        if (!value || !*value)
            return cli_misuse("%s needs a value: %s %s", option->name, option->name, option->value);
        request->given[flag] = value;
        return RF_OK;
    }
    return unknown_option(word);
}

rf_status cli_split_arguments(int argc, char **argv, cli_request *request) {
    bool only_files = false;
    for (char **cursor = argv + 1; cursor < argv + argc; cursor++) {
        const char *word = *cursor;
        if (!only_files && strcmp(word, "--") == 0)
            only_files = true;
        else if (!only_files && word[0] == '-' && !rf_is_standard_input(word))
            RF_TRY(take_option(&cursor, request));
        else
            RF_TRY(request->command ? take_file(word, request) : take_command(word, request));
    }
    if (!request->command && !request->given[FLAG_HELP] && !request->given[FLAG_VERSION])
        return cli_misuse("a command is needed; usage: rowfold COMMAND [FILE...] [OPTIONS]");
    return RF_OK;
}
