use std::sync::{Arc, Mutex};

use reflectrec_core::settings::{JudgeStyle, ReflectionStyle};
use reflectrec_core::{Method, Model, Query, Settings};
use reflectrec_data::Dataset;
use reflectrec_llm::Llm;
use serde_json::json;

use crate::support::{COLOURS, KINDS, copycat, fit, plain_shop, query, scripted, shop, try_fit};

const AMPLE: u64 = 5_000_000;

fn chat_settings() -> Settings {
    let mut settings = Settings::default();
    (settings.judge.style, settings.reflection.style) = (JudgeStyle::Listwise, ReflectionStyle::Open);
    settings
}

fn fit_with(llm: &Llm, settings: Settings) -> Model {
    try_fit(shop(30, |_| None), Method::Srlf, Some(llm), settings, 0).unwrap()
}

/// A chat model. `rate` gets the person's part of the prompt and an item's line; `rewrite` gets a whole prompt.
fn chat(rate: fn(&str, &str) -> u32, rewrite: fn(&str) -> String) -> impl Fn(&str) -> String {
    move |prompt| match prompt.split_once("\n\nItems:\n") {
        Some((person, items)) => {
            (1..)
                .zip(items.lines())
                .map(|(n, line)| format!("{n}: {}\n", rate(person, line)))
                .collect::<String>()
                + "Together: 60"
        }
        None => rewrite(prompt),
    }
}

fn recording(script: impl Fn(&str) -> String + Send + Sync + 'static) -> (Llm, Arc<Mutex<Vec<String>>>) {
    let prompts = Arc::new(Mutex::new(Vec::new()));
    let seen = prompts.clone();
    let record = move |prompt: &str| {
        seen.lock().unwrap().push(prompt.to_owned());
        script(prompt)
    };
    (scripted(AMPLE, record), prompts)
}

fn score_beside(model: &Model, llm: &Llm, neighbour: &str) -> f32 {
    let answer = model
        .deep(llm)
        .unwrap()
        .recommend(&query(json!({"items": ["red-map-1"], "candidates": ["red-hat-1", neighbour]})))
        .unwrap();
    answer.items.iter().find(|item| item.id == "red-hat-1").unwrap().score
}

#[test]
fn another_neighbour_changes_a_score_except_in_the_pointwise_ablation() {
    let modest = chat(|_, _| 50, |_| String::new());
    let jealous = move |prompt: &str| {
        if prompt.contains("blue hat") { modest(prompt).replace("50", "20") } else { modest(prompt) }
    };
    for (llm, settings) in
        [(copycat(AMPLE), Settings::default()), (scripted(AMPLE, jealous), chat_settings())]
    {
        for pointwise in [false, true] {
            let mut settings = settings.clone();
            settings.srlf.pointwise = pointwise;
            let model = fit_with(&llm, settings);
            assert_eq!(
                score_beside(&model, &llm, "blue-hat-2") == score_beside(&model, &llm, "pink-sock-2"),
                pointwise
            );
        }
    }
}

#[test]
fn a_model_that_favours_the_first_place_favours_no_item() {
    let llm = scripted(AMPLE, chat(|_, line| if line.starts_with('1') { 90 } else { 10 }, |_| String::new()));
    let model = fit_with(&llm, chat_settings());
    assert_eq!(
        [score_beside(&model, &llm, "red-tent-1"), score_beside(&model, &llm, "pink-sock-2")],
        [0.5; 2]
    );
}

#[test]
fn reflection_fires_only_above_the_threshold() {
    for (threshold, reflect, expected) in [(0.5, true, 0), (0.49, true, 30), (0.49, false, 0)] {
        let (llm, prompts) = recording(chat(|_, _| 50, |_| "A new text.".into()));
        let mut settings = chat_settings();
        (settings.srlf.threshold, settings.srlf.reflect) = (threshold, reflect);
        assert_eq!(fit_with(&llm, settings).profiles().len(), expected);
        assert_eq!(
            prompts.lock().unwrap().iter().filter(|prompt| prompt.contains("Rewrite")).count(),
            expected
        );
    }
}

/// It is right about an item only if the profile spells out the colour, and it overrates every hat
/// whose description does not warn it.
fn misinformed() -> impl Fn(&str) -> String {
    let rate = |person: &str, line: &str| {
        let suits = COLOURS
            .iter()
            .any(|colour| person.contains(&format!("Keeps to {colour}")) && line.contains(colour));
        if suits || (line.contains("hat") && !line.contains("Few want it")) { 90 } else { 10 }
    };
    let rewrite = |prompt: &str| match prompt.strip_prefix("An item: ") {
        Some(item) if item.lines().next().unwrap().contains("hat") => "Few want it.".to_owned(),
        Some(_) => "A fine thing.".to_owned(),
        None => format!("Keeps to {}.", prompt.lines().nth(1).unwrap().split(' ').nth(1).unwrap()),
    };
    chat(rate, rewrite)
}

