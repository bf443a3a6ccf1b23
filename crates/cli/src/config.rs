//! The settings file: a model's settings, and beside them `[server]`, which no model stores.

use std::path::Path;

use anyhow::{Context, Error, Result};
use reflectrec_core::Settings;
use reflectrec_llm::remote::ServerSettings;

#[derive(Default)]
pub struct Config {
    pub settings: Settings,
    pub server: ServerSettings,
}

impl Config {
    pub fn read(path: Option<&Path>) -> Result<Self> {
        let Some(path) = path else { return Ok(Self::default()) };
        let read = || -> Result<Self> {
            let mut table: toml::Table = std::fs::read_to_string(path)?.parse()?;
            let server: ServerSettings =
                table.remove("server").map(toml::Value::try_into).transpose()?.unwrap_or_default();
            let settings: Settings = table.try_into()?;
            settings.check()?;
            server.check().map_err(Error::msg)?;
            Ok(Self { settings, server })
        };
        read().with_context(|| format!("cannot use the settings in {}", path.display()))
    }
}
