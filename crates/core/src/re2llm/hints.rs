//! The hint base, and the policy over it.

use std::borrow::Cow;

use rand::seq::IndexedRandom;
use reflectrec_data::{Catalog, ItemId};
use reflectrec_llm::Llm;
use serde::{Deserialize, Serialize};

use super::ppo::{self, State};
use super::{Arena, Network, Rule};
use crate::cases::{Case, ndcg};
use crate::judge::Brief;
use crate::ranker::logit::log_loss;
use crate::settings::{HintChoice, PolicySettings, PolicyState, RewardMetric};
use crate::signals::{Content, Signals, strongest};
use crate::{Error, Result, seeds};

/// A policy that goes on learning must not learn a few new cases by heart.
const CASES_PER_ROUND: usize = 8;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Hint {
    /// What the judge is told.
    pub text: String,
    /// What fast mode evaluates, and when the hint is on offer. A hint with none always is.
    pub rule: Option<Rule>,
    /// The logit that the rule adds to an item that passes it.
    pub strength: f32,
    /// How many sessions the policy tried the hint on.
    pub rewards: u32,
    pub mean_reward: f32,
    /// How many nats likelier the events of recent updates were without it.
    pub doubt: f32,
    /// Whether a person wrote or edited it.
    pub written: bool,
}

impl Hint {
    pub(crate) fn new(text: String, rule: Option<Rule>, strength: f32) -> Self {
        Self { text, rule, strength, rewards: 0, mean_reward: 0.0, doubt: 0.0, written: false }
    }

    pub(super) fn standing(&self) -> String {
        let Self { strength, rewards, mean_reward, .. } = self;
        format!("in use: strength {strength:.2}, mean reward {mean_reward:+.3} on {rewards} queries")
    }

    /// A judge cannot heed a hint about a column that it does not see, so the prompt then shows it.
    pub(crate) fn brief<'a>(hint: Option<&'a Self>, catalog: &Catalog, history: &'a [ItemId]) -> Brief<'a> {
        let about = hint.and_then(|hint| hint.rule.as_ref()?.prefer.column());
        let column = about.and_then(|name| catalog.attribute_named(name));
        let hint = hint.map(|hint| hint.text.as_str());
        Brief { history, hint, column, keywords: about == Some("title"), ..Brief::default() }
    }

    /// What the rule adds to each item's score.
    pub(crate) fn lifts(&self, signals: Signals, history: &[ItemId], items: &[ItemId]) -> Vec<f32> {
        let test = self.rule.as_ref().and_then(|rule| rule.bind(signals, history));
        items
            .iter()
            .map(|&item| self.strength * f32::from(test.as_ref().is_some_and(|test| test.passes(item))))
            .collect()
    }

    pub(crate) fn proposals(
        &self,
        signals: Signals,
        history: &[ItemId],
        allowed: &dyn Fn(ItemId) -> bool,
    ) -> Vec<ItemId> {
        self.rule
            .as_ref()
            .and_then(|rule| rule.bind(signals, history))
            .map(|test| test.proposals(allowed))
            .unwrap_or_default()
    }
}

#[derive(Default)]
pub(crate) struct HintBase {
    pub hints: Vec<Hint>,
    /// `None` where there are no hints.
    pub policy: Option<Network>,
    /// The policy's mean reward as it was trained. It is not stored.
    pub curve: Vec<[f32; 2]>,
}

/// A session as the policy sees it.
pub(crate) fn state_vector(content: &Content, state: PolicyState, history: &[ItemId]) -> Result<Vec<f32>> {
    match (state, content.encoder.get()) {
        (PolicyState::Items, _) => Ok(content.vectors.session(history)),
        (PolicyState::Text, Some(encoder)) => {
            content.vectors.read_session(&content.catalog, encoder, history)
        }
        (PolicyState::Text, None) => {
            Err(Error::Settings("policy.state = \"text\" needs an encoder".to_owned()))
        }
    }
}

fn actions(hints: &[Hint], signals: Signals, history: &[ItemId]) -> Vec<usize> {
    let on_offer = |hint: &Hint| hint.rule.as_ref().is_none_or(|rule| rule.bind(signals, history).is_some());
    let offered = (1..).zip(hints).filter(|(_, hint)| on_offer(hint)).map(|pair| pair.0);
    [0].into_iter().chain(offered).collect()
}

