"""Draws docs/performance.svg from the table of step times in docs/performance.md."""

from itertools import takewhile
from pathlib import Path

DOCS = Path(__file__).resolve().parents[2] / "docs"
WIDTH, LEFT, RIGHT, BAR, GAP = 720, 130, 50, 17, 28


def read_table() -> list[list[str]]:
    lines = (DOCS / "performance.md").read_text().splitlines()
    start = next(i for i, line in enumerate(lines) if line.startswith("| ms a step | Floor |"))
    rows = takewhile(lambda line: line.startswith("|"), lines[start:])
    return [[cell.strip(" `") for cell in row.strip("|").split("|")] for row in rows]


def text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y + BAR - 5:.0f}" {style}>{words}</text>'


def main() -> None:
    (_, _, *systems), _, *rows = read_table()
    ratios = {
        name: {s: float(ms) / float(floor) for s, ms in zip(systems, times, strict=True)}
        for name, floor, *times in rows
    }
    unit = (WIDTH - LEFT - RIGHT) / max(max(row.values()) for row in ratios.values())
    shapes = [text(10, 6, "A training step's time over the floor. Shorter is better.")]
    y = 6
    for name, row in ratios.items():
        y += GAP
        shapes.append(text(10, y - 4, name, 'font-weight="bold"'))
        for system, ratio in row.items():
            y += BAR
            fill = "#1a6fc4" if system == "ginc" else "#aab"
            size = f'width="{ratio * unit:.0f}" height="{BAR - 3}"'
            shapes.append(text(LEFT - 6, y, system, 'text-anchor="end"'))
            shapes.append(f'<rect x="{LEFT}" y="{y}" {size} fill="{fill}"/>')
            shapes.append(text(LEFT + ratio * unit + 5, y, f"{ratio:.1f}"))
    size = f'width="{WIDTH}" height="{y + GAP}"'
    head = (
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13">'
    )
    lines = [head, f'<rect {size} fill="white"/>', *shapes, "</svg>\n"]
    (DOCS / "performance.svg").write_text("\n".join(lines))


if __name__ == "__main__":
    main()
