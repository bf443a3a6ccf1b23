use reflectrec_data::{Dataset, DatasetBuilder, DateOrder, ItemId, ReadOptions, rfc3339};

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

fn with(events: &str, change: impl FnOnce(&mut ReadOptions)) -> Dataset {
    let mut options = ReadOptions::default();
    change(&mut options);
    DatasetBuilder::default().with(options).parse(events, NO_ITEMS).unwrap()
}

#[test]
fn times_are_read_as_people_write_them() {
    for (names, cells) in [
        ("date", "45443.6041666667"),
        ("date", "20240531143000"),
        ("when", "\"Fri, 31 May 2024 16:30:00 +0200\""),
        ("when", "2024/5/31 2:30 PM"),
        ("when", "2024-05-31 20:00:00 +05:30"),
        ("when", "2024-05-31 14:30:00 UTC"),
        ("ts", "\"1,717,165,800\""),
        ("time,date", "14:30,31-May-24"),
        ("timeframe,eventdate", "52200000,2024-05-31"),
    ] {
        let dataset = Dataset::parse(&format!("user,item,{names}\nu,a,{cells}\n"), NO_ITEMS).unwrap();
        assert_eq!(rfc3339(dataset.sessions[0].times[0]), "2024-05-31T14:30:00Z", "{cells}");
    }
}

#[test]
fn the_whole_column_settles_whether_days_come_first() {
    let log = |last| {
        format!(
            "user,item,date\nu,a,01/02/2024\n{}u,b,02/01/2024\nv,c,{last}\n",
            "w,z,05/05/2020\n".repeat(3000)
        )
    };
    assert_eq!(read(&log("13/01/2025"))[1], "b a");
    assert_eq!(read(&log("01/13/2025"))[1], "a b");
    assert!(error(&log("01/01/2025"), NO_ITEMS).contains("--dates day-first"));
    assert_eq!(
        sessions(&with(&log("01/01/2025"), |options| options.dates = Some(DateOrder::DayFirst)))[1],
        "b a"
    );
}

#[test]
fn sessions_end_with_a_pause_or_a_day() {
    let log = "user,item,time\nu,a,2024-01-01 22:00\nu,b,2024-01-01 23:50\nu,c,2024-01-02 00:20\n";
    assert_eq!(sessions(&with(log, |options| options.sessions = "30m".parse().ok())), ["a", "b c"]);
    assert_eq!(sessions(&with(log, |options| options.sessions = "day".parse().ok())), ["a b", "c"]);
}

#[test]
fn rows_from_before_a_login_stay_in_their_session() {
    assert_eq!(read("session;user;item\n1;NA;a\n1;17.0;b\n1;17;c\n2;;d\n"), ["a b c", "d"]);
    let others: String = (0..200).map(|n| format!("s{n};u{n};z\n")).collect();
    assert_eq!(read(&format!("session;user;item\n1;me;a\n1;spouse;b\n{others}"))[0], "a b");
}

#[test]
fn json_from_python_has_gaps_where_it_has_no_numbers() {
    let events = "# A dump\n{\"user\": NaN, \"item\": 1}\n{\"a\": -Infinity,\n \"b\": Infinity, \"user\": 2, \"item\": \"NaN x\"}";
    assert_eq!(read(events), ["NaN x"]);
}

#[test]
fn filters_count_what_they_drop_and_repeats_stay() {
    let log = "user,item,rating,event_type,qty\nu,a,5,view,1\nu,a,5,view,1\nu,b,2,view,1\nu,c,4,remove_from_cart,1\nu,d,4,buy,(2)\nTotal,,20,,3\n";
    let dataset = with(log, |options| options.min_rating = Some(4.0));
    assert_eq!((sessions(&dataset), dataset.rows, dataset.dropped.len()), (vec!["a a".to_owned()], 6, 4));
    // Dropping x takes w under two events, which takes c under two, and so v.
    let core = with("user,item\nt,a\nt,b\nu,a\nu,b\nv,b\nv,c\nw,c\nw,x\n", |options| options.core = Some(2));
    assert_eq!((sessions(&core), core.dropped.values().sum()), (vec!["a b".to_owned(); 2], 4));
}

