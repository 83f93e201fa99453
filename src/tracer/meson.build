sources += files('buffer.c', 'cost.c', 'drain.c', 'family.c', 'heartbeat.c', 'help.c', 'install.c', 'patch.c', 'records.c', 'region.c',
                 'remove.c', 'threads.c', 'timebase.c', 'tracee.c', 'tracer.c')
