//! What the LLM knows about a catalogue, asked once at training so that fast mode needs no call.

mod affinity;
mod fame;
mod gazetteer;

pub(crate) use affinity::{Affinity, Leaning, Leanings};
pub(crate) use fame::Fame;
pub(crate) use gazetteer::{Gazetteer, SAMPLE as FACET_SAMPLE};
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
/// Parts of the whole budget.
pub(crate) const FACETS: (&str, f64) = ("Reading facets out of titles", 0.06);
pub(crate) const FAME_PART: f64 = 0.6;
pub(crate) const AFFINITY_PART: f64 = 0.4;

/// The questions that the log leaves room to help.
#[derive(Clone, Copy)]
pub(crate) struct Room {
    pub facets: bool,
    pub fame: bool,
    pub affinity: bool,
}

impl Room {
    pub fn new(catalog: &Catalog, log: &Log, settings: &Settings, judge: Option<&Llm>) -> Self {
        let (wanted, counts) = (&settings.knowledge, log.counts(catalog.len()));
        let rare = |most: f32| {
            counts.iter().filter(|&&count| count <= most).sum::<f32>() / log.events().len() as f32
        };
        // A server would read the shared prompt again for every item.
        let scores =
            settings.judge.style == JudgeStyle::Likelihood && judge.is_some_and(|llm| !llm.is_remote());
        Self {
            facets: wanted.facets && catalog.attributes().iter().all(|attribute| attribute.is_numeric()),
            fame: scores && wanted.fame && rare(1.0) >= FAME_SHARE,
            affinity: scores && wanted.keywords > 0 && rare(4.0) >= AFFINITY_SHARE,
        }
    }
}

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
    /// `reader` marks up titles, and `judge` is asked the rest.
    pub fn learn(
        reader: &Llm,
        judge: Option<&Llm>,
        (catalog, vectors): (&Catalog, &Vectors),
        log: &Log,
        settings: &Settings,
        seed: u64,
        progress: &dyn Progress,
    ) -> Result<Self> {
        let (room, mut knowledge) = (Room::new(catalog, log, settings, judge), Self::default());
        if room.facets {
            let share = Share::of_all(reader, FACETS.0, FACETS.1, progress);
            knowledge.gazetteer = Gazetteer::read(reader, catalog, seed, &share)?;
        }
        let (Some(llm), counts) = (judge, log.counts(catalog.len())) else { return Ok(knowledge) };
        let share = |label, part| Share::of_all(llm, label, part, progress);
        if room.fame {
            knowledge.fame =
                Fame::pilot(llm, catalog, &counts, seed, &share("Testing whether fame tells", 0.05))?;
            knowledge.rate_new_items(llm, catalog, progress)?;
        }
        if room.affinity {
            let part = if knowledge.fame.is_some() { AFFINITY_PART / 4.0 } else { AFFINITY_PART };
            let (share, keywords) =
                (share("Asking what goes with each item", part), settings.knowledge.keywords);
            knowledge.affinity = Affinity::ask(llm, (catalog, vectors), &counts, keywords, seed, &share)?;
        }
        Ok(knowledge)
    }

    pub fn rate_new_items(&mut self, llm: &Llm, catalog: &Catalog, progress: &dyn Progress) -> Result<()> {
        let Some(fame) = &mut self.fame else { return Ok(()) };
        fame.rate(
            llm,
            catalog,
            &Share::of_all(llm, "Rating how well known each item is", FAME_PART, progress),
        )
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
