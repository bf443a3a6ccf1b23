//! What a training will ask of its models, worked out from the log's sizes and the settings with no call.

use reflectrec_data::{Dataset, ItemId};
use reflectrec_llm::{Llm, Tokens};
use rustc_hash::FxHashSet;

use super::auto::{hints, judging, memory};
use super::sampler::MAX_REPORTED;
use super::{Training, re2llm, srlf};
use crate::cases::TOP;
use crate::judge::{Brief, Prompts};
use crate::knowledge::{self, Room};
use crate::settings::{JudgeStyle, Settings};
use crate::signals::{Log, Vectors};
use crate::{Method, Result};

const BYTES_PER_TOKEN: f64 = 3.7;
const SAMPLED: usize = 200;
/// The tokens of a prompt's fixed wording.
const WORDING: f64 = 80.0;
/// About so many misses are examined for each hint that is kept,
const MISSES_PER_HINT: f64 = 2.0;
/// and this share of rankings or sets goes wrong.
const MISS_RATE: f64 = 0.6;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Seat {
    Judge,
    Teacher,
    Encoder,
}

#[derive(Clone, Debug)]
pub struct Step {
    pub label: &'static str,
    pub seat: Seat,
    pub calls: u64,
    pub tokens: Tokens,
    /// Whether the budget will end it early.
    pub cut_short: bool,
}

/// Calls, tokens read and tokens written.
type Work = [f64; 3];

fn sum(parts: &[(f64, Work)]) -> Work {
    std::array::from_fn(|n| parts.iter().map(|(times, work)| times * work[n]).sum())
}

struct Forecast<'a> {
    training: &'a Training<'a>,
    settings: &'a Settings,
    /// The tokens of an item's line, bare and with its facts.
    lines: [f64; 2],
    /// The items that a prompt shows of a history.
    history: f64,
    steps: Vec<Step>,
}

/// Answers that the cache already holds are counted like the rest.
pub fn forecast(dataset: &Dataset, training: &Training) -> Result<Vec<Step>> {
    let (Dataset { catalog, sessions, .. }, training) = (dataset, &training.settled()?);
    let settings = &training.settings;
    let sample: Vec<ItemId> = catalog.ids().step_by(1 + catalog.len() / SAMPLED).collect();
    let tokens = |bytes: usize| bytes as f64 / BYTES_PER_TOKEN / sample.len() as f64;
    let line = |facts| {
        tokens(Prompts { catalog, history: 0 }.list(&sample, Brief { facts, ..Brief::default() }).len())
    };
    let lengths = || sessions.iter().map(|session| session.items.len());
    let targets: f64 = lengths().map(|length| (length - 1) as f64).sum();
    let shown: usize = lengths().flat_map(|length| (1..length).map(|n| n.min(settings.judge.history))).sum();
    let history = shown as f64 / targets.max(1.0);
    let users =
        sessions.iter().filter_map(|session| session.user.as_ref()).collect::<FxHashSet<_>>().len() as f64;
    let owners = users
        + sessions.iter().filter(|session| session.user.is_none() && session.items.len() > 2).count() as f64;

    let mut plan =
        Forecast { training, settings, lines: [false, true].map(line), history, steps: Vec::new() };
    if training.encoder.is_some() {
        let read = tokens(sample.iter().map(|&item| Vectors::text(catalog, item).len()).sum())
            * catalog.len() as f64;
        let (calls, tokens) =
            (training.encoder.map_or(0, |encoder| encoder.calls(catalog.len())), Tokens::read(read as u64));
        plan.steps.push(Step { label: "Embedding", seat: Seat::Encoder, calls, tokens, cut_short: false });
    }
    match training.method {
        Method::Auto => {
            let room = Room::new(catalog, &Log::of(sessions), settings, training.llm);
            plan.auto(room, catalog.len() as f64, targets, users);
        }
        Method::Re2llm => plan.re2llm(targets),
        Method::Srlf => plan.srlf(owners),
        Method::Agentcf => plan.agentcf(owners),
        _ => {}
    }
    Ok(plan.steps)
}

