//! Answers as Python takes them: one as tuples, and many as the buffers of Arrow columns.

use pyo3::prelude::*;
use pyo3::types::PyBytes;
use reflectrec::{Answer, Mode, Recommendation};

/// The items, whether deep mode answered, the hint, the unknown items, and the cause of a fallback.
pub type Plain = (Vec<(String, String, f32, String)>, bool, Option<String>, Vec<String>, Option<String>);

pub fn plain(Answer { items, mode, hint, unknown_items, fallback }: Answer) -> Plain {
    let items = items.into_iter().map(|item| (item.id, item.title, item.score, item.reason)).collect();
    (items, mode == Mode::Deep, hint, unknown_items, fallback)
}

#[pyclass(frozen)]
pub struct Answers(pub Vec<Answer>);

#[pymethods]
impl Answers {
    fn first(&self) -> Option<Plain> {
        self.0.first().cloned().map(plain)
    }

    fn fallbacks(&self) -> Vec<&str> {
        self.0.iter().filter_map(|answer| answer.fallback.as_deref()).collect()
    }

    /// With a row for each item: its query's position and its rank as int64, and its score as float32.
    fn numbers<'py>(&self, py: Python<'py>) -> [Bound<'py, PyBytes>; 3] {
        let mut columns = <[Vec<u8>; 3]>::default();
        for (query, answer) in (0i64..).zip(&self.0) {
            for (rank, item) in (1i64..).zip(&answer.items) {
                columns[0].extend(query.to_ne_bytes());
                columns[1].extend(rank.to_ne_bytes());
                columns[2].extend(item.score.to_ne_bytes());
            }
        }
        columns.map(|column| PyBytes::new(py, &column))
    }

    /// The offsets and the bytes of the ids, the titles and the reasons, as large strings.
    fn texts<'py>(&self, py: Python<'py>) -> [[Bound<'py, PyBytes>; 2]; 3] {
        let fields: [fn(&Recommendation) -> &str; 3] =
            [|item| &item.id, |item| &item.title, |item| &item.reason];
        fields.map(|field| {
            let (mut offsets, mut bytes) = (0i64.to_ne_bytes().to_vec(), Vec::new());
            for item in self.0.iter().flat_map(|answer| &answer.items) {
                bytes.extend_from_slice(field(item).as_bytes());
                offsets.extend((bytes.len() as i64).to_ne_bytes());
            }
            [offsets, bytes].map(|buffer| PyBytes::new(py, &buffer))
        })
    }
}