impl HintBase {
    pub fn widths(state: usize, hints: usize, settings: &PolicySettings) -> Vec<usize> {
        [&[state], settings.hidden.as_slice(), &[hints + 1]].concat()
    }

    /// Trains the policy on the comparative reward: what a hint adds to a case, over no hint.
    /// It goes on from this base's own policy, if there is one.
    pub fn learn(
        &self,
        mut hints: Vec<Hint>,
        cases: &[Case],
        arena: &dyn Arena,
        settings: &PolicySettings,
        seed: u64,
    ) -> Result<Self> {
        let sources =
            hints.iter().map(|hint| Some(1 + self.hints.iter().position(|old| old.rule == hint.rule)?));
        let sources: Vec<Option<usize>> = [Some(0)].into_iter().chain(sources).collect();
        let start = self.policy.as_ref().map(|policy| policy.with_outputs(&sources));
        let (mut settings, cases) =
            (settings.clone(), &cases[..cases.len().min(settings.sessions.unwrap_or(usize::MAX))]);
        if start.is_some() {
            settings.rounds = settings.rounds.min(cases.len() / CASES_PER_ROUND);
        }
        let Some(first) = cases.first().filter(|_| !hints.is_empty()) else {
            return Ok(Self { policy: start.filter(|_| !hints.is_empty()), hints, curve: Vec::new() });
        };
        let settings = &settings;

        let merit = |case: &Case, scores: &[f32]| match settings.reward {
            RewardMetric::LogLikelihood => -log_loss(scores),
            RewardMetric::Ndcg => ndcg(case.rank(scores)),
        };
        let state = |case: &Case| {
            Ok(State {
                vector: state_vector(case.signals.content, settings.state, case.history)?,
                actions: actions(&hints, case.signals, case.history),
                plain_reward: if settings.comparative { 0.0 } else { merit(case, &case.scores) },
            })
        };
        let states = cases.iter().map(state).collect::<Result<Vec<_>>>()?;
        let pay = |pairs: &[(usize, usize)]| {
            let scores = arena
                .rescore_all(pairs.iter().map(|&(case, hint)| (&cases[case], &hints[hint])).collect())?;
            let cases = pairs.iter().map(|pair| &cases[pair.0]);
            Ok(cases
                .zip(scores)
                .map(|(case, scores)| merit(case, &scores) - merit(case, &case.scores))
                .collect())
        };
        let width = arena.llm().map_or(1, Llm::width);
        let widths = Self::widths(first.signals.content.vectors.width, hints.len(), settings);
        let (policy, rewards, curve) =
            ppo::train(&states, widths, start, settings, &mut seeds::stream(seed, "policy"), width, pay)?;
        for ((_, hint), reward) in rewards {
            let hint = &mut hints[hint];
            hint.rewards += 1;
            hint.mean_reward += (reward - hint.mean_reward) / hint.rewards as f32;
        }
        Ok(Self { hints, policy: Some(policy), curve })
    }

    pub fn choose(
        &self,
        signals: Signals,
        history: &[ItemId],
        state: &[f32],
        choice: HintChoice,
        seed: u64,
    ) -> Option<Cow<'_, Hint>> {
        let (policy, actions) = (self.policy.as_ref()?, actions(&self.hints, signals, history));
        let action = match choice {
            HintChoice::Policy => {
                let output = policy.output(state);
                strongest(actions.iter().map(|&action| (action, output[action])), 1).first()?.0
            }
            HintChoice::Random => *actions[1..].choose(&mut seeds::for_items(seed, history))?,
            // A judge heeds one rule at a time, so the first on offer stands for all.
            HintChoice::All => {
                let text = Vec::from_iter(self.hints.iter().map(|hint| hint.text.as_str())).join(" ");
                let first = actions.get(1).map(|action| self.hints[action - 1].clone());
                return Some(Cow::Owned(Hint {
                    text,
                    ..first.unwrap_or(Hint::new(String::new(), None, 0.0))
                }));
            }
            HintChoice::None => 0,
        };
        self.hints.get(action.checked_sub(1)?).map(Cow::Borrowed)
    }
}
