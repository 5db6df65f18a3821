import { byId, call } from "./client.js";

const LEAST_PAUSE_MS = 2000;
// The report has a style of its own, which a shadow root keeps apart.
const report = byId("report").attachShadow({ mode: "open" });
let shown = "";

async function refresh() {
  const status = await (await call("results/status")).text();
  if (status === shown) return;
  byId("status").innerHTML = status; // the server has escaped all users' text
  try {
    const html = await (await call("results/report")).text();
    const page = new DOMParser().parseFromString(html, "text/html");
    for (const line of page.querySelectorAll(".status")) line.remove(); // it is shown above
    report.replaceChildren(page.querySelector("style"), ...page.body.childNodes);
  } catch (error) {
    if (error.status !== 422) throw error;
    report.textContent = error.message;
  }
  shown = status;
}

async function keepCurrent() {
  const start = performance.now();
  try {
    if (!document.hidden) await refresh();
    byId("problem").hidden = true;
  } catch (error) {
    byId("problem").hidden = false;
    byId("problem").textContent = `These results are not current. ${error.message}`;
  }
  // A large study's results take a while, and should leave most of the server's time to voters.
  setTimeout(keepCurrent, Math.max(LEAST_PAUSE_MS, 5 * (performance.now() - start)));
}

keepCurrent();
