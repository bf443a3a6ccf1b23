//! The evidence of guided reflection: what the target has to do with the history that the wrong picks lack.

use reflectrec_data::ItemId;

use super::rule::{Prefer, Reach, Rule, When, last, telling};
use super::support::Support;
use super::{Arena, Hint, RuleArena};
use crate::cases::{Case, TOP};
use crate::signals::{Label, Signals};

/// A rule may name a label only if so many items have it that it points to none of them.
const MIN_HOLDERS: usize = 8;
/// An item's most widely held labels are the ones that other sessions can bear out.
const LABELS_PER_ITEM: usize = 8;
const MAX_CAUSES: usize = 4;

pub(super) struct Cause {
    pub rule: Rule,
    pub strength: f32,
    /// How many of the wrong picks fail the rule.
    pub failing: usize,
}

/// The best supported cause of the miss under each aspect, strongest first. Each holds on other
/// sessions, and would have brought this target into the top ten. With no `support`, neither is checked.
pub(super) fn causes(case: &Case, mut support: Option<&mut Support>, spent: &[Rule]) -> Vec<Cause> {
    let (signals, history, wrong) = (case.signals, case.history, case.wrong_picks());
    let last_labels: Vec<Label> = last(history, 1).iter().flat_map(|&item| labels(signals, item)).collect();
    let mut found = Vec::new();
    for prefer in preferences(signals, case.target()) {
        let Some(test) = prefer.bind(signals, history).filter(|test| test.passes(case.target())) else {
            continue;
        };
        let failing = wrong.iter().filter(|&&item| !test.passes(item)).count();
        if 2 * failing < wrong.len() {
            continue;
        }
        for when in conditions(&prefer, &last_labels).into_iter().filter(|when| when.holds(signals, history))
        {
            let rule = Rule { when, prefer: prefer.clone() };
            if spent.iter().any(|other| other.resembles(&rule)) {
                continue;
            }
            let Some(support) = &mut support else {
                found.push((failing as f32, Cause { rule, strength: 1.0, failing }));
                continue;
            };
            let Some(finding) = support.confirm(&rule, case.owner) else {
                continue;
            };
            let trial = Hint::new(String::new(), Some(rule.clone()), finding.strength);
            if RuleArena.rescore(case, &trial).is_ok_and(|scores| case.rank(&scores) < TOP) {
                found.push((finding.margin, Cause { rule, strength: finding.strength, failing }));
            }
        }
    }
    found.sort_by(|a, b| b.0.total_cmp(&a.0));
    let mut causes: Vec<Cause> = Vec::new();
    for (_, cause) in found {
        if causes.len() < MAX_CAUSES
            && causes.iter().all(|other| other.rule.prefer.aspect() != cause.rule.prefer.aspect())
        {
            causes.push(cause);
        }
    }
    causes
}

fn labels(signals: Signals, item: ItemId) -> Vec<Label> {
    let facets = &signals.content.facets;
    let mut ids: Vec<_> = (0..facets.fields.len()).flat_map(|field| telling(signals, item, field)).collect();
    // A label that most items have says little, and a bare number or letter even less.
    let useful = MIN_HOLDERS..=signals.content.catalog.len() * 2 / 3;
    ids.retain(|&id| {
        useful.contains(&facets.holders(id).len())
            && facets.get(id).name.len() > 1
            && facets.get(id).name.chars().any(char::is_alphabetic)
    });
    ids.sort_by_key(|&id| std::cmp::Reverse(facets.holders(id).len()));
    ids.into_iter().take(LABELS_PER_ITEM).map(|id| facets.label(id)).collect()
}

/// The conditions that could be a reason for a preference. Any other pairing that the log bore out
/// would most likely be chance.
fn conditions(prefer: &Prefer, last_labels: &[Label]) -> Vec<When> {
    let related = match prefer {
        Prefer::Has(label) => {
            let after = last_labels
                .iter()
                .flat_map(|label| [When::LastHas(label.clone()), When::MostHave(label.clone())]);
            return after.chain((label.field != "title").then_some(When::Always)).collect();
        }
        Prefer::Same { field, .. } => When::Streak(field.clone()),
        Prefer::Near { attribute, .. } => When::Steady(attribute.clone()),
        Prefer::Like(_) => When::OneTheme,
        Prefer::WellKnown => When::Mainstream,
        Prefer::LittleKnown => When::Niche,
        Prefer::High(_) | Prefer::Low(_) | Prefer::CloseTo { .. } => return vec![When::Always],
    };
    vec![When::Always, related, When::ShortSession, When::LongSession]
}

/// The preferences that the target might meet.
fn preferences(signals: Signals, target: ItemId) -> Vec<Prefer> {
    let content = signals.content;
    let numeric = || content.scales.iter().map(|scale| scale.name.clone());
    let mut all = vec![Prefer::WellKnown, Prefer::LittleKnown];
    for reach in [Reach::LastItem, Reach::RecentItems] {
        all.extend(
            content.facets.fields.iter().map(|field| Prefer::Same { field: field.clone(), r#as: reach }),
        );
        all.extend(numeric().map(|attribute| Prefer::Near { attribute, to: reach }));
        all.push(Prefer::Like(reach));
    }
    all.extend(numeric().flat_map(|attribute| [Prefer::High(attribute.clone()), Prefer::Low(attribute)]));
    all.extend(labels(signals, target).into_iter().map(Prefer::Has));
    all
}
