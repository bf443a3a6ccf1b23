use reflectrec_core::evaluation::{Protocol, Scorer, Split, Test, tune};
use reflectrec_core::{Method, Query, Settings};
use reflectrec_data::Dataset;

/// Ten users with two visits each. Every event is of an item of its own, named by its time.
fn log() -> Dataset {
    let rows: String =
        (0..100).map(|time| format!("u{},{},{time},{time}\n", time / 5 % 10, time / 5)).collect();
    Dataset::parse(&format!("user,session,item,time\n{rows}"), "item\n").unwrap()
}

/// The items that train and the targets, as their times.
fn split(protocol: Protocol) -> (Vec<u32>, Vec<u32>, Vec<Test>) {
    let mut dataset = log();
    let tests = protocol.apply(&mut dataset).unwrap().0;
    let trained = dataset
        .sessions
        .iter()
        .flat_map(|session| &session.items)
        .map(|&item| dataset.catalog.item(item).id.parse().unwrap());
    let mut targets: Vec<u32> = tests.iter().map(|test| test.target.parse().unwrap()).collect();
    targets.sort_unstable();
    (trained.collect(), targets, tests)
}

#[test]
fn no_protocol_trains_on_a_target() {
    let of = |split| Protocol { split, ..Protocol::default() };
    let (trained, targets, _) = split(of(None));
    assert_eq!((trained, targets), ((0..80).collect(), (80..100).filter(|time| time % 5 > 0).collect()));
    let (trained, targets, _) = split(of(Some(Split::Ratio)));
    assert_eq!((trained, targets), ((0..70).collect(), vec![84, 89, 94, 99]));
    let (trained, targets, tests) = split(of(Some(Split::LeaveLastOut)));
    assert_eq!((trained.len(), &targets), (90, &(54..100).step_by(5).collect()));
    assert!(tests.iter().all(|test| !trained.contains(&test.target.parse().unwrap())
        && test.query.items.as_ref().unwrap().len() == 4));
}

#[test]
fn samples_have_their_sizes_and_negatives_are_unseen() {
    let (trained, _, tests) =
        split(Protocol { few_shot: Some(3), candidates: Some(90), limit: Some(7), ..Protocol::default() });
    assert_eq!((trained.len(), tests.len()), (15, 7));
    for Test { query: Query { items, candidates, .. }, target } in tests {
        let candidates: std::collections::HashSet<String> = candidates.unwrap().into_iter().collect();
        assert!(
            candidates.len() == 90
                && candidates.contains(&target)
                && items.unwrap().iter().all(|id| !candidates.contains(id))
        );
    }
}

#[test]
fn figures_worked_by_hand() {
    let (dataset, tests) =
        (log(), ["1", "2", "3"].map(|target| Test { query: Query::after(["0"]), target: target.to_owned() }));
    let run = |ids: [&str; 3]| vec![ids.map(String::from).to_vec(); 3];
    let scorer = Scorer::new(&tests, &dataset, &[1, 3]);
    let (good, bad) = (scorer.figures(&[&run(["1", "9", "2"])]), scorer.figures(&[&run(["7", "8", "9"])]));
    let means =
        Vec::from_iter(good.accuracy.iter().map(|(name, figure)| format!("{name} {:.3}", figure.mean)));
    assert_eq!(
        means,
        ["HR@1 0.333", "HR@3 0.667", "NDCG@1 0.333", "NDCG@3 0.500", "MRR@1 0.333", "MRR@3 0.444"]
    );
    assert_eq!((good.coverage, good.slices[0].1, good.slices[1].1), (0.03, Some(0.5), None));
    // The differences are 1, 0.5 and 0, so t is the root of 3, with two degrees of freedom.
    assert!((scorer.compare(&good, &bad).unwrap().p - 0.2254).abs() < 1e-3);
    assert_eq!(scorer.figures(&[&run(["1", "9", "2"]), &run(["7", "8", "9"])]).accuracy[3].1.mean, 0.25);
}

#[test]
fn tuning_sees_no_test_event() {
    for (kind, wanted) in [
        (Split::Ratio, vec![74, 79]),
        (Split::Time, (64..80).filter(|time| time % 5 > 0).collect()),
        (Split::LeaveLastOut, (53..100).step_by(5).collect()),
    ] {
        let protocol = Protocol { split: Some(kind), ..Protocol::default() };
        let (mut dataset, tested) = (log(), split(protocol.clone()).1);
        let tests = protocol.validation(&mut dataset).unwrap().0;
        let mut targets: Vec<u32> = tests.iter().map(|test| test.target.parse().unwrap()).collect();
        targets.sort_unstable();
        assert_eq!(targets, wanted);
        let events = |time: &u32| dataset.counts()[dataset.catalog.find(&time.to_string()).unwrap().index()];
        assert!(tested.iter().chain(&targets).all(|time| events(time) == 0));
    }
}

#[test]
fn tuning_closes_in_on_the_best_rate_and_never_does_worse_than_what_it_was_given() {
    let search = |method, best: f32| {
        let figure = |settings: &Settings| Ok::<_, ()>(-(settings.policy.learning_rate / best).ln().abs());
        tune(method, &Settings::default(), 20, 0, figure).unwrap()
    };
    let found = search(Method::Re2llm, 0.0005).unwrap();
    assert!(
        (0.0004..0.0006).contains(&found.settings.policy.learning_rate) && found.trials.len() == 20,
        "{found:?}"
    );
    assert_eq!(search(Method::Re2llm, 0.01).unwrap().settings, Settings::default());
    assert!(search(Method::Popular, 0.01).is_none());
}
