// Talking to the server. A failure throws an Error with the server's own sentence.

export function address(path, parameters = {}) {
  const pairs = Object.entries(parameters).flatMap(([key, value]) =>
    [value].flat().filter(Boolean).map((one) => [key, one]),
  );
  return pairs.length ? `${path}?${new URLSearchParams(pairs)}` : path;
}

async function request(url, options) {
  const response = await fetch(url, options).catch(() => {
    throw new Error("The server does not answer. Is `annotate serve` still running?");
  });
  const body = await response.json().catch(() => ({ detail: `Server error ${response.status}` }));
  if (!response.ok) throw new Error(body.detail);
  return body;
}

export const get = (path, parameters) => request(address(`/api/${path}`, parameters));
export const post = (path, body, headers) => request(`/api/${path}`, { method: "POST", body, headers });
export const thumbnail = (picture) => `/api/pictures/${picture}/thumbnail`;

// What every view needs to know. `changed` fires after each decision and run.
export const store = Object.assign(new EventTarget(), { overview: {}, words: [] });

export async function refresh() {
  [store.overview, store.words] = await Promise.all([get("overview"), get("words")]);
  store.dispatchEvent(new Event("changed"));
}

// Resolves once the decisions are stored, to those that would undo them.
export async function decide(decisions) {
  const json = { "Content-Type": "application/json" };
  const { undo } = await post("decisions", JSON.stringify({ decisions }), json);
  refresh().catch(() => {}); // The next request of the person's own will tell of a lost server.
  return undo;
}
