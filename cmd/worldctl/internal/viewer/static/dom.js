// Small helpers for the page. Strings only ever become text nodes.

export const $ = (id) => document.getElementById(id);

/** Makes an element with a class and children, which are nodes or text. */
export function el(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children);
  return node;
}

/** Sets text only when it differs, which keeps the user's selection and spares a layout. */
export function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

/** Gives a select these [value, label] options, leaving it alone (and open) if it has them already. */
export function setOptions(select, options, chosen) {
  const same = select.length === options.length && options.every(([value, label], i) =>
    select[i].value === value && select[i].textContent === label);
  if (!same) select.replaceChildren(...options.map(([value, label]) => new Option(label, value)));
  select.value = chosen;
}

/** A small disc of a colour. */
export function dot(colour) {
  const node = el("span", "dot");
  if (colour) node.style.background = colour;
  return node;
}

/** Shortens text that is too long to lay out. */
export function shorten(text, length = 200) {
  return text.length > length ? `${text.slice(0, length)}…` : text;
}

/** "1 event", "1,200 events". */
export function counted(n, one, many = `${one}s`) {
  return `${n.toLocaleString("en")} ${Number(n) === 1 ? one : many}`;
}

/** A number for an axis or a legend, where all its digits would not fit. */
export function rounded(n) {
  return String(Number(n.toPrecision(6)));
}

const palette = new Map();

/** A custom property of the style sheet, such as "accent". */
export function themed(name) {
  if (!palette.has(name)) palette.set(name, getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim());
  return palette.get(name);
}

/** A canvas that keeps its pixels matched to its size on the page. */
export class Surface {
  width = 0;
  height = 0;

  constructor(canvas, onResize) {
    this.canvas = canvas;
    new ResizeObserver(([{ contentRect }]) => {
      this.width = contentRect.width;
      this.height = contentRect.height;
      onResize();
    }).observe(canvas);
  }

  /** Clears the canvas and returns its context, scaled to CSS pixels. */
  begin() {
    const { canvas } = this;
    const width = Math.round(this.width * devicePixelRatio);
    const height = Math.round(this.height * devicePixelRatio);
    if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
    const pen = canvas.getContext("2d");
    pen.reset();
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.font = `11px ${themed("mono")}`;
    return pen;
  }
}

/** Calls back with the pointer's share of the way across a node, while it is held down there. */
export function onScrub(node, scrub) {
  const report = (event) => {
    const { left, width } = node.getBoundingClientRect();
    scrub(Math.min(1, Math.max(0, (event.clientX - left) / width)));
  };
  node.addEventListener("pointerdown", (event) => {
    if (event.button !== 0) return;
    node.setPointerCapture(event.pointerId);
    report(event);
  });
  node.addEventListener("pointermove", (event) => {
    if (node.hasPointerCapture(event.pointerId)) report(event);
  });
}

let problemOwner;

/** Shows an error until it is dismissed or clearProblem is called. A cancelled request is not one. */
export function showProblem(error, owner = undefined) {
  if (error.name === "AbortError") return;
  problemOwner = owner;
  $("problem-text").textContent = error.message;
  $("problem").hidden = false;
}

/** Takes the error away. A task in the background names itself as owner, and so clears only its own. */
export function clearProblem(owner = undefined) {
  if (owner === undefined || owner === problemOwner) $("problem").hidden = true;
}
