import { session } from "../lib/api.js";
import { field, form, input, notice, submit } from "../lib/controls.js";
import { h } from "../lib/dom.js";

export function signInForm(signedIn) {
  async function signIn({ token }) {
    session.begin(token.trim());
    await signedIn();
  }
  return form(
    signIn,
    { class: "card sign-in" },
    h("img", { src: "icon.svg", alt: "", width: 44, height: 44 }),
    h("h1", {}, "Sign in to Clickwake"),
    h("p", { class: "muted" }, "Use one of the API's tokens. It is kept until you close this tab."),
    field("Token", input({ name: "token", type: "password", required: true })),
    submit("Sign in"),
    session.refusal ? notice("bad", session.refusal) : null,
  );
}
