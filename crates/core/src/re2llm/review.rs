//! The hints that exploration starts from: those that still help, and those that people wrote.

use rayon::prelude::*;
use reflectrec_llm::Encoder;
use serde::{Deserialize, Serialize};

use super::file::Entry;
use super::rule::{Prefer, When};
use super::support::Support;
use super::{Arena, Hint, HintFile, Rule, RuleArena, open};
use crate::Result;
use crate::cases::Case;
use crate::ranker::logit::log_loss;
use crate::signals::{Content, Label};

/// A hint retires once the events since its best moment are this many nats likelier without it.
const MAX_DOUBT: f32 = 4.0;

/// Why a hint is not in use.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Verdict {
    pub text: String,
    pub why: String,
}

#[derive(Default)]
pub(super) struct Review {
    pub kept: Vec<Hint>,
    /// Rules that reflection must not come up with.
    pub barred: Vec<Rule>,
    pub verdicts: Vec<Verdict>,
}

pub(crate) struct Reviewer<'a> {
    pub file: &'a HintFile,
    pub content: &'a Content,
    pub earlier: &'a [Hint],
    /// Makes the rule of a hint that has only a text.
    pub encoder: Option<&'a Encoder>,
    /// Under `re2llm` a hint is for the judge, and the policy's rewards are its measure.
    pub rules_decide: bool,
}

impl Reviewer<'_> {
    /// `cases` must be new to the earlier hints. `support` takes in each hint that is kept.
    pub(super) fn review(&self, cases: &[Case], support: &mut Support) -> Result<Review> {
        let (mut review, mut wanted) = (Review::default(), Vec::new());
        for entry in self.file.theirs() {
            match (self.rule(entry)?, entry.enabled) {
                (rule, false) => review.barred.extend(rule.ok().flatten()),
                (Ok(rule), true) => {
                    wanted.push(Hint { written: true, ..Hint::new(entry.text.clone(), rule, 0.0) })
                }
                (Err(why), true) => review.verdicts.push(Verdict { text: entry.text.clone(), why }),
            }
        }
        for mut hint in self.earlier.iter().cloned() {
            if let Some(n) = wanted.iter().position(|wanted| wanted.rule == hint.rule) {
                (hint.text, hint.written) = (wanted.remove(n).text, true);
            } else if hint.written || self.file.theirs().any(|entry| entry.replaces(&hint)) {
                continue;
            }
            let gain = |case: &Case| Ok(log_loss(&case.scores) - log_loss(&RuleArena.rescore(case, &hint)?));
            let gain: f32 = cases.par_iter().map(gain).collect::<Result<Vec<f32>>>()?.iter().sum();
            hint.doubt = (hint.doubt - gain).max(0.0);
            if hint.doubt > MAX_DOUBT {
                review.verdicts.push(Verdict {
                    text: hint.text,
                    why: "retired: new events no longer bear it out".to_owned(),
                });
            } else {
                support.absorb(&hint);
                review.kept.push(hint);
            }
        }
        for mut hint in wanted {
            if let Some(rule) = hint.rule.as_ref().filter(|_| self.rules_decide) {
                let Some(strength) = support.confirm_written(rule) else {
                    let why = format!("not in use: {} queries did not bear it out", cases.len());
                    review.verdicts.push(Verdict { text: hint.text, why });
                    continue;
                };
                hint.strength = strength;
            }
            support.absorb(&hint);
            review.kept.push(hint);
        }
        Ok(review)
    }

    /// The entry's rule in the catalogue's own spelling, or why it can have none.
    fn rule(&self, entry: &Entry) -> Result<Result<Option<Rule>, String>> {
        let rule = match (entry.rule(), self.encoder.filter(|_| self.content.vectors.width > 0)) {
            (Some(rule), _) => rule,
            _ if !self.rules_decide => return Ok(Ok(None)),
            (None, Some(encoder)) => {
                Rule { when: entry.when(), ..open::rule_for(&entry.text, encoder, self.content)? }
            }
            (None, None) => return Ok(Err("not in use: without an encoder, it needs a `prefer`".to_owned())),
        };
        Ok(self.spell(rule).map(Some).map_err(|what| format!("not in use: the catalogue has no {what}")))
    }

    fn spell(&self, mut rule: Rule) -> Result<Rule, String> {
        let (facets, scales) = (&self.content.facets, &self.content.scales);
        let same = |a: &str, b: &str| a.to_lowercase() == b.to_lowercase();
        let among = |name: &mut String, mut known: Vec<&String>, kind: &str| {
            known.retain(|known| same(known, name));
            known.first().map(|known| name.clone_from(known)).ok_or(format!("{kind} `{name}`"))
        };
        let field = |name: &mut String| among(name, facets.fields.iter().collect(), "field of labels");
        let scale = |name: &mut String| {
            among(name, scales.iter().map(|scale| &scale.name).collect(), "column of numbers")
        };
        let label = |label: &mut Label| {
            field(&mut label.field)?;
            let own = facets
                .ids()
                .map(|id| facets.get(id))
                .filter(|facet| facets.fields[facet.field] == label.field);
            let kind = if label.field == "title" { "title word" } else { &label.field };
            among(&mut label.value, own.map(|facet| &facet.name).collect(), kind)
        };
        match &mut rule.when {
            When::LastHas(it) | When::MostHave(it) => label(it)?,
            When::Streak(it) => field(it)?,
            When::Steady(it) => scale(it)?,
            _ => {}
        }
        match &mut rule.prefer {
            Prefer::Has(it) => label(it)?,
            Prefer::Same { field: it, .. } => field(it)?,
            Prefer::Near { attribute: it, .. } | Prefer::High(it) | Prefer::Low(it) => scale(it)?,
            _ => {}
        }
        Ok(rule)
    }
}
