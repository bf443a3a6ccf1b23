//! Named tensors from safetensors files, as f32.

use std::fs::File;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use memmap2::Mmap;
use safetensors::tensor::Metadata;
use safetensors::{Dtype, SafeTensors};

use super::files::ModelFiles;
use crate::Result;

pub(super) struct Weights {
    files: ModelFiles,
    shards: Vec<Shard>,
}

struct Shard {
    map: Arc<Mmap>,
    data_start: usize,
    tensors: Metadata,
}

/// A tensor as it lies in its file.
pub(super) struct Table {
    map: Arc<Mmap>,
    start: usize,
    rows: usize,
    dtype: Dtype,
    width: usize,
}

/// A dense layer's weights, with a row for each output.
pub(super) struct Dense {
    tables: Vec<Table>,
    pub bias: Vec<f32>,
    pub inputs: usize,
}

impl Dense {
    pub fn rows(&self) -> Vec<(&Table, usize)> {
        self.tables.iter().flat_map(|table| (0..table.rows).map(move |n| (table, n))).collect()
    }
}

impl Table {
    pub fn row(&self, n: usize) -> Vec<f32> {
        self.cells(n, 0..self.width)
    }

    pub fn cells(&self, row: usize, columns: Range<usize>) -> Vec<f32> {
        assert!(row < self.rows, "row {row} of {}", self.rows);
        let size = self.dtype.bitsize() / 8;
        let bytes =
            &self.map[self.start + (row * self.width + columns.start) * size..][..columns.len() * size];
        match self.dtype {
            Dtype::BF16 => bytes
                .as_chunks()
                .0
                .iter()
                .map(|&b| f32::from_bits(u32::from(u16::from_le_bytes(b)) << 16))
                .collect(),
            Dtype::F16 => bytes.as_chunks().0.iter().map(|&b| half::f16::from_le_bytes(b).to_f32()).collect(),
            _ => bytemuck::pod_collect_to_vec(bytes),
        }
    }
}

impl Weights {
    pub fn open(files: &ModelFiles, paths: &[PathBuf]) -> Result<Self> {
        let open = |path: &PathBuf| {
            // SAFETY: the map is read-only, and model files are replaced, not edited in place.
            #[allow(unsafe_code)]
            let map =
                File::open(path).and_then(|file| unsafe { Mmap::map(&file) }).map_err(|e| files.fault(e))?;
            let (header, tensors) = SafeTensors::read_metadata(&map)
                .map_err(|e| files.fault(format!("{} is damaged: {e}", path.display())))?;
            Ok(Shard { map: Arc::new(map), data_start: size_of::<u64>() + header, tensors })
        };
        Ok(Self { files: files.clone(), shards: paths.iter().map(open).collect::<Result<_>>()? })
    }

    pub fn has(&self, name: &str) -> bool {
        self.shards.iter().any(|shard| shard.tensors.info(name).is_some())
    }

    pub fn table(&self, name: &str, shape: &[usize]) -> Result<Table> {
        let found = self.shards.iter().find_map(|shard| Some((shard, shard.tensors.info(name)?)));
        let (shard, info) = found.ok_or_else(|| self.files.fault(format!("it has no tensor {name}")))?;
        if info.shape != shape || ![Dtype::BF16, Dtype::F16, Dtype::F32].contains(&info.dtype) {
            let (dtype, actual) = (info.dtype, &info.shape);
            return Err(self
                .files
                .fault(format!("{name} is {dtype} {actual:?}, not floats of shape {shape:?}")));
        }
        let (start, width) = (shard.data_start + info.data_offsets.0, shape[shape.len() - 1]);
        let rows = shape[..shape.len() - 1].iter().product();
        Ok(Table { map: shard.map.clone(), start, rows, dtype: info.dtype, width })
    }

    pub fn vector(&self, name: &str, len: usize) -> Result<Vec<f32>> {
        Ok(self.table(name, &[len])?.row(0))
    }

    /// Layers that read the same input, joined into one product. Each part is a name and its outputs.
    pub fn dense(&self, inputs: usize, parts: &[(String, usize)]) -> Result<Dense> {
        let (mut tables, mut bias) = (Vec::new(), Vec::new());
        for (name, outputs) in parts {
            tables.push(self.table(&format!("{name}.weight"), &[*outputs, inputs])?);
            let name = format!("{name}.bias");
            bias.extend(if self.has(&name) { self.vector(&name, *outputs)? } else { vec![0.0; *outputs] });
        }
        Ok(Dense { tables, bias, inputs })
    }
}
