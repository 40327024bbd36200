"""Infers a text table's column separator from its first lines."""

import csv
import re

from whofriends.sim.readers.tables.cells import Origin
from whofriends.sim.readers.tables.text_blocks import TextBlock

WHITESPACE = " "  # denotes any run of spaces and tabs

# In order of precedence: a semicolon-separated file often contains commas, but seldom the reverse.
_SEPARATORS = ("::", "\t", ";", ",", "|")
_QUOTED_CELL = re.compile(r'(?<![^\s,;|])"(?:[^"]++|"")*+"')
_EDGE_ATTRIBUTES = re.compile(r" \{'[^{}\n]*\}$", re.MULTILINE)  # as NetworkX writes them
_INTEGER_OR_COMMA_DECIMAL = re.compile(r"[-+]?\d+(?:,\d+)?")
_SPACED_TIME = re.compile(
    r"(?i).*\d:\d\d.*"
    r"|(?:\d[\d.,]* ?(?:ms|s|sec|m|min|h|d) ?)+"
    r"|(?:\w+,? ){0,2}(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.? [\w ,]*\d\d"
)
_GROUPED_NUMBER = re.compile(r"[-+]?[1-9]\d{0,2}(?: \d{3})+(?:[.,]\d+)?")
_SAMPLE_LINE_COUNT = 60


def infer_separator(block: TextBlock, origin: Origin, escape: str | None) -> str:
    """Return the separator of `block`. Raise `BadInput` if spaces and tabs leave it ambiguous."""
    text = block.text
    if escape:
        text = re.sub(f"{re.escape(escape)}.", "x", text, flags=re.DOTALL)
    sample = _sample_lines(text)
    lines = sample[len(sample) // 2 :]  # below any title
    candidates = [
        separator
        for separator in _SEPARATORS
        if 2 * sum(separator in line for line in lines) >= max(len(lines), 1)
    ]
    if not candidates or (candidates == [","] and all(map(_has_spaced_numbers, lines))):
        return WHITESPACE
    candidates = _find_header_separator(sample, candidates) or candidates
    has_several = len(candidates) > 1
    if candidates[0] == "\t" and has_several and not re.search(r"[^,;\t]\t", "\n".join(lines)):
        candidates.remove("\t")  # the tabs only align the columns
    separator = candidates[0]
    if len(candidates) > 1 and separator != "::":
        separator = _sniff_separator(lines, candidates)
    return _choose_tab_or_whitespace(sample, block, origin) if separator == "\t" else separator


def _sample_lines(text: str) -> list[str]:
    """Return the first non-blank, non-comment lines, with "x" for each quoted cell."""
    lines = _EDGE_ATTRIBUTES.sub("", _QUOTED_CELL.sub("x", text)).split("\n")
    non_blank = [line for line in lines if line.strip(" \t;,")] or lines
    data_lines = [line for line in non_blank if not line.startswith(("#", "%"))] or non_blank
    return [line.strip(" ") for line in data_lines[:_SAMPLE_LINE_COUNT]]


def _find_header_separator(sample: list[str], candidates: list[str]) -> list[str]:
    """Return the only candidate in a header line, if any. The others are then cell content."""
    for line in sample:
        present = [separator for separator in candidates if separator in line]
        is_header = len(present) == 1 and not re.search(r"\d|, ", line)
        if is_header and line.count(present[0]) in {row.count(present[0]) for row in sample[-2:]}:
            return present
    return []


def _sniff_separator(lines: list[str], candidates: list[str]) -> str:
    sniffer = csv.Sniffer()
    sniffer.preferred = candidates
    # The sniffer treats apostrophes as quotes, so cell contents are masked.
    masked = "\n".join(re.sub(r"[^\t;,|]+", "x", line) for line in lines)
    try:
        return sniffer.sniff(masked, "".join(candidates)).delimiter
    except csv.Error:
        return candidates[0]  # the rows are ragged, which the table reports with a line number


def _choose_tab_or_whitespace(sample: list[str], block: TextBlock, origin: Origin) -> str:
    """Decide whether the spaces in tab-separated lines are cell content or separators too."""
    lines = [line for line in sample if "\t" in line or line[:1].isdigit()]
    rows = [[cell.strip() for cell in line.strip().split("\t")] for line in lines]
    spaced_cells = [cell for row in rows for cell in row if " " in cell]
    has_uniform_tokens = len({len(line.split()) for line in lines}) == 1
    if not has_uniform_tokens or all(map(_SPACED_TIME.fullmatch, spaced_cells)):
        return "\t"
    if len(set(map(len, rows))) > 1:
        return WHITESPACE
    tokens = " ".join(spaced_cells).split()
    has_words = not all(re.search(r"\d", token) for token in tokens)
    if has_words or all(map(_GROUPED_NUMBER.fullmatch, spaced_cells)):
        key = origin.qualify_key("separator")
        cause = (
            f"the lines mix spaces and tabs, and {spaced_cells[0][:40]!r} may be one cell or "
            f'several; set {key} = "\\t" for one, or {key} = " " for several'
        )
        offset = max(block.text.find(spaced_cells[0]), 0)
        raise origin.create_error(cause, block.line_number + block.text.count("\n", 0, offset))
    return WHITESPACE


def _has_spaced_numbers(line: str) -> bool:
    """Return whether `line` is like `7 12 3,5`, where the comma is a decimal mark."""
    return " " in line and all(map(_INTEGER_OR_COMMA_DECIMAL.fullmatch, line.split()))
