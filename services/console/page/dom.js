export const byId = (id) => document.getElementById(id);

/** Children that are strings become text nodes, so nothing from a user or a chain is ever parsed as markup. */
function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else element.setAttribute(name, value);
  }
  element.append(...children.flat(2).filter((child) => child || child === 0));
  return element;
}

export const html = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);

export const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

export const note = (text, kind = "empty") => html("p", { class: kind }, text);

/** Leaves what has not changed alone, so that a refresh takes neither the focus nor a selection. */
export function show(id, ...children) {
  const [target, next] = [byId(id), html("div", {}, ...children)];
  if (target.innerHTML !== next.innerHTML) target.replaceChildren(...next.childNodes);
}

export async function load(path, parameters = {}) {
  const response = await fetch(`api/${path}?${new URLSearchParams(parameters)}`);
  const body = await response.json();
  if (!response.ok) throw new Error(body.error);
  return body;
}
