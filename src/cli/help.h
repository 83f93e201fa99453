/* The texts of --help, made from the tables of commands and options. */
#pragma once

#include "cli/command.h"

/* `commands` ends with NULL. */
void help_overview(struct text *into, const struct command *const *commands);
void help_command(struct text *into, const struct command *command);
