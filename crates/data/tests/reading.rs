use std::io::Write;

use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};
use reflectrec_data::{Dataset, ItemId};

const NO_ITEMS: &str = "item_id\n";

fn sessions(dataset: &Dataset) -> Vec<String> {
    let ids = |items: &[ItemId]| {
        items.iter().map(|&item| dataset.catalog.item(item).id.as_str()).collect::<Vec<_>>().join(" ")
    };
    dataset.sessions.iter().map(|session| ids(&session.items)).collect()
}

fn read(events: &str) -> Vec<String> {
    sessions(&Dataset::parse(events, NO_ITEMS).unwrap())
}

fn error(events: &str, items: &str) -> String {
    Dataset::parse(events, items).unwrap_err().to_string()
}

#[test]
fn without_times_rows_keep_their_order_and_ids_their_zeros() {
    assert_eq!(read("user_id,item_id\nu,007\nv,7\nu,0.50\n"), ["7", "007 0.50"]);
}

#[test]
fn a_file_as_a_spreadsheet_saves_it_reads_the_same() {
    assert_eq!(read("\u{feff}Item ID , User ID\r\n a ,u\r\n\r\n  \r\n\"b\",u\r\n,\r\n"), ["a b"]);
}

#[test]
fn times_order_events_and_ties_keep_file_order() {
    let events = "session,item,time\n\
                  s,f,1700000000000000002\ns,e,1700000000000000001\ns,c,2023-11-14T23:13:19+01:00\n\
                  s,d,2023-11-14 22:13:19\ns,b,1699999998500\ns,a,1699999998.25\ns,z,2023-11-15\n";
    assert_eq!(read(events), ["a b c d e f z"]);
}

#[test]
fn each_users_sessions_are_their_own() {
    let dataset = Dataset::parse("user,session,item\nu,1,a\nv,1,b\nu,2,c\n,3,d\n", NO_ITEMS).unwrap();
    let users: Vec<_> = dataset.sessions.iter().map(|session| session.user.as_deref()).collect();
    assert_eq!(users, [Some("u"), Some("v"), Some("u"), None]);
}

#[test]
fn dropped_rows_are_counted_by_reason() {
    let dataset = Dataset::parse("user,item,time\nu,a,1\nu,,2\n,b,3\nu,c,\nu,,4\n", NO_ITEMS).unwrap();
    assert_eq!(Vec::from_iter(dataset.dropped), [("no item", 2), ("no time", 1), ("no user or session", 1)]);
}

#[test]
fn attributes_are_numbers_or_lists_of_labels() {
    let items = ",id,Name,price,tags,brand_id,zip\n0,a,\"Tom &amp;\n Jerry\",9.5,x| y,17,0123\n1,b,,NaN,,18,456\n2,a,Other,,z|x,,\n";
    let catalog = Dataset::parse("user,item\nu,a\nu,new\n", items).unwrap().catalog;
    let [a, b, new] = ["a", "b", "new"].map(|id| catalog.find(id).unwrap());
    assert_eq!([a, b, new].map(|item| catalog.name(item)), ["Tom & Jerry", "b", "new"]);
    assert_eq!([a, b, new].map(|item| catalog.facts(item)), ["9.5; x, y, z; 17; 0123", "18; 456", ""]);
    assert_eq!(
        catalog.attributes().iter().map(|attribute| attribute.is_numeric()).collect::<Vec<_>>(),
        [true, false, false, false]
    );
}

#[test]
fn prices_are_numbers_unless_their_commas_are_ambiguous() {
    let items = "item,price,unclear\na,\"$1,234.50\",\"1,234\"\nb,#N/A,5\n";
    let catalog = Dataset::parse("user,item\nu,a\n", items).unwrap().catalog;
    assert_eq!(
        catalog.attributes().iter().map(|attribute| attribute.number(ItemId(0))).collect::<Vec<_>>(),
        [Some(1234.5), None]
    );
}

#[test]
fn errors_name_the_place_and_the_remedy() {
    for (events, items, expected) in [
        ("user,thing\nu,a\n", NO_ITEMS, "events has no item column. Name one of its columns item_id or"),
        ("who,item\nu,a\n", NO_ITEMS, "no user or session column"),
        ("user,item\n", NO_ITEMS, "events holds no events"),
        ("user,item\nu,\n", NO_ITEMS, "holds no events; 1 rows have no item"),
        ("user;item\nu;a\n", NO_ITEMS, "not separated by commas"),
        ("", NO_ITEMS, "events holds no events"),
        ("user,item,date\nu,a,1\nu,b,01/02/2024\n", NO_ITEMS, "events, line 3: `01/02/2024` is not a time"),
        ("user,item\nu,a\n", "item,title\na,Me, Myself\n", "items, line 2: 3 fields where the header has 2"),
        (
            "user,item\nu,007\n",
            "item,title\n7,Seven\n",
            "An event has the id `007` and the items file has `7`",
        ),
    ] {
        assert!(error(events, items).contains(expected), "{}", error(events, items));
    }
}

#[test]
fn shuffling_splitting_and_gzipping_a_timed_log_changes_nothing() {
    for seed in 0..20 {
        let mut rng = rand_pcg::Pcg64Mcg::seed_from_u64(seed);
        let mut rows: Vec<String> = (0..60)
            .map(|time| format!("u{},i{},{time}\n", rng.random_range(0..8), rng.random_range(0..20)))
            .collect();
        let text = |rows: &[String]| format!("user,item,timestamp\n{}", rows.concat());
        let expected = read(&text(&rows));

        rows.shuffle(&mut rng);
        let (dir, (first, second)) = (tempfile::tempdir().unwrap(), rows.split_at(rng.random_range(0..60)));
        let paths = ["a.csv", "b.csv.gz"].map(|name| dir.path().join(name));
        std::fs::write(&paths[0], text(first)).unwrap();
        let mut gzip =
            flate2::write::GzEncoder::new(std::fs::File::create(&paths[1]).unwrap(), Default::default());
        gzip.write_all(text(second).as_bytes()).unwrap();
        gzip.finish().unwrap();
        assert_eq!(sessions(&Dataset::read(&paths, &paths[..0]).unwrap()), expected, "seed {seed}");
    }
}
