# Shows a header to Doxygen. The comment that follows `#pragma once` is about the whole file.
/^#pragma once$/{
  N
  s|.*\n$|\n/// \\file|
}
# The same for the C header, whose comments are plain. One without a sentence is only a heading.
1s|^/\* |/** \\file\n * |
/NOLINT|^\/\* [^.]*\*\/$/!s|^( *)/\* |\1/** |
# A number that ends a sentence would start a list, if it happens to start a line.
s|^( */// )([0-9]{2,}\.)|\1\&zwj;\2|
# A page of the manual becomes a link.
s|`docs/([^`]+)\.md`|[docs/\1.md](../docs/\1.html)|g
# Doxygen takes these for functions. The lines stay, so that their numbers are right.
/^extern template/{
  :more
  /;$/!{N;b more}
  s|[^\n]||g
}
