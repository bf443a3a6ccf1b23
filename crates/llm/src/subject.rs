//! Whom the calls of a thread are about. The cache notes it, so that a person's answers can be removed.

use std::cell::RefCell;

use crate::cache::{Key, key};

thread_local! {
    static SUBJECTS: RefCell<Vec<Key>> = const { RefCell::new(Vec::new()) };
}

/// While it is held, calls are about the users that it was made with.
#[must_use]
pub struct About(Vec<Key>);

impl About {
    pub fn users<'a>(users: impl IntoIterator<Item = &'a str>) -> Self {
        Self::subjects(users.into_iter().map(subject).collect())
    }

    pub(crate) fn subjects(subjects: Vec<Key>) -> Self {
        Self(SUBJECTS.replace(subjects))
    }
}

impl Drop for About {
    fn drop(&mut self) {
        SUBJECTS.set(std::mem::take(&mut self.0));
    }
}

pub(crate) fn subject(user: &str) -> Key {
    key(&("user", user))
}

pub(crate) fn subjects() -> Vec<Key> {
    SUBJECTS.with_borrow(Vec::clone)
}
