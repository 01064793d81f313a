/* What the build makes from the command's tables. Each function prints one file. */
#ifndef RF_CLI_MANUAL_H
#define RF_CLI_MANUAL_H

#include "request.h"

void cli_print_man_page(void);
void cli_print_bash_completion(void);
void cli_print_zsh_completion(void);
void cli_print_fish_completion(void);

#endif
