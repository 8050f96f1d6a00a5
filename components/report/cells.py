"""Draws a cell as a graph, from its inputs at the top to its output at the bottom."""

from collections.abc import Sequence
from typing import Any

from markupsafe import Markup

from components.report.charts import WIDTH, figure, tag

_ROW, _TOP, _BOX = 92, 26, 30  # pixels: a level of nodes, the inputs' lower edge, an operation's height
_FAMILIES = {"sep": "c0", "dil": "c4", "max": "c1", "avg": "c2", "con": "c3"}


def cell_graph(title: str, edges: Sequence[Sequence[Any]]) -> Markup:
    """`edges` are a genotype's (operation, input) pairs, two for each node.

    A node has a column to itself, so no line ever passes through another node.
    """
    column = WIDTH / (len(edges) // 2)
    outlets = [(WIDTH * 0.27, float(_TOP)), (WIDTH * 0.73, float(_TOP))]
    lines, boxes = [], []
    for (x, _), name in zip(outlets, ("cell k−2", "cell k−1"), strict=True):
        boxes.append(_box([name], x, 2, 76, _TOP - 2, "gray"))
    for node, pair in enumerate(zip(edges[::2], edges[1::2], strict=True)):
        x = column * (node + 0.5)
        top = max(outlets[source][1] for _, source in pair) + _ROW - _BOX - 28
        center = top + _BOX + 18
        for side, (operation, source) in zip((-1, 1), sorted(pair, key=lambda e: outlets[e[1]]), strict=True):
            (from_x, from_y), to_x = outlets[source], x + side * column * 0.235
            bend = f"C{from_x:.0f},{from_y + 22} {to_x:.0f},{from_y + 10} {to_x:.0f},{from_y + 34}"
            color = _FAMILIES.get(operation[:3], "gray")
            path = f"M{from_x:.0f},{from_y} {bend} V{top + _BOX} L{x:.0f},{center}"
            lines.append(tag("path", d=path, class_=f"edge {color}"))
            words = operation.replace("_conv", "").replace("_connect", "").replace("_pool", "").split("_")
            boxes.append(
                tag("g", tag("title", operation), _box(words, to_x, top, column * 0.44, _BOX, color))
            )
        boxes.append(_box([str(node)], x, center - 10, 20, 20, "gray"))
        outlets.append((x, center + 10))
    bottom = max(y for _, y in outlets) + 22
    lines += [tag("path", d=f"M{x:.0f},{y} V{bottom}", class_="edge output gray") for x, y in outlets[2:]]
    boxes.append(_box(["cell k: the nodes, concatenated"], WIDTH / 2, bottom, WIDTH - column / 2, 24, "gray"))
    return figure(title, bottom + 26, lines + boxes)


def _box(words: list[str], x: float, top: float, width: float, height: float, color: str) -> Markup:
    first = top + height / 2 + 4 - 6 * (len(words) - 1)
    texts = (
        tag("text", word, x=x, y=first + 12 * line, text_anchor="middle") for line, word in enumerate(words)
    )
    outline = tag("rect", x=x - width / 2, y=top, width=width, height=height, rx=6)
    return tag("g", outline, *texts, class_=f"box {color}")
