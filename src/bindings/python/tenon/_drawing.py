"""Draws a graph as SVG, in rows from its inputs down. It needs no Graphviz."""

import statistics
from collections import defaultdict
from html import escape
from typing import Any, NamedTuple

WIDTH, HEIGHT = 170, 38
COLUMN, ROW = WIDTH + 20, HEIGHT + 22
LONGEST_LINE = 25
END_COLOUR, NODE_COLOUR = "#dcecdc", "#e4ebf7"


class Box(NamedTuple):
    title: str
    caption: str
    tooltip: str
    sources: list[int]
    colour: str


def boxes_of(nodes: list[Any], outputs: list[Any]) -> dict[int, Box]:
    """Constants are left out, since weights would be most of the picture."""
    boxes: dict[int, Box] = {}
    for number, node in enumerate(nodes):
        if not node["is_constant"]:
            is_input = node["operator"] == "Input"
            boxes[number] = Box(
                node["name"] if is_input else node["operator"],
                node["types"],
                f"{node['name']}: {node['types']}",
                [source for source in node["inputs"] if source in boxes],
                END_COLOUR if is_input else NODE_COLOUR,
            )
    for number, output in enumerate(outputs, len(nodes)):
        sources = [output["node"]] if output["node"] in boxes else []
        boxes[number] = Box(output["name"], "output", output["name"], sources, END_COLOUR)
    return boxes


def places_of(boxes: dict[int, Box]) -> dict[int, tuple[int, int]]:
    """Returns each box's column and row: below its sources, and as near to them as is free."""
    places: dict[int, tuple[int, int]] = {}
    taken: defaultdict[int, set[int]] = defaultdict(set)
    for number, box in boxes.items():
        above = [places[source] for source in box.sources]
        row = max((row + 1 for _, row in above), default=0)
        column = statistics.median_low([column for column, _ in above] or [0])
        while column in taken[row]:
            column += 1
        taken[row].add(column)
        places[number] = column, row
    return places


def label(text: str, x: int, y: int, style: str) -> str:
    shown = text if len(text) <= LONGEST_LINE else text[: LONGEST_LINE - 1] + "…"
    return f'<text x="{x}" y="{y}" {style}>{escape(shown)}</text>'


def svg(nodes: list[Any], outputs: list[Any]) -> str:
    boxes = boxes_of(nodes, outputs)
    corners = {n: (5 + c * COLUMN, 5 + r * ROW) for n, (c, r) in places_of(boxes).items()}
    edges, shapes = [], []
    for number, box in boxes.items():
        x, y = corners[number]
        middle = x + WIDTH // 2
        for source in box.sources:
            start, top = corners[source][0] + WIDTH // 2, corners[source][1] + HEIGHT
            # An edge that skips rows bends out, so that the boxes between do not hide it.
            bend = WIDTH * 3 // 4 if y - top > ROW and start == middle else 0
            edges.append(
                f'<path d="M{start},{top} C{start + bend},{top + 15} {middle + bend},{y - 15} '
                f'{middle},{y}" fill="none" stroke="#888"/>'
            )
        shapes.append(
            f'<g><title>{escape(box.tooltip)}</title><rect x="{x}" y="{y}" width="{WIDTH}" '
            f'height="{HEIGHT}" rx="6" fill="{box.colour}" stroke="#888"/>'
            + label(box.title, middle, y + 16, 'font-weight="bold" fill="#111"')
            + label(box.caption, middle, y + 31, 'fill="#444"')
            + "</g>"
        )
    width = max((x for x, _ in corners.values()), default=0) + COLUMN
    height = max((y for _, y in corners.values()), default=0) + ROW
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        f'font-family="sans-serif" font-size="11" text-anchor="middle">'
        f"{''.join(edges + shapes)}</svg>"
    )
