// What the page says about each state, picture, figure and event.

// For each state, its tone and its meaning.
export const STATES = {
  learning: ["good", "The background keeps adapting. Freeze stops that, Relearn forgets it, and Save writes it to a file."],
  training: ["busy", "The first background is being learned. Nothing is detected until that is done."],
  frozen: ["held", "Objects are detected, but the background is not updated."],
  "no input": ["bad", "No usable frames are coming. The background is kept."],
  locked: ["held", "This preview needs a token."],
  finished: ["plain", "The run has reached the end of its input, or of its --duration."],
  stopped: ["plain", "The run was stopped, and has closed its outputs."],
  failed: ["bad", "The run has ended with an error."],
  offline: ["bad", "This page goes on by itself when the run is back."],
};

const RANGE = "Black is unknown.";
const VIEWS = {
  overlay: "The camera's picture, with the foreground in red and any shadows in blue.",
  disparity: `How near each point is, from the two views. ${RANGE}`,
  depth: `How near each point is, from the depth map. ${RANGE}`,
  background: "What the scene is thought to look like when it is empty.",
  "background disparity": `How near the empty scene is. ${RANGE}`,
  "background depth": `How near the empty scene is. ${RANGE}`,
  "colour cue": "White where the colour or the brightness is not the background's.",
  "texture cue": "White where fine detail has appeared or gone.",
  "shape cue": "White where the pattern around a point has changed, whatever its brightness.",
  "range cue": "White where something is nearer than the background.",
  "core cue": "The shape cue, shrunk to what is surely foreground.",
  "border cue": "The band around the core, in which colour decides.",
  "refined cue": "The core and the part of the border that differs in colour, cleaned up. This is the mask.",
};
export const viewMeaning = (name) => VIEWS[name] ?? "White where this step of the method saw foreground.";

const fixed = (value, digits, unit) => (value === null ? null : value.toFixed(digits) + unit);

// Each figure's name, value and meaning. One whose value is null is left out.
export const figuresOf = (status) => [
  ["Frame rate", fixed(status.fps, 1, " /s"), "Masks made each second, lately."],
  ["Delay", fixed(status.delay_ms, 0, " ms"), "From a frame's capture to its mask."],
  ["Frames", status.frames, "Masks made since the start."],
  ["Dropped", status.dropped, "Frames passed over to keep up."],
  ["Skew", fixed(status.skew_ms, 1, " ms"), "The time between the two cameras' frames. Over 10 ms bends the range."],
  ["Method", status.method, "How foreground is told from background."],
  ["Back end", status.backend, "What computes stereo and shape."],
  ["Source", status.source, "Where the frames come from."],
];

// The same for what is being counted.
export const countsOf = ({ in_view, seen, lines, zones }) => [
  ["In view", in_view, "Each has a box in the overlay, with its identity and any height."],
  ["Seen", seen, "Identities since the start. Someone who comes back gets a new one."],
  ...lines.map(({ name, direction, way, count }) => [
    `Line ${name}, ${direction > 0 ? "+1" : "-1"}`, count, `Crossings from ${way}${direction > 0 ? ", as the arrow points" : ""}.`,
  ]),
  ...zones.map(({ name, inside, entries, most }) => [
    `Zone ${name}`, inside, `Inside now. Entries: ${entries}. Most at once: ${most}.`,
  ]),
];

// An event that is not listed is shown by its name alone.
export const EVENTS = {
  lighting: "The light differs from the background's.",
  "camera moved": "The camera has been turned or shifted.",
  "view blocked": "Something covers the camera.",
  "scene changed": "The camera sees another scene than it had learned.",
  "source lost": "The source stopped giving frames.",
  "source restored": "The source gives frames again.",
  "format changed": "The frames have another shape or bit depth than the model's.",
  restarted: "This run adds to the outputs of an earlier one.",
  frozen: "Learning was stopped.",
  unfrozen: "Learning was resumed.",
  relearning: "The background was forgotten.",
  saved: "The model was written.",
  "save failed": "The model could not be written.",
};
