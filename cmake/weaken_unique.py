"""Makes the "unique" dynamic symbols of 64-bit little-endian ELF libraries merely weak.

The loader merges unique symbols across a whole process, even between libraries that were opened
privately. Two copies of libstdc++ would then share half of their locale state, and break each
other's streams. Neither patchelf nor objcopy changes the binding of a dynamic symbol.
"""

from __future__ import annotations

import mmap
import struct
import sys

_DYNSYM = 11
_WEAK = 2
_UNIQUE = 10


def weaken(path: str) -> None:
    with open(path, "r+b") as file, mmap.mmap(file.fileno(), 0) as image:
        if image[:6] != b"\x7fELF\x02\x01":
            sys.exit(f"{path} is not a 64-bit little-endian ELF file")
        first, header_size, count = struct.unpack_from("<40xQ10xHH", image)
        for header in range(first, first + count * header_size, header_size):
            kind, start, size, symbol_size = struct.unpack_from("<4xI16xQQ16xQ", image, header)
            if kind != _DYNSYM:
                continue
            # A symbol's fifth byte holds its binding, above its type.
            for info in range(start + 4, start + size, symbol_size):
                if image[info] >> 4 == _UNIQUE:
                    image[info] = _WEAK << 4 | image[info] & 0xF


if __name__ == "__main__":
    for library in sys.argv[1:]:
        weaken(library)
