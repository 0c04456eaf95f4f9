"""The page of `inspect --html`."""

import base64
import html
import io
import json
import os
import re
import shutil
import subprocess
import threading
import wave
from functools import partial
from html.parser import HTMLParser
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
from PIL import Image

import dscli

pytestmark = pytest.mark.usefixtures("no_new_processes")

MARKUP = "\"'></title></style><script>document.title='owned'</script><img src=/leak onerror=x()>"


class Elements(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.found = []
        self.feed(text)

    def handle_starttag(self, name, attributes):
        self.found.append((name, dict(attributes)))


def encoded(kind, shade):
    out = io.BytesIO()
    Image.new("RGB", (12, 9), (shade, 0, 0)).save(out, kind)
    return out.getvalue()


def pictures(page):
    sources = [attributes["src"] for name, attributes in Elements(page).found if name == "img"]
    return [np.asarray(Image.open(io.BytesIO(base64.b64decode(s.split(",")[1])))) for s in sources]


def test_each_image_stands_beside_its_own_label(cli):
    cli.tfrecord("d.tfrecord", [{"image": encoded("PNG", i), "label": i} for i in range(200)])
    assert "200 records" in cli("inspect d.tfrecord --html out/page.html").text
    figures = re.findall(r"<figure><img.*?</figure>", (cli / "out/page.html").read_text())
    assert len(figures) == 48
    for figure in figures:
        shade = pictures(figure)[0][0, 0, 0]
        assert f">label</span> {shade}<" in figure and f"record {shade}<" in figure


@pytest.mark.parametrize(
    ("shape", "shown"),
    [
        ((9, 7), lambda a: a),
        ((9, 7, 1), lambda a: a[..., 0]),
        ((9, 7, 3), lambda a: a),
        ((9, 7, 4), lambda a: a),
        ((3, 9, 7), lambda a: a.transpose(1, 2, 0)),
        ((2, 9, 7, 3), lambda a: a[0]),
        ((640, 8), lambda a: a[::2, ::2]),
    ],
)
def test_uint8_tensors_are_pictures(cli, shape, shown):
    array = np.random.default_rng(0).integers(0, 256, (3, *shape), np.uint8)
    found = pictures(dscli.read(cli.npy("d.npy", array)).inspect().to_html())
    assert [each.tolist() for each in found] == [shown(each).tolist() for each in array]


def test_other_arrays_are_not(cli):
    for array in (
        np.zeros((3, 9, 7), np.int32),
        np.zeros((3, 64), np.uint8),
        np.zeros((3, 2, 2), np.uint8),
    ):
        assert "Gallery" not in dscli.read(cli.npy("d.npy", array)).inspect().to_html()


def test_sounds_can_be_played(cli):
    out = io.BytesIO()
    with wave.open(out, "wb") as file:
        file.setparams((1, 1, 4096, 0, "NONE", ""))
        file.writeframes(bytes(28))
    page = dscli.read(cli.tfrecord("d.tfrecord", [{"clip": out.getvalue()}])).inspect().to_html()
    assert f'<audio src="data:audio/wav;base64,{base64.b64encode(out.getvalue()).decode()}"' in page


@pytest.mark.slow
def test_the_page_stays_small_and_says_what_it_left_out(cli):
    cli.tfrecord("d.tfrecord", [{"image": encoded("PNG", 0) + bytes(5_000_000)}] * 5)
    page = dscli.read(cli / "d.tfrecord").inspect().to_html()
    assert len(pictures(page)) == 2 and "3 more would have made this page too large" in page


def test_it_replaces_a_file_only_when_forced_and_never_an_input(cli):
    cli.jsonl("d.jsonl", [{"a": 1}])
    (cli / "bad.jsonl").write_text('{"a":1}\n{"a"\n')
    (cli / "page.html").write_text("old")
    assert "--force" in cli("inspect d.jsonl --html page.html", code=2).stderr
    cli("inspect bad.jsonl --html page.html --force", code=3)
    assert "also the input" in cli("inspect d.jsonl --html d.jsonl --force", code=2).stderr
    cli("inspect d.jsonl --html . --force", code=2)
    assert (cli / "page.html").read_text() == "old"
    cli("inspect d.jsonl --html page.html --force")
    assert (cli / "page.html").read_bytes() == cli("inspect d.jsonl --html -").stdout
    assert cli.names() == ["bad.jsonl", "d.jsonl", "page.html"]


@pytest.fixture
def chromium():
    found = next(
        filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None
    )
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("chromium is not on PATH")
    return found


# The page has no script of its own, so a page around it reports what the browser made of it.
FRAME = """<link rel="icon" href="data:,"><iframe src="page.html" width="400" height="900"></iframe>
<script>onload = () => {
  const page = frames[0].document, all = (selector) => [...page.querySelectorAll(selector)];
  document.body.textContent = JSON.stringify({
    title: page.title,
    images: all("img").map((image) => [image.naturalWidth, image.naturalHeight]),
    bars: all(".histogram i").filter((bar) => bar.offsetHeight && bar.offsetWidth).length,
    scripts: all("script").length,
    overflows: page.documentElement.scrollWidth > 400,
    names: all("h3 span").map((name) => name.textContent),
    captions: all(".gallery figcaption").map((caption) => caption.textContent),
  });
}</script>"""


@pytest.mark.slow
def test_a_browser_shows_it_loads_nothing_else_and_takes_data_for_text(cli, chromium):
    kinds = ["JPEG", "PNG", "GIF", "WebP"]
    records = [
        {"image": encoded(kind, 9), "label": MARKUP, MARKUP: at} for at, kind in enumerate(kinds)
    ]
    cli.tfrecord("<b>&.tfrecord", records)
    cli("inspect '<b>&.tfrecord' --html page.html")
    (cli / "frame.html").write_text(FRAME)
    requested = []

    class Handler(SimpleHTTPRequestHandler):
        def log_request(self, *_):
            requested.append(self.path)

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=cli.path)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        flags = [
            "--headless",
            "--disable-gpu",
            "--disable-quic",
            "--no-first-run",
            "--disable-sync",
            "--dump-dom",
            "--disable-background-networking",
            "--disable-component-update",
        ]
        flags += [f"--user-data-dir={cli / 'profile'}", *["--no-sandbox"] * (os.geteuid() == 0)]
        address = f"http://127.0.0.1:{server.server_port}/frame.html"
        try:
            done = subprocess.run(
                [chromium, *flags, address], capture_output=True, timeout=120, check=True
            )
        finally:
            server.shutdown()
    seen = json.loads(html.unescape(re.search("<body>(.*)</body>", done.stdout.decode(), re.S)[1]))
    assert requested == ["/frame.html", "/page.html"]
    assert seen["title"] == "<b>&.tfrecord · dscli inspect"
    assert seen["images"] == [[12, 9]] * 4 and seen["bars"] >= 4
    assert not seen["scripts"] and not seen["overflows"]
    assert seen["names"] == [MARKUP, "image", "label"]
    assert all("<script>document.title" in caption for caption in seen["captions"])
    elements = Elements((cli / "page.html").read_text()).found
    links = [value for _, each in elements for key, value in each.items() if key in ("src", "href")]
    assert all(link.startswith("data:") for link in links)
