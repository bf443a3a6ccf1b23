//! Tiny models of each decoder family, with weights from a formula, against transformers.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use reflectrec_llm::embedded::{Engine, Processor};
use reflectrec_llm::{Continuation, LanguageModel, Prompt, Scoring, Silent};
use safetensors::Dtype;
use safetensors::tensor::TensorView;
use serde_json::{Value, json};

#[derive(serde::Deserialize)]
struct Family {
    config: Value,
    /// Each tensor's seed and shape.
    tensors: BTreeMap<String, (usize, Vec<usize>)>,
    tokens: Vec<u8>,
    /// Of the last tokens.
    logprobs: Vec<f32>,
}

fn letter(token: u8) -> String {
    char::from(b'?' + token).into()
}

fn write_model(family: &Family, folder: &Path) {
    let vocab: BTreeMap<String, u8> = (0..64).map(|n| (letter(n), n)).collect();
    let tokenizer = json!({ "model": { "type": "BPE", "vocab": vocab, "merges": [] } });
    for (name, value) in
        [("config", &family.config), ("tokenizer", &tokenizer), ("tokenizer_config", &json!({}))]
    {
        std::fs::write(folder.join(format!("{name}.json")), value.to_string()).unwrap();
    }
    let values = |(name, (seed, shape)): (&String, &(usize, Vec<usize>))| {
        let value =
            |n: usize| 0.2 * (((n + seed) as f64).powi(2) * 0.001).sin() + f64::from(name.contains("norm"));
        (0..shape.iter().product()).flat_map(|n| (value(n) as f32).to_le_bytes()).collect::<Vec<u8>>()
    };
    let bytes: Vec<Vec<u8>> = family.tensors.iter().map(values).collect();
    let views = family.tensors.iter().zip(&bytes).map(|((name, (_, shape)), bytes)| {
        (name, TensorView::new(Dtype::F32, shape.clone(), bytes).unwrap())
    });
    safetensors::serialize_to_file(views, None, &folder.join("model.safetensors")).unwrap();
}

fn open(folder: &Path, processor: Processor) -> Engine {
    Engine::open_on(folder.to_str().unwrap(), processor, Arc::new(Silent)).unwrap()
}

#[test]
fn every_family_matches_transformers() {
    let families = crate::reference::<Vec<Family>>("families");
    let processors = [(Processor::Int8, 0.15), (crate::floats(), 0.002)];
    for (family, (processor, tolerance)) in
        families.iter().flat_map(|family| processors.clone().map(|pair| (family, pair)))
    {
        let folder = tempfile::tempdir().unwrap();
        write_model(family, folder.path());
        let engine = open(folder.path(), processor);
        let words: Vec<String> = family.tokens.iter().map(|&token| letter(token)).collect();
        let first = words.len() - family.logprobs.len();
        let continuations = (first..words.len())
            .map(|n| Continuation { context: words[first..n].concat(), text: words[n].clone() });
        let request = Scoring {
            prefix: Prompt::Plain(words[..first].concat()),
            continuations: continuations.collect(),
            max_tokens: 1,
        };
        let errors: Vec<f32> = engine
            .score(&request)
            .unwrap()
            .iter()
            .zip(&family.logprobs)
            .map(|(ours, theirs)| (ours.logprob - theirs).abs())
            .collect();
        let mean = errors.iter().sum::<f32>() / errors.len() as f32;
        assert!(mean < tolerance, "{}: {errors:?}", family.config["model_type"]);
    }
}

/// The sizes cross blocks of slots, blocks of rows and passes, and each request finds a part of its prefix held.
#[test]
fn random_trees_agree_between_processors_and_with_their_branches_alone() {
    let (folder, mut rng) = (tempfile::tempdir().unwrap(), fastrand::Rng::with_seed(0));
    write_model(&crate::reference::<Vec<Family>>("families")[0], folder.path());
    let [int8, floats] = [Processor::Int8, crate::floats()].map(|processor| open(folder.path(), processor));
    let mut text = |length| String::from_iter((0..length).map(|_| letter(rng.u8(..64))));
    let opening = text(100);
    for (shared, branches) in [(1, 12), (31, 20), (64, 9), (97, 300), (33, 60)] {
        let request = Scoring {
            prefix: Prompt::Plain(opening[..shared].to_owned()),
            continuations: (0..branches)
                .map(|n| Continuation { context: text(n % 9), text: text(1) })
                .collect(),
            max_tokens: 1,
        };
        let [ours, exact] = [&int8, &floats].map(|engine| engine.score(&request).unwrap());
        let error: f32 = ours.iter().zip(&exact).map(|(a, b)| (a.logprob - b.logprob).abs()).sum();
        assert!(error / (branches as f32) < 0.15, "{shared} {branches}: {error}");
        for n in (0..branches).step_by(17) {
            let alone = Scoring { continuations: vec![request.continuations[n].clone()], ..request.clone() };
            assert_eq!(int8.score(&alone).unwrap()[0], ours[n]);
            assert!((floats.score(&alone).unwrap()[0].logprob - exact[n].logprob).abs() < 1e-3);
        }
    }
}

#[test]
fn damaged_weights_are_named() {
    let folder = tempfile::tempdir().unwrap();
    write_model(&crate::reference::<Vec<Family>>("families")[0], folder.path());
    std::fs::write(folder.path().join("model.safetensors"), b"cut short").unwrap();
    let engine = open(folder.path(), Processor::Int8);
    let request =
        Scoring { prefix: Prompt::Plain("a".into()), continuations: vec!["b".into()], max_tokens: 1 };
    assert!(engine.score(&request).unwrap_err().to_string().contains("model.safetensors is damaged"));
}
