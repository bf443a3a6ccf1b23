//! How many calls are in flight, and when a failed one goes again.

use std::sync::{Condvar, Mutex, PoisonError};
use std::time::{Duration, Instant};

use super::fault::{Fault, Kind};
use crate::threads::lock;

const FIRST_PAUSE: Duration = Duration::from_millis(200);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// A server that has never answered is more likely misnamed than down for a moment.
const RETRIES_IF_UNPROVEN: u32 = 5;
/// After a server fails for good, calls fail at once for so long, in place of each waiting its turn to fail.
const REST: Duration = Duration::from_secs(30);

pub(super) struct Gate {
    most: f64,
    timeout: Duration,
    retries: u32,
    state: Mutex<State>,
    vacancy: Condvar,
}

struct State {
    /// It starts at 1, so that one call finds out the dialect. It doubles with each round of successes
    /// until the server first pushes back, and from then on grows by one.
    limit: f64,
    in_flight: usize,
    successes: u64,
    cuts: u64,
    down: Option<(Instant, String)>,
}

impl Gate {
    pub fn new(most: usize, timeout: Duration, retries: u32) -> Self {
        let state = Mutex::new(State { limit: 1.0, in_flight: 0, successes: 0, cuts: 0, down: None });
        Self { most: most as f64, timeout, retries, state, vacancy: Condvar::new() }
    }

    pub fn call<T>(&self, mut attempt: impl FnMut() -> Result<T, Fault>) -> Result<T, Fault> {
        let (mut tries, mut seen) = (0, lock(&self.state).successes);
        loop {
            let mut fault = match self.once(&mut attempt) {
                Ok(answer) => return Ok(answer),
                Err(fault) => fault,
            };
            let successes = lock(&self.state).successes;
            let others_succeed = std::mem::replace(&mut seen, successes) < successes;
            match fault.kind {
                Kind::Mended => continue,
                // To lose a race for a rate limit is no sign of a fault.
                Kind::Busy if others_succeed && !fault.billed => tries = tries.min(1),
                Kind::Busy | Kind::Flaky => {}
                Kind::TooLong | Kind::Refused | Kind::Closed | Kind::Ours(_) => return Err(fault),
            }
            if let Some(wait) = fault.wait.filter(|&wait| wait > self.timeout.max(LONGEST_PAUSE)) {
                fault.cause += &format!(" (it asks for a wait of {} s)", wait.as_secs());
                return Err(self.close(fault));
            }
            let unproven = successes == 0 && !matches!(fault.kind, Kind::Busy);
            if tries >= if unproven { self.retries.min(RETRIES_IF_UNPROVEN) } else { self.retries } {
                fault.cause += &format!(" (tried {} times)", tries + 1);
                return Err(if others_succeed { fault } else { self.close(fault) });
            }
            let backoff = FIRST_PAUSE.saturating_mul(1 << tries.min(16)).min(LONGEST_PAUSE) / 2;
            // A server that keeps asking for a moment gets longer ones too.
            let pause = fault.wait.map_or(backoff, |wait| wait.max(backoff / 16));
            std::thread::sleep(pause + backoff.min(pause).mul_f64(fastrand::f64()));
            tries += 1;
        }
    }

    fn once<T>(&self, attempt: &mut impl FnMut() -> Result<T, Fault>) -> Result<T, Fault> {
        let full = |state: &mut State| state.in_flight >= state.limit as usize;
        let mut state =
            self.vacancy.wait_while(lock(&self.state), full).unwrap_or_else(PoisonError::into_inner);
        if let Some((_, cause)) = state.down.as_ref().filter(|down| down.0.elapsed() < REST) {
            return Err(Fault::new(Kind::Refused, cause, false));
        }
        state.in_flight += 1;
        let (cuts, start) = (state.cuts, Instant::now());
        drop(state);

        let outcome = attempt();
        let mut state = lock(&self.state);
        state.in_flight -= 1;
        state.successes += u64::from(outcome.is_ok());
        match &outcome {
            // A server that queues calls shows it only in their time, and more would run into the time-out.
            Ok(_) if start.elapsed() > self.timeout / 4 => state.limit = (state.limit - 1.0).max(1.0),
            Ok(_) => {
                state.limit =
                    self.most.min(state.limit + if state.cuts == 0 { 1.0 } else { state.limit.recip() })
            }
            // Calls that set out before the last cut say nothing of the new limit.
            Err(Fault { kind: Kind::Busy, .. }) if cuts == state.cuts && state.limit >= 2.0 => {
                (state.limit, state.cuts) = (state.limit * 0.7, cuts + 1);
            }
            Err(Fault { kind: Kind::Closed, cause, .. }) => {
                state.down = Some((Instant::now(), cause.clone()))
            }
            Err(_) => {}
        }
        self.vacancy.notify_all();
        outcome
    }

    fn close(&self, fault: Fault) -> Fault {
        lock(&self.state).down = Some((Instant::now(), fault.cause.clone()));
        fault
    }
}
