use std::sync::Arc;

use rand::{RngExt, SeedableRng};
use reflectrec_core::{Method, Model, Query};
use reflectrec_data::Dataset;
use reflectrec_llm::{Cache, Completion, Generation, LanguageModel, Likelihood, Llm, Result, Scoring};

use crate::support::{fit, ids, scripted, stage};

/// A word of letters that stands for a number.
fn name(n: usize) -> String {
    [n / 676, n / 26 % 26, n % 26].iter().map(|&letter| char::from(b'a' + letter as u8)).collect()
}

fn number(word: &str) -> Option<usize> {
    let letters = word.trim().strip_prefix('x').filter(|letters| letters.len() == 3)?;
    Some(letters.bytes().fold(0, |n, letter| 26 * n + usize::from(letter - b'a')))
}

/// Items whose titles share no word, and sessions of three that `draw` fills.
fn log(items: usize, sessions: usize, draw: impl Fn(usize, usize) -> usize) -> Dataset {
    let mut rng = rand_pcg::Pcg64Mcg::seed_from_u64(0);
    let titles: String = (0..items).map(|n| format!("{n},x{}\n", name(n))).collect();
    let events: String = (0..3 * sessions)
        .map(|n| format!("{},{}\n", n / 3, draw(n / 3, rng.random_range(0..items))))
        .collect();
    Dataset::parse(&format!("session,item\n{events}"), &format!("item,title\n{titles}")).unwrap()
}

/// Rates a title from its number and that of the title before it on the branch.
struct Knows(fn(Option<usize>, usize) -> f32);

impl LanguageModel for Knows {
    fn id(&self) -> &str {
        "knows"
    }

    fn score(&self, request: &Scoring) -> Result<Vec<Likelihood>> {
        let rated = request.continuations.iter().map(|branch| {
            let before = branch.context.split_whitespace().find_map(number);
            Likelihood { logprob: number(&branch.text).map_or(-9.0, |n| self.0(before, n)), tokens: 1 }
        });
        Ok(rated.collect())
    }

    fn generate(&self, requests: &[Generation]) -> Result<Vec<Completion>> {
        Ok(vec![Completion { text: String::new(), tokens: 1 }; requests.len()])
    }
}

fn taught(dataset: Dataset, knows: Knows) -> Model {
    let llm = Llm::new(Arc::new(knows), Arc::new(Cache::in_memory().unwrap()), Some(100_000));
    let folder = tempfile::tempdir().unwrap();
    fit(dataset, Method::Auto, Some(&llm)).save(folder.path()).unwrap();
    Model::load(folder.path()).unwrap()
}

fn gains(model: &Model) -> bool {
    stage(model, "knowledge").log_loss_gain.is_some_and(|gain| gain.mean > gain.margin)
}

#[test]
fn what_the_llm_knows_to_go_together_reaches_fast_mode() {
    // Each session keeps to one of 12 circles, which only the LLM can tell from a title.
    let dataset = || log(600, 100, |session, n| n / 12 * 12 + session % 12);
    let model = taught(
        dataset(),
        Knows(|before, n| -5.0 + 3.0 * f32::from(before.is_some_and(|m| m % 12 == n % 12))),
    );
    assert!(gains(&model), "{:?}", model.report());
    let answer = model.recommend(&Query::after(["5", "17"])).unwrap();
    assert!(ids(&answer)[..5].iter().all(|id| id.parse::<usize>().unwrap() % 12 == 5), "{answer:?}");
    assert!(answer.items.iter().any(|item| item.reason.contains("LLM")), "{answer:?}");

    let wrong = taught(
        dataset(),
        Knows(|before, n| -5.0 + 3.0 * f32::from(before.is_some_and(|m| m / 50 == n / 50))),
    );
    assert_eq!(stage(&wrong, "knowledge").weight, Some(0.0));
}

#[test]
fn fame_is_rated_only_where_it_tells_what_people_take() {
    let dataset = || log(2000, 120, |_, n| n / 4 * 4);
    let model = taught(dataset(), Knows(|_, n| -9.0 + 4.0 * f32::from(n % 4 == 0) + (n % 7) as f32 / 7.0));
    assert!(model.report().study.as_ref().unwrap().rated == 2000 && gains(&model), "{:?}", model.report());
    let useless = taught(dataset(), Knows(|_, n| -9.0 + (n % 7) as f32));
    assert_eq!(useless.report().study.as_ref().unwrap().rated, 0);
}

#[test]
fn a_facet_is_read_only_in_the_titles_own_words() {
    let titles: String =
        (0..200).map(|n| format!("{n},x{} for {}\n", name(n), ["Vita", "Wii"][n % 2])).collect();
    let events: String = (0..600).map(|n| format!("{},{}\n", n / 3, n * n % 97 * 2 + n / 3 % 2)).collect();
    let dataset =
        Dataset::parse(&format!("session,item\n{events}"), &format!("item,title\n{titles}")).unwrap();
    let llm = scripted(100_000, |prompt| {
        let platform = prompt.strip_suffix("\nParts:").and_then(|start| start.rsplit(' ').next());
        format!(" brand: Invented; platform: {}", platform.unwrap_or_default())
    });
    let model = fit(dataset, Method::Auto, Some(&llm));
    assert_eq!(model.report().study.as_ref().unwrap().fields, ["platform"]);
}
