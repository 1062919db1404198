"""Templates and tables in which users' text stays text."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from typing import Any

_LATEX = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "*": "{*}",
    "\n": " ",
    **{sign: f"\\{sign}" for sign in "&%$#_{}"},
}


def latex_text(text: object) -> str:
    """Escape text so that LaTeX prints it as it is."""
    return "".join(_LATEX.get(sign, sign) for sign in str(text))


def markdown_text(text: object) -> str:
    """Escape text for Markdown, on one line so that it fits a table's cell."""
    return re.sub(r"([\\`*_\[\]<>|&$~#])", r"\\\1", " ".join(str(text).splitlines()))


def note_text(text: object) -> str:
    """For MLflow's Markdown, which knows few escapes and lets HTML through."""
    line = " ".join(str(text).splitlines())
    return re.sub(
        r"[\\`*_\[\]<>|&~#]|:(?=//)|(?<=www)\.|@", lambda sign: f"&#{ord(sign[0])};", line
    )


def to_csv(rows: Iterable[Sequence[Any]]) -> str:
    """A spreadsheet would run a cell that starts like a formula, unless it has an apostrophe."""
    file = io.StringIO()
    csv.writer(file, lineterminator="\n").writerows(
        [f"'{c}" if isinstance(c, str) and re.match(r"\s*[=+\-@]|[\t\r]", c) else c for c in row]
        for row in rows
    )
    return file.getvalue()


def render(package: str, template: str, **values: Any) -> str:
    """Fill a template from a package's `templates` folder. HTML is escaped."""
    from jinja2 import Environment, PackageLoader, StrictUndefined

    environment = Environment(
        loader=PackageLoader(package),
        autoescape=template.endswith(".html.jinja"),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {"markdown": markdown_text, "score": score_text}
    return environment.get_template(template).render(**values)


def score_text(value: float | None) -> str:
    return "unscored" if value is None else f"{value:.3f}"


def count(number: int, noun: str) -> str:
    """Such as `1 image` or `1,200 images`."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def with_article(noun: str) -> str:
    return f"{'an' if noun[0].lower() in 'aeiou' else 'a'} {noun}"
