// Charts, drawn by uPlot in the stylesheet's colours, and bars that need no canvas.

import { h } from "./dom.js";

const HEIGHT = 190;
const DARK = matchMedia("(prefers-color-scheme: dark)");

const styled = (name) => getComputedStyle(document.documentElement).getPropertyValue(name);
const colour =
  (name, alpha = "") =>
  () =>
    styled(`--${name}`) + alpha;

/**
 * Each axis is `{title, format}`, and each of the `lines` is `{label, tone, ...uPlot's options}`.
 * Returns a function that takes uPlot's columns, and gives the chart's element.
 */
export function chart({ label, x, y, lines }, signal) {
  const element = h("div", { class: "chart", role: "img", "aria-label": label });
  const plot = new uPlot(
    {
      width: 0,
      height: HEIGHT,
      padding: [10, 24, 0, 0],
      cursor: { y: false, drag: { x: false } },
      scales: { x: { time: Boolean(x.time), range: x.range }, y: { range: y.range } },
      axes: [axis(x, { space: 80, size: 28, grid: { show: false } }), axis(y, { size: 58, space: 36 })],
      series: [{ label: x.title, value: legend(x) }, ...lines.map((each) => line(each, y))],
    },
    null,
    element,
  );
  const observer = new ResizeObserver(([{ contentRect }]) => {
    if (contentRect.width) plot.setSize({ width: contentRect.width, height: HEIGHT });
  });
  observer.observe(element);
  DARK.addEventListener("change", () => plot.redraw(), { signal });
  signal.addEventListener("abort", () => {
    observer.disconnect();
    plot.destroy();
  });
  return (columns) => {
    plot.setData(columns);
    return element;
  };
}

export const fromZero = (_plot, _low, high) => [0, (high || 1) * 1.1];

const legend =
  ({ format }) =>
  (_plot, value) =>
    value === null ? "" : format(value);

function axis({ format, tick = format, steps }, options) {
  return {
    stroke: colour("muted"),
    font: `11px ${styled("--font")}`,
    ticks: { show: false },
    grid: { stroke: colour("line"), width: 1 },
    values: (_plot, splits) => splits.map((value) => tick(value)),
    ...(steps && { incrs: steps }),
    ...options,
  };
}

/** A value between two gaps has no line to show it. */
function alone(plot, series) {
  const values = plot.data[series];
  return [...values.keys()].filter((at) => (values[at - 1] ?? values[at + 1] ?? null) === null);
}

function line({ tone, area, dots, ...options }, y) {
  return {
    stroke: colour(tone),
    width: 2,
    value: legend(y),
    points: { show: true, size: dots ? 7 : 4, fill: colour(tone), ...(!dots && { filter: alone }) },
    ...(area && { fill: colour(tone, "1a") }),
    ...options,
  };
}

/** A bar that fills a `share` of its track. The number that it stands for must be beside it. */
export function bar(share, tone = "") {
  return h("span", { class: `bar ${tone}`, style: { "--share": share || 0 } });
}

export function gauge(share, text, tone) {
  return h("span", { class: "gauge" }, bar(share, tone), h("span", { class: "number" }, text));
}

/** Each item is `{name, value, text}`. The longest bar is the largest value, unless `full` is given. */
export function bars(items, full = Math.max(...items.map(({ value }) => value))) {
  const rows = items.map(({ name, value, text, tone }) =>
    h("li", {}, h("bdi", {}, name), bar(value / full, tone), h("span", { class: "number" }, text)),
  );
  return h("ul", { class: "bars" }, rows);
}
