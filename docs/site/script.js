// The search reads a leading dash as "without", so `--checkpoint` would find nothing.
document.addEventListener(
  "input",
  ({ target }) => {
    if (!target.matches(".md-search__input")) return;
    const words = target.value.replace(/(^|\s)-+(?=\w)/g, "$1");
    if (words !== target.value) target.value = words;
  },
  true,
);

// The button of a terminal's block copies its commands, without prompts or output.
for (const block of document.querySelectorAll(".language-console")) {
  const commands = block.querySelector("code").textContent.matchAll(/^\$ ((?:.*\\\n)*.*)/gm);
  block.dataset.copy = Array.from(commands, (found) => found[1]).join("\n");
}
