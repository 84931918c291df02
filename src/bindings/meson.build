c_setting = {
  'dependencies': [tenon_internal, json],
  'cpp_args': fuzzed,
  'build_by_default': not meson.is_subproject(),
}
libtenon_c = static_library(
  'tenon-c',
  'c/data.cpp',
  'c/describe.cpp',
  'c/errors.cpp',
  'c/graphs.cpp',
  'c/models.cpp',
  'c/options.cpp',
  'c/runner.cpp',
  'c/sequences.cpp',
  'c/tensors.cpp',
  'c/transforms.cpp',
  'hosts/onnxruntime.cpp',
  'hosts/onnxruntime_kernel.cpp',
  'hosts/xla.cpp',
  objects: static_library('stock', 'c/stock.cpp', kwargs: c_setting).extract_all_objects(recursive: false),
  # As one unit, it is linked whole into any library that has a TENON_EXPORT.
  override_options: small + as_one_unit,
  install: not meson.is_subproject(),
  kwargs: c_setting,
)
tenon_c = declare_dependency(link_with: libtenon_c, dependencies: tenon_dep)

exports = files('c/exports.map')
# For an operator library.
tenon_export = declare_dependency(
  link_args: '-Wl,--version-script=' + meson.current_source_dir() / 'c/exports.map',
  dependencies: tenon_c,
)
meson.override_dependency('tenon-c', tenon_c)
meson.override_dependency('tenon-export', tenon_export)
if meson.is_subproject()
  subdir_done()
endif
install_data(exports, install_dir: get_option('datadir') / 'tenon')

# Its name differs from the static library's, which -ltenon-c would otherwise pass over.
shared_c_api = shared_library(
  'tenon-c-api',
  link_whole: libtenon_c,
  link_depends: exports,
  dependencies: tenon_export,
  soversion: '1',
  build_by_default: get_option('shared_c_api'),
  install: get_option('shared_c_api'),
)

has_python = get_option('python') != ''
if has_python
  subdir('python/tenon')
endif
