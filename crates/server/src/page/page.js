// Everything from the server goes into the page as text, never as markup.
"use strict";

const SHOWN_TEXTS = 50;
const $ = (id) => document.getElementById(id);
const session = [];
const latest = {};
let modes = [];

// Gives null where a later call of the same kind has overtaken this one, or where it failed.
async function call(kind, path, body) {
  const turn = (latest[kind] = {});
  try {
    const headers = $("key").value ? { Authorization: `Bearer ${$("key").value}` } : {};
    const response = await fetch(path, { headers, method: body ? "POST" : "GET", body: body && JSON.stringify(body) });
    const reply = await response.json();
    if (response.status === 401) $("login").hidden = false;
    if (!response.ok) throw new Error(reply.error.message);
    return latest[kind] === turn ? reply : null;
  } catch (error) {
    if (latest[kind] === turn) $("error").textContent = error.message;
    return null;
  }
}

function element(tag, textContent) {
  return Object.assign(document.createElement(tag), { textContent });
}

// `describe` gives an entry's text, its small print, and what a click on it does.
function fill(id, entries, describe, none = "") {
  const lines = entries.map((entry, n) => {
    const [text, detail, onclick] = describe(entry, n);
    const line = element("li");
    line.append(Object.assign(element(onclick ? "button" : "span", text), { onclick }), element("small", detail));
    return line;
  });
  $(id).replaceChildren(...(lines.length ? lines : [element("small", none)]));
}

function add(item) {
  session.push(item);
  recommend();
}

async function search() {
  const reply = await call("search", `v1/items?q=${encodeURIComponent($("search").value)}`);
  const describe = (item) => [item.title || item.id, item.available ? item.facts.slice(0, 80) : "unavailable", () => add(item)];
  if (reply) fill("found", reply.items.slice(0, 12), describe, "No title matches.");
}

function recommend() {
  $("error").textContent = "";
  const remove = (n) => () => (session.splice(n, 1), recommend());
  fill("session", session, (item, n) => [item.title || item.id, "", remove(n)]);
  const query = { items: session.length ? session.map((item) => item.id) : null, user: $("user").value.trim() || null };
  ["fast", "deep"].forEach(async (mode) => {
    $(mode).replaceChildren();
    $(`${mode}-note`).textContent = modes.includes(mode) ? "Ranking…" : `This model has no ${mode} mode.`;
    const start = performance.now();
    const answer = modes.includes(mode) && (await call(mode, "v1/recommend", { ...query, mode }));
    if (!answer) return;
    const notes = [answer.fallback && `Fast mode answered, as ${answer.fallback}.`, answer.hint && `Hint: ${answer.hint}`];
    $(`${mode}-note`).textContent = [`${Math.round(performance.now() - start)} ms.`, ...notes].filter(Boolean).join(" ");
    fill(mode, answer.items, (item) => [item.title || item.id, item.reason, () => add(item)]);
  });
}

function choose(user) {
  $("user").value = user;
  recommend();
  lessons();
}

async function lessons() {
  const user = $("user").value.trim();
  const reply = await call("lessons", user ? `v1/lessons?user=${encodeURIComponent(user)}` : "v1/lessons");
  if (!reply) return;
  const standing = (hint) => `mean reward ${hint.mean_reward.toFixed(3)} on ${hint.rewards} queries`;
  const story = (text) => text.versions.map((version) => `Cause: ${version.cause}.`).join(" ");
  fill("hints", reply.hints, (hint) => [hint.text, standing(hint)], "This model has no hints.");
  const profile = (text) => [`${text.user}: ${text.text}`, story(text), () => choose(text.user)];
  fill("profiles", reply.profiles.slice(0, SHOWN_TEXTS), profile, "Reflection rewrote none. Type a user id to see theirs.");
  if (user) return;
  const description = (text) => [`${text.item}: ${text.text}`, story(text), () => add({ id: text.item })];
  fill("descriptions", reply.descriptions.slice(0, SHOWN_TEXTS), description, "Reflection wrote none.");
}

async function start() {
  const health = await call("health", "healthz");
  if (!health) return;
  modes = health.modes;
  $("model").textContent = `Model ${health.model_id}, method ${health.method}`;
  search();
  choose($("user").value);
}

$("search").oninput = search;
$("user").onchange = () => choose($("user").value);
$("key").onchange = start;
start();
