use reflectrec_core::{Intake, Method, Model, Query, Result, Training, update};
use reflectrec_data::DatasetBuilder;
use reflectrec_llm::Silent;
use serde_json::json;

use crate::support::{
    ask, copycat, encoder, fit, fit_unembedded, habit, ids, plain_shop, purchases, query, shop,
};

const NO_ITEMS: &str = "item_id\n";

fn try_update(model: Model, events: &str, items: &str) -> Result<Model> {
    let (new, encoder) =
        (DatasetBuilder::on_top_of(model.catalog()).parse(events, items).unwrap(), encoder());
    let training = Training { encoder: Some(&encoder), ..model.training(&Silent) };
    update(model, new, &training)
}

fn updated(model: Model, events: &str, items: &str) -> Model {
    try_update(model, events, items).unwrap()
}

fn links(model: &Model, first: &str, then: &str) -> bool {
    model.hints().iter().any(|hint| hint.text.split_once(first).is_some_and(|parts| parts.1.contains(then)))
}

#[test]
fn a_new_item_is_recommended_at_once() {
    let items =
        "item_id,title,colour,kind,size\nnew,pink stove no. 9,pink,stove,9\nodd,blue hat no. 9,blue,hat,9\n";
    let model = updated(fit(shop(100, habit), Method::Auto, None), "user_id,item_id\n", items);
    assert_eq!(model.report().intake, Some(Intake { events: 0, known_events: 0, items: 2 }));
    let answer =
        model.recommend(&Query { k: Some(30), ..Query::after(["pink-map-1", "pink-tent-2"]) }).unwrap();
    let place = |id| ids(&answer).iter().position(|&ranked| ranked == id).unwrap_or(usize::MAX);
    assert!(place("new") < place("pink-stove-0").min(place("odd")), "{:?}", ids(&answer));
}

#[test]
fn every_method_takes_new_events_and_saves() {
    for method in Method::ALL {
        let model = fit(plain_shop(), method, Some(&copycat(30_000)));
        let model =
            updated(model, "user_id,item_id\nu1,fresh\nnewcomer,fresh\nnewcomer,red-hat-1\n", NO_ITEMS);
        let folder = tempfile::tempdir().unwrap();
        model.save(folder.path()).unwrap();
        let loaded = Model::load(folder.path()).unwrap();
        let by_user = ask(&loaded, &query(json!({"user": "newcomer"})));
        assert_eq!(
            by_user,
            ask(&model, &query(json!({"user": "newcomer", "items": ["fresh", "red-hat-1"]})))
        );
        assert!(by_user.unknown_items.is_empty() && by_user.items.len() == 10, "{method}");
    }
}

#[test]
fn the_same_file_twice_adds_nothing() {
    let events = purchases(200..230, |_| None);
    let model = updated(fit(plain_shop(), Method::Auto, None), &events, NO_ITEMS);
    let before = model.recommend(&Query::after(["red-map-1"])).unwrap();
    let model = updated(model, &events, NO_ITEMS);
    assert_eq!(model.report().intake, Some(Intake { events: 0, known_events: 180, items: 0 }));
    assert_eq!(model.recommend(&Query::after(["red-map-1"])).unwrap(), before);
}

#[test]
fn a_hint_stays_while_it_helps_and_gives_way_when_the_habit_changes() {
    let model = updated(fit_unembedded(shop(100, habit)), &purchases(100..160, habit), NO_ITEMS);
    assert!(links(&model, "tent", "stove"), "{:?}", model.hints());

    let changed = |last: &str| if last == "tent" { Some("sock") } else { habit(last) };
    let model = updated(model, &purchases(160..400, changed), NO_ITEMS);
    assert!(!links(&model, "tent", "stove") && links(&model, "tent", "sock"), "{:?}", model.hints());
    assert!(links(&model, "lamp", "boot"), "{:?}", model.hints());
    let verdicts = &model.report().reflections.as_ref().unwrap().verdicts;
    assert!(
        verdicts.iter().any(|verdict| verdict.text.contains("stove") && verdict.why.starts_with("retired"))
    );
}

#[test]
fn events_with_times_do_not_join_a_log_without() {
    let model = fit(plain_shop(), Method::Popular, None);
    let error = try_update(model, "user_id,item_id,time\nu1,red-hat-1,5\n", NO_ITEMS).err().unwrap();
    assert!(error.to_string().contains("time"), "{error}");
}
