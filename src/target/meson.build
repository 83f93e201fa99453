sources += files('access.c', 'lookup.c', 'sandbox.c', 'status.c')
