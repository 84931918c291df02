# This folder of the build is the package as it is installed, so tests import it from there.
assert(tenon_cli.found(), 'the Python package needs -Dprogram=enabled')
fs = import('fs')
interpreter = import('python').find_installation(get_option('python'), pure: false)
in_package = {'install': true, 'install_dir': interpreter.get_install_dir() / 'tenon', 'install_tag': 'python-runtime'}
python_path = fs.parent(meson.current_build_dir())
python_package = []

foreach file : [
  '../../c/exports.map',
  '__init__.py',
  '__main__.py',
  '_arrays.py',
  '_compiler.py',
  '_computation.py',
  '_core.pyi',
  '_data.py',
  '_errors.py',
  '_graph.py',
  '_jax.py',
  '_library.py',
  '_loading.py',
  '_models.py',
  '_operators.py',
  '_session.py',
  '_torch.py',
  'py.typed',
]
  python_package += fs.copyfile(file, fs.name(file), kwargs: in_package)
endforeach

nanobind = run_command(interpreter, '-c', 'import nanobind; print(nanobind.__path__[0])', check: true).stdout().strip()
nanobind_args = ['-DNDEBUG', '-DNB_COMPACT_ASSERTIONS', '-fvisibility=hidden']
foreach folder : [nanobind / 'include', nanobind / 'ext/robin_map/include', interpreter.get_path('include')]
  nanobind_args += '-isystem' + folder
endforeach
# Not a source of the module, or it would get our warnings and our linter.
nanobind_object = custom_target(
  input: nanobind / 'src/nb_combined.cpp',
  output: 'nanobind.o',
  command: [
    [cxx.cmd_array(), nanobind_args, '-std=c++20', '-O2', '-fPIC', '-fno-strict-aliasing'],
    ['-ffunction-sections', '-fdata-sections', '-c', '@INPUT@', '-o', '@OUTPUT@'],
  ],
)
python_package += interpreter.extension_module(
  '_core',
  '../arrays.cpp',
  '../data.cpp',
  '../library.cpp',
  '../module.cpp',
  nanobind_object,
  cpp_args: nanobind_args,
  link_args: [public_link_args, '-s'],
  include_directories: [public_headers, private_headers],
  dependencies: dl,
  override_options: small + as_one_unit,
  subdir: 'tenon',
  install: true,
  install_tag: 'python-runtime',
)

python_package += shared_module(
  'tenon',
  '../command_line.cpp',
  link_args: '-s',
  build_rpath: '$ORIGIN',
  install_rpath: '$ORIGIN',
  link_depends: exports,
  dependencies: [tenon_export, tenon_cli, tenon_internal],
  kwargs: in_package,
)
# The command needs these two, which a user of the wheel may lack. From a subproject they are static.
foreach name, parts : {'fmt': 1, 'yaml-cpp': 2}
  library = dependency(name)
  if library.type_name() == 'pkgconfig'
    version = library.version().split('.')
    file = 'lib@0@.so.@1@'.format(name, parts == 1 ? version[0] : version[0] + '.' + version[1])
    path = library.get_variable(pkgconfig: 'libdir') / file
    if fs.exists(path)
      python_package += fs.copyfile(path, file, kwargs: in_package)
    endif
  endif
endforeach

# Operator libraries need this one too. Its version is only in the name of its file.
if re2.found() and re2.type_name() == 'pkgconfig'
  path = re2.get_variable(pkgconfig: 'libdir') / 'libre2.so'
  if fs.exists(path)
    file = fs.name(run_command('readlink', '-f', path, check: true).stdout().strip())
    python_package += fs.copyfile(path, 'libre2.so.' + file.split('.')[2], kwargs: in_package)
  endif
endif

# Operator libraries are built from these.
python_package += custom_target(
  input: [libtenon_c, libtenon],
  output: 'libtenon.a',
  command: [find_program('../../../../tools/compact_archive.sh'), '@OUTPUT@', '@INPUT@'],
  kwargs: in_package,
)
python_package += custom_target(
  output: 'include',
  command: ['ln', '-sfn', meson.project_source_root() / 'include', '@OUTPUT@'],
  build_by_default: true,
)
install_subdir(
  meson.project_source_root() / 'include',
  install_dir: in_package['install_dir'],
  install_tag: 'python-runtime',
)
alias_target('python-package', python_package)
