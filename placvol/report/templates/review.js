"use strict";
const $ = (id) => document.getElementById(id);
const element = (tag, properties) => Object.assign(document.createElement(tag), properties);
const { columns, rows, meanings } = JSON.parse($("data").textContent);
const scans = rows.map((row) => Object.fromEntries(columns.map((column, index) => [column, row[index]])));
const byId = new Map(scans.map((scan) => [scan.id, scan]));
const ROW_HEIGHT = 28, WORDS = { accept: "accepted", reject: "rejected" };
let listed = [], place = 0, lastDecided;

// Pages opened from files may all share one storage, so each key starts with a hash of this page's path.
const study = [...decodeURI(location.pathname)].reduce((hash, letter) => BigInt.asUintN(64, hash * 1099511628211n ^ BigInt(letter.codePointAt(0))), 1n);
const prefix = `placvol1:${study.toString(36)}:`;

function notify(text) {
  Object.assign($("notice"), { textContent: text, hidden: !text });
}

function usingStorage(action) {
  try {
    action();
  } catch {
    notify("This browser is not keeping your decisions. Save them before you close or reload the page.");
  }
}

// A choice is a decision that placvol review has not applied yet. It holds only for the outline that was shown.
function loadChoices() {
  let outdated = 0;
  for (const scan of scans) scan.choice = null;
  for (const key of Object.keys(localStorage).filter((key) => key.startsWith(prefix))) {
    const scan = byId.get(key.slice(prefix.length)), choice = JSON.parse(localStorage.getItem(key));
    if (!scan || choice.revision > scan.revision) continue;  // stored by a newer copy of this page
    if (choice.revision < scan.revision) localStorage.removeItem(key);
    else if (choice.outline === scan.outline_key) scan.choice = choice;
    else outdated += 1;
  }
  if (outdated) notify(`Decisions that no longer apply, since the scan or its outline has changed: ${outdated}. Decide those again.`);
}

function setChoice(scan, decision) {
  const [reviewer, note] = [$("reviewer").value.trim(), $("note").value.trim()];
  scan.choice = decision && { decision, reviewer, note, outline: scan.outline_key, revision: scan.revision };
  usingStorage(() => decision ? localStorage.setItem(prefix + scan.id, JSON.stringify(scan.choice)) : localStorage.removeItem(prefix + scan.id));
}

const decisionOf = (scan) => scan.choice?.decision ?? (scan.is_open ? "" : scan.decision);
const FILTERS = {
  all: () => true,
  open: (scan) => !decisionOf(scan),
  flagged: (scan) => scan.flags > 0,
  accept: (scan) => decisionOf(scan) === "accept",
  reject: (scan) => decisionOf(scan) === "reject",
};

// Only the rows in view exist, so the list costs the same for any number of scans.
function drawList() {
  $("rows").style.height = `${listed.length * ROW_HEIGHT}px`;
  const first = Math.floor($("list").scrollTop / ROW_HEIGHT);
  const inView = listed.slice(first, first + Math.ceil($("list").clientHeight / ROW_HEIGHT) + 1);
  $("rows").replaceChildren(...inView.map((scan, offset) => {
    const mark = decisionOf(scan) || (scan.flags ? "flagged" : "");
    const row = element("div", { className: first + offset === place ? "current" : "", title: scan.id, onclick: () => show(first + offset) });
    row.style.top = `${(first + offset) * ROW_HEIGHT}px`;
    row.append(element("span", { textContent: scan.id }), element("span", { className: mark, textContent: WORDS[mark] ?? mark }));
    return row;
  }));
}

const urlId = (scan) => scan.id.split("/").map(encodeURIComponent).join("/");
const pictures = (scan) => scan?.pictured ? ["planes", "overlays"].map((folder) => element("img", { src: `${folder}/${urlId(scan)}.jpg?${scan.outline_key}`, alt: "" })) : [];

function drawScan(scan) {
  const decision = scan.choice?.decision ?? scan.decision, codes = new Set(`${scan.reason};${scan.draft_reason}`.split(";"));
  const applied = `${scan.corrected ? "corrected and " : ""}${WORDS[decision]} by ${scan.reviewer}`;
  const interval = scan.volume_low_ml === null ? "" : ` (90% interval ${scan.volume_low_ml.toFixed(1)} to ${scan.volume_high_ml.toFixed(1)})`;
  $("name").textContent = scan.id;
  $("state").className = decision;
  $("state").textContent = scan.choice ? `${WORDS[decision]}, not yet applied` : decision ? applied : scan.status === "ok" ? "passed every check" : "awaits review";
  $("facts").textContent = [`${scan.volume_ml.toFixed(1)} mL${interval}`, scan.position === "none" ? "" : scan.position, `doubt ${scan.doubt.toFixed(2)}`, `${place + 1} of ${listed.length}`].filter(Boolean).join(" · ");
  $("reasons").replaceChildren(...[...[...codes].map((code) => meanings[code]), scan.message].filter(Boolean).map((text) => element("li", { textContent: text })));
  $("note").value = scan.choice?.note ?? scan.note;
  $("accept").disabled = !scan.volume_ml || !scan.pictured;
  const missing = "There is no picture. Keep this page in its run folder, and repeat placvol run to draw it.";
  const images = pictures(scan);
  for (const image of images) image.onerror = () => {
    if (!image.isConnected) return;
    $("picture").replaceChildren(missing);
    $("accept").disabled = true;
  };
  $("picture").replaceChildren(...(images.length ? images : [missing]));
  pictures(listed[place + 1]);  // fetched ahead
}

