#!/usr/bin/env python3
"""Draws the README's picture from `biu demo`, as tmux shows it.

docs/picture.py target/release/biu > docs/demo.svg
"""

import html
import re
import subprocess
import sys
import tempfile
import time
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

COLUMNS, ROWS = 92, 60
# The picture shows three moments, each with a caption. A moment is the lines from one that has
# the first text to one that has the second, on the first screen that has both.
MOMENTS = (
    ("It works unasked", "Now tidy up", "I deleted"),
    ("You review", "duration.sh", "y keep"),
    ("Anything can be taken back", "› /undo", "brought back"),
)
CAPTION_LOOK = "\x1b[0;1;33;48;5;237m"
CELL_WIDTH, CELL_HEIGHT, MARGIN = 8.4, 18, 14
GROUND, TEXT = "#16181d", "#d7dae0"
PALETTE = ("#16181d", "#f07178", "#98c379", "#e5c07b", "#61afef", "#c792ea", "#56c2d6", TEXT)
SWITCHES = {1: "bold", 2: "dim", 3: "italic"}


@dataclass(frozen=True)
class Pen:
    colour: str = TEXT
    ground: str | None = None
    switches: frozenset[str] = frozenset()

    def after(self, codes: Iterator[int]) -> "Pen":
        pen = self
        for code in codes:
            if code in SWITCHES:
                pen = replace(pen, switches=pen.switches | {SWITCHES[code]})
            elif code in (38, 48):
                _, index = next(codes), next(codes)
                shade = indexed(index)
                pen = replace(pen, colour=shade) if code == 38 else replace(pen, ground=shade)
            elif 30 <= code <= 39:
                pen = replace(pen, colour=(*PALETTE, TEXT, TEXT)[code - 30])
            elif code in (0, 49):
                pen = replace(pen, ground=None) if code else Pen()
        return pen


def indexed(index: int) -> str:
    if index < 16:
        return PALETTE[index % 8]
    if index >= 232:
        return "#" + f"{8 + (index - 232) * 10:02x}" * 3
    levels = ((index - 16) // step % 6 for step in (36, 6, 1))
    return "#" + "".join(f"{55 + 40 * level if level else 0:02x}" for level in levels)


def shapes(screen: str) -> Iterator[str]:
    """Each character is placed on its own, so that no font can move it off its cell."""
    pen = Pen()
    for row, line in enumerate(screen.splitlines()):
        column, y = 0, MARGIN + row * CELL_HEIGHT
        for codes, text in re.findall(r"\x1b\[([\d;]*)m|([^\x1b]+)", line):
            if not text:
                pen = pen.after(int(code or 0) for code in codes.split(";"))
                continue
            places = []
            for character in text:
                places.append(f"{MARGIN + column * CELL_WIDTH:.0f}")
                column += 2 if unicodedata.east_asian_width(character) == "W" else 1
            if pen.ground:
                width = MARGIN + column * CELL_WIDTH - float(places[0])
                size = f'width="{width:.1f}" height="{CELL_HEIGHT}"'
                yield f'<rect x="{places[0]}" y="{y}" {size} fill="{pen.ground}"/>'
            look = f'fill="{pen.colour}" class="{" ".join(sorted(pen.switches))}"'
            yield f'<text x="{" ".join(places)}" y="{y + 14}" {look}>{html.escape(text)}</text>'


def picture(screen: str, columns: int) -> str:
    width = columns * CELL_WIDTH + 2 * MARGIN
    height = len(screen.splitlines()) * CELL_HEIGHT + 2 * MARGIN
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{width:.0f}" height="{height}"',
            'xml:space="preserve" font-family="DejaVu Sans Mono,Menlo,monospace" font-size="14">',
            "<style>text{white-space:pre}.bold{font-weight:bold}",
            ".dim{opacity:.6}.italic{font-style:italic}</style>",
            f'<rect width="100%" height="100%" rx="8" fill="{GROUND}"/>',
            *shapes(screen),
            "</svg>",
        ]
    )


def excerpt(screen: str, first: str, last: str) -> list[str]:
    """Returns those lines, or none if the screen lacks them. Blank lines are left out."""
    lines: list[str] = []
    for line in screen.splitlines():
        plain = re.sub(r"\x1b\[[\d;]*m", "", line)
        if plain.strip(" │") and (lines or first in plain):
            lines.append(line)
        if lines and last in plain:
            return lines
    return []


def capture(biu: Path) -> str:
    with tempfile.TemporaryDirectory() as folder:
        tmux = ["tmux", "-u", "-f", "/dev/null", "-S", f"{folder}/socket"]
        size = ["-x", str(COLUMNS), "-y", str(ROWS)]
        demo = ["env", "-u", "NO_COLOR", f"HOME={folder}", str(biu), "demo"]
        subprocess.run([*tmux, "new-session", "-d", *size, *demo], check=True)
        parts = []
        for caption, first, last in MOMENTS:
            lines: list[str] = []
            # This fails if the demo ends before the moment has come.
            while not lines:
                time.sleep(0.02)
                screen = subprocess.check_output(
                    [*tmux, "capture-pane", "-p", "-e"], encoding="utf-8"
                )
                lines = excerpt(screen, first, last)
            parts.append(f"{CAPTION_LOOK} {caption:<{COLUMNS - 1}}\x1b[0m\n" + "\n".join(lines))
        subprocess.run([*tmux, "send-keys", "q"], check=True)
        return "\x1b[0m\n\n".join(parts)


if __name__ == "__main__":
    print(picture(capture(Path(sys.argv[1]).resolve()), COLUMNS))
