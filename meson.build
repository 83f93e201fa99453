project('sonde', 'c', version: '0.1.0', license: 'MIT', meson_version: '>= 1.0',
        default_options: ['c_std=gnu11', 'warning_level=2', 'werror=true', 'buildtype=debugoptimized'])

cc = meson.get_compiler('c')
add_project_arguments('-D_GNU_SOURCE', '-DSONDE_VERSION="@0@"'.format(meson.project_version()),
                      '-Wshadow', '-Wstrict-prototypes', '-Wmissing-prototypes', '-Wvla', language: 'c')

# Each folder of src/ adds its files and libraries to these.
sources = []
libraries = []
includes = include_directories('src')
foreach folder : ['base', 'symbols']
  subdir('src' / folder)
endforeach

engine = declare_dependency(
  link_with: static_library('engine', sources, include_directories: includes, dependencies: libraries),
  include_directories: includes, dependencies: libraries)
