use reflectrec_data::{DatasetBuilder, Merged, ReadOptions};

/// Each session's items with a bar before the first new one, and how many events were new and known.
fn merged(old: &str, new: &str) -> (Vec<String>, usize, usize) {
    split_and_merged(old, new, ReadOptions::default())
}

fn split_and_merged(old: &str, new: &str, options: ReadOptions) -> (Vec<String>, usize, usize) {
    let old = DatasetBuilder::default().with(options).parse(old, "item\n").unwrap();
    let new = DatasetBuilder::on_top_of(&old.catalog).with(old.options).parse(new, "item\n").unwrap();
    let Merged { sessions, settled, added, known } =
        Merged::new(old.sessions, new.sessions, new.options.sessions).unwrap();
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

#[test]
fn a_visit_goes_on_across_two_exports() {
    let options = ReadOptions { sessions: "10s".parse().ok(), ..ReadOptions::default() };
    let (old, new) = ("user,item,time\nu,a,1\nu,b,50\nu,c,55\n", "user,item,time\nu,c,55\nu,d,60\nu,e,99\n");
    assert_eq!(split_and_merged(old, new, options), (vec!["a|".into(), "bc|d".into(), "|e".into()], 2, 1));
}
