sources += files(
  'areas.c', 'dynamic.c', 'elf.c', 'image.c', 'inflate.c', 'notes.c', 'relocations.c', 'sort.c', 'symtab.c', 'usdt.c',
  'cfi.c', 'demangle.c', 'eh_frame.c', 'lsda.c', 'ranges.c', 'unwind.c',
  'body.c', 'statements.c',
  'debug_file.c', 'debuginfod.c', 'rooted.c',
  'die.c', 'dwarf_part.c', 'lists.c', 'source.c', 'split.c', 'units.c',
  'copying.c', 'place.c', 'signature.c', 'type_name.c', 'types.c',
  'go.c', 'inlines.c', 'perf_map.c', 'unwind_table.c',
)
libraries += [cc.find_library('iberty', static: true), dependency('libdw'), dependency('libelf'), dependency('zlib'),
              dependency('libzstd'), dependency('liblzma'), dependency('dl')]
