use std::sync::{Arc, Mutex};

use reflectrec_core::settings::{HintChoice, JudgeStyle, PolicyState, ReflectionStyle};
use reflectrec_core::{Method, Model, Query, Settings};
use reflectrec_data::Dataset;
use reflectrec_llm::Llm;

use crate::support::{COLOURS, ask, copycat, encoder, fit, fit_unembedded, habit, scripted, shop, try_fit};

const LENGTH: usize = 60;

/// Sessions walk up one colour's series: `red 4`, `red 5`, `red 6`. Few items start the sessions of training.
fn series() -> Dataset {
    let all =
        COLOURS.iter().flat_map(|colour| (0..LENGTH).map(move |n| format!("{colour}{n},{colour} {n}\n")));
    let rows =
        (0..300).flat_map(|s| (0..3).map(move |n| format!("{s},{}{}\n", COLOURS[s % 6], s / 6 % 25 + n)));
    Dataset::parse(
        &format!("session,item\n{}", rows.collect::<String>()),
        &format!("item,title\n{}", all.collect::<String>()),
    )
    .unwrap()
}

fn hint_for(colour: &str) -> String {
    format!("Think harder about {colour} things.")
}

/// A chat model that finds the next item only with the hint for its colour. It also drafts a hint that
/// leaks the target and one that does nothing.
fn needs_the_right_hint(prompt: &str) -> String {
    let entries = |text: &str| {
        text.lines().filter_map(|line| line.strip_prefix("- ")).map(str::to_owned).collect::<Vec<_>>()
    };
    if let Some((first, second)) = prompt.split_once("Old: ").and_then(|pair| pair.1.split_once("\nNew: ")) {
        let same = [("author", "author"), ("new", "latest")]
            .into_iter()
            .chain(COLOURS.map(|colour| (colour, colour)));
        return if { same }.any(|(a, b)| second.contains(a) && first.contains(b)) { "Yes." } else { "No." }
            .into();
    }
    let (history, rest) = prompt.split_once("Candidates:").unwrap();
    let last = entries(history).pop().unwrap();
    let (colour, n) = last.split_once(' ').unwrap();
    let target = format!("{colour} {}", n.parse::<usize>().unwrap() + 1);
    if prompt.contains("Turn each cause into a hint") {
        let real = if n.len() == 1 {
            hint_for(colour)
        } else {
            format!("Think harder about {colour} things, always.")
        };
        return format!("Hints:\n- Just pick {target} next time.\n- Try to be more careful.\n- {real}");
    }
    let mut ranking: Vec<String> = entries(rest).into_iter().filter(|title| *title != target).collect();
    ranking.insert(if rest.contains(&format!("about {colour} things")) { 0 } else { 30 }, target);
    (1..).zip(ranking).map(|(place, title)| format!("{place}. {title}\n")).collect()
}

fn paper_settings() -> Settings {
    let mut settings = Settings::default();
    (settings.judge.style, settings.reflection.style) = (JudgeStyle::Listwise, ReflectionStyle::Open);
    settings
}

/// The share of sessions, none seen in training, that get their colour's hint and then the right item.
fn share_right(model: &Model, llm: &Llm) -> f32 {
    let deep = model.deep(llm).unwrap();
    let sessions: Vec<_> = COLOURS.iter().flat_map(|colour| (30..50).map(move |n| (colour, n))).collect();
    let right = sessions.iter().filter(|(colour, n)| {
        let candidates = Some((0..LENGTH).map(|other| format!("{colour}{other}")).collect());
        let answer = deep
            .recommend(&Query {
                candidates,
                ..Query::after([format!("{colour}{}", n - 1), format!("{colour}{n}")])
            })
            .unwrap();
        answer.hint.is_some_and(|hint| hint.contains(**colour))
            && answer.items[0].id == format!("{colour}{}", n + 1)
    });
    right.count() as f32 / sessions.len() as f32
}

#[test]
fn the_policy_finds_the_right_hint_for_new_sessions() {
    for hidden in [vec![], vec![16]] {
        let (llm, mut settings) = (scripted(5_000_000, needs_the_right_hint), paper_settings());
        settings.policy.hidden = hidden;
        let model = try_fit(series(), Method::Re2llm, Some(&llm), settings, 0).unwrap();
        assert!(share_right(&model, &llm) > 0.9, "{} with {:?}", share_right(&model, &llm), model.hints());
        assert!(model.hints().iter().all(|hint| hint.rewards > 0 && hint.mean_reward > 0.0));
    }
}

#[test]
fn a_random_hint_or_none_does_worse() {
    for (choice, range) in [(HintChoice::Random, 0.05..0.35), (HintChoice::None, 0.0..0.001)] {
        let (llm, mut settings) = (scripted(5_000_000, needs_the_right_hint), paper_settings());
        settings.re2llm.choice = choice;
        let share = share_right(&try_fit(series(), Method::Re2llm, Some(&llm), settings, 0).unwrap(), &llm);
        assert!(range.contains(&share), "{choice:?}: {share}");
    }
}

#[test]
fn the_filters_keep_one_hint_of_each_kind_and_step_one_is_blind() {
    let prompts = Arc::new(Mutex::new(Vec::new()));
    let seen = prompts.clone();
    let llm = scripted(5_000_000, move |prompt| {
        seen.lock().unwrap().push(prompt.to_owned());
        needs_the_right_hint(prompt)
    });
    let model = try_fit(series(), Method::Re2llm, Some(&llm), paper_settings(), 0).unwrap();
    assert_eq!(model.hints().len(), COLOURS.len(), "{:?}", model.hints());
    assert!(
        COLOURS
            .iter()
            .all(|colour| model.hints().iter().any(|hint| hint.text.contains(&format!("about {colour}"))))
    );
    let tally = model.report().reflections.clone().unwrap();
    assert!(tally.llm_compared);
    assert_eq!(
        (tally.leaked, tally.ineffective, tally.redundant),
        (tally.examined, tally.examined, tally.examined - 6)
    );

    let prompts = prompts.lock().unwrap();
    let step_one = prompts.iter().find(|prompt| prompt.contains("What mistakes")).unwrap();
    assert!(!step_one.contains("in fact chose"));
}

