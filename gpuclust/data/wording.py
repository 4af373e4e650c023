"""Names, cells and lists of them, as messages show them."""

from typing import Any


def quoted(name: object) -> str:
    """A name or a cell as messages show it: on one line, and short."""
    return repr(shortened(name) if isinstance(name, str) else name)


def shortened(text: object, most: int = 60) -> str:
    text = str(text)
    return text if len(text) <= most else text[: most - 3] + "..."


def some(items: list[Any], most: int = 12) -> str:
    """The start of a list, and how much is left of it."""
    more = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(shortened(item, 100) for item in items[:most]) + more


def listed(names: list[str], joint: str = " or ") -> str:
    return joint.join(map(quoted, names[:8])) + (", ..." if len(names) > 8 else "")
