// Where answers are kept: in the browser, or by the server. An answer is a row of the table.
const task = JSON.parse(document.getElementById("task").textContent);

// Each answer has a key of its own, so that neither a second tab nor a new page loses any.
function inBrowser(changed) {
  const own = new Map();
  const tabled = new Map(task.state.rows.map((row) => [row.fingerprint, row.label]));
  const keeper = { state: task.state, trouble: "", answers: () => own };
  const stored = () =>
    Object.keys(localStorage)
      .filter((key) => key.startsWith(task.key))
      .map((key) => ({ key, ...JSON.parse(localStorage.getItem(key)) }));
  const read = () => {
    // The table has the last word where its label has changed since, and on a save that was put in its place.
    const inPlace = stored().some(({ row, saved, over }) => saved && row.label !== over && row.label === tabled.get(row.fingerprint));
    for (const { key, row, over, saved } of stored()) {
      if (saved && inPlace && tabled.has(row.fingerprint)) localStorage.removeItem(key);
      else if ((tabled.get(row.fingerprint) || over) === over) own.set(row.fingerprint, row);
    }
  };
  const tried = (work) => {
    try {
      work();
    } catch {
      keeper.trouble = "This browser keeps no progress, so save before you leave.";
    }
  };
  keeper.keep = (row) => {
    own.set(row.fingerprint, row);
    const over = tabled.get(row.fingerprint) ?? "";
    tried(() => localStorage.setItem(task.key + row.fingerprint, JSON.stringify({ row, over })));
  };
  keeper.saved = () =>
    tried(() => stored().forEach(({ key, ...rest }) => localStorage.setItem(key, JSON.stringify({ ...rest, saved: true }))));
  tried(read);
  addEventListener("storage", () => (tried(read), changed()));
  return keeper;
}

// Answers wait in `unsent` until the server has written them.
function onServer(changed) {
  const unsent = new Map();
  const keeper = { state: task.state, trouble: "", answers: () => unsent };
  let refused = [];
  let last = Promise.resolve();
  const exchange = async (more) => {
    const answers = [...unsent.values()];
    const before = [keeper.state.revision, keeper.trouble].join();
    try {
      const response = await fetch("state", { method: "POST", body: JSON.stringify({ answers, more }) });
      const text = await response.text();
      keeper.trouble = response.ok ? "" : `Not saved: ${text}`;
      if (response.ok) {
        keeper.state = JSON.parse(text);
        if (answers.length) refused = keeper.state.refused;
        if (refused.length) keeper.trouble = `${refused.length} not saved. ${refused[0]}`;
        for (const row of answers) if (unsent.get(row.fingerprint) === row) unsent.delete(row.fingerprint);
      }
    } catch {
      keeper.trouble = `The server has stopped. ${unsent.size ? "Save the CSV, to keep your last answers." : "It has every answer."}`;
    }
    if (before !== [keeper.state.revision, keeper.trouble].join()) changed();
  };
  const sync = (more = null) => (last = last.then(() => exchange(more)));
  const poll = () => sync().then(() => setTimeout(poll, keeper.state.busy ? 200 : 1000));
  keeper.keep = (row) => (unsent.set(row.fingerprint, row), sync());
  keeper.more = sync;
  addEventListener("beforeunload", (event) => unsent.size && event.preventDefault());
  poll();
  return keeper;
}

function asCsv(rows) {
  const names = [...new Set(rows.flatMap(Object.keys))];
  const line = (cells) => cells.map((cell) => `"${(cell ?? "").replaceAll('"', '""')}"`).join(",") + "\r\n";
  return "\ufeff" + line(names) + rows.map((row) => line(names.map((name) => row[name]))).join("");
}

// A spreadsheet may have saved it with semicolons or tabs.
function fromCsv(text) {
  const delimiter = text.match(/[,;\t]/)?.[0] ?? ",";
  const lines = [[]];
  for (const [, quoted, plain, end] of text.matchAll(`(?:"((?:[^"]|"")*)"|([^${delimiter}\r\n]*))(${delimiter}|\r?\n|$)`)) {
    lines.at(-1).push(quoted?.replaceAll('""', '"') ?? plain);
    if (end !== delimiter) lines.push([]);
  }
  return lines.slice(1).map((cells) => Object.fromEntries(lines[0].map((name, at) => [name, cells[at] ?? ""])));
}
