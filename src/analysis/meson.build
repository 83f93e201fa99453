sources += files('frames.c', 'histogram.c', 'lines.c', 'stacks.c', 'summary.c', 'tree.c')
sources += files('profile.c', 'profile_views.c')
sources += files('inlined.c')
