"""Thrift's compact protocol, in which Parquet describes itself. A struct is a dict by field number.

Reading and writing again gives the same bytes, so fields that are not known here pass through.
"""

from typing import Any

Struct = dict[int, Any]


class I16(int):
    pass


class I32(int):
    """An integer that is encoded with 32 bits. A plain int has 64."""


class Byte(bytes):
    pass


class Double(bytes):
    pass


class Encoded(bytes):
    """A struct that is already encoded."""


class List(list[Any]):
    def __init__(self, type_code: int, items: Any) -> None:
        super().__init__(items)
        self.type_code = type_code


TRUE, FALSE, BYTE, INT16, INT32, INT64, DOUBLE, BINARY, LIST, STRUCT = *range(1, 10), 12
_INTEGERS = {INT16: I16, INT32: I32, INT64: int}
_TYPE_CODES: dict[type, int] = {cls: code for code, cls in _INTEGERS.items()}
_TYPE_CODES |= {
    Byte: BYTE,
    Double: DOUBLE,
    bytes: BINARY,
    List: LIST,
    dict: STRUCT,
    Encoded: STRUCT,
}


def decode(data: bytes, position: int = 0) -> tuple[Struct, int]:
    """Returns a decoded struct and its end. Bad data raises LookupError or RecursionError."""
    fields, number = {}, 0
    while header := data[position]:
        type_code, number, position = header & 15, number + (header >> 4), position + 1
        if header < 16:
            number, position = _decode_value(INT64, data, position)
        if type_code in (TRUE, FALSE):
            fields[number] = type_code == TRUE
        else:
            fields[number], position = _decode_value(type_code, data, position)
    return fields, position + 1


def _decode_value(type_code: int, data: bytes, position: int) -> tuple[Any, int]:
    if type_code == STRUCT:
        return decode(data, position)
    if type_code in (BYTE, DOUBLE):
        stop = position + (1 if type_code == BYTE else 8)
        return (Byte if type_code == BYTE else Double)(data[position:stop]), stop
    if type_code == LIST:
        items, count = List(data[position] & 15, ()), data[position] >> 4
        count, position = (
            _decode_varint(data, position + 1) if count == 15 else (count, position + 1)
        )
        for _ in range(min(count, len(data))):
            item, position = _decode_value(items.type_code, data, position)
            items.append(item)
        return items, position
    number, position = _decode_varint(data, position)
    if type_code == BINARY:
        return data[position : position + number], position + number
    return _INTEGERS[type_code]((number >> 1) ^ -(number & 1)), position


def _decode_varint(data: bytes, position: int) -> tuple[int, int]:
    number = 0
    for shift, byte in enumerate(data[position : position + 10]):
        number |= (byte & 0x7F) << (7 * shift)
        if byte < 0x80:
            return number, position + shift + 1
    raise IndexError(position)


def encode(fields: Struct) -> Encoded:
    """Encodes a struct."""
    parts, last = [], 0
    for number, value in sorted(fields.items()):
        type_code = (TRUE if value else FALSE) if type(value) is bool else _TYPE_CODES[type(value)]
        if 0 < number - last < 16:
            parts.append(bytes([(number - last) << 4 | type_code]))
        else:
            parts += [bytes([type_code]), _encode_value(number)]
        if type(value) is not bool:
            parts.append(_encode_value(value))
        last = number
    return Encoded(b"".join([*parts, b"\0"]))


def _encode_value(value: Any) -> bytes:
    if isinstance(value, int):
        return varint((value << 1) ^ (value >> 63))
    if isinstance(value, List):
        header = bytes([(min(len(value), 15) << 4) | value.type_code])
        if len(value) >= 15:
            header += varint(len(value))
        return b"".join([header, *map(_encode_value, value)])
    if isinstance(value, dict):
        return encode(value)
    return varint(len(value)) + value if type(value) is bytes else value


def varint(number: int) -> bytes:
    """Encodes a number that is not negative, seven bits to a byte."""
    if number < 0x80:
        return bytes([number])
    return bytes([(number & 0x7F) | 0x80]) + varint(number >> 7)
