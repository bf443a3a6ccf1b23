use reflectrec_data::{Dataset, DatasetBuilder, Merged};

/// Each session's items with a bar before the first new one, and how many events were new and known.
fn merged(old: &str, new: &str) -> (Vec<String>, usize, usize) {
    let old = Dataset::parse(old, "item\n").unwrap();
    let new = DatasetBuilder::on_top_of(&old.catalog).parse(new, "item\n").unwrap();
    let Merged { sessions, settled, added, known } = Merged::new(old.sessions, new.sessions).unwrap();
    let shown = sessions.iter().zip(settled).map(|(session, settled)| {
        let mut ids: String = session.items.iter().map(|&item| new.catalog.item(item).id.as_str()).collect();
        ids.insert(settled, '|');
        ids
    });
    (shown.collect(), added, known)
}

#[test]
fn overlapping_exports_with_times_interleave_and_count_once() {
    let old = "user,item,time\nu,a,1\nu,c,3\nv,a,4\n";
    let new = "user,item,time\nu,c,3\nu,b,2\nu,c,3\nu,d,5\n";
    assert_eq!(merged(old, new), (vec!["a|".into(), "a|bccd".into()], 3, 1));
}

#[test]
fn without_times_new_events_follow_the_old() {
    let old = "user,item\nu,a\nu,b\nv,a\n";
    assert_eq!(merged(old, "user,item\nu,c\nw,a\n"), (vec!["a|".into(), "ab|c".into(), "|a".into()], 2, 0));
    let whole_log_again = "user,item\nu,a\nu,b\nv,a\nv,c\n";
    assert_eq!(merged(old, whole_log_again), (vec!["ab|".into(), "a|c".into()], 1, 3));
}
