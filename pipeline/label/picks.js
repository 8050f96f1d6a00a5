"use strict";
const get = (id) => document.getElementById(id);
const { key, file, classes, order, before, items } = JSON.parse(get("task").textContent);
const KEYS = [..."1234567890"];
const MOST_SHOWN = 100;
const digits = order.every((name) => /^[0-9]$/.test(name));

// A class for each image so far, or "" for one that was skipped.
let answers = [];
let stored = true;
try {
  answers = JSON.parse(localStorage.getItem(key)) ?? [];
} catch {
  stored = false;
}

function matching() {
  const wanted = get("filter").value.trim().toLowerCase();
  const found = order.filter((name) => name.toLowerCase().includes(wanted));
  return found.sort((a, b) => (b.toLowerCase() === wanted) - (a.toLowerCase() === wanted)).slice(0, MOST_SHOWN);
}

const keyOf = (name, place) => (digits ? name : KEYS[place]);

function draw() {
  const item = items[answers.length];
  const labeled = answers.filter(Boolean).length;
  Object.assign(get("bar"), { max: items.length, value: answers.length });
  get("progress").textContent =
    `${labeled} labeled, ${answers.length - labeled} skipped, ${items.length - answers.length} to go.` +
    (stored ? "" : " This browser keeps no progress, so save before you leave.");
  get("shown").hidden = get("skip").disabled = !item;
  get("undo").disabled = !answers.length;
  get("filter").hidden = order.length <= KEYS.length;
  if (item) get("picture").src = item.picture;
  get("hint").textContent = !item
    ? "That was the last one. Save the CSV."
    : item.suggestion
      ? `Suggestion: ${item.suggestion}. Enter accepts it.`
      : "This image will score the model, so there is no suggestion. Skip it only if it has no class.";
  const buttons = matching().map((name, place) => {
    const button = Object.assign(document.createElement("button"), { disabled: !item, onclick: () => answer(name) });
    const hint = Object.assign(document.createElement("kbd"), { textContent: keyOf(name, place) });
    button.append(keyOf(name, place) ? hint : "", name);
    return button;
  });
  get("classes").replaceChildren(...buttons);
}

function change(next) {
  answers = next.slice(0, items.length);
  try {
    localStorage.setItem(key, JSON.stringify(answers));
  } catch {
    stored = false;
  }
  get("filter").value = "";
  document.activeElement.blur(); // or Enter would press the last button again
  draw();
}

const answer = (name) => change([...answers, name]);
const undo = () => change(answers.slice(0, -1));

function save() {
  const rows = items.map((item, at) => item.cells.with(1, answers[at] ? classes[answers[at]] : ""));
  const quoted = (cell) => `"${cell.replaceAll('"', '""')}"`;
  const lines = [...before, ...rows].map((row) => row.map(quoted).join(",") + "\r\n");
  const href = URL.createObjectURL(new Blob(["\ufeff", ...lines], { type: "text/csv" }));
  Object.assign(document.createElement("a"), { href, download: file }).click();
}

get("skip").onclick = () => answer("");
get("undo").onclick = undo;
get("save").onclick = save;
get("filter").oninput = draw;
document.onkeydown = (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.repeat) return;
  const pressed = event.key.toLowerCase();
  const named = matching().find((name, place) => keyOf(name, place) === pressed);
  const suggestion = items[answers.length]?.suggestion;
  if (event.target === get("filter")) {
    if (pressed === "enter" && matching().length) answer(matching()[0]);
    else return;
  } else if (named) answer(named);
  else if (pressed === "s") answer("");
  else if (pressed === "u" || pressed === "backspace") undo();
  else if (pressed === "/") get("filter").focus();
  else if (pressed === "enter" && suggestion && event.target === document.body) answer(suggestion);
  else return;
  event.preventDefault();
};
draw();
