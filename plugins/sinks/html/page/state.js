// SPDX-License-Identifier: Apache-2.0
// All that the user has chosen. It lives in the address, so links, reload and Back work.

const watchers = [];
const parameters = () => new URLSearchParams(location.hash.slice(1));
let current = parameters();
let pendingWrite;

export const chosen = (key) => current.get(key);

function render() {
  for (const watcher of watchers) {
    const values = JSON.stringify(watcher.keys.map(chosen));
    if (values === watcher.values) continue;
    watcher.values = values;
    watcher.show();
  }
}

function write(method) {
  clearTimeout(pendingWrite);
  pendingWrite = undefined;
  history[method](null, "", `#${current}`);
}

// Browsers ignore a page that changes its address too often.
const WRITE_DELAY_MS = 100;

// A null value clears its key. With `replace`, as for typing, Back skips the state before.
export function choose(changes, { replace = false } = {}) {
  if (pendingWrite && !replace) write("replaceState");
  const before = String(current);
  for (const [key, value] of Object.entries(changes)) {
    if (value === null || value === undefined || value === "") current.delete(key);
    else current.set(key, value);
  }
  if (String(current) === before) return;
  if (replace) pendingWrite ??= setTimeout(() => write("replaceState"), WRITE_DELAY_MS);
  else write("pushState");
  render();
}

// Calls `show` now, and whenever one of the keys changes.
export function watch(keys, show) {
  watchers.push({ keys, show });
  render();
}

addEventListener("popstate", () => {
  clearTimeout(pendingWrite);
  pendingWrite = undefined;
  current = parameters();
  render();
});
