sources += files('calls_json.c', 'calls_text.c', 'probe_list.c')
