//! Hard caps on tokens and dollars.
//!
//! What a run may *plan* on is counted from its answers alone, cached or not, so that neither a warm
//! cache nor a flaky server changes what is learned. Calls that were paid for and *lost* count only
//! against the cap itself, part of which is kept free for them.

use std::cell::Cell;
use std::ops::Add;
use std::sync::{Arc, Mutex};

use serde::{Deserialize, Serialize};

use crate::threads::{fan_out, lock};
use crate::{Error, Result};

const KEPT_FOR_LOSSES: f64 = 0.15;
/// A typical call's mix, which prices a token until there is a bill to go by.
const TYPICAL: Tokens = Tokens { read: 850, written: 150 };
const FLAGS: [&str; 2] = ["--max-llm-tokens", "--max-usd"];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tokens {
    pub read: u64,
    pub written: u64,
}

impl Tokens {
    pub fn read(read: u64) -> Self {
        Self { read, written: 0 }
    }

    pub fn total(self) -> u64 {
        self.read.saturating_add(self.written)
    }

    pub(crate) fn times(self, count: u64) -> Self {
        Self { read: self.read.saturating_mul(count), written: self.written.saturating_mul(count) }
    }
}

impl Add for Tokens {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            read: self.read.saturating_add(other.read),
            written: self.written.saturating_add(other.written),
        }
    }
}

/// In dollars for a million tokens.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Price {
    pub input: f64,
    #[serde(default)]
    pub output: f64,
}

impl Price {
    pub fn dollars(self, tokens: Tokens) -> f64 {
        (self.input * tokens.read as f64 + self.output * tokens.written as f64) / 1e6
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Usage {
    pub calls: u64,
    /// Read and written. Cached calls count too.
    pub tokens: u64,
    /// Billionths of a dollar, at the prices in the settings.
    #[serde(default)]
    pub nanodollars: u64,
}

impl Add for Usage {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            calls: self.calls + other.calls,
            tokens: self.tokens.saturating_add(other.tokens),
            nanodollars: self.nanodollars.saturating_add(other.nanodollars),
        }
    }
}

/// Amounts are wide enough that no count from a server can overflow them.
struct Cap {
    limit: i128,
    plan: i128,
    used: i128,
    lost: i128,
}

impl Cap {
    fn new(limit: u64, kept: f64) -> Mutex<Self> {
        let limit = i128::from(limit);
        Mutex::new(Self { limit, plan: limit - (limit as f64 * kept) as i128, used: 0, lost: 0 })
    }
}

/// The dollars that all of a run's servers draw on.
pub struct Wallet(Mutex<Cap>);

impl Wallet {
    pub fn new(max_usd: Option<f64>) -> Arc<Self> {
        Arc::new(Self(Cap::new(max_usd.map_or(u64::MAX, |usd| (usd * 1e9) as u64), KEPT_FOR_LOSSES)))
    }
}

/// Tokens, and billionths of a dollar.
type Cost = [i128; 2];

/// One of several tasks that run at once.
#[derive(Clone, Copy)]
struct Lane {
    /// Its even part of what was left. So whether a call is refused never depends on another task's pace.
    allowance: Cost,
    tasks: usize,
}

thread_local! {
    static LANE: Cell<Option<Lane>> = const { Cell::new(None) };
}

/// How many tasks run at once, this thread's included.
pub(crate) fn tasks() -> usize {
    LANE.get().map_or(1, |lane| lane.tasks)
}

pub(crate) struct Meter {
    tokens: Mutex<Cap>,
    wallet: Arc<Wallet>,
    price: Price,
    /// This model's own calls, and its own part of the wallet's spending.
    own: Mutex<(u64, i128)>,
}

impl Meter {
    pub fn local(max_tokens: Option<u64>) -> Self {
        let tokens = Cap::new(max_tokens.unwrap_or(u64::MAX), 0.0);
        Self { tokens, wallet: Wallet::new(None), price: Price::default(), own: Mutex::default() }
    }

