"""A file as people really save it gives the clean file's result, or a message that says why not."""

import io
import random
import zipfile
from datetime import date

import polars as pl
import pytest

from nigra.cli.common import say_account
from nigra.errors import InputError
from nigra.etl.read.dates import read_date
from nigra.etl.read.files import find_files
from nigra.etl.read.numbers import read_number

MAPPING = """
source = "lab"
[[tables]]
participant = "id"
time = "seen on"
sex = "sex"
measures = { speed = "speed", moca = "MoCA" }
[concepts.speed]
minimum = 0
"""
CLEAN = """id,seen on,sex,note,speed,MoCA
007,2020-01-31,F,café,1.25,28
007,2020-07-03,F,,1.125,
8,2021-03-04,M,,0.5,22
8,2022-03-04,M,x,1200.5,21
"""


def workbook(text):
    buffer = io.BytesIO()
    table = pl.read_csv(text.encode(), schema_overrides={"id": pl.String}, try_parse_dates=True)
    table.write_excel(buffer, position="A3")
    return buffer.getvalue()


def respelt(pattern):
    text = CLEAN
    for day in ("2020-01-31", "2020-07-03", "2021-03-04", "2022-03-04"):
        text = text.replace(day, date.fromisoformat(day).strftime(pattern))
    return text


SAVED_AS = {
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "tabs": CLEAN.replace(",", "\t"),
    "a byte-order mark": CLEAN.encode("utf-8-sig"),
    "UTF-16": CLEAN.encode("utf-16"),
    "Windows text": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "old Mac lines": CLEAN.replace("\n", "\r"),
    "upper case": CLEAN.upper(),
    "padded cells": CLEAN.replace(",", " , "),
    "a title": "Gait lab,,,,,\n\nExported today\n" + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n\n,,,,,\n"),
    "no last line break": CLEAN.rstrip(),
    "a footer": CLEAN + "4 rows exported\n",
    "two exports joined": CLEAN + CLEAN,
    "a note of two lines": CLEAN.replace("café", '"a, b\nc"'),
    "grouped thousands": CLEAN.replace("1200.5", '"1,200.5"'),
    "a total row": CLEAN + "Total,,,,1203.375,71\n",
    "a formula's error for an id": CLEAN + "#REF!,2020-01-01,F,,1,1\n",
    "full-width digits": CLEAN.replace("28", "\uff12\uff18"),
    "NULL": CLEAN.replace("1.125,", "1.125,NULL"),
    "float ids": CLEAN.replace("\n8,", "\n8.0,"),
    **{
        pattern: respelt(pattern)
        for pattern in ("%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%d-%b-%Y", "%Y%m%d", "%Y-%m-%dT23:30:00-05:00")
    },
}


def test_the_clean_file(read):
    lab = read({"a.csv": CLEAN}, MAPPING)
    assert lab.values("speed") == {"2020-01-31": 1.25, "2020-07-03": 1.125, "2021-03-04": 0.5, "2022-03-04": 1200.5}
    assert lab.column("years") == pytest.approx([0, 154 / 365.25, 0, 365 / 365.25])
    assert {name: person["sex"] for name, person in lab.people.items()} == {"007": "female", "8": "male"}


@pytest.mark.parametrize("how", SAVED_AS)
def test_the_same_result_however_it_was_saved(read, how):
    assert read({"a.csv": SAVED_AS[how]}, MAPPING).content() == read({"a.csv": CLEAN}, MAPPING).content()


@pytest.mark.parametrize("written", ["3000", "3000.0", '"3,000"', "3\u00a0000"])
def test_an_id_that_a_spreadsheet_took_for_a_number(read, written):
    assert list(read({"a.csv": CLEAN.replace("\n8,", f"\n{written},")}, MAPPING).people) == ["007", "3000"]


def test_a_workbook(read):
    lab = read({"a.xlsx": workbook(CLEAN)}, MAPPING)
    assert lab.content() == read({"a.csv": CLEAN}, MAPPING).content()
    assert lab.column("line") == [4, 5, 6, 7]
    assert (
        read({"a.xlsx": workbook(CLEAN.replace("1.25", "2.5e-10"))}, MAPPING).values("speed")["2020-01-31"] == 2.5e-10
    )


def test_a_zip(read):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr("export/a.csv", CLEAN)
    assert read({"a.zip": buffer.getvalue()}, MAPPING).content() == read({"a.csv": CLEAN}, MAPPING).content()


def test_a_zip_that_unpacks_past_the_limit_is_refused_unread(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_BZIP2) as archive:
        archive.writestr("a.csv", bytes(3 * 1024**2))
    with pytest.raises(InputError, match="unpacks to over"):
        find_files([tmp_path / "a.zip"])


