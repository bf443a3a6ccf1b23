use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Method {
    /// The whole pipeline, each stage weighted as far as held-out sessions support it.
    #[default]
    Auto,
    /// Under either paper's method, that method alone decides the order.
    Re2llm,
    Srlf,
    Random,
    Popular,
    LeastPopular,
    Sknn,
    Ease,
    Sasrec,
}

impl Method {
    pub const ALL: [Self; 9] = [
        Self::Auto,
        Self::Re2llm,
        Self::Srlf,
        Self::Random,
        Self::Popular,
        Self::LeastPopular,
        Self::Sknn,
        Self::Ease,
        Self::Sasrec,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Auto => "auto",
            Self::Re2llm => "re2llm",
            Self::Srlf => "srlf",
            Self::Random => "random",
            Self::Popular => "popular",
            Self::LeastPopular => "least-popular",
            Self::Sknn => "sknn",
            Self::Ease => "ease",
            Self::Sasrec => "sasrec",
        }
    }

    /// A baseline needs neither an LLM nor an encoder.
    pub fn is_baseline(self) -> bool {
        !matches!(self, Self::Auto | Self::Re2llm | Self::Srlf)
    }

    /// Such a method has no fast mode.
    pub fn is_only_an_llm(self) -> bool {
        matches!(self, Self::Re2llm | Self::Srlf)
    }

    /// The default of `--max-llm-tokens`. It keeps training to minutes on 2 cores, and on a server pays
    /// for a run of the paper's size.
    pub fn default_budget(self, remote: bool) -> u64 {
        match (self, remote) {
            (Self::Re2llm, false) => 300_000,
            (Self::Srlf, false) => 160_000,
            (_, false) => 200_000,
            (Self::Re2llm | Self::Srlf, true) => 5_000_000,
            (_, true) => 2_000_000,
        }
    }
}

impl fmt::Display for Method {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl FromStr for Method {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let known = Self::ALL.into_iter().find(|method| method.name() == name);
        known.ok_or_else(|| format!("the methods are {}", Self::ALL.map(Self::name).join(", ")))
    }
}
