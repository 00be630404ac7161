// One episode, alone or beside the other arms of its seed.
const NO_EPISODE = { episode: "", beside: "", tab: "", call: "" };

function callBody(page, call) {
  const lines = [];
  for (let at = 0; at < call.runs.length; at += 2) lines.push(page.lines.slice(call.runs[at], call.runs[at + 1]).join("\n"));
  const parts = { Prompt: lines.join("\n"), ...(call.thinking && { Thinking: call.thinking }), Reply: call.reply };
  return Object.entries(parts).flatMap(([name, text]) => [quiet(name), element("pre", { tabIndex: 0 }, text)]);
}

// A line that a model gave opens its calls in place. The accepted call, which is the last, comes first.
function transcriptLine(page, [kind, text, calls], id, at) {
  if (!calls.length) return element("div", { className: `line ${kind}` }, text);
  const name = `${id}.${at}.${calls.at(-1)}`;
  const summary = element("summary", {}, text, " ", element("span", { className: "opens" }, "prompt"));
  const line = element("details", { className: `line ${kind}`, open: chosen().call === name }, summary);
  line.dataset.name = name;
  const fill = () => {
    for (const call of line.children.length > 1 ? [] : calls.toReversed().map((each) => page.callsById.get(each))) {
      line.append(element("div", { className: "call" }, element("b", {}, `${call.seat}. ${call.label}`), callBody(page, call)));
    }
    line.querySelector("pre").scrollTop = 1e9; // The question is at the end.
  };
  summary.onclick = () => history.replaceState(null, "", address({ call: line.open ? "" : name }));
  line.ontoggle = () => line.open && fill();
  return line;
}

// A row for each round and a column for each episode, so that the same round is always level.
function transcripts(columns) {
  const row = (cells) => element("div", { className: "round" }, cells.map((cell) => element("div", {}, cell)));
  const rounds = columns.map(({ page }) => new Map(page.rounds));
  const number = (title) => Number(title.match(/\d+/)?.[0] ?? 1e9);
  const titles = [...new Set(rounds.flatMap((each) => [...each.keys()]))].sort((a, b) => number(a) - number(b));
  const heading = ({ page, name }) => [columns.length > 1 && element("h4", {}, name), ...page.heading.map((line) => quiet(line))];
  const lines = (title) => ({ page, id }, at) =>
    rounds[at].has(title) ? [element("h4", {}, title), ...rounds[at].get(title).map((line, place) => transcriptLine(page, line, id, place))] : [];
  const ending = ({ page }) => page.ending.map((line) => element("p", { className: "heading" }, line));
  const rows = [columns.map(heading), ...titles.map((title) => columns.map(lines(title))), columns.map(ending)];
  return element("div", { className: `transcripts${columns.length > 1 ? " several" : ""}` }, rows.map(row));
}

function prompts(page, seat) {
  const calls = page.calls.filter((call) => call.seat === seat);
  const options = calls.map((call) => element("option", { selected: call.id === chosen().call }, call.label));
  const [picker, body] = [element("select", { ariaLabel: "Call", id: "call" }, options), element("div", {})];
  const show = () => body.replaceChildren(...callBody(page, calls[picker.selectedIndex]));
  picker.onchange = () => {
    history.replaceState(null, "", address({ call: calls[picker.selectedIndex].id }));
    show();
  };
  show();
  return [element("div", { className: "bar" }, picker), body];
}

async function loadEpisode(source, conditions, id) {
  const row = (await source.list({ id })).rows.find((each) => each.id === id);
  const page = await source.episode(id);
  const fields = conditions[row?.condition];
  const name = fields ? `${fields.arm}${fields.item ? `, ${fields.item}` : ""}, ${seedName([fields])} ${row.seed}` : `Episode ${id}`;
  const absent = { heading: [source.missing(id, row)], rounds: [], ending: [], hypotheses: [], calls: [] };
  if (page) page.callsById = new Map(page.calls.map((call) => [call.id, call]));
  return { id, row, fields, name, page: page ?? absent };
}

async function besideChoices(source, conditions, { id, row, fields }, beside) {
  if (!fields || fields.isImported) return null;
  const { rows, total } = await source.list({ seed: String(row.seed), pair: String(row.condition), size: "500" });
  const others = rows.filter((other) => other.id !== id && !conditions[other.condition].isImported);
  const choice = (other) => {
    const onchange = () => go({ tab: "", beside: (box.checked ? [...beside, other.id] : beside.filter((each) => each !== other.id)).join() });
    const box = element("input", { type: "checkbox", id: `beside-${other.id}`, checked: beside.includes(other.id), onchange });
    return element("label", {}, box, ` ${conditions[other.condition].arm}`);
  };
  const legend = element("legend", {}, `Read beside the same seed in${total > rows.length ? ` (the first ${others.length} arms)` : ""}`);
  return others.length > 0 && element("fieldset", { id: "beside" }, legend, element("div", {}, others.map(choice)));
}

async function episodePage(source, state) {
  const { conditions } = await source.fields();
  const beside = state.beside?.split(",") ?? [];
  const columns = await Promise.all([state.episode, ...beside].map((id) => loadEpisode(source, conditions, id)));
  const { id, name, page } = columns[0];
  const tabs = new Map([["Talk and moves", () => transcripts(columns)]]);
  const seats = [...new Set(page.calls.map((call) => call.seat))].sort((a, b) => a.localeCompare(b, "en", { numeric: true }));
  for (const seat of seats) tabs.set(`${seat}'s prompts`, () => prompts(page, seat));
  const heading = ["seat", "about", "round", "no.", "hypothesis", "predicted", "was", "value", "validated"];
  if (page.hypotheses.length) tabs.set("Hypotheses", () => tableOf(heading, page.hypotheses));
  if (page.hasReplay) {
    tabs.set("Replay", async () => {
      const { film, note } = page.replay ?? (await source.replay(id));
      return film ? replay(film) : quiet(note);
    });
  }
  const open = tabs.has(state.tab) ? state.tab : "Talk and moves";
  const tab = (text, at) =>
    element("button", { role: "tab", id: `tab-${at}`, ariaSelected: String(text === open), onclick: () => go({ tab: at ? text : "", call: "" }) }, text);
  return {
    isLive: columns.some(({ row }) => !row || row.status === "unfinished"),
    content: JSON.stringify(columns.map(({ page }) => [page.calls.length, page.ending])),
    parts: [
      element("p", {}, link(NO_EPISODE, "Back to the list", { id: "back" })),
      element("h3", {}, name),
      quiet(`Episode ${id}. Rounds count from 1 here${columns[0].fields?.isImported ? "" : " and in the prompts"}, and from 0 in the folder's tables.`),
      await besideChoices(source, conditions, columns[0], beside),
      element("div", { id: "tabs", role: "tablist" }, [...tabs.keys()].map(tab)),
      element("div", { id: "view", role: "tabpanel" }, await tabs.get(open)()),
    ],
  };
}
