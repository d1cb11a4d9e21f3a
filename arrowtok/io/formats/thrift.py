"""Thrift's compact protocol, in which Parquet describes itself. A struct is a dict by field number.

Reading and writing again gives the same bytes, so fields that are not known here pass through.
"""

from typing import Any

Struct = dict[int, Any]


class I16(int):
    pass


class I32(int):
    """A plain int is written with 64 bits."""


class Byte(bytes):
    pass


class Double(bytes):
    pass


class Written(bytes):
    """A struct that is already encoded."""


class List(list[Any]):
    def __init__(self, kind: int, items: Any) -> None:
        super().__init__(items)
        self.kind = kind


TRUE, FALSE, BYTE, INT16, INT32, INT64, DOUBLE, BINARY, LIST, STRUCT = *range(1, 10), 12
_INTEGERS = {INT16: I16, INT32: I32, INT64: int}
_KINDS: dict[type, int] = {kind: code for code, kind in _INTEGERS.items()}
_KINDS |= {Byte: BYTE, Double: DOUBLE, bytes: BINARY, List: LIST, dict: STRUCT, Written: STRUCT}


def read(data: bytes, position: int = 0) -> tuple[Struct, int]:
    """With where it ends. Bad data raises LookupError, or RecursionError."""
    fields, number = {}, 0
    while header := data[position]:
        kind, number, position = header & 15, number + (header >> 4), position + 1
        if header < 16:
            number, position = _value(INT64, data, position)
        if kind in (TRUE, FALSE):
            fields[number] = kind == TRUE
        else:
            fields[number], position = _value(kind, data, position)
    return fields, position + 1


def _value(kind: int, data: bytes, position: int) -> tuple[Any, int]:
    if kind == STRUCT:
        return read(data, position)
    if kind in (BYTE, DOUBLE):
        stop = position + (1 if kind == BYTE else 8)
        return (Byte if kind == BYTE else Double)(data[position:stop]), stop
    if kind == LIST:
        items, count = List(data[position] & 15, ()), data[position] >> 4
        count, position = read_varint(data, position + 1) if count == 15 else (count, position + 1)
        for _ in range(min(count, len(data))):
            item, position = _value(items.kind, data, position)
            items.append(item)
        return items, position
    number, position = read_varint(data, position)
    if kind == BINARY:
        return data[position : position + number], position + number
    return _INTEGERS[kind]((number >> 1) ^ -(number & 1)), position


def read_varint(data: bytes, position: int) -> tuple[int, int]:
    number = 0
    for shift, byte in enumerate(data[position : position + 10]):
        number |= (byte & 0x7F) << (7 * shift)
        if byte < 0x80:
            return number, position + shift + 1
    raise IndexError(position)


def written(fields: Struct) -> Written:
    parts, last = [], 0
    for number, value in sorted(fields.items()):
        kind = (TRUE if value else FALSE) if type(value) is bool else _KINDS[type(value)]
        is_near = 0 < number - last < 16
        parts.append(bytes([((number - last) << 4) * is_near | kind]))
        parts += [] if is_near else [_encoded(number)]
        parts += [] if type(value) is bool else [_encoded(value)]
        last = number
    return Written(b"".join([*parts, b"\0"]))


def _encoded(value: Any) -> bytes:
    if isinstance(value, int):
        return varint((value << 1) ^ (value >> 63))
    if isinstance(value, List):
        header = bytes([(min(len(value), 15) << 4) | value.kind])
        return b"".join([header, varint(len(value)) * (len(value) >= 15), *map(_encoded, value)])
    if isinstance(value, dict):
        return written(value)
    return varint(len(value)) + value if type(value) is bytes else value


def varint(number: int) -> bytes:
    if number < 0x80:
        return bytes([number])
    return bytes([(number & 0x7F) | 0x80]) + varint(number >> 7)
