"""Compares the results of two builds that ran in turns. Needs only Python's own library."""

import statistics
from dataclasses import dataclass, field
from typing import Optional

import report

# The results of each turn, under "other" and "this".
Turns = dict[str, list[list[report.Result]]]

TOLERANCE = 0.05

# A figure whose row or column starts with one of these is a baseline, in which UniviStor has no part.
BASELINES = ("stock", "memcpy", "plain ", "Plain ", "without the guard", "dd", "MPI ping-pong")

# Higher is better for rates and for these columns, and lower for all else.
GAINS = ("speed-up", "OSTs used")


@dataclass
class Figure:
    row: str
    column: str
    unit: str
    other: list[float] = field(default_factory=list)  # The median of each turn.
    this: list[float] = field(default_factory=list)

    def ratio(self) -> Optional[float]:
        """Above 1 if this build is better. None where a quotient means nothing."""
        if not self.other or not self.this:
            return None
        top, bottom = self.in_order_of_merit()
        return 1 if top == bottom else top / bottom if min(top, bottom) > 0 else None

    def in_order_of_merit(self) -> tuple[float, float]:
        """The two medians, so that the first is the greater if this build is better."""
        other, this = statistics.median(self.other), statistics.median(self.this)
        return (this, other) if self.higher_is_better() else (other, this)

    def higher_is_better(self) -> bool:
        return self.unit.endswith("/s") or self.column in GAINS

    def is_loss(self) -> bool:
        if not self.other or not self.this:
            return not self.this
        top, bottom = self.in_order_of_merit()
        return bottom - top > TOLERANCE * abs(statistics.median(self.other))

    def verdict(self) -> str:
        if not self.other or not self.this:
            return "new" if self.this else "**missing**"
        overlap = min(self.this) <= max(self.other) and min(self.other) <= max(self.this)
        return "" if not self.is_loss() else "**loss**, within the spread" if overlap else "**loss**"


def figures(turns: Turns) -> list[Figure]:
    """All but the baselines."""
    found: dict[tuple[str, str, str], Figure] = {}
    for side in turns:
        for result in (result for results in turns[side] for result in results):
            key = result["row"], result["column"], result["unit"]
            if not (result["row"].startswith(BASELINES) or result["column"].startswith(BASELINES)):
                figure = found.setdefault(key, Figure(*key))
                (figure.other if side == "other" else figure.this).append(result["median"])
    return list(found.values())


def median_and_spread(values: list[float]) -> list[str]:
    if not values:
        return ["", ""]
    middle = statistics.median(values)
    return [report.number(middle), f"{(max(values) - min(values)) / abs(middle):.0%}" if middle else ""]


def table(all_figures: list[Figure]) -> str:
    def cells(figure: Figure) -> list[str]:
        ratio = figure.ratio()
        return [
            f"{figure.row}: {figure.column}",
            f"{figure.unit or 'count'}, {'higher' if figure.higher_is_better() else 'lower'}",
            *median_and_spread(figure.other),
            *median_and_spread(figure.this),
            "" if ratio is None else f"{ratio:.2f}x",
            figure.verdict(),
        ]

    header = ["Figure", "Better", "Other", "Spread", "This", "Spread", "Ratio", ""]
    return report.markdown(header, [cells(figure) for figure in all_figures], 2)