#[test]
fn a_wrong_profile_and_a_wrong_description_are_repaired_and_the_loss_falls() {
    let (llm, prompts) = recording(misinformed());
    let mut settings = chat_settings();
    settings.srlf.undo = Some(true);
    let model = fit_with(&llm, settings);

    assert_eq!(model.profile("u1").unwrap().current(), "Keeps to green.");
    assert!(model.profile("u1").unwrap().initial.starts_with("Likes green"));
    assert!(model.descriptions().any(|(id, text)| id.contains("hat") && text.current() == "Few want it."));
    for (_, text) in model.profiles().chain(model.descriptions()) {
        assert!(
            text.versions
                .iter()
                .all(|version| version.loss_after.unwrap() < version.loss && version.cause.contains("rated")),
            "{text:?}"
        );
    }
    assert!(
        model.report().rewrites.as_ref().unwrap().undone > 0,
        "a description that changes no rating is undone"
    );
    let described = model.catalog().find(model.descriptions().next().unwrap().0).unwrap();
    assert_eq!(
        model.catalog().item(described),
        plain_shop().catalog.item(described),
        "the catalogue's text stays"
    );

    let questions = ["share that the person likes", "share that puts the person off", "made the difference"];
    assert!(
        prompts
            .lock()
            .unwrap()
            .iter()
            .any(|prompt| questions.iter().all(|question| prompt.contains(question)))
    );
    let answer = model
        .deep(&llm)
        .unwrap()
        .recommend(&query(json!({"user": "u1", "candidates": ["red-map-0", "green-map-0", "pink-map-0"]})));
    assert_eq!(answer.unwrap().items[0].id, "green-map-0");
}

#[test]
fn a_short_budget_goes_to_the_largest_losses() {
    // Every rating is wrong for red users, and half wrong for the rest.
    let rate = |person: &str, line: &str| {
        if !person.contains("- red") {
            50
        } else if line.contains("red") {
            0
        } else {
            100
        }
    };
    let long_profile = |_: &str| (0..500).map(|n| format!("word{n} ")).collect();
    let mut settings = chat_settings();
    (settings.srlf.pointwise, settings.srlf.max_words) = (true, 500);
    let model = try_fit(
        shop(12, |_| None),
        Method::Srlf,
        Some(&scripted(22_000, chat(rate, long_profile))),
        settings,
        0,
    )
    .unwrap();
    let tally = model.report().rewrites.clone().unwrap();
    assert!(tally.assessed == 12 && tally.reflected < tally.mismatches, "{tally:?}");
    assert!(["u0", "u6"].iter().all(|user| model.profiles().any(|pair| pair.0 == *user)), "{tally:?}");
}

#[test]
fn nothing_of_a_user_gets_into_a_description() {
    // It writes down who the person is, or the other item that they chose.
    let gossip = |prompt: &str| match prompt.lines().find(|line| line.contains("What does it offer together"))
    {
        Some(both_chosen) if prompt.len().is_multiple_of(2) => both_chosen.to_owned(),
        _ => format!("Loved by {}", (0..30).map(|n| format!("u{n} ")).collect::<String>()),
    };
    let (llm, prompts) = recording(chat(|_, _| 10, gossip));
    let model = fit_with(&llm, chat_settings());
    assert!(model.report().rewrites.as_ref().unwrap().refused >= 50);
    assert_eq!(Vec::from_iter(model.descriptions()), []);
    assert!(
        prompts
            .lock()
            .unwrap()
            .iter()
            .filter(|prompt| prompt.starts_with("An item"))
            .all(|prompt| !prompt.contains("Likes") && !prompt.contains("in order"))
    );
}

