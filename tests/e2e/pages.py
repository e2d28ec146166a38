"""Reading the pages that `convoy report` writes."""

from html.parser import HTMLParser

import numpy as np


class Element:
    def __init__(self, tag, attributes=()):
        self.tag, self.attributes, self.children = tag, dict(attributes), []

    def __getitem__(self, name):
        return self.attributes[name]

    @property
    def text(self):
        return "".join(each if isinstance(each, str) else each.text for each in self.children)

    def all(self, tag=None, of_class=None):
        found = []
        for child in self.children:
            if isinstance(child, str):
                continue
            classes = child.attributes.get("class", "").split()
            if tag in (None, child.tag) and of_class in (None, *classes):
                found.append(child)
            found += child.all(tag, of_class)
        return found

    def section(self, name):
        """None if the page has no such section."""
        return next((each for each in self.all("section") if each["id"] == name), None)

    def rows(self):
        """The cells' texts, for the bodies of all tables."""
        return [[cell.text for cell in cells] for row in self.all("tr") if (cells := row.all("td"))]

    def chart(self, title):
        [chart] = [c for c in self.all("figure", "chart") if c.children[0].children[0] == title]
        return chart


class Parser(HTMLParser):
    """Unlike a browser, it insists on end tags."""

    def __init__(self):
        super().__init__()
        self.open = [Element("page")]

    def handle_starttag(self, tag, attrs):
        self.open[-1].children.append(element := Element(tag, attrs))
        if tag not in ("meta", "img", "input"):
            self.open.append(element)

    def handle_endtag(self, tag):
        assert self.open.pop().tag == tag

    def handle_data(self, data):
        self.open[-1].children.append(data)


def parse_page(text):
    parser = Parser()
    parser.feed(text)
    [page] = parser.open
    return page


def read_off(chart, series, part="line"):
    """A series' [step, value] pairs as a reader would take them from the axes, piece by piece."""

    def scale(lines, coordinate, labels, transform=float):
        numbers = [float(label.text.replace(",", "").replace("M", "e6")) for label in labels]
        pixels = [float(line[coordinate]) for line in lines]
        return np.poly1d(np.polyfit(pixels, [transform(number) for number in numbers], 1))

    is_log = "log scale" in chart.children[0].text
    steps = scale(chart.all("line", "axis")[:-1], "x1", chart.all("text", "middle")[:-1])
    grid, labels = chart.all("line", "gridline"), chart.all("text", "end")
    values = scale(grid, "y1", labels, np.log10 if is_log else float)
    [path] = chart.all("g", series)[0].all("path", part)
    pieces = []
    for piece in path["d"].replace("Z", "").split("M")[1:]:
        x, y = np.array([point.split(",") for point in piece.split()], float).T
        pieces.append(np.stack([steps(x), 10 ** values(y) if is_log else values(y)], 1))
    return pieces
