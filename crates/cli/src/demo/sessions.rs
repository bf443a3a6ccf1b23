//! Simulates viewers. They follow tastes, and habits for reflection to find.

use std::fmt::Write;

use anyhow::Result;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64Mcg;
use reflectrec_data::{Dataset, ItemId};

const FILMS: &str = include_str!("films.csv");
const SESSIONS: usize = 700;
/// After a film of the first genre, viewers often turn to the second.
const HABITS: [(&str, &str); 6] = [
    ("Horror", "Comedy"),
    ("War", "Musical"),
    ("Superhero", "Animation"),
    ("Crime", "Western"),
    ("Romance", "Mystery"),
    ("Family", "Fantasy"),
];

/// "Blade Runner" is `blade-runner`.
pub fn id(title: &str) -> String {
    let words = title.split(|c: char| !c.is_alphanumeric() && c != '\'').filter(|word| !word.is_empty());
    words.collect::<Vec<_>>().join("-").replace('\'', "").to_lowercase()
}

pub fn dataset() -> Result<Dataset> {
    let (header, rows) = FILMS.split_once('\n').unwrap_or_default();
    let mut items = format!("item_id,{header}\n");
    for row in rows.lines() {
        writeln!(items, "{},{row}", id(row.rsplitn(4, ',').last().unwrap_or(row)))?;
    }
    let catalog = Dataset::parse("session_id,item_id\n0,alien\n", &items)?.catalog;
    let [year, genres, director] = [0, 1, 2].map(|n| &catalog.attributes()[n]);
    let has = |film, genre| genres.labels(film).any(|label| label == genre);
    let films: Vec<ItemId> = catalog.ids().collect();

    let (mut rng, mut events) = (Pcg64Mcg::seed_from_u64(1), "session_id,item_id\n".to_owned());
    for session in 0..SESSIONS {
        let mut seen = vec![*films.choose(&mut rng).expect("there are films")];
        for _ in 0..rng.random_range(2..7) {
            let last = seen[seen.len() - 1];
            let habit = HABITS.iter().find(|habit| has(last, habit.0)).filter(|_| rng.random_bool(0.45));
            let appeal = |&film: &ItemId| match habit {
                _ if seen.contains(&film) => 0.0,
                Some(habit) => f64::from(has(film, habit.1)),
                None => {
                    let shared = genres.labels(last).filter(|genre| has(film, genre)).count() as f64;
                    let years = year.number(film).zip(year.number(last)).map_or(0.0, |(a, b)| (a - b).abs());
                    (1.8 * shared + 3.0 * f64::from(director.text(film) == director.text(last))
                        - years / 20.0)
                        .exp()
                }
            };
            seen.push(*films.choose_weighted(&mut rng, appeal)?);
        }
        seen.iter().try_for_each(|&film| writeln!(events, "{session},{}", catalog.item(film).id))?;
    }
    Ok(Dataset::parse(&events, &items)?)
}
