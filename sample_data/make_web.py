"""Makes three small sources of made-up web pages, with the junk, copies and leaks of a crawl."""

import json
import random
from pathlib import Path

WHO = ["baker", "sailor", "farmer", "teacher", "painter", "doctor", "miller", "weaver", "pilot"]
DOES = ["carried", "mended", "counted", "painted", "borrowed", "measured", "sold", "found", "hid"]
LOOKS = ["heavy", "narrow", "yellow", "broken", "quiet", "ancient", "wooden", "empty", "round"]
THINGS = ["basket", "ladder", "lantern", "saddle", "kettle", "window", "barrel", "compass", "rope"]
PLACES = ["harbour", "market", "bridge", "orchard", "station", "meadow", "library", "tower"]
WAYS = ["next to", "north of", "behind", "close to", "far from", "beyond"]
JUNK = [
    "Page not found.",
    "\n".join(f"- Buy the {look} {thing} and save" for look in LOOKS[:2] for thing in THINGS),
    " ".join(f"#{who} and the #{thing}" for who in WHO[:2] for thing in THINGS),
    "\n".join(["Sign in to read the rest of this page."] * 8),
]


def sentence(draw: random.Random) -> str:
    who, does, way, place = map(draw.choice, (WHO, DOES, WAYS, PLACES))
    (look, size), (thing, other) = draw.sample(LOOKS, 2), draw.sample(THINGS, 2)
    others = f"{draw.randrange(2, 99)} {other}s"
    return f"One {who} {does} the {look} {thing} and {others} {way} a {size} {place}."


def write(path: Path, records: list[dict[str, str]]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(record) + "\n" for record in records))


def main(folder: Path) -> None:
    draw, earlier = random.Random(0), list[str]()
    for source in "blogs", "news", "wiki":
        pages = [" ".join(sentence(draw) for _ in range(draw.randrange(5, 9))) for _ in range(12)]
        copies = [f"{page} Share this." for page in earlier[-2:]]
        earlier += pages
        texts = [*pages, *copies, *draw.sample(JUNK, 3)]
        draw.shuffle(texts)
        write(folder / f"{source}.jsonl", [{"source": source, "text": text} for text in texts])
    leaked = " ".join(earlier[3].split()[:20])
    write(folder / "questions.jsonl", [{"question": leaked}, {"question": sentence(draw)}])


if __name__ == "__main__":
    main(Path(__file__).parent / "web")
