use multiversion::multiversion;

/// Sums in a fixed order, so every instruction set gives the same bits.
#[multiversion(targets("x86_64+avx2"))]
pub fn dot(a: &[f32], b: &[f32]) -> f32 {
    sum_of_products(a, b)
}

/// The [`dot`] of each row with a vector.
#[multiversion(targets("x86_64+avx2"))]
pub fn dots(rows: &[f32], vector: &[f32]) -> Vec<f32> {
    let mut dots = vec![0.0; rows.len() / vector.len()];
    for (dot, row) in dots.iter_mut().zip(rows.chunks_exact(vector.len())) {
        *dot = sum_of_products(row, vector);
    }
    dots
}

#[inline(always)]
fn sum_of_products(a: &[f32], b: &[f32]) -> f32 {
    let ((a, a_rest), (b, b_rest)) = (a.as_chunks::<32>(), b.as_chunks::<32>());
    let mut sums = [0.0; 32];
    for (a, b) in a.iter().zip(b) {
        for lane in 0..32 {
            sums[lane] += a[lane] * b[lane];
        }
    }
    // Without this barrier, the compiler shapes the loop to suit the last sum, and it runs many times slower.
    let sums = std::hint::black_box(sums);
    let mut eight: [f32; 8] =
        std::array::from_fn(|n| (sums[n] + sums[n + 8]) + (sums[n + 16] + sums[n + 24]));
    let ((a, a_rest), (b, b_rest)) = (a_rest.as_chunks::<8>(), b_rest.as_chunks::<8>());
    for (a, b) in a.iter().zip(b) {
        (0..8).for_each(|lane| eight[lane] += a[lane] * b[lane]);
    }
    let four: [f32; 4] = std::array::from_fn(|n| eight[n] + eight[n + 4]);
    (four[0] + four[2]) + (four[1] + four[3]) + a_rest.iter().zip(b_rest).map(|(a, b)| a * b).sum::<f32>()
}

#[multiversion(targets("x86_64+avx2"))]
pub fn add_scaled(sum: &mut [f32], scale: f32, vector: &[f32]) {
    for (sum, value) in sum.iter_mut().zip(vector) {
        *sum += scale * value;
    }
}

/// Scales to length 1. Zeros stay zeros.
pub fn normalize(vector: &mut [f32]) {
    let length = dot(vector, vector).sqrt().max(1e-12);
    vector.iter_mut().for_each(|value| *value /= length);
}

/// Writes `round(value / step) + zero` as bytes, with the largest value at `peak`. Returns the step.
#[multiversion(targets("x86_64+avx512f+avx512bw", "x86_64+avx2"))]
pub fn quantize(row: &[f32], peak: f32, zero: f32, out: &mut [u8]) -> f32 {
    // Adding 1.5 * 2^23 leaves the rounded integer in the low bits.
    const ROUNDER: f32 = 12_582_912.0;
    let largest = f32::from_bits(row.iter().map(|value| value.abs().to_bits()).fold(0, u32::max));
    let step = largest.max(1e-20) / peak;
    let (gain, shift) = (step.recip(), ROUNDER + zero);
    for (byte, value) in out.iter_mut().zip(row) {
        *byte = (value * gain + shift).to_bits() as u8;
    }
    step
}

/// The sum must fit in 32 bits.
#[multiversion(targets("x86_64+avx2"))]
pub fn whole_dot(a: &[i8], b: &[i16]) -> i32 {
    a.iter().zip(b).map(|(&a, &b)| i32::from(a) * i32::from(b)).sum()
}
