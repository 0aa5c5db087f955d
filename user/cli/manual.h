/* The parts of the man pages that come from the tables of commands, options and keys. */
#pragma once

#include <stdio.h>

/* Copies a page, with roff in place of each line that names a table, such as "@commands@". */
void manual_fill(FILE *in, FILE *out);
