"""Protobuf by hand, so that the tests share no field number with the product."""

from collections import defaultdict

import grpc


def _varint(number):
    return bytes([number]) if number < 128 else bytes([number % 128 + 128]) + _varint(number >> 7)


def encode(*fields):
    """From pairs of a field number and an integer, a text or bytes."""
    parts = []
    for number, value in fields:
        if isinstance(value, int):
            parts += [_varint(number << 3), _varint(value)]
        else:
            content = value.encode() if isinstance(value, str) else value
            parts += [_varint(number << 3 | 2), _varint(len(content)), content]
    return b"".join(parts)


def decode(message):
    """The values of each field number."""
    fields, position = defaultdict(list), 0

    def varint():
        nonlocal position
        byte, position = message[position], position + 1
        return byte if byte < 128 else byte - 128 + (varint() << 7)

    while position < len(message):
        key, value = varint(), varint()
        if key & 7 == 2:
            value, position = message[position : position + value], position + value
        fields[key >> 3].append(value)
    return fields


def channel(socket):
    return grpc.insecure_channel(f"unix:{socket}", [("grpc.use_local_subchannel_pool", 1)])


def call(socket, method, *fields):
    with channel(socket) as connection:
        return decode(connection.unary_unary(method)(encode(*fields), timeout=20))


def refusal(function, *args):
    """The message of the gRPC error that the call must raise."""
    try:
        answer = function(*args)
    except grpc.RpcError as error:
        return error.details()
    raise AssertionError(f"not refused: {answer}")
