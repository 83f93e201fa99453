/* Makes bytes from a target safe to show. Valid, printable UTF-8 passes through unchanged. */
#pragma once

#include "base/text.h"

/* Control characters, direction overrides and broken UTF-8 become C escapes, so the result is one inert line. */
void escape_terminal(struct text *into, const char *bytes, size_t size);
/* The same between double quotes, with quotes and backslashes escaped too. */
void escape_quoted(struct text *into, const char *bytes, size_t size);
/* A JSON string with its quotes. Broken UTF-8 becomes U+FFFD. */
void escape_json_bytes(struct text *into, const char *bytes, size_t size);
/* The same for a C string, or `null` for NULL. */
void escape_json(struct text *into, const char *string);
