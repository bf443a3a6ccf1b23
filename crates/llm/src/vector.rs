use multiversion::multiversion;

/// Sums in a fixed order, so every instruction set gives the same bits.
#[multiversion(targets("x86_64+avx2"))]
pub fn dot(a: &[f32], b: &[f32]) -> f32 {
    let ((a, a_rest), (b, b_rest)) = (a.as_chunks::<32>(), b.as_chunks::<32>());
    let mut sums = [0.0; 32];
    for (a, b) in a.iter().zip(b) {
        for lane in 0..32 {
            sums[lane] += a[lane] * b[lane];
        }
    }
    // Without this barrier, the compiler shapes the loop to suit the last sum, and it runs many times slower.
    let sums = std::hint::black_box(sums);
    let eight: [f32; 8] = std::array::from_fn(|n| (sums[n] + sums[n + 8]) + (sums[n + 16] + sums[n + 24]));
    eight.iter().sum::<f32>() + a_rest.iter().zip(b_rest).map(|(a, b)| a * b).sum::<f32>()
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
