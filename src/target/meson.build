sources += files('access.c', 'exec.c', 'filters.c', 'hold.c', 'host.c', 'launch.c', 'loan.c', 'lookup.c', 'maps.c', 'module.c',
                 'process.c', 'rebuild.c', 'resume.c', 'sandbox.c', 'seccomp.c', 'status.c', 'stop.c')
