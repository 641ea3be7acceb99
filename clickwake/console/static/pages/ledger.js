// The ledger as a whole: its contract, checking a receipt, and the audit.

import { api, request } from "../lib/api.js";
import { field, form, input, notice, submit } from "../lib/controls.js";
import { card, facts, figure, h, row } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { empty, Feed } from "../lib/states.js";

const KINDS = { consent: "Consent", erase: "Erasure", access: "Access", protect: "Protected fields" };

const hash = (text) => h("code", { class: "hash", title: text }, text);

export function contract(signal) {
  function render(status) {
    const checkpoint = ({ size, root }) => [`Size ${format.count(size)}`, hash(root)];
    return [
      h(
        "div",
        { class: "figures" },
        figure("Entries", format.count(status.entries), "in the log"),
        figure("Anchored", format.count(status.anchored), `on chain ${status.chain_id}`),
        figure("Checkpoints", format.count(status.checkpoints), "confirmed"),
      ),
      facts([
        ["Address", hash(status.contract)],
        ["Owner", hash(status.owner)],
        ["Writer", hash(status.writer)],
      ]),
      status.latest.length
        ? h("div", {}, h("h3", {}, "The latest checkpoints' roots"), facts(status.latest.map(checkpoint)))
        : empty("No checkpoint yet", "The first comes soon after the first record."),
    ];
  }
  const feed = new Feed({ load: () => api.get("ledger"), render, everyMs: 5000, signal });
  return card({ title: "Contract", note: "Only the log's size and root go on chain" }, feed.element);
}

export function verification() {
  async function verify({ file }) {
    const { records } = await (await request("POST", "ledger/verify", file)).json();
    const lines = records
      .map((text) => JSON.parse(text))
      .map(({ kind, ts }) => [KINDS[kind] ?? kind, format.time(ts)]);
    return notice(
      "good",
      h("strong", {}, "The receipt is genuine"),
      h("div", { class: "scroll" }, facts(lines)),
    );
  }
  const file = input({ type: "file", name: "file", accept: ".json,application/json", required: true });
  return card(
    { title: "Verify a receipt", note: "Against this deployment's contract" },
    form(verify, { class: "inline" }, field("Receipt file", file), submit("Verify", "")),
  );
}

export function audit() {
  async function run() {
    const { entries, anchored, faults, findings } = await api.post("ledger/audit");
    const extent = h(
      "p",
      {},
      `Entries checked: ${format.count(entries)}, of which ${format.count(anchored)} are anchored.`,
    );
    if (!faults) return notice("good", h("strong", {}, "The ledger is intact"), extent);
    const listed = h(
      "div",
      { class: "scroll" },
      findings.map((finding) => h("p", {}, finding)),
    );
    return notice(
      "bad",
      h("strong", {}, `The audit found ${format.counted(faults, "fault")}`),
      extent,
      listed,
    );
  }
  return card(
    { title: "Audit", note: "Names every row that was altered, inserted or deleted" },
    form(run, {}, row(submit("Run an audit", ""))),
  );
}
