project(
  'tenon',
  'cpp',
  version: '0.1.0',
  license: 'MIT',
  meson_version: '>=1.0.1',
  default_options: ['cpp_std=c++20', 'optimization=2', 'debug=false', 'warning_level=2'],
)

cxx = meson.get_compiler('cpp')

# Flags that users of the headers need too.
public_args = []
xtensor = dependency('xtensor', include_type: 'system')
if cxx.get_id() == 'clang' and xtensor.version().version_compare('<0.26')
  # These xtensor releases have specialisations that clang 19 finds ambiguous.
  public_args += cxx.get_supported_arguments(
    '-fno-relaxed-template-template-args',
    '-Wno-deprecated-no-relaxed-template-template-args',
  )
endif
# With a section for each function, the linker drops the operators that a program does not name.
add_project_arguments(public_args, '-ffunction-sections', '-fdata-sections', language: 'cpp')
public_link_args = cxx.get_supported_link_arguments('-Wl,--gc-sections')
if cxx.get_id() == 'gcc' and cxx.version().version_compare('<13')
  # It sees an overlap in "text" + std::string where there is none (GCC bug 105329).
  add_project_arguments('-Wno-restrict', language: 'cpp')
endif

if cxx.get_id() == 'gcc'
  # A unit of a whole folder needs some 500 MB, and g++ would collect garbage many times on the way.
  add_project_arguments('--param=ggc-min-heapsize=1000000', language: 'cpp')
endif

boost = dependency('boost', version: '>=1.81', include_type: 'system')
dl = cxx.find_library('dl', required: false)
json = dependency('nlohmann_json', include_type: 'system')
# Debian's has no file for pkg-config.
protozero = (
  cxx.has_header('protozero/pbf_reader.hpp') ? declare_dependency()
  : dependency('protozero', include_type: 'system')
)
re2 = dependency('re2', required: get_option('re2'), include_type: 'system')
threads = dependency('threads')
xsimd = dependency('xsimd', include_type: 'system')

counted = get_option('instrumented') ? ['-fprofile-instr-generate', '-fcoverage-mapping'] : []
fuzzed = get_option('instrumented') ? counted + ['-fsanitize=fuzzer-no-link'] : []
add_project_link_arguments(counted, language: 'cpp')

# Most of a source's time goes on headers and on the standard library's templates. So the sources
# of a folder are compiled together, and pay for those once. Their private names must differ.
as_one_unit = ['unity=on', 'unity_size=100']

public_headers = include_directories('include')
private_headers = include_directories('src', 'kernels')

subdir('kernels')
subdir('src')
subdir('src/bindings')

meson.override_dependency('tenon', tenon_dep)
if tenon_cli.found()
  meson.override_dependency('tenon-cli', tenon_cli)
  tenon_program = executable('tenon', 'src/cli/main.cpp', dependencies: tenon_cli, install: not meson.is_subproject())
endif
if tenon_mpi.found()
  meson.override_dependency('tenon-mpi', tenon_mpi)
endif

if meson.is_subproject()
  subdir_done()
endif

install_subdir('include/tenon', install_dir: get_option('includedir'))
subdir('packaging')
if tenon_cli.found()
  subdir('docs/examples')
endif
if get_option('tests').allowed()
  subdir('test')
endif
if get_option('benchmarks').allowed()
  subdir('bench')
endif
