"""The little Markdown that the reference is made of."""

from collections.abc import Iterable, Sequence


def code(text: str) -> str:
    return f"`{text}`" if text else ""


def table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Leaves out the columns that no row fills."""
    rows = list(rows)
    columns = [column for column in range(len(headings)) if any(row[column] for row in rows)]

    def line(cells: Sequence[str]) -> str:
        return "| " + " | ".join(cells[column].replace("|", "\\|") for column in columns) + " |"

    return "\n".join([line(headings), "|" + "---|" * len(columns), *map(line, rows)])
