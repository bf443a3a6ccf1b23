//! Trains the hint policy as a one-step bandit, by PPO with a KL penalty (Eq. 5).

use std::collections::{BTreeMap, VecDeque};

use rand::RngExt;
use rand::seq::{IndexedRandom, SliceRandom};

use super::network::{Network, Optimiser};
use crate::Result;
use crate::ranker::logit::softmax;
use crate::seeds::Rng;
use crate::settings::PolicySettings;

const UPDATES_PER_ROUND: usize = 10;
/// Replayed steps for each fresh one, in an update.
const REPLAYS: usize = 3;
/// An old step that the policy now likes far more than when it was drawn must not rule an update.
const MAX_RATIO: f32 = 5.0;
/// The weight decay of a policy that has stopped learning from new rewards, times their number.
const PRIOR_STEPS: f32 = 15.0;

/// Rounds are drawn at most so far ahead, to give a server enough calls at once.
const ROUNDS_AHEAD: usize = 16;
const CURVE_POINTS: usize = 50;
const CURVE_STEPS: usize = 500;

/// A session as the policy sees it.
pub(super) struct State {
    pub vector: Vec<f32>,
    /// The actions on offer: 0 is "no hint", and `n + 1` is hint `n`.
    pub actions: Vec<usize>,
    /// The reward of no hint, to which a hint's gain is added.
    pub plain_reward: f32,
}

impl State {
    /// The policy's probability for each action on offer, from the network's output.
    pub fn chances(&self, output: &[f32]) -> Vec<f32> {
        softmax(&self.actions.iter().map(|&action| output[action]).collect::<Vec<_>>())
    }
}

#[derive(Clone, Copy)]
struct Step {
    state: usize,
    /// A position in the state's actions.
    choice: usize,
    /// Under the ε-greedy policy that drew it.
    chance: f32,
    reward: f32,
}

/// The reward of each (session, hint) that was tried. Each is paid for once.
pub(super) type Rewards = BTreeMap<(usize, usize), f32>;

/// `pay` gives the gain over no hint of the first (session, hint) pairs that it can pay for, and likes
/// to get `width` of them at once. Once it falls short, replay goes on alone.
pub(super) fn train(
    states: &[State],
    widths: Vec<usize>,
    start: Option<Network>,
    settings: &PolicySettings,
    rng: &mut Rng,
    width: usize,
    pay: impl Fn(&[(usize, usize)]) -> Result<Vec<f32>>,
) -> Result<(Network, Rewards, Vec<[f32; 2]>)> {
    let critic_widths = [&widths[..widths.len() - 1], &[1]].concat();
    let actor = start.unwrap_or_else(|| Network::new(widths, rng));
    let mut learner = Learner::new(actor, Network::new(critic_widths, rng), settings);
    let mut order: Vec<usize> = (0..states.len()).filter(|&n| states[n].actions.len() > 1).collect();
    order.shuffle(rng);
    let mut sessions = order.iter().copied().cycle();
    let (mut rewards, mut buffer, mut funded) = (Rewards::default(), Vec::<Step>::new(), true);

    let pair = |step: &Step| Some((step.state, states[step.state].actions[step.choice].checked_sub(1)?));
    let (mut drawn, mut curve) = (VecDeque::<Vec<Step>>::new(), Vec::new());

    for round in 0..settings.rounds {
        if funded && drawn.is_empty() {
            // A step keeps the chance that it was drawn with, so it may come from a policy a few rounds old.
            let (mut unpaid, ahead) = (Vec::new(), width.min(ROUNDS_AHEAD).min(settings.rounds - round));
            while drawn.len() < ahead && unpaid.len() + settings.batch <= width.max(settings.batch) {
                let step = |state| {
                    let (choice, chance) = draw(&learner.actor, &states[state], settings.exploration, rng);
                    Step { state, choice, chance, reward: 0.0 }
                };
                let steps: Vec<Step> = sessions.by_ref().take(settings.batch).map(step).collect();
                for pair in steps.iter().filter_map(pair) {
                    unpaid.extend((!rewards.contains_key(&pair) && !unpaid.contains(&pair)).then_some(pair));
                }
                drawn.push_back(steps);
            }
            let paid = pay(&unpaid)?;
            funded = paid.len() == unpaid.len();
            rewards.extend(unpaid.into_iter().zip(paid));
        }
        let known = buffer.len();
        let rewarded = |step: Step| {
            let gain = pair(&step).map_or(Some(0.0), |pair| rewards.get(&pair).copied())?;
            Some(Step { reward: states[step.state].plain_reward + gain, ..step })
        };
        buffer.extend(drawn.pop_front().into_iter().flatten().map_while(rewarded));
        if buffer.is_empty() {
            break;
        }
        if round % settings.rounds.div_ceil(CURVE_POINTS) == 0 {
            curve.push([round as f32, mean_reward(&learner.actor, states, &buffer)]);
        }
        // With no new rewards to come, replay would learn the noise of the few by heart.
        if !funded {
            let decay = settings.weight_decay.max(PRIOR_STEPS / buffer.len() as f32);
            learner.optimisers.iter_mut().for_each(|optimiser| optimiser.decay = decay);
        }
        // Rewards in units of their own spread, so that one β suits every metric.
        let scale = (buffer.iter().map(|step| step.reward.powi(2)).sum::<f32>() / buffer.len() as f32)
            .sqrt()
            .max(1e-6);
        let old = learner.actor.clone();
        for _ in 0..UPDATES_PER_ROUND {
            let replayed = (0..REPLAYS * settings.batch).filter_map(|_| buffer.choose(rng));
            let steps = buffer[known..]
                .iter()
                .chain(replayed)
                .map(|step| Step { reward: step.reward / scale, ..*step });
            learner.update(&old, states, &steps.collect::<Vec<_>>());
        }
    }
    Ok((learner.actor, rewards, curve))
}

