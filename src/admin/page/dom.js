// Small helpers for drawing. Names and keys only ever reach the page through `textContent`.

/** @typedef {{ root: HTMLElement, parts: Record<string, HTMLElement> }} View */

const WHOLE = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const FINE = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });

/** @param {number} value */
export const number = (value) => (value < 100 ? FINE : WHOLE).format(value);

/** @param {number} part @param {number} whole */
export const percent = (part, whole) => `${(whole > 0 ? (100 * part) / whole : 0).toFixed(1)}%`;

/** @param {number} value */
export const times = (value) => `${value.toFixed(value < 10 ? 2 : 0)}×`;

/** @param {?number} seconds */
export function latency(seconds) {
  if (seconds === null) return "–";
  return seconds < 1 ? `${(1000 * seconds).toFixed(seconds < 0.01 ? 1 : 0)} ms` : `${number(seconds)} s`;
}

/** @param {number} seconds */
export function duration(seconds) {
  const units = [[86400, "d"], [3600, "h"], [60, "min"]];
  const [size, unit] = units.find(([length]) => seconds >= 2 * length) ?? [1, "s"];
  return `${Math.floor(seconds / size)} ${unit}`;
}

/** @param {number} rate @param {"bytes" | "keys"} unit */
export function traffic(rate, unit) {
  if (unit === "keys") return `${number(rate)}/s`;
  const [size, prefix] = [[1e9, "G"], [1e6, "M"], [1e3, "k"]].find(([least]) => rate >= least) ?? [1, ""];
  return `${number(rate / size)} ${prefix}B/s`;
}

/**
 * Replaces what a drawing shows with one path for each class.
 * @param {SVGElement} svg
 * @param {number} width Its height is 1.
 * @param {Record<string, string>} outlines
 */
export function drawPaths(svg, width, outlines) {
  svg.setAttribute("viewBox", `0 0 ${width} 1`);
  svg.replaceChildren(
    ...Object.entries(outlines).map(([kind, outline]) => {
      const path = document.createElementNS(svg.namespaceURI, "path");
      path.setAttribute("class", kind);
      path.setAttribute("d", outline);
      return path;
    }),
  );
}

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
