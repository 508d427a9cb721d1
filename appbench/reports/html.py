"""Pages that need no network. The templates, the style and the script are in `page/`."""

import re
from collections.abc import Iterable
from functools import cache, lru_cache
from typing import Any
from urllib.parse import quote_plus

from jinja2 import Environment, FileSystemBytecodeCache, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from appbench.modeling.ranks import GOAL, METRICS
from appbench.modeling.registry import registered
from appbench.reports import budget_figures, figures, preloading, tables, tuning, words
from appbench.results.comparison import compare_rows
from appbench.results.identity import count
from appbench.results.leaderboard import Leaderboard
from datamodules.errors import without_paths

_SCRIPT = "<!-- Plotly -->"
_CITATION = re.compile(
    r'arXiv (?P<arxiv>\d{4}\.\d{4,5})|[A-Z][\w-]+ (?:et al\.|and [A-Z][\w-]+), (?:"[^"]+"|(?:19|20)\d\d)'
)


@lru_cache(maxsize=1)  # a study that is a whole board writes that page twice
def as_html(leaderboard: Leaderboard) -> str:
    """One file, with Plotly's script inside."""
    before, _, after = board_page(leaderboard).partition(_SCRIPT)
    return f"{before}<script>{plotly_script()}</script>{after}"


def board_page(leaderboard: Leaderboard, model_pages: dict[str, str] | None = None) -> str:
    """Given the address of each model's page, it is a page of a site."""
    record = leaderboard.board.record
    asked = {entry.identity.model for entry in record.entries.values()} | record.entries.keys()
    anchors = slugs(row.label for row in leaderboard.rows)
    return render(
        "board.html",
        root=None if model_pages is None else "../",
        leaderboard=leaderboard,
        rows=leaderboard.rows,
        data=record.data,
        links={label: f"#model-{slug}" for label, slug in anchors.items()},
        kinds={row.label: figures.kind(row) for row in leaderboard.rows},
        model_pages=model_pages or {},
        not_run=[name for name in _registered() if name not in asked],
        facts=_facts(leaderboard) if leaderboard.rows else None,
        versions=sorted({item for row in leaderboard.rows for run in row.records for item in run.versions.items()}),
    )


def render(template: str, **values: Any) -> str:
    return _pages().get_template(template).render(**values)


@cache
def plotly_script() -> str:
    from plotly.offline import get_plotlyjs

    return get_plotlyjs()


def slugs(names: Iterable[str]) -> dict[str, str]:
    """For each name, one that is safe in an address and on any file system, and no other's."""
    found: dict[str, str] = {}
    for name in names:
        slug = stem = "-".join(re.findall(r"[a-z0-9]+", name.lower()))[:60] or "unnamed"
        number = 1
        while slug in found.values():
            slug = f"{stem}-{(number := number + 1)}"
        found[name] = slug
    return found


_registered = cache(registered)


@cache
def _pages() -> Environment:
    pages = Environment(
        loader=PackageLoader("appbench.reports", "page"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
        bytecode_cache=FileSystemBytecodeCache(),
    )
    pages.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    pages.filters |= {"prose": _prose, "cited": _cited, "setting": words.setting, "without_paths": without_paths}
    pages.globals |= {"tables": tables, "figures": figures, "tuning": tuning, "words": words, "count": count}
    pages.globals |= {"budget_figures": budget_figures, "preloading": preloading}
    pages.globals |= {"goal": GOAL, "GOAL": GOAL.upper(), "metrics": {name: name.upper() for name in METRICS}}
    pages.globals["verbatim"] = lambda name: Markup(pages.loader and pages.loader.get_source(pages, name)[0])
    return pages


def _prose(text: str) -> Markup:
    """Text, with whatever is between backticks as code."""
    return Markup(re.sub(r"`+([^`]+)`+", r"<code>\1</code>", str(escape(without_paths(text)))))


def _cited(paragraph: str, model: str) -> Markup:
    """Prose in which each citation links to its paper, or to a search for it."""
    text, parts, end = " ".join(paragraph.split()), [], 0
    for citation in _CITATION.finditer(text):
        if citation["arxiv"]:
            address = f"https://arxiv.org/abs/{citation['arxiv']}"
        else:
            query = citation[0] if '"' in citation[0] else f"{citation[0]} {model}"
            address = f"https://scholar.google.com/scholar?q={quote_plus(query.replace(' et al.', ''))}"
        link = Markup('<a href="{}" rel="noreferrer">{}</a>').format(address, _prose(citation[0]))
        parts += [_prose(text[end : citation.start()]), link]
        end = citation.end()
    return Markup().join([*parts, _prose(text[end:])])


def _facts(leaderboard: Leaderboard) -> dict[str, Any]:
    """What the page's script needs to apply limits and to compare any two rows."""
    rows, compared = leaderboard.rows, tables.compared(leaderboard)
    names = ["track", *tables.LIMITS, *(name for name, _, _ in compared)]
    return {
        "rows": [{"label": row.label, **{name: row.figures.get(name) for name in names}} for row in rows],
        "compared": compared,
        "enough": tables.MIN_TARGETS,
        # For each row, its comparison with each row below it.
        "pairs": [[words.comparison(pair) for pair in compare_rows(row, rows[n:])] for n, row in enumerate(rows, 1)],
    }
