//! Dense algebra on rows laid end to end. No result depends on the thread count.

use faer::linalg::solvers::DenseSolveCore;
use faer::{Mat, MatRef, Side};
use reflectrec_llm::add_scaled;
use rten_gemm::{GemmExecutor, GemmInputA, GemmInputB, GemmOptions};
use rten_tensor::{Matrix, MatrixLayout};

/// The most rows and columns that `rten_gemm` works out on one thread.
const TILE: (usize, usize) = (64, 128);
/// In multiplications.
const SMALL: usize = 1 << 25;

pub(crate) fn rows(values: &[f32], width: usize) -> Matrix<'_> {
    Matrix::from_data([values.len() / width.max(1), width], values)
}

pub(crate) fn row(values: &[f32], width: usize, n: usize) -> &[f32] {
    &values[n * width..][..width]
}

/// Starts to bring values into the processor's cache, and does not wait for them.
pub(crate) fn prefetch<T>(values: &[T]) {
    (0..values.len()).step_by(64 / size_of::<T>()).for_each(|n| prefetch_index::prefetch_index(values, n));
}

pub(crate) fn multiply(left: Matrix, right: Matrix) -> Vec<f32> {
    let (height, width) = (left.rows(), right.cols());
    let (gemm, mut product) = (GemmExecutor::<f32>::new(), vec![0.0; height * width]);
    let run = |out: &mut [f32], left: Matrix, right: GemmInputB<f32>| {
        gemm.gemm(out, GemmInputA::Unpacked(left), right, GemmOptions::default()).expect("shapes agree");
    };
    if product.is_empty() || left.cols() == 0 {
        return product;
    }
    if rayon::current_thread_index().is_some() || product.len() * left.cols() > SMALL {
        run(&mut product, left, GemmInputB::Unpacked(right));
        return product;
    }
    // A query on the caller's own thread would lose more by waking the pool than it gains. The sums are the same.
    let (parts, mut tile) = (height.div_ceil(TILE.0), Vec::new());
    for columns in (0..width).step_by(TILE.1).map(|start| start..width.min(start + TILE.1)) {
        let right: Matrix = right.slice((.., columns.clone()));
        let packed = (parts > 1).then(|| gemm.prepack_b(right));
        for rows in (0..parts).map(|part| part * height / parts..(part + 1) * height / parts) {
            tile.resize(rows.len() * columns.len(), 0.0);
            run(
                &mut tile,
                left.slice((rows.clone(), ..)),
                packed.as_ref().map_or(GemmInputB::Unpacked(right), GemmInputB::Packed),
            );
            for (row, values) in rows.zip(tile.chunks(columns.len())) {
                product[row * width..][columns.clone()].copy_from_slice(values);
            }
        }
    }
    product
}

/// Centres the rows, and returns their mean.
pub(crate) fn centre(values: &mut [f32], width: usize) -> Vec<f32> {
    let (mut mean, share) = (vec![0.0; width], width as f32 / values.len() as f32);
    values.chunks(width).for_each(|row| add_scaled(&mut mean, share, row));
    values.chunks_mut(width).for_each(|row| add_scaled(row, -1.0, &mean));
    mean
}

/// The map from `inputs` to `outputs` by ridge regression, with a row for each input.
pub(crate) fn ridge(inputs: Matrix, outputs: Matrix, penalty: f32) -> Vec<f32> {
    let (width, mut gram) = (inputs.cols(), multiply(inputs.transposed(), inputs));
    gram.iter_mut().step_by(width + 1).for_each(|square| *square += penalty);
    let Some(inverse) = inverse(&gram, width) else { return vec![0.0; width * outputs.cols()] };
    let inverse: Vec<f32> = inverse.col_iter().flat_map(|column| column.iter().copied()).collect();
    multiply(rows(&inverse, width), rows(&multiply(inputs.transposed(), outputs), outputs.cols()))
}

/// Of a positive definite matrix. `None` for any other.
pub(crate) fn inverse(square: &[f32], width: usize) -> Option<Mat<f32>> {
    Some(MatRef::from_column_major_slice(square, width, width).llt(Side::Lower).ok()?.inverse())
}

/// The eigenvalues of a symmetric matrix, the largest first, each with its vector.
pub(crate) fn eigen(square: &[f32], width: usize) -> Vec<(f32, Vec<f32>)> {
    let Ok(parts) = MatRef::from_column_major_slice(square, width, width).self_adjoint_eigen(Side::Lower)
    else {
        return Vec::new();
    };
    (0..width).rev().map(|n| (parts.S()[n], parts.U().col(n).iter().copied().collect())).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_product_has_the_same_bits_in_the_pool_and_out_of_it() {
        let mut rng = crate::seeds::stream(0, "test");
        for (height, depth, width) in
            [(1, 64, 192), (2, 64, 192), (65, 300, 48), (129, 91, 257), (300, 64, 1)]
        {
            let [left, right] = [height, width].map(|size| crate::nn::random(size * depth, 1.0, &mut rng));
            for right in [rows(&right, width), rows(&right, depth).transposed()] {
                let product = || multiply(rows(&left, depth), right);
                assert!(product() == rayon::scope(|_| product()), "{height} {depth} {width}");
            }
        }
    }
}
