sources += files('areas.c', 'cfi.c', 'debug_file.c', 'demangle.c', 'dynamic.c', 'eh_frame.c', 'elf.c', 'image.c',
                 'inflate.c', 'lsda.c', 'notes.c', 'ranges.c', 'relocations.c', 'sort.c', 'symtab.c', 'unwind.c')
libraries += [cc.find_library('iberty', static: true), dependency('zlib'), dependency('libzstd'), dependency('liblzma')]
