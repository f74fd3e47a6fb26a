// Keys and selection. The forms also work without this script.
const rows = [...document.querySelectorAll("table.choose tbody tr")];
const boxes = rows.map((row) => row.querySelector("input"));
const all = document.getElementById("all");
// No row is current at first, so that a key pressed once too often acts on nothing.
let current = -1;

const selected = () => boxes.filter((box) => box.checked).length;

function refresh() {
  if (!all) return;
  rows.forEach((row, index) => row.classList.toggle("current", index === current));
  const count = selected();
  all.checked = count > 0 && count === boxes.length;
  document.querySelector("output").value = count ? `${count} selected ·` : "";
}

function move(step) {
  current = Math.min(Math.max(current + step, 0), rows.length - 1);
  rows[current]?.scrollIntoView({ block: "nearest" });
}

const commands = {
  j: () => move(1),
  k: () => move(-1),
  x: () => boxes[current]?.click(),
  "*": () => all?.click(),
  o: () => rows[current]?.querySelector("a.open").click(),
};

document.addEventListener("keydown", (event) => {
  const typing = event.target.matches("input:not([type=checkbox]), select");
  if (typing && ["Enter", "Escape"].includes(event.key)) event.target.blur();
  if (typing || event.ctrlKey || event.metaKey || event.altKey) return;
  if (Object.hasOwn(commands, event.key)) commands[event.key]();
  else if (!event.repeat) document.querySelector(`[data-key="${CSS.escape(event.key)}"]`)?.click();
  refresh();
});

document.addEventListener("change", (event) => {
  if (event.target === all) boxes.forEach((box) => (box.checked = all.checked));
  refresh();
});

document.addEventListener("submit", (event) => {
  const { always, confirm: question } = event.submitter.dataset;
  if (all && always === undefined && !selected()) {
    if (current < 0) return event.preventDefault();
    boxes[current].click();
  }
  if (question && !confirm(question)) event.preventDefault();
});

refresh();
