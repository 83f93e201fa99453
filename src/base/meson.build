sources += files('arena.c', 'clock.c', 'error.c', 'escape.c', 'file.c', 'map.c', 'memory.c', 'out.c', 'text.c')
