"""A short report made of sentences and tables, and its plain-text form."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

MOST_ROWS = 24
_LONGEST_NAME = 32


@dataclass(frozen=True)
class Grid:
    """A table of text. `align` has a "<" or ">" for each column."""

    header: Sequence[str]
    align: str
    rows: Sequence[Sequence[str]]
    most_rows: int = MOST_ROWS

    def visible_rows(self) -> list[Sequence[str] | str]:
        """The rows; in a long table, a remark stands for those in the middle."""
        if len(self.rows) <= self.most_rows:
            return list(self.rows)
        head, tail = self.most_rows * 2 // 3, self.most_rows // 4
        hidden = len(self.rows) - head - tail
        return [*self.rows[:head], f"… {hidden:,} more rows …", *self.rows[-tail:]]

    def as_text(self) -> str:
        rows = [
            row if isinstance(row, str) else [printable(cell) for cell in row]
            for row in [self.header, *self.visible_rows()]
        ]
        full = [row for row in rows if not isinstance(row, str)]
        widths = [max(map(_width, column)) for column in zip(*full, strict=True)]

        def line(row: Sequence[str]) -> str:
            if isinstance(row, str):
                return row
            cells = zip(row, widths, self.align, strict=True)
            return "  ".join(
                f"{cell:{side}{width - _width(cell) + len(cell)}}" for cell, width, side in cells
            )

        return "\n".join(f"  {line(row)}".rstrip() for row in rows)


@dataclass(frozen=True)
class Summary:
    """A title, then paragraphs (lists of lines) and tables."""

    title: str
    parts: Sequence[list[str] | Grid]

    def as_text(self) -> str:
        blocks = [
            part.as_text() if isinstance(part, Grid) else "\n".join(map(printable, part))
            for part in self.parts
            if part
        ]
        return printable(self.title) + "\n" + "\n\n".join(blocks)


def printable(text: str) -> str:
    """Text with control characters spelt out, so that a name cannot drive a terminal."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def shorten(name: str, most: int = _LONGEST_NAME) -> str:
    """A name cut at its start, as exported names differ most at the end."""
    return name if len(name) <= most else "…" + name[1 - most :]


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _width(text: str) -> int:
    return len(text) + sum(unicodedata.east_asian_width(c) in "WF" for c in text)
