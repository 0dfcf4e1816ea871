// The page in a browser. The token lives as long as the tab, and the address names the session.

import { start } from "./app.js";
import { Unauthorized, bridgeAt } from "./bridge.js";
import { h } from "./dom.js";

const fragment = () => new URLSearchParams(location.hash.slice(1).replaceAll("+", "%2B"));

/** @param {string | null} session */
function showInAddress(session) {
  history.replaceState(
    null,
    "",
    session ? `#session=${encodeURIComponent(session)}` : location.pathname,
  );
}

/** @param {boolean} wasRefused */
function askForToken(wasRefused) {
  if (document.getElementById("sign-in")) return;
  const field = /** @type {HTMLInputElement} */ (h("input", { type: "password", required: "" }));
  const form = h(
    "form",
    { id: "sign-in" },
    h("h1", {}, "biu"),
    h("label", {}, "This bridge wants its token", field),
    wasRefused && h("p", { class: "note error", role: "alert" }, "That token was refused."),
    h("button", { class: "primary" }, "Connect"),
  );
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    sessionStorage.setItem("token", field.value.trim());
    location.reload();
  });
  document.body.append(form);
  field.focus();
}

const given = fragment().get("token");
if (given !== null) {
  sessionStorage.setItem("token", given);
  showInAddress(fragment().get("session"));
}
addEventListener("hashchange", () => location.reload());

const token = sessionStorage.getItem("token") ?? "";
const link = bridgeAt(new URL(".", location.href).href, token);
const sessions = () =>
  link.sessions().catch((problem) => {
    if (!(problem instanceof Unauthorized)) throw problem;
    askForToken(token !== "");
    // The page starts anew once there is a token.
    return /** @type {Promise<never>} */ (new Promise(() => {}));
  });
start({
  link: { ...link, sessions },
  recall: (key) => (key === "session" ? fragment().get(key) : sessionStorage.getItem(key)),
  remember: (key, value) =>
    key === "session" ? showInAddress(value) : sessionStorage.setItem(key, value),
});
