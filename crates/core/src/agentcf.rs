//! AgentCF (Zhang et al., 2024). A user's agent picks between the item that they chose and another. After a
//! wrong pick its profile is rewritten, and then the chosen item's description from the new profile, which
//! is how one user's taste reaches others.

use rand::RngExt;
use rand::seq::IndexedRandom;
use reflectrec_data::{Catalog, ItemId};
use reflectrec_llm::{About, Generation, Llm, Progress};

use crate::budget::Share;
use crate::judge::{Brief, PREAMBLE, Prompts};
use crate::settings::AgentcfSettings;
use crate::srlf::{Memory, Text, Timeline, Version, tidy};
use crate::{Result, Rewrites, seeds};

pub(crate) const FIRST_PROFILE: &str = "Enjoys items of this catalogue.";
const ROUNDS: usize = 2;
const PICK_TOKENS: usize = 8;
const DRAWS: usize = 20;

#[derive(Clone, Copy)]
struct Pair {
    owner: usize,
    chosen: ItemId,
    other: ItemId,
    chosen_first: bool,
}

pub(crate) struct Agents<'a> {
    /// The first picks, and the second rewrites.
    llms: [&'a Llm; 2],
    prompts: Prompts<'a>,
    settings: &'a AgentcfSettings,
    profiles: Vec<Text>,
    memory: Memory,
    tally: Rewrites,
}

impl<'a> Agents<'a> {
    pub fn new(llms: [&'a Llm; 2], catalog: &'a Catalog, settings: &'a AgentcfSettings) -> Self {
        let (profiles, memory, tally) = Default::default();
        Self { llms, prompts: Prompts { catalog, history: 0 }, settings, profiles, memory, tally }
    }

    /// Steps through the users' last events in time order. Each step has an even part of the budget.
    pub fn learn(
        mut self,
        timelines: &[Timeline],
        seed: u64,
        progress: &dyn Progress,
    ) -> Result<(Memory, Rewrites)> {
        self.profiles = vec![Text { initial: FIRST_PROFILE.to_owned(), ..Text::default() }; timelines.len()];
        let events: Vec<ItemId> = timelines.iter().flat_map(|timeline| &timeline.items).copied().collect();
        let (mut rng, [llm, teacher]) = (seeds::stream(seed, "agentcf"), self.llms);
        let mut reached = vec![false; timelines.len()];
        for left in (1..=self.settings.steps).rev() {
            let mut pairs = timelines.iter().enumerate().filter_map(|(owner, Timeline { items, .. })| {
                let chosen = items[items.len().checked_sub(left)?];
                let other =
                    *(0..DRAWS).filter_map(|_| events.choose(&mut rng)).find(|item| !items.contains(item))?;
                Some(Pair { owner, chosen, other, chosen_first: rng.random() })
            });
            let part = (left as f64).recip();
            let share = Share::begin(llm, "Simulating choices", part, progress).and(Some(teacher), part);
            while let wave = share.wave(&mut pairs, llm.writing_width())
                && !wave.is_empty()
            {
                let _about = About::users(wave.iter().filter_map(|pair| timelines[pair.owner].user));
                if share.paid(self.step(wave.clone()))?.is_some() {
                    wave.iter().for_each(|pair| reached[pair.owner] = true);
                }
            }
        }
        let Self { profiles, mut memory, tally, .. } = self;
        let rewritten = timelines.iter().zip(profiles).filter(|pair| !pair.1.versions.is_empty());
        memory
            .profiles
            .extend(rewritten.filter_map(|(timeline, text)| Some((timeline.user?.to_owned(), text))));
        let (profiles, descriptions) = (memory.profiles.len(), memory.descriptions.len());
        let assessed = reached.into_iter().filter(|&reached| reached).count();
        Ok((memory, Rewrites { users: timelines.len(), assessed, profiles, descriptions, ..tally }))
    }

    fn step(&mut self, mut pairs: Vec<Pair>) -> Result<()> {
        let &AgentcfSettings { profile_words, description_words, .. } = self.settings;
        for _ in 0..ROUNDS {
            let ask = "Which item does this person choose? Answer 1 or 2.";
            let mut picks = self.ask(0, &pairs, PICK_TOKENS, |_| ask.to_owned())?.into_iter();
            pairs.retain(|pair| {
                let pick = picks.next().and_then(|reply| reply.chars().find(|c| ['1', '2'].contains(c)));
                pick != Some(if pair.chosen_first { '1' } else { '2' })
            });
            self.tally.mismatches += pairs.len();

            let ask = "Rewrite the profile: add the likes and dislikes that this shows, and drop what it contradicts.";
            for (pair, version) in self.rewrite(&pairs, ask, profile_words)? {
                self.profiles[pair.owner].versions.push(version);
            }
            let ask = "Rewrite the description of the chosen item: say what it is, and what kind of person it suits.";
            for (pair, version) in self.rewrite(&pairs, ask, description_words)? {
                self.memory.descriptions.entry(pair.chosen.0).or_default().versions.push(version);
            }
            self.tally.reflected += pairs.len();
        }
        Ok(())
    }

    fn rewrite(&mut self, pairs: &[Pair], ask: &str, words: usize) -> Result<Vec<(Pair, Version)>> {
        let replies = self.ask(1, pairs, 2 * words, |pair| {
            let (right, wrong) = if pair.chosen_first { (1, 2) } else { (2, 1) };
            format!(
                "Going by the profile, item {wrong} was picked. The person in fact chose item {right}. {ask} Use at \
                 most {words} words, and reply with the new text alone."
            )
        })?;
        let version =
            |text| Version { text, cause: "a wrong pick of two".to_owned(), loss: 1.0, loss_after: None };
        let kept = pairs
            .iter()
            .zip(replies)
            .filter_map(|(&pair, reply)| Some((pair, version(tidy(&reply, words)?))));
        let kept = Vec::from_iter(kept);
        self.tally.refused += pairs.len() - kept.len();
        Ok(kept)
    }

    fn ask(
        &self,
        llm: usize,
        pairs: &[Pair],
        tokens: usize,
        question: impl Fn(&Pair) -> String,
    ) -> Result<Vec<String>> {
        let request = |pair: &Pair| {
            let shown = if pair.chosen_first { [pair.chosen, pair.other] } else { [pair.other, pair.chosen] };
            let brief = Brief { facts: true, memory: Some(&self.memory), ..Brief::default() };
            let (profile, items) =
                (self.profiles[pair.owner].current(), self.prompts.numbered(&shown, brief));
            Generation::question(
                format!("{PREAMBLE}\n\nProfile: {profile}\n\nTwo items:{items}\n\n{}", question(pair)),
                tokens,
            )
        };
        Ok(self.llms[llm].generate(&Vec::from_iter(pairs.iter().map(request)))?)
    }
}
