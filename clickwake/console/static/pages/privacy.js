import { api, request, session } from "../lib/api.js";
import { button, field, form, input, notice, submit } from "../lib/controls.js";
import { ask } from "../lib/dialogs.js";
import { card, columns, data, download, fill, h, prose, row } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { audit, contract, verification } from "./ledger.js";

export default {
  title: "Privacy",
  lead: "Act on a user's requests, and prove what was recorded.",
  right: "privacy",
  render: (signal) => [
    requests(),
    columns(contract(signal), h("div", { class: "feed" }, verification(), audit())),
  ],
};

function requests() {
  const subject = input({ value: session.subject, required: true, autofocus: true, oninput: switchUser });

  function switchUser() {
    session.subject = subject.value;
    all.querySelectorAll(".outcome").forEach((outcome) => fill(outcome));
  }

  /** One kind of request. `act` gets the user's id and the form's values. */
  function kind(title, words, act, ...controls) {
    const send = async (values) => (subject.reportValidity() ? act(subject.value, values) : null);
    const heading = h("div", {}, h("h3", {}, title), h("p", { class: "muted" }, words));
    return form(send, { class: "request", "aria-label": title }, heading, row(controls));
  }

  const choice = (text, value) => h("button", { type: "submit", name: "choice", value }, text);
  const all = card(
    { title: "Requests", note: "The ledger records every change and export" },
    field("User id", subject),
    h(
      "div",
      {},
      kind(
        "Consent",
        "Whether they may be profiled.",
        consent,
        choice("Agree", "yes"),
        choice("Refuse", "no"),
      ),
      kind(
        "Protect",
        "Keep profile fields in the ledger, under their own key.",
        protect,
        submit("Protect fields", ""),
      ),
      kind(
        "Export",
        "All that is held on them, as JSON.",
        exportUser,
        h(
          "label",
          { class: "tick" },
          input({ type: "checkbox", name: "logs", checked: true }),
          "Search Kafka too",
        ),
        submit("Export", ""),
      ),
      kind(
        "Receipt",
        "Their records, with proof that the chain has them.",
        receipt,
        submit("Download receipt", ""),
      ),
      kind("Erase", "Remove them from every store, and destroy their key.", erase, submit("Erase", "risky")),
    ),
  );
  return all;
}

function progress({ done, steps }) {
  return notice(
    done ? "good" : "warn",
    h("strong", {}, done ? "Done" : "Under way"),
    steps.map((step) => h("p", {}, prose(step))),
  );
}

/** Asks first. Resolves to the request's progress, or to nothing if it was called off. */
async function confirmed({ send, ...question }, ...content) {
  let answer;
  const act = async (values) => (answer = await send(values));
  return (await ask({ ...question, act }, content)) && progress(answer);
}

async function consent(user, { choice }) {
  const send = () => api.post("privacy/consent", { user, personalised: choice === "yes" });
  if (choice === "yes") return progress(await send());
  return confirmed(
    { title: "Record a refusal?", verb: "Refuse", tone: "danger", send },
    h("p", {}, "The history of ", data(user), " is deleted. Agreeing later does not bring it back."),
  );
}

function protect(user) {
  const pair = (required) => columns(field("Field", input({ required })), field("Value", input({})));
  const pairs = h("div", { class: "feed" }, pair(true));

  async function send() {
    const given = [...pairs.children].map((each) =>
      [...each.querySelectorAll("input")].map(({ value }) => value),
    );
    const filled = given.filter(([name, value]) => name || value);
    if (new Set(filled.map(([name]) => name)).size < filled.length)
      throw new Error("Two fields have the same name.");
    return api.post("privacy/protect", { user, fields: Object.fromEntries(filled) });
  }

  const another = button("Add a field", () => pairs.appendChild(pair(false)).querySelector("input").focus());
  const words = h(
    "p",
    {},
    "They are encrypted under the key of ",
    data(user),
    ", which an erasure destroys.",
  );
  return confirmed({ title: "Protect profile fields", verb: "Protect", send }, words, pairs, row(another));
}

async function exportUser(user, { logs }) {
  const response = await request("POST", "privacy/access", JSON.stringify({ user, logs: Boolean(logs) }));
  download(`export-${user}.json`, await response.blob());
  return notice("good", "The export is downloaded.");
}

async function receipt(user) {
  const { receipt: issued, not_yet_anchored: waiting } = await api.post("privacy/receipt", { user });
  download(`receipt-${user}.json`, new Blob([JSON.stringify(issued, null, 2)], { type: "application/json" }));
  const rest = waiting ? ` It leaves out ${format.counted(waiting, "record")} not yet anchored.` : "";
  return notice(
    waiting ? "warn" : "good",
    `The receipt proves ${format.counted(issued.entries.length, "record")}.${rest}`,
  );
}

function erase(user) {
  return confirmed(
    {
      title: "Erase this user?",
      verb: "Erase",
      tone: "danger",
      send: () => api.post("privacy/erase", { user }),
    },
    h("p", {}, "All that is held on ", h("strong", {}, data(user)), " is removed. This cannot be undone."),
  );
}
