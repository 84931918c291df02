project('zlib', 'c', version: '1.2.13')
# Tenon only decompresses.
sources = ['adler32.c', 'crc32.c', 'inffast.c', 'inflate.c', 'inftrees.c', 'zutil.c']
dep = declare_dependency(include_directories: '.', link_with: static_library('z', sources))
