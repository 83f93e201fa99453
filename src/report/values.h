/* Arguments and results as text. The words come from the target, so there may be too few, or nonsense. */
#pragma once

#include "analysis/calls.h"
#include "base/text.h"

/* One value among those of an event. */
struct shown_value {
    const struct value_format *format;
    struct value_layout layout;
    struct call_values values;
};

/* These give false if the row has no such thing. */
bool row_has_arguments(const struct call_format *call, const struct tree_row *row);
bool row_has_result(const struct call_format *call, const struct tree_row *row);

/* As C would write it, and safe for a terminal. */
void add_value_text(struct text *text, struct shown_value value);
/* An object with its name, type and text, and its value where JSON has a form for that. */
void add_value_json(struct text *text, struct shown_value value);
