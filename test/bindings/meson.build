onnx_models = custom_target(
  input: 'onnx_models.py',
  output: ['affine.onnx', 'causal.onnx', 'data.onnx', 'decoder.onnx', 'endless.onnx'],
  command: [python, '@INPUT@', '@OUTDIR@'],
)

# Through the C++ compiler's driver, so that the project needs no second language.
c_programs = {}
foreach name, source : {'c_api_test': 'c_api_test.c', 'run_from_c': '../../docs/examples/run_from_c.c'}
  object = custom_target(
    input: source,
    output: name + '.o',
    depfile: name + '.d',
    command: [
      [cxx.cmd_array(), '-xc', '-std=c99', '-pedantic', '-Wall', '-Wextra', '-Werror', '-fPIC'],
      is_sanitised ? '-fsanitize=' + get_option('b_sanitize') : [],
      ['-I', meson.project_source_root() / 'include', '-MD', '-MF', '@DEPFILE@', '-c', '@INPUT@', '-o', '@OUTPUT@'],
    ],
  )
  c_programs += {name: executable(name, object, dependencies: tenon_c, link_language: 'cpp')}
endforeach
test('C API', c_programs['c_api_test'], args: meson.current_build_dir(), depends: onnx_models)
test('terminal', python, args: [files('../cli/terminal_test.py'), tenon_program, onnx_models[0]], timeout: 300)
test('example run_from_c', c_programs['run_from_c'], args: onnx_models[0])

# The interpreter is not sanitised, so the sanitizer must be loaded first. Python leaks by design.
preloaded = {}
if get_option('b_sanitize').contains('address')
  runtime = is_gcc ? 'libasan.so' : 'libclang_rt.asan-@0@.so'.format(host_machine.cpu_family())
  preloaded = {
    'LD_PRELOAD': run_command(cxx, '-print-file-name=' + runtime, check: true).stdout().strip(),
    'ASAN_OPTIONS': 'detect_leaks=0',
    'PYTHONMALLOC': 'malloc',
  }
endif
test('C API from ctypes', python, args: [files('ctypes_test.py'), shared_c_api, onnx_models[0]], env: preloaded)

if not has_python
  subdir_done()
endif

operator_library = shared_module(
  'tested',
  'operator_library.cpp',
  include_directories: '../../docs/examples',
  dependencies: tenon_export,
  override_options: ['optimization=0'],
)
pytest = ['-m', 'pytest', '-q', '-p', 'no:cacheprovider']
pytest_env = {
  'PYTHONPATH': python_path,
  'OPERATOR_LIBRARY': operator_library.full_path(),
  'CXX': ' '.join(cxx.cmd_array()),
}
in_python = {'depends': [python_package, operator_library], 'timeout': 900}
foreach part : ['models', 'operators', 'compiler']
  test('python ' + part, interpreter, args: [pytest, files(part + '_test.py')], env: pytest_env, kwargs: in_python)
endforeach
foreach part : ['torch', 'jax', 'onnxruntime', 'wheel']
  test(
    'python ' + part,
    interpreter,
    args: [pytest, files(part + '_test.py')],
    env: pytest_env,
    suite: 'full',
    kwargs: in_python + {'timeout': 3600},
  )
endforeach
test(
  'tutorial, pytorch',
  interpreter,
  args: [tutorials_test, 'PyTorch'],
  env: {'PYTHONPATH': python_path + ':' + against_installed['PYTHONPATH']},
  suite: 'full',
  kwargs: in_python,
)
if has_cuda
  test(
    'python on cuda',
    interpreter,
    args: [pytest, files('gpu_test.py')],
    env: pytest_env + {'LD_LIBRARY_PATH': double_folder},
    kwargs: in_python + {'depends': [in_python['depends'], doubles]},
  )
endif
