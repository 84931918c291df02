# These are never installed. A test finds them by having this folder in LD_LIBRARY_PATH.
double_folder = meson.current_build_dir()

double_driver = shared_library(
  'cuda',
  'launch.cpp',
  'memory.cpp',
  'streams.cpp',
  soversion: '1',
  # Kernels move elements of every type as words.
  cpp_args: [cuda_args, '-fno-strict-aliasing'],
  include_directories: [public_headers, private_headers],
)
doubles = [double_driver]

libraries = {'cublas': cxx.get_define('CUBLAS_VER_MAJOR', prefix: '#include <cublas_v2.h>', args: cuda_args)}
if has_cudnn
  libraries += {'cudnn': cxx.get_define('CUDNN_MAJOR', prefix: '#include <cudnn.h>', args: cuda_args)}
endif
foreach name, version : libraries
  doubles += shared_library(
    name,
    name + '.cpp',
    soversion: version,
    cpp_args: cuda_args,
    link_with: double_driver,
    override_options: ['optimization=3'],
  )
endforeach
