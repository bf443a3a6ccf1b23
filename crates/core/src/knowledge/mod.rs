//! What the LLM knows about a catalogue, asked once at training so that fast mode needs no call.

mod affinity;
mod fame;
mod gazetteer;

pub(crate) use affinity::{Affinity, Leanings};
pub(crate) use fame::Fame;
pub(crate) use gazetteer::Gazetteer;
use reflectrec_data::Catalog;
use reflectrec_llm::{Llm, Progress};
use serde::{Deserialize, Serialize};

use crate::Result;
use crate::budget::Share;
use crate::settings::{JudgeStyle, Settings};
use crate::signals::{Log, Vectors};

/// Fame is worth asking only if this share of events is of items with no other,
const FAME_SHARE: f32 = 0.1;
/// and affinity if this share is of items with under five.
const AFFINITY_SHARE: f32 = 0.2;

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Knowledge {
    /// Facets that the LLM read out of titles.
    pub gazetteer: Gazetteer,
    pub fame: Option<Fame>,
    pub affinity: Option<Affinity>,
}

/// What was asked, for the report.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Study {
    /// The fields that were read out of titles.
    pub fields: Vec<String>,
    /// How many items the LLM linked with keywords.
    pub linked: usize,
    /// How many items were rated for how well known they are.
    pub rated: usize,
}

impl Knowledge {
    /// Each question is asked only where the log gives it room to help.
    pub fn learn(
        llm: &Llm,
        (catalog, vectors): (&Catalog, &Vectors),
        log: &Log,
        settings: &Settings,
        seed: u64,
        progress: &dyn Progress,
    ) -> Result<Self> {
        let (wanted, mut knowledge) = (&settings.knowledge, Self::default());
        let share = |label, part| Share::of_all(llm, label, part, progress);
        if wanted.facets && catalog.attributes().iter().all(|attribute| attribute.is_numeric()) {
            knowledge.gazetteer =
                Gazetteer::read(llm, catalog, seed, &share("Reading facets out of titles", 0.06))?;
        }
        // The rest needs token probabilities.
        if settings.judge.style != JudgeStyle::Likelihood {
            return Ok(knowledge);
        }
        let counts = log.counts(catalog.len());
        let share_of_events = |most: f32| {
            counts.iter().filter(|&&count| count <= most).sum::<f32>() / log.events().len() as f32
        };
        if wanted.fame && share_of_events(1.0) >= FAME_SHARE {
            knowledge.fame =
                Fame::pilot(llm, catalog, &counts, seed, &share("Testing whether fame tells", 0.05))?;
            knowledge.rate_new_items(llm, catalog, progress)?;
        }
        if wanted.keywords > 0 && share_of_events(4.0) >= AFFINITY_SHARE {
            let share =
                share("Asking what goes with each item", if knowledge.fame.is_some() { 0.1 } else { 0.4 });
            knowledge.affinity =
                Affinity::ask(llm, (catalog, vectors), &counts, wanted.keywords, seed, &share)?;
        }
        Ok(knowledge)
    }

    pub fn rate_new_items(&mut self, llm: &Llm, catalog: &Catalog, progress: &dyn Progress) -> Result<()> {
        let Some(fame) = &mut self.fame else { return Ok(()) };
        fame.rate(llm, catalog, &Share::of_all(llm, "Rating how well known each item is", 0.6, progress))
    }

    pub fn study(&self) -> Study {
        let rated = self.fame.as_ref().map_or(0, Fame::rated);
        Study {
            fields: self.gazetteer.fields(),
            linked: self.affinity.as_ref().map_or(0, Affinity::asked),
            rated,
        }
    }
}
