"""Two kinds of chart, as SVG."""

import math
from dataclasses import dataclass
from html import escape

from .confidence import Estimate

WIDTH = 760
# Okabe and Ito's colours, which stay apart for colour-blind readers.
COLOURS = ("#0072b2", "#56b4e9", "#009e73", "#999999", "#d55e00", "#e69f00", "#cc79a7", "#000000")
GRID = "#dddddd"


@dataclass(frozen=True)
class Axis:
    ticks: list[float]
    start: float  # where the first tick is drawn
    end: float
    logarithmic: bool

    @classmethod
    def over(cls, values: list[float], start: float, end: float, logarithmic: bool) -> "Axis":
        low, high = min(values), max(values)
        if not logarithmic:
            power = 10.0 ** math.floor(math.log10(high / 5 if high > 0 else 1))
            step = next(power * digit for digit in (1, 2, 5, 10) if power * digit * 6 >= high)
            count = max(1, math.ceil(high / step))
            return cls([step * index for index in range(count + 1)], start, end, False)
        digits = (1,) if high / low > 2000 else (1, 2, 5)
        ticks = [digit * 10.0 ** power for power in range(-9, 13) for digit in digits]
        first = max(index for index, tick in enumerate(ticks) if tick <= low)
        last = min(index for index, tick in enumerate(ticks) if tick >= high and index > first)
        return cls(ticks[first:last + 1], start, end, True)

    def place(self, value: float) -> float:
        low, at, high = (math.log(point) if self.logarithmic else point
                         for point in (self.ticks[0], value, self.ticks[-1]))
        return self.start + (self.end - self.start) * (at - low) / (high - low)


def text(x: float, y: float, words: str, anchor: str = "start", weight: str = "normal") -> str:
    return (f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}" font-weight="{weight}">'
            f'{escape(words.replace("`", ""))}</text>')


def line(points: list[tuple[float, float]], colour: str, width: int = 1) -> str:
    corners = " ".join(f"{x:.1f},{y:.1f}" for x, y in points)
    return f'<polyline points="{corners}" fill="none" stroke="{colour}" stroke-width="{width}"/>'


def dot(x: float, y: float, colour: str) -> str:
    return f'<circle cx="{x:.1f}" cy="{y:.1f}" r="3.5" fill="{colour}"/>'


def legend(names: list[str]) -> list[str]:
    parts, x = [], 20.0
    for name, colour in zip(names, COLOURS):
        parts += [dot(x, 44, colour), text(x + 9, 48, name)]
        x += 36 + 7 * len(name)
    return parts


def vertical_grid(axis: Axis, top: float, bottom: float, label: str) -> list[str]:
    parts = [text((axis.start + axis.end) / 2, bottom + 38, label, "middle")]
    for tick in axis.ticks:
        x = axis.place(tick)
        parts += [line([(x, top), (x, bottom)], GRID),
                  text(x, bottom + 17, f"{tick:,.10g}", "middle")]
    return parts


def document(title: str, height: float, parts: list[str]) -> str:
    return "\n".join([
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height:.0f}" '
        f'viewBox="0 0 {WIDTH} {height:.0f}" font-family="sans-serif" font-size="12">',
        f"<title>{escape(title)}</title>", '<rect width="100%" height="100%" fill="white"/>',
        text(16, 24, title, weight="bold"), *parts, "</svg>", ""])


def range_chart(title: str, label: str, rows: dict[str, dict[str, Estimate]], names: list[str],
                logarithmic: bool) -> str:
    """In each row, a dot for each name's median on a bar that spans its interval."""
    ends = [end for row in rows.values() for one in row.values() for end in (one.low, one.high)]
    axis = Axis.over(ends, 30 + 6.5 * max(map(len, rows)), WIDTH - 30, logarithmic)
    top, pitch = 64, 7 * len(names) + 14
    bottom = top + pitch * len(rows)
    parts = legend(names) + vertical_grid(axis, top, bottom, label)
    for index, (caption, row) in enumerate(rows.items()):
        edge = top + pitch * index
        parts += [line([(16, edge), (axis.end, edge)], GRID),
                  text(16, edge + pitch / 2 + 4, caption)]
        for name, one in row.items():
            y, colour = edge + 10 + 7 * names.index(name), COLOURS[names.index(name)]
            parts += [line([(axis.place(one.low), y), (axis.place(one.high), y)], colour, 2),
                      dot(axis.place(one.median), y, colour)]
    return document(title, bottom + 52, parts)


def line_chart(title: str, label: str, series: dict[str, list[tuple[float, Estimate]]],
               logarithmic_x: bool) -> str:
    """Lines through the medians, with a bar for each interval, on a logarithmic vertical axis."""
    points = [point for one in series.values() for point in one]
    across = Axis.over([x for x, _ in points], 100, WIDTH - 40, logarithmic_x)
    up = Axis.over([end for _, y in points for end in (y.low, y.high)], 320, 68, True)
    parts = legend(list(series)) + vertical_grid(across, up.end, up.start, label)
    for tick in up.ticks:
        y = up.place(tick)
        parts += [line([(across.start, y), (across.end, y)], GRID),
                  text(across.start - 8, y + 4, f"{tick:,.10g}", "end")]
    for one, colour in zip(series.values(), COLOURS):
        placed = [(across.place(x), up.place(y.median)) for x, y in one]
        parts += [line([(across.place(x), up.place(end)) for end in (y.low, y.high)], colour, 2)
                  for x, y in one]
        parts += [line(placed, colour, 2), *(dot(x, y, colour) for x, y in placed)]
    return document(title, up.start + 52, parts)
