// What can be done with one model: read its report, promote it, try it, or take it back.

import { api, request } from "../lib/api.js";
import { button, field, input, toast } from "../lib/controls.js";
import { ask, present } from "../lib/dialogs.js";
import { h, row } from "../lib/dom.js";

const USUAL_CANARY_PERCENT = 5;

export function actions({ version, training, has_report }, models, changed) {
  const { task, current, previous, canary } = models;
  const path = `models/${task}/${version}`;
  const isCanary = version === canary?.version;
  const mayServe = Boolean(training) && !training.refusal && version !== current;
  const ending = canary && !isCanary ? ` The trial of canary ${canary.version} ends.` : "";

  /** Asks, and then posts what `body` makes of the dialog's values. */
  async function change({ call, done, body = () => undefined, ...question }, words, ...fields) {
    const act = (values) => api.post(`${path}/${call}`, body(values));
    if (!(await ask({ ...question, act }, h("p", {}, words), fields))) return;
    toast(done);
    await changed();
  }

  const promote = () =>
    change(
      {
        title: `Promote model ${version}?`,
        verb: "Promote",
        call: "promote",
        done: `Model ${version} is now current.`,
      },
      `It becomes the ${task} model for all users within seconds.${ending}`,
    );

  function startCanary() {
    const value = isCanary ? Number((canary.share * 100).toPrecision(6)) : USUAL_CANARY_PERCENT;
    return change(
      {
        title: `Try model ${version} as a canary?`,
        verb: "Start the trial",
        call: "canary",
        body: ({ percent }) => ({ share: percent / 100 }),
        done: `Model ${version} is on trial.`,
      },
      `It serves a stable share of users, beside model ${current}. The trainer settles it.${ending}`,
      field(
        "Percent of users",
        input({ name: "percent", type: "number", min: 0.1, max: 50, step: "any", value, required: true }),
      ),
    );
  }

  function rollBack() {
    const done = `Model ${version} no longer serves.`;
    return change(
      { title: `Roll back model ${version}?`, verb: "Roll back", tone: "danger", call: "rollback", done },
      isCanary ? `Its users return to model ${current}.` : `All users return to model ${previous}.${ending}`,
    );
  }

  const action = (verb, act) => button(verb, act, { "aria-label": `${verb} model ${version}` });
  return row(
    mayServe && current && task === "click" && action("Canary", startCanary),
    mayServe && action("Promote", promote),
    (isCanary || (version === current && previous)) && action("Roll back", rollBack),
    has_report && action("Report", () => report(`Report of ${task} model ${version}`, `${path}/report`)),
  );
}

/** A frame cannot send the token. So the report is fetched, and handed to a frame that may run nothing. */
async function report(title, path) {
  const page = await (await request("GET", path)).text();
  const onload = ({ target }) => (target.contentDocument.querySelector("iframe").srcdoc = page);
  present(title, h("iframe", { src: "report.html", title, onload }), "full");
}