#[test]
fn a_familiar_name_does_not_make_a_column_what_it_is_not() {
    let log = "user,item,time,date,type,order_id\nu,b,5,2024-01-02,Skipping rope,\nu,a,90,2024-01-01,Ball,\nu,c,1,2024-01-03,Ball,77\n";
    assert_eq!(read(log), ["a b c"]);
}

#[test]
fn history_lists_give_each_event_once() {
    assert_eq!(
        read("user_id:token\titem_id_list:token_seq\titem_id:token\nu\ta\tb\nu\ta b\tc\nu\tb c\td\n"),
        ["a b c d"]
    );
    assert_eq!(read(r#"{"items": ["a", 7]} {"items": ["a", "b"]}"#), ["a 7", "a b"]);
}

#[test]
fn with_no_header_columns_are_told_by_their_content() {
    let catalog = Dataset::parse("user,item\nu,1\n", "1,Heat,Movie\n2,Emma,Book\n").unwrap().catalog;
    assert_eq!((catalog.len(), catalog.name(ItemId(0))), (2, "Heat"));
    assert_eq!(read("u1,i2,4.5,1700000001\nu1,i1,3,1700000000\n"), ["i1 i2"]);
    assert_eq!(
        read("B000000002,A1234567890123,5.0,1700000000\nB000000003,A1234567890123,1.0,1700000001\n"),
        ["B000000002 B000000003"]
    );
}

#[test]
fn titles_in_the_events_lose_their_markup_and_yield_to_the_catalogue() {
    let events =
        "user,item,product_name\nu,a,\nu,a,<b>Tom</b> &amp;amp; Jerry<br/>2 <Untitled>\nu,7.0,Short\n";
    let catalog = Dataset::parse(events, "id,name\n7,Long\n").unwrap().catalog;
    assert_eq!(
        Vec::from_iter(catalog.ids().map(|item| catalog.name(item))),
        ["Long", "Tom & Jerry 2 <Untitled>"]
    );
}

#[test]
fn errors_name_the_place_and_the_remedy() {
    let nested = format!("{{\"user\": {}", "[".repeat(100_000));
    let (endless, long_id) =
        (format!("user,item\nu,\"{}", "x".repeat(17 << 20)), format!("user,item\nu,{}", "x".repeat(3000)));
    for (events, items, expected) in [
        ("user,thing\nu,a\n", NO_ITEMS, "events has no item column. Name it with --item-column"),
        ("who,item\nu,a\n", NO_ITEMS, "no user or session column"),
        (
            "user,item_id,product_id\nu,a,b\n",
            NO_ITEMS,
            "could each be the item column. Choose with --item-column",
        ),
        ("u1,i1,x77\nu1,i2,x78\n", NO_ITEMS, "Choose with --item-column"),
        ("user,item\n", NO_ITEMS, "events holds no events"),
        ("user,item\nu,\n", NO_ITEMS, "holds no events; 1 rows have no item"),
        ("", NO_ITEMS, "events holds no events"),
        ("user,item,date\nu,a,1\nu,b,soon\n", NO_ITEMS, "events, line 3: `soon` is not a time"),
        ("user,item,date\nu,a,13/01/2024\nu,b,01/13/2024\n", NO_ITEMS, "write all dates one way"),
        ("user,item\nu,9.78045E+12\n", NO_ITEMS, "has lost its digits"),
        ("user,item\nu,a\n", "item,title\na,Me, Myself\n", "items, line 2: 3 fields where the header has 2"),
        (
            "user,item\nu,a\n",
            "item\ttitle\na\t\"Open\nb\tLost\nc\t12\"\n",
            "a quote is opened and not closed",
        ),
        (
            "user,item\nu,007\n",
            "item,title\n7,Seven\n",
            "An event has the id `007` and the items file has `7`",
        ),
        (&nested, NO_ITEMS, "the nesting limit of 128"),
        (&endless, NO_ITEMS, "past the limit of 16 MiB"),
        (&long_id, NO_ITEMS, "past the limit of 2048 bytes"),
    ] {
        assert!(error(events, items).contains(expected), "{}", error(events, items));
    }
}
