"""The style sheet of the inspection page."""

STYLE = """
:root { color-scheme: light dark; --page: #f6f7f9; --card: #fff; --ink: #1c2330; --quiet: #5f6b7c;
  --line: #dfe3ea; --bar: #3b76d6; --data: #17694a; --alarm: #a84a00; }
@media (prefers-color-scheme: dark) {
  :root { --page: #12151b; --card: #1b2029; --ink: #e4e8ef; --quiet: #98a3b3;
    --line: #2d3542; --bar: #6aa1f5; --data: #7fd6ae; --alarm: #ffb266; }
}
* { box-sizing: border-box; }
body { max-width: 1240px; margin: 0 auto; padding: 28px 20px 48px; background: var(--page);
  color: var(--ink); font: 14px/1.45 system-ui, sans-serif; overflow-wrap: anywhere; }
h1 { margin: 0 0 10px; font-size: 24px; }
h2 { margin: 30px 0 10px; font-size: 17px; }
h3 { display: flex; flex-wrap: wrap; justify-content: space-between; align-items: baseline;
  gap: 0 12px; margin: 0 0 6px; font-size: 15px; }
p { margin: 8px 0; }
ul, figure { margin: 0; padding: 0; list-style: none; }
code, .data, .records, .bars span { font: 12.5px/1.6 ui-monospace, monospace; }
code { color: var(--bar); }
.quiet { color: var(--quiet); }
.data { color: var(--data); }
.alarm { color: var(--alarm); font-weight: 600; }
.overview, .facts { display: flex; flex-wrap: wrap; align-items: baseline; gap: 2px 14px; }
.overview { gap: 6px; }
.overview li { padding: 3px 12px; }
.overview li:first-child { font-weight: 600; }
.overview li, article, .gallery figure, section > .bars, details, .records, table {
  border: 1px solid var(--line); border-radius: 8px; background: var(--card); }
article, section > .bars, details { padding: 12px 14px; }
.cards, .gallery { display: grid; gap: 12px; }
.cards { grid-template-columns: repeat(auto-fill, minmax(min(290px, 100%), 1fr)); }
article figure, .bars, details { margin-top: 10px; }
.histogram { display: flex; gap: 2px; height: 64px; border-bottom: 1px solid var(--line); }
.histogram div { display: flex; flex: 1; align-items: flex-end; }
.histogram div:hover { background: var(--line); }
.histogram i { width: 100%; }
i { display: block; background: var(--bar); border-radius: 2px; }
article figcaption { display: flex; justify-content: space-between; color: var(--quiet);
  font-size: 12px; }
.bars { display: grid; grid-template-columns: fit-content(55%) 1fr auto; gap: 1px 10px;
  align-items: center; }
.bars span { overflow: hidden; white-space: nowrap; text-overflow: ellipsis; }
.bars i { height: 10px; }
.bars b { font-weight: 400; font-size: 12.5px; text-align: right; white-space: nowrap; }
.gallery { grid-template-columns: repeat(auto-fill, minmax(156px, 1fr)); }
.gallery:has(audio) { grid-template-columns: repeat(auto-fill, minmax(min(290px, 100%), 1fr)); }
.gallery figure { overflow: hidden; }
.gallery img { display: block; width: 100%; aspect-ratio: 1; object-fit: contain;
  background: var(--line); }
.gallery .small { image-rendering: pixelated; }
.gallery audio { width: 100%; padding: 8px 8px 0; }
.gallery figcaption { padding: 6px 8px; font-size: 12px; }
.gallery figcaption div { display: -webkit-box; -webkit-box-orient: vertical;
  -webkit-line-clamp: 3; overflow: hidden; }
.records { margin: 0; padding: 8px 14px 8px 42px; }
.records li { margin: 4px 0; }
table { width: 100%; border-spacing: 0; }
td { padding: 3px 14px; vertical-align: baseline; }
summary { cursor: pointer; }
"""
