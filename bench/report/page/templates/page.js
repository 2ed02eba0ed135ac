"use strict";

const SECONDS_PER_UNIT = { ns: 1e-9, µs: 1e-6, ms: 1e-3 };
const FRAME_INTERVAL_MS = 160;

// "1,200", "3.5 ms" and "2.10x (2.05-2.20)" are quantities; a name such as "4a" is not.
function parseQuantity(text) {
  const match = text.replaceAll(",", "").match(/^[±~]?(-?[\d.]+(?:e[-+]?\d+)?)(?:$|[x%]| (\S+))/);
  return match ? Number(match[1]) * (SECONDS_PER_UNIT[match[2]] ?? 1) : NaN;
}

function sortByColumn(header) {
  const body = header.closest("table").tBodies[0];
  const sign = header.getAttribute("aria-sort") === "ascending" ? -1 : 1;
  for (const other of header.parentNode.cells) other.removeAttribute("aria-sort");
  header.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
  const getText = (row) => row.cells[header.cellIndex].textContent.trim();
  const nonBlankRows = [...body.rows].filter(getText);
  const isNumeric = nonBlankRows.every((row) => !Number.isNaN(parseQuantity(getText(row))));
  const compare = isNumeric
    ? (a, b) => parseQuantity(a) - parseQuantity(b)
    : new Intl.Collator("en", { numeric: true }).compare;
  // Blank cells stay last, in both sort directions.
  body.prepend(...nonBlankRows.sort((a, b) => sign * compare(getText(a), getText(b))));
}

for (const header of document.querySelectorAll(".sortable th")) {
  header.addEventListener("click", () => sortByColumn(header));
}

// Scroll a focused header out from under the sticky name column.
for (const table of document.querySelectorAll(".sortable")) {
  table.addEventListener("focusin", ({ target }) => {
    const stickyHeader = table.querySelector("th.name");
    if (stickyHeader.contains(target)) return;
    target.scrollIntoView({ block: "nearest", inline: "nearest" });
    const overlap = stickyHeader.getBoundingClientRect().right - target.getBoundingClientRect().left;
    if (overlap > 0) table.parentNode.scrollLeft -= overlap + 4;
  });
}

for (const player of document.querySelectorAll(".player")) {
  const frames = player.parentNode.querySelectorAll("image");
  const epochs = player.dataset.epochs.split(" ");
  const [button, slider, label] = player.children;
  let timer = null;
  const showFrame = (frameIndex, isPlaying) => {
    clearTimeout(timer);
    frames.forEach((frame, n) => frame.setAttribute("visibility", n === frameIndex ? "visible" : "hidden"));
    slider.value = frameIndex;
    label.textContent = `epoch ${epochs[frameIndex]}`;
    timer = isPlaying && frameIndex + 1 < frames.length ? setTimeout(showFrame, FRAME_INTERVAL_MS, frameIndex + 1, true) : null;
    button.textContent = timer ? "Pause" : "Play";
  };
  const pause = () => showFrame(slider.valueAsNumber, false);
  const play = () => showFrame((slider.valueAsNumber + 1) % frames.length, true);
  button.addEventListener("click", () => (timer ? pause() : play()));
  slider.addEventListener("pointerdown", pause);
  slider.addEventListener("input", pause);
  addEventListener("pageshow", pause);
}

// Expand a collapsed section when a link targets it, and expand all sections for printing.
const sections = [...document.querySelectorAll("details")];
const expandLinkedSection = () => sections.find((each) => `#${each.id}` === location.hash)?.setAttribute("open", "");
addEventListener("hashchange", expandLinkedSection);
expandLinkedSection();
addEventListener("beforeprint", () => {
  const collapsed = sections.filter((section) => !section.open);
  for (const section of collapsed) section.open = true;
  addEventListener("afterprint", () => collapsed.forEach((section) => (section.open = false)), { once: true });
});
