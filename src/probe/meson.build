sources += files('line_flow.c', 'line_levels.c', 'line_marks.c', 'line_sites.c', 'line_subjects.c')
sources += files('callers.c', 'functions.c', 'listing.c', 'names.c', 'pattern.c', 'probes.c', 'selection.c', 'upkeep.c')
sources += files('arguments.c', 'hooks.c', 'messages.c', 'results.c')
