//! A dense layer as a u8 × i8 matrix product.

use std::sync::OnceLock;

use rayon::prelude::*;
use rten_gemm::{GemmExecutor, GemmInputA, GemmInputB, GemmOptions, PackedBMatrix, QuantParams};
use rten_tensor::Matrix;

use super::kernels::{balance, dequantize, rotate};
use super::weights::Table;
use crate::{add_scaled, dot, quantize};

/// Seven bits: AVX2 adds pairs of products in 16 bits, which eight would overflow.
const WEIGHT_PEAK: f32 = 63.0;
const INPUT_ZERO: u8 = 128;
const MAX_OUTLIERS: usize = 4;
/// Fewer rows than this are not worth handing to another thread.
pub(super) const ROWS_PER_TASK: usize = 16;

thread_local! {
    static GEMM: GemmExecutor<u8, i8, i32> = GemmExecutor::new();
}

/// What a model reads first, so that each layer is quantised for typical inputs.
pub(super) const SAMPLE: &str = "Things that one customer chose, oldest first:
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
    tables: Vec<Table>,
    bias: Vec<f32>,
    inputs: usize,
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
    pub fn new(tables: Vec<Table>, inputs: usize, bias: Vec<f32>) -> Self {
        Self { tables, bias, inputs, quantized: OnceLock::new() }
    }

    /// Evens out each input's range between activations and weights, as SmoothQuant does.
    fn quantize(&self, sample: &[Vec<f32>]) -> Quantized {
        let outliers = outliers(sample);
        // A text's first token is like no other.
        let sample = &sample[usize::from(sample.len() > 1)..];
        let rows: Vec<(&Table, usize)> =
            self.tables.iter().flat_map(|table| (0..table.rows).map(move |n| (table, n))).collect();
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

        let mut bytes = vec![0u8; rows.len() * self.inputs];
        let (steps, bias) = (bytes.par_chunks_mut(self.inputs).zip(rows).zip(&self.bias))
            .map(|((out, (table, n)), bias)| {
                let mut row = table.row(n);
                let bias = bias + dot(&row, &centre);
                balance(&mut row, &zeros, &inverse);
                let order = rotate(&mut row);
                (quantize(&row, WEIGHT_PEAK, 0.0, out) / order, bias)
            })
            .unzip();
        let matrix = Matrix::from_data([self.outputs(), self.inputs], bytemuck::cast_slice::<u8, i8>(&bytes));
        let weights = GEMM.with(|gemm| gemm.prepack_b(matrix.transposed()));
        Quantized { centre, gains, outliers, weights, steps, bias }
    }

    pub fn outputs(&self) -> usize {
        self.bias.len()
    }

    /// `[rows, inputs]` to `[rows, outputs]`.
    pub fn apply(&self, x: &[f32]) -> Vec<f32> {
        self.apply_with(x.len() / self.inputs, |n, row| {
            row.copy_from_slice(&x[n * self.inputs..][..self.inputs])
        })
    }

    /// As `apply`, with `fill` writing each input row just before it is quantised, while it is in cache.
    pub fn apply_with(&self, rows: usize, fill: impl Fn(usize, &mut [f32]) + Sync) -> Vec<f32> {
        let layer = self.quantized.get_or_init(|| {
            let mut sample = vec![vec![0.0; self.inputs]; rows];
            sample.par_iter_mut().enumerate().for_each(|(n, row)| fill(n, row));
            self.quantize(&sample)
        });
        let mut bytes = vec![0u8; rows * self.inputs];
        let row_parts: Vec<(f32, Vec<f32>)> = (bytes
            .par_chunks_mut(self.inputs)
            .enumerate()
            // When writing there are few rows, and attention makes each one dear.
            .with_min_len(ROWS_PER_TASK.min(rows.div_ceil(4))))
        .map_init(
            || vec![0.0; self.inputs],
            |row, (n, out)| {
                fill(n, row);
                let exact =
                    layer.outliers.iter().map(|&(input, _)| row[input] - layer.centre[input]).collect();
                balance(row, &layer.centre, &layer.gains);
                rotate(row);
                (quantize(row, 127.0, INPUT_ZERO.into(), out), exact)
            },
        )
        .collect();

        let mut products = vec![0i32; rows * self.outputs()];
        GEMM.with(|gemm| {
            let input = Matrix::from_data([rows, self.inputs], bytes.as_slice());
            let input =
                gemm.prepack_a_quantized(input, QuantParams { zero_point: &vec![INPUT_ZERO; rows] })?;
            gemm.gemm(
                &mut products,
                GemmInputA::Packed(&input),
                GemmInputB::Packed(&layer.weights),
                GemmOptions::default(),
            )
        })
        .expect("shapes were checked at load");

        (products.par_chunks_mut(self.outputs()).zip(row_parts).with_min_len(ROWS_PER_TASK)).for_each(
            |(row, (step, exact))| {
                dequantize(row, step, &layer.steps, &layer.bias);
                for (input, (_, weights)) in exact.into_iter().zip(&layer.outliers) {
                    add_scaled(bytemuck::cast_slice_mut(row), input, weights);
                }
            },
        );
        bytemuck::cast_vec(products)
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
