from collections.abc import Iterable, Sequence
from io import StringIO

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from .terminal import printable


def format_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """A Markdown table that also reads well in a log. Cells are never taken for markup."""
    table = Table(box=box.MARKDOWN)
    for column, title in enumerate(header):
        table.add_column(Text(title), justify='right' if column else 'left')
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    text = StringIO()
    Console(file=text, width=250, color_system=None).print(table)
    return text.getvalue().strip()


def percent(share: float | None) -> str:
    return '-' if share is None else f'{100 * share:.1f}'
