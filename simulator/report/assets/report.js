"use strict";
// Stored text only ever becomes a text node, so nothing that a model or a user wrote can become markup.
const data = JSON.parse(document.getElementById("data").textContent);
const [filter, picker, tabs, view] = ["filter", "episode", "tabs", "view"].map((id) => document.getElementById(id));
let timer = null;

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

const quiet = (text) => element("p", { className: "quiet" }, text);

for (const button of document.querySelectorAll("[data-save]")) {
  button.onclick = () => {
    const figure = button.closest("figure");
    const kind = button.dataset.save;
    const text =
      kind === "svg"
        ? new XMLSerializer().serializeToString(figure.querySelector("svg"))
        : data.exports[figure.dataset.name][kind];
    const href = URL.createObjectURL(new Blob([text]));
    element("a", { href, download: `${figure.dataset.name}.${kind}` }).click();
  };
}

function prompts(seat) {
  const options = seat.calls.map((call, index) => element("option", {}, `${index + 1}. ${call[0]}`));
  const calls = element("select", { ariaLabel: "Call" }, ...options);
  const body = element("div", {});
  calls.onchange = () => {
    let lines = [];
    for (const [, shared, rest] of seat.calls.slice(0, calls.selectedIndex + 1)) lines = lines.slice(0, shared).concat(rest);
    const [, , , reply, thinking] = seat.calls[calls.selectedIndex];
    const parts = { Prompt: lines.join("\n"), ...(thinking && { Thinking: thinking }), Reply: reply };
    body.replaceChildren(...Object.entries(parts).flatMap(([name, text]) => [quiet(name), element("pre", {}, text)]));
  };
  calls.onchange();
  const rest = seat.left ? [quiet(`${seat.left} later calls are only in the folder's calls table.`)] : [];
  return [element("div", { className: "bar" }, calls), ...rest, body];
}

function hypotheses(episode) {
  const row = (tag, cells) => element("tr", {}, ...cells.map((cell) => element(tag, {}, String(cell))));
  const heading = row("th", ["seat", "about", "round", "no.", "hypothesis", "predicted", "was", "value", "validated"]);
  const table = element("table", {}, heading, ...episode.hypotheses.map((cells) => row("td", cells)));
  const rest = episode.hypothesesLeft ? [quiet(`${episode.hypothesesLeft} more rows are in the folder.`)] : [];
  return [element("div", { className: "scroll" }, table), ...rest];
}

function replay({ side, across, down, sprites, changes, panels }) {
  const bytes = atob(sprites);
  const canvas = element("canvas", { width: across * side, height: down * side });
  const slider = element("input", { type: "range", max: changes.length - 1, value: 0, ariaLabel: "Step" });
  const [counter, panel, toggle] = [element("span", {}), element("div", {}), element("button", {}, "Play")];
  const image = new ImageData(side, side);
  slider.oninput = () => {
    const step = Number(slider.value);
    const cells = [];
    for (const change of changes.slice(0, step + 1)) {
      for (let at = 0; at < change.length; at += 2) cells[change[at]] = change[at + 1];
    }
    cells.forEach((sprite, cell) => {
      for (let at = 0; at < side * side * 4; at++) {
        image.data[at] = at % 4 === 3 ? 255 : bytes.charCodeAt((sprite * side * side + (at >> 2)) * 3 + (at % 4));
      }
      canvas.getContext("2d").putImageData(image, (cell % across) * side, Math.floor(cell / across) * side);
    });
    counter.textContent = `Step ${step} of ${changes.length - 1}`;
    const lines = panels.findLast(([from]) => from <= step)[1];
    panel.replaceChildren(...lines.map(([className, text]) => element("p", { className }, text)));
  };
  const advance = () => {
    slider.value = (Number(slider.value) + 1) % changes.length;
    slider.oninput();
  };
  toggle.onclick = () => {
    timer = timer ? clearInterval(timer) : setInterval(advance, 100);
    toggle.textContent = timer ? "Pause" : "Play";
  };
  slider.oninput();
  return [element("div", { className: "bar" }, toggle, slider, counter), element("div", { className: "film" }, canvas, panel)];
}

function show(button, content) {
  timer = clearInterval(timer);
  for (const tab of tabs.children) tab.ariaSelected = String(tab === button);
  view.replaceChildren(...content());
}

picker.onchange = () => {
  const episode = data.episodes[picker.value];
  const pages = episode ? [["Talk and moves", () => [element("pre", {}, episode.transcript)]]] : [];
  for (const seat of episode?.prompts ?? []) pages.push([`${seat.name}'s prompts`, () => prompts(seat)]);
  if (episode?.hypotheses.length) pages.push(["Hypotheses", () => hypotheses(episode)]);
  if (episode?.film) pages.push(["Replay", () => replay(episode.film)]);
  if (episode?.replayNote) pages.push(["Replay", () => [quiet(episode.replayNote)]]);
  const tab = ([name, content]) => element("button", { role: "tab", onclick: (event) => show(event.target, content) }, name);
  tabs.replaceChildren(...pages.map(tab));
  show(tabs.firstChild, pages.length ? pages[0][1] : () => [quiet("No episode here matches.")]);
};

filter.oninput = () => {
  const options = data.episodes.map((episode, value) => element("option", { value }, episode.name));
  picker.replaceChildren(...options.filter((option) => option.text.toLowerCase().includes(filter.value.toLowerCase())));
  picker.onchange();
};
filter.oninput();
