"""Turns the results of benchmarks/run into Markdown tables and SVG plots. Needs only Python's own library."""

import json
import math
import os
import re
from collections.abc import Iterable
from html import escape
from pathlib import Path
from typing import Any, Optional

# These are as in results.json.
Result = dict[str, Any]
Groups = dict[str, dict[str, Any]]

BEGIN = "<!-- From here to the end, benchmarks/run writes this page. -->\n"

VPIC = "VPIC-IO on HDF5, time blocked"
STOCK = "stock ROMIO, page cache"

# A row of the "patterns" or "vpic" group, and the baseline's column and name.
COMPARISONS = [
    ("1 MiB pieces", "memcpy", "`memcpy` on the same ranks"),
    ("1 MiB pieces", "stock", STOCK),
    ("4 KiB pieces", "stock", STOCK),
    ("47,008-byte pieces, interleaved", "stock", STOCK),
    ("The same, collective", "stock", STOCK),
    ("3-D subarray, 512-byte rows, collective", "stock", STOCK),
    (VPIC, "stock", STOCK),
    (VPIC, "stock with sync", "stock ROMIO with a sync at each step"),
    ("1 MiB pieces, until durable", "stock", "stock ROMIO with a sync"),
]

# The groups that are drawn, and the unit of the figures in the drawing.
PLOTTED = {"checkpoints": "s", "coupled": "s", "patterns": "GiB/s", "unkind": "GiB/s", "ior": "GiB/s"}

# Okabe and Ito's colours, which stay distinct for colour-blind readers.
COLOURS = ["#0072b2", "#e69f00", "#009e73", "#999999", "#cc79a7"]


def json_text(groups: Groups) -> str:
    """One line for each figure, so that a change reads well as a diff."""
    text = json.dumps({"groups": groups}, indent=1)
    return re.sub(r'\{\s+"row":.*?\]\s+\}', lambda found: re.sub(r"\n\s*", " ", found[0]), text, flags=re.S) + "\n"


def number(value: float) -> str:
    """Three significant digits, and no exponent."""
    if value == int(value) or abs(value) >= 100:
        return f"{value:,.0f}"
    return f"{value:.{2 - math.floor(math.log10(abs(value)))}f}"


def unique(values: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(values))


def markdown(header: list[str], rows: list[list[str]], text_columns: int = 1) -> str:
    rule = ["---"] * text_columns + ["--:"] * (len(header) - text_columns)
    return "".join("| " + " | ".join(cells) + " |\n" for cells in [header, rule, *rows])


def cell(result: Optional[Result]) -> str:
    if not result:
        return ""
    text = f"{number(result['median'])}{'' if result['unit'] in ('x', '%', '') else ' '}{result['unit']}"
    low, high = min(result["samples"]), max(result["samples"])
    return text if low == high else f"{text} ({number(low)} to {number(high)})"


def table(results: list[Result]) -> str:
    columns = unique(result["column"] for result in results)
    found = {(result["row"], result["column"]): result for result in results}
    rows = unique(result["row"] for result in results)
    return markdown(["", *columns], [[row, *(cell(found.get((row, column))) for column in columns)] for row in rows])


def speedups(groups: Groups) -> str:
    """The table of the comparisons that have results, or nothing."""
    found = {
        (result["row"], result["column"]): result
        for name in ("patterns", "vpic")
        for result in groups.get(name, {}).get("results", [])
    }

    def ratio(row: str, column: str, direction: str) -> Optional[float]:
        own = f"{row}, {direction}" if (f"{row}, write", "UniviStor") in found or direction == "read" else row
        # A copy has no direction, and is listed once.
        ours, theirs = (
            found.get((own, "UniviStor")),
            found.get((f"{row}, write" if column == "memcpy" else own, column)),
        )
        if not ours or not theirs:
            return None
        quotient = float(ours["median"] / theirs["median"])
        return 1 / quotient if ours["unit"] == "s" else quotient

    def text(value: Optional[float]) -> str:
        return "" if value is None else f"{value:.{2 if value < 2 else 1}f}x"

    rows = [
        [row, baseline, text(ratio(row, column, "write")), text(ratio(row, column, "read"))]
        for row, column, baseline in COMPARISONS
        if ratio(row, column, "write") is not None
    ]
    return markdown(["Work", "Against", "Write", "Read"], rows, 2) if rows else ""


