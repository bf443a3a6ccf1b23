//! A dense layer as a u8 × i8 matrix product.

use std::sync::OnceLock;

use rayon::prelude::*;
use rten_gemm::{GemmExecutor, GemmInputA, GemmInputB, GemmUninitOptions, PackedBMatrix, QuantParams};
use rten_tensor::Matrix;

use super::kernels::dequantize;
use super::rotation::Rotation;
use crate::embedded::weights::Dense;
use crate::{add_scaled, dot, quantize};

const INPUT_ZERO: u8 = 128;
const MAX_OUTLIERS: usize = 4;
/// A thread takes a block of rows through every step, so they stay in its cache. These are the bounds of a
/// block, and the first is a whole number of tiles for every instruction set.
const BLOCK_ROWS: (usize, usize) = (24, 96);

thread_local! {
    static GEMM: GemmExecutor<u8, i8, i32> = GemmExecutor::new();
}

/// Without a dot-product instruction, x86 adds pairs of products in 16 bits, which eight would overflow.
pub fn weight_bits() -> u32 {
    if GEMM.with(GemmExecutor::may_saturate) { 7 } else { 8 }
}

/// What a model reads first, so that each layer is quantised for typical inputs.
pub const SAMPLE: &str = "Things that one customer chose, oldest first:
- The Third Man (1949)
- Wireless Controller for PS4, Black
- Kind of Blue
- SET OF 6 RED TEA CUPS
- Pride and Prejudice
- 32GB USB 3.0 Flash Drive
Why did she pick them? She likes old films and jazz, so we should recommend more of those.";

/// It is quantised at its first use, for the inputs that it gets then. Models see to it that those
/// come from [`SAMPLE`].
pub(super) struct Linear {
    dense: Dense,
    quantized: OnceLock<Quantized>,
}

struct Quantized {
    /// Subtracted from each input. Its product with the exact weights is in `bias`.
    centre: Vec<f32>,
    /// Applied to each input, with its inverse in the weights.
    gains: Vec<f32>,
    /// The few inputs that can dwarf all others, with their weights kept as floats (as in LLM.int8()).
    outliers: Vec<(usize, Vec<f32>)>,
    weights: PackedBMatrix<i8>,
    /// The value of one integer step, for each output.
    steps: Vec<f32>,
    bias: Vec<f32>,
}

impl Linear {
    pub fn new(dense: Dense) -> Self {
        Self { dense, quantized: OnceLock::new() }
    }

    /// `prepare` may change each row of `x` on its way in. `finish` gets each row's number, its product and its
    /// part of `out`.
    pub fn apply<T: Send>(
        &self,
        x: &[f32],
        prepare: impl Fn(&mut [f32]) + Sync,
        out: &mut [T],
        finish: impl Fn(usize, &mut [f32], &mut [T]) + Sync,
    ) {
        let (inputs, threads) = (self.dense.inputs, rayon::current_num_threads());
        let layer = self.quantized.get_or_init(|| {
            let mut sample = Vec::from_iter(x.chunks(inputs).map(<[f32]>::to_vec));
            sample.iter_mut().for_each(|row| prepare(row));
            Quantized::new(&self.dense, &sample)
        });
        let rows = x.len() / inputs;
        let blocks = rows.div_ceil(BLOCK_ROWS.1).next_multiple_of(threads);
        let (size, width) = (rows.div_ceil(blocks).next_multiple_of(BLOCK_ROWS.0), out.len() / rows);
        (x.par_chunks(size * inputs).zip(out.par_chunks_mut(size * width)).enumerate()).for_each(
            |(block, (x, out))| {
                let finish = |n, product: &mut [f32]| {
                    finish(block * size + n, product, &mut out[n * width..][..width]);
                };
                layer.apply(x, &prepare, finish);
            },
        );
    }
}

