/// Many short lists in one buffer.
#[derive(Clone, Debug, PartialEq)]
pub struct Lists<T> {
    /// Where each list ends in `values`.
    ends: Vec<u32>,
    values: Vec<T>,
}

impl<T> Default for Lists<T> {
    fn default() -> Self {
        Self { ends: Vec::new(), values: Vec::new() }
    }
}

impl<T> Lists<T> {
    /// The inverse of [`Self::parts`], or `None` if the two do not fit together.
    pub fn from_parts(ends: Vec<u32>, values: Vec<T>) -> Option<Self> {
        let fits = ends.is_sorted() && ends.last().map_or(0, |&end| end as usize) == values.len();
        fits.then_some(Self { ends, values })
    }

    pub fn parts(&self) -> (&[u32], &[T]) {
        (&self.ends, &self.values)
    }

    pub fn push(&mut self, list: impl IntoIterator<Item = T>) {
        self.values.extend(list);
        self.ends.push(u32::try_from(self.values.len()).expect("at most 4 billion values"));
    }

    pub fn len(&self) -> usize {
        self.ends.len()
    }

    pub fn is_empty(&self) -> bool {
        self.ends.is_empty()
    }

    pub fn get(&self, n: usize) -> &[T] {
        let start = n.checked_sub(1).map_or(0, |before| self.ends[before]);
        &self.values[start as usize..self.ends[n] as usize]
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = &[T]> + Clone {
        (0..self.len()).map(|n| self.get(n))
    }
}

impl<T: Copy + Default> Lists<T> {
    /// Puts each value in the list that its key names, in the order given.
    pub fn group(lists: usize, pairs: impl Iterator<Item = (usize, T)> + Clone) -> Self {
        let mut ends = vec![0u32; lists];
        pairs.clone().for_each(|(list, _)| ends[list] += 1);
        let mut total = 0;
        for end in &mut ends {
            (*end, total) = (total, total + *end);
        }
        let mut values = vec![T::default(); total as usize];
        for (list, value) in pairs {
            values[ends[list] as usize] = value;
            ends[list] += 1;
        }
        Self { ends, values }
    }
}

impl<T, L: IntoIterator<Item = T>> FromIterator<L> for Lists<T> {
    fn from_iter<I: IntoIterator<Item = L>>(lists: I) -> Self {
        let mut all = Self::default();
        lists.into_iter().for_each(|list| all.push(list));
        all
    }
}
