project('xtl', 'cpp', version: '0.7.2')
dep = declare_dependency(include_directories: 'include')
