// One seat's page. The server holds all state, so a reload or a lost connection loses nothing but unsent typing.
// Every text is set as text, and never as markup.
"use strict";

const MOST_BUTTONS = 12;
const SECONDS_TO_READ_THE_END = 15;
const STATUS = {
  waiting: "Waiting for the game to go on…",
  paused: "This game cannot go on for now. Your answers are saved, and this link will work again later.",
};
const OFFLINE = "The connection is lost. Your earlier answers are saved, and this page keeps trying.";
const byId = (id) => document.getElementById(id);
let view = { version: "", stage: "" };
let deadline = null;
let isStopped = false;
// Requests go one at a time, so that an older view can never replace a newer one.
let queue = Promise.resolve();

function make(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

function request(path, body) {
  queue = queue.then(() => exchange(path, body));
  return queue;
}

async function exchange(path, body) {
  const problem = byId("problem");
  const options = body ? { method: "POST", body: JSON.stringify(body) } : { headers: { "X-Shown": view.version } };
  let response, text;
  try {
    response = await fetch(path + location.search, { ...options, signal: AbortSignal.timeout(15000) });
    text = await response.text();
  } catch {
    response = null;
  }
  if (!response || response.status >= 500) {
    problem.textContent = OFFLINE;
    deadline = null;
  } else if (response.ok) {
    if (problem.textContent === OFFLINE) problem.textContent = "";
    show(JSON.parse(text));
  } else {
    problem.textContent = text;
    problem.scrollIntoView({ block: "nearest" });
    if (response.status === 409) byId("welcome").hidden = isStopped = true;
  }
}

// The study's link leads back to a seat only with the secret that it was first given.
function join() {
  let secret = crypto.getRandomValues(new Uint32Array(4)).join("-");
  try {
    secret = localStorage.secret ??= secret;
  } catch {
    // Storage is turned off. The seat's own link still works.
  }
  return request("join", { secret });
}

// A code that is a web address is the recruiting platform's page, which records that the participant has finished.
function showCode(code) {
  const isAddress = /^https?:\/\//.test(code);
  byId("code").hidden = !code || isAddress;
  byId("code").lastElementChild.textContent = code;
  byId("return").hidden = !isAddress;
  if (!isAddress) return;
  byId("return").firstElementChild.href = code;
  setTimeout(() => location.assign(code), 1000 * SECONDS_TO_READ_THE_END);
}

function show(next) {
  if (next.seat) {
    isStopped = true;
    return location.replace(`../${next.seat}/${location.search}`);
  }
  deadline = next.seconds == null ? null : performance.now() + 1000 * next.seconds;
  showClock();
  if (next.version === view.version) return;
  view = next;
  byId("problem").textContent = "";
  byId("status").textContent = view.ending || STATUS[view.stage] || "";
  byId("welcome").hidden = !view.consent;
  byId("consent").textContent = view.consent ?? "";
  showCode(view.code ?? "");
  document.title = view.stage === "asked" ? "Your turn" : "Your seat";
  showForm(view.form ?? []);
  showHistory(view.history ?? []);
  if (view.stage === "over") isStopped = true;
  // The rules are read from the top. After that, the keyboard and the screen go to what is new.
  const latest = byId("history").lastElementChild;
  if (!latest || (view.history.length <= 2 && view.stage !== "over")) return;
  latest.tabIndex = -1;
  latest.focus({ preventScroll: true });
  window.scrollTo(0, document.body.scrollHeight);
  if (latest.getBoundingClientRect().top < 0 && view.stage === "asked") latest.scrollIntoView();
}

function showHistory([rules, ...turns]) {
  byId("game").hidden = !rules;
  byId("rules").replaceChildren(...withBoards(rules?.[1] ?? ""));
  const cards = turns.map(([role, text]) =>
    role === "assistant"
      ? make("p", { className: "card mine" }, ownAnswer(text))
      : make("p", { className: "card" }, ...withBoards(text)),
  );
  if (view.stage === "asked") cards.at(-1).classList.add("current");
  byId("history").replaceChildren(...cards);
}

// Two or more lines in a row that are mostly marks and spaces are a board or a table, and need a fixed width.
function withBoards(text) {
  const isDrawn = (line) => /\S/.test(line) && (/\|.*\||\S {2,}\S/.test(line) || !/\p{L}{4}/u.test(line));
  const runs = [];
  for (const line of text.split(/(?<=\n)/)) {
    if (runs.at(-1)?.isDrawn !== isDrawn(line)) runs.push({ isDrawn: isDrawn(line), lines: [] });
    runs.at(-1).lines.push(line);
  }
  return runs.map(({ isDrawn, lines }) =>
    isDrawn && lines.length > 1 ? make("span", { className: "board" }, lines.join("")) : lines.join(""),
  );
}

function ownAnswer(reply) {
  try {
    const fields = Object.entries(JSON.parse(reply));
    const plain = (value) => (typeof value === "string" ? value : JSON.stringify(value));
    return fields.map(([name, value]) => (fields.length > 1 ? `${name}: ` : "") + plain(value)).join("\n");
  } catch {
    return reply;
  }
}

function showForm(fields) {
  const form = byId("form");
  const last = fields.at(-1);
  // A lone choice is answered with one press. Anything more is filled in, and then sent.
  const isOnePress = last?.kind === "choice" && last.options.length <= MOST_BUTTONS &&
    fields.slice(0, -1).every((field) => field.is_optional && field.kind === "text");
  form.hidden = !last;
  form.replaceChildren(
    make("small", {}, "This form writes the JSON for you."),
    ...fields.map((field, at) => control(field, `field${at}`, isOnePress)),
    ...(isOnePress ? [] : [make("button", {}, "Send")]),
  );
  const question = view.question;
  let isSending = false;
  form.onsubmit = async (event) => {
    event.preventDefault();
    if (isSending) return;
    isSending = true;
    const data = new FormData(form);
    if (event.submitter?.name) data.set(event.submitter.name, event.submitter.value);
    const entries = Object.fromEntries(fields.map((field, at) => [field.name, data.get(`field${at}`) ?? ""]));
    await request("answer", { question, entries });
    isSending = false;
  };
}

function control(field, name, isOnePress) {
  const required = !field.is_optional;
  const skippable = field.kind === "text" ? "optional" : "if your action needs it";
  const notes = [field.kind === "choice" ? "" : field.hint, required ? "" : skippable].filter(Boolean).join("; ");
  const title = [field.name, make("small", {}, notes && ` (${notes})`)];
  if (field.kind === "choice" && field.options.length <= MOST_BUTTONS) {
    const options = field.options.map((value) =>
      isOnePress
        ? make("button", { name, value }, value)
        : make("label", { className: "option" }, make("input", { type: "radio", name, value, required }), value),
    );
    return make("fieldset", {}, make("legend", {}, ...title), make("div", { className: "buttons" }, ...options));
  }
  let input = make("textarea", { name, required, rows: required ? 3 : 1 });
  if (field.kind === "choice") {
    input = make("select", { name, required }, ...["", ...field.options].map((value) => new Option(value, value)));
  } else if (field.kind === "integer" || field.kind === "number") {
    const step = field.kind === "integer" ? "1" : "any";
    input = make("input", { type: "number", name, required, step, min: field.low ?? "", max: field.high ?? "" });
  }
  return make("label", {}, ...title, input);
}

function showClock() {
  byId("clock").hidden = deadline === null;
  const left = Math.max(Math.ceil((deadline - performance.now()) / 1000), 0);
  byId("clock").textContent = `Time left ${Math.floor(left / 60)}:${String(left % 60).padStart(2, "0")}`;
}

async function poll() {
  if (isStopped) return;
  await request("state");
  if (view.stage === "welcome" && !view.consent) await join();
  setTimeout(poll, view.stage === "asked" || view.consent ? 1000 : 300);
}

byId("agree").onclick = join;
byId("decline").onclick = () => {
  byId("welcome").hidden = isStopped = true;
  byId("status").textContent = "You have chosen not to take part. You may close this page.";
};
setInterval(showClock, 250);
poll();
