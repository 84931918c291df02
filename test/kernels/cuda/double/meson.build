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
    '-DTENON_DOUBLE_DRIVER="@0@"'.format(double_driver.full_path()),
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
    name == 'cublas' ? 'numerics/cublas_solvers.cpp' : [],
    soversion: version,
    cpp_args: cuda_args,
    include_directories: public_headers,
    link_with: double_driver,
    override_options: ['optimization=3'],
  )
endforeach

# Each has its header, the macro for its version, its source and its dependencies.
optional_libraries = {
  'cufft': ['cufft.h', 'CUFFT_VER_MAJOR', 'numerics/cufft.cpp', []],
  'cusolver': ['cusolverDn.h', 'CUSOLVER_VER_MAJOR', 'numerics/cusolver.cpp', []],
}
has_nccl_double = mpi.found() and cxx.has_header('nccl.h', args: cuda_args)
if has_nccl_double
  optional_libraries += {'nccl': ['nccl.h', 'NCCL_MAJOR', 'nccl.cpp', mpi]}
endif
foreach name, library : optional_libraries
  if cxx.has_header(library[0], args: cuda_args)
    doubles += shared_library(
      name,
      library[2],
      soversion: cxx.get_define(library[1], prefix: '#include <@0@>'.format(library[0]), args: cuda_args),
      cpp_args: [cuda_args, without_mpi_cxx],
      link_with: double_driver,
      dependencies: library[3],
    )
  endif
endforeach
