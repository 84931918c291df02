project('protozero', 'cpp', version: '1.7.1')
dep = declare_dependency(include_directories: 'include')
