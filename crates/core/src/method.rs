use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::nn::Architecture;

/// Declares the methods, each with its name.
macro_rules! methods {
    ($($(#[$about:meta])* $method:ident $name:literal,)*) => {
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
        pub enum Method {
            $($(#[$about])* #[serde(rename = $name)] $method,)*
        }

        impl Method {
            pub const ALL: [Self; [$($name),*].len()] = [$(Self::$method),*];

            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$method => $name,)*
                }
            }
        }
    };
}

methods! {
    /// The whole pipeline, each stage weighted as far as held-out sessions support it.
    #[default]
    Auto "auto",
    /// Under either paper's method, that method alone decides the order.
    Re2llm "re2llm",
    Srlf "srlf",
    Random "random",
    Popular "popular",
    LeastPopular "least-popular",
    Sknn "sknn",
    Ease "ease",
    Bm25 "bm25",
    Bpr "bpr",
    Fpmc "fpmc",
    Gru4rec "gru4rec",
    Narm "narm",
    NarmAttr "narm-attr",
    Srgnn "srgnn",
    Gcegnn "gcegnn",
    GcegnnAttr "gcegnn-attr",
    AttenMixer "atten-mixer",
    AttenMixerAttr "atten-mixer-attr",
    Sasrec "sasrec",
    Llmrank "llmrank",
    LlmrankRecency "llmrank-recency",
    LlmrankInContext "llmrank-in-context",
    LlmrankBootstrap "llmrank-bootstrap",
    Nir "nir",
    Agentcf "agentcf",
}

impl Method {
    pub fn uses_no_llm(self) -> bool {
        self != Self::Auto && !self.is_only_an_llm()
    }

    /// The baselines that have an LLM write the ranking.
    pub fn is_prompted(self) -> bool {
        use Method::*;
        matches!(self, Llmrank | LlmrankRecency | LlmrankInContext | LlmrankBootstrap | Nir | Agentcf)
    }

    pub fn uses_an_encoder(self) -> bool {
        !self.uses_no_llm() || matches!(self, Self::NarmAttr | Self::GcegnnAttr | Self::AttenMixerAttr)
    }

    /// The network that it is, or that `auto` has as a signal.
    pub(crate) fn architecture(self) -> Option<Architecture> {
        Some(match self {
            Self::Auto | Self::Sasrec => Architecture::Sasrec,
            Self::Gru4rec => Architecture::Gru4rec,
            Self::Narm | Self::NarmAttr => Architecture::Narm,
            Self::Srgnn => Architecture::Srgnn,
            Self::Gcegnn | Self::GcegnnAttr => Architecture::Gcegnn,
            Self::AttenMixer | Self::AttenMixerAttr => Architecture::AttenMixer,
            _ => return None,
        })
    }

    /// Such a method has no fast mode.
    pub fn is_only_an_llm(self) -> bool {
        matches!(self, Self::Re2llm | Self::Srlf) || self.is_prompted()
    }

    /// The default of `--max-llm-tokens`. It keeps training to minutes on 2 cores, and on a server pays
    /// for a run of the paper's size.
    pub fn default_budget(self, remote: bool) -> u64 {
        match (self, remote) {
            (Self::Re2llm, false) => 300_000,
            (Self::Srlf | Self::Agentcf, false) => 160_000,
            (_, false) => 200_000,
            (Self::Re2llm | Self::Srlf | Self::Agentcf, true) => 5_000_000,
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
