sources += files('lines.c', 'lines_callgrind.c', 'lines_dot.c', 'lines_json.c', 'lines_text.c', 'source_text.c')
sources += files('calls_json.c', 'calls_text.c', 'probe_list.c')
sources += files('profile_graph.c', 'profile_json.c', 'profile_pprof.c', 'profile_svg.c', 'profile_text.c')
sources += files('values.c')
