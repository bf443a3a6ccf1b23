//! Guided reflection on both paths (Eq. 4 and 5), in one call. Each subset is asked the question of its
//! kind, and the model chooses among the answers that the data allows.

use reflectrec_llm::{Continuation, Llm, Prompt, Scoring};
use rustc_hash::FxHashMap;

use super::assess::Assessment;
use super::mismatch::{Kind, Mismatch};
use super::revise::Drafts;
use super::tastes::{Audiences, LIKES, favourites, leanings, name, profile, traits};
use crate::Result;
use crate::judge::title;
use crate::signals::{Content, FacetId, strongest};

const OPTIONS: usize = 4;
/// How much the model's belief counts against the strength of the evidence.
const BELIEF: f32 = 0.5;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Topic {
    /// What the user likes, as one kind of subset shows it.
    Like {
        mixed: bool,
    },
    Dislike,
    /// What matters about the item at this position.
    Item(usize),
}

struct Question {
    topic: Topic,
    text: String,
    /// Each with the strength of its evidence.
    options: Vec<(FacetId, f32)>,
}

/// `likes` holds the traits of the user's profile, and is brought up to date.
pub(super) fn reflect(
    llm: &Llm,
    content: &Content,
    audiences: &Audiences,
    mismatch: &Mismatch,
    likes: &mut Vec<FacetId>,
) -> Result<Drafts> {
    let misjudged = mismatch.misjudged();
    let mut questions: Vec<Question> = mismatch
        .worst_of_each_kind()
        .into_iter()
        .map(|subset| about_user(content, mismatch, subset))
        .collect();
    for &position in &misjudged {
        questions.extend(
            mismatch.subsets_with(position).map(|subset| about_item(content, mismatch, subset, position)),
        );
    }
    let answers = ask(llm, content, &questions)?;

    let learned = [false, true].into_iter().filter_map(|mixed| answers.get(&Topic::Like { mixed }).copied());
    let earlier = std::mem::take(likes);
    for facet in
        favourites(content, mismatch.trial.seen).into_iter().take(LIKES - 1).chain(learned).chain(earlier)
    {
        if likes.len() <= LIKES && !likes.contains(&facet) {
            likes.push(facet);
        }
    }
    let describe = |position: usize| {
        let item = mismatch.trial.items[position];
        // To stress an item's only trait would say nothing new.
        let stress = answers.get(&Topic::Item(position)).filter(|_| traits(content, item).count() > 1);
        let stress = stress.map(|&facet| format!("Notably {}.", name(content, facet)));
        let audience = audiences
            .shared_taste(content, item)
            .map(|facet| format!("Chosen by fans of {}.", name(content, facet)));
        let text = Vec::from_iter(stress.into_iter().chain(audience)).join(" ");
        (!text.is_empty()).then_some((position, text))
    };
    Ok(Drafts {
        profile: profile(content, likes, answers.get(&Topic::Dislike).copied()),
        descriptions: misjudged.into_iter().filter_map(describe).collect(),
    })
}

fn opening(content: &Content, mismatch: &Mismatch, subset: &Assessment) -> String {
    let fit = match subset.members.len() {
        1 => "",
        _ if subset.compatibility >= 0.5 => " They go together.",
        _ => " They are unlike.",
    };
    format!(" One person {}.{fit}", mismatch.story(subset, &content.catalog))
}

/// The traits of the items at `positions`, less those of the items at `others` if that leaves any.
fn contrast(content: &Content, mismatch: &Mismatch, positions: &[usize], others: &[usize]) -> Vec<FacetId> {
    let of = |positions: &[usize]| {
        positions.iter().flat_map(|&n| traits(content, mismatch.trial.items[n])).collect::<Vec<_>>()
    };
    let (own, theirs) = (of(positions), of(others));
    let distinct: Vec<FacetId> = own.iter().copied().filter(|facet| !theirs.contains(facet)).collect();
    if distinct.is_empty() { own } else { distinct }
}

