use std::fs;
use std::path::Path;

use reflectrec_core::{HintFile, Method, Model, Query, Settings, Training, train};
use reflectrec_llm::Silent;

use crate::support::{encoder, habit, shop};

/// Trains into the folder, and returns the model and the file as they then are.
fn retrain(folder: &Path, learned_hints: usize) -> (Model, String) {
    let (mut settings, encoder, hints) = (Settings::default(), encoder(), HintFile::read(folder).unwrap());
    settings.re2llm.hints = learned_hints;
    let training =
        Training { settings, encoder: Some(&encoder), hints, ..Training::new(Method::Auto, &Silent) };
    let model = train(shop(100, habit), &training).unwrap();
    model.save(folder).unwrap();
    (model, fs::read_to_string(folder.join(HintFile::NAME)).unwrap())
}

fn pair(text: &str, first: &str, then: &str) -> String {
    format!(
        "[[hint]]\ntext = \"{text}\"\nwhen = {{ last_has = {{ field = \"Kind\", value = \"{first}\" }} }}\n\
         prefer = {{ has = {{ field = \"kind\", value = \"{then}\" }} }}\n"
    )
}

#[test]
fn a_written_hint_is_used_only_if_the_log_bears_it_out() {
    let folder = tempfile::tempdir().unwrap();
    let hints = [
        pair("Campers cook.", "TENT", "stove"),
        pair("A hunch.", "tent", "hat"),
        pair("A typo.", "tnet", "hat"),
    ];
    fs::write(folder.path().join(HintFile::NAME), format!("# Mine.\n{}", hints.concat())).unwrap();
    let (model, file) = retrain(folder.path(), 0);

    assert!(matches!(model.hints(), [hint] if hint.written && hint.strength > 0.5), "{:?}", model.hints());
    let answer = model.recommend(&Query::after(["red-map-1", "red-tent-0"])).unwrap();
    assert!(answer.items[0].reason.contains("Campers cook."), "{answer:?}");
    for part in ["# Mine.", "in use: strength", "did not bear it out", "the catalogue has no kind `tnet`"] {
        assert!(file.contains(part), "{part} is not in {file}");
    }
    assert_eq!(retrain(folder.path(), 0).1, file);
}

#[test]
fn a_hint_that_is_switched_off_stays_off_and_an_edit_stays() {
    let folder = tempfile::tempdir().unwrap();
    let (model, file) = retrain(folder.path(), 20);
    let [off, edited, ..] = model.hints() else { panic!("{:?}", model.hints()) };
    let (header, entries) = file.split_once("\n[[hint]]").unwrap();
    let entries =
        entries.replacen("enabled = true", "enabled = false", 1).replace(&edited.text, "In my words.");
    fs::write(folder.path().join(HintFile::NAME), format!("{header}\n[[hint]]{entries}")).unwrap();

    let (model, file) = retrain(folder.path(), 20);
    assert!(model.hints().iter().all(|hint| hint.rule != off.rule), "{file}");
    assert!(
        model.hints().iter().any(|hint| hint.text == "In my words." && hint.rule == edited.rule),
        "{file}"
    );
    assert!(file.contains(&off.text) && file.contains("\nenabled = false"), "{file}");
}

#[test]
fn a_broken_file_is_named_with_its_fault() {
    let folder = tempfile::tempdir().unwrap();
    for (text, fault) in [
        ("[[hint]]\ntxet = \"a\"\n", "line 2"),
        ("[[hint]]\ntext = \"\"\n", "hint 1 must be one line"),
        ("format = 2\n", "format 2"),
    ] {
        fs::write(folder.path().join(HintFile::NAME), text).unwrap();
        let error = HintFile::read(folder.path()).unwrap_err().to_string();
        assert!(error.contains("hints.toml") && error.contains(fault), "{error}");
    }
}
