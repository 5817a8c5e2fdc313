// Talking to the server. A failure throws an Error with the server's own sentence, and its `status`.

export const NO_ANSWER = "there is no answer from annotate, which may have stopped";

export function address(path, parameters = {}) {
  const pairs = Object.entries(parameters).flatMap(([key, value]) =>
    [value].flat().filter(Boolean).map((one) => [key, one]),
  );
  return pairs.length ? `${path}?${new URLSearchParams(pairs)}` : path;
}

export async function request(path, options) {
  const response = await fetch(`/api/${path}`, options).catch(() => {
    throw new Error(NO_ANSWER);
  });
  if (response.ok) return response;
  const { detail = `the server failed with error ${response.status}` } = await response.json().catch(() => ({}));
  throw Object.assign(new Error(detail), { status: response.status });
}

export const get = async (path, parameters) => (await request(address(path, parameters))).json();

export async function post(path, body = {}) {
  const options = { method: "POST", body: JSON.stringify(body), headers: { "Content-Type": "application/json" } };
  return (await request(path, options)).json();
}

export const thumbnail = (picture) => `/api/pictures/${picture}/thumbnail`;
