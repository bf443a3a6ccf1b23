//! The settings file: a model's settings, and beside them `[server]`, which no model stores.

use std::path::Path;

use anyhow::{Context, Error, Result};
use reflectrec_core::Settings;
use reflectrec_llm::remote::ServerSettings;
use toml::{Table, Value};

#[derive(Clone, Default)]
pub struct Config {
    pub settings: Settings,
    pub server: ServerSettings,
}

impl Config {
    pub fn read(path: Option<&Path>) -> Result<Self> {
        Self::default().with_file(path)
    }

    pub fn with_file(self, path: Option<&Path>) -> Result<Self> {
        let Some(path) = path else { return Ok(self) };
        let read = || self.with(&std::fs::read_to_string(path)?.parse()?);
        read().with_context(|| format!("cannot use the settings in {}", path.display()))
    }

    /// With the keys of `changes` in place of its own.
    pub fn with(&self, changes: &Table) -> Result<Self> {
        let mut table = Table::try_from(&self.settings)?;
        table.insert("server".to_owned(), Value::try_from(&self.server)?);
        overlay(&mut table, changes);
        let server: ServerSettings = table.remove("server").context("it was just put in")?.try_into()?;
        let settings: Settings = table.try_into()?;
        settings.check()?;
        server.check().map_err(Error::msg)?;
        Ok(Self { settings, server })
    }
}

fn overlay(table: &mut Table, changes: &Table) {
    for (key, change) in changes {
        match (table.get_mut(key), change) {
            (Some(Value::Table(inner)), Value::Table(changes)) => overlay(inner, changes),
            _ => drop(table.insert(key.clone(), change.clone())),
        }
    }
}
