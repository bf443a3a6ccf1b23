//! Scripted models and simulated logs.

use std::ops::Range;
use std::sync::Arc;

use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64Mcg;
use reflectrec_core::{Answer, Method, Model, Query, Settings, Stage, Training, train};
use reflectrec_data::Dataset;
use reflectrec_llm::{
    Cache, Completion, Encoder, Generation, LanguageModel, Likelihood, Llm, Result, Scoring, Silent,
    TextEncoder, normalize,
};

pub const COLOURS: [&str; 6] = ["red", "green", "blue", "black", "white", "pink"];
pub const KINDS: [&str; 10] = ["tent", "stove", "lamp", "boot", "map", "rope", "knife", "mug", "hat", "sock"];

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphabetic()).filter(|word| !word.is_empty())
}

/// Texts are close as far as they share words.
struct BagOfWords;

impl TextEncoder for BagOfWords {
    fn id(&self) -> &str {
        "bag of words"
    }

    fn encode(&self, texts: &[&str]) -> Result<Vec<Vec<f32>>> {
        let encode = |text: &&str| {
            let mut vector = vec![0.0; 67];
            words(text).for_each(|word| {
                vector[word.bytes().fold(0, |hash, b| (hash * 31 + usize::from(b)) % 67)] += 1.0
            });
            normalize(&mut vector);
            vector
        };
        Ok(texts.iter().map(encode).collect())
    }
}

/// Writes by a script. As a scorer it finds a word likelier the more often its prompt has it.
struct Scripted<F>(F);

impl<F: Fn(&str) -> String + Send + Sync> LanguageModel for Scripted<F> {
    fn id(&self) -> &str {
        "scripted"
    }

    fn score(&self, request: &Scoring) -> Result<Vec<Likelihood>> {
        let rate = |branch: &reflectrec_llm::Continuation| {
            let prompt = request.prefix.text() + &branch.context;
            (self.0)(&(prompt.clone() + &branch.text));
            let logprob = |word| (words(&prompt).filter(|&seen| seen == word).count() as f32).ln_1p() - 5.0;
            Likelihood {
                logprob: words(&branch.text).map(logprob).sum(),
                tokens: words(&branch.text).count() as u32,
            }
        };
        Ok(request.continuations.iter().map(rate).collect())
    }

    fn generate(&self, requests: &[Generation]) -> Result<Vec<Completion>> {
        let write = |request: &Generation| {
            let text = (self.0)(&request.prompt.text());
            Completion { tokens: text.len().div_ceil(4).min(request.max_tokens) as u32, text }
        };
        Ok(requests.iter().map(write).collect())
    }
}

fn cache() -> Arc<Cache> {
    Arc::new(Cache::in_memory().unwrap())
}

/// The script sees every prompt, also those that are scored.
pub fn scripted(budget: u64, script: impl Fn(&str) -> String + Send + Sync + 'static) -> Llm {
    Llm::new(Arc::new(Scripted(script)), cache(), Some(budget))
}

/// Asked for a ranking, it lists the candidates by the words that they share with what came before them.
pub fn copycat(budget: u64) -> Llm {
    scripted(budget, |prompt| {
        let Some((before, rest)) =
            prompt.split_once("\n\nCandidates:").filter(|_| !prompt.contains("What mistakes"))
        else {
            return String::new();
        };
        let mut lines = Vec::from_iter(rest.lines().filter(|line| line.starts_with("- ")));
        lines.sort_by_cached_key(|line| {
            std::cmp::Reverse(
                words(line).map(|word| words(before).filter(|seen| *seen == word).count()).sum::<usize>(),
            )
        });
        lines[..lines.len().min(10)].join("\n")
    })
}

pub fn encoder() -> Encoder {
    Encoder::new(Arc::new(BagOfWords), cache())
}

pub fn try_fit(
    dataset: Dataset,
    method: Method,
    llm: Option<&Llm>,
    settings: Settings,
    seed: u64,
) -> reflectrec_core::Result<Model> {
    train(
        dataset,
        &Training { settings, seed, llm, encoder: Some(&encoder()), ..Training::new(method, &Silent) },
    )
}

pub fn fit(dataset: Dataset, method: Method, llm: Option<&Llm>) -> Model {
    try_fit(dataset, method, llm, Settings::default(), 0).unwrap()
}

/// With no encoder the base ranker cannot learn which kind follows which, so that is left to hints.
pub fn fit_unembedded(dataset: Dataset) -> Model {
    train(dataset, &Training::new(Method::Auto, &Silent)).unwrap()
}

/// In the model's own default mode.
pub fn ask(model: &Model, query: &Query) -> Answer {
    if model.method().is_only_an_llm() {
        model.deep(&copycat(u64::MAX)).unwrap().recommend(query)
    } else {
        model.recommend(query)
    }
    .unwrap()
}

pub fn ids(answer: &Answer) -> Vec<&str> {
    answer.items.iter().map(|item| item.id.as_str()).collect()
}

pub fn query(json: serde_json::Value) -> Query {
    serde_json::from_value(json).unwrap()
}

/// A shop of items such as `red-tent-2`. Each user keeps to one colour, and nobody has bought a size 0.
/// `next_kind` may fix the kind that follows another.
pub fn shop(users: usize, next_kind: impl Fn(&str) -> Option<&'static str>) -> Dataset {
    let mut items = "item_id,title,colour,kind,size\n".to_owned();
    for (colour, kind, size) in
        COLOURS.iter().flat_map(|c| KINDS.iter().flat_map(move |k| (0..6).map(move |size| (c, k, size))))
    {
        items += &format!("{colour}-{kind}-{size},{colour} {kind} no. {size},{colour},{kind},{size}\n");
    }
    Dataset::parse(&purchases(0..users, next_kind), &items).unwrap()
}

/// These users' events in the shop.
pub fn purchases(users: Range<usize>, next_kind: impl Fn(&str) -> Option<&'static str>) -> String {
    let (mut rng, mut events) =
        (Pcg64Mcg::seed_from_u64(3 + users.start as u64), "user_id,item_id\n".to_owned());
    for user in users {
        let (mut seen, mut last) = (Vec::new(), "");
        while seen.len() < 6 {
            let kind = next_kind(last).unwrap_or(KINDS[rng.random_range(0..KINDS.len())]);
            let id = format!("{}-{kind}-{}", COLOURS[user % COLOURS.len()], rng.random_range(1..6));
            if !seen.contains(&id) {
                events += &format!("u{user},{id}\n");
                seen.push(id);
                last = kind;
            }
        }
    }
    events
}

/// A stove after a tent, a boot after a lamp, and so on.
pub fn habit(last: &str) -> Option<&'static str> {
    KINDS.chunks(2).find(|pair| pair[0] == last).map(|pair| pair[1])
}

pub fn stage<'a>(model: &'a Model, name: &str) -> &'a Stage {
    model.report().stages.iter().find(|stage| stage.name.contains(name)).unwrap()
}

pub fn plain_shop() -> Dataset {
    shop(120, |_| None)
}
