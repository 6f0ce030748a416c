// Small helpers for drawing. Names and keys only ever reach the page through `textContent`.

/** @typedef {{ root: HTMLElement, parts: Record<string, HTMLElement> }} View */

const WHOLE = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const FINE = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });

/** @param {number} value */
export const number = (value) => (value < 100 ? FINE : WHOLE).format(value);

/** @param {number} part @param {number} whole */
export const percent = (part, whole) => `${(whole > 0 ? (100 * part) / whole : 0).toFixed(1)}%`;

/**
 * Copies a template, and finds its `data-part` elements.
 * @param {string} id
 * @returns {View}
 */
export function instantiate(id) {
  const root = document.getElementById(id).content.firstElementChild.cloneNode(true);
  const parts = [...root.querySelectorAll("[data-part]")].map((part) => [part.dataset.part, part]);
  return { root, parts: Object.fromEntries(parts) };
}

/**
 * Leaves unchanged text alone, so that a selection survives and an alert is not read out again.
 * @param {Record<string, HTMLElement>} parts
 * @param {Record<string, string>} texts
 */
export function fill(parts, texts) {
  for (const [name, text] of Object.entries(texts)) {
    if (parts[name].textContent !== text) parts[name].textContent = text;
  }
}

/** A container's children, reused from one drawing to the next. */
export class List {
  #views = [];
  #container;
  #create;

  /** @param {HTMLElement} container @param {() => { root: HTMLElement }} create */
  constructor(container, create) {
    this.#container = container;
    this.#create = create;
  }

  /**
   * @template Item
   * @param {Item[]} items
   * @param {(view: any, item: Item) => void} draw
   */
  show(items, draw) {
    for (const view of this.#views.splice(items.length)) view.root.remove();
    while (this.#views.length < items.length) {
      const view = this.#create();
      this.#views.push(view);
      this.#container.append(view.root);
    }
    items.forEach((item, index) => draw(this.#views[index], item));
  }
}
