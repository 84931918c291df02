project('eigen', 'cpp', version: '3.4.0')
dep = declare_dependency(include_directories: '.')
