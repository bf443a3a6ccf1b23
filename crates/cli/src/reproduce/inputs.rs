//! The data of one column of a paper's tables: a prepared case as it is, or raw files as the paper treats them.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_pcg::Pcg64Mcg;
use reflectrec_core::evaluation::{Split, Test};
use reflectrec_data::{Dataset, DatasetBuilder, ReadOptions, Session, Sessions};
use rustc_hash::FxHashMap;

use super::plan::{Column, Plan};
use crate::args::Paper;
use crate::lab::read_tests;

/// The fewest events of a session or an item that is kept.
const CORE: usize = 3;
const SAMPLED_USERS: usize = 100;

pub struct Input<'a> {
    pub name: String,
    /// `None` for a substitute, which has no published figures.
    pub column: Option<&'a Column>,
    /// The events, then any items files.
    pub paths: Vec<PathBuf>,
}

impl<'a> Input<'a> {
    /// From `[NAME=]EVENTS[,ITEMS]`. A name that ends with one of the paper's is that data set.
    pub fn parse(text: &str, plan: &'a Plan) -> Result<Self> {
        let (name, files) = text.split_once('=').filter(|_| !Path::new(text).exists()).unwrap_or(("", text));
        let paths = if Path::new(files).exists() {
            vec![files.into()]
        } else {
            Vec::from_iter(files.split(',').map(PathBuf::from))
        };
        for path in &paths {
            ensure!(path.exists(), "there is no file or folder {}", path.display());
        }
        let stem = paths[0].file_prefix().unwrap_or_default().to_string_lossy();
        let name = if name.is_empty() { &stem } else { name }.to_owned();
        Ok(Self {
            column: plan.columns.iter().find(|column| name.to_lowercase().ends_with(&column.name)),
            name,
            paths,
        })
    }

    pub fn read(&self, paper: Paper, seed: u64) -> Result<(Dataset, Split)> {
        let (events, items) = self.paths.split_at(1);
        let member = |stem: &str| {
            let mut paths = events[0].read_dir().ok()?.flatten().map(|entry| entry.path());
            paths.find(|path| path.file_prefix().is_some_and(|prefix| prefix == stem))
        };
        if let Some(tests) = member("test") {
            let events = member("events")
                .with_context(|| format!("{} has test queries and no events file", events[0].display()))?;
            let dataset = Dataset::read(&[events], &Vec::from_iter(member("items").iter().chain(items)))?;
            return Ok((dataset, Split::Given(users_in_turn(read_tests(&tests)?))));
        }

        let read = |sessions| {
            DatasetBuilder::default()
                .with(ReadOptions { sessions, ..ReadOptions::default() })
                .read(events, items)
        };
        let mut dataset = read(None)?;
        let split = match paper {
            Paper::Re2llm => {
                if dataset.sessions.iter().all(|session| session.id.is_none() && !session.times.is_empty()) {
                    dataset = read(Some(Sessions::Day))?;
                }
                keep_core(&mut dataset);
                Split::Ratio
            }
            Paper::Srlf => {
                let users = self.column.and_then(|column| column.users).unwrap_or(SAMPLED_USERS);
                sample_users(&mut dataset, users, self.column.is_some_and(|column| column.dense), seed);
                Split::LeaveLastOut
            }
        };
        ensure!(
            !dataset.sessions.is_empty(),
            "{} has no session of {} events left after the paper's filter",
            self.name,
            CORE + usize::from(matches!(paper, Paper::Srlf))
        );
        // Negatives that nobody took would be too easy to tell from a target.
        dataset.trim_catalog();
        Ok((dataset, split))
    }
}

/// Every user has one query before any has two, so that the first few are of many users.
fn users_in_turn(mut tests: Vec<Test>) -> Vec<Test> {
    let mut counts = FxHashMap::<String, usize>::default();
    let turns = tests.iter().map(|test| {
        test.query
            .user
            .clone()
            .map_or(1, |user| *counts.entry(user).and_modify(|count| *count += 1).or_insert(1))
    });
    let mut numbered = Vec::from_iter(Vec::from_iter(turns).into_iter().zip(tests.drain(..)));
    numbered.sort_by_key(|pair| pair.0);
    numbered.into_iter().map(|pair| pair.1).collect()
}

fn keep_core(dataset: &mut Dataset) {
    let mut before = usize::MAX;
    while dataset.events() < std::mem::replace(&mut before, dataset.events()) {
        let counts = dataset.counts();
        dataset.sessions.iter_mut().for_each(|session| session.retain(|item| counts[item.index()] >= CORE));
        dataset.sessions.retain(|session| session.items.len() >= CORE);
    }
}

/// At random. For a dense sample, each next user is the one with the largest share of items that it already has.
fn sample_users(dataset: &mut Dataset, count: usize, dense: bool, seed: u64) {
    let mut rest = Vec::from_iter(std::mem::take(&mut dataset.sessions).into_iter().enumerate());
    rest.retain(|(_, session)| session.items.len() > CORE);
    rest.shuffle(&mut Pcg64Mcg::seed_from_u64(seed));
    let (mut kept, mut held) = (Vec::new(), vec![false; dataset.catalog.len()]);
    while kept.len() < count && !rest.is_empty() {
        let overlap = |Session { items, .. }: &Session| {
            1000 * items.iter().filter(|item| held[item.index()]).count() / items.len()
        };
        let next =
            (0..if dense { rest.len() } else { 1 }).max_by_key(|&n| overlap(&rest[n].1)).unwrap_or_default();
        rest[next].1.items.iter().for_each(|item| held[item.index()] = true);
        kept.push(rest.swap_remove(next));
    }
    kept.sort_by_key(|pair| pair.0);
    dataset.sessions = kept.into_iter().map(|pair| pair.1).collect();
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_dense_sample_shares_more_items_than_a_sparse_one() {
        // Ten circles of ten users, each with six items of its own.
        let rows: String = (0..400).map(|n| format!("u{},{}-{}\n", n / 4, n / 40, n % 6)).collect();
        let items = |dense| {
            let mut dataset = Dataset::parse(&format!("user,item\n{rows}"), "item\n").unwrap();
            sample_users(&mut dataset, 10, dense, 0);
            dataset.trim_catalog();
            (dataset.sessions.len(), dataset.catalog.len())
        };
        assert_eq!(items(true), (10, 6));
        assert!(items(false).1 > 20);
    }

    #[test]
    fn the_core_is_taken_until_nothing_changes() {
        let sessions = ["abc", "abc", "abc", "abd", "adx", "adx"];
        let rows: String = (0..)
            .zip(sessions)
            .flat_map(|(n, items)| items.chars().map(move |item| format!("{n},{item}\n")))
            .collect();
        let mut dataset = Dataset::parse(&format!("session,item\n{rows}"), "item\n").unwrap();
        keep_core(&mut dataset);
        assert_eq!((dataset.sessions.len(), dataset.events()), (3, 9));
    }
}
