//! Threads that wait on a server. Rayon's are for computing, and there are only as many as cores.

use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::subject::{About, subjects};

/// Takes a poisoned lock too, as the panic that poisoned it has been reported.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The results in the order of the inputs. With one thread or one input, all runs on the caller's.
pub(crate) fn fan_out<I: Send, T: Send>(
    threads: usize,
    inputs: Vec<I>,
    work: impl Fn(I) -> T + Sync,
) -> Vec<T> {
    let threads = threads.min(inputs.len());
    if threads <= 1 {
        return inputs.into_iter().map(work).collect();
    }
    let mut results: Vec<Option<T>> = inputs.iter().map(|_| None).collect();
    let queue = Mutex::new(inputs.into_iter().zip(&mut results));
    let subjects = subjects();
    let worker = || {
        let _about = About::subjects(subjects.clone());
        std::iter::from_fn(|| lock(&queue).next()).for_each(|(input, slot)| *slot = Some(work(input)));
    };
    std::thread::scope(|scope| (0..threads).for_each(|_| drop(scope.spawn(worker))));
    drop(queue);
    results.into_iter().flatten().collect()
}