    pub fn remote(max_tokens: Option<u64>, wallet: Arc<Wallet>, price: Price) -> Self {
        let tokens = Cap::new(max_tokens.unwrap_or(u64::MAX), KEPT_FOR_LOSSES);
        Self { tokens, wallet, price, own: Mutex::default() }
    }

    pub fn usage(&self) -> Usage {
        let tokens = u64::try_from(lock(&self.tokens).used).unwrap_or(u64::MAX);
        let (calls, billed) = *lock(&self.own);
        Usage { calls, tokens, nanodollars: u64::try_from(billed).unwrap_or(u64::MAX) }
    }

    /// As far as the dollars reach too.
    pub fn tokens_left(&self) -> u64 {
        let ([tokens, dollars], billed) = (self.left(), lock(&self.own).1);
        let [count, price] =
            if billed > 0 { [self.usage().tokens.into(), billed] } else { self.cost(TYPICAL) };
        let affordable = dollars.saturating_mul(count).checked_div(price).unwrap_or(tokens);
        tokens.min(affordable) as u64
    }

    /// Sets aside the most that some calls can cost.
    pub fn reserve(&self, calls: u64, most: Tokens) -> Result<()> {
        let (cost, lane) = (self.cost(most), LANE.get());
        self.change(cost, [0; 2], |n, cap| {
            cost[n] <= (cap.plan.min(cap.limit - cap.lost) - cap.used).max(0)
                && lane.is_none_or(|lane| cost[n] <= lane.allowance[n].max(0))
        })?;
        lock(&self.own).0 += calls;
        Ok(())
    }

    pub fn settle(&self, reserved: Tokens, used: Tokens) {
        self.change(self.difference(used, reserved), [0; 2], |_, _| true).ok();
    }

    /// Counts a lost call, unless the cap leaves no room to send it again.
    pub fn lose(&self, most: Tokens) -> Result<()> {
        let cost = self.cost(most);
        self.change([0; 2], cost, |n, cap| cost[n] <= (cap.limit - cap.lost - cap.used).max(0))
    }

    pub fn settle_losses(&self, counted: Tokens, lost: Tokens) {
        self.change([0; 2], self.difference(lost, counted), |_, _| true).ok();
    }

    /// Runs a task for each input, all at once.
    pub fn in_lanes<I: Send, T: Send>(&self, inputs: Vec<I>, task: impl Fn(I) -> T + Sync) -> Vec<T> {
        let tasks = inputs.len();
        let lane = Lane { allowance: self.left().map(|left| left / tasks.max(1) as i128), tasks };
        fan_out(tasks, inputs, |input| {
            LANE.set((tasks > 1).then_some(lane));
            task(input)
        })
    }

    fn left(&self) -> Cost {
        [&self.tokens, &self.wallet.0].map(lock).map(|cap| (cap.plan - cap.used).max(0))
    }

    /// Each token's price is rounded first, so that costs add up exactly however they are grouped.
    fn cost(&self, Tokens { read, written }: Tokens) -> Cost {
        let ([read, written], nanos) =
            ([read, written].map(i128::from), |price: f64| (price * 1e3).ceil() as i128);
        [read + written, read * nanos(self.price.input) + written * nanos(self.price.output)]
    }

    fn difference(&self, now: Tokens, before: Tokens) -> Cost {
        [0, 1].map(|n| self.cost(now)[n] - self.cost(before)[n])
    }

    fn change(&self, used: Cost, lost: Cost, allows: impl Fn(usize, &Cap) -> bool) -> Result<()> {
        let mut caps = [&self.tokens, &self.wallet.0].map(lock);
        if let Some(n) = (0..2).find(|&n| !allows(n, &caps[n])) {
            return Err(Error::Budget { flag: FLAGS[n] });
        }
        for (n, cap) in caps.iter_mut().enumerate() {
            (cap.used, cap.lost) = (cap.used + used[n], cap.lost + lost[n]);
        }
        lock(&self.own).1 += used[1];
        LANE.set(
            LANE.get().map(|lane| Lane { allowance: [0, 1].map(|n| lane.allowance[n] - used[n]), ..lane }),
        );
        Ok(())
    }
}
