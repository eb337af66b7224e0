// The page pulls: it asks for the next pictures only when it has shown the last, so nothing queues for it.
import { byId, element, keyedChildren, setMessage, setText } from "./elements.js";
import { EVENTS, STATES, countsOf, figuresOf, viewMeaning } from "./texts.js";

const PERIOD_MS = 80;
const RETRY_MS = 1000;
const TIMEOUT_MS = 10000;
const ENDING_TIMEOUT_MS = 60000; // the server holds that request for less
const SILENT = "stereofg is not answering: it was killed, or the network is down";

const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
const moment = (time) => new Date(time * 1000).toLocaleString();
let shownFrame = null;
let latest = null; // the last status

class Refused extends Error {}
class Locked extends Refused {}

async function call(path, method = "GET", timeout = TIMEOUT_MS) {
  const token = sessionStorage.getItem("token");
  const headers = token ? { Authorization: `Bearer ${token}` } : {};
  const response = await fetch(path, { method, headers, signal: AbortSignal.timeout(timeout) });
  if (response.ok) return response;
  const text = await response.text();
  throw Object.assign(response.status === 401 ? new Locked(text) : new Refused(text), { token });
}

function showState(state, trouble = "") {
  const [tone, meaning] = STATES[state];
  byId("state").dataset.tone = tone;
  setMessage(byId("state"), state);
  setMessage(byId("meaning"), meaning);
  setMessage(byId("trouble"), trouble);
  byId("views").classList.toggle("stale", !["learning", "training", "frozen"].includes(state));
  byId("login").hidden = state !== "locked";
}

// `status` is null while there is no run to control.
function showControls(status) {
  const refusals = status?.refusals ?? {};
  const reasons = [];
  for (const name of ["freeze", "relearn", "save"]) {
    const refusal = name === "freeze" && status?.frozen ? null : refusals[name];
    byId(name).disabled = !status || Boolean(refusal);
    if (refusal) reasons.push(`Cannot ${name}: ${refusal}.`);
  }
  setMessage(byId("refusals"), reasons.join(" "));
  if (status) byId("freeze").textContent = status.frozen ? "Unfreeze" : "Freeze";
}

function showSave(save) {
  const failed = Boolean(save?.error);
  const outcome = failed ? `Could not save ${save.file} (${save.error})` : `Saved ${save?.file}`;
  setMessage(byId("saved"), save ? `${outcome} at ${moment(save.time)}.` : "");
  byId("saved").classList.toggle("error", failed);
  byId("saved").role = failed ? "alert" : "status";
}

function showFigures(parent, figures) {
  const known = figures.filter(([, value]) => value !== null);
  const make = () => element("div", "", element("dt"), element("dd", "value"), element("dd", "note"));
  keyedChildren(parent, known.map(([name]) => name), make).forEach((figure, place) => {
    known[place].forEach((text, part) => setText(figure.children[part], text));
  });
}

function showEvents(events) {
  const newest = events.toReversed();
  const make = (text) => element("li", "", element("b", "", text), " ", element("span", "note"));
  keyedChildren(byId("events"), newest.map(({ text }) => text), make).forEach((line, place) => {
    const { text, time, first, count } = newest[place];
    const when = count > 1 ? `${count} times from ${moment(first)} to ${moment(time)}` : moment(time);
    setText(line.lastChild, `${when}. ${EVENTS[text] ?? ""}`);
  });
  byId("history").hidden = !events.length;
}

function showStatus(status) {
  latest = status;
  if (status.ending) showState(status.ending.how, status.ending.cause);
  else if (status.trouble) showState("no input", status.trouble);
  else showState(status.frozen ? "frozen" : status.trained ? "learning" : "training");
  showControls(status.ending ? null : status);
  showSave(status.last_save);
  showFigures(byId("figures"), figuresOf(status));
  byId("counts").hidden = !status.counts;
  showFigures(byId("counts"), status.counts ? countsOf(status.counts) : []);
  showEvents(status.events);
}

// A picture that is ready to show, or null if its view has just gone.
async function picture(name) {
  const response = await call(`view/${encodeURIComponent(name)}`).catch((error) => {
    if (!(error instanceof Refused)) throw error;
  });
  if (!response) return null;
  const image = Object.assign(new Image(), { alt: name, src: URL.createObjectURL(await response.blob()) });
  await image.decode();
  return image;
}

function newFigure(name) {
  const caption = element("figcaption", "", element("b", "", name), element("span", "note", viewMeaning(name)));
  const key = /disparity|depth/.test(name) ? [element("div", "key", element("span"), element("span"), element("span"))] : [];
  return element("figure", "", new Image(), ...key, caption);
}

function showKey(node, { unit, ticks }) {
  const [near, middle, far] = ticks.map((tick) => (tick === null ? "∞" : `${Number(tick.toPrecision(2))} ${unit}`));
  [`near, ${near}`, middle, `far, ${far}`].forEach((text, place) => setText(node.children[place], text));
}

async function showViews(status) {
  const images = (await Promise.all(status.views.map(picture))).filter(Boolean);
  keyedChildren(byId("views"), images.map((image) => image.alt), newFigure).forEach((figure, place) => {
    URL.revokeObjectURL(figure.firstChild.src);
    figure.firstChild.replaceWith(images[place]);
  });
  if (status.range_key) for (const node of document.querySelectorAll(".key")) showKey(node, status.range_key);
}

async function refresh() {
  const status = await (await call("status")).json();
  showStatus(status);
  if (status.frames !== shownFrame) await showViews(status);
  shownFrame = status.frames;
}

// Ask for the token, and wait until one has been typed.
async function logIn(wasWrong) {
  sessionStorage.removeItem("token");
  showState("locked");
  byId("wrong").hidden = !wasWrong;
  byId("token").value = "";
  byId("token").focus();
  await new Promise((resolve) => {
    byId("login").onsubmit = (event) => {
      event.preventDefault();
      // No token has other characters, and a header cannot hold them all.
      sessionStorage.setItem("token", byId("token").value.trim().replace(/[^!-~]/g, " ") || "?");
      byId("wrong").hidden = true;
      resolve();
    };
  });
}

async function control(name) {
  setMessage(byId("failure"), "");
  try {
    await call(`control/${name}`, "POST");
  } catch (error) {
    setMessage(byId("failure"), `Could not ${name}: ${error instanceof Refused ? error.message : "there was no answer"}.`);
  }
}

// One request is always open, and the server answers it as the run ends. A hidden tab gets that answer too.
let watching = null;
async function watchForEnding() {
  try {
    const status = await (await call("ending", "GET", ENDING_TIMEOUT_MS)).json();
    if (status.ending) showStatus(status);
  } catch {
    // The next status tells what is wrong.
  }
  watching = null;
}

byId("freeze").onclick = () => control(latest.frozen ? "unfreeze" : "freeze");
byId("relearn").onclick = () => byId("confirm").showModal();
byId("confirmed").onclick = () => control("relearn");
byId("save").onclick = () => control("save");

for (;;) {
  try {
    if (!latest?.ending) watching ??= watchForEnding();
    await Promise.all([document.hidden || refresh(), pause(PERIOD_MS)]);
  } catch (error) {
    showControls(null);
    if (error instanceof Locked) {
      await logIn(Boolean(error.token));
      continue;
    }
    await Promise.race([watching, pause(RETRY_MS)]);
    if (!latest?.ending) showState("offline", error instanceof Refused ? error.message : SILENT);
    shownFrame = null;
    await pause(RETRY_MS);
  }
}
