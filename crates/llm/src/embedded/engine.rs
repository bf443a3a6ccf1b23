//! The embedded language model: scoring and writing over token trees.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use super::decoder::{Config, Decoder, FAMILIES};
use super::files::ModelFiles;
use super::int8::{SAMPLE, exponentiate};
use super::stack::Processor;
use super::text::Text;
use super::tree::{Node, TokenTree};
use crate::lock;
use crate::{Completion, Error, Generation, LanguageModel, Likelihood, Progress, Prompt, Result, Scoring};

/// Bounds the attention memory of a request with very many continuations.
const BRANCH_TOKENS_PER_TREE: usize = 2048;

pub struct Engine {
    id: String,
    files: ModelFiles,
    paths: Vec<PathBuf>,
    config: Config,
    processor: Processor,
    text: Text,
    end_tokens: Vec<u32>,
    /// Loaded at the first call, so a run that the cache answers whole never quantises the weights.
    state: Mutex<Option<State>>,
}

struct State {
    decoder: Decoder,
    /// The nodes whose keys and values the decoder holds, kept for the next call's prefix.
    held: Vec<Node>,
}

/// A tree, and what to read from it: for a node, each next token and the continuation that it is part of.
#[derive(Default)]
struct Plan {
    tree: TokenTree,
    reads: BTreeMap<usize, Vec<(u32, usize)>>,
}

impl Engine {
    /// Opens a folder, or a Hugging Face name, which is downloaded on first use.
    pub fn open(name: &str, progress: Arc<dyn Progress>) -> Result<Self> {
        Self::open_on(name, Processor::best(progress.as_ref()), progress)
    }

    pub fn open_on(name: &str, processor: Processor, progress: Arc<dyn Progress>) -> Result<Self> {
        let files = ModelFiles::new(name, progress);
        let config: Config = files.config(&FAMILIES)?;
        let text = Text::load(&files)?;
        if text.vocabulary() > config.vocab_size {
            return Err(files.fault("its tokenizer has more tokens than its weights"));
        }
        let paths = files.weights()?;
        let listed =
            config.eos_token_id.as_array().map_or(std::slice::from_ref(&config.eos_token_id), Vec::as_slice);
        let end_tokens =
            listed.iter().filter_map(|id| u32::try_from(id.as_u64()?).ok()).chain(text.end_token()).collect();
        let id = format!("{} {}", files.fingerprint(&paths, &processor)?, text.template());
        Ok(Self { id, files, paths, config, processor, text, end_tokens, state: Mutex::new(None) })
    }

    fn with_state<T>(&self, work: impl FnOnce(&mut State) -> Result<T>) -> Result<T> {
        let mut slot = lock(&self.state);
        let state = match &mut *slot {
            Some(state) => state,
            empty => {
                let sample = self.text.prompt(&Prompt::Plain(SAMPLE.to_owned()))?;
                let decoder =
                    Decoder::load(&self.files, &self.paths, &self.config, &self.processor, &sample)?;
                empty.insert(State { decoder, held: Vec::new() })
            }
        };
        work(state)
    }

    fn check_length(&self, tokens: usize) -> Result<()> {
        let limit = self.config.max_position_embeddings;
        if tokens > limit { Err(Error::PromptTooLong { tokens, limit }) } else { Ok(()) }
    }

    /// The trees of a request, and how many tokens its prefix has.
    fn plan(&self, request: &Scoring) -> Result<(Vec<Plan>, usize)> {
        let prefix = self.text.prompt(&request.prefix)?;
        let mut plans: Vec<Plan> = Vec::new();
        // Many branches share a context or a text.
        let mut pieces = BTreeMap::new();
        for text in request.continuations.iter().flat_map(|branch| [&branch.context, &branch.text]) {
            if !pieces.contains_key(text) {
                pieces.insert(text, self.text.piece(text)?);
            }
        }
        for (n, branch) in request.continuations.iter().enumerate() {
            if plans.last().is_none_or(|plan| plan.tree.len() > prefix.len() + BRANCH_TOKENS_PER_TREE) {
                let mut plan = Plan::default();
                plan.tree.extend(None, &prefix);
                plans.push(plan);
            }
            let plan = plans.last_mut().expect("one was just added");
            let (context, text) = (&pieces[&branch.context], &pieces[&branch.text]);
            let text = &text[..text.len().min(request.max_tokens)];
            self.check_length(prefix.len() + context.len() + text.len())?;
            let mut node =
                context.iter().fold(prefix.len() - 1, |node, &token| plan.tree.child(Some(node), token));
            for (at, &token) in text.iter().enumerate() {
                plan.reads.entry(node).or_default().push((token, n));
                // The last token is predicted and never read.
                if at + 1 < text.len() {
                    node = plan.tree.child(Some(node), token);
                }
            }
        }
        Ok((plans, prefix.len()))
    }

