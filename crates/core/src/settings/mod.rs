//! The settings beyond the flags. docs/settings.md explains each.

mod limits;

use reflectrec_llm::Llm;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    pub ranker: RankerSettings,
    pub neural: NeuralSettings,
    pub factors: FactorSettings,
    pub ease: EaseSettings,
    pub knowledge: KnowledgeSettings,
    pub judge: JudgeSettings,
    pub reflection: ReflectionSettings,
    pub re2llm: Re2llmSettings,
    pub policy: PolicySettings,
    pub srlf: SrlfSettings,
    pub agentcf: AgentcfSettings,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct RankerSettings {
    pub max_examples: usize,
    pub ridge: f32,
    /// Whether a large log gets SASRec as a signal.
    pub sasrec: bool,
    /// Whether a network may correct the weighted sum.
    pub network: bool,
    /// Whether a history's own items may be recommended. Unset, the log decides.
    pub repeats: Option<bool>,
}

impl Default for RankerSettings {
    fn default() -> Self {
        Self { max_examples: 30_000, ridge: 10.0, sasrec: true, network: true, repeats: None }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct NeuralSettings {
    pub width: usize,
    pub blocks: usize,
    pub heads: usize,
    /// How many of a history's last items it reads.
    pub length: usize,
    pub dropout: f32,
    pub negatives: usize,
    /// Targets in a step.
    pub batch: usize,
    pub learning_rate: f32,
    /// Of an item's embedding, each time that a step uses it.
    pub weight_decay: f32,
    /// At most.
    pub epochs: usize,
}

impl Default for NeuralSettings {
    fn default() -> Self {
        Self {
            width: 64,
            blocks: 1,
            heads: 2,
            length: 30,
            dropout: 0.2,
            negatives: 511,
            batch: 1024,
            learning_rate: 0.003,
            weight_decay: 0.5,
            epochs: 15,
        }
    }
}

/// Of BPR and FPMC.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct FactorSettings {
    pub width: usize,
    pub epochs: usize,
    pub learning_rate: f32,
    pub weight_decay: f32,
}

impl Default for FactorSettings {
    fn default() -> Self {
        Self { width: 64, epochs: 30, learning_rate: 0.05, weight_decay: 0.01 }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct EaseSettings {
    /// How many of the most popular items it covers.
    pub items: usize,
    /// The paper's λ, over the root of an item's mean events times a session's mean length.
    pub ridge: f32,
}

impl Default for EaseSettings {
    fn default() -> Self {
        Self { items: 4000, ridge: 8.0 }
    }
}

/// What `auto` asks the LLM about the catalogue.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct KnowledgeSettings {
    pub facets: bool,
    pub fame: bool,
    pub keywords: usize,
}

impl Default for KnowledgeSettings {
    fn default() -> Self {
        Self { facets: true, fame: true, keywords: 1000 }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum JudgeStyle {
    /// Listwise on a server, and otherwise likelihood. Training settles it, and the model stores the result.
    Auto,
    Likelihood,
    Listwise,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct JudgeSettings {
    pub style: JudgeStyle,
    /// How many of a history's last items a prompt shows.
    pub history: usize,
    /// How many of fast mode's best items deep mode reranks, under `auto`.
    pub top: usize,
    /// How many candidates a paper's method ranks, in training and where a query has none.
    pub candidates: usize,
}

impl Default for JudgeSettings {
    fn default() -> Self {
        Self { style: JudgeStyle::Auto, history: 10, top: 10, candidates: 50 }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ReflectionStyle {
    /// Open on a server, and otherwise guided.
    #[default]
    Auto,
    /// The code lays out the evidence, and the model chooses among causes and words them.
    Guided,
    /// The papers' free text, for capable models.
    Open,
}

impl ReflectionStyle {
    pub(crate) fn is_open(self, llm: &Llm) -> bool {
        self == Self::Open || (self == Self::Auto && llm.is_remote())
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ReflectionSettings {
    pub style: ReflectionStyle,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum HintChoice {
    Policy,
    Random,
    All,
    None,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Re2llmSettings {
    pub hints: usize,
    /// The most sessions that `--method re2llm` learns from.
    pub sessions: usize,
    /// The most calls that it spends on reflection and rewards together.
    pub calls: usize,
    /// How a query gets its hint. All but `policy` are ablations.
    pub choice: HintChoice,
    /// False is a control: the code picks and words each rule alone.
    pub llm_picks: bool,
    /// False is the ablation that keeps every draft which does not leak its target.
    pub filter: bool,
}

impl Default for Re2llmSettings {
    fn default() -> Self {
        Self {
            hints: 20,
            sessions: 500,
            calls: 1700,
            choice: HintChoice::Policy,
            llm_picks: true,
            filter: true,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum PolicyState {
    /// A weighted sum of the items' vectors, which needs no encoder for a query.
    Items,
    /// The paper's: the encoder reads the session's text.
    Text,
}

/// The `m` of the comparative reward, `m(with the hint) - m(without)`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum RewardMetric {
    LogLikelihood,
    Ndcg,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct PolicySettings {
    /// The widths of the hidden layers. With none, the policy is the paper's Eq. 4.
    pub hidden: Vec<usize>,
    pub state: PolicyState,
    pub reward: RewardMetric,
    /// False is the ablation that does not take off `m(without)`.
    pub comparative: bool,
    /// The most sessions that it learns from. Unset, all that reflection had.
    pub sessions: Option<usize>,
    pub rounds: usize,
    pub batch: usize,
    pub learning_rate: f32,
    pub weight_decay: f32,
    /// β of Eq. 5.
    pub kl_penalty: f32,
    /// ε of the ε-greedy exploration.
    pub exploration: f32,
}

impl Default for PolicySettings {
    fn default() -> Self {
        Self {
            hidden: Vec::new(),
            state: PolicyState::Items,
            reward: RewardMetric::LogLikelihood,
            comparative: true,
            sessions: None,
            rounds: 500,
            batch: 16,
            learning_rate: 0.01,
            weight_decay: 0.003,
            kl_penalty: 1.0,
            exploration: 0.05,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SrlfSettings {
    /// The paper's k.
    pub subset_size: usize,
    /// The paper's first ablation: each item is judged alone.
    pub pointwise: bool,
    /// False gives the paper's second ablation.
    pub reflect: bool,
    /// τ, as a mean error for each preference.
    pub threshold: f32,
    /// Takes a user's mean past loss as their τ, once they have one.
    pub adaptive_threshold: bool,
    /// Training sets for each user, taken in time order.
    pub steps: usize,
    pub negatives: usize,
    pub max_words: usize,
    /// Whether a rewrite that does not lower the loss is undone. Unset, it is under `auto` alone.
    pub undo: Option<bool>,
}

impl Default for SrlfSettings {
    fn default() -> Self {
        Self {
            subset_size: 2,
            pointwise: false,
            reflect: true,
            threshold: 0.25,
            adaptive_threshold: false,
            steps: 1,
            negatives: 4,
            max_words: 40,
            undo: None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct AgentcfSettings {
    /// How many of each user's last events are stepped through.
    pub steps: usize,
    pub profile_words: usize,
    pub description_words: usize,
}

impl Default for AgentcfSettings {
    fn default() -> Self {
        Self { steps: 5, profile_words: 180, description_words: 50 }
    }
}

impl Settings {
    /// No SASRec among the signals, and a third of the examples.
    pub fn quick() -> Self {
        let ranker = RankerSettings { sasrec: false, max_examples: 10_000, ..RankerSettings::default() };
        Self { ranker, ..Self::default() }
    }
}
