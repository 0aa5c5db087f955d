"""A measured figure, as a line for people and as lines of the file of figures.

The file is tab-separated: row, what, subject, value, unit. scripts/bench writes its heading.
"""


class Compared:
    """One quantity for each of several subjects. `style` is a format specification."""

    def __init__(self, values, unit, style=",.0f"):
        self.values, self.unit, self.style = values, unit, style

    def __str__(self):
        return side_by_side({name: f"{value:{self.style}} {self.unit}"
                             for name, value in self.values.items()})


def side_by_side(figures):
    return "; ".join(f"{name} {figure}" for name, figure in figures.items())


def record(file, row, what, figure):
    if isinstance(figure, Compared):
        lines = [(name, f"{value:g}", figure.unit) for name, value in figure.values.items()]
    else:
        lines = [("", figure, "")]
    for line in lines:
        print(row, what, *line, sep="\t", file=file, flush=True)
