//! One log, written in any supported form, gives one dataset.

use std::io::{Cursor, Write};
use std::path::Path;
use std::sync::Arc;

use jiff::Timestamp;
use parquet::data_type::{ByteArrayType, Int64Type};
use parquet::file::writer::SerializedFileWriter;
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64Mcg;
use reflectrec_data::Dataset;

const TITLES: [&str; 6] =
    ["Amélie à Paris", "Me, Myself; and I", "The \"Big\" One", "Café crème | 2", "=1+1", "L'été dernier"];
const TIME_FORMATS: [&str; 9] = [
    "%s",
    "%s000",
    "%s.000",
    "%FT%TZ",
    "%F %T",
    "%d/%m/%Y %T",
    "%m/%d/%Y %I:%M:%S %p",
    "%d.%m.%y %T",
    "%b %d, %Y %T",
];
const NAMES: [[&str; 3]; 3] = [
    ["user_id", "item_id", "timestamp"],
    ["Customer ID", "SKU", "Created At"],
    ["user_id:token", "item_id:token", "timestamp:float"],
];

type Rows = Vec<Vec<String>>;

fn delimited(rows: &Rows, rng: &mut Pcg64Mcg) -> Vec<u8> {
    let (separator, end) =
        (*[",", ";", "\t", "|", "::"].choose(rng).unwrap(), *["\n", "\r\n"].choose(rng).unwrap());
    let quoted = |cell: &String| match separator != "::" && (cell.contains(separator) || cell.contains('"')) {
        true => format!("\"{}\"", cell.replace('"', "\"\"")),
        false => cell.clone(),
    };
    let preamble = if rng.random() { format!("Monthly export{end}{end}") } else { String::new() };
    encoded(
        &rows
            .iter()
            .fold(preamble, |text, row| text + &Vec::from_iter(row.iter().map(quoted)).join(separator) + end),
        rng,
    )
}

fn encoded(text: &str, rng: &mut Pcg64Mcg) -> Vec<u8> {
    match rng.random_range(0..4) {
        0 => text.chars().map(|c| c as u8).collect(),
        1 => format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
        2 => format!("\u{feff}{text}").into(),
        _ => text.into(),
    }
}

fn json(rows: &Rows, rng: &mut Pcg64Mcg) -> Vec<u8> {
    let objects =
        rows[1..].iter().map(|row| serde_json::Value::from_iter(rows[0].iter().cloned().zip(row.clone())));
    let text = match rng.random_range(0..3) {
        0 => objects.map(|object| format!("{object}\n")).collect(),
        1 => format!("{:#}", serde_json::Value::from_iter(objects)),
        _ => serde_json::json!({"data": Vec::from_iter(objects)}).to_string(),
    };
    encoded(&text, rng)
}

fn xlsx(rows: &Rows) -> Vec<u8> {
    let mut book = rust_xlsxwriter::Workbook::new();
    book.add_worksheet().write(0, 0, "Notes").unwrap();
    let (sheet, date) =
        (book.add_worksheet(), rust_xlsxwriter::Format::new().set_num_format("dd/mm/yyyy hh:mm"));
    for (line, row) in (2..).zip(rows) {
        for (column, cell) in (1..).zip(row) {
            match cell.parse::<Timestamp>() {
                Ok(time) => sheet.write_with_format(
                    line,
                    column,
                    25_569.0 + time.as_second() as f64 / 86_400.0,
                    &date,
                ),
                Err(_) => sheet.write(line, column, cell),
            }
            .unwrap();
        }
    }
    book.save_to_buffer().unwrap()
}

