// The spot check: random questions, one at a time, and then the measured precision.

import { html, useEffect, useRef, useState } from "../core/drawing.js";
import { useKeys } from "../core/keyboard.js";
import { go, here, parameters, useTitle } from "../core/navigation.js";
import { thumbnail } from "../core/requests.js";
import { canWrite, overview, useSource } from "../core/sources.js";
import { count, percent } from "../core/text.js";
import { onTheWay, remember, save, tell, toUndo, undo, write } from "../core/writes.js";
import { Action, Keys, Loaded, Notice } from "../parts/basics.js";
import { Train, Unlearned } from "../parts/jobs.js";

const SIZE = 100;
const FEWEST_ANSWERS = 20;
const KEYS = { Y: "yes", N: "no", S: "skip", U: "undo" };

export function CheckView() {
  const { word, asking } = parameters();
  useTitle("Spot check");
  if (!overview.data.model) {
    return html`<${Unlearned}><${Notice} title="Nothing is suggested yet"><a href="/review">Teach a word</a> and train. A spot check then measures how often its suggestions are right. <${Train} /><//><//>`;
  }
  if (asking && canWrite()) return html`<${Asking} key=${word} word=${word} />`;
  return onTheWay("checks/answers").length ? html`<p class="muted waiting">Saving…</p>` : html`<${Outcome} word=${word} />`;
}

// Skipped questions are still open, and `onMore` has them asked again.
function Outcome({ word, onMore }) {
  const reports = useSource("checks");
  async function start() {
    const questions = await write("checks/questions", { size: SIZE, word });
    onMore?.();
    if (questions.length) go(here({ asking: "1" }));
    else tell("There is nothing left to ask.");
  }
  const hasAny = reports.data?.some((report) => report.keyword === (word ?? null));
  return html`
    <div class="narrow">
      <h1>Spot check${word && html` of <em>${word}</em>`}</h1>
      <p class="muted">Answer ${SIZE} yes-or-no questions about random pictures. That tells how many suggestions are right, and whether exports should have fewer or more keywords. You can stop at any time.</p>
      <${Loaded} source=${reports}>${(found) => found.map((report) => html`<${Report} ...${report} />`)}<//>
      <p class="actions">
        <${Action} class=${hasAny ? "" : "primary"} onClick=${start}>${hasAny ? "Answer more" : "Start"}<//>
        ${hasAny && canWrite() && html`<a href="/export">Export the keywords</a>`}
      </p>
    </div>`;
}

function Report({ keyword, wanted, answers, before, now, change }) {
  const range = ({ low, high }) => (low === high ? "counted" : `${percent(low)} to ${percent(high)}`);
  const cell = (figure) => html`<td>${figure ? html`<strong>${percent(figure.value)}</strong> <small>${range(figure)}</small>` : "–"}</td>`;
  const row = (title, { precision, recall }) => html`<tr><th scope="row">${title}</th>${cell(precision)}${cell(recall)}</tr>`;
  const isMoved = answers >= FEWEST_ANSWERS && change !== null && change !== 1;
  const verdict = answers < FEWEST_ANSWERS ? `From ${FEWEST_ANSWERS} answers on, the suggestions are adjusted.`
    : change === null ? `Not even the surest suggestions are ${percent(wanted)} right, so nothing is suggested.`
    : `${isMoved ? `There are now ${change > 1 ? "fewer" : "more"} suggestions` : "The suggestions stay as they are"}, and at least ${percent(wanted)} should be right.`;
  return html`
    <section class="report" aria-label=${keyword ?? "All words"}>
      <h2>${keyword ?? "All words"}, judged from your ${count(answers, "answer")}</h2>
      <table>
        <thead><tr><td /><th>Suggestions that are right</th><th>Keywords that are found</th></tr></thead>
        <tbody>${row(isMoved ? "Before" : "Now", before)}${isMoved && row("Now", now)}</tbody>
      </table>
      <p class="muted">${verdict} The figures are estimates, and the true ones are very likely within the ranges.</p>
    </section>`;
}

function Asking({ word }) {
  const questions = useSource("checks/questions", { word });
  const [skipped, setSkipped] = useState([]);
  // The questions whose answers have been undone. They come again at once, the latest first.
  const [returned, setReturned] = useState([]);
  const [visible, setVisible] = useState(null);
  const skips = useRef([]).current;
  useEffect(() => () => skips.forEach((forget) => forget()), []);
  const sent = onTheWay("checks/answers");
  const isAnswered = new Map(sent.flatMap(({ body, isUndo }) => Object.keys(body.answers).map((question) => [question, !isUndo])));
  const all = new Map([...returned, ...(questions.data ?? [])].map((one) => [one.question, one]));
  const open = [...all.values()].filter(({ question }) => !skipped.includes(question) && !isAnswered.get(question));
  const [asked] = open;
  // No answer counts before its picture is there.
  const isReady = asked && visible === asked.question;
  // The picture of an earlier question may still arrive.
  const arrive = ({ target }) => target.isConnected && setVisible(asked.question);
  const about = asked && `“${asked.keyword}” in ${asked.image}`;
  const bringBack = (isBack) => setReturned((all) => [...(isBack ? [asked] : []), ...all.filter(({ question }) => question !== asked.question)]);

  function answer(present) {
    if (!isReady) return;
    bringBack(false);
    const body = { answers: { [asked.question]: present }, saw: { [asked.question]: null } };
    return save("checks/answers", body, `In a spot check, said ${present ? "yes" : "no"} to ${about}.`, { onTurn: bringBack });
  }

  function skip() {
    if (!asked) return;
    const turn = (isUndo) => (bringBack(isUndo), setSkipped((all) => (isUndo ? all.filter((other) => other !== asked.question) : [...all, asked.question])));
    turn(false);
    skips.push(remember(`Skipped ${about}.`, turn));
  }

  useKeys({ y: () => answer(true), n: () => answer(false), s: skip });
  const undoing = html`<${Action} queues disabled=${!toUndo()} onClick=${() => undo()}>Undo<//>`;
  const nUnsaved = sent.filter(({ isStored }) => !isStored).length;
  if (!questions.data || (!asked && sent.length)) return html`<${Loaded} source=${questions}>${() => html`<p class="muted waiting">Saving…</p>`}<//>`;
  if (!asked) return html`<${Outcome} word=${word} onMore=${() => setSkipped([])} /><p class="narrow actions">${toUndo() && undoing}</p>`;
  return html`
    <div class="check" tabindex="-1">
      <h1 aria-live="polite">Does it show <em>${asked.keyword}</em>?</h1>
      <figure key=${asked.question} data-question=${asked.question} title=${asked.image}>
        <img src=${thumbnail(asked.picture)} alt="" onLoad=${arrive} />
        <img src="/api/pictures/${asked.picture}/large" alt=${asked.image} onLoad=${arrive} />
      </figure>
      <div class="actions">
        <${Action} queues class="yes" disabled=${!isReady} onClick=${() => answer(true)}>Yes<//>
        <${Action} queues class="no" disabled=${!isReady} onClick=${() => answer(false)}>No<//>
        <button onClick=${skip}>Skip</button>
        ${undoing}
      </div>
      <p class="muted"><span role="status">${open.length} to go</span>${nUnsaved > 0 && ` · saving ${nUnsaved}…`} · <a href=${here({ asking: null })}>Stop, and see the result</a></p>
      <${Keys} of=${KEYS} />
      ${open.slice(1, 4).map(({ picture }) => html`<img key=${picture} src=${thumbnail(picture)} alt="" hidden />`)}
    </div>`;
}
