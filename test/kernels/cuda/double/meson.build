# These are never installed. A test finds them by having this folder in LD_LIBRARY_PATH.
double_folder = meson.current_build_dir()

double_driver = shared_library(
  'cuda',
  'launch.cpp',
  'memory.cpp',
  'streams.cpp',
  'threads.cpp',
  soversion: '1',
  # Kernels move elements of every type as words.
  cpp_args: [cuda_args, '-fno-strict-aliasing'],
  include_directories: [public_headers, private_headers],
)
cuda_major = cxx.get_define('CUDA_VERSION', prefix: '#include <cuda.h>', args: cuda_args).to_int() / 1000
double_nvrtc = shared_library(
  'nvrtc',
  'nvrtc.cpp',
  soversion: cuda_major.to_string(),
  cpp_args: [
    cuda_args,
    '-DTENON_REAL_NVRTC="@0@"'.format(run_command(cxx, '-B', toolkit / 'lib64', '-print-file-name=libnvrtc.so', check: true).stdout().strip()),
    '-DTENON_HOST_COMPILER="@0@"'.format(cxx.cmd_array()[-1]),
    '-DTENON_TWINS="@0@"'.format(meson.current_source_dir() / 'twins'),
  ],
)
doubles = [double_driver, double_nvrtc]

libraries = {'cublas': cxx.get_define('CUBLAS_VER_MAJOR', prefix: '#include <cublas_v2.h>', args: cuda_args)}
libraries += {'cublasLt': libraries['cublas']}
if has_cudnn
  libraries += {'cudnn': cxx.get_define('CUDNN_MAJOR', prefix: '#include <cudnn.h>', args: cuda_args)}
endif
foreach name, version : libraries
  doubles += shared_library(
    name,
    name + '.cpp',
    soversion: version,
    cpp_args: cuda_args,
    include_directories: public_headers,
    link_with: double_driver,
    override_options: ['optimization=3'],
  )
endforeach
