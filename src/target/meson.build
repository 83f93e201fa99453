sources += files('access.c', 'exec.c', 'hold.c', 'launch.c', 'loan.c', 'lookup.c', 'maps.c', 'module.c', 'process.c',
                 'rebuild.c', 'resume.c', 'sandbox.c', 'status.c', 'stop.c')
