"""Makes pages of the README and the changelog, which lie outside docs/, and ranks the search."""

from pathlib import Path

from mkdocs.structure.files import File

ROOT = Path(__file__).parents[2]
PAGES = {"README.md": "index.md", "CHANGELOG.md": "changelog.md"}


def on_files(files, config):
    for source, page in PAGES.items():
        text = (ROOT / source).read_text().replace("](docs/", "](")
        for other, name in PAGES.items():
            text = text.replace(f"]({other}", f"]({name}")
        files.append(File.generated(config, page, content=text))
    return files


def on_page_markdown(markdown, page, **_):
    if page.file.src_uri == "changelog.md" or (page.parent and page.parent.title == "Contributing"):
        page.meta["search"] = {"boost": 0.001}  # a search shows the guides first
    for source, name in PAGES.items():
        markdown = markdown.replace(f"../{source}", name)
    return markdown
