"""The exports of survey tools: their rows of headers, and the columns that hold no answers."""

import re
from collections.abc import Iterable, Mapping
from itertools import takewhile
from typing import NamedTuple

from samefold.reading.cells import Cells, is_number

PLAIN_ANSWER_HEADERS = "Response", "Open-Ended Response"
"""What SurveyMonkey writes under a question that has one column."""

# The numbers below are rules of thumb, checked against real files but not fitted to them.
_MOST_LEADING_COLUMNS = 30
_IMPORT_ID = re.compile(r"""\{["']ImportId["']""")
_GOOGLE_TIMESTAMPS = (
    "Timestamp",
    "Zeitstempel",
    "Horodateur",
    "Marca temporal",
    "Carimbo de data/hora",
    "Informazioni cronologiche",
    "Tijdstempel",
    "Sygnatura czasowa",
    "Zaman damgası",  # noqa: RUF001
    "Отметка времени",
    "タイムスタンプ",
    "时间戳记",
    "타임스탬프",
)


class _Tool(NamedTuple):
    """The names of a tool's own columns, as patterns over lower-case letters and digits.

    Attributes:
        anchor: A name that gives the tool away.
        leading: Those of the columns before the first question.
        anywhere: Those that may stand among the questions.
    """

    name: str
    anchor: str
    leading: str
    anywhere: str = "(?!)"


_TOOLS = (
    _Tool(
        "Qualtrics",
        "responseid|recordeddate",
        "(start|end)date|status|ipaddress|progress|durationinseconds|finished|responseset|name"
        "|recipient.*|emailaddress|external(data)?reference|distributionchannel|userlanguage",
        "location(latitude|longitude|accuracy)|q(recaptcha|relevantid|ballotbox).*"
        "|.+(firstclick|lastclick|pagesubmit|clickcount)",
    ),
    _Tool(
        "SurveyMonkey",
        "respondent(id)?|collectorid",
        r"(start|end)date|ipaddress|emailaddress|(first|last)name|customdata\d*",
    ),
    _Tool(
        "Microsoft Forms",
        "completiontime|fertigstellungszeit|heuredefin|horadefinalización|horadeconclusão",
        "id|starttime|startzeit|heurededébut|horadein[ií]cio|email|adressedemessagerie"
        "|correoelectrónico|name|nom|nombre|nome|lastmodifiedtime",
    ),
)
_COLUMNS_OF_DIGITS = re.compile(
    "(start|end|recorded)date|progress|(response|respondent|collector)id"
)


def export_header_rows(columns: list[Cells], start: int) -> int:
    """How many header rows an export has from row `start`, if it has several; otherwise 0."""
    first, second, third = ([*_row(columns, start + row)] for row in range(3))
    if sum(map(bool, first)) < 2 or not second:
        return 0
    for rows, cells in ((3, third), (2, second)):
        if any(map(_IMPORT_ID.match, cells)):
            return rows
    is_export = _has_question_row(first, second, third) or _has_option_row(
        columns, first, second, start
    )
    return 2 * is_export


def _row(columns: list[Cells], row: int) -> Iterable[str]:
    return (cells[row] for cells in columns) if row < len(columns[0]) else ()


def _has_question_row(first: list[str], second: list[str], third: list[str]) -> bool:
    """A tool's own columns have words or blanks, where a response has dates, numbers and an id."""
    if first[0] == "V1" and _key(second[0]) == "responseid":
        return True
    pairs = zip(map(_key, first), second, strict=True)
    second_cells = {name: below for name, below in pairs if _COLUMNS_OF_DIGITS.fullmatch(name)}
    if any(name == _key(below) for name, below in second_cells.items()):
        # A header that is repeated whole is left to the grid.
        return first != second
    is_response = any(re.search(r"\d|^R_", below) for below in second_cells.values())
    next_is_response = any(
        re.search(r"\d", text)
        for name, text in zip(first, third, strict=False)
        if _key(name) in second_cells
    )
    return len(second_cells) > 2 and not is_response and next_is_response


def _has_option_row(columns: list[Cells], first: list[str], second: list[str], start: int) -> bool:
    """SurveyMonkey names each option below its question, and leaves the respondent's id blank."""

    def occurs_once(cells: Cells) -> bool:
        return bool(cells.equal_to(cells[start + 1])[start + 1 :].sum() == 1)

    pairs = zip(columns, second, strict=True)
    markers = sum(occurs_once(cells) for cells, below in pairs if below in PLAIN_ANSWER_HEADERS)
    lacks_id = bool(first[0]) and not second[0] and occurs_once(columns[0])
    spread = [below for above, below in zip(first, second, strict=True) if not above]
    if markers + lacks_id > 1 or (lacks_id and spread and all(spread)):
        return True
    # With the ids removed, the options show themselves: each ends in its column's only label.
    options = (
        cells.count("") > 1 and all(map(below.endswith, cells.occurring())) and bool(below)
        for cells, above, below in zip(columns, first, second, strict=True)
        if not above
    )
    if is_number(second[0]) or sum(options) <= max(1, 0.75 * len(spread)):
        return False
    uses = [cells.count(above) for cells, above in zip(columns, first, strict=True) if above]
    return uses.count(1) > len(uses) / 2


def names_a_tools_columns(columns: list[Cells], row: int) -> bool:
    """Whether a row has several of the names that only a survey tool's header has together."""
    keys = map(_key, _row(columns[:_MOST_LEADING_COLUMNS], row))
    return sum(bool(_COLUMNS_OF_DIGITS.fullmatch(key)) for key in keys) > 2


def header_texts(rows: list[list[str]]) -> list[list[str]]:
    """The rows of a header that name its columns."""
    texts = rows[:1] + [row for row in rows[1:] if not any(map(_IMPORT_ID.match, row))]
    if len(texts) > 1 and texts[0][0] == "V1":
        # An older Qualtrics export numbers its own columns, and names them in the second row.
        pairs = zip(*texts[:2], strict=True)
        texts[0] = [below if re.fullmatch(r"V\d+", above) else above for above, below in pairs]
    return texts


def export_metadata(columns: Mapping[str, Cells]) -> tuple[str, list[str]] | None:
    """The tool that wrote these columns, and those of them that it added itself."""
    names = list(columns)
    if names[0] in _GOOGLE_TIMESTAMPS and not is_number(columns[names[0]][0]):
        added = takewhile(lambda name: _key(name) in ("emailaddress", "username"), names[1:])
        return "Google Forms", [names[0], *added]
    for tool in _TOOLS:
        if leading := _leading_columns(tool, names):
            later = [name for name in names if re.fullmatch(tool.anywhere, _key(name))]
            return tool.name, list(dict.fromkeys(leading + later))
    return None


def _leading_columns(tool: _Tool, names: list[str]) -> list[str]:
    """The tool's own columns before the first question, if they give it away."""
    metadata_name = re.compile(f"{tool.anchor}|{tool.leading}|{tool.anywhere}")
    keys = [_key(name.partition(": ")[0]) for name in names[:_MOST_LEADING_COLUMNS]]
    # Serial numbers may have been put before them.
    start = next(
        (place for place, key in enumerate(keys) if metadata_name.fullmatch(key)), len(keys)
    )
    stop = start
    # A question may share its name with one of them, and then comes after it.
    while (
        stop < len(keys)
        and metadata_name.fullmatch(keys[stop])
        and keys[stop] not in keys[start:stop]
    ):
        stop += 1
    has_anchor = any(re.fullmatch(tool.anchor, key) for key in keys[start:stop])
    return names[start:stop] if has_anchor and (start == 0 or stop - start > 2) else []


def _key(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())
