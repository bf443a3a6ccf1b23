//! The command, run as users run it. The real models here are SmolLM2-135M and MiniLM.

mod commands;
mod embedded;
mod failures;
mod files;
mod lab;
mod llama;
mod mock;
mod providers;
mod remote;
mod replicas;
mod serve;
mod service;

use std::process::Command;

const LLM: &str = "HuggingFaceTB/SmolLM2-135M-Instruct";
const KEY: &str = "sk-made-up-for-tests";
const TRAIN: &str = "train events.csv --items items.csv --out model";
const KINDS: [&str; 10] = ["Tent", "Stove", "Lamp", "Boot", "Map", "Rope", "Knife", "Mug", "Hat", "Sock"];
const BRANDS: [&str; 5] = ["Alpine", "Forest", "Summit", "River", "Canyon"];

/// A folder with a shop's log, in which a stove follows every tent.
struct Shop(tempfile::TempDir);

impl Shop {
    fn new() -> Self {
        Self::of(150)
    }

    fn of(sessions: usize) -> Self {
        use rand::{RngExt, SeedableRng};
        let mut items = "item_id,title,category\n".to_owned();
        for n in 0..400 {
            items += &format!(
                "{n:04},{} {} {},{}\n",
                BRANDS[n / 10 % 5],
                KINDS[n % 10],
                100 + n / 50,
                KINDS[n % 10]
            );
        }
        let (mut rng, mut events) = (rand_pcg::Pcg64Mcg::seed_from_u64(0), "session_id,item_id\n".to_owned());
        for session in 0..sessions {
            let mut kind = 1;
            for _ in 0..4 {
                kind = if kind == 0 { 1 } else { [0, 0, 2, 3, 4, 5, 6, 7, 8, 9][rng.random_range(0..10)] };
                events += &format!("{session},{:04}\n", 10 * rng.random_range(0..40) + kind);
            }
        }
        let shop = Self(tempfile::tempdir().unwrap());
        shop.write("items.csv", &items);
        shop.write("events.csv", &events);
        shop
    }

    fn write(&self, name: &str, text: &str) {
        std::fs::write(self.0.path().join(name), text).unwrap();
    }

    fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.0.path().join(name)).unwrap()
    }

    fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_reflectrec"));
        command
            .args(line.split(' '))
            .current_dir(self.0.path())
            .env("REFLECTREC_CACHE_DIR", self.0.path().join("cache"))
            .env_remove("OPENAI_BASE_URL")
            .env("OPENAI_API_KEY", KEY)
            .env("AZURE_OPENAI_API_KEY", KEY);
        command
    }

    /// The standard output of a command that must succeed.
    fn run(&self, line: &str) -> String {
        let output = self.command(line).output().unwrap();
        assert!(output.status.success(), "{line}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    /// The standard error of a command that must fail.
    fn error(&self, line: &str) -> String {
        let output = self.command(line).output().unwrap();
        assert_eq!(output.status.code(), Some(1), "{line}");
        String::from_utf8(output.stderr).unwrap()
    }

    fn json(&self, line: &str) -> serde_json::Value {
        serde_json::from_str(&self.run(line)).unwrap()
    }

    /// With a model that needed no download.
    fn trained() -> Self {
        let shop = Self::new();
        shop.run(&format!("{TRAIN} --llm none --encoder none"));
        shop
    }
}
