examples = {}
foreach name : ['quickstart', 'passes', 'check_operators', 'fit_sky_model', 'invert_waveform', 'pendulum']
  examples += {name: executable(name, name + '.cpp', dependencies: tenon_dep)}
endforeach
own_program = executable('own_program', 'own_program.cpp', dependencies: tenon_cli)

small_link_args = cxx.get_supported_link_arguments('-Wl,-z,pack-relative-relocs')
run_plan = executable('run_plan', 'run_plan.cpp', link_args: small_link_args, dependencies: tenon_dep)

sndfile = dependency('sndfile', required: false)
if sndfile.found()
  stream_wav = executable(
    'stream_wav',
    'stream_wav.cpp',
    link_args: small_link_args,
    dependencies: [tenon_dep, sndfile],
  )
endif

zlib = dependency('zlib', required: false)
if zlib.found()
  name = 'train_fashion_mnist'
  examples += {name: executable(name, name + '.cpp', dependencies: [tenon_dep, tenon_mpi, zlib])}
endif

if has_cuda
  # Only a program with `.cu` files of its own needs the CUDA runtime.
  cudart = cxx.find_library('cudart_static', dirs: toolkit / 'lib64')
  cuda_kernel_object = custom_target(
    input: 'cuda_kernel.cu',
    output: 'cuda_kernel.o',
    depfile: 'cuda_kernel.d',
    command: [nvcc, nvcc_args, '-Xcompiler=-fPIC', '-MD', '-MF', '@DEPFILE@', '-c', '@INPUT@', '-o', '@OUTPUT@'],
  )
  examples += {
    'cuda_kernel': executable(
      'cuda_kernel',
      cuda_kernel_object,
      dependencies: [tenon_dep, cudart, cxx.find_library('rt')],
      link_language: 'cpp',
    ),
  }
endif
