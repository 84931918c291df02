# Shows a header to Doxygen. The comment that follows `#pragma once` is about the whole file.
/^#pragma once$/{
  N
  s|.*\n$|\n/// \\file|
}
# The same for the C header, whose comments are plain. One without a sentence is only a heading.
1s|^/\* |/** \\file\n * |
/NOLINT|^\/\* [^.]*\*\/$/!s|^( *)/\* |\1/** |
# A page of the manual becomes a link.
s|`docs/([^`]+)\.md`|[docs/\1.md](../docs/\1.html)|g
# Doxygen takes these for functions. The lines stay, so that their numbers are right.
/^extern template/{
  :more
  /;$/!{N;b more}
  s|[^\n]||g
}
