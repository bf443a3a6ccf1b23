//! Deep mode: the judge reranks what fast mode found, or under a paper's method decides alone.

use std::borrow::Cow;

use rand::seq::SliceRandom;
use reflectrec_data::ItemId;

use super::pipeline::{Asker, NOTABLE, Pipeline, Ranked, Ranking, Request, append};
use crate::agentcf::FIRST_PROFILE;
use crate::judge::{Brief, Judge};
use crate::re2llm::{Hint, state_vector};
use crate::signals::{Content, Signals};
use crate::srlf::{mean_preferences, own_profile};
use crate::{Method, Result, seeds};

/// What the judge is told about one query.
pub(crate) struct Briefing<'a, 'h> {
    pub hint: Option<Cow<'a, Hint>>,
    brief: Brief<'h>,
    profile: String,
}

impl Briefing<'_, '_> {
    pub fn brief(&self) -> Brief<'_> {
        Brief {
            hint: self.hint.as_ref().map(|hint| hint.text.as_str()),
            profile: &self.profile,
            ..self.brief
        }
    }
}

impl Pipeline {
    pub fn has_judge(&self) -> bool {
        self.judge_weights.is_some() || self.assessor.is_some()
    }

    pub fn briefing<'a: 'h, 'h>(
        &'a self,
        signals: Signals,
        history: &'h [ItemId],
        asker: Asker,
    ) -> Result<Briefing<'a, 'h>> {
        let (content, settings) = (signals.content, &self.settings);
        let state = state_vector(content, settings.policy.state, history)?;
        let hint = self.hints.choose(signals, history, &state, settings.re2llm.choice, self.seed);
        let Brief { column, keywords, .. } = Hint::brief(hint.as_deref(), &content.catalog, history);
        let mut brief = Brief { history, column, keywords, ..Brief::default() };
        match self.method {
            // `auto` weighs its judge on few cases, so all of them show the same column.
            Method::Auto => {
                (brief.column, brief.keywords) =
                    ((!content.catalog.attributes().is_empty()).then_some(0), false)
            }
            Method::Agentcf => brief.facts = true,
            Method::Srlf => {}
            _ => return Ok(Briefing { hint, brief, profile: String::new() }),
        }
        brief.memory = (asker != Asker::Blind).then_some(&self.memory);
        let stored = self.memory.profile(asker.user()).map(|profile| profile.current().to_owned());
        Ok(Briefing { hint, brief, profile: stored.unwrap_or_else(|| self.first_profile(content, history)) })
    }

    /// Of somebody whom reflection has not reached.
    pub fn first_profile(&self, content: &Content, history: &[ItemId]) -> String {
        if self.method == Method::Agentcf { FIRST_PROFILE.to_owned() } else { own_profile(content, history) }
    }

    /// The judge's score for each item: a preference under `srlf`, and otherwise a logit.
    pub fn opinions(&self, brief: Brief, items: &[ItemId], judge: &dyn Judge) -> Result<Vec<f32>> {
        let assessor = match (&self.assessor, &self.judge_weights) {
            (Some(assessor), _) => assessor,
            (None, Some(weights)) => return Ok(weights.scores(&judge.assess(brief, items)?, brief.focus())),
            (None, None) => return Ok(vec![0.0; items.len()]),
        };
        // Which items are neighbours must owe nothing to the order given, nor to fast mode's.
        let mut order: Vec<usize> = (0..items.len()).collect();
        order.sort_by_key(|&n| items[n]);
        order.shuffle(&mut seeds::for_items(self.seed, brief.history));
        let set: Vec<ItemId> = order.iter().map(|&n| items[n]).collect();
        let mut opinions = vec![0.0; items.len()];
        for (n, preference) in order.into_iter().zip(mean_preferences(&assessor.assess(
            judge,
            brief,
            &set,
            &self.settings.srlf,
        )?)) {
            opinions[n] = preference;
        }
        Ok(opinions)
    }

    pub fn deep(
        &self,
        signals: Signals,
        request: &Request,
        judge: &dyn Judge,
        explain: bool,
    ) -> Result<Ranking<'_>> {
        let alone = self.method.is_only_an_llm();
        let judged = match request.candidates {
            Some(candidates) if alone => candidates.len(),
            None if alone => self.settings.judge.candidates.max(request.k),
            _ => self.settings.judge.top,
        };
        let mut ranking =
            self.fast(signals, &Request { k: judged.max(request.k), ..*request }, explain && !alone);
        let judged = judged.min(ranking.items.len());
        // A judge that earned no weight cannot change the answer, and is not asked.
        if judged > 0
            && (alone
                || self.judge_weights.iter().flat_map(|weights| &weights.marks).any(|&weight| weight != 0.0))
        {
            let briefing = self.briefing(signals, request.history, request.asker)?;
            ranking.hint = briefing.hint.clone();
            let top = &mut ranking.items[..judged];
            let opinions = self.opinions(
                briefing.brief(),
                &top.iter().map(|ranked| ranked.item).collect::<Vec<_>>(),
                judge,
            )?;
            if alone {
                replace_scores(top, &opinions)
            } else {
                adjust_scores(top, &opinions)
            }
            top.sort_by(|a, b| b.score.total_cmp(&a.score).then(a.item.cmp(&b.item)));
        }
        ranking.items.truncate(request.k);
        Ok(ranking)
    }
}

fn replace_scores(top: &mut [Ranked], opinions: &[f32]) {
    for (ranked, &opinion) in top.iter_mut().zip(opinions) {
        let place = 1 + opinions.iter().filter(|&&other| other > opinion).count();
        ranked.score = opinion;
        ranked.reason = format!("the LLM ranks it {place} of {} after this history", opinions.len());
    }
}

/// Scores only rise, so the judged items stay above the rest.
fn adjust_scores(top: &mut [Ranked], opinions: &[f32]) {
    let lowest = opinions.iter().copied().fold(f32::MAX, f32::min);
    let mean = opinions.iter().sum::<f32>() / opinions.len() as f32;
    for (ranked, opinion) in top.iter_mut().zip(opinions) {
        ranked.score += opinion - lowest;
        if opinion - mean >= NOTABLE {
            append(&mut ranked.reason, "favoured by the LLM");
        }
    }
}
