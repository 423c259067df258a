// The input form: filling it from the server's setup, and reading a scan request from it.

import { count } from "./draw.js";

const byId = (id) => document.getElementById(id);
const usesRegion = () => byId("form").elements.source.value === "region";

export function fillForm(setup) {
  const { limits, genome, models } = setup;
  byId("sequence-hint").textContent =
    `FASTA, a table or one sequence a line; up to ${count(limits.sequences)} sequences and ${count(limits.bases)} bases.`;
  if (genome) {
    byId("source").hidden = false;
    byId("region").placeholder = genome.example;
    byId("region-hint").textContent = `In ${genome.name}; 1-based and inclusive, up to ${count(limits.bases)} bases.`;
  }
  byId("source").onchange = () => {
    byId("region-fields").hidden = !usesRegion();
    byId("sequence-fields").hidden = usesRegion();
  };

  const select = byId("model");
  for (const [group, members] of Map.groupBy(models, (model) => model.group)) {
    const parent = Object.assign(document.createElement("optgroup"), { label: group });
    parent.append(...members.map((model) => new Option(model.label, model.name)));
    select.append(parent);
  }
  select.onchange = () => (byId("model-hint").textContent = models.find((model) => model.name === select.value).about);
  select.onchange();

  // The text box and the file are alternatives: using one clears the other.
  byId("file").onchange = () => (byId("sequences").value = "");
  byId("sequences").oninput = () => (byId("file").value = "");
  byId("example").onclick = () => {
    byId("file").value = "";
    byId("sequences").value = exampleFasta();
  };
  byId("scan").disabled = false;
}

/** The body of a scan request, as JSON text. */
export async function readForm(limits) {
  const request = { model: byId("model").value, both_strands: byId("both-strands").checked };
  const [file] = byId("file").files;
  if (usesRegion()) request.region = byId("region").value.trim() || byId("region").placeholder;
  else if (file) Object.assign(request, { sequences: await readFile(file, limits), source: file.name });
  else request.sequences = byId("sequences").value;
  const body = JSON.stringify(request);
  if (new Blob([body]).size > limits.bytes) throw new Error(limits.refusal);
  return body;
}

async function readFile(file, limits) {
  const stream = /\.gz$/i.test(file.name) ? file.stream().pipeThrough(new DecompressionStream("gzip")) : file.stream();
  const reader = stream.pipeThrough(new TextDecoderStream("utf-8", { fatal: true })).getReader();
  let text = "";
  try {
    // Stop early, so that a whole genome chosen by mistake is refused at once.
    for (let piece; text.length <= limits.bytes && !(piece = await reader.read()).done; ) text += piece.value;
  } catch {
    throw new Error(`${file.name} is not UTF-8 text, or is a damaged gzip file. Save it again as plain FASTA.`);
  }
  return text;
}

/** Simulated DNA: poor in CpGs, as most of a mammal's genome is, with a CpG island in the middle. */
function exampleFasta() {
  let state = 7;
  const random = () => (state = (state * 48271) % 2147483647) / 2147483647;
  let letters = "";
  while (letters.length < 12000) {
    const inIsland = Math.abs(letters.length - 6000) < 600;
    const base = (random() < (inIsland ? 0.68 : 0.44) ? "CG" : "AT")[Math.floor(2 * random())];
    if (base !== "G" || !letters.endsWith("C") || random() < (inIsland ? 0.85 : 0.2)) letters += base;
  }
  return `>simulated_island\n${letters}\n`;
}