fn parquet(rows: &Rows) -> Vec<u8> {
    let timed = |column: usize| rows.get(1).is_some_and(|row| row[column].parse::<Timestamp>().is_ok());
    let field = |(n, name): (usize, &String)| match timed(n) {
        true => format!("required int64 {} (TIMESTAMP(MILLIS,true));", name.replace(' ', "_")),
        false => format!("required binary {} (STRING);", name.replace(' ', "_")),
    };
    let schema = format!("message log {{ {} }}", rows[0].iter().enumerate().map(field).collect::<String>());
    let schema = Arc::new(parquet::schema::parser::parse_message_type(&schema).unwrap());
    let mut file = SerializedFileWriter::new(Vec::new(), schema, Default::default()).unwrap();
    for rows in rows[1..].chunks(25) {
        let mut group = file.next_row_group().unwrap();
        for n in 0..rows[0].len() {
            let (mut column, cells) =
                (group.next_column().unwrap().unwrap(), rows.iter().map(|row| row[n].as_str()));
            let millis = |cell: &str| cell.parse::<Timestamp>().unwrap().as_millisecond();
            match timed(n) {
                true => {
                    column.typed::<Int64Type>().write_batch(&Vec::from_iter(cells.map(millis)), None, None)
                }
                false => column.typed::<ByteArrayType>().write_batch(
                    &Vec::from_iter(cells.map(Into::into)),
                    None,
                    None,
                ),
            }
            .unwrap();
            column.close().unwrap();
        }
        group.close().unwrap();
    }
    file.into_inner().unwrap()
}

fn write(path: &Path, rows: &Rows, rng: &mut Pcg64Mcg) {
    let bytes = match rng.random_range(0..6) {
        0 => json(rows, rng),
        1 => xlsx(rows),
        2 => parquet(rows),
        _ => delimited(rows, rng),
    };
    let packed = match rng.random_range(0..5) {
        0 => zstd::encode_all(&bytes[..], 1).unwrap(),
        1 => {
            let mut gzip = flate2::write::GzEncoder::new(Vec::new(), Default::default());
            gzip.write_all(&bytes).and_then(|()| gzip.finish()).unwrap()
        }
        2 => {
            let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
            for (name, bytes) in [("README.txt", &b"About, this"[..]), ("export/part", &bytes)] {
                zip.start_file(name, zip::write::SimpleFileOptions::default()).unwrap();
                zip.write_all(bytes).unwrap();
            }
            zip.finish().unwrap().into_inner()
        }
        _ => bytes,
    };
    std::fs::write(path, packed).unwrap();
}

#[test]
fn every_form_gives_the_log_that_was_written() {
    for seed in 0..150 {
        let (mut rng, dir) = (Pcg64Mcg::seed_from_u64(seed), tempfile::tempdir().unwrap());
        let log: Vec<(u32, usize, i64)> = (0..80)
            .map(|n| (rng.random_range(0..8), rng.random_range(0..12), 1_700_000_000 + 100_003 * n))
            .collect();
        let (format, names) = (TIME_FORMATS.choose(&mut rng).unwrap(), NAMES.choose(&mut rng).unwrap());
        let row = |&(user, item, time): &(u32, usize, i64)| {
            vec![
                format!("u{user}"),
                format!("{item:03}"),
                Timestamp::from_second(time).unwrap().strftime(format).to_string(),
            ]
        };
        let mut rows: Rows = log.iter().map(row).collect();
        rows.shuffle(&mut rng);
        let [events, items] = ["events", "items"].map(|name| dir.path().join(name));
        std::fs::create_dir(&events).unwrap();
        for (n, part) in rows.chunks(rng.random_range(30..90)).enumerate() {
            write(
                &events.join(n.to_string()),
                &[&[names.map(String::from).to_vec()], part].concat(),
                &mut rng,
            );
        }
        let titles = (0..12).map(|item| vec![format!("{item:03}"), TITLES[item % 6].to_owned()]);
        write(&items, &[vec!["id".into(), "Title".into()]].into_iter().chain(titles).collect(), &mut rng);

        let Dataset { catalog, sessions, .. } =
            Dataset::read(&[events], &[items]).unwrap_or_else(|error| panic!("seed {seed}: {error}"));
        assert_eq!(
            sessions.iter().map(|session| session.items.len()).sum::<usize>(),
            log.len(),
            "seed {seed}"
        );
        for session in sessions {
            let own = log.iter().filter(|event| session.user == Some(format!("u{}", event.0)));
            let expected: Vec<_> = own
                .map(|&(_, item, time)| (format!("{item:03}"), TITLES[item % 6], time * 1_000_000_000))
                .collect();
            let items = session.items.iter().map(|&item| catalog.item(item));
            let read: Vec<_> = items
                .zip(session.times)
                .map(|(item, time)| (item.id.clone(), item.title.as_str(), time))
                .collect();
            assert_eq!(read, expected, "seed {seed}");
        }
    }
}