/// What the policy would have earned on the latest steps, by importance weights.
fn mean_reward(actor: &Network, states: &[State], steps: &[Step]) -> f32 {
    let (sum, total) = steps.iter().rev().take(CURVE_STEPS).fold((0.0, 1e-9), |(sum, total), step| {
        let state = &states[step.state];
        let weight = (state.chances(&actor.output(&state.vector))[step.choice] / step.chance).min(MAX_RATIO);
        (sum + weight * step.reward, total + weight)
    });
    sum / total
}

/// An ε-greedy draw, and its true probability.
fn draw(actor: &Network, state: &State, epsilon: f32, rng: &mut Rng) -> (usize, f32) {
    let mix = |chance: f32| (1.0 - epsilon) * chance + epsilon / state.actions.len() as f32;
    let chances: Vec<f32> = state.chances(&actor.output(&state.vector)).into_iter().map(mix).collect();
    let mut left: f32 = rng.random();
    let choice = chances.iter().position(|chance| {
        left -= chance;
        left < 0.0
    });
    choice.map_or((0, chances[0]), |choice| (choice, chances[choice]))
}

struct Learner {
    actor: Network,
    critic: Network,
    optimisers: [Optimiser; 2],
    kl_penalty: f32,
}

impl Learner {
    fn new(actor: Network, critic: Network, settings: &PolicySettings) -> Self {
        let optimisers = [&actor, &critic]
            .map(|network| Optimiser::new(network, settings.learning_rate, settings.weight_decay));
        Self { actor, critic, optimisers, kl_penalty: settings.kl_penalty }
    }

    /// One step down `-(ratio * advantage - β KL(old, new))`, and one down the baseline's squared error.
    fn update(&mut self, old: &Network, states: &[State], steps: &[Step]) {
        let [mut actor_gradient, mut critic_gradient] =
            [&self.actor, &self.critic].map(|network| vec![0.0; network.parameters.len()]);
        let share = (steps.len() as f32).recip();
        for step in steps {
            let state = &states[step.state];
            let (actor, critic) = (self.actor.forward(&state.vector), self.critic.forward(&state.vector));
            let output = &actor[actor.len() - 1];
            let (chances, old_chances) = (state.chances(output), state.chances(&old.output(&state.vector)));
            let advantage = step.reward - critic[critic.len() - 1][0];
            let ratio = (chances[step.choice] / step.chance).min(MAX_RATIO);

            let mut slopes = vec![0.0; output.len()];
            for (n, &action) in state.actions.iter().enumerate() {
                let gain = ratio * advantage * (f32::from(n == step.choice) - chances[n]);
                slopes[action] = share * (self.kl_penalty * (chances[n] - old_chances[n]) - gain);
            }
            self.actor.backward(&actor, slopes, &mut actor_gradient);
            self.critic.backward(&critic, vec![-share * ratio * advantage], &mut critic_gradient);
        }
        self.optimisers[0].step(&mut self.actor, actor_gradient);
        self.optimisers[1].step(&mut self.critic, critic_gradient);
    }
}
