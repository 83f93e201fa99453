project('sonde', 'c', version: '0.1.0', license: 'MIT', meson_version: '>= 1.0',
        default_options: ['c_std=gnu11', 'warning_level=2', 'werror=true', 'buildtype=debugoptimized'])

cc = meson.get_compiler('c')
add_project_arguments('-D_GNU_SOURCE', '-DSONDE_VERSION="@0@"'.format(meson.project_version()),
                      '-Wshadow', '-Wstrict-prototypes', '-Wmissing-prototypes', '-Wvla', language: 'c')

fs = import('fs')

# The folders of src/, lowest first: a file may include only from its own folder and those before it.
# Each adds its files and libraries to `sources` and `libraries`; cli/ adds to `cli_sources`.
folders = ['base', 'abi', 'runtime', 'agent', 'symbols', 'event', 'ir', 'arch', 'target', 'splice', 'probe', 'tracer',
           'sampler', 'kernel', 'lang', 'script', 'analysis', 'report', 'cli']
sources = []
libraries = []
includes = include_directories('src')
foreach folder : folders
  if fs.is_file('src' / folder / 'meson.build')
    subdir('src' / folder)
  endif
endforeach

engine = declare_dependency(
  link_with: static_library('engine', sources + cli_sources, include_directories: includes, dependencies: libraries),
  include_directories: includes, dependencies: libraries)
executable('sonde', 'src/cli/main.c', dependencies: engine, install: true)

subdir('tests')
