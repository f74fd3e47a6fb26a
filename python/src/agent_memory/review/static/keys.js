// Keys and selection. The forms also work without this script.
const rows = [...document.querySelectorAll("table.choose tbody tr")];
const boxes = [...document.querySelectorAll("input[name=ticked]")];
const selectAll = [...document.querySelectorAll("input.all")];
const status = document.querySelector("output");
// No row is current at first, so that a key pressed once too often acts on nothing.
let current = -1;
let sending = false;

const ticked = () => boxes.filter((box) => box.checked);
const boxesUnder = (all) => boxes.filter((box) => all.closest("table").contains(box));

function refresh() {
  rows.forEach((row, index) => row.classList.toggle("current", index === current));
  selectAll.forEach((all) => (all.checked = boxesUnder(all).every((box) => box.checked)));
  if (status && !sending) status.value = ticked().length ? `${ticked().length} selected` : "";
}

function move(step) {
  // The first move goes to the first row in sight.
  const top = document.querySelector(".actions")?.getBoundingClientRect().bottom ?? 0;
  const next = current < 0 ? rows.findIndex((row) => row.getBoundingClientRect().top >= top) : current + step;
  current = Math.min(Math.max(next, 0), rows.length - 1);
  rows[current]?.scrollIntoView({ block: "nearest" });
}

const commands = {
  j: () => move(1),
  k: () => move(-1),
  x: () => boxes[current]?.click(),
  "*": () => selectAll[0]?.click(),
  o: () => rows[current]?.querySelector("a.open").click(),
  Escape: () => document.querySelector(".outcome")?.remove(),
};

document.addEventListener("keydown", (event) => {
  const typing = event.target.matches("input:not([type=checkbox]), select");
  const leaving = event.key === "Escape" || (event.key === "Enter" && event.target.closest(".actions"));
  if (typing && leaving) event.target.blur();
  if (typing || event.ctrlKey || event.metaKey || event.altKey) return;
  if (Object.hasOwn(commands, event.key)) commands[event.key]();
  else if (!event.repeat) document.querySelector(`[data-key="${CSS.escape(event.key)}"]`)?.click();
  refresh();
});

document.addEventListener("click", (event) => {
  // The second half of a double click may land on the page that the first half loaded.
  if (event.detail > 1 && event.target.closest("button")) event.preventDefault();
  const row = rows.indexOf(event.target.closest("tr"));
  if (row < 0) return;
  current = row;
  refresh();
});

document.addEventListener("change", (event) => {
  const all = event.target;
  if (selectAll.includes(all)) boxesUnder(all).forEach((box) => (box.checked = all.checked));
  // A browser would restore ticks by position. A box's value names the memory and its revision.
  history.replaceState({ ticked: ticked().map((box) => box.value) }, "");
  refresh();
});

document.addEventListener("submit", (event) => {
  const form = event.target;
  if (form.method !== "post") return;
  const needsRow = form.matches(".choose");
  const question = event.submitter.dataset.confirm;
  if (sending || (needsRow && !ticked().length && current < 0) || (question && !confirm(question))) {
    return event.preventDefault();
  }
  if (needsRow) form.elements.current.value = boxes[current]?.value ?? "";
  sessionStorage.setItem(location.href, scrollY);
  sending = true;
  document.body.classList.add("sending");
  if (status) status.value = "Working…";
});

// A page that the browser kept whole would still be sending, and be out of date.
window.addEventListener("pageshow", (event) => event.persisted && location.reload());

if (history.state) boxes.forEach((box) => (box.checked = history.state.ticked.includes(box.value)));
if (sessionStorage.getItem(location.href)) scrollTo(0, Number(sessionStorage.getItem(location.href)));
sessionStorage.removeItem(location.href);
refresh();