    /// All prompts in one tree, and the node at which each ends.
    fn prompts(&self, requests: &[Generation]) -> Result<(TokenTree, Vec<Option<usize>>)> {
        let (mut tree, mut ends) = (TokenTree::default(), Vec::new());
        for request in requests {
            let tokens = self.text.prompt(&request.prompt)?;
            self.check_length(tokens.len() + request.max_tokens)?;
            ends.push(tree.extend(None, &tokens).filter(|_| request.max_tokens > 0));
        }
        Ok((tree, ends))
    }
}

impl State {
    /// As `Decoder::run`, from the first node that is wanted or not held.
    fn run<T: Send + Sync>(
        &mut self,
        tree: &TokenTree,
        wanted: &[usize],
        read: impl Fn(usize, &mut [f32]) -> T + Sync,
    ) -> Result<Vec<T>> {
        let shared = self.held.iter().zip(&tree.nodes).take_while(|(held, node)| held == node).count();
        let first = wanted.first().map_or(shared, |&node| shared.min(node));
        self.held.truncate(first);
        let results = self.decoder.run(tree, first, wanted, read)?;
        self.held.extend(&tree.nodes[first..]);
        Ok(results)
    }
}

impl LanguageModel for Engine {
    fn id(&self) -> &str {
        &self.id
    }

    fn score(&self, request: &Scoring) -> Result<Vec<Likelihood>> {
        let mut totals = vec![Likelihood { logprob: 0.0, tokens: 0 }; request.continuations.len()];
        for plan in self.plan(request)?.0 {
            let (nodes, reads): (Vec<_>, Vec<_>) = plan.reads.into_iter().unzip();
            let read = |n: usize, logits: &mut [f32]| {
                let mut rated =
                    Vec::from_iter(reads[n].iter().map(|&(token, branch)| (branch, logits[token as usize])));
                let (top, sum) = exponentiate(logits);
                rated.iter_mut().for_each(|(_, logit)| *logit = *logit - top - sum.ln());
                rated
            };
            for (branch, logprob) in
                self.with_state(|state| state.run(&plan.tree, &nodes, read))?.into_iter().flatten()
            {
                totals[branch].logprob += logprob;
                totals[branch].tokens += 1;
            }
        }
        if totals.iter().any(|total| !total.logprob.is_finite()) {
            return Err(self.files.fault("its weights give probabilities that are not numbers"));
        }
        Ok(totals)
    }

    fn generate(&self, requests: &[Generation]) -> Result<Vec<Completion>> {
        let (mut tree, mut ends) = self.prompts(requests)?;
        let mut written = vec![Vec::new(); requests.len()];
        let mut replies = vec![Completion { text: String::new(), tokens: 0 }; requests.len()];
        self.with_state(|state| {
            while ends.iter().any(Option::is_some) {
                let mut wanted: Vec<usize> = ends.iter().flatten().copied().collect();
                wanted.sort_unstable();
                wanted.dedup();
                let likeliest = state.run(&tree, &wanted, |_, logits| argmax(logits))?;
                for (n, request) in requests.iter().enumerate() {
                    let Some(end) = ends[n].take() else { continue };
                    let token = likeliest[wanted.partition_point(|&node| node < end)];
                    let reply = &mut replies[n];
                    reply.tokens += 1;
                    if self.end_tokens.contains(&token) {
                        continue;
                    }
                    written[n].push(token);
                    reply.text = self.text.decode(&written[n])?;
                    match request.stop.as_ref().and_then(|stop| reply.text.find(stop)) {
                        Some(at) => reply.text.truncate(at),
                        None if written[n].len() < request.max_tokens => {
                            ends[n] = Some(tree.child(Some(end), token))
                        }
                        None => {}
                    }
                }
            }
            Ok(())
        })?;
        Ok(replies)
    }

    fn scoring_cost(&self, request: &Scoring) -> Result<u64> {
        let (plans, prefix) = self.plan(request)?;
        Ok((prefix + plans.iter().map(|plan| plan.tree.len() - prefix).sum::<usize>()) as u64)
    }

    fn prompt_cost(&self, requests: &[Generation]) -> Result<u64> {
        Ok(self.prompts(requests)?.0.len() as u64)
    }
}

fn argmax(logits: &[f32]) -> u32 {
    (0..)
        .zip(logits)
        .fold((0, f32::MIN), |best, (token, &logit)| if logit > best.1 { (token, logit) } else { best })
        .0
}
