//! The model's arrays, in one safetensors file.

use std::borrow::Cow;
use std::fs::File;
use std::io::{BufReader, Read, Seek, SeekFrom};
use std::path::PathBuf;

use bytemuck::Pod;
use reflectrec_data::{ItemId, Lists};
use safetensors::Dtype;
use safetensors::tensor::{Metadata, TensorView};

use super::folder::Outcome;
use crate::signals::Links;

#[derive(Default)]
pub(super) struct Writer<'a> {
    tensors: Vec<Tensor<'a>>,
}

/// A name, a type, a shape and bytes.
type Tensor<'a> = (String, Dtype, Vec<usize>, Cow<'a, [u8]>);

impl<'a> Writer<'a> {
    pub fn floats(&mut self, name: &str, shape: Vec<usize>, values: &'a [f32]) {
        self.tensors.push((name.to_owned(), Dtype::F32, shape, bytemuck::cast_slice(values).into()));
    }

    pub fn flat(&mut self, name: &str, values: &'a [f32]) {
        self.floats(name, vec![values.len()], values);
    }

    pub fn times(&mut self, name: &str, times: &[i64]) {
        self.column(name, "times", Dtype::I64, times);
    }

    pub fn lists(&mut self, name: &str, lists: &Lists<ItemId>) {
        self.column(name, "ends", Dtype::U32, lists.parts().0);
        self.column(name, "items", Dtype::U32, lists.parts().1);
    }

    pub fn links(&mut self, name: &str, links: &Links) {
        let (items, weights): (Vec<ItemId>, Vec<f32>) = links.parts().1.iter().copied().unzip();
        self.column(name, "ends", Dtype::U32, links.parts().0);
        self.column(name, "items", Dtype::U32, &items);
        self.column(name, "weights", Dtype::F32, &weights);
    }

    fn column<T: Pod>(&mut self, name: &str, part: &str, dtype: Dtype, values: &[T]) {
        self.tensors.push((
            format!("{name}.{part}"),
            dtype,
            vec![values.len()],
            bytemuck::cast_slice(values).to_vec().into(),
        ));
    }

    pub fn finish(&self) -> Outcome<Vec<u8>> {
        let views = self
            .tensors
            .iter()
            .map(|(name, dtype, shape, bytes)| Ok((name, TensorView::new(*dtype, shape.clone(), bytes)?)));
        Ok(safetensors::serialize(views.collect::<Outcome<Vec<_>>>()?, None)?)
    }
}

/// Reads each array straight into its place. It checks every item id against the catalogue, so that a
/// damaged file fails here and not in a query.
pub(super) struct Reader {
    path: PathBuf,
    tensors: Metadata,
    data_start: u64,
    items: usize,
}

impl Reader {
    pub fn open(path: PathBuf, items: usize) -> Outcome<Self> {
        let (mut file, mut length) = (File::open(&path)?, [0; 8]);
        file.read_exact(&mut length)?;
        let (size, header) = (file.metadata()?.len(), u64::from_le_bytes(length));
        let tensors: Metadata = serde_json::from_reader(BufReader::new(file.take(header)))?;
        let data_start = header.saturating_add(8);
        if size.checked_sub(data_start) != Some(tensors.data_len() as u64) {
            return Err("its length is not what its header says".into());
        }
        Ok(Self { path, tensors, data_start, items })
    }

    pub fn has(&self, name: &str) -> bool {
        self.tensors.info(name).is_some()
    }

    /// The file at the start of an array, and how many values that has.
    fn seek<T>(&self, name: &str) -> Outcome<(File, usize)> {
        let (start, end) =
            self.tensors.info(name).ok_or_else(|| format!("it has no array {name}"))?.data_offsets;
        let mut file = File::open(&self.path)?;
        file.seek(SeekFrom::Start(self.data_start + start as u64))?;
        Ok((file, (end - start) / size_of::<T>()))
    }

    pub fn values<T: Pod>(&self, name: &str) -> Outcome<Vec<T>> {
        let (mut file, count) = self.seek::<T>(name)?;
        let mut values = bytemuck::zeroed_vec(count);
        file.read_exact(bytemuck::cast_slice_mut(&mut values))?;
        Ok(values)
    }

    pub fn lists(&self, name: &str) -> Outcome<Lists<ItemId>> {
        let ids = self.values(&format!("{name}.items"))?;
        self.check(name, &ids)?;
        self.assemble(name, ids)
    }

    pub fn links(&self, name: &str) -> Outcome<Links> {
        const PIECE: usize = 1 << 14;
        let (mut id_file, id_count) = self.seek::<ItemId>(&format!("{name}.items"))?;
        let (mut weight_file, weight_count) = self.seek::<f32>(&format!("{name}.weights"))?;
        let (count, mut ids, mut weights) =
            (id_count.min(weight_count), vec![ItemId(0); PIECE], vec![0f32; PIECE]);
        let mut links = Vec::with_capacity(count);
        while links.len() < count {
            let piece = ..PIECE.min(count - links.len());
            id_file.read_exact(bytemuck::cast_slice_mut(&mut ids[piece]))?;
            weight_file.read_exact(bytemuck::cast_slice_mut(&mut weights[piece]))?;
            self.check(name, &ids[piece])?;
            links.extend(ids[piece].iter().copied().zip(weights.iter().copied()));
        }
        let links = Some(self.assemble(name, links)?).filter(|links| links.len() == self.items);
        Ok(links.ok_or_else(|| format!("{name} is not of this catalogue"))?)
    }

    fn check(&self, name: &str, ids: &[ItemId]) -> Outcome<()> {
        match ids.iter().map(|id| id.0).reduce(u32::max) {
            Some(last) if last as usize >= self.items => Err(format!("{name} names unknown items").into()),
            _ => Ok(()),
        }
    }

    fn assemble<T>(&self, name: &str, values: Vec<T>) -> Outcome<Lists<T>> {
        Ok(Lists::from_parts(self.values(&format!("{name}.ends"))?, values)
            .ok_or_else(|| format!("{name} is cut short"))?)
    }
}
