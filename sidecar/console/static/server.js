let signingIn;

function signIn() {
  const dialog = document.getElementById("sign-in");
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = resolve;
    dialog.onsubmit = (event) => {
      event.preventDefault();
      sessionStorage.setItem("token", event.target.token.value.trim());
      event.target.reset();
      dialog.close();
    };
  }).finally(() => (signingIn = null));
}

/** An id beyond 2^53 would otherwise be shown rounded. */
function keepDigits(key, value, context) {
  const isRounded = Number.isInteger(value) && !Number.isSafeInteger(value) && /^-?\d+$/.test(context?.source);
  return isRounded ? JSON.rawJSON(context.source) : value;
}

async function request(path, options) {
  const token = sessionStorage.getItem("token");
  const headers = token ? { Authorization: `Bearer ${token}` } : {};
  const response = await fetch(path, { ...options, headers, signal: AbortSignal.timeout(30_000) });
  if (response.status === 401) {
    await (signingIn ??= signIn());
    return request(path, options);
  }
  const text = await response.text();
  if (response.ok) return JSON.parse(text, /\d{16}/.test(text) ? keepDigits : undefined);
  throw new Error(response.headers.get("Content-Type")?.includes("json") ? JSON.parse(text).message : text);
}

export const get = (path, query = {}) => request(`${path}?${new URLSearchParams(query)}`);
export const post = (path, body) => request(path, { method: "POST", body: JSON.stringify(body) });