function show(index) {
  place = Math.max(0, Math.min(index, listed.length - 1));
  const scan = listed[place], list = $("list"), top = place * ROW_HEIGHT;
  $("scan").hidden = !scan;
  if (scan) {
    drawScan(scan);
    history.replaceState(null, "", `#${urlId(scan)}`);
  }
  $("rows").style.height = `${listed.length * ROW_HEIGHT}px`;
  list.scrollTop = Math.min(top, Math.max(list.scrollTop, top + ROW_HEIGHT - list.clientHeight));
  drawList();
  const count = (test) => scans.filter(test).length;
  $("tally").textContent = `${count(FILTERS.accept)} accepted, ${count(FILTERS.reject)} rejected, ${count(FILTERS.open)} undecided`;
  $("save").disabled = !scans.some((each) => each.choice);
}

function relist() {
  const text = $("search").value.trim().toLowerCase();
  listed = scans.filter((scan) => FILTERS[$("filter").value](scan) && scan.id.toLowerCase().includes(text));
  show(0);
}

function open(scan) {
  if (!listed.includes(scan)) [listed, $("search").value, $("filter").value] = [scans, "", "all"];
  show(listed.indexOf(scan));
}

function openLinked() {
  const id = decodeURIComponent(location.hash.slice(1));
  if (id && !byId.has(id)) notify(`This run has no outline for ${id}.`);
  if (byId.has(id)) open(byId.get(id));
  else show(place);
}

function decide(decision) {
  if (!listed.length) return;
  setChoice(lastDecided = listed[place], decision);
  show(place + 1);
}

// On a scan with no choice, the one to undo is the last, since deciding moves on.
function undo() {
  const scan = listed[place]?.choice ? listed[place] : lastDecided;
  if (!scan) return;
  setChoice(scan, null);
  open(scan);
}

function save() {
  // The apostrophe keeps a spreadsheet from taking text for a formula, and the mark at the start tells it UTF-8.
  const cell = (text) => `"${text.replace(/^(?='*[=+\-@]|[\t\r])/, "'").replaceAll('"', '""')}"`;
  const lines = scans.filter((scan) => scan.choice).map(({ id, choice }) =>
    [id, choice.decision, "", choice.reviewer || $("reviewer").value.trim(), choice.note, choice.outline].map(cell).join());
  const text = ["\ufeffid,decision,corrected_mask,reviewer,note,outline", ...lines, ""].join("\r\n");
  element("a", { href: URL.createObjectURL(new Blob([text], { type: "text/csv" })), download: "decisions.csv" }).click();
}

Object.entries({
  accept: () => decide("accept"),
  reject: () => decide("reject"),
  undo,
  save,
  previous: () => show(place - 1),
  next: () => show(place + 1),
  outline: () => $("outline").setAttribute("aria-pressed", !$("picture").classList.toggle("plain")),
}).forEach(([id, action]) => $(id).addEventListener("click", action));

const KEYS = { a: "accept", r: "reject", u: "undo", o: "outline", s: "save", arrowleft: "previous", arrowup: "previous", arrowright: "next", arrowdown: "next" };
addEventListener("keydown", (event) => {
  const key = event.key.toLowerCase();
  if (event.target.matches("input, select")) return void (["enter", "escape"].includes(key) && event.target.blur());
  if (!KEYS[key] || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  if (!event.repeat || key.startsWith("arrow")) $(KEYS[key]).click();  // a key held down must not accept unseen scans
});
$("search").addEventListener("input", relist);
$("filter").addEventListener("change", () => { relist(); $("filter").blur(); });
$("note").addEventListener("input", () => listed[place]?.choice && setChoice(listed[place], listed[place].choice.decision));
$("reviewer").addEventListener("input", () => usingStorage(() => localStorage.setItem("placvol1-reviewer", $("reviewer").value)));
$("list").addEventListener("scroll", drawList);
addEventListener("resize", drawList);
addEventListener("hashchange", openLinked);

function start() {
  addEventListener("storage", () => { usingStorage(loadChoices); show(place); });
  usingStorage(() => {
    $("reviewer").value = localStorage.getItem("placvol1-reviewer") ?? "";
    loadChoices();
  });
  listed = scans;
  if (!scans.length) notify("No scan has an outline. The report gives the cause for each.");
  openLinked();
}

// Now and then Chromium gives a file that is still loading an empty localStorage, which also drops what is written.
// Listening for its events counts as use. It has not been seen once IndexedDB has answered, so ask that first.
new Promise((done) => {
  Object.assign(indexedDB.open("placvol"), { onsuccess: done, onerror: done });
  setTimeout(done, 3000);
}).then(start, start);
