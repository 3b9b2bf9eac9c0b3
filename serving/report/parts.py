"""What a report is made of."""

import base64
import io
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from math import floor, log10
from threading import Lock
from typing import Self

import matplotlib
import polars as pl
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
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
    "axes.titley": 1,  # a fixed height spares each drawing a costly search
    "font.size": 9,
    "legend.frameon": False,
    "text.parse_math": False,  # a user's label is only text
}
_PIXELS_AN_INCH = 103  # on the page, so that a full figure fills its column
_FIGURES = re.compile(r"[(<>]? ?[-+]?\d(?:[-+\d.,%()\[\]\s]|to)*")
_SHORT, _LONGEST_PRINTED = 25, 60  # rows


@dataclass(frozen=True)
class Plot:
    caption: str
    source: str  # a data: URL
    width: int  # in the page's pixels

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
            figure = Figure(figsize=(width, height * rows), dpi=160, layout="constrained")
            paint([figure.add_subplot(rows, columns, number + 1) for number in range(panels)])
            # savefig would draw everything once more, only to run the layout.
            canvas, image = FigureCanvasAgg(figure), io.BytesIO()
            canvas.print_png(image, metadata={"Software": None}, pil_kwargs={"compress_level": 4})  # type: ignore[no-untyped-call]
        source = f"data:image/png;base64,{base64.b64encode(image.getvalue()).decode()}"
        return cls(caption, source, round(width * _PIXELS_AN_INCH))


@dataclass(frozen=True)
class Table:
    caption: str
    frame: pl.DataFrame
    folded: bool = False
    note: str = ""

    @property
    def columns(self) -> list[tuple[str, bool]]:
        """Each column's heading, and whether it holds numbers."""
        return [(column.name.replace("_", " "), _holds_numbers(column)) for column in self.frame]

    @property
    def length(self) -> str:
        """On paper a short table keeps to one page, and an endless one is left out if it is folded."""
        return "short" if len(self.frame) <= _SHORT else "long" if len(self.frame) <= _LONGEST_PRINTED else "endless"

    def rows(self) -> Iterator[tuple[str, ...]]:
        return zip(*map(_texts, self.frame), strict=True)


@dataclass(frozen=True)
class Chapter:
    title: str
    lead: str
    notes: list[str]
    exhibits: list[Plot | Table]


def p_value(column: str) -> pl.Expr:
    """A column of p-values as a table shows them."""
    value = pl.col(column)
    return pl.when(value < 0.001).then(pl.lit("< 0.001")).otherwise(value.map_elements("{:.3f}".format, pl.String))


def decimals_for(lower: float, upper: float) -> int:
    """The decimals at which an interval's width keeps two digits."""
    return max(0, 1 - floor(log10(upper - lower))) if upper > lower else 2


def interval_text(estimate: float, lower: float | None, upper: float | None, decimals: int | None = None) -> str:
    """Such as "5.2 (4.7 to 5.8)"."""
    if lower is None or upper is None or lower == upper:
        return f"{estimate:z,.{2 if decimals is None else decimals}f}"
    style = f"z,.{decimals_for(lower, upper) if decimals is None else decimals}f"
    return f"{estimate:{style}} ({lower:{style}} to {upper:{style}})"


def with_interval(table: pl.DataFrame, name: str, decimals: int | None = None) -> pl.Series:
    """The column `name` as text, with its `_lower` and `_upper`."""
    rows = table.select(name, f"{name}_lower", f"{name}_upper").rows()
    return pl.Series(name, [None if row[0] is None else interval_text(*row, decimals) for row in rows], pl.String)  # type: ignore[call-arg]


def _holds_numbers(column: pl.Series) -> bool:
    if column.dtype != pl.String:
        return column.dtype.is_numeric()
    return all(_FIGURES.fullmatch(cell) for cell in column.drop_nulls().unique() if cell)


def _texts(column: pl.Series) -> list[str]:
    """A column that was rounded keeps its decimals in every row, so that they line up."""
    if not column.dtype.is_numeric():
        return ["" if cell is None else str(cell) for cell in column]
    values = column.cast(pl.Float64).fill_nan(None)
    decimals = next((digits for digits in range(3) if (values.round(digits) == values).all()), None)

    def text(value: float) -> str:
        return f"{value:z.4g}" if decimals is None and abs(value) < 1000 else f"{value:z,.{decimals or 0}f}"

    return ["" if value is None else text(value) for value in values]
