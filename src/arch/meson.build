sources += files('x86_64/clock.c', 'x86_64/decode.c', 'x86_64/emit.c', 'x86_64/idioms.c', 'x86_64/loan.S', 'x86_64/operand.c',
                 'x86_64/shapes.c', 'x86_64/thread.c')
libraries += cc.find_library('Zydis', has_headers: 'Zydis/Zydis.h')
sources += files('x86_64/sampling.c')
sources += custom_target(output: 'syscall_names.c', command: [find_program('syscall_names.sh'), '@OUTPUT@', cc.cmd_array()])
sources += files('x86_64/convention.c')
