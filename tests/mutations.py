"""Damages text and bytes where parsers are weakest: at numbers, marks, fields and lines."""

import re
import struct

_TOKEN = re.compile(rb"[0-9]+|[A-Za-z_]+|.", re.DOTALL)
NUMBERS = [
    *(
        str(n).encode()
        for n in (0, 1, -1, 255, 65536, 2**28, 2**31 - 1, 2**31, 2**32, 2**63, 2**64)
    ),
    *(b"9" * 19, b"9" * 400, b"9" * 5000, b"1e999", b"-1e999", b"1e-999", b"nan", b"inf", b"NA"),
    *(b"0.5", b"1,5", b"007", b"+3", b"0x1F", b"", "٣".encode(), "²".encode()),
]
MARKS = [
    *(bytes([byte]) for byte in b"\t\n\r \0\x0b\x1c\x1b\x7f\xff\x80\"'\\,;:.*=@>+-#%()[]{}/?$~"),
    *(text.encode() for text in ("\r\n", "\n\n", '""', "%ff", "é", "\xa0", "\u2028", "\ufeff")),
]
WORDS = [b"", b"x" * 300, b"a", b"sample", b"kmer", b"start", b"feature", b"value", b"name"]
_EDGES = [0, 1, 3, 35, 127, 255, 256, 0xFFFF, 2**28, 2**31 - 1, 2**31, 2**32 - 2, 2**32 - 1]


def mutated_text(text, random, words=WORDS):
    for _ in range(random.choice([1, 1, 2, 4])):
        if random.random() < 0.3:
            separator = random.choice([b"\n", b"\n", b"\t", b","])
            text = separator.join(_rearranged(text.split(separator), random))
        else:
            text = b"".join(_with_other_token(_TOKEN.findall(text) or [b""], random, words))
    return text


def _with_other_token(tokens, random, words):
    at = random.randrange(len(tokens))
    fitting = NUMBERS if tokens[at].isdigit() else words if tokens[at].isalpha() else MARKS
    match random.randrange(6):
        case 0:
            return _rearranged(tokens, random)
        case 1:
            tokens.insert(at, random.choice(MARKS))
        case 2:  # everywhere, as a whole column or a separator goes wrong
            new = random.choice(fitting)
            return [new if token == tokens[at] else token for token in tokens]
        case _:
            tokens[at] = random.choice(fitting)
    return tokens


def _rearranged(items, random):
    start, stop = sorted(random.randrange(len(items) + 1) for _ in range(2))
    return random.choice(
        [
            items[:start] + items[start + 1 :],
            items[:start] + items[stop:],
            items[:stop],
            items[start:],
            items[:stop] + items[start:],
            items[:start] + items[start : start + 1] * 70 + items[start:],
            items[:start] + items[start:stop][::-1] + items[stop:],
        ]
    )


def mutated_bytes(data, random, first=0):
    """The bytes before `first` stay as they are."""
    data = bytearray(data)
    for _ in range(random.choice([1, 1, 2, 4])):
        at, width = random.randint(first, len(data)), random.choice([1, 2, 4])
        match random.randrange(8):
            case 0:
                del data[at : at + random.choice([width, len(data)])]
            case 1 | 2:
                data[at : at + 1] = random.choice([b"A", b"B", b"Z", b"H", b"f", b"I", b"c", b"\t"])
            case 3 | 4:
                data[at : at + 1] = bytes([(sum(data[at : at + 1]) + random.choice([-1, 1])) % 256])
            case _:
                data[at : at + width] = struct.pack("<I", random.choice(_EDGES))[:width]
    return bytes(data)
