// The live view: progress and effects above the report's own list and episode page, which it feeds from the server.
const POLL_MS = 1000;
const byId = (id) => document.getElementById(id);
const whole = (count) => count.toLocaleString("en");
let [progress, statistics, shownVersion] = [null, null, null];

async function api(name, query = {}) {
  const response = await fetch(`api/${name}?${new URLSearchParams(query)}`).catch(() => {
    throw new Error("The view's server does not answer. If you ended it, run `mindmeet view` again for a new address.");
  });
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

// Leaves a part alone unless it changed, so that a selection or the keyboard's place in it is kept.
function fill(id, ...children) {
  const made = element("div", {}, ...children);
  if (!made.isEqualNode(byId(id).firstChild)) byId(id).replaceChildren(made);
}

function ago(seconds) {
  const [size, unit] = [[86400, "day"], [3600, "hour"], [60, "minute"]].find(([size]) => seconds >= size) ?? [1, "second"];
  return `${counted(Math.floor(seconds / size), unit)} ago`;
}

function showProgress() {
  const { name, planned, finished, failed, unfinished, causes, otherCauses, calls, tokens, uncounted, cost, unpriced } = progress;
  const left = planned - finished - failed;
  byId("name").textContent = name;
  document.title = `${name}: mindmeet view`;
  if (progress.isImported) return (byId("written").textContent = `Imported play, recorded elsewhere: ${counted(finished, "episode")}.`);
  const written = progress.secondsSinceWrite === null ? "" : ` The run last wrote ${ago(progress.secondsSinceWrite)}.`;
  byId("written").textContent = left || unfinished ? `The run is unfinished.${written}` : "Every planned episode has ended.";
  if (progress.population) byId("written").textContent = `A population's games are not planned ahead.${written}`;
  const tile = (figure, text) => element("div", {}, element("b", {}, figure), element("span", { className: "quiet" }, text));
  const dollars = `$${cost?.toLocaleString("en", { minimumFractionDigits: 2, maximumFractionDigits: cost < 1 ? 4 : 2 })}`;
  const spent = unpriced ? `spent${unpriced < calls ? " at least" : ""}: no price for ${counted(unpriced, "call")}` : "spent";
  const tiles = [
    tile(`${whole(finished)} of ${whole(planned)}`, "episodes finished"),
    tile(whole(failed), "failed"),
    tile(whole(left), `still to end${unfinished ? `, ${whole(unfinished)} with replies so far` : ""}`),
    calls !== undefined && tile(whole(calls), `model calls, ${uncounted ? "at least " : ""}${counted(tokens, "token")}`),
    calls !== undefined && tile(calls && unpriced === calls ? "unknown" : dollars, spent),
  ];
  const bar = element("progress", { max: planned || 1, value: finished + failed, ariaLabel: "Episodes ended" });
  fill("progress", bar, element("div", { className: "tiles" }, tiles));
  const row = ([cause, count]) => [whole(count), element("a", { href: `#${new URLSearchParams({ cause })}` }, cause)];
  const others = otherCauses > 0 && quiet(`There are ${whole(otherCauses)} rarer causes. The list shows each failure's own.`);
  fill("failures", failed > 0 && [element("h2", {}, "Failures by cause"), tableOf(["episodes", "cause"], causes.map(row)), others]);
}

function showEffects() {
  const isInterim = statistics.episodes < progress.planned || progress.unfinished > 0;
  byId("effects-title").textContent = isInterim ? "Results so far (interim)" : "Results";
  const caution =
    `Interim, from ${whole(statistics.episodes)} of ${counted(progress.planned, "episode")}. The ` +
    "intervals and verdicts do not allow for looking repeatedly, so do not stop the run because of them.";
  const tables = statistics.tables.flatMap(({ title, cells, sentences }) => [
    element("h3", {}, title),
    cells.length > 0 && tableOf(cells[0], cells.slice(1)),
    ...sentences.map((text) => (cells.length ? quiet(text) : element("p", {}, text))),
  ]);
  const none = quiet(progress.finished && statistics.episodes ? "There is no short table to show here. See the report." : "No episode has finished yet.");
  fill("effects", isInterim && element("p", { className: "warning" }, caution), tables.length ? tables : none);
}

const refresh = browse({
  // A sorted address needs the measures' names, which come with the statistics.
  fields: async () => (chosen().sort && !chosen().episode && !statistics && (await api("statistics")), api("fields")),
  list: (query) => api("list", query),
  episode: (id) => api("episode", { id }),
  replay: (id) => api("replay", { id }),
  missing: (id) => `This folder holds nothing of episode ${id} so far.`,
});

// A hidden tab asks for nothing, and so costs the run nothing.
async function repeat(step) {
  let trouble = "";
  for (;;) {
    try {
      if (!document.hidden || !statistics) await step();
      if (trouble && byId("trouble").textContent === trouble) byId("trouble").textContent = "";
    } catch (error) {
      byId("trouble").textContent = trouble = error.message;
    }
    await new Promise((resolve) => setTimeout(resolve, POLL_MS));
  }
}

repeat(async () => {
  // The quickest part comes first: the episodes, then the calls, then the statistics.
  const isFirst = progress?.calls === undefined;
  const counts = await api("progress");
  if (isFirst) {
    progress = counts;
    showProgress();
  }
  progress = { ...counts, ...(await api("spend")) };
  showProgress();
  if (isFirst) repeat(async () => ((statistics = await api("statistics")), showEffects()));
  const version = `${progress.version} ${statistics?.episodes}`;
  if (version !== shownVersion && (await refresh())) shownVersion = version;
  if (progress.loss) throw new Error(`${progress.loss}, so these figures are incomplete.`);
});

const showOverview = () => (byId("overview").hidden = Boolean(chosen().episode));
addEventListener("hashchange", showOverview);
showOverview();
