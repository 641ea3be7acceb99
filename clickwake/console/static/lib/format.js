// Numbers and times as people read them. A missing one is a dash.

const LOCALE = "en";
const NONE = "–";

const optional = (format) => (value) => (value === null || value === undefined ? NONE : format(value));
const number = (options) => optional(new Intl.NumberFormat(LOCALE, options).format);
const moment = (options) =>
  optional(new Intl.DateTimeFormat(LOCALE, { hourCycle: "h23", ...options }).format);
const digits = (count) => ({ minimumFractionDigits: count, maximumFractionDigits: count });

export const count = number(digits(0));
export const compact = number({ notation: "compact", maximumSignificantDigits: 3 });
export const decimal = (value, places) => number(digits(places))(value);
export const percent = number({ style: "percent", ...digits(1) });
export const share = number({ style: "percent", maximumSignificantDigits: 3 });
export const time = moment({ dateStyle: "medium", timeStyle: "short" });
export const clock = moment({ timeStyle: "medium" });

export const counted = (value, noun) => `${count(value)} ${noun}${value === 1 ? "" : "s"}`;
export const rate = optional((perS) => (perS && perS < 10 ? decimal(perS, 1) : count(perS)));
export const duration = optional((ms) => (ms < 1000 ? `${count(ms)} ms` : `${compact(ms / 1000)} s`));

/** A change of a probability, in percentage points. */
export const points = (change) => `${number({ ...digits(2), signDisplay: "exceptZero" })(change * 100)} pt`;

/** A value of a recipe. */
export function setting(value) {
  if (typeof value === "number" && !Number.isInteger(value)) return String(Number(value.toPrecision(3)));
  return optional((given) => (typeof given === "string" ? given : JSON.stringify(given)))(value);
}