#[test]
fn no_held_out_event_reaches_a_prompt_but_as_a_candidate_to_be_measured() {
    // Each user's items are their own: first `markerN`, last `secretN`.
    let (mut events, mut items) = ("user,item\n".to_owned(), "item,title,tag\n".to_owned());
    for (user, word) in
        (0..20).flat_map(|user| ["marker", "second", "third", "fourth", "secret"].map(|word| (user, word)))
    {
        events += &format!("u{user},{word}{user}x\n");
        items += &format!("{word}{user}x,{word}{user}x,{word}{user}x\ntwin{word}{user},twin,{word}{user}x\n");
    }
    for mut settings in [chat_settings(), Settings::default()] {
        settings.srlf.threshold = 0.0;
        let (llm, prompts) = recording(chat(|_, _| 10, |_| "A new text.".into()));
        let model =
            try_fit(Dataset::parse(&events, &items).unwrap(), Method::Srlf, Some(&llm), settings, 0).unwrap();
        assert_eq!(model.profiles().len(), 20);
        let prompts = prompts.lock().unwrap();
        let met = |user: &usize| {
            let (own, secret) = (format!("in order:\n- marker{user}x ("), format!(" secret{user}x (secret"));
            let told = format!("chose secret{user}x");
            assert!(
                !model
                    .profile(&format!("u{user}"))
                    .unwrap()
                    .current()
                    .split("Has shown")
                    .next()
                    .unwrap()
                    .contains("secret")
            );
            assert!(prompts.iter().all(|prompt| !prompt.contains(&told)));
            prompts.iter().any(|prompt| prompt.contains(&own) && prompt.contains(&secret))
        };
        assert_eq!((0..20).filter(met).count(), model.report().stages[0].queries);
    }
}

#[test]
fn guided_texts_say_only_what_the_log_shows() {
    let shop = plain_shop();
    let model = fit(plain_shop(), Method::Srlf, Some(&copycat(AMPLE)));
    assert!(model.profiles().len() > 5 && model.descriptions().len() > 0);
    for (user, text) in model.profiles() {
        let session = shop.sessions.iter().find(|session| session.user.as_deref() == Some(user)).unwrap();
        let chosen: String = session.items[..5].iter().map(|&item| shop.catalog.facts(item)).collect();
        let (likes, dislikes) = text.current().split_once("Has shown").unwrap_or((text.current(), ""));
        for label in COLOURS.iter().chain(&KINDS) {
            let named = |text: &str| text.split([' ', ',', '.']).any(|word| word == *label);
            assert!(
                if chosen.contains(label) { !named(dislikes) } else { !named(likes) },
                "{label}: {text:?} of {chosen}"
            );
        }
    }
    for (id, text) in model.descriptions() {
        assert!(
            id.contains(text.current().trim_start_matches("Notably ").split('.').next().unwrap()),
            "{id}: {text:?}"
        );
    }
}

#[test]
fn a_session_with_no_user_gets_a_profile_from_its_own_items() {
    let (llm, prompts) = recording(misinformed());
    let model = fit_with(&llm, chat_settings());
    model.deep(&llm).unwrap().recommend(&Query::after(["pink-rope-0", "pink-rope-1"])).unwrap();
    assert!(prompts.lock().unwrap().last().unwrap().contains("\nProfile: Likes rope and pink.\n"));
}

#[test]
fn under_auto_profiles_reach_both_modes() {
    // Long, aimless ends bury each user's colour, which only their profile still holds.
    let mut dataset = shop(150, |_| None);
    let others: Vec<_> = dataset.sessions.iter().flat_map(|session| session.items.clone()).collect();
    for (n, session) in dataset.sessions.iter_mut().enumerate() {
        let noise = (0..31).map(|step| others[(n * 131 + step * 997 + step * step * n) % others.len()]);
        session.items.splice(3..3, noise);
    }
    let (llm, prompts) = recording(|prompt| {
        if prompt.contains("Rewrite the profile") {
            prompt.split("The person chose ").nth(1).unwrap().split(' ').next().unwrap().to_owned()
        } else {
            String::new()
        }
    });
    let mut settings = Settings::default();
    (settings.reflection.style, settings.re2llm.hints, settings.srlf.undo, settings.srlf.threshold) =
        (ReflectionStyle::Open, 0, Some(false), 0.0);
    let model = try_fit(dataset, Method::Auto, Some(&llm), settings, 0).unwrap();

    let stage = model.report().stages.iter().find(|stage| stage.name.contains("profiles")).unwrap();
    assert!(stage.weight.unwrap() > 0.5 && stage.log_loss_gain.unwrap().mean > 0.0, "{stage:?}");
    let answer = model.recommend(&query(json!({"user": "u1", "items": ["red-map-1", "blue-mug-1"], "candidates": ["green-map-0", "pink-map-0"]}))).unwrap();
    assert!(answer.items[0].id == "green-map-0" && answer.items[0].reason.contains("profile"), "{answer:?}");
    assert!(prompts.lock().unwrap().iter().any(|prompt| prompt.starts_with("Profile: green\n")));
}
