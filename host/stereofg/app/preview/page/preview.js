// The page pulls: it asks for the next pictures only when it has shown the last, so nothing queues for it.
const PERIOD_MS = 80;
const byId = (id) => document.getElementById(id);
const figures = new Map();
let shownFrame = null;
let frozen = false;

function element(tag, ...children) {
  const made = document.createElement(tag);
  made.append(...children); // strings become text, never markup
  return made;
}

async function call(path, method = "GET") {
  const token = sessionStorage.getItem("token");
  const headers = token ? { Authorization: `Bearer ${token}` } : {};
  const response = await fetch(path, { method, headers, signal: AbortSignal.timeout(10000) });
  byId("login").hidden = response.status !== 401;
  return response;
}

function showState(state, trouble) {
  byId("state").textContent = byId("state").className = state;
  byId("trouble").hidden = !trouble;
  byId("trouble").textContent = trouble;
  byId("views").classList.toggle("stale", Boolean(trouble));
}

function showStatus(status) {
  frozen = status.frozen;
  showState(status.trouble ? "no input" : frozen ? "frozen" : "learning", status.trouble);
  const fixed = (value, digits, unit) => (value === null ? null : value.toFixed(digits) + unit);
  const rows = Object.entries({
    "Frame rate": fixed(status.fps, 1, " /s"),
    Delay: fixed(status.delay_ms, 0, " ms"),
    "Back end": status.backend,
    Method: status.method,
    Frames: status.frames,
    Dropped: status.dropped,
    Skew: fixed(status.skew_ms, 1, " ms"),
    Source: status.source,
    "Last event": status.events.at(-1)?.text ?? null,
  }).filter(([, value]) => value !== null);
  byId("figures").replaceChildren(...rows.map(([name, value]) => element("div", element("dt", name), element("dd", value))));
  const line = ({ time, text }) => element("li", `${new Date(time * 1000).toLocaleString()}: ${text}`);
  byId("events").replaceChildren(...status.events.map(line).reverse());
  byId("freeze").textContent = frozen ? "Unfreeze" : "Freeze";
  byId("freeze").disabled = byId("relearn").disabled = false;
  byId("save").disabled = !status.can_save;
  byId("save").title = status.can_save ? "Write the model file" : "Start with --save-model FILE to save";
}

async function showView(name) {
  const response = await call(`view/${encodeURIComponent(name)}`);
  if (!response.ok) return;
  const image = figures.get(name).firstChild;
  const previous = image.src;
  image.src = URL.createObjectURL(await response.blob());
  URL.revokeObjectURL(previous);
  await image.decode();
}

async function showViews(names) {
  if (names.join() !== [...figures.keys()].join()) {
    figures.clear();
    for (const name of names) {
      figures.set(name, element("figure", Object.assign(new Image(), { alt: name }), element("figcaption", name)));
    }
    byId("views").replaceChildren(...figures.values());
  }
  await Promise.all(names.map(showView));
}

async function refresh() {
  const response = await call("status");
  if (!response.ok) throw new Error(await response.text());
  const status = await response.json();
  showStatus(status);
  if (status.frames !== shownFrame) await showViews(status.views);
  shownFrame = status.frames;
}

byId("freeze").onclick = () => call(frozen ? "control/unfreeze" : "control/freeze", "POST");
byId("relearn").onclick = () => call("control/relearn", "POST");
byId("save").onclick = () => call("control/save", "POST");
byId("login").onsubmit = (event) => {
  event.preventDefault();
  sessionStorage.setItem("token", byId("token").value);
};

for (;;) {
  const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
  try {
    await Promise.all([document.hidden || refresh(), pause(PERIOD_MS)]);
  } catch (error) {
    showState("offline", error instanceof TypeError ? "stereofg is not answering" : error.message);
    for (const button of document.querySelectorAll("nav button")) button.disabled = true;
    await pause(1000);
  }
}
