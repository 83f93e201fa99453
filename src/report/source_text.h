/* Source files, for showing beside their lines. */
#pragma once

#include "base/text.h"

struct source_text {
    char *path; /* as it was asked for */
    struct text content;
    u32_vec starts; /* of its lines; empty if the file could not be read */
};

/* Does nothing if `source` holds that file already. `remaps` are "OLD=NEW", where OLD is the start of a path. Only a
 * regular file of at most 64 MB is read. */
void source_text_load(struct source_text *source, const char *path, const string_vec *remaps);
/* Appends line `number`, counted from 1, with tabs expanded and made safe for a terminal. False if there is none. */
bool source_text_add_line(const struct source_text *source, unsigned number, struct text *into);
void source_text_deinit(struct source_text *source);
