cli_sources = files('calls.c', 'clean.c', 'common.c', 'doctor.c', 'help.c', 'lines.c', 'list.c', 'options.c', 'profile.c', 'tracing.c')
