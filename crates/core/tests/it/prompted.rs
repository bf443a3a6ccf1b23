//! LLMRank, NIR and AgentCF.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use reflectrec_core::{Method, Settings};
use serde_json::json;

use crate::support::{copycat, fit, plain_shop, query, scripted, try_fit};

/// The prompts of one query.
fn prompts(method: Method) -> Vec<String> {
    let (model, seen) = (fit(plain_shop(), method, Some(&copycat(0))), Arc::new(Mutex::new(Vec::new())));
    let log = seen.clone();
    let llm = scripted(u64::MAX, move |prompt| {
        log.lock().unwrap().push(prompt.to_owned());
        format!("reply{}", log.lock().unwrap().len())
    });
    let candidates = Vec::from_iter((0..6).map(|size| format!("blue-hat-{size}")));
    let deep = model.deep(&llm).unwrap();
    deep.recommend(&query(json!({"items": ["red-map-1", "red-mug-2"], "candidates": candidates}))).unwrap();
    assert!(deep.repairs().is_some_and(|repairs| repairs.repaired == repairs.replies && repairs.replies > 0));
    seen.lock().unwrap().clone()
}

#[test]
fn each_variant_asks_as_its_paper_does() {
    let mentions =
        |method| Vec::from_iter(prompts(method).iter().map(|prompt| prompt.matches("red mug").count()));
    assert_eq!(
        [Method::Llmrank, Method::LlmrankRecency, Method::LlmrankInContext].map(mentions),
        [[1], [2], [2]]
    );
    assert_eq!(
        BTreeSet::from_iter(prompts(Method::LlmrankBootstrap)).len(),
        3,
        "each repeat has its own shuffle"
    );
    let chain = prompts(Method::Nir);
    assert!(
        chain.len() == 3
            && chain[1].contains("reply1")
            && ["reply1", "reply2", "blue hat"].iter().all(|part| chain[2].contains(part))
    );
}

#[test]
fn agentcf_rewrites_the_user_and_then_the_item_after_a_wrong_pick() {
    let llm = scripted(u64::MAX, |prompt| {
        let knows = prompt.contains("Profile: Knows better");
        match () {
            () if prompt.contains("Rewrite the profile") => "Knows better",
            () if prompt.contains("Rewrite the description") && knows => "Suits those who know",
            () => "1",
        }
        .to_owned()
    });
    let mut settings = Settings::default();
    settings.agentcf.steps = 1;
    let model = try_fit(plain_shop(), Method::Agentcf, Some(&llm), settings, 0).unwrap();
    // It always picks the first, which is the chosen item half the time, and goes wrong in both rounds.
    assert!((40..80).contains(&model.profiles().len()), "{}", model.profiles().len());
    assert!(model.profiles().all(|(_, text)| text.versions.len() == 2 && text.current() == "Knows better"));
    assert!(
        model.descriptions().len() > 30
            && model.descriptions().all(|(_, text)| text.current() == "Suits those who know")
    );
}
