// Changing the page in place, so that pictures do not blink and a selection holds.

export const byId = (id) => document.getElementById(id);

export function element(tag, className = "", ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children); // strings become text, never markup
  return made;
}

const isSelected = (node) => !getSelection().isCollapsed && getSelection().containsNode(node, true);

// Text that is selected stands still, so that it can be copied.
export function setText(node, text) {
  if (node.textContent !== String(text) && !isSelected(node)) node.textContent = text;
}

// Show a message, or hide it if it is empty.
export function setMessage(node, text) {
  node.hidden = !text;
  if (node.textContent !== (text ?? "")) node.textContent = text;
}

// Give `parent` one child for each key, in order, and return them. Those that it has already stay.
export function keyedChildren(parent, keys, make) {
  const existing = new Map([...parent.children].map((child) => [child.dataset.key, child]));
  for (const [key, child] of existing) if (!keys.includes(key)) child.remove();
  return keys.map((key, place) => {
    const child = existing.get(key) ?? make(key);
    child.dataset.key = key;
    if (parent.children[place] !== child) parent.insertBefore(child, parent.children[place] ?? null);
    return child;
  });
}
