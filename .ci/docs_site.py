"""Turns the README and docs/ into a static site, and fails on a link that leads nowhere.

The pages are flat and carry their own style, so the site opens from a folder, with no server.
"""

import html
import re
import shutil
from pathlib import Path

import markdown  # type: ignore[import-untyped]

STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; max-width: 58em; margin: 2em auto; padding: 0 1em }
nav a { margin-right: 1em }
pre { background: #f2f4f7; padding: .8em; overflow-x: auto }
img { max-width: 100% }
table { border-collapse: collapse }
th, td { border: 1px solid #dfe3e8; padding: .3em .6em; text-align: left }
"""


def page_name(source: Path) -> str:
    return "index.html" if source.name == "README.md" else f"{source.stem.lower()}.html"


def write_site(root: Path, site: Path) -> None:
    sources = [
        root / "README.md",
        *sorted((root / "docs").glob("*.md")),
        root / "CHANGELOG.md",
        root / "MAINTAINERS.md",
    ]
    links = [f'<a href="{page_name(source)}">{source.stem.lower()}</a>' for source in sources]
    site.mkdir()
    for source in sources:

        def relink(found: re.Match[str], source: Path = source) -> str:
            target = (source.parent / found[2]).resolve(strict=True)
            if target not in sources:
                shutil.copy(target, site)
            return f'{found[1]}="{page_name(target) if target in sources else target.name}'

        text = source.read_text()
        body = markdown.markdown(text, extensions=["tables", "fenced_code", "toc"])
        body = re.sub(r'\b(href|src)="([^":#]+)(?=["#])', relink, body)
        title = html.escape(text.splitlines()[0].lstrip("# "))
        head = f'<meta charset="utf-8"><title>{title}</title><style>{STYLE}</style>'
        page = f'<!DOCTYPE html>\n<html lang="en">{head}\n<nav>{" ".join(links)}</nav>\n{body}\n'
        (site / page_name(source)).write_text(page)
