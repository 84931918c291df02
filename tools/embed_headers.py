"""Prints files as two C++ arrays, of their names and of their texts.

usage: embed_headers.py FOLDER_IN_NAMES FILE...
"""

import sys
from pathlib import Path

folder, files = sys.argv[1], [Path(each) for each in sys.argv[2:]]
print("constexpr const char* header_names[] = {")
for file in files:
    print(f'"{folder}/{file.name}",')
print("};\nconstexpr const char* header_texts[] = {")
for file in files:
    print(f'R"embedded({file.read_text()})embedded",')
print("};")