/// A trait that is listed twice, as two items have it, counts twice.
fn options(traits: Vec<FacetId>, evidence: impl Fn(FacetId) -> f32) -> Vec<(FacetId, f32)> {
    let mut sums: FxHashMap<FacetId, f32> = FxHashMap::default();
    traits.into_iter().for_each(|facet| *sums.entry(facet).or_default() += evidence(facet));
    strongest(sums.into_iter().filter(|pair| pair.1 > 0.0), OPTIONS)
}

fn about_user(content: &Content, mismatch: &Mismatch, subset: &Assessment) -> Question {
    let (chosen, passed, seen) =
        (mismatch.side(subset, true), mismatch.side(subset, false), mismatch.trial.seen);
    let leanings = leanings(content, seen);
    let liked = || {
        options(contrast(content, mismatch, &chosen, &passed), |facet| {
            leanings.get(&facet).copied().unwrap_or_default()
        })
    };
    let never_chosen = |facet| {
        f32::from(seen.iter().all(|&item| !content.facets.has(item, facet)))
            / content.facets.get(facet).rarity
    };
    let (topic, question, options) = match mismatch.kind(subset) {
        Kind::AllChosen => (Topic::Like { mixed: false }, "What this person likes in them is", liked()),
        Kind::Mixed => (Topic::Like { mixed: true }, "What won this person over is", liked()),
        Kind::AllPassed => (
            Topic::Dislike,
            "What this person does not care for is",
            options(contrast(content, mismatch, &passed, &[]), never_chosen),
        ),
    };
    Question { topic, text: format!("{} {question}", opening(content, mismatch, subset)), options }
}

/// The options are the item's own traits, so the answer can hold nothing of the user.
fn about_item(content: &Content, mismatch: &Mismatch, subset: &Assessment, position: usize) -> Question {
    let item = title(&content.catalog, mismatch.trial.items[position]);
    let question = match mismatch.kind(subset) {
        Kind::AllChosen => format!("What appeals in {item} is"),
        Kind::AllPassed => format!("What marks {item} is"),
        Kind::Mixed => format!("What sets {item} apart is"),
    };
    let traits =
        contrast(content, mismatch, &[position], &mismatch.side(subset, !mismatch.trial.truth[position]));
    let options = options(traits, |facet| content.facets.get(facet).rarity);
    Question {
        topic: Topic::Item(position),
        text: format!("{} {question}", opening(content, mismatch, subset)),
        options,
    }
}

/// Each topic's likeliest answer, over all its questions. A question with one option costs nothing.
fn ask(llm: &Llm, content: &Content, questions: &[Question]) -> Result<FxHashMap<Topic, FacetId>> {
    let open = questions.iter().filter(|question| question.options.len() > 1);
    let continuations = open.flat_map(|question| {
        question.options.iter().map(|option| Continuation {
            context: question.text.clone(),
            text: format!(" {}", name(content, option.0)),
        })
    });
    let prefix = Prompt::Plain("Notes on what people choose.".to_owned());
    let mut rated =
        llm.score(&Scoring { prefix, continuations: continuations.collect(), max_tokens: 4 })?.into_iter();

    let mut votes: FxHashMap<Topic, FxHashMap<FacetId, f32>> = FxHashMap::default();
    for Question { topic, options, .. } in questions.iter().filter(|question| !question.options.is_empty()) {
        let beliefs = rated
            .by_ref()
            .take(if options.len() > 1 { options.len() } else { 0 })
            .map(|rated| rated.logprob / rated.tokens.max(1) as f32);
        let logits: Vec<f32> = options
            .iter()
            .zip(beliefs.chain([0.0]))
            .map(|(option, belief)| option.1.ln() + BELIEF * belief)
            .collect();
        for (option, chance) in options.iter().zip(crate::ranker::logit::softmax(&logits)) {
            *votes.entry(*topic).or_default().entry(option.0).or_default() += chance;
        }
    }
    Ok(votes.into_iter().map(|(topic, votes)| (topic, strongest(votes, 1)[0].0)).collect())
}
