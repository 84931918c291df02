pkgconfig = import('pkgconfig')
# A program that names no family with regular expressions refers to none of it.
regex_library = re2.found() ? ['re2'] : []
pkgconfig.generate(
  name: 'tenon',
  description: 'A static tensor-graph library',
  # Spelt out, since Meson would add Boost's `-isystem /usr/include`, which breaks libstdc++.
  libraries: ['-L${libdir}', '-ltenon', '-pthread', dl, public_link_args],
  requires: (xtensor.type_name() == 'pkgconfig' ? ['xtensor'] : []) + regex_library,
  extra_cflags: public_args,
)
pkgconfig.generate(
  name: 'tenon-c',
  description: 'The C API of Tenon',
  # A C compiler does not add the runtime of C++ by itself.
  libraries: ['-L${libdir}', '-ltenon-c', '-ltenon', '-lstdc++', '-lm', '-pthread', dl, public_link_args],
  requires: regex_library,
)
pkgconfig.generate(
  name: 'tenon-export',
  description: 'For a shared library of operators that has a TENON_EXPORT',
  libraries: ['-Wl,--version-script=${prefix}' / get_option('datadir') / 'tenon/exports.map', '-L${libdir}', '-ltenon-c'],
  requires: 'tenon',
)
if tenon_cli.found()
  pkgconfig.generate(
    name: 'tenon-cli',
    description: 'The command line of Tenon, for programs with operators of their own',
    libraries: ['-L${libdir}', '-ltenon-cli'],
    requires: ['tenon', 'fmt', 'yaml-cpp', 'zlib'],
  )
endif
if tenon_mpi.found()
  pkgconfig.generate(
    name: 'tenon-mpi',
    description: 'Data-parallel training for Tenon',
    libraries: ['-L${libdir}', '-ltenon-mpi'],
    requires: ['tenon', mpi.name()],
    extra_cflags: '-DTENON_HAS_MPI',
  )
endif

# Relative, so that an installation can be moved.
up = []
foreach folder : get_option('libdir').split('/')
  up += '..'
endforeach
foreach name : ['tenon-config.cmake', 'tenon-config-version.cmake']
  configure_file(
    input: name + '.in',
    output: name,
    configuration: {
      'version': meson.project_version(),
      'include_from_lib': '/'.join(up) / get_option('includedir'),
      'compile_args': ';'.join(public_args),
      'link_args': ';'.join(public_link_args),
      'regex_library': ';'.join(regex_library),
    },
    install_dir: get_option('libdir') / 'cmake/tenon',
  )
endforeach