impl Forecast<'_> {
    fn auto(&mut self, room: Room, items: f64, targets: f64, users: f64) {
        let (line, rank) = (self.lines[1], self.ranking(TOP as f64));
        let (remote, taught) =
            (self.llm(Seat::Teacher).is_some_and(Llm::is_remote), self.training.teacher.is_some());
        let titles = f64::from(room.facets) * items.min(knowledge::FACET_SAMPLE as f64);
        let marking = [1.0, line + if remote { 2.0 * WORDING } else { 5.0 }, 10.0];
        self.add(knowledge::FACETS.0, Seat::Teacher, titles, marking, Part::OfAll(knowledge::FACETS.1));
        let asked = f64::from(room.fame || room.affinity) * items;
        let part = if room.fame { knowledge::FAME_PART } else { knowledge::AFFINITY_PART };
        self.add("Asking about each item", Seat::Judge, asked, [0.03, line + 8.0, 0.0], Part::OfAll(part));
        let misses = if self.is_open() { 0.6 * MISS_RATE * targets } else { self.misses(targets) };
        self.add(
            re2llm::REFLECTING.0,
            Seat::Teacher,
            misses.min(1000.0),
            self.reflection(),
            Part::OfAll(hints::share(taught)),
        );
        if self.settings.srlf.reflect {
            let each = sum(&[(1.0 + 2.0 * MISS_RATE, self.training_set()), (MISS_RATE, self.rewriting())]);
            self.add(
                "Profiles and descriptions",
                Seat::Judge,
                users,
                each,
                Part::OfAll(memory::BUDGET_SHARE),
            );
        }
        let [weighing, measuring] = [judging::WEIGHING, judging::MEASURING];
        self.add(
            weighing.0,
            Seat::Judge,
            (targets / 5.0).min(judging::MAX_CASES as f64),
            rank,
            Part::OfAll(weighing.1),
        );
        self.add(measuring.0, Seat::Judge, (targets / 25.0).min(1000.0), rank, Part::OfAll(measuring.1));
    }

    fn re2llm(&mut self, targets: f64) {
        let Settings { judge, re2llm: wanted, .. } = self.settings;
        let rank = self.ranking(judge.candidates as f64);
        let left = |(label, part)| (label, Part::OfRest(part));
        let [ranking, reflecting, rewarding] =
            [re2llm::RANKING, re2llm::REFLECTING, re2llm::REWARDING].map(left);
        let sessions =
            self.add(ranking.0, Seat::Judge, (0.8 * targets).min(wanted.sessions as f64), rank, ranking.1);
        let before = self.steps.len();
        let misses =
            self.add(reflecting.0, Seat::Teacher, self.misses(sessions), self.reflection(), reflecting.1);
        self.add(
            "Trying drafts",
            Seat::Judge,
            misses * if self.is_open() { 2.0 } else { 1.0 },
            rank,
            reflecting.1,
        );
        let calls =
            wanted.calls as f64 - self.steps[before..].iter().map(|step| step.calls as f64).sum::<f64>();
        let pairs = sessions * misses.min(wanted.hints as f64) / 2.0;
        self.add(rewarding.0, Seat::Judge, calls.min(pairs), rank, rewarding.1);
        self.add(
            "Measuring",
            Seat::Judge,
            1.8 * (targets / 5.0).min(MAX_REPORTED as f64),
            rank,
            Part::OfRest(1.0),
        );
    }

    fn srlf(&mut self, owners: f64) {
        let wanted = &self.settings.srlf;
        let assessing = srlf::LEARNING_PART / crate::srlf::step_cost(wanted.undo.unwrap_or_default());
        let part = Part::OfAll(assessing);
        let sets =
            self.add("Assessing sets", Seat::Judge, owners * wanted.steps as f64, self.training_set(), part);
        let mismatches = f64::from(wanted.reflect) * MISS_RATE * sets;
        self.add(
            "Rewriting profiles and descriptions",
            Seat::Teacher,
            mismatches,
            self.rewriting(),
            Part::OfRest((srlf::LEARNING_PART - assessing) / (1.0 - assessing)),
        );
        let held_out = 2.0 * (owners / 5.0).min(MAX_REPORTED as f64);
        self.add(
            "Measuring",
            Seat::Judge,
            held_out,
            self.assessment(srlf::CANDIDATES as f64),
            Part::OfRest(1.0),
        );
    }

    fn agentcf(&mut self, owners: f64) {
        let wanted = &self.settings.agentcf;
        let words = (wanted.profile_words + wanted.description_words) as f64;
        let prompt = WORDING + 2.0 * self.lines[1] + words / 2.0;
        let each = sum(&[(1.0 + MISS_RATE, [1.0, prompt, 2.0]), (MISS_RATE, [2.0, 2.0 * prompt, words])]);
        self.add("Simulating choices", Seat::Judge, owners * wanted.steps as f64, each, Part::OfRest(1.0));
    }

    fn llm(&self, seat: Seat) -> Option<&Llm> {
        if seat == Seat::Teacher { self.training.reflector() } else { self.training.llm }
    }

    fn is_open(&self) -> bool {
        self.llm(Seat::Teacher).is_some_and(|llm| self.settings.reflection.style.is_open(llm))
    }

    /// Returns how many of the `count` the budget pays for.
    fn add(&mut self, label: &'static str, seat: Seat, count: f64, each: Work, part: Part) -> f64 {
        let seat = if self.training.teacher.is_some() { seat } else { Seat::Judge };
        let Some(budget) = self.llm(seat).filter(|_| count >= 1.0).map(|llm| llm.tokens_left() as f64) else {
            return 0.0;
        };
        let spent: u64 =
            self.steps.iter().filter(|step| step.seat == seat).map(|step| step.tokens.total()).sum();
        let share = match (part, budget - spent as f64) {
            (Part::OfAll(part), left) => left.min(part * budget),
            (Part::OfRest(part), left) => part * left,
        };
        let paid = count.min(share / (each[1] + each[2]));
        let [calls, read, written] = each.map(|amount| (amount * paid).round() as u64);
        self.steps.push(Step {
            label,
            seat,
            calls,
            tokens: Tokens { read, written },
            cut_short: paid < count,
        });
        paid
    }

    fn misses(&self, cases: f64) -> f64 {
        (MISS_RATE * cases).min(MISSES_PER_HINT * self.settings.re2llm.hints as f64)
    }

    /// So many branches after a history. A server reads the history anew for each, and for each prior.
    fn scoring(&self, branches: f64, line: f64) -> Work {
        let prefix = 20.0 + self.history * line;
        let remote = self.llm(Seat::Judge).is_some_and(Llm::is_remote);
        [2.0, if remote { 2.0 * branches * (prefix + line) } else { prefix + branches * line }, 0.0]
    }

    fn ranking(&self, candidates: f64) -> Work {
        let line = self.lines[0];
        match self.settings.judge.style {
            JudgeStyle::Listwise => {
                [1.0, WORDING + (self.history + candidates) * line, TOP as f64 * (line + 1.0)]
            }
            _ => self.scoring(candidates, line),
        }
    }

    fn assessment(&self, items: f64) -> Work {
        let (srlf, line) = (&self.settings.srlf, self.lines[1]);
        let size = if srlf.pointwise { 1.0 } else { items.min(srlf.subset_size as f64) };
        let subsets = items - size + 1.0;
        match self.settings.judge.style {
            JudgeStyle::Listwise => sum(&[(
                subsets * size.min(2.0),
                [1.0, WORDING + 20.0 + (self.history + size) * line, 5.0 * (size + 1.0)],
            )]),
            _ => self.scoring(items + subsets * size, line),
        }
    }

    fn training_set(&self) -> Work {
        self.assessment(self.settings.srlf.negatives as f64 + 2.0)
    }

    /// One miss: the chain of three, and a comparison with the kept hints.
    fn reflection(&self) -> Work {
        let question = 2.0 * WORDING + (self.history + 60.0) * self.lines[0];
        if self.is_open() { [4.0, 3.0 * question + 800.0, 350.0] } else { [3.0, 500.0, 20.0] }
    }

    /// One mismatch: a profile, and a description or two.
    fn rewriting(&self) -> Work {
        let words = self.settings.srlf.max_words as f64;
        if self.is_open() { [3.0, 900.0 + 12.0 * self.lines[1], 3.0 * words] } else { [1.0, 350.0, 0.0] }
    }
}

#[derive(Clone, Copy)]
enum Part {
    OfAll(f64),
    OfRest(f64),
}
