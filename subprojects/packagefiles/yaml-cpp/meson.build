project('yaml-cpp', 'cpp', version: '0.7.0')
sources = run_command('find', 'src', '-maxdepth', '1', '-name', '*.cpp', check: true).stdout().split()
# This release forgets a header that newer standard libraries no longer include for it.
lib = static_library('yaml-cpp', sources, cpp_args: ['-include', 'cstdint'], include_directories: 'include')
dep = declare_dependency(include_directories: 'include', link_with: lib)
