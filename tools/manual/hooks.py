"""Gives MkDocs the manual as it lies in the checkout, so that the same links work in both.

The index, docs/README.md, is the navigation. A source file that a page links to becomes a page.
"""

import os
import re
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from mkdocs.exceptions import PluginError
from mkdocs.structure.files import File, InclusionLevel

ROOT = Path(__file__).resolve().parents[2]
INDEX = ROOT / "docs/README.md"
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
PICTURES = {".png", ".svg"}
LINK = re.compile(r"\]\(([^():#\s]+)(?:#[^()\s]*)?\)")
LANGUAGES = {".build": "meson", ".cu": "cuda", ".md": "text", "": "text"}


def name_of(path: Path) -> str:
    return os.path.relpath(path, ROOT)


def navigation() -> list[Any]:
    """A section for each heading of the index, with the pages that the rows below it start with."""
    sections: dict[str, dict[str, str | None]] = {}
    for section in INDEX.read_text().split("\n## ")[1:]:
        rows = re.findall(r"^\| \[(.*?)\]\((.*?)\)", section, re.MULTILINE)
        sections[section.splitlines()[0]] = {name_of(INDEX.parent / to): text for text, to in rows}

    listed = {"README.md", name_of(INDEX)}.union(*sections.values())
    for page in PAGES:
        if name_of(page) not in listed:
            folder = page.parent.name.capitalize()
            heading = next((each for each in sections if each.capitalize() == folder), "More")
            sections.setdefault(heading, {})[name_of(page)] = None

    return [
        {"Overview": "README.md"},
        {"The manual": name_of(INDEX)},
        {"C++ reference": "cpp/index.html"},
        *(
            {heading: [{title: page} if title else page for page, title in pages.items()]}
            for heading, pages in sections.items()
        ),
    ]


class Listing(File):  # type: ignore[misc]
    """A source file as a page. Otherwise a browser would download it."""

    def __init__(self, name: str, config: Any) -> None:
        super().__init__(name, None, config.site_dir, False, dest_uri=f"{name}.html")
        self.inclusion = InclusionLevel.NOT_IN_NAV
        suffix = Path(name).suffix
        self.content_string = (
            "---\nsearch: {exclude: true}\nhide: [toc]\n---\n"
            f"# `{name}`\n\n````{LANGUAGES.get(suffix, suffix[1:])}\n{(ROOT / name).read_text()}\n````"
        )

    def is_documentation_page(self) -> bool:
        return True


def pages_and_what_they_link_to(config: Any) -> Iterator[File]:
    targets = (page.parent / to for page in PAGES for to in LINK.findall(page.read_text()))
    # MkDocs itself reports the links that lead to no file.
    for path in {*PAGES, *(to.resolve() for to in targets if to.is_file())}:
        if path in PAGES or path.suffix in PICTURES:
            yield File(name_of(path), ROOT, config.site_dir, use_directory_urls=False)
        elif path.is_relative_to(ROOT):
            yield Listing(name_of(path), config)


def cpp_reference(config: Any) -> Iterator[File]:
    for header in ROOT.glob("include/**/*.h*"):
        for page in re.findall(r"`(docs/[^`]+\.md)`", header.read_text()):
            if ROOT / page not in PAGES:
                raise PluginError(f"{name_of(header)} links to {page}, which does not exist")

    with tempfile.TemporaryDirectory() as folder:
        settings = f"@INCLUDE = tools/manual/Doxyfile\nOUTPUT_DIRECTORY = {folder}"
        if subprocess.run(
            ["doxygen", "-"], input=settings.encode(), cwd=ROOT, check=False
        ).returncode:
            raise PluginError("Doxygen found the faults above")
        for path in filter(Path.is_file, Path(folder).rglob("*")):
            yield File.generated(config, str(path.relative_to(folder)), content=path.read_bytes())


def on_config(config: Any) -> None:
    config.nav = navigation()


def on_files(files: Any, config: Any) -> None:
    for file in [*pages_and_what_they_link_to(config), *cpp_reference(config)]:
        files.append(file)


def on_page_markdown(markdown: str, **_: Any) -> str:
    """In a table, GitHub wants a bar in code to be escaped, and MkDocs would show the backslash."""

    def unescaped(row: re.Match[str]) -> str:
        return re.sub("`[^`]+`", lambda code: code[0].replace("\\|", "|"), row[0])

    return re.sub(r"^ *\|.*", unescaped, markdown, flags=re.MULTILINE)
