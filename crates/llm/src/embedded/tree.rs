//! Token sequences merged on their common prefixes, so that each shared token is read once.

use std::ops::Range;

use rustc_hash::FxHashMap;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Node {
    pub token: u32,
    pub parent: Option<usize>,
    pub position: usize,
    /// The first node of the unbroken run of slots that ends here.
    run_start: usize,
}

/// A node's index is its slot in the attention memory. Parents come before their children.
#[derive(Default)]
pub(super) struct TokenTree {
    pub nodes: Vec<Node>,
    children: FxHashMap<(Option<usize>, u32), usize>,
}

impl TokenTree {
    pub fn len(&self) -> usize {
        self.nodes.len()
    }

    /// The node for `token` after `parent`, added if it is new.
    pub fn child(&mut self, parent: Option<usize>, token: u32) -> usize {
        let slot = self.nodes.len();
        *self.children.entry((parent, token)).or_insert_with(|| {
            let position = parent.map_or(0, |parent| self.nodes[parent].position + 1);
            let run_start = parent
                .filter(|parent| parent + 1 == slot)
                .map_or(slot, |parent| self.nodes[parent].run_start);
            self.nodes.push(Node { token, parent, position, run_start });
            slot
        })
    }

    /// The node at the end of `tokens`, which follow `parent`.
    pub fn extend(&mut self, parent: Option<usize>, tokens: &[u32]) -> Option<usize> {
        tokens.iter().fold(parent, |parent, &token| Some(self.child(parent, token)))
    }

    /// The slots of a node's ancestors and its own, in the order of the text.
    pub fn seen_by(&self, node: usize) -> Vec<Range<usize>> {
        let run_ends = std::iter::successors(Some(node), |&end| self.nodes[self.nodes[end].run_start].parent);
        let mut runs: Vec<_> = run_ends.map(|end| self.nodes[end].run_start..end + 1).collect();
        runs.reverse();
        runs
    }
}
