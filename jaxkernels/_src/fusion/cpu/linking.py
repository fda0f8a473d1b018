"""Turns an ELF object that refers to nothing outside itself into code that runs at any address."""

import struct
from typing import Any, NamedTuple

_SYMBOLS, _RELOCATIONS, _LOADED = 2, 4, 2  # SHT_SYMTAB, SHT_RELA and SHF_ALLOC.
_X86_RELATIVE = (2, 4)  # R_X86_64_PC32 and PLT32.
_ARM_PAGE, _ARM_CALLS = 275, (282, 283)  # R_AARCH64_ADR_PREL_PG_HI21; JUMP26 and CALL26.
# The LO12 ones, with their scales.
_ARM_LOW_BITS = {277: 0, 278: 0, 284: 1, 285: 2, 286: 3, 299: 4}


class Image(NamedTuple):
    """It must be loaded at the start of a page."""

    code: bytes
    entry: int


class _Section(NamedTuple):
    name: int
    kind: int
    flags: int
    address: int
    offset: int
    size: int
    link: int
    info: int
    alignment: int
    entry_size: int


def _patched(word: int, kind: int, target: int, place: int) -> int:
    if kind in _X86_RELATIVE:
        return (target - place) % 2**32
    if kind == _ARM_PAGE:
        pages = ((target >> 12) - (place >> 12)) % 2**21
        return word | (pages & 3) << 29 | (pages >> 2) << 5
    if kind in _ARM_CALLS:
        return word | ((target - place) >> 2) % 2**26
    if kind in _ARM_LOW_BITS:
        return word | (target % 4096) >> _ARM_LOW_BITS[kind] << 10
    raise ValueError(f"generated code has a relocation of the unknown kind {kind}")


def link(elf: bytes, entry: str) -> Image:
    (table,), (count,) = struct.unpack_from("<Q", elf, 40), struct.unpack_from("<H", elf, 60)
    headers = struct.iter_unpack("<IIQQQQIIQQ", elf[table : table + 64 * count])
    sections = [_Section(*header) for header in headers]

    def contents(section: _Section) -> bytes:
        return elf[section.offset : section.offset + section.size]

    code, starts = bytearray(), {}
    for number, section in enumerate(sections):
        if section.flags & _LOADED:
            code += bytes(-len(code) % max(section.alignment, 1))
            starts[number] = len(code)
            code += contents(section)

    symbols = next(section for section in sections if section.kind == _SYMBOLS)
    strings = contents(sections[symbols.link])
    names, addresses = [], list[Any]()
    for name, _, _, home, value, _ in struct.iter_unpack("<IBBHQQ", contents(symbols)):
        names.append(strings[name : strings.index(0, name)].decode())
        addresses.append(starts[home] + value if home in starts else None)

    for section in sections:
        if section.kind == _RELOCATIONS and section.info in starts:
            for offset, kind, symbol, addend in struct.iter_unpack("<QIIq", contents(section)):
                if addresses[symbol] is None:
                    raise ValueError(f"generated code calls {names[symbol]}")
                place = starts[section.info] + offset
                (word,) = struct.unpack_from("<I", code, place)
                word = _patched(word, kind, addresses[symbol] + addend, place)
                struct.pack_into("<I", code, place, word)
    return Image(bytes(code), addresses[names.index(entry)])
