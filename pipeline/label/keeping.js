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
  // An answer stands over the labels that came before it. The table has the last word where it has any other,
  // and on the answers of a save that was put in its place.
  const read = () => {
    void document.cookie; // waits for the browser, or on a busy machine Chromium may give a file an empty storage
    const all = stored().map((each) => ({ ...each, over: [each.over].flat(), label: tabled.get(each.row.fingerprint) }));
    const arrived = all.filter(({ row, over, label }) => row.label === label && !over.includes(label));
    const inPlace = Math.max(0, ...arrived.map(({ saved }) => saved ?? 0));
    for (const { key, row, over, saved, label } of all) {
      if (label !== undefined && saved <= inPlace) localStorage.removeItem(key);
      else if (!label || over.includes(label)) own.set(row.fingerprint, row);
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
    tried(() => {
      const key = task.key + row.fingerprint;
      const before = JSON.parse(localStorage.getItem(key));
      const over = new Set([tabled.get(row.fingerprint) ?? "", ...(before ? [before.over, before.row.label].flat() : [])]);
      localStorage.setItem(key, JSON.stringify({ row, over: [...over] }));
    });
  };
  keeper.saved = (now = Date.now()) =>
    tried(() => stored().forEach(({ key, ...rest }) => localStorage.setItem(key, JSON.stringify({ saved: now, ...rest }))));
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
  let moved = false;
  // A server that has started again has a new address, which only its own pages can work out.
  const follow = async (start) => {
    const hash = await crypto.subtle.digest("SHA-256", new TextEncoder().encode(`${task.secret} ${start} ${location.port}`));
    const token = [...new Uint8Array(hash, 0, 16)].map((byte) => byte.toString(16).padStart(2, "0")).join("");
    history.replaceState(null, "", `/${token}/`);
    moved = true;
  };
  const seen = () => JSON.stringify([keeper.state, keeper.trouble, unsent.size]);
  const exchange = async (more) => {
    const answers = [...unsent.values()];
    const before = seen();
    try {
      const send = () => fetch("state", { method: "POST", body: JSON.stringify({ answers, more }) });
      let response = await send();
      if (response.status === 403) response = await follow(response.headers.get("X-Start")).then(send);
      const text = await response.text();
      keeper.trouble = response.ok ? "" : `Not saved: ${text}`;
      if (response.ok) {
        keeper.state = JSON.parse(text);
        if (answers.length) refused = keeper.state.refused;
        if (refused.length) keeper.trouble = `${refused.length} not saved. ${refused[0]}`;
        for (const row of answers) if (unsent.get(row.fingerprint) === row) unsent.delete(row.fingerprint);
        if (moved && !unsent.size && !refused.length) location.reload(); // the run may have been updated meanwhile
      }
    } catch {
      keeper.trouble = `The server has stopped. ${unsent.size ? `${unsent.size} not saved: start it again, or save the CSV.` : "Start it again to go on."}`;
    }
    if (before !== seen()) changed();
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
