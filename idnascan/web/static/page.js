// What the page shows, and the requests that fetch it.

import { count, drawAttention, drawEffects, drawLogo, drawTrack } from "./draw.js";
import { fillForm, readForm } from "./form.js";

const byId = (id) => document.getElementById(id);
const STRANDS = { "+": "+", "-": "−", ".": "both" };
const shown = { scan: null, record: 0, start: 0, end: 0, track: null, page: null, site: null };

async function ask(path, options) {
  const response = await fetch(`api/${path}`, options).catch(() => {
    throw new Error("The server does not answer. Start it again with `idnascan serve`.");
  });
  const answer = await response.json();
  if (!response.ok) throw new Error(answer.error);
  return answer;
}

const askRecord = (part, query) => ask(`scans/${shown.scan.id}/${shown.record}/${part}?${new URLSearchParams(query)}`);

// Actions run one after another, so that a slow answer can never overwrite a later one.
let queue = Promise.resolve();
function act(action) {
  queue = queue.then(async () => {
    document.body.classList.add("busy");
    byId("error").hidden = true;
    try {
      await action();
    } catch (error) {
      Object.assign(byId("error"), { textContent: error.message, hidden: false }).scrollIntoView({ block: "nearest" });
    }
    document.body.classList.remove("busy");
  });
}

function element(tag, text, properties = {}) {
  return Object.assign(document.createElement(tag), { textContent: text, ...properties });
}

function scoreCell(score) {
  if (score === null) return element("td", "–");
  const [cell, meter] = [element("td", score.toFixed(3)), element("span", "", { className: "meter" })];
  meter.style.setProperty("--share", `${100 * score}%`);
  cell.append(meter);
  return cell;
}

function tableRow(cells, action) {
  const row = element("tr", "", { tabIndex: 0, onclick: () => act(action) });
  row.onkeydown = (event) => event.key === "Enter" && row.click();
  row.append(...cells);
  return row;
}

function markRow(body, index) {
  [...body.rows].forEach((row, i) => (row.ariaCurrent = String(i === index)));
}

async function runScan(limits) {
  Object.assign(byId("scan"), { disabled: true, textContent: "Scanning…" });
  byId("result").hidden = byId("records").hidden = true;
  try {
    const body = await readForm(limits);
    shown.scan = await ask("scans", { method: "POST", headers: { "Content-Type": "application/json" }, body });
  } finally {
    Object.assign(byId("scan"), { disabled: false, textContent: "Scan" });
  }
  const { id, notes, records, downloads } = shown.scan;
  byId("notes").replaceChildren(...notes.map((note) => element("li", note)));
  byId("downloads").replaceChildren(
    ...downloads.map(({ label, file }) => element("a", `↓ ${label}`, { href: `api/scans/${id}/${file}`, download: file })),
  );
  byId("record-rows").replaceChildren(
    ...records.map(({ name, sites, mean }, index) => {
      const cells = [element("td", name, { title: name }), element("td", count(sites), { className: "number" })];
      return tableRow([...cells, scoreCell(mean)], () => showRecord(index));
    }),
  );
  byId("records").hidden = records.length < 2;
  byId("welcome").hidden = true;
  await showRecord(Math.max(records.findIndex((record) => record.sites), 0));
}

async function showRecord(index) {
  const { name, start, end, sites, mean } = shown.scan.records[index];
  Object.assign(shown, { record: index, site: null });
  markRow(byId("record-rows"), index);
  byId("title").textContent = `${name}:${count(start + 1)}-${count(end)}`;
  const parts = [`${count(sites)} ${shown.scan.rule} site${sites === 1 ? "" : "s"}`, `model ${shown.scan.model}`];
  if (sites) parts.splice(1, 0, `mean score ${mean.toFixed(3)}`);
  byId("summary").textContent = parts.join(" · ");
  await showStretch(start, end);
  if (sites === 1) await showSite(shown.page.rows[0].position);
}

async function showStretch(start, end) {
  const record = shown.scan.records[shown.record];
  Object.assign(shown, { start, end, track: await askRecord("track", { start, end }) });
  // This draws the track, which the button and the hint must not get ahead of.
  await showPage(0);
  byId("zoom-out").hidden = start === record.start && end === record.end;
  byId("track-hint").textContent = shown.track.binned
    ? "Each dot is the mean of a bin, over its range. Drag to zoom in to single sites."
    : "Click a site to open it. Drag to zoom.";
}

/** The table from `offset`, or at the page `holding` a position. */
async function showPage(offset, holding = "") {
  const { start, end } = shown;
  const page = (shown.page = await askRecord("sites", { start, end, order: byId("order").value, offset, holding }));
  byId("site-rows").replaceChildren(
    ...page.rows.map(({ position, strand, context, score }) => {
      const cells = [count(position + 1), STRANDS[strand], context].map((text) => element("td", text));
      return tableRow([...cells, scoreCell(score)], () => showSite(position));
    }),
  );
  const last = page.offset + page.rows.length;
  byId("page").textContent = page.total ? `${count(page.offset + 1)}–${count(last)} of ${count(page.total)}` : "No sites";
  byId("previous").disabled = page.offset === 0;
  byId("next").disabled = last >= page.total;
  byId("result").hidden = false;
  draw();
}

async function showSite(position) {
  byId("site-summary").textContent = "Trying every substitution…";
  shown.site = await askRecord("explanation", { position });
  if (shown.page.rows.some((row) => row.position === position)) draw();
  else await showPage(0, position);
  byId("site-title").scrollIntoView({ block: "nearest" });
}

function draw() {
  const { track, site, page } = shown;
  drawTrack(byId("track"), track, site, {
    zoom: (start, end) => act(() => showStretch(start, end)),
    open: (position) => act(() => showSite(position)),
  });
  markRow(byId("site-rows"), page.rows.findIndex((row) => row.position === site?.position));
  byId("site-figures").hidden = !site;
  if (!site) {
    byId("site-title").textContent = "Explanation";
    byId("site-summary").textContent = "Open a site in the track or the table to see which bases its score rests on.";
    return;
  }
  byId("site-title").textContent = `${site.context} at ${count(site.position + 1)}: score ${site.score.toFixed(3)}`;
  byId("site-summary").textContent = site.about;
  byId("attention-figure").hidden = !site.attention;
  drawLogo(byId("logo"), site);
  drawEffects(byId("effects"), site);
  if (site.attention) drawAttention(byId("attention"), site);
}

act(async () => {
  const setup = await ask("setup");
  const turnPage = (pages) => () => act(() => showPage(Math.max(shown.page.offset + pages * shown.page.size, 0)));
  byId("form").onsubmit = (event) => {
    event.preventDefault();
    act(() => runScan(setup.limits));
  };
  byId("order").onchange = () => act(() => showPage(0));
  byId("previous").onclick = turnPage(-1);
  byId("next").onclick = turnPage(1);
  byId("zoom-out").onclick = () => {
    const { start, end } = shown.scan.records[shown.record];
    act(() => showStretch(start, end));
  };
  window.onresize = () => byId("result").hidden || draw();
  fillForm(setup);
});
