"""What a report is made of."""

import base64
import io
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from threading import Lock
from typing import Self

import matplotlib
import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure

# Okabe and Ito's colours, which stay distinct to colour-blind readers.
BLUE, ORANGE, GREEN, RED, GREY = "#0072b2", "#e69f00", "#009e73", "#d55e00", "#6b7280"
COHORT_COLOURS = {"control": GREEN, "prodromal": ORANGE, "patient": BLUE}
_DRAWING = Lock()  # matplotlib's style is global
_STYLE = {
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 10,
    "font.size": 9,
    "legend.frameon": False,
    "text.parse_math": False,  # a user's label is only text
}


@dataclass(frozen=True)
class Plot:
    caption: str
    source: str  # a data: URL

    @classmethod
    def draw(
        cls,
        caption: str,
        paint: Callable[[list[Axes]], None],
        panels: int = 1,
        columns: int = 2,
        height: float = 3.2,
        width: float = 9,
    ) -> Self:
        """A figure of `panels` axes, which `paint` fills."""
        columns = min(columns, panels)
        rows = -(-panels // columns)
        with _DRAWING, matplotlib.rc_context(_STYLE):  # type: ignore[arg-type]
            figure = Figure(figsize=(width, height * rows), layout="constrained")
            paint([figure.add_subplot(rows, columns, number + 1) for number in range(panels)])
            image = io.BytesIO()
            figure.savefig(image, format="png", dpi=160, metadata={"Software": None})
        return cls(caption, f"data:image/png;base64,{base64.b64encode(image.getvalue()).decode()}")


@dataclass(frozen=True)
class Table:
    caption: str
    frame: pl.DataFrame
    folded: bool = False

    @property
    def columns(self) -> list[tuple[str, bool]]:
        """Each column's heading, and whether it holds numbers."""
        return [(name.replace("_", " "), kind.is_numeric()) for name, kind in self.frame.schema.items()]

    def rows(self) -> Iterator[list[str]]:
        return ([_text(cell) for cell in row] for row in self.frame.iter_rows())


def p_value(column: str) -> pl.Expr:
    """A column of p-values as a table shows them."""
    value = pl.col(column)
    return pl.when(value < 0.001).then(pl.lit("< 0.001")).otherwise(value.round(3).cast(pl.String))


def _text(cell: object) -> str:
    match cell:
        case None:
            return ""
        case float() if abs(cell) < 1000:
            return f"{cell:.4g}"
        case int() | float():
            return f"{cell:,.0f}"
        case _:
            return str(cell)


@dataclass(frozen=True)
class Chapter:
    title: str
    lead: str
    notes: list[str]
    exhibits: list[Plot | Table]
