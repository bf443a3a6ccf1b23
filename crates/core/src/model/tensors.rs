//! The model's arrays, in one safetensors file.

use std::borrow::Cow;

use bytemuck::Pod;
use reflectrec_data::{ItemId, Lists};
use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};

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

/// Checks every item id against the catalogue, so that a damaged file fails here and not in a query.
pub(super) struct Reader<'a> {
    tensors: SafeTensors<'a>,
    items: usize,
}

impl<'a> Reader<'a> {
    pub fn new(bytes: &'a [u8], items: usize) -> Outcome<Self> {
        Ok(Self { tensors: SafeTensors::deserialize(bytes)?, items })
    }

    pub fn has(&self, name: &str) -> bool {
        self.tensors.tensor(name).is_ok()
    }

    pub fn values<T: Pod>(&self, name: &str) -> Outcome<Vec<T>> {
        Ok(bytemuck::pod_collect_to_vec(self.tensors.tensor(name)?.data()))
    }

    pub fn lists(&self, name: &str) -> Outcome<Lists<ItemId>> {
        self.assemble(name, self.item_ids(name)?)
    }

    pub fn links(&self, name: &str) -> Outcome<Links> {
        let weights = self.values::<f32>(&format!("{name}.weights"))?;
        let links = self.assemble(name, self.item_ids(name)?.into_iter().zip(weights).collect())?;
        if links.len() == self.items {
            Ok(links)
        } else {
            Err(format!("{name} is not of this catalogue").into())
        }
    }

    fn item_ids(&self, name: &str) -> Outcome<Vec<ItemId>> {
        let ids = self.values::<ItemId>(&format!("{name}.items"))?;
        if ids.iter().all(|id| id.index() < self.items) {
            Ok(ids)
        } else {
            Err(format!("{name} names unknown items").into())
        }
    }

    fn assemble<T>(&self, name: &str, values: Vec<T>) -> Outcome<Lists<T>> {
        Ok(Lists::from_parts(self.values(&format!("{name}.ends"))?, values)
            .ok_or_else(|| format!("{name} is cut short"))?)
    }
}
