"""Usage: spills_test.py OBJDUMP LIBRARY...

The loops of the x86 micro-kernel store nothing. One sum that the compiler keeps on the stack slows
every product by a quarter, and changes no result.
"""

import re
import subprocess
import sys
from collections.abc import Iterator

FUNCTION = re.compile(r"^\w+ <(.*::multiply_(?:tiles|plain)<.*?>).*>:\n((?:.+\n)+)", re.MULTILINE)
INSTRUCTION = re.compile(r"^ *(\w+):\t(.*)", re.MULTILINE)
JUMP = re.compile(r"j\w+ +(\w+) ")
SPILL = re.compile(r"%[yz]mm\d+,\S*\(%r[sb]p\)")


def innermost_loops(code: str) -> Iterator[str]:
    block: dict[int, str] = {}
    for address, text in INSTRUCTION.findall(code):
        block[int(address, 16)] = text
        if jump := JUMP.match(text):
            if (start := int(jump[1], 16)) in block:
                yield "\n".join(each for at, each in block.items() if at >= start)
            block = {}


listing = subprocess.check_output(
    [sys.argv[1], "--disassemble", "--demangle", "--no-show-raw-insn", *sys.argv[2:]], text=True
)
loops = [
    (name, loop)
    for name, code in FUNCTION.findall(listing)
    for loop in innermost_loops(code)
    if "vfmadd" in loop
]
assert len(loops) > 50, len(loops)
spilling = sorted({name for name, loop in loops if SPILL.search(loop)})
assert not spilling, spilling