def plot(results: list[Result], title: str, unit: str) -> str:
    """Bars for the medians, grouped by row, with a line from the lowest sample to the highest."""
    results = [result for result in results if result["unit"] == unit]
    columns = unique(result["column"] for result in results)
    left, width, bar = 340, 440, 13
    scale = width / max(max(result["samples"]) for result in results)

    def text(x: float, y: float, words: str, extra: str = "") -> str:
        return f'<text x="{x:.0f}" y="{y:.0f}"{extra}>{escape(words)}</text>'

    parts = [text(10, 20, f"{title} ({unit})", ' font-weight="bold"')]
    x = left
    for column, colour in zip(columns, COLOURS):
        parts += [f'<rect x="{x}" y="10" width="11" height="11" fill="{colour}"/>', text(x + 15, 20, column)]
        x += 35 + 7 * len(column)
    y = 36
    for row in unique(result["row"] for result in results):
        bars = [result for result in results if result["row"] == row]
        parts.append(text(left - 8, y + len(bars) * bar / 2 + 4, row, ' text-anchor="end"'))
        for result in bars:
            colour = COLOURS[columns.index(result["column"]) % len(COLOURS)]
            low, high = (left + scale * pick(result["samples"]) for pick in (min, max))
            parts += [
                f'<rect x="{left}" y="{y}" width="{scale * result["median"]:.1f}" height="{bar - 2}" fill="{colour}"/>',
                f'<path d="M{low:.1f} {y + 5.5}H{high:.1f}" stroke="black"/>',
                text(high + 5, y + 10, number(result["median"]), ' font-size="10"'),
            ]
            y += bar
        y += 9
    size = f'width="{left + width + 50}" height="{y}"'
    start = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12">'
    return "\n".join([start, f'<rect {size} fill="white"/>', *parts, "</svg>\n"])


def machine_text(machine: dict[str, Any]) -> str:
    return (
        "{cores} cores of an {cpu}, {memory_gib} GiB of memory, Linux {kernel}, MPICH {mpich}, files on "
        "{file_system}. Ranks were started with `{launcher}`, and a figure has up to {repeats} samples."
    ).format(**machine)


def write(groups: Groups, page: Path, folder: Path) -> None:
    """Keeps what `page` has before BEGIN, and puts the plots in `folder`."""
    parts = [page.read_text().partition(BEGIN)[0] if page.exists() else "# Performance\n\n", BEGIN]
    usual = next(iter(groups.values()))["machine"] if groups else None
    for name, group in groups.items():
        notes = [group["description"], f"Command: `benchmarks/run {name}`."]
        if group["quick"]:
            notes.append("**This was a `--quick` run: its figures mean nothing.**")
        if group["machine"] != usual:
            notes.append(f"Run on {machine_text(group['machine'])}")
        about = "\n".join(filter(None, notes))
        parts.append(f'\n<a id="{name}"></a>\n\n## {group["title"]}\n\n{about}\n\n{table(group["results"])}')
        if name in PLOTTED:
            image = folder / f"{name}.svg"
            image.write_text(plot(group["results"], group["title"], PLOTTED[name]))
            parts.append(f"\n![The table above, as bars]({os.path.relpath(image, page.parent)})\n")
        if name == "patterns":
            about = "These are the ratios of the medians here and in [the section on VPIC-IO](#vpic). Higher is faster."
            parts.append(f"\n{about}\n\n{speedups(groups)}")
    if usual:
        parts.append(f"\n## Machine\n\nUnless a section names another, it ran on {machine_text(usual)}\n")
    page.write_text("".join(parts))
