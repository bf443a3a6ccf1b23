//! Whose each session of a model's log is.

use reflectrec_data::{Lists, Session};
use rustc_hash::FxHashMap;

/// A session's user and its own id, where the log has them.
pub(super) type Key = (Option<String>, Option<String>);

pub(crate) struct Owners {
    pub keys: Vec<Key>,
    users: FxHashMap<String, u32>,
    sessions: Lists<usize>,
}

impl Owners {
    pub fn of(sessions: Vec<Session>) -> Self {
        Self::new(sessions.into_iter().map(|session| (session.user, session.id)).collect())
    }

    pub(super) fn new(keys: Vec<Key>) -> Self {
        let (mut users, mut pairs) = (FxHashMap::default(), Vec::new());
        for (session, user) in keys.iter().enumerate().filter_map(|(n, key)| Some((n, key.0.clone()?))) {
            let next = users.len() as u32;
            pairs.push((*users.entry(user).or_insert(next) as usize, session));
        }
        Self { sessions: Lists::group(users.len(), pairs.iter().copied()), keys, users }
    }

    /// Oldest first. A stranger has none.
    pub fn sessions_of(&self, user: Option<&str>) -> &[usize] {
        user.and_then(|user| self.users.get(user)).map_or(&[], |&user| self.sessions.get(user as usize))
    }
}
