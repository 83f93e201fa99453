sources += files('frames.c', 'histogram.c', 'stacks.c', 'summary.c', 'tree.c')