impl Quantized {
    /// Evens out each input's range between activations and weights, as SmoothQuant does.
    fn new(dense: &Dense, sample: &[Vec<f32>]) -> Self {
        let outliers = outliers(sample);
        // A text's first token is like no other.
        let sample = &sample[usize::from(sample.len() > 1)..];
        let rows = dense.rows();
        let some_rows: Vec<Vec<f32>> =
            rows.iter().step_by(rows.len().div_ceil(256)).map(|(table, n)| table.row(*n)).collect();
        let centre = column_means(sample, |_, value| value);
        let input_power = floored(column_means(sample, |n, value| (value - centre[n]).powi(2)));
        let weight_power = floored(column_means(&some_rows, |_, value| value * value));
        let mut gains: Vec<f32> = weight_power
            .iter()
            .zip(input_power)
            .map(|(weight, input)| (weight / input).sqrt().sqrt())
            .collect();
        let (zeros, mut inverse): (Vec<f32>, Vec<f32>) = gains.iter().map(|gain| (0.0, gain.recip())).unzip();
        let keep_exact = |input: usize| {
            (gains[input], inverse[input]) = (0.0, 0.0);
            (input, rows.iter().map(|(table, n)| table.cells(*n, input..input + 1)[0]).collect())
        };
        let outliers = outliers.into_iter().map(keep_exact).collect();

        let (mut bytes, peak) =
            (vec![0u8; rows.len() * dense.inputs], f32::from(i8::MAX >> (8 - weight_bits())));
        let (steps, bias) = (bytes.par_chunks_mut(dense.inputs).zip(rows).zip(&dense.bias))
            .map_init(
                || Rotation::new(dense.inputs),
                |rotation, ((out, (table, n)), bias)| {
                    let row = table.row(n);
                    let step = quantize(rotation.apply(&row, &zeros, &inverse), peak, 0.0, out);
                    (step / Rotation::order(dense.inputs), bias + dot(&row, &centre))
                },
            )
            .unzip();
        let matrix =
            Matrix::from_data([dense.bias.len(), dense.inputs], bytemuck::cast_slice::<u8, i8>(&bytes));
        let weights = GEMM.with(|gemm| gemm.prepack_b(matrix.transposed()));
        Self { centre, gains, outliers, weights, steps, bias }
    }

    fn apply(&self, x: &[f32], prepare: impl Fn(&mut [f32]), mut finish: impl FnMut(usize, &mut [f32])) {
        let (inputs, outputs) = (self.centre.len(), self.bias.len());
        let (rows, mut bytes, mut row) = (x.len() / inputs, vec![0u8; x.len()], vec![0.0; inputs]);
        let mut rotation = Rotation::new(inputs);
        let scales = Vec::from_iter(x.chunks(inputs).zip(bytes.chunks_mut(inputs)).map(|(x, out)| {
            row.copy_from_slice(x);
            prepare(&mut row);
            let mut exact = [0.0; MAX_OUTLIERS];
            for (exact, &(input, _)) in exact.iter_mut().zip(&self.outliers) {
                *exact = row[input] - self.centre[input];
            }
            (quantize(rotation.apply(&row, &self.centre, &self.gains), 127.0, INPUT_ZERO.into(), out), exact)
        }));

        let mut room = Box::new_uninit_slice(rows * outputs);
        let products = GEMM.with(|gemm| {
            let input = Matrix::from_data([rows, inputs], bytes.as_slice());
            let input =
                gemm.prepack_a_quantized(input, QuantParams { zero_point: &vec![INPUT_ZERO; rows] })?;
            let (input, weights) = (GemmInputA::Packed(&input), GemmInputB::Packed(&self.weights));
            gemm.gemm_uninit(&mut room, input, weights, GemmUninitOptions::default())
        });
        let products = products.expect("shapes were checked at load");

        for (n, (row, (step, exact))) in products.chunks_mut(outputs).zip(scales).enumerate() {
            dequantize(row, step, &self.steps, &self.bias);
            let row = bytemuck::cast_slice_mut(row);
            for (input, (_, weights)) in exact.into_iter().zip(&self.outliers) {
                add_scaled(row, input, weights);
            }
            finish(n, row);
        }
    }
}

/// The inputs that somewhere in the sample are larger than a whole typical row.
fn outliers(sample: &[Vec<f32>]) -> Vec<usize> {
    let typical = median(sample.iter().map(|row| dot(row, row).sqrt()).collect());
    let peak = |input: usize| sample.iter().map(|row| row[input].abs()).fold(0.0, f32::max);
    let mut peaks: Vec<(usize, f32)> =
        (0..sample[0].len()).map(|input| (input, peak(input))).filter(|&(_, peak)| peak > typical).collect();
    peaks.sort_by(|a, b| b.1.total_cmp(&a.1));
    peaks.into_iter().take(MAX_OUTLIERS).map(|(input, _)| input).collect()
}

fn median(mut values: Vec<f32>) -> f32 {
    let middle = values.len() / 2;
    *values.select_nth_unstable_by(middle, f32::total_cmp).1
}

fn column_means(rows: &[Vec<f32>], term: impl Fn(usize, f32) -> f32) -> Vec<f32> {
    let mut means = vec![0.0; rows[0].len()];
    for row in rows {
        for (n, (mean, &value)) in means.iter_mut().zip(row).enumerate() {
            *mean += term(n, value) / rows.len() as f32;
        }
    }
    means
}

/// An input that is silent in the sample may not be so in other text.
fn floored(powers: Vec<f32>) -> Vec<f32> {
    let median = median(powers.clone());
    powers.into_iter().map(|power| power + 0.25 * median + 1e-12).collect()
}
