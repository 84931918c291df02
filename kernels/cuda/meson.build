# nvcc makes only an image of the kernels, which the driver loads. The host's side is plain C++, and
# nothing of NVIDIA's is linked.
nvcc = find_program('nvcc', '/usr/local/cuda/bin/nvcc', required: get_option('cuda'))
has_cuda = false
if nvcc.found()
  toolkit = import('fs').parent(import('fs').parent(nvcc.full_path()))
  bin2c = find_program(toolkit / 'bin/bin2c', required: get_option('cuda'))
  # Debian's toolkit has its headers in the compiler's own path, which must not be named again.
  cuda_args = toolkit == '/usr' ? [] : ['-isystem', toolkit / 'include']
  has_cuda = bin2c.found() and cxx.has_header_symbol(
    'cublas_v2.h',
    'cublasGemmEx_64',
    args: cuda_args,
    required: get_option('cuda'),
  ) and cxx.has_header('nvrtc.h', args: cuda_args, required: get_option('cuda'))
endif

if not has_cuda
  cuda_sources = files('absent.cpp')
  cuda_args = []
else
  cuda_sources = files(
    'attention/forward.cpp',
    'attention/gradient.cpp',
    'attention/steps.cpp',
    'attention/tiling.cpp',
    'convolution.cpp',
    'engines.cpp',
    'generated/compiler.cpp',
    'generated/disk_cache.cpp',
    'generated/launch.cpp',
    'generated/map.cpp',
    'generated/small_constant.cpp',
    'gpu.cpp',
    'loops/mapping.cpp',
    'loops/prepare.cpp',
    'loops/printer.cpp',
    'loops/schedule.cpp',
    'movement.cpp',
    'narrow_product.cpp',
    'nvidia/library.cpp',
    'product.cpp',
    'products/epilogue.cpp',
    'products/fused_product.cpp',
    'products/rearranged.cpp',
    'reduce.cpp',
    'resources.cpp',
    'scan.cpp',
    'stream.cpp',
    'unfolded.cpp',
    'windows/depthwise.cpp',
    'windows/pooling.cpp',
  )
  # These are compiled at run time, with the kernels that are printed then.
  cuda_sources += custom_target(
    input: files(
      'headers/attention.cuh',
      'headers/attention_gradient.cuh',
      'headers/attention_scores.cuh',
      'headers/attention_steps.cuh',
      'headers/attention_tiles.cuh',
      'headers/depthwise.cuh',
      'headers/fault.cuh',
      'headers/gpu.cuh',
      'headers/loops.cuh',
      'headers/map.cuh',
      'headers/matrices.cuh',
      'headers/memory.cuh',
      'headers/narrow_product.cuh',
      'headers/pooling.cuh',
      'headers/regions.cuh',
      'headers/row_scatter.cuh',
      'headers/scalars.cuh',
      'headers/sorting.cuh',
      'headers/spectra.cuh',
      'headers/suppression.cuh',
      'headers/tensor_cores.cuh',
      'headers/windows.cuh',
    ),
    output: 'cuda_headers.inc',
    capture: true,
    command: [find_program('python3'), files('../../tools/embed_headers.py'), 'cuda/headers', '@INPUT@'],
  )
  has_cudnn = cxx.has_header('cudnn.h', args: cuda_args)
  if has_cudnn
    cuda_sources += files('cudnn.cpp', 'products/cudnn_graph.cpp')
    cuda_args += '-DTENON_HAS_CUDNN'
  endif

  nvcc_args = [
    ['-std=c++20', '--expt-relaxed-constexpr'],
    ['-I', meson.project_source_root() / 'include', '-I', meson.project_source_root() / 'kernels'],
    # Otherwise a call to a host function is a warning, and the kernel compiles to nothing.
    '-Werror=all-warnings',
  ]
  cuda_targets = []
  foreach code : get_option('gpu_architectures')
    cuda_targets += '-gencode=arch=compute_@0@,code=@1@'.format(code.split('_')[1], code)
  endforeach
  kernel_source = files('device/kernels.cu')
  # Meson's own CUDA support tracks no headers.
  cuda_image = custom_target(
    input: kernel_source,
    output: 'kernels.fatbin',
    depfile: 'kernels.d',
    command: [
      [nvcc, nvcc_args, cuda_targets],
      ['-fatbin', '-MD', '-MF', '@DEPFILE@', '@INPUT@', '-o', '@OUTPUT@'],
    ],
  )
  cuda_sources += custom_target(
    input: cuda_image,
    output: 'image.cpp',
    capture: true,
    command: [bin2c, '--name', 'tenon_cuda_image', '--type', 'longlong', '@INPUT@'],
  )
endif

kernel_objects += static_library(
  'tenon_cuda',
  cuda_sources,
  cpp_args: cuda_args,
  override_options: as_one_unit,
  include_directories: [public_headers, private_headers],
).extract_all_objects(recursive: false)

if has_cuda
  operator_sources = files(
    'operators/step_list.cpp',
    'selection/regions.cpp',
    'selection/row_scatter.cpp',
    'selection/sorting.cpp',
    'selection/suppression.cpp',
  )
  # Without one of these headers, the operators that need its library say so.
  foreach header, sources : {
    'cufft.h': files('numerics/fourier.cpp'),
    'cusolverDn.h': files('numerics/batch.cpp', 'numerics/decompositions.cpp', 'numerics/systems.cpp'),
    'nccl.h': files('collectives/all_reduce.cpp'),
  }
    if cxx.has_header(header, args: cuda_args)
      operator_sources += sources
    endif
  endforeach
  kernel_objects += static_library(
    'tenon_cuda_operators',
    operator_sources,
    cpp_args: cuda_args,
    # They only prepare launches.
    override_options: as_one_unit + (get_option('optimization') in ['2', '3'] ? ['optimization=s'] : []),
    include_directories: [public_headers, private_headers],
  ).extract_all_objects(recursive: false)
endif
