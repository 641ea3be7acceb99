// Signing in, and showing the page that the address names.

import { api, session } from "./lib/api.js";
import { h } from "./lib/dom.js";
import { empty, failure } from "./lib/states.js";
import campaigns from "./pages/campaigns.js";
import models from "./pages/models.js";
import overview from "./pages/overview.js";
import privacy from "./pages/privacy.js";
import { signInForm } from "./pages/sign-in.js";
import user from "./pages/user.js";

const PAGES = new Map(Object.entries({ overview, user, campaigns, models, privacy }));

const main = document.querySelector("main");
const bar = document.querySelector("#bar");
let visit = new AbortController();

async function show() {
  visit.abort();
  const { signal } = (visit = new AbortController());
  document.querySelectorAll("dialog").forEach((dialog) => dialog.close());
  takeTokenFromLink();
  try {
    if (session.token) session.rights ??= (await api.get("token")).rights;
  } catch (error) {
    if (!signal.aborted) main.replaceChildren(failure(error, show));
    return;
  }
  if (signal.aborted) return;
  bar.hidden = !session.token;
  if (session.token) showPage(signal);
  else showSignIn();
}

/** The token leaves the address bar, and the tab's history, before anything else happens. */
function takeTokenFromLink() {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (token === null) return;
  history.replaceState(null, "", location.pathname);
  session.begin(token);
}

function showSignIn() {
  document.title = "Sign in · Clickwake";
  main.replaceChildren(signInForm(show));
  main.querySelector("input").focus();
}

function showPage(signal) {
  const asked = location.hash.slice(1);
  const home = [...PAGES.keys()].find((each) => session.may(PAGES.get(each).right)) ?? "overview";
  const name = PAGES.has(asked) ? asked : home;
  const page = PAGES.get(name);
  document.title = `${page.title} · Clickwake`;
  for (const link of bar.querySelectorAll("nav a"))
    link.ariaCurrent = link.hash === `#${name}` ? "page" : null;
  main.replaceChildren(
    h("hgroup", {}, h("h1", {}, page.title), h("p", {}, page.lead)),
    ...(session.may(page.right) ? page.render(signal) : [forbidden(page.right)]),
  );
  scrollTo(0, 0);
  (main.querySelector("[autofocus]") ?? main).focus({ preventScroll: true });
}

function forbidden(right) {
  const advice = `Sign in with a token from \`api.${right}_tokens\`.`;
  return h("div", { class: "card" }, empty(`This page needs the ${right} right`, advice));
}

document.querySelector("#sign-out").addEventListener("click", () => session.end());
session.addEventListener("end", show);
addEventListener("hashchange", show);
show();
