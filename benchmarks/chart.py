"""Draws the speed-ups of one run as an SVG file of bars."""

from pathlib import Path

SERIES = {"train": ("training", "#1f6fb2"), "row": ("one row", "#e08a1e"), "batch": ("one batch", "#7a7a7a")}
LEFT, TOP, WIDTH, BAR = 100, 56, 500, 13


def draw(speed_ups, path):
    """`speed_ups[workload][series]` is the fastest peer's time over ours."""
    most = int(max(max(found.values()) for found in speed_ups.values())) + 1
    height, unit = TOP + len(speed_ups) * (len(SERIES) + 1) * BAR, WIDTH / most
    parts = ['<text x="10" y="20" font-weight="bold">Speed-up over the fastest peer</text>']
    for number, (title, colour) in enumerate(SERIES.values()):
        x = LEFT + 110 * number
        parts.append(
            f'<rect x="{x}" y="32" width="10" height="10" fill="{colour}"/><text x="{x + 15}" y="41">{title}</text>'
        )
    for tick in range(most + 1):
        x, shade = LEFT + tick * unit, "#000" if tick == 1 else "#ddd"
        parts.append(f'<path d="M{x:.0f} {TOP - 4}V{height}" stroke="{shade}"/>')
        parts.append(f'<text x="{x:.0f}" y="{height + 15}" text-anchor="middle">{tick}x</text>')
    for row, (workload, found) in enumerate(speed_ups.items()):
        top = TOP + row * (len(SERIES) + 1) * BAR
        parts.append(f'<text x="{LEFT - 8}" y="{top + 2 * BAR - 3}" text-anchor="end">{workload}</text>')
        for number, (key, (_, colour)) in enumerate(SERIES.items()):
            y, length = top + number * BAR, found[key] * unit
            parts.append(f'<rect x="{LEFT}" y="{y}" width="{length:.0f}" height="{BAR - 2}" fill="{colour}"/>')
            parts.append(f'<text x="{LEFT + length + 4:.0f}" y="{y + BAR - 3}" font-size="11">{found[key]:.1f}</text>')
    size = f'width="{LEFT + WIDTH + 30}" height="{height + 25}"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13">'
    Path(path).write_text("\n".join([head, f'<rect {size} fill="#fff"/>', *parts, "</svg>\n"]), "utf-8")
