sources += files('cancel.c', 'discover.c', 'exits.c', 'flow.c', 'parts.c', 'plan.c', 'sweep.c', 'targets.c', 'trampolines.c', 'windows.c')
