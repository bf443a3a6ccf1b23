const MEAN_DECAY: f32 = 0.9;

/// Adam over one buffer of parameters. A step may touch any parts of it, as an item table needs.
pub(crate) struct Adam {
    square_decay: f32,
    steps: i32,
    rate: f32,
    means: Vec<f32>,
    squares: Vec<f32>,
}

impl Adam {
    pub fn new(parameters: usize, square_decay: f32) -> Self {
        Self {
            square_decay,
            steps: 0,
            rate: 0.0,
            means: vec![0.0; parameters],
            squares: vec![0.0; parameters],
        }
    }

    pub fn begin_step(&mut self, rate: f32) {
        self.steps += 1;
        self.rate =
            rate * (1.0 - self.square_decay.powi(self.steps)).sqrt() / (1.0 - MEAN_DECAY.powi(self.steps));
    }

    /// `gradient` is of the parameters from `start` on.
    pub fn descend(&mut self, parameters: &mut [f32], start: usize, gradient: &[f32]) {
        let moments = self.means[start..].iter_mut().zip(&mut self.squares[start..]);
        for ((parameter, slope), (mean, square)) in parameters[start..].iter_mut().zip(gradient).zip(moments)
        {
            *mean += (1.0 - MEAN_DECAY) * (slope - *mean);
            *square += (1.0 - self.square_decay) * (slope * slope - *square);
            *parameter -= self.rate * *mean / (square.sqrt() + 1e-8);
        }
    }
}
