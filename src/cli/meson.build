cli_sources = files('doctor.c', 'help.c', 'options.c')
