//! Dense algebra on rows laid end to end. No result depends on the thread count.

use faer::linalg::solvers::DenseSolveCore;
use faer::{Mat, MatRef, Side};
use reflectrec_llm::add_scaled;
use rten_gemm::{GemmExecutor, GemmInputA, GemmInputB, GemmOptions};
use rten_tensor::{Matrix, MatrixLayout};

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
    let mut product = vec![0.0; left.rows() * right.cols()];
    if !product.is_empty() && left.cols() > 0 {
        let (left, right) = (GemmInputA::Unpacked(left), GemmInputB::Unpacked(right));
        GemmExecutor::<f32>::new()
            .gemm(&mut product, left, right, GemmOptions::default())
            .expect("shapes agree");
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
