//! Tests a rule on other sessions: do their targets pass it more often than their scores expect?

use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::Hint;
use super::rule::{Prefer, Rule, When};
use crate::cases::Case;
use crate::ranker::logit::{self, Choice, softmax};

const MIN_OWNERS: usize = 6;
const LOWEST_BAR: f32 = 1.0;
const STRENGTH_RIDGE: f32 = 2.0;

#[derive(Clone, Copy)]
pub(super) struct Finding {
    /// Standard errors above the rule's bar.
    pub margin: f32,
    /// The logit that best explains the excess.
    pub strength: f32,
}

/// What one case says of a rule.
struct Outcome {
    owner: u32,
    passed: bool,
    /// The chance that the scores gave to the items that pass.
    expected: f32,
}

#[derive(Default)]
struct Tally {
    /// Each owner's passes, less those expected.
    excess: FxHashMap<u32, f32>,
    total: f32,
    variance: f32,
    strength: f32,
    /// How many hints the scores held at the time.
    age: usize,
}

pub(super) struct Support<'a> {
    cases: &'a [Case<'a>],
    /// Each case's probabilities, with the rules of the hints so far in force. What those already
    /// explain cannot support another.
    chances: Vec<Vec<f32>>,
    hints: usize,
    met: FxHashMap<When, Vec<usize>>,
    tallies: FxHashMap<String, Tally>,
}

impl<'a> Support<'a> {
    pub fn new(cases: &'a [Case<'a>]) -> Self {
        let chances = cases.iter().map(|case| softmax(&case.scores)).collect();
        Self { cases, chances, hints: 0, met: FxHashMap::default(), tallies: FxHashMap::default() }
    }

    pub fn absorb(&mut self, hint: &Hint) {
        self.hints += 1;
        self.cases.par_iter().zip(&mut self.chances).for_each(|(case, chances)| {
            let lifts = hint.lifts(case.signals, case.history, &case.items);
            *chances = softmax(
                &chances
                    .iter()
                    .zip(lifts)
                    .map(|(chance, lift)| chance.max(1e-30).ln() + lift)
                    .collect::<Vec<_>>(),
            );
        });
    }

    /// What the cases of all owners but `apart_from` say of the rule, if they bear it out.
    pub fn confirm(&mut self, rule: &Rule, apart_from: u32) -> Option<Finding> {
        let key = format!("{rule:?}");
        let finding = |tally: &Tally| {
            let own = tally.excess.get(&apart_from).copied().unwrap_or_default();
            Some(Finding {
                margin: (tally.total - own) / tally.variance.sqrt() - bar(rule),
                strength: tally.strength,
            })
            .filter(|found| found.margin >= 0.0)
        };
        // A new hint can explain a rule away, and hardly ever revives one.
        if self.tallies.get(&key).is_none_or(|tally| tally.age < self.hints && finding(tally).is_some()) {
            let tally = self.tally(rule, bar(rule));
            self.tallies.insert(key.clone(), tally);
        }
        finding(&self.tallies[&key])
    }

    /// The strength of a rule that a person wrote, if the cases bear it out. It is one guess and not
    /// the best of thousands, so the lowest bar will do.
    pub fn confirm_written(&mut self, rule: &Rule) -> Option<f32> {
        let tally = self.tally(rule, LOWEST_BAR);
        (tally.total >= LOWEST_BAR * tally.variance.sqrt()).then_some(tally.strength)
    }

    fn tally(&mut self, rule: &Rule, bar: f32) -> Tally {
        let cases = self.cases;
        let holds = |&n: &usize| rule.when.holds(cases[n].signals, cases[n].history);
        let met =
            self.met.entry(rule.when.clone()).or_insert_with(|| (0..cases.len()).filter(holds).collect());
        let tests: Vec<_> = met
            .iter()
            .filter_map(|&n| Some((n, rule.prefer.bind(cases[n].signals, cases[n].history)?)))
            .collect();
        let mut tally = Tally { variance: 1.0, age: self.hints, ..Tally::default() };
        if tests.iter().filter(|(n, test)| test.passes(cases[*n].target())).nth(MIN_OWNERS - 1).is_none() {
            return tally;
        }
        let outcomes: Vec<Outcome> = (tests.par_iter().with_min_len(16))
            .map(|(n, test)| {
                let passing =
                    cases[*n].items.iter().zip(&self.chances[*n]).filter(|pair| test.passes(*pair.0));
                let expected = passing.map(|pair| pair.1).sum::<f32>().clamp(1e-5, 1.0 - 1e-5);
                Outcome { owner: cases[*n].owner, passed: test.passes(cases[*n].target()), expected }
            })
            .collect();

        for outcome in &outcomes {
            let excess = f32::from(outcome.passed) - outcome.expected;
            *tally.excess.entry(outcome.owner).or_default() += excess;
            tally.total += excess;
            tally.variance += outcome.expected * (1.0 - outcome.expected);
        }
        tally.variance = tally.variance.max(tally.excess.values().map(|excess| excess * excess).sum());
        if tally.total <= 0.0 {
            return Tally { variance: 1.0, age: self.hints, ..Tally::default() };
        }
        if tally.total >= (bar - 1.0) * tally.variance.sqrt() {
            tally.strength = strength(&outcomes);
        }
        tally
    }
}

/// The standard errors that a rule must reach, with each owner as one draw. The more rules of its kind
/// there are to try, the higher one of them gets by chance: there are dozens of general rules, and
/// thousands of pairs of labels.
fn bar(rule: &Rule) -> f32 {
    match (&rule.when, &rule.prefer) {
        (When::LastHas(after) | When::MostHave(after), Prefer::Has(label)) if after == label => 2.0,
        (_, Prefer::CloseTo { .. }) => 2.0,
        (When::Always, Prefer::Has(_)) => 2.8,
        (_, Prefer::Has(_)) => 3.2,
        _ => LOWEST_BAR,
    }
}

/// Each case is a choice between the items that pass and those that do not.
fn strength(outcomes: &[Outcome]) -> f32 {
    let odds = |chance: f32| (chance / (1.0 - chance)).ln();
    let choices: Vec<Choice> =
        outcomes.iter().map(|outcome| Choice::yes_or_no(outcome.passed, odds(outcome.expected))).collect();
    logit::fit(&Vec::from_iter(&choices), 1, STRENGTH_RIDGE)[0]
}
