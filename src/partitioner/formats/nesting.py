"""The limit on nesting, checked before a parser that recurses sees the text."""

import numpy as np

from partitioner.errors import InputError

MOST_NESTING = 32

_CHUNK = 2**20
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'"[]{}'))
_STEPS = np.zeros(256, np.int8)
_STEPS[list(b"[{")], _STEPS[list(b"]}")] = 1, -1


def too_deep() -> InputError:
    return InputError(f"the nesting is deeper than the limit of {MOST_NESTING} levels")


def check_brackets(text: str) -> None:
    """Refuse brackets that nest too deeply outside JSON strings."""
    unescaped = text.encode().replace(b"\\\\", b"").replace(b'\\"', b"")
    marks = np.frombuffer(unescaped.translate(None, _NOT_STRUCTURE), np.uint8)
    depth, in_string = 0, False
    for start in range(0, len(marks), _CHUNK):
        chunk = marks[start : start + _CHUNK]
        quoted = np.logical_xor.accumulate(chunk == ord('"')) ^ in_string
        depths = depth + np.cumsum(_STEPS[chunk] * ~quoted, dtype=np.int64)
        if depths.max() > MOST_NESTING:
            raise too_deep()
        depth, in_string = int(depths[-1]), bool(quoted[-1])
