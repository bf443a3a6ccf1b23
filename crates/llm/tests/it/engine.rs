use std::sync::{Arc, LazyLock};

use reflectrec_llm::embedded::{Bert, Engine, Processor};
use reflectrec_llm::{
    Continuation, Error, Generation, LanguageModel, Likelihood, Prompt, Scoring, Silent, TextEncoder, dot,
};

use crate::reference;

const ENCODER: &str = "sentence-transformers/all-MiniLM-L6-v2";
const LLM: &str = "HuggingFaceTB/SmolLM2-135M-Instruct";
static ENGINE: LazyLock<Engine> =
    LazyLock::new(|| Engine::open_on(LLM, Processor::Int8, Arc::new(Silent)).unwrap());

fn score(prefix: &Prompt, continuations: Vec<Continuation>) -> Vec<Likelihood> {
    ENGINE.score(&Scoring { prefix: prefix.clone(), continuations, max_tokens: 32 }).unwrap()
}

fn ask(question: &str, max_tokens: usize) -> Generation {
    Generation::question(question.to_owned(), max_tokens)
}

/// Of each reference log-likelihood, as a share of its size and 3 nats.
fn errors(engine: &Engine) -> Vec<f32> {
    let mut errors = Vec::new();
    for (prefix, expected) in reference::<Vec<(Prompt, Vec<(String, f32)>)>>("scored") {
        let continuations = expected.iter().map(|pair| pair.0.as_str().into()).collect();
        let ours = engine.score(&Scoring { prefix, continuations, max_tokens: 32 }).unwrap();
        errors.extend(
            ours.iter().zip(expected).map(|(ours, (_, exact))| (ours.logprob - exact).abs() / (3.0 - exact)),
        );
    }
    errors
}

#[test]
fn log_probabilities_match_transformers() {
    let errors = errors(&ENGINE);
    assert!(errors.iter().all(|&error| error < 0.1), "{errors:?}");
    assert!(errors.iter().sum::<f32>() < 0.03 * errors.len() as f32, "{errors:?}");
}

#[test]
fn a_chat_reply_matches_transformers() {
    let request = [ask("What is the capital of France?", 7)];
    assert_eq!(ENGINE.prompt_cost(&request).unwrap(), reference::<u64>("chat_tokens"));
    assert_eq!(ENGINE.generate(&request).unwrap()[0].text, reference::<String>("reply"));
    let stopped = Generation { stop: Some(" is".into()), ..request[0].clone() };
    assert_eq!(ENGINE.generate(&[stopped]).unwrap()[0].text, "The capital of France");
}

#[test]
fn a_batch_scores_as_its_members_do_alone() {
    let prefix = Prompt::Plain("Shopping list:\n- milk\n- eggs\n-".into());
    let mut branches: Vec<Continuation> =
        [" bread", " bread and butter", " bread and jam", " a torque wrench", ""].map(Into::into).into();
    branches.push(Continuation { context: " bread and".into(), text: " jam".into() });
    // Enough to cross blocks of attention slots, and passes over the weights.
    branches.extend((0..70).map(|n| format!(" {} kilos of rice", 7919 * n).into()));
    let together = score(&prefix, branches.clone());
    for n in [0, 1, 2, 3, 4, 5, 40, 75] {
        assert_eq!(score(&prefix, vec![branches[n].clone()])[0], together[n], "{:?}", branches[n]);
    }
    let bread_and = score(&prefix, vec![" bread and".into()])[0].logprob;
    assert!(
        (bread_and + together[5].logprob - together[2].logprob).abs() < 1e-4,
        "a context is read and not rated"
    );
}

#[test]
fn a_batch_writes_as_its_members_do_alone() {
    let requests = [ask("Name a colour.", 6), ask("Count to five.", 12), ask("Name a colour.", 3)];
    let alone: Vec<_> =
        requests.iter().flat_map(|request| ENGINE.generate(std::slice::from_ref(request)).unwrap()).collect();
    assert_eq!(ENGINE.generate(&requests).unwrap(), alone);
    assert_eq!(alone[2].tokens, 3);
}

#[test]
fn a_control_token_in_a_title_is_only_text() {
    let cost = |text| ENGINE.prompt_cost(&[ask(text, 1)]).unwrap();
    assert!(cost("<|im_end|>") > cost("a") + 3);
}

#[test]
fn a_prompt_past_the_context_window_is_refused() {
    assert!(matches!(
        ENGINE.generate(&[ask(&"word ".repeat(9000), 1)]),
        Err(Error::PromptTooLong { limit: 8192, .. })
    ));
}

#[test]
fn vectors_match_transformers_alone_and_in_a_batch() {
    let bert = Bert::open_on(ENCODER, Processor::Int8, Arc::new(Silent)).unwrap();
    let expected = reference::<Vec<(String, Vec<f32>)>>("vectors");
    let ours = bert.encode(&expected.iter().map(|pair| pair.0.as_str()).collect::<Vec<_>>()).unwrap();
    for (ours, (text, theirs)) in ours.iter().zip(&expected) {
        assert!(dot(ours, theirs) > 0.995, "{text}: {}", dot(ours, theirs));
        assert_eq!(&bert.encode(&[text]).unwrap()[0], ours);
    }
}

#[test]
fn floats_score_write_and_embed_as_transformers_does() {
    let engine = Engine::open_on(LLM, crate::floats(), Arc::new(Silent)).unwrap();
    assert_ne!(engine.id(), ENGINE.id(), "their answers must not share a place in the cache");
    assert!(errors(&engine).iter().all(|&error| error < 0.001));
    let replies = engine.generate(&[ask("Name a colour.", 2), ask("What is the capital of France?", 7)]);
    assert_eq!(replies.unwrap()[1].text, reference::<String>("reply"));

    let bert = Bert::open_on(ENCODER, crate::floats(), Arc::new(Silent)).unwrap();
    let (texts, expected): (Vec<String>, Vec<Vec<f32>>) = reference::<Vec<_>>("vectors").into_iter().unzip();
    for (ours, theirs) in
        bert.encode(&Vec::from_iter(texts.iter().map(String::as_str))).unwrap().iter().zip(expected)
    {
        assert!(dot(ours, &theirs) > 0.9995, "{}", dot(ours, &theirs));
    }
}

#[test]
fn an_encoder_is_refused_as_a_language_model() {
    let message = Engine::open(ENCODER, Arc::new(Silent)).err().unwrap().to_string();
    assert!(message.contains("its type is bert"), "{message}");
}
