// The signed-in session, and calls to the API. There is no cookie, so no other site can make a call for it.

const BASE = new URL("../../v1/", import.meta.url);
const TOKEN_KEY = "clickwake.token";
const UNAUTHORIZED = 401;

class Session extends EventTarget {
  rights = null;
  /** Why the last session ended, if it was not asked to. */
  refusal = "";
  /** The user whom the User and Privacy pages are about. It stays out of the address, which browsers keep. */
  subject = "";

  get token() {
    return sessionStorage.getItem(TOKEN_KEY);
  }

  may(right) {
    return this.rights.includes(right);
  }

  begin(token) {
    Object.assign(this, { rights: null, refusal: "", subject: "" });
    sessionStorage.setItem(TOKEN_KEY, token);
  }

  end(refusal = "") {
    Object.assign(this, { rights: null, refusal, subject: "" });
    sessionStorage.removeItem(TOKEN_KEY);
    this.dispatchEvent(new Event("end"));
  }
}

export const session = new Session();

/** Resolves to the response, or rejects with the API's own words. A `body` is JSON already. */
export async function request(method, path, body) {
  const response = await fetch(new URL(path, BASE), { method, body, headers: headers() }).catch(() => {
    throw new Error("The API cannot be reached. Check that it is running, and your connection.");
  });
  if (response.ok) return response;
  if (response.status === UNAUTHORIZED) refuseToken();
  const failure = await response.json().catch(() => ({}));
  throw new Error(failure.error ?? `The API answered with status ${response.status}. Its log may say why.`);
}

export const api = {
  get: (path, query = {}) => json("GET", `${path}${queryString(query)}`),
  post: (path, body) => json("POST", path, body),
  put: (path, body) => json("PUT", path, body),
  delete: (path) => json("DELETE", path),
};

async function json(method, path, body) {
  const text = await (await request(method, path, JSON.stringify(body))).text();
  return text ? JSON.parse(text) : null;
}

function queryString(query) {
  const given = new URLSearchParams(Object.entries(query).filter(([, value]) => value));
  return given.size ? `?${given}` : "";
}

function headers() {
  try {
    return new Headers({ Authorization: `Bearer ${session.token}`, "Content-Type": "application/json" });
  } catch {
    return refuseToken(); // It has characters that no header can carry.
  }
}

function refuseToken() {
  const refusal = "The API does not know that token.";
  session.end(refusal);
  throw new Error(refusal);
}
