# Each unit/NAME.c becomes the cmocka program tests/unit-NAME, and each fuzz/NAME.c becomes tests/fuzz-NAME. Neither
# is listed anywhere: ./dev configures again when a file is added.
cmocka = dependency('cmocka', required: get_option('tests'))
if not cmocka.found()
  subdir_done()
endif

list = ['sh', '-c', 'for file in "$0"/*.c; do [ ! -f "$file" ] || echo "$file"; done']
test_settings = declare_dependency(dependencies: engine, include_directories: include_directories('.'),
                                   compile_args: '-DTESTS_DIR="@0@"'.format(meson.current_source_dir()))

foreach file : run_command(list, 'unit', check: true).stdout().split()
  test(fs.stem(file), executable('unit-' + fs.stem(file), file, dependencies: [test_settings, cmocka]), timeout: 300)
endforeach

# Without libFuzzer, a fuzz target is linked with a main() that replays the files it is given.
foreach file : run_command(list, 'fuzz', check: true).stdout().split()
  if get_option('fuzz')
    executable('fuzz-' + fs.stem(file), file, dependencies: test_settings, link_args: '-fsanitize=fuzzer')
  else
    executable('fuzz-' + fs.stem(file), file, 'support/replay.c', dependencies: test_settings)
  endif
endforeach

executable('symbols-driver', 'symbols/driver.c', dependencies: test_settings)