#[test]
fn a_published_folder_gives_its_events_once_and_joins_its_side_files() {
    let flags = |genre: usize| (0..19).map(|n| if n == genre { "|1" } else { "|0" }).collect::<String>();
    let ml_100k = format!(
        "7|Heat (1995)|01-Jan-1995||http://a{}\n8|Up, Down (1996)|01-Jan-1996||http://b{}\n",
        flags(1),
        flags(5)
    );
    let (data, dat) =
        ("3\t8\t4\t881250950\n3\t7\t5\t881250949\n", "3::8::4::881250950\n3::7::5::881250949\n");
    let parts = "userID\tmovieID\trating\tdate_day\tdate_month\tdate_year\tdate_hour\tdate_minute\tdate_second\n\
                 3\t8\t4\t4\t12\t1997\t15\t55\t50\n3\t7\t5\t4\t12\t1997\t15\t55\t49\n";
    let reviews = r#"{"rating": 5, "title": "Wow", "text": "", "asin": "x", "parent_asin": "7", "user_id": "3", "timestamp": 881250949000}
        {"rating": 4, "title": "Meh", "text": "", "asin": "y", "parent_asin": "8", "user_id": "3", "timestamp": 881250950000}"#;
    let layouts: [&[(&str, &str)]; 5] = [
        &[("u.data", data), ("u1.base", data), ("u.item", &ml_100k)],
        &[
            ("ratings.dat", dat),
            ("users.dat", "3::F::1::10::48067\n"),
            ("movies.dat", "7::Heat (1995)::Action|Crime\n8::Up (1996)::Comedy\n"),
        ],
        &[
            ("user_ratedmovies.dat", parts),
            ("movies.dat", "id\ttitle\n7\tHeat (1995)\n"),
            ("movie_genres.dat", "movieID\tgenre\n7\tAction\n7\tCrime\n"),
        ],
        &[
            ("All.jsonl", reviews),
            (
                "meta_All.jsonl",
                r#"{"title": "Heat (1995)", "categories": ["Action"], "images": [{"large": "x"}], "parent_asin": "7"}"#,
            ),
        ],
        &[
            (
                "ml.inter",
                "user_id:token\titem_id_list:token_seq\titem_id:token\ttimestamp:float\n3\t7\t8\t881250949\n",
            ),
            (
                "ml.item",
                "item_id:token\tmovie_title:token_seq\tclass:token_seq\n7\tHeat (1995)\tAction Crime\n",
            ),
            ("ml.user", "user_id:token\tage:token\n3\t20\n"),
        ],
    ];
    for files in layouts {
        let dir = tempfile::tempdir().unwrap();
        files.iter().for_each(|(name, text)| std::fs::write(dir.path().join(name), text).unwrap());
        let Dataset { catalog, sessions, .. } = Dataset::read(&[dir.path()], &[""; 0]).unwrap();
        let [heat, up] = ["7", "8"].map(|id| catalog.find(id).unwrap());
        assert_eq!(
            (sessions.len(), &sessions[0].items[..], sessions[0].times[0]),
            (1, &[heat, up][..], 881_250_949_000_000_000),
            "{files:?}"
        );
        assert!(
            catalog.name(heat) == "Heat (1995)"
                && catalog
                    .attributes()
                    .iter()
                    .any(|column| column.labels(heat).any(|label| label == "Action")),
            "{catalog:?}"
        );
    }
}

#[test]
fn a_file_that_is_cut_short_is_refused() {
    let rows: Rows = [["user", "item"]]
        .into_iter()
        .chain([["u", "a"]; 50])
        .map(|row| row.map(String::from).to_vec())
        .collect();
    let dir = tempfile::tempdir().unwrap();
    let list = br#"[{"user": "u", "item": "a"}, {"user": "u", "item": "b"}]"#.to_vec();
    for bytes in [xlsx(&rows), parquet(&rows), zstd::encode_all(&list[..], 1).unwrap(), list] {
        std::fs::write(dir.path().join("log"), &bytes[..bytes.len() - if bytes[0] == b'[' { 1 } else { 9 }])
            .unwrap();
        assert!(
            Dataset::read(&[dir.path().join("log")], &[""; 0])
                .unwrap_err()
                .to_string()
                .contains("cannot read")
        );
    }
}