@pytest.mark.parametrize("seed", range(3))
def test_the_order_of_rows_and_columns_does_not_matter(read, seed):
    rng = random.Random(seed)
    header, *rows = (line.split(",") for line in (CLEAN + "8,2021-03-04,M,,0.75,22").split("\n"))
    order = rng.sample(range(len(header)), len(header))
    shuffled = "".join(",".join(row[at] for at in order) + "\n" for row in [header, *rng.sample(rows, len(rows))])
    assert (
        read({"a.csv": shuffled}, MAPPING).content() == read({"a.csv": CLEAN.replace(",0.5,", ",,")}, MAPPING).content()
    )


def test_findings_give_the_line_and_never_the_cell(read):
    text = (
        "Title\n"
        + CLEAN.replace("café", '"a\nb"').replace(",0.5", ",secret")
        + ",2020-01-01,F,,1,1\n\n9,2020-01-01,F,,1,31\n"
    )
    lab = read({"a.csv": text}, MAPPING)
    assert lab.source.findings.select("line", "code").rows() == [
        (6, "not_a_number"),
        (8, "no_key"),
        (10, "out_of_range"),
    ]
    assert "secret" not in lab.source.findings.write_csv()
    assert lab.values("moca")["2021-03-04"] == 22
    assert lab.source.files.select("rows_read", "rows_used", "rows_rejected").row(0) == (6, 5, 1)


def test_the_summary_tells_rows_from_values_and_files(read, capsys):
    files = {"a.csv": CLEAN.replace(",22", ",220") + ",2020-01-01,F,,1,1\n", "b.txt": "notes"}
    say_account(read(files, MAPPING).source)
    account, *lines = capsys.readouterr().err.splitlines()
    assert account == "lab: 5 rows read = 4 used + 1 rejected + 0 ignored. Single values rejected: 1."
    assert {line.strip().split(":")[0] for line in lines} == {"rejected", "value rejected", "file not read"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (respelt("%d/%m/%Y").replace("31/01", "02/01"), "date_order"),
        (respelt("%d/%m/%Y").replace("03/07", "07/23"), "mixes day-first and month-first"),
        ('id,seen on,speed,MoCA\n1,2020-01-01,"1,250",28\n', "decimals or thousands"),
        ("id;seen on;speed;MoCA\n1;2020-01-01;1.250;28\n", "decimals or thousands"),
        (CLEAN.replace("id,", "who,"), "has no column id"),
        (CLEAN.replace("note", "speed"), "more than one column called speed"),
        (CLEAN.replace("café", '"café'), "quote on line 2"),
        (CLEAN.replace("F,", "F,,").replace("M,,", "M,,,"), "Over 20% of the rows"),
        (
            CLEAN.replace(",28", ",280").replace(",22", ",220").replace(",21", ",210").replace(",M,", ",1,"),
            "Over 20% of the cells",
        ),
        ("", "is empty"),
        (CLEAN.replace("é", "è").encode("mac_roman"), "save it as UTF-8"),
    ],
)
def test_what_cannot_be_read_says_why(read, text, message):
    with pytest.raises(InputError, match=message):
        read({"a.csv": text}, MAPPING)


def test_a_file_cut_anywhere_inside_a_row_is_refused(read):
    text = "id,seen on,speed,MoCA,stamp\n" + "".join(
        f"{n},2020-01-31,1.25,28,2025-06-30 00:00\n" for n in range(10, 15)
    )
    last_row = text.rindex("\n", 0, -1) + 1
    for end in range(last_row + 1, len(text) - 1):
        with pytest.raises(InputError, match="cut short"):
            read({"a.csv": text[:end]}, MAPPING)


@pytest.mark.parametrize(
    ("text", "mark", "value"),
    [
        ("1,234", ".", 1234),
        ("1,234", ",", 1.234),
        ("1.234", None, 1.234),
        ("1.234,5", None, 1234.5),
        ("0,125", None, 0.125),
        ("1 234", None, 1234),
        ("\u22122e-1", None, -0.2),
    ],
)
def test_numbers(text, mark, value):
    assert read_number(text, mark, "") == value


@pytest.mark.parametrize("text", ["1_000", "inf", "1.2.3", "1,2,3", "0x1f", "\u00b2", "1e999"])
def test_what_only_looks_like_a_number(text):
    assert read_number(text, None, "").code == "not_a_number"


@pytest.mark.parametrize("text", ["March 5th, 2020", "5 Mar 20", "43895", "2020/3/5", "Thu, 05 Mar 2020 14:00"])
def test_dates(text):
    assert read_date(text, "mdy", 2030).day == date(2020, 3, 5)


@pytest.mark.parametrize("text", ["2020-02-30", "0020-01-01", "3/4", "soon", "ma 2020", "9999-12-31"])
def test_what_only_looks_like_a_date(text):
    assert read_date(text, "mdy", 2030) is None
