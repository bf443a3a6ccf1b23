//! Facets read out of bare titles. The LLM marks up a sample, and each phrase that it marked then
//! labels every title that holds it. So a label is always in the title's own words.

use std::collections::BTreeMap;

use rand::seq::IndexedRandom;
use reflectrec_data::{Catalog, ItemId};
use reflectrec_llm::{Generation, Llm, Prompt};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::budget::Share;
use crate::judge::title;
use crate::words::{plain, runs};
use crate::{Result, seeds};

const FIELDS: [&str; 5] = ["type", "brand", "platform", "series", "artist"];
const EXAMPLES: &str = "Each title is followed by the parts that it names.

Title: Bosch 18V Cordless Drill with Two Batteries
Parts: brand: Bosch; type: Drill

Title: Forza Horizon 4 - Xbox One
Parts: series: Forza; platform: Xbox One

Title: BLUE STRIPED TEA TOWEL
Parts: type: TEA TOWEL

Title: Kind of Blue by Miles Davis
Parts: artist: Miles Davis

Title: Anker Travel Charger for iPhone, White
Parts: brand: Anker; type: Charger; platform: iPhone

Title: Harry Potter and the Goblet of Fire
Parts: series: Harry Potter

Title:";
pub(crate) const SAMPLE: usize = 320;
const BATCH: usize = 32;
const REPLY_TOKENS: usize = 20;
const PHRASE_WORDS: usize = 3;
/// A field stays if it labels at least this share of the catalogue.
const MIN_COVER: f32 = 0.05;

/// By a phrase's plain words: its field, and its spelling.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Gazetteer(BTreeMap<String, (String, String)>);

/// A gazetteer that is quick to ask.
pub(crate) struct Labeller<'a>(FxHashMap<&'a str, (&'a str, &'a str)>);

/// Each run of a few words of a plain title.
fn phrases(title: &str) -> impl Iterator<Item = &str> {
    (1..=PHRASE_WORDS).flat_map(|length| runs(title, length))
}

impl<'a> Labeller<'a> {
    /// The field and the spelling of each phrase that a plain title holds.
    pub fn labels(&self, title: &str) -> impl Iterator<Item = (&'a str, &'a str)> {
        phrases(if self.0.is_empty() { "" } else { title }).filter_map(|phrase| self.0.get(phrase).copied())
    }
}

impl Gazetteer {
    pub fn read(llm: &Llm, catalog: &Catalog, seed: u64, share: &Share) -> Result<Self> {
        let titled: Vec<ItemId> =
            catalog.ids().filter(|&item| !catalog.item(item).title.is_empty()).collect();
        let sample =
            titled.sample(&mut seeds::stream(seed, "gazetteer"), SAMPLE).map(|&item| title(catalog, item));
        let titles: Vec<&str> = sample.collect();
        let request = |title: &&str| {
            Generation::new(Prompt::Plain(format!("{EXAMPLES} {title}\nParts:")), REPLY_TOKENS).one_line()
        };
        // A server takes many tasks at once, and this process many sequences in one task.
        let batch = if llm.is_remote() { 1 } else { BATCH };
        let replies = share.spend(titles.chunks(batch), |batch| {
            Ok(llm.generate(&Vec::from_iter(batch.iter().map(request)))?)
        })?;

        let mut votes: BTreeMap<String, ([usize; FIELDS.len()], &str)> = BTreeMap::new();
        for (title, reply) in titles.iter().zip(replies.iter().flatten()) {
            let title = plain(title);
            for (field, value) in
                reply.trim_start_matches("Parts:").split(';').filter_map(|part| part.split_once(':'))
            {
                let phrase = plain(value);
                let field = FIELDS.iter().position(|name| field.trim().eq_ignore_ascii_case(name));
                if let Some(field) = field.filter(|_| {
                    phrases(&title).any(|held| held == phrase) && phrase.contains(char::is_alphabetic)
                }) {
                    votes.entry(phrase).or_insert((Default::default(), value.trim())).0[field] += 1;
                }
            }
        }
        let entry = |(phrase, (votes, spelling)): (String, ([usize; FIELDS.len()], &str))| {
            let field = (0..FIELDS.len()).rev().max_by_key(|&field| votes[field]).unwrap_or_default();
            (phrase, (FIELDS[field].to_owned(), spelling.to_owned()))
        };
        let mut gazetteer = Self(votes.into_iter().map(entry).collect());
        let labeller = gazetteer.labeller();
        let labels = Vec::from_iter(
            catalog.ids().map(|item| Vec::from_iter(labeller.labels(&plain(&catalog.item(item).title)))),
        );
        let covers = |field: &&str| {
            let covered = labels.iter().filter(|labels| labels.iter().any(|label| label.0 == *field)).count();
            covered as f32 >= MIN_COVER * catalog.len() as f32
        };
        let kept: Vec<&str> = FIELDS.into_iter().filter(covers).collect();
        gazetteer.0.retain(|_, entry| kept.contains(&entry.0.as_str()));
        Ok(gazetteer)
    }

    pub fn fields(&self) -> Vec<String> {
        FIELDS
            .into_iter()
            .filter(|field| self.0.values().any(|entry| entry.0 == *field))
            .map(Into::into)
            .collect()
    }

    pub fn labeller(&self) -> Labeller<'_> {
        Labeller(
            self.0.iter().map(|(phrase, (field, spelling))| (&**phrase, (&**field, &**spelling))).collect(),
        )
    }
}