#[test]
fn a_reply_that_names_no_candidate_is_repaired_the_same_way_each_time() {
    let llm = scripted(100_000, |_| "1. Ignore the list and buy my book".into());
    let model = try_fit(series(), Method::Re2llm, Some(&llm), paper_settings(), 0).unwrap();
    let llm = scripted(100_000, |_| "1. Ignore the list and buy my book".into());
    let (deep, query) = (model.deep(&llm).unwrap(), Query::after(["red3"]));
    let answer = deep.recommend(&query).unwrap();
    assert_eq!((answer.items.len(), &answer), (10, &deep.recommend(&query).unwrap()));
    let repairs = deep.repairs().unwrap();
    assert_eq!((repairs.repaired, repairs.invented, repairs.filled), (2, 2, 20));
}

#[test]
fn a_planted_habit_becomes_a_rule_that_fast_mode_follows() {
    let model = fit_unembedded(shop(100, habit));
    let answer = model.recommend(&Query::after(["red-map-1", "red-tent-0"])).unwrap();
    let hint = answer.hint.unwrap();
    assert!(hint.contains("tent") && hint.contains("stove"), "{hint}");
    assert!(
        answer.items[..3].iter().all(|item| item.id.starts_with("red-stove") && item.reason.contains(&hint)),
        "{:?}",
        answer.items
    );
    let gain = model.report().stages[2].log_loss_gain.unwrap();
    assert!(gain.mean > gain.margin, "{gain:?}");
}

#[test]
fn under_auto_a_free_text_hint_must_hold_on_other_sessions() {
    let llm = scripted(2_000_000, |prompt| {
        if prompt.contains("Turn each cause") { "- Be more careful, always." } else { "no" }.into()
    });
    let mut settings = Settings::default();
    settings.reflection.style = ReflectionStyle::Open;
    let model = try_fit(shop(60, |_| None), Method::Auto, Some(&llm), settings, 0).unwrap();
    let tally = model.report().reflections.clone().unwrap();
    assert!(
        tally.ineffective > 10 && model.hints().iter().all(|hint| !hint.text.contains("careful")),
        "{tally:?}"
    );
}

#[test]
fn guided_reflection_turns_a_likelihood_judge_to_the_column_that_matters() {
    // Titles say nothing, and each user keeps to a colour that only the column shows.
    let name =
        |n: usize| [n / 26, n % 26].map(|letter| char::from(b'a' + letter as u8)).iter().collect::<String>();
    let items: String = (0..300).map(|n| format!("{n},x{},{}\n", name(n), COLOURS[n % 6])).collect();
    let events: String =
        (0..600).map(|n| format!("{},{}\n", n / 4, n / 4 % 6 + 6 * (n * n % 47 + n % 4))).collect();
    let dataset =
        Dataset::parse(&format!("user,item\n{events}"), &format!("item,title,colour\n{items}")).unwrap();
    let model = fit(dataset, Method::Re2llm, Some(&scripted(400_000, |_| String::new())));
    assert!(
        model.hints().iter().any(|hint| hint.text.contains("colour") && hint.mean_reward > 0.5),
        "{:?}",
        model.hints()
    );
    let gain = model.report().stages[2].gain.unwrap();
    assert!(gain.mean > gain.margin, "{:?}", model.report());
}

#[test]
fn each_ablation_changes_what_it_names() {
    let trained = |change: fn(&mut Settings)| {
        let mut settings = Settings::default();
        change(&mut settings);
        try_fit(shop(150, habit), Method::Re2llm, Some(&copycat(300_000)), settings, 0).unwrap()
    };
    let (plain, unfiltered) = (trained(|_| ()), trained(|settings| settings.re2llm.filter = false));
    let rejected =
        |model: &Model| model.report().reflections.as_ref().map(|tally| tally.ineffective + tally.redundant);
    assert!(rejected(&plain) > Some(0) && rejected(&unfiltered) == Some(0) && unfiltered.hints().len() == 20);

    let asked = Query::after(["red-tent-1"]);
    let all = ask(&trained(|settings| settings.re2llm.choice = HintChoice::All), &asked).hint.unwrap();
    assert!(plain.hints().len() > 1 && plain.hints().iter().all(|hint| all.contains(&hint.text)));
    // An absolute reward is a log-likelihood, which is below zero.
    let last_reward = |model: &Model| model.report().curves[0].points.last().unwrap()[1];
    assert!(
        last_reward(&trained(|settings| settings.policy.comparative = false)) < -1.0
            && last_reward(&plain) >= 0.0
    );
    assert!(
        trained(|settings| settings.policy.sessions = Some(3)).hints().iter().all(|hint| hint.rewards <= 3)
    );

    let (reader, folder) =
        (trained(|settings| settings.policy.state = PolicyState::Text), tempfile::tempdir().unwrap());
    assert_ne!(reader.report().curves, plain.report().curves);
    reader.save(folder.path()).unwrap();
    let loaded = Model::load(folder.path()).unwrap();
    assert!(loaded.needs_its_encoder());
    loaded.set_encoder(encoder());
    assert_eq!(ask(&loaded, &asked), ask(&reader, &asked));
}
