// A list of any length that keeps in the page only the rows in view.

import { el } from "./dom.js";

export class VirtualList {
  items = [];

  #node;
  #body = el("div");
  #rowHeight;
  #fill;
  #choose;
  /** The row that the keys are on. */
  #cursor = -1;

  /** fill(row, item) gives a row its content, and choose(item) is called when one is pressed. */
  constructor(node, rowHeight, fill, choose) {
    this.#node = node;
    this.#rowHeight = rowHeight;
    this.#fill = fill;
    this.#choose = choose;
    node.classList.add("virtual");
    node.append(this.#body);
    node.addEventListener("scroll", () => this.#render(), { passive: true });
    new ResizeObserver(() => this.#render()).observe(node);
    // The rows are reused but their content is not, so only they may be the target of a click during playback.
    this.#body.addEventListener("click", ({ target }) => {
      const row = target.closest(".row");
      if (row && getSelection().isCollapsed) choose(this.items[row.dataset.index]);
    });
  }

  /** While the list has the focus, arrows and page keys move along it, and Enter chooses a row. */
  takeKeys() {
    this.#node.classList.add("keyed");
    this.#node.addEventListener("keydown", (event) => {
      const page = Math.floor(this.#node.clientHeight / this.#rowHeight);
      const rows = { ArrowUp: -1, ArrowDown: 1, PageUp: -page, PageDown: page, Enter: 0 }[event.key];
      if (rows === undefined || this.items.length === 0) return;
      event.preventDefault();
      event.stopPropagation();
      this.reveal(Math.min(this.items.length - 1, Math.max(0, this.#cursor + rows)));
      if (event.key === "Enter") this.#choose(this.items[this.#cursor]);
    });
  }

  show(items) {
    this.items = items;
    this.#cursor = Math.min(this.#cursor, items.length - 1);
    this.#body.style.height = `${items.length * this.#rowHeight}px`;
    this.#render();
  }

  /** Scrolls a row into view: to the middle if asked or if it is far off, and else no further than needed. */
  reveal(index, centre = false) {
    const node = this.#node;
    this.#cursor = index;
    const top = index * this.#rowHeight;
    const spare = node.clientHeight - this.#rowHeight;
    const least = Math.min(top, Math.max(top - spare, node.scrollTop));
    node.scrollTop = centre || Math.abs(least - node.scrollTop) > 2 * this.#rowHeight ? top - spare / 2 : least;
    this.#render();
  }

  #render() {
    const first = Math.max(0, Math.floor(this.#node.scrollTop / this.#rowHeight) - 2);
    const count = Math.max(0, Math.min(this.items.length - first, Math.ceil(this.#node.clientHeight / this.#rowHeight) + 5));
    const rows = this.#body.children;
    while (rows.length > count) this.#body.lastChild.remove();
    while (rows.length < count) this.#body.append(el("div", "row"));
    for (let i = 0; i < count; i++) {
      const row = rows[i];
      row.dataset.index = first + i;
      row.role = "option";
      row.classList.toggle("cursor", first + i === this.#cursor);
      row.style.top = `${(first + i) * this.#rowHeight}px`;
      row.style.height = `${this.#rowHeight}px`;
      this.#fill(row, this.items[first + i]);
    }
  }
}
