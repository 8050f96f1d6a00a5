const get = (id) => document.getElementById(id);
const make = (tag, values, ...children) => {
  const element = Object.assign(document.createElement(tag), values);
  element.append(...children);
  return element;
};
const { none: NONE, fresh: NEW, skipped: SKIPPED } = task.words;
const KEYS = [..."1234567890"];
const MOST_SHOWN = 100;
const known = new Map(task.classes.map((each) => [each.name, each]));
const digits = task.classes.every(({ name }) => /^[0-9]$/.test(name));
const hotkeys = digits || !task.classes.some(({ name }) => /^[0-9]/.test(name));

// An apostrophe keeps a spreadsheet from running a name.
const asCell = (name) => known.get(name)?.cell ?? name.replace(/^[-=+@－＝＋＠]/, "'$&");
const asName = (cell) => (known.has(cell) ? cell : cell.replace(/^'(?=[-=+@－＝＋＠])/, ""));
const isOpen = (item) => !item.row.label && item.row.remark !== SKIPPED;

const keeper = (task.served ? onServer : inBrowser)(draw);
let rows = []; // the table, with the answers
let items = []; // those of its rows that have a picture
let shown; // the item on display, which stays there whatever the server picks meanwhile
let notice = "";
let doubted = ""; // a typed name that Enter has asked about once
let differing = []; // loaded rows that would change an answer
let next = []; // pictures that load ahead

function gather() {
  const { state } = keeper;
  const rest = new Map(keeper.answers());
  rows = state.rows.map((row) => {
    const own = rest.get(row.fingerprint);
    rest.delete(row.fingerprint);
    return own ? { ...row, label: own.label, remark: own.remark } : row;
  });
  rows.push(...rest.values());
  const earlier = new Map(items.map((item) => [item.row.fingerprint, item]));
  items = rows
    .map((row) => ({ ...(state.items[row.fingerprint] ?? earlier.get(row.fingerprint)), row }))
    .filter((item) => item.picture);
  if (shown && !items.some((item) => item.row.fingerprint === shown.row.fingerprint)) {
    items[items.some(isOpen) ? items.findIndex(isOpen) : items.length] = shown;
  }
  shown = shown ? items.find((item) => item.row.fingerprint === shown.row.fingerprint) : items.find(isOpen);
}

const newClasses = () => [...new Set(rows.filter((row) => row.remark === NEW).map((row) => asName(row.label)))];

// What the buttons offer: the classes that match what was typed, the closest first.
function choices() {
  const typed = get("filter").value.trim().replace(/\s+/g, " ");
  const rank = (name) => (name.toLowerCase() === typed.toLowerCase() ? -1 : name.toLowerCase().indexOf(typed.toLowerCase()));
  const names = [...new Set([...known.keys(), ...newClasses(), NONE])];
  const found = names.filter((name) => name.toLowerCase().includes(typed.toLowerCase()));
  found.sort((a, b) => rank(a) - rank(b));
  const offered = found.filter((name, place) => place < MOST_SHOWN || name === NONE).map((name, place) => {
    const key = digits ? known.has(name) && name : KEYS[place];
    const within = /\p{L}/u.test(name[rank(name) - 1] ?? ""); // as "cat" is in "bobcat"
    return { name, key: hotkeys && !typed && name !== NONE && key, similar: within };
  });
  const similar = found.length ? [] : names.filter((name) => alike(name.toLowerCase(), typed.toLowerCase())).map((name) => ({ name, similar: true }));
  return typed && !found.some((name) => rank(name) < 0) ? [...offered, ...similar, { name: typed, fresh: true }] : offered;
}

// Whether two names differ in one place, by two letters at most.
function alike(one, other) {
  const shortest = Math.min(one.length, other.length);
  let same = 0;
  while (same < shortest && one[same] === other[same]) same++;
  for (let back = 1; same < shortest && one.at(-back) === other.at(-back); back++) same++;
  return same > 0 && Math.max(one.length, other.length) - same <= 2;
}

function hint([first]) {
  const typed = get("filter").value.trim();
  if (first.similar) return `Did you mean ${first.name}? Esc clears; Enter ${doubted === typed ? "again" : "twice"} adds “${typed}”.`;
  if (typed) return first.fresh ? `Enter adds the new class “${typed}”. Esc clears.` : `Enter chooses ${first.name}.`;
  if (shown.row.label) return `Your answer: ${asName(shown.row.label)}.`;
  if (shown.row.suggestion) return `Suggestion: ${asName(shown.row.suggestion)}. Enter accepts it.`;
  return shown.row.purpose === "test" ? "This image will score the model, so there is no suggestion." : "";
}

function command() {
  const listed = newClasses().map((name) => (/[,"]/.test(name) ? `"${name.replaceAll('"', '""')}"` : name));
  const word = `--new_classes=${listed.join(",")}`;
  const quoted = !task.windows ? `'${word.replaceAll("'", `'"'"'`)}'` : /[$`%!"“”„]|\\$/.test(word) ? `'${word.replace(/['‘’‚‛]/g, "$&$&")}'` : `"${word}"`;
  return listed.length ? `${task.command} ${quoted}` : task.command;
}

// The second click of a double click would answer for the next picture.
const once = (work) => (event) => event.detail > 1 || work();

function tile(picture, caption, item) {
  const values = { disabled: !item, ariaCurrent: String(Boolean(item) && item === shown), onclick: () => (show(item), scrollTo(0, 0)) };
  return make("button", values, make("img", { src: picture, alt: "", loading: "lazy" }), make("span", {}, caption));
}

function draw() {
  gather();
  const { state } = keeper;
  const labeled = rows.filter((row) => row.label).length;
  const open = items.filter(isOpen).length + state.later;
  const skipped = items.filter((item) => !item.row.label && !isOpen(item)).length;
  Object.assign(get("bar"), { max: labeled + skipped + open, value: labeled + skipped });
  get("progress").textContent = `${labeled} labeled, ${skipped} skipped, ${open} to go.`;
  get("outlook").replaceChildren(...(state.busy ? ["Scoring your answers."] : state.outlook).map((line) => make("p", {}, line)));
  get("saved").textContent = keeper.trouble || notice;
  get("saved").className = keeper.trouble && "wrong";
  get("frame").hidden = get("choices").hidden = get("forward").disabled = !shown;
  get("end").hidden = Boolean(shown);
  get("more").hidden = !task.served || open > 0;
  get("test").hidden = get("more").hidden || state.busy || !state.needed;
  get("test").textContent = `Test it on ${state.needed} more`;
  get("back").disabled = !items.length || shown === items[0];
  get("forward").textContent = shown && !isOpen(shown) ? "Next →" : "Skip →";
  get("command").textContent = command();
  get("ending").textContent = open
    ? "Picking the next images."
    : task.served && (keeper.trouble || keeper.answers().size)
      ? `That was the last one, but not every answer is known to be in ${task.file}. Keep this tab open, or save the CSV.`
      : task.served
        ? `That was the last one, and every answer is in ${task.file}. Update the model:`
        : `That was the last one. Save the CSV, put it in place of ${task.file}, and update the model for its verdict:`;
  if (shown) {
    if (get("picture").getAttribute("src") !== shown.picture || (get("picture").complete && !loaded())) get("picture").src = shown.picture;
    get("name").textContent = get("name").title = shown.name;
    drawChoices();
    enable();
  }
  next = items.filter(isOpen).slice(0, 4).map((item) => make("img", { src: item.picture }));
  Object.assign(get("overrule"), { hidden: !differing.length, textContent: `Take the file's ${differing.length}` });
  const answered = items.filter((item) => !isOpen(item));
  get("overview").replaceChildren(...answered.map((item) => tile(task.served ? `${item.picture}/small` : item.picture, asName(item.row.label) || SKIPPED, item)));
  const suspects = state.suspects.flatMap((each) => {
    const item = items.find(({ row }) => row.fingerprint === each.fingerprint);
    const caption = `${each.name}: labeled ${each.label}, but looks like ${each.expected}`;
    return item && asName(item.row.label) !== each.label ? [] : [tile(each.picture, caption, item)];
  });
  get("suspects").replaceChildren(...suspects);
  get("doubts").hidden = !suspects.length;
  const own = suspects.filter((each) => !each.disabled).length;
  Object.assign(get("review"), { hidden: !own, textContent: `Check ${own} label${own > 1 ? "s" : ""}` });
}

function drawChoices() {
  if (!shown) return;
  const offered = choices();
  get("hint").textContent = hint(offered);
  const current = asName(shown.row.label);
  // A button that is replaced between press and release takes no click.
  const drawn = JSON.stringify([offered, current]);
  if (get("classes").dataset.drawn === drawn) return;
  get("classes").dataset.drawn = drawn;
  const buttons = offered.map(({ name, key, fresh }) => {
    const examples = known.get(name)?.examples.slice(0, known.size > 4 ? 1 : 2) ?? [];
    const parts = [key && make("kbd", {}, key), ...examples.map((src) => make("img", { src, alt: "" })), fresh ? `New class: ${name}` : name];
    return make("button", { onclick: once(() => answer(name)), ariaCurrent: String(name === current) }, ...parts.filter(Boolean));
  });
  get("classes").replaceChildren(...buttons);
}

function show(item) {
  shown = item;
  get("filter").value = get("picture").className = doubted = "";
  document.activeElement.blur(); // or Enter would press the last button again
  draw();
}

// Without a name, the picture is skipped.
function answer(name) {
  if (!shown) return;
  const remark = !name ? SKIPPED : known.has(name) || name === NONE ? "" : NEW;
  notice = remark === NEW && !newClasses().includes(name) ? `Added the class “${name}”. Back changes that.` : "";
  differing = [];
  keeper.keep({ ...shown.row, label: name && asCell(name), remark });
  show(undefined);
}

const step = (by) => show(items[Math.max(0, (shown ? items.indexOf(shown) : items.length) + by)]);
const forward = () => shown && (isOpen(shown) ? answer("") : step(1));

function save() {
  const href = URL.createObjectURL(new Blob([asCsv(rows)], { type: "text/csv" }));
  make("a", { href, download: task.file }).click();
  keeper.saved?.();
  notice = `Saved ${rows.filter((row) => row.label).length} labels as ${task.file}, among this browser's downloads.`;
  draw();
}

// A file may be older than this page's answers, so it only fills in.
async function load({ target }) {
  if (!target.files.length) return;
  const read = fromCsv(await target.files[0].text()).filter((row) => row.label && row.fingerprint).map((row) => ({ remark: "", ...row }));
  const pictures = new Set(task.pictures.split(" "));
  const names = new Set([...known.keys(), ...newClasses(), NONE].map((name) => name.toLowerCase()));
  const own = read.filter((row) => pictures.has(row.fingerprint.slice(3, 11)) && (row.remark === NEW || names.has(asName(row.label).toLowerCase())));
  const given = new Map(rows.map((row) => [row.fingerprint, row.label]));
  const fresh = own.filter((row) => !given.get(row.fingerprint));
  fresh.forEach(keeper.keep);
  differing = own.filter((row) => (given.get(row.fingerprint) || row.label) !== row.label);
  notice = [
    read.length ? `Loaded ${fresh.length} labels.` : "That file has no labels from this page.",
    differing.length && `${differing.length} differ from your answers, which stay.`,
    read.length > own.length && `Left out ${read.length - own.length} of another run's images or classes.`,
  ].filter(Boolean).join(" ");
  target.value = "";
  show(undefined);
  scrollTo(0, 0);
}

function zoom({ offsetX, offsetY, target }) {
  const frame = get("frame");
  const factor = Math.max(3, target.naturalWidth / frame.clientWidth, target.naturalHeight / frame.clientHeight);
  target.style.setProperty("--zoom", `${100 * factor}%`);
  if (target.classList.toggle("zoomed")) frame.scrollTo(offsetX * (factor - 1), offsetY * (factor - 1));
}

// While a picture loads, the browser goes on showing the one before.
const loaded = () => !task.served || (get("picture").complete && get("picture").naturalWidth > 0);
const enable = () => (get("classes").disabled = !loaded());

function inSight() {
  const { top, height } = get("frame").getBoundingClientRect();
  const middle = top + height / 2;
  if (middle < 0 || middle > innerHeight) return void scrollTo(0, 0);
  return loaded();
}

function enter(typed) {
  if (!typed) {
    const name = asName(shown.row.label || (shown.row.suggestion ?? ""));
    return name && answer(name);
  }
  const offered = choices();
  if (!offered[0].similar) return answer(offered[0].name);
  if (doubted === typed) return answer(offered.at(-1).name);
  doubted = typed;
  drawChoices();
}

// No letter is a command, so that a name can be typed at any time.
function press(event) {
  const { key, target } = event;
  const typed = get("filter").value.trim();
  if (event.isComposing || event.keyCode === 229) return; // the key is an input method's
  if (event.ctrlKey || event.metaKey || event.altKey || (event.repeat && (!typed || key === "Enter"))) return;
  if (["Enter", " "].includes(key) && target !== document.body && target !== get("filter")) return;
  const named = choices().find((each) => each.key === key);
  const answers = named ? () => answer(named.name) : { Enter: () => enter(typed), ArrowRight: !typed && forward }[key];
  if (answers) shown && inSight() && answers();
  else if (key === "Escape") show(shown);
  else if (!typed && key === "ArrowLeft") step(-1), scrollTo(0, 0);
  else return void ((key.trim().length === 1 || ["Backspace", "Delete"].includes(key)) && get("filter").focus());
  event.preventDefault();
}

get("back").onclick = () => step(-1);
get("forward").onclick = once(forward);
get("save").onclick = once(save);
get("more").onclick = once(() => keeper.more("train"));
get("test").onclick = once(() => keeper.more("test"));
get("review").onclick = () => get("doubts").scrollIntoView();
get("load").onchange = load;
get("overrule").onclick = () => (differing.splice(0).forEach(keeper.keep), (notice = "Took the file's labels."), draw());
Object.assign(get("picture"), { onclick: zoom, onload: enable, onerror: () => (enable(), setTimeout(draw, 1000)) });
get("filter").oninput = drawChoices;
document.onkeydown = press;
const examples = task.classes.flatMap((each) => each.examples);
document.querySelectorAll(".example").forEach((image, at) => (image.src = examples[at]));
draw();
