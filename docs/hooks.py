"""MkDocs hooks that let the same Markdown work in a clone and on the site.

The README becomes the home page, and the changelog a page. A file that a page links to outside docs/
is copied into the site as plain text.
"""

import posixpath
import re
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files
from mkdocs.structure.pages import Page

ROOT = Path(__file__).parent.parent
CHANGELOG = "CHANGELOG.md"
RELATIVE_LINK = re.compile(r"(?<=\]\()\.\./[^)#]+(?=\))")


def on_files(files: Files, config: MkDocsConfig) -> Files:
    """Add the home page, and a copy of each linked source file."""
    sources = {
        _source_path(link, page)
        for page in files.documentation_pages()
        for link in RELATIVE_LINK.findall(page.content_string)
    }
    for path in filter(None, sources - {CHANGELOG}):
        files.append(File.generated(config, _copy_of(path), content=(ROOT / path).read_bytes()))
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    files.append(File.generated(config, "index.md", content=readme.replace("](docs/", "](")))
    changelog = (ROOT / CHANGELOG).read_text(encoding="utf-8")
    files.append(File.generated(config, CHANGELOG, content=changelog.replace("](docs/", "](")))
    return files


def on_page_markdown(markdown: str, page: Page, **_: object) -> str:
    """Point each link to a source file at its copy."""

    def redirect(link: re.Match[str]) -> str:
        if link[0] == f"../{CHANGELOG}":
            return CHANGELOG
        path = _source_path(link[0], page.file)
        return posixpath.relpath(_copy_of(path), posixpath.dirname(page.file.src_uri) or ".") if path else link[0]

    return RELATIVE_LINK.sub(redirect, markdown)


def _source_path(link: str, page: File) -> str | None:
    """The link's target from the repository's root, or None if the target is in docs/."""
    path = posixpath.normpath(posixpath.join("docs", posixpath.dirname(page.src_uri), link))
    return None if path.startswith("docs/") else path


def _copy_of(path: str) -> str:
    return f"source/{path}.txt"
