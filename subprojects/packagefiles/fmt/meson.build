project('fmt', 'cpp', version: '9.1.0')
lib = static_library('fmt', 'src/format.cc', include_directories: 'include', override_options: 'cpp_std=c++17')
dep = declare_dependency(include_directories: 'include', link_with: lib)
