use std::fs;
use std::path::{Path, PathBuf};

use reflectrec_core::{Method, Model, Query};

use crate::support::{fit, plain_shop};

fn names(folder: &Path) -> Vec<String> {
    let mut names: Vec<String> = fs::read_dir(folder)
        .unwrap()
        .map(|entry| entry.unwrap().file_name().into_string().unwrap())
        .collect();
    names.sort();
    names
}

fn data(folder: &Path) -> PathBuf {
    folder.join(names(folder).into_iter().find(|name| name.starts_with("data-")).unwrap())
}

fn saved(method: Method) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    fit(plain_shop(), method, None).save(folder.path()).unwrap();
    folder
}

#[test]
fn saving_over_a_model_replaces_it_and_nothing_else() {
    let folder = saved(Method::Auto);
    fs::write(folder.path().join("notes.txt"), "mine").unwrap();
    fit(plain_shop(), Method::Popular, None).save(folder.path()).unwrap();
    assert_eq!(Model::load(folder.path()).unwrap().method(), Method::Popular);
    assert_eq!(names(folder.path()).iter().filter(|name| name.starts_with("data-")).count(), 1);
    assert_eq!(fs::read_to_string(folder.path().join("notes.txt")).unwrap(), "mine");
}

#[test]
fn a_folder_of_other_things_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("model.json"), r#"{"mine": true}"#).unwrap();
    let error = fit(plain_shop(), Method::Popular, None).save(folder.path()).unwrap_err().to_string();
    assert!(error.contains("is not a model folder"), "{error}");
    assert_eq!(names(folder.path()), ["model.json"]);
}

#[test]
fn what_a_crashed_save_leaves_does_no_harm() {
    let folder = saved(Method::Popular);
    fs::create_dir(folder.path().join("data-0123456789abcdef")).unwrap();
    fs::write(folder.path().join(".model.json.new"), "{\"half").unwrap();
    let model = Model::load(folder.path()).unwrap();
    model.save(folder.path()).unwrap();
    assert_eq!(names(folder.path()).len(), 3);
}

#[test]
fn a_reader_always_finds_a_whole_model_while_another_is_saved() {
    let folder = saved(Method::Popular);
    let models = [Method::Auto, Method::Popular].map(|method| fit(plain_shop(), method, None));
    std::thread::scope(|scope| {
        let writer = scope
            .spawn(|| models.iter().cycle().take(10).for_each(|model| model.save(folder.path()).unwrap()));
        while !writer.is_finished() {
            assert_eq!(
                Model::load(folder.path()).unwrap().recommend(&Query::default()).unwrap().items.len(),
                10
            );
        }
    });
}

#[test]
fn damage_and_later_formats_are_named() {
    let folder = saved(Method::Auto);
    let error = || Model::load(folder.path()).err().unwrap().to_string();
    for name in names(&data(folder.path())) {
        let path = data(folder.path()).join(&name);
        let bytes = fs::read(&path).unwrap();
        fs::write(&path, &bytes[..bytes.len() / 2]).unwrap();
        assert!(error().contains(&format!("{name} is damaged")), "{}", error());
        fs::write(&path, bytes).unwrap();
    }
    fs::write(folder.path().join("model.json"), r#"{"reflectrec_format": 99}"#).unwrap();
    assert!(error().contains("format 99"));
}
