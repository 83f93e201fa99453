sources += files('books.c', 'census.c', 'code.c', 'names.c', 'pause.c', 'perf.c', 'sampler.c', 'space.c', 'thread.c', 'trace.c')
