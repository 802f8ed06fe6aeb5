// A list of any length that keeps in the page only the rows in view.

import { el } from "./dom.js";

export class VirtualList {
  items = [];

  #node;
  #body = el("div");
  #rowHeight;
  #fill;

  /** fill(row, item) gives a row its content, and choose(item) is called when one is pressed. */
  constructor(node, rowHeight, fill, choose) {
    this.#node = node;
    this.#rowHeight = rowHeight;
    this.#fill = fill;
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

  show(items) {
    this.items = items;
    this.#body.style.height = `${items.length * this.#rowHeight}px`;
    this.#render();
  }

  /** Scrolls a row into view: to the middle if asked or if it is far off, and else no further than needed. */
  reveal(index, centre = false) {
    const node = this.#node;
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
      row.style.top = `${(first + i) * this.#rowHeight}px`;
      row.style.height = `${this.#rowHeight}px`;
      this.#fill(row, this.items[first + i]);
    }
  }
}
